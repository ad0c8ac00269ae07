"""What the columns of x are, and reading them: for a model, or where it is evaluated."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import Column, InputError, Name
from nearfit.core.inputs.convert import as_array, as_floats
from nearfit.core.inputs.frames import as_frame, nested_column
from nearfit.core.inputs.labelled import is_record, pandas_index, select_columns
from nearfit.core.inputs.times.days import Origin, dates_at, days_from, in_utc
from nearfit.core.inputs.times.read import as_column, as_times, has_time_zone
from nearfit.core.inputs.times.units import refuse_unfixed_length
from nearfit.core.storage import State

GivenOrigin = Origin | datetime


class Predictors(NamedTuple):
    """What the columns of x are.

    Attributes
    ----------
    names : tuple of str or None
        Their names, if they had any.
    origins : tuple of (numpy.datetime64, numpy.timedelta64 or None)
        For each that holds dates, the one from which it counts days; for durations, 0.
    zoned : tuple of (bool or None)
        For each that holds dates, whether they have a time zone, if that is known.
    """

    names: tuple[str, ...] | None
    origins: tuple[Origin | None, ...]
    zoned: tuple[bool | None, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names, or else x, or x1, x2, …"""
        count = len(self.origins)
        return self.names or (("x",) if count == 1 else tuple(f"x{i + 1}" for i in range(count)))

    @property
    def has_times(self) -> bool:
        return any(each is not None for each in self.origins)

    @property
    def given_origins(self) -> tuple[GivenOrigin | None, ...]:
        """The origins in a form that the model accepts as x: with a zone, if x had one."""
        return tuple(
            in_utc(np.array(origin)).item() if zoned else origin
            for origin, zoned in zip(self.origins, self.zoned, strict=True)
        )

    def as_origin(self, first: Any, axis: int = 0) -> Any:
        """The origin for times that start at `first`. With a zone, it must fit a `datetime`."""
        return first.astype("M8[us]") if self.zoned[axis] and first.dtype == "M8[ns]" else first

    def unit(self, axis: int = 0) -> str | None:
        """What a predictor of dates or durations counts, in words."""
        origin = self.origins[axis]
        if isinstance(origin, np.datetime64):
            return f"days since {self.as_text(origin, axis)}"
        return None if origin is None else "days"

    def as_given(self, values: Floats, axis: int = 0, strict: bool = True) -> Array:
        """Values of a predictor as dates or durations, if it held those.

        One that is out of range for a time is refused if `strict`, and otherwise missing.
        """
        if (origin := self.origins[axis]) is None:
            return values
        times = dates_at(origin, values, strict)
        return in_utc(times, strict) if self.zoned[axis] else times

    def shown(self, value: float, axis: int = 0) -> str:
        """One value of a predictor, in a message."""
        if isinstance(origin := self.origins[axis], np.datetime64):
            return self.as_text(dates_at(origin, np.array(value), False), axis)
        return f"{value:.10g}" + " days" * (origin is not None)

    def as_text(self, date: Any, axis: int) -> str:
        """A date as ISO text that the model accepts as x."""
        return str(np.datetime_as_string(date, "auto", "UTC" if self.zoned[axis] else "naive"))

    def columns(self, x: Any) -> tuple[list[Array], tuple[int, ...]]:
        """New x values as one flat column for each predictor, and the shape of a result."""
        if len(self.origins) == 1 and are_plain(x, x):
            return [x], x.shape
        columns = [column.values for column in self.matched(x)]
        return [column.reshape(-1) for column in columns], columns[0].shape

    def matched(self, x: Any) -> list["ReadColumn"]:
        """New x values as a column for each predictor, in the model's order."""
        count = len(self.origins)
        columns = _new_columns(x, self.names, count, "dates" in map(kind_of, self.origins))
        if len(columns) != count:
            raise InputError(
                Name("x"),
                f" has {len(columns)} values for each point, but the model has {count} "
                f"predictors ({', '.join(self.labels)})",
            )
        for axis, column in enumerate(columns):
            if column.values.dtype.kind in "mM":
                self._check_times(axis, kind_of(column.values), column.zoned)
        return columns

    def _check_times(self, axis: int, kind: str, zoned: bool | None) -> None:
        """Refuse times of another kind than the predictor's, or that differ in having a zone."""
        if kind != (own := kind_of(self.origins[axis])):
            fault = f"holds {kind}, but the model was made from {own}"
        elif {zoned, self.zoned[axis]} != {True, False}:
            return
        elif zoned:
            fault = (
                "has a time zone, but the model was made from times without one; convert them to "
                "the model's clock and drop the zone, as t.tz_convert(zone).tz_localize(None) does"
            )
        else:
            fault = (
                "has no time zone, but the model was made from times with one; say which, as "
                "pd.to_datetime(t).tz_localize(zone) does for a time or an array, or end a text "
                "with its offset, such as Z or +02:00"
            )
        column = self.names[axis] if self.names else None
        raise InputError(f"{self.labels[axis]} {fault}", argument="x", column=column)

    def read(self, x: Any) -> tuple[Floats, tuple[int, ...]]:
        """New x values as an (m, predictors) array, and the shape that a result should have.

        Missing values become NaN. A number in place of a date counts days from the origin.
        """
        columns, shape = self.columns(x)
        return np.column_stack(list(map(to_floats, columns, self.origins))), shape

    def state(self) -> State:
        origins = [None if origin is None else np.array([origin]) for origin in self.origins]
        return {"names": self.names, "origins": origins, "zoned": self.zoned}

    @classmethod
    def from_state(cls, state: State) -> "Predictors":
        origins = tuple(None if origin is None else origin[0] for origin in state["origins"])
        zoned = tuple(state.get("zoned", [None] * len(origins)))  # format 1 does not say
        if len(zoned) != len(origins):
            raise TypeError("the time zones do not match the origins")
        return cls(None if state["names"] is None else tuple(state["names"]), origins, zoned)


