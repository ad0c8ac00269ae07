"""Points in the order in which they are best fitted, and the way back to the order given."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import leading_zeros, maximum, minimum, prefetch
from nearfit.core.threads import run_chunks

_MANY = 4096  # NumPy is as fast for fewer values, and needs no compiling
_CHUNK = 1 << 17
_MAGNITUDE = 2**63 - 1  # the bits of a float without its sign
_AHEAD = 32  # scattered values are prefetched this many steps early


class Targets(NamedTuple):
    """The point given in row `order[i]` is `points[i]`, or `points[ranks[i]]` if some repeat.

    There may be no `order` if they were given in order.
    """

    points: Floats
    order: Ints | None
    ranks: Ints | None = None

    def expand(self, values: Floats) -> Floats:
        """A value for each entry of `order`, from those for `points`."""
        return values if self.ranks is None else values.take(self.ranks)

    def subset(self, chosen: slice | Ints) -> "Targets":
        """The targets for some entries of `order`, as if given in that order."""
        if self.ranks is None:
            return Targets(self.points[chosen], None)
        is_used = np.zeros(len(self.points), bool)
        is_used[self.ranks[chosen]] = True
        ranks = (is_used.cumsum() - 1)[self.ranks[chosen]]
        return Targets(self.points[is_used], None, ranks)

    def arrange(self, values: Floats, threads: int) -> Floats:
        """Values for the points given, put in `order`. They may not be a copy."""
        if self.order is None:
            return values
        if len(values) < _MANY:
            return values.take(self.order)
        return _reordered(values, self.order, False, threads)

    def restore(self, values: Floats, threads: int) -> Floats:
        """The inverse of `arrange`."""
        if self.order is None:
            return values
        if len(values) < _MANY:
            restored = np.empty(len(values))
            restored[self.order] = values
            return restored
        return _reordered(values, self.order, True, threads)


@kernel
def _reorder(
    values: Floats, order: Ints, is_inverse: bool, out: Floats, start: int, stop: int
) -> None:
    for i in range(start, stop):
        ahead = order[minimum(i + _AHEAD, stop - 1)]
        if is_inverse:
            prefetch(out, ahead)
            out[order[i]] = values[i]
        else:
            prefetch(values, ahead)
            out[i] = values[order[i]]


def _reordered(values: Floats, order: Ints, is_inverse: bool, threads: int) -> Floats:
    out = np.empty(len(values))
    run_chunks(partial(_reorder, values, order, is_inverse, out), len(values), _CHUNK, threads)
    return out


@inline
def _ordinal(bits: int) -> int:
    """A float's bits as an integer that rises with it."""
    return bits ^ (bits >> 63 & _MAGNITUDE)


@kernel
def _pack(bits: Ints, row_bits: int, keys: Ints) -> bool:
    """Make sort keys from the `bits` of floats, each with its row in the lowest `row_bits`.

    Returns True instead if the floats are in order already.
    """
    low = high = _ordinal(bits[0])
    is_sorted = True
    for row in range(1, len(bits)):
        ordinal = _ordinal(bits[row])
        low, high = minimum(low, ordinal), maximum(high, ordinal)
        is_sorted &= _ordinal(bits[row - 1]) <= ordinal
    if is_sorted:
        return True
    # Only the bits that vary are kept, which for timestamps are few enough to lose none.
    shift = maximum(row_bits + 3 - leading_zeros((high >> 1) - (low >> 1)), 0)
    for row in range(len(bits)):
        keys[row] = ((_ordinal(bits[row]) >> shift) - (low >> shift)) << row_bits | row
    return False


@kernel
def _unpack(values: Floats, mask: int, order: Ints, out: Floats) -> bool:
    """Turn sorted keys into rows and values, and finish with an insertion sort.

    Returns False if too many values differ only in the bits that the rows replaced.
    """
    for i in range(len(order)):
        prefetch(values, order[minimum(i + _AHEAD, len(order) - 1)] & mask)
        order[i] &= mask
        out[i] = values[order[i]]
    moves = 0
    for i in range(1, len(order)):
        while i and out[i - 1] > out[i]:
            out[i - 1], out[i], order[i - 1], order[i] = out[i], out[i - 1], order[i], order[i - 1]
            i, moves = i - 1, moves + 1
        if moves > 2 * len(order):
            return False
    return True


def sort_with_rows(values: Floats, is_stable: bool = False) -> tuple[Floats, Ints | None]:
    """The values in order, and the row of each, or None if many were in order already.

    Sorting keys is 3 times faster than `argsort`.
    """
    if len(values) >= _MANY:
        row_bits, order = len(values).bit_length(), np.empty(len(values), np.int64)
        if _pack(values.view(np.int64), row_bits, order):
            return values, None
        order.sort()
        if _unpack(values, (1 << row_bits) - 1, order, ordered := np.empty(len(values))):
            return ordered, order
    order = values.argsort(kind="stable" if is_stable else None)
    return values.take(order), order


def sorted_targets(ordered: Floats, order: Ints | None) -> Targets:
    """Targets for sorted values, each distinct one once."""
    is_new = ordered[1:] != ordered[:-1]
    if np.count_nonzero(is_new) == len(is_new):
        return Targets(ordered, order)
    is_new = np.concatenate([[True], is_new])
    return Targets(ordered[is_new], order, is_new.cumsum() - 1)
