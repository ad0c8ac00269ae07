"""The byte filter: the method for many dimensions.

With a point x and a query q measured from a cell's centre and rounded to x̃ and q̃,

    q·x ≤ q̃·x̃ + ‖q − q̃‖‖x̃‖ + ‖q‖‖x − x̃‖.

That bounds the score ‖x‖²/2 − q·x (for inner products, −q·x) from below. Distance grows with the
score, so a point is measured exactly only if its bound is within the query's threshold.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import Lanes, bits, convert, load, multiply_add, sqrt, trailing_zeros
from nearfit.neighbours import codes, rows
from nearfit.neighbours.codes import ERROR, HALF_SQUARE, LENGTH, SLOP, STEP, WILD, quantise
from nearfit.neighbours.collect import Collector, begin, finish, offer, worst
from nearfit.neighbours.duplicates import find_twins
from nearfit.neighbours.formulas import Formula, euclidean, inner_product
from nearfit.neighbours.searcher import SAMPLED, Cost, Searcher, records
from nearfit.neighbours.space import Space
from nearfit.neighbours.tile import PANEL, QUERIES, QUERY_LEVELS, WIDTH, multiply

_euclidean = euclidean(False)
_THRESHOLD = HALF_SQUARE  # where a point's measures have that, a query's have this


class Cells(NamedTuple):
    centres: Floats
    radii: Floats
    starts: Ints  # each cell's first panel
    rows: Array  # by position in the panels, or -1
    panels: Array
    measures: Array
    stops: Ints  # where its panels end, or those that are sampled
    unit_scale: float
    blur: float  # the relative rounding of embedding and of the exact distance


class Block(NamedTuple):
    """The queries of one call, and those of them that are visiting a cell."""

    places: Floats  # by slot: the embedded query
    scales: Floats  # by slot: its factor to the filter's units
    levels: Floats  # by slot and cell: the distance to the centre, squared if euclidean
    slacks: Floats  # by slot
    homes: Ints  # by slot: the nearest cell
    slots: Ints  # by visitor
    octets: Array  # by visitor
    words: Array  # the same memory as `octets`
    biases: Array  # by visitor: what the points' 128 adds to its sums, negated
    measures: Array  # by visitor
    offsets: Floats
    origin: Floats
    sums: Array


class Filter(Searcher):
    method = "filter"
    block = 256
    interleaves = True

    def __init__(self, space: Space, arrays: dict[str, Array]) -> None:
        super().__init__(space, arrays)
        blur = 4 * space.blur + 1e-15 * (self.points.shape[1] + 100)
        scale = float(self.arrays["scale"][0])
        stored = [self.arrays[name] for name in Cells._fields[:-3]]
        self.cells = Cells(*stored, stored[2][1:], scale, blur)
        self.kernel = _search_kernel(space.distance, space.radius, space.norm is None)

    @classmethod
    def build(cls, space: Space, points: Array, threads: int, borrow: bool) -> Self:
        points = rows.own(points, threads, borrow)
        firsts, twins = find_twins(points)
        arrays = codes.encode(space, points, firsts, threads)
        return cls(space, arrays | {"points": points, "twins": twins})

    def search(self, space: Space, queries: Array, numbers: Ints, collector: Collector) -> None:
        count, (cells, size) = len(queries), self.cells.centres.shape
        visitors, width = count + QUERIES, codes.padded(size)
        octets = np.zeros((visitors, width), np.int8)
        block = Block(
            read_only(space.embed(queries)),
            np.empty(count),
            np.empty((count, cells)),
            np.empty(count),
            np.empty(count, np.int64),
            np.empty(visitors, np.int64),
            octets,
            octets.view(np.int32),
            np.zeros(visitors, np.int32),
            np.empty((visitors, 4), np.float32),
            np.zeros(width),
            read_only(np.zeros(size)),
            rows.aligned_zeros((QUERIES, WIDTH), np.int32),
        )
        self.kernel(self.cells, self.points, space.constants, queries, numbers, block, collector)

    def sampled(self) -> Self:
        sample, starts = type(self)(self.space, self.arrays), self.cells.starts
        sample.cells = self.cells._replace(
            stops=read_only(starts[:-1] - np.diff(starts) // -SAMPLED)
        )
        return sample

    @staticmethod
    def estimate(space: Space, count: int, size: int, dimension: float, k: int) -> Cost:
        measuring = records(count, k) * (25 + 2.5 * space.cost(size))
        return Cost(3e5 + count * (60 + 2 * size), 500 + count * (0.14 + size / 300) + measuring)


@inline
def _bounds(measures: Array, lane: int, block: Block, visitor: int, sums: Lanes) -> Lanes:
    """The least scores that WIDTH points of a panel can have."""
    own = block.measures[visitor]
    products = convert(sums, np.float32) * load(measures, (STEP, lane), WIDTH)
    bounds = multiply_add(products, -own[STEP], load(measures, (HALF_SQUARE, lane), WIDTH))
    bounds = multiply_add(load(measures, (LENGTH, lane), WIDTH), -own[ERROR], bounds)
    return multiply_add(load(measures, (ERROR, lane), WIDTH), -own[LENGTH], bounds)


@cache
def _scoring(radius: Callable[[float, int, Any], float], is_product: bool) -> tuple[Any, ...]:
    """How scores relate to the distances of one metric."""

    @inline
    def survey(cells: Cells, block: Block, slot: int) -> None:
        place, size, home = block.places[slot], block.places.shape[1], 0
        block.scales[slot] = cells.unit_scale
        if is_product:  # the order of products is the same at any length of the query
            block.scales[slot] = 1.0 / sqrt(1e-300 - inner_product(place, place, size, ()))
        for cell in range(len(cells.centres)):
            centre = cells.centres[cell]
            if is_product:
                block.levels[slot, cell] = inner_product(place, centre, size, ())
            else:
                block.levels[slot, cell] = _euclidean(place, centre, size, (2.0, centre, 1.0))
            home = cell if block.levels[slot, cell] < block.levels[slot, home] else home
        block.homes[slot] = home

    @inline
    def margin(cells: Cells, block: Block, slot: int, cell: int) -> float:
        """The rounding error in distances from this query that does not shrink with them."""
        scaled = cells.centres[cell] if is_product else block.places[slot]
        return float(cells.blur * _euclidean(block.origin, scaled, scaled.size, (2.0, scaled, 1.0)))

    @inline
    def threshold(
        cells: Cells,
        block: Block,
        slot: int,
        cell: int,
        limit: float,
        slack: float,
        size: int,
        constants: Any,
    ) -> Any:
        """The score above which a point of `cell` is farther than `limit`."""
        level, scale = block.levels[slot, cell], block.scales[slot]
        if is_product:
            score = ((limit - level) * scale + slack + 1e-310 * scale) * cells.unit_scale
        else:
            reach = (radius(limit, size, constants) * (1 + 2 * cells.blur) + slack) * scale
            level *= scale
            if not level * level < WILD / 2:
                return np.inf
            score = (reach * reach - level * level * (1 - 2 * cells.blur)) / 2
        return score + SLOP * abs(score) + 1e-30

    @inline
    def least_score(cells: Cells, block: Block, slot: int, cell: int) -> float:
        if is_product:
            return float(-cells.radii[cell])
        length = block.levels[slot, cell] * block.scales[slot]
        toward = min(cells.radii[cell], length)
        return float(toward * (toward / 2 - length) * (1 + SLOP))

    return survey, margin, threshold, least_score


@cache
def _search_kernel(
    distance: Formula, radius: Callable[[float, int, Any], float], is_product: bool
) -> Callable[..., None]:
    survey, margin, threshold, least_score = _scoring(radius, is_product)

    @inline
    def admit(cells: Cells, block: Block, slot: int, cell: int, visitor: int) -> None:
        centre = block.origin if is_product else cells.centres[cell]
        place, octets = block.places[slot], block.octets[visitor]
        step, square, error, total = quantise(
            place, centre, block.scales[slot], QUERY_LEVELS, block.offsets, octets
        )
        length, own = sqrt(min(square, WILD)), block.measures[visitor]
        own[STEP], own[LENGTH], own[ERROR] = step, length * (1 + SLOP), error + 2 * SLOP * length
        block.slots[visitor], block.biases[visitor] = slot, -128 * total

    @kernel
    def search(
        cells: Cells,
        points: Array,
        constants: Any,
        queries: Floats,
        numbers: Ints,
        block: Block,
        collector: Collector,
    ) -> None:
        size, cell_count = queries.shape[1], len(cells.centres)
        for slot in range(numbers.size):
            begin(collector, slot, numbers[slot], np.inf)
            survey(cells, block, slot)
        # Each query visits its nearest cell first, which often rules out all the others.
        for turn in range(2 * cell_count):
            cell, visitors = turn % cell_count, 0
            for slot in range(numbers.size):
                if (block.homes[slot] == cell) == (turn < cell_count):
                    slack = block.slacks[slot] = margin(cells, block, slot, cell)
                    limit = worst(collector, slot)
                    most = threshold(cells, block, slot, cell, limit, slack, size, constants)
                    if not least_score(cells, block, slot, cell) > most:
                        admit(cells, block, slot, cell, visitors)
                        block.measures[visitors, _THRESHOLD] = most
                        visitors += 1
            for panel in range(cells.starts[cell], cells.stops[cell] if visitors else 0):
                for lane in range(0, PANEL, WIDTH):
                    for first in range(0, visitors, QUERIES):
                        multiply(
                            cells.panels[panel], lane, block.words, block.biases, first, block.sums
                        )
                        for visitor in range(first, min(first + QUERIES, visitors)):
                            sums = load(block.sums, (visitor - first, 0), WIDTH)
                            bounds = _bounds(cells.measures[panel], lane, block, visitor, sums)
                            close = bits(~(bounds > block.measures[visitor, _THRESHOLD]))
                            while close:
                                row = cells.rows[panel * PANEL + lane + trailing_zeros(close)]
                                if row < 0:
                                    break
                                slot = block.slots[visitor]
                                measured = distance(queries[slot], points[row], size, constants)
                                offer(collector, slot, numbers[slot], measured, row)
                                limit, slack = worst(collector, slot), block.slacks[slot]
                                most = np.float32(
                                    threshold(
                                        cells, block, slot, cell, limit, slack, size, constants
                                    )
                                )
                                block.measures[visitor, _THRESHOLD] = most
                                close &= (close - 1) & bits(~(bounds > most))
        for slot in range(numbers.size):
            finish(collector, slot, numbers[slot])

    return search
