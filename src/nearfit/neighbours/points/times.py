"""Dates or durations as the only coordinate, held as whole ticks of their own unit."""

import datetime
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_array, is_missing
from nearfit.core.inputs.dates import as_column, as_durations, has_time_zone, refuse_unfixed_length
from nearfit.core.inputs.frames import as_series, decoded, is_polars_series, only_column
from nearfit.core.inputs.labelled import own_names, select_columns
from nearfit.core.lazy import lazy
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet, Schema
from nearfit.neighbours.points.dense import is_one_point
from nearfit.neighbours.points.rows import contiguous, take

NAT, MOST_TICKS = -(2**63), 2**63 - 1
DURATIONS, NAIVE, ZONED = "durations", "dates without a time zone", "dates with a time zone"

_DURATION = datetime.timedelta | np.timedelta64
_ATTOSECONDS = {
    unit: 1000**power for power, unit in enumerate(["as", "fs", "ps", "ns", "us", "ms"])
}
_ATTOSECONDS |= {unit: n * 10**18 for unit, n in {"s": 1, "m": 60, "h": 3600, "D": 86400}.items()}


class TimePoints(PointSet):
    """An (n, 1) array of int64, which counts the ticks of `dtype`."""

    kind = "times"

    def __init__(self, array: Array, dtype: str) -> None:
        super().__init__(array)
        self.dtype = dtype

    @classmethod
    def of(cls, times: Array) -> Self:
        return cls(times.view(np.int64).reshape(-1, 1), times.dtype.name)

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        times, kind = read_times(values, "points")
        names = own_names(values) if times.ndim == 2 else None
        schema = Schema(1, names, times.ndim == 1, dtype=times.dtype.name, times=kind)
        return cls.of(times), schema

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        """They come in the unit of the points or in their own, whichever is finer."""
        times, kind = read_times(select_columns(values, schema.names, argument), argument)
        if kind is None:
            times = np.full(times.shape, "NaT", schema.dtype)
        elif kind != schema.times:
            advice = "give both the same kind of time"
            if DURATIONS not in (kind, schema.times):
                advice = "say which zone, as t.tz_localize(zone) does"
            others = Name("points", "the index")
            raise InputError(
                Name(argument), f" has {kind}, but ", others, f" has {schema.times}; {advice}"
            )
        is_single = is_one_point(times.shape, argument, schema)
        finer = np.promote_types(times.dtype, str(schema.dtype))
        return cls.of(in_unit(times, finer, argument)), is_single

    def values(self) -> Array:
        return self.array.view(self.dtype)

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        times = in_unit(self.values(), np.promote_types(self.dtype, str(schema.dtype)), "points")
        return times.reshape(shape if schema.are_scalars else (*shape, 1))[()]

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.array[rows], self.dtype)

    def take(self, rows: Array, threads: int = 1) -> Self:
        return type(self)(take(self.array, rows, threads), self.dtype)

    def owned(self, threads: int, borrow: bool) -> Self:
        return type(self)(contiguous(self.array, threads, borrow), self.dtype)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        finest = np.result_type(*(part.dtype for part in parts))
        return cls.of(np.concatenate([in_unit(part.values(), finest, "points") for part in parts]))

    def state(self) -> State:
        return {"array": self.array, "dtype": self.dtype}

    def scale_to(self, dtype: str) -> int:
        """How many ticks of a finer unit make one of these. They must all fit in that unit."""
        if dtype != self.dtype:
            in_unit(self._ends, np.dtype(dtype), "points")
        return min(tick(self.dtype) // tick(dtype), MOST_TICKS)

    @lazy
    def _ends(self) -> Array:
        return np.array([self.array.min(initial=0), self.array.max(initial=0)]).view(self.dtype)


def holds_times(values: Any) -> bool:
    """Whether `values` is one column of dates or durations, by its type or its first value."""
    if isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind != "O":
        return dtype.kind in "mM" and values.shape[1:] in ((), (1,))
    if isinstance(values, list | tuple) or (isinstance(values, np.ndarray) and values.ndim):
        first = next((value for value in values if not is_missing(value)), None)
        if isinstance(first, list | tuple | np.ndarray):
            return len(first) == 1 and holds_times(first)
        return isinstance(first, datetime.date | np.datetime64 | _DURATION)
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
        first = next((value for value in array.flat if not is_missing(value)), None)
        if first is None:
            return np.full(array.shape, "NaT", "M8[D]"), None
        if isinstance(first, _DURATION):
            array = as_durations(array, argument)
        elif (array := as_column(array, argument)).dtype.kind != "M":
            shown = repr(str(first)) if isinstance(first, str) else first
            raise InputError(
                Name(argument),
                f" must hold dates or durations, as the other side does, but has {shown}; "
                "convert it, as np.datetime64 or pd.to_datetime does",
            )
    if array.dtype.kind == "m":
        return _in_plain_unit(array, argument), DURATIONS
    is_zoned = has_time_zone(column, argument)
    return _in_plain_unit(array, argument), ZONED if is_zoned else NAIVE


def read_durations(values: Any, argument: str) -> Array:
    """Durations of any library as timedelta64 in a plain unit."""
    return _in_plain_unit(as_durations(values, argument), argument)


def _in_plain_unit(times: Array, argument: str) -> Array:
    """`times` in days or a finer unit, which is no multiple, and in this machine's byte order."""
    unit = np.datetime_data(times.dtype)[0]
    if times.dtype.kind == "m":
        refuse_unfixed_length(times, argument)
    plain = f"{times.dtype.kind}8[{unit if unit in _ATTOSECONDS else 'D'}]"
    return times.astype(plain, copy=False)


def duration_type(times: Any) -> np.dtype[Any]:
    """The type of the distances between times of this one."""
    return np.dtype(f"m8[{np.datetime_data(times)[0]}]")


def tick(dtype: Any) -> int:
    """The attoseconds in a plain unit."""
    return int(_ATTOSECONDS[np.datetime_data(dtype)[0]])


def in_unit(times: Array, dtype: np.dtype[Any], argument: str) -> Array:
    """`times` in a finer unit. NumPy would wrap those around that it cannot count."""
    if times.dtype == dtype:
        return times
    ticks = times.view(np.int64)
    if (is_beyond := np.abs(ticks) > MOST_TICKS // (tick(times.dtype) // tick(dtype))).any():
        raise InputError(
            Name(argument),
            f" has {times[is_beyond][0]}, which is beyond the range of {dtype}, the unit of other "
            "times here; give those a longer unit, such as microseconds",
        )
    return times.astype(dtype)
