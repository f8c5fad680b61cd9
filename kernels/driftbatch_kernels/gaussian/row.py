"""A row: one cell in each lane, whose state takes steps over a tile of noise."""

from collections.abc import Callable
from typing import NamedTuple

from driftbatch_kernels.arrays import Floats
from driftbatch_kernels.compile.jit import Flag, inline
from driftbatch_kernels.gaussian import step
from driftbatch_kernels.gaussian.model import Model
from driftbatch_kernels.gaussian.step import Terms
from driftbatch_kernels.gaussian.tile import DRAWS, HEADING, NOISE, PAIR, RATE, SHARE
from driftbatch_kernels.simd import F64_LANES as LANES
from driftbatch_kernels.simd import Lanes, all_lanes, fma, load, scratch, splat, sqrt, store

#: The default dimension gets its own copies of the hot loop, with feedback and without, unrolled.
#: The bits are the same.
UNROLLED_DIM = 5
#: Sixteen registers cannot hold a row's state and totals. LLVM would spill each twice a step, so
#: there they stay in their arrays.
FEW_REGISTERS = LANES < 8
#: Where a sum starts. Adding −0, unlike +0, changes nothing, so LLVM needs no register for it.
EMPTY = -0.0
#: With no pull and shorter steps than this, ‖μ‖² stays finite, so leaving it out changes no bit.
TAME = 1e100

Run = tuple[int, int, int]

# A row's state is a run of vectors. First the cells' two settings, under either model's names:
EXO = VELOCITY = 0
PULL = RADIUS = LANES
# then θ, and the last step's mean and error, for each coordinate.
COORDINATES, TRIPLE = 2 * LANES, 3 * LANES
THETA, MEAN, ERROR = range(COORDINATES, COORDINATES + TRIPLE, LANES)
UNROLLED_STATE = COORDINATES + UNROLLED_DIM * TRIPLE


class Work(NamedTuple):
    """The cells' settings and results, and the state of the group that is running."""

    settings: Floats  #: (2, cells)
    totals: Floats
    series: Floats
    state: Floats  #: (rows, COORDINATES + dim·TRIPLE)
    sums: Floats  #: (rows, total, LANES)
    record: Floats  #: (term, LANES): one step of the series.
    move: Floats  #: (dim, LANES), for the channels.


@inline
def _peek(state: Floats, noise: Floats, at: int, i: int) -> Terms:
    """Coordinate i of the coming step, as `step.observe` gives it."""
    return step.observe(
        load(state, THETA + i * TRIPLE, LANES),
        load(state, MEAN + i * TRIPLE, LANES),
        load(state, ERROR + i * TRIPLE, LANES),
        load(noise, at + RATE, 0.0),
        load(noise, at + DRAWS + i * PAIR + NOISE, LANES),
    )


@inline
def _keep(state: Floats, i: int, seen: Terms, theta: Lanes) -> None:
    store(state, THETA + i * TRIPLE, theta)
    store(state, MEAN + i * TRIPLE, seen[step.MEAN])
    store(state, ERROR + i * TRIPLE, seen[step.ERROR])


@inline
def _heading(noise: Floats, at: int, i: int) -> Lanes:
    return load(noise, at + DRAWS + i * PAIR + HEADING, LANES)


@inline
def _isotropic_step(dim: int, lam: Floats, state: Floats, noise: Floats, at: int) -> Terms:
    exo, pull, o = load(state, EXO, LANES), load(state, PULL, LANES), splat(EMPTY, LANES)
    dots: Terms = o, o, o, o, o, o, o
    for i in range(dim):
        seen = _peek(state, noise, at, i)
        move = step.feedback_move(exo, _heading(noise, at, i), pull, seen[step.MEAN])
        _keep(state, i, seen, seen[step.THETA] + move)
        dots = step.add_isotropic(dots, seen, move)
    return step.close_isotropic(dots)


@inline
def _open_loop_step(dim: int, lam: Floats, state: Floats, noise: Floats, at: int) -> Terms:
    """`_isotropic_step` with no pull. It skips ‖μ‖², which the outputs multiply by the pull."""
    exo, o = load(state, EXO, LANES), splat(EMPTY, LANES)
    dots: Terms = o, o, o, o, o, o, o
    for i in range(dim):
        seen, move = _peek(state, noise, at, i), exo * _heading(noise, at, i)
        _keep(state, i, seen, seen[step.THETA] + move)
        dots = step.add_isotropic(dots, seen, move)
    return step.close_isotropic((dots[0], dots[1], dots[2], dots[3], dots[4], o, dots[6]))


@inline
def _general_step(dim: int, lam: Floats, state: Floats, noise: Floats, at: int) -> Terms:
    exo, pull, o = load(state, EXO, LANES), load(state, PULL, LANES), splat(0.0, LANES)
    terms: Terms = o, o, o, o, o, o, o, o, o, o
    for i in range(dim):
        seen = _peek(state, noise, at, i)
        move = step.feedback_move(exo, _heading(noise, at, i), pull, seen[step.MEAN])
        _keep(state, i, seen, seen[step.THETA] + move)
        terms = step.add_general(terms, seen, move, splat(lam[i], LANES))
    return terms


@inline
def _reflecting_step(dim: int, lam: Floats, state: Floats, noise: Floats, at: int) -> Terms:
    velocity, radius = load(state, VELOCITY, LANES), load(state, RADIUS, LANES)
    o = splat(0.0, LANES)
    dots: Terms = o, o, o, o, o, o, o
    for i in range(1, dim):
        seen = _peek(state, noise, at, i)
        _keep(state, i, seen, o)
        dots = step.add_isotropic(dots, seen, o)
    seen = _peek(state, noise, at, 0)
    moved, velocity = step.reflect(seen[step.THETA], velocity, radius)
    store(state, VELOCITY, velocity)
    _keep(state, 0, seen, moved)
    # The still coordinates add nothing to the products with the move.
    dots = dots[0], dots[1], dots[2], o, o, dots[5], o
    return step.close_isotropic(step.add_isotropic(dots, seen, moved - seen[step.THETA]))


