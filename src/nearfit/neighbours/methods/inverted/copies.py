"""Finding identical sparse rows, so that each is listed, or searched for, only once."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints, read_only
from nearfit.core.hashing import distinct_rows
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import reinterpret, unsigned
from nearfit.neighbours.points.sparse import Entries, SparsePoints, span
from nearfit.neighbours.points.vocabulary import MULTIPLIER


def distinct_points(points: SparsePoints) -> tuple[Ints, Ints]:
    """What `distinct_rows` gives. Should two different rows hash alike, all count as distinct."""
    rows, hashes = read_only(points.array), np.empty(points.count, np.int64)
    _hash(rows, points.entries, hashes)
    firsts, codes = distinct_rows(hashes, points.count)
    if _are_copies(rows, points.entries, firsts[codes]):
        return firsts, codes
    return np.arange(points.count), np.arange(points.count)


@inline
def _mixed(word: Any) -> Any:
    word = (word ^ word >> np.uint64(32)) * MULTIPLIER
    return word ^ word >> np.uint64(29)


@kernel
def _hash(rows: Floats, entries: Entries, hashes: Ints) -> None:
    for row in range(len(rows)):
        (start, stop), hashed = span(rows, row), np.uint64(0)
        for at in range(start, stop):
            column, value = entries.columns[unsigned(at)], entries.values[unsigned(at)]
            hashed += _mixed(_mixed(np.uint64(column + 1)) ^ _mixed(reinterpret(value, np.uint64)))
        hashes[row] = hashed


@kernel
def _are_copies(rows: Floats, entries: Entries, originals: Ints) -> bool:
    """Whether each row really equals the first that has its hash."""
    for row in range(len(rows)):
        if originals[row] != row:
            (start, stop), (other, end) = span(rows, row), span(rows, originals[row])
            if stop - start != end - other:
                return False
            for at in range(stop - start):
                a, b = unsigned(start + at), unsigned(other + at)
                if (
                    entries.columns[a] != entries.columns[b]
                    or entries.values[a] != entries.values[b]
                ):
                    return False
    return True
