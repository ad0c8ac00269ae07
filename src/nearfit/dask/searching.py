"""Neighbour search over partitions: every block of queries meets every partition of the points."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Unpack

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
from nearfit.dask.partitions import (
    Chunk,
    aligned,
    computed,
    dimensions,
    is_lazy_frame,
    is_partitioned,
    meta_of,
)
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
    """Some delayed points or queries, and the same rows of each of their conditions."""

    start: int
    size: int
    rows: Any
    conditions: Chunk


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
    chosen = _metric_for(points, metric, {"p": p, "VI": VI, "box": box})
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
    of_points, of_queries, shared = _split_conditions(restrictions.given)
    refuse_shuffled({"points": points, "queries": queries, **of_points, **of_queries})
    refuse_unnamed_metric(_names(points) or _names(queries), metric)
    restrictions.refuse_misaligned(pandas_index(points), queries)
    if is_single := _is_single(queries, points, chosen):
        queries = _as_batch(queries, points, chosen)

    if queries is None:
        held = asked = _blocks("points", points, of_points | of_queries)
    else:
        held, asked = _blocks("points", points, of_points), _blocks("queries", queries, of_queries)
    point_count = sum(block.size for block in held)
    checked_k(k, point_count, queries is None)
    chosen = learn(chosen, points, [(block.start, block.rows) for block in held])
    options |= shared | {"metric": Shipped(chosen)}

    graph = Graph()
    found = [_answer(graph, block, held, k, options) for block in asked]
    if ties == "all":
        (hits,) = graph.delayed([graph.call("collect", answers.in_sequence, point_count, found)])
        return hits[0] if is_single else hits
    chunks = tuple(block.size for block in asked), (k,)
    arrays = graph.arrays(found, chunks, [_distance_type(chosen, points, queries), np.int64])
    if restrictions.shape:
        arrays = [array.reshape((*restrictions.shape, k)) for array in arrays]
    distances, indices = (array[0] if is_single else array for array in arrays)
    return Neighbours(distances, indices, point_count)


def _metric_for(points: Any, metric: MetricLike | None, options: dict[str, Any]) -> BaseMetric:
    chosen = resolve(metric, {name: computed(value) for name, value in options.items()})
    if is_sparse(meta := meta_of(points)):
        return for_sparse(chosen)
    return chosen.for_input(meta) if holds_times(meta) else chosen


def _split_conditions(given: dict[str, Any]) -> tuple[Chunk, Chunk, dict[str, Any]]:
    """Those to be cut as the points are, those to be cut as the queries are, and the rest."""
    # In a search without queries, the points of one partition are queries to those of another.
    rest = {f"query_{name}": given[name] for name in ("by", "groups") if name in given} | given
    of_points = {name: rest.pop(name) for name in OF_POINTS if name in rest}
    of_queries = {name: rest.pop(name) for name in OF_QUERIES if name in rest}
    for name in "by", "groups":
        own, theirs = of_points.get(name), of_queries.get(f"query_{name}")
        if isinstance(theirs, tuple) and dimensions(own) > 1 and is_one_label(theirs, own):
            rest[f"query_{name}"] = of_queries.pop(f"query_{name}")
    return of_points, of_queries, rest


def _distance_type(metric: BaseMetric, points: Any, queries: Any) -> Any:
    if metric.point_set is not TimePoints:
        return np.float64
    held, schema = TimePoints.read_first(meta_of(points))
    asked = held if queries is None else TimePoints.read(meta_of(queries), "queries", schema)[0]
    return duration_type(asked.dtype)


def _names(values: Any) -> Names:
    if is_partitioned(values) and not is_lazy_frame(values):
        return None
    is_frame = hasattr(values, "iloc") and values.ndim == 2  # Dask's or pandas'
    return tuple(map(str, values.columns)) if is_frame else own_names(values)


def _is_single(queries: Any, points: Any, metric: BaseMetric) -> bool:
    """Whether `queries` is one point, rather than a list of them."""
    if queries is None:
        return False
    if not metric.takes_series:
        axes = dimensions(queries)
        has_fewer_axes = axes < (1 if metric.point_set.takes_text else dimensions(points))
        return has_fewer_axes and (not axes or row_count(queries) > 0)
    if is_lazy_frame(queries):
        return False
    if (axes := _series_axes(queries, "queries")) == 2:
        return _series_axes(points, "points") == 3
    return axes == 1 and row_count(queries) > 0


def _as_batch(query: Any, points: Any, metric: BaseMetric) -> Any:
    """A single query as a batch of one."""
    if not (metric.takes_gaps and isinstance(query, Mapping)):  # which may leave its gaps out
        query = select_columns(query, _names(points), "queries")
    if is_sparse(query):
        return query.reshape((1, *query.shape))
    return query[None] if isinstance(query, da.Array | np.ndarray) else [query]


def _series_axes(values: Any, argument: str) -> int:
    """The number of axes. A column of lists has no type for that, so its first row is read."""
    if is_lazy_frame(values):
        frame = values.to_frame() if values.ndim == 1 else values
        if all(dtype.kind in "biuf" for dtype in frame.dtypes):
            return 2
        values = frame.head(1, npartitions=-1)
    elif is_partitioned(values):
        return int(values.ndim)
    return axis_count(values, argument)


def _blocks(name: str, rows: Any, conditions: Chunk) -> list[_Block]:
    """The blocks that have rows, or else the first."""
    chunks, edges = aligned({name: rows} | conditions, name)
    blocks = [
        _Block(start, stop - start, chunk.pop(name), chunk)
        for (start, stop), chunk in zip(pairwise(edges), chunks, strict=True)
    ]
    return [block for block in blocks if block.size] or blocks[:1]


def _answer(
    graph: Graph, asked: _Block, held: list[_Block], k: int, options: dict[str, Any]
) -> Any:
    """A reference to the neighbours of one block of queries among all the points."""
    of_queries = {name: each for name, each in asked.conditions.items() if name in OF_QUERIES}
    parts = []
    for block in held:
        queries, given = None if block is asked else asked.rows, block.conditions | of_queries
        search = partial(answers.search, k, options, block.start, asked.start)
        parts.append(graph.call("search", search, block.rows, queries, given))
    return graph.reduce(partial(answers.best, k), parts)
