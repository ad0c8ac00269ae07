"""Running a batch of queries through one method, on threads, into arrays of results."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import Translation
from nearfit.core.lazy import lazy
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.constraints import differ_by_query
from nearfit.neighbours.collector.merge import merge_nearest
from nearfit.neighbours.collector.result_set import (
    MANY,
    Constraints,
    ResultArrays,
    make_collector,
    nearest_output,
    slot_width,
)
from nearfit.neighbours.collector.results import EMPTY, Neighbours
from nearfit.neighbours.methods.base import SAMPLED, Replaceable, SearchMethod, expected_updates
from nearfit.neighbours.methods.duplicates.rows import many_copies
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import take

_SHORTEST_CHUNK, _LONGEST_CHUNK = 4e4, 2e8  # nanoseconds: worth a thread, and quick to interrupt
_SCRATCH_PAIRS = 1 << 19  # the most candidates that a chunk should hold at once
_TO_FIND_COPIES = 8192  # the fewest queries that are searched for copies
_HASHING = 4  # nanoseconds to hash a coordinate, with room to spare
_BOUNDS_A_CALL = 200  # about how many compiled bounds take as long as one call of Python


class Batch(Replaceable):
    """Queries made ready for a method, under constraints in terms of its rows."""

    def __init__(
        self, method: SearchMethod, queries: PointSet, constraints: Constraints, threads: int
    ) -> None:
        self.method = method.for_constraints(constraints, queries.count, threads)
        self._plain_method = method
        self.queries, self.constraints, self.is_guessing = queries, constraints, False
        calls = queries.count * self.method.distances_per_query()
        self.metric = method.metric.prepare(method.points, queries, calls)
        self.threads = 1 if self.metric.holds_gil else threads

    @lazy
    def order(self) -> Array | None:
        queries = self.queries
        return self.method.query_order(queries, self.threads) if queries.count > 1 else None

    def nearest(self, k: int) -> Neighbours:
        if (copies := self._find_copies(k)) is None:
            return self._nearest(k)
        distinct, codes = copies
        queries = self.queries.take(distinct)
        found = Batch(self._plain_method, queries, self.constraints, self.threads)._nearest(k)
        distances, indices = (take(each, codes, self.threads) for each in found)
        return Neighbours(distances, indices)

    def _find_copies(self, k: int) -> tuple[Ints, Ints] | None:
        """`distinct_rows` of the queries, if that is quicker than searching for each copy."""
        queries, metric, constraints = self.queries, self.metric, self.constraints
        if queries.count < _TO_FIND_COPIES or differ_by_query(constraints):
            return None
        if not isinstance(queries, DensePoints):
            return self.method.query_copies(queries)
        # A user's function is called for every query, and its errors name the query's row.
        if metric.bound.norm is None:
            return None
        dim = queries.dim
        cost = self.method.estimate(metric, self.method.points.count, dim, dim, k).query
        return many_copies(queries.array) if cost / self.threads > _HASHING * (3 + dim) else None

    def _nearest(self, k: int) -> Neighbours:
        output = nearest_output(self.queries.count, k)
        found = Neighbours(output.distances.reshape(-1, k), output.rows.reshape(-1, k))
        if 0 < self.queries.count < self.threads and self.method.lone_cost > 8 * _SHORTEST_CHUNK:
            # Each share saves less than the last, and its Python runs on one thread at a time.
            useful = math.sqrt(self.queries.count * self.method.lone_cost / (2 * _SHORTEST_CHUNK))
            shares = self.method.split(min(self.threads, int(useful)))
            if len(shares) > 1:
                return self._nearest_of_shares(shares, k)
        guesses = self._guess_limits(k)
        if guesses is None:
            self.run(output, self.order)
        else:
            limited = self._replace(constraints=self.constraints._replace(limits=guesses))
            if self.metric.upper_bounds() and self._bounds_in_python_calls() < k:
                limited.threads = 1  # most of the time is Python's, and threads would fight for it
            limited.run(output, self.order)
            missed = (found.indices[:, -1] == EMPTY) & (guesses < self.constraints.limits)
            self.run(output, np.flatnonzero(missed))
        return found

    def _nearest_of_shares(self, shares: list[SearchMethod], k: int) -> Neighbours:
        """With fewer queries than threads, each thread takes some of the points."""

        def search(share: int, _: int) -> Neighbours:
            return self._replace(method=shares[share], threads=1).nearest(k)

        return reduce(merge_nearest, run_chunks(search, len(shares), 1, self.threads))

    def _guess_limits(self, k: int) -> Floats | None:
        """Distances that very likely hold k points, from a quick search of bounds or of a sample.

        A search that has no limit at the start measures several times k points while it finds one.
        """
        if self.is_guessing:
            return None
        if (bounds := self.metric.upper_bounds()) is not None:
            if self._bounds_in_python_calls() > expected_updates(self.method.points.count, k) - k:
                return None
            return self._replace(metric=bounds, is_guessing=True)._kth_distances(k)
        if k < MANY or self.queries.count <= 4 or self.method.points.count < 32 * k:
            return None
        sample = self.method.sampled()
        if sample is None:
            return None
        # The sample's share of the k nearest, plus 2.5 standard deviations.
        rank = int(k / SAMPLED + 2.5 * (k / SAMPLED) ** 0.5 + 2)
        return self._replace(method=sample, is_guessing=True)._kth_distances(rank)

    def _bounds_in_python_calls(self) -> float:
        """The time that one query's compiled bounds take, counted in calls of a user's function."""
        return self.method.distances_per_query() / _BOUNDS_A_CALL

    def _kth_distances(self, k: int) -> Floats:
        return read_only(np.minimum(self.nearest(k).distances[:, -1], self.constraints.limits))

    def run(self, output: ResultArrays, chosen: Array | None, room: int = 0) -> None:
        """Search for the chosen queries, or for all. With k = 0, none keeps over `room` hits."""
        search = partial(self.search, constraints=self.constraints, output=output, room=room)
        self.in_chunks(search, chosen, output.k)

    def search(
        self,
        query_indices: Ints,
        queries: PointSet,
        constraints: Constraints,
        output: ResultArrays,
        room: int,
    ) -> None:
        slots = len(query_indices) if self.method.interleaves else 1
        collector = make_collector(constraints, output, self.method.next_duplicate, slots, room)
        self.method.search(self.metric, queries, query_indices, collector)

    def in_chunks(
        self,
        work: Callable[[Ints, PointSet], Any],
        chosen: Array | None,
        k: int,
        longest: float = math.inf,
    ) -> list[Any]:
        """The results of `work(query_indices, queries)` on the chosen queries, or on all."""

        def on_chunk(start: int, stop: int) -> Any:
            if chosen is None:
                query_indices, queries = np.arange(start, stop), self.queries[start:stop]
            else:
                query_indices = chosen[start:stop].astype(np.int64)
                queries = self.queries.take(query_indices)
            try:
                return work(query_indices, queries)
            except Exception as error:  # a user's function knows the queries of this chunk alone
                Translation(rows={"queries": query_indices.item}).apply(error)
                raise

        count = len(self.queries if chosen is None else chosen)
        chunk = self._chunk(count, k, longest) if count > 1 else 1
        return run_chunks(on_chunk, count, chunk, self.threads) if count else []

    def _chunk(self, count: int, k: int, longest: float) -> int:
        """Queries for a chunk: equal work for all threads, unless that cannot repay the set-up."""
        method, cost = self.method, self.method.cost + 20 * k
        most = min(longest, method.block, _LONGEST_CHUNK / cost)
        most = min(most, _SCRATCH_PAIRS / (slot_width(k) if method.interleaves else max(k // 8, 1)))
        chunks = -(-count // (max(int(most), 1) * self.threads)) * self.threads
        return max(-(-count // chunks), int(min(4 * method.set_up / cost, most)))
