"""Matching by a chain of nearest neighbours, for queries that crowd around the same points.

From a query go to its nearest free point, from that to its nearest waiting query, and so on. The
pairs get ever less, so the chain ends in two that are each other's nearest, and the greedy matching
must have that pair. The chain goes on from the link before. That takes about three searches a pair,
however the rows lie.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Translation
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import for_kernel
from nearfit.neighbours.collector.result_set import Constraints, is_allowed, limit_for
from nearfit.neighbours.collector.sort import precedes
from nearfit.neighbours.methods.bvh.bounds import RELATIVE_MARGIN, bound_functions
from nearfit.neighbours.methods.duplicates.points import codes_of
from nearfit.neighbours.metrics.base import BaseMetric, Measure
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, add_square
from nearfit.neighbours.one_to_one.ledger import Ledger, enter
from nearfit.neighbours.one_to_one.shrinking import (
    CHILD,
    FIRST_AXIS,
    HIGH,
    ID,
    LOW,
    RANK,
    START,
    STOP,
    plant,
    retire,
)
from nearfit.neighbours.points.base import PointSet

_QUERIES, _POINTS = range(2)
_NONE = -1
_STRIDE = 16
_PLANTING, _SEARCHING, _BETWEEN_PAUSES = 200, 300, 1e8  # nanoseconds: a row, a search, and Ctrl-C


class Remainder(NamedTuple):
    """The rows of one side that are still to be matched, by part and then by id."""

    points: PointSet
    ids: Ints
    parts: Ints


class _Space(NamedTuple):
    """The rows by position as the metric takes them, and how its distances become radii."""

    queries: Array
    points: Array
    constants: Any
    dim: int
    radius_constants: Any
    factor: float
    rounding: float
    periods: Floats


class _Links(NamedTuple):
    """The chain, whose even links are queries, and room for a search's nodes."""

    positions: Ints
    distances: Floats  # from the link before
    state: Ints  # its length, the position at which it started, and how many queries wait
    nodes: Ints
    bounds: Floats


def _has_axes(metric: BaseMetric, dim: int) -> bool:
    return metric.bound.norm is not None and dim <= FEW_COLUMNS


def _search_cost(metric: BaseMetric, dim: int, count: float) -> float:
    scan = count * (metric.cost + 3)
    return _SEARCHING + (min(scan, _SEARCHING * 1.6**dim) if _has_axes(metric, dim) else scan)


def chain_cost(metric: BaseMetric, dim: int, pairs: int, queries: int, points: int) -> float:
    """Roughly the nanoseconds that it takes to make so many more pairs."""
    if metric.why_not_compiled():
        return math.inf
    search = _search_cost(metric, dim, (queries + points) / 3)
    return _PLANTING * (queries + points) + 3 * min(pairs, points) * search


def match_by_chain(
    ledger: Ledger,
    metric: BaseMetric,
    queries: Remainder,
    points: Remainder,
    constraints: Constraints,
    threads: int,
) -> None:
    """Make all the pairs that remain."""
    sides, dim = (queries, points), points.points.dim
    metric, encoded = metric.encode(points.points)
    tables, scale = _tables(metric, sides, bool(constraints.direction))
    part_count = 1 + max(int(side.parts[-1]) for side in sides)
    trees, orders = zip(
        *(
            plant(table, codes_of(side.points), side.parts, part_count, threads)
            for table, side in zip(tables, sides, strict=True)
        ),
        strict=True,
    )
    asked, held = queries.points.take(orders[0]), encoded.take(orders[1])
    metric = metric.prepare(held, asked, len(asked) * len(held))
    bound, operands = metric.bound, metric.operands(held, asked)
    periods = np.full(tables[0].shape[1] - FIRST_AXIS, np.inf)
    if bound.box is not None and len(periods):
        periods = bound.box * scale
    space = _Space(
        operands.queries,
        for_kernel(np.ascontiguousarray(held.array)),
        operands.constants,
        dim,
        metric.constants if bound.norm else (),
        scale * (1 + RELATIVE_MARGIN + 8 * bound.rounding),
        4 * bound.rounding,
        periods,
    )
    size = len(asked) + len(held) + 2
    positions, nodes = np.empty((2, size), np.int64)
    links = _Links(positions, np.empty(size), np.array([0, 0, len(asked)]), nodes, np.empty(size))
    follow = _chain_kernel(metric.measure, bound.norm or add_square, bound.radius)
    searches = int(_BETWEEN_PAUSES / _search_cost(metric, dim, size)) + 1
    ids = [side.ids[order].item for side, order in zip(sides, orders, strict=True)]
    with Translation(rows={"queries": ids[0], "points": ids[1]}):
        while not follow(trees, space, constraints, ledger, links, searches):
            pass


def _tables(
    metric: BaseMetric, sides: tuple[Remainder, ...], has_direction: bool
) -> tuple[list[Floats], float]:
    """The values that `plant` takes, and by how much their coordinates were scaled."""
    places, scale = [np.empty((len(side.ids), 0)) for side in sides], 1.0
    if _has_axes(metric, sides[0].points.dim):
        places = [metric.bound.embed(side.points.array).astype(np.float64) for side in sides]
        largest = max(max(each.max(), -each.min(), 1e-300) for each in places)
        scale = math.ldexp(1, -math.frexp(largest)[1])  # a power of two changes no digit
    ranks = [np.zeros(len(side.ids), np.int64) for side in sides]
    if has_direction:
        line = np.concatenate([side.points.array[:, 0] for side in sides])
        ranks = np.split(np.unique(line, return_inverse=True)[1], [len(sides[0].ids)])
    columns = zip(sides, ranks, places, strict=True)
    return [np.column_stack([s.ids, r, p * scale]) for s, r, p in columns], scale


