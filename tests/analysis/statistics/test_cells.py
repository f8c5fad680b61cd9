"""A store's own variables are read without Dask, and all others through it."""

import dask
import numpy as np
import pytest
import xarray as xr

import driftbatch
from driftbatch import StoreError
from driftbatch.analysis.statistics import pointwise, seeds
from driftbatch.analysis.statistics.means import means
from toy import run_toy

GRID = {"x": [-1.0, 1.0, 2.0, 5.0], "seed": range(7), "horizon": [3, 4, 8]}
pytestmark = pytest.mark.filterwarnings("ignore::driftbatch.IncompleteWarning")


@pytest.fixture
def store(tmp_path, monkeypatch):
    """It has many chunks, and is read in parts that cut across them."""
    run_toy(tmp_path, GRID, seconds=7.0, record_every=1)
    monkeypatch.setattr(seeds, "SLAB_CELLS", 10)
    monkeypatch.setattr(pointwise, "TILE_CELLS", 35)
    monkeypatch.setattr(pointwise, "FEWEST_POINTS", 1)
    return tmp_path


def expected(ds):
    return ((3 + ds.x) * ds.horizon).where(ds.x > 0)


def test_a_whole_store_needs_no_scheduler(store):
    ds = driftbatch.open(store)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("Dask was asked")):
        found = means(ds, ["y"])
    xr.testing.assert_allclose(found.y, expected(ds))
    assert found.attrs["failed_cells"] == 7 * 3


def test_a_variable_that_was_changed_is_read_as_it_is_now(store):
    ds = driftbatch.open(store)
    xr.testing.assert_allclose(means(ds.assign(y=2 * ds.y), ["y"]).y, 2 * expected(ds))
    turned = ds.isel(x=slice(None, None, -1)).transpose("horizon", ...)
    xr.testing.assert_allclose(means(turned, ["y"]).y, expected(turned).T)
    ds["y"][1] = 0
    np.testing.assert_array_equal(means(ds, ["y"]).y[1], 0)


def test_a_lost_chunk_raises_unless_its_values_were_kept(store):
    ds = driftbatch.open(store)
    kept = ds.persist()
    max(path for path in (store / "y/c").rglob("*") if path.is_file()).unlink()
    with pytest.raises(StoreError, match="missing"):
        means(ds, ["y"])
    xr.testing.assert_allclose(means(kept, ["y"]).y, expected(ds))
