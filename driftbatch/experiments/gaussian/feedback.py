"""A running mean in a closed loop with a Gaussian (Zaichyk §7.1, 7.3, B.1a, B.3)."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from driftbatch.engine.job.experiment import (
    MAX_HORIZON,
    Cells,
    Dimension,
    Experiment,
    Grid,
    Output,
    Parameters,
    Results,
    Seed,
)
from driftbatch.experiments import standard
from driftbatch.experiments.gaussian import common
from driftbatch.experiments.gaussian.common import MAX_DIM

DEFAULT_DIM = 5
MAX_CHANNELS = 64
#: Past this ratio of eigenvalues, the smallest is mostly rounding error.
MAX_CONDITION = 1e14

Channel = tuple[Annotated[int, Field(ge=1, le=MAX_DIM)], Annotated[float, Field(ge=0)]]


def _checked_matrix(rows: list[list[float]]) -> list[list[float]]:
    """A symmetric positive definite matrix, with any asymmetry from rounding removed."""
    if not rows or any(len(row) != len(rows) for row in rows):
        raise ValueError("the matrix must be square: give as many rows as each row has numbers")
    if len(rows) > MAX_DIM:
        raise ValueError(f"the matrix has {len(rows):,} rows; the limit is {MAX_DIM:,}")
    matrix = np.array(rows)
    spread = np.sqrt(np.abs(np.diag(matrix)))
    uneven = np.abs(matrix / 2 - matrix.T / 2) > 1e-9 * np.outer(spread, spread)
    if uneven.any():
        i, j = np.argwhere(uneven)[0]
        raise ValueError(
            f"the matrix must be symmetric, but [{i}][{j}] is {rows[i][j]} "
            f"and [{j}][{i}] is {rows[j][i]}"
        )
    matrix = np.tril(matrix) + np.tril(matrix, -1).T
    least, greatest = np.linalg.eigvalsh(matrix)[[0, -1]]
    if not least > max(greatest / MAX_CONDITION, 0):
        raise ValueError(
            f"the matrix must be positive definite, but its eigenvalues run from {least:.3g} to "
            f"{greatest:.3g}. Check its entries, or add a little to its diagonal"
        )
    return matrix.tolist()


class FeedbackParameters(Parameters):
    seed: standard.SeedField = 0
    horizon: common.Steps = 2000
    exo_budget: standard.ExoBudget = None
    exo_per_step: standard.ExoPerStep = None
    gamma: float = Field(0.0, description="Strength γ of the feedback")
    gain: float = Field(0.25, description="The action is −gain times the predictor")
    dim: int | None = Field(
        None, ge=1, le=MAX_DIM, description="Dimension d; if unset, the covariance's size, or 5"
    )
    covariance: Annotated[float, Field(gt=0)] | list[list[float]] = Field(
        1.0, description="Σ: a variance, or a symmetric positive definite matrix"
    )
    burst_period: int | None = Field(
        None, ge=1, le=MAX_HORIZON, description="Steps in a period that holds one burst"
    )
    burst_high: float | None = Field(
        None, gt=0, le=1e6, description="Weight of a step in a burst, before scaling to mean 1"
    )
    channels: list[Channel] | None = Field(
        None, max_length=MAX_CHANNELS, description="Monitoring channels, each [k, σ_K]"
    )
    channel_seed: Seed = Field(12345, description="Seed of the channels' matrices")
    draws: Literal["philox", "numpy"] = Field(
        "philox", description='Source of noise; "numpy" replays the published runs, more slowly'
    )
    record_every: standard.RecordEvery = None

    @field_validator("covariance", mode="wrap")
    @classmethod
    def _check_covariance(cls, given: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        try:
            value = parse(given)
        except ValidationError:  # It holds a complaint from each side of the union.
            raise ValueError(
                "give a positive variance, or a positive definite matrix as rows of finite numbers"
            ) from None
        return _checked_matrix(value) if isinstance(value, list) else value

    @field_validator("channels", mode="wrap")
    @classmethod
    def _check_channels(cls, given: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        try:
            return parse(given) or None
        except ValidationError:  # Its complaints speak of tuples and fields.
            raise ValueError(
                f"give up to {MAX_CHANNELS} pairs [k, σ_K], as in [[2, 0.2], [3, 0.1]], each with "
                f"a whole k from 1 to {MAX_DIM:,} and σ_K ≥ 0"
            ) from None

    @model_validator(mode="after")
    def _relate(self) -> Self:
        standard.settle_exo_budget(self)
        if (self.burst_period is None) != (self.burst_high is None):
            raise ValueError("bursts need both burst_period and burst_high")
        size = len(self.covariance) if isinstance(self.covariance, list) else None
        if size and self.dim not in (None, size):
            raise ValueError(f"dim is {self.dim}, but covariance is {size}×{size}. Leave dim out")
        self.dim = self.dim or size or DEFAULT_DIM
        return self


_OBSERVED = Output(
    "observed_rate",
    "Mean Fisher–Rao step seen through a channel",
    "A_T^(K)/T",
    standard.FISHER,
    ("channel",),
)
_KL = Output(
    "kl_rate", "Mean of √(2 KL) between a channel's successive laws", "", "√nats", ("channel",)
)


class GaussianFeedback(Experiment):
    """Observations are x_t ~ N(θ_t, Σ), from θ_1 = 0. The predictor f_t is the mean of the earlier
    observations (0 at first) and the loss is squared error, so R(θ, f) = tr Σ + ‖θ − f‖². After
    each prediction the environment moves:

        θ_{t+1} = θ_t + v_t − gamma · gain · f_t

    The exogenous step v_t is a standard normal direction, scaled to Fisher length `exo_per_step`,
    or `exo_budget`/T. The Fisher length of a move v is √(vᵀΣ⁻¹v). This is the model of §7.1 in
    Zaichyk, *Learning under Distributional Drift*.

    **Bursts** spend the same budget unevenly. Each period of `burst_period` steps (the last may be
    short) has one run of half its steps, rounded down but at least one, at a random place, with
    weight `burst_high`. The other steps weigh 2 − `burst_high`, or 0.05 if that is not positive.
    The weights are scaled to mean 1 and multiply v_t.

    **Channels** watch the drift without affecting it. Channel [k, σ_K] shows Bx + ξ, where ξ has
    standard deviation σ_K and B is k × d standard normal with unit rows, drawn in list order from
    `numpy.random.default_rng(channel_seed)`. In this family `kl_rate` equals `observed_rate`.

    **Noise** is the same in all cells with one seed. `draws = "numpy"` takes it from
    `default_rng(seed)`, as the published runs did: burst starts if any, then T × d directions if
    the budget is positive, then T × d observation noise, which Σ's lower Cholesky factor
    multiplies.

    Given the past, the loss has variance σ_t² = 2 tr Σ² + 4 δᵀΣδ, where δ = θ_t − f_t. Its mean,
    `loss_variance`, and the largest σ, `risk_lipschitz`, are the constants of Theorem 1's bound.
    """

    name = "gaussian_feedback"
    summary = "A running mean learns a Gaussian that drifts, and that its own predictions move"
    version = 2
    parameters = FeedbackParameters
    outputs = (
        *common.OUTPUTS,
        _OBSERVED,
        _KL,
        _OBSERVED.series("Fisher–Rao length of step t, seen through a channel"),
        _KL.series("√(2 KL) between a channel's laws after and before step t"),
    )
    vectorised = ("seed", "exo_budget", "exo_per_step", "gamma", "gain")
    lanes = common.LANES
    devices = ("cpu", "cuda")

    def dimensions(self, grid: Grid) -> Sequence[Dimension]:
        found = [grid.steps()] if grid.fixed.get("record_every") else []
        if channels := grid.fixed.get("channels"):
            found.append(Dimension("channel", range(len(channels)), "Position in `channels`"))
        return found

    def cost(self, cells: Cells) -> np.ndarray:
        dim = cells["dim"]
        own, stream = 2 + 0.5 * dim, 1 + (21 if cells["draws"] == "numpy" else 2) * dim
        if isinstance(cells.fixed.get("covariance"), list):
            own, stream = own + 0.6 * dim, stream + 0.06 * dim**2
        for k, _ in cells.fixed.get("channels") or ():
            own += 2 + 0.2 * min(k, dim) * dim
        streams = 2 if standard.exo_per_step(cells).any() else 1
        return common.cost(cells, own, streams * stream)

    def compute(self, cells: Cells) -> Results:
        from driftbatch_kernels.gaussian import model, runs

        bursts = (cells["burst_period"], cells["burst_high"]) if "burst_period" in cells else None
        shared = model.build(
            cells["horizon"],
            cells["dim"],
            cells["covariance"],
            record_every=cells.fixed.get("record_every"),
            bursts=bursts,
            channels=cells.fixed.get("channels") or (),
            channel_seed=cells["channel_seed"],
        )
        with np.errstate(over="ignore"):
            pull = cells.column("gamma") * cells.column("gain")
        seeds, exo = cells.column("seed"), standard.exo_per_step(cells)
        drive = common.driver(cells.device)
        values = runs.feedback(drive, shared, seeds, exo, pull, cells["draws"] == "numpy")
        advice = "Bring gamma·gain nearer to 0, or lower the budget or the covariance."
        return common.results(values, cells["horizon"], advice)


EXPERIMENT = GaussianFeedback()
