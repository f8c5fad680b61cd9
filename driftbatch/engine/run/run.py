"""One run of a job: create or extend its store, then compute what is missing."""

import itertools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from driftbatch.engine.job.job import Job
from driftbatch.engine.run import devices, plan, rounds
from driftbatch.engine.run.executor import Executor
from driftbatch.engine.run.recheck import recheck
from driftbatch.engine.run.worker import Tally, Work
from driftbatch.engine.store import moving, restore, root
from driftbatch.engine.store.behind import WriteBehind
from driftbatch.engine.store.files.base import ROOT, Files
from driftbatch.engine.store.manifest import FAILED
from driftbatch.engine.store.outcomes import Counts, Failure
from driftbatch.engine.store.store import Store
from driftbatch.progress import Progress

SHOWN_FAILURES = 5
HOPELESS_BATCHES, HOPELESS_CELLS = 4, 16
GAVE_UP = "The run stopped early, as its first blocks all failed. Run it again to go on regardless."


@dataclass(frozen=True)
class Summary:
    """The state of a job's cells after a run."""

    job: Job  #: With the seeds that it ended up with, if it asked for precision.
    done: int
    failed: int
    pending: int
    computed: int  #: By this run.
    failures: Sequence[Failure]  #: The first few.
    notes: Sequence[str]
    standard_error: float | None = None  #: The largest, if the job asked for precision.
    unmeasured: int = 0  #: Points of the grid that have no standard error, if it did.
    restored: int = 0  #: Cells that damage had cost, and that this run made pending.


class Watch:
    """Adds up finished work, and sets `stop` when the first blocks of a new job all fail."""

    def __init__(self, before: Counts, show: Callable[[Tally], None] | None = None) -> None:
        self.total, self.stop, self.gave_up = Tally(), threading.Event(), False
        # Running again after an early stop means that the user wants the rest regardless.
        self._untried, self._reports = not (before.done or before.failed), 0
        self._show, self._lock = show, threading.Lock()

    def report(self, tally: Tally) -> None:
        with self._lock:
            self.total, self._reports = self.total + tally, self._reports + 1
            enough = self._reports >= HOPELESS_BATCHES and self.total.failed >= HOPELESS_CELLS
            if self._untried and enough and not self.total.done:
                self.gave_up = True
                self.stop.set()
            if self._show:
                self._show(self.total)


def check(job: Job, files: Files, device: str = "cpu") -> None:
    """Raise `InputError` if the job could not run into this store. Writes nothing."""
    devices.check_supported(job.experiment, device)
    root.intended(files, _largest(job))
    recheck(job, files)


def recover(job: Job, files: Files) -> int:
    """Make pending the cells of the job's chunks whose values are lost, and count them.

    The store first gains any axes that it lacks, so that each of its cells is where the job looks.
    """
    if files.read(ROOT) is None:
        return 0
    restore.metadata(files)
    moving.add_axes(files, job)
    grown = root.intended(files, job := _largest(job))
    return restore.cells(files, grown, (piece.chunk for piece in plan.pieces(job, grown)))


def _largest(job: Job) -> Job:
    return job.with_seeds(job.precision.cap) if job.precision else job


def announce(job: Job) -> None:
    for remark in job.experiment.remarks:
        print(f"driftbatch: {job.experiment.name} runs {remark}.", file=sys.stderr)


def run(
    job: Job,
    files: Files,
    executor: Executor,
    *,
    progress: bool = False,
    retry_failed: bool = False,
    device: str = "cpu",
) -> Summary:
    """Compute the job's pending cells, in rounds if it asks for precision."""
    check(job, files, device)
    hardware = executor.check_device(device)
    announce(job)
    restored = recover(job, files)
    work = Work(job.experiment, job.grid.fixed, retry_failed, device)
    return replace(_rounds(job, files, executor, work, hardware, progress), restored=restored)


def _rounds(
    job: Job, files: Files, executor: Executor, work: Work, hardware: str | None, progress: bool
) -> Summary:
    computed = 0
    while True:
        store = Store(files, root.prepare(files, job, hardware))
        watch = _round(job, store, executor, work, progress)
        computed += watch.total.done + watch.total.failed
        files.confirm()
        summary = summarise(job, store := Store(files), computed)
        if watch.gave_up and summary.pending:
            return replace(summary, notes=[*summary.notes, GAVE_UP])
        if job.precision is None or summary.pending:
            return summary
        outcome = rounds.assess(job, store)
        if outcome.next is None:
            return _with_precision(summary, outcome)
        job = outcome.next


def _round(job: Job, store: Store, executor: Executor, work: Work, progress: bool) -> Watch:
    todo = plan.plan(
        job,
        store.manifest,
        store.survey().status,
        retry_failed=work.retry_failed,
        device=work.device,
    )
    if not todo.cells:
        return Watch(todo.before)
    whole = executor.needs_whole_chunks(store)
    blocks = plan.blocks(todo, store.manifest, executor.workers, whole_chunks=whole)
    with Progress(progress, kept=True) as bar:
        # The bar follows estimated cost, not cells, so that the time left holds on uneven grids.
        bar.begin(job.experiment.name, todo.seconds, f"0 of {todo.cells:,} cells")
        watch = Watch(todo.before, partial(_show, bar, todo.cells))
        _execute(executor, work, store, blocks, watch)
    return watch


def _execute(
    executor: Executor, work: Work, store: Store, blocks: Sequence[plan.Block], watch: Watch
) -> None:
    with WriteBehind(store, min(executor.workers, len(blocks))) as writer:

        def report(tally: Tally) -> None:
            writer.once_stored(partial(watch.report, tally))

        try:
            executor.execute(
                work, writer if store.files.lasts else store, blocks, report, watch.stop
            )
        finally:
            watch.stop.set()


def _show(bar: Progress, cells: int, so_far: Tally) -> None:
    finished = so_far.done + so_far.failed
    failed = f", {so_far.failed:,} failed" if so_far.failed else ""
    bar.show(so_far.seconds, f"{finished:,} of {cells:,} cells{failed}", last=finished == cells)


def _with_precision(summary: Summary, outcome: rounds.Round) -> Summary:
    error = outcome.standard_error
    return replace(
        summary,
        notes=[*summary.notes, *outcome.shortfalls(summary.job)],
        standard_error=error if math.isfinite(error) and not outcome.unmeasured else None,
        unmeasured=outcome.unmeasured,
    )


def summarise(job: Job, store: Store, computed: int = 0) -> Summary:
    """Read the state of the job's cells from the store."""
    counts, failures, store = Counts(), list[Failure](), store.survey()
    for piece in plan.pieces(job, store.manifest):
        slots = piece.slots(store.manifest)
        status = store.status(piece.chunk)[slots]
        counts += Counts.of(status)
        found = store.failures_at(piece.chunk, slots[status == FAILED])
        failures += itertools.islice(found, SHOWN_FAILURES - len(failures))
    return Summary(
        job, counts.done, counts.failed, counts.pending, computed, failures, store.manifest.notes
    )
