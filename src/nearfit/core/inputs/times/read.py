"""Reading the dates and durations of any library as datetime64 and timedelta64.

A date with a time zone becomes UTC, and one without stays as it is. Since they then look alike,
`has_time_zone` tells which they were, so that the two kinds are never compared.
"""

import datetime
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import repeat
from operator import floordiv, sub
from types import NoneType
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_array, first_present, is_missing
from nearfit.core.inputs.frames import (
    as_series,
    decoded,
    is_numpy_series,
    is_polars_series,
    only_column,
)
from nearfit.core.inputs.times.units import (
    NAT,
    finest_unit,
    in_plain_unit,
    in_unit,
    refuse_unfixed_length,
)

# The kinds of time that cannot be compared, as errors and saved files call them.
DURATIONS, NAIVE, ZONED = "durations", "dates without a time zone", "dates with a time zone"

Date = datetime.date | np.datetime64
Duration = datetime.timedelta | np.timedelta64

_EPOCH, _UTC_EPOCH = (datetime.datetime(1970, 1, 1, tzinfo=zone) for zone in (None, datetime.UTC))
_MICROSECOND = datetime.timedelta(microseconds=1)
_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ][\d:.]+(?P<zone>Z|[+-][\d:]+)?)?)?")


def as_column(values: Any, name: str) -> Array:
    """`values` as an array: of datetime64 in UTC if they are dates, otherwise as they are."""
    if type(values) is np.ndarray and values.dtype.kind != "O":
        return values
    array = as_array(values, name)
    has_dates = array.dtype.kind == "O" and isinstance(first_present(array.flat), Date)
    return _in_one_unit(array, "M", name) if has_dates else array


def as_durations(values: Any, argument: str) -> Array:
    """Durations of any library as timedelta64."""
    array = as_array(values, argument)
    return array if array.dtype.kind == "m" else _in_one_unit(array, "m", argument)


def _in_one_unit(objects: Array, kind: str, argument: str) -> Array:
    """Dates (of `kind` "M") or durations ("m") as an array in the finest of their units."""
    plain = _plain_times(objects.ravel().tolist()) if objects.dtype == object else None
    if plain is not None and plain.dtype.kind == kind:
        return plain.reshape(objects.shape)
    read = _instant if kind == "M" else _duration
    times = [read(value, argument, place) for place, value in np.ndenumerate(objects)]
    units = {time.dtype for time in times}
    joined = np.empty(objects.shape, finest_unit(*units) if units else "m8[D]")
    for unit in units:
        rows = np.flatnonzero([time.dtype == unit for time in times])
        own = np.full(objects.shape, NAT).view(unit)  # each keeps its row, which an error names
        own.flat[rows] = np.array([times[row] for row in rows], unit)
        joined.flat[rows] = in_unit(own, joined.dtype, argument, with_row=True).flat[rows]
    return joined


def _plain_times(values: list[Any]) -> Array | None:
    """The fast path, for gaps and one of Python's own types of time; None for anything else."""
    types = set(map(type, values))
    present = [value for value in values if value is not None] if NoneType in types else values
    types.discard(NoneType)
    try:
        if types == {datetime.date}:
            days = np.fromiter(map(datetime.date.toordinal, present), np.int64, len(present))
            ticks, unit = days - _EPOCH.toordinal(), "M8[D]"
        elif types == {datetime.datetime}:
            epoch = _EPOCH if present[0].tzinfo is None else _UTC_EPOCH
            ticks, unit = _microseconds(map(sub, present, repeat(epoch))), "M8[us]"
        elif types == {datetime.timedelta}:
            ticks, unit = _microseconds(present), "m8[us]"
        else:
            return None
    except (TypeError, OverflowError):  # only some have a zone, or a duration is too long
        return None
    if present is values:
        return ticks.view(unit)
    with_gaps = np.full(len(values), NAT)
    with_gaps[[value is not None for value in values]] = ticks
    return with_gaps.view(unit)


def _microseconds(spans: Iterable[datetime.timedelta]) -> Ints:
    return np.fromiter(map(floordiv, spans, repeat(_MICROSECOND)), np.int64)


