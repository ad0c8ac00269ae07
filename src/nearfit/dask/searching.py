"""Neighbour search over partitions: every block of queries meets every partition of the points."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Unpack

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.inputs.convert import is_sparse, row_count
from nearfit.core.inputs.frames import Names
from nearfit.core.inputs.labelled import own_names, pandas_index, select_columns
from nearfit.core.inputs.times.read import holds_times
from nearfit.core.inputs.times.units import duration_type
from nearfit.core.threads import thread_count
from nearfit.dask import answers
from nearfit.dask.graph import Graph
from nearfit.dask.learning import learn
from nearfit.dask.partitions import cut, dimensions, partitions
from nearfit.dask.shipping import Shipped
from nearfit.dask.shuffles import refuse_shuffled
from nearfit.neighbours.collector.results import Neighbours
from nearfit.neighbours.conditions.keywords import OF_POINTS, OF_QUERIES, Conditions, Restrictions
from nearfit.neighbours.conditions.labels import is_one_label
from nearfit.neighbours.conditions.shapes import as_rows
from nearfit.neighbours.metrics.axes import refuse_unnamed_metric
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.lookup import MetricLike, for_sparse, resolve
from nearfit.neighbours.planner import METHOD_CHOICES, MethodChoice
from nearfit.neighbours.points.series import axis_count
from nearfit.neighbours.points.times import TimePoints
from nearfit.neighbours.query import TIES, Ties, checked_k


class _Block(NamedTuple):
    """Delayed points or queries, and by name what restricts each of them."""

    start: int
    size: int
    rows: Any
    beside: dict[str, Any]


def nearest(
    points: Any,
    queries: Any = None,
    k: int = 1,
    metric: MetricLike | None = None,
    *,
    p: float | None = None,
    VI: Any = None,
    box: Any = None,
    max_distance: Any = None,
    ties: Ties = "first",
    unique: bool = False,
    method: MethodChoice = "auto",
    threads: int | None = None,
    **conditions: Unpack[Conditions],
) -> Neighbours | Delayed:
    """Do what `nearfit.nearest` does, lazily and across partitions.

    Any argument with a value for each row may be a Dask array or frame, partitioned in any way, or
    be in memory. The call itself reads the input only to count partitions of unknown size, and
    where the metric learns from the points: the default `VI`, or the range of 64-bit integers.

    Parameters
    ----------
    points, queries, k, metric, p, VI, box
        As for `nearfit.nearest`.
    max_distance, ties, method, **conditions : optional
        Likewise.
    unique : bool, default False
        True is refused, since each pair of that matching depends on all the nearer ones.
    threads : int, optional
        The number for each task: by default one, since Dask runs a task on each core.

    Returns
    -------
    Neighbours or dask.delayed.Delayed
        `(distances, indices)` as lazy Dask arrays, or with `ties="all"` one delayed `Hits`.
        Indices are positions among all the points, whatever a frame's own index.

    Examples
    --------
    >>> import dask.array as da
    >>> import nearfit.dask as nfd
    >>> distances, indices = nfd.nearest(da.arange(0.0, 100.0, chunks=25), [24.6], k=2)
    >>> indices.compute()
    array([[25, 24]])
    """
    if unique:
        raise InputError(
            Name("unique", "unique=True"),
            " cannot be split into partitions, since each pair depends on all the nearer ones; "
            "compute the rows and call nearfit.nearest, or nearfit.join for each label of by=",
        )
    k = whole_number(k, "k", 1)
    given = {"p": p, "VI": VI, "box": box}
    chosen = resolve(metric, {name: _computed(value) for name, value in given.items()})
    if is_sparse(_sample(points)):
        chosen = for_sparse(chosen)
    elif holds_times(_sample(points)):
        chosen = chosen.for_input(_sample(points))
    options: dict[str, Any] = {
        "ties": one_of(ties, "ties", TIES),
        "method": one_of(method, "method", METHOD_CHOICES),
        "threads": thread_count(1 if threads is None else threads),
    }
    restrictions = Restrictions.of("max_distance", max_distance, conditions, queries is not None)
    if dimensions(queries) > 1:
        axes = _series_axes(points, "points") - 1 if chosen.takes_series else dimensions(points)
        queries, shape = as_rows(queries, chosen, axes == 1)
        restrictions = restrictions.for_shape(shape)
    # The points of one partition are queries to those of another.
    named = {f"query_{name}": conditions.get(name) for name in ("by", "groups")}
    named = {name: each for name, each in named.items() if each is not None} | restrictions.given
    of_points = {name: named.pop(name) for name in OF_POINTS if name in named}
    of_queries = {name: named.pop(name) for name in OF_QUERIES if name in named}
    by, query_by = of_points.get("by"), of_queries.get("query_by")
    if isinstance(query_by, tuple) and dimensions(by) > 1 and is_one_label(query_by, by):
        named["query_by"] = of_queries.pop("query_by")
    refuse_shuffled({"points": points, "queries": queries, **of_points, **of_queries})
    names = _names(points)
    refuse_unnamed_metric(names or _names(queries), metric)
    restrictions.refuse_misaligned(pandas_index(points), queries)
    if chosen.takes_series:
        is_single = _is_one_series(queries, points)
    else:
        is_single = _is_single(queries, 1 if chosen.point_set.takes_text else dimensions(points))
    if is_single:
        if not (chosen.takes_gaps and isinstance(queries, Mapping)):  # which may leave gaps out
            queries = select_columns(queries, names, "queries")
        if is_sparse(queries):
            queries = queries.reshape((1, *queries.shape))
        else:
            queries = queries[None] if isinstance(queries, da.Array | np.ndarray) else [queries]

    sources, edges = _partitioned(points, "points")
    point_count = edges[-1]
    checked_k(k, point_count, queries is None)
    held = _blocks(sources, edges, of_points)
    if queries is not None:
        sources, edges = _partitioned(queries, "queries")
    asked = _blocks(sources, edges, of_queries)
    chosen = learn(chosen, points, [(block.start, block.rows) for block in held])
    options |= named | {"metric": Shipped(chosen)}

    graph = Graph()
    found = [_answer(graph, block, held, k, options, queries is None) for block in asked]
    if ties == "all":
        (hits,) = graph.delayed([graph.call("collect", answers.in_sequence, point_count, found)])
        return hits[0] if is_single else hits
    chunks = tuple(block.size for block in asked), (k,)
    arrays = graph.arrays(found, chunks, [_distance_type(chosen, points, queries), np.int64])
    if restrictions.shape:
        arrays = [array.reshape((*restrictions.shape, k)) for array in arrays]
    distances, indices = (array[0] if is_single else array for array in arrays)
    return Neighbours(distances, indices, point_count)


def _sample(values: Any) -> Any:
    """`values`, or if they are lazy, no rows of their type."""
    return getattr(values, "_meta", values)


def _distance_type(metric: BaseMetric, points: Any, queries: Any) -> Any:
    if metric.point_set is not TimePoints:
        return np.float64
    held, schema = TimePoints.read_first(_sample(points))
    asked = held if queries is None else TimePoints.read(_sample(queries), "queries", schema)[0]
    return duration_type(asked.dtype)


def _names(values: Any) -> Names:
    if isinstance(values, da.Array):
        return None
    is_frame = hasattr(values, "iloc") and values.ndim == 2  # Dask's or pandas'
    return tuple(map(str, values.columns)) if is_frame else own_names(values)


def _computed(value: Any) -> Any:
    return value.compute() if dask.is_dask_collection(value) else value


def _is_single(queries: Any, axes: int) -> bool:
    """Whether `queries` is one point, beside points that have so many axes."""
    if queries is None or dimensions(queries) >= axes:
        return False
    return not dimensions(queries) or row_count(queries) > 0


def _is_one_series(queries: Any, points: Any) -> bool:
    if queries is None or _is_lazy_frame(queries):
        return False
    axes = _series_axes(queries, "queries")
    if axes == 2:
        return _series_axes(points, "points") == 3
    return axes == 1 and row_count(queries) > 0


def _series_axes(values: Any, argument: str) -> int:
    """A column's type does not tell how deep its lists are, so its first row must."""
    if isinstance(values, da.Array):
        return int(values.ndim)
    if _is_lazy_frame(values):
        frame = values.to_frame() if values.ndim == 1 else values
        if all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return 2
        values = frame.head(1, npartitions=-1)
    return axis_count(values, argument)


