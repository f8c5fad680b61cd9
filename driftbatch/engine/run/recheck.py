"""Computing a few finished cells again, to find the changes to users' code that no hash shows."""

import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.experiment import Cells, Results, padded
from driftbatch.engine.job.fingerprint import WAY_OUT
from driftbatch.engine.job.job import Job
from driftbatch.engine.job.labels import held
from driftbatch.engine.run import devices
from driftbatch.engine.run.plan import GOLDEN
from driftbatch.engine.store.arrays import Array, Index
from driftbatch.engine.store.files.base import ROOT, Files
from driftbatch.engine.store.manifest import DONE
from driftbatch.engine.store.outcomes import Failure
from driftbatch.engine.store.store import Store
from driftbatch.errors import InputError, StoreError

LONGEST_CELL = 10.0  #: Estimated seconds. If every finished cell takes longer, there is no check.
BUDGET = 1.0  #: Estimated seconds for the cells after the first.
PATIENCE = 30.0  #: Seconds after which a repetition is given up, whatever the estimate was.
FEWEST_CELLS, MOST_CELLS = 3, 8  #: The larger number is for axes of words, which may name files.
CHUNKS, CELLS_OF_A_CHUNK = 8, 16  #: To choose among.
CONTROLS = 3
#: Relative and absolute, for round-off: on the store's own processor, and on another.
TOLERANCE = {True: (1e-10, 0.0), False: (1e-4, 1e-10)}
OF_VERSIONS = (1e-4, 1e-8)  #: Where an earlier version computed the store.


class _Finished(NamedTuple):
    chunk: Index
    slot: NDArray[np.intp]
    labels: dict[str, Any]
    seconds: float


def recheck(job: Job, files: Files) -> None:
    """Raise `InputError` if the job's code no longer gives what the store holds."""
    if job.trust_edits or not job.experiment.has_users_code or files.read(ROOT) is None:
        return
    store = Store(files)
    found = list(itertools.islice(_finished(job, store), CHUNKS * CELLS_OF_A_CHUNK))
    if not found:
        return
    if not (chosen := _chosen(found)):
        return _skipped(files, f"each takes over {LONGEST_CELL:.0f} s")
    columns = {name: held([x.labels[name] for x in chosen]) for name in store.manifest.varying}
    cells = Cells(len(chosen), columns, _fixed(job, store))
    if not (again := job.experiment.repeat(cells, PATIENCE)):
        return _skipped(files, f"none had ended after {PATIENCE:.0f} s")
    tolerance = TOLERANCE[list(store.manifest.hardware) == [devices.hardware("cpu")]]
    tolerance = tolerance if store.manifest.version == job.experiment.version else OF_VERSIONS
    suspects = {
        (row, name): text
        for row, results in again.items()
        for name, text in _differences(store, chosen[row], results, tolerance)
    }
    # An output that changes from one repetition to the next, such as a timing, says nothing.
    for _ in range(CONTROLS):
        if not suspects:
            return None
        controls = job.experiment.repeat(cells, PATIENCE, control=True)
        varying = {
            name
            for row in controls.keys() & again.keys()
            for name in _varying(again[row], controls[row])
        }
        suspects = {key: text for key, text in suspects.items() if key[1] not in varying}
    for (row, _name), text in suspects.items():
        raise InputError(
            f"{files.location} cannot take this job: a finished cell comes out differently now, "
            f"at {Failure(chosen[row].labels, text).shown()}. Something that the code uses has "
            f"changed, such as a library, a module, an environment variable or a file. {WAY_OUT}"
        )
    return None


def _skipped(files: Files, reason: str) -> None:
    print(
        f"driftbatch: no finished cell of {files.location} was computed again, as {reason}. "
        "A change that only native code sees, or a library's, would go unnoticed.",
        file=sys.stderr,
    )


def _fixed(job: Job, store: Store) -> dict[str, Any]:
    fixed = {name: x for name, x in job.grid.fixed.items() if name not in store.manifest.varying}
    return fixed | store.manifest.factors.freed(job)


