"""Kernels under a cell timeout. A thread cannot be stopped, so they too run in a child."""

import contextlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
from numpy.typing import ArrayLike

from driftbatch.custom.children import pool
from driftbatch.custom.children.calls import Fault, Reply
from driftbatch.custom.children.child import Setup
from driftbatch.engine.job.experiment import (
    Cells,
    Dimension,
    Experiment,
    Grid,
    Progress,
    Results,
    Stored,
)
from driftbatch.errors import InputError

#: Of the timeout, for the estimated length of a block. One that still overruns is halved.
BLOCK_SHARE = 0.25


@dataclass(frozen=True)
class Kernel:
    """Cells that run none of the user's code, and so need none of the rules of a cell."""

    compute: Callable[[Cells], Results]
    cells: Cells

    def seed(self, row: int) -> int:
        return 0

    def function(self, rules: Any, reply: Reply) -> Callable[[Any], Reply | Fault]:
        def of_all(_: slice) -> Reply | Fault:
            try:
                found = self.compute(self.cells)
            except InputError:
                raise
            except Exception as error:
                return Fault(f"{type(error).__name__}: {error}")
            return Reply(len(self.cells), found.values, found.failures, found.notes)

        return of_all


def without_sources(timeout: float) -> Setup:
    return Setup((), Path(), os.uname().nodename, timeout=timeout)


def in_a_child(
    compute: Callable[[Cells], Results], cells: Cells, costs: ArrayLike, setup: Setup
) -> Progress:
    """The results of `compute`, in which a cell fails if it overruns when it is alone."""
    assert setup.timeout
    load = np.cumsum(np.broadcast_to(costs, len(cells))) // (BLOCK_SHARE * setup.timeout)
    for rows in np.split(np.arange(len(cells)), np.flatnonzero(np.diff(load)) + 1):

        def work(start: int, stop: int, rows: Any = rows) -> bytes:
            return pool.packed(Kernel(compute, cells.take(rows[start:stop])), setup)

        outcomes = pool.outcomes(setup, work, len(rows), block=True, kernel=True)
        with contextlib.closing(outcomes):
            for outcome in outcomes:
                if outcome is None:
                    yield None
                    continue
                start, reply = outcome
                results = Results(reply.values, reply.failures, reply.notes)
                yield rows[start : start + reply.size], results


class Timed(Experiment):
    """A shipped experiment with a cell timeout."""

    def __init__(self, inner: Experiment, timeout: float) -> None:
        self._inner, self.cell_timeout = inner, timeout
        self._mirror()

    def _mirror(self) -> None:
        for name in get_type_hints(Experiment).keys() - {"cell_timeout"}:
            setattr(self, name, getattr(self._inner, name))

    def settle(self, grid: Grid, existing: Stored | None) -> None:
        self._inner.settle(grid, existing)
        self._mirror()

    def dimensions(self, grid: Grid) -> Sequence[Dimension]:
        return self._inner.dimensions(grid)

    def cost(self, cells: Cells) -> ArrayLike:
        return self._inner.cost(cells)

    def compute(self, cells: Cells) -> Results:
        return Results.joined([part for part in self.stream(cells) if part], len(cells))

    def stream(self, cells: Cells) -> Progress:
        assert self.cell_timeout
        setup = without_sources(self.cell_timeout)
        return in_a_child(self._inner.compute, cells, self.cost(cells), setup)
