"""Means over seeds, in bounded memory, with what is needed to resample whole seeds.

Cells with the same seed see the same noise, so a seed, not a cell, is the independent unit.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from driftbatch.analysis.statistics.cells import DONE as DONE
from driftbatch.analysis.statistics.cells import Cells, sift
from driftbatch.analysis.statistics.intervals import (
    jackknife_margin,
    jackknife_weights,
    replicate_margin,
)
from driftbatch_kernels.arrays import Floats

SLAB_CELLS = 2**20
#: Seeds are dealt into at most this many replicates; into fewer, down to the second number, where
#: a large grid would otherwise need more than `REPLICATE_CELLS` sums.
MOST_REPLICATES, FEWEST_REPLICATES, REPLICATE_CELLS = 128, 20, 2**21


@dataclass(frozen=True)
class SeedMeans:
    """Some variables averaged over seeds, at each point of the rest of the grid.

    `replicates` has the shape (replicate, variable, point), and `values` is its mean. A replicate
    is one seed or, with many, a batch of whole seeds. Where batches differ in size or lack cells,
    their deviations from the mean are scaled by their share of the cells.
    """

    names: tuple[str, ...]
    counts: xr.DataArray  #: The number of cells in each mean. Its shape is the grid's.
    values: Floats
    replicates: Floats
    contributing: NDArray[np.int64]  #: The number of replicates that have a cell at each point.
    present: NDArray[np.bool_]  #: Which of the replicates that were dealt have any cell.
    left_out: dict[str, int]  #: The number of cells that are pending, failed and undefined.
    infinite: int  #: The number of cells with an infinite value. They are in the means.

    def on_grid(self, values: NDArray[np.generic]) -> xr.DataArray:
        return labelled_like(self.counts, values)

    def margin(self, gradient: Mapping[str, Floats | float]) -> Floats:
        """Half the width of the interval of a function of each point's means, to first order."""
        slopes = {self.names.index(name): slope for name, slope in gradient.items()}
        deviations = (
            sum(slope * (replicate[i] - self.values[i]) for i, slope in slopes.items())
            for replicate in self.replicates
        )
        squares = sum(np.square(deviation) for deviation in deviations)
        return replicate_margin(np.asarray(squares), self.contributing, len(self.replicates))

    def summary(self, name: str) -> xr.Dataset:
        """A variable's `mean`, and its 95% interval from `low` to `high`."""
        mean, margin = self.values[self.names.index(name)], self.margin({name: 1.0})
        ends = {"mean": mean, "low": mean - margin, "high": mean + margin}
        return xr.Dataset({key: self.on_grid(values) for key, values in ends.items()})

    def estimate(self, statistic: Callable[[xr.Dataset], float]) -> tuple[float, float, float]:
        """A smooth function of the means, and the ends of its 95% jackknife interval."""

        def evaluate(values: Floats) -> float:
            means = dict(zip(self.names, map(self.on_grid, values), strict=True))
            return float(statistic(xr.Dataset(means)))

        value, n = evaluate(self.values), len(self.replicates)
        if n < 2:
            return value, math.nan, math.nan
        left_out = [[evaluate(np.tensordot(w, self.replicates, 1))] for w in jackknife_weights(n)]
        margin = jackknife_margin(np.array(left_out)).item()
        return value, value - margin, value + margin


def labelled_like(grid: xr.DataArray, values: NDArray[np.generic], **attrs: str) -> xr.DataArray:
    """Label one value for each point."""
    return xr.DataArray(values.reshape(grid.shape), grid.coords, grid.dims, attrs=attrs)


def seed_means(dataset: xr.Dataset, names: Sequence[str]) -> SeedMeans:
    """Average over the seeds whose cell is done, and not NaN in any of these variables."""
    cells = Cells.of(dataset, names)
    means = average(cells, replicates_for(cells))
    if not means.counts.any():
        raise cells.empty()
    return replace(means, left_out=cells.tally(means.left_out))


def replicates_for(cells: Cells) -> int:
    """How many a statistic of the whole grid gets."""
    room = REPLICATE_CELLS // math.prod(cells.shape)
    return min(cells.seeds, MOST_REPLICATES, max(FEWEST_REPLICATES, room))


@np.errstate(invalid="ignore")  # Infinite values have no spread, and inf − inf no sum.
def average(cells: Cells, replicates: int, kept: NDArray[np.bool_] | None = None) -> SeedMeans:
    """The means of these cells, of which none need be usable. `left_out` counts their values.

    The replicates that are `kept` are by default those that are present.
    """
    n, names, shape = min(cells.seeds, replicates), cells.names, cells.shape
    sums, counts = np.zeros((n, len(names), *shape)), np.zeros((n, *shape), np.int32)
    left_out = Counter(pending=0, failed=0, undefined=0, infinite=0)
    for (rows, *points), (*columns, state) in cells.slabs(SLAB_CELLS):
        usable = sift(columns, state, left_out)
        if usable.all():  # One count then serves all the points.
            usable = usable[:, *[slice(1)] * len(shape)]
        else:
            columns = [np.where(usable, column, 0.0) for column in columns]
        for i, column in enumerate(columns):
            deal(column, rows.start, sums[:, i][:, *points])
        deal(usable, rows.start, counts[:, *points])

    sums, counts = sums.reshape(n, len(names), -1), counts.reshape(n, -1)
    present = np.asarray(counts.any(axis=1))
    if (kept := present if kept is None else kept).any() and not kept.all():
        sums, counts = sums[kept], counts[kept]
    total = counts.sum(axis=0)
    divisor = np.where(total > 0, total, np.nan)
    mean = sums.sum(axis=0)
    mean /= divisor
    # One seed in each replicate and none missing: the sums are the replicates already.
    uneven = cells.seeds > len(sums) or total.min() < len(sums)
    for replicate_sums, count in zip(sums, counts, strict=True) if uneven else ():
        for row, centre in zip(replicate_sums, mean, strict=True):
            row[:] = centre + (row - count * centre) * len(sums) / divisor  # In place.
    labelled = xr.DataArray(total.reshape(shape), cells.coords, cells.dims)
    contributing, infinite = (counts > 0).sum(axis=0), left_out.pop("infinite")
    return SeedMeans(names, labelled, mean, sums, contributing, present, dict(left_out), infinite)


def deal(rows: NDArray[np.generic], first: int, totals: NDArray[Any]) -> None:
    """Add the row of seed `first + i` to the total of replicate `(first + i) % n`."""
    n = len(totals)
    head = min(-first % n, len(rows))
    rounds, tail = divmod(len(rows) - head, n)
    totals[first % n :][:head] += rows[:head]
    middle = rows[head : head + rounds * n].reshape(rounds, n, *rows.shape[1:])
    if rounds:
        totals += middle[0] if rounds == 1 else middle.sum(axis=0, dtype=totals.dtype)
    totals[:tail] += rows[len(rows) - tail :]
