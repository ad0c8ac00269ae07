"""Keeping the k least keys in order, by `minimum` and `maximum` and so without a branch.

Keys are the bits of positive floats, which sort as the floats do, in rows with a lane for each
query. With floats, the compiler would write the least by a masked store, and stall the next load.
"""

from typing import Any

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    highest,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    rolled,
    select,
    shift_in,
    splat,
    store,
    unsigned,
)
from nearfit.neighbours.methods.bvh.build import LEAF_SIZE

PACKET = 16
"""The lanes of a full packet."""

NO_KEY = int(np.float64(np.inf).view(np.int64))
GROUP = 4
"""Keys are inserted so many at a time, and need room for as many after the last."""

_PADDING = (GROUP - 1) * PACKET
PILES = LEAF_SIZE // 2
"""A leaf's keys are dealt into so many piles, to bound the k-th."""


@inline
def kth_at_most(leaf: Ints, count: int, k: int) -> Any:
    """A key that k of a leaf's `count` are within, or NO_KEY: the k-th of its piles' minima."""
    lanes = lane_numbers(PILES)
    minima = minimum(
        select(lanes < count, load(leaf, 0, PILES), NO_KEY),
        select(lanes < count - PILES, load(leaf, PILES, PILES), NO_KEY),
    )
    if k == 1:
        return lowest(minima)
    ranks = splat(0, PILES)
    for pile in range(PILES):
        ranks = select(minima[pile] < minima, ranks + 1, ranks)
    return highest(select(ranks < k, minima, 0))


@inline
def insert_by_lane(keys: Ints, k: int, start: int, stop: int) -> None:
    """Insert the rows `start:stop` of a full packet into its first k."""
    store(keys, stop * PACKET, splat(NO_KEY, _PADDING))
    for row in range(start * PACKET, stop * PACKET, GROUP * PACKET):
        rolled()
        a, b = load(keys, row, PACKET), load(keys, row + PACKET, PACKET)
        c, d = load(keys, row + 2 * PACKET, PACKET), load(keys, row + 3 * PACKET, PACKET)
        for rank in range(k):
            rolled()
            held = load(keys, rank * PACKET, PACKET)
            held, a = minimum(held, a), maximum(held, a)
            held, b = minimum(held, b), maximum(held, b)
            held, c = minimum(held, c), maximum(held, c)
            held, d = minimum(held, d), maximum(held, d)
            store(keys, rank * PACKET, held)


@inline
def insert_by_rank(keys: Ints, k: int, start: int, stop: int) -> None:
    """The same for a single query, whose vectors run along the ranks. They may run past k."""
    for row in range(start, stop, 2):
        rolled()
        a = keys[unsigned(row)]
        b = keys[unsigned(row + 1)] if row + 1 < stop else NO_KEY
        before = before_b = splat(0)
        for rank in range(0, k, LANES):
            rolled()
            held = load(keys, rank)
            with_a = minimum(held, maximum(shift_in(before, held), a))
            store(keys, rank, minimum(with_a, maximum(shift_in(before_b, with_a), b)))
            before, before_b = held, with_a
