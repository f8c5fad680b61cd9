"""The teacher–learner's compiled loop on a CPU (Zaichyk §7.2, B.2).

A *batch* is some runs of one seed. They advance together, since they share their noise, their probe
points and the teacher's features there. Points are taken a tile at a time, and each tile serves
every run while it is in the cache.

Runs that differ only in horizon are one and the same until the shorter one's budget clips a step,
or it ends. Until then it sleeps; it then wakes as a copy of the longest, its *parent*.
"""

from typing import NamedTuple

import numpy as np

from driftbatch_kernels.compile.jit import called, inline, wide_kernel
from driftbatch_kernels.maths.tanh import tanh
from driftbatch_kernels.simd import lane_sum, load, store
from driftbatch_kernels.teacher import model
from driftbatch_kernels.teacher.draws import (
    DIRECTION_STREAM,
    OBSERVATION_STREAM,
    POLICY_STREAM,
    RISK_STREAM,
    exo_draw,
    fill_rows,
    first_weight,
)
from driftbatch_kernels.teacher.environment import (
    POLICY_GAIN,
    add_terms,
    combine,
    dot,
    exo_share,
    fisher_square,
    push_away,
    risk_change,
    stretch,
)
from driftbatch_kernels.teacher.model import (
    TILE,
    Doubles,
    Integers,
    Outcome,
    Runs,
    Singles,
    Teacher,
)
from driftbatch_kernels.teacher.network import (
    EXTRA_ROWS,
    activate,
    learn,
    predict,
    predict_tile,
    unit_input,
)

f32, f64 = np.float32, np.float64


class State(NamedTuple):
    """One row for each run of a batch."""

    parent: Integers
    woke_at: Integers  #: 0 while it sleeps.
    network: Singles
    theta: Doubles
    move: Doubles  #: θ_{t+1} − θ_t.
    terms: Doubles  #: This step's entry for each column of the tally.


class Shared(NamedTuple):
    """Working space for one step of a batch."""

    active: Integers  #: Starts with the runs that take this step.
    due: Integers  #: Starts with those whose risks are wanted.
    frozen: Singles  #: The first network, f_1.
    points: Singles  #: Shape (dim, TILE).
    flat_points: Singles  #: The same memory, as `fill_rows` is then compiled for one shape only.
    phi: Singles  #: Their features, of shape (features, TILE).
    observation: Singles  #: x, then ξ.
    observed_phi: Singles
    activations: Singles
    draws: Singles
    direction: Doubles  #: The exogenous direction.
    image: Doubles  #: G times a direction.


@called
def _copy(source: Singles | Doubles, target: Singles | Doubles) -> None:
    for i in range(source.size):
        store(target, i, load(source, i, 0.0))


@inline
def _initialise(seed: int, hidden: int, network: Singles) -> None:
    dim = len(network) - EXTRA_ROWS
    for row in range(dim + 1):
        for unit in range(hidden):
            network[row + (row == dim), unit] = first_weight(seed, row, unit, dim, hidden)


@inline
def _select(
    t: int, draw: float, spent: float, runs: Runs, state: State, outcome: Outcome, active: Integers
) -> int:
    """Wake the runs that part from their parents now, and list those that take step t."""
    count = 0
    for run in range(len(active)):
        horizon, parent = runs.horizon[run], state.parent[run]
        if not state.woke_at[run] and (t == horizon or exo_share(draw, spent, horizon) < draw):
            _copy(state.network[parent], state.network[run])
            _copy(state.theta[parent], state.theta[run])
            _copy(outcome.tally[parent], outcome.tally[run])
            state.woke_at[run], outcome.failed_at[run] = t, outcome.failed_at[parent]
        if state.woke_at[run] and t <= horizon and not outcome.failed_at[run]:
            active[count] = run
            count += 1
    return count


@called
def _draw_tile(
    seed: int,
    stream: int,
    t: int,
    tile: int,
    layer: Singles,
    flat: Singles,
    points: Singles,
    phi: Singles,
) -> None:
    fill_rows(seed, stream, t, tile * len(points), flat)
    for k in range(len(phi)):
        store(phi, (k, 0), tanh(unit_input(layer, k, points)))


