"""A store that is never written to disk."""

import threading
from collections.abc import Mapping
from typing import Any

from driftbatch.engine.store.files.base import ROOT, Change, Files


class MemoryFiles(Files):
    """The store of a sweep that has no `out`. Another process receives only its root."""

    location, lasts = "memory", False

    def __init__(self, contents: dict[str, bytes] | None = None) -> None:
        self._contents, self._lock = contents or {}, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryFiles, ({ROOT: self._contents[ROOT]},)

    def read(self, key: str) -> bytes | None:
        return self._contents.get(key)

    def commit(self, *stages: Mapping[str, Change]) -> None:
        with self._lock:
            for stage in stages:
                for key, change in stage.items():
                    if (contents := change(self.read(key))) is not None:
                        self._contents[key] = contents

    def is_vacant(self) -> bool:
        return not self._contents
