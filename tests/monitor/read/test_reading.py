"""Tables as people save them give the steps that plain NumPy and pandas give."""

import gzip
import io
from contextlib import ExitStack

import dask.array
import duckdb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

from driftbatch import InputError, measure
from driftbatch.monitor.options import Options
from driftbatch.monitor.read import read, sliced
from driftbatch.progress import Progress
from saved_tables import ROWS, assert_right, csv, steps

SWAP = str.maketrans(",.", ".,")


def spelled(frame, spell):
    return frame.assign(x=frame["x"].map(spell))


FORMS = {
    "clean": csv,
    "title lines": lambda f: "Readings\nSource: a, b\n\n" + csv(f),
    "semicolons": lambda f: csv(f, sep=";"),
    "tabs": lambda f: csv(f, sep="\t"),
    "CRLF and BOM": lambda f: "\ufeff" + csv(f, lineterminator="\r\n"),
    "mixed line ends": lambda f: csv(f).replace("\n", "\r\n", 99),
    "19580329": lambda f: csv(f, date_format="%Y%m%d"),
    "day first": lambda f: csv(f, date_format="%d.%m.%Y %H:%M"),
    "month first": lambda f: csv(f, date_format="%m/%d/%Y"),
    "newest first": lambda f: csv(f[::-1]),
    "shuffled": lambda f: csv(f.sample(frac=1, random_state=0)),
    "accounts": lambda f: csv(spelled(f, lambda x: f"${x}" if x > 0 else f"(${-x})")),
    "units": lambda f: csv(spelled(f, "{} µg/m³".format)),
    "padded titles": lambda f: "Readings,,\n,,\nRows,240,\n,,\n" + csv(f),
    "group names and units": lambda f: ",Site,\n" + csv(f).replace("\n", "\n,kg,\n", 1),
    "sep line": lambda f: "sep=;\n" + csv(f, sep=";"),
    "Markdown fence": lambda f: f"```csv\n{csv(f)}```\n",
    "totals and footer": lambda f: csv(f) + "Total,12345,\n,,\nSource: our own tests,,\n,,\n",
    "lines of spaces": lambda f: csv(f).replace("\n", "\n  \n", 20),
    "long footer": lambda f: csv(f) + "\n" + "Note: all figures are made up\n" * 20,
    "row names from R": lambda f: f.to_csv(index_label=False),
    "pandas index": lambda f: f.set_axis(3 * f.index).to_csv(),
    "UTF-16": lambda f: csv(f, sep="\t").encode("utf-16"),
    "Windows-1252": lambda f: csv(f).encode("cp1252"),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "thousands commas": lambda f: csv(spelled(f, "{:,}".format)),
    "thousands points": lambda f: csv(spelled(f, lambda x: f"{x:,}".translate(SWAP)), sep=";"),
    "month names": lambda f: csv(f, date_format="%B %d, %Y"),
    "twelve hours": lambda f: csv(f, date_format="%d-%b-%Y %I:%M %p"),
    "day numbers": lambda f: csv(f.assign(date=(f["date"] - pd.Timestamp("1899-12-30")).dt.days)),
    "labels in other cases": lambda f: csv(f).replace("New", "NEW", 30).replace("ch", "ch.", 5),
    "look-alike labels": lambda f: csv(f).replace("ü", "u\u0308", 9).replace("w Y", "w\xa0Y", 9),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_csv(form, frame, save):
    ds = measure(save(FORMS[form](frame)), time="date", window="40D")
    assert_right(ds, frame)
    assert ds.attrs["rows_dropped"] == {"Markdown fence": 1, "long footer": 20}.get(form, 0)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("São Paulo €", "cp1252"), ("Москва", "cp1251"), ("東京タワー", "cp932"), ("Łódź", "utf-8")],
)
def test_letters_far_down_a_file(word, encoding, save):
    text = "x,city\n" + "1.25,Oslo\n" * 30_000 + f"2.5,{word}\n" * 50
    with ExitStack() as files, Progress(False) as quiet:
        table = read(save(text.encode(encoding)), Options(), files, quiet)
        assert table.labels["city"] == ("Oslo", word)
        assert table.numbers("x").sum() == 1.25 * 30_000 + 2.5 * 50


