"""The index for few edits: cut a string into more pieces than there are edits, and one stays whole.

Each piece is a key in a hash table, which a query probes with its own substrings. Beside each
string's row lies a sketch of it, which rules out most of those that share nothing but the piece.
"""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import as_index, maximum, minimum, select, unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.points.rows import sample_rows
from nearfit.neighbours.points.strings import String, StringPoints, Strings, code_at, string_at

MOST_PIECES = 16

# A sketch is the lowest _BITS bits of each of _SKETCHED characters, the first lowest.
_BITS, _SKETCHED = 5, 12
_FIELD = (1 << _BITS) - 1
HIGH_BITS = sum(1 << (_BITS * at + _BITS - 1) for at in range(_SKETCHED))
LOW_BITS = (1 << _BITS * _SKETCHED) - 1 - HIGH_BITS
MARGIN = MOST_PIECES  # how far beyond the ends of a query its sketches can start
RUN = 16  # entries that are sifted at once
_RECIPROCALS = -(-(1 << 20) // np.arange(1, MOST_PIECES + 1))  # times 2²⁰, rounded up
_ODD = 0x9E3779B97F4A7C15 - (1 << 64)  # 2⁶⁴ over the golden ratio, as a signed word
_SAMPLE, _LONGEST_AFFIX = 64, 1000
_WORTH_THREADS = 10_000  # strings


class Pieces(NamedTuple):
    """A hash table for each piece. A bucket's entries are in order of row."""

    offsets: Array  # by piece and bucket
    rows: Array  # by piece and entry, after RUN that are unused
    sketches: Ints  # likewise
    shortest: int
    longest: int
    affixes: tuple[int, int]  # the lengths of the usual prefix and suffix, which no piece has

    @classmethod
    def of(cls, points: StringPoints, rows: Array, pieces: int, threads: int) -> "Pieces":
        count, chosen = len(rows), points if len(rows) == len(points) else points.take(rows)
        offsets = np.zeros((pieces, count + 1), np.int32)
        shape = pieces, RUN + count
        tables = offsets, np.zeros(shape, np.int32), np.zeros(shape, np.int64)
        affixes = _usual_affixes(chosen)

        def fill(piece: int, _: int) -> None:
            unsorted = np.empty(count, np.int32), np.empty(count, np.int64)
            scratch = sketch_room(points.longest)
            _fill(chosen.strings, rows, affixes, piece, tables, unsorted, scratch)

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


def sketch_room(longest: int) -> Ints:
    """Room for what `sketch_all` writes."""
    return np.zeros(longest + 2 * MARGIN, np.int64)


@inline
def sketch_all(string: String, before: int, sketches: Ints) -> None:
    """Write the sketch that starts at each position from `-before` on, at MARGIN + position."""
    sketch = 0
    for at in range(string.size - 1, -1, -1):
        sketch = sketch << _BITS | code_at(string, at) & _FIELD
        sketches[unsigned(MARGIN + at)] = sketch
    for at in range(before):
        sketch <<= _BITS
        sketches[unsigned(MARGIN - 1 - at)] = sketch


@inline
def fields(count: int) -> int:
    """The bits of a sketch's first characters."""
    return (1 << _BITS * int(minimum(count, _SKETCHED))) - 1


@inline
def cut(length: int, affixes: tuple[int, int], piece: int, pieces: int) -> tuple[Any, Any, Any]:
    """The start and size of a piece, and the start of its sketch: at the farther end."""
    has_room = length >= affixes[0] + affixes[1] + pieces
    first, end = select(has_room, affixes[0], 0), length - select(has_room, affixes[1], 0)
    share = (end - first) * _RECIPROCALS[unsigned(pieces - 1)]  # a division takes far longer
    start, stop = first + (piece * share >> 20), minimum(first + ((piece + 1) * share >> 20), end)
    sketched = end - _SKETCHED if 2 * piece + 1 < pieces else minimum(first, length - _SKETCHED)
    return start, stop - start, maximum(sketched, 0)


@inline
def bucket_of(sketches: Ints, start: int, size: int, first: int, length: int, buckets: int) -> Any:
    """The bucket of a piece, by its two ends and its string's length. It starts with `first`."""
    head = (sketches[unsigned(MARGIN + start)] & ~_FIELD | first & _FIELD) & fields(size)
    tail = sketches[unsigned(MARGIN + start + maximum(size - _SKETCHED, 0))]
    key = head + ((tail & fields(_SKETCHED) if size > _SKETCHED else 0) + length) * _ODD
    return (key * _ODD >> 32 & 0xFFFFFFFF) * buckets >> 32


@kernel
def _fill(
    strings: Strings,
    rows: Array,
    affixes: tuple[int, int],
    piece: int,
    tables: tuple[Array, Array, Ints],
    unsorted: tuple[Array, Ints],
    scratch: Ints,
) -> None:
    """Make one piece's table, by a counting sort."""
    (all_offsets, all_rows, all_sketches), (buckets, sketches) = tables, unsorted
    offsets = all_offsets[piece]
    for i in range(rows.size):
        string = string_at(strings.spans, strings.characters, i)
        sketch_all(string, as_index(0), scratch)
        start, size, sketched = cut(string.size, affixes, piece, len(all_offsets))
        first = scratch[unsigned(MARGIN + start)]
        buckets[i] = bucket_of(scratch, start, size, first, string.size, offsets.size - 1)
        sketches[i] = scratch[unsigned(MARGIN + sketched)]
    for i in range(rows.size):
        offsets[unsigned(buckets[i])] += 1
    for bucket in range(1, offsets.size):
        offsets[bucket] += offsets[bucket - 1]
    for i in range(rows.size - 1, -1, -1):
        offsets[unsigned(buckets[i])] -= 1
        at = unsigned(RUN + offsets[unsigned(buckets[i])])
        all_rows[piece, at], all_sketches[piece, at] = rows[i], sketches[i]
