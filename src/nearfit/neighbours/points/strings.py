"""Points that are strings, held as code points for kernels to read."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, concatenated_ranges, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.lazy import lazy
from nearfit.core.simd import bits, load, maximum, trailing_zeros, unsigned
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet

PADDING = 32
"""So many characters follow the last string, so that a vector can be read from within any."""

_CODEC = "utf-32-le", "surrogatepass"


class Strings(NamedTuple):
    """`StringPoints` as a kernel takes them."""

    spans: Ints
    characters: Array


class String(NamedTuple):
    """One string, in a kernel."""

    characters: Array
    start: int
    size: int


@inline
def string_at(spans: Ints, characters: Array, row: int) -> String:
    return String(characters, spans[unsigned(row), 0], spans[unsigned(row), 1])


@inline
def code_at(string: String, position: int) -> Any:
    return np.int64(string.characters[unsigned(string.start + position)])


@kernel
def _split(characters: Array, spans: Ints) -> tuple[int, int]:
    """Fill in the spans of strings that each end at a zero. Return their end and longest length."""
    start = longest = 0
    for row in range(len(spans)):
        end, zeros = start - PADDING, 0
        while not zeros:
            end += PADDING
            zeros = bits(load(characters, end, PADDING) == 0)
        end += trailing_zeros(zeros)
        spans[row, 0], spans[row, 1] = start, end - start
        start, longest = end + 1, maximum(longest, end - start)
    return start, longest


class StringPoints(PointSet):
    """Each row of `array` is the start and length of a string in `characters`.

    A selection shares the characters of the whole, so making one copies no text.
    """

    kind = "strings"
    takes_text = True

    def __init__(self, array: Ints, characters: Array) -> None:
        super().__init__(read_only(np.ascontiguousarray(array)))
        self.characters = read_only(np.asarray(characters, np.int32))
        self.dim = 1

    @classmethod
    def of(cls, strings: list[str]) -> Self:
        """These strings. Anything else among them raises a TypeError."""
        text = "\0".join(strings) + "\0" * (min(len(strings), 1) + PADDING)
        characters = np.frombuffer(text.encode(*_CODEC), "<i4")
        spans = np.empty((len(strings), 2), np.int64)
        # Splitting at the zeros is far quicker than `len`, but fails if the strings hold zeros.
        end, longest = _split(characters, spans)
        if end < len(text) - PADDING:
            lengths = np.fromiter(map(len, strings), np.int64, len(strings))
            spans[:, 0], spans[:, 1] = (lengths + 1).cumsum() - lengths - 1, lengths
            longest = int(lengths.max())
        points = cls(spans, characters)
        vars(points).update(longest=longest, total=len(text) - PADDING - len(strings))
        return points

    @property
    def lengths(self) -> Ints:
        return self.array[:, 1]

    @lazy
    def longest(self) -> int:
        return int(self.lengths.max(initial=0))

    @lazy
    def total(self) -> int:
        return int(self.lengths.sum())

    @property
    def mean_length(self) -> float:
        return self.total / max(self.count, 1)

    @property
    def strings(self) -> Strings:
        return Strings(self.array, self.characters)

    def __getitem__(self, rows: slice | Array) -> Self:
        is_all = isinstance(rows, slice) and rows == slice(0, self.count)
        return self if is_all else type(self)(self.array[rows], self.characters)

    def take(self, rows: Array, threads: int = 1) -> Self:
        return type(self)(self.array.take(rows, axis=0), self.characters)

    def values(self) -> Array:
        own = self._compacted()
        text = own.characters.astype("<i4").tobytes().decode(*_CODEC)
        strings = (text[start : start + length] for start, length in own.array.tolist())
        return np.fromiter(strings, object, self.count)

    def owned(self, threads: int, borrow: bool) -> Self:
        return self._compacted()

    def _compacted(self) -> Self:
        """These strings, without the characters of others."""
        lengths, total = self.lengths, self.total
        if len(self.characters) <= total + self.count + PADDING:
            return self
        starts, characters = np.cumsum(lengths) - lengths, np.zeros(total + PADDING, np.int32)
        characters[:total] = self.characters[concatenated_ranges(self.array[:, 0], lengths)]
        return type(self)(np.column_stack([starts, lengths]), characters)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        spans, characters, size = [], [], 0
        for part in map(cls._compacted, parts):
            spans.append(part.array + np.array([size, 0]))
            characters.append(part.characters[:-PADDING])
            size += len(characters[-1])
        return cls(np.vstack(spans), np.concatenate([*characters, np.zeros(PADDING, np.int32)]))

    def state(self) -> State:
        own = self._compacted()
        narrow = own.characters.astype(np.min_scalar_type(own.characters.max()))
        return {"array": own.array, "characters": narrow}
