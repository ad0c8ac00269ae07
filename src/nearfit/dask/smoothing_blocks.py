"""Blocks of whole series or groups, each smoothed by one task, and their results as one array."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Translation
from nearfit.core.inputs.axes import series_along
from nearfit.core.inputs.factorize import label_array
from nearfit.core.inputs.frames import column_names
from nearfit.core.inputs.groups import RowGroups, check_grouped_once, group_rows
from nearfit.core.inputs.samples import Columns, read_columns
from nearfit.dask.graph import Graph
from nearfit.dask.partitions import (
    Chunk,
    aligned,
    as_dask_array,
    computed,
    dimensions,
    has_pandas_index,
    meta_of,
    moved,
    renumbered,
)
from nearfit.dask.shuffles import refuse_shuffled
from nearfit.smoothing.many.fitting import GroupedFit
from nearfit.smoothing.many.rows import GroupedRows, refuse_empty
from nearfit.smoothing.many.smooths import Smooths
from nearfit.smoothing.spec import SmoothSpec

Outcome = Callable[[Smooths], Array]
"""What is wanted of the smooths of one block."""

Shape = tuple[int, ...]


def _mapped(array: Any, function: Callable[..., Array], shape: Shape, dtype: DTypeLike) -> Any:
    """Apply a function that replaces the last axis of a block with axes of `shape`.

    If `shape` is (), the function leaves an axis of length 1, which is dropped here.
    """
    chunks = (*array.chunks[:-1], *((size,) for size in shape or (1,)))
    added, meta = list(range(array.ndim, len(chunks))), np.empty((0,) * len(chunks), dtype)
    results = array.map_blocks(function, chunks=chunks, new_axis=added, dtype=dtype, meta=meta)
    return results if shape else results[..., 0]


class SeriesBlocks:
    """Series on one x, in the blocks that y has across them."""

    def __init__(self, x: Any, y: Any, axis: Any, weights: Any, spec: SmoothSpec) -> None:
        refuse_shuffled({"x": x, "y": y, "weights": weights})
        check_grouped_once(None, min(dimensions(y), 2))
        self._spec = spec
        self._x, self._weights = renumbered(computed(x)), renumbered(computed(weights))
        names, y = column_names(meta_of(y)), as_dask_array(y, "y")
        # An array that takes no memory stands in for y while the shapes and x are checked.
        matrix, self._axes = series_along(np.broadcast_to(0.0, y.shape), axis)
        refuse_empty(len(matrix), matrix.shape[1], has_labels=False)
        read_columns(self._x, matrix[:, 0], self._weights, None, spec.nan_policy).check()
        self._names = None if self._axes.axis else names  # of the series
        y = moved(y, self._axes.axis, y.ndim - 1)
        is_split = y.numblocks[-1] > 1
        self._y = y.rechunk((*["auto"] * (y.ndim - 1), -1)) if is_split else y

    @property
    def labels(self) -> Array:
        names = self._names
        return self._axes.labels(label_array([*names]) if names else np.arange(self._y.shape[0]))

    def at_rows(self, result: Outcome, last: Shape) -> Any:
        """`result` has the shape of y, and then `last`."""
        by_series = self.by_group(
            lambda each: result(each).swapaxes(0, 1), (self._y.shape[-1], *last)
        )
        return moved(by_series, self._y.ndim - 1, self._axes.axis)

    def by_group(self, result: Outcome, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        """`result` has a first axis over the series, and then `shape`."""
        smooth = partial(_smooth_series, result, self._spec, self._x, self._weights, self._names)
        return _mapped(self._y, smooth, shape, dtype)


def _smooth_series(
    result: Outcome,
    spec: SmoothSpec,
    x: Any,
    weights: Any,
    names: Any,
    y: Array,
    block_info: Any = None,
) -> Array:
    others, shape = y.shape[:-1], block_info[None]["chunk-shape"]
    if not y.size:
        return np.empty(shape, block_info[None]["dtype"])

    def label(column: int | None) -> Any:
        corner = [start for start, _ in block_info[0]["array-location"][:-1]]
        index = np.add(corner, np.unravel_index(column or 0, others)).tolist()
        return tuple(index) if len(index) > 1 else names[index[0]] if names else index[0]

    with Translation(columns={"y": label}):
        matrix, threads = y.reshape(-1, y.shape[-1]).T, spec.threads or 1
        rows = GroupedRows.read(x, matrix, None, 0, weights, spec.nan_policy, threads)
    return result(Smooths(GroupedFit(rows, spec))).reshape(shape)


class GroupBlocks:
    """Groups, gathered from the partitions of y into about as many blocks."""

    def __init__(self, columns: Chunk, axis: Any, spec: SmoothSpec) -> None:
        refuse_shuffled(columns)
        by = columns["by"]
        check_grouped_once(by, dimensions(columns["y"]))
        if not has_pandas_index(by):  # tasks need it only to check its index
            columns = columns | {"by": None}
        chunks, edges = aligned(columns, "y")
        # An array that takes no memory stands in for x and y while the labels are checked.
        stand_in, _ = series_along(np.broadcast_to(0.0, edges[-1]), axis)
        table = read_columns(stand_in, stand_in, None, None, spec.nan_policy)
        groups = group_rows(table, computed(by), 1)
        refuse_empty(edges[-1], len(groups.labels), has_labels=True)
        self.labels = groups.labels

        # A block ends with the first group that reaches the end of a partition.
        ends = np.unique(groups.starts[1:].searchsorted(edges[1:]) + 1)
        self._group_counts = np.diff(ends, prepend=0).tolist()
        blocks = ends.searchsorted(groups.codes, "right")  # the first for rows without a label
        codes = groups.codes - np.append(0, ends)[blocks]  # counted within each block
        self._routes = [_routes(blocks[start:stop]) for start, stop in pairwise(edges)]

        graph, pieces = Graph(), defaultdict(list)
        for start, chunk, routes in zip(edges[:-1], chunks, self._routes, strict=True):
            table = graph.call("read", partial(_read, start, spec.nan_policy), chunk)
            for block, rows in routes.items():
                pieces[block].append(graph.call("take", _take, table, rows, codes[start + rows]))
        self._blocks = graph.delayed(
            [graph.call("gather", _smooth_groups, spec, pieces[i]) for i in range(len(ends))]
        )

    def at_rows(self, result: Outcome, last: Shape) -> Any:
        """`result` has a value for each row, which goes back to that row's partition."""
        graph, parts = Graph(), []
        results = [graph.call("smooth", result, block) for block in self._blocks]
        done = [0] * len(results)  # the rows of each block that earlier partitions gave
        for routes in filter(None, self._routes):
            pieces = []
            for block, rows in routes.items():
                start, done[block] = done[block], done[block] + len(rows)
                own = itemgetter(slice(start, done[block]))
                pieces.append(graph.call("return", own, results[block]))
            parts.append(graph.call("restore", _restore, pieces, list(routes.values())))
        sizes = [sum(map(len, routes.values())) for routes in self._routes if routes]
        return _stacked(graph, parts, sizes, last, np.float64)

    def by_group(self, result: Outcome, shape: Shape, dtype: DTypeLike = np.float64) -> Any:
        """`result` has a first axis over the groups, and then `shape`."""
        graph = Graph()
        results = [graph.call("smooth", result, block) for block in self._blocks]
        return _stacked(graph, results, self._group_counts, shape, dtype)


