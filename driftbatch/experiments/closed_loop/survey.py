"""Before a store is made: trying each combination of parts, to learn its path and its entries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from driftbatch.custom.children.child import Setup
from driftbatch.custom.function import spread
from driftbatch.custom.models import compiled
from driftbatch.custom.models.stepped import Stepped
from driftbatch.custom.returns import Schema, Shape
from driftbatch.engine.job.experiment import Cells, Grid, Output, Stored
from driftbatch.engine.store.outcomes import Failure
from driftbatch.errors import InputError
from driftbatch.experiments.closed_loop import outputs
from driftbatch.experiments.closed_loop.model.family import is_discrete
from driftbatch.experiments.closed_loop.names import CHOICES
from driftbatch.experiments.closed_loop.planning import Planner
from driftbatch.experiments.closed_loop.shipped.environments import Recommender
from driftbatch.trace.routes import Route
from driftbatch_kernels.graph.runs import Span

MISFIT = "the parts do not fit: "
TRIALS, TRIAL_STEPS = 8, 2


@dataclass
class Survey:
    entries: dict[str, Shape] = field(default_factory=dict)  #: Of all the combinations' steps.
    remarks: list[str] = field(default_factory=list)
    paces: dict[tuple[Any, ...], float] = field(default_factory=dict)  #: By `choices`.
    all_compiled: bool = True
    long_predictor: int = 0  #: The length of the longest that is longer than θ.

    def add(self, entries: Schema, dim: int) -> None:
        for name, shape in entries.items():
            if name not in self.entries or shape.sizes > self.entries[name].sizes:
                self.entries[name] = shape
        if "predictor" in entries and (size := entries["predictor"].sizes[0]) > dim:
            self.long_predictor = max(self.long_predictor, size)


def choices(cells: Cells) -> tuple[Any, ...]:
    return tuple(cells[name] for name in CHOICES)


def usual_pace(cells: Cells) -> float:
    """Seconds for a step, until a trace has told."""
    dim, solves = cells["dim"], cells["environment"] in ("regression", "weights")
    if cells["family"] or any(":" in str(label) for label in choices(cells)):
        return 1e-2 if ":" in str(cells["family"]) else 1e-3 if cells["family"] else 2e-4
    draws = cells["risk_samples"] * (cells["risk"] == "monte_carlo")
    return float(1e-9 * (5 + dim * (4 + 10 * draws) + solves * dim**3))


def first(grid: Grid) -> Cells:
    """The grid's first cell, but with the largest whole numbers, which may decide shapes."""
    labels = {
        name: x.item(int(x.argmax()) if x.dtype.kind == "i" and name != "seed" else 0)
        for name, x in grid.axes.items()
    }
    return Cells(1, {}, {**grid.fixed, **labels})


def of(
    loop: Stepped, setup: Setup, grids: Sequence[Grid], planner: Callable[[Cells], Planner]
) -> Survey:
    """There is a grid for each combination."""
    found = Survey()
    for grid in grids:
        cell = first(grid)
        plan = planner(cell).plan
        if plan.estimator and not plan.has_target:
            raise InputError(
                f"{plan.own['learner'].what} predicts a target. Give target in a replay, or choose "
                "the environment regression or weights."
            )
        if not plan.own and plan.family is None:
            continue
        ((_, _, route),) = loop.routes(_usual(cell, grid), setup)
        found.add(_entries(loop, setup, grid, cell, route), cell["dim"])
        found.all_compiled &= route.traced is not None
        if route.traced:
            found.paces[choices(cell)] = route.traced.program.seconds
        if own := ", ".join(x for x in choices(cell) if ":" in str(x)):
            way = "compiled" if route.traced else f"in Python, a step at a time: {route.refusal}"
            found.remarks = list(dict.fromkeys([*found.remarks, f"{own} {way}"]))
    return found


def _usual(cell: Cells, grid: Grid) -> Cells:
    """With its fractions as columns, as in the run, so that the same kernel serves both."""
    varying = {k: x[:1] for k, x in grid.axes.items() if x.dtype.kind == "f" or k == "seed"}
    return Cells(1, varying, {k: x for k, x in cell.fixed.items() if k not in varying})


def _entries(loop: Stepped, setup: Setup, grid: Grid, start: Cells, route: Route) -> Schema:
    """Those of the first cell that takes a few steps, from `start` on."""
    cell = _usual(start, grid)
    span = Span(min(TRIAL_STEPS, cell["horizon"]))
    if route.traced is not None:
        outcome = route.run(loop.settings(cell), np.array([0]), loop.noise(cell), span)
        if not outcome.faulty[0]:
            return compiled.schema_of_trace(route.traced)
    others, causes = spread(grid, TRIALS), []
    for row in range(-1, len(others)):
        labels = others.labels(row) if row >= 0 else {}
        tried = replace(start, fixed={**start.fixed, **labels})
        (reply,) = loop.trial(tried, setup, Span(min(span.horizon, tried["horizon"])))
        loop.note(reply.used)
        if reply.wrong:
            raise InputError(MISFIT + reply.failures[0])
        if not reply.failures:
            return reply.schema or {}
        causes.append(Failure(labels, reply.failures[0]).shown())
    if ":" in cell["metrics"]:
        raise InputError(f"no cell that was tried got as far as its metrics. First: {causes[0]}")
    return {}


def check_store(
    stored: Stored, grid: Grid, needed: Sequence[Output], planners: Sequence[Planner]
) -> None:
    """Refuse to continue a store for the reasons that only a closed loop has."""
    elsewhere, has = "Choose a new store.", {output.name for output in stored.outputs}
    for name in stored.params.keys() - grid.fixed.keys() - grid.axes.keys():
        if "." in name:
            raise InputError(
                f'the store has "{name}" = {stored.params[name]!r}, but the job has not.'
            )
    for output in needed:
        if output.name not in has | {x.name for x in outputs.USUAL} and "step" not in output.dims:
            raise InputError(f'the store has no output "{output.name}". {elsewhere}')
    for plan in (planner.plan for planner in planners) if stored.version == 1 else ():
        classes = plan.shipped.get("environment") is Recommender
        if "sampler" in plan.own and plan.family is None:
            wrong = "Fisher lengths under a sampler, which were those of another law"
        elif plan.risks == "averaged" and (classes or is_discrete(plan.family)):
            wrong = "risks of discrete observations, whose drift_penalty was biased"
        else:
            continue
        raise InputError(f"the store holds version 1's {wrong}. It still opens. {elsewhere}")
