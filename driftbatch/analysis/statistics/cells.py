"""A Dataset's variables, lined up by seed and read a piece at a time."""

import json
import math
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks, slices_from_chunks
from numpy.typing import NDArray

from driftbatch.engine.store.dataset import source_of
from driftbatch.errors import InputError, suggestion
from driftbatch_kernels.arrays import Floats

PENDING, DONE, FAILED = 0, 1, 2

Index = tuple[slice, ...]


@dataclass(frozen=True)
class Cells:
    """A box of some variables and then of the status, read in one shape with the seeds first.

    A *point* is a place on the rest of the grid, further dimensions such as `step` included.
    """

    names: tuple[str, ...]
    arrays: tuple[xr.Variable, ...]
    box: Mapping[Hashable, range]
    coords: xr.Coordinates  #: Those of the points.
    repeats: int  #: The number of values that a variable has in one cell.

    @classmethod
    def of(cls, dataset: xr.Dataset, names: Sequence[str], last: Sequence[str] = ()) -> Self:
        """These variables, with the dimensions in `last` put last."""
        require(dataset, names)
        if "seed" in dataset.coords and dataset["seed"].dims not in ((), ("seed",)):
            raise InputError(
                "seed must be a dimension of its own, to resample it. Unstack it first."
            )
        variables = [dataset[name].variable for name in names]
        status = dataset["status"].variable if "status" in dataset else xr.Variable((), DONE)
        sizes = {dim: n for variable in (*variables, status) for dim, n in variable.sizes.items()}
        if not all(sizes.values()):
            raise InputError("the dataset has no cells. Check the selection.")
        repeats = int(np.prod([n for dim, n in sizes.items() if dim not in status.dims]))
        if (
            "step" in sizes
            and "step" not in status.dims
            and {"step", "horizon"} <= {*dataset.coords}
        ):
            # A series ends at its horizon. What pads it is not missing.
            within = dataset["step"].variable <= dataset["horizon"].variable
            status = status.where(within | (status != DONE))
        order = dict.fromkeys(["seed", *(dim for dim in sizes if dim not in last), *last])
        box = {dim: range(sizes.get(dim, 1)) for dim in order}
        apart = [
            name
            for name, coord in dataset.coords.items()
            if name == "seed" or not set(coord.dims) <= box.keys() - {"seed"}
        ]
        coords = dataset.coords.to_dataset().drop_vars(apart).coords
        return cls(tuple(names), (*variables, status), box, coords, repeats)

    @property
    def seeds(self) -> int:
        return len(self.box["seed"])

    @property
    def dims(self) -> tuple[Hashable, ...]:
        return tuple(self.box)[1:]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.box.values()))[1:]

    def part(self, *index: slice) -> Self:
        """Cut along the seeds, and along the first of the further dimensions."""
        cut = {dim: self.box[dim][where] for dim, where in zip(self.box, index, strict=False)}
        return replace(self, box={**self.box, **cut}, coords=xr.Coordinates())

    def tiles(self, points: int, whole: int = 0) -> Iterator[tuple[Index, Self]]:
        """Parts with every seed and about so many points. The last `whole` dimensions are uncut."""
        cut = len(self.shape) - whole
        room = max(1, points // math.prod(self.shape[cut:]))
        for index in self._pieces(self.dims[:cut], room):
            yield index, self.part(slice(None), *index)

    def slabs(self, size: int) -> Iterator[tuple[Index, list[Floats]]]:
        """Load the arrays about so many values at a time."""
        for index in self._pieces(tuple(self.box), size):
            box = self.part(*index).box
            parts: dict[Hashable, xr.Variable] = {
                i: _within(array, box) for i, array in enumerate(self.arrays)
            }
            if lazy := {i: part for i, part in parts.items() if part.chunks}:
                parts |= xr.Dataset(lazy).compute().variables  # At once, as they may share tasks.
            shape = {dim: len(places) for dim, places in box.items()}
            yield index, [part.set_dims(shape).values for part in parts.values()]

    def _pieces(self, dims: tuple[Hashable, ...], size: int) -> list[Index]:
        shape, edges = tuple(len(self.box[dim]) for dim in dims), self.arrays[0].chunksizes
        longest = (min(n, max(edges.get(dim, [n]))) for dim, n in zip(dims, shape, strict=True))
        return _boxes(shape, size, tuple(longest) if edges else None)

    def tally(self, values: Mapping[str, int]) -> dict[str, int]:
        """Counts of values that were left out, with those of unfinished cells as whole cells."""
        return {**values, **{kind: values[kind] // self.repeats for kind in ("pending", "failed")}}

    def empty(self) -> InputError:
        return InputError(
            f"no cell is done and has a value of {', '.join(self.names)}. Finish the run first."
        )


def sift(columns: Sequence[Floats], state: Floats, left_out: Counter[str]) -> NDArray[np.bool_]:
    """Which cells of a slab are done, and NaN in no column. It counts the rest, and infinities."""
    unrepeated = state[*(slice(None if stride else 1) for stride in state.strides)]
    if (unrepeated == DONE).all() and all(np.isfinite(column).all() for column in columns):
        return np.ones(state.shape, bool)
    # After `.mean("seed")` a status may lie between two states. After `.where` it may be NaN.
    done = np.isfinite(state) & (state != PENDING) & (state != FAILED)
    usable = done & ~np.any([np.isnan(column) for column in columns], axis=0)
    kinds = {
        "pending": state == PENDING,
        "failed": state == FAILED,
        "undefined": done & ~usable,
        "infinite": usable & np.any([np.isinf(column) for column in columns], axis=0),
    }
    left_out.update({kind: int(np.count_nonzero(mask)) for kind, mask in kinds.items()})
    return usable


def require(dataset: xr.Dataset, names: Sequence[str]) -> None:
    """Refuse a Dataset that lacks one of these variables, or does not hold numbers in it."""
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"give a variable's name as text, not as {type(name).__name__}.")
        if name not in dataset.data_vars:
            hint = suggestion(name, map(str, dataset.data_vars))
            raise InputError(f'the dataset has no variable "{name}". {hint}')
        if dataset[name].dtype.kind not in "biuf":
            raise InputError(f'"{name}" holds {dataset[name].dtype}, and only numbers have a mean.')


def in_words(**counts: int) -> str:
    """Such as "36 pending and 12 failed cells"; "" if there are none."""
    kinds = " and ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return kinds and f"{kinds} cell{'s' * (sum(counts.values()) > 1)}"


def job_of(dataset: xr.Dataset) -> dict[str, Any]:
    """The job that a store records; an empty one for any other Dataset."""
    empty: dict[str, Any] = {"grid": {}, "params": {}}
    return json.loads(dataset.attrs["job"]) if "format_version" in dataset.attrs else empty


def parameter(dataset: xr.Dataset, name: str) -> xr.DataArray | None:
    """A count of steps: its labels if it is an axis, or else the job's fixed value, if any."""
    job = job_of(dataset)
    if name in dataset.variables:
        steps = dataset[name]
    elif name in job["grid"]:
        raise InputError(f'the dataset has lost its "{name}". Select without drop=True.')
    elif job["params"].get(name) is None:
        return None
    else:
        steps = xr.DataArray(job["params"][name])
    if steps.dtype.kind not in "iuf" or (steps <= 0).any():
        raise InputError(f'"{name}" should be a number of steps, above 0.')
    return steps


def cell_outputs(dataset: xr.Dataset) -> list[str]:
    """The variables that have one number for each cell."""
    grid = set(dataset["status"].dims if "status" in dataset else dataset.dims)
    return [
        str(name)
        for name, array in dataset.data_vars.items()
        if name != "status" and array.dtype.kind in "biuf" and set(array.dims) <= grid
    ]


def clashes(axes: Iterable[Hashable], results: Container[Hashable]) -> dict[Hashable, str]:
    """New names, with a trailing underscore, for the axes that have the name of a result."""
    return {name: f"{name}_" for name in axes if name in results}


def _within(array: xr.Variable, box: Mapping[Hashable, range]) -> xr.Variable:
    """A part, perhaps lazy. A store's own variable is read directly, without Dask's overhead."""
    index = tuple(slice(box[dim].start, box[dim].stop) for dim in array.dims)
    stored = source_of(array.data) if array.chunks else None
    return array[index] if stored is None else xr.Variable(array.dims, stored[index])


@lru_cache(maxsize=16)
def _boxes(shape: tuple[int, ...], size: int, chunks: tuple[int, ...] | None) -> list[Index]:
    """Boxes of about this size that fill the shape, along the chunks' edges if there are any."""
    if not shape:
        return [()]
    lengths = normalize_chunks("auto", shape, limit=size, dtype=np.int8, previous_chunks=chunks)
    return list(slices_from_chunks(lengths))
