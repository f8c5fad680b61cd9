"""The files of a store. The only way to change one is an atomic read-modify-write."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

ROOT = "zarr.json"
#: The root's attributes again, since nothing else could rebuild them.
COPY = "status/manifest.json"
#: Locks and unfinished files. Inside an array's folder, zarr does not look at them.
SCRATCH = "status/scratch"
RESUME = "Finished cells are safe; remove the cause and run the same command again."

#: From a file's contents (None if it is absent) to its new contents (None to leave it alone).
Change = Callable[[bytes | None], bytes | None]
Read = Callable[[str], bytes | None]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Files(ABC):
    """The files of one store, by key."""

    #: The path or URL, for messages and for other processes.
    location: str
    #: Once a store has been opened here: raises unless what it reads is still that store.
    guard: Callable[[Read], None] | None = None
    #: Whether the store outlives its run, so that a later one may extend it.
    lasts = True

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """A file's contents, or None if there is no such file."""

    @abstractmethod
    def commit(self, *stages: Mapping[str, Change]) -> None:
        """Apply each change, which may be called again, with no other update of its key in between.

        Whenever the process dies or the power fails, each file has its old contents or the new,
        and a file of one stage is new only if all those of the stages before it are. A change
        may not be shown what an earlier stage has made of its key.
        """

    def update(self, key: str, change: Change) -> None:
        """Commit the change of one file."""
        self.commit({key: change})

    def confirm(self) -> None:
        """Raise `StoreError` if the store that was opened here has gone or been replaced."""
        if self.guard:
            self.guard(self.read)

    @abstractmethod
    def is_vacant(self) -> bool:
        """Whether a store can be created here without mixing with anything else."""

    def map(self, action: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """Independent actions on these files, several at once where each waits for a server."""
        return map(action, items)

    def prefetch(self, prefix: str) -> Read:
        """A `read` for one pass over the many small files whose keys begin with `prefix`."""
        return self.read
