"""Running a batch of queries through one method, on threads, into arrays of results."""

import math
import threading
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Translation
from nearfit.core.jit.decorators import kernel
from nearfit.core.lazy import lazy
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.constraints import of_queries
from nearfit.neighbours.collector.merge import FEWER_HITS, merge_nearest
from nearfit.neighbours.collector.result_set import (
    MANY,
    Constraints,
    ResultArrays,
    hits_output,
    make_collector,
    nearest_output,
    slot_width,
)
from nearfit.neighbours.collector.results import EMPTY, Hits, Neighbours, offsets_of
from nearfit.neighbours.collector.sort import Candidates, copy
from nearfit.neighbours.methods.base import SAMPLED, SearchMethod, expected_updates
from nearfit.neighbours.methods.duplicates import many_copies
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import sample_rows, take

_SHORTEST_CHUNK, _LONGEST_CHUNK = 4e4, 2e8  # nanoseconds: worth a thread, and quick to interrupt
_SCRATCH_PAIRS = 1 << 19
_MOST_UNCOUNTED_PAIRS = 1 << 26
_PILOT, _SMALL_PILOT = 128, 8  # queries whose hits are counted first, to plan the rest
_HITS_PER_CHUNK = 1 << 24  # memory is checked only between chunks
_FEW_POSSIBLE_HITS = 1 << 29  # so many are counted within seconds
_TO_FIND_COPIES = 8192  # queries
_HASHING = 4  # nanoseconds a coordinate, with room to spare
_BOUNDS_A_CALL = 200  # about how many compiled bounds take as long as one call of Python


