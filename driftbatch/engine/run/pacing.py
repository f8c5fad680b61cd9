"""Cutting cells into calls by the time that calls really take, as an estimate can be wrong."""

import math
import time
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.experiment import Cells, Experiment
from driftbatch.engine.run import plan

FIRST_CELLS, GROWTH = 16, 64
#: Estimated seconds of a shipped vector kernel that need no trial: its formula is not 100× out.
TRUSTED = 0.1
MOST_OF_A_SEED = 64  #: Cells that are kept together for their seed's sake, where no lanes ask it.
SLACK = 1.25  #: A batch that was estimated about right stays in one piece.


class Pacer:
    """A run's first call is small. Later ones grow, up to the length of a batch."""

    def __init__(self) -> None:
        self._largest: dict[str, int] = {}  # Call so far, for each kind of cell.
        self._ratio = 0.0  # Measured seconds for each estimated one, in the latest call.

    def calls(
        self, experiment: Experiment, cells: Cells
    ) -> Iterator[tuple[NDArray[np.intp] | None, float]]:
        """The rows of each call, or None for all, and its expected seconds. It times the caller."""
        each = max(float(np.asarray(experiment.cost(cells)).mean()), 1e-9)
        # Users' code has no formula for its cost, so other settings may cost anything.
        single = [x for x in cells.fixed.values() if np.isscalar(x)]
        kind, order, start = repr(single) if experiment.has_users_code else "", None, 0
        brief = experiment.lanes > 1 and not kind and each * len(cells) < TRUSTED
        while (left := len(cells) - start) > 0:
            tried = max(left if brief else FIRST_CELLS, GROWTH * self._largest.get(kind, 0))
            timely = plan.BATCH_SECONDS / (self._ratio * each) if self._ratio else math.inf
            whole = (
                experiment.streams or cells.device != "cpu" or left <= SLACK * min(tried, timely)
            )
            size = left if whole else min(left, _size(experiment, cells, tried, timely))
            if size < len(cells) and order is None:
                order = _order(experiment, cells)
            began = time.monotonic()
            rows = None if order is None else np.sort(order[start : start + size])
            yield rows, self._ratio * each * size
            self._ratio = (time.monotonic() - began) / (each * size)
            self._largest[kind], start = max(self._largest.get(kind, 0), size), start + size


def _size(experiment: Experiment, cells: Cells, tried: int, timely: float) -> int:
    """Whole seeds, enough to fill the lanes, unless that would take too long."""
    lanes, seeds = experiment.lanes, cells.varying.get("seed")
    of_a_seed = 1 if seeds is None else int(np.count_nonzero(seeds == seeds[0]))
    unit = lanes * (of_a_seed if lanes > 1 else min(of_a_seed, MOST_OF_A_SEED))
    if unit > timely:
        unit = lanes
    return unit * max(1, int(min(tried, timely) / unit))


def _order(experiment: Experiment, cells: Cells) -> NDArray[np.intp]:
    """A seed's cells stay together, as they share noise. Users' are a sample of all the rest."""
    keys = cells.varying.get("seed", np.arange(len(cells)))
    return np.argsort(keys * plan.GOLDEN % 1 if experiment.has_users_code else keys, kind="stable")
