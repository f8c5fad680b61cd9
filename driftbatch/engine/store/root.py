"""Creating, extending and reading a store's metadata, safely against crashes and other runs.

The root file holds the manifest and the consolidated metadata, which is all that xarray reads.
Growth takes three steps: commit the labels to the manifest; write its copy, the coordinates and
each array's metadata; then publish the new shapes in the root. A reader sees the old store or the
new, and whoever comes next finishes the steps of a run that died.
"""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.job import Job
from driftbatch.engine.store import identity, seal
from driftbatch.engine.store.arrays import Array, ChecksumError
from driftbatch.engine.store.files.base import COPY, ROOT, Change, Files
from driftbatch.engine.store.manifest import FORMAT_VERSION, LABELS_PER_CHUNK, Manifest
from driftbatch.errors import InputError, StoreError

#: The attributes under the checksum. Users may add others.
SEALED = (
    "format_version",
    "experiment",
    "experiment_version",
    "job",
    "packages",
    "hardware",
    "notes",
    "layout",
)
FORMATS = range(1, FORMAT_VERSION + 1)
_GROUP = {"zarr_format": 3, "node_type": "group"}
_INLINE = {"kind": "inline", "must_understand": False}
#: A run asks several times what store its job would create.
_NEW = WeakKeyDictionary[Job, Manifest]()
#: Marks the root of a store in memory whose grid will never grow.
_FITTED = "fitted"


class Root:
    """The parsed root file."""

    def __init__(self, manifest: Manifest, document: dict[str, Any] | None = None) -> None:
        self.manifest = manifest
        self._document = document or {**_GROUP, "attributes": {}}

    @classmethod
    def parse(cls, stored: bytes | None, files: Files) -> "Root":
        if (opened := _sealed_root(stored)) is not None:
            agrees = opened._agrees
            if (not agrees or opened._saved_by_xarray(files)) and files.read(COPY) is None:
                raise InputError(
                    f"{files.location} was saved from a store, but is not one itself. "
                    "Read it with xarray.open_zarr."
                )
            if agrees:
                return opened
            raise _damage(files, "damaged")
        found = _attributes(seal.parse(stored)).get("format_version")
        if isinstance(found, int) and found > FORMAT_VERSION:
            raise InputError(
                f"{files.location} has store format {found}, and this driftbatch knows only "
                f"up to {FORMAT_VERSION}. Upgrade driftbatch."
            )
        if stored is None:
            # The root is written first, so a second look tells a loss from a creation under way.
            if files.read(COPY) is not None and files.read(ROOT) is None:
                raise _damage(files, "missing")
            raise InputError(f"there is no store at {files.location}.")
        if files.read(COPY) is not None:
            raise _damage(files, "damaged")
        raise InputError(f"{files.location} is not a driftbatch store, or its {ROOT} is damaged.")

    @classmethod
    def read(cls, files: Files) -> "Root":
        return cls.parse(files.read(ROOT), files)

    @cached_property
    def published(self) -> dict[str, tuple[int, ...]]:
        """The shape that readers see for each array."""
        arrays = (self._document.get("consolidated_metadata") or {}).get("metadata", {})
        return {
            a.name: tuple(arrays[a.name]["shape"]) for a in self.manifest.arrays if a.name in arrays
        }

    @property
    def is_complete(self) -> bool:
        """Whether readers see all that the manifest has."""
        return self.published == _shapes(self.manifest)

    def attributes(self, array: Array | None = None) -> dict[str, Any]:
        """Those of the store or of a published array, with any that users have added."""
        if array is None:
            return dict(self._document["attributes"])
        found = _attributes(self._document["consolidated_metadata"]["metadata"][array.name])
        return {name: v for name, v in found.items() if name != "unit"} | dict(array.attributes)

    @property
    def coordinates(self) -> list[Array]:
        """Those that readers see, in the type that they see."""
        found = self._document["consolidated_metadata"]["metadata"]
        return list(filter(None, (x.as_in(found.get(x.name)) for x in self.manifest.coordinates)))

    def _saved_by_xarray(self, files: Files) -> bool:
        """Such a copy keeps the attributes, though its cells may be fewer or in another order."""
        arrays = (self._document.get("consolidated_metadata") or {}).get("metadata")
        name = self.manifest.variables[0].name
        metadata = arrays[name] if arrays else seal.parse(files.read(f"{name}/{ROOT}"))
        return "_FillValue" in _attributes(metadata)

    @cached_property
    def _agrees(self) -> bool:
        """Whether the rest of the file is what the manifest gave, now or before it last grew."""
        document = self._document
        if not document.items() >= _GROUP.items():
            return False
        if (block := document.get("consolidated_metadata")) is None:
            return document.keys() <= {*_GROUP, "attributes", "consolidated_metadata"}
        if not isinstance(block, dict) or not block.items() >= _INLINE.items():
            return False
        if not isinstance(arrays := block.get("metadata"), dict):
            return False
        lengths: dict[str, int] = {}
        for array in self.manifest.arrays:
            if array.name not in arrays and array.name in _keys(self.manifest):
                continue  # A new key of `config`.
            if (shape := array.shape_in(arrays.get(array.name))) is None:
                return False
            if any(lengths.setdefault(d, n) != n for d, n in zip(array.dims, shape, strict=True)):
                return False
        return True

    def encode(self, manifest: Manifest, *, publish: bool = False) -> bytes:
        """The file with this manifest. Attributes that others have added are kept."""
        document = dict(self._document)
        document["attributes"] = document["attributes"] | seal.sealed(manifest.attributes())
        if publish:
            arrays = {array.name: array.metadata for array in manifest.arrays}
            document["consolidated_metadata"] = {**_INLINE, "metadata": arrays}
            if keys := _keys(manifest):  # By this, xarray takes them for coordinates.
                document["attributes"]["coordinates"] = " ".join(keys)
        return json.dumps(document).encode()


