"""A user's function as an experiment."""

import contextlib
import functools
import inspect
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftbatch.custom import marks
from driftbatch.custom.children import pool
from driftbatch.custom.children.calls import Call, Reply
from driftbatch.custom.children.child import Setup
from driftbatch.custom.returns import Schema, Shape, clash, typed
from driftbatch.custom.signature import Signature
from driftbatch.custom.source import Source
from driftbatch.custom.users import Outcomes, UsersCode, placed
from driftbatch.engine.job import labels
from driftbatch.engine.job.experiment import Cells, Dimension, Grid, Output, Progress, Stored
from driftbatch.engine.run.plan import GOLDEN
from driftbatch.engine.store.chunking import SHORTEST_SERIES
from driftbatch.engine.store.outcomes import Failure
from driftbatch.errors import InputError

TRIALS = 16  #: Cells to try for one that returns.
LONG_CELL = 60.0  #: Past this, start-up and compilation cannot be what the first cell's time was.
QUICK_CELL = 1.0
TIMED_BLOCKS = (32, 1024)
HANDLING = 1e-6  #: Seconds for a cell's arguments and values to travel.
WORTH_KEEPING = 1e-3  #: Seconds of a trial cell. Below this, finding it costs more than it saves.


class FunctionExperiment(UsersCode):
    """Its outputs and cost are unknown until `settle` has seen a store, or run a cell or two."""

    version = 1
    outputs: Sequence[Output] = ()

    def __init__(self, source: Source) -> None:
        self.source, self.name, self.home = source, source.name, source.home
        self.sources = {source.name: source}
        self.summary = (inspect.getdoc(source.load()) or "").partition("\n")[0]
        self._shared: tuple[str, ...] | None = getattr(source.load(), marks.SHARED, None)
        self.streams = self._shared is None
        fields = self.parameters.model_fields
        self.vectorised = tuple(name for name in fields if name not in (self._shared or ()))
        self._schema: Schema = {}
        self._known: dict[str, Reply] = {}  # The trial cells, so that they are not run twice.
        self._signs: set[tuple[str, str]] = set()
        self._lengths: dict[str, set[int]] = {}
        if self._shared is not None and self._signature.takes_rng:
            raise InputError(f"{self.name} is batched, so it cannot take rng. Take seed instead.")
        if unknown := set(self._shared or ()) - set(fields):
            raise InputError(f'{self.name} has no parameter "{min(unknown)}" to share.')

    @functools.cached_property
    def _signature(self) -> Signature:
        return Signature(self.name, self.source.load())

    @property
    def parameters(self) -> Any:  # type: ignore[override]
        return self._signature.model

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_signature"}

    def settle(self, grid: Grid, existing: Stored | None) -> None:
        self.identify(existing)
        if existing and existing.pace:
            self.pace = existing.pace
            self._schema = {
                output.name: Shape(
                    {dim: existing.labels[dim].tolist() for dim in output.dims},
                    dtype=output.dtype,
                    exact=output.exact,
                    ragged=frozenset(existing.ragged).intersection(output.dims),
                )
                for output in existing.outputs
            }
        elif declared := getattr(self.source.load(), marks.DECLARED, None):
            self._schema = {name: Shape(dtype=dtype) for name, dtype in declared[0].items()}
            self.pace = declared[1] / float(np.mean(_steps(spread(grid, TRIALS))))
        else:
            self._try_out(grid)
        self.outputs = [_output(name, shape) for name, shape in self._schema.items()]
        returned = [*self._schema, *(dimension.name for dimension in self.dimensions(grid))]
        if problem := clash([*grid.axes, "status", *returned], exactly=existing is not None):
            raise InputError(f"{self.name} has {problem}. Rename it.")

    def dimensions(self, grid: Grid) -> Sequence[Dimension]:
        found = {}
        for shape in self._schema.values():
            for name, own in shape.labels.items():
                found[name] = Dimension(name, own)
                if name in shape.ragged:
                    lengths = {len(own), *self._lengths.get(name, ())}
                    longest = max(1, *lengths)
                    room = longest if len(lengths) == 1 else max(2 * longest, SHORTEST_SERIES)
                    found[name] = Dimension(name, range(longest), room=room)
        return list(found.values())

    def cost(self, cells: Cells) -> ArrayLike:
        return self.pace * _steps(cells)

    def _try_out(self, grid: Grid) -> None:
        """The first cell that returns gives the outputs; the second, once warm, the cost."""
        trials, causes, seconds = spread(grid, TRIALS), [], 0.0
        for row in range(len(trials)):
            cell, warm = trials.take(np.array([row])), self._schema
            reply = self._trial(cell)
            seconds = _seconds([reply])
            if reply.failures:
                causes.append(Failure(cell.labels(0), reply.failures[0]).shown())
                if reply.wrong:
                    raise InputError(f"at {causes[-1]}")
                continue
            self.pace = seconds / float(_steps(cell)[0])
            if warm or seconds > LONG_CELL:
                break
        # Whole numbers are often largest in the last cell, and may need a type of their own.
        if seconds < QUICK_CELL and any(shape.exact for shape in self._schema.values()):
            ends = {name: own[-1:] for name, own in (grid.whole or grid).axes.items()}
            if _key(last := Cells(1, labels.columns(ends), grid.fixed), 0) not in self._known:
                self._trial(last)
        if not self._schema:
            raise InputError(
                f"{self.name} failed in every cell tried ({len(causes)}), first at {causes[0]}"
            )
        for size in TIMED_BLOCKS:  # For a quick function, one cell's time is mostly cold caches.
            block = spread(grid, size)
            if len(block) < size or np.sum(self.cost(block)) > 0.1:
                break
            if (replies := self._replies(block))[-1].overran:
                break
            self.pace = _seconds(replies) / float(np.sum(_steps(block)))

    def _trial(self, cell: Cells) -> Reply:
        (reply,) = self._replies(cell)
        if reply.schema and reply.schema != self._schema and reply.failures:
            (reply,) = self._replies(cell)  # Its output has just got the type that it needs.
        if reply.schema == self._schema and not reply.failures:
            self._known[_key(cell, 0)] = reply
        return reply

    def _learn(self, reply: Reply) -> None:
        """The types and lengths of the outputs, from all the trials so far."""
        if not (schema := self._schema or (reply.values and reply.schema)):
            return
        self._signs |= reply.signs
        if (schema := typed(schema, self._signs)) != self._schema:
            self._schema, self._known = schema, {}
        for name, values in reply.values.items():
            for dimension, length in zip(schema[name].labels, values.shape[1:], strict=True):
                self._lengths.setdefault(dimension, set()).add(length)

    def _replies(self, cells: Cells) -> list[Reply]:
        """Up to the first cell that times out: the run will wait for the others soon enough."""
        replies = []
        with contextlib.closing(self._in_groups(cells)) as outcomes:
            for _, reply in filter(None, outcomes):
                replies.append(reply)
                self._learn(reply)
                if reply.overran:
                    break
        self.note(use for reply in replies for use in reply.used)
        return replies

    def _in_groups(self, cells: Cells) -> Outcomes:
        for _, group in cells.groups(varying=cells.varying):
            yield from self.outcomes(group, self._setup, trial=True)

    def stream(self, cells: Cells) -> Progress:
        rows = np.arange(len(cells))
        if self._known and np.sum(self.cost(cells)) >= WORTH_KEEPING * len(cells):
            known = [row for row in range(len(cells)) if _key(cells, row) in self._known]
            yield from (placed(np.array([row]), self._known[_key(cells, row)]) for row in known)
            rows = np.delete(rows, known)
        with contextlib.closing(super().stream(cells.take(rows))) as progress:
            for part in progress:
                yield part and (rows[part[0]], part[1])

    def outcomes(self, cells: Cells, setup: Setup, *, trial: bool = False) -> Outcomes:
        def work(start: int, stop: int) -> bytes:
            return pool.packed(replace(self._call(cells, start, stop), trial=trial), setup)

        return pool.outcomes(setup, work, len(cells), block=self._shared is not None)

    def _call(self, cells: Cells, start: int, stop: int) -> Call:
        signature, batched = self._signature, self._shared is not None
        columns = {name: column[start:stop] for name, column in cells.varying.items()}
        fixed = signature.arguments(cells.fixed)
        for name in list(columns if batched else ()):
            if name not in self.vectorised:
                fixed[name] = signature.labels(name, columns.pop(name)[:1])[0]
        for name in self.vectorised if batched else ():
            if isinstance(fixed.get(name), int | float | str):
                columns[name] = np.full(stop - start, fixed.pop(name))
        given = columns if batched else {k: signature.labels(k, v) for k, v in columns.items()}
        flags = batched, signature.takes_rng, signature.takes_seed
        return Call(fixed, given, self._schema or None, *flags)