def _spread(count: int) -> Iterator[int]:
    """All of `range(count)`, so that any first few are far apart. Cell 0 is often a dull one."""
    return iter(np.argsort((np.arange(count) + 1) * GOLDEN % 1)[::-1].tolist())


def _finished(job: Job, store: Store) -> Iterator[_Finished]:
    chunks, survey, fixed = list(store.chunks()), store.survey(), _fixed(job, store)
    for chunk in (chunks[i] for i in _spread(len(chunks))):
        try:
            done = store.having(DONE, chunk, survey.status(chunk))
        except StoreError:  # The run will compute these cells anew.
            continue
        for i in itertools.islice(_spread(len(done)), CELLS_OF_A_CHUNK):
            labels = {k: v.item() for k, v in store.labels(chunk, done[i : i + 1]).items()}
            if job.experiment.can_repeat(cell := Cells(1, {}, fixed | labels)):
                seconds = float(np.max(job.experiment.cost(cell)))
                yield _Finished(chunk, done[i : i + 1], labels, seconds)


def _chosen(found: list[_Finished]) -> list[_Finished]:
    if (cheapest := min(cell.seconds for cell in found)) > LONGEST_CELL:
        return []
    cheap = [found[i] for i in _spread(len(found)) if found[i].seconds <= max(cheapest, BUDGET)]
    words = {tuple(x for x in c.labels.values() if isinstance(x, str)): c for c in cheap[::-1]}
    chosen = list(words.values())[:MOST_CELLS]
    others = [cell for cell in cheap if not any(cell is taken for taken in chosen)]
    chosen += others[: max(0, FEWEST_CELLS - len(chosen))]
    spent = np.cumsum([0, *(cell.seconds for cell in chosen[1:])])
    return chosen[: np.count_nonzero(spent <= BUDGET)]


def _differences(
    store: Store, cell: _Finished, results: Results, tolerance: tuple[float, float]
) -> Iterator[tuple[str | None, str]]:
    """Each output that differs from the store's, or None if the cell failed, with an account."""
    if results.failures:
        yield None, f"it fails with {results.failures[0].rstrip('.')}"
        return
    for array in store.manifest.variables:
        values, shape = results.values[array.name][0, ...], array.shape[len(cell.chunk) :]
        if any(np.greater(values.shape, shape)):
            yield array.name, f"{array.name} is longer than any that the store holds"
            continue
        for before, now in _windows(
            store, array, cell, padded(values, shape) if store.manifest.ragged else values
        ):
            if array.fill is None:
                wrong = ~np.isclose(now, before, *tolerance, equal_nan=True)
            else:
                wrong = (now != before) & ~array.unwritten(before)
            if not store.manifest.marks_nan:  # A NaN there may be a lost value.
                wrong &= ~np.isnan(before)
            if wrong.any():
                yield array.name, f"{array.name} was {before[wrong][0]}, and is {now[wrong][0]}"
                break


def _windows(
    store: Store, array: Array, cell: _Finished, values: NDArray[np.float64]
) -> Iterator[tuple[NDArray[np.float64], NDArray[np.float64]]]:
    """A cell's stored and new values of one output, a chunk at a time."""
    lengths = array.chunks[len(cell.chunk) :]
    for part in store.parts(array, cell.chunk, cell.slot):
        try:
            stored = store.read(array, cell.chunk + part, cell.slot)[cell.slot[0]]
        except StoreError:
            continue
        now = values[*(slice(i * n, (i + 1) * n) for i, n in zip(part, lengths, strict=True))]
        yield np.ravel(stored.reshape(lengths)[*map(slice, np.shape(now))]), np.ravel(now)


def _varying(first: Results, second: Results) -> Iterator[str | None]:
    if first.failures and not second.failures:
        yield None
    for name in () if first.failures or second.failures else first.values:
        one, other = first.values[name], second.values[name]
        if not np.array_equal(one, other, equal_nan=one.dtype.kind == "f"):
            yield name
