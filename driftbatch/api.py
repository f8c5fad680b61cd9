"""`driftbatch.sweep` and `driftbatch.open`."""

import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from driftbatch.engine.run.run import run
from driftbatch.engine.store import root
from driftbatch.engine.store.dataset import open_dataset
from driftbatch.engine.store.files import locate
from driftbatch.engine.store.files.memory import MemoryFiles
from driftbatch.engine.store.outcomes import Counts, Failure
from driftbatch.engine.store.store import Store
from driftbatch.errors import IncompleteWarning, InputError
from driftbatch.jobs import Location, executor_for, find, resolved
from driftbatch.monitor.output.store import is_measurement, open_measurement

if TYPE_CHECKING:
    import xarray as xr


MAX_BYTES_IN_MEMORY = 4 * 2**30


def sweep(
    experiment: str | Callable[..., Any],
    grid: Mapping[str, Any] | None = None,
    params: Mapping[str, Any] | None = None,
    out: Location | None = None,
    workers: int | None = None,
    client: Any = None,
    *,
    device: str = "cpu",
    retry_failed: bool = False,
    trust_edits: bool = False,
    cell_timeout: float | None = None,
    progress: bool | None = None,
) -> "xr.Dataset":
    """Run an experiment on every cell of a grid, and return the results with the axes sorted.

    Args:
        experiment: A name from `driftbatch list`; or your own function, itself or as
            "file.py:name" or "package.module:name".
        grid: Each axis's labels: a sequence, or a range table as in a job file.
        params: The parameters that stay fixed. The rest take their defaults.
        out: A store to create, resume or extend; the result is then lazy. Without one, the
            results are only held in memory.
        workers: Cores of this machine to use. The default is all that are available.
        client: A `distributed.Client`, to run on its cluster instead.
        device: "cpu", or "cuda" for an NVIDIA GPU.
        retry_failed: Whether to compute the store's failed cells again.
        trust_edits: Continue the store although your code has changed: its results still hold.
        cell_timeout: Seconds after which a cell is stopped, and fails. The others go on.
        progress: Whether to show progress. The default is to do so in a terminal or a notebook.

    Raises:
        InputError: The job is invalid or contradicts the store. Nothing has been written.
        StoreError: The store cannot be written, or was moved or deleted meanwhile.

    Warns:
        IncompleteWarning: Some cells failed. Their values are NaN and their `status` is 2.

    >>> ds = sweep("gaussian_feedback", {"seed": range(12), "gamma": [0, 0.02]}, {"horizon": 200})
    >>> ds["drift_penalty"].sizes
    Frozen({'seed': 12, 'gamma': 2})
    """
    found, executor = find(experiment), executor_for(workers, client, device)
    files = MemoryFiles() if out is None else locate(out)
    existing = root.existing(files)
    grid, params = ({} if table is None else table for table in (grid, params))
    job = resolved(found, grid, params, Path(), existing, trust_edits, cell_timeout)
    if out is None and (size := root.intended(files, job).nbytes) > MAX_BYTES_IN_MEMORY:
        raise InputError(f"the results would take {size / 2**30:,.0f} GiB of memory. Pass out=.")
    if progress is None:
        progress = sys.stderr.isatty() or "ipykernel" in sys.modules
    summary = run(job, files, executor, progress=progress, retry_failed=retry_failed, device=device)
    for note in summary.notes:
        warnings.warn(note, stacklevel=2)
    counts = Counts(summary.done, summary.failed, summary.pending)
    _warn_if_incomplete(job.experiment.name, counts, next(iter(summary.failures), None))
    return open_dataset(files, summary.job, lazy=out is not None)


def open(store: Location) -> "xr.Dataset":
    """A store's results, lazily, with the axes sorted. A measurement comes as `measure` gave it.

    The cells are those that are done now. Loading raises `StoreError` if one has lost its values,
    or if the store has since been moved, deleted or replaced.

    Warns:
        IncompleteWarning: Some cells are pending or failed. Their values are NaN.
    """
    if is_measurement(store):
        return open_measurement(store)
    opened = Store(locate(store))
    counts = opened.counts()
    first = next(opened.failures(), None) if counts.failed else None
    _warn_if_incomplete(opened.files.location, counts, first)
    return open_dataset(opened.files)


def _warn_if_incomplete(subject: str, counts: Counts, failure: Failure | None) -> None:
    if counts.done < counts.total:
        text = (
            f"{subject}: {counts.total - counts.done:,} of {counts.total:,} cells are missing "
            f"({counts.pending:,} pending, {counts.failed:,} failed), so their values are NaN."
        )
        cause = f" The first failure is at {failure}" if failure else ""
        warnings.warn(text + cause, IncompleteWarning, stacklevel=3)