def _is_lazy_frame(values: Any) -> bool:
    return bool(dask.is_dask_collection(values)) and not isinstance(values, da.Array)


def _partitioned(values: Any, name: str) -> tuple[list[Any], list[int]]:
    parts = partitions(values, name)
    return parts.blocks, parts.edges


def _blocks(sources: list[Any], edges: list[int], beside: dict[str, Any]) -> list[_Block]:
    """The blocks that have rows, or else the first."""
    columns = [cut(values, edges, name) for name, values in beside.items()]
    rows = zip(pairwise(edges), zip(sources, *columns, strict=True), strict=True)
    blocks = [
        _Block(start, stop - start, source, dict(zip(beside, values, strict=True)))
        for (start, stop), (source, *values) in rows
    ]
    return [block for block in blocks if block.size] or blocks[:1]


def _answer(
    graph: Graph,
    asked: _Block,
    held: list[_Block],
    k: int,
    options: dict[str, Any],
    are_points: bool,
) -> Any:
    """A reference to the neighbours of one block of queries among all the points."""
    parts = []
    for block in held:
        is_own = are_points and block.start == asked.start
        queries, given = None if is_own else asked.rows, block.beside | asked.beside
        search = partial(answers.search, k, options, block.start, asked.start)
        parts.append(graph.call("search", search, block.rows, queries, given))
    return graph.reduce(partial(answers.best, k), parts)
