"""The contract between a run and the machinery that carries out its blocks."""

import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from driftbatch.engine.run.plan import Block
from driftbatch.engine.run.worker import Tally, Work
from driftbatch.engine.store.store import Store


class Executor(Protocol):
    @property
    def workers(self) -> int:
        """How many blocks can run at once."""

    def check_device(self, device: str) -> str | None:
        """The workers' hardware, if that is already known. `InputError` if they lack the device."""

    def needs_whole_chunks(self, store: Store) -> bool:
        """Whether two of its workers must never write to one chunk."""

    def execute(
        self,
        work: Work,
        store: Store,
        blocks: Sequence[Block],
        report: Callable[[Tally], None],
        stop: threading.Event,
    ) -> None:
        """Compute and write the blocks, roughly in order, until they end or `stop` is set."""