def test_a_workbook(frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="openpyxl") as book:
        frame[:1].to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Data", index=False, startrow=2)
    assert_right(ds := measure(tmp_path / "a.xlsx", window="40D"), frame)
    assert '"Data"' in ds.attrs["notes"][-1]


def test_short_years_and_a_time_of_day_in_its_own_column(frame, save):
    frame["date"] = pd.date_range("2021-03-12", periods=ROWS, freq="36min", unit="us")
    apart = frame.assign(date=frame["date"].dt.strftime("%m/%d/%y"), hour=frame["date"].dt.time)
    for given in save(csv(apart)), apart, apart.assign(date=frame["date"].dt.normalize()):
        for time in (None, "hour"):
            ds = measure(given, time=time, window="4h")
            np.testing.assert_array_equal(ds["rows"][:, 0], frame.resample("4h", on="date").size())


def test_what_tools_leave_beside_the_data(frame, save, tmp_path):
    (tmp_path / "set/_temporary").mkdir(parents=True)
    for name in ("a.parquet", "_temporary/a.parquet"):
        frame.set_axis(frame.index**2).to_parquet(tmp_path / "set" / name)
    save(b"\0\5", "set/._a.parquet")
    assert_right(measure(tmp_path / "set", window="40D"), frame)
    lines = frame.to_json(orient="records", lines=True, date_format="iso")
    assert_right(
        measure(save(lines[::-1].replace('"x"', '"X"', 99)[::-1], "a.jsonl"), window="40D"), frame
    )


def test_errors_are_missing_and_a_placeholder_is_named(frame, save):
    cells = pd.DataFrame({"few": ["1", "2", "#DIV/0!", "2"] * 60, "x": frame["x"].abs()})
    cells.loc[::10, "x"] = -999
    ds = measure(save(csv(cells)), window=40)
    assert ds.attrs["missing"] == {"few": 60, "x": 0}
    assert ds.attrs["remarks"]["x"].startswith("-999 in 24 rows looks like a placeholder")


@pytest.mark.parametrize("row", [0, 1])
def test_a_word_among_the_first_numbers_is_no_header(row, frame, save):
    cells = frame[["x", "city"]].astype(object)
    cells.loc[row, "x"] = "ERR"
    ds = measure(save(csv(cells)), window=40)
    assert (ds.attrs["rows_read"], ds.attrs["missing"]) == (ROWS, {"x": 1, "city": 0})


def test_a_short_year_that_may_come_first(frame, save):
    frame["date"] += pd.Timedelta(days=365 * 62)
    with pytest.raises(InputError, match="year first or last"):
        measure(save(csv(frame, date_format="%y-%m-%d")), window="40D")


def test_no_header(frame, save):
    ds = measure(save(csv(frame, header=False)), window="40D")
    assert_right(ds, frame, ["column1", "column2"])
    assert "No header" in ds.attrs["notes"][0]


def test_options_settle_a_layout(frame, save):
    padded = save("A,long,title\n,,\n" + csv(frame))
    assert_right(measure(padded, time="date", window="40D", skip_lines=2), frame)
    years = save(csv(frame[["x"]], header=["2020"]))
    assert "--header" in measure(years, window=40).attrs["notes"][0]
    assert measure(years, window=40, header=True).attrs["rows_read"] == ROWS
    words = save(csv(frame[["city"]], header=False))
    assert measure(words, window=40, header=False).attrs["rows_read"] == ROWS
    assert_right(measure(save(csv(frame, sep="~")), window="40D", delimiter="~"), frame)


