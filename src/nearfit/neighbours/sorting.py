"""Sorting and merging (distance, row) pairs without unpredictable branches."""

from nearfit.core.arrays import Floats, Ints
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import Lanes, bits, lane_numbers, load, popcount, select

RUN = 32
"""Pairs are ranked in runs of this many, so sorted arrays need this much room past their end."""

Pairs = tuple[Floats, Ints]


@inline
def precedes(distance: Lanes, row: Lanes, other_distance: Lanes, other_row: Lanes) -> Lanes:
    """The order of all results: by distance, then by row."""
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@inline
def merge(
    left: Pairs,
    a: int,
    a_stop: int,
    right: Pairs,
    b: int,
    b_stop: int,
    to: Pairs,
    at: int,
    size: int,
) -> None:
    """Write the first `size` of the sorted `left[a:a_stop]` and `right[b:b_stop]` to `to[at:]`."""
    stop = at + size
    while (at < stop) & (a < a_stop) & (b < b_stop):
        take_right = precedes(right[0][b], right[1][b], left[0][a], left[1][a])
        to[0][at] = select(take_right, right[0][b], left[0][a])
        to[1][at] = select(take_right, right[1][b], left[1][a])
        a, b, at = a + 1 - take_right, b + take_right, at + 1
    if a < a_stop:
        copy(left, a, to, at, stop - at)
    else:
        copy(right, b, to, at, stop - at)


@inline
def copy(source: Pairs, start: int, to: Pairs, at: int, size: int) -> None:
    for i in range(size):
        to[0][at + i], to[1][at + i] = source[0][start + i], source[1][start + i]


@inline
def _sort_run(pairs: Pairs, start: int, size: int, spare: Pairs, spare_at: int) -> None:
    """Put each of at most RUN pairs where the number of those before it says."""
    distances, rows = load(pairs[0], start, RUN), load(pairs[1], start, RUN)
    present = lane_numbers(RUN) < size
    for i in range(size):
        distance, row = pairs[0][start + i], pairs[1][start + i]
        rank = popcount(bits(precedes(distances, rows, distance, row) & present))
        spare[0][spare_at + rank], spare[1][spare_at + rank] = distance, row


@kernel
def sort(pairs: Pairs, start: int, size: int, spare: Pairs, spare_at: int) -> None:
    """Sort `pairs[start:start + size]`, whose rows differ, with as much room in `spare`."""
    for run in range(0, size, RUN):
        _sort_run(pairs, start + run, min(RUN, size - run), spare, spare_at + run)
    source, here, target, there = spare, spare_at, pairs, start
    width, in_spare = RUN, True
    while width < size:
        for run in range(0, size, 2 * width):
            middle, end = here + min(run + width, size), here + min(run + 2 * width, size)
            first = here + run
            merge(source, first, middle, source, middle, end, target, there + run, end - first)
        source, here, target, there = target, there, source, here
        width, in_spare = 2 * width, not in_spare
    if in_spare:
        copy(spare, spare_at, pairs, start, size)
