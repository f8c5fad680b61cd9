"""Experiments whose cells are models with a `step`, and the path that each cell takes.

A cell takes the first of these that it can:

1. Constructor and steps are compiled. No code of the user's runs, so it needs no child process.
2. The constructor runs in a child, and the steps are compiled.
3. Everything runs in a child, a step at a time. So does a compiled cell that meets a fault.
"""

import contextlib
import functools
import sys
import threading
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from driftbatch.custom import timed
from driftbatch.custom.children import pool
from driftbatch.custom.children.calls import Reply
from driftbatch.custom.children.child import Setup
from driftbatch.custom.models import compiled
from driftbatch.custom.models.constructed import LEFT, Constructed
from driftbatch.custom.models.work import STRICT, InPython, Maker
from driftbatch.custom.returns import Schema
from driftbatch.custom.users import Outcomes, UsersCode, placed
from driftbatch.engine.job.experiment import Cells, Progress, Results
from driftbatch.trace.routes import Route, Router, Rows, Settings
from driftbatch_kernels.compile import cache
from driftbatch_kernels.graph import cells as kernels
from driftbatch_kernels.graph.runs import Span

SPAN = Span._fields
TIMEOUT_MARGIN = 1000  #: For idle lanes, a busy machine and a rough estimate.
REPEATED = (
    "some cells are run again in Python, as they met something that compiled code leaves to it, "
    "such as a caught exception or a tie in a sort"
)

_checking = threading.Lock()