@lru_cache(maxsize=1)  # A run reads the same root many times over.
def _sealed_root(stored: bytes | None) -> Root | None:
    attributes = checked_attributes(document := seal.parse(stored))
    if attributes is None:
        return None
    return Root(_manifest_of(_FITTED in document, **attributes), document)


@lru_cache(maxsize=1)  # Publishing changes the root, but not this.
def _manifest_of(fitted: bool, /, **attributes: str | int) -> Manifest:
    manifest = Manifest.from_attributes(attributes)
    return manifest.fitted() if fitted else manifest


def _keys(manifest: Manifest) -> list[str]:
    return [name for name in manifest.varying if name not in manifest.axes]


def _attributes(document: dict[str, Any]) -> dict[str, Any]:
    return found if isinstance(found := document.get("attributes"), dict) else {}


def checked_attributes(document: dict[str, Any]) -> dict[str, Any] | None:
    """The manifest's attributes, if they are of this format and match their checksum."""
    found = _attributes(document)
    ours = {name: found.get(name) for name in SEALED}
    sound = seal.sealed(ours).items() <= found.items()
    return ours if sound and ours["format_version"] in FORMATS else None


def _damage(files: Files, state: str) -> StoreError:
    return StoreError(
        f"{files.location}: {ROOT} is {state}. Run `driftbatch verify --repair` on the store."
    )


@contextlib.contextmanager
def naming(files: Files) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{files.location} cannot take this job: {error}") from None


def _shapes(manifest: Manifest) -> dict[str, tuple[int, ...]]:
    return {array.name: array.shape for array in manifest.arrays}


def existing(files: Files) -> Manifest | None:
    """The manifest of the store that is here, or None if one can be created."""
    files.confirm()
    # In this order, because another run may create the store between the two looks.
    vacant, stored = files.is_vacant(), files.read(ROOT)
    if stored is not None or (not vacant and files.read(COPY) is not None):
        return Root.parse(stored, files).manifest
    if not vacant:
        raise InputError(f"{files.location} holds something else. Choose a new or empty folder.")
    return None


def intended(files: Files, job: Job) -> Manifest:
    """The manifest that running the job here would give. Refuses bad input; writes nothing."""
    if (manifest := existing(files)) is None:
        return _NEW[job] if job in _NEW else _NEW.setdefault(job, Manifest.for_job(job))
    with naming(files):
        return manifest.extended(job)


def prepare(files: Files, job: Job, hardware: str | None = None) -> Manifest:
    """Create or extend the store so that it has a place for each of the job's cells.

    A new store names the `hardware` that is about to fill it, which spares a worker that write.
    """
    fresh, fitted = intended(files, job), not (files.lasts or job.precision)
    guard = claim(files)

    def commit(stored: bytes | None) -> bytes | None:
        if stored is None:
            return _first_root(replace(fresh, hardware=[hardware] if hardware else []), fitted)
        root = Root.parse(stored, files)
        with naming(files):
            grown = root.manifest.extended(job)
        if grown.axes != root.manifest.axes:  # It was not there yet for `moving.add_axes`.
            raise StoreError(f"another run has just created {files.location}. Run the job again.")
        return None if grown is root.manifest else root.encode(grown)

    files.update(ROOT, commit)
    if job.experiment.fingerprint:  # The manifest may have changed without growing.
        files.update(COPY, partial(_copied, files))
    manifest = complete(files)
    identity.settle(files, guard, manifest)
    return manifest


