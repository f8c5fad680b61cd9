"""Which tests are slow or need Linux, and how the suite is spread over the cores.

A name here is a file or a test function, relative to this folder. A test can also be marked where
it stands, with `@pytest.mark.slow`.
"""

import compileall
import gc
import os
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent

#: These files start first, in this order, so that no worker is left alone with one at the end.
LONGEST = (
    "cluster/test_submit.py",
    "test_docs.py",
    "kernels/test_avx2.py",
    "test_benchmarks.py",
    "faults/test_campaigns.py",
    "test_install.py",
    "references/test_references.py",
    "faults/test_s3.py",
    "engine/test_same_bits.py",
    "gpu/test_without_a_card.py",
    "cluster/test_jobqueue.py",
    "cluster/test_dask.py",
    "faults/test_processes.py",
    "papers/test_zaichyk_theory.py",
    "papers/test_liang_theory.py",
    "papers/test_reproduce.py",
)
#: The benchmarks pin themselves to cores and read /proc.
NEED_LINUX = {
    "faults/test_campaigns.py",
    "geometry/test_arrays.py::test_the_benchmark_runs",
    "monitor/test_measure_benchmark.py",
    "test_benchmarks.py",
}
SLOW = NEED_LINUX | {
    "analysis/report/test_report.py",
    "analysis/statistics/test_budget.py::test_intervals_cover_the_true_alpha",
    "analysis/statistics/test_summaries.py::test_a_wide_grid_is_not_loaded_at_once",
    "autograd/test_learner.py",
    "autograd/test_without_torch.py",
    "cluster/test_dask.py",
    "cluster/test_jobqueue.py",
    "cluster/test_profiles.py::test_each_gpu_of_a_task_gets_a_process_and_its_own_chunks",
    "cluster/test_submit.py",
    "cluster/test_users_functions.py",
    "custom/test_functions.py",
    "custom/test_pluggable.py",
    "engine/store/test_store.py::test_a_crash_after_any_write_leaves_a_store_that_resumes",
    "engine/store/test_store.py::test_the_accessor_exists_in_either_import_order",
    "engine/test_same_bits.py::test_same_bits",
    "experiments/closed_loop/test_parts.py",
    "experiments/teacher/test_learner.py::test_means_agree_with_an_independent_implementation",
    "faults/test_damage.py::test_every_file_is_checked_and_comes_back_the_same",
    "faults/test_processes.py",
    "faults/test_s3.py",
    "geometry/test_arrays.py::test_a_bare_import_is_enough_and_one_family_compiles_no_other",
    "geometry/test_compiled.py",
    "gpu/test_on_a_card.py",
    "gpu/test_without_a_card.py",
    "kernels/compile/test_cache.py::test_concurrent_writers_then_a_hit_then_an_edit",
    "monitor/estimate/test_noise.py",
    "monitor/read/test_columns.py::test_repeated_times_keep_their_order_across_threads_and_batches",
    "papers/test_claims.py::test_a_figure_has_stable_bytes",
    "papers/test_liang_theory.py",
    "papers/test_reproduce.py",
    "papers/test_zaichyk.py",
    "papers/test_zaichyk_theory.py",
    "test_install.py",
}


def pytest_configure(config):
    # Hundreds of child processes import the package. Where PYTHONDONTWRITEBYTECODE is set, as in
    # many containers, each would compile it again.
    if not hasattr(config, "workerinput"):
        for package in ("driftbatch", "kernels"):
            compileall.compile_dir(TESTS.parent / package, quiet=2)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One more than the cores if the cluster tests run, since they mostly wait."""
    return None if config.option.markexpr == "not slow" else (os.cpu_count() or 1) + 1


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    def file_of(item):
        return os.path.relpath(item.path, TESTS)

    for item in items:
        names = {file_of(item), f"{file_of(item)}::{item.name.partition('[')[0]}"}
        if names & SLOW:
            item.add_marker(pytest.mark.slow)
        if names & NEED_LINUX and sys.platform != "linux":
            item.add_marker(pytest.mark.skip(reason="needs Linux"))
    rank = {name: place for place, name in enumerate(LONGEST)}
    items.sort(key=lambda item: rank.get(file_of(item), len(rank)))


def pytest_collection_finish():
    # Every full collection of garbage would otherwise walk all that torch and Numba have imported.
    gc.freeze()