@inline
def _next_origin(position: int, count: int) -> int:
    """Chains start all over the place, since a search from inside a hole meets all of its rim."""
    if position + _STRIDE < count:
        return position + _STRIDE
    return (position % _STRIDE + 1) % min(_STRIDE, count)


@cache
def _chain_kernel(measure: Measure, norm: Any, radius: Any) -> Callable[..., bool]:
    functions = bound_functions(norm, True)
    step, gap, bound_to_prune = functions.step, functions.gap, functions.bound_to_prune

    @inline
    def lower_bound(own: Floats, low: Floats, high: Floats, periods: Floats, way: int) -> Any:
        """From a row to a box. It is inf if that is empty, or lies the wrong way."""
        bound = 0.0
        for axis in range(periods.size):
            at = FIRST_AXIS + axis
            bound = step(bound, gap(low[at] - own[at], own[at] - high[at], periods, axis))
        is_beyond = (way > 0) & (high[RANK] < own[RANK]) | (way < 0) & (low[RANK] > own[RANK])
        return np.inf if is_beyond | (low[ID] == np.inf) else bound

    @inline
    def between(space: _Space, side: int, own: int, other: int, limit: float) -> float:
        """The metric always gets the query first, since it need not be symmetric."""
        query, point = (own, other) if side == _QUERIES else (other, own)
        return measure(space.queries, query, space.points, point, limit, space.constants)

    @inline
    def reach_of(space: _Space, own: Floats, distance: float) -> float:
        """The greatest lower bound that something within this distance of a row can have."""
        length = 0.0
        for axis in range(FIRST_AXIS, own.size):
            length += abs(own[axis])
        scaled = radius(distance, space.dim, space.radius_constants) * space.factor
        return bound_to_prune(scaled + space.rounding * length)

    @inline
    def nearest(
        trees: Any, link: int, space: _Space, constraints: Constraints, links: _Links
    ) -> tuple[float, int]:
        """The distance and position of the partner that makes the least pair with a link."""
        side, start = link % 2, links.positions[link]
        tree, own, periods = trees[1 - side], trees[side].values[start], space.periods
        way = constraints.direction if side == _QUERIES else -constraints.direction
        # A point ignores the queries' limits. One that is out of its reach finds a nearer or none.
        best = limit_for(constraints.limits, int(own[ID])) if side == _QUERIES else np.inf
        best_id, partner = np.inf, _NONE
        if link and links.distances[link] <= best:
            best, partner = links.distances[link], links.positions[link - 1]
            best_id = tree.values[partner, ID]
        reach, twin, size = reach_of(space, own, best), start, 0
        while not size or twin != start:
            links.nodes[size], links.bounds[size] = trees[side].parts[twin], 0.0
            twin, size = trees[side].twins[twin], size + 1
        while size:
            size -= 1
            if links.bounds[size] > reach:
                continue
            node = links.nodes[size]
            first, stop = tree.links[node, START], tree.links[node, STOP]
            child = tree.links[node, CHILD]
            if child:
                # No bound can rule out a tie, but among copies one distance speaks for all.
                if tree.runs[first] == tree.runs[stop - 1]:
                    distance = between(space, side, start, first, best)
                    if not precedes(distance, tree.boxes[node, LOW, ID], best, best_id):
                        continue
                one, other = tree.boxes[child], tree.boxes[child + 1]
                to_one = lower_bound(own, one[LOW], one[HIGH], periods, way)
                to_other = lower_bound(own, other[LOW], other[HIGH], periods, way)
                is_other_nearer = to_other < to_one
                links.nodes[size], links.nodes[size + 1] = (
                    child + 1 - is_other_nearer,
                    child + is_other_nearer,
                )
                links.bounds[size] = max(to_one, to_other)
                links.bounds[size + 1] = min(to_one, to_other)
                size += 2
                continue
            for position in range(first, stop):
                row = tree.values[position]
                if not tree.is_there[position] or lower_bound(own, row, row, periods, way) > reach:
                    continue
                query, point = (own[ID], row[ID]) if side == _QUERIES else (row[ID], own[ID])
                if is_allowed(constraints, int(query), int(point)):
                    distance = between(space, side, start, position, best)
                    if precedes(distance, row[ID], best, best_id):
                        best, best_id, partner = distance, row[ID], position
                        reach = reach_of(space, own, best)
        return best, partner

    @kernel
    def follow(
        trees: Any,
        space: _Space,
        constraints: Constraints,
        ledger: Ledger,
        links: _Links,
        searches: int,
    ) -> bool:
        """Go on for so many searches, and say whether all queries have retired."""
        length, origin, waiting = links.state[0], links.state[1], links.state[2]
        queries, points = trees
        for _ in range(searches):
            if not waiting:
                return True
            while not length:
                origin = _next_origin(origin, queries.is_there.size)
                links.positions[0], length = origin, int(queries.is_there[origin])
            last = length - 1
            distance, partner = nearest(trees, last, space, constraints, links)
            if partner == _NONE:  # only a query can be so alone, as a point has the link before
                retire(queries, links.positions[last])
                length, waiting = length - 1, waiting - 1
            elif last and partner == links.positions[last - 1]:
                query, point = links.positions[last - last % 2], links.positions[(last - 1) | 1]
                retire(points, point)
                if enter(ledger, int(queries.values[query, ID]), distance, int(points.values[point, ID])):
                    retire(queries, query)
                    waiting -= 1
                # A query that kept on would dig a hole around itself. It waits for its next turn.
                length = length - 2 if length > 3 else 0
            else:
                links.positions[length], links.distances[length] = partner, distance
                length += 1
        links.state[0], links.state[1], links.state[2] = length, origin, waiting
        return False

    return follow
