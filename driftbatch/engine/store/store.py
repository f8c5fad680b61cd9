"""Reading the state of a store's cells, and adding results to it.

Values are written first and `status` last, and only `status` says what is done. Every write merges
into what the chunk already holds, so no order of crashes or overlapping runs loses a finished cell.
A done cell's first value in a chunk never has the fill value's bits, so a chunk that is missing or
out of date gives itself away.
"""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.experiment import Results, padded
from driftbatch.engine.job.labels import columns
from driftbatch.engine.store import identity, root
from driftbatch.engine.store.arrays import (
    BLANK,
    MOVED,
    RETURNED_NAN,
    Array,
    ChecksumError,
    Index,
    has_moved,
)
from driftbatch.engine.store.files.base import Change, Files, Read
from driftbatch.engine.store.manifest import DONE, FAILED, Manifest
from driftbatch.engine.store.outcomes import (
    LONGEST_CAUSE,
    Counts,
    Failure,
    causes_in,
    causes_key,
    with_causes,
)
from driftbatch.errors import StoreError


class Store:
    """An existing store. A cell is addressed by its chunk, and its flat *slot* in that chunk."""

    def __init__(self, files: Files, manifest: Manifest | None = None) -> None:
        self.files, self.manifest = files, manifest or root.opened(files).manifest
        self._read_state: Read | None = None
        self._published: Manifest | None = None  # One whose ragged dimensions readers see.

    def survey(self) -> "Store":
        """This store for one pass over many chunks' status and causes, which may be read ahead."""
        surveyed = copy.copy(self)
        surveyed._read_state = self._read_state or self.files.prefetch("status/c")
        return surveyed

    def snapshot(self) -> "Store":
        """This store with the status that its cells have now, whatever becomes of those files."""
        keys, read = map(self.manifest.status.key, self.chunks()), self.files.prefetch("status/c")
        alike: dict[bytes, bytes] = {}  # Most chunks are all done, and can share their bytes.
        frozen = copy.copy(self)
        frozen._read_state = {
            k: alike.setdefault(s, s) for k in keys if (s := read(k)) is not None
        }.get
        self.files.confirm()
        return frozen

    def chunks(self) -> Iterator[Index]:
        """The index of every chunk of the grid."""
        sides = zip(self.manifest.status.shape, self.manifest.status.chunks, strict=True)
        return itertools.product(*(range(-(-side // chunk)) for side, chunk in sides))

    def labels(self, chunk: Index, slots: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        """The labels of some cells, by parameter."""
        status = self.manifest.status
        offsets = np.unravel_index(slots, status.chunks) if chunk else ()
        return columns(
            {
                name: self.manifest.labels[name][index * length :][offset]
                for name, index, length, offset in zip(
                    status.dims, chunk, status.chunks, offsets, strict=True
                )
            }
        )

    def status(self, chunk: Index) -> NDArray[np.int8]:
        """The status of each slot of a chunk."""
        return self._decode(self.manifest.status, chunk, self.stored_status(chunk))

    def stored_status(self, chunk: Index) -> bytes | None:
        return (self._read_state or self.files.read)(self.manifest.status.key(chunk))

    def read(self, array: Array, index: Index, done: NDArray[np.intp]) -> NDArray[Any]:
        """One chunk of a variable, with a row for each slot. It must have these cells' values."""
        stored = self._followed(array.key(index))
        self.files.confirm()
        rows = self._rows(self._decode(array, index, stored))
        if (lost := self.lost(array, index, rows, done)).size and stored is None:
            raise self._damage(array, index, "missing")
        if lost.size and (self.manifest.marks_nan or not self._still_done(index, lost)):
            raise self._damage(array, index, "out of date")
        if array.fill is None:
            first = rows[:, 0].view("<u8")
            first[first == RETURNED_NAN] = BLANK
        return rows

    def _followed(self, key: str) -> bytes | None:
        """A file of values, wherever they have gone since the store was opened."""
        while (stored := self.files.read(key)) and has_moved(stored):
            key = stored.removeprefix(MOVED).decode(errors="replace")
        return stored

    def lost(
        self, array: Array, index: Index, values: NDArray[Any], done: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Those `blank` that should not be: a ragged dimension may have grown since a cell."""
        slots, grid = self.blank(array, index, values, done), len(self.manifest.axes)
        for dimension, part in zip(array.dims[grid:], index[grid:], strict=True):
            if slots.size and part and (record := self.manifest.lengths.get(dimension)):
                with contextlib.suppress(ChecksumError):
                    lengths = record.decode(self._followed(record.key(index[:grid])))[slots]
                    slots = slots[~(lengths <= part * self.manifest.chunks[dimension])]
        return slots

    def _still_done(self, index: Index, slots: NDArray[np.intp]) -> bool:
        """Unmarked NaNs are taken as returned, unless a repair has disowned them since."""
        live = Store(self.files, self.manifest).status(index[: len(self.manifest.axes)])
        return bool((live[slots] == DONE).all())

    def blank(
        self, array: Array, index: Index, values: NDArray[Any], slots: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Those of some cells that reach into a chunk of a variable, yet are unwritten there."""
        unwritten = array.unwritten(self._rows(values)[:, 0])
        slots = slots[unwritten[slots]] if unwritten.any() else slots[:0]
        manifest, grid = self.manifest, len(self.manifest.axes)
        for dimension, part in zip(array.dims[grid:], index[grid:], strict=True):
            if slots.size and (bound := manifest.bounds.get(dimension)) in manifest.varying:
                start = manifest.labels[dimension][part * manifest.chunks[dimension]]
                slots = slots[self.labels(index[:grid], slots)[bound] >= start]
        return slots

    def mark(
        self, array: Array, index: Index, values: NDArray[Any], slots: NDArray[np.intp]
    ) -> bool:
        """Make these cells' NaNs differ from the fill value. Returns whether there were any."""
        if array.fill is not None:  # No cell may return that.
            return False
        returned = self.blank(array, index, values, slots)
        self._rows(values)[:, 0].view("<u8")[returned] = RETURNED_NAN
        return bool(returned.size)

    def _rows(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(math.prod(self.manifest.status.chunks), -1)

    def having(self, state: int, chunk: Index, status: NDArray[np.int8]) -> NDArray[np.intp]:
        """The slots in one state, leaving out any that another run has added to the grid since."""
        array = self.manifest.status
        known = np.zeros(array.chunks, bool)
        sides = zip(array.shape, chunk, array.chunks, strict=True)
        known[tuple(slice(max(0, side - index * length)) for side, index, length in sides)] = True
        return np.flatnonzero((status == state) & known.ravel())

    def counts(self) -> Counts:
        """The state of the whole store."""
        done = failed = 0
        surveyed = self.survey()
        for chunk in self.chunks():
            status = surveyed.status(chunk)
            done += len(self.having(DONE, chunk, status))
            failed += len(self.having(FAILED, chunk, status))
        return Counts(done, failed, self.manifest.size - done - failed)

    def failures(self, chunks: Iterable[Index] | None = None) -> Iterator[Failure]:
        """The failed cells, with their causes."""
        store = self.survey() if chunks is None else self
        for chunk in self.chunks() if chunks is None else chunks:
            yield from store.failures_at(chunk, self.having(FAILED, chunk, store.status(chunk)))

    def failures_at(self, chunk: Index, slots: NDArray[np.intp]) -> Iterator[Failure]:
        """The same for slots that are known to have failed."""
        if slots.size:
            causes = causes_in((self._read_state or self.files.read)(causes_key(chunk)))
            labels = self.labels(chunk, slots)
            for i, slot in enumerate(slots):
                cell = {name: column.item(i) for name, column in labels.items()}
                yield Failure(cell, causes.get(int(slot), "the record of its cause is lost"))

    def parts(self, array: Array, chunk: Index, slots: NDArray[np.intp]) -> list[Index]:
        """The chunks along a variable's further dimensions in which some cells have values."""
        if not (slots.size and (further := array.dims[len(chunk) :])):
            return [()] * bool(slots.size)
        labels = self.labels(chunk, slots)
        counts = [-(-self.manifest.reach(d, labels) // self.manifest.chunks[d]) for d in further]
        return list(itertools.product(*map(range, counts)))

    def write(self, chunk: Index, slots: NDArray[np.intp], results: Results) -> None:
        """Record the outcome of some cells. Cells that are already done keep their bits."""
        if not (manifest := self.manifest).ragged:
            return Store(self.files, manifest)._write(chunk, slots, results)
        manifest, values = self._with_room(results), dict(results.values)
        for array in manifest.variables if len(results.failures) < len(slots) else ():
            shape = (len(slots), *array.shape[len(manifest.axes) :])
            values[array.name] = padded(values[array.name], shape)
        for name, array in manifest.lengths.items():
            values[array.name] = np.full(len(slots), float(len(manifest.labels[name])))
        return Store(self.files, manifest)._write(chunk, slots, replace(results, values=values))

    def _with_room(self, results: Results) -> Manifest:
        """Readers must see the whole length of a cell's values before it is done."""
        manifest = self._published
        needed = {name: len(self.manifest.labels[name]) for name in self.manifest.ragged}
        for output in (x for x in self.manifest.outputs if x.name in results.values):
            for name, side in zip(output.dims, results.values[output.name].shape[1:], strict=True):
                needed |= {name: max(needed[name], side)} if name in needed else {}
        if manifest is None or any(n > len(manifest.labels[name]) for name, n in needed.items()):
            manifest = self._published = root.lengthen(self.files, needed)
        return manifest

    def _write(self, chunk: Index, slots: NDArray[np.intp], results: Results) -> None:
        if len(chunk) != len(self.manifest.axes):
            raise identity.gained_an_axis(self.files.location)
        states = self.manifest.status
        before = self._decode(states, chunk, self.files.read(key := states.key(chunk)))
        outcome = np.full(len(slots), DONE, np.int8)
        outcome[list(results.failures)] = FAILED
        rows = np.flatnonzero((outcome == DONE) & (before[slots] != DONE))
        filled, finished = slots[rows], self.having(DONE, chunk, before)
        places, chosen = _as_slice(filled), _as_slice(rows)
        changes: dict[str, Change] = {}
        for array in self.manifest.written if rows.size else ():
            present = set(self.parts(array, chunk, finished))
            if not {*array.dims}.isdisjoint(self.manifest.ragged):  # The others may be new.
                present &= {(0,) * (len(array.dims) - len(chunk))}
            for part in self.parts(array, chunk, filled):
                lengths = zip(part, array.chunks[len(chunk) :], strict=True)
                window = results.values[array.name][
                    :, *(slice(i * n, (i + 1) * n) for i, n in lengths)
                ]
                changes[array.key(chunk + part)] = partial(
                    self._merged,
                    array,
                    chunk + part,
                    filled,
                    places,
                    window,
                    chosen,
                    part in present,
                )
        if results.failures:
            causes = {
                int(slots[row]): text[:LONGEST_CAUSE] for row, text in results.failures.items()
            }
            changes[causes_key(chunk)] = partial(with_causes, causes)

        def conclude(stored: bytes | None) -> bytes:
            status = self._decode(states, chunk, stored)
            status[slots] = np.where(status[slots] == DONE, DONE, outcome)
            return states.encode(status)

        # The status chunk exists first, so that values without one can only mean damage.
        begin = {} if before.any() else {key: lambda old: None if old else states.encode(before)}
        self.files.commit(begin, changes, {key: conclude})

    def remember(self, field: str, entries: Iterable[str]) -> None:
        """Add to the manifest's `hardware` or `notes`."""
        if new := set(entries).difference(getattr(self.manifest, field)):
            self.manifest = root.amend(
                self.files, lambda m: {field: sorted(new.union(getattr(m, field)))}
            )

    def _merged(
        self,
        array: Array,
        index: Index,
        slots: NDArray[np.intp],
        places: slice | NDArray[np.intp],
        window: NDArray[Any],
        rows: slice | NDArray[np.intp],
        expected: bool,
        stored: bytes | None,
    ) -> bytes:
        if expected and stored is None:  # Writing it anew would hide the loss of finished cells.
            raise self._damage(array, index, "missing")
        values = window[rows]
        if stored is None and isinstance(places, slice) and values.size == math.prod(array.chunks):
            whole = values.astype(array.dtype, copy=False).ravel()
            if not array.unwritten(self._rows(whole)[:, 0]).any():
                return array.encode(whole)
        try:
            chunk = self._decode(array, index, stored)
        except StoreError:
            if expected or has_moved(stored):
                raise
            chunk = array.decode(None)  # No finished cell had values there.
        further = array.chunks[len(self.manifest.axes) :]
        by_slot = chunk.reshape(math.prod(self.manifest.status.chunks), *further)
        corner: Any = (places, *map(slice, window.shape[1:]))
        by_slot[corner] = values
        self.mark(array, index, chunk, slots)
        return array.encode(chunk)

    def _decode(self, array: Array, index: Index, stored: bytes | None) -> NDArray[Any]:
        try:
            return array.decode(stored)
        except ChecksumError:
            if has_moved(stored):
                raise identity.gained_an_axis(self.files.location) from None
            raise self._damage(array, index, "damaged") from None

    def _damage(self, array: Array, index: Index, state: str) -> StoreError:
        return StoreError(
            f"{self.files.location}: chunk {array.key(index)} is {state}. "
            "Run the store's job again, which computes what was lost."
        )


def _as_slice(positions: NDArray[np.intp]) -> slice | NDArray[np.intp]:
    """Consecutive positions, the usual case, are copied many times faster as a slice."""
    if positions.size and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
