"""A wrong estimate of cost does not hold finished cells back, and a right one costs little."""

import time

import numpy as np
import pytest

from driftbatch.engine.run.threads import Threads
from driftbatch.engine.run.worker import Batch
from toy import Toy, assert_right, open_toy, run_toy


@pytest.fixture
def timed(monkeypatch):
    """A toy whose cells move a clock of their own, with its calls and the times of its writes."""

    class Timed(Toy):
        now, pause, calls, writes = 0.0, 0.0, [], [0.0]

        def compute(self, cells):
            self.now += self.pause * len(cells)
            self.calls.append(cells)
            return super().compute(cells)

    def write(batch, store, write=Batch.write):
        toy.writes.append(toy.now)
        return write(batch, store)

    toy, real = Timed(), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() + toy.now)
    monkeypatch.setattr(Batch, "write", write)
    return toy


def test_cells_that_take_far_longer_than_estimated(timed, tmp_path):
    timed.pause, grid = 0.5, {"horizon": [3, 9], "seed": range(150)}
    run_toy(tmp_path, grid, toy=timed, executor=Threads(1), record_every=2)
    assert np.diff(timed.writes).max() <= 12.5
    assert_right(open_toy(tmp_path))


@pytest.mark.parametrize(("seconds", "calls"), [(1e-4, [8, 248]), (1e-6, [256])])
def test_quick_cells_go_in_a_few_calls_that_fill_their_lanes(timed, tmp_path, seconds, calls):
    timed.lanes, grid = 8, {"x": range(5), "seed": range(256)}
    run_toy(tmp_path, grid, toy=timed, executor=Threads(1), seconds=seconds)
    assert [len(set(cells.column("seed"))) for cells in timed.calls] == calls
    assert_right(open_toy(tmp_path))