def kind_of(values: Array | Origin | None) -> str:
    """What a column holds, or a predictor with this origin."""
    kind = "f" if values is None else values.dtype.kind
    return {"M": "dates", "m": "durations"}.get(kind, "numbers")


def to_floats(column: Array, origin: Origin | None = None) -> Floats:
    """Part of a table's column as contiguous float64; dates as days from `origin`."""
    if origin is not None and column.dtype.kind in "mM":
        return days_from(origin, column)
    return np.ascontiguousarray(column, np.float64)


def are_plain(x: Any, y: Any) -> bool:
    """Whether these are the commonest input, two vectors of floats, which need no reading."""
    if type(x) is not np.ndarray or type(y) is not np.ndarray:
        return False
    return x.ndim == 1 and x.shape == y.shape and x.dtype.kind == y.dtype.kind == "f"


class ReadColumn(NamedTuple):
    """A column of x or y as numbers or dates, with what that conversion loses."""

    values: Array
    zoned: bool | None = None
    exact: Array | None = None  # its integers unrounded, if it may have large ones


def read_column(
    given: Any, argument: str, column: str | int | None = None, takes_text: bool = False
) -> ReadColumn:
    """Read one column. Only x may hold times, and only with `takes_text` as ISO text."""
    try:
        given = as_times(given, argument, takes_text) if argument == "x" else given
        array = as_column(given, argument)
        if array.dtype.kind == "m" and argument == "x":
            refuse_unfixed_length(array, "x", ", or pass their number, as x.astype(float)")
            return ReadColumn(array)
        if array.dtype.kind == "M" and argument == "x":
            return ReadColumn(array, has_time_zone(given, argument))
        values = array if array.dtype.kind in "biuf" else as_floats(array, argument)
    except InputError as error:
        if column is None:
            raise
        raise InputError("column ", Column(column), " of ", error.args[0]) from None
    may_be_large = array.dtype.kind in "iuO" and array.itemsize == 8
    return ReadColumn(values, None, array if may_be_large else None)


def split_columns(x: Any, single_point: bool = False, takes_text: bool = False) -> list[ReadColumn]:
    """The columns of x. A 1-D x is one column, or with `single_point` one row."""
    read = partial(read_column, takes_text=takes_text)
    if (frame := as_frame(x)) is not None:
        columns = [read(each.to_native(), "x", str(each.name)) for each in frame.iter_columns()]
        if any(column.values.ndim > 1 for column in columns):
            raise nested_column("x")
        return columns
    if isinstance(x, list | tuple | Mapping):
        x = as_array(x, "x")
    if np.ndim(x) == 0 or (np.ndim(x) == 1 and not single_point):
        return [read(x, "x")]
    array = as_array(x, "x")
    return [read(array[..., i], "x", i) for i in range(array.shape[-1])]


def _new_columns(
    x: Any, names: tuple[str, ...] | None, count: int, takes_text: bool
) -> list[ReadColumn]:
    """The columns of points for a model of `count` predictors, by name if both have names."""
    if names and is_record(x, names):
        entries = zip(select_columns(x, names, "x"), names, strict=True)
        columns = [read_column(entry, "x", name, takes_text) for entry, name in entries]
        if len({column.values.shape for column in columns}) > 1:
            raise InputError("the entries of ", Name("x"), " differ in length; give each the same")
        return columns
    if names and count == 1 and pandas_index(x) is not None and x.ndim == 1 and names[0] in x:
        x = x[names[0]]  # x is a row of a frame
    elif type(x) is not np.ndarray:
        x = select_columns(x, names, "x")
    if count > 1 or as_frame(x) is not None:
        return split_columns(x, single_point=True, takes_text=takes_text)
    column = read_column(x, "x", None, takes_text)  # one predictor takes points in any shape
    is_upright = column.values.shape[1:] == (1,)
    return [column._replace(values=column.values[:, 0]) if is_upright else column]
