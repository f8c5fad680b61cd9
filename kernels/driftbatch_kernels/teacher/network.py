"""The learner's MLP and the teacher's features, at one point or at a tile of points.

A *layer* has one column for each unit: dim rows of weights, then a row of biases. A *network* is a
layer with two more rows: the output weights, and one that starts with the output bias. Padding
units are all zero, and SGD leaves them so.
"""

import numpy as np

from driftbatch_kernels.compile.jit import called, inline
from driftbatch_kernels.maths.tanh import SCALE, tanh, unscaled_tanh
from driftbatch_kernels.simd import Lanes, fma, lane_sum, load, minimum, splat, sqrt, store
from driftbatch_kernels.teacher.model import TILE, Singles

f32, f64 = np.float32, np.float64

EXTRA_ROWS = 3
CLIP_NORM, CLIP_EPSILON = 1.0, 1e-6  # As in torch.nn.utils.clip_grad_norm_.


@inline
def slope(outer: Lanes, h: Lanes) -> Lanes:
    """The output's derivative by a unit's bias, from its output weight and its activation."""
    return outer * fma(-h, h, f32(1))


@inline
def sgd_factor(error: float, gradient_square: float, learning_rate: float) -> float:
    """The multiple of ∇f that a clipped SGD step on error² adds, given ‖∇f‖²."""
    norm = 2 * abs(error) * sqrt(gradient_square)
    return -2 * error * learning_rate * minimum(1.0, CLIP_NORM / (norm + CLIP_EPSILON))


@inline
def unit_input(layer: Singles, unit: int, points: Singles) -> Lanes:
    """w·x + b for one unit, at points of shape (dim, TILE)."""
    dim = len(points)
    z = splat(layer[dim, unit], TILE)
    for d in range(dim):
        z = fma(load(points, (d, 0), TILE), layer[d, unit], z)
    return z


@called
def predict_tile(network: Singles, hidden: int, points: Singles) -> Lanes:
    """f at points of shape (dim, TILE). Most of a run's time is spent here."""
    dim, total = len(points), splat(f32(0), TILE)
    for unit in range(hidden):
        total = fma(unscaled_tanh(unit_input(network, unit, points)), network[dim + 1, unit], total)
    return fma(total, SCALE, network[dim + 2, 0])


@called
def activate(layer: Singles, dim: int, x: Singles, out: Singles) -> None:
    """Every unit's activation at the one point x."""
    for j in range(0, len(out), TILE):
        z = load(layer, (dim, j), TILE)
        for d in range(dim):
            z = fma(load(layer, (d, j), TILE), x[d], z)
        store(out, j, tanh(z))


@inline
def predict(network: Singles, x: Singles, h: Singles) -> float:
    """f(x). The activations are left in `h`."""
    dim, total = len(network) - EXTRA_ROWS, splat(f32(0), TILE)
    activate(network, dim, x, h)
    for j in range(0, len(h), TILE):
        total = fma(load(h, j, TILE), load(network, (dim + 1, j), TILE), total)
    return f64(lane_sum(total) + network[dim + 2, 0])


@inline
def learn(network: Singles, x: Singles, h: Singles, error: float, learning_rate: float) -> bool:
    """Take one SGD step after `predict`, where error = f(x) − y. Return whether it was finite."""
    dim, input_square, squares = len(network) - EXTRA_ROWS, f32(1), splat(f32(0), TILE)
    for d in range(dim):
        input_square = fma(x[d], x[d], input_square)
    for j in range(0, len(h), TILE):
        active = load(h, j, TILE)
        inner = slope(load(network, (dim + 1, j), TILE), active)
        squares = fma(inner * inner, input_square, fma(active, active, squares))
    gradient_square = 1 + f64(lane_sum(squares))
    factor = f32(sgd_factor(error, gradient_square, learning_rate))

    for j in range(0, len(h), TILE):
        active, outer = load(h, j, TILE), load(network, (dim + 1, j), TILE)
        inner = slope(outer, active) * factor
        for d in range(dim):
            store(network, (d, j), fma(inner, x[d], load(network, (d, j), TILE)))
        store(network, (dim, j), load(network, (dim, j), TILE) + inner)
        store(network, (dim + 1, j), fma(active, factor, outer))
    network[dim + 2, 0] += factor
    return np.isfinite(gradient_square * factor)
