"""Progress on stderr: a bar in a terminal or notebook, and an occasional line in a log."""

import sys
import time
from contextlib import ExitStack
from datetime import timedelta

LOG_EVERY = 10.0


class Progress(ExitStack):
    """Stages follow one another. A stage without a total only shows that it is alive.

    With `kept`, the bar stays on the screen when the work is over.
    """

    def __init__(self, shown: bool, *, kept: bool = False) -> None:
        super().__init__()
        self._logging, self._logged, self._bar = shown, time.monotonic(), None
        if shown:
            from rich.console import Console

            console = Console(stderr=True)
            if console.is_terminal or console.is_jupyter:
                from rich import progress

                self._bar = progress.Progress(
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    progress.TaskProgressColumn(),
                    progress.TextColumn("{task.fields[state]}", markup=False),
                    progress.TimeElapsedColumn(),
                    console=console,
                    transient=not kept,
                )
                self._logging = False
                self.enter_context(self._bar)

    def begin(self, stage: str, total: float | None = None, state: str = "") -> None:
        self._stage, self._total, self._rows = stage, total, 0
        self._started = time.monotonic()
        if self._bar:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._task = self._bar.add_task(stage, total=total, state=state)

    def show(self, done: float, state: str, *, last: bool = False) -> None:
        """`done` is in the units of the stage's total, and `state` says the same in words."""
        now = time.monotonic()
        if self._total and done:
            left = (now - self._started) * max(0.0, self._total / done - 1)
            state += f", {timedelta(seconds=round(left))} left"
        if self._bar:
            self._bar.update(self._task, completed=done, state=state)
        elif self._logging and (now - self._logged >= LOG_EVERY or last):
            self._logged = now
            print(f"{self._stage}: {state}", file=sys.stderr, flush=True)

    def advance(self, rows: int) -> None:
        """Count rows, in a stage whose total is in rows."""
        if self._total and self._rows >= self._total:  # Another pass over the rows has begun.
            self.begin(self._stage, self._total)
        self._rows += rows
        of = f" of {self._total:,}" if self._total else ""
        self.show(self._rows, f"{self._rows:,}{of} rows")
