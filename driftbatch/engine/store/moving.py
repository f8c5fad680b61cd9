"""Giving a store new axes, safely against crashes and other runs.

A new axis has chunks of length one, so the files keep their bytes and only get longer keys:

1. The finished cells are copied to the new keys, which nothing reads yet.
2. One write of the root switches to the new axes, and notes that the old keys are `vacating`.
3. Runs that have the old grid are stopped, by the identity's token. What they stored meanwhile is
   copied too, and each old file is replaced by a note of where its values went.

Every copy is a merge, so any step can be repeated, or taken by two runs at once. Whoever comes next
finishes the steps of a run that died.
"""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.job import Job
from driftbatch.engine.store import identity, root
from driftbatch.engine.store.arrays import MOVED, Array, Index, has_moved
from driftbatch.engine.store.files.base import ROOT, Change, Files
from driftbatch.engine.store.manifest import DONE, FAILED, PENDING, Manifest
from driftbatch.engine.store.outcomes import causes_in, causes_key, with_causes
from driftbatch.engine.store.store import Store
from driftbatch.engine.store.verify import is_sound


def add_axes(files: Files, job: Job) -> None:
    """Give the store those of the job's axes that it lacks, each with the value that was fixed."""
    while (now := root.opened(files).manifest).vacating or job.grid.axes.keys() - {*now.axes}:
        guard = root.claim(files)
        if (now := root.complete(files)).vacating:
            _vacate(files, guard, now)
        else:
            _switch(files, now, job)


def _switch(files: Files, old: Manifest, job: Job) -> None:
    with root.naming(files):
        new = old.with_axes(job)
    if new is old:  # Another run was quicker.
        return
    move = _Move(files, old, new)
    list(files.map(move.copy, move.chunks()))
    files.commit(root.label_files(new, {a.name: a.shape for a in old.arrays}))

    def switched(stored: bytes | None) -> bytes | None:
        latest = root.Root.parse(stored, files)
        if latest.manifest.axes != old.axes or not latest.is_complete:
            return None
        with root.naming(files):
            return latest.encode(latest.manifest.with_axes(job), publish=True)

    files.update(ROOT, switched)


def _vacate(files: Files, guard: identity.Guard, new: Manifest) -> None:
    identity.settle(files, guard, new)
    files.commit(root.derived(files, new, {}))
    move = _Move(files, new.before_its_move(), new)
    list(files.map(move.vacate, move.chunks()))
    root.amend(files, lambda latest: {"vacating": 0} if latest.axes == new.axes else {})


class _Move:
    def __init__(self, files: Files, old: Manifest, new: Manifest) -> None:
        self._files, self._old, self._new = files, Store(files, old).survey(), new
        self._zeros = (0,) * (len(new.axes) - len(old.axes))

    def chunks(self) -> Iterator[Index]:
        """Those that have been begun."""
        return (c for c in self._old.chunks() if self._old.stored_status(c) is not None)

    def _files_of(self, chunk: Index) -> Iterator[tuple[str, str, Array]]:
        """The old and the new key of each file of values, and its array."""
        for old, new in zip(self._old.manifest.written, self._new.written, strict=True):
            sides = zip(old.shape[len(chunk) :], old.chunks[len(chunk) :], strict=True)
            for part in itertools.product(*(range(-(-side // length)) for side, length in sides)):
                yield old.key(chunk + part), new.key(chunk + self._zeros + part), new

    def copy(self, chunk: Index) -> bytes | None:
        """Merge a chunk's finished cells into the new files. Returns the status that it went by."""
        files, states, place = self._files, self._new.status, chunk + self._zeros
        stored = files.read(self._old.manifest.status.key(chunk))
        if not is_sound(states, stored):  # It has moved, or no cell of it is known to be done.
            return stored
        status, key = states.decode(stored), states.key(place)
        done, failed = (self._old.having(state, chunk, status) for state in (DONE, FAILED))
        known = _status(states, files.read(key))[done] == DONE
        values: dict[str, Change] = {
            new: partial(self._merged, array, old, done, known)
            for old, new, array in self._files_of(chunk)
        }
        if failed.size:
            causes = causes_in(files.read(causes_key(chunk)))
            values[causes_key(place)] = partial(with_causes, causes)

        def concluded(before: bytes | None) -> bytes | None:
            now = _status(states, before)
            now[failed[now[failed] == PENDING]], now[done] = FAILED, DONE
            after = states.encode(now)
            return None if has_moved(before) or after == before else after

        blank = states.encode(states.decode(None))
        files.commit({key: lambda before: None if before else blank}, values, {key: concluded})
        return stored

    def _merged(
        self,
        array: Array,
        old_key: str,
        done: NDArray[np.intp],
        known: NDArray[np.bool_],
        stored: bytes | None,
    ) -> bytes | None:
        """Damage travels as it is, and the run then finds it as it would have done before."""
        source = self._files.read(old_key)
        if source is None or source == stored or has_moved(source) or has_moved(stored):
            return None
        if not is_sound(array, stored):
            return source
        if not is_sound(array, source):
            return None
        cells = int(np.prod(self._new.status.chunks))
        rows, old = (array.decode(contents).reshape(cells, -1) for contents in (stored, source))
        wanted = done[~known | array.unwritten(rows[done, 0])]
        rows[wanted] = old[wanted]
        return array.encode(rows.ravel()) if wanted.size else None

    def vacate(self, chunk: Index) -> None:
        """The status goes first, so that no cell is done at keys that have lost their values."""
        key = self._old.manifest.status.key(chunk)
        note = _note(self._new.status.key(chunk + self._zeros))
        while (copied := self.copy(chunk)) is not None and not has_moved(copied):
            self._files.update(key, lambda now: note(now) if now == copied else None)
        self._files.commit({old: _note(new) for old, new, _ in self._files_of(chunk)})


def _status(states: Array, stored: bytes | None) -> NDArray[np.int8]:
    return states.decode(stored if is_sound(states, stored) else None)


def _note(key: str) -> Change:
    """In place of deleting, which would look like NaN to a reader that has the old metadata."""
    return lambda stored: None if stored is None or has_moved(stored) else MOVED + key.encode()
