"""Keeping a job's missing cells in Slurm's queue.

`submit` and the follow-up job take the same step: see which chunks have pending cells and no live
task, queue an array for those, and queue a follow-up behind it. Jobs are queued on hold, entered in
the ledger, and only then released. Of two steps at once, one finds that the ledger has changed,
withdraws its jobs and looks again. A task that Slurm has held after a fault is not live.
"""

import random
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from driftbatch.cluster import slurm
from driftbatch.cluster.holding import Held, Order
from driftbatch.cluster.records import Assignment, FollowUp, Ledger, Request, Sealed, job_name
from driftbatch.engine.job.job import Job
from driftbatch.engine.run import plan, rounds, run
from driftbatch.engine.store import root
from driftbatch.engine.store.arrays import Array
from driftbatch.engine.store.files.base import Files
from driftbatch.engine.store.manifest import FAILED, PENDING, Manifest
from driftbatch.engine.store.outcomes import Counts
from driftbatch.engine.store.store import Store
from driftbatch.errors import InputError

MAX_ATTEMPTS = 3
NO_PROGRESS = (
    f"{MAX_ATTEMPTS} submissions in a row finished no cell. See the logs; a cell may need more "
    "time or memory than the profile gives, or a node may fail to start jobs."
)
NO_FOLLOW_UP = (
    "The site's limit on queued jobs left no room for a follow-up. Submit again to resume."
)


@dataclass(frozen=True)
class Submission:
    """What one step found and did."""

    before: Counts
    cells: int  #: To compute, whether by the new array or by tasks that were already queued.
    tasks: int = 0  #: In the new array.
    already_queued: int = 0  #: The store's tasks that were waiting or running.
    array: str | None = None
    follow_up: str | None = None
    script: str | None = None
    note: str | None = None


def submit(
    request: Request, files: Files, *, retry_failed: bool = False, dry_run: bool = False
) -> Submission:
    """Queue what is missing of a job. A dry run only returns the script."""
    if request.profile.system != "slurm":
        raise InputError(
            f"submit needs Slurm, and the profile is for {request.profile.system}. "
            "Use `driftbatch run --cluster`."
        )
    run.check(request.job, files, request.device)
    if not dry_run:
        slurm.require()
        run.recover(request.job, files)
    step = partial(_Step, request, Sealed.of(request), files, retry_failed)
    if dry_run:
        return step().found
    while (submission := step().take()) is None:
        time.sleep(random.random())
    return submission


def follow_up(sealed: Sealed, files: Files, caller: str) -> Submission | None:
    """The same from the Slurm job `caller`. None if that has been cancelled or replaced."""
    request = sealed.open()
    root.opened(files)  # So that it never takes up, or creates, another store at this path.
    while True:
        step = _Step(request, sealed, files, retry_failed=False)
        entry = step.ledger.follow_ups.get(request.key)
        if entry is None or entry.job != caller:
            step.release(step.ledger.jobs)  # Its replacement's author may have died.
            return None
        if submission := step.take(entry):
            return submission


