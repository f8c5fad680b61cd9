"""A column's values, type and times are taken as plain NumPy and pandas take them."""

from contextlib import ExitStack

import duckdb
import numpy as np
import pandas as pd
import pytest

from driftbatch import InputError, measure
from driftbatch.monitor import source
from driftbatch.monitor.options import Options
from driftbatch.monitor.read import read, streamed
from driftbatch.progress import Progress
from saved_tables import ROWS, assert_right, csv, steps


@pytest.mark.parametrize("in_file", [False, True])
def test_missing_values_and_empty_or_short_windows(in_file, save):
    day = np.repeat([0, 1, 3, 4, 5, 6, 7], [40, 40, 40, 40, 3, 40, 40])
    x = np.random.default_rng(2).normal(size=len(day))
    x[day == 4], x[:2] = np.nan, [np.inf, np.nan]
    data = pd.DataFrame({"t": pd.to_datetime(day, unit="D"), "x": x, "none": np.nan})
    data.loc[[50, 51], "t"] = pd.NaT
    ds = measure(save(csv(data, na_rep="NA")) if in_file else data, time="t", window="1D")
    np.testing.assert_array_equal(ds["rows"][:, 0], [38, 38, 0, 40, 0, 3, 40, 40])
    assert np.isnan(ds["step"][[0, 2, 4], 0]).all()
    assert np.isfinite([*ds["step"][[1, 5, 7], 0], ds["rate"][0]]).all()
    assert (ds.attrs["rows_read"], ds.attrs["rows_dropped"]) == (243, 2)
    assert ds.attrs["missing"] == {"x": 42}
    assert ds.attrs["skipped"] == {"none": "every value is missing"}


@pytest.mark.parametrize("row", ["1958-04", "1958-04-01,1,a,b"])
@pytest.mark.parametrize("line", [100, ROWS + 1])
def test_a_malformed_row_is_dropped_and_counted(row, line, frame, save):
    lines = csv(frame).splitlines()
    lines.insert(line, row)
    ds = measure(save("\n".join(lines) + "\n"), time="date", window="40D")
    assert_right(ds, frame)
    assert (ds.attrs["rows_read"], ds.attrs["rows_dropped"]) == (ROWS + 1, 1)
    assert f"line {line + 1}" in ds.attrs["notes"][0]


def test_constants_and_labels_that_come_and_go(save):
    data = pd.DataFrame({"c": 0.1, "k": "a", "l": ["a"] * 40 + ["a", "b"] * 20 + ["c"] * 40})
    data["x"] = np.arange(120) / 7  # Most bins are empty in every window.
    ds = measure(save(csv(data)), window=40)
    assert (ds["step"].sel(column=["c", "k"])[1:] == 0).all()
    assert (ds["rate"].sel(column=["c", "k"]) == 0).all()
    np.testing.assert_allclose(ds["step"].sel(column="l")[1:], [np.pi / 2, np.pi])
    assert np.isfinite(ds["kl_step"][1:]).all()


