"""Building the nodes of a BVH over points that are in Morton order.

A point's place in that order is its position. A node has up to LANES children, each in a slot, so
that one vector holds a side of all their boxes. A child is another node, or a leaf: a range of at
most LEAF_SIZE positions.
"""

from functools import partial

import numpy as np

from nearfit.core.arrays import Array, Ints, aligned_zeros, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    bits,
    convert,
    highest,
    lane_numbers,
    load,
    lowest,
    minimum,
    prefetch,
    rolled,
    select,
    splat,
    trailing_zeros,
    unsigned,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.methods.bvh.morton import PADDING, UNDIVIDED

LEAF_SIZE = 32
_FULL_NODE = 5 * LEAF_SIZE  # points: about as many as make LANES leaves
_VALUES_A_CHUNK = 1 << 17
_AHEAD = 24  # points to prefetch

FIRST, COUNT = 0, 1  # the second axis of `children`
LOW, HIGH = 0, 1  # the third axis of `boxes`
_SLOT_BITS = LANES.bit_length() - 1
_START, _STOP, _LEVEL = range(3)  # the second axis of `spans`

NO_GROUP = np.iinfo(np.int64).min
"""Stands for a child whose points are of several groups, and for a query without a group."""


def build_nodes(
    points: Array, order: Array, depths: Array, parts: Ints, threads: int
) -> dict[str, Array]:
    """The arrays of a tree over each part of `points[order]`, given their offsets.

    - columns[axis, position] is a coordinate.
    - children[node, FIRST, slot] is a leaf's first position, or a node's number.
    - children[node, COUNT, slot] is its number of points: negated for a node, 0 for an empty slot.
    - parents[node] is what `parent_of` unpacks. The root of part p is node p.
    - boxes[node, axis, LOW or HIGH, slot] is a side of that child's box.
    - height[0] is the number of levels.
    """
    (count, axes), points, parts = points.shape, read_only(points), read_only(parts)
    most = count // 16 + 64 + len(parts)  # enough nodes for all but very uneven points
    while True:
        children, parents = np.zeros((most, 2, LANES), np.int32), np.zeros(most, np.int32)
        spans = np.empty((most, 3), np.int64)
        nodes = _link_nodes(depths, parts, children, parents, spans, np.empty(LANES + 1, np.int64))
        if nodes:
            break
        most *= 2
    children, parents = children[:nodes].copy(), parents[:nodes].copy()
    # The padding lets the last leaf load a whole vector, and staggers the columns in the cache.
    columns = np.empty((axes, count // LEAF_SIZE * LEAF_SIZE + 2 * LEAF_SIZE + 16), points.dtype)
    columns[:, count:] = 0
    boxes = aligned_zeros((nodes, axes, 2, LANES), points.dtype)
    fill = partial(_fill_leaves, points, order, children, columns, boxes)
    run_chunks(fill, nodes, _VALUES_A_CHUNK * nodes // points.size + 1, threads)
    _bound_nodes(parents, boxes, len(parts) - 1)
    height = spans[nodes - 1 : nodes, _LEVEL] + 1
    return {
        "columns": columns,
        "children": children,
        "parents": parents,
        "boxes": boxes,
        "height": height,
    }


@inline
def parent_of(parents: Array, node: int) -> tuple[int, int]:
    """A node's parent, and its slot there."""
    link = parents[unsigned(node)]
    return link >> _SLOT_BITS, link & (LANES - 1)


@inline
def _split_position(depths: Array, start: int, stop: int) -> int:
    """Where the earliest halving of the Morton order divides a range, or else its middle."""
    lanes = convert(lane_numbers(PADDING), np.int16)
    least = splat(np.int16(UNDIVIDED), PADDING)
    for at in range(start + 1, stop, PADDING):
        rolled()
        inside = lanes < min(stop - at, PADDING)
        least = minimum(least, select(inside, load(depths, at, PADDING), UNDIVIDED))
    depth = lowest(least)
    if depth < UNDIVIDED:
        for at in range(start + 1, stop, PADDING):
            matches = bits(load(depths, at, PADDING) == depth)
            if matches:
                return int(at + trailing_zeros(matches))
    return (start + stop) // 2


@kernel
def _link_nodes(
    depths: Array, offsets: Ints, children: Array, parents: Array, spans: Ints, cuts: Ints
) -> int:
    """Make nodes level by level; return their number, or 0 if the arrays are too short."""
    node, nodes = 0, offsets.size - 1
    for root in range(nodes):
        rolled()
        spans[root, _START], spans[root, _STOP] = offsets[root], offsets[root + 1]
        spans[root, _LEVEL] = 0
    while node < nodes:
        if nodes + LANES > parents.size:
            return 0
        cuts[0], cuts[1], parts = spans[node, _START], spans[node, _STOP], 1
        # Children are cut no smaller than a full node, unless they can all become leaves.
        small_enough = LEAF_SIZE if cuts[1] - cuts[0] <= _FULL_NODE else _FULL_NODE
        while parts < LANES:  # split the largest part, and keep `cuts` in order
            largest = 0
            for part in range(1, parts):
                rolled()
                if cuts[part + 1] - cuts[part] > cuts[largest + 1] - cuts[largest]:
                    largest = part
            if cuts[largest + 1] - cuts[largest] <= small_enough:
                break
            cut = _split_position(depths, cuts[largest], cuts[largest + 1])
            for part in range(parts, largest, -1):
                rolled()
                cuts[part + 1] = cuts[part]
            cuts[largest + 1], parts = cut, parts + 1
        for slot in range(parts):
            rolled()
            start, stop = cuts[slot], cuts[slot + 1]
            if stop - start <= LEAF_SIZE:
                children[node, FIRST, slot], children[node, COUNT, slot] = start, stop - start
            else:
                children[node, FIRST, slot], children[node, COUNT, slot] = nodes, start - stop
                spans[nodes, _START], spans[nodes, _STOP] = start, stop
                spans[nodes, _LEVEL] = spans[node, _LEVEL] + 1
                parents[nodes] = node << _SLOT_BITS | slot
                nodes += 1
        node += 1
    return nodes


@kernel
def _fill_leaves(
    points: Array,
    order: Array,
    children: Array,
    columns: Array,
    boxes: Array,
    start: int,
    stop: int,
) -> None:
    """Copy each leaf's points to `columns` and give it its box. Other slots get an empty one."""
    axes, last = points.shape[1], order.size - 1
    for node in range(start, stop):
        for slot in range(LANES):
            rolled()
            first = children[node, FIRST, slot]
            for position in range(first, first + children[node, COUNT, slot]):
                rolled()
                soon = order[unsigned(minimum(position + _AHEAD, last))]
                prefetch(points, (soon, 0))
                prefetch(points, (soon, axes - 1))
                row, at = unsigned(order[unsigned(position)]), unsigned(position)
                for pair in range((axes + 1) // 2):  # from both ends, which halves the turns
                    rolled()
                    one, other = unsigned(pair), unsigned(axes - 1 - pair)
                    columns[one, at], columns[other, at] = points[row, one], points[row, other]
        for slot in range(LANES):
            rolled()
            size = children[node, COUNT, slot]
            first = children[node, FIRST, slot] if size > 0 else 0
            inside = lane_numbers(LEAF_SIZE) < size
            for axis in range(axes):
                rolled()
                values = load(columns, (axis, first), LEAF_SIZE)
                boxes[node, axis, LOW, slot] = lowest(select(inside, values, np.inf))
                boxes[node, axis, HIGH, slot] = highest(select(inside, values, -np.inf))


@kernel
def _bound_nodes(parents: Array, boxes: Array, roots: int) -> None:
    """Give each node the box around its children's. Children have higher numbers, so go back."""
    for node in range(parents.size - 1, roots - 1, -1):
        parent, slot = parent_of(parents, node)
        for axis in range(boxes.shape[1]):
            rolled()
            boxes[parent, axis, LOW, slot] = lowest(load(boxes, (node, axis, LOW, 0)))
            boxes[parent, axis, HIGH, slot] = highest(load(boxes, (node, axis, HIGH, 0)))


@kernel
def mark_groups(
    children: Array, rows: Array, next_duplicate: Array, groups: Ints, shared: Ints
) -> None:
    """Set shared[node, slot] to the group of all the points of that child, or to NO_GROUP."""
    for node in range(len(children) - 1, -1, -1):
        for slot in range(LANES):
            first, count, group = children[node, FIRST, slot], children[node, COUNT, slot], NO_GROUP
            if count < 0:  # a node, whose own children are done
                below, present = load(shared, (first, 0)), load(children, (first, COUNT, 0)) != 0
                group = NO_GROUP if bits((below != below[0]) & present) else below[0]
            elif count > 0:
                group = groups[rows[first]]
            for position in range(first, first + count):
                row = rows[position]
                while row >= 0 and group != NO_GROUP:
                    group = group if groups[row] == group else NO_GROUP
                    row = next_duplicate[row] if next_duplicate.size else -1
            shared[node, slot] = group
