"""Points that are series, which may differ in length and have several channels."""

from collections.abc import Sequence
from itertools import filterfalse
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, concatenated_ranges
from nearfit.core.errors import Column, InputError, Name, Translation, in_row
from nearfit.core.inputs.convert import as_array, as_floats
from nearfit.core.inputs.frames import as_frame, as_series, frame_names
from nearfit.core.inputs.labelled import is_record, select_columns
from nearfit.core.inputs.rounding import first_rounded
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet, Schema, as_type_if_exact, number_type

START, LENGTH = 0, 1  # the columns of `SeriesPoints.array`


class SeriesPoints(PointSet):
    """Series that lie one after another in `steps`, which has shape (steps, channels).

    `array` holds where each starts and how long it is, so a selection shares the steps.
    """

    kind = "series"

    def __init__(self, array: Ints, steps: Floats) -> None:
        super().__init__(array)
        self.steps, self.dim = steps, steps.shape[1]

    @classmethod
    def of(cls, lengths: Ints, steps: Floats) -> Self:
        spans = np.column_stack([np.cumsum(lengths) - lengths, lengths]).astype(np.int64)
        return cls(spans, np.ascontiguousarray(steps))

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        items = _items(values, "points")
        depth = _depth(items) if len(items) or isinstance(items, np.ndarray) else 2
        if depth not in (2, 3):
            raise InputError(
                Name("points"),
                " must be a list of series, each a list of numbers or a table with a row for each "
                "step and a column for each channel; for a single series, pass [series]",
            )
        points = cls._from_items(items, "points", None)
        return points, Schema(points.dim, _step_names(values), depth == 2, dtype=number_type(items))

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        items = _items(_by_name(values, schema, argument), argument)
        is_single = bool(len(items)) and _depth(items) == (1 if schema.are_scalars else 2)
        return cls._from_items([items] if is_single else items, argument, schema.dim), is_single

    @classmethod
    def _from_items(cls, items: Any, argument: str, channels: int | None) -> Self:
        if isinstance(items, np.ndarray) and items.dtype != object and items.ndim in (2, 3):
            table = _as_steps(items, argument)
            parts = [table.reshape(len(items) * items.shape[1], *items.shape[2:] or [1])]
            lengths = np.full(len(items), items.shape[1])
        else:
            parts = [_one_series(item, argument, row) for row, item in enumerate(items)]
            lengths = np.array(list(map(len, parts)), np.int64)
        channels = channels or (parts[0].shape[1] if parts else 1)
        for row in np.flatnonzero(lengths * channels == 0)[:1]:
            raise InputError(Name(argument), " has an empty series", in_row([row]), "; drop it")
        for row, part in enumerate(parts):
            if part.shape[1] != channels:
                raise InputError(
                    Name(argument),
                    f" has a series of {part.shape[1]} channels",
                    in_row([row]),
                    f", but the points have {channels}; give each series a row for each step "
                    "and a column for each channel",
                )
        return cls.of(lengths, np.concatenate(parts) if parts else np.empty((0, channels)))

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.array[rows], self.steps)

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        steps, lengths = as_type_if_exact(self.own_steps(), schema.dtype), self.array[:, LENGTH]
        steps = np.array(steps[:, 0] if schema.are_scalars else steps)
        if schema.dtype and self.count and (lengths == lengths[0]).all():
            return steps.reshape(*shape, -1, *steps.shape[1:])
        series = np.split(steps, np.cumsum(lengths))
        return np.fromiter(series, object, self.count).reshape(shape).tolist()

    def own_steps(self) -> Floats:
        """The steps of just these series, in their order."""
        starts, lengths = self.array.T
        if lengths.sum() == len(self.steps) and (starts + lengths == lengths.cumsum()).all():
            return self.steps
        return self.steps[concatenated_ranges(starts, lengths)]

    def owned(self, threads: int, borrow: bool) -> Self:
        return self.of(self.array[:, LENGTH], self.own_steps())  # `read` has made a copy

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        lengths = np.concatenate([part.array[:, LENGTH] for part in parts])
        return cls.of(lengths, np.concatenate([part.own_steps() for part in parts]))

    def state(self) -> State:
        return {"array": self.array, "steps": self.steps}


