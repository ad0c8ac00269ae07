"""Searching the tables of pieces: probe, sift the sketches, and measure the strings left."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    Lanes,
    as_index,
    bits,
    leading_zeros,
    load,
    maximum,
    minimum,
    popcount,
    prefetch,
    rolled,
    select,
    trailing_zeros,
    unsigned,
)
from nearfit.neighbours.collector.result_set import Collector, begin, finish, offer, worst
from nearfit.neighbours.methods.strings.order import last_unwanted
from nearfit.neighbours.methods.strings.pieces import (
    HIGH_BITS,
    LOW_BITS,
    MARGIN,
    RUN,
    Pieces,
    bucket_of,
    cut,
    fields,
    sketch_all,
    sketch_room,
)
from nearfit.neighbours.metrics.text.alignments import Alignment
from nearfit.neighbours.metrics.text.measures import MeasureSpace, measure_up_to_limit
from nearfit.neighbours.points.strings import String, StringPoints, string_at

# The columns of a plan. A probe takes _SIZE characters from _START, the first from _FIRST,
# as a piece of the strings of one length, whose sketches start at _SKETCHED.
_PIECE, _LENGTH, _SKETCHED, _START, _SIZE, _FIRST = _COLUMNS = range(6)


class _ProbeScratch(NamedTuple):
    sketches: Ints  # of the query
    plans: Ints  # kept by the query's length, modulo their number
    planned: Ints  # for each: a key of its length and edits, and its number of probes
    found: Ints  # rows of: a probe's number, and the start and end of its bucket
    runs: Ints  # rows of: the first of RUN entries, a bit for each that is left, and the piece
    candidates: Array
    seen: Ints  # a bit for each row, set while it is among the candidates


def probe_call(
    alignment: Alignment, table: Pieces, points: StringPoints, queries: StringPoints
) -> Callable[..., None]:
    """The kernel `probe`, with the arguments up to `space` filled in."""
    most = points.count // 32 + 64  # candidates; more take longer than the scan
    probes = 4 * len(table.rows) ** 3  # the most in a plan
    plans = 32 if queries.count > 1 and probes < 1000 else 1
    scratch = _ProbeScratch(
        sketch_room(queries.longest),
        np.empty((plans, probes, len(_COLUMNS)), np.int64),
        np.zeros((plans, 2), np.int64),
        np.empty((probes + 1, 3), np.int64),
        np.empty((most, 3), np.int64),
        np.empty(most, np.int32),
        np.zeros(points.count // 64 + 1, np.int64),
    )
    return partial(_probe_kernel(alignment), table, scratch, points.array, queries.array)


@inline
def _prefetch_run(table: Pieces, piece: int, first: int) -> None:
    for at in (first, first + RUN - 1):
        prefetch(table.rows, (piece, at))
        prefetch(table.sketches, (piece, at))
    prefetch(table.sketches, (piece, first + RUN // 2))


@inline
def _plan(
    table: Pieces, plan: Ints, length: int, edits: int, substitutes: bool, swaps: bool
) -> int:
    """List the probes that find every string within so many edits, and return their number.

    Some piece i is whole, with at most i edits before it and `edits` − i after it. Its first
    character may have been swapped with the one before.
    """
    count, shortest = 0, maximum(length - edits, table.shortest)
    for own_length in range(shortest, minimum(length + edits, table.longest) + 1):
        gap = length - own_length
        most = edits if substitutes else edits - ((edits - gap) & 1)
        for piece in range(most + 1):
            start, size, sketched = cut(own_length, table.affixes, piece, len(table.offsets))
            lowest = maximum(maximum(-piece, gap - most + piece), -start)
            highest = minimum(minimum(piece, gap + most - piece), length - size - start)
            for at in range(start + lowest, start + highest + 1):
                for back in range(2 if swaps and abs(at - start) < piece else 1):
                    probe = plan[unsigned(count)]
                    probe[_PIECE], probe[_LENGTH], probe[_SKETCHED] = piece, own_length, sketched
                    probe[_START], probe[_SIZE], probe[_FIRST] = at, size, at - back
                    count += 1
    return count


@inline
def _look_up(table: Pieces, scratch: _ProbeScratch, plan: Ints, probes: int) -> int:
    """List the probes whose buckets are not empty, and start to fetch those."""
    sketches, count, buckets = scratch.sketches, 0, table.offsets.shape[1] - 1
    for number in range(probes):
        rolled()
        probe, found = plan[unsigned(number)], scratch.found[unsigned(count)]
        first = sketches[unsigned(MARGIN + probe[_FIRST])]
        bucket = bucket_of(sketches, probe[_START], probe[_SIZE], first, probe[_LENGTH], buckets)
        piece, offsets = probe[_PIECE], table.offsets[unsigned(probe[_PIECE])]
        start, end = offsets[unsigned(bucket)], offsets[unsigned(bucket + 1)]
        found[0], found[1], found[2] = number, start, end
        _prefetch_run(table, piece, as_index(end))
        count += start < end
    return count


@inline
def _unlike(sketches: Lanes, scratch: _ProbeScratch, position: int) -> Lanes:
    """The high bit of each field is set where that differs from the query's from `position` on."""
    differences = sketches ^ scratch.sketches[unsigned(MARGIN + position)]
    return ((differences & LOW_BITS) + LOW_BITS) | differences


