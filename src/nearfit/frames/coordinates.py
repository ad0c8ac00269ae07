"""The columns that `join` measures on, as points. What they may be is the metric's to judge."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import InputError, Translation
from nearfit.core.inputs.convert import as_array, as_floats, is_missing
from nearfit.core.inputs.frames import (
    as_series,
    decoded,
    series_to_array,
    side_by_side,
    with_missing,
)
from nearfit.core.inputs.rounding import first_rounded
from nearfit.core.inputs.times.read import holds_times
from nearfit.neighbours.points.dense import refuse_non_numbers
from nearfit.neighbours.points.rows import row_blocks
from nearfit.neighbours.points.series import holds_lists, of_channels

GapPolicy = Literal["keep", "omit", "raise"]


class Coordinates(NamedTuple):
    points: Any  # an array, which may hold whole points as objects, or a narwhals frame or series
    gaps: list[Array]  # by column: the rows that lack a value

    @property
    def is_incomplete(self) -> Array:
        return np.asarray(reduce(np.logical_or, self.gaps))

    def of_rows(self, rows: Ints | range) -> Any:
        """The points of some rows, or of a range of all, as `nearest` takes them."""
        points = self.points if isinstance(rows, range) else self.points[rows]
        if not isinstance(points, np.ndarray):
            return points.to_native()
        return points.tolist() if points.ndim == 1 else points


def read_coordinates(
    frame: Any,
    labels: Sequence[Any],
    argument: str,
    policy: GapPolicy,
    as_table: Sequence[str],
    as_channels: bool,
) -> Coordinates:
    """Numbers side by side, or one column of whole points, in the types that they have.

    If `as_table` has names, the columns stay a frame and are given those names. With `as_channels`,
    several columns of lists are one series. Unless gaps are kept, the value in a gap is arbitrary.
    """
    columns = [decoded(frame.get_column(label)) for label in labels]
    nulls = list(map(_is_null, columns))
    if as_table:
        table = frame[:, [frame.columns.index(label) for label in labels]]
        gaps = [
            own | _has_nan(series_to_array(column)) if column.dtype.is_float() else own
            for own, column in zip(nulls, columns, strict=True)
        ]
        return Coordinates(table.rename(dict(zip(labels, as_table, strict=True))), gaps)
    if as_channels and len(columns) > 1 and any(map(holds_lists, columns)):
        points = np.fromiter(of_channels(columns, argument), object, len(frame))
        return Coordinates(points, [*nulls, _with_gaps(points)] if policy == "omit" else nulls)
    blocks, gaps = [], []
    for column, label, own in zip(columns, labels, nulls, strict=True):
        with Translation(columns={None: lambda _, label=label: label}):
            block = _block(column, own, argument, len(columns) == 1)
        if block.ndim == 1:  # gaps inside whole points are for the metric to refuse or to take
            gaps.append(own | _with_gaps(block) if policy == "omit" else own)
        else:
            if policy == "keep" and own.any():
                block = with_missing(block, own.reshape(-1, *[1] * (block.ndim - 1)))
            gaps.append(own | _has_nan(block))
        blocks.append(block)
    return Coordinates(side_by_side(blocks) if len(blocks) > 1 else blocks[0], gaps)


def read_text(column: Any) -> Coordinates:
    """A column for a metric of text. The metric itself refuses any value that is not text."""
    column = decoded(column)
    return Coordinates(np.fromiter(column.to_list(), object, len(column)), [_is_null(column)])


def read_time_column(column: Any) -> Coordinates:
    """Dates or durations stay a series, which knows its zone."""
    return Coordinates(column, [_is_null(decoded(column))])


def are_mixed(frame: Any, labels: Sequence[Any]) -> bool:
    """Whether some of these columns hold neither numbers nor lists."""
    columns = (frame.get_column(label) for label in labels)
    return not all(
        column.dtype.is_numeric() or str(column.dtype) == "Boolean" or holds_lists(column)
        for column in columns
    )


def are_times(frame: Any, labels: Sequence[Any]) -> bool:
    """Whether these are one column of dates or durations."""
    if len(labels) > 1 or (column := frame.get_column(labels[0])).dtype.is_numeric():
        return False
    return holds_times(column.to_native())


def _holds_text(column: Any) -> bool:
    return any(isinstance(cell, str) for cell in column.drop_nulls()[:1].to_list())


def _is_null(column: Any) -> Array:
    return column.is_null().to_numpy() if column.null_count() else np.zeros(len(column), bool)


def _has_nan(block: Array) -> Array:
    if block.dtype.kind in "biu" or not block.size:
        return np.zeros(len(block), bool)
    if block.size == len(block):
        return np.asarray((block != block).ravel())
    rows = block.reshape(len(block), -1)
    return np.concatenate([(some != some).any(axis=1) for _, some in row_blocks(rows)])


def _with_gaps(points: Array) -> Array:
    """Which of some whole points lack a value, at any depth."""

    def has_gap(value: Any) -> bool:
        is_nested = isinstance(value, list | tuple | np.ndarray)
        return any(map(has_gap, value)) if is_nested else is_missing(value)

    return np.fromiter(map(has_gap, points), bool, len(points))


def _block(column: Any, nulls: Array, argument: str, is_alone: bool) -> Array:
    """A column as rows of numbers. If it `is_alone`, it may be a 1-D array of whole points."""
    if column.dtype.is_integer():  # floats might round them
        return series_to_array(column.fill_null(0))[:, None]
    if not column.dtype.is_float():
        if holds_lists(column):
            try:
                return _stacked(column, nulls, argument)
            except InputError:  # lists that do not stack may still be whole points
                if not is_alone:
                    raise
        if is_alone and (holds_lists(column) or _holds_text(column)):
            return np.fromiter(map(_as_lists, column.to_list()), object, len(column))
    values = series_to_array(column)
    return _numbers(values[:, None] if values.ndim == 1 else values, argument)


def _numbers(block: Array, argument: str) -> Array:
    if block.dtype.kind in "biuf":
        return block
    if block.ndim == 2:  # named, so that an error has a column to translate
        refuse_non_numbers(block, argument, ("",) * block.shape[1])
    floats = as_floats(block, argument)
    return floats if first_rounded(block) is None else with_missing(block, np.isnan(floats))


def _as_lists(values: Any) -> Any:
    """Nested lists for arrays of arrays, which NumPy would not stack."""
    is_nested = isinstance(values, np.ndarray) and values.dtype == object
    return list(map(_as_lists, values)) if is_nested else values


def _as_fixed_width(column: Any) -> Any:
    """Polars' lists of floats as arrays if they have one length, since those convert in one go."""
    is_list = column.implementation.is_polars() and str(column.dtype).startswith("List(Float")
    if not is_list or len(widths := column.list.len().unique()) != 1 or not widths[0]:
        return column
    return as_series(column.to_native().list.to_array(widths[0]))


def _stacked(column: Any, nulls: Array, argument: str) -> Array:
    """Lists of one length, such as embeddings, as rows of their own type."""
    present = column.drop_nulls() if nulls.any() else column
    values = series_to_array(_as_fixed_width(present))
    if values.dtype == object:
        is_nested = any(isinstance(item, list | np.ndarray) for item in values[0][:1])
        values = as_array(_as_lists(values) if is_nested else list(values), argument)
    values = _numbers(values, argument)
    if not nulls.any():
        return values
    rows = np.zeros((len(nulls), *values.shape[1:]), values.dtype)
    rows[~nulls] = values
    return rows
