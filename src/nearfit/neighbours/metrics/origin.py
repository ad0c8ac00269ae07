"""Integers too large for float64, such as times in nanoseconds.

Under a norm only differences matter, so such a column is measured from an origin in the middle of
its range. A column whose range is too wide for that is rounded to floats, and is refused if
different integers become equal.
"""

import math
import numbers
import operator
from collections.abc import Callable, Iterable
from copy import copy
from decimal import Decimal
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import EXACT_INTEGERS, has_large_integers
from nearfit.core.inputs.rounding import is_coarse, rounding_errors
from nearfit.core.storage import State
from nearfit.neighbours.metrics.base import PointSummary
from nearfit.neighbours.metrics.checks import Role, as_measured
from nearfit.neighbours.points.base import PointSet

_WAYS_OUT = "subtract an origin, use a larger unit, or convert to float to accept the rounding"


class IntegerRanges(PointSummary):
    """For each column, its least and greatest integer and the bitwise OR of them all.

    The OR shows the largest power of two that divides every one.
    """

    def __init__(self, points: PointSet, role: Role) -> None:
        self.role, self.ranges = role, [_range_of(column) for column in points.array.T]

    @classmethod
    def learn(cls, points: PointSet, role: Role) -> State:
        is_needed = _may_be_rounded(points.array, role)
        return super().learn(points, role) if is_needed else {}

    @staticmethod
    def is_needed(dtypes: Iterable[Any]) -> bool:
        return any(not isinstance(dtype, np.dtype) or _may_round(dtype) for dtype in dtypes)

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.ranges = [
            (min(a[0], b[0]), max(a[1], b[1]), a[2] | b[2])
            for a, b in zip(self.ranges, other.ranges, strict=True)
        ]
        return merged

    def result(self) -> State:
        """The `origin` of each column, and which are `rounded`; nothing if no integer is large."""
        are_large = [max(high, -low) >= EXACT_INTEGERS for low, high, _ in self.ranges]
        if not any(are_large):
            return {}
        pairs = zip(self.ranges, are_large, strict=True)
        origin = np.array([_origin_of(*r) if is_large else 0.0 for r, is_large in pairs])
        return {"origin": origin, "rounded": np.array(are_large) & (origin == 0)}

    def joint_checks(self) -> dict[int, Callable[[Array], None]]:
        columns = np.flatnonzero(self.result().get("rounded", ())).tolist()
        return {c: partial(_refuse_collisions, self.role, c, len(self.ranges)) for c in columns}


def _range_of(column: Array) -> tuple[int, int, int]:
    """The least and greatest integer, and the OR of all; zeros for a column that has none."""
    if column.dtype.kind in "iu":
        return int(column.min()), int(column.max()), int(np.bitwise_or.reduce(column))
    values = column.tolist() if column.dtype == object else []
    whole = [int(value) for value in values if _is_integer(value)]
    others = (v for v in values if isinstance(v, float | Decimal) and not _is_integer(v))
    floats = [float(value) for value in others if math.isfinite(value)]
    if not whole:
        return 0, 0, 0
    if not all(value.is_integer() for value in floats):  # any origin would round the fractions
        return -max(map(abs, whole)), max(map(abs, whole)), 1
    whole += map(int, floats)
    return min(whole), max(whole), reduce(operator.or_, whole)


def _is_integer(value: Any) -> bool:
    if isinstance(value, Decimal):  # which is how databases hand over large integers
        return value.is_finite() and value == value.to_integral_value()
    return isinstance(value, numbers.Integral)


def _origin_of(least: int, greatest: int, bits: int) -> float:
    """The middle of the range, if every integer is an exact float away from it; otherwise 0."""
    middle = float(least) / 2 + float(greatest) / 2
    if abs(middle) < EXACT_INTEGERS / 2:
        return 0.0
    bits |= int(middle)
    step = bits & -bits  # divides every integer's distance from the middle
    half_range = max(greatest - int(middle), int(middle) - least)
    return middle if half_range <= EXACT_INTEGERS * step else 0.0


