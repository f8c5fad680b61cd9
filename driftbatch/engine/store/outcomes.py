"""What became of cells: their counts by status, and the records of why some failed."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.store import seal
from driftbatch.engine.store.arrays import Index
from driftbatch.engine.store.manifest import DONE, FAILED, PENDING

LONGEST_CAUSE = 2000
LONGEST_SHOWN_CAUSE = 160


@dataclass(frozen=True)
class Counts:
    """Cells by their status."""

    done: int = 0
    failed: int = 0
    pending: int = 0

    @classmethod
    def of(cls, status: NDArray[np.int8]) -> "Counts":
        return cls(*(int(np.count_nonzero(status == state)) for state in (DONE, FAILED, PENDING)))

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.done + other.done, self.failed + other.failed, self.pending + other.pending
        )

    @property
    def total(self) -> int:
        return self.done + self.failed + self.pending


@dataclass(frozen=True)
class Failure:
    """A failed cell: its label on each axis, and the cause."""

    cell: dict[str, Any]
    cause: str

    def __str__(self) -> str:
        return self.shown(LONGEST_SHOWN_CAUSE)

    def shown(self, longest: int = LONGEST_CAUSE) -> str:
        """On one line, with the cause cut to this length."""
        labels = ", ".join(f"{name}={label!r}" for name, label in self.cell.items())
        if len(cause := " ".join(self.cause.split())) > longest:
            cause = f"{cause[: longest - 2]} …"
        return f"{labels or 'the only cell'}: {cause}"


def causes_key(chunk: Index) -> str:
    """The file that says why a chunk's cells failed."""
    return f"status/causes/{'.'.join(['c', *map(str, chunk)])}.json"


def causes_in(stored: bytes | None) -> dict[int, str]:
    """Causes by slot. They only explain, so a damaged record is no reason to stop."""
    record = seal.decode(stored) or {}
    return {slot: cause for cause, slots in record.get("causes", {}).items() for slot in slots}


def with_causes(new: dict[int, str], stored: bytes | None) -> bytes:
    slots = defaultdict(list)
    for slot, cause in sorted((causes_in(stored) | new).items()):  # Whichever worker came first.
        slots[cause].append(slot)
    return seal.encode({"causes": slots})
