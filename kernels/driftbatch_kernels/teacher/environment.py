"""The teacher's side of a step: its function on a tile of points, and the Fisher geometry of θ.

θ and its moves are float64, so that a small step is never lost against a large θ.
"""

import math

import numpy as np

from driftbatch_kernels.compile.jit import called, inline
from driftbatch_kernels.simd import Lanes, fma, lane_sum, load, maximum, minimum, splat, sqrt, store
from driftbatch_kernels.teacher import model
from driftbatch_kernels.teacher.model import TILE, Doubles, Singles

f32, f64 = np.float32, np.float64

DOUBLES = TILE // 2  # Lanes that fill the same registers as a tile of float32.
POLICY_GAIN = 2.0  # k·C_pol in B.2: the policy move's length is this times γ.


@inline
def exo_share(draw: float, spent: float, horizon: int) -> float:
    """The draw, clipped to what earlier draws have left. In these units the budget is T."""
    return minimum(draw, maximum(horizon - spent, 0.0))


@inline
def stretch(length: float, square: float) -> float:
    """The factor that gives this length to a vector of this squared length; 0 for no vector."""
    return 0.0 if square == 0 else length / sqrt(square)


@inline
def risk_change(residual: Lanes, shift: Lanes) -> Lanes:
    """(residual − shift)² − residual², without cancellation."""
    return shift * fma(residual, f32(-2), shift)


@inline
def add_terms(t: int, horizon: int, eval_every: int, terms: Doubles, tally: Doubles) -> bool:
    """Add a step's terms. Return whether the sums are still finite."""
    for column in (model.EXO, model.POLICY, model.PATH, model.ENERGY):
        tally[column] += terms[column]
    if t % eval_every == 0 or t == horizon:
        for column in (model.LOSS, model.RISK, model.NEXT_RISK, model.PENALTY, model.REFERENCE):
            tally[column] += terms[column]
        if t < horizon:
            tally[model.LAGGED] += terms[model.LAGGED]
        if t <= eval_every:
            tally[model.FIRST] = terms[model.RISK]
        tally[model.LAST] = terms[model.RISK]
    total = 0.0
    for value in tally:
        total += value
    return math.isfinite(total)


@inline
def dot(a: Doubles, b: Doubles) -> float:
    total = splat(0.0, DOUBLES)
    for k in range(0, len(a), DOUBLES):
        total = fma(load(a, k, DOUBLES), load(b, k, DOUBLES), total)
    return lane_sum(total)


@called
def fisher_square(gram: Doubles, features: int, v: Doubles, image: Doubles) -> float:
    """vᵀGv. Gv is left in `image`."""
    for k in range(0, len(v), DOUBLES):
        total = splat(0.0, DOUBLES)
        for row in range(features):
            total = fma(load(gram, (row, k), DOUBLES), v[row], total)
        store(image, k, total)
    return dot(v, image)


@inline
def combine(phi: Singles, weights: Doubles) -> Lanes:
    """φ·weights at a tile of points, from features of shape (features, TILE)."""
    total = splat(f32(0), TILE)
    for k in range(len(phi)):
        total = fma(load(phi, (k, 0), TILE), f32(weights[k]), total)
    return total


@inline
def push_away(phi: Singles, residual: Lanes, direction: Doubles) -> None:
    """Add a tile's share of −Φᵀ(f − Φθ) to `direction`."""
    for k in range(len(phi)):
        direction[k] -= lane_sum(load(phi, (k, 0), TILE) * residual)
