"""Seams: the rows at which a careful sweep cuts its cores, since x or the weight jumps there.

The rounding of a core's sums is in proportion to all of its weight, at its full width. That swamps
a window whose heavy rows, or a whole cluster of them, are where the kernel is all but zero.
"""

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import minimum
from nearfit.smoothing.local.layout import WEIGHT, X

NO_SEAMS = np.array([np.iinfo(np.int64).max])
"""Every list of seams ends with this row, beyond all others."""

_RUNS = 4  # in a window; each has at most one gap, one rise in weight and one fall
_PARTS = 12  # in a window
_STEEP = 2.0  # the ratio of two parts' weights
_SHORTEST_RUN = 32  # rows
_GAP = 0.25  # of the run's width
_JUMP = 30.0  # the ratio of two weights


def find_seams(rows: Floats, size: int, neighbours: int) -> Ints:
    """The first row after each seam among the first `size` rows, in rising order."""
    length = max(neighbours // _RUNS, _SHORTEST_RUN)
    found = np.full((size // length + 2, 3), NO_SEAMS[0])
    _mark_seams(rows, size, length, found)
    # Where the weight changes steadily but steeply, every part of a window is cut from the next.
    starts = np.arange(0, size, max(neighbours // _PARTS, _SHORTEST_RUN))
    sums = np.add.reduceat(rows[WEIGHT, :size], starts)[:-1]  # the last may be short
    is_steep = np.maximum(sums[1:], sums[:-1]) / _STEEP > np.minimum(sums[1:], sums[:-1])
    return np.union1d(found, starts[1:-1][is_steep])


@kernel
def _mark_seams(rows: Floats, size: int, length: int, found: Ints) -> None:
    for start in range(1, size, length):
        run, stop = start // length, minimum(start + length, size)
        widest, rise, fall = _GAP * (rows[X, stop - 1] - rows[X, start - 1]), _JUMP, _JUMP
        for row in range(start, stop):
            before, weight = rows[WEIGHT, row - 1], rows[WEIGHT, row]
            if rows[X, row] - rows[X, row - 1] > widest:
                found[run, 0], widest = row, rows[X, row] - rows[X, row - 1]
            if weight > rise * before:
                found[run, 1], rise = row, weight / before
            if before > fall * weight:
                found[run, 2], fall = row, before / weight
