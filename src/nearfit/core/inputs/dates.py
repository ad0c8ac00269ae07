"""Dates and durations as numbers: days from an origin, which for durations is a duration of 0.

A date with a time zone becomes UTC, and one without stays as it is. Since they then look alike,
`has_time_zone` tells which they were, so that the two kinds are never compared.
"""

import datetime
import re
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_array, is_missing
from nearfit.core.inputs.frames import as_series, decoded, is_numpy_series, is_polars_series

Origin = np.datetime64 | np.timedelta64

_MOST_DAYS = {"us": 10**8, "ns": 10**5}  # these units count a little further
_PYTHON_DATES = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31", "us")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_ISO_DATE = re.compile(r"(\d{4}-\d\d(?:-\d\d)?|\d{4}-\d\d-\d\d[T ][\d:.]+)(Z|[+-][\d:]+)?")


def as_column(values: Any, name: str) -> Array:
    """`values` as an array: of datetime64 in UTC if they are dates, otherwise as they are."""
    if type(values) is np.ndarray and values.dtype.kind != "O":
        return values
    array = as_array(values, name)
    if array.dtype.kind != "O":
        return array
    first = next((value for value in array.flat if not is_missing(value)), None)
    if not isinstance(first, datetime.date | np.datetime64):
        return array
    return _in_one_unit(array, _instant, name)


def as_durations(values: Any, argument: str) -> Array:
    """Durations of any library as timedelta64."""
    array = as_array(values, argument)
    return array if array.dtype.kind == "m" else _in_one_unit(array, _duration, argument)


def _in_one_unit(objects: Array, read: Callable[..., Any], argument: str) -> Array:
    """What `read` makes of each object, as an array in the finest of their units."""
    times = [read(value, argument, place) for place, value in np.ndenumerate(objects)]
    units = {time.dtype for time in times}
    joined = np.empty(len(times), np.result_type(*units) if units else "m8[D]")
    for unit in units:
        rows = np.flatnonzero([time.dtype == unit for time in times])
        own = np.array([times[row] for row in rows], unit)
        # NumPy wraps a time around that the finest unit cannot count, or since 2.5 raises.
        for row in rows[_is_beyond(own, joined.dtype)][:1]:
            raise InputError(
                Name(argument),
                f" has {times[row]}",
                in_row(tuple(map(int, np.unravel_index(row, objects.shape)))),
                f", which is beyond the range of {joined.dtype}, the unit of other times in it; "
                "give those a longer unit, such as microseconds",
            )
        joined[rows] = own
    return joined.reshape(objects.shape)


def _is_beyond(times: Array, finer: np.dtype[Any]) -> Array:
    """Which times lie outside the range of a finer unit."""
    if times.dtype == finer or np.isnat(times).all():
        return np.zeros(len(times), bool)
    last = np.array(2**63 - 1).view(finer).astype(times.dtype).view(np.int64)
    return np.asarray((np.abs(times.view(np.int64)) > last) & ~np.isnat(times))


def _instant(value: Any, name: str, place: tuple[int, ...]) -> Any:
    if is_missing(value):
        return np.datetime64("NaT", "D")
    if hasattr(value, "to_datetime64"):  # pandas' Timestamp, which has nanoseconds
        return value.to_datetime64()
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return np.datetime64(value.astimezone(datetime.UTC).replace(tzinfo=None))
    if isinstance(value, datetime.date | np.datetime64):
        return np.datetime64(value)
    raise InputError(Name(name), f" holds dates, but also {value!r}", in_row(place))


def as_times(given: Any, argument: str, takes_text: bool) -> Any:
    """An x whose periods, Python durations and, if it `takes_text`, ISO dates have become times.

    A period stands for its start. Anything else is returned as it is.
    """
    kind: Any = getattr(given, "dtype", None)
    if type(kind).__name__ == "PeriodDtype":
        return getattr(given, "dt", given).to_timestamp()
    is_typed = hasattr(kind, "is_numeric") and (kind.is_numeric() or kind.is_temporal())  # Polars
    if is_typed or getattr(kind, "kind", "O") in "biufmM":
        return given
    array = as_array(given, argument)
    if array.dtype.kind not in "OUT":
        return given if array.dtype.kind == "M" else array  # an array would have lost the zone
    first = next((value for value in array.flat if not is_missing(value)), None)
    if isinstance(first, datetime.timedelta | np.timedelta64):
        return as_durations(array, argument)
    has_text = takes_text and any(isinstance(value, str) for value in array.flat)
    if not (has_text or type(first).__name__ == "Period"):
        return array
    times = (_time(value, argument, place) for place, value in np.ndenumerate(array))
    return np.fromiter(times, object, array.size).reshape(array.shape)


def _duration(value: Any, argument: str, place: tuple[int, ...]) -> Any:
    if is_missing(value):
        return np.timedelta64("NaT", "D")
    if hasattr(value, "to_timedelta64"):  # pandas' Timedelta, which has nanoseconds
        return value.to_timedelta64()
    if isinstance(value, datetime.timedelta):  # the longest are too many microseconds
        return np.timedelta64(value) if abs(value.days) < 10**8 else np.timedelta64(value.days, "D")
    if isinstance(value, np.timedelta64):
        refuse_unfixed_length(value, argument)
        return value
    raise InputError(
        Name(argument),
        " must be a duration, such as datetime.timedelta(seconds=2), but has ",
        repr(str(value)) if isinstance(value, str) else str(value),
        in_row(place),
    )


