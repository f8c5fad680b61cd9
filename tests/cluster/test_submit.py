"""`submit`, `status` and `cancel` against a real Slurm."""

import json
import os
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import pytest
import xarray as xr

from driftbatch.cluster import slurm as commands
from driftbatch.cluster.profile import load_profile
from driftbatch.cluster.queue import look
from driftbatch.cluster.records import Assignment, Request
from driftbatch.cluster.submit import NO_PROGRESS, submit
from driftbatch.engine.job.job import resolve
from driftbatch.engine.run.run import GAVE_UP
from driftbatch.engine.store.files import locate
from driftbatch.engine.store.outcomes import Counts
from driftbatch.engine.store.store import Store
from driftbatch.errors import InputError
from paced import COSTLY, Paced, chunk_files
from slurm_cluster import wait_until
from toy import assert_right, open_toy, run_toy

AWKWARD = "a b'c\"$(touch hacked)`touch hacked`%j\r\n#SBATCH --x"


def counts(out="s"):
    return Store(locate(out)).counts()


def logs():
    return "".join(path.read_text() for path in Path("driftbatch-logs").glob("*.log"))


def assert_as_local(grid, **params):
    run_toy("local", grid, **{"seconds": COSTLY} | params)
    assert chunk_files(Path("s")) == chunk_files(Path("local"))
    xr.testing.assert_identical(open_toy("s"), open_toy("local"))


def test_the_command_gives_a_local_runs_bits_at_an_awkward_path(slurm, cli, profile_file):
    store, folder = Path(AWKWARD, "s\\.zarr"), Path(AWKWARD, "logs")
    line = f"submit job.toml --cluster {profile_file(cores=2, logs=str(folder))} --json --out"
    assert cli("run job.toml --out local")[0] == 0
    code, out, _ = cli(line, store)
    assert (code, json.loads(out)["cells"]) == (0, 10)
    slurm.wait_until_empty()
    assert chunk_files(store) == chunk_files(Path("local"))
    assert "10 cells on 2 threads" in (folder / f"{json.loads(out)['array']}_0.log").read_text()
    assert not list(Path().rglob("hacked"))

    assert json.loads(cli(line, store)[1]).items() >= {"cells": 0, "array": None}.items()
    assert not slurm.jobs()
    assert json.loads(cli(line, store, "--set", "seed.count=6", "--dry-run")[1])["cells"] == 2
    assert counts(store) == Counts(done=10)


def test_a_profile_that_slurm_refuses_leaves_nothing(slurm, cli, profile_file):
    code, _, err = cli(f"submit job.toml --out s --cluster {profile_file(partition='nope')}")
    assert (code, err.count("\n")) == (2, 1)
    assert "invalid partition" in err
    assert sorted(os.listdir()) == ["job.toml", "p.toml"]  # noqa: PTH208
    assert not slurm.jobs()


def test_submits_at_once_queue_one_array_and_cancel_spares_other_stores(
    slurm, cli, send, profile_file, tmp_path, monkeypatch
):
    closed, toy = {"partition": "closed"}, Paced(tmp_path)
    job = resolve(toy, {"seed": range(20)}, {"seconds": COSTLY})
    request = Request(job, load_profile(profile_file(**closed)), "cpu")
    # Each has looked at the empty queue before any of them adds to it.
    barrier, hold, arrived = threading.Barrier(3), commands.submit_held, set()

    def together(*arguments):
        if threading.get_ident() not in arrived:
            arrived.add(threading.get_ident())
            barrier.wait(60)
        return hold(*arguments)

    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(commands, "submit_held", together)
        made = list(pool.map(lambda _: submit(request, locate("s")), range(3)))
    (winner,) = (m for m in made if m.array)
    assert winner.tasks == 4  # The fixture's MaxArraySize.
    assert {task.split("_")[0] for task in slurm.jobs()} == {winner.array, winner.follow_up}

    Path("link").symlink_to("s")
    again = send(toy, {"seed": range(20)}, "link", profile=closed)
    assert (again.array, again.already_queued, again.follow_up) == (None, 4, winner.follow_up)
    assert f"array {winner.array}: 0 running, 4 waiting" in cli("status s")[1]
    more = send(toy, {"seed": range(24)}, profile=closed)
    assert sorted(chain(*Assignment.read(locate("s"), more.array).tasks)) == [(10,), (11,)]

    other = send(toy, {"seed": range(2)}, "other", profile=closed)
    assert len(json.loads(cli("cancel s --json")[1])["cancelled"]) == 4
    assert {task.split("_")[0] for task in slurm.jobs()} == {other.array, other.follow_up}
    assert "empty. Submit again" in cli("status s")[1]


def test_a_submit_that_dies_before_releasing_blocks_nothing(slurm, send, tmp_path, monkeypatch):
    toy, grid = Paced(tmp_path), {"seed": range(2)}
    with monkeypatch.context() as patch:
        patch.setattr(commands, "release", lambda *_: None)
        send(toy, grid)
    assert send(toy, grid).array is None
    slurm.wait_until_empty()
    assert toy.started() == [0, 1]


def test_cancel_keeps_what_is_in_hand_and_nothing_comes_back(slurm, cli, send, tmp_path):
    toy = Paced(tmp_path, pause=0.3)
    send(toy, {"seed": range(200)}, profile={"max_jobs": 1})
    wait_until(toy.trace)
    assert "cancelled jobs" in cli("cancel s")[1]
    assert not slurm.jobs()
    assert 0 < counts().done == len(toy.trace()) < 200


