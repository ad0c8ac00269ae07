"""Cutting text into character 3-grams. A gram's column number packs its three code points."""

import unicodedata
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import unsigned
from nearfit.neighbours.points.sparse import SparsePoints, sort_span, spans

_BITS = 21  # of a code point
COLUMNS = 2 ** (3 * _BITS) - 1
_SPACE = ord(" ")


class _Folding(dict[int, str]):
    """For `str.translate`: characters without their accents, and any white space as a space."""

    def __missing__(self, code: int) -> str:
        parts = unicodedata.normalize("NFKD", chr(code))
        kept = (
            " " if part.isspace() else part for part in parts if not unicodedata.combining(part)
        )
        folded = self[code] = "".join(kept)
        return folded


_FOLDING = _Folding()


def count_grams(texts: list[str]) -> SparsePoints:
    """How often each text has each gram."""
    folded = [
        text if text.isascii() else text.translate(_FOLDING) for text in map(str.lower, texts)
    ]
    codes = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), "<u4")
    offsets = np.fromiter(map(len, ["", *folded]), np.int64, len(texts) + 1)
    columns, counts = np.empty(len(codes), np.int64), np.empty(len(codes))
    _count(read_only(codes), offsets, columns, counts)
    return SparsePoints(spans(offsets), columns[: offsets[-1]], counts[: offsets[-1]], COLUMNS)


@inline
def _character(codes: Array, at: int, stop: int) -> Any:
    """The code point at a place, where white space and the end of the text are a space."""
    code = np.int64(codes[unsigned(at)]) if at < stop else _SPACE
    return _SPACE if 9 <= code <= 13 or 28 <= code <= 31 else code


@kernel
def _count(codes: Array, offsets: Ints, columns: Ints, counts: Floats) -> None:
    """Each character of a word is the middle of one gram.

    On entry `offsets` holds 0 and then the texts' lengths. On return it holds the rows' offsets.
    """
    start = 0
    for row in range(offsets.size - 1):
        stop, first = start + offsets[row + 1], offsets[row]
        end, before, middle = first, _SPACE, _character(codes, start, stop)
        for at in range(start, stop):
            after = _character(codes, at + 1, stop)
            columns[unsigned(end)] = before << 2 * _BITS | middle << _BITS | after
            end += middle != _SPACE
            before, middle = middle, after
        sort_span(columns, first, end)
        kept = first
        for at in range(first, end):
            if kept == first or columns[unsigned(at)] != columns[unsigned(kept - 1)]:
                columns[unsigned(kept)], counts[unsigned(kept)] = columns[unsigned(at)], 0.0
                kept += 1
            counts[unsigned(kept - 1)] += 1.0
        start, offsets[row + 1] = stop, kept
