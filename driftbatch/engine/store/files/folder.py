"""Changing files in a folder: atomically, durably, and without trusting the file system's locks.

A writer drafts each new file under `DRAFTS`. It then deletes all other writers' drafts for the same
keys, checks that the files are still those that it read, and renames its drafts into place. Of two
writers that overlap, one finds either a changed file or its draft gone, and starts again. So the
lock only saves wasted attempts, and it does no harm if another node cannot see it.
"""

# ruff: noqa: PTH208

import contextlib
import errno
import hashlib
import os
import sys
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import NamedTuple

from driftbatch.engine.store.files.base import SCRATCH, Change
from driftbatch.errors import StoreError

DRAFTS = f"{SCRATCH}/drafts"
LOCKS = 256
#: 524 is the kernel's own ENOTSUPP, which some cluster file systems let through.
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)
#: A disk takes about as long over several requests to flush as over one. More threads cost memory.
SYNCS_AT_ONCE = 8


class Overtaken(Exception):
    """Another writer got in the way."""


class Draft(NamedTuple):
    stage: int
    key: str
    path: str
    replaces: bytes | None

    @property
    def lasts(self) -> bool:
        """Whether the file must outlive a power cut."""
        return not self.key.startswith(SCRATCH)


class Folder:
    """A store's folder, held open: if it is moved, nothing lands in one that takes its path."""

    def __init__(self, location: str, durable: set[str]) -> None:
        """`durable` gathers the subfolders whose own entries are known to be on disk."""
        self._location, self._durable = location, durable
        self._descriptor = os.open(location, os.O_RDONLY | os.O_DIRECTORY)

    def close(self) -> None:
        os.close(self._descriptor)

    def read(self, key: str) -> bytes | None:
        try:
            with open(key, "rb", buffering=0, opener=self._open) as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def commit(self, stages: Sequence[Mapping[str, Change]]) -> None:
        """One attempt at `Files.commit`."""
        drafts: list[Draft] = []
        with self._locked(next(iter(stages[-1]))):
            try:
                for stage, changes in enumerate(stages):
                    self._draft(stage, changes, drafts)
                if not drafts:
                    return
                self._displace_rivals(drafts)
                self._sync([draft.path for draft in drafts if draft.lasts])
                if any(self.read(draft.key) != draft.replaces for draft in drafts):
                    raise Overtaken
                for stage in range(len(stages)):
                    self._install([draft for draft in drafts if draft.stage == stage])
            except BaseException as error:
                self._remove(draft.path for draft in drafts)
                if isinstance(error, FileNotFoundError) and drafts:
                    raise Overtaken from None
                raise

    def _draft(self, stage: int, changes: Mapping[str, Change], drafts: list[Draft]) -> None:
        writer = uuid.uuid4().hex
        for key, change in changes.items():
            if (contents := change(stored := self.read(key))) is not None:
                name = hashlib.blake2b(key.encode(), digest_size=8).hexdigest()
                path = f"{DRAFTS}/{name}.{writer}.partial"
                drafts.append(Draft(stage, key, path, stored))
                self._write(path, contents)

    def _write(self, path: str, contents: bytes) -> None:
        """`open` would make three more system calls, for each of a small sweep's fifty files."""
        descriptor, left = self._create(path, os.O_WRONLY | os.O_CREAT), memoryview(contents)
        try:
            while left:
                left = left[os.write(descriptor, left) :]
        finally:
            os.close(descriptor)

    def _displace_rivals(self, drafts: Sequence[Draft]) -> None:
        """This also clears away what killed writers have left."""
        own = {draft.path for draft in drafts}
        keys = {path.partition(".")[0] for path in own}
        with self._opened(DRAFTS) as folder:
            others = {f"{DRAFTS}/{name}" for name in os.listdir(folder)} - own
        self._remove(path for path in others if path.partition(".")[0] in keys)

    def _install(self, drafts: Sequence[Draft]) -> None:
        """Rename drafts into place, and wait until the whole way to each is on disk."""
        changed, reached = set[str](), set[str]()
        for draft in drafts:
            if (folder := _parent(draft.key)) not in self._durable:
                self._make(folder)
            try:
                self._rename(draft)
            except FileNotFoundError:  # If it was the folder that had gone, it is made again.
                self._durable.clear()
                raise
            if not draft.lasts:
                continue
            changed.add(folder)
            while folder not in self._durable and folder not in reached and folder != "..":
                reached.add(folder)
                changed.add(folder := _parent(folder))
        self._sync(sorted(changed))
        self._durable |= reached

    def _rename(self, draft: Draft) -> None:
        os.replace(draft.path, draft.key, src_dir_fd=self._descriptor, dst_dir_fd=self._descriptor)

    def _sync(self, paths: Sequence[str]) -> None:
        # Handing over a path costs as much as a quick flush, so each thread gets one share.
        own, *shares = (paths[i::SYNCS_AT_ONCE] for i in range(SYNCS_AT_ONCE))
        others = [_syncers(os.getpid()).submit(self._sync_each, s) for s in shares if s]
        try:
            self._sync_each(own)
        finally:
            wait(others)  # They use the folder's descriptor.
        for other in others:
            other.result()
        if sys.platform == "darwin" and paths:  # There, fsync stops short of the drive's cache.
            import fcntl

            with contextlib.suppress(OSError):  # Network volumes have no such call.
                fcntl.fcntl(self._descriptor, fcntl.F_FULLFSYNC)

    def _sync_each(self, paths: Sequence[str]) -> None:
        for path in paths:
            try:
                descriptor = self._open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)
            except OSError as error:
                # Some file systems cannot sync a folder, and the store's parent may be unreadable.
                if path.endswith(".partial") or error.errno not in (errno.EINVAL, errno.EACCES):
                    raise

    @contextlib.contextmanager
    def _locked(self, key: str) -> Iterator[None]:
        """An operating-system lock, which ends with its process."""
        import fcntl

        path = f"{SCRATCH}/{zlib.crc32(key.encode()) % LOCKS}.lock"
        with open(path, "wb", buffering=0, opener=self._create) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno not in NO_LOCKS:
                    raise
                raise StoreError(
                    f"cannot write to {self._location}: its file system gives no locks (flock). "
                    "Keep the store on another, or on S3."
                ) from error
            try:
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A fork may hold the file open still.

    def _open(self, path: str, flags: int) -> int:
        return os.open(path, flags, 0o666, dir_fd=self._descriptor)

    @contextlib.contextmanager
    def _opened(self, path: str) -> Iterator[int]:
        descriptor = self._open(path, os.O_RDONLY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _create(self, path: str, flags: int) -> int:
        """Asking for the folder every time would cost a cluster's file server a round trip."""
        try:
            return self._open(path, flags)
        except FileNotFoundError:
            self._make(_parent(path))
            return self._open(path, flags)

    def _make(self, folder: str) -> None:
        """From the top down, as a new chunk's folders are all missing but the first."""
        if "/" in folder and (parent := _parent(folder)) not in self._durable:
            self._make(parent)
        try:
            os.mkdir(folder, dir_fd=self._descriptor)
        except FileExistsError:
            pass
        except FileNotFoundError:
            if "/" not in folder or not self._durable:  # The store itself has been deleted.
                raise
            self._durable.clear()
            self._make(folder)

    def _remove(self, paths: Iterable[str]) -> None:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path, dir_fd=self._descriptor)


def _parent(path: str) -> str:
    return ".." if path == "." else path.rpartition("/")[0] or "."


@cache
def _syncers(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since a fork has none of its parent's threads."""
    return ThreadPoolExecutor(SYNCS_AT_ONCE, thread_name_prefix="driftbatch-sync")
