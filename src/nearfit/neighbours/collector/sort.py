"""Sorting and merging (distance, row) pairs without unpredictable branches."""

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    lane_numbers,
    load,
    minimum,
    never_inline,
    rolled,
    select,
    splat,
    store,
    total,
    unsigned,
)

RUN = 32
"""Pairs are ranked in runs of this many, so sorted arrays need this much room past their end."""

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


@kernel
def sort(
    pairs: Candidates, start: int, size: int, spare: Candidates, spare_at: int
) -> tuple[bool, int]:
    """Sort `pairs[start:start + size]`, whose rows differ, with the help of `spare[spare_at:]`.

    Returns whether the result is in `spare`, and where it starts.
    """
    never_inline()
    for run in range(0, size, RUN):
        _place(pairs, start + run, minimum(RUN, size - run), spare, spare_at + run)
    source, here, target, there = spare, spare_at, pairs, start
    width, in_spare = RUN, True
    while width < size:
        for run in range(0, size, 2 * width):
            first, end = here + run, here + minimum(run + 2 * width, size)
            middle = minimum(first + width, end)
            merge(source, first, middle, source, middle, end, target, there + run, end - first)
        source, here, target, there = target, there, source, here
        width, in_spare = 2 * width, not in_spare
    return in_spare, here
