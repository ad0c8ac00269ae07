"""Matching by a chain of nearest neighbours, for queries that crowd around the same points.

From a query go to its nearest free point, from that to its nearest waiting query, and so on. Each
link is shorter than the last, so the chain ends in two that are each other's nearest. The greedy
matching must have that pair, and the chain goes on from the link before. That takes about three
searches a pair, however the rows lie.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Translation
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, bits, for_kernel, load, splat, trailing_zeros
from nearfit.neighbours.collector.result_set import Constraints, is_allowed, limit_for
from nearfit.neighbours.collector.sort import precedes
from nearfit.neighbours.methods.bvh.bounds import RELATIVE_MARGIN, bound_functions
from nearfit.neighbours.methods.bvh.build import LEAF_SIZE
from nearfit.neighbours.methods.duplicates.points import codes_of
from nearfit.neighbours.metrics.base import BaseMetric, Measure, NormBound
from nearfit.neighbours.metrics.elapsed import IN_TICKS, Elapsed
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
    ShrinkingTree,
    are_there,
    build_tree,
    is_there,
    retire,
)
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.times import TimePoints

_QUERIES, _POINTS = range(2)
_NONE = -1
_STRIDE = 16  # positions between the starts of two chains
_BUILDING, _SEARCHING = 200, 300  # nanoseconds for each row, and for each search
_BETWEEN_PAUSES = 1e8  # nanoseconds; the kernel returns this often, so that Ctrl-C works


class Remainder(NamedTuple):
    """The rows of one side that are still to be matched, by part and then by id."""

    points: PointSet
    ids: Ints
    parts: Ints


class _BothSides(NamedTuple):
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
    own: Floats  # the columns of the row that is searched from


def _bound(metric: BaseMetric, dim: int) -> NormBound:
    """The bound for pruning boxes. If it has no norm, a search measures all the distinct rows."""
    if isinstance(metric, Elapsed):
        return IN_TICKS
    return metric.bound if dim <= FEW_COLUMNS else NormBound()


def _search_cost(metric: BaseMetric, dim: int, count: float) -> float:
    scan = count * (2 * metric.cost + 3)
    return _SEARCHING + (min(scan, _SEARCHING * 1.6**dim) if _bound(metric, dim).norm else scan)


def chain_cost(metric: BaseMetric, dim: int, pairs: int, queries: int, points: int) -> float:
    """Roughly the nanoseconds that it takes to make so many more pairs."""
    if metric.why_not_compiled():
        return math.inf
    search = _search_cost(metric, dim, (queries + points) / 3)
    return _BUILDING * (queries + points) + 3 * min(pairs, points) * search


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
    bound = _bound(metric, dim)
    tables, scale = _tables(bound, sides, bool(constraints.direction))
    part_count = 1 + max(int(side.parts[-1]) for side in sides)
    trees, orders = zip(
        *(
            build_tree(table, codes_of(side.points), side.parts, part_count, threads)
            for table, side in zip(tables, sides, strict=True)
        ),
        strict=True,
    )
    asked, held = queries.points.take(orders[0]), encoded.take(orders[1])
    metric = metric.prepare(held, asked, len(asked) * len(held))
    own = metric.operands(held, asked)
    operands = _BothSides(
        own.queries,
        for_kernel(np.ascontiguousarray(held.array)),
        own.constants,
        dim,
        metric.constants if bound.norm else (),
        scale * (1 + RELATIVE_MARGIN + 8 * bound.rounding),
        4 * bound.rounding,
        np.empty(0) if bound.box is None else bound.box * scale,
    )
    size = len(asked) + len(held) + 2
    positions, nodes = np.empty((2, size), np.int64)
    links = _Links(
        positions,
        np.empty(size),
        np.array([0, 0, len(asked)]),
        nodes,
        np.empty(size),
        tables[0][0].copy(),
    )
    follow = _chain_kernel(
        metric.measure, bound.norm or add_square, bound.radius, bound.box is not None
    )
    searches = int(_BETWEEN_PAUSES / _search_cost(metric, dim, size)) + 1
    ids = [side.ids[order].item for side, order in zip(sides, orders, strict=True)]
    with Translation(rows={"queries": ids[0], "points": ids[1]}):
        while not follow(trees, operands, constraints, ledger, links, searches):
            pass


def _tables(
    bound: NormBound, sides: tuple[Remainder, ...], has_direction: bool
) -> tuple[list[Floats], float]:
    """The values that `build_tree` takes, and by how much their coordinates were scaled."""
    places, scale = [np.empty((len(side.ids), 0)) for side in sides], 1.0
    queries, points = (side.points for side in sides)
    arrays = [queries.array, points.array]
    if isinstance(queries, TimePoints) and isinstance(points, TimePoints):
        arrays[_POINTS] = points.array * points.scale_to(queries.dtype)
    if bound.norm:
        places = [np.asarray(bound.embed(rows), np.float64) for rows in arrays]
        largest = max(max(each.max(), -each.min(), 1e-300) for each in places)
        scale = math.ldexp(1, -math.frexp(largest)[1])  # a power of two changes no digit
    ranks = [np.zeros(len(side.ids), np.int64) for side in sides]
    if has_direction:
        line = np.concatenate(arrays)[:, 0]
        ranks = np.split(np.unique(line, return_inverse=True)[1], [len(sides[0].ids)])
    columns = zip(sides, ranks, places, strict=True)
    return [np.column_stack([s.ids, r, p * scale]) for s, r, p in columns], scale


@inline
def _next_origin(position: int, count: int) -> int:
    """Where the next chain starts. Starts are spread out, since searching from a hole is slow."""
    if position + _STRIDE < count:
        return position + _STRIDE
    return (position % _STRIDE + 1) % min(_STRIDE, count)


@cache
def _chain_kernel(measure: Measure, norm: Any, radius: Any, periodic: bool) -> Callable[..., bool]:
    functions = bound_functions(norm, periodic)
    step, gap, bound_to_prune = functions.step, functions.gap, functions.bound_to_prune

    @inline
    def box_bound(own: Floats, box: Floats, periods: Floats, way: int) -> Any:
        """A lower bound, which is inf if the box is empty or lies the wrong way."""
        bound = 0.0
        for at in range(FIRST_AXIS, own.size):
            below, above = box[LOW, at] - own[at], own[at] - box[HIGH, at]
            bound = step(bound, gap(below, above, periods, at - FIRST_AXIS))
        is_beyond = way * (box[HIGH if way > 0 else LOW, RANK] - own[RANK]) < 0
        return np.inf if is_beyond | (box[LOW, ID] == np.inf) else bound

    @inline
    def leaf_bounds(own: Floats, tree: ShrinkingTree, first: int, periods: Floats) -> Lanes:
        bounds = splat(0.0, LEAF_SIZE)
        for at in range(FIRST_AXIS, own.size):
            gaps = load(tree.columns, (at, first), LEAF_SIZE) - own[at]
            bounds = step(bounds, gap(gaps, -gaps, periods, at - FIRST_AXIS))
        return bounds

    @inline
    def between(operands: _BothSides, side: int, own: int, other: int, limit: float) -> float:
        """The metric always gets the query first, since it need not be symmetric."""
        query, point = (own, other) if side == _QUERIES else (other, own)
        return measure(operands.queries, query, operands.points, point, limit, operands.constants)

    @inline
    def pruning_bound(operands: _BothSides, own: Floats, distance: float) -> float:
        """The greatest lower bound that something within this distance of a row can have."""
        length = 0.0
        for axis in range(FIRST_AXIS, own.size):
            length += abs(own[axis])
        scaled = radius(distance, operands.dim, operands.radius_constants) * operands.factor
        return bound_to_prune(scaled + operands.rounding * length)

    @inline
    def nearest(
        trees: Any, link: int, operands: _BothSides, constraints: Constraints, links: _Links
    ) -> tuple[float, int]:
        """The distance and position of the partner that makes the least pair with a link."""
        side, start = link % 2, links.positions[link]
        tree, own, periods = trees[1 - side], links.own, operands.periods
        for column in range(own.size):
            own[column] = trees[side].columns[column, start]
        way = constraints.direction if side == _QUERIES else -constraints.direction
        # A point ignores the queries' limits: each applies its own when the chain comes to it.
        best = limit_for(constraints.limits, int(own[ID])) if side == _QUERIES else np.inf
        best_id, partner = np.inf, _NONE
        if link and links.distances[link] <= best:
            best, partner = links.distances[link], links.positions[link - 1]
            best_id = tree.columns[ID, partner]
        cutoff, entry, size = pruning_bound(operands, own, best), start, 0
        while not size or entry != start:  # stack the root of each part that the row is in
            links.nodes[size], links.bounds[size] = trees[side].parts[entry], 0.0
            entry, size = trees[side].next_entry[entry], size + 1
        while size:
            size -= 1
            if links.bounds[size] > cutoff:
                continue
            node = links.nodes[size]
            first, stop = tree.links[node, START], tree.links[node, STOP]
            child = tree.links[node, CHILD]
            if child:
                # No bound can rule out a tie, but among copies one distance speaks for all.
                if tree.runs[first] == tree.runs[stop - 1]:
                    distance = between(operands, side, start, first, best)
                    if not precedes(distance, tree.boxes[node, LOW, ID], best, best_id):
                        continue
                to_one = box_bound(own, tree.boxes[child], periods, way)
                to_other = box_bound(own, tree.boxes[child + 1], periods, way)
                is_other_nearer = to_other < to_one
                links.nodes[size] = child + 1 - is_other_nearer
                links.nodes[size + 1] = child + is_other_nearer
                links.bounds[size] = max(to_one, to_other)
                links.bounds[size + 1] = min(to_one, to_other)
                size += 2
                continue
            bounds = leaf_bounds(own, tree, first, periods)
            ahead = (load(tree.columns, (RANK, first), LEAF_SIZE) - own[RANK]) * float(way)
            close = bits(are_there(tree, first, stop) & (bounds <= cutoff) & (ahead >= 0.0))
            while close:
                position = first + trailing_zeros(close)
                close &= close - 1
                other = tree.columns[ID, position]
                query, point = (own[ID], other) if side == _QUERIES else (other, own[ID])
                if is_allowed(constraints, int(query), int(point)):
                    distance = between(operands, side, start, position, best)
                    if precedes(distance, other, best, best_id):
                        best, best_id, partner = distance, other, position
                        cutoff = pruning_bound(operands, own, best)
                        close &= bits(bounds <= cutoff)
        return best, partner

    @kernel
    def follow(
        trees: Any,
        operands: _BothSides,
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
                origin = _next_origin(origin, queries.parts.size)
                links.positions[0], length = origin, int(is_there(queries, origin))
            last = length - 1
            distance, partner = nearest(trees, last, operands, constraints, links)
            if partner == _NONE:  # it is a query, since a point always has the link before
                retire(queries, links.positions[last])
                length, waiting = length - 1, waiting - 1
            elif last and partner == links.positions[last - 1]:
                query, point = links.positions[last - last % 2], links.positions[(last - 1) | 1]
                number, row = int(queries.columns[ID, query]), int(points.columns[ID, point])
                retire(points, point)
                if enter(ledger, number, distance, row):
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
