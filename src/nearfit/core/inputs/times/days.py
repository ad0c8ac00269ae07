"""Times as numbers for fits and smooths: days from an origin, which for durations is 0."""

import datetime
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError
from nearfit.core.inputs.times.units import DAY, NANOSECOND, as_ticks, tick

Origin = np.datetime64 | np.timedelta64

_MOST_DAYS = {"us": 10**8, "ns": 10**5}  # a little less than int64 can count
_PYTHON_DATES = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31", "us")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@cache
def _per_day(dtype: np.dtype[Any]) -> Fraction:
    return Fraction(DAY, tick(dtype))


def ticks_in_a_day(dates: Array | Origin) -> Fraction:
    """How many of their ticks make a day."""
    return _per_day(dates.dtype)


def exact_days(date: Origin) -> Fraction:
    """The days from 1970 to `date`."""
    return int(as_ticks(date)) / _per_day(date.dtype)


def origin_of(dates: Array) -> Origin:
    """The first of `dates`, or 1970 if all are missing. For durations, 0 in the unit of results."""
    if dates.dtype.kind == "m":
        is_fine = tick(dates.dtype) < 1000 * NANOSECOND
        return np.timedelta64(0, "ns") if is_fine else np.timedelta64(0, "us")
    first = np.fmin.reduce(dates, axis=None) if dates.size else np.datetime64("NaT", "D")
    return np.datetime64(0, "D") if np.isnat(first) else np.datetime64(first)


def days_from(origin: Origin, dates: Array, parts: Fraction | int = 1) -> Floats:
    """The time from `origin` to each date, in days of so many `parts`; NaN for NaT."""
    ticks, per_day = as_ticks(dates), _per_day(dates.dtype)
    whole, part = divmod(exact_days(origin) * per_day, 1)
    # Divide or multiply, whichever makes the factor a whole number, and so exact.
    scale = np.divide if per_day >= parts else np.multiply
    factor = float(max(per_day / parts, parts / per_day))
    # The usual case, in a third of the time. NaT is the least int64, so it fails the test.
    if ticks.size and not part and max(-int(ticks.min()), int(ticks.max()), abs(whole)) < 1 << 62:
        return np.asarray(scale(ticks - whole, factor))
    # Subtract the upper and lower 32 bits apart, so that nothing overflows or rounds too early.
    upper, lower = divmod(whole, 1 << 32)
    elapsed = ((ticks >> 32) - float(upper)) * 2.0**32 + ((ticks & 0xFFFFFFFF) - lower)
    return np.where(np.isnat(dates), np.nan, scale(elapsed - float(part), factor))


def has_part_days(origin: Origin, dates: Array) -> bool:
    """Whether any date is not a whole number of days from `origin`, so that its count may round."""
    return any(bool(np.any(np.modf(days_from(origin, d))[0] > 0)) for d in (dates[:2], dates))


def dates_at(origin: Origin, days: Floats, strict: bool = True) -> Array:
    """The times that lie `days` after `origin`; NaT for NaN.

    They are in microseconds, except for durations that came in nanoseconds. One that is out of
    range is refused if `strict`, and otherwise NaT.
    """
    unit = "ns" if origin.dtype == "m8[ns]" else "us"
    if np.any(is_far := np.abs(days) > _MOST_DAYS[unit]):
        if strict:
            far = f"over {_MOST_DAYS[unit]:,} days from {origin}"
            raise InputError(f"a result lies {far}, too far for a date or duration")
        days = np.where(is_far, np.nan, days)
    ticks = np.rint(days * (86400e9 if unit == "ns" else 86400e6)).astype(f"m8[{unit}]")
    return np.asarray(origin.astype(f"{origin.dtype.kind}8[{unit}]") + ticks)


def in_utc(dates: Array, strict: bool = True) -> Array:
    """Times in UTC as Python's datetimes, which unlike NumPy's can hold a zone; None for NaT.

    One that is out of range is refused if `strict`, and otherwise None.
    """
    flat = dates.astype("M8[us]").reshape(-1)
    is_held = (flat >= _PYTHON_DATES[0]) & (flat <= _PYTHON_DATES[1])
    for far in flat[~is_held & ~np.isnat(flat)][: int(strict)]:
        raise InputError(f"a result lies at {far}, beyond the years of a time with a zone")
    times = np.full(len(flat), None)
    times[is_held] = (flat[is_held] - np.datetime64(0, "us")).astype(object) + np.array(_EPOCH)
    return times.reshape(dates.shape)
