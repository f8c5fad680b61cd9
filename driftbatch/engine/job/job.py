"""A job: an experiment and a grid that has been checked against its declaration."""

import itertools
import math
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from driftbatch.engine.job import axes, configs
from driftbatch.engine.job.experiment import Dimension, Experiment, Grid, Output, Parameters, Stored
from driftbatch.engine.job.labels import (
    CONFIG,
    as_array,
    codes,
    distinct,
    held,
    mixture,
    table,
    without_none,
)
from driftbatch.engine.job.precision import Precision, with_pilot_seeds
from driftbatch.errors import InputError, suggestion

MAX_CELLS = 10**9
MAX_AXES = 24
MAX_CORNERS = 1024
#: Marks a parameter that may well mean the word "None", though it also takes `None`.
ANY_WORD: dict[str, Any] = {"any_word": True}


@dataclass(frozen=True, eq=False)
class Job:
    """Everything that decides a store's contents. Build one with `resolve`."""

    experiment: Experiment
    grid: Grid
    dimensions: Sequence[Dimension]
    precision: Precision | None = None  #: If set, the seed axis holds only the first round.
    trust_edits: bool = False  #: Whether a store's results hold although its code has changed.

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(len(labels) for labels in self.grid.axes.values())

    @property
    def outputs(self) -> list[Output]:
        """The outputs whose dimensions this job has."""
        names = {dimension.name for dimension in self.dimensions}
        return [output for output in self.experiment.outputs if names.issuperset(output.dims)]

    def with_seeds(self, count: int) -> "Job":
        """The job with this many consecutive seeds."""
        labels = {**self.grid.axes, "seed": self.grid.axes["seed"][0] + np.arange(count)}
        return replace(self, grid=replace(self.grid, axes=labels))


def resolve(
    experiment: Experiment,
    grid: Mapping[str, Any],
    params: Mapping[str, Any],
    existing: Stored | None = None,
) -> Job:
    """Check a grid and its fixed parameters, and fill in the defaults."""
    written = configs_in(experiment, grid)
    _check_names(experiment, grid, params, configs.values(written) if written else {})
    grid, precision = with_pilot_seeds(grid)
    listed = _listed(experiment, written) if written else []
    given = {k: listed if k == CONFIG and listed else axes.expand(k, x) for k, x in grid.items()}
    if (size := math.prod(map(len, given.values()))) > MAX_CELLS:
        raise InputError(f"the grid has {size:,} cells; the limit is {MAX_CELLS:,}. Split the job.")
    labels = {k: _checked_labels(experiment, k, x) for k, x in given.items() if x is not listed}
    fixed, settled = _checked_params(experiment, labels, axes.plain(params), listed)
    if listed:
        labels[CONFIG] = _distinct_configs(table(settled), drawn=isinstance(written, dict))
    checked = Grid({name: labels[name] for name in given}, fixed)
    experiment.settle(seen := checked.by_parameter(), existing)
    dimensions = tuple(experiment.dimensions(seen))
    taken = {x.name for x in experiment.outputs} | {x.name for x in dimensions}
    if listed and (clash := taken & {CONFIG, *settled}):
        raise InputError(f'axis "config": "{min(clash)}" is the name of an output. Rename it.')
    scalars = [x.name for x in experiment.outputs if not x.dims and x.dtype == "float64"]
    if precision and precision.output not in scalars:
        hint = suggestion(precision.output, scalars)
        raise InputError(f'axis "seed": output must name a scalar output. {hint}')
    return Job(experiment, checked, dimensions, precision)


def configs_in(experiment: Experiment, grid: Any) -> configs.Given | None:
    """What a grid gives for `config`, unless that is a parameter of the experiment's own."""
    fields = experiment.parameters.model_fields
    if not isinstance(grid, Mapping) or CONFIG not in grid or CONFIG in fields:
        return None
    return configs.read(grid[CONFIG], lambda key: key in experiment.qualifiers)


def _listed(experiment: Experiment, written: configs.Given) -> list[configs.Config]:
    def is_whole(name: str) -> bool:
        field = experiment.parameters.model_fields[name]
        if field.annotation is Any:
            return type(field.default) is int
        kinds = set(_members(field.annotation))
        return int in kinds and float not in kinds

    return axes.plain(written) if isinstance(written, list) else configs.drawn(written, is_whole)


