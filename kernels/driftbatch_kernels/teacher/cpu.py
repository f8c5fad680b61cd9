"""The teacher–learner on a CPU: sorts runs into batches of bounded size, and runs each."""

import numpy as np

from driftbatch_kernels.simd import aligned_zeros
from driftbatch_kernels.teacher import model
from driftbatch_kernels.teacher.loop import Shared, State, run_batch
from driftbatch_kernels.teacher.model import TILE, Outcome, Runs, Teacher, padded
from driftbatch_kernels.teacher.network import EXTRA_ROWS

f32 = np.float32

#: The most runs in a batch, and the most weights among them.
BATCH_RUNS, BATCH_WEIGHTS = 256, 2**22
#: Unused weights after each row, so that a unit's weights do not all fall in one cache set.
ROW_GAP = 16


def _new_state(teacher: Teacher, hidden: int, runs: Runs) -> State:
    """The start of some runs, among which a parent comes just before its children."""
    count, (rows, features) = len(runs.seed), teacher.layer.shape
    settings = np.stack([runs.exo_per_step, runs.gamma, runs.learning_rate])
    is_parent = np.append(True, np.any(settings[:, 1:] != settings[:, :-1], axis=0))
    return State(
        parent=np.flatnonzero(is_parent)[is_parent.cumsum() - 1],
        woke_at=is_parent.astype(np.int64),
        network=aligned_zeros((count, rows - 1 + EXTRA_ROWS, padded(hidden) + ROW_GAP), f32),
        theta=aligned_zeros((count, features)),
        move=aligned_zeros((count, features)),
        terms=np.zeros((count, len(model.COLUMNS))),
    )


def _new_shared(teacher: Teacher, state: State) -> Shared:
    (count, rows, stride), features = state.network.shape, padded(teacher.features)
    dim = rows - EXTRA_ROWS
    points = aligned_zeros((dim, TILE), f32)
    return Shared(
        active=np.zeros(count, np.int64),
        due=np.zeros(count, np.int64),
        frozen=aligned_zeros((rows, stride), f32),
        points=points,
        flat_points=points.ravel(),
        phi=aligned_zeros((teacher.features, TILE), f32),
        observation=aligned_zeros(padded(dim + 1), f32),
        observed_phi=aligned_zeros(features, f32),
        activations=aligned_zeros(stride - ROW_GAP, f32),
        draws=aligned_zeros(features, f32),
        direction=aligned_zeros(features),
        image=aligned_zeros(features),
    )


def _inherit(state: State, record_every: int, outcome: Outcome) -> None:
    """Give each run what happened to its parent while it slept."""
    never_woke = state.woke_at == 0
    outcome.failed_at[never_woke] = outcome.failed_at[state.parent[never_woke]]
    if record_every:
        for run in np.flatnonzero(state.woke_at > 1):
            rows = (state.woke_at[run] - 1) // record_every
            outcome.series[run, :rows] = outcome.series[state.parent[run], :rows]


def simulate(
    teacher: Teacher, hidden: int, runs: Runs, eval_every: int, record_every: int = 0
) -> Outcome:
    """Carry out any runs, in any order. `record_every` is 0 for no series."""
    outcome = model.empty_outcome(runs.horizon, record_every)
    order = np.lexsort(
        (-runs.horizon, runs.learning_rate, runs.exo_per_step, runs.gamma, runs.seed)
    )
    weights = (len(teacher.layer) - 1 + EXTRA_ROWS) * padded(hidden)
    size = min(BATCH_RUNS, max(1, BATCH_WEIGHTS // weights))
    for one_seed in np.split(order, np.flatnonzero(np.diff(runs.seed[order])) + 1):
        for start in range(0, len(one_seed), size):
            index = one_seed[start : start + size]
            batch = Runs._make(column[index] for column in runs)
            state = _new_state(teacher, hidden, batch)
            part = Outcome._make(array[index] for array in outcome)
            shared = _new_shared(teacher, state)
            run_batch(hidden, eval_every, record_every, teacher, batch, state, shared, part)
            _inherit(state, record_every, part)
            for whole, rows in zip(outcome, part, strict=True):
                whole[index] = rows
    return outcome