def _routes(blocks: Ints) -> dict[int, Ints]:
    """The rows of a partition that go to each block."""
    order = blocks.argsort(kind="stable")
    reached, firsts = np.unique(blocks[order], return_index=True)
    return dict(zip(reached.tolist(), np.split(order, firsts[1:]), strict=False))


def _read(start: int, nan_policy: str, chunk: Chunk) -> Columns:
    with Translation(rows={None: lambda row: start + row}):
        table = read_columns(**chunk, nan_policy=nan_policy, is_part=True)
        table.check()
    return table


def _combined(combine: Callable[..., Array], *tables: Columns) -> Columns:
    """A table in which each column is made from that column of all the `tables`."""
    x = [combine(*columns) for columns in zip(*(table.x for table in tables), strict=True)]
    first, y = tables[0], combine(*(table.y for table in tables))
    weights = None if first.weights is None else combine(*(table.weights for table in tables))
    exact = {i: each for i, each in enumerate([*x, y]) if each.dtype.kind in "iu"}
    return replace(first, x=x, y=y, weights=weights, exact=exact)


def _take(table: Columns, rows: Ints, codes: Ints) -> tuple[Columns, Ints]:
    return _combined(itemgetter(rows), table), codes


def _smooth_groups(spec: SmoothSpec, pieces: list[tuple[Columns, Ints]]) -> Smooths:
    tables, parts = zip(*pieces, strict=True)
    table, codes = _combined(lambda *each: np.concatenate(each), *tables), np.concatenate(parts)
    groups = RowGroups.of(np.arange(codes.max() + 1), codes)
    rows = GroupedRows(table, groups.labels, groups, ("group",), spec.threads or 1)
    return Smooths(GroupedFit(rows, spec))


def _restore(pieces: list[Floats], rows: list[Ints]) -> Floats:
    return np.concatenate(pieces)[np.concatenate(rows).argsort(kind="stable")]


def _stacked(
    graph: Graph, blocks: list[Any], sizes: list[int], shape: Shape, dtype: DTypeLike
) -> Any:
    """The blocks as one array. `sizes` are their numbers of rows, and each row is of `shape`."""
    width = math.prod(shape)
    tables = [
        graph.call("table", lambda rows: (rows.reshape(len(rows), width),), b) for b in blocks
    ]
    (table,) = graph.arrays(tables, (tuple(sizes), (width,)), [dtype])
    return _mapped(table, lambda rows: rows.reshape(len(rows), *shape or (1,)), shape, dtype)