@inline
def _sift(
    table: Pieces,
    scratch: _ProbeScratch,
    plan: Ints,
    found: int,
    length: int,
    edits: int,
    after: int,
    substitutes: bool,
    swaps: bool,
) -> int:
    """List the runs of entries after the row `after` that their sketches pass; -1 if too many.

    A character that no edit touches has an equal in the query, shifted by between 0 and the gap in
    length. Each step of shift beyond that range uses an edit, so fewer characters can be touched.
    """
    count, runs = 0, scratch.runs
    for number in range(found):
        bucket = scratch.found[unsigned(number)]
        probe, first, end = plan[unsigned(bucket[0])], bucket[1], bucket[2]
        piece, own_length, sketched = probe[_PIECE], probe[_LENGTH], probe[_SKETCHED]
        gap = length - own_length
        touched = edits - maximum(gap, 0) if substitutes else (edits - gap) >> 1
        lowest, highest = sketched + minimum(gap, 0), sketched + maximum(gap, 0)
        while end > first:
            sketches = load(table.sketches, (piece, end), RUN)  # the entries before `end`
            unmatched = _unlike(sketches, scratch, lowest) & _unlike(sketches, scratch, highest)
            unmatched &= HIGH_BITS & fields(own_length)
            for position in range(lowest + 1, highest):
                rolled()
                unmatched &= _unlike(sketches, scratch, position)
            close = bits(popcount(unmatched) <= touched)
            for step in range(1, (edits + swaps - abs(gap)) // 2 + 1):
                rolled()
                unmatched &= _unlike(sketches, scratch, lowest - step)
                unmatched &= _unlike(sketches, scratch, highest + step)
                close |= bits(popcount(unmatched) <= touched - step * substitutes)
            later = bits(load(table.rows, (piece, end), RUN) > after)
            later &= -1 << maximum(RUN - (end - first), 0)
            run = runs[unsigned(count)]
            run[0], run[1], run[2] = end, close & later, piece
            count += close & later != 0
            if count == len(runs):
                return -1
            end = select(later & 1 != 0, end - RUN, first)
    return count


@inline
def _gather(table: Pieces, scratch: _ProbeScratch, runs: int, points: Ints) -> int:
    """List the distinct rows of the runs, until there is no more room."""
    count = number = 0
    while number < runs and count < scratch.candidates.size:
        run = scratch.runs[unsigned(number)]
        lanes = run[1]
        row = as_index(table.rows[unsigned(run[2]), unsigned(run[0] + trailing_zeros(lanes))])
        prefetch(points, (row, 0))
        word = scratch.seen[unsigned(row >> 6)]
        scratch.seen[unsigned(row >> 6)] = word | 1 << (row & 63)
        scratch.candidates[unsigned(count)] = row
        count += ~word >> (row & 63) & 1
        run[1] = lanes & (lanes - 1)
        number += run[1] == 0
    return count


@inline
def _obvious_edits(a: String, b: String, substitutes: bool) -> float:
    """The edits between short strings that differ by one gap or one character, or else -1."""
    shorter, gap = minimum(a.size, b.size), abs(a.size - b.size)
    if shorter > RUN:
        return -1.0
    a_tail, b_tail = a.start + a.size - shorter, b.start + b.size - shorter
    within = (1 << shorter) - 1
    heads = load(a.characters, a.start, RUN) != load(b.characters, b.start, RUN)
    tails = load(a.characters, a_tail, RUN) != load(b.characters, b_tail, RUN)
    # So many characters lie between the common prefix and the common suffix.
    middle = 64 - leading_zeros(bits(tails) & within) - trailing_zeros(bits(heads) | ~within)
    if middle <= 0:
        return float(gap)
    return (1.0 if substitutes else 2.0) if middle == 1 and not gap else -1.0


@cache
def _probe_kernel(alignment: Alignment) -> Callable[..., None]:
    measure = measure_up_to_limit(alignment)
    substitutes, swaps = alignment.substitutes, alignment.swaps

    @kernel
    def probe(
        table: Pieces,
        scratch: _ProbeScratch,
        points: Ints,
        queries: Ints,
        space: MeasureSpace,
        query_indices: Ints,
        collector: Collector,
        pending: Array,
        is_last: bool,
    ) -> None:
        """Answer the pending queries that this table can, and mark them so.

        The last table also tries those that want their k nearest at any greater distance.
        """
        pieces = len(table.offsets)
        for i in range(query_indices.size):
            if not pending[i]:
                continue
            query = query_indices[i]
            begin(collector, 0, query, np.inf)
            if worst(collector, 0) >= pieces and not (is_last and collector.output.k):
                continue
            edits = int(minimum(worst(collector, 0), pieces - 1.0))
            string = string_at(queries, space.query_characters, i)
            sketch_all(string, pieces, scratch.sketches)
            after = last_unwanted(collector, query)
            slot = unsigned(string.size & (len(scratch.plans) - 1))
            plan, planned = scratch.plans[slot], scratch.planned[slot]
            key = string.size * pieces + edits + 1  # 0 marks no plan
            if planned[0] != key:
                planned[0] = key
                planned[1] = _plan(table, plan, string.size, edits, substitutes, swaps)
            found = _look_up(table, scratch, plan, planned[1])
            runs = _sift(table, scratch, plan, found, string.size, edits, after, substitutes, swaps)
            rows = scratch.candidates[: _gather(table, scratch, runs, points)]
            for row in rows:
                scratch.seen[unsigned(row >> 6)] = 0
                prefetch(space.characters, points[unsigned(row), 0])
            if runs < 0 or rows.size == scratch.candidates.size:  # so many that a scan is quicker
                continue
            for row in rows:
                other = string_at(points, space.characters, as_index(row))
                distance = _obvious_edits(string, other, substitutes)
                if distance < 0:
                    distance = measure(queries, i, points, as_index(row), float(edits), space)
                if distance <= edits:
                    offer(collector, 0, query, distance, as_index(row))
            if worst(collector, 0) < edits + 1:
                finish(collector, 0, query)
                pending[i] = False

    return probe
