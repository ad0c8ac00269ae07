"""Arrays and frames, lazy or not, as lists of delayed blocks of rows."""

import copy
import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_array, is_sparse, row_count
from nearfit.dask.graph import Graph, delayed_blocks

_VALUES_PER_PARTITION = 1 << 22  # for input that is in memory

Chunk = dict[str, Any]
"""The same rows of several arguments, by name. They may be delayed or computed."""


class Partitions(NamedTuple):
    """Delayed blocks of rows, and their lengths if those are known."""

    blocks: list[Any]
    sizes: Sequence[int] | None

    @property
    def edges(self) -> list[int]:
        """The first row of each block, and the end of the last. Unknown sizes take a pass."""
        if self.sizes is not None:
            return [0, *accumulate(self.sizes)]
        graph = Graph()
        counts = [graph.call("count", row_count, block) for block in self.blocks]
        return [0, *graph.compute(graph.call("edges", np.cumsum, counts)).tolist()]


def dimensions(values: Any) -> int:
    """The number of axes, counted without computing or converting anything."""
    if isinstance(values, list | tuple | range):
        if len(values) and isinstance(values[0], Mapping):  # records
            return 2
        return 1 + (dimensions(values[0]) if len(values) else 0)
    if isinstance(axes := getattr(values, "ndim", None), int):
        return axes
    if dask.is_dask_collection(values):
        raise InputError(f"a Dask {type(values).__name__} has no rows; pass an array or a frame")
    if hasattr(values, "shape"):
        return len(values.shape)
    return int(hasattr(values, "__array__"))


def is_partitioned(values: Any) -> bool:
    return dimensions(values) > 0 and bool(dask.is_dask_collection(values))


def is_lazy_frame(values: Any) -> bool:
    """Whether `values` is a Dask frame, series or index."""
    return hasattr(values, "to_dask_array")


def has_pandas_index(values: Any) -> bool:
    return is_lazy_frame(values) or hasattr(values, "iloc")


def computed(values: Any) -> Any:
    return values.compute() if dask.is_dask_collection(values) else values


def meta_of(values: Any) -> Any:
    """`values`, or if they are lazy, an empty array or frame of their type."""
    return getattr(values, "_meta", values)


def as_dask_array(values: Any, name: str) -> Any:
    """An array of known shape. What was lazy stays so."""
    if is_lazy_frame(values):
        return values.to_dask_array(lengths=True)
    array = da.asarray(values) if is_partitioned(values) else da.from_array(as_array(values, name))
    return array[...].compute_chunk_sizes() if math.isnan(array.size) else array


def moved(array: Any, source: int, destination: int) -> Any:
    """As by `moveaxis`, which Dask's arrays lack when they are expressions."""
    axes = list(range(array.ndim))
    axes.insert(destination, axes.pop(source))
    return array.transpose(axes)


def partitions(values: Any, name: str) -> Partitions:
    """The partitions that `values` has, or if it is in memory, slices of a suitable size."""
    if not dimensions(values):
        raise InputError(
            Name(name), f" must be an array or a frame, not one {type(values).__name__}"
        )
    if not is_partitioned(values):
        rows, width = row_count(values), math.prod(getattr(values, "shape", ())[1:])
        if is_sparse(values):  # which not every format can slice
            values, width = values.tocsr(), values.nnz // max(rows, 1)
        step = _VALUES_PER_PARTITION // max(width, 1) + 1
        edges = [*range(0, max(rows, 1), step), rows]
        return Partitions(_cut(values, edges, name), np.diff(edges).tolist())
    # If they were optimised separately, two columns of a shuffled frame could differ in row order.
    if is_lazy_frame(values):
        return Partitions(values.to_delayed(optimize_graph=False), None)
    array = da.asarray(values)  # which unwraps xarray's
    grid = delayed_blocks(array)
    if grid.size == len(grid):
        blocks = grid.ravel().tolist()
    else:
        graph = Graph()
        blocks = graph.delayed(
            [graph.call("widen", da.core.concatenate3, [row]) for row in grid.tolist()]
        )
    return Partitions(blocks, None if math.isnan(array.shape[0]) else array.chunks[0])


def aligned(columns: Chunk, lead: str, *, whole: bool = False) -> tuple[list[Chunk], list[int]]:
    """All the columns cut along the partitions of `lead`, and the edges of those.

    With `whole`, they are gathered into a single chunk instead.
    """
    parts = partitions(columns[lead], lead)
    edges = [0, parts.edges[-1]] if whole else parts.edges
    blocks = {}
    for name, values in columns.items():
        own = parts.blocks if name == lead and not whole else _cut(values, edges, name)
        if has_pandas_index(values):
            graph = Graph()
            own = graph.delayed([graph.call("index", renumbered, block) for block in own])
        blocks[name] = own
    return as_chunks(blocks), edges


def as_chunks(blocks: dict[str, list[Any]]) -> list[Chunk]:
    return [dict(zip(blocks, each, strict=True)) for each in zip(*blocks.values(), strict=True)]


def renumbered(block: Any) -> Any:
    """`block` without its pandas index, if that only counts the rows of a frame or its partitions.

    Columns that were partitioned differently count differently, although their rows are in line.
    """
    if not has_pandas_index(block):
        return block
    index = block.index.to_numpy()
    only_counts = index.dtype.kind == "i" and np.all((np.diff(index) == 1) | (index[1:] == 0))
    return block.reset_index(drop=True) if only_counts else block


def _cut(values: Any, edges: list[int], name: str) -> list[Any]:
    """`values` as one delayed block between each two `edges`. A single value is only repeated."""
    if not dimensions(values):
        return [computed(values)] * (len(edges) - 1)
    own = partitions(values, name) if is_partitioned(values) else None
    own_edges = own.edges if own else [0, row_count(values)]
    if own_edges[-1] != edges[-1]:
        raise InputError(
            Name(name), f" has {own_edges[-1]} rows; give one for each of {edges[-1]} rows"
        )
    if own is None:
        parts = (copy.copy(_rows(values, *span)) for span in pairwise(edges))
        return [dask.delayed(part, traverse=False) for part in parts]
    if own_edges == edges:
        return own.blocks
    graph = Graph()
    return graph.delayed(
        [_gathered(graph, own.blocks, own_edges, *span) for span in pairwise(edges)]
    )


def _gathered(graph: Graph, blocks: list[Any], edges: list[int], start: int, stop: int) -> Any:
    """The rows from `start` to `stop` of blocks that have these edges."""
    first = min(bisect_right(edges, start), len(blocks)) - 1
    end = max(bisect_right(edges, stop - 1), first + 1)
    join = partial(_joined, start - edges[first], stop - edges[first])
    return graph.call("align", join, blocks[first:end])


def _joined(start: int, stop: int, blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return _rows(blocks[0], start, stop)
    if hasattr(blocks[0], "iloc"):
        import pandas as pd  # which users of arrays alone need not load

        return _rows(pd.concat(blocks), start, stop)
    return np.concatenate([as_array(block, "a block") for block in blocks])[start:stop]


def _rows(values: Any, start: int, stop: int) -> Any:
    return getattr(values, "iloc", values)[start:stop]
