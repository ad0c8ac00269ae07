"""One column of a mixed table as floats that lose nothing, and back.

A number, or a time in nanoseconds, is held as `high + low`: the nearest float and its rounding
error. Text and categories are held as positions in a list of labels. A gap is NaN.
"""

import datetime
import numbers
import zoneinfo
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import Column, InputError, Name, in_cell
from nearfit.core.inputs.convert import as_floats, is_missing
from nearfit.core.inputs.frames import EXACT_INTEGERS, decoded, nested_column, series_to_array
from nearfit.core.inputs.rounding import rounding_errors
from nearfit.core.inputs.times.read import DURATIONS, NAIVE, ZONED, Date, Duration
from nearfit.core.inputs.times.units import DAY, MOST_TICKS, NANOSECOND, in_plain_unit, tick
from nearfit.core.lazy import lazy

# The kinds of column, beside dates and durations, as errors and saved files call them.
EMPTY, NUMBERS, TEXT, CATEGORIES = "gaps", "numbers", "text", "categories"
CLOCK = "times of day"

_MICROSECOND = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1)
_FEW_ROWS = 256  # up to which Python numbers labels faster than their own library does


class Labels:
    """Distinct values, whose positions are their codes."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.values = list(values)

    @lazy
    def codes(self) -> dict[Any, int]:
        return {label: code for code, label in enumerate(self.values)}

    def code(self, label: Any) -> int:
        """-1 for a label that is not among these."""
        return self.codes.get(label, -1)


class ColumnType(NamedTuple):
    kind: str
    is_whole: bool = False  # integers, or dates without a time
    zone: str | None = None
    labels: Labels | None = None


class Encoded(NamedTuple):
    type: ColumnType
    high: Floats
    low: Floats | None = None


def encode(column: Any, argument: str, name: str | int) -> Encoded:
    """A 1-D array or a narwhals series. Errors call it the column `name` of `argument`."""
    if isinstance(column, np.ndarray):
        encoded = _of_array(column, argument, name)
    else:
        encoded = _of_series(column, argument, name)
    return Encoded(ColumnType(EMPTY), encoded.high) if np.isnan(encoded.high).all() else encoded


def _of_series(series: Any, argument: str, name: str | int) -> Encoded:
    if getattr(series.to_native(), "dtype", None) == np.dtype(object):
        return _of_array(series_to_array(series), argument, name)
    if str(series.dtype).startswith(("String", "Categorical", "Enum")):
        if len(series) <= _FEW_ROWS or decoded(series).dtype.is_temporal():
            return labelled(series.to_list(), argument, name)
        from nearfit.core.inputs import factorize

        labels, codes = factorize.encode(series.to_native(), argument=argument)
        return _with_labels(labels.tolist(), np.where(codes < 0, np.nan, codes))
    if (values := series_to_array(series)).ndim > 1:
        raise nested_column(argument)
    if str(series.dtype) == "Boolean":
        return _with_labels([False, True], values.astype(np.float64))
    kind, high, low = _of_array(values, argument, name)
    if zone := getattr(series.dtype, "time_zone", None):
        kind = ColumnType(ZONED, zone=zone)
    is_whole = kind.is_whole or series.dtype.is_integer() or str(series.dtype) == "Date"
    return Encoded(kind._replace(is_whole=is_whole), high, low)


def _of_array(values: Array, argument: str, name: str | int) -> Encoded:
    if values.dtype == bool:
        return _with_labels([False, True], values.astype(np.float64))
    if values.dtype.kind in "iuf":
        return _exactly(ColumnType(NUMBERS, values.dtype.kind != "f"), values, argument)
    if values.dtype.kind in "mM":
        return _of_times(values, argument)
    return _of_objects(values.tolist(), argument, name)


def _exactly(kind: ColumnType, values: Array, argument: str) -> Encoded:
    high = as_floats(values, argument)
    may_round = values.dtype.kind != "f" and (np.abs(high) >= EXACT_INTEGERS).any()
    return Encoded(kind, high, rounding_errors(values) if may_round else None)


def _of_times(times: Array, argument: str) -> Encoded:
    ticks, factor = _ticks(times, argument)
    is_gap = np.isnat(times)
    ticks = np.where(is_gap, 0, ticks)
    fits = np.abs(ticks).max(initial=0) <= MOST_TICKS // factor
    kind = ColumnType(NAIVE if times.dtype.kind == "M" else DURATIONS, factor * NANOSECOND >= DAY)
    encoded = _exactly(kind, (ticks if fits else ticks.astype(object)) * factor, argument)
    encoded.high[is_gap] = np.nan
    return encoded


def _ticks(times: Any, argument: str) -> tuple[Any, int]:
    """NumPy's times as counts of a nanosecond or more, and the nanoseconds in one count."""
    times = in_plain_unit(times, argument)
    if tick(times.dtype) < NANOSECOND:
        times = times.astype(f"{times.dtype.kind}8[ns]")
    return times.view(np.int64), tick(times.dtype) // NANOSECOND


def _kind_of(value: Any) -> str:
    if isinstance(value, str):
        return TEXT
    if isinstance(value, Date):
        return NAIVE if getattr(value, "tzinfo", None) is None else ZONED
    if isinstance(value, Duration):
        return DURATIONS
    if isinstance(value, datetime.time):
        return CLOCK
    is_number = isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool)
    return NUMBERS if is_number else CATEGORIES