def _seconds(replies: Sequence[Reply]) -> float:
    return sum(max(reply.seconds, 0) + HANDLING * reply.size for reply in replies)


def _output(name: str, shape: Shape) -> Output:
    text, symbol, units = (shape.attributes.get(k, "") for k in ("long_name", "symbol", "units"))
    return Output(name, text, symbol, units, tuple(shape.labels), shape.dtype, shape.exact)


def _key(cells: Cells, row: int) -> str:
    return repr(sorted(cells.cell(row).items()))


def _steps(cells: Cells) -> Any:
    """A cell's cost is taken to follow its `horizon`, if it has one."""
    horizon = cells.column("horizon") if "horizon" in cells else np.ones(len(cells))
    return horizon.clip(min=1) if horizon.dtype.kind in "if" else np.ones(len(cells))


def spread(grid: Grid, count: int) -> Cells:
    """Some cells from all over the grid, beginning with its first."""
    grid = grid.whole or grid
    shape = tuple(map(len, grid.axes.values()))
    size = math.prod(shape)
    flat = np.arange(size) if size <= count else np.arange(count) * GOLDEN % 1 * size
    places = np.unravel_index(flat.astype(np.intp), shape) if shape else ()
    varying = {name: grid.axes[name][at] for name, at in zip(grid.axes, places, strict=True)}
    return Cells(len(flat), labels.columns(varying), grid.fixed)
