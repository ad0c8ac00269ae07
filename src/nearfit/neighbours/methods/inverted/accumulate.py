"""Estimating a query's cosine with each row of a block, by walking the lists of its terms."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    bits,
    convert,
    load,
    minimum,
    never_inline,
    prefetch,
    reinterpret,
    rint,
    rolled,
    splat,
    sqrt,
    store,
    trailing_zeros,
    unsigned,
)
from nearfit.neighbours.methods.inverted.postings import (
    END,
    GROUP,
    UNIT,
    Postings,
    bit_of,
    coordinate,
    is_frequent,
)
from nearfit.neighbours.methods.sorting import first_above
from nearfit.neighbours.points.sparse import Entries, sort_span
from nearfit.neighbours.points.vocabulary import ABSENT, Vocabulary, term_of

BLOCK = 1 << 16
"""The most rows whose sums are held at once."""
MOST_TERMS = 1 << 24
"""With more in a query, the sums could overflow."""

Range = tuple[int, int]

_ONE = UNIT * UNIT  # the sum for a cosine of 1
_AHEAD = 128  # postings
_TILE = 2048  # rows, whose sums stay in the first-level cache
_LEAST_WALKED = 0.3  # of the cosine, for terms that are not skipped: many reach less by chance
_ROWS_A_POSTING = 24  # so many sums are swept in the time that it takes to revisit one


class Terms(NamedTuple):
    """A query's terms. Those with most postings for their weight come first, to be skipped."""

    keys: Ints  # for sorting them
    begun: Ints  # where the last pass began
    cursors: Ints  # the next posting
    ends: Ints  # of their lists
    lengths: Ints
    factors: Ints  # the query's weights
    bits: Ints  # in the rows' signatures; 0 for a term that is too rare to skip
    strips: Ints  # or ABSENT
    shares: Floats  # the sizes of the weights before rounding, where 1 is the whole length


class BlockSums(NamedTuple):
    """Sums by row, which are 0 between passes, and the candidates that the last pass found."""

    sums: Array
    is_listed: Array
    rows: Array
    totals: Array


def make_terms(most: int) -> Terms:
    return Terms._make([*np.empty((len(Terms._fields) - 1, most), np.int64), np.empty(most)])


def make_block(rows: int) -> BlockSums:
    size = min(rows, BLOCK) + GROUP
    sums, is_listed = aligned_zeros((size,), np.int32), np.zeros(size, bool)
    return BlockSums(sums, is_listed, np.empty(size, np.int32), np.empty(size, np.int32))


@kernel
def find_terms(
    terms: Terms,
    vocabulary: Vocabulary,
    postings: Postings,
    entries: Entries,
    start: int,
    stop: int,
    power: int,
    size: float,
) -> tuple[int, int, float]:
    """Fill `terms` with those of a query's entries whose columns some row has.

    Returns their number, that of their postings, and how far an estimate may be from the cosine
    that the metric implies.
    """
    never_inline()
    count, coarseness, walked = 0, 0, 0
    for at in range(start, stop):
        term = term_of(vocabulary, entries.columns[at])
        if term != ABSENT:
            mass = coordinate(entries.values[at], power, size) ** 2
            # A key is the term's squared weight for each posting, and then its place in the query.
            price = np.float32(mass / (postings.starts[term + 1] - postings.starts[term]))
            terms.keys[count] = np.int64(reinterpret(price, np.int32)) << 32 | at - start
            count += 1
    sort_span(terms.keys, 0, count)
    for i in range(count):
        at = start + (terms.keys[i] & 0xFFFFFFFF)
        term = term_of(vocabulary, entries.columns[at])
        first, end = postings.starts[term], postings.starts[term + 1] - 1
        weight = coordinate(entries.values[at], power, size)
        terms.cursors[i], terms.ends[i], terms.lengths[i] = first, end, end - first
        walked += end - first
        terms.factors[i], terms.shares[i] = rint(UNIT * weight), abs(weight)
        terms.bits[i] = bit_of(term) * is_frequent(end - first, len(postings.signatures))
        terms.strips[i] = postings.strip_of[term] if terms.bits[i] else ABSENT
        if terms.strips[i] != ABSENT:
            coarseness += abs(terms.factors[i]) * postings.steps[terms.strips[i]]
    half = sqrt(float(count)) / (2 * UNIT)
    return count, walked, half * (2 + half) + coarseness / (2 * _ONE) + 2.0**-20


