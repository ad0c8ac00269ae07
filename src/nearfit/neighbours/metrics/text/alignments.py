"""Aligning two strings a word of bits at a time: the recurrence of each distance, and its driver.

One string is the pattern, with a bit for each character, and the other is the text, which is read a
character at a time. A pattern longer than a word is taken in strips. Every word is a vector, so the
same code measures one pair in one lane, or bounds many pairs in many.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    Lanes,
    as_index,
    convert,
    load,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    store,
)
from nearfit.neighbours.points.strings import String, code_at

LONGEST_PREFIX = 4
"""The most characters of a common prefix that Winkler's measure rewards."""


class Alignment(NamedTuple):
    """The compiled parts of one distance. `a` and `b` are lengths, and `option` is its option."""

    start: Callable[..., Any]
    """`start(zero)`: the state of a strip before any text."""
    step: Callable[..., Any]
    """`step(state, matches, carry, top, column, reach)`: the next state, and the carry out.

    `matches` marks the pattern's characters that equal the text's, and bit `top` is a word's last.
    `column` counts from the strip's first row. The carry into the first strip is 0.
    """
    kept: Callable[..., Lanes]
    """`kept(state, valid)`: a strip's share of the score, which is at most 2 min(a, b) in all."""
    reach: Callable[..., int]
    """`reach(limit, a, b, option)`: how far apart the positions of aligned characters can be."""
    least: Callable[..., Lanes]
    """`least(score, a, b, prefix, option)`: the least distance of strings with at most that score
    and common prefix. For a count of edits it is the exact distance."""
    substitutes: bool = False  # whether replacing a character is one edit
    swaps: bool = False  # whether exchanging two neighbours is


@inline
def _start_edits(zero: Lanes) -> tuple[Lanes, ...]:
    return ~zero, zero, zero, zero


def _edit_step(swaps: bool) -> Callable[..., Any]:
    """Myers's recurrence in Hyyrö's form. Bits mark where the table of distances rises or falls.

    A carry's bits are about the row above: 1 if it does not rise, 2 if it falls, 4 if it can swap.
    """

    @inline
    def step(state: Any, matches: Lanes, carry: Lanes, top: int, column: int, reach: int) -> Any:
        rises_down, falls_down, was_level, matched = state
        free = matches | (carry >> 1) & 1
        level = (((free & rises_down) + rises_down) ^ rises_down) | free | falls_down
        swappable, carry_out = ~was_level & matches, carry & 0
        if swaps:
            level |= (swappable << 1 | carry >> 2) & matched
            carry_out = (swappable >> top) << 2
        rises, falls = falls_down | ~(level | rises_down), level & rises_down
        carry_out |= ~rises >> top | (falls >> top) << 1
        rises, falls = rises << 1 | ~carry & 1, falls << 1 | (carry >> 1) & 1
        return (falls | ~(level | rises), rises & level, level, matches), carry_out

    return step


@inline
def _kept_by_edits(state: Any, valid: Lanes) -> Lanes:
    return popcount(~state[0] & valid) + popcount(state[1] & valid)


@inline
def _edit_reach(limit: float, a: int, b: int, normalized: float) -> int:
    """Two more than the edits allowed: one for rounding, and one for the far end of a swap."""
    return int(minimum(limit * (a + b + 1 if normalized else 1), float(a + b))) + 2


@inline
def _edits(score: Lanes, a: Lanes, b: Lanes, prefix: Lanes, normalized: float) -> Lanes:
    edits = a + b - score
    return edits / maximum(maximum(a, b), 1.0) if normalized else edits


@inline
def _start_unmatched(zero: Lanes) -> Lanes:
    return ~zero


@inline
def _subsequence_step(
    unmatched: Lanes, matches: Lanes, carry: Lanes, top: int, column: int, reach: int
) -> Any:
    """A bit is cleared in each row at which the longest common subsequence grows."""
    usable = unmatched & matches
    total = unmatched + usable + carry
    return total | unmatched & ~matches, (usable | unmatched & ~total) >> top


@inline
def _kept_by_matches(unmatched: Lanes, valid: Lanes) -> Lanes:
    return popcount(~unmatched & valid) << 1


@inline
def _indels(score: Lanes, a: Lanes, b: Lanes, prefix: Lanes, normalized: float) -> Lanes:
    edits = a + b - score
    return edits / maximum(a + b, 1.0) if normalized else edits


@inline
def _jaro_step(
    unmatched: Lanes, matches: Lanes, is_taken: Lanes, top: int, column: int, reach: int
) -> Any:
    """The text's character takes the first free match within reach, unless a strip before did."""
    window = (-1 << maximum(column - reach, 0)) & ((2 << minimum(column + reach, top)) - 1)
    usable = unmatched & matches & window & (is_taken - 1)
    return unmatched ^ (usable & ~(usable - 1)), select(usable != 0, 1, is_taken)


