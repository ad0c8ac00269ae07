"""Matching from each query's list of its nearest free points, which ordinary searches make.

Pairs are taken in order until a query's list runs out, since its next point might make the least
pair. A rehearsal (deferred acceptance) tells beforehand which lists will run out, so that one
search can renew them all.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, concatenated_ranges, offsets_of
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, prefetch
from nearfit.neighbours.collector.heap import push, sift_down
from nearfit.neighbours.collector.results import EMPTY, Neighbours
from nearfit.neighbours.collector.sort import Candidates, precedes
from nearfit.neighbours.methods.duplicates.rows import link_copies
from nearfit.neighbours.one_to_one.ledger import Ledger, enter

_NONE = -1
_GROWTH = 4  # a list that ran out is renewed up to this many times as long
_AHEAD = 12  # lists to prefetch
_LEAST_ROOM, _ROOM_A_ROW = 1 << 18, 4  # the candidates of one round


class _SharedLists(NamedTuple):
    """Identical queries share a list, and take from it in the order of their rows."""

    distances: Floats  # of all lists, one after another
    rows: Ints
    cursors: Ints  # by list: its first candidate that may be free
    stops: Ints
    turns: Ints  # by list: the query that is next to take from it, or _NONE if it is done
    codes: Ints  # by query: its list
    next_copy: Ints  # by query: the next with that list, or _NONE


class Shortlists:
    """`search(queries, k)` gives the nearest free points. `codes` number the distinct queries."""

    def __init__(
        self, ledger: Ledger, codes: Ints, search: Callable[[Ints, int], Neighbours]
    ) -> None:
        self._ledger, self._search = ledger, search
        needs = np.bincount(codes) * ledger.rows.shape[1]
        cursors, turns = np.zeros(len(needs), np.int64), np.full(len(needs), _NONE)
        next_copy = np.empty_like(codes)
        link_copies(codes, turns, next_copy)
        pool = np.empty(0), np.empty(0, np.int64)
        self._lists = _SharedLists(*pool, cursors, cursors.copy(), turns, codes, next_copy)
        self._needs = needs  # by list: the partners that its queries still lack
        self._lengths = needs + 1  # by list: how long to make it next
        self._short = np.arange(len(needs))  # the lists to renew
        self._room = max(_ROOM_A_ROW * (len(codes) + len(ledger.is_free)), _LEAST_ROOM)

    @property
    def is_done(self) -> bool:
        return not (len(self._short) and self._ledger.is_free.any())

    def waiting(self) -> Ints:
        """The queries that may yet find a partner."""
        turns = self._lists.turns[self._lists.codes]
        return np.flatnonzero((turns != _NONE) & (turns <= np.arange(len(turns))))

    def advance(self) -> None:
        """Renew the lists that ran out, and learn which will run out next."""
        free = int(np.count_nonzero(self._ledger.is_free))
        self._renew(free)
        lists, ledger = self._lists, self._ledger
        short, holders = self._rehearsed(free)
        is_exact = len(lists.turns) == len(lists.codes)  # as a rehearsal is if no list is shared
        if is_exact and not len(short):
            _take_held(lists, ledger, holders)
        # While the short lists dwindle quickly, it is cheaper to rehearse again.
        elif not (is_exact and _GROWTH * len(short) < len(self._short)):
            stalled = self._take_certain(free)
            short = short[(short != stalled) & (lists.turns[short] != _NONE)]
            short = short[:0] if stalled == _NONE else np.append(stalled, short)
        # Those that run out first hold up the rest, so they get the most room.
        share = self._room // (_GROWTH * np.arange(len(short)) + math.isqrt(self._room))
        longer = np.minimum(_GROWTH * self._lengths[short], np.maximum(share, _GROWTH))
        self._short, self._lengths[short] = short, np.maximum(longer, self._needs[short])

    def _take_certain(self, free: int) -> int:
        """Make pairs in order until a list runs out. Returns that list, or _NONE."""
        lists = self._lists
        live = np.flatnonzero(lists.turns != _NONE)
        least = lists.distances[np.minimum(lists.cursors[live], lists.stops[live] - 1)]
        order, heap = np.argsort(least), (np.empty(len(live)), np.empty(len(live), np.int64))
        stalled = _take_pairs(lists, self._ledger, free, (least[order], live[order]), heap)
        room = self._ledger.rows.shape[1] - self._ledger.filled
        self._needs = np.bincount(lists.codes, room).astype(np.int64) * (lists.turns != _NONE)
        return stalled

    def _rehearsed(self, free: int) -> tuple[Ints, Ints]:
        """The lists that run out, in that order, and the candidate that holds each point."""
        lists, is_free = self._lists, self._ledger.is_free
        wants, holders = self._needs.copy(), np.full(len(is_free), _NONE)
        owners, cursors = np.empty_like(lists.rows), lists.cursors.copy()
        held = _rehearse(lists._replace(cursors=cursors), is_free, wants, holders, owners)
        short = np.flatnonzero(wants)
        short = short[lists.rows[lists.stops[short] - 1] != EMPTY]
        lasts = lists.distances[lists.stops[short] - 1]
        if held == free:  # so no point is left for those that lie far
            is_near = lasts <= lists.distances[holders[holders != _NONE]].max()
            short, lasts = short[is_near], lasts[is_near]
        return short[np.argsort(lasts, kind="stable")], holders

    def _renew(self, free: int) -> None:
        """Search once for each length. These are rounded up, so that there are few of them."""
        lists, short = self._lists, self._short
        lists.cursors[short] = lists.stops[short]
        parts = [self._kept()]
        powers = np.ceil(np.log2(self._lengths[short] / 2) / 2).astype(np.int64)
        for power in np.flatnonzero(np.bincount(powers)).tolist():
            chosen, length = np.sort(short[powers == power]), min(2 * 4**power, free + 1)
            start = sum(len(rows) for _, rows in parts)
            lists.cursors[chosen] = start + length * np.arange(len(chosen))
            lists.stops[chosen] = lists.cursors[chosen] + length
            distances, rows = self._search(lists.turns[chosen], length)
            parts.append((distances.ravel(), rows.ravel()))
        distances, rows = map(np.concatenate, zip(*parts, strict=True))
        self._lists = lists._replace(distances=distances, rows=rows)

    def _kept(self) -> Candidates:
        """The candidates so far. Once they take much room, those of no more use are dropped."""
        distances, rows, cursors, stops, turns, *_ = self._lists
        if len(rows) < self._room:
            return distances, rows
        # A list that has run out still needs its last distance.
        sizes = np.where(turns == _NONE, 0, np.maximum(stops - cursors, 1))
        offsets = offsets_of(sizes)
        kept = concatenated_ranges(stops - sizes, sizes)
        cursors[:] = offsets[1:] - np.minimum(sizes, stops - cursors)
        stops[:] = offsets[1:]
        return distances[kept], rows[kept]


@inline
def _anticipate(lists: _SharedLists, ledger: Ledger, queue: Ints, at: int) -> None:
    """Prefetch for coming lists in two steps, since they are not taken in the order of memory."""
    far, near = queue[min(at + 2 * _AHEAD, queue.size - 1)], queue[min(at + _AHEAD, queue.size - 1)]
    for by_list in (lists.cursors, lists.stops, lists.turns):
        prefetch(by_list, far)
    prefetch(lists.rows, min(lists.cursors[near], lists.rows.size - 1))
    prefetch(lists.distances, min(lists.cursors[near], lists.rows.size - 1))
    query = max(lists.turns[near], 0)
    for by_query in (lists.codes, lists.next_copy, ledger.filled):
        prefetch(by_query, query)
    prefetch(ledger.distances, (query, 0))
    prefetch(ledger.rows, (query, 0))


@kernel
def _take_pairs(
    lists: _SharedLists, ledger: Ledger, free: int, queue: Candidates, heap: Candidates
) -> int:
    """Take pairs in order. Returns the list that ran out, or _NONE if there are no more pairs.

    `queue` has the lists by a lower bound of their next distance. They wait there until they could
    be least, which keeps the heap of (distance, query) small.
    """
    queued = size = 0
    while free:
        while queued < queue[0].size and (not size or queue[0][queued] <= heap[0][0]):
            _anticipate(lists, ledger, queue[1], queued)
            push(heap, size, queue[0][queued], lists.turns[queue[1][queued]])
            size, queued = size + 1, queued + 1
        if not size:
            break
        distance, query = heap[0][0], heap[1][0]
        code = lists.codes[query]
        at, stop = lists.cursors[code], lists.stops[code]
        while at < stop and lists.rows[at] != EMPTY and not ledger.is_free[lists.rows[at]]:
            at += 1
        lists.cursors[code] = at
        if at < stop and lists.rows[at] == EMPTY:
            query = lists.turns[code] = _NONE
        elif lists.distances[min(at, stop - 1)] > distance:
            distance = lists.distances[min(at, stop - 1)]
        elif at == stop:
            return int(code)
        else:
            free -= 1
            if enter(ledger, query, lists.distances[at], lists.rows[at]):
                query = lists.turns[code] = lists.next_copy[query]
        if query == _NONE:
            size -= 1
            distance, query = heap[0][size], heap[1][size]
        sift_down(heap, as_index(0), size, distance, query)
    return _NONE


@kernel
def _take_held(lists: _SharedLists, ledger: Ledger, holders: Ints) -> None:
    """Make the pairs of a rehearsal that had no copies, and in which no list ran out."""
    for code in range(lists.turns.size):
        query = lists.turns[code]
        for at in range(lists.cursors[code], lists.stops[code] if query != _NONE else 0):
            distance, row = lists.distances[at], lists.rows[at]
            if row != EMPTY and holders[row] == at and enter(ledger, query, distance, row):
                break


@kernel
def _rehearse(lists: _SharedLists, is_free: Array, wants: Ints, holders: Ints, owners: Ints) -> int:
    """Let each list propose to its points, each of which holds on to its best proposal so far.

    In whatever order that goes, it ends in the greedy matching of the lists, but for some ties
    between copies. A point's holder is a candidate, whose owner is a list. Returns how many hold.
    """
    held = 0
    for first in range(wants.size):
        coming = min(lists.cursors[min(first + _AHEAD, wants.size - 1)], lists.rows.size - 1)
        prefetch(holders, min(lists.rows[coming], holders.size - 1))
        code = first
        while wants[code] and lists.cursors[code] < lists.stops[code]:
            at = lists.cursors[code]
            row, distance, turn = lists.rows[at], lists.distances[at], lists.turns[code]
            lists.cursors[code] += 1
            if row == EMPTY:
                wants[code] = 0
            elif is_free[row]:
                rival = holders[row]
                if rival == _NONE or precedes(
                    distance, turn, lists.distances[rival], lists.turns[owners[rival]]
                ):
                    holders[row], owners[at] = at, code
                    wants[code] -= 1
                    held += rival == _NONE
                    if rival != _NONE:
                        code = owners[rival]
                        wants[code] += 1
            if not wants[code] or lists.cursors[code] == lists.stops[code]:
                code = first
    return held