@pytest.mark.parametrize("in_file", [False, True])
def test_types_are_chosen_shown_and_overridden(in_file, save):
    rng = np.random.default_rng(3)
    data = pd.DataFrame(
        {
            "stage": rng.choice(np.array(["WU", 1, 2, "CD"], object), ROWS),
            "rare": rng.choice([0.5, 1.5, 2.0], ROWS, p=[0.94, 0.03, 0.03]),
            "zip": rng.choice([f"{i:05}" for i in range(30)], ROWS),
            "dirty": ["ERR", "n/a", *rng.normal(size=ROWS - 2)],
            "flag": rng.random(ROWS) < 0.3,
            "row": np.arange(ROWS) + 7,
            "user_id": rng.integers(10**6, size=ROWS),
            "token": [f"t{i}" for i in range(ROWS)],
            "seen": pd.date_range("2020", periods=ROWS),
        }
    )
    given = save(csv(data)) if in_file else data
    ds = measure(given, window=40)
    labels = dict.fromkeys(["stage", "rare", "zip", "flag"], "label")
    assert ds.attrs["types"] == labels | {"dirty": "number"}
    assert list(ds.attrs["skipped"]) == ["row", "user_id", "token", "seen"]
    assert ds.attrs["missing"]["dirty"] == 2
    assert '"ERR"' in ds.attrs["remarks"]["dirty"]
    for name in labels:
        expected = steps(data[name].astype(str), np.arange(ROWS) // 40)
        np.testing.assert_allclose(ds["step"].sel(column=name), expected, atol=1e-12)
    types = {"rare": "number", "zip": "number", "row": "number", "user_id": "label"}
    ds = measure(given, window=40, types=types | {"flag": "skip"})
    assert ds.attrs["types"].items() >= types.items()
    assert ds.attrs["skipped"]["flag"] == "as asked"


def test_remarks_on_units_and_on_labels_that_look_alike():
    data = {"size": ["5 kg", "7 g"] * 20, "wait": ["1.5s", "n/a", "2s", "3s"] * 10}
    ds = measure(data | {"sky": ["rain"] * 39 + ["Rain."]}, window=20, types={"wait": "number"})
    assert ds.attrs["types"] == {"size": "label", "wait": "number", "sky": "label"}
    assert (ds.attrs["remarks"]["wait"], ds.attrs["missing"]["wait"]) == ('in "s"', 10)
    assert '"Rain." and "rain" count as one' in ds.attrs["remarks"]["sky"]


def test_text_after_duckdbs_sample(save):
    rows = [f"{i % 997 / 7},a" for i in range(30_000)] + ['ERR,"b,c"']
    ds = measure(save("x,l\n" + "\n".join(rows)), window=10_000)
    assert ds.attrs["missing"] == {"x": 1, "l": 0}
    assert ds.attrs["rows_dropped"] == 0


def test_day_and_month_ambiguous(save):
    data = pd.DataFrame({"d": ["01/02/2020"] * 30 + ["01/03/2020"] * 30, "x": np.arange(60) / 7})
    lines = save(data.to_json(orient="records", lines=True), "a.jsonl")
    for given in (save(csv(data)), lines, data):
        with pytest.raises(InputError, match=r'ambiguous: "01/02/2020".*date_format.*%m/%d/%Y'):
            measure(given, time="d", window="1D")
        for form, size, first in ("%d/%m/%Y", "1M", "2020-02-01"), ("%m/%d/%Y", "1D", "2020-01-02"):
            ds = measure(given, time="d", window=size, date_format=form)
            assert ds["window"][0] == np.datetime64(first)


def test_decimal_marks(frame, save):
    unclear = save("x,y\n" + "".join(f'"{1000 + 37 * i:,}",{i % 2}\n' for i in range(ROWS)))
    with pytest.raises(InputError, match=r'"x" holds "1,000".*decimal='):
        measure(unclear, window=40)
    for decimal, first in (".", 1000), (",", 1):
        with ExitStack() as files, Progress(False) as quiet:
            assert read(unclear, Options(decimal=decimal), files, quiet).numbers("x")[0] == first
    with pytest.raises(InputError, match="another decimal mark"):
        measure(save(csv(frame)), window=40, decimal=",")
    alone = save("x\n" + "".join(f"{x}\n".replace(".", ",") for x in frame["x"]))
    ds = measure(alone, window=40)
    np.testing.assert_allclose(ds["step"][:, 0], steps(frame["x"], np.arange(ROWS) // 40))


def test_mixed_offsets_sort_on_the_instant(frame, save):
    hours = np.random.default_rng(4).choice([-8, 0, 9], ROWS)
    local = frame["date"] + pd.to_timedelta(hours, "h")
    data = frame.assign(
        date=[f"{t.isoformat()}{h:+03}:00" for t, h in zip(local, hours, strict=True)]
    )
    for given in (save(csv(data)), data):
        assert_right(measure(given, time="date", window="40D"), frame)


def test_numbers_as_times(frame, save):
    data = frame.assign(date=frame["date"].astype("datetime64[ms]").astype("int64"))[::-1]
    for given in (save(csv(data)), data):
        with pytest.raises(InputError, match="unix_ms"):
            measure(given, time="date", window="40D")
        assert_right(measure(given, time="date", window="40D", date_format="unix_ms"), frame)
        ds = measure(given, time="date", window=40)
        np.testing.assert_allclose(ds["step"][:, 0], steps(frame["x"], np.arange(ROWS) // 40))


def test_repeated_times_keep_their_order_across_threads_and_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(streamed, "PIECE", 30_000)
    monkeypatch.setattr(streamed, "IN_MEMORY", 1000)
    monkeypatch.setattr(source, "BATCH_VALUES", 7001)
    rng, rows = np.random.default_rng(5), 300_000
    data = pd.DataFrame({"t": pd.to_datetime(rng.integers(3, size=rows), unit="D")})
    data["x"] = rng.normal(size=rows)
    duckdb.from_df(data).to_parquet(path := str(tmp_path / "a.parquet"), row_group_size=10_000)
    ordered = data.sort_values("t", kind="stable")
    for given in (path, data):
        ds = measure(given, time="t", window=3000)
        np.testing.assert_allclose(ds["step"][:, 0], steps(ordered["x"], np.arange(rows) // 3000))
        np.testing.assert_array_equal(ds["start_time"], ordered["t"][::3000])
        ds = measure(given, time="t", window="1D")
        np.testing.assert_allclose(ds["step"][:, 0], steps(data["x"], data["t"]))
