"""The vector scan: a query is aligned with a block of strings at once, one in each lane.

Strings are sorted by length, and only the lowest bits of their characters are kept, each bit in a
plane of its own. Characters that agree in those count as equal, so the result is a lower bound.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints, aligned_zeros, offsets_of, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    Lanes,
    as_index,
    bits,
    load,
    maximum,
    minimum,
    popcount,
    splat,
    trailing_zeros,
    unsigned,
    widen,
)
from nearfit.neighbours.collector.result_set import Collector, begin, finish, offer, worst
from nearfit.neighbours.methods.sorting import by_part, first_above
from nearfit.neighbours.methods.strings.order import could_be_kept, last_unwanted
from nearfit.neighbours.metrics.text.alignments import LONGEST_PREFIX, Alignment, Patterns, aligner
from nearfit.neighbours.metrics.text.measures import MeasureSpace, measure_up_to_limit
from nearfit.neighbours.points.rows import sample_rows
from nearfit.neighbours.points.strings import String, StringPoints, Strings, code_at, string_at

BLOCK = 32
"""The strings in a block."""

WIDTH = 32  # the characters in a strip, which is one word
PLANES = 5  # or twice as many for a large alphabet
_SAMPLE = 1024  # characters
# For each value of the kept bits, and each plane: all ones if that bit is clear.
_FLIPS = np.array([[(c >> bit & 1) - 1 for bit in range(8)] for c in range(1 << PLANES)], np.int32)


class Planes(NamedTuple):
    """Strings in order of part, length and row. Each part's last block is padded with row -1."""

    rows: Array
    lengths: Array
    starts: Ints  # by block: its first strip
    words: Array  # by strip, plane and lane
    first_blocks: Ints  # by part

    @classmethod
    def of(
        cls, points: StringPoints, rows: Array, offsets: Ints | None, plane_count: int = 0
    ) -> "Planes":
        """The planes of these rows, which are one part unless there are `offsets` of several."""
        sizes = np.diff([0, len(rows)] if offsets is None else offsets)
        narrow = points.lengths[rows].astype(np.min_scalar_type(points.longest))
        order = np.argsort(narrow, kind="stable")  # which is by radix for narrow integers
        if offsets is not None:
            order = order[by_part(np.repeat(np.arange(len(sizes)), sizes)[order], len(sizes))[0]]
        # The last string of each part is repeated to fill its block.
        copies, ends = np.ones(len(rows), np.int64), np.cumsum(sizes)[sizes > 0]
        copies[ends - 1] += -sizes[sizes > 0] % BLOCK
        filled = np.repeat(rows[order], copies)
        lengths = points.lengths[filled].astype(np.int32)
        starts = offsets_of(np.maximum(-(-lengths[BLOCK - 1 :: BLOCK] // WIDTH), 1))
        plane_count = plane_count or _planes_for(points.characters)
        words = aligned_zeros((starts[-1], plane_count, BLOCK), np.int32)
        _fill(points.strings, filled, starts, words)
        filled[1:][filled[1:] == filled[:-1]] = -1
        first_blocks = offsets_of(-(-sizes // BLOCK))
        return cls(*map(read_only, (filled, lengths, starts, words, first_blocks)))


def _planes_for(characters: Array) -> int:
    """More planes if most of the matches that a few give would be false."""
    sample = characters[sample_rows(len(characters), min(len(characters), _SAMPLE))]
    sample = sample[sample > 0]
    true, seeming = (
        (np.unique(each, return_counts=True)[1] ** 2).sum()
        for each in (sample, sample % len(_FLIPS))
    )
    return 2 * PLANES if seeming > 2 * true else PLANES


@kernel
def _fill(strings: Strings, rows: Array, starts: Ints, words: Array) -> None:
    """Bits beyond the end of a string are those of whatever follows it."""
    for at in range(rows.size):
        start, length = strings.spans[rows[at], 0], strings.spans[rows[at], 1]
        for strip in range((length + WIDTH - 1) // WIDTH):
            characters = load(strings.characters, start + strip * WIDTH, WIDTH)
            for plane in range(words.shape[1]):
                word = bits(characters & (1 << plane) != 0)
                words[starts[at // BLOCK] + strip, plane, at % BLOCK] = word


@inline
def _five_planes(block: tuple[Array, int], row: int, first: int) -> tuple[Lanes, ...]:
    words, strip = block[0], block[1] + row // WIDTH
    return (
        load(words, (strip, first, 0), BLOCK),
        load(words, (strip, first + 1, 0), BLOCK),
        load(words, (strip, first + 2, 0), BLOCK),
        load(words, (strip, first + 3, 0), BLOCK),
        load(words, (strip, first + 4, 0), BLOCK),
    )


@inline
def _five_bits_match(planes: tuple[Lanes, ...], character: int) -> Lanes:
    flips = _FLIPS[unsigned(character & (len(_FLIPS) - 1))]
    low = (planes[0] ^ flips[0]) & (planes[1] ^ flips[1]) & (planes[2] ^ flips[2])
    return low & (planes[3] ^ flips[3]) & (planes[4] ^ flips[4])


@cache
def block_patterns(planes: int) -> Patterns:
    second = planes - PLANES  # with five planes, the compiler drops the repeat

    @inline
    def strip(block: tuple[Array, int], row: int) -> Any:
        return _five_planes(block, row, as_index(0)), _five_planes(block, row, as_index(second))

    @inline
    def matches(held: Any, character: int) -> Lanes:
        return _five_bits_match(held[0], character) & _five_bits_match(held[1], character >> second)

    return Patterns(np.int32, BLOCK, strip, matches)


@cache
def prefix_counter(plane_count: int) -> Callable[..., Lanes]:
    """How many first characters each string of a block may share with a text, up to Winkler's."""
    strip_at, matches = block_patterns(plane_count).strip, block_patterns(plane_count).matches

    @inline
    def common_prefix(block: tuple[Array, int], text: String) -> Lanes:
        strip, same = strip_at(block, as_index(0)), splat(np.int32(0), BLOCK)
        for at in range(minimum(text.size, LONGEST_PREFIX)):
            same |= matches(strip, code_at(text, at)) & (1 << at)
        return popcount(same & ~(same + 1))

    return common_prefix


@cache
def scan_kernel(alignment: Alignment, plane_count: int) -> Callable[..., None]:
    blocks = block_patterns(plane_count)
    align, measure = aligner(alignment, blocks), measure_up_to_limit(alignment)
    reach, least, common_prefix = alignment.reach, alignment.least, prefix_counter(plane_count)

    @inline
    def least_by_length(lengths: Array, block: int, length: int, option: float) -> Any:
        if not 0 <= block * BLOCK < lengths.size:
            return np.nan  # which is within no limit
        first = block * BLOCK
        nearest = minimum(maximum(length, lengths[first]), lengths[first + BLOCK - 1])
        score = 2.0 * minimum(length, nearest)
        return least(score, float(length), float(nearest), float(LONGEST_PREFIX), option)

    @kernel
    def scan(
        planes: Planes,
        points: Ints,
        queries: Ints,
        space: MeasureSpace,
        query_indices: Ints,
        collector: Collector,
        pending: Array,
        carries: Array,
    ) -> None:
        """Take the blocks outward from each query's own length, until lengths rule out the rest."""
        option, parts = space.option, collector.constraints.parts
        for i in range(query_indices.size):
            if not pending[i]:
                continue
            begin(collector, 0, query_indices[i], np.inf)
            text = string_at(queries, space.query_characters, i)
            after = last_unwanted(collector, query_indices[i])
            part = parts[query_indices[i]] if parts.size else 0
            base = planes.first_blocks[part]
            own = planes.lengths[base * BLOCK : planes.first_blocks[part + 1] * BLOCK]
            above = first_above(own, as_index(0), own.size, text.size - 1) // BLOCK
            below = above - 1
            least_below = least_by_length(own, below, text.size, option)
            least_above = least_by_length(own, above, text.size, option)
            while least_below <= worst(collector, 0) or least_above <= worst(collector, 0):
                if least_below < least_above or not least_above <= worst(collector, 0):
                    block, below = base + below, below - 1
                    least_below = least_by_length(own, below, text.size, option)
                else:
                    block, above = base + above, above + 1
                    least_above = least_by_length(own, above, text.size, option)
                held, first = (planes.words, planes.starts[block]), block * BLOCK
                rows = load(planes.rows, first, BLOCK)
                wanted = bits(rows > after)
                if not wanted:
                    continue
                lengths = load(planes.lengths, first, BLOCK)
                longest = as_index(planes.lengths[first + BLOCK - 1])
                band = reach(worst(collector, 0), text.size, longest, option)
                score = widen(align(held, lengths, longest, text, band, carries))
                prefix = widen(common_prefix(held, text))
                bounds = least(score, float(text.size), widen(lengths), prefix, option)
                close = wanted & could_be_kept(collector, bounds, rows)
                while close:
                    row = as_index(planes.rows[first + trailing_zeros(close)])
                    distance = measure(queries, i, points, row, worst(collector, 0), space)
                    offer(collector, 0, query_indices[i], distance, row)
                    close &= (close - 1) & could_be_kept(collector, bounds, rows)
            finish(collector, 0, query_indices[i])

    return scan
