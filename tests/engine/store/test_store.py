import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
import zarr

import driftbatch
from driftbatch import IncompleteWarning, InputError
from driftbatch.engine.job.job import resolve
from driftbatch.engine.run.devices import hardware
from driftbatch.engine.run.run import run
from driftbatch.engine.run.threads import Threads
from driftbatch.engine.store import root
from driftbatch.engine.store.dataset import open_dataset
from driftbatch.engine.store.files import locate
from driftbatch.engine.store.files.memory import MemoryFiles
from driftbatch.engine.store.store import Store
from toy import Toy, assert_right, open_toy, run_toy


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run.zarr"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_plain_xarray_and_zarr_read_a_store_without_warnings(out, tmp_path):
    run_toy(out, {"seed": range(20), "word": ["a", "né $x\n"], "horizon": [4, 10]}, record_every=2)
    ds = xr.open_zarr(out)
    assert_right(open_toy(out))
    assert ds.y.sel(word="né $x\n", seed=2, horizon=4) == (2 + 6) * 4
    xr.testing.assert_identical(ds, xr.open_zarr(out, consolidated=False))
    assert ds.status.dtype == np.int8
    assert ds.attrs["format_version"] == 1
    assert json.loads(ds.attrs["job"])["params"] == {"x": 1.0, "record_every": 2, "seconds": 1e-6}
    assert [type(codec).__name__ for codec in zarr.open_array(out / "y").compressors] == [
        "ZstdCodec",
        "Crc32cCodec",
    ]
    driftbatch.open(out).to_netcdf(tmp_path / "copy.nc", engine="scipy")


def test_a_new_store_names_its_processor_without_a_further_write(out, monkeypatch):
    monkeypatch.setattr(root, "amend", lambda *_: pytest.fail("the root was written again"))
    run_toy(out, {"seed": range(3)})
    assert json.loads(driftbatch.open(out).attrs["hardware"]) == [hardware("cpu")]


def test_another_processor_is_added_to_the_record(out, monkeypatch):
    run_toy(out, {"seed": range(3)})
    own = hardware("cpu")
    monkeypatch.setattr("driftbatch.engine.run.devices.hardware", lambda _: "other")
    run_toy(out, {"seed": range(4)})
    assert json.loads(driftbatch.open(out).attrs["hardware"]) == sorted([own, "other"])


def test_a_store_in_memory_has_no_spare_room_and_the_same_values(out):
    job = resolve(Toy(), {"seed": range(5), "x": [2, -1], "horizon": [9, 4]}, {"record_every": 2})
    for files in (memory := MemoryFiles(), locate(out)):
        run(job, files, Threads(2))
    assert Store(memory).manifest.status.chunks == (5, 2, 2)
    assert Store(locate(out)).manifest.status.chunks[0] > 5
    xr.testing.assert_identical(open_dataset(memory, lazy=False), open_toy(out))


def test_a_grid_with_no_axes(out):
    run_toy(out, {}, x=2.0)
    assert driftbatch.open(out).y.load().item() == 20


def test_running_again_computes_and_changes_nothing(out):
    run_toy(out, {"seed": range(5)})
    before, toy = snapshot(out), Toy()
    assert run_toy(out, {"seed": range(5)}, toy=toy).done == 5
    assert toy.computed == 0
    assert snapshot(out) == before


@pytest.mark.parametrize("seconds", [1e-6, 4.0, 100.0])
def test_extension_computes_only_the_new_cells(out, seconds):
    params = {"record_every": 3, "seconds": seconds}
    run_toy(out, {"seed": range(3), "x": [2, 0], "horizon": [10]}, **params)
    toy, grid = Toy(), {"horizon": [400, 2, 10], "x": [0.0, 1, 2.0], "seed": [7, 1, 0, 2]}
    summary = run_toy(out, grid, toy=toy, **params)
    assert toy.computed == summary.computed == 36 - 6
    assert xr.open_zarr(out).x.values.tolist() == [2, 0, 1]
    ds = driftbatch.open(out).load()
    assert ds.x.values.tolist() == [0, 1, 2]
    assert ds.step.values.tolist() == list(range(3, 401, 3))
    assert_right(ds)


def test_a_pilot_extends_to_many_seeds_in_few_chunks(out):
    run_toy(out, {"seed": range(12), "x": [1, 2]})
    run_toy(out, {"seed": range(100_000), "x": [1, 2]})
    assert len(list(Store(locate(out)).chunks())) == 25
    assert (out / "zarr.json").stat().st_size < 10_000
    assert_right(open_toy(out))


def test_a_job_computes_and_returns_only_its_own_cells(out):
    def sweep(grid, **params):
        return driftbatch.sweep("adversarial_recursion", grid, {"horizon": 5} | params, out=out)

    sweep({"eta": [0.1, 0.2], "r": [1]})
    ds = sweep({"r": [3, 2]}, eta=0.2)
    assert dict(ds.sizes) == {"r": 2}
    assert ds.eta == 0.2
    with pytest.warns(IncompleteWarning, match=r"2 of 6 cells are missing \(2 pending, 0 failed"):
        whole = driftbatch.open(out)
    assert whole.a.isnull().sum() == 2
    xr.testing.assert_equal(whole.sel(eta=0.2, r=[2, 3]), ds)


