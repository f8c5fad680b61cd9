"""Seed means for a fit over the whole grid, whose replicates need not fit in memory at once."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from driftbatch.analysis.statistics import seeds
from driftbatch.analysis.statistics.cells import Cells
from driftbatch_kernels.arrays import Floats

#: Some points, by their places in the flattened grid, and their `SeedMeans.replicates`.
Tile = tuple[NDArray[np.intp], Floats]


@dataclass(frozen=True)
class TiledMeans:
    """As `SeedMeans`. A large grid is read again, a tile at a time, for its replicates."""

    counts: xr.DataArray
    values: Floats
    margin: Floats  #: Of the last variable.
    replicates: int
    tiles: Callable[[], Iterator[Tile]]
    left_out: dict[str, int]
    infinite: int


def tiled_means(dataset: xr.Dataset, names: Sequence[str]) -> TiledMeans:
    """Average over the seeds whose cell is done, and not NaN in any of these variables."""
    cells = Cells.of(dataset, names)
    n, size = seeds.replicates_for(cells), math.prod(cells.shape)
    boxes = list(cells.tiles(max(1, seeds.REPLICATE_CELLS // n)))
    values, margin, counts = np.empty((len(names), size)), np.empty(size), np.empty(size, int)
    left_out, present = Counter[str](), np.zeros(n, bool)

    def each(kept: NDArray[np.bool_] | None) -> Iterator[tuple[NDArray[np.intp], seeds.SeedMeans]]:
        places = np.arange(size).reshape(cells.shape)
        for index, tile in boxes:
            yield places[index].ravel(), seeds.average(tile, n, kept)

    for points, means in each(None):
        values[:, points], counts[points] = means.values, means.counts.values.ravel()
        with np.errstate(invalid="ignore"):  # An infinite mean has no interval.
            margin[points] = means.margin({names[-1]: 1.0})
        left_out.update(means.left_out, infinite=means.infinite)
        present |= means.present
    if not counts.any():
        raise cells.empty()
    only = [(points, means)] if len(boxes) == 1 else []
    infinite = left_out.pop("infinite")
    return TiledMeans(
        xr.DataArray(counts.reshape(cells.shape), cells.coords, cells.dims),
        values,
        margin,
        int(present.sum()),
        lambda: ((points, means.replicates) for points, means in only or each(present)),
        cells.tally(left_out),
        infinite,
    )
