"""A histogram of the distances between two sets of points, without listing the pairs.

Two trees are traversed together. The boxes of two nodes bound the distances of their pairs, and if
both bounds fall in one bin, all those pairs are counted at once. Bounds and distances are summed
in the same order, and rounding is monotone, so neither needs a margin.

Bin i holds the pairs with edges[i - 1] < distance <= edges[i].
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, load, maximum, minimum, select, splat, store, total, unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, STEPS, wrapped

Weights = tuple[Floats | None, Floats | None]
"""Those of the points on each side. None stands for ones."""

_LEAF = 32  # points, at most
_SIZES = 1e-120, 1e140  # of coordinates whose gaps can be squared without underflow or overflow
_MANY_BINS = 64  # if two leaves span more, bisecting for each pair beats a pass for each bin
_WORTH_THREADS = 500_000  # pairs
_FEWEST_TASKS, _MOST_TASKS, _TASK_POINTS = 16, 256, 2048


class Tree(NamedTuple):
    """A balanced k-d tree. Node 1 is the root, and node i has the children 2i and 2i + 1."""

    rows: Ints  # by leaf and slot; a spare slot repeats the leaf's last point
    sizes: Ints  # by leaf
    columns: Floats  # by leaf, axis and slot
    lows: Floats  # by node and axis
    highs: Floats


def build_tree(points: Floats, box: Floats | None) -> Tree | None:
    """The tree, or None for points that an `Index` would not measure by a plain sum."""
    count, dim = points.shape
    sizes = np.abs(points if box is None else np.vstack([points, np.nan_to_num(box, posinf=0)]))
    is_extreme = (sizes > _SIZES[1]) | ((sizes < _SIZES[0]) & (sizes > 0))
    if not count or dim > FEW_COLUMNS or is_extreme.any():
        return None
    ends = [0, count]
    while count - ends[-2] > _LEAF:  # the last part is the largest
        ends = [at for start, stop in pairwise(ends) for at in (start, (start + stop) // 2)]
        ends.append(count)
    cuts = np.array(ends)
    # SciPy halves at the median, so its order keeps the points of each of these nodes together.
    order = cKDTree(points, _LEAF).indices
    rows = order[np.minimum(cuts[:-1, None] + np.arange(_LEAF), cuts[1:, None] - 1)]
    columns = np.ascontiguousarray(points[rows].swapaxes(1, 2))
    boxes = _by_node(np.minimum, columns.min(axis=2)), _by_node(np.maximum, columns.max(axis=2))
    return Tree(rows, np.diff(cuts), columns, *boxes)


def _by_node(combine: np.ufunc, by_leaf: Floats) -> Floats:
    """A value for each node, combined from those of its leaves. Entry 0 is unused."""
    levels = [by_leaf]
    while len(levels[0]) > 1:
        levels.insert(0, combine(levels[0][::2], levels[0][1::2]))
    return np.concatenate([levels[0], *levels])


class _NodeWeights(NamedTuple):
    by_slot: Floats
    by_node: Floats


def _node_weights(tree: Tree, weights: Floats | None) -> _NodeWeights:
    is_used = np.arange(_LEAF) < tree.sizes[:, None]
    by_slot = np.where(is_used, 1.0 if weights is None else weights[tree.rows], 0.0)
    return _NodeWeights(by_slot, _by_node(np.add, by_slot.sum(axis=1)))


def _task_nodes(tree: Tree) -> Ints:
    """The nodes of the level at which the work is shared among threads."""
    leaves = len(tree.sizes)
    first = max(
        min(leaves // 8, _FEWEST_TASKS), min(leaves * _LEAF // _TASK_POINTS, _MOST_TASKS), 1
    )
    return np.arange(first, 2 * first)


def _largest_squares(edges: Floats) -> Floats:
    """For each edge, the largest sum of squares whose rounded root is within it."""
    with np.errstate(over="ignore"):
        squares = edges * edges
        for _ in range(3):
            above = np.nextafter(squares, np.inf)
            squares = np.where(np.sqrt(above) <= edges, above, squares)
    return np.where(edges < 0, -1.0, squares)


def by_two_trees(
    trees: tuple[Tree, Tree],
    weights: Weights,
    edges: Floats,
    p: float,
    box: Floats | None,
    threads: int,
) -> Array:
    """The weight of the pairs in each bin, under one of STEPS."""
    summed = [*map(_node_weights, trees, weights)]
    is_symmetric = trees[0] is trees[1] and np.array_equal(summed[0].by_slot, summed[1].by_slot)
    firsts, seconds = map(_task_nodes, trees)
    sides = np.full(trees[0].lows.shape[1], np.inf) if box is None else box
    limits = np.concatenate([[-np.inf], _largest_squares(edges) if p == 2 else edges])
    traverse = _traversal(STEPS[p], box is not None)
    kind = np.int64 if weights[0] is weights[1] is None else np.float64

    def count(start: int, stop: int) -> Array:
        bins, stack, sums = np.zeros(len(limits)), np.empty((256, 2), int), np.empty((_LEAF, _LEAF))
        for first in firsts[start:stop]:
            others = seconds[seconds >= first] if is_symmetric else seconds
            traverse(*trees, *summed, first, others, is_symmetric, sides, limits, stack, sums, bins)
        return bins[1:].astype(kind)

    is_small = trees[0].rows.size * trees[1].rows.size < _WORTH_THREADS
    parts = run_chunks(count, len(firsts), len(firsts) if is_small else 1, threads)
    return np.asarray(np.sum(parts, axis=0))


@inline
def _bin_of(value: float, limits: Floats, low: int, high: int) -> int:
    """The first of limits[low:high] that is at least `value`, or else `high`."""
    while low < high:
        middle = (low + high) >> 1
        if limits[unsigned(middle)] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _tally(
    sums: Floats,
    own: Floats,
    others: Floats,
    times: float,
    limits: Floats,
    low: int,
    high: int,
    bins: Floats,
) -> None:
    """Add the pairs of two leaves, whose `sums` lie in the bins from `low` to `high`."""
    last = min(high, len(bins) - 1)
    if last - low > _MANY_BINS:
        for i in range(len(sums)):
            for j in range(_LEAF):
                found = _bin_of(sums[i, j], limits, low, high)
                if found <= last:
                    bins[found] += times * own[i] * others[j]
        return
    weights = load(others, 0, _LEAF)
    for each in range(low, last + 1):
        inner, outer, inside = limits[each - 1], limits[each], splat(0.0, _LEAF)
        for i in range(len(sums)):
            row = load(sums, (i, 0), _LEAF)
            inside = select((row > inner) & (row <= outer), inside + own[i], inside)
        bins[each] += times * total(inside * weights)


@inline
def _widest(tree: Tree, node: int) -> float:
    """The longest side of a node's box, or -1 for a leaf, which cannot be halved."""
    widest = -1.0
    if node < len(tree.sizes):
        for axis in range(tree.lows.shape[1]):
            widest = max(widest, tree.highs[node, axis] - tree.lows[node, axis])
    return widest


