"""The grids that `speed.py` times, each with the sizes at which its JAX peer is tried.

Import this only once pinned, as NumPy starts threads.
"""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

import driftbatch

Sizes = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Workload:
    title: str
    peer: str
    experiment: str
    grid: dict[str, Any]
    params: dict[str, Any]
    #: Arguments of `peers/jax_peer.py`. Where ours would take it too long, the horizon is shorter.
    jax_sizes: Sizes

    @property
    def runs(self) -> int:
        return math.prod(map(len, self.grid.values()))

    @property
    def steps(self) -> int:
        return self.runs // len(self.grid["horizon"]) * sum(self.grid["horizon"])

    def shrunk(self) -> "Workload":
        """A few short runs of the same kernel."""
        grid = {name: labels[:2] for name, labels in self.grid.items()}
        return replace(self, grid=grid | {"horizon": [20]})

    def sweep(self, folder: Path | None) -> None:
        warnings.simplefilter("error", driftbatch.IncompleteWarning)  # A failed run is not fast.
        out = folder and folder / "run.zarr"
        driftbatch.sweep(self.experiment, self.grid, self.params, out, workers=1, progress=False)


def _axes(seeds: int, cells: int, **axes: list[float]) -> dict[str, Any]:
    """A seed has the paper's 30 cells, or only the last of them."""
    return {"seed": range(seeds)} | {k: v if cells == 30 else v[-1:] for k, v in axes.items()}


def gaussian(title: str, seeds: int, horizon: int, cells: int = 30, dim: int = 5) -> Workload:
    rates = {"exo_budget": [0, 2, 4, 8, 16, 32], "gamma": [0, 0.01, 0.02, 0.04, 0.08]}
    batches = {min(seeds, count) for count in ((4, 16, 64) if cells == 30 else (4, 32, 256))}
    sizes = tuple((n, min(horizon, 2000 if n > 1 else 10**6), cells, dim) for n in sorted(batches))
    grid = _axes(seeds, cells, **rates) | {"horizon": [horizon]}
    return Workload(title, "gaussian", "gaussian_feedback", grid, {"dim": dim}, sizes)


def teacher(
    title: str, seeds: int, horizons: list[int], cells: int = 30, hidden: int = 128
) -> Workload:
    rates = {
        "exo_per_step": [0.0025, 0.005, 0.01, 0.02, 0.04, 0.08],
        "gamma": [0, 0.0025, 0.005, 0.01, 0.02],
    }
    batches = (1, 2, 4) if cells == 30 else {min(seeds, count) for count in (1, 8, 32)}
    sizes = tuple((n, 24_000 // (n * cells) // 10 * 10, cells, hidden) for n in sorted(batches))
    grid = _axes(seeds, cells, **rates) | {"horizon": horizons}
    return Workload(title, "teacher", "teacher_learner", grid, {"hidden": hidden}, sizes)


def recursion(title: str, runs: int, horizon: int) -> Workload:
    sizes = tuple((n, 20_000) for n in (1, 2, 4)) if runs > 1 else ((1, 10**7, 1),)
    grid = {"a0": np.linspace(0.1, 3, runs), "horizon": [horizon]}
    params = {"eta": 0.3, "r": 0.8}
    return Workload(title, "recursion", "adversarial_recursion", grid, params, sizes)


PAPERS = [
    gaussian("Gaussian, Figure 3a grid", 16_384, 2000),
    teacher("Teacher–learner, Figure 4 grid", 12, [800, 1600, 3200, 6400]),
    teacher("Teacher–learner, T = 800 only", 2, [800]),
    recursion("Recursion", 16_384, 20_000),
]
SHAPES = [
    gaussian("Gaussian, one cell a seed", 32_768, 2000, cells=1),
    gaussian("Gaussian, one run of 2×10⁷ steps", 1, 2 * 10**7, cells=1),
    teacher("Teacher–learner, one cell a seed", 32, [800], cells=1),
    teacher("Teacher–learner, one run of 25,600 steps", 1, [25_600], cells=1),
    teacher("Teacher–learner, hidden width 512", 1, [800], hidden=512),
    recursion("Recursion, 4,096 runs", 4096, 20_000),
    recursion("Recursion, one run of 3×10⁷ steps", 1, 3 * 10**7),
]
GROWTH = [
    *(gaussian(f"Horizon {horizon:,}", 1024, horizon) for horizon in (200, 2000, 20_000)),
    *(gaussian(f"{seeds:,} seeds", seeds, 2000) for seeds in (256, 4096)),
    *(gaussian(f"Dimension {dim}", 1024, 2000, dim=dim) for dim in (1, 10, 50)),
]
TABLES = {"papers": PAPERS, "shapes": SHAPES, "growth": GROWTH}
