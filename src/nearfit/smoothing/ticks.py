"""Times along one predictor, counted in ticks: microseconds, or their own unit if they need it.

Days would round every time. Float64 holds 2⁵³ ticks exactly: 285 years of microseconds, or 104 days
of nanoseconds. Beyond that, windows of the past round so that no time sees a later one.
"""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.core.inputs.predictors import Predictors, to_floats
from nearfit.core.inputs.rounding import first_rounded
from nearfit.core.inputs.samples import Columns, Samples, samples_of
from nearfit.core.inputs.times.days import Origin, days_from, ticks_in_a_day
from nearfit.core.jit.decorators import kernel

_MICROSECONDS = Fraction(86400 * 10**6)  # in a day
_DAY_ROUNDING = 2.0**-51  # of a number of days that was made from ticks, and is turned back


@cache
def _ticks_for(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], Fraction, float, bool]:
    """The unit to count such times in, its ticks in a day (twice), and whether it is their own."""
    per_day = ticks_in_a_day(np.empty(0, dtype))
    if per_day >= _MICROSECONDS:
        return dtype, per_day, float(per_day), True
    return np.dtype("M8[us]"), _MICROSECONDS, float(_MICROSECONDS), False


class Clock:
    """Turns a smooth's x into floats: a single predictor of times into ticks, others as usual."""

    def __init__(self, predictors: Predictors, is_past: bool = False) -> None:
        self._origins, self._keeps_order = predictors.origins, False
        self.origin: Origin | None = self._origins[0] if len(self._origins) == 1 else None
        self.per_day = 1.0
        self._rounded: tuple[Array, Floats] | None = None  # the rows' sorted times, and their x
        if self.origin is not None:
            self._unit, self._parts, self.per_day, is_fine = _ticks_for(self.origin.dtype)
            # Coarser times lie too far apart for rounding to merge them.
            self._keeps_order = is_past and is_fine

    def count(self, column: Array, origin: Origin | None = None) -> Floats:
        """A column of x as floats. A number given in place of a time counts days."""
        if self.origin is None:
            return to_floats(column, origin)
        if column.dtype.kind not in "mM":
            return self.from_days(to_floats(column))
        ticks = days_from(self.origin, column, self._parts)
        if ticks_in_a_day(column) > self._parts:  # the last instant of a day is not the next day
            whole = self.count(column.astype(self._unit))
            ticks = np.maximum(np.minimum(ticks, np.nextafter(whole + 1, -np.inf)), whole)
        return ticks

    def from_days(self, days: Floats | float) -> Floats:
        """Days as ticks. A result within rounding of a whole tick becomes that tick."""
        with np.errstate(over="ignore", invalid="ignore"):
            ticks = np.multiply(days, self.per_day)
            whole = np.rint(ticks)
            return np.where(abs(ticks - whole) <= _DAY_ROUNDING * abs(ticks), whole, ticks)

    def per_days(self, derivatives: Floats, order: int) -> Floats:
        """Turn derivatives per tick into derivatives per day, in place."""
        if order and self.per_day != 1:
            derivatives *= self.per_day**order
        return derivatives

    def rows(self, samples: Samples) -> Floats:
        """The rows' x. For the past they are rounded up, and times that differ stay apart."""
        x, times = samples.x[:, 0], samples.times
        if times is None or self.origin is None or not self._keeps_order:
            return samples.x
        if max(-x.min(), x.max()) < EXACT_INTEGERS:
            return samples.x
        order = slice(None) if (times[1:] >= times[:-1]).all() else times.argsort()
        times, rounded = times[order].astype(self._unit, copy=False), np.empty(len(x))
        origin, nearest = int(self.origin.view(np.int64)), x[order]
        _round_up(
            times.view(np.int64), origin, nearest, nearest.view(np.int64), rounded.view(np.int64)
        )
        self._rounded = times, rounded
        if not isinstance(order, slice):
            nearest[order] = rounded
            return nearest[:, None]
        return rounded[:, None]

    def points(self, columns: list[Array]) -> Floats:
        """New x as floats of shape (m, predictors).

        For the past they are rounded down, but never below the last row at or before them.
        """
        points = np.column_stack(list(map(self.count, columns, self._origins)))
        if not self._keeps_order:
            return points
        (times, *_), z = columns, points[:, 0]
        if (errors := self.rounding(times, z)) is not None:
            np.nextafter(z, -np.inf, out=z, where=errors < 0)
        if self._rounded and times.dtype.kind in "mM":
            rows, x = self._rounded
            near = np.flatnonzero((z >= np.nextafter(x[0], -np.inf)) & (z <= x[-1]))
            last = rows.searchsorted(times[near].astype(self._unit), "right") - 1
            z[near] = np.maximum(z[near], np.where(last < 0, -np.inf, x[last]))
        return points

    def rounding(self, times: Array, ticks: Floats) -> Array | None:
        """For the past, the whole ticks that rounding took from each time. None if it took none."""
        if not self._keeps_order or self.origin is None or times.dtype.kind not in "mM":
            return None
        if not (is_large := abs(ticks) >= EXACT_INTEGERS).any():
            return None
        with np.errstate(invalid="ignore"):  # both sides wrap around alike, or are not used
            counted = (ticks / 2).astype(np.int64) * 2
        origin = self.origin.view(np.int64)
        errors = (times.astype(self._unit).view(np.int64) - origin - counted) * is_large
        return errors if errors.any() else None