def test_a_deleted_stores_tasks_cannot_write_into_its_successor(slurm, cli, send, tmp_path):
    toy, grid = Paced(tmp_path, held=0), {"seed": range(2)}
    send(toy, grid)
    wait_until(toy.trace)
    shutil.rmtree("s")
    with pytest.raises(InputError, match="still running"):
        send(toy, grid, x=2)
    threading.Timer(0.5, toy.open).start()
    assert "cancelled jobs" in cli("cancel s")[1]
    assert cli("cancel never")[0] == 2
    assert not Path("s").exists()


def test_a_moved_stores_tasks_leave_a_new_one_alone(slurm, send, tmp_path):
    send(toy := Paced(tmp_path, held=0), {"seed": range(2)})
    wait_until(toy.trace)
    Path("s").rename("aside")
    run_toy("s", {"seed": [0]}, x=2, seconds=COSTLY)
    before = chunk_files(Path("s"))
    toy.open()
    slurm.wait_until_empty()
    assert "moved, deleted or replaced" in logs()
    assert chunk_files(Path("s")) == before


@pytest.mark.parametrize(("seed", "again"), [(1, True), (2, False)])
def test_a_killed_task_is_made_up_for(slurm, send, tmp_path, seed, again):
    """By the same command, or with nobody there by the follow-up."""
    chance, grid, profile = random.Random(seed), {"seed": range(24)}, {"max_jobs": 2}
    toy = Paced(tmp_path, pause=0.02, held=22)
    made = send(toy, grid, profile=profile, record_every=2)
    # The last chunk waits, so its task is still alive whenever the moment comes.
    index = next(
        i for i, t in enumerate(Assignment.read(locate("s"), made.array).tasks) if (11,) in t
    )
    chunks = Assignment.read(locate("s"), made.array).tasks[index]
    pid = wait_until(lambda: next((p for s, p, _ in toy.trace() if (s // 2,) in chunks), None))
    time.sleep(chance.uniform(0, 0.2))
    os.kill(pid, signal.SIGKILL)
    if again:
        wait_until(lambda: f"{made.array}_{index}" not in slurm.jobs())
        send(toy, grid, profile=profile, record_every=2)
    assert counts().pending
    toy.open()
    slurm.wait_until_empty()
    assert_as_local(grid, record_every=2)
    assert len(toy.trace()) <= 24 + 1  # Only the cell in hand is computed twice.


def test_the_warning_and_sigterm_store_the_batch_in_hand_and_requeue(slurm, send, tmp_path):
    toy, grid = Paced(tmp_path, pause=0.1, held=0), {"seed": range(12)}
    made = send(toy, grid, profile={"max_jobs": 2})
    wait_until(lambda: len(toy.trace()) == 2)
    slurm.call("scancel", "--batch", "--signal=USR1", f"{made.array}_0")
    slurm.call("scancel", "--batch", "--signal=TERM", f"{made.array}_1")
    time.sleep(1)
    toy.open()
    wait_until(lambda: logs().count("requeueing") == 2)
    assert 2 <= counts().done < 12
    slurm.wait_until_empty()
    assert_as_local(grid)
    assert toy.started() == list(range(12))
    assert "0 cells left, 0 new tasks" in logs()
    assert logs().count("cells left") == 1  # The tasks finished it, not a resubmission.


def test_rounds_of_precision_follow_each_other_even_if_a_follow_up_dies(slurm, send, tmp_path):
    grid = {"seed": {"standard_error": 1e-3, "output": "y", "count": 2, "max_count": 20}}
    kill_once = 'if [ "$SLURM_ARRAY_TASK_MAX$SLURM_ARRAY_TASK_ID" = 20 ]; then kill -9 $$; fi'
    profile = {"max_jobs": 1, "setup": [kill_once]}
    send(Paced(tmp_path), grid, profile=profile)
    slurm.wait_until_empty()
    assert counts() == Counts(done=20)
    assert_as_local(grid)
    assert "With 20 seeds" in send(Paced(tmp_path), grid, profile=profile).note


def test_a_hopeless_job_stops_early_and_failed_cells_can_be_retried(slurm, send, tmp_path):
    toy, grid, profile = Paced(tmp_path), {"seed": range(40)}, {"max_jobs": 1}
    send(toy, grid, profile=profile, x=-1)
    slurm.wait_until_empty()
    assert counts() == Counts(failed=16, pending=24)
    assert look(locate("s")).stopped == GAVE_UP

    class Mended(Paced):  # Local, so it reaches the tasks by value.
        def compute(self, cells):
            results = super().compute(cells)
            results.failures.clear()
            return results

    assert send(Mended(tmp_path), grid, profile=profile, x=-1, retry_failed=True).cells == 40
    slurm.wait_until_empty()
    assert_right(open_toy("s"), x=-1)


def test_other_code_is_refused_and_resubmission_ends(slurm, cli, send, tmp_path):
    toy = Paced(tmp_path)
    only_tasks = 'if [ "$SLURM_ARRAY_TASK_MAX" = 0 ]; then export PACED_VERSION=2; fi'
    send(toy, {"seed": range(2)}, profile={"setup": [only_tasks]})
    slurm.wait_until_empty()
    assert logs().count("has version 2 of toy, but the store has version 1") == 3
    assert not toy.trace()
    assert NO_PROGRESS in cli("status s")[1]


def test_submitting_again_queues_the_cells_that_were_lost(slurm, cli, send, tmp_path):
    grid = {"seed": range(4)}
    run_toy("s", grid, seconds=COSTLY)
    Path("s/y/c/1").unlink()
    assert send(Paced(tmp_path), grid, profile={"partition": "closed"}).cells == 2
    assert "cancelled jobs" in cli("cancel s")[1]