@pytest.mark.parametrize(
    ("grid", "params", "message"),
    [
        ({"seed": [0]}, {"x": 2}, "it has x = 1.0, but the job has x = 2.0"),
        ({"seed": [0]}, {"record_every": 2}, "it has no record_every, but the job has"),
    ],
)
def test_a_contradicting_job_is_refused(out, grid, params, message):
    run_toy(out, {"seed": [0]})
    before = snapshot(out)
    with pytest.raises(InputError, match=message):
        run_toy(out, grid, **params)
    assert snapshot(out) == before


def test_another_experiment_or_version_is_refused(out):
    run_toy(out, {"seed": [0]})
    newer = Toy()
    newer.version = 2
    with pytest.raises(InputError, match="version 1 of toy, and this is version 2"):
        run_toy(out, {"seed": [0, 1]}, toy=newer)
    with pytest.raises(InputError, match="it holds toy, not adversarial_recursion"):
        driftbatch.sweep("adversarial_recursion", out=out)


def test_a_later_format_is_refused(out):
    run_toy(out, {})
    root = out / "zarr.json"
    root.write_text(root.read_text().replace('"format_version": 1', '"format_version": 3'))
    with pytest.raises(InputError, match="Upgrade driftbatch"):
        driftbatch.open(out)


@pytest.mark.parametrize("content", ["file", "inside a file", "folder", "other zarr"])
def test_something_else_is_never_written_into(tmp_path, out, content):
    if content == "other zarr":
        zarr.create_group(out)
    elif content == "folder":
        out.mkdir()
        (out / "thesis.tex").write_text("text")
    else:
        out.write_text("text")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=r"holds something else|not a driftbatch store"):
        run_toy(out / "inner" if content == "inside a file" else out, {})
    assert snapshot(tmp_path) == before


def test_failed_cells_keep_their_cause_and_no_values(out):
    summary = run_toy(out, {"x": [1, -1], "word": ["a", "boom"]})
    assert (summary.done, summary.failed, summary.pending) == (1, 3, 0)
    assert [str(failure) for failure in Store(locate(out)).failures()] == [
        "x=1.0, word='boom': ZeroDivisionError: on purpose",
        "x=-1.0, word='a': x is negative",
        "x=-1.0, word='boom': ZeroDivisionError: on purpose",
    ]
    plain = xr.open_zarr(out)
    assert (plain.y.notnull() == (plain.status == 1)).all()
    with pytest.warns(IncompleteWarning, match="3 failed.*on purpose"):
        driftbatch.open(out)
    assert run_toy(out, {"x": [1, -1], "word": ["a", "boom"]}).computed == 0


class Crash(BaseException):
    pass


@pytest.mark.parametrize("extending", [False, True])
def test_a_crash_after_any_write_leaves_a_store_that_resumes(tmp_path, monkeypatch, extending):
    grid, params = {"seed": range(2), "horizon": [4, 300]}, {"record_every": 2, "seconds": 10}
    rename, left = os.replace, [np.inf]

    def mortal(*paths, **folders):
        if left[0] <= 0:
            raise Crash
        left[0] -= 1
        rename(*paths, **folders)

    monkeypatch.setattr(os, "replace", mortal)
    for writes in range(100):
        out = tmp_path / f"{writes}.zarr"
        if extending:
            run_toy(out, {"seed": [1], "horizon": [4]}, **params)
        left[0] = writes
        try:
            run_toy(out, grid, executor=Threads(1), **params)
            break
        except Crash:
            left[0] = np.inf
        if extending:  # A reader sees the old store or the new, never a mixture.
            seen = xr.open_zarr(out)
            assert seen.seed.values.tolist() in ([1], [1, 0])
            assert seen.y.sel(seed=1, horizon=4) == 8
        run_toy(out, grid, **params)
        assert_right(open_toy(out))
    assert 10 < writes < 99


def test_values_without_a_status_are_not_shown(out):
    run_toy(out, {"seed": range(3)})
    (out / "status/c/0").unlink()
    with pytest.warns(IncompleteWarning):
        assert driftbatch.open(out).y.isnull().all()


def test_runs_that_create_and_extend_one_store_at_once(out):
    grids = [{"seed": range(i, i + 6), "horizon": [200 - 30 * i, 5]} for i in range(6)]
    with ThreadPoolExecutor(6) as pool:
        summaries = list(pool.map(lambda g: run_toy(out, g, record_every=1, seconds=0.1), grids))
    assert [summary.done for summary in summaries] == [12] * 6
    ds = open_toy(out)
    xr.testing.assert_equal(xr.open_zarr(out), xr.open_zarr(out, consolidated=False))
    for grid in grids:
        assert_right(ds.sel({name: list(labels) for name, labels in grid.items()}))


@pytest.mark.parametrize("order", ["driftbatch, xarray", "xarray, driftbatch"])
def test_the_accessor_exists_in_either_import_order(order):
    subprocess.run([sys.executable, "-c", f"import {order}; xarray.Dataset().drift"], check=True)
