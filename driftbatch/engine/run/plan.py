"""The planner: from a job and the status of its cells to blocks of work. It does no I/O."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftbatch.engine.job.job import Job
from driftbatch.engine.job.labels import positions
from driftbatch.engine.run.devices import SPEED
from driftbatch.engine.store.arrays import Index
from driftbatch.engine.store.chunking import BATCH_VALUES, costs, product
from driftbatch.engine.store.manifest import DONE, PENDING, Manifest
from driftbatch.engine.store.outcomes import Counts

BATCH_SECONDS = 10.0  #: The most work that an interruption loses, per core.
SHORTEST_BLOCK = 0.1  #: Below this, writing the chunk again costs more than sharing it out saves.
BLOCKS_PER_WORKER = 16
MAX_BLOCKS = 10_000  #: Dask stalls on much larger graphs (distributed#2181).
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True, slots=True)
class Piece:
    """Cells of one chunk: every combination of some offsets along each axis."""

    chunk: Index
    offsets: tuple[NDArray[np.intp], ...]
    seconds: float = 0.0  #: Estimated, for those of its cells that are still to compute.

    @property
    def size(self) -> int:
        return math.prod(map(len, self.offsets))

    def slots(self, manifest: Manifest) -> NDArray[np.intp]:
        """Each cell's flat position in the chunk."""
        slots = np.zeros(1, np.intp)
        for offsets, length in zip(self.offsets, manifest.status.chunks, strict=True):
            slots = (slots[:, None] * length + offsets).ravel()
        return slots


Block = Sequence[Piece]


@dataclass(frozen=True)
class Plan:
    """What is left of a job."""

    pieces: Sequence[Piece]
    before: Counts
    cells: int  #: To compute.
    lanes: int
    device: str

    @property
    def seconds(self) -> float:
        return sum(piece.seconds for piece in self.pieces)


def wanted(status: NDArray[np.int8], retry_failed: bool) -> NDArray[np.bool_]:
    """Which cells a run computes."""
    return status != DONE if retry_failed else status == PENDING


def pieces(job: Job, manifest: Manifest) -> Iterator[Piece]:
    """The job's cells, chunk by chunk."""
    segments = []
    for name, labels in manifest.selection(job).items():
        places = np.sort(positions(manifest.labels[name], labels))
        length = manifest.chunks[name]
        edges = places.searchsorted(np.arange(0, len(manifest.labels[name]) + length, length))
        places %= length
        spans = enumerate(itertools.pairwise(edges.tolist()))
        segments.append(
            [(chunk, places[start:end]) for chunk, (start, end) in spans if start < end]
        )
    for box in itertools.product(*segments):
        yield Piece(tuple(chunk for chunk, _ in box), tuple(offsets for _, offsets in box))


def plan(
    job: Job,
    manifest: Manifest,
    status: Callable[[Index], NDArray[np.int8]],
    *,
    retry_failed: bool = False,
    device: str = "cpu",
) -> Plan:
    """The pieces that have cells to compute, with their costs."""
    left, before, cells = [], Counts(), 0
    known: dict[Index, NDArray[np.float64]] = {}
    for piece in pieces(job, manifest):
        state = status(piece.chunk)[piece.slots(manifest)]
        before += Counts.of(state)
        todo = wanted(state, retry_failed).reshape(tuple(map(len, piece.offsets)))
        if count := int(np.count_nonzero(todo)):
            # A cell's cost does not depend on its seed.
            key = tuple(
                i for name, i in zip(manifest.axes, piece.chunk, strict=True) if name != "seed"
            )
            if key not in known:
                known = known if "seed" in manifest.axes and len(known) < 1024 else {}
                known[key] = _costs_of_one_seed(job, manifest, piece) / SPEED[device]
            left.append(Piece(piece.chunk, piece.offsets, float((known[key] * todo).sum())))
            cells += count
    return Plan(left, before, cells, job.experiment.lanes, device)


