"""Finding identical points, so that a structure holds each only once.

Copies tie at every distance, and no bound can rule out a tie. Chained in row order behind their
first, they cost a search only as many steps as it keeps.
"""

import math
from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.hashing import distinct_rows
from nearfit.core.jit.decorators import kernel
from nearfit.neighbours.points.rows import sample_rows

NO_DUPLICATES = read_only(np.empty(0, np.int32))

_SAMPLE = 2048
_FEWEST_ROWS = 96
_COPIES = 3  # of each query; fewer do not repay finding them
_FIRST_COLUMNS = 16


def find_duplicates(
    points: Array,
    by_value: bool = False,
    distinct: Callable[..., tuple[Ints, Ints]] = distinct_rows,
) -> tuple[Ints | None, Array]:
    """The first rows of the distinct points, and each row's next copy (or -1).

    Where a sample shows too few copies to slow a search, this gives (None, NO_DUPLICATES).
    `by_value` takes -0.0, which masking and rounding leave, for 0.0. A user's function may not.
    `distinct` stands in for `distinct_rows` where equal points need not be equal rows.
    """
    if len(points) < _FEWEST_ROWS or not points.size:
        return None, NO_DUPLICATES
    sample = sample_rows(len(points), min(_SAMPLE, len(points) // 4))
    # As a rule the first few columns already tell the rows apart.
    is_wide = points.shape[1] > _FIRST_COLUMNS and distinct is distinct_rows
    for columns in [_FIRST_COLUMNS] * is_wide + [points.shape[1]]:
        repeats = len(sample) - len(distinct(_keys(points[sample, :columns], by_value))[0])
        copies_a_point = 2 * repeats * len(points) / len(sample) ** 2
        if repeats < 3 or copies_a_point < 3:
            return None, NO_DUPLICATES
    # Only zeros of both signs need the copy that makes them alike.
    by_value = by_value and _has_negative_zeros(points[sample])
    # If most of the sample was distinct, so may the points be.
    expected = len(points) if 2 * repeats < len(sample) else 16 * len(sample)
    representatives, codes = distinct(_keys(points, by_value), expected)
    next_duplicate = np.empty(len(points), np.int32)
    _chain(codes, np.full(len(representatives), -1, np.int32), next_duplicate)
    return representatives, read_only(next_duplicate)


def _has_negative_zeros(points: Array) -> bool:
    return bool((np.signbit(points) & (points == 0)).any())


def unlike_copies(points: Array, representatives: Ints | None, next_duplicate: Array) -> Ints:
    """The rows that differ from their first copy in the sign of a zero."""
    if representatives is None or not _has_negative_zeros(points):
        return np.empty(0, np.int64)
    firsts = representatives[positions_by_row(representatives.astype(np.int32), next_duplicate)]
    signs = np.signbit(points)
    return np.flatnonzero((signs != signs[firsts]).any(axis=1))


def _keys(rows: Array, by_value: bool) -> Array:
    return rows + 0.0 if by_value and rows.dtype.kind == "f" else rows


def many_copies(queries: Array) -> tuple[Ints, Ints] | None:
    """`distinct_rows`, if a sample shows that most rows are copies of others."""
    count = len(queries)
    sample = queries[sample_rows(count, 4 * math.isqrt(count))]
    times = np.bincount(distinct_rows(sample)[1])
    # Rows with c copies each give about 8 c repeats. One common row says nothing of the others.
    repeated = int(np.count_nonzero(times > 1))
    if repeated < 8 * _COPIES and 2 * len(times) > len(sample):
        return None
    return distinct_rows(queries, min(len(times) * len(sample) // repeated, count))


@kernel
def _chain(codes: Ints, later: Array, next_duplicate: Array) -> None:
    """Link each row to the next with its code. `later` starts as -1 for each code."""
    for row in range(codes.size - 1, -1, -1):
        next_duplicate[row], later[codes[row]] = later[codes[row]], row


def positions_by_row(rows: Array, next_duplicate: Array) -> Array:
    """For each row, the position in `rows` of its point's first row."""
    positions = np.empty(len(next_duplicate) or len(rows), np.int32)
    _follow_chains(rows, next_duplicate, positions)
    return positions


@kernel
def _follow_chains(rows: Array, next_duplicate: Array, positions: Array) -> None:
    for position in range(rows.size):
        row = rows[position]
        while row >= 0:
            positions[row] = position
            row = next_duplicate[row] if next_duplicate.size else -1
