"""Blocks on Dask's threads: no start-up, no ports, and the kernels release the GIL."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from driftbatch.engine.run.blas import serial_blas
from driftbatch.engine.run.devices import hardware
from driftbatch.engine.run.plan import Block
from driftbatch.engine.run.worker import Tally, Work, compute_block
from driftbatch.engine.store.store import Store


def available_cores() -> int:
    """The cores that this process may use: its affinity, cgroup and Slurm allocation."""
    from dask.system import cpu_count

    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cpu_count(), int(granted)) if granted else int(cpu_count())


class _Daemons(Executor):
    """A kernel cannot be interrupted, and Python would wait at exit for a thread pool's."""

    def __init__(self, workers: int) -> None:
        self._max_workers = workers  # Dask submits this many tasks at a time.

    def submit(self, task: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future: Future[Any] = Future()

        def run() -> None:
            try:
                future.set_result(task(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="driftbatch", daemon=True).start()
        return future


@dataclass(frozen=True)
class Threads:
    workers: int

    def check_device(self, device: str) -> str:
        return hardware(device)

    def needs_whole_chunks(self, store: Store) -> bool:
        return False

    def execute(
        self,
        work: Work,
        store: Store,
        blocks: Sequence[Block],
        report: Callable[[Tally], None],
        stop: threading.Event,
    ) -> None:
        import dask.threaded

        # Each task takes block after block. Dask would choose an order of its own, and a thread
        # for every block would leave freed memory in many of the allocator's arenas.
        queue, abandoned = iter(list(blocks)), threading.Event()

        def run_all() -> None:
            for block in queue:
                run_one(block)

        def run_one(block: Block) -> None:
            batches = compute_block(work, store, block, abandoned.is_set)
            with contextlib.closing(batches):
                while not (stop.is_set() or abandoned.is_set()) and (batch := next(batches, None)):
                    report(batch.write(store))

        graph = {("worker", i): (run_all,) for i in range(min(self.workers, len(blocks)))}
        try:
            # Here too, as threadpoolctl lets only the thread that set a limit change or lift it.
            with serial_blas():
                dask.threaded.get(graph, list(graph), pool=_Daemons(self.workers), chunksize=1)
        finally:  # After Ctrl-C in a notebook, or one thread's error, the others are still at work.
            abandoned.set()
