"""Finding the candidates of a packet of queries, with one query in each lane of a vector.

The box around the packet descends the tree. Each point that it comes near gets a key in every lane:
its bound, with its position in the last bits. `minimum` and `maximum` then keep each lane's k least
keys in order, without a branch. A lane's horizon is its k-th key plus a margin, and it meets every
point whose bound lies within that.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    bits,
    highest,
    load,
    maximum,
    minimum,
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
from nearfit.neighbours.methods.bvh.bounds import (
    CEILING,
    FLOOR,
    BoundFunctions,
    Nodes,
    pop_least,
)
from nearfit.neighbours.methods.bvh.build import COUNT, FIRST, HIGH, LEAF_SIZE, LOW
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, wrapped

PACKET = 16
_GROUP = 4  # keys that pass through the k least together
_ROOM = 4096  # for keys
MOST_KEYS = _ROOM - LEAF_SIZE - _GROUP

# The rows of `PacketScratch.packet` after the coordinates. EXCESS and MARGIN are a projection's
# relative and absolute errors. The box's corners are by axis, and a leaf's points start at _LEAF.
HORIZON, EXCESS, MARGIN, OWN_ROW, BOX_LOW, BOX_HIGH, _LEAF = range(FEW_COLUMNS, FEW_COLUMNS + 7)


class PacketScratch(NamedTuple):
    packet: Floats  # by row and lane
    keys: Floats  # by row and lane: the k least, then all that lay within a horizon when met
    stack: Floats  # for each level: its children's bounds, then the node
    found: Ints  # by lane


class Selection(NamedTuple):
    """What a packet is to find."""

    k: int  # or 0 for all within the first horizon
    most: int  # keys
    tag_mask: int  # the bits of a key that hold its position
    stretch: float  # from the k-th key to the horizon
    scale: float  # of the projection
    is_later_only: bool  # whether rows up to OWN_ROW may be passed over


_of_thread = threading.local()


def scratch_for(height: int) -> PacketScratch:
    """This thread's scratch space, which is too large to make for every call."""
    scratch: PacketScratch | None = getattr(_of_thread, "scratch", None)
    if scratch is None or len(scratch.stack) < height:
        shapes = (_LEAF + LEAF_SIZE, PACKET), (_ROOM, PACKET), (2 * height, 2 * LANES)
        packet, keys, stack = (aligned_zeros(shape, np.float64) for shape in shapes)
        scratch = PacketScratch(packet, keys, stack, np.empty(PACKET, np.int64))
        _of_thread.scratch = scratch
    return scratch


@inline
def _tag(bounds: Lanes, tag_mask: int, tag: int) -> Lanes:
    return reinterpret(reinterpret(bounds, np.int64) & ~tag_mask | tag, np.float64)


@inline
def _as_integers(keys: Floats, row: int) -> Lanes:
    return reinterpret(load(keys, (row, 0), PACKET), np.int64)


@inline
def _keep_least(keys: Floats, k: int, start: int, stop: int) -> None:
    """Insert the rows `start:stop` into the first k, lane by lane.

    Positive floats sort as their bits do. Compared as floats, the least would be written by a
    masked store, which the next load has to wait for.
    """
    for row in range(stop, stop + _GROUP - 1):
        store(keys, (row, 0), splat(np.inf, PACKET))
    for row in range(start, stop, _GROUP):
        rolled()
        a, b = _as_integers(keys, row), _as_integers(keys, row + 1)
        c, d = _as_integers(keys, row + 2), _as_integers(keys, row + 3)
        for rank in range(k):
            rolled()
            held = _as_integers(keys, rank)
            held, a = minimum(held, a), maximum(held, a)
            held, b = minimum(held, b), maximum(held, b)
            held, c = minimum(held, c), maximum(held, c)
            held, d = minimum(held, d), maximum(held, d)
            store(keys, (rank, 0), reinterpret(held, np.float64))