class Stepped(UsersCode):
    """Its parameters include `seed` and those of `SPAN`."""

    schema: Schema | None = None  #: The entries of a step, if all cells have the same.
    constructs_in_python = True  #: Whether the second path is open.
    unchecked: tuple[str, ...] = ()  #: Entries that Python only approximates.

    @abstractmethod
    def maker(self, cells: Cells) -> Maker: ...

    @abstractmethod
    def router(self, cells: Cells) -> Router:
        """The same one for all cells that can share traces."""

    @abstractmethod
    def settings(self, cells: Cells) -> Settings:
        """What the maker and the router's `build` are given."""

    def noise(self, cells: Cells) -> kernels.Noise:
        return compiled.noise_of(cells.column("seed"))

    def finished(self, results: Results, cells: Cells) -> Results:
        """From the outputs of the steps to the experiment's."""
        return results

    @functools.cached_property
    def _local(self) -> tuple[dict[Route, Route], set[str]]:
        """What this process's checks made of its traces, and what it has said."""
        return {}, set()

    def __getstate__(self) -> dict[str, Any]:
        """What is cached belongs to this process."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), functools.cached_property)
        }

    def routes(self, cells: Cells, setup: Setup) -> Iterator[tuple[Rows, Cells, Route]]:
        """The cells in groups that run together."""
        checked, _ = self._local
        for index, group in cells.groups(varying=[n for n in self.vectorised if n not in SPAN]):
            for rows, route in self.router(group).routes(self.settings(group)):
                own = group if len(rows) == len(group) else group.take(rows)
                with _checking:
                    if route not in checked:
                        checked[route] = self._checked(route, own, setup)
                yield index[rows], own, checked[route]

    def _checked(self, route: Route, cells: Cells, setup: Setup) -> Route:
        """The route if Python agrees with it on a few steps. A pass is remembered on disk."""
        if route.traced is None or not self.isolated(cells):
            return route
        span = self.span_of_check(cells)
        entry = cache.entry("checked", route.traced.program.digest, self.fingerprint, str(span))
        if cache.read(entry):
            return route
        first = cells.take(np.array([0]))
        for cell in (self._usual(first, route), first):
            (reply,) = self.trial(cell, setup, span, is_check=True)
            if STRICT in reply.failures.values():
                return Route(refusal=STRICT)
            outcome = route.run(self.settings(cell), np.array([0]), self.noise(cell), span)
            outcome.series = {k: x for k, x in outcome.series.items() if k not in self.unchecked}
            expected = None if reply.failures else {k: x[0] for k, x in reply.values.items()}
            if difference := compiled.disagreement(outcome, 0, expected):
                return Route(refusal=difference)
            if expected is not None and not outcome.faulty[0]:
                cache.write(entry, True)
                break
        return route

    def _usual(self, cell: Cells, route: Route) -> Cells:
        """With defaults wherever the trace allows, so that the verdict owes nothing to the grid."""
        fields, fixed, varying = self.parameters.model_fields, dict(cell.fixed), dict(cell.varying)
        for name in {"seed", *self.inputs(cell, route)} & fields.keys():
            if type(default := fields[name].default) in (int, float) and name in varying:
                varying[name] = np.array([default], varying[name].dtype)
            elif type(default) in (int, float):
                fixed[name] = type(fixed[name])(default)
        return replace(cell, fixed=fixed, varying=varying)

    def span_of_check(self, cells: Cells) -> Span:
        return compiled.CHECK

    def inputs(self, cells: Cells, route: Route) -> set[str]:
        """The parameters that a trace leaves open."""
        return set(route.traced.inputs if route.traced else ())

    def isolated(self, cells: Cells) -> bool:
        """Whether these cells have code of the user's."""
        return True

    def trial(self, cells: Cells, setup: Setup, span: Span, **options: Any) -> list[Reply]:
        """Some steps in Python."""
        work = replace(self._work(cells, span), **options)
        work = replace(work, schema=None) if work.is_check else work
        setup = replace(setup, quiet=True) if work.is_check else setup
        return [x[1] for x in self._run(cells, work, setup) if x]

    def outcomes(self, cells: Cells, setup: Setup) -> Outcomes:
        """Of cells that run in Python."""
        return self._run(cells, self._work(cells, _span(cells)), setup)

    def _run(self, cells: Cells, work: InPython, setup: Setup) -> Outcomes:
        apart = self.isolated(cells) or self.cell_timeout  # Only a child can be stopped.
        yield from self._sent(work, setup) if apart else work.here(setup)

    def _work(self, cells: Cells, span: Span) -> InPython:
        settings = self.settings(cells)
        columns = {
            name: [settings.convert(name, column[row : row + 1]) for row in range(len(cells))]
            for name, column in settings.columns.items()
        }
        seeds = cells.column("seed").tolist()
        return InPython(self.maker(cells), span, seeds, settings.fixed, columns, self.schema)

    def _sent(self, work: InPython, setup: Setup, *, constructed: bool = False) -> Outcomes:
        def part(start: int, stop: int) -> bytes:
            columns = {name: column[start:stop] for name, column in work.columns.items()}
            own = replace(work, seeds=work.seeds[start:stop], columns=columns)
            return pool.packed(Constructed(own) if constructed else own, setup)

        with contextlib.closing(
            pool.outcomes(setup, part, len(work.seeds), block=constructed)
        ) as found:
            yield from found

    def refusal_of_steps(self, cells: Cells, setup: Setup) -> str:
        """For cells whose constructor cannot be traced: why their steps do not compile, if so."""
        first = cells.take(np.array([0]))
        work = self._work(first, compiled.CHECK)
        notes = set[str]()
        for _ in range(2):  # Only after a first cell does its process know what a cell changes.
            notes |= {
                note for x in self._sent(work, setup, constructed=True) if x for note in x[1].notes
            }
        return min(notes, default="")

    def progress(self, cells: Cells, setup: Setup) -> Progress:
        for rows, own, route in self.routes(cells, setup):
            with contextlib.closing(self._parts(own, route, setup)) as parts:
                for part in parts:
                    yield part and (rows[part[0]], self.finished(part[1], own.take(part[0])))

    def _parts(self, cells: Cells, route: Route, setup: Setup) -> Progress:
        span, left = _span(cells), np.ones(len(cells), bool)
        if route.traced is not None and self.fits(compiled.schema_of_trace(route.traced)):
            for part in self._compiled_parts(cells, route, setup):
                if part:
                    rows, results = part
                    left[rows] = results.values.pop(LEFT, False)
                yield _kept(rows, results, ~left[rows]) if part and not left[rows].all() else None
        elif route.in_constructor and self.constructs_in_python:
            for found in self._sent(self._work(cells, span), setup, constructed=True):
                if found is None or found[1].failures:
                    yield None
                    continue
                rows, results = placed(
                    np.arange(found[1].size) + found[0], replace(found[1], notes=set())
                )
                left[rows] = results.values.pop(LEFT) != 0
                if not left[rows].all():
                    yield _kept(rows, results, ~left[rows])
        rest = np.flatnonzero(left)
        for found in self.outcomes(cells.take(rest), setup) if rest.size else ():
            if found and route.traced and len(found[1].failures) < found[1].size:
                self._say_once(REPEATED)
            yield found and placed(rest[found[0] :][: found[1].size], found[1])

    def _compiled_parts(self, cells: Cells, route: Route, setup: Setup) -> Progress:
        """In a child if a cell might reach the timeout. Compiled steps cannot hang."""
        assert route.traced is not None
        seconds = route.traced.program.seconds * cells["horizon"]
        if setup.timeout and TIMEOUT_MARGIN * seconds > setup.timeout:
            yield from timed.in_a_child(self._compiled, cells, seconds, setup)
        else:
            yield np.arange(len(cells)), self._compiled(cells, route)

    def _compiled(self, cells: Cells, route: Route | None = None) -> Results:
        """With `LEFT` among the outputs. A child finds the route again, as it cannot be sent."""
        settings, span = self.settings(cells), _span(cells)
        if route is None:
            ((_, route),) = self.router(cells).routes(settings)
        outcome = route.run(settings, np.arange(len(cells)), self.noise(cells), span)
        values, causes = compiled.values_of(outcome, span)
        return Results(values | {LEFT: outcome.faulty}, causes)

    def fits(self, schema: Schema) -> bool:
        """If not, Python says how the step's entries differ from the store's."""
        return self.schema is None or schema == self.schema

    def _say_once(self, text: str) -> None:
        if text not in (said := self._local[1]):
            said.add(text)
            print(f"driftbatch: {self.name}: {text}.", file=sys.stderr)


def _span(cells: Cells) -> Span:
    return Span(*(cells[name] for name in SPAN))


def _kept(rows: Rows, results: Results, mask: Any) -> tuple[Rows, Results]:
    if mask.all():
        return rows, results
    place = np.cumsum(mask) - 1
    failures = {int(place[row]): cause for row, cause in results.failures.items() if mask[row]}
    values = {name: array[mask] for name, array in results.values.items()}
    return rows[mask], replace(results, values=values, failures=failures)
