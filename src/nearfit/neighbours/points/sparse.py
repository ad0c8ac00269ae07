"""Points that are sparse rows, and text that is searched as such rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, concatenated_ranges, offsets_of, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_floats, is_sparse
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import select, unsigned
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet, Schema, as_type_if_exact, number_type
from nearfit.neighbours.points.dense import DensePoints, sparse_rows

START, STOP, SQUARES = range(3)
"""The columns of `SparsePoints.array`: where a row's entries lie, and its squared length."""


class Entries(NamedTuple):
    """The non-zeros of some rows. Within a row, the columns rise."""

    columns: Ints
    values: Floats


class SparsePoints(PointSet):
    """Rows that are spans of `entries`. A selection shares those; they are never the user's."""

    kind = "sparse"

    def __init__(self, array: Floats, columns: Ints, values: Array, dim: int) -> None:
        super().__init__(array)
        self.entries, self.dim = Entries(read_only(columns), read_only(values)), dim

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        if not is_sparse(values):
            dense, schema = DensePoints.read_first(values)
            return cls._of(_as_numbers(dense.array, "points", schema)), schema
        if values.ndim > 2 or values.shape[1:] == (0,):
            end = f" must have a row for each point, not the shape {values.shape}"
            raise InputError(Name("points"), end)
        rows = values if values.ndim == 2 else values.reshape((-1, 1))
        return cls._of(rows), Schema(rows.shape[1], None, values.ndim == 1, dtype=number_type(rows))

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        if is_sparse(values):
            rows, is_single = sparse_rows(values, argument, schema)
            return cls._of(rows), is_single
        dense, is_single = DensePoints.read(values, argument, schema)
        return cls._of(_as_numbers(dense.array, argument, schema)), is_single

    @classmethod
    def _of(cls, matrix: Any) -> Self:
        """The rows of a matrix, with values of its own type until a metric has checked them."""
        from scipy.sparse import csr_array

        rows = matrix.tocsr(copy=True) if is_sparse(matrix) else csr_array(matrix)
        rows.sum_duplicates()
        rows.eliminate_zeros()
        array = spans(rows.indptr)
        return cls(array, rows.indices.astype(np.int64, copy=False), rows.data, rows.shape[1])

    def _like(self, array: Floats, columns: Ints, values: Array) -> Self:
        """Points like these, whose rows are laid out otherwise."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        SparsePoints.__init__(other, array, columns, values, self.dim)
        return other

    def with_values(self, values: Floats) -> Self:
        """These points with other values in their entries, ready to be measured."""
        points = self._like(self.array.copy(), self.entries.columns, values)
        points.array[:, SQUARES] = points.sizes(2)
        return points

    def sizes(self, power: int) -> Floats:
        """The `size` of each row."""
        sizes = np.empty(self.count)
        _fill_sizes(read_only(self.array), self.entries, power, sizes)
        return sizes

    def lengths(self) -> Ints:
        """The number of entries in each row."""
        return (self.array[:, STOP] - self.array[:, START]).astype(np.int64)

    def place(self, entry: int) -> tuple[int, int]:
        """The row and column of an entry of points that were just read."""
        row = np.searchsorted(self.array[:, STOP], entry, "right")
        return int(row), int(self.entries.columns[entry])

    def __getitem__(self, rows: slice | Array) -> Self:
        return self._like(self.array[rows], *self.entries)

    def values(self) -> Any:
        from scipy.sparse import csr_array

        offsets, columns, values = self._gathered()
        return csr_array((values, columns, offsets), shape=(self.count, self.dim))

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        if len(shape) > 1:
            end = f" has the shape {shape}, but a sparse matrix has only rows; pass ids.ravel()"
            raise InputError(Name("ids"), end)
        matrix = self.values()
        matrix.data = as_type_if_exact(matrix.data, schema.dtype)
        return matrix

    def _gathered(self) -> tuple[Ints, Ints, Array]:
        """New arrays of the rows' offsets, columns and values, in row order."""
        lengths = self.lengths()
        chosen = concatenated_ranges(self.array[:, START].astype(np.int64), lengths)
        return offsets_of(lengths), self.entries.columns[chosen], self.entries.values[chosen]

    def owned(self, threads: int = 1, borrow: bool = True) -> Self:
        """These points without the entries of other rows."""
        if self.lengths().sum() == len(self.entries.columns):
            return self
        offsets, columns, values = self._gathered()
        return self._like(spans(offsets, self.array[:, SQUARES]), columns, values)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        parts = [part.owned() for part in parts]
        shifts = offsets_of([len(part.entries.columns) for part in parts])
        arrays = [part.array + np.array([shifts[i], shifts[i], 0]) for i, part in enumerate(parts)]
        entries = map(np.concatenate, zip(*(part.entries for part in parts), strict=True))
        return parts[0]._like(np.concatenate(arrays), *entries)

    def state(self) -> State:
        points = self.owned()
        return {"array": points.array, "dim": self.dim, **points.entries._asdict()}


