"""The report leads with what a study varies."""

import json

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure

import driftbatch
from driftbatch.analysis.drawing.curves import scale_x
from driftbatch.analysis.report import exhibits
from driftbatch.analysis.report.page import page
from driftbatch.analysis.report.study import Request, read_study
from driftbatch.cli import invoke
from driftbatch.engine.store.outcomes import Counts
from pages import Page

RATES = [0.001, 0.01, 0.1, 1.0]


@pytest.fixture
def drawn(monkeypatch):
    """The axes of each figure. Nothing is rendered, which is most of a page's cost."""
    axes = []

    def files(draw, size, draft):
        draw(figure := Figure(size))
        axes.append(figure.axes[0])
        return {"png": b"", "pdf": b""}

    monkeypatch.setattr(exhibits, "files", files)
    return axes


def axis(name, labels, values=None):
    return xr.DataArray(labels if values is None else values, {name: labels})


def store(seeds=6, **outputs):
    """Outputs on one grid, as a store of `closed_loop` has them."""
    ds = xr.Dataset(outputs)
    own = [dim for dim in ("step", "coordinate") if dim in ds.dims]
    grid = xr.broadcast(axis("seed", range(seeds)), *ds.drop_dims(own).values())[0]
    ds = ds.map(lambda output: output + 0 * grid).assign(status=xr.ones_like(grid, "int8"))
    job = json.dumps({"grid": {}, "params": {}})
    empty = {"notes": "[]", "packages": "{}", "hardware": "[]"}
    return ds.assign_attrs(empty, experiment="closed_loop", format_version=1, job=job)


def report(ds, **request):
    found = Page(page(ds, "run.zarr", Counts(ds.status.size), [], Request(**request)))
    found.assert_self_contained()
    return found


def risk(seeds=6):
    """Forgetting is best at 0.01, where it loses by 1. The other learner ignores the rate."""
    bowl = (np.log10(axis("forgetting", RATES)) + 2) ** 2 + 1
    noise = np.random.default_rng(0).normal(0, 0.01, (seeds, 2))
    reads = axis("learner", ["=kalman", "forgetting"], [0, 1])
    return 2 + reads * bowl + xr.DataArray(noise, dims=["seed", "learner"])


def test_learners_lead_and_constants_are_not_drawn(drawn):
    state = axis("coordinate", [0, 1]) * axis("step", [1, 2, 3])
    ds = store(
        empirical_risk=risk() + 5,
        excess_risk=risk(),
        exo_rate=0.1,
        policy_rate=0.01 * risk(),
        drift_penalty=risk(),
        path_rate=np.nan,
        path_rate_series=np.nan * axis("step", [1, 2, 3]),
        exo_rate_series=0 * axis("step", [1, 2, 3]),
        theta_series=state,
    )
    found = report(ds)
    assert found.text.index("Comparing learner by excess_risk") < found.text.index("Every output")
    assert "=kalman is better than forgetting" in found.text
    assert "NaN throughout: path_rate, path_rate_series." in found.text
    assert "α" not in found.text

    curves = drawn[0]
    stars = [line.get_xdata() for line in curves.lines if line.get_marker() == "*"]
    assert (curves.get_xscale(), np.concatenate(stars).tolist()) == ("log", [0.01])
    assert not [ax for ax in drawn if ax.get_ylabel().startswith(("exo_rate", "path_rate"))]
    assert "theta_series-against-step.pdf" in found.downloads

    row = found.table("comparison")[0]
    expected = ds.drift.compare("excess_risk", baseline="forgetting", tune="forgetting")
    assert (row["learner"], row["Best forgetting"]) == ("'=kalman", "")
    assert float(row["Minus forgetting high"]) == expected.difference_high[0]


def test_a_replay_has_a_difference_and_says_why_no_interval(drawn):
    loss = risk().isel(seed=0) + (np.log10(axis("learner.variance", [0.1, 1, 10])) - 1) ** 2
    found = report(store(2, excess_risk=np.nan, empirical_risk=loss))
    assert "Comparing learner by empirical_risk" in found.text
    assert "the best learner.variance lies at the edge" in found.text
    assert "no interval" in found.text
    assert [ax.get_xlabel() for ax in drawn[:2]] == ["forgetting", "learner.variance"]