def _costs_of_one_seed(job: Job, manifest: Manifest, piece: Piece) -> NDArray[np.float64]:
    labels = {
        name: manifest.labels[name][
            chunk * manifest.chunks[name] + offsets[: 1 if name == "seed" else None]
        ]
        for name, chunk, offsets in zip(manifest.axes, piece.chunk, piece.offsets, strict=True)
    }
    cells = product(labels, job.grid.fixed)
    return costs(job.experiment, cells).reshape(tuple(map(len, labels.values())))


def _split(piece: Piece, axis: int, count: int) -> Iterator[Piece]:
    whole = piece.offsets[axis]
    for part in np.array_split(whole, min(count, len(whole))):
        offsets = (*piece.offsets[:axis], part, *piece.offsets[axis + 1 :])
        yield Piece(piece.chunk, offsets, piece.seconds * len(part) / len(whole))


def divide(
    piece: Piece, names: Sequence[str], parts: Callable[[Piece, str], float]
) -> Iterator[Piece]:
    """Cut a piece until `parts`, the number of parts wanted along an axis, is at most one.

    Seeds go first, since a seed's cells share noise, and horizons last, since they share a prefix.
    """
    for name in sorted(names, key=lambda name: (name != "seed", name == "horizon")):
        axis = names.index(name)
        if len(piece.offsets[axis]) > 1 and (count := math.ceil(parts(piece, name))) > 1:
            for part in _split(piece, axis, count):
                yield from divide(part, names, parts)
            return
    yield piece


def batches(block: Block, manifest: Manifest, lanes: int) -> Iterator[Block]:
    """Parts of a block that are short and small enough to compute at once and then write."""
    per_cell = manifest.nbytes / 8 / manifest.size

    def load(seconds: float, size: int) -> float:
        return max(min(seconds / BATCH_SECONDS, size // lanes), size * per_cell / BATCH_VALUES)

    batch, time, size = list[Piece](), 0.0, 0
    for piece in block:
        for part in divide(piece, manifest.axes, lambda p, _: load(p.seconds, p.size)):
            if batch and load(time + part.seconds, size + part.size) > 1:
                yield batch
                batch, time, size = [], 0.0, 0
            batch.append(part)
            time, size = time + part.seconds, size + part.size
    yield batch


def blocks(plan: Plan, manifest: Manifest, workers: int, *, whole_chunks: bool) -> list[Block]:
    """Units of work of about equal cost, in the order to start them.

    With `whole_chunks`, each chunk has one writer and nothing depends on locks, which some
    cluster file systems keep per machine. Otherwise a small grid still fills every worker.
    """
    share = plan.seconds / workers
    target = max(share / BLOCKS_PER_WORKER, SHORTEST_BLOCK)

    def parts(piece: Piece, axis: str) -> float:
        limit = target if axis == "seed" else max(share / 2, target)
        return min(piece.seconds / limit, piece.size // plan.lanes)

    found = plan.pieces
    if workers > 1 and not whole_chunks:
        found = [part for piece in found for part in divide(piece, manifest.axes, parts)]
    # A GPU is full only with many chunks at once.
    shortest = min(target / 2, 1.0) if plan.device == "cpu" else min(share, BATCH_SECONDS)
    packed = _packed(found, max(shortest, plan.seconds / MAX_BLOCKS))
    # Long blocks go first, so that the run does not end waiting for one. Equals are spread over
    # the grid, so that the first few say something about all of it.
    order = sorted(
        range(len(packed)),
        key=lambda i: (-round(math.log2(seconds(packed[i]))), i * GOLDEN % 1),
    )
    return [packed[i] for i in order]


def halves(block: Block) -> list[Block]:
    """A block in two parts, or nothing if it is a single cell."""
    if len(block) > 1:
        return [block[: len(block) // 2], block[len(block) // 2 :]]
    if block[0].size == 1:
        return []
    longest = int(np.argmax([len(offsets) for offsets in block[0].offsets]))
    return [[part] for part in _split(block[0], longest, 2)]


def seconds(block: Block) -> float:
    """A block's estimated cost."""
    return sum(piece.seconds for piece in block)


def _packed(found: Sequence[Piece], shortest: float) -> list[Block]:
    packed: list[list[Piece]] = []
    load = math.inf
    for piece in found:
        if load >= shortest:
            packed.append([])
            load = 0.0
        packed[-1].append(piece)
        load += piece.seconds
    return list(packed)