def test_other_formats_and_globs(frame, save, tmp_path):
    duckdb.from_df(frame).to_parquet(str(tmp_path / "a[1].parquet"))
    lines = frame.to_json(orient="records", lines=True, date_format="iso")
    for i in range(12):
        part = frame[20 * i : 20 * i + 20]
        save(csv(part[part.columns[::-1]] if i else part, sep=",;"[i % 2]), f"part-{i}.csv")
    data = frame.set_index("date").to_xarray()
    data.assign(city=data["city"].astype(object)).to_zarr(tmp_path / "a.zarr", zarr_format=2)
    duckdb.from_df(frame).to_csv(str(tmp_path / "a.csv.zst"))
    packed = save(gzip.compress(csv(frame, sep="\t").encode()), "a.tsv.gz")
    for path in (
        "a[1].parquet",
        save(lines, "a.jsonl"),
        packed,
        "part-*.csv",
        "a.zarr",
        "a.csv.zst",
    ):
        ds = measure(tmp_path / path, time="date", window="40D")
        assert_right(ds.sel(column=["x", "city"]), frame)
    ds = measure(tmp_path / "part-*.csv", window=40, columns="x")  # part-2 comes before part-10.
    np.testing.assert_allclose(ds["step"][:, 0], steps(frame["x"], np.arange(ROWS) // 40))


def test_objects_in_memory(frame):
    indexed = frame.set_index("date")
    text = pd.read_csv(io.StringIO(csv(frame)), dtype=str, keep_default_na=False)
    eastern = frame.assign(date=frame["date"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    typed = frame.astype({"x": "Float64", "city": "category"})
    before = frame.copy()
    for data in (frame, indexed, indexed.to_period("D"), indexed.to_xarray(), eastern, typed):
        assert_right(measure(data, window="40D"), frame)
    for data in (text, frame.to_dict("list"), frame.to_records(index=False)):
        assert_right(measure(data, time="date", window="40D"), frame)
    pd.testing.assert_frame_equal(frame, before)


def test_arrays_and_further_dimensions():
    values = np.random.default_rng(1).normal(size=(300, 2))
    expected = np.transpose([steps(column, np.arange(300) // 50) for column in values.T])
    wide = xr.DataArray(values.T, {"site": ["a", "b"], "time": range(300)}, name="v")
    for data, names in ((values, ["0", "1"]), (wide, ["v[a]", "v[b]"])):
        ds = measure(data, window=50)
        assert list(ds["column"].values) == names
        np.testing.assert_array_equal(ds["window"], range(0, 300, 50))
        np.testing.assert_allclose(ds["step"], expected)
    bare = xr.DataArray(values.T, dims=["site", "k"])
    np.testing.assert_allclose(measure(bare, time="k", window=50)["step"], expected)
    lazy = dask.array.from_array(values[:, 0], 70)
    np.testing.assert_allclose(measure(lazy[lazy < 99], window=50)["step"][:, 0], expected[:, 0])
    masked = measure(np.ma.masked_greater(values[:, 0], 1), window=50)
    assert masked["rows"].sum() == (values[:, 0] <= 1).sum()


def test_large_arrays_are_read_a_slice_at_a_time(frame, tmp_path, monkeypatch):
    data = frame.sample(frac=1, random_state=0).set_index("date").to_xarray()
    data["city"] = data["city"].astype(object)
    data["wide"] = ("site", "date"), np.stack([data["x"].values, data["x"].values > 0])
    data["late"] = data["city"].where(np.arange(ROWS) >= 100, "")
    data["wait"] = data["x"].astype("timedelta64[s]")
    chunks = {name: {"chunks": (1, 50)[-data[name].ndim :]} for name in data}
    data.to_zarr(tmp_path / "a.zarr", encoding=chunks, consolidated=False)
    zarr.create_array(tmp_path / "b.zarr", data=data["wide"].values.T, chunks=(50, 1))
    array, whole = dask.array.from_zarr(tmp_path / "b.zarr"), measure(data, window="40D")
    cases = [(tmp_path / "a.zarr", "40D"), (data, "40D"), (tmp_path / "b.zarr", 40), (array, 40)]
    expected = [measure(given, window=window) for given, window in cases]
    assert_right(whole.sel(column=["x", "city"]), frame)
    assert list(expected[0]["column"]) == ["city", "late", "wait", "wide[0]", "wide[1]", "x"]
    sizes, load = [], sliced._plain
    monkeypatch.setattr(sliced, "SLICE_VALUES", 180)
    monkeypatch.setattr(sliced, "_plain", lambda column: sizes.append(len(column)) or load(column))
    for (given, window), same in zip(cases, expected, strict=True):
        sizes.clear()
        xr.testing.assert_identical(measure(given, window=window), same)
        assert max(sizes) <= 50
