"""The index for few edits: cut a string into more pieces than there are edits, and one stays whole.

Each piece is a key in a hash table, which a query probes with its own substrings. Beside each
string's row lies a sketch of it, which rules out most of those that share nothing but the piece.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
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
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.result_set import Collector, begin, finish, offer, worst
from nearfit.neighbours.methods.strings.order import last_unwanted
from nearfit.neighbours.metrics.text.alignments import Alignment
from nearfit.neighbours.metrics.text.measures import Workspace, measure_up_to_limit
from nearfit.neighbours.points.rows import sample_rows
from nearfit.neighbours.points.strings import String, StringPoints, Strings, code_at, string_at

MOST_PIECES = 16

# A sketch is the lowest _BITS bits of each of _SKETCHED characters, the first lowest.
_BITS, _SKETCHED = 5, 12
_FIELD = (1 << _BITS) - 1
_HIGH_BITS = sum(1 << (_BITS * at + _BITS - 1) for at in range(_SKETCHED))
_LOW_BITS = (1 << _BITS * _SKETCHED) - 1 - _HIGH_BITS
_MARGIN = MOST_PIECES  # how far beyond the ends of a query its sketches can start
_LANES = 16
_RECIPROCALS = -(-(1 << 20) // np.arange(1, MOST_PIECES + 1))  # times 2²⁰, rounded up
_ODD = 0x9E3779B97F4A7C15 - (1 << 64)  # 2⁶⁴ over the golden ratio, as a signed word
_SAMPLE, _LONGEST_AFFIX = 64, 1000
_WORTH_THREADS = 10_000  # strings


class Pieces(NamedTuple):
    """A hash table for each piece. A bucket's entries are in order of row."""

    offsets: Array  # by piece and bucket
    rows: Array  # by piece and entry, after _LANES that are unused
    sketches: Ints  # likewise
    shortest: int
    longest: int
    affixes: tuple[int, int]  # the characters at each end that most strings share, and no piece has

    @classmethod
    def of(cls, points: StringPoints, rows: Array, pieces: int, threads: int) -> "Pieces":
        count, chosen = len(rows), points if len(rows) == len(points) else points.take(rows)
        offsets = np.zeros((pieces, (1 << count.bit_length()) // 2 + 1), np.int32)
        shape = pieces, _LANES + count
        tables = offsets, np.zeros(shape, np.int32), np.zeros(shape, np.int64)

        affixes = _usual_affixes(chosen)

        def fill(piece: int, _: int) -> None:
            scratch = np.empty(count, np.int32), np.empty(count, np.int64), _room(points.longest)
            _fill(chosen.strings, rows, affixes, piece, *tables, *scratch)

        run_chunks(fill, pieces, 1, threads if count >= _WORTH_THREADS else 1)
        offsets, rows, sketches = (read_only(each) for each in tables)
        return cls(offsets, rows, sketches, int(chosen.lengths.min()), points.longest, affixes)


def _usual_affixes(points: StringPoints) -> tuple[int, int]:
    """For how many characters from each end most pairs in a sample agree."""
    starts, lengths = points.array[sample_rows(len(points), min(len(points), _SAMPLE))].T[..., None]
    steps = np.arange(min(lengths.max(), _LONGEST_AFFIX) + 1)

    def agreeing(positions: Ints) -> int:
        codes = points.characters.take(starts + positions, mode="clip")
        agree = (codes == np.roll(codes, 1, axis=0)) & (steps < lengths)
        return int(np.argmin(np.append(agree.mean(axis=0) > 0.5, False)))

    return agreeing(steps), agreeing(lengths - 1 - steps)


def _room(longest: int) -> Ints:
    """Room for what `_sketch_all` writes."""
    return np.zeros(longest + 2 * _MARGIN, np.int64)


@inline
def _sketch_all(string: String, before: int, sketches: Ints) -> None:
    """Write the sketch that starts at each position from `-before` on, at _MARGIN + position."""
    sketch = 0
    for at in range(string.size - 1, -1, -1):
        sketch = sketch << _BITS | code_at(string, at) & _FIELD
        sketches[unsigned(_MARGIN + at)] = sketch
    for at in range(before):
        sketch <<= _BITS
        sketches[unsigned(_MARGIN - 1 - at)] = sketch


@inline
def _fields(count: int) -> int:
    """The bits of a sketch's first characters."""
    return (1 << _BITS * int(minimum(count, _SKETCHED))) - 1


@inline
def _cut(length: int, affixes: tuple[int, int], piece: int, pieces: int) -> tuple[Any, Any, Any]:
    """The start and size of a piece, and the start of its sketch: at the farther end."""
    has_room = length >= affixes[0] + affixes[1] + pieces
    first, end = select(has_room, affixes[0], 0), length - select(has_room, affixes[1], 0)
    share = (end - first) * _RECIPROCALS[unsigned(pieces - 1)]  # a division takes far longer
    start, stop = first + (piece * share >> 20), minimum(first + ((piece + 1) * share >> 20), end)
    sketched = end - _SKETCHED if 2 * piece + 1 < pieces else minimum(first, length - _SKETCHED)
    return start, stop - start, maximum(sketched, 0)


@inline
def _bucket(sketches: Ints, start: int, size: int, first: int, length: int, buckets: int) -> Any:
    """The bucket of a piece, by its two ends and its string's length. It starts with `first`."""
    head = (sketches[unsigned(_MARGIN + start)] & ~_FIELD | first & _FIELD) & _fields(size)
    tail = sketches[unsigned(_MARGIN + start + maximum(size - _SKETCHED, 0))]
    key = (head * _ODD + (tail & _fields(_SKETCHED) if size > _SKETCHED else 0) + length) * _ODD
    return (key ^ key >> 32) * _ODD >> 32 & (buckets - 1)


@kernel
def _fill(
    strings: Strings,
    rows: Array,
    affixes: tuple[int, int],
    piece: int,
    all_offsets: Array,
    all_rows: Array,
    all_sketches: Ints,
    buckets: Array,
    sketches: Ints,
    scratch: Ints,
) -> None:
    """Make one piece's table, by a counting sort."""
    offsets = all_offsets[piece]
    for i in range(rows.size):
        string = string_at(strings.spans, strings.characters, i)
        _sketch_all(string, as_index(0), scratch)
        start, size, sketched = _cut(string.size, affixes, piece, len(all_offsets))
        first = scratch[unsigned(_MARGIN + start)]
        buckets[i] = _bucket(scratch, start, size, first, string.size, offsets.size - 1)
        sketches[i] = scratch[unsigned(_MARGIN + sketched)]
    for i in range(rows.size):
        offsets[unsigned(buckets[i])] += 1
    for bucket in range(1, offsets.size):
        offsets[bucket] += offsets[bucket - 1]
    for i in range(rows.size - 1, -1, -1):
        offsets[unsigned(buckets[i])] -= 1
        at = unsigned(_LANES + offsets[unsigned(buckets[i])])
        all_rows[piece, at], all_sketches[piece, at] = rows[i], sketches[i]


class _Scratch(NamedTuple):
    sketches: Ints  # of the query
    probes: Ints  # rows of: piece, first entry, end, length, start of the sketch
    runs: Ints  # rows of: the first of _LANES entries, a bit for each that is left, and the piece
    candidates: Array
    seen: Ints  # a bit for each row, set while it is among the candidates


def probe_call(
    alignment: Alignment, table: Pieces, points: StringPoints, queries: StringPoints
) -> Callable[..., None]:
    """The kernel `probe`, with the arguments up to `space` filled in."""
    most = points.count // 32 + 64  # candidates; more take longer than the scan
    scratch = _Scratch(
        _room(queries.longest),
        np.empty((4 * len(table.rows) ** 3 + 1, 5), np.int64),
        np.empty((most, 3), np.int64),
        np.empty(most, np.int32),
        np.zeros(points.count // 64 + 1, np.int64),
    )
    return partial(_probe_kernel(alignment), table, scratch, points.array, queries.array)


@inline
def _prefetch_run(table: Pieces, piece: int, first: int) -> None:
    for at in (first, first + _LANES - 1):
        prefetch(table.rows, (piece, at))
        prefetch(table.sketches, (piece, at))
    prefetch(table.sketches, (piece, first + _LANES // 2))


@inline
def _list_probes(
    table: Pieces, scratch: _Scratch, length: int, edits: int, substitutes: bool, swaps: bool
) -> int:
    """List the buckets that hold every string within so many edits, and return their number.

    Some piece i is whole, with at most i edits before it and `edits` − i after it. Its first
    character may have been swapped with the one before.
    """
    sketches, probes, count = scratch.sketches, scratch.probes, 0
    pieces, buckets = len(table.offsets), table.offsets.shape[1] - 1
    shortest, longest = (
        maximum(length - edits, table.shortest),
        minimum(length + edits, table.longest),
    )
    for own_length in range(shortest, longest + 1):
        gap = length - own_length
        most = edits if substitutes else edits - ((edits - gap) & 1)
        for piece in range(most + 1):
            start, size, sketched = _cut(own_length, table.affixes, piece, pieces)
            lowest = maximum(maximum(-piece, gap - most + piece), -start)
            highest = minimum(minimum(piece, gap + most - piece), length - size - start)
            for at in range(start + lowest, start + highest + 1):
                for back in range(2 if swaps and abs(at - start) < piece else 1):
                    first = sketches[unsigned(_MARGIN + at - back)]
                    bucket = _bucket(sketches, at, size, first, own_length, buckets)
                    offsets, probe = table.offsets[unsigned(piece)], probes[unsigned(count)]
                    probe[0], probe[3], probe[4] = piece, own_length, sketched
                    probe[1], probe[2] = offsets[unsigned(bucket)], offsets[unsigned(bucket + 1)]
                    _prefetch_run(table, piece, probe[2])
                    count += probe[1] < probe[2]
    return count


@inline
def _unlike(sketches: Lanes, scratch: _Scratch, position: int) -> Lanes:
    """The high bit of each field is set where that differs from the query's from `position` on."""
    differences = sketches ^ scratch.sketches[unsigned(_MARGIN + position)]
    return ((differences & _LOW_BITS) + _LOW_BITS) | differences


@inline
def _sift(
    table: Pieces,
    scratch: _Scratch,
    probes: int,
    length: int,
    edits: int,
    after: int,
    substitutes: bool,
    swaps: bool,
) -> int:
    """List the runs of entries after the row `after` that their sketches leave, or return -1.

    A string's character that no edit touches has its like in the query, on a diagonal between those
    of the two ends. Each step beyond them takes an edit that could have touched another.
    """
    count, runs = 0, scratch.runs
    for number in range(probes):
        probe = scratch.probes[unsigned(number)]
        piece, first, end, own_length, sketched = probe[0], probe[1], probe[2], probe[3], probe[4]
        gap = length - own_length
        touched = edits - maximum(gap, 0) if substitutes else (edits - gap) >> 1
        lowest, highest = sketched + minimum(gap, 0), sketched + maximum(gap, 0)
        while end > first:
            sketches = load(table.sketches, (piece, end), _LANES)  # the entries before `end`
            unmatched = _unlike(sketches, scratch, lowest) & _unlike(sketches, scratch, highest)
            unmatched &= _HIGH_BITS & _fields(own_length)
            for position in range(lowest + 1, highest):
                rolled()
                unmatched &= _unlike(sketches, scratch, position)
            close = bits(popcount(unmatched) <= touched)
            for step in range(1, (edits + swaps - abs(gap)) // 2 + 1):
                rolled()
                unmatched &= _unlike(sketches, scratch, lowest - step)
                unmatched &= _unlike(sketches, scratch, highest + step)
                close |= bits(popcount(unmatched) <= touched - step * substitutes)
            later = bits(load(table.rows, (piece, end), _LANES) > after)
            later &= -1 << maximum(_LANES - (end - first), 0)
            run = runs[unsigned(count)]
            run[0], run[1], run[2] = end, close & later, piece
            count += close & later != 0
            if count == len(runs):
                return -1
            end = select(later & 1 != 0, end - _LANES, first)
    return count


@inline
def _gather(table: Pieces, scratch: _Scratch, runs: int, points: Ints) -> int:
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
    if shorter > _LANES:
        return -1.0
    a_end, b_end, within = a.start + a.size, b.start + b.size, (1 << shorter) - 1
    heads = load(a.characters, a.start, _LANES) != load(b.characters, b.start, _LANES)
    tails = load(a.characters, a_end - shorter, _LANES) != load(
        b.characters, b_end - shorter, _LANES
    )
    # So many characters lie between the common prefix and the common suffix.
    middle = 64 - leading_zeros(bits(tails) & within) - trailing_zeros(bits(heads) | ~within)
    if middle <= 0:
        return float(gap)
    return (1.0 if substitutes else 2.0) if middle == 1 and not gap else -1.0


@cache
def _probe_kernel(alignment: Alignment) -> Callable[..., None]:
    measure = measure_up_to_limit(alignment)
    substitutes, swaps = alignment.substitutes, alignment.swaps

    def probe(
        table: Pieces,
        scratch: _Scratch,
        points: Ints,
        queries: Ints,
        space: Workspace,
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
            _sketch_all(string, pieces, scratch.sketches)
            after = last_unwanted(collector, query)
            probes = _list_probes(table, scratch, string.size, edits, substitutes, swaps)
            runs = _sift(table, scratch, probes, string.size, edits, after, substitutes, swaps)
            rows = scratch.candidates[: _gather(table, scratch, runs, points)]
            for row in rows:
                scratch.seen[unsigned(row >> 6)] = 0
                prefetch(space.characters, points[unsigned(row), 0])
            if runs < 0 or rows.size == scratch.candidates.size:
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

    return kernel(probe)
