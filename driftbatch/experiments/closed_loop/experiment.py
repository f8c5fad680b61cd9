"""The general closed loop (Zaichyk eq. 6), from shipped parts or the user's own."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from driftbatch import autograd
from driftbatch.custom.models import compiled
from driftbatch.custom.models.stepped import Stepped
from driftbatch.custom.pluggable import LISTS, Plugged
from driftbatch.custom.returns import clash
from driftbatch.engine.job import fingerprint
from driftbatch.engine.job.experiment import Cells, Dimension, Grid, Parameters, Results, Stored
from driftbatch.errors import InputError
from driftbatch.experiments.closed_loop import outputs, survey, tracing
from driftbatch.experiments.closed_loop.declared import Declared
from driftbatch.experiments.closed_loop.names import (
    CHOICES,
    WORLD,
    Names,
    idle,
    parameters_of,
    unqualified,
)
from driftbatch.experiments.closed_loop.outputs import COMPONENT, COORDINATE
from driftbatch.experiments.closed_loop.parameters import NONE, ROLES, LoopParameters
from driftbatch.experiments.closed_loop.planning import OfALoop, Planner
from driftbatch.experiments.closed_loop.table import Replayed, take_table
from driftbatch.trace.routes import Route, Router, Settings
from driftbatch_kernels.graph.cells import Noise
from driftbatch_kernels.graph.runs import Span


class ClosedLoop(Declared, Plugged, Stepped):
    """At each step the learner gives a predictor f_t and the policy an action u_t, both from the
    past alone. Then x_t is drawn from the family at θ_t, the learner sees it, and

        θ_{t+1} = F(θ_t, u_t, η_t)

    This is equation (6) of Zaichyk, *Learning under Distributional Drift*. Every part can be your
    own, and the rows of a table can take the environment's place. [The closed loop](closed_loop.md)
    defines the shipped parts and shows how to replace them.
    """

    continues = (1,)
    vectorised: tuple[str, ...] = ("seed",)
    plugs, takes_objects = (*ROLES, "family"), True
    qualifiers = (WORLD, *ROLES)
    constructs_in_python = False
    unchecked = ("policy_rate", "remainder")  # Python takes them from differences.
    _names = Names()
    _table: Replayed | None = None
    _further: Sequence[Dimension] = ()  # Those of metrics, and of a long predictor.
    _paces: Mapping[tuple[Any, ...], float] = {}

    @property
    def parameters(self) -> type[Parameters]:  # type: ignore[override]
        # Not an attribute, since a class that is made on the spot does not pickle.
        own = self._names.parts or self._names.qualified
        return parameters_of(self._names) if own else LoopParameters

    def plugged(
        self, grid: Mapping[str, Any], params: Mapping[str, Any], folder: Path
    ) -> tuple[Plugged, dict[str, Any], dict[str, Any]]:
        def given(name: str) -> Iterable[Any]:
            return labels if isinstance(labels := grid.get(name), LISTS) else [params.get(name)]

        written, grid, params = frozenset(map(str, [*grid, *params])), dict(grid), dict(params)
        for role in self.qualifiers:
            if isinstance(table := grid.get(role, params.get(role)), Mapping) and table:
                raise InputError(f'a qualified name needs quotes in TOML: "{role}.{min(table)}".')
        unqualified(grid, params)
        # Before the user's file is run, whose own import would fail less helpfully.
        if any(isinstance(way, str) and way == "autograd" for way in given("jacobian")):
            autograd.require('jacobian = "autograd"')
        if any(callable(family) or ":" in str(family) for family in given("family")):
            autograd.require("A family of your own")
        own, grid, params = super().plugged(grid, params, folder)
        assert isinstance(own, ClosedLoop)
        found = [(role, x) for role in ROLES for x in given(role) if str(x) in own.sources]
        own._names = Names(
            tuple((role, own.sources[label]) for role, label in found),
            tuple(label for _, label in found),
            written,
            tuple(k for k in [*grid, *params] if str(k).rpartition(".")[0] in self.qualifiers),
            frozenset(idle({*map(str, given(WORLD))}, {str(x or NONE) for x in given("detector")})),
        )
        own._names.refuse({"step", COORDINATE, *(output.name for output in self.outputs)})
        if "replay" in given(WORLD):
            for name in grid.keys() & {"table", "time", "columns", "target", "dim"}:
                raise InputError(f"{name} cannot be an axis of a replay. Give each its own store.")
            own._table = take_table(params, folder)
            params |= {} if "horizon" in grid | params else {"horizon": len(own._table.values)}
        return own, grid, params

    def settle(self, grid: Grid, existing: Stored | None) -> None:
        """Try each combination of parts, and refuse those that do not fit."""
        existing = existing if existing and existing.experiment == self.name else None
        rest = {name: labels for name, labels in grid.axes.items() if name not in CHOICES}
        grids = [
            Grid(rest, {name: x for name, x in cell.items() if name not in rest})
            for cell in grid.combinations(CHOICES)
        ]
        self._names.check(grid, [x.fixed for x in grids], existing.labels if existing else ())
        self._check_data(grid, grids)
        # A whole number or a word may decide a shape, so those stay the same within a call.
        self.vectorised = ("seed", *(k for k, x in grid.axes.items() if x.dtype.kind == "f"))
        self.identify(existing)
        more = self._names.kept_defaults(grid)
        more |= {"the table": self._table.digest} if self._table else {}
        self.fingerprint = fingerprint.dump(fingerprint.parse(self.fingerprint) | more)

        found = survey.of(self, self._setup, grids, self._planner)
        self.remarks, self._paces = found.remarks, found.paces
        self.lanes = compiled.LANES if found.all_compiled else 1
        watched = "detector" in grid.axes or grid.fixed["detector"] != NONE
        own = outputs.declared(
            found.entries, watched=watched, long_predictor=found.long_predictor > 0
        )
        shapes = outputs.metrics(found.entries).values()
        further: dict[str, Any] = {name: x for shape in shapes for name, x in shape.labels.items()}
        further |= {COMPONENT: range(1, found.long_predictor + 1)} if found.long_predictor else {}
        names = [*grid.axes, "status", "step", COORDINATE, *further, *(x.name for x in own)]
        if problem := clash(names, exactly=existing is not None):
            raise InputError(
                f"closed_loop's parts have {problem.removeprefix('returned ')}. Rename it."
            )
        if existing:
            survey.check_store(existing, grid, own, [self._planner(survey.first(x)) for x in grids])
            own = list(existing.outputs)
            stored = {name for output in own for name in output.dims} - {"step", COORDINATE}
            further = {name: existing.labels[name].tolist() for name in stored}
        self.outputs, self._further = own, [Dimension(*x) for x in further.items()]

    def _check_data(self, grid: Grid, grids: Sequence[Grid]) -> None:
        libraries = set[str | None]()
        for cell in (x.fixed for x in grids):
            own = ":" in cell["learner"]
            libraries.add(self._names.declared("learner", cell["learner"]).library if own else None)
        if self._table:
            self._table.check(has_target=grid.fixed["target"] is not None, libraries=libraries)
            if (horizon := grid.largest("horizon")) > (rows := len(self._table.values)):
                raise InputError(f"horizon is {horizon:,}, but the table has {rows:,} rows.")

    def dimensions(self, grid: Grid) -> Sequence[Dimension]:
        found = [grid.steps()] if grid.fixed.get("record_every") else []
        if any(COORDINATE in output.dims for output in self.outputs):
            labels = range(1, grid.largest("dim") + 1)
            found.append(Dimension(COORDINATE, labels, "Coordinate of θ", bounded_by="dim"))
        return [*found, *self._further]

    def cost(self, cells: Cells) -> np.ndarray:
        pace = self._paces.get(survey.choices(cells)) or survey.usual_pace(cells)
        return 1e-6 + pace * cells.column("horizon")

    def _planner(self, cells: Cells) -> Planner:
        return Planner(cells, self._names, list(self.sources), self._table)

    def maker(self, cells: Cells) -> OfALoop:
        planner = self._planner(cells)
        return OfALoop(planner.plan, planner.source)

    def settings(self, cells: Cells) -> Settings:
        return self._planner(cells).settings

    @functools.cached_property
    def _routers(self) -> dict[str, Router]:
        return {}

    def router(self, cells: Cells) -> Router:
        return tracing.router(self.maker(cells), list(self.sources.values()), self._routers)

    def noise(self, cells: Cells) -> Noise:
        return tracing.noise(self.maker(cells), cells.column("seed"))

    def span_of_check(self, cells: Cells) -> Span:
        return compiled.CHECK._replace(horizon=min(compiled.CHECK.horizon, cells["horizon"]))

    def inputs(self, cells: Cells, route: Route) -> set[str]:
        named = self._planner(cells).own_names
        kept = {named[key] for key in named if route.traced and key not in route.traced.inputs}
        return {name for name, x in cells.varying.items() if x.dtype.kind == "f"} - kept

    def finished(self, results: Results, cells: Cells) -> Results:
        sizes = {x.name: len(x.labels) for x in self._further} | {COORDINATE: cells["dim"]}
        if cells["record_every"]:
            sizes["step"] = cells["horizon"] // cells["record_every"]
        return outputs.finished(results, cells, self.outputs, sizes)


EXPERIMENT = ClosedLoop()