def _of_objects(values: list[Any], argument: str, name: str | int) -> Encoded:
    if not set(map(type, values)) <= {str, int, bool, type(None)}:
        values = [None if is_missing(value) else value for value in values]
    # One value of each type, with a time zone and without, stands for all the others.
    forms = {(type(v), getattr(v, "tzinfo", None) is None): v for v in values if v is not None}
    examples = list(forms.values())
    kinds = set(map(_kind_of, examples))
    if any(hasattr(each, "to_timestamp") for each in examples):
        end = "; make them dates with .to_timestamp(), or categories"
        raise InputError(Name(argument), " has periods in column ", Column(name), end)
    if kinds <= {TEXT, CATEGORIES}:
        return labelled(values, argument, name)
    if all(_kind_of(each) == NUMBERS or isinstance(each, bool | np.bool_) for each in examples):
        return as_numbers(values, argument)
    if len(kinds) > 1:
        raise _two_kinds(values, argument, name)
    is_whole = not any(isinstance(each, datetime.datetime | np.datetime64) for each in examples)
    kind = kinds.pop()
    zone = str(examples[0].tzinfo) if kind == ZONED else None
    ticks = [None if value is None else _nanoseconds(value, argument) for value in values]
    return _exactly(ColumnType(kind, is_whole, zone), np.array(ticks, object), argument)


def as_numbers(values: list[Any], argument: str) -> Encoded:
    """Python's numbers, and None."""
    is_whole = all(issubclass(t, numbers.Integral | None) for t in set(map(type, values)))
    objects = np.array([np.nan if value is None else value for value in values], object)
    return _exactly(ColumnType(NUMBERS, is_whole), objects, argument)


def _two_kinds(values: list[Any], argument: str, name: str | int) -> InputError:
    firsts: dict[str, int] = {}
    for row, value in enumerate(values):
        if value is not None:
            firsts.setdefault(_kind_of(value), row)
    (usual, _), (_, row) = list(firsts.items())[:2]
    return InputError(
        Name(argument),
        f" has {values[row]!r}",
        in_cell(row, name),
        f", among {usual}; give a column one kind of value, such as text for codes, with "
        "None for a gap",
    )


def _nanoseconds(time: Any, argument: str) -> int:
    if hasattr(time, "asm8") or isinstance(time, np.generic):  # pandas' times have nanoseconds
        ticks, factor = _ticks(getattr(time, "asm8", time), argument)
        return int(ticks) * factor
    if isinstance(time, datetime.time):
        time = datetime.datetime.combine(_EPOCH, time)
    if isinstance(time, datetime.datetime):
        time -= _EPOCH.replace(tzinfo=time.tzinfo and datetime.UTC)
    elif isinstance(time, datetime.date):
        time -= _EPOCH.date()
    return int(time // _MICROSECOND) * 1000


def labelled(values: list[Any], argument: str, name: str | int) -> Encoded:
    """Any values as categories, which are the same where Python finds them equal."""
    try:
        labels = [value for value in dict.fromkeys(values) if not is_missing(value)]
    except TypeError as error:
        end = f" ({error}); give each of its parts a column"
        start = " has values that cannot be categories in column "
        raise InputError(Name(argument), start, Column(name), end) from None
    codes = Labels(labels).codes
    return _with_labels(labels, np.array([codes.get(value, np.nan) for value in values], float))


def _with_labels(labels: list[Any], codes: Floats) -> Encoded:
    plain = Labels(each.item() if isinstance(each, np.generic) else each for each in labels)
    kind = TEXT if any(isinstance(label, str) for label in labels) else CATEGORIES
    return Encoded(ColumnType(kind, labels=plain), codes)


def decode(column: Encoded) -> list[Any]:
    """Python's own values, with None for a gap."""
    (kind, is_whole, zone, labels), highs = column.type, column.high.tolist()
    if labels is not None:
        return [labels.values[int(code)] if code == code else None for code in highs]
    lows = [0.0] * len(highs) if column.low is None else column.low.tolist()
    exact = [
        None if high != high else int(high) + int(low) if low or is_whole else high
        for high, low in zip(highs, lows, strict=True)
    ]
    if kind in (NUMBERS, EMPTY):
        return exact
    tzinfo: datetime.tzinfo = datetime.UTC  # for a zone with no name; the instants are the same
    with suppress(KeyError, ValueError):
        tzinfo = zoneinfo.ZoneInfo(zone) if zone else tzinfo
    return [None if each is None else _time(int(each), kind, is_whole, tzinfo) for each in exact]


def _time(nanoseconds: int, kind: str, is_whole: bool, zone: datetime.tzinfo) -> Any:
    """Python's type for a time, or where that is too coarse or narrow, NumPy's or pandas'."""
    microseconds, rest = divmod(nanoseconds, 1000)
    if rest and kind == ZONED:
        with suppress(ImportError):
            import pandas as pd

            return pd.Timestamp(nanoseconds, tz="UTC").tz_convert(zone)
    make = np.timedelta64 if kind == DURATIONS else np.datetime64
    time = make(nanoseconds, "ns") if rest else make(microseconds, "us")
    plain: Any = time.item()
    if isinstance(plain, int):
        return time
    if kind == ZONED:
        return plain.replace(tzinfo=datetime.UTC).astimezone(zone)
    return plain.time() if kind == CLOCK else plain.date() if kind == NAIVE and is_whole else plain