class TextVectors(SparsePoints):
    """Sparse rows, beside the strings in `items` that they were made from."""

    kind = "text vectors"

    def __init__(
        self, items: Sequence[str] | Array, array: Floats, columns: Ints, values: Array, dim: int
    ) -> None:
        super().__init__(array, columns, values, dim)
        self.items = np.asarray(items, object)

    def __getitem__(self, rows: slice | Array) -> Self:
        points = super().__getitem__(rows)
        points.items = self.items[rows]
        return points

    def values(self) -> Array:
        return self.items

    as_given = PointSet.as_given

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        points = super().concatenate(parts)
        points.items = np.concatenate([part.items for part in parts])
        return points

    def state(self) -> State:
        return super().state() | {"items": self.items.tolist()}


def _as_numbers(rows: Array, argument: str, schema: Schema) -> Array:
    """Dense rows in a type that SciPy takes. The rounding of integers is the metric's to judge."""
    if rows.dtype.kind in "iu":
        return rows.astype(rows.dtype.newbyteorder("="), copy=False)
    return as_floats(rows, argument, names=schema.names)


def spans(offsets: Array, squares: Floats | float = 0.0) -> Floats:
    """The `array` of rows whose entries lie one after another."""
    array = np.empty((len(offsets) - 1, 3))
    array[:, START], array[:, STOP], array[:, SQUARES] = offsets[:-1], offsets[1:], squares
    return array


@inline
def span(rows: Floats, row: int) -> tuple[int, int]:
    return int(rows[unsigned(row), START]), int(rows[unsigned(row), STOP])


@inline
def raised(value: float, power: int) -> Any:
    """|value| to the power 0, 1 or 2."""
    return select(power == 2, value * value, select(power == 1, abs(value), 1.0))


@inline
def size(entries: Entries, start: int, stop: int, power: int) -> float:
    """The sum of some entries, each `raised` to a power."""
    total = 0.0
    for at in range(start, stop):
        total += raised(entries.values[unsigned(at)], power)
    return total


@kernel
def _fill_sizes(rows: Floats, entries: Entries, power: int, sizes: Floats) -> None:
    for row in range(len(rows)):
        start, stop = span(rows, row)
        sizes[row] = size(entries, start, stop, power)


@inline
def sort_span(keys: Ints, start: int, stop: int) -> None:
    """Sort `keys[start:stop]` by Shell's method, which for a short row is plain insertion."""
    gap = 1
    while 9 * gap < stop - start - 16:
        gap = 3 * gap + 1
    while gap:
        for at in range(start + gap, stop):
            key, place = keys[unsigned(at)], at
            while place - gap >= start and keys[unsigned(place - gap)] > key:
                keys[unsigned(place)] = keys[unsigned(place - gap)]
                place -= gap
            keys[unsigned(place)] = key
        gap //= 3
