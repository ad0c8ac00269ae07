"""Lining up the rows that a fit or a smooth is made from.

`read_columns` checks shapes and copies nothing, so that a large input can be converted a block at a
time. `read_samples` goes on to check every value, and gives whole float64 arrays.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Message, Name, in_cell
from nearfit.core.inputs.checks import one_of
from nearfit.core.inputs.frames import EXACT_INTEGERS, column_names, names_for
from nearfit.core.inputs.labelled import in_first_order, own_names, refuse_misaligned
from nearfit.core.inputs.predictors import (
    Predictors,
    are_plain,
    kind_of,
    read_column,
    split_columns,
    to_floats,
)
from nearfit.core.inputs.rounding import coarse_integers, first_rounded, is_coarse
from nearfit.core.inputs.times.days import exact_days, origin_of

ArrayOrFrame: TypeAlias = Any
"""A list, an array, or a column or frame of pandas, Polars or Arrow. These share no type."""

NanPolicy = Literal["raise", "omit"]

_BLOCK = 1 << 16
_SIGNS = {"weights": "zero or more", "sigma": "positive"}
_PLAIN = Predictors(None, (None,), (None,))


@dataclass
class Columns:
    """Columns of equal length, in their own types. Their values have not been checked."""

    x: list[Array]
    y: Array
    weights: Array | None
    sigma: Array | None
    predictors: Predictors
    y_names: tuple[str, ...] | None
    omit: bool
    # Unrounded copies of the columns that may hold integers beyond 2⁵³, by position in [*x, y].
    exact: dict[int, Array] | None = None

    @property
    def y_name(self) -> str | None:
        return self.y_names[0] if self.y_names and self.y.ndim == 1 else None

    def check(self, start: int = 0, stop: int | None = None) -> None:
        """Raise for the first row in a range with an infinite, negative or refused value."""
        end = len(self.y) if stop is None else min(stop, len(self.y))
        for first in range(start, end, _BLOCK):
            rows = slice(first, min(first + _BLOCK, end))
            is_bare = self.weights is self.sigma is None and self.y.ndim == 1
            if is_bare and all(np.isfinite(each[rows]).all() for each in (*self.x, self.y)):
                continue  # the usual case, in half the time
            faults = (self._fault(*column, rows) for column in self._columns())
            if found := [fault for fault in faults if fault]:
                raise min(found, key=lambda fault: fault.rows)

    def _columns(self) -> Iterator[tuple[str, str | int | None, Array]]:
        """Each column's argument, its name or position there, and its values."""
        series = [self.y] if self.y.ndim == 1 else list(self.y.T)
        for argument, names, columns in (
            ("x", self.predictors.names, self.x),
            ("y", self.y_names, series),
        ):
            for position, values in enumerate(columns):
                unnamed = position if len(columns) > 1 else None
                yield argument, names[position] if names else unnamed, values
        for argument, per_row in (("weights", self.weights), ("sigma", self.sigma)):
            if per_row is not None:
                yield argument, None, per_row

    def _fault(
        self, argument: str, column: str | int | None, values: Array, rows: slice
    ) -> InputError | None:
        values, sign = values[rows], _SIGNS.get(argument, "")
        bad = np.isinf(values) if self.omit else ~np.isfinite(values)
        if sign:
            bad |= values <= 0 if argument == "sigma" else values < 0
        if not bad.any():
            return None
        row = int(bad.argmax())
        found, advice = str(values[row]), Message(f"it must be finite{sign and ' and '}{sign}")
        if np.isnan(values[row]):
            found = f"a missing value ({'NaT' if values.dtype.kind in 'mM' else 'NaN'})"
            omit = Name("nan_policy", "nan_policy='omit'")
            advice = Message("fill it, or pass ", omit, " to drop such rows")
        place = in_cell(rows.start + row, column)
        return InputError(Name(argument), f" has {found}", place, "; ", advice)

    def rounded_variables(self) -> set[int]:
        """The positions in [*x, y] of the columns with an integer that float64 would change."""
        exact = self.exact or {}
        return {axis for axis, values in exact.items() if first_rounded(values) is not None}

    def refuse_coarse_integers(self) -> None:
        """Refuse integers that float64 would move by over a millionth of their range."""
        uses_all = not self.omit and self.weights is None
        for axis, exact in (self.exact or {}).items():
            values = [*self.x, self.y][axis]
            if uses_all and not (len(values) and abs(float(values[0])) >= EXACT_INTEGERS):
                continue  # any large integer lies far from this small one, so the range is wide
            used = np.flatnonzero(self.complete() & (self.weights is None or self.weights != 0))
            exact = exact.reshape(-1)
            if (row := first_rounded(exact[used])) is None or (exact[used] == exact[used[0]]).all():
                continue
            if is_coarse(float(values[used].min()), float(values[used].max())):
                argument, column, _ = list(self._columns())[axis]
                raise coarse_integers(argument, exact[used[row]], in_cell(int(used[row]), column))

    def complete(self, rows: slice = slice(None)) -> Array:
        """Which rows have no missing value; with several series, in at least one of them."""
        missing: Any = np.isnan(self.y[rows])
        if missing.ndim == 2:
            missing = missing.all(axis=1)
        for column in (*self.x, self.weights, self.sigma):
            if column is not None:
                missing |= np.isnan(column[rows])
        return np.asarray(~missing)


class Samples(NamedTuple):
    """Finite float64 rows. `y` and `weights` may share memory with the input; `x` is (n, p)."""

    x: Floats
    y: Floats
    weights: Floats | None
    kept: Array | None  # a mask over the input's rows, if any were dropped
    predictors: Predictors
    y_name: str | None
    times: Array | None = None  # a smooth's only predictor as given, if that holds times


