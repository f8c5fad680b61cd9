"""A table to read, and a place to save it."""

import numpy as np
import pandas as pd
import pytest

from saved_tables import ROWS


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "date": pd.date_range("1958-03-29", periods=ROWS, unit="us"),
            "x": (900 * rng.normal(size=ROWS) + 5 * np.arange(ROWS)).round(3),
            "city": rng.choice(["Zürich", "New York", "NA"], ROWS),
        }
    )


@pytest.fixture
def save(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save