def from_origin(learned: State, rows: Array, role: Role, box: Floats | None) -> Array:
    """`rows` as they are measured, less the learned origin, which a periodic axis does not have."""
    origin = learned.get("origin")
    floats = as_measured(rows, role)
    if origin is None and not _may_be_rounded(rows, role, floats):
        return floats
    dim = rows.shape[1]
    is_periodic = _are_periodic(box, dim)
    origin = np.where(is_periodic, 0.0, 0.0 if origin is None else origin)
    shifted, is_exact = _shifted(rows, floats.astype(np.float64, copy=False), origin)
    for column in np.flatnonzero(~is_exact.all(axis=0)).tolist():
        # A query that rounds on an open axis is so far off that its distances hardly change.
        if role.are_queries and not is_periodic[column]:
            continue
        if is_periodic[column] or "rounded" not in learned or not learned["rounded"][column]:
            raise _inexact_error(role, rows[:, column], is_exact[:, column], column, dim)
        _refuse_collisions(role, column, dim, rows[:, column])
    return shifted


def with_origin(learned: State, rows: Array, box: Floats | None, dtype: str | None) -> Array:
    """The inverse of `from_origin`: 64-bit integers if they hold `rows`, or else objects."""
    if "origin" not in learned:
        return rows
    origin = np.where(_are_periodic(box, rows.shape[1]), 0.0, learned["origin"])
    if dtype and np.dtype(dtype).kind in "iu" and (rows == np.floor(rows)).all():
        if not len(rows):
            return rows.astype(dtype)
        ends = _exact_sums(np.stack([rows.min(axis=0), rows.max(axis=0)]), origin)
        if np.iinfo(dtype).min <= ends.min() and ends.max() <= np.iinfo(dtype).max:
            return np.asarray((_modulo_64_bits(rows) + _modulo_64_bits(origin)).view(dtype))
    restored, is_shifted = rows.astype(object), origin != 0
    restored[:, is_shifted] = _exact_sums(rows[:, is_shifted], origin[is_shifted])
    return restored if is_shifted.any() else rows


def _are_periodic(box: Floats | None, dim: int) -> Array:
    return np.zeros(dim, bool) if box is None else np.isfinite(box)


def _exact_sums(rows: Floats, origin: Floats) -> Array:
    """rows + origin, as Python's integers where they are whole, and otherwise as floats."""
    add = np.frompyfunc(lambda a, b: int(a) + int(b) if a.is_integer() else a + b, 2, 1)
    with np.errstate(invalid="ignore"):
        return np.asarray(add(rows, origin))


def _modulo_64_bits(whole: Floats) -> Array:
    high, low = np.divmod(whole, 2.0**32)
    return np.asarray((high.astype(np.int64) << 32) + low.astype(np.int64))


def refuse_rounding(
    rows: Array, role: Role, axis: int | None = None, advice: str = _WAYS_OUT
) -> None:
    """Refuse integers that float64 changes.

    With an `axis`, allow it where the change is below a millionth of the range along that axis.
    """
    if not _may_be_rounded(rows, role):
        return
    floats = as_floats(rows, role.argument, names=role.names)
    is_exact = rounding_errors(rows) == 0
    if axis is not None:
        is_exact |= ~is_coarse(floats.min(axis, keepdims=True), floats.max(axis, keepdims=True))
    for column in np.flatnonzero(~is_exact.all(axis=0)).tolist():
        raise _inexact_error(
            role, rows[:, column], is_exact[:, column], column, rows.shape[1], advice
        )


def _refuse_collisions(role: Role, column: int, dim: int, values: Array) -> None:
    floats = as_floats(values, role.argument)
    if len(set(values.tolist())) > len(np.unique(floats)):
        raise _inexact_error(role, values, rounding_errors(values) == 0, column, dim)


def _inexact_error(
    role: Role, values: Array, is_exact: Array, column: int, dim: int, advice: str = _WAYS_OUT
) -> InputError:
    row = int(is_exact.argmin())
    return InputError(
        Name(role.argument),
        f" has {values[row]}",
        role.place(row, column, dim),
        f", which float64 cannot hold beside the other points; {advice}",
    )


def _may_round(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "O" or (dtype.kind in "iu" and dtype.itemsize == 8)


def _may_be_rounded(rows: Array, role: Role, floats: Array | None = None) -> bool:
    if rows.dtype != object:
        return has_large_integers(rows)
    if floats is None:
        floats = as_floats(rows, role.argument, names=role.names)
    return bool((np.abs(floats) >= EXACT_INTEGERS).any())


def _shifted(rows: Array, floats: Array, origin: Floats) -> tuple[Floats, Array]:
    """rows − origin, and where that is exact."""
    lost = rounding_errors(rows)
    with np.errstate(all="ignore"):
        high = floats - origin
        shifted = high + lost
        is_exact = (high + origin == floats) & (floats - high == origin) & (shifted - high == lost)
    return shifted, is_exact | ~np.isfinite(floats)
