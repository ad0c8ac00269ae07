"""Times along one predictor, counted in ticks: microseconds, or their own unit if that is finer.

Days would round every time. Float64 holds 2⁵³ ticks exactly: 285 years of microseconds, or 104 days
of nanoseconds. Beyond that, windows of the past round so that no time sees a later one.
"""

from fractions import Fraction

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.inputs.dates import Origin, days_from, ticks_in_a_day
from nearfit.core.inputs.frames import EXACT_INTEGERS
from nearfit.core.inputs.predictors import Predictors, to_floats
from nearfit.core.inputs.samples import Columns, Samples, samples_of

_MICROSECONDS = Fraction(86400 * 10**6)  # in a day
_DAY_ROUNDING = 2.0**-51  # of a number of days that was made from ticks, and is turned back


class Clock:
    """How a smooth counts its x. Plain numbers and several predictors stay as they are read."""

    def __init__(self, predictors: Predictors, is_past: bool = False) -> None:
        self._origins, self._keeps_order = predictors.origins, False
        self.origin: Origin | None = self._origins[0] if len(self._origins) == 1 else None
        self.per_day = 1.0
        self._rounded: tuple[Array, Floats] | None = None  # the rows' sorted times, and their x
        if self.origin is not None:
            is_fine = ticks_in_a_day(self.origin) >= _MICROSECONDS
            self._unit = self.origin.dtype if is_fine else np.dtype("M8[us]")
            self._parts = max(ticks_in_a_day(self.origin), _MICROSECONDS)
            # Coarser times lie too far apart for rounding to merge them.
            self.per_day, self._keeps_order = float(self._parts), is_past and is_fine

    def count(self, column: Array, origin: Origin | None = None) -> Floats:
        """The nearest float to each entry. Numbers in place of times are days."""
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
        """Ticks, which are whole if the days were, but for rounding."""
        with np.errstate(over="ignore", invalid="ignore"):
            ticks = np.multiply(days, self.per_day)
            whole = np.rint(ticks)
            return np.where(abs(ticks - whole) <= _DAY_ROUNDING * abs(ticks), whole, ticks)

    def per_days(self, derivatives: Floats, order: int) -> Floats:
        """Derivatives by ticks as derivatives by days."""
        return derivatives * self.per_day**order if order and self.per_day != 1 else derivatives

    def rows(self, samples: Samples) -> Floats:
        """The rows' x. For the past they are rounded up, and times that differ stay apart."""
        x, times = samples.x[:, 0], samples.times
        if times is None or (errors := self.rounding(times, x)) is None:
            return samples.x
        order = slice(None) if (times[1:] >= times[:-1]).all() else times.argsort()
        times, x = times[order], np.array(x)
        # As these integers, floats are in order and neighbours differ by 1.
        places = (abs(x).view(np.int64) * np.where(x < 0, -1, 1) + (errors > 0))[order]
        ranks = np.append(0, times[1:] != times[:-1]).cumsum()
        places = np.maximum.accumulate(places - ranks) + ranks
        x[order] = rounded = np.copysign(abs(places).view(np.float64), places)
        self._rounded = times, rounded
        return x[:, None]

    def points(self, columns: list[Array]) -> Floats:
        """New x, of shape (m, predictors). For the past they lie with the last row up to them."""
        points = np.column_stack(list(map(self.count, columns, self._origins)))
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


def samples_in_ticks(table: Columns) -> Samples:
    """The complete rows of a table that has been checked."""
    return with_times(samples_of(table, Clock(table.predictors).count), table)


def with_times(samples: Samples, table: Columns) -> Samples:
    """The rows with a copy of their times, if that is what their only predictor holds."""
    column, *others = table.x
    if others or column.dtype.kind not in "mM":
        return samples
    times = column if samples.kept is None else column[samples.kept]
    return samples._replace(times=times.astype(times.dtype.newbyteorder("=")))
