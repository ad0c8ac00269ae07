"""The filter for packed bits, which reads only the columns that a query has set.

Points are sorted by size, their number of set bits, and cut into tiles. A tile has a plane for each
column: one vector, with a bit for each point. Adding a query's planes, digit by digit, counts what
all those points share with it. Only those that share enough are measured, and a tile whose sizes
rule that out is skipped.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, aligned_zeros, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    bits,
    leading_zeros,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
    trailing_zeros,
    unsigned,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.result_set import Collector, offer, worst
from nearfit.neighbours.methods.base import (
    Cost,
    SearchMethod,
    begin_all,
    expected_updates,
    finish_all,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import prefetch_row, rows_per_chunk

_TILE = 64 * LANES  # points
_AT_ONCE = 16  # planes that are added in registers


class BitTiles(NamedTuple):
    planes: Ints  # by tile, column and lane. A last plane of each tile is empty
    rows: Array  # by position
    sizes: Array


class BitQueries(NamedTuple):
    rows: Ints  # as the metric measures them
    sizes: Array
    columns: Array  # by query: those that are set, then the empty plane up to a whole group
    needed: Ints  # by query: how many bits the last tile had to share with it


class BitFilter(SearchMethod):
    name = "filter"
    block = 256
    interleaves = True
    _share = slice(None)
    """The tiles that are searched."""

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        points = points.owned(threads, borrow)
        words, count = read_only(points.array), -(-points.count // _TILE)
        sizes = _sizes(words, threads)
        rows = np.argsort(sizes.astype(np.min_scalar_type(points.dim)), kind="stable")
        planes = aligned_zeros((count, 64 * words.shape[1] + 1, LANES), np.int64)
        chunk = rows_per_chunk(words) // _TILE + 1
        run_chunks(partial(_slice_bits, words, rows, planes), count, chunk, threads)
        return cls(metric, points, BitTiles(planes, rows.astype(np.int32), sizes[rows])._asdict())

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        measured = min(count, 64 + 3 * expected_updates(count, k))
        query = 100 + count * (20 + dim / 4) / _TILE + measured * (metric.cost + 5)
        return Cost(5e4 + count * (8 + dim / 32), query)

    def query_order(self, queries: PointSet, threads: int) -> Array | None:
        """Queries of like size go together, since they need the same tiles."""
        return np.argsort(self._query_rows(queries, threads)[1], kind="stable")

    def _query_rows(self, queries: PointSet, threads: int) -> tuple[Ints, Array]:
        rows = self.metric.operands(self.points, queries).queries
        return rows, _sizes(rows[:, : self.coordinates.shape[1]], threads)

    def split(self, count: int) -> list[SearchMethod]:
        return [self._replace(_share=slice(first, None, count)) for first in range(count)]

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        tiles, (rows, sizes) = BitTiles(**self.arrays), self._query_rows(queries, 1)
        # The tiles nearest in size go first, since they are likeliest to tighten the limits.
        order = np.arange(len(tiles.planes))[self._share]
        middle = np.searchsorted(tiles.sizes, sizes[len(sizes) // 2]) // _TILE
        order = order[np.argsort(np.abs(order - middle), kind="stable")]
        columns = np.full((len(rows), sizes.max() + _AT_ONCE), tiles.planes.shape[1] - 1, np.int32)
        batch = BitQueries(rows, sizes, columns, np.zeros(len(rows), np.int64))
        digits = aligned_zeros((32, LANES), np.int64)  # of each point's count, in binary
        search = _search_kernel(metric.of_counts, metric.distance)
        points = self.coordinates, metric.constants
        search(tiles, order, *points, batch, query_indices, collector, digits)


def _sizes(words: Ints, threads: int) -> Array:
    def count(start: int, stop: int) -> Any:
        return np.bitwise_count(words[start:stop].view(np.uint64)).sum(axis=1, dtype=np.int32)

    return np.concatenate(run_chunks(count, len(words), rows_per_chunk(words), threads))


@kernel
def _slice_bits(words: Ints, rows: Ints, planes: Ints, start: int, stop: int) -> None:
    """Fill the planes of some tiles. Each lane's 64 words form a square of bits to transpose."""
    for tile in range(start, stop):
        own, first = planes[tile], tile * _TILE
        for at in range(minimum(_TILE, rows.size - first)):
            prefetch_row(words, rows[minimum(first + at + 8, rows.size - 1)])
            point = words[rows[first + at]]
            for word in range(point.size):
                own[unsigned(64 * word + at % 64), unsigned(at // 64)] = point[word]
        for top in range(0, 64 * words.shape[1], 64):
            side, low_halves = 32, (1 << 32) - 1
            while side:  # swap ever smaller blocks across the diagonal
                for pair in range(32):
                    upper = top + pair + (pair & -side)
                    a, b = load(own, (upper, 0)), load(own, (upper + side, 0))
                    differing = ((a >> side) ^ b) & low_halves
                    store(own, (upper, 0), a ^ (differing << side))
                    store(own, (upper + side, 0), b ^ differing)
                side >>= 1
                low_halves ^= low_halves << side


@inline
def _list_columns(words: Ints, columns: Array) -> None:
    found = 0
    for number in range(words.size):
        word = words[number]
        while word:
            columns[found], found = 64 * number + trailing_zeros(word), found + 1
            word &= word - 1


@inline
def _add(a: Lanes, b: Lanes, c: Lanes) -> tuple[Lanes, Lanes]:
    """A full adder for each bit: the sum, and the carry."""
    return a ^ b ^ c, (a & b) | ((a ^ b) & c)


@inline
def _add_four(ones: Lanes, twos: Lanes, planes: Ints, columns: Array, at: int) -> Any:
    """Add four planes to the two lowest digits. Returns those, and the carry."""
    a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
    ones, first = _add(ones, load(planes, (a, 0)), load(planes, (b, 0)))
    ones, second = _add(ones, load(planes, (c, 0)), load(planes, (d, 0)))
    twos, carry = _add(twos, first, second)
    return ones, twos, carry


@inline
def _count_shared(planes: Ints, columns: Array, size: int, digits: Ints) -> int:
    """Set `digits` to how many of a query's columns each point has set. Returns their number."""
    height = 64 - leading_zeros(size | _AT_ONCE - 1)
    ones = twos = fours = eights = splat(0)
    for digit in range(4, height):
        store(digits, (digit, 0), ones)
    for at in range(0, size, _AT_ONCE):
        group = columns[at:]
        ones, twos, first = _add_four(ones, twos, planes, group, 0)
        ones, twos, second = _add_four(ones, twos, planes, group, 4)
        fours, earlier = _add(fours, first, second)
        ones, twos, first = _add_four(ones, twos, planes, group, 8)
        ones, twos, second = _add_four(ones, twos, planes, group, 12)
        fours, later = _add(fours, first, second)
        eights, carry = _add(eights, earlier, later)
        for digit in range(4, height):
            held = load(digits, (digit, 0))
            store(digits, (digit, 0), held ^ carry)
            carry &= held
    for digit, held in enumerate((ones, twos, fours, eights)):
        store(digits, (digit, 0), held)
    return int(height)


@inline
def _at_least(needed: int, digits: Ints, height: int) -> Lanes:
    """A bit for each point whose count is `needed` or more, comparing from the lowest digit up."""
    is_enough = splat(-1)
    for digit in range(height):
        held, is_needed = load(digits, (digit, 0)), splat(-(needed >> digit & 1))
        is_enough = (is_enough & held) | ((is_enough | held) & ~is_needed)
    return is_enough


@cache
def _search_kernel(of_counts: Callable[..., Lanes], distance: Formula) -> Callable[..., None]:
    @inline
    def least_distance(shared: int, query_size: int, least_size: int, dim: float) -> Any:
        size = maximum(least_size, shared)
        both, either = widen(shared), widen(query_size + size - shared)
        return of_counts(both, query_size - both, size - both, dim - either)

    @inline
    def least_shared(guess: int, query_size: int, least_size: int, dim: float, limit: float) -> int:
        """The fewest shared bits with which a point of `least_size` or more is within `limit`."""
        fewest = maximum(query_size + least_size - int(dim), 0)
        needed: int = maximum(guess, fewest)
        while needed > fewest and least_distance(needed - 1, query_size, least_size, dim) <= limit:
            needed -= 1
        while needed <= query_size and least_distance(needed, query_size, least_size, dim) > limit:
            needed += 1
        return needed

    @kernel
    def search(
        tiles: BitTiles,
        order: Ints,
        points: Ints,
        dim: float,
        queries: BitQueries,
        query_indices: Ints,
        collector: Collector,
        digits: Ints,
    ) -> None:
        words = points.shape[1]
        begin_all(collector, query_indices)
        for slot in range(query_indices.size):
            _list_columns(queries.rows[slot, :words], queries.columns[slot])
        for turn in range(order.size):
            planes, start = tiles.planes[order[turn]], order[turn] * _TILE
            coming = tiles.planes[order[minimum(turn + 2, order.size - 1)]]
            stop = minimum(start + _TILE, tiles.rows.size)
            smallest, largest = as_index(tiles.sizes[start]), as_index(tiles.sizes[stop - 1])
            for slot in range(query_indices.size):
                size, limit = as_index(queries.sizes[slot]), worst(collector, slot)
                needed = least_shared(queries.needed[slot], size, smallest, dim, limit)
                queries.needed[slot] = needed
                if needed > minimum(size, largest):
                    continue
                columns, query = queries.columns[slot], queries.rows[slot]
                if query_indices.size == 1:  # no other query brings the planes into the cache
                    for column in columns[:size]:
                        prefetch(coming, (column, 0))
                height = _count_shared(planes, columns, size, digits)
                close = _at_least(needed, digits, height)
                lanes = bits(close != 0)
                while lanes:  # each has a bit for 64 points, after which the limit is read anew
                    lane = trailing_zeros(lanes)
                    left, first = close[lane], start + 64 * lane
                    while left and first + trailing_zeros(left) < stop:
                        row = as_index(tiles.rows[first + trailing_zeros(left)])
                        measured = distance(query, points[row], words, dim)
                        offer(collector, slot, query_indices[slot], measured, row)
                        left &= left - 1
                    needed = least_shared(needed, size, smallest, dim, worst(collector, slot))
                    close = _at_least(minimum(needed, size), digits, height)
                    lanes = bits(close != 0) & -2 << lane
        finish_all(collector, query_indices)

    return search
