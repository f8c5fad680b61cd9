"""The chunk lengths of a new store.

They are fixed for the store's life, so they follow the cost of a cell and the way grids grow, not
the size of the first grid. A chunk holds all the cells of a seed if it can, because those share
their noise; the room that is left goes to seeds, which is the axis that grows most.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.experiment import Cells, Experiment
from driftbatch.engine.job.job import Job
from driftbatch.engine.job.labels import columns

CHUNK_SECONDS = 30.0
CHUNK_CELLS = 2**15
CHUNK_SEEDS = 2**12
FILE_VALUES = 2**20  #: In one chunk of one variable.
SMALL_FILE = 2**13
BATCH_VALUES = 2**23  #: Of all variables, held by one worker at a time.
SHORTEST_SERIES, LONGEST_SERIES = 2**6, 2**16


def product(labels: Mapping[str, NDArray[Any]], fixed: Mapping[str, Any]) -> Cells:
    """Every combination of these labels, in C order."""
    mesh = np.meshgrid(*labels.values(), indexing="ij")
    varying = columns({name: column.ravel() for name, column in zip(labels, mesh, strict=True)})
    fixed = {name: value for name, value in fixed.items() if name not in varying}
    return Cells(math.prod(map(len, labels.values())), varying, fixed)


def costs(experiment: Experiment, cells: Cells) -> NDArray[np.float64]:
    """The estimated seconds of each cell."""
    seconds = np.empty(len(cells))
    for index, group in cells.groups(varying=experiment.vectorised):
        seconds[index] = experiment.cost(group)
    return seconds.clip(min=1e-9)


def chunk_lengths(job: Job) -> dict[str, int]:
    """The chunk length of every axis and further dimension."""
    trailing = _trailing_lengths(job)
    lengths = {
        dimension.name: dimension.room or len(dimension.labels) for dimension in job.dimensions
    }
    in_file = max(math.prod(trailing[d] for d in output.dims) for output in job.outputs)
    in_cell = sum(math.prod(lengths[d] for d in output.dims) for output in job.outputs)
    timely = max(job.experiment.lanes, int(CHUNK_SECONDS / _mean_cost(job)))
    room = max(1, min(timely, CHUNK_CELLS, FILE_VALUES // in_file, BATCH_VALUES // in_cell))

    axes = job.grid.axes
    others = _shrunk({name: len(axes[name]) for name in axes if name != "seed"}, room)
    seeds = min(CHUNK_SEEDS, room // math.prod(others.values())) if "seed" in axes else 1
    seeds = 2 ** int(math.log2(seeds))
    while others and 2 * seeds * math.prod(others.values()) <= room:
        others[min(others, key=others.__getitem__)] *= 2
    cells = seeds * math.prod(others.values())
    for name in (dimension.name for dimension in job.dimensions if dimension.room):
        sharing = [output.dims for output in job.outputs if name in output.dims]
        in_file = cells * max(math.prod(trailing[d] for d in dims) for dims in sharing)
        trailing[name] *= max(1, SMALL_FILE // in_file)  # Room for longer values, where it is free.
    return {name: others.get(name, seeds) for name in axes} | trailing


def _trailing_lengths(job: Job) -> dict[str, int]:
    lengths = {}
    for dimension in job.dimensions:
        length = dimension.room or len(dimension.labels)
        if dimension.bounded_by:
            length = max(SHORTEST_SERIES, 2 ** math.ceil(math.log2(length)))
        lengths[dimension.name] = min(length, LONGEST_SERIES)
    for output in job.outputs:
        lengths |= _shrunk({name: lengths[name] for name in output.dims}, FILE_VALUES)
    return lengths


def _shrunk(lengths: dict[str, int], room: int) -> dict[str, int]:
    """Halve the longest side until the box fits."""
    while math.prod(lengths.values()) > room:
        longest = max(lengths, key=lengths.__getitem__)
        lengths[longest] = -(-lengths[longest] // 2)
    return lengths


def _mean_cost(job: Job) -> float:
    axes = job.grid.axes
    counts = _shrunk({name: 1 if name == "seed" else len(axes[name]) for name in axes}, 256)
    sample = {
        name: axes[name][((np.arange(count) + 0.5) * len(axes[name]) / count).astype(int)]
        for name, count in counts.items()
    }
    return float(costs(job.experiment, product(sample, job.grid.fixed)).mean())
