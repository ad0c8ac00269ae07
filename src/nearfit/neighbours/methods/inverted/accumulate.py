"""Estimating a query's cosine with each row of a block, by walking the lists of its terms."""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    minimum,
    never_inline,
    prefetch,
    primitive,
    reinterpret,
    rint,
    sqrt,
    unsigned,
)
from nearfit.neighbours.methods.inverted.postings import (
    END,
    UNIT,
    Postings,
    bit_of,
    coordinate,
    is_frequent,
)
from nearfit.neighbours.points.sparse import Entries
from nearfit.neighbours.points.vocabulary import ABSENT, Vocabulary, sort_span, term_of

BLOCK = 1 << 15
"""The rows whose sums stay in the second-level cache."""
MOST_TERMS = 1 << 24
"""With more, rounded weights could add up to over twice ONE."""
ONE = UNIT * UNIT

# Each pass over a block has its own range of 32-bit sums, above those of the passes before it.
# So a sum that is left over shows as too small, and none needs clearing until the ranges run out.
_RANGE, _LOWEST = 4 * ONE, -(2**31)
_LEAST_WALKED = 0.3  # a cosine: below it, too many rows become candidates by chance


class Walk(NamedTuple):
    """One thread's scratch space. The query's terms stand with the best to skip first."""

    order: Ints
    cursors: Ints  # by term: the next posting
    ends: Ints
    factors: Ints  # the query's weights
    shares: Floats  # their sizes before rounding, where 1 is the whole length
    bits: Ints  # 0 for a term that is too rare to skip
    sums: Array  # by row of the block
    is_listed: Array
    candidates: Array  # rows of the block
    zero: Ints  # one number: what a sum of 0 is in this pass


def make_walk(most_terms: int, rows: int) -> Walk:
    order, cursors, ends, factors, bits = np.empty((5, most_terms), np.int64)
    size = min(rows, BLOCK)
    block = np.empty(size, np.int32), np.zeros(size, bool), np.empty(size, np.int32)
    return Walk(order, cursors, ends, factors, np.empty(most_terms), bits, *block, np.array([END]))


@kernel
def start_walk(
    walk: Walk,
    vocabulary: Vocabulary,
    postings: Postings,
    entries: Entries,
    start: int,
    stop: int,
    power: int,
    size: float,
) -> int:
    """Take up those of a query's entries that some row has, and return their number."""
    never_inline()
    terms = 0
    for at in range(start, stop):
        term = term_of(vocabulary, entries.columns[at])
        if term != ABSENT:
            mass = coordinate(entries.values[at], power, size) ** 2
            price = np.float32(mass / (postings.starts[term + 1] - postings.starts[term]))
            walk.order[terms] = np.int64(reinterpret(price, np.int32)) << 32 | at - start
            terms += 1
    sort_span(walk.order, 0, terms)
    for i in range(terms):
        at = start + (walk.order[i] & 0xFFFFFFFF)
        term = term_of(vocabulary, entries.columns[at])
        weight = coordinate(entries.values[at], power, size)
        walk.cursors[i], walk.ends[i] = postings.starts[term], postings.starts[term + 1] - 1
        walk.factors[i], walk.shares[i] = rint(UNIT * weight), abs(weight)
        having = walk.ends[i] - walk.cursors[i]
        walk.bits[i] = bit_of(term) * is_frequent(having, len(postings.signatures))
        prefetch(postings.ranks, walk.cursors[i])
        prefetch(postings.weights, walk.cursors[i])
    return terms


@inline
def rounding(terms: int) -> Any:
    """How far an estimate may fall short of the cosine that the metric's formula implies."""
    half = sqrt(float(terms)) / (2 * UNIT)
    return half * (2 + half) + 2.0**-20


@primitive
def _either(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """`select` of integers, marked as unpredictable. In a loop, LLVM would make that a branch."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit


@inline
def first_above(values: Array, low: int, high: int, bound: Any) -> int:
    """The first place from `low` to `high` at which rising values exceed `bound`."""
    while low < high:
        middle = (low + high) >> 1
        is_above = values[unsigned(middle)] > bound
        low, high = _either(is_above, low, middle + 1), _either(is_above, middle, high)
    return low


@kernel
def accumulate(
    walk: Walk, terms: int, postings: Postings, first: int, stop: int, needed: float
) -> tuple[int, int, int]:
    """List the rows of a block that share a term with the query and may reach a cosine.

    Returns their number, how many of the terms were skipped, and the next rank that may matter.
    """
    never_inline()
    skipped, mass, spare = 0, 0.0, needed - _LEAST_WALKED
    while skipped < terms and walk.bits[skipped] and sqrt(mass + walk.shares[skipped] ** 2) < spare:
        mass += walk.shares[skipped] ** 2
        skipped += 1
    zero, ranks, weights = _next_zero(walk), postings.ranks, postings.weights
    enough = zero + int(ONE * max(needed - sqrt(mass), -2.0)) - 1
    found, upcoming = 0, stop if skipped else END
    for i in range(skipped, terms):
        at, end, factor = walk.cursors[i], walk.ends[i], walk.factors[i]
        if ranks[unsigned(at)] < first:
            at = first_above(ranks, at, end, first - 1)
        # Reading several rows before any store lets their sums be fetched at once.
        while ranks[unsigned(minimum(at + 3, end))] < stop:
            rows = (
                ranks[unsigned(at)] - first,
                ranks[unsigned(at + 1)] - first,
                ranks[unsigned(at + 2)] - first,
                ranks[unsigned(at + 3)] - first,
            )
            for j in range(4):
                found = _add(walk, rows[j], factor * weights[unsigned(at + j)], zero, enough, found)
            at += 4
        while ranks[unsigned(at)] < stop:
            row, product = ranks[unsigned(at)] - first, factor * weights[unsigned(at)]
            found = _add(walk, row, product, zero, enough, found)
            at += 1
        walk.cursors[i], upcoming = at, minimum(upcoming, ranks[unsigned(at)])
    return found, skipped, upcoming


@inline
def _add(walk: Walk, row: int, product: int, zero: int, enough: int, found: int) -> int:
    """Add to a row's sum, and list the row if that is enough. Returns how many are listed."""
    before = walk.sums[unsigned(row)]
    total = _either(before < zero - _RANGE // 2, zero, before) + product
    walk.sums[unsigned(row)] = total
    if total >= enough and not walk.is_listed[unsigned(row)]:
        walk.is_listed[unsigned(row)], walk.candidates[unsigned(found)] = True, row
        return found + 1
    return found


@inline
def _next_zero(walk: Walk) -> Any:
    walk.zero[0] += _RANGE
    if walk.zero[0] > END:
        walk.zero[0] = _LOWEST + _RANGE + _RANGE // 2
        for row in range(walk.sums.size):
            walk.sums[row] = _LOWEST
    return walk.zero[0]


@inline
def take_candidate(
    walk: Walk, i: int, skipped: int, postings: Postings, first: int
) -> tuple[int, float, float]:
    """A listed row's rank, its estimated cosine, and the most that skipped terms change that."""
    row = walk.candidates[unsigned(i)]
    walk.is_listed[unsigned(row)] = False
    signature, peak = (
        postings.signatures[unsigned(first + row), 0],
        postings.signatures[unsigned(first + row), 1],
    )
    shares = 0.0
    for term in range(skipped):
        shares += walk.shares[unsigned(term)] * (signature & walk.bits[unsigned(term)] != 0)
    return first + row, (walk.sums[unsigned(row)] - walk.zero[0]) / ONE, shares * peak / UNIT