class _Step:
    """One look at the ledger, the queue and the store, in that order, and what follows from it."""

    def __init__(self, request: Request, sealed: Sealed, files: Files, retry_failed: bool) -> None:
        self.request, self.sealed, self.files = request, sealed, files
        self.retry_failed, self.name = retry_failed, job_name(files)
        self.ledger = Ledger.read(files)
        self.cluster = self.ledger.cluster if self.ledger.jobs else None
        self.queue = self._queue()
        choices = [self.cluster] if self.queue else request.profile.clusters
        self.limit = min(map(slurm.largest_array, {*choices} - {"all"} or {None}))
        working = any(task.state != "PENDING" and not task.stuck for task in self.queue)
        if working and not self.ledger.revision and not Ledger.read(files).revision:
            raise InputError(
                f"tasks of a store that was at {files.location} are still running. "
                "Run `driftbatch cancel` on that path first."
            )
        self.live = [t for t in self.queue if t.job in self.ledger.arrays and not t.stuck]
        self.arrays = sorted({task.job for task in self.live})
        self.job, self.manifest, todo, note = self._current_round()

        # A chunk that a live task holds is left to the follow-up, so that it has one writer.
        given = {job: Assignment.read(files, job).tasks for job in self.arrays}
        taken = {chunk for task in self.live for chunk in given[task.job][task.index]}
        free = [piece for piece in todo.pieces if piece.chunk not in taken]
        pinned = self.cluster if self.queue else None
        self.order = Order(
            request.profile, self.name, files.location, sealed.digest, free, self.arrays, pinned
        )
        self.tasks, script = self.order.array(self.limit)
        self.found = Submission(
            todo.before, todo.cells, len(self.tasks), len(self.live), script=script, note=note
        )

    def _queue(self) -> list[slurm.Task]:
        try:
            return slurm.queue(self.name, self.cluster) if slurm.installed() else []
        except slurm.SlurmError as error:
            if not self.cluster:
                raise
            raise slurm.SlurmError(
                f"{error} The store has jobs on cluster {self.cluster}. If they are gone for good, "
                "`driftbatch cancel` forgets them."
            ) from None

    def release(self, jobs: Iterable[str]) -> None:
        slurm.release(self.name, jobs, self.cluster)

    def _current_round(self) -> tuple[Job, Manifest, plan.Plan, str | None]:
        """The first round with cells to compute. Without precision, a job has only one."""
        job, device, retry = self.request.job, self.request.device, self.retry_failed
        while True:
            store = Store(self.files, root.intended(self.files, job))
            todo = plan.plan(
                job, store.manifest, store.survey().status, retry_failed=retry, device=device
            )
            if todo.cells or job.precision is None:
                return job, store.manifest, todo, None
            outcome = rounds.assess(job, store)
            if outcome.next is None:
                note = " ".join(outcome.shortfalls(job)) or (
                    f"With {len(job.grid.axes['seed']):,} seeds, the largest standard error is "
                    f"{outcome.standard_error:.3g}; the target is {job.precision.target:.3g}."
                )
                return job, store.manifest, todo, note
            job = outcome.next

    def take(self, caller: FollowUp | None = None) -> Submission | None:
        """Act on what was seen. None if it has turned out to be stale."""
        before, entry = self.found.before, self.ledger.follow_ups.get(self.request.key)
        finished = before.done + before.failed
        attempts = caller.attempts if caller and finished <= caller.finished else 0
        if not self.found.cells:
            return self._end(None) if caller else self.found
        if caller and not self.live:
            if caller.untried and before.failed >= run.HOPELESS_CELLS and not before.done:
                return self._end(run.GAVE_UP)
            if attempts >= MAX_ATTEMPTS:
                return self._end(NO_PROGRESS)
        own = [task for task in self.queue if entry and task.job == entry.job]
        followed = own and not any(task.stuck for task in own)
        if entry and followed and not (caller or self.tasks or self.retry_failed):
            self.release(self.ledger.jobs)
            return replace(self.found, follow_up=entry.job)
        looks = caller.looks + 1 if caller and not self.tasks else 0
        untried = caller.untried if caller and self.live else not finished
        successor = FollowUp("", finished, attempts + bool(self.tasks), untried, looks)
        return self._enqueue(successor, caller)

    def _enqueue(self, entry: FollowUp, caller: FollowUp | None) -> Submission | None:
        self._check_cluster()
        stuck = [task for task in self.queue if task.stuck]
        slurm.cancel((task.id for task in stuck), self.cluster)
        own = [t for t in self.queue if caller and t.job == caller.job and t not in stuck]
        spares = [task.id for task in own if task.state == "PENDING"]
        try:
            # Slurm comes first, so that a profile which it refuses leaves nothing behind.
            held = self.order.hold(self.limit, entry.looks, spares)
        except slurm.QueueFull as error:
            advice = "Check the profile against the site's limits, or wait for other jobs to end."
            if caller:
                return self._end(f"{error} {advice} Then submit again.")
            raise InputError(f"{error} {advice}") from None
        except slurm.SlurmError as error:
            raise InputError(f"{error} Check the profile against `sinfo`.") from None
        try:
            ready = self._prepare(held, not entry.finished)
        except BaseException:
            held.withdraw()
            raise
        successor = replace(entry, job=held.follow_up) if held.follow_up else None
        note = None if successor else NO_FOLLOW_UP
        if not (ready and self._commit(held, successor, note, watching=bool(caller and self.live))):
            held.withdraw()
            return None
        return replace(
            self.found,
            tasks=len(held.tasks),
            array=held.array,
            follow_up=held.follow_up,
            script=held.script,
            note=note or self.found.note,
        )

    def _check_cluster(self) -> None:
        """A job can wait only for jobs of its own cluster."""
        wanted = self.request.profile.clusters
        allowed = not wanted or self.cluster in wanted or (self.cluster and "all" in wanted)
        if not allowed and any(task.job in self.ledger.jobs for task in self.queue):
            where = f"cluster {self.cluster}" if self.cluster else "this machine's cluster"
            raise InputError(
                f"{self.files.location} has jobs on {where}. Run `driftbatch cancel` before you "
                f"submit to {' or '.join(wanted)}."
            )

    def _prepare(self, held: Held, untried: bool) -> bool:
        """Write all that the jobs will read. False if another run has moved the chunks since."""
        Path(self.request.profile.logs).mkdir(parents=True, exist_ok=True)
        manifest = root.prepare(self.files, self.job)
        if any(
            manifest.attributes()[a] != self.manifest.attributes()[a] for a in ("job", "layout")
        ):
            return False
        self.sealed.write(self.files)
        if held.array:
            seeds = len(self.job.grid.axes["seed"]) if self.job.precision else None
            Assignment(held.tasks, seeds, untried).write(self.files, held.array)
        if self.retry_failed:
            _forget_failures(self.job, Store(self.files, manifest))
        return True

    def _end(self, reason: str | None) -> Submission | None:
        if not self._commit(Held(self.cluster), None, reason, watching=bool(self.live)):
            return None
        return replace(self.found, tasks=0, script=None, note=reason or self.found.note)

    def _commit(
        self, held: Held, entry: FollowUp | None, stopped: str | None, *, watching: bool
    ) -> bool:
        arrays = sorted([*self.arrays, *filter(None, [held.array])])
        queued, key = {task.job for task in self.queue}, self.request.key
        others = {k: f for k, f in self.ledger.follow_ups.items() if k != key and f.job in queued}
        follow_ups = others | ({key: entry} if entry else {})
        logs = self.request.profile.logs
        ledger = Ledger(self.ledger.revision, arrays, follow_ups, stopped, logs, held.cluster)
        if not ledger.commit(self.files):
            return False
        # A follow-up that only keeps watch must not undo the user's `scontrol hold`.
        slurm.release(self.name, held.jobs if watching else ledger.jobs, held.cluster)
        # Replaced follow-ups, and the held jobs of a step that died or is now bound to lose.
        unlisted = (t for t in self.queue if t.job not in ledger.jobs and t.state == "PENDING")
        slurm.cancel({t.id for t in (*unlisted, *(t for t in self.queue if t.stuck))}, self.cluster)
        return True


def _forget_failures(job: Job, store: Store) -> None:
    """Make failed cells pending, so that each is retried once however often its task restarts."""
    if job.precision:  # Those of later rounds too.
        seeds = job.with_seeds(job.precision.cap).grid.axes["seed"]
        axes = {**job.grid.axes, "seed": seeds[np.isin(seeds, store.manifest.labels["seed"])]}
        job = replace(job, grid=replace(job.grid, axes=axes))
    states, survey = store.manifest.status, store.survey()
    for piece in plan.pieces(job, store.manifest):
        slots = piece.slots(store.manifest)
        if (survey.status(piece.chunk)[slots] == FAILED).any():
            store.files.update(states.key(piece.chunk), partial(_pending, states, slots))


def _pending(states: Array, slots: NDArray[np.intp], stored: bytes | None) -> bytes:
    status = states.decode(stored)
    status[slots[status[slots] == FAILED]] = PENDING
    return states.encode(status)
