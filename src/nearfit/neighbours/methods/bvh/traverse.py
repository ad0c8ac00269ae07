"""The general search of a BVH, one query at a time.

Queries come in Morton order, so each is close to the one before it. Its traversal starts at the
node where that one met its first leaf, and works up to the root. A child or a point is skipped if
its lower bound exceeds the pruning bound, which follows from the collector's worst distance.

For more than a few neighbours, a query also guesses its radius from the one before. Within a
radius, the collector need not keep its candidates in order.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    bits,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    select,
    sqrt,
    store,
    total,
    trailing_zeros,
    unsigned,
    widen,
)
from nearfit.neighbours.collector.result_set import (
    IN_ORDER,
    Collector,
    anticipate,
    begin,
    finish,
    limit_of,
    offer,
    only_counts,
    worst,
)
from nearfit.neighbours.methods.bvh.bounds import (
    ADDEND,
    FACTOR,
    BoundFunctions,
    margins_of,
    pop_least,
    tagged,
)
from nearfit.neighbours.methods.bvh.build import COUNT, FIRST, LEAF_SIZE, NO_GROUP, parent_of
from nearfit.neighbours.methods.bvh.nodes import Nodes, TreeQueries, enclosing_node
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, Formula

Cursor = tuple[Lanes, int, int]  # the bounds of a node's unvisited children, the node, its level

_PREFETCH_AHEAD = 8  # queries
_LEAVES_AT_ONCE = 12
_ALL_CANDIDATES = (1 << LEAF_SIZE) - 1
_GUESS_FROM_K, _GUESS_UP_TO_AXES = 4, 4


class TreeQuery(NamedTuple):
    number: int  # by which the collector knows it
    row: Floats
    projected: Floats  # in the tree's coordinates
    margins: tuple[float, float]  # of distances from there
    constants: Any  # of the metric
    group: int  # whose boxes are skipped, or NO_GROUP
    counting_bound: float  # points below this bound are counted without being measured; or 0


class TraversalScratch(NamedTuple):
    stack: Floats  # for each level above the cursor: its children's bounds, then the node
    leaves: Ints  # met but not yet measured: first position << LEAF_SIZE | a bit for each candidate


def make_scratch(height: int) -> TraversalScratch:
    return TraversalScratch(np.empty((height, LANES + 1)), np.empty(_LEAVES_AT_ONCE + 1, np.int64))


@cache
def _leaf_finder(functions: BoundFunctions) -> tuple[Callable[..., Lanes], Callable[..., Any]]:
    lower_bounds, upper_bounds = functions.child_lower_bounds, functions.child_upper_bounds

    @inline
    def open_node(nodes: Nodes, node: int, done: int, query: TreeQuery, hits: Ints) -> Lanes:
        """The lower bounds of a node's children, with infinity for those that need no visit.

        Those are the slot `done`, the query's own group, and boxes that were added whole to `hits`.
        """
        bounds = lower_bounds(nodes, node, query.projected, query.projected)
        bounds = select(lane_numbers() == done, np.inf, bounds)
        if query.group != NO_GROUP:
            bounds = select(load(nodes.groups, (node, 0)) == query.group, np.inf, bounds)
        if query.counting_bound > 0:
            inside = upper_bounds(nodes, node, query.projected) < query.counting_bound
            inside &= bounds < np.inf
            counts = load(nodes.children, (node, COUNT, 0))
            hits[0] += total(select(inside, maximum(counts, 0 - counts), 0))
            bounds = select(inside, np.inf, bounds)
        return bounds

    @inline
    def next_leaf(
        nodes: Nodes,
        query: TreeQuery,
        cursor: Cursor,
        pruning_bound: float,
        nearest_first: bool,
        stack: Floats,
        hits: Ints,
    ) -> tuple[Cursor, int, int]:
        """The cursor at the next leaf to visit, its first position, and its size: 0 at the end."""
        bounds, node, level = cursor
        while True:
            close = bits(bounds <= pruning_bound)
            if close:
                if nearest_first:
                    bounds, slot = pop_least(bounds)
                else:
                    slot = trailing_zeros(close)
                    bounds = select(lane_numbers() == slot, np.inf, bounds)
                child = as_index(nodes.children[unsigned(node), FIRST, unsigned(slot)])
                count = as_index(nodes.children[unsigned(node), COUNT, unsigned(slot)])
                if count > 0:
                    return (bounds, node, level), child, count
                store(stack, (level, 0), bounds)
                stack[unsigned(level), LANES] = node
                node, done, level = child, -1, level + 1
            elif level:
                level -= 1
                bounds, node = load(stack, (level, 0)), int(stack[unsigned(level), LANES])
                continue
            elif node >= nodes.roots:  # all below the start node is done, so go on from its parent
                node, done = parent_of(nodes.parents, node)
            else:
                return (bounds, node, level), 0, 0
            bounds = open_node(nodes, node, done, query, hits)

    return open_node, next_leaf


@cache
def _traversal(
    distance: Formula,
    radius: Callable[[float, int, Any], float],
    functions: BoundFunctions,
    is_wide: bool,
) -> Callable[..., int]:
    point_lower_bounds, bound_to_prune = functions.point_lower_bounds, functions.bound_to_prune
    open_node, next_leaf = _leaf_finder(functions)

    @inline
    def pruning_bound_of(query: TreeQuery, limit: float) -> Any:
        farthest = radius(limit, query.row.size, query.constants)
        return bound_to_prune(farthest * query.margins[FACTOR] + query.margins[ADDEND])

    @inline
    def measure(
        nodes: Nodes,
        points: Array,
        leaves: Ints,
        bounds: Lanes,
        query: TreeQuery,
        collector: Collector,
    ) -> None:
        """Offer the candidates of all but the last of `leaves`.

        One flat loop serves all the leaves, since the end of each would be a mispredicted branch.
        A collector that keeps its candidates in order gets a single leaf, whose `bounds` these are.
        """
        in_order, done, leaf = collector.waiting[0] == IN_ORDER, 0, leaves[0]
        # Told that rows are short, the compiler drops the code for long ones.
        dim = query.row.size if is_wide else minimum(query.row.size, FEW_COLUMNS)
        while done < leaves.size - 1:
            lane = trailing_zeros(leaf)
            if in_order:  # the nearest goes first, and may rule out the others
                bounds, lane = pop_least(bounds)
            position = unsigned((leaf >> LEAF_SIZE) + lane)
            measured = distance(query.row, points[position], dim, query.constants)
            offer(collector, 0, query.number, measured, as_index(nodes.rows[position]))
            if not in_order:
                leaf &= leaf - 1
                is_empty = leaf & _ALL_CANDIDATES == 0
                leaf, done = select(is_empty, leaves[unsigned(done + 1)], leaf), done + is_empty
            elif not bits(bounds <= pruning_bound_of(query, worst(collector, 0))):
                break

    @inline
    def traverse(
        nodes: Nodes,
        points: Array,
        start_node: int,
        query: TreeQuery,
        collector: Collector,
        scratch: TraversalScratch,
    ) -> int:
        """Search outward from `start_node`; return the node of the first leaf that was met."""
        hits = collector.waiting  # where a count is kept
        node = enclosing_node(nodes, start_node, query.projected)
        first_bound = pruning_bound_of(query, worst(collector, 0))
        cursor = open_node(nodes, node, as_index(-1), query, hits), node, as_index(0)
        pruning_bound, is_shrinking, pending, first_node = first_bound, np.bool_(True), 0, -1
        while True:
            cursor, first, count = next_leaf(
                nodes, query, cursor, pruning_bound, is_shrinking, scratch.stack, hits
            )
            first_node = cursor[1] if first_node < 0 else first_node
            lanes = lane_numbers(LEAF_SIZE)
            bounds = tagged(point_lower_bounds(nodes, first, query.projected), lanes, lanes < count)
            close = bits(bounds <= pruning_bound)
            if query.counting_bound > 0:
                inside = bits(bounds < query.counting_bound)
                hits[0] += popcount(inside)
                close ^= inside
            scratch.leaves[unsigned(pending)] = first << LEAF_SIZE | close
            pending += close != 0
            # While the bound stays the same, leaves may come in any order and wait to be measured.
            is_shrinking = (collector.waiting[0] == IN_ORDER) | (pruning_bound < first_bound)
            if pending and (is_shrinking or pending == _LEAVES_AT_ONCE or not count):
                measure(nodes, points, scratch.leaves[: pending + 1], bounds, query, collector)
                pruning_bound, pending = pruning_bound_of(query, worst(collector, 0)), 0
            if not count:
                return first_node

    return traverse


@inline
def _next_guess(
    guess: float, miss_rate: float, was_good: bool, found: int, kth: float, k: int
) -> tuple[float, float]:
    """The next query's radius, and a moving average of the share of guesses that were far off.

    The last guess held `found` points, and the k-th neighbour lay at `kth`. The constants were
    tuned by timing. A wrong guess costs a second search, and never changes an answer.
    """
    if was_good:
        wanted = k + 1 + 2.2 * sqrt(widen(k))  # a Poisson count of this mean is rarely below k
        steered = guess * (1.0 + 0.25 * (wanted - found) / (wanted + found))
        return maximum(steered, kth), 0.9 * miss_rate
    # Far from the points no radius holds a steady number of them, so guessing stops for a while.
    miss_rate = 0.9 * miss_rate + 0.1 if guess < np.inf else 0.995 * miss_rate
    return kth * (1.0 + 0.7 / sqrt(widen(k))) if miss_rate < 0.5 else np.inf, miss_rate


@cache
def traversal_kernel(
    distance: Formula,
    radius: Callable[[float, int, Any], float],
    functions: BoundFunctions,
    is_wide: bool,
) -> Callable[..., None]:
    traverse = _traversal(distance, radius, functions, is_wide)
    bound_to_count = functions.bound_to_count

    @inline
    def query_at(nodes: Nodes, queries: TreeQueries, i: int, collector: Collector) -> TreeQuery:
        number, row, constants = queries.indices[i], queries.rows[i], queries.constants
        group = collector.constraints.query_groups[number] if nodes.groups.size else NO_GROUP
        counting = 0.0
        if nodes.inner_scale and only_counts(collector, number):
            farthest = radius(limit_of(collector, number), row.size, constants)
            counting = bound_to_count(farthest * nodes.inner_scale)
        margins = margins_of(queries.margins, i)
        return TreeQuery(number, row, queries.projected[i], margins, constants, group, counting)

    @kernel
    def search(
        nodes: Nodes,
        points: Array,
        queries: TreeQueries,
        collector: Collector,
        scratch: TraversalScratch,
    ) -> None:
        indices, parts = queries.indices, queries.parts
        start_node, guess, miss_rate, k = as_index(0), np.inf, 0.0, collector.output.k
        makes_guesses = (k >= _GUESS_FROM_K) & (queries.projected.shape[1] <= _GUESS_UP_TO_AXES)
        for i in range(indices.size):
            soon = minimum(i + _PREFETCH_AHEAD, indices.size - 1)
            anticipate(collector.output, collector.constraints.own_rows, indices[soon])
            if parts.size and (i == 0 or parts[i] != parts[i - 1]):
                start_node, guess = parts[i], np.inf
            query, number = query_at(nodes, queries, i, collector), indices[i]
            limit = guess
            while True:  # once, or twice if the guess held fewer than k points
                begin(collector, 0, number, limit)
                start_node = traverse(nodes, points, start_node, query, collector, scratch)
                found = collector.waiting[0]
                if found >= k or limit >= limit_of(collector, number):
                    break
                limit = np.inf
            was_good = worst(collector, 0) == guess and guess < np.inf
            finish(collector, 0, number)
            if makes_guesses:
                kth = collector.output.distances[number * k + k - 1]
                guess, miss_rate = _next_guess(guess, miss_rate, was_good, found, kth, k)

    return search
