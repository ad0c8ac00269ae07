"""Points of zeros and ones, packed 64 to a word."""

from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from nearfit.core.arrays import Array, Ints
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import contiguous


class PackedPoints(PointSet):
    """An (n, words) array of int64, whose bytes are those of `np.packbits` padded with zeros.

    Points that the user packed keep their own bytes, and `word` is the integer type they had.
    """

    kind = "packed"

    def __init__(self, array: Array, bits: int, word: DTypeLike | None = None) -> None:
        super().__init__(array)
        self.dim, self.word = bits, None if word is None else np.dtype(word)

    @classmethod
    def of(cls, rows: Array, are_packed: bool) -> Self:
        if are_packed:
            return cls(as_words(rows), 8 * rows.itemsize * rows.shape[1], rows.dtype)
        return cls(pack(rows), rows.shape[1])

    def with_array(self, array: Array) -> Self:
        return type(self)(array, self.dim, self.word)

    def __getitem__(self, rows: slice | Array) -> Self:
        return self.with_array(self.array[rows])

    def owned(self, threads: int, borrow: bool) -> Self:
        return self.with_array(contiguous(self.array, threads, borrow))

    def decoded(self) -> DensePoints:
        as_bytes = np.ascontiguousarray(self.array).view(np.uint8)
        if self.word is None:
            return DensePoints(np.unpackbits(as_bytes, axis=1, count=self.dim).view(bool))
        return DensePoints(as_bytes[:, : self.dim // 8].view(self.word))

    def state(self) -> State:
        word = None if self.word is None else self.word.str
        return {"array": self.array, "bits": self.dim, "word": word}


def pack(rows: Array) -> Ints:
    """Words with a bit set for each value that is not zero."""
    return as_words(np.packbits(rows if rows.dtype == bool else rows != 0, axis=1))


def as_words(packed: Array) -> Ints:
    """Rows of unsigned integers as words: a view, if they fill whole ones."""
    as_bytes = np.ascontiguousarray(packed).view(np.uint8)
    if as_bytes.shape[1] % 8 == 0 and as_bytes.ctypes.data % 8 == 0:
        return as_bytes.view(np.int64)
    words = np.zeros((len(packed), -(-as_bytes.shape[1] // 8)), np.int64)
    words.view(np.uint8)[:, : as_bytes.shape[1]] = as_bytes
    return words
