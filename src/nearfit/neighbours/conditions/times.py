"""Reading `valid` and `at` as integers that compare exactly as the times do.

The queries' times keep their own unit. Each start is rounded up to that unit and each stop down,
which changes no comparison.
"""

import datetime
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_floats, is_missing
from nearfit.core.inputs.dates import as_column, exact_days, has_time_zone

NEVER, EARLIEST, LATEST = -(2**63), -(2**63) + 1, 2**63 - 1

_KINDS = {"M": "dates", "m": "durations"}


class Times(NamedTuple):
    """One argument's times: int64 ticks or float64, with 0 for those that are missing."""

    argument: str
    values: Array
    is_missing: Array
    kind: str | None  # such as "dates"; None if all are missing
    tick: Fraction  # in days, or 1 for numbers

    @property
    def unit(self) -> tuple[Any, ...]:
        return self.kind, self.tick, self.values.dtype

    def keys(self) -> Ints:
        """Integers in the order of the times, with NEVER for those that are missing."""
        keys = _ordered(self.values)
        return np.where(self.is_missing, NEVER, keys) if self.is_missing.any() else keys


def read_times(given: Any, argument: str, count: int, things: str) -> Times:
    """One time for all of `count` things, or one each."""
    column = _typed(as_column([given] if _is_one(given) else given, argument), argument)
    if column.shape != (count,) and not _is_one(given):
        raise InputError(
            Name(argument),
            f" must be one time or one for each of the {count} {things}, "
            f"not of shape {column.shape}",
        )
    column, tick = column.ravel(), Fraction(1)
    kind, missing = _KINDS.get(column.dtype.kind, "numbers"), column != column
    if kind != "numbers" and not missing.all():
        column, tick = _in_ticks(column, argument)
    if kind == "dates" and has_time_zone([given] if _is_one(given) else given, argument):
        kind = "dates with a time zone"
    if missing.any():
        column = np.where(missing, 0, column.astype(np.int64) if kind != "numbers" else column)
    values = column.astype(np.float64 if column.dtype.kind == "f" else np.int64, copy=False)
    return Times(argument, values, missing, None if missing.all() else kind, tick)


def spans_of(starts: Times, stops: Times, at: Times, count: int) -> Ints:
    """For each of `count` points, the first and last of `at.keys()` at which it is open."""
    typed = [times for times in (starts, stops, at) if times.kind]
    for times in typed[1:]:
        if times.kind != typed[0].kind:
            raise _unlike(typed[0], times)
    spans = np.empty((count, 2), np.int64)
    (first, is_late), (last, is_early) = _rounded(starts, at, 1), _rounded(stops, at, -1)
    spans[:, 0] = np.where(starts.is_missing, EARLIEST, np.maximum(_ordered(first), EARLIEST))
    spans[:, 1] = np.where(stops.is_missing, LATEST, _ordered(last))
    spans[np.broadcast_to(is_late | is_early, count)] = LATEST, EARLIEST
    return spans


def _is_one(given: Any) -> bool:
    return isinstance(given, str) or not hasattr(given, "__len__") or getattr(given, "ndim", 1) == 0


def _typed(column: Array, argument: str) -> Array:
    """A column as dates, durations, floats or integers. Integers beside gaps stay objects."""
    if column.dtype.kind in "Mmif" or (
        column.dtype.kind == "u" and column.max(initial=0) <= LATEST
    ):
        return column
    values = column.ravel().tolist()
    if any(isinstance(value, datetime.timedelta | np.timedelta64) for value in values):
        spans = [_duration(value, argument, row) for row, value in enumerate(values)]
        return np.array(spans).reshape(column.shape)
    for row, value in enumerate(values):
        is_huge = isinstance(value, int | np.integer) and abs(int(value)) > LATEST
        if is_huge or isinstance(value, str | bytes | bool):
            hint = "; parse it first, as pd.to_datetime does" * isinstance(value, str)
            problem = f" must hold dates, durations or numbers of 64 bits, but has {value!r}"
            raise InputError(Name(argument), problem, in_row([row]), hint)
    if all(isinstance(value, int | np.integer) or is_missing(value) for value in values):
        exact = [np.nan if is_missing(value) else int(value) for value in values]
        return np.array(exact, object).reshape(column.shape)
    return as_floats(column, argument)


def _duration(value: Any, argument: str, row: int) -> Any:
    if is_missing(value):
        return np.timedelta64("NaT", "D")
    if not isinstance(value, datetime.timedelta | np.timedelta64):
        raise InputError(Name(argument), f" holds durations, but also {value!r}", in_row([row]))
    # pandas' Timedelta has nanoseconds, which NumPy's constructor would drop.
    return value.to_timedelta64() if hasattr(value, "to_timedelta64") else np.timedelta64(value)


def _in_ticks(times: Array, argument: str) -> tuple[Ints, Fraction]:
    unit = np.datetime_data(times.dtype)
    if unit[0] in ("Y", "M", "generic"):
        if times.dtype.kind == "m":
            raise InputError(Name(argument), " has durations of no fixed length; give them in days")
        times, unit = times.astype("datetime64[D]"), ("D", 1)
    return times.astype(np.int64), exact_days(np.datetime64(1, unit))


def _unlike(first: Times, second: Times) -> InputError:
    are_dates = all(str(times.kind).startswith("dates") for times in (first, second))
    return InputError(
        Name(second.argument),
        f" holds {second.kind}, but ",
        Name(first.argument),
        f" holds {first.kind}; ",
        "give both a zone, as t.tz_localize(zone) does" if are_dates else "give both the same kind",
    )


def _rounded(ends: Times, at: Times, way: int) -> tuple[Array, Array]:
    """`ends` in the unit of `at`, rounded up (1) or down (-1), and which lie past all times."""
    values, nowhere = ends.values, np.zeros(1, bool)
    if ends.unit == at.unit or not (ends.kind and at.kind):
        return values, nowhere
    if at.values.dtype.kind == "f":
        near = values.astype(np.float64)
        large = np.flatnonzero(np.abs(near) >= 2**53)
        short = large[way * near[large].astype(object) < way * values[large].astype(object)]
        near[short] = np.nextafter(near[short], way * np.inf)
        return near, nowhere
    ratio = ends.tick / at.tick
    if values.dtype.kind == "f":
        values = np.ceil(values) if way > 0 else np.floor(values)
        is_above, is_below = values >= 2.0**63, values <= -(2.0**63)
        whole = np.where(is_above | is_below, 0, values).astype(np.int64)
    else:
        if min(ratio.as_integer_ratio()) > 1 or max(ratio.as_integer_ratio()) > LATEST:
            values = values.astype(object)  # units so odd that only Python's integers will do
        scaled = values * ratio.numerator
        whole = -(-scaled // ratio.denominator) if way > 0 else scaled // ratio.denominator
        tested, most = (whole, LATEST) if values.dtype == object else (values, LATEST // ratio)
        is_above, is_below = tested > min(most, LATEST), tested < -min(most, LATEST)
    whole = np.where(is_above, LATEST, np.where(is_below, EARLIEST, whole)).astype(np.int64)
    return whole, is_above if way > 0 else is_below


def _ordered(values: Array) -> Ints:
    """Integers in the order of `values`."""
    if values.dtype.kind != "f":
        return values
    bits: Ints = values.view(np.int64)
    return np.where(bits < 0, -(bits & LATEST), bits)