def _step_names(values: Any) -> tuple[str, ...] | None:
    """The names of a frame whose columns are steps or channels, rather than whole series."""
    names = frame_names(values)
    return names if names and len(names) > 1 else None


def _by_name(values: Any, schema: Schema, argument: str) -> Any:
    """`values` in the order of the first points' columns, which become the last axis."""

    def transposed(entries: Any, row: int) -> Any:
        return _zipped(entries, argument, row) if _depth(entries) > 1 else entries

    selected = select_columns(values, schema.names, argument)
    if is_record(values, schema.names):
        return transposed(selected, 0)
    if isinstance(values, list | tuple) and values and is_record(values[0], schema.names):
        return [transposed(entries, row) for row, entries in enumerate(selected)]
    return selected


def _zipped(lists: Sequence[Any], argument: str, row: int) -> list[Any]:
    if len(set(map(np.size, lists))) > 1:
        raise _ragged_channels(argument, row)
    return list(zip(*lists, strict=True))


def _ragged_channels(argument: str, row: int) -> InputError:
    start, end = " has channels that differ in length", "; give each a value at every step"
    return InputError(Name(argument), start, in_row([row]), end)


def axis_count(values: Any, argument: str) -> int:
    """1 for a series of numbers, and one more each for several series and for channels."""
    return _depth(_items(values, argument))


def holds_lists(column: Any) -> bool:
    """Whether a narwhals series has several values in each cell."""
    present = column.drop_nulls() if column.null_count() else column
    return any(map(_is_list, present[:1].to_list()))


def of_channels(columns: Sequence[Any], argument: str) -> list[Any]:
    """A series for each row of some columns of lists, or None where one of those is missing."""
    for column in filterfalse(holds_lists, columns):
        end = " has no lists; give a column of lists for each channel, or of numbers for each step"
        raise InputError("column ", Column(column.name), " of ", Name(argument), end)
    rows = enumerate(zip(*(column.to_list() for column in columns), strict=True))
    return [
        _zipped(cells, argument, row) if all(map(_is_list, cells)) else None for row, cells in rows
    ]


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def _items(values: Any, argument: str) -> Any:
    """`values` as a list or an array. A frame's one column of lists is a list of series."""
    if isinstance(values, list | tuple):
        return values
    frame, column = as_frame(values), as_series(values)
    if frame is not None and frame.shape[1] == 1:
        column = frame.get_column(frame.columns[0])
    if column is not None and not column.dtype.is_numeric():
        return column.to_list()
    if frame is None or all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
        return np.atleast_1d(as_array(values, argument))
    if not len(frame) and all(dtype.is_nested() for dtype in frame.schema.dtypes()):
        return np.empty((0, 0, frame.shape[1]))
    if any(map(holds_lists, columns := list(frame.iter_columns()))):
        return of_channels(columns, argument)
    table = as_array(values, argument)
    as_floats(table, argument, names=frame_names(values))  # to name a column of text
    return table


def _depth(values: Any) -> int:
    """How many levels of sequences there are, going by the first item of each."""
    is_list = isinstance(values, list | tuple | range)
    if (is_list or (isinstance(values, np.ndarray) and values.dtype == object)) and len(values):
        return 1 + _depth(values[0])
    return 1 if is_list else len(getattr(values, "shape", ()))


def _one_series(values: Any, argument: str, row: int) -> Floats:
    try:
        array = as_array(values, argument)
    except InputError as error:
        if not error.rows:
            raise
        raise _ragged_channels(argument, row) from None  # the error's row is a step of this series
    if array.ndim not in (1, 2):
        found = f"an array of shape {array.shape}" if array.ndim else repr(values)
        raise InputError(Name(argument), f" has {found}", in_row([row]), " in place of a series")
    with Translation(rows={argument: lambda _: row}):
        steps = _as_steps(array, argument)
    return steps[:, None] if steps.ndim == 1 else steps


def _as_steps(values: Array, argument: str) -> Floats:
    steps = as_floats(values, argument)
    if (row := first_rounded(values)) is not None:
        raise InputError(
            Name(argument),
            " has an integer that float64 cannot hold",
            in_row([row]),
            "; subtract an origin, or convert to float to accept the rounding",
        )
    return steps
