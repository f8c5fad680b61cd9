"""Finding damaged files in a store, and repairing it by marking their cells pending."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.store import identity, root, seal
from driftbatch.engine.store.arrays import Array, ChecksumError, Index
from driftbatch.engine.store.files.base import COPY, ROOT, Change, Files
from driftbatch.engine.store.manifest import DONE, FAILED, LABELS_PER_CHUNK, PENDING, Manifest
from driftbatch.engine.store.outcomes import causes_key
from driftbatch.engine.store.root import Root
from driftbatch.engine.store.store import Store
from driftbatch.errors import InputError, StoreError


@dataclass(frozen=True)
class Damage:
    """A file that is `missing`, `damaged` or `out of date`."""

    file: str
    problem: str

    @classmethod
    def to(cls, file: str, stored: bytes | None) -> "Damage":
        return cls(file, "missing" if stored is None else "damaged")


@dataclass(frozen=True)
class Findings:
    damage: list[Damage]
    cells: int  #: Cells that a repair makes pending.


def verify(files: Files, *, repair: bool = False) -> Findings:
    """Check every file's checksum, and that every finished cell has its values."""
    stored = files.read(ROOT)
    opened, intact = salvage(stored, files)
    if intact:
        opened = root.opened(files)
    damage = [] if intact else [Damage.to(ROOT, stored)]
    damage += metadata_damage(files, opened)
    if damage and repair:
        rebuild(files)
        opened = Root.read(files)
    store, cells = Store(files, opened.manifest), 0
    for broken, lost in files.map(partial(check_chunk, store, repair), store.chunks()):
        damage += broken
        cells += lost
    files.confirm()
    return Findings(damage, cells)


def is_sound(array: Array, stored: bytes | None) -> bool:
    try:
        array.decode(stored)
    except ChecksumError:
        return False
    return stored is not None


