"""Finding identical points, so that a structure holds each only once.

Copies tie at every distance, and no bound can rule out a tie. So they are chained in row order
behind their first, and a search follows the chain only as far as it keeps them.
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
_COPIES = 3  # of each point or query, on average; fewer do not repay finding them
_FIRST_COLUMNS = 16

Distinct = Callable[..., tuple[Ints, Ints]]
"""`distinct_rows`, or what stands in for it where equal points need not be equal rows."""


def find_duplicates(
    points: Array, by_value: bool = False, distinct: Distinct = distinct_rows
) -> tuple[Ints | None, Array]:
    """The first rows of the distinct points, and each row's next copy (or -1).

    Where a sample shows too few copies to slow a search, this gives (None, NO_DUPLICATES).
    `by_value` takes -0.0, which masking and rounding leave, for 0.0. It is not for a user's
    function, which may tell them apart.
    """
    if len(points) < _FEWEST_ROWS or not points.size:
        return None, NO_DUPLICATES
    sample = sample_rows(len(points), min(_SAMPLE, len(points) // 4))
    # As a rule the first few columns already tell the rows apart.
    is_wide = points.shape[1] > _FIRST_COLUMNS and distinct is distinct_rows
    for columns in (_FIRST_COLUMNS, None) if is_wide else (None,):
        repeats = len(sample) - len(distinct(_keys(points[sample, :columns], by_value))[0])
        copies_a_point = 2 * repeats * len(points) / len(sample) ** 2
        if min(repeats, copies_a_point) < _COPIES:
            return None, NO_DUPLICATES
    # Making zeros alike copies all the points, so it is skipped if the sample has no -0.0.
    by_value = by_value and _has_negative_zeros(points[sample])
    # If most of the sample was distinct, so may the points be.
    expected = len(points) if 2 * repeats < len(sample) else 16 * len(sample)
    representatives, codes = distinct(_keys(points, by_value), expected)
    next_duplicate = np.empty(len(points), np.int32)
    link_copies(codes, np.full(len(representatives), -1, np.int32), next_duplicate)
    return representatives, read_only(next_duplicate)


def find_duplicates_in_parts(
    points: Array, offsets: Ints, by_value: bool = False
) -> tuple[Ints | None, Array]:
    """The same where only copies within one part can stand for each other."""
    representatives, next_duplicate = find_duplicates(points, by_value)
    if representatives is None or len(offsets) <= 2:
        return representatives, next_duplicate
    parts = np.arange(len(offsets) - 1).repeat(np.diff(offsets))
    return find_duplicates(np.column_stack([points, parts]), by_value)


def rows_to_hold(
    points: Array, by_value: bool = False, distinct: Distinct = distinct_rows
) -> tuple[Array, Array]:
    """`find_duplicates`, with the rows as int32, and all of them where it finds no copies."""
    representatives, next_duplicate = find_duplicates(points, by_value, distinct)
    if representatives is None:
        return np.arange(len(points), dtype=np.int32), next_duplicate
    return representatives.astype(np.int32), next_duplicate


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
def link_copies(codes: Ints, later: Array, next_duplicate: Array) -> None:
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
