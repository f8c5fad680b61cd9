"""A store as an xarray Dataset, which raises rather than show a lost value as NaN."""

import itertools
import math
import uuid
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.job import Job
from driftbatch.engine.job.labels import as_array, is_plain, ordered, positions, without_none
from driftbatch.engine.store.arrays import Array, Index
from driftbatch.engine.store.files.base import Files
from driftbatch.engine.store.manifest import DONE
from driftbatch.engine.store.root import Root, opened
from driftbatch.engine.store.store import Store
from driftbatch.errors import StoreError

if TYPE_CHECKING:
    import xarray as xr

#: Up to this many, listing a variable's tasks is several times quicker than `from_array`.
FEW_CHUNKS = 16
KINDS = 16  #: Of chunk, by status and by the part that lies in the grid, that are kept in mind.

State = tuple[NDArray[np.int8], NDArray[np.intp]]


def open_dataset(
    files: Files, job: Job | None = None, *, lazy: bool = True, block: int = 0
) -> "xr.Dataset":
    """The cells that are done now, of the whole store or only the job's, with the axes sorted.

    Dask reads a chunk in each task, or with `block` a run of seeds that holds about so many values.
    """
    root, store = _at_one_moment(files)
    manifest, ds = root.manifest, _as_stored(store, root, lazy, block)
    wanted = {name: manifest.labels[name][: ds.sizes[name]] for name in manifest.axes}
    if job is not None:
        further = {d.name: d.labels for d in job.dimensions if d.name not in manifest.ragged}
        wanted = manifest.selection(job) | {name: as_array(x) for name, x in further.items()}
    for name, labels in wanted.items():
        places = positions(
            manifest.labels[name], ordered(labels) if name in manifest.axes else labels
        )
        if job is not None and name in manifest.axes and name not in job.grid.axes:
            ds = ds.isel({name: places[0]})
        elif not np.array_equal(places, np.arange(len(places))):
            ds = ds.isel({name: places})
        elif len(places) < ds.sizes[name]:
            ds = ds.isel({name: slice(len(places))})
    if job is not None and tuple(job.grid.axes) != manifest.axes:
        ds = ds.transpose(*job.grid.axes, ...)
    return ds


def source_of(lazy: Any) -> "_Values | None":
    """What a Dask array slices, if it is a whole variable of many chunks that has not changed."""
    layers, key = getattr(lazy.__dask_graph__(), "layers", {}), f"original-{lazy.name}"
    return found if isinstance(found := layers.get(key, {}).get(key), _Values) else None


def _at_one_moment(files: Files) -> tuple[Root, Store]:
    """The root and the cells' status. A cell may have lengthened a dimension between the two."""
    while True:
        root = opened(files, reading=True)
        if not root.published:
            raise StoreError(
                f"the creation of {files.location} was interrupted. Run its job again."
            )
        store = Store(files, root.manifest).snapshot()
        if not root.manifest.ragged or Root.read(files).published == root.published:
            return root, store


def _as_stored(store: Store, root: Root, lazy: bool, block: int) -> "xr.Dataset":
    import pandas as pd
    import xarray as xr

    manifest, shapes = root.manifest, root.published
    coordinates, variables = {}, {}
    for array in root.coordinates:
        labels = manifest.values_of(array, *shapes[array.name])
        given = manifest.along[array.name][1][: len(labels)]
        data: Any = labels.copy()  # The user may edit it, and the manifest outlives this call.
        if array.data_type == "string" and given.dtype == object and is_plain(without_none(given)):
            data = pd.Index(given, object, copy=True)  # Left to itself, it turns None into NaN.
        coordinates[array.name] = (array.dims, data, root.attributes(array))
    states = _States(store)
    for array in (*manifest.variables, manifest.status):
        values = _Values(states, array, shapes[array.name])
        data = values.lazily(block) if lazy else values[(slice(None),) * values.ndim]
        variables[array.name] = (array.dims, data, root.attributes(array))
    attributes = root.attributes()
    del attributes["layout"]  # Of use to writers only, and a copy saved elsewhere is not a store.
    attributes.pop("coordinates", None)
    return xr.Dataset(variables, coordinates, attributes)