def metadata_damage(files: Files, opened: Root) -> Iterator[Damage]:
    """Of the published shapes only: what lies past them is an extension still under way."""
    if not (published := opened.published):
        return
    if newer_copy(files):
        yield Damage(ROOT, "out of date")
        return
    # While the store moves to new axes, the arrays' own metadata may be of the old ones.
    names = [] if opened.manifest.vacating else list(published)
    keys = [COPY, *(f"{name}/{ROOT}" for name in names)]
    copy, *contents = files.map(files.read, keys)
    if seal.decode(copy) is None:
        yield Damage.to(COPY, copy)
    latest, _ = salvage(files.read(ROOT), files)  # Another run may have extended it since.
    if latest.manifest.axes != opened.manifest.axes:
        return
    arrays = {array.name: array for array in latest.manifest.arrays}
    for name, key, stored in zip(names, keys[1:], contents, strict=True):
        shape = arrays[name].shape_in(seal.parse(stored))
        if shape is None or any(np.less(shape, published[name])):
            yield Damage.to(key, stored)
    for array in opened.coordinates:
        labels = opened.manifest.values_of(array, published[array.name][0])
        keys = [array.key((i,)) for i in range(-(-len(labels) // LABELS_PER_CHUNK))]
        for i, stored in enumerate(files.map(files.read, keys)):
            part = labels[i * LABELS_PER_CHUNK :][:LABELS_PER_CHUNK]
            found = array.decode(stored)[: len(part)] if is_sound(array, stored) else None
            if found is None or not np.array_equal(found, part, equal_nan=part.dtype.kind == "f"):
                yield Damage.to(keys[i], stored)


@dataclass
class _Chunk:
    """What is wrong with one chunk of cells."""

    status: NDArray[np.int8]
    lost: NDArray[np.bool_]  #: For each slot.
    damage: list[Damage] = field(default_factory=list)
    unreadable: dict[str, Array] = field(default_factory=dict)


def check_chunk(store: Store, repair: bool, chunk: Index) -> tuple[list[Damage], int]:
    """The bad files of one chunk of cells, and how many cells they cost."""
    files, states = store.files, store.manifest.status
    found = _inspect(store, chunk, files.read(states.key(chunk)))

    def undone(stored: bytes | None) -> bytes:
        now = _inspect(store, chunk, stored)  # Another run may have restored the cells since.
        now.status[now.lost] = PENDING
        return states.encode(now.status)

    if found.damage and repair:
        # The status first, so that a repair that dies leaves no finished cell without values.
        fresh: dict[str, Change] = {
            key: partial(_blank_unless_sound, array) for key, array in found.unreadable.items()
        }
        if any(damage.file == causes_key(chunk) for damage in found.damage):
            fresh[causes_key(chunk)] = lambda old: seal.encode(seal.decode(old) or {})
        files.commit({states.key(chunk): undone}, fresh)
    return found.damage, int(found.lost.sum())


def _inspect(store: Store, chunk: Index, stored: bytes | None) -> _Chunk:
    """The chunk's other files, judged by a status that was read before them."""
    files, states = store.files, store.manifest.status
    known = is_sound(states, stored)
    status = states.decode(stored if known else None)
    found, written = _Chunk(status, np.zeros(len(status), bool)), False
    done = store.having(DONE, chunk, status)
    for array in store.manifest.written:
        sides = zip(array.shape[len(chunk) :], array.chunks[len(chunk) :], strict=True)
        for part in itertools.product(*(range(-(-side // length)) for side, length in sides)):
            written |= _inspect_values(store, array, chunk + part, done, found)

    causes = files.read(causes_key(chunk))
    if seal.decode(causes) is None and (causes is not None or FAILED in status):
        found.damage.append(Damage.to(causes_key(chunk), causes))
        found.lost[store.having(FAILED, chunk, status)] = True
    # A writer creates the status chunk before anything else, so files without one mean a loss.
    orphaned = (written or causes is not None) and stored is None
    if not known and (stored is not None or (orphaned and not files.read(states.key(chunk)))):
        found.damage.append(Damage.to(states.key(chunk), stored))
        found.lost[store.having(PENDING, chunk, status)] = True
    return found


def _inspect_values(
    store: Store, array: Array, index: Index, done: NDArray[np.intp], found: _Chunk
) -> bool:
    """Add what is wrong with one file of a variable. Returns whether it exists."""
    stored = store.files.read(key := array.key(index))
    try:
        values, problem = array.decode(stored), "missing" if stored is None else "out of date"
    except ChecksumError:
        values, problem = array.decode(None), "damaged"
    lost = store.lost(array, index, values, done)
    if problem == "out of date" and not store.manifest.marks_nan:
        return True
    if lost.size or problem == "damaged":
        found.damage.append(Damage(key, problem))
        found.lost[lost] = True
        if problem != "out of date":
            found.unreadable[key] = array
    return stored is not None


def _blank_unless_sound(array: Array, stored: bytes | None) -> bytes | None:
    return None if is_sound(array, stored) else array.encode(array.decode(None))


def salvage(stored: bytes | None, files: Files) -> tuple[Root, bool]:
    """The root, or else what it should be; and whether it is intact."""
    try:
        return Root.parse(stored, files), True
    except (InputError, StoreError) as error:
        if (copy := files.read(COPY)) is None:  # Never "repair" what is not a store.
            raise
        attributes = root.checked_attributes(seal.parse(stored)) or seal.decode(copy)
        if attributes is None and isinstance(error, StoreError):
            raise StoreError(
                f"{files.location}: {ROOT} and its copy, {COPY}, are both damaged. Restore one "
                "from a backup, or run the job into a new store."
            ) from None
        if attributes is None or attributes["format_version"] not in root.FORMATS:
            raise
    manifest = Manifest.from_attributes(attributes)
    return Root.parse(Root(manifest).encode(manifest, publish=True), files), False


def newer_copy(files: Files) -> Manifest | None:
    """The copy's manifest if it has more labels, which means that an old root has come back."""
    if (attributes := seal.decode(files.read(COPY))) is None:  # Read first, as it is written last.
        return None
    own = salvage(files.read(ROOT), files)[0].manifest
    copy = Manifest.from_attributes(attributes)
    grown = _extent(copy) > _extent(own) and identity.outline(own).is_continued_by(copy)
    return copy if grown else None


def _extent(manifest: Manifest) -> int:
    return sum(array.shape[0] for array in manifest.coordinates)


def rebuild(files: Files) -> None:
    """Write every file of metadata or labels again, from the root's manifest or its copy."""

    def restore(stored: bytes | None) -> bytes | None:
        found, intact = salvage(stored, files)
        if intact and (newer := newer_copy(files)):
            return Root(newer).encode(newer)
        return None if intact else Root(found.manifest).encode(found.manifest)

    files.update(ROOT, restore)
    files.commit(root.derived(files, Root.read(files).manifest, {}))
    root.complete(files)
