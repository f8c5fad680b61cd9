import tracemalloc

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import driftbatch.analysis.accessor  # noqa: F401
from driftbatch.analysis.statistics import seeds as seeds_module
from driftbatch.analysis.statistics.budget import fit_budget
from driftbatch.analysis.statistics.seeds import seed_means
from driftbatch.errors import IncompleteWarning, InputError

ALPHA = 2.5


def synthetic(seeds=12, noise=0.1, b1=1.0, horizons=(100, 400, 1600), draw=0, skewed=False):
    """A plane whose slopes differ from seed to seed, so that a seed's cells share their error."""
    rng = np.random.default_rng(draw)
    axes = {
        "seed": range(seeds),
        "horizon": list(horizons),
        "exo": [0, 1, 2, 4],
        "gamma": [0, 1, 2],
    }
    ds = xr.Dataset(coords=axes)

    def error(*dims):
        shape = [ds.sizes[dim] for dim in dims]
        values = rng.exponential(size=shape) - 1 if skewed else rng.normal(size=shape)
        return noise * xr.DataArray(values, dims=dims)

    cells = error(*axes)
    ds["exo_rate"] = 0 * cells + ds.exo
    ds["policy_rate"] = 0 * cells + ds.gamma + 0.1 * ds.exo
    ds["gap"] = cells + 0.3 + 5 * ds.horizon**-0.5 + error("seed")
    ds["gap"] += (b1 + error("seed")) * ds.exo_rate + (ALPHA + 3 * error("seed")) * ds.policy_rate
    ds["status"] = xr.ones_like(cells, dtype="int8")
    return ds


def least_squares(ds, holdout=None):
    table = ds.mean("seed").to_dataframe().reset_index().dropna()
    x = np.column_stack([table.gap * 0 + 1, table.horizon**-0.5, table.exo_rate, table.policy_rate])
    y, train = table.gap.to_numpy(), (table.horizon != holdout).to_numpy()
    b = np.linalg.lstsq(x[train], y[train])[0]
    masks = [m for m in (train, train | True, ~train) if m.any()]
    return b, [1 - np.mean((y - x @ b)[m] ** 2) / y[m].var() for m in masks]


def test_the_fit_is_least_squares_on_seed_means():
    ds = synthetic(noise=0.5)
    fit = ds.drift.fit_budget("gap", holdout=1600)
    b, r2 = least_squares(ds, 1600)
    np.testing.assert_allclose(fit.coefficients, b, rtol=1e-10)
    np.testing.assert_allclose([fit.r2, fit.r2_all, fit.r2_holdout], r2, rtol=1e-10)
    assert fit.alpha == pytest.approx(b[3] / b[2], rel=1e-10)
    cell = fit.sel(horizon=1600, exo=2, gamma=1)
    assert cell.held_out
    assert cell.budget == pytest.approx(2 + 1.2 * b[3] / b[2])
    assert cell.predicted == pytest.approx(b @ [1, 1 / 40, 2, 1.2])
    values = ds.gap.sel(horizon=1600, exo=2, gamma=1).values
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose([cell.observed_low, cell.observed_high], expected)


@pytest.mark.parametrize("select", [[400], 400])
def test_one_horizon_has_no_sampling_term(select):
    fit = synthetic(noise=0).sel(horizon=select).drift.fit_budget("gap")
    assert list(fit.term) == ["intercept", "exo_rate", "policy_rate"]
    np.testing.assert_allclose(fit.coefficients, [0.55, 1, ALPHA])
    np.testing.assert_allclose([fit.alpha_low, fit.alpha_high], ALPHA, rtol=1e-6)
    assert np.isnan(fit.r2_holdout)


def test_units_do_not_matter():
    ds = synthetic()
    tiny = ds.assign({name: ds[name] * 1e-12 for name in ("gap", "exo_rate", "policy_rate")})
    names = ["alpha", "alpha_low", "alpha_high", "r2"]
    xr.testing.assert_allclose(fit_budget(tiny, "gap")[names], fit_budget(ds, "gap")[names])