@inline
def _jaro_reach(limit: float, a: int, b: int, prefix_weight: float) -> int:
    return int(maximum(maximum(a, b) // 2 - 1, 0))


@inline
def jaro_winkler(
    matches: Lanes, transpositions: Lanes, a: Lanes, b: Lanes, prefix: Lanes, prefix_weight: float
) -> Lanes:
    """The distance, from counts that are given as floats.

    Jaro's distance is ((a − m) / a + (b − m) / b + t / m) / 3. Over a common denominator it is
    rounded only once, and whether it is below 3 / 10 is decided on whole numbers.
    """
    unmatched, area = (a - matches) * b + (b - matches) * a, a * b
    jaro = (unmatched * matches + transpositions * area) / (area * (3.0 * matches))
    is_close = unmatched * (10.0 * matches) < area * (9.0 * matches - 10.0 * transpositions)
    distance = select(is_close, jaro * maximum(1.0 - prefix * prefix_weight, 0.0), jaro)
    return select(matches > 0.0, distance, minimum(a + b, 1.0))


@inline
def _least_jaro_winkler(
    score: Lanes, a: Lanes, b: Lanes, prefix: Lanes, prefix_weight: float
) -> Lanes:
    """The distance if no matches are out of order."""
    return jaro_winkler(0.5 * score, 0.0, a, b, prefix, prefix_weight)


LEVENSHTEIN = Alignment(
    _start_edits, _edit_step(False), _kept_by_edits, _edit_reach, _edits, substitutes=True
)
OPTIMAL_STRING = LEVENSHTEIN._replace(step=_edit_step(True), swaps=True)
INDEL = Alignment(_start_unmatched, _subsequence_step, _kept_by_matches, _edit_reach, _indels)
JARO = Alignment(_start_unmatched, _jaro_step, _kept_by_matches, _jaro_reach, _least_jaro_winkler)


class Patterns(NamedTuple):
    """How patterns are held, one to a lane."""

    word: Any  # a signed integer type of NumPy
    lanes: int
    strip: Callable[..., Any]
    """`strip(patterns, row)`: the word of characters that starts at that row."""
    matches: Callable[..., Lanes]
    """`matches(strip, character)`: a bit for each of those that may be this character."""


@cache
def strip_aligner(alignment: Alignment, patterns: Patterns) -> Callable[..., Any]:
    """`align_strip(patterns, row, text, reach, carries, carries_on)`: the state after the text.

    Only columns within `reach` of the strip's rows are read. `carries` has a byte for each lane and
    character of the text, which is written if `carries_on`.
    """
    start, step, (word, lanes, strip_at, matches) = alignment.start, alignment.step, patterns
    width = np.iinfo(word).bits

    @inline
    def align_strip(
        held: Any, row: int, text: String, reach: int, carries: Array, carries_on: bool
    ) -> Any:
        strip, zero = strip_at(held, row), splat(word(0), lanes)
        state, carried = start(zero), row + reach if row else 0
        for column in range(maximum(row - reach, 0), minimum(row + width + reach, text.size)):
            carry = zero
            if carries_on and column < carried:
                carry = convert(load(carries, column * lanes, lanes), word)
            found = matches(strip, code_at(text, column))
            state, carry = step(state, found, carry, width - 1, column - row, reach)
            if carries_on:
                store(carries, column * lanes, convert(carry, np.uint8))
        return state

    return align_strip


@cache
def aligner(alignment: Alignment, patterns: Patterns) -> Callable[..., Lanes]:
    """`align(patterns, lengths, longest, text, reach, carries)`: the score of each lane."""
    align_strip, kept = strip_aligner(alignment, patterns), alignment.kept
    width = np.iinfo(patterns.word).bits

    @inline
    def first_bits(count: Lanes) -> Lanes:
        return select(count >= width, -1, (1 << minimum(maximum(count, 0), width - 1)) - 1)

    @inline
    def align(
        held: Any, lengths: Lanes, longest: int, text: String, reach: int, carries: Array
    ) -> Lanes:
        if longest <= width:  # apart, so that it is compiled without carries
            state = align_strip(held, as_index(0), text, reach, carries, np.bool_(False))
            return kept(state, first_bits(lengths))
        score = lengths & 0
        for row in range(0, longest, width):
            state = align_strip(held, row, text, reach, carries, np.bool_(True))
            score += kept(state, first_bits(lengths - row))
        return score

    return align