def _members(kind: Any) -> Iterator[Any]:
    """The types, or the values of a `Literal`, that an annotation allows."""
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) in (None, list, tuple, dict):
        yield kind
    else:
        for member in arguments[:1] if typing.get_origin(kind) is Annotated else arguments:
            yield from _members(member)


def takes_none(experiment: Experiment, name: str) -> bool:
    """Whether the word "None" stands for `None` in a job file, as TOML has no such value."""
    field = experiment.parameters.model_fields.get(name)
    if field is None or field.default == "None" or field.json_schema_extra == ANY_WORD:
        return False
    return any(kind in (None, type(None), Any) for kind in _members(field.annotation))


def _distinct_configs(labels: NDArray[Any], *, drawn: bool) -> NDArray[Any]:
    """Draws among few choices may coincide, and then count once."""
    if len(kept := distinct(labels)) < len(labels) and not drawn:
        repeated = axes.compact(labels[np.bincount(own := codes(labels))[own] > 1][:1])
        raise InputError(f'axis "config" repeats {str(repeated)[1:-1]}. List each once.')
    return kept


def _check_names(experiment: Experiment, grid: Any, params: Any, keys: Mapping[str, Any]) -> None:
    known = experiment.parameters.model_fields
    if keys:
        grid = {name: labels for name, labels in grid.items() if name != CONFIG}
    for section, names in {"grid": grid, "params": params, CONFIG: keys}.items():
        if not isinstance(names, Mapping):
            raise InputError(f"{section} must be a table of parameters, not {names!r}.")
        for name in names:
            if name not in known:
                hint = suggestion(name, known)
                raise InputError(f'unknown parameter "{name}" for {experiment.name}. {hint}')
    for name in grid:
        if name in params:
            raise InputError(f'"{name}" is in both grid and params. Keep one.')
    for name in keys:
        if name in grid or name in params:
            other = "grid" if name in grid else "params"
            raise InputError(f'"{name}" is in both config and {other}. Keep one.')
    if "record_every" in grid or "record_every" in keys:
        raise InputError("record_every cannot be an axis. Put it in params.")
    if len(grid) > MAX_AXES:
        raise InputError(f"the grid has {len(grid)} axes; the limit is {MAX_AXES}.")


@lru_cache(maxsize=MAX_AXES)  # Building one takes longer than a small grid's cells.
def _labels_adapter(model: type[Parameters], name: str) -> TypeAdapter[list[Any]]:
    field = model.model_fields[name]
    kind: Any = Annotated[field.annotation, *field.metadata, None]
    return TypeAdapter(list[kind], config=model.model_config)


def _checked_labels(experiment: Experiment, name: str, labels: Sequence[Any]) -> NDArray[Any]:
    if isinstance(labels, range) and max(map(abs, (labels[0], labels[-1], labels.step))) >= 2**63:
        labels = list(labels)  # An int64 array would wrap round.
    sample = [labels[0], labels[-1]] if isinstance(labels, range) else list(labels)
    if not all(issubclass(found, int | float | str | None) for found in set(map(type, sample))):
        own = " The experiment has a parameter of that name." * (name == CONFIG)
        raise InputError(f'the labels of axis "{name}" must be single numbers or words.{own}')
    try:
        adapter = _labels_adapter(experiment.parameters, name)
        checked = adapter.dump_python(adapter.validate_python(sample), mode="json")
    except ValidationError as error:
        raise InputError(_explain(error, name)) from None
    _refuse_truth_values(name, sample, checked)
    kinds = {float if found is int else found for found in set(map(type, checked))}
    if type(None) in kinds:  # The others follow the same rules as if they were alone.
        if checked.count(None) > 1:
            raise InputError(f'axis "{name}" repeats the label None. List each label once.')
        others = [label for label in checked if label is not None]
        others = _checked_labels(experiment, name, others).tolist() if others else []
        others.insert(checked.index(None), None)
        if mixed := mixture(held(others)):
            raise InputError(f'axis "{name}" cannot mix {mixed}.')
        return held(others)
    array = as_array(checked)
    if len(kinds) > 1 or array.dtype.kind not in "bifU":
        raise InputError(f'the labels of axis "{name}" must be all 64-bit numbers, or all words.')
    if isinstance(labels, range):
        return as_array(labels).astype(array.dtype, copy=False)
    unique, counts = np.unique(array, return_counts=True)
    if len(unique) < len(array):
        repeated = unique[counts > 1][0].item()
        raise InputError(f'axis "{name}" repeats the label {repeated!r}. List each label once.')
    return array


