"""Answering one small search after another, with the set-up done once.

A few plain queries take a few microseconds to search, but twenty to check and allocate for.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints, read_only
from nearfit.core.jit.decorators import bound
from nearfit.neighbours.collector.constraints import UNCONSTRAINED
from nearfit.neighbours.collector.result_set import hits_output, make_collector, nearest_output
from nearfit.neighbours.collector.results import Neighbours
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.inputs import PointReader
from nearfit.neighbours.methods.base import SearchMethod
from nearfit.neighbours.metrics.checks import are_within
from nearfit.neighbours.points.dense import DensePoints

WITHIN, COUNT = "within", "count"
QueryKind = int | str
"""WITHIN, COUNT, or the k of a search for the nearest."""

_ROOM = 8192  # results; a search with more takes the general path
_MOST_QUERIES, _MOST_COLUMNS = 1024, 32
_MOST_SHAPES = 256  # of queries, each of which holds scratch space
_WORTH_THREADS = 3e5  # nanoseconds: twice what it takes to set up a batch and wake them
_NUMBERS = float, int, np.float64


class SmallSearches:
    """The prepared searches of one snapshot. While a thread uses one, it is out of the dict."""

    def __init__(self, reader: PointReader, snapshot: Snapshot) -> None:
        self._reader, self._snapshot = reader, snapshot
        self._ready: dict[QueryKind | None, _Buffers] = {}

    def answer(self, kind: QueryKind | None, queries: Any, limit: Any, threads: Any) -> Any:
        """The answer, or None to leave the call to the general path, which refuses bad input."""
        if threads is not None and not (type(threads) is int and threads > 0):
            return None
        buffers = self._ready.pop(kind, None)
        if buffers is None:
            return None
        found = buffers.answer(queries, limit)
        self._ready[kind] = buffers
        return found

    def prepare(self, kind: QueryKind, count: int) -> None:
        """Expect more searches of a kind that has just been answered for `count` queries."""
        if count > _MOST_QUERIES:
            return
        if buffers := self._ready.get(kind):
            buffers.counts.add(count)
            return
        reader, snapshot, segment = self._reader, self._snapshot, self._snapshot.segments[0]
        is_small = reader.schema.dim <= _MOST_COLUMNS and (isinstance(kind, str) or kind <= _ROOM)
        is_whole = segment.size == snapshot.size == snapshot.next_id
        if reader.metric.is_plain and is_small and is_whole and not segment.structure.deferred:
            self._ready[kind] = _Buffers(
                reader, segment.structure.method, kind, count, segment.size
            )


class _BoundSearch(NamedTuple):
    """Kernels tied to the part of the buffers that queries of one shape use."""

    queries: Floats
    are_valid: Callable[[], bool]
    search: Callable[[], None]
    distances: Floats
    rows: Ints


class _Buffers:
    """Room for the queries and results of one kind of search."""

    def __init__(
        self, reader: PointReader, method: SearchMethod, kind: QueryKind, count: int, points: int
    ) -> None:
        self._reader, self._method, self._kind, self._points = reader, method, kind, points
        self.counts = {count}  # the batch sizes so far; only one that recurs is worth binding
        if isinstance(kind, int):
            size, dim, room = method.points.count, reader.schema.dim, 0
            cost = method.estimate(method.metric, size, dim, dim, kind).query
            self._most = max(min(_MOST_QUERIES, _ROOM // kind, int(_WORTH_THREADS / cost)), 1)
            self._output = nearest_output(self._most, kind)
        else:
            self._most, room = 1, _ROOM * (kind == WITHIN)
            self._output = hits_output(np.array([0, room]))
        self._queries, self._limit = np.zeros((self._most, reader.schema.dim)), np.zeros(1)
        constraints = UNCONSTRAINED._replace(limits=read_only(self._limit))
        slots = self._most if method.interleaves else 1
        self._collector = make_collector(
            constraints, self._output, method.next_duplicate, slots, room
        )
        self._by_shape: dict[tuple[int, ...], _BoundSearch] = {}

    def _bind(self, shape: tuple[int, ...]) -> _BoundSearch | None:
        """The search for queries of this shape, if they are few and plainly laid out."""
        schema, output = self._reader.schema, self._output
        if shape == (() if schema.are_scalars else (schema.dim,)):
            count, result_shape = 1, [output.k or len(output.rows)]
        elif output.k and (shape[1:] == (schema.dim,) or (schema.are_scalars and len(shape) == 1)):
            count, result_shape = shape[0], [shape[0], output.k]
        else:
            return None
        is_expected = count in self.counts and len(self._by_shape) < _MOST_SHAPES
        if not (is_expected and 0 < count <= self._most):
            return None
        queries, size = self._queries[:count], math.prod(result_shape)
        self._by_shape[shape] = _BoundSearch(
            queries.reshape(shape),
            bound(are_within, read_only(queries.ravel()), self._reader.metric.largest),
            self._method.bind(DensePoints(queries), np.arange(count), self._collector),
            output.distances[:size].reshape(result_shape),
            output.rows[:size].reshape(result_shape),
        )
        return self._by_shape[shape]

    def answer(self, queries: Any, limit: Any) -> Any:
        if type(queries) is not np.ndarray:
            is_row = type(queries) in (list, tuple) and len(queries) == self._reader.schema.dim
            if not all(type(x) in _NUMBERS for x in (queries if is_row else [queries])):
                return None
            queries = np.array(queries)
        is_limit = type(limit) in _NUMBERS and (limit == math.inf or 0 <= limit < 1e308)
        if queries.dtype.kind not in "fiu" or not is_limit:
            return None
        ready = self._by_shape.get(queries.shape) or self._bind(queries.shape)
        if ready is None:
            return None
        ready.queries[...], self._limit[0] = queries, limit
        if not ready.are_valid():
            return None
        ready.search()
        if self._output.k:
            found = tuple.__new__(Neighbours, (ready.distances.copy(), ready.rows.copy()))
            found.point_count = self._points
            return found
        count = self._output.counts.item()
        if self._kind == COUNT:
            return count
        if count > _ROOM:
            return None
        return Neighbours(ready.distances[:count].copy(), ready.rows[:count].copy(), self._points)
