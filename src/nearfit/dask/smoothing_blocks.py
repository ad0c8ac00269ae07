"""Blocks of whole series or groups, each smoothed by one task, and their results as one array."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import dask
import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Translation
from nearfit.core.inputs.axes import series_along
from nearfit.core.inputs.factorize import label_array
from nearfit.core.inputs.frames import column_names
from nearfit.core.inputs.groups import RowGroups, check_grouped_once, group_rows
from nearfit.core.inputs.samples import Columns, read_columns
from nearfit.dask.graph import Graph
from nearfit.dask.partitions import as_dask_array, cut, dimensions, moved, partitions
from nearfit.dask.shuffles import refuse_shuffled
from nearfit.smoothing.many.fitting import GroupedFit
from nearfit.smoothing.many.rows import GroupedRows, refuse_empty
from nearfit.smoothing.many.smooths import Smooths
from nearfit.smoothing.spec import SmoothSpec

Outcome = Callable[[Smooths], Floats]


def _in_memory(values: Any) -> Any:
    return values.compute() if dask.is_dask_collection(values) else values


def _mapped(array: Any, function: Callable[..., Floats], shape: tuple[int, ...]) -> Any:
    """Map blocks that span the last axis to blocks with `shape` in its place; for (), length 1."""
    chunks = (*array.chunks[:-1], *((size,) for size in shape or (1,)))
    added, meta = list(range(array.ndim, len(chunks))), np.empty((0,) * len(chunks))
    results = array.map_blocks(function, chunks=chunks, new_axis=added, meta=meta)
    return results if shape else results[..., 0]


class SeriesBlocks:
    """Series on one x, in the blocks that y has across them."""

    def __init__(self, x: Any, y: Any, axis: Any, weights: Any, spec: SmoothSpec) -> None:
        refuse_shuffled({"x": x, "y": y, "weights": weights})
        check_grouped_once(None, min(dimensions(y), 2))
        self._spec, self._x, self._weights = spec, _in_memory(x), _in_memory(weights)
        self._names = column_names(getattr(y, "_meta", y))
        y = as_dask_array(y, "y")
        # An array that takes no memory stands in for y while the shapes and x are checked.
        matrix, self._axes = series_along(np.broadcast_to(0.0, y.shape), axis)
        refuse_empty(len(matrix), matrix.shape[1], has_labels=False)
        table = read_columns(self._x, matrix[:, 0], self._weights, None, spec.nan_policy)
        table.check()
        self.predictors = len(table.x)
        y = moved(y, self._axes.axis, y.ndim - 1)
        is_split = y.numblocks[-1] > 1
        self._y = y.rechunk((*["auto"] * (y.ndim - 1), -1)) if is_split else y

    @property
    def labels(self) -> Array:
        names = None if self._axes.axis else self._names
        return self._axes.labels(label_array([*names]) if names else np.arange(self._y.shape[0]))

    def at_rows(self, result: Outcome, last: tuple[int, ...]) -> Any:
        by_series = self.at_points(
            lambda each: result(each).swapaxes(0, 1), (self._y.shape[-1], *last)
        )
        return moved(by_series, self._y.ndim - 1, self._axes.axis)

    def at_points(self, result: Outcome, shape: tuple[int, ...]) -> Any:
        """`result` has a first axis over the series, and then `shape`."""
        names = None if self._axes.axis else self._names
        smooth = partial(_smooth_series, result, self._spec, self._x, self._weights, names)
        return _mapped(self._y, smooth, shape)


def _smooth_series(
    result: Outcome,
    spec: SmoothSpec,
    x: Any,
    weights: Any,
    names: Any,
    y: Array,
    block_info: Any = None,
) -> Floats:
    others, shape = y.shape[:-1], block_info[None]["chunk-shape"]
    if not y.size:
        return np.empty(shape)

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

    def __init__(self, columns: dict[str, Any], by: Any, axis: Any, spec: SmoothSpec) -> None:
        refuse_shuffled(columns | {"by": by})
        check_grouped_once(by, dimensions(columns["y"]))
        edges = partitions(columns["y"], "y").edges
        stand_in, _ = series_along(np.broadcast_to(0.0, edges[-1]), axis)
        table = read_columns(stand_in, stand_in, None, None, spec.nan_policy)
        groups, x = group_rows(table, _in_memory(by), 1), columns["x"]
        refuse_empty(edges[-1], len(groups.labels), has_labels=True)
        self.predictors = np.shape(x)[1] if dimensions(x) == 2 else 1
        self.labels = groups.labels
        # A block ends with the first group that reaches the end of a partition.
        ends = np.unique(groups.starts[1:].searchsorted(edges[1:]) + 1)
        self._counts = np.diff(ends, prepend=0).tolist()
        blocks = ends.searchsorted(groups.codes, "right")  # the first for rows without a label
        codes = groups.codes - np.append(0, ends)[blocks]
        self._routes = [_routes(blocks[start:stop]) for start, stop in pairwise(edges)]

        parts = {name: cut(values, edges, name) for name, values in columns.items()}
        graph, pieces = Graph(), defaultdict(list)
        for i, (start, routes) in enumerate(zip(edges, self._routes, strict=False)):
            part = {name: each[i] for name, each in parts.items()}
            table = graph.call("read", partial(_read, start, spec.nan_policy), part)
            for block, rows in routes.items():
                pieces[block].append(graph.call("take", _take, table, rows, codes[start + rows]))
        self._blocks = graph.delayed(
            [graph.call("gather", _smooth_groups, spec, pieces[i]) for i in range(len(ends))]
        )

    def at_rows(self, result: Outcome, last: tuple[int, ...]) -> Any:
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
        return _stacked(graph, parts, sizes, last)

    def at_points(self, result: Outcome, shape: tuple[int, ...]) -> Any:
        graph = Graph()
        results = [graph.call("smooth", result, block) for block in self._blocks]
        return _stacked(graph, results, self._counts, shape)


def _routes(blocks: Ints) -> dict[int, Ints]:
    """The rows of a partition that go to each block."""
    order = blocks.argsort(kind="stable")
    reached, firsts = np.unique(blocks[order], return_index=True)
    return dict(zip(reached.tolist(), np.split(order, firsts[1:]), strict=False))


def _read(start: int, nan_policy: str, part: dict[str, Any]) -> Columns:
    # As in all of `nearfit.dask`, rows pair up by position.
    part = {n: v.reset_index(drop=True) if hasattr(v, "iloc") else v for n, v in part.items()}
    with Translation(rows={None: lambda row: start + row}):
        table = read_columns(**part, nan_policy=nan_policy, is_part=True)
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


def _stacked(graph: Graph, blocks: list[Any], sizes: list[int], shape: tuple[int, ...]) -> Any:
    """One array of blocks that have so many rows, each of `shape`."""
    width = math.prod(shape)
    tables = [
        graph.call("table", lambda rows: (rows.reshape(len(rows), width),), b) for b in blocks
    ]
    (table,) = graph.arrays(tables, (tuple(sizes), (width,)), [np.float64])
    return _mapped(table, lambda rows: rows.reshape(len(rows), *shape or (1,)), shape)
