"""Finding the identical ones among sparse rows, so that the index holds each only once."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import reinterpret, unsigned
from nearfit.neighbours.methods.duplicates import NO_DUPLICATES, find_duplicates
from nearfit.neighbours.points.sparse import Entries, SparsePoints, span
from nearfit.neighbours.points.vocabulary import MULTIPLIER


def distinct(points: SparsePoints) -> tuple[Array, Array]:
    """The first rows of the distinct points, and each row's next copy, as `find_duplicates`."""
    rows, hashes = read_only(points.array), np.empty(points.count, np.int64)
    _hash(rows, points.entries, hashes)
    firsts, next_duplicate = find_duplicates(hashes[:, None])
    if firsts is None or not _are_copies(rows, points.entries, next_duplicate):
        return np.arange(points.count, dtype=np.int32), NO_DUPLICATES
    return firsts.astype(np.int32), next_duplicate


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
def _are_copies(rows: Floats, entries: Entries, next_duplicate: Array) -> bool:
    """Whether the rows that have equal hashes really are equal."""
    for row in range(len(rows)):
        if next_duplicate[row] >= 0:
            (start, stop), (other, end) = span(rows, row), span(rows, next_duplicate[row])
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