@cache
def key_finder(functions: BoundFunctions, is_projected: bool) -> Callable[..., tuple[int, float]]:
    step, gap, child_lower_bounds = functions.step, functions.gap, functions.child_lower_bounds
    is_squared, periodic = functions.is_squared, functions.periodic

    @inline
    def narrowed(horizon: Lanes, kth: Lanes, packet: Floats, selection: Selection) -> Lanes:
        """The horizon for these k-th keys. Its last bits are set, so that no tag matters."""
        if is_projected:
            kth = sqrt(kth) if is_squared else kth
            excess, margin = load(packet, (EXCESS, 0), PACKET), load(packet, (MARGIN, 0), PACKET)
            kth = kth * (1.0 + 3.0 * excess) + 3.0 * margin
            kth = kth * kth if is_squared else kth
        horizon = minimum(kth * selection.stretch + 4 * FLOOR, horizon)
        return _tag(horizon, selection.tag_mask, selection.tag_mask)

    @inline
    def key_leaf(
        columns: Array,
        rows: Array,
        periods: Floats,
        first: int,
        near: int,
        packet: Floats,
        horizon: Lanes,
        selection: Selection,
    ) -> int:
        """Give keys to the points of a leaf whose bits are in `near`; return those that matter."""
        useful = 0
        while near:
            point, near = trailing_zeros(near), near & (near - 1)
            key, position = splat(FLOOR, PACKET), first + point
            for axis in range(len(columns)):
                rolled()
                gaps = load(packet, (axis, 0), PACKET) - widen(columns[axis, unsigned(position)])
                key = step(key, wrapped(gaps, periods[axis]) if periodic else gaps)
            key = _tag(minimum(key, CEILING), selection.tag_mask, position)
            if selection.is_later_only:
                is_later = load(packet, (OWN_ROW, 0), PACKET) < widen(rows[unsigned(position)])
                key = select(is_later, key, np.inf)
            store(packet, (_LEAF + point, 0), key)
            useful |= (bits(key <= horizon) != 0) << point
        return useful

    @inline
    def find_keys(
        nodes: Nodes, scratch: PacketScratch, selection: Selection, kth: Lanes
    ) -> tuple[int, float]:
        """Fill in the keys and the horizon, given k-th keys that are sure to be reached.

        Returns the number of rows of keys, or -1 if they are too many, and the diagonal of the
        first leaf.
        """
        packet, keys, stack, _ = scratch
        boxes, columns, periods, k = nodes.boxes, nodes.columns, nodes.periods, selection.k
        low, high = packet[BOX_LOW], packet[BOX_HIGH]
        horizon = narrowed(load(packet, (HORIZON, 0), PACKET), kth, packet, selection)
        reach, end, first_diagonal = highest(horizon), k, 0.0
        level, node, bounds, is_open = 0, as_index(0), splat(0.0), False
        while end <= selection.most:
            if not is_open:
                bounds, is_open = child_lower_bounds(nodes, node, low, high), True
            if not bits(bounds <= reach):
                if not level:
                    store(packet, (HORIZON, 0), horizon)
                    return end, first_diagonal
                level -= 1
                bounds, node = load(stack, (level, 0)), int(stack[unsigned(level), LANES])
                continue
            bounds, slot = pop_least(bounds)
            # The box of a scattered packet is near much that none of its queries is.
            lanes, diagonal = splat(FLOOR, PACKET), 0.0
            for axis in range(len(columns)):
                rolled()
                start = widen(boxes[unsigned(node), axis, LOW, unsigned(slot)])
                stop = widen(boxes[unsigned(node), axis, HIGH, unsigned(slot)])
                queries, diagonal = load(packet, (axis, 0), PACKET), step(diagonal, stop - start)
                lanes = step(lanes, gap(start - queries, queries - stop, periods, axis))
            if not bits(minimum(lanes, CEILING) <= horizon):
                continue
            first = as_index(nodes.children[unsigned(node), FIRST, unsigned(slot)])
            count = as_index(nodes.children[unsigned(node), COUNT, unsigned(slot)])
            if count < 0:
                store(stack, (level, 0), bounds)
                stack[unsigned(level), LANES] = node
                node, level, is_open = first, level + 1, False
                continue
            first_diagonal, points = first_diagonal or diagonal, splat(FLOOR, LEAF_SIZE)
            for axis in range(len(columns)):
                rolled()
                values = widen(load(columns, (axis, first), LEAF_SIZE))
                points = step(points, gap(values - high[axis], low[axis] - values, periods, axis))
            near = bits(minimum(points, CEILING) <= reach) & ((1 << count) - 1)
            useful = key_leaf(columns, nodes.rows, periods, first, near, packet, horizon, selection)
            before = end
            while useful:
                rolled()
                store(keys, (end, 0), load(packet, (_LEAF + trailing_zeros(useful), 0), PACKET))
                useful, end = useful & (useful - 1), end + 1
            if k and end > before:
                _keep_least(keys, k, before, end)
                horizon = narrowed(horizon, load(keys, (k - 1, 0), PACKET), packet, selection)
                reach = highest(horizon)
        return -1, first_diagonal

    return find_keys