@cache
def _traversal(step: Callable[[Lanes, Lanes], Lanes], is_periodic: bool) -> Callable[..., None]:
    @inline
    def bounds(first: Tree, a: int, second: Tree, b: int, sides: Floats) -> Any:
        least = most = 0.0
        for axis in range(len(sides)):
            below = first.lows[a, axis] - second.highs[b, axis]
            above = first.highs[a, axis] - second.lows[b, axis]
            near, far = maximum(maximum(below, -above), 0.0), maximum(-below, above)
            if is_periodic:
                near, far = minimum(near, sides[axis] - far), minimum(far, sides[axis] - near)
            least, most = step(least, near), step(most, far)
        return least, most

    @inline
    def measure(own: Floats, others: Floats, sides: Floats, sums: Floats) -> None:
        for i in range(len(sums)):
            row = splat(0.0, _LEAF)
            for axis in range(len(sides)):
                gaps = own[axis, i] - load(others, (axis, 0), _LEAF)
                row = step(row, wrapped(gaps, sides[axis]) if is_periodic else gaps)
            store(sums, (i, 0), row)

    @kernel
    def traverse(
        first: Tree,
        second: Tree,
        own: _NodeWeights,
        others: _NodeWeights,
        start: int,
        partners: Ints,
        is_symmetric: bool,
        sides: Floats,
        limits: Floats,
        stack: Ints,
        sums: Floats,
        bins: Floats,
    ) -> None:
        """Count the pairs of the node `start` with each of the second tree's `partners`.

        In a tree against itself, a pair of different nodes stands for its mirror image too.
        """
        for partner in partners:
            stack[0, 0], stack[0, 1], depth = start, partner, 1
            while depth:
                depth -= 1
                a, b = stack[depth, 0], stack[depth, 1]
                least, most = bounds(first, a, second, b, sides)
                if least > limits[-1]:
                    continue
                low = _bin_of(least, limits, 1, len(limits))
                high = _bin_of(most, limits, low, len(limits))
                times = 2.0 if is_symmetric and a != b else 1.0
                if low == high:
                    bins[low] += times * own.by_node[a] * others.by_node[b]
                    continue
                a_width, b_width = _widest(first, a), _widest(second, b)
                if a_width < 0 and b_width < 0:
                    a, b = a - len(first.sizes), b - len(second.sizes)
                    used = sums[: first.sizes[a]]
                    measure(first.columns[a], second.columns[b], sides, used)
                    _tally(used, own.by_slot[a], others.by_slot[b], times, limits, low, high, bins)
                    continue
                is_own = is_symmetric and a == b
                for half in range(2 + is_own):
                    if is_own:
                        pair = 2 * a + half // 2, 2 * b + min(half, 1)
                    else:
                        pair = (2 * a + half, b) if a_width >= b_width else (a, 2 * b + half)
                    stack[depth, 0], stack[depth, 1] = pair
                    depth += 1

    return traverse
