"""Sorting rows into parts, and finding places within those.

Part p is the range `offsets[p]:offsets[p + 1]`.
"""

from functools import partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints, offsets_of, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import select, unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.results import EMPTY

_CHUNK = 1 << 17  # rows
_SAMPLE = 1024


def by_part(parts: Ints, count: int, threads: int = 1) -> tuple[Ints, Ints]:
    """The rows sorted stably by their `parts`, and the offsets of all `count` parts."""
    size, parts = len(parts), read_only(parts)
    chunk = max(_CHUNK, -(-size // threads), 4 * count)
    counts, order = np.zeros((size // chunk + 1, count), np.int64), np.empty(size, np.int64)
    run_chunks(lambda a, b: _tally(parts, a, b, counts[a // chunk]), size, chunk, threads)
    offsets = offsets_of(counts.sum(axis=0))
    free = offsets[:-1] + np.cumsum(counts, axis=0) - counts
    run_chunks(lambda a, b: _deal(parts, a, b, free[a // chunk], order), size, chunk, threads)
    return order, offsets


@kernel
def _tally(parts: Ints, start: int, stop: int, counts: Ints) -> None:
    for part in parts[start:stop]:
        counts[unsigned(part)] += 1


@kernel
def _deal(parts: Ints, start: int, stop: int, free: Ints, order: Ints) -> None:
    for row in range(start, stop):
        part = unsigned(parts[unsigned(row)])
        order[unsigned(free[part])] = row
        free[part] += 1


def run_offsets(parts: Ints) -> Ints:
    """The offsets of the runs of equal numbers in `parts`."""
    return np.concatenate([[0], np.flatnonzero(parts[1:] != parts[:-1]) + 1, [len(parts)]])


def mean_size(offsets: Ints, parts: Ints) -> float:
    """Roughly the mean size of these parts, which may repeat."""
    if len(parts) == 1:
        return float(offsets[parts.item() + 1] - offsets[parts.item()])
    sample = parts[:: len(parts) // _SAMPLE + 1]
    return float((offsets[sample + 1] - offsets[sample]).sum()) / max(len(sample), 1)


@inline
def first_above(values: Array, low: int, high: int, bound: Any) -> int:
    """The first place from `low` to `high` at which rising values exceed `bound`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if values[unsigned(middle)] > bound else (middle + 1, high)
    return low


def last_up_to(keys: Ints, offsets: Ints, parts: Ints, values: Ints, threads: int) -> Ints:
    """For each value, the place of the last key in its part that is no greater.

    A part's keys rise. If all are greater, this is the place before the part.
    """
    places = np.empty(len(values), np.int64)
    keys, offsets, parts, values = map(read_only, (keys, offsets, parts, values))
    bisect = partial(_bisect, keys, offsets, parts, values, places)
    run_chunks(bisect, len(values), _CHUNK // 4, threads)
    return places


@kernel
def _bisect(
    keys: Ints, offsets: Ints, parts: Ints, values: Ints, places: Ints, start: int, stop: int
) -> None:
    for i in range(start, stop):
        part, value = parts[unsigned(i)], values[unsigned(i)]
        place = offsets[unsigned(part)] - 1
        size = offsets[unsigned(part + 1)] - place  # the number of places that are still possible
        while size > 1:
            half = size >> 1
            place += select(keys[unsigned(place + half)] <= value, half, 0)
            size -= half
        places[unsigned(i)] = place


def renumber(rows: Ints, ids: Ints, threads: int) -> None:
    """Replace each of the contiguous `rows` by its id, unless it marks an empty slot."""
    run_chunks(partial(_renumber, rows.reshape(-1), read_only(ids)), rows.size, _CHUNK, threads)


@kernel
def _renumber(rows: Ints, ids: Ints, start: int, stop: int) -> None:
    for i in range(start, stop):
        if rows[unsigned(i)] != EMPTY:
            rows[unsigned(i)] = ids[unsigned(rows[unsigned(i)])]