class Batch:
    """Queries made ready for a method, under constraints that speak of its rows."""

    def __init__(
        self, method: SearchMethod, queries: PointSet, constraints: Constraints, threads: int
    ) -> None:
        self.method = method.for_constraints(constraints, queries.count, threads)
        self._plain_method = method
        self.queries, self.constraints, self.is_guessing = queries, constraints, False
        calls = queries.count * method.distances_per_query()
        self.metric = method.metric.prepare(method.points, queries, calls)
        self.threads = 1 if method.holds_gil(self.metric) else threads

    @lazy
    def order(self) -> Array | None:
        queries = self.queries
        return self.method.query_order(queries, self.threads) if queries.count > 1 else None

    def nearest(self, k: int) -> Neighbours:
        if (copies := self._find_copies(k)) is None:
            return self._nearest(k)
        distinct, codes = copies
        batch = Batch(
            self._plain_method, self.queries.take(distinct), self.constraints, self.threads
        )
        return Neighbours(*(take(each, codes, self.threads) for each in batch._nearest(k)))

    def _find_copies(self, k: int) -> tuple[Ints, Ints] | None:
        """`distinct_rows` of the queries, if that is quicker than searching for each copy."""
        queries, metric, constraints = self.queries, self.metric, self.constraints
        if queries.count < _TO_FIND_COPIES or not isinstance(queries, DensePoints):
            return None
        if constraints.own_rows.size + constraints.groups.size + constraints.limits.size > 1:
            return None
        # A user's function is called for every query, and its errors name the query's row.
        if metric.bound.norm is None:
            return None
        dim = queries.dim
        cost = self.method.estimate(metric, self.method.points.count, dim, dim, k).query
        return many_copies(queries.array) if cost / self.threads > _HASHING * (3 + dim) else None

    def _nearest(self, k: int) -> Neighbours:
        output = nearest_output(self.queries.count, k)
        found = Neighbours(output.distances.reshape(-1, k), output.rows.reshape(-1, k))
        if self.queries.count < self.threads and self.method.cost > 8 * _SHORTEST_CHUNK:
            parts = self.method.split(self.threads)
            if len(parts) > 1:
                return self._nearest_of_parts(parts, k)
        guesses = self._guess_limits(k)
        if guesses is None:
            self._run(output, self.order)
        else:
            limited = self._replace(constraints=self.constraints._replace(limits=guesses))
            if self.metric.upper_bounds() and self._bounds_in_python_calls() < k:
                limited.threads = 1  # most of the time is Python's, and threads would fight for it
            limited._run(output, self.order)
            missed = (found.indices[:, -1] == EMPTY) & (guesses < self.constraints.limits)
            self._run(output, np.flatnonzero(missed))
        return found

    def _nearest_of_parts(self, parts: list[SearchMethod], k: int) -> Neighbours:
        """With fewer queries than threads, each thread takes some of the points."""

        def search(part: int, _: int) -> Neighbours:
            return self._replace(method=parts[part], threads=1).nearest(k)

        return reduce(merge_nearest, run_chunks(search, len(parts), 1, self.threads))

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

    def _replace(self, **changes: Any) -> "Batch":
        other = object.__new__(Batch)
        vars(other).update(vars(self), **changes)
        return other

    def count(self) -> Ints:
        return self._gather(np.zeros(self.queries.count + 1, np.int64), self.order).counts

    def within(self) -> Hits:
        """Search with room for a guessed number of hits, and again where that fell short."""
        (room, longest_chunk), counts = self._plan_hits(), np.empty(self.queries.count, np.int64)
        hits, held, lock = 0, 0, threading.Lock()  # all that were counted, and those in `packed`

        def first_search(query_indices: Ints, queries: PointSet) -> tuple[Ints, Candidates]:
            nonlocal hits, held
            own = np.arange(len(query_indices))  # this chunk's results go in arrays of their own
            constraints = of_queries(self.constraints, query_indices)
            output = hits_output(np.arange(len(query_indices) + 1) * room)
            self._search(own, queries, constraints, output, room)
            counts[query_indices] = output.counts
            size = int(output.counts[output.counts <= room].sum())
            with lock:
                hits, held = hits + int(output.counts.sum()), held + size
                self._refuse_too_many(hits, held)
            packed = np.empty(size), np.empty(size, np.int64)
            _pack(output, room, packed)
            return query_indices, packed

        parts = self._in_chunks(first_search, self.order, room, longest_chunk)
        offsets, short = offsets_of(counts), counts > room
        again = np.flatnonzero(short) if self.order is None else self.order[short[self.order]]
        output = self._gather(offsets, again, int(counts.max(initial=0)))
        if len(again) and not np.array_equal(output.counts[again], counts[again]):
            raise InputError(
                f"{self.metric.name} gave the same points different distances", argument="metric"
            )

        def unpack(start: int, stop: int) -> None:
            for query_indices, packed in parts[start:stop]:
                _unpack(query_indices, packed, room, output)

        run_chunks(unpack, len(parts), 2, self.threads)
        return Hits(output.distances[: offsets[-1]], output.rows[: offsets[-1]], offsets)

    def _plan_hits(self) -> tuple[int, float]:
        """Room for the hits of most queries, and the most queries to take in a chunk.

        There is no room at all if the hits are so many that they should first be counted.
        """
        count = self.queries.count
        if count >= 16 * _PILOT:
            room = int(1.25 * self._pilot_counts(_PILOT)[-_PILOT // 16] + 4)
            return room if room * count < _MOST_UNCOUNTED_PAIRS else 0, _HITS_PER_CHUNK / room
        room = int(min(_SCRATCH_PAIRS / max(count, 1), 64 + self.method.cost / 32))
        if count * self.method.points.count < _FEW_POSSIBLE_HITS:
            return room, math.inf
        return room, _HITS_PER_CHUNK / (self._pilot_counts(_SMALL_PILOT)[-1] + 1)

    def _pilot_counts(self, size: int) -> Ints:
        """The numbers of hits of a sample of the queries, in rising order."""
        pilot = sample_rows(self.queries.count, size)
        return np.sort(
            self._gather(np.zeros(self.queries.count + 1, np.int64), pilot).counts[pilot]
        )

    def _refuse_too_many(self, hits: int, held: int) -> None:
        """Stop as soon as the hits so far cannot fit, since counting them all may take hours."""
        copies = 2 if self.constraints.later_only else 1  # `pairs` makes its table from the hits
        refuse_beyond_memory(16 * (copies * hits + held), f"the first {hits:,} hits", FEWER_HITS)

    def _gather(self, offsets: Ints, chosen: Array | None, room: int = 0) -> ResultArrays:
        output = hits_output(offsets)
        self._run(output, chosen, room)
        return output

    def _run(self, output: ResultArrays, chosen: Array | None, room: int = 0) -> None:
        search = partial(self._search, constraints=self.constraints, output=output, room=room)
        self._in_chunks(search, chosen, output.k)

    def _search(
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

    def _in_chunks(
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
        method, cost = self.method, self.method.cost + 20 * k
        most = min(longest, method.block, _LONGEST_CHUNK / cost)
        most = min(most, _SCRATCH_PAIRS / (slot_width(k) if method.interleaves else max(k // 8, 1)))
        chunks = -(-count // (max(int(most), 1) * self.threads)) * self.threads
        return max(-(-count // chunks), int(min(4 * method.set_up / cost, most)))


@kernel
def _pack(output: ResultArrays, room: int, packed: Candidates) -> None:
    """Put the hits of each query that had room for them all one after another."""
    at = 0
    for query in range(output.counts.size):
        count = output.counts[query] if output.counts[query] <= room else 0
        copy((output.distances, output.rows), query * room, packed, at, count)
        at += count


@kernel
def _unpack(query_indices: Ints, packed: Candidates, room: int, output: ResultArrays) -> None:
    at = 0
    for query in query_indices:
        count = output.offsets[query + 1] - output.offsets[query]
        if count <= room:
            copy(packed, at, (output.distances, output.rows), output.offsets[query], count)
            at += count