@inline
def _probe(
    t: int,
    hidden: int,
    teacher: Teacher,
    runs: Runs,
    state: State,
    shared: Shared,
    active: Integers,
) -> None:
    """Leave each run's policy direction in `move`."""
    steered = False
    for run in active:
        steered |= runs.gamma[run] > 0
        for k in range(teacher.features):
            state.move[run, k] = 0
    points, phi = shared.points, shared.phi
    for tile in range(model.POLICY_POINTS // TILE if steered else 0):
        _draw_tile(
            runs.seed[0], POLICY_STREAM, t, tile, teacher.layer, shared.flat_points, points, phi
        )
        for run in active:
            if runs.gamma[run] > 0:
                guess = predict_tile(state.network[run], hidden, points)
                push_away(phi, guess - combine(phi, state.theta[run]), state.move[run])


@inline
def _plan_moves(
    t: int,
    draw: float,
    spent: float,
    teacher: Teacher,
    runs: Runs,
    state: State,
    shared: Shared,
    active: Integers,
) -> None:
    """Turn each policy direction into the whole move of θ, and note the lengths."""
    direction, image = shared.direction, shared.image
    fill_rows(runs.seed[0], DIRECTION_STREAM, t, 0, shared.draws)
    for k in range(teacher.features):
        direction[k] = shared.draws[k]
    unit = stretch(1.0, fisher_square(teacher.gram, teacher.features, direction, image))
    for run in active:
        move, terms = state.move[run], state.terms[run]
        exo = runs.exo_per_step[run] * exo_share(draw, spent, runs.horizon[run])
        square = fisher_square(teacher.gram, teacher.features, move, image)
        policy = POLICY_GAIN * runs.gamma[run] if square else 0.0
        along_exo, along_policy = exo * unit, stretch(policy, square)
        cross = along_exo * along_policy * dot(direction, image)
        terms[model.EXO], terms[model.POLICY] = exo, policy
        terms[model.PATH] = np.sqrt(abs(exo * exo + 2 * cross + policy * policy))
        terms[model.ENERGY] = along_policy * along_policy * dot(move, move)
        for k in range(len(move)):
            move[k] = along_exo * direction[k] + along_policy * move[k]


@inline
def _evaluate(
    t: int, seed: int, hidden: int, teacher: Teacher, state: State, shared: Shared, active: Integers
) -> None:
    """Note f_t's risks before and after the move, and the changes for f_t and for f_1."""
    points, phi, terms = shared.points, shared.phi, state.terms
    for run in active:
        terms[run, model.RISK] = terms[run, model.PENALTY] = terms[run, model.REFERENCE] = 0
    for tile in range(model.RISK_POINTS // TILE):
        _draw_tile(seed, RISK_STREAM, t, tile, teacher.layer, shared.flat_points, points, phi)
        frozen = predict_tile(shared.frozen, hidden, points)
        for run in active:
            guess = predict_tile(state.network[run], hidden, points)
            truth, shift = combine(phi, state.theta[run]), combine(phi, state.move[run])
            residual = guess - truth
            terms[run, model.RISK] += lane_sum(residual * residual)
            terms[run, model.PENALTY] += lane_sum(risk_change(residual, shift))
            terms[run, model.REFERENCE] += lane_sum(risk_change(frozen - truth, shift))
    for run in active:
        risk = terms[run, model.RISK] / model.RISK_POINTS + teacher.noise * teacher.noise
        change = terms[run, model.PENALTY] / model.RISK_POINTS
        terms[run, model.RISK], terms[run, model.NEXT_RISK] = risk, risk + change
        terms[run, model.PENALTY] = abs(change)
        terms[run, model.REFERENCE] = abs(terms[run, model.REFERENCE]) / model.RISK_POINTS


@inline
def _error(run: int, ahead: int, noise: float, state: State, shared: Shared) -> float:
    """f_t(x) − y at the observation in `shared`, labelled by θ_{t+ahead}. `ahead` is 0 or 1."""
    y = noise * shared.observation[len(shared.points)]
    for k in range(len(shared.phi)):
        y += shared.observed_phi[k] * (state.theta[run, k] + ahead * state.move[run, k])
    return predict(state.network[run], shared.observation, shared.activations) - y


@inline
def _observe(t: int, seed: int, teacher: Teacher, shared: Shared) -> None:
    fill_rows(seed, OBSERVATION_STREAM, t, 0, shared.observation)
    activate(teacher.layer, len(shared.points), shared.observation, shared.observed_phi)


@wide_kernel
def run_batch(
    hidden: int,
    eval_every: int,
    record_every: int,
    teacher: Teacher,
    runs: Runs,
    state: State,
    shared: Shared,
    outcome: Outcome,
) -> None:
    """Run a batch from its first step to its last. The state and the tally start as zeros."""
    seed, spent, last = runs.seed[0], 0.0, 0
    _initialise(seed, hidden, shared.frozen)
    for run in range(len(runs.seed)):
        _copy(shared.frozen, state.network[run])
        last = runs.horizon[run] if runs.horizon[run] > last else last

    for t in range(1, last + 1):
        draw = exo_draw(seed, t)
        active = shared.active[: _select(t, draw, spent, runs, state, outcome, shared.active)]
        if not len(active):
            break
        _probe(t, hidden, teacher, runs, state, shared, active)
        _plan_moves(t, draw, spent, teacher, runs, state, shared, active)
        spent += draw

        evaluated, recorded = t % eval_every == 0, record_every > 0 and t % record_every == 0
        count = 0
        for run in active:
            if evaluated or recorded or t == runs.horizon[run]:
                shared.due[count] = run
                count += 1
        if count:
            _evaluate(t, seed, hidden, teacher, state, shared, shared.due[:count])

        # f_t is scored on observation t + 1 before it learns from observation t.
        x, h = shared.observation, shared.activations
        for ahead in range(1 if evaluated else 0, -1, -1):
            _observe(t + ahead, seed, teacher, shared)
            for run in active:
                error = _error(run, ahead, teacher.noise, state, shared)
                state.terms[run, model.LAGGED if ahead else model.LOSS] = error * error
                network, rate = state.network[run], runs.learning_rate[run]
                if not ahead and not learn(network, x, h, error, rate):
                    outcome.failed_at[run] = t

        for run in active:
            terms = state.terms[run]
            for k in range(teacher.features):
                state.theta[run, k] += state.move[run, k]
            if not add_terms(t, runs.horizon[run], eval_every, terms, outcome.tally[run]):
                outcome.failed_at[run] = t
            for column in range(model.RECORDED if recorded else 0):
                outcome.series[run, t // record_every - 1, column] = terms[column]