@kernel
def _round_up(times: Ints, origin: int, x: Floats, bits: Ints, out: Ints) -> None:
    """Round sorted times up to floats, keeping distinct times distinct.

    `x` holds the nearest floats, `bits` is its view as integers, and `out` gets such bits too.
    """
    for row in range(len(x)):
        own = bits[row]
        if abs(x[row]) >= EXACT_INTEGERS:
            step = 1 if x[row] > 0 else -1  # to the next float
            own += step * (times[row] - origin - 2 * int(x[row] / 2) > 0)
            if row and (own <= out[row - 1] if step > 0 else own >= out[row - 1]):
                own = out[row - 1] + step * (times[row] != times[row - 1])
        out[row] = own


def refuse_merged_integers(exact: Array | None, is_past: bool) -> None:
    """Refuse windows of the past on an x whose integers differ, but not as floats."""
    if not is_past or exact is None or first_rounded(exact) is None:
        return
    distinct = np.unique(exact[~np.isnan(as_floats(exact, "x"))])
    for i in np.flatnonzero(np.diff(distinct.astype(np.float64)) == 0)[:1]:
        raise InputError(
            Name("x"),
            f" has {distinct[i]} and {distinct[i + 1]}, which float64 cannot tell apart, so the "
            "first would see the second; subtract an origin",
            Name("datetime64", ", or pass nanoseconds as datetime64[ns]"),
        )


def in_coarsest_ticks(table: Columns, is_past: bool) -> Columns:
    """The table with nanoseconds as microseconds if all are whole, so that results do not differ.

    Windows of the past keep their unit, since a later row could otherwise change it.
    """
    (column, *others), origin = table.x, table.predictors.origins[0]
    if is_past or others or origin is None or column.dtype.str[-4:] != "[ns]":
        return table
    ticks, unit = column.view(column.dtype.byteorder + "i8"), f"{column.dtype.kind}8[us]"
    coarse = ticks // 1000
    if len(odd := np.flatnonzero(coarse * 1000 != ticks)) and not np.isnat(column[odd]).all():
        return table
    coarse[odd] = ticks[odd]  # NaT
    predictors = table.predictors._replace(origins=(origin.astype(unit),))
    return replace(table, x=[coarse.view(unit)], predictors=predictors)


def samples_in_ticks(table: Columns) -> Samples:
    """The complete rows of a table that has been checked."""
    if table.predictors.origins[0] is None:
        return samples_of(table)
    return with_times(samples_of(table, Clock(table.predictors).count), table)


def with_times(samples: Samples, table: Columns) -> Samples:
    """The rows with a copy of their times, if that is what their only predictor holds."""
    column, *others = table.x
    if others or column.dtype.kind not in "mM":
        return samples
    times = column if samples.kept is None else column[samples.kept]
    return samples._replace(times=times.astype(times.dtype.newbyteorder("=")))
