"""A real Slurm with what real sites add: broken nodes, several clusters, limits and variables."""

import json
import os
import shutil
from itertools import chain
from pathlib import Path

import pytest

from driftbatch.cluster import holding, jobqueue
from driftbatch.cluster.profile import Profile, load_profile
from driftbatch.cluster.queue import look
from driftbatch.cluster.records import Assignment, Ledger, Sealed
from driftbatch.cluster.submit import follow_up
from driftbatch.engine.store.files import locate
from driftbatch.engine.store.outcomes import Counts
from driftbatch.engine.store.store import Store
from driftbatch.errors import InputError
from paced import COSTLY, Paced
from slurm_cluster import wait_until
from toy import run_toy

CLOSED = {"partition": "closed"}
HELD = "launch failed requeued held"

# Limits and other clusters need slurmdbd and a database server. These scripts stand before the
# real commands, and answer as Slurm 22.05 does when it has both.
LIMITED = """
count=$(($(echo "$script" | sed -n 's/^#SBATCH --array=0-\\([0-9]*\\).*/\\1/p') + 1))
if [ $((count + $(squeue --noheader --array --states=PD,R | wc -l))) -gt {limit} ]; then
    echo "sbatch: error: AssocMaxSubmitJobLimit" >&2
    echo "sbatch: error: Batch job submission failed: Job violates accounting/QOS policy" \\
        "(job submit limit, user's size and/or time limits)" >&2
    exit 1
fi
echo "$script" | {real} "$@"
"""
FAR_SBATCH = """
unset SBATCH_CLUSTERS
for word; do shift; case $word in --clusters=*) ;; *) set -- "$@" "$word"; esac; done
job=$(echo "$script" | grep -v '^#SBATCH -M' | {real} "$@") && echo "$job;far"
"""
FAR = """
[ "$1" = --clusters=far ] || exit 0  # This machine's own cluster has no jobs.
shift
case $0 in *squeue) echo "CLUSTER: far"; esac
exec {real} "$@"
"""


@pytest.fixture
def site(slurm, monkeypatch, tmp_path):
    def wrap(program, body, **values):
        (tmp_path / "bin").mkdir(exist_ok=True)
        body = body.format(real=shutil.which(program, path=search), **values)
        (path := tmp_path / "bin" / program).write_text(f"#!/bin/sh\nscript=$(cat)\n{body}")
        path.chmod(0o700)

    search = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    return wrap


def column(slurm, code, *options):
    return slurm.call("squeue", "--noheader", "--array", f"--format={code}", *options).splitlines()


@pytest.mark.slow
def test_a_task_that_fails_to_launch_is_replaced_with_nobody_there(slurm, cli, send, tmp_path):
    slurm.fail_a_launch()
    made = send(toy := Paced(tmp_path), {"seed": range(2)})
    wait_until(lambda: HELD in column(slurm, "%r"))
    slurm.mend()
    assert HELD in cli("status s")[1]
    # One spare waits only for the clock, which is put forward.
    assert column(slurm, "%E", f"--jobs={made.follow_up}").count("(null)") == 1
    slurm.call("scontrol", "update", f"JobId={made.follow_up}_2", "StartTime=now")
    slurm.wait_until_empty()
    assert toy.started() == [0, 1]


def test_a_look_at_a_healthy_queue_changes_nothing_and_comes_back_later(slurm, send, tmp_path):
    made = send(Paced(tmp_path), {"seed": range(2)}, profile=CLOSED)
    slurm.call("scontrol", "uhold", made.array)
    (pickled,) = Path("s/status/slurm").glob("*.pickle")
    caller = made.follow_up
    for looks in range(1, 4):
        found = follow_up(Sealed.read(locate("s"), pickled.stem), locate("s"), caller)
        (entry,) = Ledger.read(locate("s")).follow_ups.values()
        assert (found.array, entry.looks, entry.job) == (None, looks, found.follow_up)
        caller = found.follow_up
    assert column(slurm, "%r", f"--jobs={made.array}") == ["JobHeldUser"]
    assert len(slurm.jobs()) == 1 + 3


def test_submitting_again_replaces_only_the_stuck_task(slurm, send, tmp_path):
    toy, grid = Paced(tmp_path), {"seed": range(4)}
    profile = {"setup": "exec sleep 300"}
    first = send(toy, grid, profile=profile)
    wait_until(lambda: len(slurm.jobs("--states=RUNNING")) == 2)
    slurm.call("scontrol", "requeuehold", f"{first.array}_1")
    wait_until(lambda: f"{first.array}_1" in slurm.jobs("--states=PENDING"))
    again = send(toy, grid, profile=CLOSED)
    given, taken = (Assignment.read(locate("s"), made.array).tasks for made in (first, again))
    assert taken == given[1:]
    assert [task for task in slurm.jobs() if task.startswith(f"{first.array}_")] == [
        f"{first.array}_0"
    ]


