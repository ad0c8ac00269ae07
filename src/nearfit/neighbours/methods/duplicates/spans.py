"""Finding identical points among those that are spans of shared arrays: strings and sparse rows."""

from collections.abc import Sequence

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.hashing import distinct_rows
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import unsigned
from nearfit.neighbours.points.vocabulary import MULTIPLIER


def distinct_spans(contents: Sequence[Array], spans: Ints, expected: int = 0) -> tuple[Ints, Ints]:
    """`distinct_rows` for points that each have a start and a length in all arrays of `contents`.

    Should two different points hash alike, all count as distinct.
    """
    spans, hashes = read_only(spans), np.zeros(len(spans), np.uint64)
    for content in contents:
        _hash(content, spans, hashes)
    firsts, codes = distinct_rows(hashes, expected or len(spans))
    if all(_are_copies(content, spans, firsts[codes]) for content in contents):
        return firsts, codes
    return np.arange(len(spans)), np.arange(len(spans))


@kernel
def _hash(content: Array, spans: Ints, hashes: Array) -> None:
    """Mix each span's integers into its hash."""
    for row in range(len(spans)):
        start, hashed = spans[row, 0], hashes[row]
        for at in range(start, start + spans[row, 1]):
            hashed = ((hashed ^ np.uint64(content[unsigned(at)])) + np.uint64(1)) * MULTIPLIER
            hashed = (hashed ^ hashed >> np.uint64(32)) * MULTIPLIER
        hashes[row] = hashed


@kernel
def _are_copies(content: Array, spans: Ints, originals: Ints) -> bool:
    """Whether each span really equals the first that has its hash."""
    for row in range(len(spans)):
        original = originals[row]
        if original != row:
            if spans[row, 1] != spans[original, 1]:
                return False
            for at in range(spans[row, 1]):
                if content[spans[row, 0] + at] != content[spans[original, 0] + at]:
                    return False
    return True
