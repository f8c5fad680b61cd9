"""The kernels give the same bits with AVX2's vectors as with AVX-512's."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from llvmlite.binding import get_host_cpu_features

import driftbatch
from driftbatch.experiments import NAMES
from driftbatch_kernels.simd import F64_LANES
from references.cases import CASES

#: Each experiment's first reference, or where cells share a vector, a grid that spans several.
JOBS = {name: next(iter(CASES[name].values()))[:2] for name in NAMES} | {
    "gaussian_feedback": (
        {"seed": range(11), "gamma": [0, 0.1], "dim": [2, 5]},
        {"horizon": 300, "exo_budget": 3, "burst_period": 70, "burst_high": 3},
    ),
    "gaussian_reflecting": ({"seed": range(11), "step_length": [0, 0.9]}, {"horizon": 70}),
    # Each combination of parts is compiled apart, and all go through one code generator.
    "closed_loop": (
        {"seed": range(11), "environment": ["gaussian", "recommender", "regression"]},
        {"dim": 3, "exo_per_step": 0.03, "gamma": 0.4, "learner": "window", "horizon": 37},
    ),
    "adversarial_recursion": ({"a0": range(-20, 20)}, {"eta": 0.3, "r": 0.8, "horizon": 2000}),
}
AVX2 = "+avx,+avx2,+fma"
#: The other width, by this CPU's. Without AVX-512, the kernels see the feature and take its lanes,
#: but LLVM obeys the last word, and splits each vector across two registers.
OTHER = {8: (4, AVX2), 4: (8, f"{AVX2},+avx512f,-avx512f")}


def results():
    return {name: driftbatch.sweep(name, *job, workers=1) for name, job in JOBS.items()}


@pytest.mark.slow
@pytest.mark.skipif(not get_host_cpu_features().get("avx2"), reason="needs AVX2")
def test_avx2_gives_the_bits_of_avx512(tmp_path):
    lanes, features = OTHER[F64_LANES]
    target = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    env = os.environ | target | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-P", __file__, tmp_path / "out"], env=env, check=True)
    found, other = pickle.loads((tmp_path / "out").read_bytes())
    assert found == lanes
    for name, own in results().items():
        assert (own.status == 1).all(), name
        xr.testing.assert_equal(other[name], own)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps((F64_LANES, results())))
