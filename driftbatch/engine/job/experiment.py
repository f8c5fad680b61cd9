"""What an experiment declares, and what it is handed to compute."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Container, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, ConfigDict, Field

from driftbatch.engine.job.fingerprint import Use
from driftbatch.engine.job.labels import codes, columns, distinct
from driftbatch.errors import InputError

MAX_HORIZON = 10**12
MAX_RECORDED_STEPS = 10**7

#: The fill values of the outputs that have no NaN; the numbers are netCDF's. No cell may give one.
NO_VALUE: Mapping[str, int | str] = {"int64": 2 - 2**63, "uint64": 2**64 - 2, "string": "\ufffd"}

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Horizon = Annotated[int, Field(ge=1, le=MAX_HORIZON)]


class Parameters(BaseModel):
    """Base of an experiment's parameters, each a `Field` with a description.

    Every label of an axis is checked against its field. Model validators, which relate fields to
    each other, run at the corners of the grid.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


@dataclass(frozen=True)
class Dimension:
    """A dimension of outputs that is not an axis of the grid, such as `step` or `channel`.

    If `bounded_by` names a parameter, a cell has values only at labels up to that parameter's
    value, and the dimension grows with the grid. If it has `room`, it is *ragged*: its labels
    count from 0, and it grows with the longest value. Otherwise its labels never change.
    """

    name: str
    labels: Sequence[int] | Sequence[float] | Sequence[str]
    description: str = ""
    bounded_by: str | None = None
    room: int = 0  #: The length to plan chunks for.


@dataclass(frozen=True)
class Output:
    """One variable of the store. `dims` are its dimensions after the grid's axes."""

    name: str
    description: str
    symbol: str = ""
    units: str = ""
    dims: tuple[str, ...] = ()
    dtype: str = "float64"  #: Or "int64", "uint64" or "string".
    #: Whether it began as whole numbers in floats. A cell then fails rather than have one rounded.
    exact: bool = False

    def declaration(self) -> dict[str, Any]:
        """As plain data, in which float64 goes without saying."""
        left_out = ("exact", "dtype") if self.dtype == "float64" else ("exact",)
        return {name: value for name, value in vars(self).items() if name not in left_out}

    def series(self, description: str) -> "Output":
        """The companion that `record_every` adds: this quantity at each recorded step."""
        name, dims = f"{self.name}_series", ("step", *self.dims)
        return replace(self, name=name, description=description, symbol="", dims=dims)


