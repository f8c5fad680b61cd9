"""The `config` axis, and `None` as a label."""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import driftbatch
from driftbatch import InputError
from driftbatch.cli import invoke
from driftbatch.engine.job.job import resolve
from driftbatch.engine.store.files import locate
from driftbatch.engine.store.verify import verify
from toy import Toy, assert_right, open_toy, run_toy

MINE = """
def f(seed, rate=0.5, depth=None, penalty: str | None = "l2", widths: list[int] = [1]):
    assert depth is None or type(depth) is int
    return {"y": seed + rate * (depth or 100) + (penalty is None) + 1000 * sum(widths)}

class Walk:
    def __init__(self, rate=0.5, cap=None):
        self.x, self.rate, self.cap = 0.0, rate, cap

    def step(self, t):
        self.x = self.x + self.rate if self.cap is None else min(self.x + self.rate, self.cap)
        return {"x": self.x}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(MINE)


def drawn(**table):
    return resolve(Toy(), {"config": table}, {}).grid.axes["config"]


def test_configs_extend_in_any_order_and_gain_keys():
    first = [{"x": 3, "horizon": 70}, {"x": 1}]
    assert run_toy("s", {"config": first, "seed": [0, 1]}, record_every=5).computed == 4
    more = [{"word": "bb", "horizon": 200}, *first[::-1]]
    assert run_toy("s", {"seed": [0, 1], "config": more}, record_every=5).computed == 2
    assert run_toy("s", {"seed": [1]}, x=3, horizon=70, record_every=5).computed == 0
    for ds in (open_toy("s"), xr.open_zarr("s").load()):
        assert ds.config.values.tolist() == [0, 1, 2]
        assert ds.coords["horizon"].values.tolist() == [70, 10, 200]
        assert ds.coords["word"].values.tolist() == ["a", "a", "bb"]
        assert_right(ds)
    assert not verify(locate("s")).damage


def test_sobol_points_are_balanced_and_a_larger_count_adds_to_them():
    spans = {"x": {"start": 1e-3, "stop": 1, "scale": "log"}, "horizon": {"start": 1, "stop": 8}}
    found = drawn(sobol=64, **spans)
    strata = np.floor((np.log10(found["x"]) + 3) / 3 * 64).astype(int)
    assert sorted(strata) == list(range(64))
    assert len({*zip(strata // 8, found["horizon"], strict=True)}) == 64
    assert found["horizon"].dtype.kind == "i"
    fewer = drawn(sobol=5, **dict(reversed(spans.items())))
    assert fewer[["x", "horizon"]].tolist() == found[:5].tolist()
    assert sorted(drawn(sobol=64, word=["a", "b"], x=2).tolist()) == [("a", 2), ("b", 2)]


def test_sobol_points_never_change():
    """Stores rely on it. These are 0 and ½, under each dimension's fixed shift."""
    found = drawn(sobol=2, x={"start": 0, "stop": 1}, seconds={"start": 0, "stop": 1})
    assert found.tolist() == [(0.867636512, 0.624715784), (0.367636512, 0.124715784)]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"config": [{"x": 1}, {"x": 1.0}]}, "repeats"),
        ({"config": [{"xx": 1}]}, 'unknown parameter "xx"'),
        ({"config": [{"x": 1}], "x": [1]}, "both config and grid"),
        ({"config": [{"x": 1}, {"horizon": 0}]}, "config 1: horizon = 0"),
        ({"config": [{"record_every": 1}]}, "cannot be an axis"),
        ({"config": [1]}, "must be a dict"),
        ({"config": [{}]}, "names no parameter"),
        ({"config": {"x": [1]}}, "sobol = COUNT"),
        ({"config": {"sobol": 10**9, "x": [1, 2]}}, "from 1 to"),
        ({"config": {"sobol": 4, "x": {"stop": 1, "scale": "log"}}}, "positive start"),
        ({"x": [None, 1]}, "x = None"),
    ],
)
def test_bad_grids(grid, message):
    with pytest.raises(InputError, match=message):
        resolve(Toy(), grid, {})


def test_an_experiment_can_try_just_the_combinations_that_exist():
    configs = [{"word": "a", "x": 1}, {"word": "b", "x": 2}, {"word": "b", "x": 3}]
    grid = resolve(Toy(), {"config": configs, "horizon": [5, 6], "seed": [7, 8]}, {}).grid
    cells = grid.by_parameter().combinations(["word", "horizon"])
    found = [(cell["word"], cell["x"], cell["horizon"], cell["seed"]) for cell in cells]
    assert found == [("a", 1, 5, 7), ("a", 1, 6, 7), ("b", 2, 5, 7), ("b", 2, 6, 7)]