def _checked_params(
    experiment: Experiment,
    labels: Mapping[str, NDArray[Any]],
    params: Mapping[str, Any],
    listed: Sequence[configs.Config],
) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """Validate whole cells: each config, and the grid's corners.

    Returns the parameters that never vary, and each config's value of every key that any has.
    """
    keys = list(dict.fromkeys(key for config in listed for key in config))
    ends = itertools.islice(itertools.product(*map(_ends, labels.values())), MAX_CORNERS)
    corners = [dict(zip(labels, corner, strict=True)) for corner in ends]
    resolved: dict[str, Any] = {}
    settled: dict[str, list[Any]] = {key: [] for key in keys}
    for row, config in enumerate(listed or [{}]):
        given = {**params, **config}
        # Many configs get only the first corner and the last.
        for corner in corners[
            :: max(len(corners) - 1, 1) if row * len(corners) > MAX_CORNERS else 1
        ]:
            try:
                cell = experiment.parameters(**given, **corner)
            except ValidationError as error:
                where = f"config {row}: " if listed else ""
                raise InputError(where + _explain(error, None, given)) from None
            for name in (name for name in corner if corner[name] is None):
                if (meant := getattr(cell, name)) is not None:
                    raise InputError(
                        f'axis "{name}": None stands for {meant!r}. List that instead.'
                    )
            fixed = cell.model_dump(mode="json", exclude=set(labels), warnings=False)
            if corner is corners[0]:
                resolved = (resolved or fixed) | {key: fixed[key] for key in keys}
            for name in fixed:
                if fixed[name] != resolved[name]:
                    raise InputError(f'the default of "{name}" differs along the axes. Set it.')
        for name, value in given.items():
            _refuse_truth_values(name, [value], [resolved[name]])
        for key in keys:
            settled[key].append(resolved[key])
    return {name: value for name, value in resolved.items() if name not in settled}, settled


def _ends(labels: NDArray[Any]) -> list[Any]:
    some, unset = without_none(labels), [None] * (labels.dtype == object)
    if some.dtype.kind == "U" or not some.size:
        return some.tolist() + unset
    return sorted({some.min().item(), some.max().item()}) + unset


def _refuse_truth_values(name: str, given: Sequence[Any], checked: Sequence[Any]) -> None:
    """Pydantic would read true as 1."""
    for before, after in zip(given, checked, strict=True):
        if isinstance(before, bool) and not isinstance(after, bool):
            raise InputError(f"{name} = {str(before).lower()}: should be a number.")


def _explain(error: ValidationError, axis: str | None, params: Mapping[str, Any] = {}) -> str:
    """One line for pydantic's list of errors."""
    # A union reports once for each of its members. The one that fitted best got furthest.
    errors = error.errors()
    own = [e for e in errors if e["loc"][:1] == errors[0]["loc"][:1]]
    worst = max(own, key=lambda e: (len(e["loc"]), not e["type"].endswith("_type")))
    text = worst["msg"].removeprefix("Value error, ").removeprefix("Input ").rstrip(".")
    if axis is None and not worst["loc"]:
        return f"{text}."
    name = axis or str(worst["loc"][0])
    if worst["type"] == "missing" and name not in params:
        return f'"{name}" has no default. Give it in grid or params.'
    if worst["type"].endswith("_type") and isinstance(params.get(name), list | dict):
        text += "; to sweep it, move it to grid" if len(worst["loc"]) == 1 else ""
    shown = repr(params.get(name, worst["input"]))
    return f"{name} = {shown if len(shown) < 60 else shown[:56] + ' …'}: {text}."
