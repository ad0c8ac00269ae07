"""Points that are rows of a table with columns of any kind, and gaps."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name, in_cell
from nearfit.core.inputs.frames import Names
from nearfit.core.storage import State
from nearfit.core.text import counted
from nearfit.neighbours.points.base import PointSet, Schema, number_type
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.mixed import columns
from nearfit.neighbours.points.mixed.columns import ColumnType, Encoded, Labels
from nearfit.neighbours.points.mixed.containers import column_names, is_one_point, split_columns


class MixedPoints(PointSet):
    """`array` has the `high` part of each column, and then the `low` parts unless all are zero.

    Each set has its own codes for labels, so that no label need be known beforehand. Two sets are
    compared through `in_codes_of`.
    """

    kind = "mixed"

    def __init__(self, array: Floats, types: Sequence[Any], items: Sequence[Any] = ()) -> None:
        """In a saved state, `types` count their labels, which follow one another in `items`."""
        super().__init__(array)
        labels = iter(items)
        self.types = [
            each if isinstance(each, ColumnType) else _restored(each, labels) for each in types
        ]
        self.dim = len(types)

    @classmethod
    def of(cls, parts: Sequence[Encoded]) -> Self:
        has_low = any(part.low is not None and part.low.any() for part in parts)
        array = np.zeros((len(parts[0].high), len(parts) * (1 + has_low)))
        for place, part in enumerate(parts):
            array[:, place] = part.high
            if has_low and part.low is not None:
                array[:, len(parts) + place] = part.low
        return cls(array, [part.type for part in parts])

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        names = column_names(values)
        table, are_scalars = split_columns(values, "points", names)
        if not table:
            raise InputError(Name("points"), " must be a table with a row for each point")
        schema = Schema(len(table), names, are_scalars, dtype=number_type(values))
        return cls._encoded(table, "points", names), schema

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        dim, names = schema.dim, schema.names
        if is_single := is_one_point(values, schema):
            values = [values]
        table = split_columns(values, argument, names)[0]
        if len(table) == 1 and not len(table[0]):
            table *= dim
        if len(table) != dim:
            raise InputError(
                Name(argument),
                f" has {len(table)} values in a row, but the points have "
                f"{counted(dim, 'column')}; pass one point of {dim} or rows of them",
            )
        return cls._encoded(table, argument, names), is_single

    @classmethod
    def _encoded(cls, table: list[Any], argument: str, names: Names) -> Self:
        named = zip(table, _headings(names, len(table)), strict=True)
        return cls.of([columns.encode(column, argument, name) for column, name in named])

    def column(self, place: int) -> Encoded:
        low = self.array[:, self.dim + place] if self.array.shape[1] > self.dim else None
        return Encoded(self.types[place], self.array[:, place], low)

    def as_kinds(self, kinds: Sequence[str], argument: str, names: Names) -> Self:
        """These points with columns of the given kinds. One whose kind is EMPTY becomes labels."""
        if all(
            own.kind in (due, columns.EMPTY) for own, due in zip(self.types, kinds, strict=True)
        ):
            return self
        named = enumerate(zip(kinds, _headings(names, self.dim), strict=True))
        return self.of(
            [_as_kind(self.column(at), due, argument, name) for at, (due, name) in named]
        )

    def in_codes_of(self, other: Self) -> Floats:
        """These rows, always with their `low` parts, and with `other`'s codes for the labels."""
        rows = np.zeros((self.count, 2 * self.dim))
        rows[:, : self.array.shape[1]] = self.array
        for place, (own, theirs) in enumerate(zip(self.types, other.types, strict=True)):
            if own.labels and theirs.labels and own.labels is not theirs.labels:
                _recode(rows[:, place], own.labels, theirs.labels.code)
        return rows

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.array[rows], self.types)

    def values(self) -> Array:
        table = np.empty((self.count, self.dim), object)
        for place in range(self.dim):
            table[:, place] = np.fromiter(columns.decode(self.column(place)), object, self.count)
        return table

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        are_floats = self.array.shape[1] == self.dim and not any(t.labels for t in self.types)
        rows = DensePoints(self.array if schema.dtype and are_floats else self.values())
        return rows.as_given(schema, shape)

    def owned(self, threads: int, borrow: bool) -> Self:
        return type(self)(np.ascontiguousarray(self.array), self.types)  # never the user's memory

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls.of([_joined([part.column(at) for part in parts]) for at in range(parts[0].dim)])

    def state(self) -> State:
        types = [[*each[:-1], each.labels and len(each.labels.values)] for each in self.types]
        items = [label for each in self.types if each.labels for label in each.labels.values]
        return {"array": self.array, "types": types, "items": items}


def _headings(names: Names, dim: int) -> Sequence[str | int]:
    return names or range(dim)


def _restored(saved: list[Any], items: Any) -> ColumnType:
    kind, is_whole, zone, count = saved
    labels = None if count is None else Labels(next(items) for _ in range(count))
    return ColumnType(kind, is_whole, zone, labels)


def _recode(codes: Floats, labels: Labels, code_of: Callable[[Any], int]) -> None:
    """Replace codes in place. Only the labels in use are looked at, which may be few of many."""
    is_present = codes == codes
    used, places = np.unique(codes[is_present].astype(np.int64), return_inverse=True)
    new = np.array([code_of(labels.values[code]) for code in used.tolist()], float)
    codes[is_present] = new[places]


def _joined(parts: list[Encoded]) -> Encoded:
    types = [part.type for part in parts if part.type.kind != columns.EMPTY] or [parts[0].type]
    kind = types[0]._replace(is_whole=all(each.is_whole for each in types))
    highs = [part.high.copy() for part in parts]
    if kind.labels:
        codes: dict[Any, int] = {}
        for part, high in zip(parts, highs, strict=True):
            if part.type.labels:
                _recode(high, part.type.labels, lambda label: codes.setdefault(label, len(codes)))
        kind = kind._replace(labels=Labels(codes))
    lows = [np.zeros(len(part.high)) if part.low is None else part.low for part in parts]
    return Encoded(kind, np.concatenate(highs), np.concatenate(lows))


def _as_kind(column: Encoded, due: str, argument: str, name: str | int) -> Encoded:
    own = column.type.kind
    if own in (due, columns.EMPTY) or (due == columns.EMPTY and column.type.labels):
        return column
    values = columns.decode(column)
    if due == columns.EMPTY or (due == columns.CATEGORIES and own != columns.TEXT):
        return columns.labelled(values, argument, name)
    if due == columns.NUMBERS and all(isinstance(each, numbers.Real | None) for each in values):
        return columns.as_numbers(values, argument)
    row = int(np.isnan(column.high).argmin())
    raise InputError(
        Name(argument),
        f" has {values[row]!r}",
        in_cell(row, name),
        f", where the points have {due}; convert that column, which has {own}",
    )
