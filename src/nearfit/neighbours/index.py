"""The public interface of neighbour search."""

import dataclasses
import math
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Literal, Self, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core import storage
from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.files import PathLike
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.threads import thread_count
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.conditions.keywords import (
    Conditions,
    Limit,
    LimitName,
    Restrictions,
    are_unset,
)
from nearfit.neighbours.conditions.shapes import is_scalar
from nearfit.neighbours.dynamic.segment import Recipe
from nearfit.neighbours.dynamic.segments import Snapshot
from nearfit.neighbours.inputs import PointReader, read_ids, read_points, refuse_too_many
from nearfit.neighbours.methods.base import MethodName
from nearfit.neighbours.metrics.lookup import MetricLike
from nearfit.neighbours.planner import METHOD_CHOICES, MethodChoice
from nearfit.neighbours.query import NearestKeywords, Query, Ties, prepare, read_queries
from nearfit.neighbours.saving import state
from nearfit.neighbours.small_searches import COUNT, WITHIN, QueryKind, SmallSearches


class _Lease:
    """Marks a search in progress, so that a removal copies its mask instead of changing it."""


class Index:
    """Points arranged for exact neighbour search.

    Every answer is that of a plain float64 scan, sorted by distance and then by row, whatever the
    method or number of threads. The index keeps its own copy of the points, and may be queried and
    changed from many threads at once.

    Parameters
    ----------
    points : array_like or data frame
        An (n, d) table, n numbers, n strings, or under a function any n objects. For n dates or
        durations, limits and distances are durations.
    metric : str, callable, Metric or one of `nearfit.metrics`, optional
        The distance. A function is called as `f(query, point)`. The default is "euclidean",
        except that columns named as latitude and longitude need the metric to be named.
    p : float, optional
        The power of "minkowski", by default 2.
    VI : array_like, optional
        The inverse covariance of "mahalanobis", by default that of the points.
    box : float or array_like, optional
        The side of a periodic box, or one for each axis with inf for an open one.
    method : {"auto", "tree", "filter", "scan"}, default "auto"
        How to search. This affects nothing but speed.
    threads : int, optional
        How many threads to build and search on, by default one for each core.

    Examples
    --------
    >>> index = nf.Index([[0, 0], [3, 4], [6, 8]])
    >>> index.nearest([3, 3], k=2).indices
    array([1, 0])
    >>> len(index)
    3
    """

    def __init__(
        self,
        points: Any,
        metric: MetricLike | None = None,
        *,
        p: float | None = None,
        VI: ArrayLike | None = None,
        box: ArrayLike | None = None,
        method: MethodChoice = "auto",
        threads: int | None = None,
    ) -> None:
        count = thread_count(threads)
        reader, held, is_shared = read_points(points, metric, {"p": p, "VI": VI, "box": box}, count)
        recipe = Recipe(reader.metric, one_of(method, "method", METHOD_CHOICES), count)
        self._start(reader, Snapshot.of(recipe, held, borrow=not is_shared), threads)

    def _start(self, reader: PointReader, snapshot: Snapshot, threads: int | None) -> None:
        self._reader, self._threads = reader, threads
        self._publish(snapshot)
        self._changing = threading.Lock()
        self._leases: weakref.WeakSet[_Lease] = weakref.WeakSet()

    def _publish(self, snapshot: Snapshot) -> None:
        self._current, self._small = snapshot, SmallSearches(self._reader, snapshot)

    def _snapshot(self) -> Snapshot:
        """The points as they are now, which no later removal changes."""
        snapshot = self._current
        if snapshot.size == snapshot.next_id:
            return snapshot
        with self._changing:
            self._leases.add(lease := _Lease())
            return dataclasses.replace(self._current, lease=lease)

    def _prepare(
        self,
        queries: Any,
        limit_name: LimitName,
        limit: Any,
        conditions: Conditions,
        threads: int | None,
    ) -> Query:
        restrictions = Restrictions.of(limit_name, limit, conditions, queries is not None)
        count = thread_count(self._threads if threads is None else threads)
        snapshot = self._snapshot()  # first, so that the reader is at least as new as the points
        asked, restrictions = read_queries(self._reader, queries, restrictions, count)
        asked = snapshot.points(count) if asked is None else asked
        return prepare(snapshot, asked, restrictions, count)

    def _expect_more(self, kind: QueryKind | None, query: Query) -> None:
        """After one small search, set up the fast path for the next."""
        if kind is not None and query.snapshot is self._current:
            self._small.prepare(kind, query.queries.count)

    def __len__(self) -> int:
        return self._current.size

    def __repr__(self) -> str:
        metric = self._reader.metric
        reason = f"; not compiled, since {why}" if (why := metric.why_not_compiled()) else ""
        return f"<Index of {len(self):,} points under {metric.name}, by {self.method}{reason}>"

    @property
    def compiled(self) -> bool:
        """Whether the metric runs as machine code. If not, `repr(index)` says why.

        A named metric always does. Your own function is compiled once it has taken about a tenth
        of a second, if all that it does is known to be safe. The answers are the same either way.

        Returns
        -------
        bool

        Examples
        --------
        >>> index = nf.Index([[0, 0], [3, 4]], lambda u, v: abs(u - v).sum())
        >>> index.compiled
        False
        >>> index
        <Index of 2 points under <lambda>, by ...; not compiled, since too little time ...>
        """
        return self._reader.metric.why_not_compiled() is None

    @property
    def method(self) -> MethodName:
        """The search method that was chosen for the points.

        Returns
        -------
        {"tree", "filter", "scan"}

        Examples
        --------
        >>> nf.Index([[0, 0], [3, 4]], method="scan").method
        'scan'
        """
        return self._current.segments[0].structure.planned.name

    @property
    def ids(self) -> Ints:
        """The ids of the points. They are the rows 0, 1, … until some are removed.

        Returns
        -------
        ndarray of int
            The ids, rising.

        Examples
        --------
        >>> index = nf.Index([5, 6, 7])
        >>> index.remove(1)
        >>> index.ids
        array([0, 2])
        """
        return self._snapshot().ids()

    def points(
        self, ids: ArrayLike | set[int] | frozenset[int] | None = None
    ) -> Array | list[Any] | object:
        """Read points back as they were given.

        Points outside a periodic box come back wrapped into it, and under a metric of bits any
        non-zero comes back as 1.

        Parameters
        ----------
        ids : int or array_like of int, optional
            Their ids in any shape, such as the indices of a result. By default, `index.ids`.

        Returns
        -------
        ndarray, list, sparse array or one point
            A copy, with a point in place of each id. Numbers have the type of the first points,
            if that holds them exactly. Strings and objects come in a list.

        Examples
        --------
        >>> index = nf.Index([[0, 0], [3, 4], [6, 8]])
        >>> index.points(1)
        array([3, 4])
        >>> index.points(index.nearest([5, 7], k=2).indices).tolist()
        [[6, 8], [3, 4]]
        """
        snapshot = self._snapshot()
        asked = snapshot.ids() if ids is None else read_ids(ids)
        points = snapshot.points_of(asked.ravel(), thread_count(self._threads))
        return self._reader.as_given(points, asked.shape)

    @overload
    def nearest(
        self,
        queries: Any = None,
        k: int = 1,
        *,
        ties: Literal["first"] = "first",
        **options: Unpack[NearestKeywords],
    ) -> Neighbours: ...
    @overload
    def nearest(
        self, queries: Any = None, k: int = 1, *, ties: Ties, **options: Unpack[NearestKeywords]
    ) -> Neighbours | Hits: ...
    def nearest(
        self,
        queries: Any = None,
        k: int = 1,
        *,
        max_distance: Limit | None = None,
        ties: Ties = "first",
        unique: bool = False,
        threads: int | None = None,
        **conditions: Unpack[Conditions],
    ) -> Neighbours | Hits:
        """Find each query's nearest points.

        Parameters
        ----------
        queries : array_like or data frame, optional
            One point, m of them, or an array of any leading shape, such as (height, width, 3).
            By default each point is a query, and finds only the others.
        k : int, default 1
            The number of neighbours.
        max_distance : float or array_like, optional
            Leaves out points that are farther. A number, or an array with one for each query.
        ties : {"first", "all"}, default "first"
            Of points that tie with the k-th, take the first rows or all of them.
        unique : bool, default False
            Whether each point may be found only once. The allowed pair that is least by
            (distance, query, row) is made first, and so on. A query retires after `k` partners.
        threads : int, optional
            The number for this search, by default that of the index.
        **conditions
            Which points a query may find. They combine, and every kind of query takes them.

            - `by`, `query_by`: labels of the points and of the queries, in one column or several.
              A query finds only points with its own label, and none if its label is missing.
            - `groups`, `query_groups`: the opposite of `by`. A query finds no point with its own
              label. Without queries, `by` or `groups` is enough.
            - `valid=(starts, stops)`, `at`: numbers, dates or durations. A query finds only points
              with start <= at <= stop. A missing end is open, and a missing `at` finds nothing.
            - `direction`: with one coordinate, "backward" finds only points at or before the query,
              and "forward" only those at or after it. The default is "nearest".
            - `mask`: True for each row (or id) that may be found.

        Returns
        -------
        Neighbours or Hits
            `(distances, indices)`, each of the queries' leading shape and then k: (m, k), or (k,)
            for one query. An empty slot has the distance inf (NaT between times) and the largest
            int64 as its index. With `ties="all"`, the result is what `within` returns.

        Examples
        --------
        >>> index = nf.Index([0, 1, 5, 9])
        >>> index.nearest(4, k=2)
        Neighbours(distances=array([1., 3.]), indices=array([2, 1]))
        >>> index.nearest([4, 4], by=["a", "a", "b", "b"], query_by=["a", "b"]).indices.ravel()
        array([1, 2])
        >>> index.nearest(4, valid=([0, 0, 0, 5], [9, 3, 4, None]), at=7).indices
        array([0])
        >>> index.nearest(groups=["a", "a", "b", "b"]).indices.ravel()
        array([2, 2, 1, 1])
        >>> index.nearest([4, 5], unique=True).indices.ravel()
        array([1, 2])
        """
        is_plain = type(k) is int and ties == "first" and unique is False
        kind = k if is_plain and (not conditions or are_unset(conditions)) else None
        limit = math.inf if max_distance is None else max_distance
        found: Neighbours | Hits | None = self._small.answer(kind, queries, limit, threads)
        if found is None:
            query = self._prepare(queries, "max_distance", max_distance, conditions, threads)
            found = query.nearest(k, ties, unique)
            self._expect_more(kind, query)
        return found

    def within(
        self,
        queries: Any,
        radius: Limit,
        *,
        threads: int | None = None,
        **conditions: Unpack[Conditions],
    ) -> Hits | Neighbours:
        """Find all points up to a distance from each query.

        Parameters
        ----------
        queries : array_like, data frame or None
            One point, or several. With None, each point finds its others.
        radius : float or array_like
            The largest distance, inclusive. A number, or an array with one for each query.
        threads, **conditions : optional
            As for `nearest`.

        Returns
        -------
        Hits or Neighbours
            The points of each query in C order, or for a single query its `(distances, indices)`.

        Examples
        --------
        >>> hits = nf.Index([0, 1, 5, 9]).within([0, 7], radius=2)
        >>> hits[1]
        Neighbours(distances=array([2., 2.]), indices=array([2, 3]))
        """
        kind = WITHIN if not conditions or are_unset(conditions) else None
        found: Hits | Neighbours | None = self._small.answer(kind, queries, radius, threads)
        if found is None:
            query = self._prepare(queries, "radius", radius, conditions, threads)
            found = query.within()
            self._expect_more(kind, query)
        return found

    def within_batches(
        self,
        queries: Any,
        radius: Limit,
        *,
        max_hits: int = 4_000_000,
        threads: int | None = None,
        **conditions: Unpack[Conditions],
    ) -> Iterator[tuple[int, Hits]]:
        """Give what `within` does, for one run of queries after another, in bounded memory.

        Parameters
        ----------
        queries, radius
            As for `within`.
        max_hits : int, default 4,000,000
            The most hits in a batch, unless a single query has more.
        threads, **conditions : optional
            As for `nearest`.

        Returns
        -------
        iterator of (int, Hits)
            The position of a batch's first query, and the hits of that query and those after it.

        Examples
        --------
        >>> for first, hits in nf.Index([0, 1, 5]).within_batches([0, 1, 5], 1, max_hits=3):
        ...     print(first, hits.counts)
        0 [2]
        1 [2 1]
        """
        query = self._prepare(queries, "radius", radius, conditions, threads)
        # Batches are searched later, when the caller's arrays may have changed.
        return query.copied().batches(whole_number(max_hits, "max_hits", 1))

    def count(
        self,
        queries: Any,
        radius: Limit,
        *,
        threads: int | None = None,
        **conditions: Unpack[Conditions],
    ) -> Ints | int:
        """Count the points that `within` would find.

        Parameters
        ----------
        queries, radius
            As for `within`.
        threads, **conditions : optional
            As for `nearest`.

        Returns
        -------
        ndarray of int, or int
            The count of each query, in their leading shape, or of a single one.

        Examples
        --------
        >>> nf.Index([0, 1, 5, 9]).count([0, 3, 20], radius=2)
        array([2, 2, 0])
        """
        kind = COUNT if not conditions or are_unset(conditions) else None
        found: Ints | int | None = self._small.answer(kind, queries, radius, threads)
        if found is None:
            query = self._prepare(queries, "radius", radius, conditions, threads)
            found = query.count()
            self._expect_more(kind, query)
        return found

    def pairs(
        self, radius: Limit, *, threads: int | None = None, **conditions: Unpack[Conditions]
    ) -> Ints:
        """Find all pairs of points that lie close together.

        Parameters
        ----------
        radius : float
            The largest distance, inclusive.
        threads, **conditions : optional
            As for `nearest`. Each point of a pair must be one that the other may find.

        Returns
        -------
        ndarray of int, of shape (pairs, 2)
            The rows (i, j) with i < j, sorted.

        Examples
        --------
        >>> nf.Index([0, 1, 5, 9]).pairs(4).tolist()
        [[0, 1], [1, 2], [2, 3]]
        """
        if not is_scalar(radius):
            raise InputError(
                "pairs takes one ",
                Name("radius"),
                "; to give each point its own, use within(None, radii)",
            )
        for name in "query_by", "query_groups":
            if conditions.get(name) is not None:
                raise TypeError(f"pairs has no queries, and so takes no {name}")
        return self._prepare(None, "radius", radius, conditions, threads).pairs()

    def add(self, points: Any) -> Ints:
        """Add points.

        Parameters
        ----------
        points : array_like or data frame
            One point or several, in the same form as those that the index was made from.

        Returns
        -------
        ndarray of int
            Their ids, which are higher than any before, even of points that were removed.

        Examples
        --------
        >>> nf.Index([0, 1]).add([5, 9])
        array([2, 3])
        """
        with self._changing:
            reader, more = self._reader.more_points(points)
            snapshot = self._current
            refuse_too_many(snapshot.size + len(more))
            if reader is not self._reader:
                recipe = snapshot.recipe._replace(metric=reader.metric)
                snapshot = dataclasses.replace(snapshot, recipe=recipe)
            if len(more):
                changed, self._reader = snapshot.added(more), reader
                self._publish(changed)
        return np.arange(snapshot.next_id, snapshot.next_id + len(more))

    def remove(self, ids: ArrayLike | set[int] | frozenset[int]) -> None:
        """Remove points. The others keep their ids.

        Parameters
        ----------
        ids : int or collection of int
            Their ids. If one is not in the index, nothing is removed.

        Examples
        --------
        >>> index = nf.Index([0, 1, 5])
        >>> index.remove([0, 1])
        >>> index.nearest(0).indices
        array([2])
        """
        distinct = np.unique(read_ids(ids))
        with self._changing:
            self._publish(self._current.removed(distinct, in_place=not self._leases))

    def save(self, path: PathLike) -> None:
        """Write the index to a file that `nearfit.load` opens, in this and every later release.

        Parameters
        ----------
        path : str or path-like
            The file, which appears whole or not at all.

        Examples
        --------
        >>> nf.Index([0, 1, 5]).save("points.nearfit")
        >>> len(nf.load("points.nearfit"))
        3
        """
        saved, _ = state.encode(self._reader, self._snapshot())
        state.refuse_objects(saved)
        storage.write(path, "index", saved)

    @classmethod
    def _from_state(cls, saved: storage.State, metric: Any = None) -> Self:
        index = cls.__new__(cls)
        index.__setstate__((saved, metric, None))
        return index

    def __getstate__(self) -> tuple[storage.State, Any, int | None]:
        return *state.encode(self._reader, self._snapshot()), self._threads

    def __setstate__(self, pickled: tuple[storage.State, Any, int | None]) -> None:
        saved, function, threads = pickled
        self._start(*state.decode(saved, function, thread_count(threads)), threads)
