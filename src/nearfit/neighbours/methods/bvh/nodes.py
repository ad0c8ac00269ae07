"""A BVH and its queries as kernels take them, and the node at which a search starts."""

from typing import Any, NamedTuple

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import rolled
from nearfit.neighbours.methods.bvh.build import HIGH, LOW, parent_of


class Nodes(NamedTuple):
    """`build_nodes` describes the links and the boxes."""

    columns: Array  # by axis and position
    rows: Array  # by position
    children: Array
    parents: Array
    boxes: Array
    roots: int  # the first nodes are roots: one, or one for each part
    groups: Ints  # by node and slot, from `mark_groups`; empty if not in use
    periods: Floats  # by axis: the side of the periodic box, if there is one
    inner_scale: float  # a radius times this holds only points within the limit; 0 if none does


class TreeQueries(NamedTuple):
    rows: Floats  # as the metric measures them
    constants: Any  # of the metric
    projected: Floats  # in the tree's coordinates
    margins: Floats  # of distances from there; empty if there is no projection
    indices: Ints  # by which the collector knows them
    parts: Ints  # empty if there is one tree


@inline
def enclosing_node(nodes: Nodes, node: int, query: Floats) -> int:
    """The nearest of `node` and its ancestors whose box holds `query`, or else the root."""
    while node >= nodes.roots:
        parent, slot = parent_of(nodes.parents, node)
        inside = True
        for axis in range(len(nodes.columns)):
            rolled()
            inside &= nodes.boxes[parent, axis, LOW, slot] <= query[axis]
            inside &= nodes.boxes[parent, axis, HIGH, slot] >= query[axis]
        if inside:
            break
        node = parent
    return node
