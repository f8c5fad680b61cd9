"""One task of a Slurm array: compute its chunks, and requeue if it is told to stop."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from enum import IntEnum

import numpy as np

from driftbatch.cluster import scripts, slurm
from driftbatch.cluster.records import Assignment, Ledger, Sealed, job_name
from driftbatch.engine.run import plan
from driftbatch.engine.run.run import Watch
from driftbatch.engine.run.threads import Threads, available_cores
from driftbatch.engine.run.worker import Work, checked_store
from driftbatch.engine.store.files.base import Files
from driftbatch.engine.store.manifest import DONE
from driftbatch.engine.store.outcomes import Counts

#: Past this many restarts, a task requeues only after an attempt that stored something.
FREE_RESTARTS = 2
POLL_SECONDS = 0.1


class Ending(IntEnum):
    """How an attempt ended. It is also the exit status of a GPU's process."""

    FINISHED = 0
    BROKEN = 1
    STALLED = 3  #: Stopped by a signal, with nothing stored.
    INTERRUPTED = 4


def log(text: str) -> None:
    print(f"{time.strftime('%F %T')} driftbatch: {text}", file=sys.stderr, flush=True)


class ArrayTask:
    def __init__(
        self, sealed: Sealed, files: Files, array: str, index: int, warned: threading.Event
    ) -> None:
        self._request, self._digest, self._files = sealed.open(), sealed.digest, files
        self._array, self._index, self._warned = array, index, warned

    def run(self) -> int:
        """The whole life of the task. Returns its exit status."""
        if self._array not in Ledger.read(self._files).arrays:
            log("this submission has been cancelled.")
            return 0
        ending = self._on_each_gpu() if self._request.profile.gpus > 1 else self.compute()
        if ending in (Ending.FINISHED, Ending.BROKEN):
            self._cancel_stuck()
            return ending
        restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
        if ending == Ending.STALLED and restarts >= FREE_RESTARTS:
            log("no cell finished in time, so the task is not requeued. Raise the profile's time.")
            return 1
        # If Slurm is already ending the task, a requeue would undo someone's scancel.
        own = f"{self._array}_{self._index}"
        if any(t.id == own and t.state == "RUNNING" for t in slurm.queue(job_name(self._files))):
            log("requeueing.")
            slurm.requeue(own)
        return 0

    def _cancel_stuck(self) -> None:
        """Then the array can end, and the follow-up resubmits their chunks without delay."""
        with contextlib.suppress(OSError):  # The follow-up looks for them too.
            tasks = slurm.queue(job_name(self._files))
            slurm.cancel(task.id for task in tasks if task.job == self._array and task.stuck)

    def compute(self, gpu: int = 0) -> Ending:
        """Compute the task's chunks, or one GPU's share of them."""
        job, profile, device = self._request.job, self._request.profile, self._request.device
        store = checked_store(self._files, job.experiment)
        assignment = Assignment.read(self._files, self._array)
        job = job.with_seeds(assignment.seeds) if assignment.seeds else job
        own = set(assignment.tasks[self._index][gpu :: profile.gpus or 1])
        not_own = np.full(int(np.prod(store.manifest.status.chunks)), DONE, np.int8)
        todo = plan.plan(
            job, store.manifest, lambda c: store.status(c) if c in own else not_own, device=device
        )
        executor = Threads(1 if profile.gpus else available_cores())
        executor.check_device(device)
        if not todo.cells:
            return Ending.FINISHED
        blocks = plan.blocks(todo, store.manifest, executor.workers, whole_chunks=False)
        # A task that gives up only stops. The follow-up sees all the tasks' cells, and decides.
        watch = Watch(Counts() if assignment.untried else Counts(done=1))
        work = Work(job.experiment, job.grid.fixed, device=device)
        log(f"computing {todo.cells:,} cells on {executor.workers} threads.")

        pool = ThreadPoolExecutor(1)
        running = pool.submit(executor.execute, work, store, blocks, watch.report, watch.stop)
        while not (running.done() or self._warned.is_set()):
            wait([running], POLL_SECONDS)
        watch.stop.set()
        # Threads store the batch in hand. One that cannot must not cost the task its requeue.
        if wait([running], 0.75 * scripts.warning_seconds(profile)).done:
            running.result()
        stored = watch.total.done + watch.total.failed
        log(f"{watch.total.done:,} done, {watch.total.failed:,} failed, of {todo.cells:,} cells.")
        if stored == todo.cells or watch.gave_up or not self._warned.is_set():
            return Ending.FINISHED
        return Ending.INTERRUPTED if stored else Ending.STALLED

    def _on_each_gpu(self) -> Ending:
        """One process for each GPU, which sees only its own."""
        count, listed = self._request.profile.gpus, os.environ.get("CUDA_VISIBLE_DEVICES")
        visible = listed.split(",") if listed else list(map(str, range(count)))
        if len(visible) < count:
            log(f"the profile has {count} GPUs, but CUDA_VISIBLE_DEVICES is {listed}.")
            return Ending.BROKEN
        command = [sys.executable, "-P", "-m", __package__, "compute", self._files.location]
        children = [
            subprocess.Popen(
                [*command, self._digest, str(gpu)],
                env={**os.environ, "CUDA_VISIBLE_DEVICES": visible[gpu]},
            )
            for gpu in range(count)
        ]
        for child in children:
            while child.poll() is None and not self._warned.is_set():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(POLL_SECONDS)
        for child in children:
            child.terminate()
        codes = [child.wait() for child in children]
        return max(Ending(code) if code in list(Ending) else Ending.BROKEN for code in codes)
