"""Sorting and merging (distance, row) pairs without unpredictable branches."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    lane_numbers,
    load,
    maximum,
    minimum,
    never_inline,
    rolled,
    room_for,
    select,
    splat,
    store,
    total,
    unsigned,
)

RUN = 32
"""Pairs are ranked in runs of this many, so sorted arrays need this much room past their end."""

_A_BUCKET = 4  # pairs, on average
_MOST_BUCKETS = 4096
_ENDS = _MOST_BUCKETS + 1

Candidates = tuple[Floats, Ints]


@inline
def precedes(distance: Lanes, row: Lanes, other_distance: Lanes, other_row: Lanes) -> Lanes:
    """The order of all results: by distance, then by row."""
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def merge(
    left: Candidates,
    a: int,
    a_stop: int,
    right: Candidates,
    b: int,
    b_stop: int,
    to: Candidates,
    at: int,
    size: int,
) -> None:
    """Write the first `size` of the sorted `left[a:a_stop]` and `right[b:b_stop]` to `to[at:]`.

    It reads, and ignores, the pair after each side.
    """
    for place in range(at, at + size):
        i, j = unsigned(a), unsigned(b)
        is_right = precedes(right[0][j], right[1][j], left[0][i], left[1][i])
        is_right = (b < b_stop) & (is_right | (a == a_stop))
        to[0][unsigned(place)] = select(is_right, right[0][j], left[0][i])
        to[1][unsigned(place)] = select(is_right, right[1][j], left[1][i])
        a, b = a + 1 - is_right, b + is_right


@inline
def copy(source: Candidates, start: int, to: Candidates, at: int, size: int) -> None:
    """Copy pairs forward, a vector at a time."""
    done = 0
    while done + LANES <= size:
        rolled()
        store(to[0], at + done, load(source[0], start + done))
        store(to[1], at + done, load(source[1], start + done))
        done += LANES
    for i in range(size & LANES - 1):
        rolled()
        here, there = unsigned(start + done + i), unsigned(at + done + i)
        to[0][there], to[1][there] = source[0][here], source[1][here]


@inline
def _place(pairs: Candidates, start: int, size: int, to: Candidates, at: int) -> None:
    """Write at most RUN pairs in order: each goes where the number of those before it says."""
    distances, ranks = load(pairs[0], start, RUN), splat(0, RUN)
    for i in range(start, start + size):
        rolled()
        ranks = select(pairs[0][unsigned(i)] < distances, ranks + 1, ranks)
    if total(select(lane_numbers(RUN) < size, ranks, 0)) < size * (size - 1) >> 1:  # some are tied
        rows = load(pairs[1], start, RUN)
        for i in range(start, start + size):
            rolled()
            is_before = (pairs[0][unsigned(i)] == distances) & (pairs[1][unsigned(i)] < rows)
            ranks = select(is_before, ranks + 1, ranks)
    store(to[1], at + size, ranks)
    for i in range(size):
        rolled()
        source, target = unsigned(start + i), unsigned(at + to[1][unsigned(at + size + i)])
        to[0][target], to[1][target] = pairs[0][source], pairs[1][source]


@inline
def _merge_sort(pairs: Candidates, start: int, size: int, to: Candidates, at: int) -> None:
    """Rank short runs, and then merge ever longer ones back and forth."""
    for run in range(0, size, RUN):
        _place(pairs, start + run, minimum(RUN, size - run), to, at + run)
    source, here, target, there = to, at, pairs, start
    width, has_arrived = RUN, True
    while width < size:
        for run in range(0, size, 2 * width):
            first, end = here + run, here + minimum(run + 2 * width, size)
            middle = minimum(first + width, end)
            merge(source, first, middle, source, middle, end, target, there + run, end - first)
        source, here, target, there = target, there, source, here
        width, has_arrived = 2 * width, not has_arrived
    if not has_arrived:
        copy(pairs, start, to, at, size)


@inline
def _into_buckets(
    pairs: Candidates, start: int, size: int, spare: Candidates, spare_at: int, ends: Any
) -> int:
    """Group pairs in place by equal ranges of distance, and return the number of those buckets.

    Each bucket's end goes in `ends`. If the distances cannot be divided, nothing changes.
    """
    low, high, count = np.inf, -np.inf, minimum(size // _A_BUCKET, _MOST_BUCKETS)
    for i in range(size):
        rolled()
        distance, row = pairs[0][unsigned(start + i)], pairs[1][unsigned(start + i)]
        spare[0][unsigned(spare_at + i)], spare[1][unsigned(spare_at + i)] = distance, row
        low, high = minimum(low, distance), maximum(high, distance)
    scale = (count - 1) / (high - low)
    if not 0 < scale < np.inf:
        return 1
    for bucket in range(count + 1):
        rolled()
        ends[bucket] = 0
    for i in range(spare_at, spare_at + size):
        rolled()
        ends[int((spare[0][unsigned(i)] - low) * scale) + 1] += 1
    for bucket in range(count):  # each now holds its start, and moves to its end as it fills
        rolled()
        ends[bucket + 1] += ends[bucket]
    for i in range(spare_at, spare_at + size):
        rolled()
        bucket = int((spare[0][unsigned(i)] - low) * scale)
        at = unsigned(start + ends[bucket])
        pairs[0][at], pairs[1][at] = spare[0][unsigned(i)], spare[1][unsigned(i)]
        ends[bucket] += 1
    return int(count)


@kernel
def sort(pairs: Candidates, start: int, size: int, to: Candidates, at: int) -> None:
    """Write `pairs[start:start + size]`, whose rows differ, to `to[at:]` in order.

    Their old place is used as scratch space. Many pairs first go into buckets, which saves most of
    the merging unless their distances are very uneven.
    """
    never_inline()
    ends = room_for(np.int32(0), _ENDS)
    ends[0], done = size, as_index(0)
    count = _into_buckets(pairs, start, size, to, at, ends) if size > 2 * RUN else 1
    for bucket in range(count):
        rolled()
        if bucket + 1 == count or ends[bucket + 1] - done > RUN:  # small ones are sorted together
            _merge_sort(pairs, start + done, ends[bucket] - done, to, at + done)
            done = ends[bucket]