def test_none_is_no_label_where_it_stands_for_another_value():
    with pytest.raises(InputError, match=r"None stands for 0\.0"):
        driftbatch.sweep("gaussian_feedback", {"exo_budget": [None, 1]})


def test_a_key_cannot_become_an_axis():
    run_toy("s", {"config": [{"x": 1}]})
    with pytest.raises(InputError, match="as a key of config, but the job has it as an axis"):
        run_toy("s", {"x": [1]})


@pytest.mark.parametrize("experiment", ["gaussian_feedback", "closed_loop"])
def test_shipped_experiments_give_the_bits_of_a_plain_job(experiment):
    configs = [{"gamma": 0.02, "horizon": 30}, {"gamma": 0.01, "horizon": 20}]
    ds = driftbatch.sweep(experiment, {"seed": range(2), "config": configs})
    for i, config in enumerate(configs):
        alone = driftbatch.sweep(experiment, {"seed": range(2)}, config)
        xr.testing.assert_equal(ds.isel(config=i, drop=True), alone)


@pytest.mark.slow
def test_qualified_names_as_toml_nests_them():
    config = {"learner": {"forgetting": 0.3}, "environment": {"variance": 2}}
    params = {"horizon": 20, "learner": "forgetting"}
    ds = driftbatch.sweep("closed_loop", {"config": [config]}, params)
    alone = driftbatch.sweep("closed_loop", {}, params | {"forgetting": 0.3, "variance": 2})
    assert ds["learner.forgetting"].values.tolist() == [0.3]
    xr.testing.assert_allclose(ds.isel(config=0, drop=True), alone)


@pytest.mark.slow
def test_a_job_file_with_none_and_lists(capsys):
    Path("job.toml").write_text(
        'experiment = "mine.py:f"\n[grid]\nseed = [0, 1]\npenalty = ["None", "l1"]\n'
        "config = [{ depth = 2 }, { depth = 3, widths = [2, 3] }]"
    )
    for more in ([], ["--set", "config=[{depth=None,rate=2}]"]):
        assert invoke(["run", "job.toml", "--out", "s", *more]) == 0
    assert "4 computed now" in capsys.readouterr().out.splitlines()[-1]
    ds = driftbatch.open("s")
    assert ds.penalty.values.tolist() == ["l1", None]
    assert ds.y.sel(seed=0, penalty=None).values.tolist() == [1002, 5002.5, 1201]
    for opened in (ds, xr.open_zarr("s")):
        np.testing.assert_equal(opened.depth.values, [2, 3, np.nan])
        assert opened.widths.values.tolist() == ["[1]", "[2, 3]", "[1]"]
    assert invoke(["verify", "s"]) == invoke(["report", "s", "--out", "page.html"]) == 0


@pytest.mark.slow
def test_none_joins_an_axis_of_whole_numbers_and_a_class_takes_it():
    driftbatch.sweep("mine.py:f", {"depth": [4]}, out="s", workers=1)
    ds = driftbatch.sweep("mine.py:f", {"depth": [None, 4, 2]}, out="s", workers=1)
    assert ds.y.values.tolist() == [1001, 1002, 1050]
    assert ds.y.sel(depth=None) == 1050
    configs = [{"rate": 1}, {"rate": 2, "cap": 5, "horizon": 4}]
    ds = driftbatch.sweep("mine.py:Walk", {"config": configs}, workers=1)
    assert ds.x_final.values.tolist() == [1000, 5]


@pytest.mark.parametrize("on_disk", [False, True])
def test_editing_a_results_labels_changes_no_later_run(tmp_path, on_disk):
    def swept(seeds):
        grid = {"seed": range(seeds), "config": [{"gamma": 0.01}, {"gamma": 0.02}]}
        out = tmp_path / "run.zarr" if on_disk else None
        return driftbatch.sweep("gaussian_feedback", grid, {"horizon": 20}, out).load()

    expected = (first := swept(2)).copy(deep=True)
    first["gamma"] *= 100
    xr.testing.assert_equal(swept(2), expected)
    xr.testing.assert_equal(swept(3).isel(seed=slice(2)), expected)
    if on_disk:
        assert xr.open_zarr(tmp_path / "run.zarr").gamma.values.tolist() == [0.01, 0.02]