def test_without_labels_each_world_gets_its_best_setting(drawn):
    reward = -((axis("depth", [1, 2, 3, 4, 5]) - axis("drift", [2, 4])) ** 2)
    ds = store(seconds=axis("drift", [2, 4]), reward=reward)
    rows = report(ds).table("best-settings")
    assert [(row["drift"], row["Best depth"]) for row in rows] == [("2", "2"), ("4", "4")]
    assert "is 0, at depth = 2." in report(ds.isel(drift=[0])).text
    assert "How reward varies" in report(ds, tune=[]).text


def test_a_factor_with_no_best_inside_is_not_tuned():
    ds = store(loss=axis("size", [1, 2, 3]) * axis("method", ["a", "b"], [1, 2]))
    study, _ = read_study(ds, Request())
    assert (study.over, study.tune) == ("method", [])


@pytest.mark.parametrize(
    ("labels", "scale"),
    [
        ([1, 2, 5, 10, 20, 50], "log"),
        ([0.001, 0.003, 0.01, 0.1], "log"),
        ([0, 0.01, 0.1, 1], "symlog"),
        (range(1, 30), "linear"),
        ([-1, 1, 10, 100], "linear"),
    ],
)
def test_geometric_grids_get_logarithmic_axes(labels, scale):
    scale_x(ax := Figure().subplots(), np.array(labels))
    assert ax.get_xscale() == scale


def test_options_overrule_what_the_report_takes(drawn, tmp_path, capsys):
    def cell(seed: int, kind: int, width: int):
        return {"a": seed, "b": kind * width + seed}

    grid = {"seed": range(4), "kind": [1, 2], "width": [1, 2, 3]}
    driftbatch.sweep(cell, grid, out=tmp_path / "run.zarr", workers=1)
    command = ["report", str(tmp_path / "run.zarr"), "--out", str(tmp_path / "run.html")]
    options = "--variable b --over kind --baseline 2 --tune width --better higher"
    assert invoke(command + options.split()) == 0
    row = Page((tmp_path / "run.html").read_text("utf-8")).table("comparison")[0]
    assert (row["Best width"], row["Minus 2"], row["Verdict"]) == ("3", "-3.0", "worse")
    for bad, message in (
        ("--over kin", '"kind"'),
        ("--baseline 2", "--over"),
        ("--better up", "lower"),
    ):
        assert invoke(command + bad.split()) == 2
        assert message in capsys.readouterr().err


def test_a_papers_factors_are_not_rivals():
    ds = store(gap=axis("family", ["a", "b"], [1, 2])).assign_attrs(experiment="geodesic_steps")
    assert not read_study(ds, Request(users_code=False))[0].is_contest


def test_configs_none_labels_words_and_ragged_arrays(drawn, tmp_path):
    def cell(seed: int, learner: str | None, rate: float, width: int):
        loss = seed + (rate - 2) ** 2 + width + (learner is None) * (1 + seed / 100)
        return {"loss": loss, "word": f"w{seed}", "count": width, "path": np.arange(1.0 + width)}

    configs = [{"rate": r, "width": w} for r, w in ((2.0, 1), (1.0, 2), (3.0, 3))]
    grid = {"seed": range(6), "learner": [None, "a"], "config": configs}
    ds = driftbatch.sweep(cell, grid, out=tmp_path / "run.zarr", workers=1)
    found = ds.drift.compare("loss", tune="config").sel(learner="a")
    assert (found.rate, found.width, found.difference) == (2, 1, pytest.approx(-1.02))
    assert "a is better than None" in report(ds, tune=["config"]).text
    assert "rate" in report(ds, over="config", tune=["learner"]).table("comparison")[0]
    assert (
        report(ds.isel(learner=[1]), tune=["config"]).table("best-settings")[0]["Best width"] == "1"
    )
