"""Numbering the few columns that sparse rows use, of the billions that they may have."""

from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import leading_zeros, unsigned

ABSENT = -1
MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)  # odd, with bits that look random


class Vocabulary(NamedTuple):
    """Distinct columns, and a hash table from each to its position among them: its *term*."""

    columns: Ints
    slots: Array

    @classmethod
    def of(cls, columns: Ints) -> Self:
        slots = np.full(4 << len(columns).bit_length(), ABSENT, np.int32)
        _fill(read_only(columns), slots)
        return cls(read_only(columns), read_only(slots))

    def terms(self, columns: Ints) -> Array:
        """The term of each column, or ABSENT."""
        terms = np.empty(len(columns), np.int32)
        _look_up(self, read_only(columns), terms)
        return terms


@inline
def _slot(columns: Ints, slots: Array, column: int) -> Any:
    """The slot that holds a column's term, or else the empty one that would."""
    slot = np.int64(np.uint64(column) * MULTIPLIER >> np.uint64(leading_zeros(slots.size - 1)))
    while slots[unsigned(slot)] != ABSENT and columns[unsigned(slots[unsigned(slot)])] != column:
        slot = (slot + 1) & (slots.size - 1)
    return unsigned(slot)


@inline
def term_of(vocabulary: Vocabulary, column: int) -> Any:
    return vocabulary.slots[_slot(vocabulary.columns, vocabulary.slots, column)]


@kernel
def _fill(columns: Ints, slots: Array) -> None:
    for term in range(columns.size):
        slots[_slot(columns, slots, columns[term])] = term


@kernel
def _look_up(vocabulary: Vocabulary, columns: Ints, terms: Array) -> None:
    for at in range(columns.size):
        terms[at] = term_of(vocabulary, columns[at])
