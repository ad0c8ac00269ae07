"""For each column of sparse rows, the list of the rows that have it."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros, offsets_of, read_only
from nearfit.core.hashing import distinct_rows
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import maximum, rint, select, sqrt, unsigned
from nearfit.neighbours.points.sparse import Entries, SparsePoints, raised, span
from nearfit.neighbours.points.vocabulary import ABSENT, Vocabulary

UNIT = 1 << 13
"""The weight of an entry that makes up the whole length of its embedded row."""
END = 2**31 - 1
"""The rank that closes each list."""
GROUP = 64
"""The rows that are swept at once. Blocks start at multiples of this."""

_DENSE = 24  # a term gets a strip if one row in so many has it
_FREQUENT = 128  # and may be skipped if one in so many has


class Postings(NamedTuple):
    """The lists of all terms, one after another. A row's rank is its place in the search."""

    starts: Ints  # by term
    ranks: Array  # rising within a term
    weights: Array
    signatures: Array  # by rank: the `bit_of` each frequent term, then the largest such weight
    strips: Array  # for each dense term, the weights of all ranks in bytes
    steps: Ints  # by strip: the weight that 1 stands for
    strip_of: Array  # by term, or ABSENT


def invert(points: SparsePoints, power: int, sizes: Floats) -> tuple[Vocabulary, Postings]:
    """The postings of points that are in the order of their ranks, and own their entries."""
    firsts, terms = distinct_rows(points.entries.columns)
    columns, counts = points.entries.columns[firsts], np.bincount(terms)
    vocabulary, starts = Vocabulary.of(columns), offsets_of(counts + 1)
    ranks, weights = np.full(starts[-1], END, np.int32), np.zeros(starts[-1], np.int16)
    signatures = np.empty((points.count, 2), np.int32)
    dense = np.flatnonzero(counts * _DENSE >= points.count)
    strips = aligned_zeros((len(dense), -(-points.count // GROUP) * GROUP), np.int8)
    steps, strip_of = np.empty(len(dense), np.int64), np.full(len(columns), ABSENT, np.int32)
    postings = Postings(starts.copy(), ranks, weights, signatures, strips, steps, strip_of)
    _append(read_only(points.array), points.entries, power, sizes, terms, counts, postings)
    for strip, term in enumerate(dense.tolist()):
        own = slice(starts[term], starts[term + 1] - 1)
        strip_of[term], steps[strip] = strip, np.abs(weights[own]).max() // 127 + 1
        strips[strip, ranks[own]] = np.rint(weights[own] / steps[strip])
    return vocabulary, postings._replace(starts=starts)


@inline
def bit_of(term: int) -> Any:
    """A term's bit in a signature, which is an int32. Many terms share each."""
    return 1 << term % 31


@inline
def is_frequent(having: int, rows: int) -> bool:
    """Whether a term that so many rows have is worth skipping."""
    return having * _FREQUENT >= rows


@inline
def coordinate(value: float, power: int, size: float) -> Any:
    """An entry of an embedded row, once that is scaled to length 1."""
    root = sqrt(raised(value, power) / size)
    return select((power == 2) & (value < 0), -root, root)


@kernel
def _append(
    rows: Floats,
    entries: Entries,
    power: int,
    sizes: Floats,
    terms: Ints,
    counts: Ints,
    postings: Postings,
) -> None:
    """Append each entry to its term's list, with `postings.starts` as the next free places."""
    for rank in range(len(rows)):
        (start, stop), signature, peak = span(rows, rank), 0, 0.0
        for at in range(start, stop):
            term = terms[unsigned(at)]
            place = unsigned(postings.starts[unsigned(term)])
            weight = rint(UNIT * coordinate(entries.values[unsigned(at)], power, sizes[rank]))
            postings.ranks[place], postings.weights[place] = rank, weight
            postings.starts[unsigned(term)] += 1
            counted = is_frequent(counts[unsigned(term)], len(rows))
            signature |= bit_of(term) * counted
            peak = maximum(peak, (abs(weight) + 1) * counted)
        postings.signatures[rank, 0], postings.signatures[rank, 1] = signature, peak
