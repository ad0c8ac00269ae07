"""Finding the candidates of a packet of queries, with one query in each lane of a vector.

The box around the packet descends the tree. Each point that it comes near gets a key in every lane:
its bound, with its position in the last bits. A lane's horizon is its k-th least key plus a margin,
and the lane meets every point whose bound lies within that.

A packet has PACKET lanes or just one. With one, the vectors run across the points instead.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    bits,
    highest,
    lane_numbers,
    load,
    minimum,
    popcount,
    prefetch,
    reinterpret,
    rolled,
    select,
    splat,
    sqrt,
    store,
    trailing_zeros,
    unsigned,
    widen,
)
from nearfit.neighbours.methods.bvh.bounds import CEILING, FLOOR, BoundFunctions, pop_least
from nearfit.neighbours.methods.bvh.build import COUNT, FIRST, HIGH, LEAF_SIZE, LOW, parent_of
from nearfit.neighbours.methods.bvh.least import (
    GROUP,
    PACKET,
    PILES,
    insert_by_lane,
    insert_by_rank,
    kth_at_most,
)
from nearfit.neighbours.methods.bvh.nodes import Nodes, enclosing_node
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, wrapped

# The rows of `PacketScratch.packet` that follow the coordinates.
HORIZON = FEW_COLUMNS
INNER = HORIZON + 1  # points with keys up to this lie within the limit, and need no measuring
EXCESS, MARGIN = HORIZON + 2, HORIZON + 3  # the relative and the absolute error of a projection
OWN_ROW = HORIZON + 4
BOX_LOW, BOX_HIGH = HORIZON + 5, HORIZON + 6  # by axis

Leaf = tuple[int, int]  # its first position, and its size

_UNWANTED = 1.7 * CEILING  # a bound beyond every horizon


class PacketScratch(NamedTuple):
    packet: Floats  # by row and lane
    keys: Ints  # rows of lanes: the k least, then all that lay within a horizon when they were met
    leaf: Ints  # rows of lanes: one for each point of a leaf
    stack: Floats  # for each level: its children's bounds, then the node
    found: Ints  # by lane: the number of its results
    near: Ints  # by lane: a bit for each of some rows of keys


class Selection(NamedTuple):
    """What a packet is to find."""

    k: int  # or 0 for all within the first horizon
    first: int  # the first row of keys after the k least
    most: int  # rows of keys, beyond which the packet gives up
    tag_mask: int  # the bits of a key that hold its position
    stretch: float  # the factor from the k-th key to the horizon
    scale: float  # of the projection
    is_later_only: bool  # whether rows up to OWN_ROW may be passed over
    is_count: bool  # whether those within INNER need only be counted


def make_packet_scratch(height: int, rows: int, lanes: int) -> PacketScratch:
    return PacketScratch(
        aligned_zeros((BOX_HIGH + 1, PACKET), np.float64),
        aligned_zeros(((rows + LEAF_SIZE + GROUP) * lanes,), np.int64),
        aligned_zeros((LEAF_SIZE * lanes,), np.int64),
        aligned_zeros((height, 2 * LANES), np.float64),
        np.empty(PACKET, np.int64),
        np.empty(PACKET, np.int64),
    )


@inline
def as_bounds(keys: Lanes) -> Lanes:
    return reinterpret(keys, np.float64)


@inline
def _as_keys(bounds: Lanes, tag_mask: int, tag: Lanes) -> Lanes:
    return reinterpret(bounds, np.int64) & ~tag_mask | tag


@cache
def _leaf_keyer(functions: BoundFunctions, lanes: int) -> Callable[..., int]:
    """A function that puts keys in `leaf`, and returns a bit for each point that a lane needs."""
    step, gap, periodic = functions.step, functions.gap, functions.periodic
    point_lower_bounds = functions.point_lower_bounds

    @inline
    def key_for_one(
        nodes: Nodes, child: Leaf, scratch: PacketScratch, horizon: Lanes, selection: Selection
    ) -> Any:
        first, count = child
        bounds = minimum(point_lower_bounds(nodes, first, scratch.packet[BOX_LOW]), CEILING)
        keys = _as_keys(bounds, selection.tag_mask, lane_numbers(LEAF_SIZE) + first)
        store(scratch.leaf, 0, keys)
        return bits(as_bounds(keys) <= horizon[0]) & ((1 << count) - 1)

    @inline
    def key_for_many(
        nodes: Nodes, child: Leaf, scratch: PacketScratch, horizon: Lanes, selection: Selection
    ) -> int:
        (first, count), packet, leaf = child, scratch.packet, scratch.leaf
        columns, periods, bounds = nodes.columns, nodes.periods, splat(FLOOR, LEAF_SIZE)
        wraps = False  # whether the way round may be the shorter for any point and query
        for axis in range(len(columns)):
            rolled()
            values = widen(load(columns, (axis, first), LEAF_SIZE))
            below, above = values - packet[BOX_HIGH, axis], packet[BOX_LOW, axis] - values
            bounds = step(bounds, gap(below, above, periods, axis))
            if periodic:
                wraps |= bits(minimum(below, above) * -2.0 > periods[axis]) != 0
        near, needed = bits(minimum(bounds, CEILING) <= highest(horizon)) & ((1 << count) - 1), 0
        while near:
            point, near = trailing_zeros(near), near & (near - 1)
            by_lane, position = splat(FLOOR, PACKET), first + point
            for axis in range(len(columns)):
                rolled()
                gaps = load(packet, (axis, 0), PACKET) - widen(columns[axis, unsigned(position)])
                if periodic and wraps:
                    rolled()  # keeps this a branch, which is seldom taken
                    gaps = wrapped(gaps, periods[axis])
                by_lane = step(by_lane, gaps)
            by_lane = minimum(by_lane, CEILING)
            if selection.is_later_only:
                row = widen(nodes.rows[unsigned(position)])
                by_lane = select(load(packet, (OWN_ROW, 0), PACKET) < row, by_lane, _UNWANTED)
            store(leaf, point * PACKET, _as_keys(by_lane, selection.tag_mask, position))
            needed |= (bits(by_lane <= horizon) != 0) << point
        return needed

    return key_for_one if lanes == 1 else key_for_many


@cache
def _horizon_narrower(is_squared: bool, is_projected: bool, lanes: int) -> Callable[..., Lanes]:
    @inline
    def narrowed(horizon: Lanes, kth: Lanes, packet: Floats, selection: Selection) -> Lanes:
        """The horizon for these k-th keys. Its last bits are set, so that no tag matters."""
        if is_projected:  # the error enters twice: in the k-th key, and in the final check
            kth = sqrt(kth) if is_squared else kth
            excess, margin = load(packet, (EXCESS, 0), lanes), load(packet, (MARGIN, 0), lanes)
            kth = kth * (1.0 + 3.0 * excess) + 3.0 * margin
            kth = kth * kth if is_squared else kth
        horizon = minimum(kth * selection.stretch + 4 * FLOOR, horizon)
        return as_bounds(_as_keys(horizon, selection.tag_mask, selection.tag_mask))

    return narrowed


@cache
def key_finder(functions: BoundFunctions, is_projected: bool, lanes: int) -> Callable[..., Any]:
    step, gap, child_lower_bounds = functions.step, functions.gap, functions.child_lower_bounds
    narrowed = _horizon_narrower(functions.degree == 2, is_projected, lanes)
    key_leaf = _leaf_keyer(functions, lanes)
    insert = insert_by_rank if lanes == 1 else insert_by_lane

    @inline
    def bounds_by_lane(nodes: Nodes, node: int, slot: int, packet: Floats) -> tuple[Lanes, float]:
        """Each query's own bound to a child's box, and the diagonal of that box."""
        bounds, diagonal = splat(FLOOR, lanes), 0.0
        for axis in range(len(nodes.columns)):
            rolled()
            start = widen(nodes.boxes[unsigned(node), axis, LOW, unsigned(slot)])
            stop = widen(nodes.boxes[unsigned(node), axis, HIGH, unsigned(slot)])
            queries, diagonal = load(packet, (axis, 0), lanes), step(diagonal, stop - start)
            bounds = step(bounds, gap(start - queries, queries - stop, nodes.periods, axis))
        return minimum(bounds, CEILING), diagonal

    @inline
    def find_keys(
        nodes: Nodes, scratch: PacketScratch, selection: Selection, kth: Lanes, start_node: int
    ) -> tuple[int, int, float]:
        """Fill in the keys and the horizon, given upper bounds on the k-th keys.

        The search works outward from `start_node`. Returns the number of rows of keys, or -1 if
        they are too many, the node of the first leaf, and for a full packet that leaf's diagonal.
        """
        packet, keys, leaf, stack, _, _ = scratch
        low, high, k = packet[BOX_LOW], packet[BOX_HIGH], selection.k
        horizon = narrowed(load(packet, (HORIZON, 0), lanes), kth, packet, selection)
        farthest, end, diagonal, first_diagonal = highest(horizon), selection.first, 0.0, 0.0
        node, first_node = enclosing_node(nodes, start_node, low), -1
        level, bounds, is_open, done = 0, splat(0.0), False, -1
        while end <= selection.most:
            if not is_open:
                bounds, is_open = child_lower_bounds(nodes, node, low, high), True
                bounds, done = select(lane_numbers() == done, np.inf, bounds), -1
            close = bits(bounds <= farthest)
            if not close:
                if level:
                    level -= 1
                    bounds, node = load(stack, (level, 0)), int(stack[unsigned(level), LANES])
                elif node >= nodes.roots:
                    (node, done), is_open = parent_of(nodes.parents, node), False
                else:
                    store(packet, (HORIZON, 0), horizon)
                    return end, node if first_node < 0 else first_node, first_diagonal
                continue
            if lanes == 1 or k:
                bounds, slot = pop_least(bounds)
            else:  # the horizon stays as it is, so any order will do
                slot = trailing_zeros(close)
                bounds = select(lane_numbers() == slot, np.inf, bounds)
            if lanes > 1:  # a child may be near the packet's box, and yet near none of its queries
                by_lane, diagonal = bounds_by_lane(nodes, node, slot, packet)
                if not bits(by_lane <= horizon):
                    continue
            first = as_index(nodes.children[unsigned(node), FIRST, unsigned(slot)])
            count = as_index(nodes.children[unsigned(node), COUNT, unsigned(slot)])
            if count < 0:
                store(stack, (level, 0), bounds)
                stack[unsigned(level), LANES] = node
                node, level, is_open = first, level + 1, False
                continue
            needed = key_leaf(nodes, (first, count), scratch, horizon, selection)
            if first_node < 0:
                first_node, first_diagonal = node, diagonal
            if lanes == 1 and k < PILES and popcount(needed) > 2 * k:  # most need not be inserted
                kth = as_bounds(splat(kth_at_most(leaf, count, k), lanes))
                horizon = narrowed(horizon, kth, packet, selection)
                needed &= bits(as_bounds(load(leaf, 0, LEAF_SIZE)) <= horizon[0])
            before = end
            while needed:
                rolled()
                store(keys, end * lanes, load(leaf, trailing_zeros(needed) * lanes, lanes))
                needed, end = needed & (needed - 1), end + 1
            prefetch(nodes.rows, first + count // 2)
            if k and end > before:
                insert(keys, k, before, end)
                kth = as_bounds(load(keys, (k - 1) * lanes, lanes))
                horizon = narrowed(horizon, kth, packet, selection)
                farthest = highest(horizon)
        return -1, start_node, first_diagonal

    return find_keys
