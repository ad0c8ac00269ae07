"""A whole small search in one kernel, for a tree that is built, searched once and dropped.

Setting up an `Index` and its first search takes longer than measuring a few hundred points against
as many. The answers are the same, since the same formula gives their distances.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from nearfit.core.arrays import Floats, Ints, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import (
    bits,
    load,
    maximum,
    minimum,
    rolled,
    splat,
    store,
    trailing_zeros,
    unsigned,
)
from nearfit.neighbours.collector.results import Hits
from nearfit.neighbours.methods.best_first import GROUP, cutoff
from nearfit.neighbours.metrics.checks import are_within
from nearfit.neighbours.metrics.formulas import (
    FEW_COLUMNS,
    NO_BOX,
    SAFE_SUMS,
    STEPS,
    accumulated,
    euclidean,
)

BUDGET = 4e5
"""The nanoseconds that a tree may spend on scans: about what an `Index` takes to set up."""

NEAREST_FIRST, BY_ROW, LATER_BY_ROW = range(3)
"""The orders of a query's points. With the last, query i finds only the rows after i."""

_MOST_FOUND = 64  # for one query; each is inserted in order
_WORD = 64  # bits
_LARGEST = 1e140  # of coordinates whose gaps can be squared
# Sums within these margins of each other may round to the same distance.
_RELATIVE, _ABSOLUTE = 1 + 1e-12, 10 * SAFE_SUMS[0]


def cost(points: Floats, queries: Floats) -> float:
    """Roughly the nanoseconds that `scan` takes."""
    return 2e4 + (len(queries) + 20) * (100 + 0.15 * (points.size + len(points)))


def scan(
    points: Floats, queries: Floats, limit: float, p: float, k: int, order: int
) -> Hits | None:
    """Each query's points within `limit`, or None if an `Index` must answer or refuse instead.

    Unless `k` is 0, each gets exactly k, filled up with the distance inf and the row `len(points)`.
    """
    count, dim = points.shape
    if not (count and dim <= FEW_COLUMNS and k < _MOST_FOUND and limit >= 0 and float(p) in STEPS):
        return None
    if not all(are_within(read_only(each.ravel()), _LARGEST) for each in (points, queries)):
        return None
    room = len(queries) * (k or min(count, _MOST_FOUND)) + _MOST_FOUND
    distances, rows = np.empty(room), np.empty(room, np.int64)
    offsets, scratch = np.zeros(len(queries) + 1, np.int64), np.empty((dim + 2, count + GROUP))
    asked = read_only(points), read_only(queries), float(limit), k, order
    if not _scan_kernel(float(p))(*asked, scratch, distances, rows, offsets):
        return None
    return Hits(distances[: offsets[-1]], rows[: offsets[-1]], offsets)


@cache
def _scan_kernel(p: float) -> Callable[..., bool]:
    step = STEPS[p]
    distance = euclidean(False) if p == 2 else accumulated(step, False)

    @kernel
    def scan_all(
        points: Floats,
        queries: Floats,
        limit: float,
        k: int,
        order: int,
        scratch: Floats,
        distances: Floats,
        rows: Ints,
        offsets: Ints,
    ) -> bool:
        count, dim = len(points), minimum(points.shape[1], FEW_COLUMNS)
        size, sums, minima = -(-count // GROUP) * GROUP, scratch[dim], scratch[dim + 1]
        for axis in range(dim):  # by column, and padded with points that are infinitely far
            for row in range(size):
                rolled()
                scratch[axis, row] = points[row, axis] if row < count else np.inf
        for query in range(len(queries)):
            # Vector sums pick the candidates, which are then measured as an `Index` would.
            least_row = query + 1 if order == LATER_BY_ROW else 0
            for at in range(least_row & -_WORD, size, GROUP):
                lanes = splat(0.0, GROUP)
                for axis in range(dim):
                    rolled()
                    lanes = step(lanes, queries[query, axis] - load(scratch, (axis, at), GROUP))
                store(sums, at, lanes)
            bound = minimum(limit * limit if p == 2 else limit, SAFE_SUMS[1])
            if k:
                bound = minimum(cutoff(sums, size, k, minima), bound)
            bound = bound * _RELATIVE + _ABSOLUTE
            start = end = offsets[query]
            for first in range(least_row & -_WORD, size, _WORD):
                close = 0
                for at in range(first, minimum(first + _WORD, size), GROUP):
                    close |= bits(load(sums, at, GROUP) <= bound) << at - first
                close &= -1 << maximum(least_row - first, 0)
                while close:
                    row, close = first + trailing_zeros(close), close & (close - 1)
                    apart = distance(queries[query], points[row], dim, (p, NO_BOX, 1.0))
                    if apart > limit:
                        continue
                    if end - start == _MOST_FOUND:
                        return False
                    place, end = end, end + 1
                    sorted_from = start if order == NEAREST_FIRST else end
                    while place > sorted_from and distances[unsigned(place - 1)] > apart:
                        to, before = unsigned(place), unsigned(place - 1)
                        distances[to], rows[to], place = distances[before], rows[before], place - 1
                    distances[unsigned(place)], rows[unsigned(place)] = apart, row
            for place in range(end, start + k):
                rolled()
                distances[place], rows[place] = np.inf, count
            offsets[query + 1] = start + k if k else end
        return True

    return scan_all