@inline
def watch_channels(model: Model, work: Work, r: int, noise: Floats, within: int) -> None:
    """Add the length of the coming move, as each channel sees it."""
    state, at, dim = work.state[r], within * noise.shape[1], len(model.eigenvalues)
    exo, pull = load(state, EXO, LANES), load(state, PULL, LANES)
    for i in range(dim):
        mean = _peek(state, noise, at, i)[step.MEAN]
        store(work.move, i * LANES, step.feedback_move(exo, _heading(noise, at, i), pull, mean))
    first = 0
    for channel in range(len(model.channel_ends)):
        square = splat(0.0, LANES)
        for k in range(first, model.channel_ends[channel]):
            seen = splat(0.0, LANES)
            for i in range(dim):
                seen = fma(load(work.move, i * LANES, LANES), model.projections[k, i], seen)
            square = fma(seen, seen, square)
        first, total = model.channel_ends[channel], (r, step.TOTALS + channel, 0)
        store(work.sums, total, load(work.sums, total, LANES) + sqrt(square))
        store(work.record, (step.WEIGHT + 1 + channel) * LANES, sqrt(square))


@inline
def _load_totals(sums: Floats) -> Terms:
    return (
        load(sums, 0, LANES),
        load(sums, LANES, LANES),
        load(sums, 2 * LANES, LANES),
        load(sums, 3 * LANES, LANES),
        load(sums, 4 * LANES, LANES),
        load(sums, 5 * LANES, LANES),
        load(sums, 6 * LANES, LANES),
        load(sums, 7 * LANES, LANES),
        load(sums, 8 * LANES, LANES),
        load(sums, 9 * LANES, LANES),
        load(sums, 10 * LANES, LANES),
        load(sums, 11 * LANES, LANES),
    )


@inline
def _store_all(array: Floats, vectors: Terms) -> None:
    for k in range(len(vectors)):
        store(array, k * LANES, vectors[k])


@inline
def _add_in_place(
    sums: Floats, spread: int, peak: Lanes, terms: Terms, rate: float, share: float
) -> Terms:
    """`step.accumulate` on `sums`. Stored, PEAK would take a masked store, which is slow."""
    kept = _load_totals(sums)
    totals = step.accumulate((*kept[: step.PEAK], peak, *kept[step.DRIFT :]), terms, rate, share)
    for k in range(len(totals)):
        if k != step.PEAK and (k != step.SPREAD or k == spread):
            store(sums, k * LANES, totals[k])
    return totals


@inline
def _steps(
    advance: Callable[..., Terms],
    spread: int,
    dim: int,
    lam: Floats,
    state: Floats,
    work: Work,
    noise: Floats,
    run: Run,
) -> None:
    """The hot loop: row `run[0]`, over the tile's steps [run[1], run[2]).

    `spread` is the total that SPREAD equals. If that is another, the loop has one fewer to carry.
    """
    sums, stride = work.sums[run[0]], noise.shape[1]
    totals, at, last = _load_totals(sums), run[1] * stride, (run[2] - 1) * stride
    while True:
        terms = advance(dim, lam, state, noise, at)
        rate, share = load(noise, at + RATE, 0.0), load(noise, at + SHARE, 0.0)
        if FEW_REGISTERS:
            totals = _add_in_place(sums, spread, totals[step.PEAK], terms, rate, share)
        else:
            totals = step.accumulate(totals, terms, rate, share)
        if at == last:
            break
        at += stride
    _store_all(sums, totals)
    store(sums, step.SPREAD * LANES, totals[spread])
    store(sums, step.FINAL * LANES, terms[step.EXCESS])
    _store_all(work.record, step.recorded(terms))


@inline
def _unrolled_steps(
    advance: Callable[..., Terms], lam: Floats, state: Floats, work: Work, noise: Floats, run: Run
) -> None:
    if FEW_REGISTERS:
        return _steps(advance, step.EXCESS, UNROLLED_DIM, lam, state, work, noise, run)
    # The two copies are written out: with a helper, LLVM spills more in the hot loop, at 3% cost.
    held = scratch(UNROLLED_STATE)
    for at in range(0, UNROLLED_STATE, LANES):
        store(held, at, load(state, at, LANES))
    _steps(advance, step.EXCESS, UNROLLED_DIM, lam, held, work, noise, run)
    for at in range(0, UNROLLED_STATE, LANES):
        store(state, at, load(held, at, LANES))


@inline
def take_steps(
    walk: Flag, general: Flag, any_dim: Flag, lam: Floats, work: Work, noise: Floats, run: Run
) -> None:
    state = work.state[run[0]]
    if walk is not None:
        _steps(_reflecting_step, step.EXCESS, len(lam), lam, state, work, noise, run)
    elif general is not None:
        _steps(_general_step, step.SPREAD, len(lam), lam, state, work, noise, run)
    elif any_dim is not None:
        _steps(_isotropic_step, step.EXCESS, len(lam), lam, state, work, noise, run)
    elif all_lanes(load(state, PULL, LANES) == 0.0) and all_lanes(load(state, EXO, LANES) < TAME):
        _unrolled_steps(_open_loop_step, lam, state, work, noise, run)
    else:
        _unrolled_steps(_isotropic_step, lam, state, work, noise, run)