def _first_root(manifest: Manifest, fitted: bool) -> bytes:
    if not fitted:
        return Root(manifest).encode(manifest)
    # No other file need come first, so it is published at once.
    empty = Root(manifest := manifest.fitted(), {**_GROUP, "attributes": {}, _FITTED: True})
    return empty.encode(manifest, publish=True)


def claim(files: Files) -> identity.Guard:
    """Hold `files` to the store that is here or is about to be, however its grid changes."""
    return identity.claim(files, _manifest_in)


def lengthen(files: Files, lengths: Mapping[str, int]) -> Manifest:
    """Have readers see at least so much of each ragged dimension."""

    def commit(stored: bytes | None) -> bytes | None:
        root = Root.parse(stored, files)
        own = root.manifest.labels
        labels = {name: np.arange(n) for name, n in lengths.items() if n > len(own[name])}
        return root.encode(root.manifest.with_labels(labels)) if labels else None

    if commit(files.read(ROOT)):
        files.update(ROOT, commit)
    return complete(files)


def opened(files: Files, *, reading: bool = False) -> Root:
    """The root. From here on, `files` serves this store and no other that takes its place."""
    token, root = files.read(identity.TOKEN), Root.read(files)
    files.confirm()
    files.guard = identity.Guard(
        files.location, _manifest_in, token, identity.outline(root.manifest), reading
    )
    return root


def _manifest_in(stored: bytes | None) -> Manifest | None:
    return root.manifest if (root := _sealed_root(stored)) else None


def complete(files: Files) -> Manifest:
    """Publish all that the manifest has."""
    while not (root := Root.read(files)).is_complete:
        changes = derived(files, root.manifest, root.published)
        files.commit(changes, {ROOT: partial(_publish, files, root.manifest)})
    return root.manifest


def _publish(files: Files, written: Manifest, stored: bytes | None) -> bytes | None:
    root = Root.parse(stored, files)
    unchanged = _shapes(root.manifest) == _shapes(written)
    return root.encode(root.manifest, publish=True) if unchanged else None


def derived(
    files: Files, manifest: Manifest, published: dict[str, tuple[int, ...]]
) -> dict[str, Change]:
    """The coordinates and array metadata that go beyond the `published` shapes."""
    changes = label_files(manifest, published)
    changes[COPY] = partial(_copied, files)
    for array in manifest.arrays:
        if published.get(array.name) != array.shape:
            changes[f"{array.name}/{ROOT}"] = partial(_with_shape, files, array)
    return changes


def label_files(manifest: Manifest, published: dict[str, tuple[int, ...]]) -> dict[str, Change]:
    changes: dict[str, Change] = {}
    for array in manifest.coordinates:
        if (known := published.get(array.name, (0,))[0]) < array.shape[0]:
            labels = manifest.values_of(array)
            first = 0 if array.widened else known // LABELS_PER_CHUNK
            for chunk in range(first, -(-len(labels) // LABELS_PER_CHUNK)):
                part = labels[chunk * LABELS_PER_CHUNK :][:LABELS_PER_CHUNK]
                changes[array.key((chunk,))] = partial(_with_labels, array, part)
    return changes


def _copied(files: Files, _: bytes | None) -> bytes | None:
    """The root is read inside the update, so the copy never goes back to an older one."""
    attributes = checked_attributes(seal.parse(files.read(ROOT)))
    return None if attributes is None else seal.encode(attributes)


def _with_labels(array: Array, labels: NDArray[Any], stored: bytes | None) -> bytes:
    """Labels past ours are kept: they belong to a run that has extended the store further."""
    try:
        values = array.decode(stored)
    except ChecksumError:
        values = array.decode(None)
    values[: len(labels)] = labels
    return array.encode(values)


def _with_shape(files: Files, array: Array, stored: bytes | None) -> bytes | None:
    if stored is None:
        return json.dumps(array.metadata).encode()
    if array.shape_in(found := seal.parse(stored)) is None:
        # Either it is damaged, or another run has extended the store further.
        (array,) = (a for a in Root.read(files).manifest.arrays if a.name == array.name)
    return None if array.shape_in(found) == array.shape else json.dumps(array.metadata).encode()


def amend(files: Files, change: Callable[[Manifest], dict[str, Any]]) -> Manifest:
    """Replace fields of the manifest, other than labels, by those that `change` returns."""
    changed = False

    def commit(stored: bytes | None) -> bytes | None:
        nonlocal changed
        root = Root.parse(stored, files)
        contents = root.encode(replace(root.manifest, **change(root.manifest)))
        changed = contents != stored  # A thousand workers may all bring the same news.
        return contents if changed else None

    def copy(_: bytes | None) -> bytes | None:
        latest = Root.read(files).manifest
        return seal.encode(replace(latest, **change(latest)).attributes()) if changed else None

    files.commit({ROOT: commit}, {COPY: copy})
    return Root.read(files).manifest
