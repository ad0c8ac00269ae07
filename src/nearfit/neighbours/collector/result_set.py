"""What a search keeps of the candidates that it meets.

Every method calls `begin` for a query, `offer` for each point that it cannot rule out, and
`finish`. Limits, ties and conditions are decided here alone, so methods cannot disagree.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    load,
    minimum,
    never_inline,
    prefetch,
    rolled,
    select,
    shift_in,
    splat,
    store,
    unsigned,
)
from nearfit.neighbours.collector.results import EMPTY
from nearfit.neighbours.collector.sort import RUN, Candidates, copy, precedes, sort

IN_ORDER = -1
MANY = 32
"""From this k on, candidates within a finite limit are sorted only at the end."""

_UNUSED = np.empty(0, np.int64)
_MOST_IN_ORDER = 128  # up to this k, inserting by vectors beats sorting in batches


class Constraints(NamedTuple):
    """Which rows each query may find. An empty array sets no rule."""

    limits: Floats  # the largest distance: one for all queries, or one each
    own_rows: Ints  # by query: a row to leave out
    later_only: bool  # for pairs: leave out all rows up to that one, and keep the rest unsorted
    allowed: Array  # by row
    groups: Ints  # by row
    query_groups: Ints  # by query: a group to leave out
    spans: Ints  # by row: the first and last time at which it is open
    times: Ints  # by query
    # These two are for the methods that can search by them, and `is_allowed` ignores them.
    parts: Ints  # by query: the one part of the points that it searches
    direction: int  # along one coordinate: -1 for only points up to the query, 1 for from it on


class ResultArrays(NamedTuple):
    """Where results go: the `k` nearest of each query, or with k = 0 all within its limit."""

    k: int
    distances: Floats
    rows: Ints
    offsets: Ints  # with k = 0: the room of each query; hits beyond it are only counted
    counts: Ints


class Collector(NamedTuple):
    """One thread's work in progress. Each query under way has a slot of `width` candidates.

    A candidate is a (distance, row) pair. The first `head` of a slot are the best so far, sorted
    and padded with (limit, EMPTY). A new one is kept only if it precedes the one at `last`.

    For a large k, or a guessed limit, sorting at every step would be wasted. Candidates then wait
    unsorted behind the head, and are cut down to the best k only when they fill the slot.
    """

    constraints: Constraints
    output: ResultArrays
    next_duplicate: Array  # by row: the next row with the same coordinates, or -1
    distances: Floats
    rows: Ints
    waiting: Ints  # by slot: how many pairs wait, or IN_ORDER
    width: int
    head: int
    last: int


def nearest_output(queries: int, k: int) -> ResultArrays:
    return ResultArrays(k, np.empty(queries * k), np.empty(queries * k, np.int64), _UNUSED, _UNUSED)


def hits_output(offsets: Ints) -> ResultArrays:
    size, counts = offsets[-1] + RUN, np.empty(len(offsets) - 1, np.int64)
    return ResultArrays(0, np.empty(size), np.empty(size, np.int64), offsets, counts)


def _head(k: int) -> int:
    return -(-k // LANES) * LANES if 0 < k <= _MOST_IN_ORDER else LANES


def slot_width(k: int) -> int:
    return _head(k) + (-(-k // LANES) * 2 * LANES + RUN if k > 1 else 0)


def make_collector(
    constraints: Constraints, output: ResultArrays, next_duplicate: Array, slots: int, room: int
) -> Collector:
    """A collector for `slots` queries at a time; with k = 0, none keeps more than `room` hits."""
    k, width = output.k, slot_width(output.k)
    size = (slots + 1) * width + room + RUN  # sorting works in the space after the slots
    scratch = np.empty(size), np.empty(size, np.int64), np.empty(slots, np.int64)
    last = k - 1 if 0 < k <= _MOST_IN_ORDER else 0
    return Collector(constraints, output, next_duplicate, *scratch, width, _head(k), last)


@inline
def worst(collector: Collector, slot: int) -> float:
    """The distance beyond which the query in `slot` has no use for a point."""
    return float(collector.distances[unsigned(slot * collector.width + collector.last)])


@inline
def wants(collector: Collector, slot: int, distance: float, row: int) -> Any:
    """Whether a pair precedes the one to beat. If not, no later row at that distance does."""
    last = unsigned(slot * collector.width + collector.last)
    return precedes(distance, row, collector.distances[last], collector.rows[last])


@inline
def anticipate(output: ResultArrays, own_rows: Ints, query: int) -> None:
    """Prefetch what a coming query will use, since queries are not taken in the order of memory."""
    if output.k:
        for at in (query * output.k, query * output.k + output.k - 1):
            prefetch(output.distances, at)
            prefetch(output.rows, at)
    else:
        prefetch(output.offsets, query)
        prefetch(output.counts, query)
    if own_rows.size:
        prefetch(own_rows, query)


@inline
def limit_for(limits: Floats, query: int) -> Any:
    return limits[unsigned(query if limits.size > 1 else 0)]


@inline
def limit_of(collector: Collector, query: int) -> Any:
    return limit_for(collector.constraints.limits, query)


@inline
def has_rules(constraints: Constraints) -> bool:
    """Whether `is_allowed` may ever say no."""
    by_query = constraints.own_rows.size + constraints.times.size
    return by_query + constraints.allowed.size + constraints.groups.size > 0


@inline
def only_counts(collector: Collector, query: int) -> bool:
    """Whether the query only counts, and every point within its limit counts once."""
    constraints, offsets = collector.constraints, collector.output.offsets
    if collector.output.k or has_rules(constraints) or collector.next_duplicate.size:
        return False
    return bool(offsets[query] == offsets[query + 1])


@inline
def begin(collector: Collector, slot: int, query: int, guess: float) -> None:
    """Start on a query. A finite `guess` stands in for its limit, and lets pairs wait."""
    limit, start = minimum(guess, limit_of(collector, query)), slot * collector.width
    for at in range(start, start + collector.head, LANES):
        rolled()
        store(collector.distances, at, splat(limit))
        store(collector.rows, at, splat(EMPTY))
    most = _MOST_IN_ORDER if limit == np.inf else MANY - 1
    in_order = (collector.output.k > 0) & (collector.output.k <= most) & (guess == np.inf)
    collector.waiting[unsigned(slot)] = IN_ORDER if in_order else 0


@inline
def is_other(row: int, own: int, later_only: bool) -> bool:
    """Whether a query whose own row is `own` may find `row`."""
    return (row > own) | ((row < own) & (not later_only))


@inline
def is_allowed(constraints: Constraints, query: int, row: int) -> bool:
    allowed = True
    if constraints.own_rows.size:
        allowed = is_other(row, constraints.own_rows[unsigned(query)], constraints.later_only)
    if constraints.allowed.size:
        allowed &= constraints.allowed[unsigned(row)]
    if constraints.groups.size:
        allowed &= constraints.groups[unsigned(row)] != constraints.query_groups[unsigned(query)]
    if constraints.times.size:
        time, spans = constraints.times[unsigned(query)], constraints.spans
        allowed &= (spans[unsigned(row), 0] <= time) & (time <= spans[unsigned(row), 1])
    return allowed


@inline
def _insert(collector: Collector, start: int, distance: float, row: int) -> None:
    """Insert a pair in the sorted head, moving those after it back a vector at a time."""
    distances_before, rows_before = splat(-np.inf), splat(-1)
    for at in range(start, start + collector.head, LANES):
        rolled()
        distances, rows = load(collector.distances, at), load(collector.rows, at)
        pushed, pushed_rows = shift_in(distances_before, distances), shift_in(rows_before, rows)
        changes = precedes(distance, row, distances, rows)
        moves = precedes(distance, row, pushed, pushed_rows)
        # With `changes` as the last choice these would be masked stores, which stall the next load.
        store(collector.distances, at, select(moves, pushed, select(changes, distance, distances)))
        store(collector.rows, at, select(moves, pushed_rows, select(changes, row, rows)))
        distances_before, rows_before = distances, rows


@inline
def _record_hit(
    collector: Collector, slot: int, query: int, distance: float, row: int, counts: bool
) -> None:
    """Write a hit in the next free place. If it does not count, the next will overwrite it."""
    output, found = collector.output, collector.waiting[unsigned(slot)]
    at = output.offsets[unsigned(query)] + found
    if at < output.offsets[unsigned(query + 1)]:
        output.distances[unsigned(at)], output.rows[unsigned(at)] = distance, row
    collector.waiting[unsigned(slot)] = found + counts


@inline
def _keep(collector: Collector, slot: int, distance: float, row: int) -> None:
    output, start = collector.output, slot * collector.width
    pairs, waiting = (collector.distances, collector.rows), collector.waiting[unsigned(slot)]
    if output.k == 1:
        pairs[0][unsigned(start)], pairs[1][unsigned(start)] = distance, row
    elif waiting == IN_ORDER:
        _insert(collector, start, distance, row)
    else:
        first = start + collector.head
        pairs[0][unsigned(first + waiting)], pairs[1][unsigned(first + waiting)] = distance, row
        collector.waiting[unsigned(slot)] = waiting + 1
        if collector.head + waiting + 1 == collector.width:
            spare = collector.waiting.size * collector.width
            _keep_best(pairs, first, waiting + 1, output.k, spare, start + collector.last)
            collector.waiting[unsigned(slot)] = output.k


@kernel
def _keep_best(pairs: Candidates, first: int, size: int, k: int, spare: int, last: int) -> None:
    """Leave only the best k of the waiting pairs, and make the worst of those the one to beat."""
    never_inline()
    sort(pairs, first, size, pairs, spare)
    copy(pairs, spare, pairs, first, k)
    pairs[0][last], pairs[1][last] = pairs[0][first + k - 1], pairs[1][first + k - 1]


@inline
def offer(collector: Collector, slot: int, query: int, distance: float, row: int) -> None:
    """Consider `row`, and as many of the later rows that are copies of it as could be kept."""
    kept = 0
    while wants(collector, slot, distance, row):
        allowed = is_allowed(collector.constraints, query, row)
        if collector.output.k == 0:
            _record_hit(collector, slot, query, distance, row, allowed)
        elif allowed:
            _keep(collector, slot, distance, row)
            kept += 1
        if not collector.next_duplicate.size or collector.next_duplicate[unsigned(row)] < 0:
            break
        if kept and kept == collector.output.k:
            break
        row = collector.next_duplicate[unsigned(row)]


@inline
def finish(collector: Collector, slot: int, query: int) -> None:
    output, found = collector.output, collector.waiting[unsigned(slot)]
    scratch, results = (collector.distances, collector.rows), (output.distances, output.rows)
    start, spare = slot * collector.width, collector.waiting.size * collector.width
    if output.k == 0:
        output.counts[query], at = found, output.offsets[query]
        if 1 < found <= output.offsets[query + 1] - at and not collector.constraints.later_only:
            sort(results, at, found, scratch, spare)
            copy(scratch, spare, results, at, found)
        return
    if found == IN_ORDER:
        found = output.k
        while found and scratch[1][unsigned(start + found - 1)] == EMPTY:
            found -= 1
    else:
        sort(scratch, start + collector.head, found, scratch, spare)
        start = spare
    copy(scratch, start, results, query * output.k, minimum(found, output.k))
    for at in range(query * output.k + found, (query + 1) * output.k):
        rolled()
        results[0][unsigned(at)], results[1][unsigned(at)] = np.inf, EMPTY