def _instant(value: Any, name: str, place: tuple[int, ...]) -> Any:
    if is_missing(value):
        return np.datetime64("NaT", "D")
    if hasattr(value, "to_datetime64"):  # pandas' Timestamp, which has nanoseconds
        return value.to_datetime64()
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return np.datetime64((value - _UTC_EPOCH) // _MICROSECOND, "us")
    if isinstance(value, Date):
        return np.datetime64(value)
    raise InputError(Name(name), f" holds dates, but also {value!r}", in_row(place))


def as_times(given: Any, argument: str, takes_text: bool) -> Any:
    """Turn periods, Python's durations and, if `takes_text`, ISO dates into times.

    A period stands for its start. Other values are left as they are.
    """
    kind: Any = getattr(given, "dtype", None)
    if type(kind).__name__ == "PeriodDtype" and hasattr(given, "to_timestamp"):
        return getattr(given, "dt", given).to_timestamp()
    is_typed = hasattr(kind, "is_numeric") and (kind.is_numeric() or kind.is_temporal())  # Polars
    if is_typed or getattr(kind, "kind", "O") in "biufmM":
        return given
    array = as_array(given, argument)
    if array.dtype.kind not in "OUT":
        return given if array.dtype.kind == "M" else array  # an array would have lost the zone
    first = first_present(array.flat)
    if isinstance(first, Duration):
        return as_durations(array, argument)
    if not takes_text and isinstance(first, str) and _ISO_DATE.fullmatch(first):
        row = next(place for place, value in np.ndenumerate(array) if not is_missing(value))
        raise InputError(
            Name(argument),
            f" must hold real numbers, but has {str(first)!r}",
            in_row(row),
            "; text is not read as dates here, so convert it, as pd.to_datetime does",
        )
    has_text = takes_text and any(isinstance(value, str) for value in array.flat)
    if not (has_text or type(first).__name__ == "Period"):
        return array
    times = (_parsed(value, argument, place) for place, value in np.ndenumerate(array))
    return np.fromiter(times, object, array.size).reshape(array.shape)


def _duration(value: Any, argument: str, place: tuple[int, ...]) -> Any:
    if is_missing(value):
        return np.timedelta64("NaT", "D")
    if hasattr(value, "to_timedelta64"):  # pandas' Timedelta, which has nanoseconds
        return value.to_timedelta64()
    if isinstance(value, datetime.timedelta):  # the longest overflow int64 microseconds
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


def _parsed(value: Any, argument: str, place: tuple[int, ...]) -> Any:
    if not isinstance(value, str):
        return value.to_timestamp() if type(value).__name__ == "Period" else value
    with suppress(ValueError):
        if match := _ISO_DATE.fullmatch(value):
            return datetime.datetime.fromisoformat(value) if match["zone"] else np.datetime64(value)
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
    values = array.ravel().tolist()
    if not set(map(type, values)) <= {datetime.date, datetime.datetime}:
        values = [value for value in values if not is_missing(value)]
    kinds = {getattr(value, "tzinfo", None) is not None for value in values}
    if len(kinds) > 1:
        raise InputError(Name(argument), " mixes times with and without a zone; give all a zone")
    return kinds.pop() if kinds else None


def holds_times(values: Any) -> bool:
    """Whether `values` is one column of dates or durations, by its type or its first value."""
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind != "O":
        return dtype.kind in "mM" and values.shape[1:] in ((), (1,))
    if isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim):
        first = first_present(values)
        if isinstance(first, list | tuple | np.ndarray):
            return len(first) == 1 and holds_times(first)
        return isinstance(first, Date | Duration)
    column = only_column(values)
    if is_polars_series(column) and column.dtype.is_temporal():
        return str(column.dtype) != "Time"
    if len(getattr(column, "shape", ())) > 1 or (series := as_series(column)) is None:
        return False
    kind = str(decoded(series).dtype)
    if kind in ("Object", "Categorical", "Unknown"):  # the last is Arrow's date64
        return holds_times(series.drop_nulls()[:1].to_list())
    return kind.startswith(("Date", "Duration"))


def read_times(values: Any, argument: str) -> tuple[Array, str | None]:
    """An array of dates in UTC or of durations, and which they are; None if there is no value."""
    column = only_column(values)
    array = as_array(column, argument)
    array = array if column is values else array[:, None]
    if array.dtype.kind not in "mM":
        first = first_present(array.flat)
        if first is None:
            return np.full(array.shape, "NaT", "M8[D]"), None
        if isinstance(first, Duration):
            array = as_durations(array, argument)
        elif (array := as_column(array, argument)).dtype.kind != "M":
            shown = repr(str(first)) if isinstance(first, str) else first
            raise InputError(
                Name(argument),
                f" must hold dates or durations, as the other side does, but has {shown}; "
                "convert it, as np.datetime64 or pd.to_datetime does",
            )
    if array.dtype.kind == "m":
        return in_plain_unit(array, argument), DURATIONS
    is_zoned = has_time_zone(column, argument)
    return in_plain_unit(array, argument), ZONED if is_zoned else NAIVE


def read_durations(values: Any, argument: str) -> Array:
    """Durations of any library as timedelta64 in a plain unit."""
    return in_plain_unit(as_durations(values, argument), argument)
