"""The budget C_T/T, and the bound of Zaichyk's Theorem 1. The accessor documents the results.

    E Δ_rep ≤ √(2π)·σ/√T + E[L·(C_T + Σε_t)]/T

That is the theorem for a σ-sub-Gaussian loss, with the remainders as in (20). Squared loss on
Gaussian data is not sub-Gaussian. But Δ_sam is the mean of a martingale's increments, so its second
moment gives the sampling term √(E Σσ_t²)/T for any loss whose conditional variances are σ_t².
"""

import math
import numbers

import numpy as np
import xarray as xr

from driftbatch.analysis.statistics.cells import FAILED, PENDING, parameter, require
from driftbatch.analysis.statistics.pointwise import Columns, pointwise, seeds_in, with_interval
from driftbatch.analysis.statistics.seeds import SeedMeans
from driftbatch.errors import InputError

BUDGET = {"long_name": "Drift budget", "symbol": "C_T/T", "units": "Fisher–Rao length per step"}
GAP = "prequential_gap"
VARIANCE, DRIFT = "the sampling variance", "the drift term"  # No axis can have these names.


def cell_budget(dataset: xr.Dataset, alpha: float) -> xr.DataArray:
    """Each cell's C_T/T = d̄ + α·κ̄, lazily. NaN where the cell is not done."""
    budget = _budget(dataset, alpha)
    if "status" in dataset:
        budget = budget.where((dataset["status"] != PENDING) & (dataset["status"] != FAILED))
    return budget.drop_attrs(deep=False).assign_attrs(BUDGET).rename("budget_rate")


def _budget(dataset: xr.Dataset, alpha: float) -> xr.DataArray:
    require(dataset, ("exo_rate", "policy_rate"))
    return dataset["exo_rate"] + _constant("alpha", alpha) * dataset["policy_rate"]


def bound(
    dataset: xr.Dataset,
    alpha: float = 1.0,
    sigma: float | None = None,
    lipschitz: float | None = None,
) -> xr.Dataset:
    """The bound beside the gap, with what was left out in the attributes and no warning."""
    require(dataset, [GAP])
    motion = _budget(dataset, alpha) + dataset.get("remainder", 0)
    if sigma is None:
        variance = _output(dataset, "loss_variance", "sigma, the loss's sub-Gaussian constant")
    else:
        variance = xr.DataArray(2 * math.pi * _constant("sigma", sigma) ** 2)
    if lipschitz is None:
        slope = _output(dataset, "risk_lipschitz", "lipschitz, the risk's Lipschitz constant")
    else:
        slope = xr.DataArray(_constant("lipschitz", lipschitz))
    terms = {VARIANCE: variance / _scored_steps(dataset), DRIFT: slope * motion}
    result = pointwise(dataset.assign(terms), (GAP, *terms), _statistic)
    result["bound"].attrs = {"long_name": "Theorem 1's bound on the mean of Δ_rep"}
    result["observed"].attrs = dict(dataset[GAP].attrs)
    return result.assign_attrs(alpha=float(alpha))


def _statistic(means: SeedMeans) -> Columns:
    gap, variance, drift = means.values
    sampling = np.sqrt(variance)
    total, slope = sampling + drift, np.where(sampling > 0, 0.5 / sampling, 0)
    # The slack's interval is symmetric in its logarithm, so it stays positive.
    spread = np.exp(means.margin({VARIANCE: slope / total, DRIFT: 1 / total, GAP: -1 / gap}))
    return {
        **with_interval("bound", total, means.margin({VARIANCE: slope, DRIFT: 1.0})),
        "sampling_term": sampling,
        "drift_term": drift,
        **with_interval("observed", gap, means.margin({GAP: 1.0})),
        "slack": total / gap,
        "slack_low": total / gap / spread,
        "slack_high": total / gap * spread,
        "seeds": seeds_in(means),
    }


def _scored_steps(dataset: xr.Dataset) -> xr.DataArray:
    """The number of losses in the empirical risk: T, unless only some steps are evaluated."""
    horizon = parameter(dataset, "horizon")
    if horizon is None:
        raise InputError(
            'the dataset has no "horizon", and the bound needs T. '
            "Give it with ds.assign_coords(horizon=T)."
        )
    every = parameter(dataset, "eval_every")
    return horizon if every is None else -(-horizon // every)


def _output(dataset: xr.Dataset, name: str, instead: str) -> xr.DataArray:
    if name not in dataset:
        raise InputError(f'the dataset has no variable "{name}". Pass {instead}.')
    return dataset[name]


def _constant(name: str, value: float) -> float:
    if isinstance(value, xr.DataArray) and not value.ndim:  # Such as a fit's α.
        value = float(value)
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} = {value!r}: should be a finite number, 0 or more.")
    return float(value)