@pytest.mark.parametrize(("seeds", "noise", "skewed"), [(4, 0.1, False), (12, 0.5, True)])
def test_intervals_cover_the_true_alpha(seeds, noise, skewed):
    pool = synthetic(300 * seeds, noise, horizons=[100], skewed=skewed)
    runs = (pool.isel(seed=slice(first, None, 300)) for first in range(300))
    fits = [fit for run in runs if not (fit := fit_budget(run, "gap")).attrs["declined"]]
    assert len(fits) > 270
    assert 0.90 <= np.mean([fit.alpha_low <= ALPHA <= fit.alpha_high for fit in fits]) <= 0.98


def test_intervals_narrow_with_seeds_and_repeat():
    few, many = (fit_budget(synthetic(n), "gap") for n in (12, 1200))
    assert 6 < (few.alpha_high - few.alpha_low) / (many.alpha_high - many.alpha_low) < 20
    xr.testing.assert_identical(few, fit_budget(synthetic(12), "gap"))


def noise_like(array):
    return array.copy(data=np.random.default_rng(1).normal(size=array.shape))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda ds: ds.sel(exo=[2]), "exo_rate is constant"),
        (lambda ds: ds.assign(policy_rate=0 * ds.gap), "policy_rate is constant"),
        (lambda ds: ds.sel(gamma=[1]), "collinear"),
        (lambda ds: ds.assign(policy_rate=1 + 0.01 * noise_like(ds.gap)), "seed noise"),
        (lambda ds: synthetic(b1=0), "cannot be told from 0"),
        (lambda ds: synthetic(b1=0, noise=0), "cannot be told from 0"),
        (lambda ds: ds.assign(gap=0 * ds.gap + 3), "cannot be told from 0"),
    ],
)
def test_an_unidentified_alpha_is_declined(change, reason):
    with pytest.warns(RuntimeWarning, match=reason):
        fit = change(synthetic()).drift.fit_budget("gap")
    assert reason in fit.attrs["declined"]
    assert fit[["alpha", "alpha_low", "alpha_high", "budget"]].to_array().isnull().all()


def test_one_seed_tests_b1_as_ordinary_regression_does():
    ds = synthetic(60, horizons=[100]).assign(gap=lambda ds: noise_like(ds.gap))
    declined, expected = [], []
    for _, run in ds.groupby("seed"):
        x = np.column_stack([np.ones(12), run.exo_rate.values.flat, run.policy_rate.values.flat])
        b, (squares,), *_ = np.linalg.lstsq(x, run.gap.values.ravel())
        t = b[1] / np.sqrt(squares / 9 * np.linalg.inv(x.T @ x)[1, 1])
        expected.append(abs(t) < stats.t.ppf(0.975, 9))
        declined.append(bool(fit_budget(run, "gap").attrs["declined"]))
    assert declined == expected
    assert 50 < sum(declined) < 60


def test_one_seed_gives_no_interval():
    fit = synthetic(1, noise=0.01).drift.fit_budget("gap")
    assert fit.alpha == pytest.approx(ALPHA, rel=0.1)
    assert np.isnan([fit.alpha_low, fit.alpha_high, fit.observed_low.max()]).all()


