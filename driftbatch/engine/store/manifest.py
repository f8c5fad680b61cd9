"""What a store holds, as its root attributes say. All its other metadata is derived from this."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job import axes
from driftbatch.engine.job import fingerprint as fingerprints
from driftbatch.engine.job.experiment import NO_VALUE, Output
from driftbatch.engine.job.job import MAX_AXES, MAX_CELLS, Job
from driftbatch.engine.job.labels import (
    Labels,
    as_array,
    as_coordinate,
    columns,
    coordinate_type,
    is_plain,
    joined,
    keys_of,
    positions,
)
from driftbatch.engine.store.arrays import Array
from driftbatch.engine.store.chunking import chunk_lengths
from driftbatch.engine.store.factors import ELSEWHERE, Factors
from driftbatch.errors import InputError

FORMAT_VERSION = 2  #: The latest. A store that needs nothing of it says 1.
PENDING, DONE, FAILED = 0, 1, 2
LABELS_PER_CHUNK = 2**14
MAX_CHUNKS = 2 * 10**6
MAX_BYTES = 10**13
PACKAGES = ("driftbatch", "numba", "numpy")

_OF_USERS_CODE = ("fingerprint", "pace")
_OF_HISTORY = ("widened", "marks_nan", "ragged", "added", "vacating")
_STATUS_ATTRIBUTES = {
    "long_name": "State of the cell",
    "flag_values": [PENDING, DONE, FAILED],
    "flag_meanings": "pending done failed",
}


@dataclass(frozen=True, eq=False)
class Manifest:
    """A store's description. Labels are only ever appended, so a cell never moves."""

    experiment: str
    version: int
    axes: tuple[str, ...]
    labels: Mapping[str, NDArray[Any]]  #: Of the axes, and of the outputs' further dimensions.
    params: Mapping[str, Any]
    chunks: Mapping[str, int]
    descriptions: Mapping[str, str]
    bounds: Mapping[str, str]  #: Each dimension's `bounded_by`.
    outputs: Sequence[Output]
    packages: Mapping[str, str]
    hardware: Sequence[str] = ()
    notes: Sequence[str] = ()
    fingerprint: str = ""  #: These two are the experiment's, if it runs users' code.
    pace: float = 0.0
    widened: Sequence[str] = ()  #: Coordinates whose type has had to change.
    #: Whether a NaN that a cell returned differs from a lost value. Version 0.1.0 did not mark it.
    marks_nan: bool = False
    ragged: Sequence[str] = ()  #: Dimensions that grow with the longest value.
    added: int = 0  #: How many of the last axes were fixed parameters at first.
    vacating: int = 0  #: How many of those are so new that files without them are left.
    former: "Manifest | None" = None  #: While new axes are only planned: the store as it is.
    declared: Mapping[str, int] | None = None  #: Once `fitted`: the chunks that `layout` gives.

    @classmethod
    def for_job(cls, job: Job) -> "Manifest":
        """The manifest of a new store."""
        fields = job.experiment.parameters.model_fields
        return cls(
            experiment=job.experiment.name,
            version=job.experiment.version,
            axes=tuple(job.grid.axes),
            labels=_job_labels(job),
            params={
                name: value
                for name, value in job.grid.fixed.items()
                if value is not None or fields[name].default is not None
            },
            chunks=chunk_lengths(job),
            descriptions=_descriptions(job)
            | {dimension.name: dimension.description for dimension in job.dimensions},
            bounds={d.name: d.bounded_by for d in job.dimensions if d.bounded_by},
            outputs=job.outputs,
            packages=_installed(),
            fingerprint=job.experiment.fingerprint,
            pace=job.experiment.pace,
            marks_nan=True,
            ragged=[dimension.name for dimension in job.dimensions if dimension.room],
        )._within_limits()

    def attributes(self) -> dict[str, Any]:
        """The root attributes. Nested ones are JSON text, which netCDF can hold too."""
        labels = {name: axes.compact(array) for name, array in self.labels.items()}
        grid = {name: labels.pop(name) for name in self.axes}
        nested = {
            "job": {"experiment": self.experiment, "grid": grid, "params": self.params},
            "packages": self.packages,
            "hardware": self.hardware,
            "notes": self.notes,
            "layout": {
                "dimensions": labels,
                "bounds": self.bounds,
                "chunks": self.declared or self.chunks,
                "descriptions": self.descriptions,
                **{name: getattr(self, name) for name in _OF_HISTORY if getattr(self, name)},
                "outputs": [output.declaration() for output in self.outputs],
                **(
                    {"exact": exact} if (exact := [x.name for x in self.outputs if x.exact]) else {}
                ),
                **{name: getattr(self, name) for name in _OF_USERS_CODE if getattr(self, name)},
            },
        }
        return {
            "format_version": self._format,
            "experiment": self.experiment,
            "experiment_version": self.version,
        } | {name: json.dumps(value) for name, value in nested.items()}

    @property
    def _format(self) -> int:
        typed = any(output.dtype != "float64" for output in self.outputs)
        plain = all(map(is_plain, self.labels.values()))
        return 2 if self.added or self.ragged or typed or not plain else 1

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> "Manifest":
        job, layout = json.loads(attributes["job"]), json.loads(attributes["layout"])
        return cls(
            experiment=attributes["experiment"],
            version=attributes["experiment_version"],
            axes=tuple(job["grid"]),
            labels={k: axes.restore(v) for k, v in (job["grid"] | layout["dimensions"]).items()},
            params=job["params"],
            chunks=layout["chunks"],
            descriptions=layout["descriptions"],
            bounds=layout["bounds"],
            **{name: layout[name] for name in _OF_HISTORY if name in layout},
            outputs=[
                Output(**o | {"dims": tuple(o["dims"])}, exact=o["name"] in layout.get("exact", ()))
                for o in layout["outputs"]
            ],
            **{name: json.loads(attributes[name]) for name in ("packages", "hardware", "notes")},
            **{name: layout[name] for name in _OF_USERS_CODE if name in layout},
        )

    def fitted(self) -> "Manifest":
        """Without the room that chunks keep for later labels. Its attributes are the same."""
        sides = {name: min(self.chunks[name], len(self.labels[name])) for name in self.axes}
        return replace(self, chunks={**self.chunks, **sides}, declared=self.chunks)

    def _array(self, name: str, dims: tuple[str, ...], kind: str, attributes: Any) -> Array:
        shape, chunks = [len(self.labels[d]) for d in dims], [self.chunks[d] for d in dims]
        before = [self.former.status, *self.former.written] if self.former else []
        former = next((array for array in before if array.name == name), None)
        layout = name, dims, tuple(shape), tuple(chunks), kind, attributes
        return Array(*layout, dotted=self.added > 0, fill=NO_VALUE.get(kind), former=former)

    @cached_property
    def status(self) -> Array:
        return self._array("status", self.axes, "int8", _STATUS_ATTRIBUTES)

    @cached_property
    def variables(self) -> list[Array]:
        return [
            self._array(
                output.name,
                self.axes + output.dims,
                output.dtype,
                _given(long_name=output.description, symbol=output.symbol, units=output.units),
            )
            for output in self.outputs
        ]

    @cached_property
    def lengths(self) -> dict[str, Array]:
        """For each ragged dimension, how long it was when each cell was written."""
        return {
            d: self._array(f"status/lengths/{d}", self.axes, "float64", {}) for d in self.ragged
        }

    @property
    def written(self) -> list[Array]:
        """All that a finished cell has values in."""
        return [*self.variables, *self.lengths.values()]

    @cached_property
    def factors(self) -> Factors:
        return Factors({name: self.labels[name] for name in self.axes}, self.params)

    @cached_property
    def varying(self) -> tuple[str, ...]:
        """The parameters that are axes, or keys of `config`."""
        return tuple(columns(self.factors.labels))

    @cached_property
    def along(self) -> dict[str, tuple[str, Labels]]:
        """Each coordinate's dimension and labels. `config` itself only counts."""
        found = {}
        for name, labels in self.labels.items():
            found[name] = name, np.arange(len(labels)) if keys_of(labels) else labels
            found |= {key: (name, labels[key]) for key in keys_of(labels)}
        return found

    @cached_property
    def coordinates(self) -> list[Array]:
        return [
            Array(
                name,
                (dimension,),
                labels.shape,
                (LABELS_PER_CHUNK,),
                coordinate_type(labels),
                _given(long_name=self.descriptions[name]),
                name in self.widened,
            )
            for name, (dimension, labels) in self.along.items()
        ]

    def values_of(self, coordinate: Array, count: int | None = None) -> Labels:
        """Its first labels, as its files hold them."""
        return as_coordinate(self.along[coordinate.name][1][:count], coordinate.data_type)

    @property
    def arrays(self) -> list[Array]:
        return [*self.coordinates, *self.variables, self.status]

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.status.shape)

    @property
    def nbytes(self) -> int:
        """The size of the finished results, before compression."""
        return sum(8 * math.prod(array.shape) for array in self.variables) + self.size

    def reach(self, dimension: str, varying: Mapping[str, NDArray[Any]]) -> int:
        """How many labels of a further dimension the longest of some cells has values for."""
        labels, bound = self.labels[dimension], self.bounds.get(dimension)
        if bound is None or bound not in varying:
            return len(labels)
        return int(np.searchsorted(labels, varying[bound].max(), side="right"))

    def selection(self, job: Job) -> dict[str, Labels]:
        """The job's labels on each axis of the store. One that it fixes has a single label."""
        return self.factors.selection(job)

    def extended(self, job: Job) -> "Manifest":
        """This manifest with the job's new axes and labels appended, or itself if it has none."""
        grown = self.with_axes(job)
        grown = grown._with_factors(grown.factors.with_keys(job), job)
        labels = dict(grown.labels)
        for name, wanted in (_job_labels(job) | grown.selection(job)).items():
            if (new := wanted[positions(labels[name], wanted) < 0]).size:
                labels[name] = joined(labels[name], new)
        fingerprint = fingerprints.updated(self.fingerprint, job.experiment.fingerprint)
        if fingerprint == self.fingerprint and all(labels[n] is self.labels.get(n) for n in labels):
            return self
        former = self if grown.axes != self.axes else None
        return replace(grown.with_labels(labels), fingerprint=fingerprint, former=former)

    def with_axes(self, job: Job) -> "Manifest":
        """With the job's new axes, each with the value that was fixed; or itself if it has none."""
        if conflict := self._conflict(job):
            raise InputError(conflict)
        if not (new := [name for name in job.grid.axes if name not in self.axes]):
            return self
        return replace(
            self._with_factors(self.factors.with_axes(job), job),
            axes=(*self.axes, *new),
            chunks={**self.chunks, **dict.fromkeys(new, 1)},
            added=self.added + len(new),
            vacating=len(new),
        )

    def before_its_move(self) -> "Manifest":
        """Enough of it to find the files that are `vacating`."""
        return replace(self, axes=self.axes[: -self.vacating], added=self.added - self.vacating)

    def _with_factors(self, factors: Factors, job: Job) -> "Manifest":
        if factors is self.factors:
            return self
        labels, texts = (
            {**self.labels, **factors.labels},
            _descriptions(job) | {**self.descriptions},
        )
        return replace(self, labels=labels, params=factors.params, descriptions=texts)

    def with_labels(self, labels: Mapping[str, Labels]) -> "Manifest":
        grown = replace(self, labels={**self.labels, **labels})
        pairs = zip(self.coordinates, grown.coordinates, strict=True)
        widened = [a.name for a, b in pairs if a.data_type != b.data_type and not a.widened]
        return replace(grown, widened=[*self.widened, *widened])._within_limits()

    def _conflict(self, job: Job) -> str | None:
        """Why the job cannot continue this store."""
        experiment, elsewhere = job.experiment, ELSEWHERE
        if experiment.name != self.experiment:
            return f"it holds {self.experiment}, not {experiment.name}. {elsewhere}"
        if self.version not in (experiment.version, *experiment.continues):
            return (
                f"it was computed by version {self.version} of {self.experiment}, and this is "
                f"version {experiment.version}, whose numbers differ. It still opens; to compute "
                "more, choose a new store."
            )
        edits = fingerprints.edits(self.fingerprint, experiment.fingerprint)
        if edits and not job.trust_edits:
            return f"{edits} since its cells were computed. {fingerprints.WAY_OUT}"
        kinds = {output.name: output.dtype for output in self.outputs}
        if any(kinds.get(output.name, output.dtype) != output.dtype for output in job.outputs):
            return "another run has just created it, with other types of output. Run the job again."
        return self.factors.conflict(job)

    def _within_limits(self) -> "Manifest":
        sides = zip(self.status.shape, self.status.chunks, strict=True)
        for count, limit, what in (
            (len(self.axes), MAX_AXES, "axes"),
            (self.size, MAX_CELLS, "cells"),
            (math.prod(-(-side // chunk) for side, chunk in sides), MAX_CHUNKS, "chunks of cells"),
            (self.nbytes, MAX_BYTES, "bytes"),
        ):
            if count > limit:
                raise InputError(
                    f"the store would hold {count:,} {what}; the limit is {limit:,}. Split the job."
                )
        return self


@cache
def _installed() -> Mapping[str, str]:
    return {name: version(name) for name in PACKAGES}


def _job_labels(job: Job) -> dict[str, NDArray[Any]]:
    return {**job.grid.axes, **{d.name: as_array(d.labels) for d in job.dimensions}}


def _descriptions(job: Job) -> dict[str, str]:
    fields = job.experiment.parameters.model_fields
    configs = {k: "Settings that go together" for k, x in job.grid.axes.items() if keys_of(x)}
    return configs | {name: fields[name].description or "" for name in columns(job.grid.axes)}


def _given(**attributes: str) -> dict[str, str]:
    return {name: value for name, value in attributes.items() if value}