@dataclass(frozen=True)
class Grid:
    """A validated grid: the labels of each axis, and the value of every other parameter."""

    axes: Mapping[str, NDArray[Any]]
    fixed: Mapping[str, Any]
    #: The grid of which this is `by_parameter`. A changed copy is no longer that, and has none.
    whole: "Grid | None" = field(default=None, init=False)

    def by_parameter(self) -> "Grid":
        """As experiments see it: each key of `config` is an axis, of the values that it takes."""
        found = {k: x if k in self.axes else distinct(x) for k, x in columns(self.axes).items()}
        object.__setattr__(seen := Grid(found, self.fixed), "whole", self)
        return seen

    def combinations(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        """A real cell for each combination of these parameters that the grid has."""
        choices = []
        for name, labels in (self.whole or self).axes.items():
            own = Cells(len(labels), columns({name: labels}), {})
            groups = (
                own.groups(varying=own.varying.keys() - {*names})
                if {*names} & {*own.varying}
                else ()
            )
            choices.append([own.cell(rows[0]) for rows, _ in groups] or [own.cell(0)])
        for parts in itertools.product(*choices):
            yield {**self.fixed, **{name: x for part in parts for name, x in part.items()}}

    def largest(self, name: str) -> Any:
        """The greatest value that a parameter takes."""
        return self.axes[name].max().item() if name in self.axes else self.fixed[name]

    def steps(self, *, from_zero: bool = False) -> Dimension:
        """The `step` dimension: multiples of `record_every`, up to the longest horizon."""
        every, horizon = self.fixed["record_every"], self.largest("horizon")
        labels = range(0 if from_zero else every, horizon + 1, every)
        if not labels:
            raise InputError(f"record_every = {every} exceeds the horizon, {horizon}. Lower it.")
        if len(labels) > MAX_RECORDED_STEPS + from_zero:
            raise InputError(
                f"record_every = {every} would record {len(labels):,} steps of a run; "
                f"the limit is {MAX_RECORDED_STEPS:,}. Raise it."
            )
        return Dimension("step", labels, "Time step t", bounded_by="horizon")


@dataclass(frozen=True)
class Cells:
    """Some cells of a grid, in no promised order: one array entry per cell for each axis."""

    size: int
    varying: Mapping[str, NDArray[Any]]
    fixed: Mapping[str, Any]
    device: str = "cpu"  #: Where to compute them: one of the experiment's `devices`.

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, name: str) -> Any:
        """The value of a parameter that all these cells share; see `groups`."""
        return self.fixed[name]

    def __contains__(self, name: str) -> bool:
        """Whether an optional parameter was given."""
        return name in self.varying or self.fixed.get(name) is not None

    def column(self, name: str) -> NDArray[Any]:
        """A scalar parameter's value in each cell, whether or not it is an axis."""
        return self.varying[name] if name in self.varying else np.full(self.size, self.fixed[name])

    def labels(self, row: int) -> dict[str, Any]:
        """One cell's value of each parameter that varies."""
        return {name: column.item(row) for name, column in self.varying.items()}

    def cell(self, row: int) -> dict[str, Any]:
        """All the parameters of one cell."""
        return {**self.fixed, **self.labels(row)}

    def take(self, index: NDArray[np.intp]) -> "Cells":
        """The cells at these positions."""
        return replace(
            self, size=len(index), varying={k: v[index] for k, v in self.varying.items()}
        )

    def groups(self, *, varying: Container[str]) -> Iterator[tuple[NDArray[np.intp], "Cells"]]:
        """Split into groups in which only the named parameters vary, each with its positions.

        A parameter that takes `None` or lists never varies in a group.
        """
        shared = [k for k, x in self.varying.items() if k not in varying or x.dtype == object]
        key = np.zeros(self.size, np.int64)
        for name in shared:
            key = codes(key) if key.max(initial=0) >= 2**31 else key  # Or it could overflow.
            key = key * self.size + codes(self.varying[name])
        order = np.argsort(key, kind="stable")
        for index in np.split(order, np.flatnonzero(np.diff(key[order])) + 1):
            fixed = {name: self.varying[name].item(index[0]) for name in shared}
            rest = {k: v[index] for k, v in self.varying.items() if k not in fixed}
            yield index, Cells(len(index), rest, {**self.fixed, **fixed}, self.device)


@dataclass
class Results:
    """The outcome of some cells.

    `values[name]` has one row per cell. Along a bounded dimension it may stop at the longest of
    these cells, with the shorter ones NaN-padded. `failures` maps a cell's position to its cause;
    the engine discards that cell's values. `notes` are things that the user should be told about
    cells that did finish. `used` are the files that users' code read for them.
    """

    values: dict[str, NDArray[Any]]
    failures: dict[int, str] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    used: set[Use] = field(default_factory=set)

    def rows(self, start: int, stop: int) -> "Results":
        """The outcome of a run of consecutive cells."""
        values = {name: array[start:stop] for name, array in self.values.items()}
        failures = {row - start: text for row, text in self.failures.items() if start <= row < stop}
        return Results(values, failures, self.notes, self.used)

    @classmethod
    def joined(
        cls, parts: Sequence["Part"], size: int, shapes: Mapping[str, Sequence[int]] | None = None
    ) -> "Results":
        """Parts that cover `size` rows, as one. An output has at least its `shapes`."""
        total = cls({})
        for rows, part in parts:
            total.failures |= {int(rows[row]): cause for row, cause in part.failures.items()}
            total.notes |= part.notes
            total.used |= part.used
        for name in shapes or {name for _, part in parts for name in part.values}:
            found = [(rows, part.values[name]) for rows, part in parts if part.values]
            sides = [x.shape[1:] for _, x in found] + ([tuple(shapes[name])] if shapes else [])
            longest = tuple(map(max, zip(*sides, strict=True)))
            if len(parts) == len(found) == 1 and found[0][1].shape == (size, *longest):
                total.values[name] = found[0][1]  # No copy.
                continue
            # Rows that no part fills belong to failed cells, so only padding needs a value.
            dtype = found[0][1].dtype if found else np.dtype(float)
            whole = padding((size, *longest), dtype) if longest else np.empty(size, dtype)
            for rows, values in found:
                place: Any = (rows, *map(slice, values.shape[1:]))
                whole[place] = values
            total.values[name] = whole
        return total