def test_unfinished_cells_are_reported_and_left_out():
    ds = synthetic()
    ds.status[-1] = 0
    ds.status[:-1, 0, 3, 2] = 2
    ds.status[0, 1, 1, 1] = 2
    ds["gap"] = ds.gap.where(ds.status == 1, 1e9)
    with pytest.warns(IncompleteWarning, match="36 pending and 12 failed"):
        fit = ds.drift.fit_budget("gap")
    np.testing.assert_allclose(fit.coefficients, least_squares(ds.where(ds.status == 1))[0])
    assert (fit.seeds[0, 3, 2], fit.seeds[1, 1, 1], fit.seeds[0, 0, 0]) == (0, 10, 11)
    expected = stats.ttest_1samp(ds.gap[1:-1, 1, 1, 1].values, 0).confidence_interval()
    assert fit.observed_high[1, 1, 1] == pytest.approx(expected.high)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda ds: ds, ["gapp"], 'no variable "gapp". Did you mean "gap"'),
        (lambda ds: ds.drop_vars("policy_rate"), ["gap"], 'no variable "policy_rate"'),
        (lambda ds: ds, ["gap", 200], "Choose from 100, 400, 1600"),
        (lambda ds: ds.sel(horizon=[100]), ["gap", 100], "two horizons"),
        (lambda ds: ds.assign(gap=ds.gap.expand_dims(step=2)), ["gap"], "along step"),
        (lambda ds: ds.assign(status=0 * ds.status), ["gap"], "no cell is done"),
        (lambda ds: ds.isel(seed=[]), ["gap"], "no cells"),
    ],
)
def test_bad_requests_are_named(change, arguments, message):
    with pytest.raises(InputError, match=message):
        change(synthetic()).drift.fit_budget(*arguments)


def test_layout_does_not_change_the_fit(monkeypatch):
    ds = synthetic(300)
    whole = fit_budget(ds, "gap", 1600)
    monkeypatch.setattr(seeds_module, "SLAB_CELLS", 2000)
    lazy = ds.transpose("horizon", "exo", "seed", "gamma").chunk(seed=70, exo=3)
    xr.testing.assert_allclose(fit_budget(lazy, "gap", 1600), whole)


@pytest.mark.parametrize("infinite", [False, True])
def test_a_grid_in_several_tiles_has_the_fit_of_the_whole(monkeypatch, infinite):
    ds = synthetic()
    # One seed has no cell at all, and another has none in the first tiles.
    ds.status[3] = ds.status[5, 0] = 0
    ds.gap[0, 2, 1, 1] += np.inf if infinite else 0
    whole = fit_budget(ds, "gap", 1600)
    monkeypatch.setattr(seeds_module, "REPLICATE_CELLS", 12 * 5)
    xr.testing.assert_allclose(found := fit_budget(ds, "gap", 1600), whole, rtol=1e-9)
    assert found.attrs == whole.attrs
    if not infinite:
        expected, _ = least_squares(ds.where(ds.status == 1), 1600)
        np.testing.assert_allclose(found.coefficients, expected)


def test_lazy_cells_are_not_loaded_at_once(monkeypatch):
    monkeypatch.setattr(seeds_module, "SLAB_CELLS", 2**16)
    values = da.random.default_rng(0).random((200_000, 10), chunks=(5000, 10))
    ds = xr.Dataset({"gap": (("seed", "gamma"), values)})
    tracemalloc.start()
    means = seed_means(ds, ["gap"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    np.testing.assert_allclose(means.values[0], values.mean(axis=0))


def test_the_jackknife_of_a_mean_is_students_interval():
    ds = synthetic()
    _, *ends = seed_means(ds, ["gap"]).estimate(lambda means: means.gap.mean())
    per_seed = ds.gap.mean(["horizon", "exo", "gamma"]).values
    np.testing.assert_allclose(ends, stats.ttest_1samp(per_seed, 0).confidence_interval())


def test_means_taken_by_the_user_keep_the_points_that_lost_a_seed():
    ds = synthetic()
    lost = (ds.seed == 0) & (ds.exo == 4)
    ds = ds.where(~lost).assign(status=ds.status.where(~lost, 2))
    b, _ = least_squares(ds)
    np.testing.assert_allclose(fit_budget(ds.mean("seed"), "gap").coefficients, b)


def test_seeds_stacked_with_another_axis_are_refused():
    with pytest.raises(InputError, match="Unstack"):
        fit_budget(synthetic().stack(cell=["seed", "gamma"]), "gap")


def test_a_variable_is_given_by_name():
    ds = synthetic()
    with pytest.raises(InputError, match="name as text, not as DataArray"):
        fit_budget(ds, ds["gap"])
