"""Packs cells into SIMD lanes, so that those with the same noise make it once.

A lane holds a column: some cells of one seed. The columns of a group sit side by side, and each
row of the group runs over the same tile of noise.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

#: Noise is a small share of the work by this height, and the rows' state still fits in cache.
MAX_HEIGHT = 64


class Columns(NamedTuple):
    """Row r of a column is cell `order[start + r]`, if r < `height`. Padding has height 0."""

    order: NDArray[np.int64]  #: (cells,)
    start: NDArray[np.int64]  #: (groups, lanes)
    height: NDArray[np.int64]  #: (groups, lanes), tallest first.
    key: NDArray[np.uint64]  #: (groups, lanes)


def pack(keys: NDArray[np.uint64], lanes: int) -> Columns:
    """Columns for cells whose noise is the same where their keys are."""
    order = np.argsort(keys, kind="stable")  # So that a grid's rows have one setting in all lanes.
    keys, cells = keys[order], len(keys)
    first = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    count = np.diff(first, append=cells)
    limit = min(-(-cells // lanes), MAX_HEIGHT)
    pieces = -(-count // limit)
    owner = np.repeat(np.arange(len(first)), pieces)
    piece = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
    start = first[owner] + piece * limit
    height = np.diff(start, append=cells)

    rank = np.argsort(-height.astype(np.int16), kind="stable")
    padding = -len(rank) % lanes
    start = np.concatenate([start[rank], np.full(padding, start[rank[-1]])]).reshape(-1, lanes)
    height = np.concatenate([height[rank], np.zeros(padding, np.int64)]).reshape(-1, lanes)
    return Columns(order, start, height, keys[start])
