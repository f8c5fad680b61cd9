"""A user's class as an experiment."""

import functools
import inspect
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, create_model

from driftbatch.custom.function import spread
from driftbatch.custom.models import compiled
from driftbatch.custom.models.stepped import Stepped
from driftbatch.custom.models.stepping import FINAL
from driftbatch.custom.models.work import Maker, OfAClass
from driftbatch.custom.returns import Schema, Shape, clash
from driftbatch.custom.signature import Signature
from driftbatch.custom.source import Source
from driftbatch.engine.job.experiment import (
    Cells,
    Dimension,
    Grid,
    Horizon,
    Output,
    Parameters,
    Seed,
    Stored,
)
from driftbatch.engine.store.outcomes import Failure
from driftbatch.errors import InputError
from driftbatch.trace.core.real import outside
from driftbatch.trace.model import Sources
from driftbatch.trace.python import calls
from driftbatch.trace.routes import Route, Router, Settings
from driftbatch_kernels.graph.runs import Span

TRIALS = 16  #: Cells whose paths are reported, and among which one must return.
TRIAL_STEPS = 32
_OWN: dict[str, Any] = {
    "seed": (Seed, Field(0, description="Seed of rng")),
    "horizon": (Horizon, Field(1000, description="Number of steps")),
    "burn_in": (Annotated[int, Field(ge=0)], Field(0, description="Steps left out of the means")),
    "record_every": (
        Annotated[int | None, Field(ge=1)],
        Field(None, description="Also store series, at every n-th step; never an axis"),
    ),
}


class ModelExperiment(Stepped):
    version = 1
    outputs: Sequence[Output] = ()

    def __init__(self, source: Source) -> None:
        self.source, self.name, self.home = source, source.name, source.home
        self.sources = {source.name: source}
        self.summary = (inspect.getdoc(source.load()) or "").partition("\n")[0]
        self.vectorised = tuple(self.parameters.model_fields)

    @functools.cached_property
    def _declared(self) -> tuple[Signature, type[Parameters]]:
        model = self.source.load()
        signature = Signature(self.name, model, without=getattr(model, "keywords", ()))
        fields = dict(_OWN)
        for name, (kind, own) in _OWN.items():  # The constructor may take these too.
            theirs = signature.model.model_fields.get(name)
            if theirs and type(theirs.default) is int:
                fields[name] = kind, Field(theirs.default, description=own.description)
        return signature, create_model(self.name, __base__=signature.model, **fields)

    @property
    def parameters(self) -> Any:  # type: ignore[override]
        return self._declared[1]

    def maker(self, cells: Cells) -> Maker:
        return OfAClass(self.name, self._declared[0].takes_rng)

    def settings(self, cells: Cells) -> Settings:
        signature = self._declared[0]
        taken = {
            name for name in signature.model.model_fields if name != "seed" or signature.takes_seed
        }
        fixed = signature.arguments({k: x for k, x in cells.fixed.items() if k in taken})
        columns = {name: column for name, column in cells.varying.items() if name in taken}
        return Settings(len(cells), fixed, columns, lambda k, x: signature.labels(k, x)[0])

    def router(self, cells: Cells) -> Router:
        return self._router

    @functools.cached_property
    def _router(self) -> Router:
        def build(sources: Sources, settings: dict[str, Any]) -> Any:
            rng = {"rng": sources.generator()}
            given = settings | (rng if self._declared[0].takes_rng else {})
            return calls.call(outside(self.source.load()), [], given)

        return Router(build)

    def settle(self, grid: Grid, existing: Stored | None) -> None:
        least = grid.axes["horizon"].min() if "horizon" in grid.axes else grid.fixed["horizon"]
        if (burn_in := grid.largest("burn_in")) >= least:
            raise InputError(
                f"burn_in = {burn_in} leaves no step of a horizon of {least}. Lower it."
            )
        self.identify(existing)
        if existing and existing.pace:
            self.schema = _stored_schema(existing)
        routes = [(own, route) for _, own, route in self.routes(spread(grid, TRIALS), self._setup)]
        causes: list[str] = []
        paths = [self._path(own, route, causes) for own, route in routes]
        if self.schema is None:
            raise InputError(
                f"{self.name} failed in every cell tried ({len(causes)}), first at {causes[0]}"
            )
        self.pace = max(pace for _, pace in paths)
        self.remarks = tuple(dict.fromkeys(remark for remark, _ in paths))
        self.lanes = compiled.LANES if all(route.traced for _, route in routes) else 1
        self.outputs = _outputs(self.schema or {})
        returned = [*(x.name for x in self.outputs), *(x.name for x in self.dimensions(grid))]
        if problem := clash([*grid.axes, "status", *returned], exactly=existing is not None):
            raise InputError(f"{self.name} has {problem}. Rename it.")

    def _path(self, cells: Cells, route: Route, causes: list[str]) -> tuple[str, float]:
        """How some cells will run, in words, and the seconds for one of their steps."""
        if route.traced is not None:
            self.schema = self.schema or compiled.schema_of_trace(route.traced)
            return "compiled", route.traced.program.seconds
        pace = self._timed(cells, causes)
        if not route.in_constructor:
            return f"in Python, a step at a time: {route.refusal}", pace
        if self.schema and (refusal := self.refusal_of_steps(cells, self._setup)):
            return f"in Python, a step at a time: {refusal}", pace
        return f"compiled, with its constructor in Python: {route.refusal}", pace / 100

    def _timed(self, cells: Cells, causes: list[str]) -> float:
        """The first cell that returns gives the entries of a step; once warm, it gives the pace."""
        span = Span(min(TRIAL_STEPS, cells["horizon"]))
        for cell in (cells.take(np.array([row])) for row in range(len(cells))):
            (reply,) = self.trial(cell, self._setup, span)
            self.note(reply.used)
            if not reply.failures:
                self.schema, started = reply.schema, time.perf_counter()
                self.trial(cell, self._setup, span)
                return (time.perf_counter() - started) / span.horizon
            labels = {name: column[0].item() for name, column in cell.varying.items()}
            causes.append(Failure(labels, reply.failures[0]).shown())
            if reply.wrong and self.schema is None:
                raise InputError(f"at {causes[-1]}")
        return 1e-6

    def dimensions(self, grid: Grid) -> Sequence[Dimension]:
        found = {
            dim: x for shape in (self.schema or {}).values() for dim, x in shape.labels.items()
        }
        steps = [grid.steps()] if grid.fixed["record_every"] else []
        return [*steps, *(Dimension(name, labels) for name, labels in found.items())]

    def cost(self, cells: Cells) -> ArrayLike:
        return 5e-7 + self.pace * cells.column("horizon")


def _outputs(schema: Schema) -> list[Output]:
    means = [
        Output(name, f"Mean of {name}", "", shape.attributes.get("units", ""), tuple(shape.labels))
        for name, shape in schema.items()
    ]
    finals = [replace(x, name=x.name + FINAL, description=f"Last {x.name}") for x in means]
    return [*means, *finals, *(x.series(x.name) for x in means)]


def _stored_schema(existing: Stored) -> Schema:
    """The means come first among the outputs, and then as many finals."""
    first = existing.outputs[0].name
    count = [output.name for output in existing.outputs].index(first + FINAL)
    return {
        output.name: Shape({dim: existing.labels[dim].tolist() for dim in output.dims})
        for output in existing.outputs[:count]
    }