def _per_row(values: Any, name: str, rows: int) -> Array | None:
    if values is None:
        return None
    column = read_column(values, name).values
    if column.shape not in ((), (rows,), (rows, 1)):
        raise InputError(
            Name(name), f" has shape {column.shape}; give one value for each of {rows} rows"
        )
    return column.reshape(rows) if column.ndim else np.broadcast_to(column, rows)


def read_columns(
    x: Any,
    y: Any,
    weights: Any = None,
    sigma: Any = None,
    nan_policy: str = "raise",
    *,
    by: Any = None,
    series: bool = False,
    is_part: bool = False,
    like: Predictors | None = None,
) -> Columns:
    """Line up the arguments of a model. With `series`, y may have several columns.

    With `like`, these are more rows for a model: x is matched to its columns and origins. With
    `is_part`, they are not all the rows of exactly one model, as in a stream or a table of groups.
    In both cases the caller must refuse coarse integers itself. Of `by`, only the pandas index is
    checked.
    """
    omit = nan_policy != "raise" and one_of(nan_policy, "nan_policy", ("raise", "omit")) == "omit"
    if weights is sigma is None and like in (None, _PLAIN) and are_plain(x, y):
        return Columns([x], y, None, None, _PLAIN, None, omit)
    if weights is not None and sigma is not None:
        raise InputError(
            "give ", Name("weights"), " (relative) or ", Name("sigma"), " (known errors), not both"
        )
    refuse_misaligned(x=x, y=y, weights=weights, sigma=sigma, by=by)
    of_x = split_columns(in_first_order(x, "x")) if like is None else like.matched(x)
    read = [*of_x, read_column(y, "y")]
    *columns, values = (column.values for column in read)
    if like is not None:
        columns = [column.reshape(-1) for column in columns]
    if not columns or columns[0].ndim != 1:
        raise InputError(
            Name("x"), f" has shape {np.shape(x)}; it must be (rows,) or (rows, predictors)"
        )
    if values.shape[1:] == (1,) and not series:
        values = values[:, 0]
    if values.ndim != 1 and not (series and values.ndim == 2):
        advice = "; fit_many or loess_many takes several series" if values.ndim > 1 else ""
        if advice and by is not None:
            advice = "; with labels for groups, take one column of y at a time"
        raise InputError(
            Name("y"), f" has shape {values.shape}; it must have one value for each row{advice}"
        )
    rows = len(values)
    if len(columns[0]) != rows:
        fault = f"x has {len(columns[0])} rows but y has {rows}; they must be as many"
        if values.ndim > 1:
            fault += "; if x runs along another axis of y, fit_many and loess_many take axis="
        elif len(columns) == rows > 1:
            fault += "; give x a column for each predictor, as np.column_stack does"
        raise InputError(fault, argument="y")
    predictors = like
    if predictors is None:
        names = own_names(x) if type(x) in (list, tuple) else column_names(x)
        names = names_for(names, len(columns), "x")
        predictors = Predictors(names, (None,) * len(columns), tuple(c.zoned for c in read[:-1]))
    weights, sigma = _per_row(weights, "weights", rows), _per_row(sigma, "sigma", rows)
    y_names = names_for(column_names(y), math.prod(values.shape[1:]), "y")
    table = Columns(columns, values, weights, sigma, predictors, y_names, omit)
    table.exact = {i: column.exact for i, column in enumerate(read) if column.exact is not None}
    if like is None and not is_part:
        table.refuse_coarse_integers()
    if like is None and any(column.dtype.kind in "mM" for column in columns):
        table.predictors = with_origins(table)
    return table


def with_origins(table: Columns) -> Predictors:
    """The table's predictors, with each origin moved back to the first date of a complete row."""
    origins = list(table.predictors.origins)
    for axis, (column, known) in enumerate(zip(table.x, origins, strict=True)):
        if column.dtype.kind in "mM":
            first = origin_of(column[table.complete()] if table.omit else column)
            first = table.predictors.as_origin(first, axis)
            origins[axis] = first if known is None else min(known, first, key=exact_days)
        elif known is not None:
            label = table.predictors.labels[axis]
            raise InputError(
                f"{label} held {kind_of(known)} in the earlier rows, but has none in these",
                argument="x",
            )
    return table.predictors._replace(origins=tuple(origins))


def read_samples(x: Any, y: Any, weights: Any = None, nan_policy: str = "raise") -> Samples:
    """The complete rows as float64. There is at least one, and no weight is negative."""
    table = read_columns(x, y, weights, None, nan_policy)
    table.check()
    return samples_of(table)


def samples_of(table: Columns, count: Callable[[Array, Any], Floats] = to_floats) -> Samples:
    """The complete rows of a checked table. `count(column, origin)` makes floats of x."""
    kept = table.complete() if table.omit else None
    if kept is not None and kept.all():
        kept = None
    rows: Any = slice(None) if kept is None else kept
    values = to_floats(table.y[rows])
    if not len(values):
        raise InputError("there are no rows" + ("" if kept is None else " without a missing value"))
    columns = [count(c[rows], o) for c, o in zip(table.x, table.predictors.origins, strict=True)]
    weights = None if table.weights is None else to_floats(table.weights[rows])
    x = np.column_stack(columns) if len(columns) > 1 else columns[0][:, None].copy()
    return Samples(x, values, weights, kept, table.predictors, table.y_name)