def refuse_unfixed_length(durations: Any, argument: str) -> None:
    """Refuse durations in months, years or no unit."""
    unit = np.datetime_data(durations.dtype)[0]
    if unit in ("Y", "M", "generic") and not np.isnat(durations).all():
        raise InputError(
            Name(argument), f" is {durations.dtype}, which has no fixed length; use days or less"
        )


def _time(value: Any, argument: str, place: tuple[int, ...]) -> Any:
    if not isinstance(value, str):
        return value.to_timestamp() if type(value).__name__ == "Period" else value
    with suppress(ValueError):
        if match := _ISO_DATE.fullmatch(value):
            return datetime.datetime.fromisoformat(value) if match[2] else np.datetime64(value)
    raise InputError(
        Name(argument),
        f" has {str(value)!r}",
        in_row(place),
        "; write a date as '2024-03', '2024-03-31', '2024-03-31 14:30' or '2024-03-31 14:30+02:00'",
    )


def has_time_zone(dates: Any, argument: str) -> bool | None:
    """Whether a column of dates, as the user gave it, has a time zone. None if all are missing."""
    if is_polars_series(dates) and dates.dtype.is_temporal():
        return bool(getattr(dates.dtype, "time_zone", None))
    if is_numpy_series(dates) and dates.dtype.kind == "M":
        return False
    if (series := as_series(dates)) is not None and (kind := decoded(series).dtype).is_temporal():
        return bool(getattr(kind, "time_zone", None))
    array = as_array(dates, argument)
    if array.dtype.kind != "O":
        return False
    kinds = {getattr(v, "tzinfo", None) is not None for v in array.flat if not is_missing(v)}
    if len(kinds) > 1:
        raise InputError(Name(argument), " mixes times with and without a zone; give all a zone")
    return kinds.pop() if kinds else None


def _ticks(dates: Any) -> tuple[Array, Fraction]:
    """Dates as counts of their unit since 1970, and the number of those units in a day."""
    unit, multiple = np.datetime_data(dates.dtype)
    if unit in ("Y", "M", "W", "D", "generic"):
        return np.asarray(dates, f"{dates.dtype.kind}8[D]").view(np.int64), Fraction(1)
    fractions = ("s", "ms", "us", "ns", "ps", "fs", "as")
    per_day = {"h": 24, "m": 1440}.get(unit) or 86400 * 1000 ** fractions.index(unit)
    native = np.asarray(dates, dates.dtype.newbyteorder("="))
    return native.view(np.int64), Fraction(per_day, multiple)


def ticks_in_a_day(dates: Array | Origin) -> Fraction:
    """The ticks of their unit in a day. Weeks, months and years tick in days."""
    return _ticks(np.empty(0, dates.dtype))[1]


def exact_days(date: Origin) -> Fraction:
    """The days from 1970 to `date`."""
    ticks, per_day = _ticks(date)
    return int(ticks) / per_day


def origin_of(dates: Array) -> Origin:
    """The first of `dates`, or 1970 if all are missing. For durations, 0 in the unit of results."""
    if dates.dtype.kind == "m":
        is_fine = _ticks(dates[:0])[1] > 86400e6
        return np.timedelta64(0, "ns") if is_fine else np.timedelta64(0, "us")
    first = np.fmin.reduce(dates, axis=None) if dates.size else np.datetime64("NaT", "D")
    return np.datetime64(0, "D") if np.isnat(first) else np.datetime64(first)


def days_from(origin: Origin, dates: Array, parts: Fraction | int = 1) -> Floats:
    """The days, or these `parts` of a day, from `origin` to each date in any unit; NaN for NaT."""
    ticks, per_day = _ticks(dates)
    whole, part = divmod(exact_days(origin) * per_day, 1)
    # Of a division and a multiplication, this takes the one whose factor is exact.
    scale = np.divide if per_day >= parts else np.multiply
    factor = float(max(per_day / parts, parts / per_day))
    # The usual case, in a third of the time. NaT is the least int64, so it fails the test.
    if ticks.size and not part and max(-int(ticks.min()), int(ticks.max()), abs(whole)) < 1 << 62:
        return np.asarray(scale(ticks - whole, factor))
    # Subtracting by halves neither overflows nor rounds before the origin is taken off.
    upper, lower = divmod(whole, 1 << 32)
    elapsed = ((ticks >> 32) - float(upper)) * 2.0**32 + ((ticks & 0xFFFFFFFF) - lower)
    return np.where(np.isnat(dates), np.nan, scale(elapsed - float(part), factor))


def has_part_days(origin: Origin, dates: Array) -> bool:
    """Whether any date is not a whole number of days from `origin`, so that its count may round."""
    return any(bool(np.any(np.modf(days_from(origin, d))[0] > 0)) for d in (dates[:2], dates))


def dates_at(origin: Origin, days: Floats, strict: bool = True) -> Array:
    """The times that lie `days` after `origin`; NaT for NaN, or unless `strict` for one too far.

    They are in microseconds, but for durations that came in nanoseconds.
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
    """Times in UTC as Python's own, which unlike NumPy's can say so; None for NaT, as above."""
    flat = dates.astype("M8[us]").reshape(-1)
    is_held = (flat >= _PYTHON_DATES[0]) & (flat <= _PYTHON_DATES[1])
    for far in flat[~is_held & ~np.isnat(flat)][: int(strict)]:
        raise InputError(f"a result lies at {far}, beyond the years of a time with a zone")
    times = np.full(len(flat), None)
    times[is_held] = (flat[is_held] - np.datetime64(0, "us")).astype(object) + np.array(_EPOCH)
    return times.reshape(dates.shape)
