"""The benchmarks still run. What they measure is not judged here."""

import re
import subprocess
import sys
from pathlib import Path

import numba
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def table(script, *options):
    command = [sys.executable, BENCHMARKS / script, "--tiny", *options]
    text = subprocess.check_output(command, text=True)
    lines, machine = text.split("\n\n")
    assert f"numba {numba.__version__}" in machine
    header, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in lines.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_speed():
    rows = table("speed.py")
    assert len(rows) == 4
    assert all(re.fullmatch(r"[\d,.]+ [nµ]s", row["driftbatch"]) for row in rows)
    assert re.fullmatch(r"[\d,.]+×", rows[0]["Against the loop"])


def test_small():
    assert [row["CPU time"].endswith(" ms") for row in table("small.py")] == [True] * 3


def test_peak():
    assert [row["Type"] for row in table("peak.py")] == ["float64", "float32", "float64"]


def test_the_page_keeps_its_prose_and_replaces_its_tables(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- startup.py -->\n| Old |\n\n<sub>Old.</sub>\n\nProse.\n")
    subprocess.run([sys.executable, BENCHMARKS / "page.py", "--tiny", "--page", page], check=True)
    text = page.read_text(encoding="utf-8")
    assert "Old" not in text
    assert re.search(r"\n\| Recursion \|.*× \|\n\n<sub>.* core.*</sub>\n\nProse.\n$", text)


def test_analysis():
    (row,) = table("analysis.py")
    assert re.fullmatch(r"[1-9]\d* MiB", row["Peak resident memory"])


def test_functions():
    assert [row["Function"] for row in table("functions.py")][:2] == [
        "Trivial",
        "Trivial, with rng",
    ]


@pytest.mark.parametrize("name", ["jax", "field", "loop"])
def test_models(name):
    (row,) = table("models.py", "--table", name)
    assert re.fullmatch(r"[\d.,]+ [nµ]s", row["driftbatch"])


def test_reproduce():
    (row,) = table("reproduce.py")
    assert re.fullmatch(r"[1-9][\d,]* MiB", row["Peak resident memory"])
