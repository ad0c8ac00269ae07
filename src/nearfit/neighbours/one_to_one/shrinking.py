"""A binary tree over one side of a matching, whose boxes shrink as its rows retire."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, offsets_of
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, highest, lane_numbers, load, lowest, select
from nearfit.neighbours.methods.bvh.build import LEAF_SIZE
from nearfit.neighbours.methods.bvh.morton import UNDIVIDED, morton_order

ID, RANK, FIRST_AXIS = range(3)
"""A row's columns: its id, its rank along a line, and its coordinates."""
START, STOP, CHILD, PARENT = range(4)
"""A node's links. Its two children are adjacent, and 0 stands for none."""
LOW, HIGH = range(2)

_NO_PARENT = -1


class ShrinkingTree(NamedTuple):
    """Node p is the root of part p. A row that is in several parts has a position in each."""

    columns: Floats  # by position, and padded. A row that has retired has the id inf
    parts: Ints  # by position
    runs: Ints  # by position: the number of its run of identical points
    next_entry: Ints  # by position: the same row's next position, in a cycle
    leaves: Ints  # by position
    links: Ints  # by node
    boxes: Floats  # by node, LOW or HIGH, and column: of the rows that are still there


def build_tree(
    values: Floats, codes: Ints, parts: Ints, part_count: int, threads: int
) -> tuple[ShrinkingTree, Ints]:
    """The tree of rows that come by part and then by id, and the row at each position.

    Coordinates must be at most 1 in size. Without any, the tree only brings together the copies,
    which have equal `codes`.
    """
    has_axes = values.shape[1] > FIRST_AXIS
    places = values[:, FIRST_AXIS:] if has_axes else codes[:, None] / len(codes)
    if parts[0] != parts[-1]:  # a wide axis of parts makes the order split them first
        places = np.column_stack([8.0 * parts, places])
    order, depths = morton_order(places, LEAF_SIZE, threads)
    count = len(order)
    columns, next_entry = np.zeros((values.shape[1], count + LEAF_SIZE)), np.empty(count, np.int64)
    columns[:, :count] = values.take(order, axis=0).T
    ids = columns[ID, :count].astype(np.int64)
    _link_entries(ids, np.full(ids.max() + 1, -1), next_entry)
    links, leaves = np.empty((part_count + 2 * count, 4), np.int64), np.empty(count, np.int64)
    nodes = _divide(offsets_of(np.bincount(parts, minlength=part_count)), depths, links, leaves)
    boxes = np.zeros((nodes, 2, values.shape[1]))
    runs = np.cumsum(np.diff(codes[order], prepend=0) != 0)
    tree = ShrinkingTree(columns, parts, runs, next_entry, leaves, links, boxes)
    _fit_all(tree)
    return tree, order.astype(np.int64)


@kernel
def _link_entries(ids: Ints, firsts: Ints, next_entry: Ints) -> None:
    for position in range(ids.size):
        if firsts[ids[position]] < 0:
            firsts[ids[position]] = next_entry[position] = position
        first = firsts[ids[position]]
        next_entry[position], next_entry[first] = next_entry[first], position


@kernel
def _divide(offsets: Ints, depths: Array, links: Ints, leaves: Ints) -> int:
    """Cut each node where the Morton order made its first cut, or among copies in the middle."""
    node, count = 0, offsets.size - 1
    for part in range(count):
        links[part, START], links[part, STOP] = offsets[part], offsets[part + 1]
        links[part, PARENT] = _NO_PARENT
    while node < count:
        start, stop = links[node, START], links[node, STOP]
        if stop - start <= LEAF_SIZE:
            links[node, CHILD] = 0
            for position in range(start, stop):
                leaves[position] = node
        else:
            cut, least = (start + stop) // 2, UNDIVIDED
            for position in range(start + 1, stop):
                if depths[position] < least:
                    cut, least = position, depths[position]
            links[node, CHILD] = count
            links[count, START], links[count, STOP], links[count, PARENT] = start, cut, node
            count += 1
            links[count, START], links[count, STOP], links[count, PARENT] = cut, stop, node
            count += 1
        node += 1
    return count


@inline
def is_there(tree: ShrinkingTree, position: int) -> bool:
    return bool(tree.columns[ID, position] < np.inf)


@inline
def are_there(tree: ShrinkingTree, first: int, stop: int) -> Lanes:
    """The same for all the positions of a leaf."""
    ids = load(tree.columns, (ID, first), LEAF_SIZE)
    return (lane_numbers(LEAF_SIZE) < stop - first) & (ids < np.inf)


@inline
def _fit(tree: ShrinkingTree, node: int) -> bool:
    """Make a node's box as small as it can be, and say whether that changed it."""
    boxes, child, has_changed = tree.boxes, tree.links[node, CHILD], False
    first, stop = tree.links[node, START], tree.links[node, STOP]
    for column in range(boxes.shape[2]):
        if child:
            low = min(boxes[child, LOW, column], boxes[child + 1, LOW, column])
            high = max(boxes[child, HIGH, column], boxes[child + 1, HIGH, column])
        else:
            values = load(tree.columns, (column, first), LEAF_SIZE)
            present = are_there(tree, first, stop)
            low = lowest(select(present, values, np.inf))
            high = highest(select(present, values, -np.inf))
        has_changed |= (low != boxes[node, LOW, column]) | (high != boxes[node, HIGH, column])
        boxes[node, LOW, column], boxes[node, HIGH, column] = low, high
    return has_changed


@kernel
def _fit_all(tree: ShrinkingTree) -> None:
    for node in range(len(tree.boxes) - 1, -1, -1):
        _fit(tree, node)


@kernel
def retire(tree: ShrinkingTree, position: int) -> None:
    """Take a row out of all its parts."""
    while is_there(tree, position):
        tree.columns[ID, position], node = np.inf, tree.leaves[position]
        while node != _NO_PARENT and _fit(tree, node):
            node = tree.links[node, PARENT]
        position = tree.next_entry[position]
