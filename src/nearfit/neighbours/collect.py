"""What a search keeps of the candidates that it meets.

Every method calls `begin` for a query, `offer` for each point that it cannot rule out, and
`finish`. Limits, ties, masks and groups are decided here alone, so methods cannot disagree.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import LANES, load, prefetch, select, shift_in, splat, store
from nearfit.neighbours.results import EMPTY
from nearfit.neighbours.sorting import RUN, Pairs, copy, merge, precedes, sort

_FEW = 128  # up to this k, inserting into a sorted list by vectors beats sorting in batches


class Rules(NamedTuple):
    """Which rows each query may find. An empty array sets no rule."""

    limits: Floats  # the largest distance: one for all queries, or one each
    own_rows: Ints  # by query: a row to leave out
    later_only: bool  # leave out all rows up to that one, and sort by row alone
    allowed: Array  # by row
    groups: Ints  # by row
    query_groups: Ints  # by query: a group to leave out


class Output(NamedTuple):
    """Where results go: the `k` nearest of each query, or with k = 0 all within its limit."""

    k: int
    distances: Floats
    rows: Ints
    offsets: Ints  # with k = 0: the room of each query; hits beyond it are only counted
    counts: Ints


class Collector(NamedTuple):
    """One thread's work in progress. Each query under way has a slot of `width` pairs.

    A slot starts with the best pairs so far in order, padded with (limit, EMPTY). The pair at
    `last` is the one to beat. For large k, unsorted newcomers wait behind it.
    """

    rules: Rules
    output: Output
    twins: Array  # by row: the next row with the same coordinates, or -1
    distances: Floats
    rows: Ints
    waiting: Ints  # by slot
    width: int
    last: int


def slot_width(k: int) -> int:
    return 2 * k if k > _FEW else (max(k, 1) + LANES - 1) // LANES * LANES


def make_collector(rules: Rules, output: Output, twins: Array, slots: int, room: int) -> Collector:
    """A collector for `slots` queries at a time, none of which keeps more than `room` pairs."""
    width = slot_width(output.k)
    size = slots * width + room + RUN  # sorting works in the space after the slots
    scratch = np.empty(size), np.empty(size, np.int64), np.empty(slots, np.int64)
    return Collector(rules, output, twins, *scratch, width, max(output.k - 1, 0))


@inline
def worst(collector: Collector, slot: int) -> float:
    """The distance beyond which the query in `slot` has no use for a point."""
    return float(collector.distances[slot * collector.width + collector.last])


@inline
def anticipate(collector: Collector, query: int) -> None:
    """Fetch the memory of a query that is soon to come; they are not taken in order."""
    output = collector.output
    if output.k:
        for at in (query * output.k, query * output.k + output.k - 1):
            prefetch(output.distances, at)
            prefetch(output.rows, at)
    else:
        prefetch(output.offsets, query)
        prefetch(output.counts, query)
    if collector.rules.own_rows.size:
        prefetch(collector.rules.own_rows, query)


@inline
def begin(collector: Collector, slot: int, query: int) -> None:
    limits = collector.rules.limits
    limit = limits[query if limits.size > 1 else 0]
    start = slot * collector.width
    for at in range(start, start + collector.last + 1, LANES):
        store(collector.distances, at, splat(limit))
        store(collector.rows, at, splat(EMPTY))
    collector.waiting[slot] = 0


@inline
def _is_allowed(rules: Rules, query: int, row: int) -> bool:
    if rules.own_rows.size:
        own = rules.own_rows[query]
        if row <= own if rules.later_only else row == own:
            return False
    if rules.allowed.size and not rules.allowed[row]:
        return False
    return not (rules.groups.size and rules.groups[row] == rules.query_groups[query])


@inline
def _insert(collector: Collector, start: int, distance: float, row: int) -> None:
    """Move the pairs that the new one precedes a place back, a vector at a time."""
    distances_before, rows_before = splat(-np.inf), splat(-1)
    for at in range(start, start + collector.width, LANES):
        distances, rows = load(collector.distances, at), load(collector.rows, at)
        pushed, pushed_rows = shift_in(distances_before, distances), shift_in(rows_before, rows)
        changes = precedes(distance, row, distances, rows)
        moves = precedes(distance, row, pushed, pushed_rows)
        store(collector.distances, at, select(changes, select(moves, pushed, distance), distances))
        store(collector.rows, at, select(changes, select(moves, pushed_rows, row), rows))
        distances_before, rows_before = distances, rows


@inline
def _absorb_waiting(collector: Collector, slot: int) -> None:
    pairs, k = (collector.distances, collector.rows), collector.output.k
    start, spare = slot * collector.width, collector.waiting.size * collector.width
    _absorb(pairs, start, k, collector.waiting[slot], spare)
    collector.waiting[slot] = 0


@kernel
def _absorb(pairs: Pairs, start: int, k: int, newcomers: int, spare: int) -> None:
    """Leave at `start` the best k of the k sorted pairs there and the newcomers behind them."""
    end = start + k
    sort(pairs, end, newcomers, pairs, spare)
    merge(pairs, start, end, pairs, end, end + newcomers, pairs, spare, k)
    copy(pairs, spare, pairs, start, k)


@inline
def _keep(collector: Collector, slot: int, query: int, distance: float, row: int) -> None:
    output, start = collector.output, slot * collector.width
    if output.k == 1:
        collector.distances[start], collector.rows[start] = distance, row
    elif output.k == 0:
        at = output.offsets[query] + collector.waiting[slot]
        if at < output.offsets[query + 1]:
            output.distances[at] = 0.0 if collector.rules.later_only else distance
            output.rows[at] = row
        collector.waiting[slot] += 1
    elif output.k <= _FEW:
        _insert(collector, start, distance, row)
    else:
        at = start + output.k + collector.waiting[slot]
        collector.distances[at], collector.rows[at] = distance, row
        collector.waiting[slot] += 1
        if collector.waiting[slot] == output.k:
            _absorb_waiting(collector, slot)


@inline
def offer(collector: Collector, slot: int, query: int, distance: float, row: int) -> None:
    """Consider `row`, and the later rows that are copies of it."""
    last = slot * collector.width + collector.last
    while precedes(distance, row, collector.distances[last], collector.rows[last]):
        if _is_allowed(collector.rules, query, row):
            _keep(collector, slot, query, distance, row)
        if not collector.twins.size or collector.twins[row] < 0:
            break
        row = collector.twins[row]


@inline
def finish(collector: Collector, slot: int, query: int) -> None:
    output, waiting = collector.output, collector.waiting[slot]
    if output.k == 0:
        output.counts[query] = waiting
        if 1 < waiting <= output.offsets[query + 1] - output.offsets[query]:
            spare, at = (collector.distances, collector.rows), output.offsets[query]
            after_slots = collector.waiting.size * collector.width
            sort((output.distances, output.rows), at, waiting, spare, after_slots)
        return
    if waiting:
        _absorb_waiting(collector, slot)
    for rank in range(output.k):
        source, at = slot * collector.width + rank, query * output.k + rank
        row = output.rows[at] = collector.rows[source]
        output.distances[at] = select(row == EMPTY, np.inf, collector.distances[source])
