"""A store in a folder."""

# ruff: noqa: PTH103, PTH123

import contextlib
import os
import random
import time
from collections.abc import Mapping
from pathlib import Path

from driftbatch.engine.store.files.base import RESUME, SCRATCH, Change, Files
from driftbatch.engine.store.files.folder import Folder, Overtaken
from driftbatch.errors import InputError, StoreError
from driftbatch.system import is_litter

ATTEMPTS = 200
MOST_DOUBLINGS = 6


class LocalFiles(Files):
    """A folder, on a local disk or on a cluster's file system."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self.location, self._scratch = str(self.path), str(self.path / SCRATCH)
        self._durable: set[str] = set()

    # Paths are plain text from here on: pathlib was a tenth of the cost of storing a chunk.
    def read(self, key: str) -> bytes | None:
        try:
            with open(f"{self.location}/{key}", "rb", buffering=0) as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise self._failure("read", error) from error

    def commit(self, *stages: Mapping[str, Change]) -> None:
        if not (stages := tuple(filter(None, stages))):
            return
        for attempt in range(ATTEMPTS):
            started = time.monotonic()
            try:
                with contextlib.suppress(Overtaken), contextlib.closing(self._open()) as folder:
                    if self.guard:
                        self.guard(folder.read)
                    return folder.commit(stages)
            except StoreError:
                raise
            except OSError as error:
                self.confirm()  # The likeliest cause, and the one to name.
                raise self._failure("write to", error) from error
            # The rival needs about as long as this attempt took.
            spent = time.monotonic() - started
            time.sleep(random.uniform(0, spent * 2 ** min(attempt + 1, MOST_DOUBLINGS)))
        raise StoreError(f"cannot write to {self.location}: its files keep changing. {RESUME}")

    def _open(self) -> Folder:
        if self.guard is None:  # Otherwise a store was here, and must not come back as a shell.
            os.makedirs(self.location, exist_ok=True)
        return Folder(self.location, self._durable)

    def is_vacant(self) -> bool:
        nearest = self.path
        while not os.path.lexists(nearest):
            nearest = nearest.parent
        if not nearest.is_dir():
            return False
        if not os.access(nearest, os.W_OK):
            raise InputError(f"{nearest} is not writable. Choose another place for the store.")
        if nearest is not self.path:
            return True
        scratch = Path(self._scratch)  # A creation that was killed may have left this much.
        found = (path for path in self.path.rglob("*") if not is_litter(path.name))
        return all(path == scratch.parent or path.is_relative_to(scratch) for path in found)

    def _failure(self, verb: str, error: OSError) -> StoreError:
        return StoreError(f"cannot {verb} {self.location}: {error.strerror or error}. {RESUME}")