def padding(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """What stands where an output has no value: NaN, or the empty word."""
    return np.full(shape, {"f": np.nan, "O": ""}.get(dtype.kind, 0), dtype)


def padded(values: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    if values.shape == tuple(shape):
        return values
    whole = padding(shape, values.dtype)
    whole[tuple(map(slice, values.shape))] = values
    return whole


Part = tuple[NDArray[np.intp], Results]  #: Some rows, in rising order, and their results.
Progress = Generator[Part | None, None, None]


class Stored(Protocol):
    """What an experiment may know of the store that it is about to continue."""

    @property
    def experiment(self) -> str: ...
    @property
    def version(self) -> int: ...
    @property
    def params(self) -> Mapping[str, Any]: ...
    @property
    def outputs(self) -> Sequence[Output]: ...
    @property
    def labels(self) -> Mapping[str, NDArray[Any]]: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def pace(self) -> float: ...
    @property
    def ragged(self) -> Sequence[str]: ...


class Declaration:
    """What `driftbatch list` and the reference show of an experiment."""

    name: str
    summary: str
    version: int  #: Raised whenever any output's bits change. A store never mixes two versions.
    parameters: type[Parameters]
    outputs: Sequence[Output]  #: All that it can write; a job gets those whose `dims` it has.

    def describe(self) -> dict[str, Any]:
        """As plain data."""
        return {
            "name": self.name,
            "version": self.version,
            "summary": self.summary,
            "parameters": [
                {
                    "name": name,
                    "default": None if spec.is_required() else spec.default,
                    "description": spec.description or "",
                }
                for name, spec in self.parameters.model_fields.items()
            ],
            "outputs": [output.declaration() for output in self.outputs],
        }


class Experiment(Declaration, ABC):
    """A model that can be swept. A cell's numbers must depend on its own parameters alone."""

    #: Earlier versions whose stores it continues all the same, as it agrees with them to round-off.
    continues: tuple[int, ...] = ()
    qualifiers: tuple[str, ...] = ()  #: What may stand before a dot in a parameter's name.
    #: The parameters that may differ within one call of `compute`.
    vectorised: tuple[str, ...] = ()
    #: So many cells take no longer than one, as they fill SIMD lanes; they are not split up.
    lanes: int = 1
    devices: tuple[str, ...] = ("cpu",)
    has_users_code = False
    #: How its cells will run, where that is not evident. Each completes "NAME runs …".
    remarks: Sequence[str] = ()
    streams = False  #: Whether `stream` always gives cells one by one, so that any number will do.
    #: For users' code, which has no version: see `fingerprint`; and its measured seconds a step.
    fingerprint: str = ""
    pace: float = 0.0
    cell_timeout: float | None = None  #: Seconds after which a cell is stopped, and fails.

    def settle(self, grid: Grid, existing: Stored | None) -> None:
        """Work out whatever depends on users' code. `existing` describes the store, if any."""

    def dimensions(self, grid: Grid) -> Sequence[Dimension]:
        """The further dimensions that this grid's outputs have. May raise `InputError`."""
        return ()

    @abstractmethod
    def cost(self, cells: Cells) -> ArrayLike:
        """Rough seconds of one core for each cell, from a formula. It shapes chunks and blocks."""

    @abstractmethod
    def compute(self, cells: Cells) -> Results:
        """Run cells that differ only in `vectorised` parameters. Import kernels here, on use."""

    def stream(self, cells: Cells) -> Progress:
        """As `compute`, in parts as they finish. None is a pause, at which the caller may stop."""
        yield np.arange(len(cells)), self.compute(cells)

    def can_repeat(self, cell: Cells) -> bool:
        """Whether one cell of a store runs users' code, and only code that this job has."""
        return False

    def repeat(self, cells: Cells, seconds: float, *, control: bool = False) -> dict[int, Results]:
        """Such cells once more, by row, as many as end in time. `control` upsets the clocks."""
        return {}
