"""The exact distance between a query, as the pattern, and a point, as the text."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, minimum, popcount, splat, store, trailing_zeros, unsigned
from nearfit.neighbours.metrics.base import Measure
from nearfit.neighbours.metrics.text.alignments import (
    JARO,
    LONGEST_PREFIX,
    Alignment,
    Patterns,
    aligner,
    jaro_winkler,
    strip_aligner,
)
from nearfit.neighbours.points.strings import String, StringPoints, code_at, string_at

_WIDTH = 64
_SLOTS = 256  # of the hash table of a strip's characters
_STRIP = 2 * _SLOTS


class MeasureSpace(NamedTuple):
    """The `constants` of a measure. They serve one thread."""

    query_characters: Array
    characters: Array
    option: float
    table: Ints
    """By slot, a character plus 1; then by slot, its bits; and at _STRIP, which strip is held."""
    carries: Array
    unmatched: Ints  # by strip


def make_space(points: StringPoints, queries: StringPoints, option: float) -> MeasureSpace:
    scratch = np.empty(points.longest, np.uint8), np.empty(queries.longest // _WIDTH + 1, np.int64)
    table = np.zeros(_STRIP + 1, np.int64)
    return MeasureSpace(queries.characters, points.characters, option, table, *scratch)


@inline
def _slot(table: Ints, character: int) -> Any:
    """Where a character is, or else a free slot."""
    slot = unsigned(character & (_SLOTS - 1))
    while minimum(table[slot] ^ (character + 1), table[slot]):  # one branch, seldom taken
        slot = unsigned((np.int64(slot) + 1) & (_SLOTS - 1))
    return slot


@inline
def _strip(held: tuple[String, Ints], row: int) -> tuple[String, Ints]:
    """Fill in the table for a strip, unless the last pair had the same one."""
    pattern, table = held
    count = minimum(pattern.size - row, _WIDTH)
    identity = (pattern.start + row) * 2 * _WIDTH + count
    if table[_STRIP] != identity:
        for at in range(0, _STRIP, 32):
            store(table, at, splat(0, 32))
        for bit in range(count):
            character = code_at(pattern, row + bit)
            slot = _slot(table, character)
            table[slot] = character + 1
            table[slot + unsigned(_SLOTS)] |= 1 << bit
        table[_STRIP] = identity
    return held


@inline
def _matches(held: tuple[String, Ints], character: int) -> Lanes:
    table = held[1]
    return splat(table[_slot(table, character) + unsigned(_SLOTS)], 1)


_QUERY = Patterns(np.int64, 1, _strip, _matches)


@cache
def measure_up_to_limit(alignment: Alignment) -> Measure:
    """The distance if it is within the limit, and otherwise any value beyond the limit."""
    return _jaro_measure() if alignment is JARO else _edit_measure(alignment)


@cache
def measure_in_full(alignment: Alignment) -> Measure:
    """The distance whatever the limit, since a tree prunes by distances beyond it too."""
    up_to_limit = measure_up_to_limit(alignment)

    @inline
    def measure(
        queries: Ints, query: int, points: Ints, row: int, limit: float, space: MeasureSpace
    ) -> float:
        return up_to_limit(queries, query, points, row, np.inf, space)

    return measure


def _edit_measure(alignment: Alignment) -> Measure:
    align, reach, least = aligner(alignment, _QUERY), alignment.reach, alignment.least

    @inline
    def measure(
        queries: Ints, query: int, points: Ints, row: int, limit: float, space: MeasureSpace
    ) -> Any:
        pattern = string_at(queries, space.query_characters, query)
        text = string_at(points, space.characters, row)
        a, b, held = pattern.size, text.size, (pattern, space.table)
        score = align(held, splat(a, 1), a, text, reach(limit, a, b, space.option), space.carries)
        return least(float(score[0]), float(a), float(b), 0.0, space.option)

    return measure


def _jaro_measure() -> Measure:
    align_strip, reach = strip_aligner(JARO, _QUERY), JARO.reach

    @inline
    def measure(
        queries: Ints, query: int, points: Ints, row: int, limit: float, space: MeasureSpace
    ) -> Any:
        pattern = string_at(queries, space.query_characters, query)
        text = string_at(points, space.characters, row)
        a, b, matches = pattern.size, text.size, 0
        held, window = (pattern, space.table), reach(limit, a, b, 0.0)
        for first in range(0, a, _WIDTH):
            unmatched = align_strip(held, first, text, window, space.carries, np.bool_(True))[0]
            space.unmatched[unsigned(first // _WIDTH)] = unmatched
            matches += popcount(~unmatched)
        transpositions = _out_of_order(pattern, text, space) // 2
        prefix, most = 0, minimum(minimum(a, b), LONGEST_PREFIX)
        while prefix < most and code_at(pattern, prefix) == code_at(text, prefix):
            prefix += 1
        return jaro_winkler(
            float(matches), float(transpositions), float(a), float(b), float(prefix), space.option
        )

    return measure


@inline
def _out_of_order(pattern: String, text: String, space: MeasureSpace) -> int:
    """In how many places the matched characters of the two strings differ."""
    count = column = 0
    for first in range(0, pattern.size, _WIDTH):
        matched = ~space.unmatched[unsigned(first // _WIDTH)]
        while matched:
            while not space.carries[unsigned(column)]:
                column += 1
            count += code_at(pattern, first + trailing_zeros(matched)) != code_at(text, column)
            matched &= matched - 1
            column += 1
    return count