class _States:
    """Each chunk's status, and its done slots. Most chunks are alike, and are worked out once."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._known: dict[tuple[bytes | None, Index], State] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _States, (self.store,)

    def __getitem__(self, chunk: Index) -> State:
        store, array = self.store, self.store.manifest.status
        sides = zip(array.shape, chunk, array.chunks, strict=True)
        kind = store.stored_status(chunk), tuple(min(n, side - i * n) for side, i, n in sides)
        if (state := self._known.get(kind)) is None:
            status = store.status(chunk)
            state = status.reshape(array.chunks), store.having(DONE, chunk, status)
            self._known = (
                {**self._known, kind: state} if len(self._known) < KINDS else {kind: state}
            )
        return state


class _Values:
    """A variable or `status`, as an array that reads and checks the chunks that a slice needs."""

    def __init__(self, states: _States, array: Array, shape: tuple[int, ...]) -> None:
        self._states, self._store, self._array = states, states.store, array
        self.shape, self.ndim, self.dtype = shape, len(shape), array.dtype
        self._missing = {"float64": np.nan, "string": ""}.get(array.data_type, array.fill)

    def lazily(self, block: int) -> Any:
        import dask.array

        name, meta = (
            f"{self._array.name}-{uuid.uuid4().hex}",
            np.empty((0,) * self.ndim, self.dtype),
        )
        chunks = list(self._array.chunks)
        for axis in (i for i, dim in enumerate(self._array.dims) if dim == "seed"):
            chunks[axis] *= max(1, block // int(np.prod(chunks)))
        sides = list(zip(self.shape, chunks, strict=True))
        if not 0 < math.prod(-(-side // length) for side, length in sides) <= FEW_CHUNKS:
            return dask.array.from_array(self, tuple(chunks), name, fancy=False, meta=meta)
        cuts = [[slice(at, min(at + n, side)) for at in range(0, side, n)] for side, n in sides]
        graph = {
            (name, *(at for at, _ in box)): (partial(self.__getitem__, tuple(s for _, s in box)),)
            for box in itertools.product(*map(enumerate, cuts))
        }
        lengths = tuple(tuple(cut.stop - cut.start for cut in axis) for axis in cuts)
        return dask.array.Array(graph, name, lengths, meta=meta)

    def __getitem__(self, key: tuple[int | slice, ...]) -> NDArray[Any]:
        picked = [range(length)[part] for part, length in zip(key, self.shape, strict=True)]
        wanted = tuple(range(p, p + 1) if isinstance(p, int) else p for p in picked)
        result = np.empty([len(places) for places in wanted], self.dtype)
        boxes = _boxes(wanted, self._array.chunks)
        each = self._store.files.map if len(boxes) > 1 else map
        list(each(partial(self._copy, result), boxes))
        return result.squeeze(tuple(i for i, p in enumerate(picked) if isinstance(p, int)))

    def _copy(self, result: Any, box: "_Box") -> None:
        """Fill one chunk's part of a result."""
        index, inside, out = box.chunk, box.inside, result[*box.outside, ...]
        store, array, grid = self._store, self._array, len(self._store.manifest.axes)
        status, done = self._states[index[:grid]]
        if array.name == "status":
            store.files.confirm()
            out[...] = status[inside]
        elif not done.size:
            out[...] = self._missing
        else:
            out[...] = store.read(array, index, done).reshape(array.chunks)[inside]
            if done.size < status.size:  # A killed worker may have left values but no status.
                out[status[inside[:grid]] != DONE] = self._missing
            if array.data_type == "string":
                out[array.unwritten(out)] = ""


class _Box(NamedTuple):
    """A chunk that has some wanted places: which of its own they are, and where they go."""

    chunk: Index = ()
    inside: tuple[slice, ...] = ()
    outside: tuple[slice, ...] = ()


@lru_cache(maxsize=1)  # One variable after another is read alike.
def _boxes(wanted: tuple[range, ...], chunks: Index) -> list[_Box]:
    return [_Box(*zip(*box, strict=True)) for box in itertools.product(*map(_runs, wanted, chunks))]


def _runs(places: range, length: int) -> Iterator[tuple[int, slice, slice]]:
    """The boxes' sides along one dimension."""
    start, step = 0, places.step
    while rest := places[start:]:
        chunk, first = divmod(rest[0], length)
        inside = range(length)[first::step][: len(rest)]
        stop = inside.stop if inside.stop >= 0 else None
        yield chunk, slice(first, stop, step), slice(start, start := start + len(inside))
