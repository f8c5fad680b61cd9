"""The two passes over a part of the grid: one to choose settings, and one to score them.

The cells have the shape (seed, *points, label, *settings).
"""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from driftbatch.analysis.statistics.cells import Cells, sift
from driftbatch.analysis.statistics.intervals import skewed_margins
from driftbatch.analysis.statistics.seeds import MOST_REPLICATES, SLAB_CELLS, deal
from driftbatch_kernels.arrays import Floats

#: Seeds take turns to score and to choose, so that an unfinished run has some of each.
SCORING, CHOOSING = 0, 1

Mask = NDArray[np.bool_]


@np.errstate(invalid="ignore")  # inf − inf has no sum.
def totals(cells: Cells, left_out: Counter[str]) -> tuple[Floats, NDArray[np.int32]]:
    """The sums and counts of usable cells on the choosing seeds, then on the scoring ones."""
    sums, counts = np.zeros((2, *cells.shape)), np.zeros((2, *cells.shape), np.int32)
    for (seeds, *box), (values, state) in cells.slabs(SLAB_CELLS):
        usable = sift([values], state, left_out)
        for half, turn in enumerate((CHOOSING, SCORING)):
            rows = slice((turn - seeds.start) % 2, None, 2)
            sums[half][*box] += values[rows].sum(axis=0, dtype=float, where=usable[rows])
            counts[half][*box] += usable[rows].sum(axis=0)
    return sums, counts


def at_choice(cells: Cells, chosen: Mask, tuned: int) -> Iterator[tuple[int, Floats]]:
    """Runs of seeds at the chosen settings, each with its first seed's place. NaN if unusable."""
    shape = cells.shape[: len(cells.shape) - tuned]
    settings = tuple(range(-tuned, 0))
    length = max(MOST_REPLICATES, SLAB_CELLS // math.prod(shape))
    for first in range(0, cells.seeds, length):
        run = cells.part(slice(first, first + length))
        picked = np.zeros((run.seeds, *shape))
        for (seeds, *box), (values, state) in run.slabs(SLAB_CELLS):
            values = np.where(sift([values], state, Counter()), values, np.nan)
            picked[seeds, *box[: len(shape)]] += values.sum(settings, float, where=chosen[*box])
        yield first, picked


class Mean:
    """A mean over seeds that arrive in runs. They are dealt into replicates, for its interval."""

    def __init__(self, seeds: int, shape: tuple[int, ...]) -> None:
        self._sums = np.zeros((min(seeds, MOST_REPLICATES), *shape))
        self._counts = np.zeros(self._sums.shape, np.int32)
        self._dealt = 0

    def add(self, values: Floats, usable: Mask) -> None:
        deal(np.where(usable, values, 0), self._dealt, self._sums)
        deal(usable, self._dealt, self._counts)
        self._dealt += len(values)

    @property
    def count(self) -> NDArray[np.int32]:
        return self._counts.sum(axis=0, dtype=np.int32)

    @property
    def value(self) -> Floats:
        return self._sums.sum(axis=0) / self.count

    @property
    def margins(self) -> Floats:
        """How far the interval reaches below the mean, and above it."""
        n = len(self._sums)
        deviations = (self._sums - self._counts * self.value) * n / self.count
        contributing = (self._counts > 0).sum(axis=0)
        margins = skewed_margins(deviations.reshape(n, -1), contributing.ravel())
        return margins.reshape(2, *contributing.shape)