@kernel
def accumulate(
    terms: Terms, count: int, postings: Postings, block: BlockSums, span: Range, needed: float
) -> tuple[int, int, int]:
    """List the rows of a block that share a term with the query and may reach a cosine.

    Returns their number, how many of the terms were skipped, and the next rank that may matter.
    """
    never_inline()
    skipped, mass, spare = 0, 0.0, needed - _LEAST_WALKED
    while skipped < count and terms.bits[skipped]:
        if sqrt(mass + terms.shares[skipped] ** 2) >= spare:
            break
        mass += terms.shares[skipped] ** 2
        skipped += 1
    enough, walked = int(_ONE * max(needed - sqrt(mass), 0.0)), 0
    for i in range(skipped, count):
        rolled()
        walked += terms.lengths[unsigned(i)]
        for ahead in 0, 16, 32:
            _fetch(postings, minimum(terms.cursors[unsigned(i)] + ahead, terms.ends[unsigned(i)]))
    # A sweep cannot tell a row that shares nothing from one whose products cancel.
    sweeps = enough > 0 and walked * _ROWS_A_POSTING > len(postings.signatures)
    upcoming = span[1] if skipped or sweeps else END
    for i in range(skipped, count):
        if not sweeps or terms.strips[unsigned(i)] == ABSENT:
            upcoming = minimum(upcoming, _scatter(terms, unsigned(i), postings, block, span))
    if sweeps:
        found = _sweep(terms, (skipped, count), postings, block, span, enough)
    else:
        found = _revisit(terms, (skipped, count), postings, block, span[0], enough)
    return found, skipped, upcoming


@inline
def _fetch(postings: Postings, at: int) -> None:
    prefetch(postings.ranks, at)
    prefetch(postings.weights, at)


@inline
def _scatter(terms: Terms, i: int, postings: Postings, block: BlockSums, span: Range) -> Any:
    """Add a term's products to the sums of a block, and return the next rank in its list."""
    (first, stop), ranks, weights, sums = span, postings.ranks, postings.weights, block.sums
    at, end, factor = terms.cursors[i], terms.ends[i], terms.factors[i]
    if ranks[unsigned(at)] < first:  # earlier blocks did without this list
        at = first_above(ranks, at, end, first - 1)
    terms.begun[i] = at
    # Reading several postings before any store lets their sums be fetched at once.
    while ranks[unsigned(minimum(at + 3, end))] < stop:
        _fetch(postings, minimum(at + _AHEAD, end))
        a, b, c, d = unsigned(at), unsigned(at + 1), unsigned(at + 2), unsigned(at + 3)
        rows = ranks[a], ranks[b], ranks[c], ranks[d]
        own = weights[a], weights[b], weights[c], weights[d]
        for j in range(4):
            sums[unsigned(rows[j] - first)] += factor * own[j]
        at += 4
    while ranks[unsigned(at)] < stop:
        sums[unsigned(ranks[unsigned(at)] - first)] += factor * weights[unsigned(at)]
        at += 1
    terms.cursors[i] = at
    return ranks[unsigned(at)]


@inline
def _revisit(
    terms: Terms, used: Range, postings: Postings, block: BlockSums, first: int, enough: int
) -> int:
    """List and clear the sums by walking the same postings again."""
    found, least = 0, enough if enough else -END
    for i in range(*used):
        for at in range(terms.begun[unsigned(i)], terms.cursors[unsigned(i)]):
            row = unsigned(postings.ranks[unsigned(at)] - first)
            total, block.sums[row] = block.sums[row], 0
            if total >= least and not block.is_listed[row]:
                block.is_listed[row] = True
                block.rows[unsigned(found)], block.totals[unsigned(found)] = row, total
                found += 1
    return found


@inline
def _sweep(
    terms: Terms, used: Range, postings: Postings, block: BlockSums, span: Range, enough: int
) -> int:
    """Add the terms that have a strip, and then list and clear all sums, a vector at a time."""
    (first, stop), found, sums = span, 0, block.sums
    for tile in range(0, stop - first, _TILE):
        groups = range(tile, minimum(tile + _TILE, stop - first), GROUP)
        for i in range(*used):
            strip = terms.strips[unsigned(i)]
            if strip != ABSENT:
                factor = terms.factors[unsigned(i)] * postings.steps[unsigned(strip)]
                for row in groups:
                    rolled()
                    prefetch(postings.strips, (strip, minimum(first + row + _TILE, stop - 1)))
                    weights = convert(load(postings.strips, (strip, first + row), GROUP), np.int32)
                    store(sums, row, load(sums, row, GROUP) + weights * factor)
        for row in groups:
            close = bits(load(sums, row, GROUP) >= enough)
            while close:
                own = unsigned(row + trailing_zeros(close))
                block.rows[unsigned(found)], block.totals[unsigned(found)] = own, sums[own]
                found, close = found + 1, close & close - 1
            store(sums, row, splat(np.int32(0), GROUP))
    return found


@inline
def take_candidate(
    block: BlockSums, i: int, terms: Terms, skipped: int, postings: Postings, first: int
) -> tuple[int, float, float]:
    """A listed row's rank, its estimated cosine, and the most that skipped terms change that."""
    row, doubt = block.rows[unsigned(i)], 0.0
    block.is_listed[unsigned(row)] = False
    if skipped:
        signature = postings.signatures[unsigned(first + row)]
        for term in range(skipped):
            rolled()
            doubt += terms.shares[unsigned(term)] * (signature[0] & terms.bits[unsigned(term)] != 0)
        doubt *= signature[1] / UNIT
    return first + row, block.totals[unsigned(i)] / _ONE, doubt
