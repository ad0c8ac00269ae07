"""The search of a box tree.

Queries come in curve order, so each is like the one before it. It starts at the node where that one
met its first leaf, and works up to the root. For more than a few neighbours it also takes a guess
at its radius from that one, which spares it keeping its candidates in order.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    sqrt,
    store,
    trailing_zeros,
    unsigned,
    widen,
)
from nearfit.neighbours.bounds import Nodes, geometry, take_least
from nearfit.neighbours.collect import (
    IN_ORDER,
    Collector,
    anticipate,
    begin,
    finish,
    limit_of,
    offer,
    repeats,
    worst,
)
from nearfit.neighbours.formulas import Formula

Cursor = tuple[Lanes, int, int]  # the keys of the children left, their node, and its level

_AHEAD = 8
_LEAVES_AT_ONCE = 12
_GUESS_FROM_K, _GUESS_UP_TO_AXES = 4, 4


class Query(NamedTuple):
    number: int
    row: Floats
    place: Floats  # in the tree's coordinates
    slack: float  # by how much rounding may stretch a distance from there
    constants: Any


class Trail(NamedTuple):
    """A walk's scratch space."""

    levels: Floats  # for each level under way: the keys of the children left, then the node
    leaves: Ints  # met but not yet measured: first position << 32 | a bit for each candidate


def make_trail(height: int) -> Trail:
    return Trail(np.empty((height, LANES + 1)), np.empty(_LEAVES_AT_ONCE + 1, np.int64))


@cache
def _leaf_finder(child_keys: Callable[..., Lanes]) -> Callable[..., tuple[Cursor, int, int]]:
    @inline
    def next_leaf(
        nodes: Nodes,
        place: Floats,
        cursor: Cursor,
        reach: float,
        nearest_first: bool,
        levels: Floats,
    ) -> tuple[Cursor, int, int]:
        """Move on to a leaf within reach; give its first position and size, 0 at the end."""
        keys, node, level = cursor
        while True:
            close = bits(keys <= reach)
            if close:
                if nearest_first:
                    keys, lane = take_least(keys)
                else:
                    lane = trailing_zeros(close)
                    keys = select(lane_numbers() == lane, np.inf, keys)
                child = as_index(nodes.children[unsigned(node), 0, unsigned(lane)])
                count = as_index(nodes.children[unsigned(node), 1, unsigned(lane)])
                if count > 0:
                    return (keys, node, level), child, count
                store(levels, (level, 0), keys)
                levels[unsigned(level), LANES] = node
                keys, node, level = child_keys(nodes, child, place), child, level + 1
            elif level:
                level -= 1
                keys, node = load(levels, (level, 0)), int(levels[unsigned(level), LANES])
            elif node:  # all below is done, so climb
                link = nodes.parents[unsigned(node)]
                node, is_done = link >> 3, lane_numbers() == link & 7
                keys = select(is_done, np.inf, child_keys(nodes, node, place))
            else:
                return (keys, node, level), 0, 0

    return next_leaf


@cache
def walker(
    distance: Formula,
    radius: Callable[[float, int, Any], float],
    step: Callable[..., Lanes],
    periodic: bool,
    unrolled: int,
    is_charted: bool,
) -> Callable[..., int]:
    child_keys, point_keys, largest_key, enclosing = geometry(step, periodic, unrolled)
    next_leaf, known_size = _leaf_finder(child_keys), 0 if is_charted else unrolled

    @inline
    def reach_of(nodes: Nodes, query: Query, limit: float) -> Any:
        farthest = radius(limit, query.row.size, query.constants)
        return largest_key(farthest * nodes.stretch + query.slack)

    @inline
    def measure(
        nodes: Nodes, points: Array, leaves: Ints, keys: Lanes, query: Query, collector: Collector
    ) -> None:
        """Offer the candidates of `leaves`, in one loop, whose end is the only branch in doubt.

        A collector that keeps them in order gets one leaf at a time, whose `keys` these are.
        """
        in_order, done, leaf = collector.waiting[0] == IN_ORDER, 0, leaves[0]
        while done < leaves.size - 1:
            lane = trailing_zeros(leaf)
            if in_order:  # the nearest goes first, and may rule out the others
                keys, lane = take_least(keys)
            at, size = unsigned((leaf >> 32) + lane), known_size or query.row.size
            measured = distance(query.row, points[at], size, query.constants)
            offer(collector, 0, query.number, measured, as_index(nodes.rows[at]))
            if not in_order:
                leaf &= leaf - 1
                is_spent = leaf & 0xFFFFFFFF == 0
                leaf, done = select(is_spent, leaves[unsigned(done + 1)], leaf), done + is_spent
            elif not bits(keys <= reach_of(nodes, query, worst(collector, 0))):
                break

    @inline
    def walk(
        nodes: Nodes, points: Array, home: int, query: Query, collector: Collector, trail: Trail
    ) -> int:
        """Search from the node `home` outward; return the node of the first leaf that was met."""
        start = enclosing(nodes, home, query.place)
        first_reach = reach_of(nodes, query, worst(collector, 0))
        cursor = child_keys(nodes, start, query.place), start, as_index(0)
        reach, is_shrinking, met, home = first_reach, np.bool_(True), 0, -1
        while True:
            cursor, first, count = next_leaf(
                nodes, query.place, cursor, reach, is_shrinking, trail.levels
            )
            home = cursor[1] if home < 0 else home
            keys = point_keys(nodes, first, count, query.place)
            close = bits(keys <= reach)
            trail.leaves[unsigned(met)] = first << 32 | close
            met += close != 0
            # Order matters only to a reach that shrinks.
            is_shrinking = (collector.waiting[0] == IN_ORDER) | (reach < first_reach)
            if met and (is_shrinking or met == _LEAVES_AT_ONCE or not count):
                measure(nodes, points, trail.leaves[: met + 1], keys, query, collector)
                reach, met = reach_of(nodes, query, worst(collector, 0)), 0
            if not count:
                return home

    return walk


@cache
def search_kernel(walk: Callable[..., int]) -> Callable[..., None]:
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
        trail: Trail,
    ) -> None:
        home, guess, k = as_index(0), np.inf, collector.output.k
        guesses = (k >= _GUESS_FROM_K) & (places.shape[1] <= _GUESS_UP_TO_AXES)
        wanted = k + 1 + 2.2 * sqrt(widen(k))  # hits, for fewer than k to be rare
        for i in range(numbers.size):
            anticipate(collector, numbers[minimum(i + _AHEAD, numbers.size - 1)])
            if repeats(collector, queries, numbers, i):
                continue
            number, slack = numbers[i], slacks[i] if slacks.size else 0.0
            query = Query(number, queries[i], places[i], slack, constants)
            while True:
                begin(collector, 0, number, guess)
                home = walk(nodes, points, home, query, collector, trail)
                found = collector.waiting[0]
                if found >= k or guess >= limit_of(collector, number):
                    break
                guess = np.inf
            was_near = worst(collector, 0) == guess and guess < np.inf
            finish(collector, 0, number)
            if guesses:
                kth = collector.output.distances[number * k + k - 1]
                steered = guess * (1.0 + 0.25 * (wanted - found) / (wanted + found))
                guess = maximum(steered, kth) if was_near else kth * (1.0 + 0.7 / sqrt(widen(k)))

    return search
