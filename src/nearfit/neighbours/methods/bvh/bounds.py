"""Bounds on the distance from a query to the boxes and the points of a BVH.

A bound is in the tree's coordinates and the metric's norm, but its root is not taken.
docs/internals/search-methods.md derives the rounding margins.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    Lanes,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    rolled,
    select,
    splat,
    unsigned,
    widen,
)
from nearfit.neighbours.methods.bvh.build import COUNT, HIGH, LEAF_SIZE, LOW
from nearfit.neighbours.methods.bvh.nodes import Nodes
from nearfit.neighbours.metrics.formulas import DEGREES, add_square, wrapped

RELATIVE_MARGIN = 1e-12
"""Covers the rounding of a distance, of its bound, and of the lane number in the bound."""

FACTOR, ADDEND = 0, 1
"""The columns of a query's margins. In the tree's coordinates, every point within a radius lies
within radius × factor + addend, whatever the rounding."""

FLOOR = 1e-300  # keeps bounds clear of subnormal numbers, which some processes flush to zero
CEILING = 1e308  # keeps them below infinity, which marks a lane that is done


class BoundFunctions(NamedTuple):
    """The compiled functions that depend on the norm, and on whether space is periodic."""

    degree: int  # a bound is a length to this power
    raised: Callable[[Lanes], Lanes]  # a length as a bound
    periodic: bool
    step: Callable[[Lanes, Lanes], Lanes]  # adds the gap along one axis to a bound
    gap: Callable[..., Lanes]
    child_lower_bounds: Callable[..., Lanes]
    child_upper_bounds: Callable[..., Lanes]
    point_lower_bounds: Callable[..., Lanes]
    bound_to_prune: Callable[[float], float]
    bound_to_count: Callable[[float], float]


@inline
def margins_of(margins: Floats, query: int) -> tuple[float, float]:
    """A query's factor and addend. Only a projection has `margins` of its own."""
    if not margins.size:
        return 1 + RELATIVE_MARGIN, 0.0
    return margins[unsigned(query), FACTOR], margins[unsigned(query), ADDEND]


@inline
def tagged(bounds: Lanes, lanes: Lanes, present: Lanes) -> Lanes:
    """Bounds with their lane number in the last bits, so that the least one says where it is."""
    numbered = reinterpret(minimum(bounds, CEILING), np.int64) & -LEAF_SIZE | lanes
    return select(present, reinterpret(numbered, np.float64), np.inf)


@inline
def pop_least(bounds: Lanes) -> tuple[Lanes, int]:
    """Tagged bounds with their least marked as done, and the lane that it was in."""
    least = lowest(bounds)
    return select(bounds == least, np.inf, bounds), reinterpret(least, np.int64) & (LEAF_SIZE - 1)


@inline
def _add_square(so_far: Lanes, gap: Lanes) -> Lanes:
    return multiply_add(gap, gap, so_far)


@cache
def bound_functions(norm: Callable[..., Lanes], periodic: bool) -> BoundFunctions:
    """`norm` adds one axis to a norm."""
    degree, step = DEGREES.get(norm, 1), _add_square if norm is add_square else norm

    @inline
    def raised(length: Lanes) -> Lanes:
        if degree > 2:
            return length * length * (length if degree == 3 else length * length)
        return length * length if degree == 2 else length

    @inline
    def gap(below: Lanes, above: Lanes, periods: Floats, axis: int) -> Lanes:
        """Between two ranges on an axis, from how far each starts beyond the end of the other."""
        straight = maximum(maximum(below, above), 0.0)
        # The way round to the far side may be shorter.
        return minimum(straight, periods[axis] + minimum(below, above)) if periodic else straight

    @inline
    def child_lower_bounds(nodes: Nodes, node: int, low: Floats, high: Floats) -> Lanes:
        """From the box with these corners, which for one query are the same."""
        bounds = splat(FLOOR)
        for axis in range(len(nodes.columns)):
            rolled()
            below = widen(load(nodes.boxes, (node, axis, LOW, 0))) - high[axis]
            above = low[axis] - widen(load(nodes.boxes, (node, axis, HIGH, 0)))
            bounds = step(bounds, gap(below, above, nodes.periods, axis))
        return tagged(bounds, lane_numbers(), load(nodes.children, (node, COUNT, 0)) != 0)

    @inline
    def child_upper_bounds(nodes: Nodes, node: int, query: Floats) -> Lanes:
        """To each box's farthest corner. Going round a periodic box could only shorten that."""
        bounds = splat(FLOOR)
        for axis in range(len(nodes.columns)):
            rolled()
            below = query[axis] - widen(load(nodes.boxes, (node, axis, LOW, 0)))
            above = widen(load(nodes.boxes, (node, axis, HIGH, 0))) - query[axis]
            bounds = step(bounds, maximum(below, above))
        return bounds

    @inline
    def point_lower_bounds(nodes: Nodes, first: int, query: Floats) -> Lanes:
        """To the LEAF_SIZE points from `first` on, which may run past the end of a leaf."""
        bounds = splat(FLOOR, LEAF_SIZE)
        for axis in range(len(nodes.columns)):
            rolled()
            gaps = query[axis] - widen(load(nodes.columns, (axis, first), LEAF_SIZE))
            bounds = step(bounds, wrapped(gaps, nodes.periods[axis]) if periodic else gaps)
        return bounds

    @inline
    def bound_to_prune(radius: float) -> Any:
        """Whatever has a lower bound above this lies outside `radius`."""
        return minimum(raised(radius) + 2 * FLOOR, 1.5 * CEILING)

    @inline
    def bound_to_count(radius: float) -> Any:
        """Whatever has an upper bound below this lies inside `radius`."""
        return minimum(raised(radius) - FLOOR, CEILING / 2)

    bounds = child_lower_bounds, child_upper_bounds, point_lower_bounds
    limits = bound_to_prune, bound_to_count
    return BoundFunctions(degree, raised, periodic, step, gap, *bounds, *limits)
