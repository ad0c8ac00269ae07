"""Batches of queries that each find any number of points: counts, hits, and the rows of pairs.

The queries are searched with room for a guessed number of hits, and again where that fell short.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints, offsets_of
from nearfit.core.errors import InputError
from nearfit.core.jit.decorators import kernel
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.constraints import of_queries
from nearfit.neighbours.collector.merge import FEWER_HITS
from nearfit.neighbours.collector.pairs import LaterRows, pack_rows
from nearfit.neighbours.collector.result_set import ResultArrays, hits_output
from nearfit.neighbours.collector.results import Hits
from nearfit.neighbours.collector.sort import Candidates, copy
from nearfit.neighbours.methods.batch import Batch
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import sample_rows

_ROOM_A_CHUNK = 1 << 18  # pairs, which then stay in a cache until they are packed
_BLOCK = 128  # queries; a scan is slow in shorter chunks
_SLAB = 1 << 24  # the most pairs in one of the store's arrays
_HITS_A_CHUNK = 1 << 24  # memory is checked only between chunks
_MOST_UNCOUNTED_PAIRS = 1 << 26  # if there may be more, all are counted before any is kept
_PILOT, _SMALL_PILOT = 128, 8  # queries whose hits are counted first, to plan the rest
_WORTH_A_PILOT = 2e6  # nanoseconds
_FEW_POSSIBLE_HITS = 1 << 29  # so many are counted within seconds, and need no pilot
_HIT_BYTES, _PAIR_BYTES = 16, 20  # a pair takes 4 in the store and 16 in the result


class _Store:
    """Hits that are packed a chunk at a time, one query's after another's.

    They are cut from a few large arrays, since the system gives those huge pages.
    """

    def __init__(self, batch: Batch, pack: Callable[..., None], *dtypes: Any) -> None:
        self._pack, self._dtypes, self._lock = pack, dtypes, threading.Lock()
        self._are_pairs = batch.constraints.later_only
        self.counts, self.starts = np.empty((2, batch.queries.count), np.int64)  # by query
        self.parts: list[tuple[Ints, Any]] = []  # each chunk's queries, and their hits
        self._slabs = [tuple(np.empty(0, dtype) for dtype in dtypes)]
        self._counted = self._held = 0  # the hits that were found, and those that had room
        self._used = 0  # of the last slab

    def add(self, query_indices: Ints, output: ResultArrays, is_new: bool = True) -> None:
        """Keep the hits of the queries that had room for them all."""
        offsets = offsets_of(output.counts * (output.counts <= np.diff(output.offsets)))
        with self._lock:
            self._counted += int(output.counts.sum()) if is_new else 0
            start, packed = self._held, self._reserve(int(offsets[-1]), len(query_indices))
            self.parts.append((query_indices, packed))
        self.counts[query_indices], self.starts[query_indices] = output.counts, start + offsets[:-1]
        self._pack(output, packed)

    def _reserve(self, size: int, queries: int) -> tuple[Array, ...]:
        # Stop as soon as the hits so far cannot fit, since counting them all may take hours.
        self._held, counted = self._held + size, self._counted
        needed = _PAIR_BYTES * counted if self._are_pairs else _HIT_BYTES * (counted + self._held)
        refuse_beyond_memory(needed, f"the first {counted:,} hits", FEWER_HITS)
        if self._used + size > len(self._slabs[-1][0]):
            expected = size * len(self.counts) // queries
            length = max(size, min(expected * 3 // 2, _SLAB))
            self._slabs[-1] = tuple(each[: self._used] for each in self._slabs[-1])
            self._slabs.append(tuple(np.empty(length, dtype) for dtype in self._dtypes))
            self._used = 0
        self._used += size
        return tuple(each[self._used - size : self._used] for each in self._slabs[-1])

    def joined(self) -> Array:
        """The first of the packed arrays, to which `starts` point."""
        slabs = [slab[0] for slab in self._slabs[1:] or self._slabs]
        return slabs[0] if len(slabs) == 1 else np.concatenate(slabs)


def count(batch: Batch) -> Ints:
    return _count(batch, batch.order)


def within(batch: Batch) -> Hits:
    store = _Store(batch, _pack, np.float64, np.int64)
    room, again = _search_with_room(batch, store)
    offsets = offsets_of(store.counts)
    output = hits_output(offsets)
    batch.run(output, again, int(store.counts.max(initial=0)))
    _refuse_changes(batch, output.counts[again], store.counts[again])

    def unpack(start: int, stop: int) -> None:
        for query_indices, packed in store.parts[start:stop]:
            _unpack(query_indices, packed, room, output)

    run_chunks(unpack, len(store.parts), 2, batch.threads)
    return Hits(output.distances[: offsets[-1]], output.rows[: offsets[-1]], offsets)


def later_rows(batch: Batch) -> LaterRows:
    """The hits of a batch whose constraints are `later_only`."""
    store = _Store(batch, pack_rows, np.int32)
    again, most = _search_with_room(batch, store)[1], int(store.counts.max(initial=1))

    def search_again(query_indices: Ints, queries: PointSet) -> None:
        counts = store.counts[query_indices]
        output = _search_chunk(batch, query_indices, queries, offsets_of(counts), most)
        _refuse_changes(batch, output.counts, counts)
        store.add(query_indices, output, is_new=False)

    batch.in_chunks(search_again, again, most, _ROOM_A_CHUNK / most)
    return LaterRows(store.joined(), store.starts, store.counts)


def _search_with_room(batch: Batch, store: _Store) -> tuple[int, Array]:
    """Search for every query. Returns the room that each had, and those that it left short."""
    (room, longest_chunk), order = _plan(batch), batch.order

    def search(query_indices: Ints, queries: PointSet) -> None:
        offsets = np.arange(len(query_indices) + 1) * room
        store.add(query_indices, _search_chunk(batch, query_indices, queries, offsets, room))

    batch.in_chunks(search, order, room, min(longest_chunk, _ROOM_A_CHUNK / max(room, 1)))
    is_short = store.counts > room
    return room, np.flatnonzero(is_short) if order is None else order[is_short[order]]


def _search_chunk(
    batch: Batch, query_indices: Ints, queries: PointSet, offsets: Ints, room: int
) -> ResultArrays:
    """Search for some of the queries, with results in arrays of their own."""
    output, constraints = hits_output(offsets), of_queries(batch.constraints, query_indices)
    batch.search(np.arange(len(query_indices)), queries, constraints, output, room)
    return output


def _plan(batch: Batch) -> tuple[int, float]:
    """Room for the hits of most queries, and the most queries to take in a chunk.

    There is no room at all if the hits are so many that they should first be counted.
    """
    queries = batch.queries.count
    if queries >= 16 * _PILOT:
        # A little more than 15 in 16 of the pilot's queries need.
        room = int(1.25 * _pilot_counts(batch, _PILOT)[-_PILOT // 16] + 4)
        return room if room * queries < _MOST_UNCOUNTED_PAIRS else 0, _HITS_A_CHUNK / room
    cost, most = batch.method.cost, 0
    is_long = queries >= 16 * _SMALL_PILOT and queries * cost > _WORTH_A_PILOT
    if is_long or queries * batch.method.points.count >= _FEW_POSSIBLE_HITS:
        most = _pilot_counts(batch, _SMALL_PILOT)[-1]
    # The slower a search is, the more room is worth giving to spare a second one.
    wanted = max(64 + cost / 32, 1.5 * most)
    room = int(min(wanted, _ROOM_A_CHUNK / min(queries // 2 + 1, _BLOCK)))
    return room, _HITS_A_CHUNK / (most + 1)


def _pilot_counts(batch: Batch, size: int) -> Ints:
    """The numbers of hits of a sample of the queries, in rising order."""
    pilot = sample_rows(batch.queries.count, size)
    return np.sort(_count(batch, pilot)[pilot])


def _count(batch: Batch, chosen: Array | None) -> Ints:
    output = hits_output(np.zeros(batch.queries.count + 1, np.int64))
    batch.run(output, chosen)
    return output.counts


def _refuse_changes(batch: Batch, counts: Ints, earlier_counts: Ints) -> None:
    if len(counts) and not np.array_equal(counts, earlier_counts):
        message = f"{batch.metric.name} gave the same points different distances"
        raise InputError(message, argument="metric")


@kernel
def _pack(output: ResultArrays, packed: Candidates) -> None:
    """Put the hits of each query that had room for them all one after another."""
    at = 0
    for query in range(output.counts.size):
        start, found = output.offsets[query], output.counts[query]
        if found <= output.offsets[query + 1] - start:
            copy((output.distances, output.rows), start, packed, at, found)
            at += found


@kernel
def _unpack(query_indices: Ints, packed: Candidates, room: int, output: ResultArrays) -> None:
    at = 0
    for query in query_indices:
        found = output.offsets[query + 1] - output.offsets[query]
        if found <= room:
            copy(packed, at, (output.distances, output.rows), output.offsets[query], found)
            at += found