@pytest.mark.slow
def test_a_worker_that_fails_to_launch_ends_the_run(slurm, profile_file, monkeypatch):
    monkeypatch.setattr(jobqueue, "LOOK_SECONDS", 0.5)
    slurm.fail_a_launch()
    with (
        jobqueue.JobQueue(load_profile(profile_file(max_jobs=1))) as queue,
        pytest.raises(ConnectionError, match="a worker ended before"),
    ):
        run_toy("s", {"seed": [0]}, executor=queue)
    slurm.mend()


@pytest.mark.parametrize("by", ["directive", "SBATCH_CLUSTERS", "SLURM_CLUSTERS"])
def test_status_and_cancel_ask_the_cluster_that_took_the_job(
    slurm, site, cli, send, tmp_path, monkeypatch, by
):
    site("sbatch", FAR_SBATCH)
    for program in ("squeue", "scancel", "scontrol"):
        site(program, FAR)
    toy, grid = Paced(tmp_path), {"seed": range(2)}
    with monkeypatch.context() as patch:
        if by != "directive":
            patch.setenv(by, "far")
        made = send(toy, grid, profile=CLOSED | {"directives": ["-M far"] * (by == "directive")})
    queue = look(locate("s"))
    assert (queue.cluster, [job.job for job in queue.jobs]) == ("far", [made.array, made.follow_up])
    assert not any(job.reason == "JobHeldUser" for job in queue.jobs)
    assert send(toy, grid, profile=CLOSED).array is None
    site("scontrol", "[ $1 = --clusters=far ] && shift; exec {real} $@")
    with pytest.raises(InputError, match="has jobs on cluster far"):
        send(toy, {"seed": range(4)}, profile=CLOSED | {"directives": ["--clusters near"]})
    assert json.loads(cli("cancel s --json")[1])["cancelled"] == [made.array, made.follow_up]


@pytest.mark.parametrize(("limit", "tasks", "follow_ups"), [(5, 3, 2), (2, 1, 1), (1, 1, 0)])
def test_the_array_shrinks_to_the_limit_on_queued_jobs(
    slurm, site, send, tmp_path, limit, tasks, follow_ups
):
    site("sbatch", LIMITED, limit=limit)
    made = send(Paced(tmp_path), {"seed": range(20)}, profile=CLOSED)
    assert (made.tasks, len(slurm.jobs())) == (tasks, tasks + follow_ups)
    assert len({*chain(*Assignment.read(locate("s"), made.array).tasks)}) == 10
    assert bool(made.note) == (not follow_ups)
    with pytest.raises(InputError, match="AssocMaxSubmitJobLimit"):
        send(Paced(tmp_path), {"seed": range(20)}, "other", profile=CLOSED)
    assert not Path("other").exists()


@pytest.mark.parametrize("tasks", [0, 1, 2, 17, 1000])
def test_sizes_come_close_to_any_limit(tasks):
    sizes = list(holding._sizes(tasks, 3, live=not tasks))
    assert len(sizes) < 40
    for limit in range(1, tasks + 4):
        assert next(sum(size) for size in sizes if sum(size) <= limit) >= 0.8 * min(limit, tasks)


@pytest.mark.slow
def test_workers_beyond_the_limit_are_done_without(slurm, site, profile_file, tmp_path):
    site("sbatch", LIMITED.replace("count=", "exec 9>lock; flock 9; count="), limit=1)
    profile = load_profile(profile_file(max_jobs=3, directives=["--mem-per-cpu=500M"]))
    with jobqueue.JobQueue(profile) as queue:
        run_toy("s", {"seed": range(16)}, toy=Paced(tmp_path), executor=queue, seconds=COSTLY)
        assert queue._turned_away
    assert Store(locate("s")).counts() == Counts(done=16)


@pytest.mark.parametrize(
    ("variables", "settings", "wanted"),
    [
        ({"CONSTRAINT": "fast", "JOB_NAME": "x", "TIMELIMIT": "5"}, {}, "fast 1G 1:00:00"),
        ({"CONSTRAINT": "fast"}, {"directives": ["-C slow"]}, "slow 1G 1:00:00"),
        ({"MEM_PER_CPU": "300"}, {}, "(null) 1G 1:00:00"),
        ({"MEM_PER_CPU": "300"}, {"memory": False}, "(null) 300M 1:00:00"),
        ({"MEM_PER_NODE": "300"}, {"directives": ["--mem-per-cpu=200M"]}, "(null) 200M 1:00:00"),
        ({}, {"memory": False}, "(null) 0 1:00:00"),
    ],
)
def test_the_sites_variables_apply_where_the_profile_is_silent(
    slurm, send, tmp_path, monkeypatch, variables, settings, wanted
):
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    made = send(Paced(tmp_path), {"seed": range(2)}, profile=CLOSED | settings)
    assert column(slurm, "%f %m %l", f"--jobs={made.array}") == [wanted]
    assert len(look(locate("s")).jobs) == 2


@pytest.mark.parametrize("system", ["slurm", "pbs", "sge", "lsf"])
def test_a_workers_script_can_leave_memory_out(tmp_path, system):
    options = jobqueue.job_options(Profile(system=system, memory=False), tmp_path, "w", "127.0.0.1")
    header = jobqueue.job_class(system)("tcp://127.0.0.1:1", name="w", **options).job_header
    assert not any(word in header for word in ("mem", "-M"))
