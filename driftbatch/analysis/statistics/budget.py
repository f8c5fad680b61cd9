"""The additivity plane and its α (Zaichyk §7.2). The accessor documents the result."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from driftbatch.analysis.statistics import intervals
from driftbatch.analysis.statistics.cells import clashes, in_words, parameter, require
from driftbatch.analysis.statistics.regression import RESOLUTION, Moments
from driftbatch.analysis.statistics.seeds import SLAB_CELLS, labelled_like
from driftbatch.analysis.statistics.tiled import TiledMeans, tiled_means
from driftbatch.errors import InputError
from driftbatch_kernels.arrays import Floats

RATES = ("exo_rate", "policy_rate")
#: A rate must vary by this many times its seed noise, in sums of squares. Noise in a predictor
#: pulls its coefficient towards 0 by about the inverse of that ratio.
SIGNAL_TO_NOISE = 4
#: The names in a fit that an experiment's parameter might also have.
RESULTS = (
    "alpha",
    "r2",
    "coefficients",
    "observed",
    "predicted",
    "budget",
    "seeds",
    "term",
    "resample",
)

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Design:
    """The plane's columns, then the response, standardised over the fitted points."""

    means: TiledMeans
    terms: tuple[str, ...]
    fixed: tuple[Floats, ...]  #: The columns that are the same for every seed.
    centre: Floats
    scale: Floats  #: Infinite for a constant column, which then drops out.

    @classmethod
    def of(cls, means: TiledMeans, horizon: Floats, fitted: Mask) -> "Design":
        fixed = {"intercept": np.broadcast_to(1.0, len(horizon))}
        if len(np.unique(horizon[fitted])) > 1:
            fixed["sampling"] = horizon**-0.5
        columns = (column[fitted] for column in (*fixed.values(), *means.values))  # One at a time.
        centre, scale = np.transpose([(column.mean(), column.std()) for column in columns])
        scale[scale <= RESOLUTION * np.abs(centre)] = np.inf
        centre[0], scale[0] = 0, 1
        return cls(means, (*fixed, *RATES), tuple(fixed.values()), centre, scale)

    def moments(self, *masks: Mask) -> list[Moments]:
        """The inner products over each of these sets of points."""
        n, k = self.means.replicates, len(self.centre)
        totals = [Moments(np.zeros((n, k, n, k))) for _ in masks]
        for points, replicates in self.means.tiles():
            for i, mask in enumerate(masks):
                own = np.flatnonzero(mask[points])
                for part in np.array_split(own, 1 + 4 * n * len(own) // SLAB_CELLS):
                    columns = np.empty((n, k, len(part)))
                    columns[:, : len(self.fixed)] = [c[points[part]] for c in self.fixed]
                    columns[:, len(self.fixed) :] = replicates[:, :, part]
                    columns -= self.centre[:, None]
                    totals[i] += Moments.of(np.divide(columns, self.scale[:, None], out=columns))
        return totals

    def in_units(self, standardised: Floats) -> Floats:
        """Rows of coefficients, converted to the data's own units."""
        spread = self.scale[-1] if np.isfinite(self.scale[-1]) else 0.0
        coefficients = standardised * spread / self.scale[:-1]
        coefficients[:, 0] += self.centre[-1] - coefficients @ self.centre[:-1]
        return coefficients

    def predict(self, coefficients: Floats) -> Floats:
        """The plane's value at every point."""
        terms = zip(coefficients, (*self.fixed, *self.means.values[:-1]), strict=True)
        return np.asarray(sum(coefficient * column for coefficient, column in terms))


def fit_budget(dataset: xr.Dataset, variable: str, holdout: int | None = None) -> xr.Dataset:
    """The fit, with what it left out or declined in its attributes and no warning."""
    require(dataset, (variable, *RATES))
    grid = dataset.get("status", dataset[variable])
    if extra := [str(dim) for dim in dataset[variable].dims if dim not in grid.dims]:
        raise InputError(
            f'"{variable}" also runs along {", ".join(extra)}, and a fit needs one value for each '
            "cell. Select a label with .sel() first."
        )
    if "horizon" in dataset.coords:
        parameter(dataset, "horizon")  # Refuses labels that have no T^−½.
    means = tiled_means(dataset.rename(clashes(dataset.coords, RESULTS)), (*RATES, variable))
    horizon, fitted, held = _split(means, holdout)
    design = Design.of(_blanked(means) if means.infinite else means, horizon, fitted)
    training, testing = design.moments(fitted, held)

    # The first row is the estimate. Each further row leaves one replicate out.
    n = means.replicates
    weights = np.full((1, n), 1 / n)
    if n > 1:
        weights = np.vstack([weights, intervals.jackknife_weights(n)])
    solutions = training.solve(weights)
    planes = design.in_units(solutions)
    predicted = design.predict(planes[0])
    resamples = design.in_units(training.solve(intervals.resample_weights(n)))

    alpha = low = high = math.nan
    if means.infinite:
        declined = (
            f"{variable} or a rate is infinite in {in_words(finished=means.infinite)}, which no "
            "plane fits. Select the other labels with .sel()"
        )
        planes[:] = resamples[:] = solutions[:] = predicted[:] = np.nan
    elif declined := _confounded(design, training, int(fitted.sum())):
        planes[:] = resamples[:] = np.nan
    elif ends := _alpha_interval(training, solutions[0], planes):
        alpha, (low, high) = planes[0, -1] / planes[0, -2], ends
    else:
        declined = (
            f"the effect of exo_rate on {variable}, b₁ = {planes[0, -2]:.3g}, cannot be told "
            "from 0. Add seeds, or widen the range of exogenous drift"
        )

    fit: dict[str, Any] = {"alpha": alpha, "alpha_low": low, "alpha_high": high}
    for name, moments in {
        "r2": training,
        "r2_all": training + testing,
        "r2_holdout": testing,
    }.items():
        value, lower, upper = _with_ends(moments.r2(weights, solutions)[:, None])[:, 0]
        fit |= {name: value, f"{name}_low": lower, f"{name}_high": np.minimum(upper, 1)}
    for suffix, row in zip(("", "_low", "_high"), _with_ends(planes), strict=True):
        fit[f"coefficients{suffix}"] = ("term", row)
    (exo, policy, observed), on_grid = means.values, partial(labelled_like, means.counts)
    fit |= {
        "coefficient_resamples": (("resample", "term"), resamples),
        "observed": on_grid(observed).assign_attrs(dataset[variable].attrs),
        "observed_low": on_grid(observed - means.margin),
        "observed_high": on_grid(observed + means.margin),
        "predicted": on_grid(predicted),
        "budget": on_grid(exo + alpha * policy, long_name="Drift budget", symbol="C_T/T"),
        "exo_rate": on_grid(exo),
        "policy_rate": on_grid(policy),
        "held_out": on_grid(held),
        "seeds": means.counts,
    }
    counts = {f"{kind}_cells": count for kind, count in means.left_out.items()}
    attrs = {"variable": variable, "declined": declined, **counts, "infinite_cells": means.infinite}
    return xr.Dataset(fit, {"term": list(design.terms)}, attrs)


def _blanked(means: TiledMeans) -> TiledMeans:
    """Zeros, to give a fit that will be declined its shape."""
    zeros = np.zeros_like(means.values)
    points, shape = np.arange(zeros.shape[1]), (means.replicates, *zeros.shape)
    return replace(means, values=zeros, tiles=lambda: iter([(points, np.broadcast_to(0.0, shape))]))


def _split(means: TiledMeans, holdout: int | None) -> tuple[Floats, Mask, Mask]:
    """Each point's horizon, and which points with data are fitted and held out."""
    counts = means.counts
    labels = counts.coords.get("horizon", xr.DataArray(1.0))
    horizon = labels.variable.set_dims(counts.sizes).values.astype(float).ravel()
    present = counts.values.ravel() > 0
    if holdout is None:
        return horizon, present, np.zeros_like(present)
    known = np.unique(horizon[present]).astype(int).tolist()
    if len(known) < 2:
        raise InputError(f"holdout = {holdout!r} needs finished cells at two horizons. Omit it.")
    if np.ndim(holdout) or holdout not in known:
        choices = ", ".join(map(str, known))
        raise InputError(
            f"holdout = {holdout!r} is not a horizon with data. Choose from {choices}."
        )
    return horizon, present & (horizon != holdout), present & (horizon == holdout)


def _confounded(design: Design, training: Moments, points: int) -> str:
    """Why the grid cannot separate the two rates' effects, whatever the response; or ''."""
    columns = {rate: design.terms.index(rate) for rate in RATES}
    for rate, column in columns.items():
        if np.isinf(design.scale[column]):
            return f"{rate} is constant over the fitted cells. Add an axis that varies it"
    for rate, column in columns.items():
        variation, noise = training.own_variation(column)
        if variation <= RESOLUTION**2 * points:
            return f"{rate} is collinear with the plane's other terms. Vary it on its own axis"
        if variation <= SIGNAL_TO_NOISE * noise:
            return (
                f"{rate} varies apart from the plane's other terms by little more than its seed "
                "noise. Vary it on its own axis, or add seeds"
            )
    return ""


def _alpha_interval(
    training: Moments, standardised: Floats, planes: Floats
) -> tuple[float, float] | None:
    """The interval of b₂/b₁, or None if b₁ may be 0."""
    if abs(standardised[-2]) <= RESOLUTION:
        return None
    if len(planes) > 1:
        return intervals.ratio_interval(planes[0, -2:], planes[1:, -2:])
    # One seed gives no interval, and only the scatter about the plane can vouch for b₁.
    gram, terms = training.products[0, :, 0], len(standardised)
    freedom = round(gram[0, 0]) - terms
    scatter = max(gram[-1, -1] - standardised @ gram[:-1, -1], 0) / max(freedom, 1)
    error = math.sqrt(scatter / training.own_variation(terms - 2)[0])
    distinct = abs(standardised[-2]) > intervals.student(freedom + 1) * error
    return (math.nan, math.nan) if distinct else None


def _with_ends(rows: Floats) -> Floats:
    """The estimates in the first row, then their intervals' ends from the jackknife rows."""
    margin = intervals.jackknife_margin(rows[1:]) if len(rows) > 1 else np.nan
    return np.array([rows[0], rows[0] - margin, rows[0] + margin])
