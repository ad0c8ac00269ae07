"""The box tree: the method for few dimensions, and for many that hide a few.

Coordinates are stored by column in curve order, so a leaf is measured by a few vector operations.
Queries are taken in curve order too. Each starts at the node where the one before it started
looking at leaves, and works up to the root.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
    widen,
)
from nearfit.neighbours import chart as charts
from nearfit.neighbours.boxes import LEAF, build_nodes
from nearfit.neighbours.collect import Collector, anticipate, begin, finish, offer, worst
from nearfit.neighbours.duplicates import find_twins, positions_by_row
from nearfit.neighbours.formulas import Formula, add_square, wrapped
from nearfit.neighbours.morton import spatial_order
from nearfit.neighbours.rows import take
from nearfit.neighbours.searcher import Searcher
from nearfit.neighbours.space import Space

_NONE = read_only(np.empty(0))
_FLOOR = 1e-300  # keeps keys clear of subnormal numbers, which some processes flush to zero
_CEILING = 1e308  # keeps them below infinity, which marks a lane that is done
_AHEAD = 8


class Nodes(NamedTuple):
    columns: Array
    rows: Array
    children: Array
    parents: Array
    boxes: Array
    sides: Floats  # of the periodic box
    stretch: float  # from the metric's radius to these coordinates, with room for rounding


class Tree(Searcher):
    method = "tree"

    def __init__(self, space: Space, arrays: dict[str, Array]) -> None:
        super().__init__(space, arrays)
        arrays, self.chart, stretch = self.arrays, None, 1 + 1e-12
        if "scale" in arrays:
            self.chart = charts.Chart(*(arrays[name] for name in charts.Chart._fields))
            stretch = float(self.chart.scale[0]) * (1 + 8 * charts.ROUNDING + 8 * space.blur)
            columns = arrays["columns"]
        else:  # the columns are the points themselves
            columns, self.points = self.points, self.points.T
        sides = _NONE if space.box is None else space.box
        self.nodes = Nodes(columns, *(arrays[name] for name in Nodes._fields[1:-2]), sides, stretch)
        self.height = int(arrays["height"][0])
        unrolled = len(columns) if len(columns) in (2, 3) else 0
        self.kernel = _search_kernel(
            space.distance, space.radius, space.norm, bool(sides.size), unrolled, bool(self.chart)
        )

    @classmethod
    def build(cls, space: Space, points: Array, threads: int, borrow: bool) -> Self:
        points = np.ascontiguousarray(points)
        firsts, twins = find_twins(points)
        distinct = points if firsts is None else points[firsts]
        chart = charts.make_chart(space, distinct)
        coordinates = chart.coordinates(space, distinct, threads) if chart else distinct
        order, depths = spatial_order(coordinates, LEAF, threads)
        # Rows of an odd number of cache lines do not compete for the same cache sets.
        columns = np.zeros(
            (coordinates.shape[1], (len(order) + LEAF) // 32 * 32 + 48), coordinates.dtype
        )
        take(coordinates, order, threads, out=columns.T)
        arrays = build_nodes(columns, depths, len(order), threads)
        arrays |= {
            "rows": order if firsts is None else firsts[order].astype(np.int32),
            "twins": twins,
        }
        if chart is None:
            return cls(space, arrays | {"points": columns})
        in_order = take(distinct, order, threads)
        return cls(space, arrays | chart._asdict() | {"columns": columns, "points": in_order})

    def search(self, space: Space, queries: Array, numbers: Ints, collector: Collector) -> None:
        places, slacks = queries, _NONE
        if self.chart:
            places, slacks = map(read_only, self.chart.place(space, queries))
        path = np.empty((self.height, LANES + 1))
        self.kernel(
            self.nodes,
            self.points,
            space.constants,
            queries,
            places,
            slacks,
            numbers,
            collector,
            path,
        )

    def order(self, queries: Array, threads: int) -> Array | None:
        if len(queries) < 1024 or len(self.nodes.rows) <= 2 * LEAF:
            return None
        places = self.chart.coordinates(self.space, queries, threads) if self.chart else queries
        return spatial_order(places, max(LEAF, len(queries) // len(self.nodes.rows)), threads)[0]

    def cost(self) -> float:
        return float(40 + min(len(self.nodes.rows), 30 * 1.7 ** len(self.nodes.columns)))

    def stored_points(self, threads: int) -> Array:
        return take(self.points, positions_by_row(self.nodes.rows, self.twins), threads)


@inline
def _tagged(bounds: Lanes, lanes: Lanes, present: Lanes) -> Lanes:
    """Keys: bounds with their lane in the last bits, so that the least one says where it is."""
    numbered = reinterpret(minimum(bounds, _CEILING), np.int64) & -LEAF | lanes
    return select(present, reinterpret(numbered, np.float64), np.inf)


@inline
def _lane(key: float) -> Any:
    return reinterpret(key, np.int64) & (LEAF - 1)


@cache
def _geometry(step: Callable[..., Lanes], periodic: bool, unrolled: int) -> tuple[Any, ...]:
    """Lower bounds in one norm (squared, if euclidean) on the distances of boxes and of points."""
    is_squared = step is add_square

    @inline
    def child_keys(nodes: Nodes, node: int, place: Floats) -> Lanes:
        bounds = splat(_FLOOR)
        for axis in range(unrolled or place.size):
            below = widen(load(nodes.boxes, (node, axis, 0, 0))) - place[axis]
            above = place[axis] - widen(load(nodes.boxes, (node, axis, 1, 0)))
            gap = maximum(maximum(below, above), 0.0)
            if periodic:  # the way round to the far side of the box may be shorter
                gap = minimum(gap, nodes.sides[axis] + minimum(below, above))
            bounds = step(bounds, gap)
        return _tagged(bounds, lane_numbers(), load(nodes.children, (node, 1, 0)) != 0)

    @inline
    def point_keys(nodes: Nodes, first: int, count: int, place: Floats) -> Lanes:
        bounds = splat(_FLOOR, LEAF)
        for axis in range(unrolled or place.size):
            gap = place[axis] - widen(load(nodes.columns, (axis, first), LEAF))
            bounds = step(bounds, wrapped(gap, nodes.sides[axis]) if periodic else gap)
        return _tagged(bounds, lane_numbers(LEAF), lane_numbers(LEAF) < count)

    @inline
    def largest_key(radius: float) -> Any:
        return minimum((radius * radius if is_squared else radius) + 2 * _FLOOR, 1.5 * _CEILING)

    @inline
    def enclosing(nodes: Nodes, node: int, place: Floats) -> int:
        """The nearest of `node` and its ancestors whose box holds `place`, or the root."""
        while node:
            parent, slot, inside = nodes.parents[node] >> 3, nodes.parents[node] & 7, True
            for axis in range(unrolled or place.size):
                inside &= nodes.boxes[parent, axis, 0, slot] <= place[axis]
                inside &= nodes.boxes[parent, axis, 1, slot] >= place[axis]
            if inside:
                break
            node = parent
        return node

    return child_keys, point_keys, largest_key, enclosing


@cache
def _search_kernel(
    distance: Formula,
    radius: Callable[[float, int, Any], float],
    step: Callable[..., Lanes],
    periodic: bool,
    unrolled: int,
    is_charted: bool,
) -> Callable[..., None]:
    child_keys, point_keys, largest_key, enclosing = _geometry(step, periodic, unrolled)
    known_size = 0 if is_charted else unrolled

    @kernel
    def search(
        nodes: Nodes,
        points: Array,
        constants: Any,
        queries: Floats,
        places: Floats,
        slacks: Floats,
        numbers: Ints,
        collector: Collector,
        path: Floats,  # for each level under way: the keys of the children left, and the node
    ) -> None:
        size, home = known_size or queries.shape[1], 0
        for i in range(numbers.size):
            anticipate(collector, numbers[min(i + _AHEAD, numbers.size - 1)])
            number, query, place = numbers[i], queries[i], places[i]
            slack = slacks[i] if is_charted else 0.0
            begin(collector, 0, number)
            reach = largest_key(
                radius(worst(collector, 0), size, constants) * nodes.stretch + slack
            )
            node = home = enclosing(nodes, home, place)
            keys, level, met_leaf = child_keys(nodes, node, place), 0, False
            while True:
                if not bits(keys <= reach):  # nothing is left here: resume a level, or climb
                    if level:
                        level -= 1
                        keys, node = load(path, (level, 0)), int(path[level, LANES])
                    elif node:
                        node, done = nodes.parents[node] >> 3, nodes.parents[node] & 7
                        keys = select(
                            lane_numbers() == done, np.inf, child_keys(nodes, node, place)
                        )
                    else:
                        break
                    continue
                key = lowest(keys)
                keys = select(keys == key, np.inf, keys)
                child, count = (
                    nodes.children[node, 0, _lane(key)],
                    nodes.children[node, 1, _lane(key)],
                )
                if count < 0:
                    store(path, (level, 0), keys)
                    path[level, LANES] = node
                    node, keys, level = child, child_keys(nodes, child, place), level + 1
                    continue
                home, met_leaf = home if met_leaf else node, True
                candidates = point_keys(nodes, child, count, place)
                while bits(candidates <= reach):
                    key = lowest(candidates)
                    candidates = select(candidates == key, np.inf, candidates)
                    position = child + _lane(key)
                    measured = distance(query, points[position], size, constants)
                    offer(collector, 0, number, measured, nodes.rows[position])
                    limit = radius(worst(collector, 0), size, constants)
                    reach = largest_key(limit * nodes.stretch + slack)
            finish(collector, 0, number)

    return search
