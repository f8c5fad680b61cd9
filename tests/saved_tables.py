"""What the tests of reading expect of a table, from plain NumPy and pandas."""

import numpy as np
import pandas as pd

ROWS = 240


def steps(values, window):
    """The Fisher–Rao steps between the windows' shares of ten quantile bins, or of labels."""
    values = pd.Series(np.asarray(values))
    if values.dtype.kind == "f":
        values = pd.qcut(values, 10)
    roots = np.sqrt(pd.crosstab(np.asarray(window), values, normalize="index").to_numpy())
    return [np.nan, *4 * np.arcsin(np.linalg.norm(np.diff(roots, axis=0), axis=1) / 2)]


def assert_right(ds, frame, names=("x", "city")):
    assert list(ds["column"].values) == list(names)
    np.testing.assert_array_equal(ds["window"], frame["date"][::40])
    for name, column in zip(names, ("x", "city"), strict=True):
        expected = steps(frame[column], np.arange(ROWS) // 40)
        np.testing.assert_allclose(ds["step"].sel(column=name), expected, rtol=1e-10)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)
