"""Matrices of distances, each with the very bits that its metric's formula gives.

A formula that has a `Fold` is blocked like a matrix product. Points are packed by axis into panels,
so that a vector spans many of them, and four queries meet a panel at once, in registers. Each pair
still adds the same terms in the same order.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, aligned_zeros, read_only
from nearfit.core.errors import Translation
from nearfit.core.jit.decorators import inline, kernel, python_calling_kernel
from nearfit.core.jit.markers import marker
from nearfit.core.jit.numba_private.machine import cpu_features
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    for_kernel,
    lane_numbers,
    load,
    minimum,
    splat,
    store,
    trailing_zeros,
    unsigned,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.metrics.base import BaseMetric, Measure
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, FOLDS, Fold, mean, squared_length
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import load_columns

_QUERIES = 4
_PANEL = 32 if "avx512f" in cpu_features() else 8  # points: their sums must fit in registers
_TILE_VALUES = 1 << 15  # of packed points, which stay in the second-level cache
_MOST_QUERIES = 256  # in one piece of work: enough to repay the packing
_FEWEST_QUERIES, _FEWEST_POINTS = 8, 12
# In nanoseconds.
_LEAST_BLOCKED = 4e4  # the least work that repays setting up the blocks
_COMPILING = 2e9  # and that which repays compiling them
_CHUNK = 1e6  # a thread's piece of work
_MEAN, _SQUARE = range(2)


class _QueryGroup(NamedTuple):
    """The four queries that meet a panel together."""

    queries: Floats
    top: int  # the first of the four. Past the last query, that one is repeated
    sizes: Floats  # for each of the four: its _MEAN, and the _SQUARE of its length
    constants: Any  # of the metric


def pays_to_block(metric: BaseMetric, points: Any, queries: Any) -> Any:
    """Whether blocks are quicker for so many points and queries, which may be arrays of counts."""
    are_enough = (queries >= _FEWEST_QUERIES) & (points >= _FEWEST_POINTS)
    is_long = points * queries * metric.cost >= _LEAST_BLOCKED
    return are_enough & is_long & (getattr(metric, "distance", None) in FOLDS)


def waits_to_block(metric: BaseMetric, points: Array, queries: int) -> bool:
    """Whether a job that would gain by blocks should rather not wait for their compiling.

    That is repaid by a long job, or else once the same need has come twice.
    """
    is_new = not marker(__name__, (metric.name, points.dtype.char)).set()
    return is_new and len(points) * queries * metric.cost < _COMPILING


def blocked_cost(count: Any, dim: int) -> Any:
    """The nanoseconds of one query's distances to so many points, in blocks."""
    return -(-count // _PANEL) * _PANEL * (0.4 + dim / 27) * (1 if _PANEL > LANES else 1.7)


def all_distances(metric: BaseMetric, points: PointSet, queries: PointSet, threads: int) -> Floats:
    """The matrix of distances from each of `queries` to each of the encoded `points`."""
    metric = metric.prepare(points, queries, len(queries) * len(points))
    coordinates = for_kernel(np.ascontiguousarray(points.array))
    out, count = np.empty((len(queries), len(points))), max(len(points), 1)
    pays = pays_to_block(metric, len(points), len(queries))
    if pays and not waits_to_block(metric, coordinates, len(queries)):
        _fill_in_blocks(metric, coordinates, queries, out, threads)
        return out
    fill_some = _fill_kernel(metric.measure, metric.holds_gil)

    def fill(start: int, stop: int) -> None:
        # Operands may hold scratch space, so each chunk makes its own.
        top, end = start // count, -(-stop // count)
        rows, constants, _owner = metric.operands(points, queries[top:end])
        with Translation(rows={"queries": lambda row: top + row}):
            before = top * count
            fill_some(coordinates, constants, rows, out[top:end], start - before, stop - before)

    run_chunks(fill, out.size, int(_CHUNK / metric.cost) + 1, 1 if metric.holds_gil else threads)
    return out


def _fill_in_blocks(
    metric: BaseMetric, points: Array, queries: PointSet, out: Floats, threads: int
) -> None:
    count, dim = points.shape
    pairs = int(_CHUNK * count / blocked_cost(count, dim))
    height = min(max(_MOST_QUERIES, pairs // count), len(queries))
    width = (pairs // height // _PANEL + 1) * _PANEL
    bands = -(-len(queries) // height)

    def fill(piece: int, _: int) -> None:
        # Threads take different bands of rows, so that they do not wait for the same new pages.
        top, left = piece % bands * height, piece // bands * width
        some, band = points[left : left + width], slice(top, top + height)
        rows = read_only(np.ascontiguousarray(queries.array[band], np.float64))
        Blocks(metric, dim, len(some)).fill(some, rows, out[band], left)

    run_chunks(fill, bands * -(-count // width), 1, threads)


class Blocks:
    """One thread's kernel and scratch space, for about `count` points at a time."""

    def __init__(self, metric: BaseMetric, dim: int, count: int) -> None:
        panels = min(-(-count // _PANEL), _TILE_VALUES // (_PANEL * dim) + 1)
        # After its axes, a panel has rows for the squared lengths and the means.
        self._panels = aligned_zeros((panels, dim + 2, _PANEL), np.float64)
        self._partials = aligned_zeros((_QUERIES, LANES, _PANEL), np.float64)
        self._sizes = np.zeros((_QUERIES, 2))
        self._kernel, self._constants = _block_kernel(FOLDS[metric.distance]), metric.constants

    def fill(self, points: Array, queries: Floats, out: Floats, left: int) -> None:
        """Set `out[query, left + row]` for each pair. Up to a panel after those is overwritten."""
        scratch = self._panels, self._partials, self._sizes
        self._kernel(points, queries, self._constants, *scratch, out, left)


@cache
def _packer(fold: Fold) -> tuple[Callable[..., None], Callable[..., tuple[float, float]]]:
    needs_lengths, is_centred, own_sizes = fold.needs_lengths, fold.is_centred, fold.sizes

    @inline
    def mean_and_square(row: Array, constants: Any) -> tuple[float, float]:
        if own_sizes is not None:
            return own_sizes(row, constants)
        centre = mean(row, row.size) if is_centred else 0.0
        return centre, squared_length(row, centre, row.size) if needs_lengths else 0.0

    @inline
    def pack(
        points: Array, first: int, turns: int, panel: Floats, lane: int, constants: Any
    ) -> None:
        """Write eight points into a panel, with the axes of each partial sum side by side."""
        rows, dim = minimum(lane_numbers() + first, len(points) - 1), points.shape[1]
        for i in range(LANES):
            row, own = points[unsigned(rows[i])], unsigned(lane + i)
            centre, panel[dim, own] = mean_and_square(row, constants)
            panel[dim + 1, own] = centre
            for axis in range(turns * LANES, dim):
                panel[unsigned(axis), own] = widen(row[unsigned(axis)]) - centre
        centres = load(panel, (dim + 1, lane)) if is_centred else splat(0.0)
        for turn in range(turns):
            columns = load_columns(points, rows, turn * LANES)
            for part in range(LANES):
                store(panel, (part * turns + turn, lane), columns[part] - centres)

    return pack, mean_and_square


@cache
def _folder(fold: Fold) -> tuple[Callable[..., None], Callable[..., Lanes]]:
    own_step, merge, finish, is_centred = fold.step, fold.merge, fold.finish, fold.is_centred
    weigh, second = fold.weight, fold.second_step

    @inline
    def weight_of(constants: Any, axis: int) -> Any:
        if weigh is None:
            return 1.0
        return weigh(constants, unsigned(axis))

    @inline
    def step(so_far: Lanes, u: float, v: Lanes, weight: float) -> Lanes:
        if weigh is None:
            return own_step(so_far, u, v)
        return own_step(so_far, u, v, weight)

    @inline
    def coordinate(group: _QueryGroup, i: int, axis: int) -> Any:
        query = minimum(group.top + i, len(group.queries) - 1)
        value = group.queries[unsigned(query), unsigned(axis)]
        return value - group.sizes[unsigned(i), _MEAN] if is_centred else value

    @inline
    def fold_parts(panel: Floats, turns: int, group: _QueryGroup, partials: Floats) -> None:
        """The formula's eight partial sums, each of every eighth axis, for a group and a panel."""
        for part in range(LANES):
            a = b = c = d = splat(0.0, _PANEL)
            for turn in range(turns):
                points, axis = load(panel, (part * turns + turn, 0), _PANEL), turn * LANES + part
                weight = weight_of(group.constants, axis)
                a = step(a, coordinate(group, 0, axis), points, weight)
                b = step(b, coordinate(group, 1, axis), points, weight)
                c = step(c, coordinate(group, 2, axis), points, weight)
                d = step(d, coordinate(group, 3, axis), points, weight)
            store(partials, (0, part, 0), a)
            store(partials, (1, part, 0), b)
            store(partials, (2, part, 0), c)
            store(partials, (3, part, 0), d)

    @inline
    def merge_every_other(parts: Floats, first: int) -> Lanes:
        """Half of the parts, in the order of `simd.total`."""
        a = merge(load(parts, (first, 0), _PANEL), load(parts, (first + 4, 0), _PANEL))
        b = merge(load(parts, (first + 2, 0), _PANEL), load(parts, (first + 6, 0), _PANEL))
        return merge(a, b)

    @inline
    def distances(panel: Floats, turns: int, group: _QueryGroup, i: int, parts: Floats) -> Lanes:
        """From a group's query `i` to a panel: its partial sums, then the axes that they leave."""
        folded, other, dim = splat(0.0, _PANEL), splat(0.0, _PANEL), group.queries.shape[1]
        if turns:
            folded = merge(merge_every_other(parts, 0), merge_every_other(parts, 1))
        for axis in range(turns * LANES, dim):
            u, points = coordinate(group, i, axis), load(panel, (axis, 0), _PANEL)
            folded = step(folded, u, points, weight_of(group.constants, axis))
            if second is not None:
                other = second(other, u, points, weight_of(group.constants, axis))
        if second is not None:
            return finish(folded, other, 0.0)
        return finish(folded, group.sizes[unsigned(i), _SQUARE], load(panel, (dim, 0), _PANEL))

    return fold_parts, distances


@cache
def _block_kernel(fold: Fold) -> Callable[..., None]:
    (pack, mean_and_square), (fold_parts, distances) = _packer(fold), _folder(fold)
    needs_lengths, rescue = fold.needs_lengths, fold.rescue

    @inline
    def write(found: Lanes, points: Array, query: Floats, constants: Any, out: Floats) -> None:
        """Put the distances to `points`, which may not fill their panel, at the start of `out`."""
        if out.size >= _PANEL:
            store(out, 0, found)
        else:
            for lane in range(out.size):
                out[lane] = found[lane]
        if rescue is not None:
            lost = bits(found != found) & ((1 << len(points)) - 1)
            while lost:
                lane, lost = trailing_zeros(lost), lost & (lost - 1)
                out[lane] = rescue(query, points[lane], query.size, constants)

    @kernel
    def fill(
        points: Array,
        queries: Floats,
        constants: Any,
        panels: Floats,
        partials: Floats,
        sizes: Floats,
        out: Floats,
        left: int,
    ) -> None:
        count, dim = points.shape
        turns = dim // LANES if dim > FEW_COLUMNS else 0  # the axes in each partial sum
        tile = len(panels) * _PANEL
        for start in range(0, count, tile):
            packed = minimum(tile, count - start)
            for i in range(0, packed, LANES):
                pack(points, start + i, turns, panels[i // _PANEL], i % _PANEL, constants)
            for top in range(0, len(queries), _QUERIES):
                height = minimum(_QUERIES, len(queries) - top)
                for i in range(height if needs_lengths else 0):
                    query = queries[top + i]
                    sizes[i, _MEAN], sizes[i, _SQUARE] = mean_and_square(query, constants)
                group = _QueryGroup(queries, top, sizes, constants)
                for first in range(start, start + packed, _PANEL):
                    panel, own = panels[(first - start) // _PANEL], points[first : first + _PANEL]
                    if turns:
                        fold_parts(panel, turns, group, partials)
                    for i in range(height):
                        found = distances(panel, turns, group, i, partials[i])
                        write(found, own, queries[top + i], constants, out[top + i][left + first :])

    return fill


@cache
def _fill_kernel(measure: Measure, holds_gil: bool) -> Callable[..., None]:
    def fill(
        points: Array, constants: Any, queries: Array, out: Floats, start: int, stop: int
    ) -> None:
        """Fill `out.flat[start:stop]`."""
        count = len(points)
        while start < stop:
            query, first = start // count, start % count
            distances, end = out[query], minimum(count, first + stop - start)
            for row in range(first, end):
                distances[unsigned(row)] = measure(queries, query, points, row, np.inf, constants)
            start += end - first

    return (python_calling_kernel if holds_gil else kernel)(fill)
