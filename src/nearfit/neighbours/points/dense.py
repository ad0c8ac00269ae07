"""Points that are rows of numbers."""

import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import (
    as_array,
    as_floats,
    first_present,
    is_sparse,
    refuse_other_containers,
)
from nearfit.core.inputs.frames import Names, names_for
from nearfit.core.inputs.labelled import in_first_order, is_record, own_names, select_columns
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.text import counted
from nearfit.neighbours.points.base import PointSet, Schema, as_type_if_exact, number_type
from nearfit.neighbours.points.rows import contiguous, take

_HASH = re.compile(r"[0-9a-fA-F]{16,}")


class DensePoints(PointSet):
    """An (n, dim) array, in its own type until a metric has checked it."""

    kind = "dense"

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        array = as_array(in_first_order(values, "points"), "points")
        _refuse_listed_rows(array, "points")
        if array.ndim not in (1, 2) or array.shape[1:] == (0,):
            refuse_other_containers(array, "points")
            raise InputError(
                Name("points"),
                " must be a list of numbers or a table with a row for each point, "
                f"not of shape {array.shape}",
            )
        rows = array[:, None] if array.ndim == 1 else array
        names = names_for(own_names(values), rows.shape[1], "points") if array.ndim == 2 else None
        refuse_non_numbers(rows, "points", names)
        return cls(rows), Schema(rows.shape[1], names, array.ndim == 1, dtype=number_type(rows))

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        if is_sparse(values):
            rows, is_single = sparse_rows(values, argument, schema)
            what = f"{rows.shape[0]:,} sparse rows, made as dense as the points,"
            refuse_beyond_memory(8 * rows.shape[0] * schema.dim, what, "pass fewer at a time")
            return cls(rows.toarray()), is_single
        array = as_array(select_columns(values, schema.names, argument), argument)
        _refuse_listed_rows(array, argument)
        if array.ndim == 2 and is_record(values, schema.names):  # whose entries are columns
            array = array.T
        refuse_other_containers(array, argument)
        is_single = is_one_point(array.shape, argument, schema)
        rows = array if array.ndim == 2 else array.reshape(-1, schema.dim)
        refuse_non_numbers(rows, argument, schema.names)
        return cls(rows), is_single

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        rows = as_type_if_exact(self.array, schema.dtype)
        return rows.reshape(shape if schema.are_scalars else (*shape, self.dim))[()]

    def take(self, rows: Array, threads: int = 1) -> Self:
        return type(self)(take(self.array, rows, threads))

    def owned(self, threads: int, borrow: bool) -> Self:
        return type(self)(contiguous(self.array, threads, borrow))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.array for part in parts]))


def sparse_rows(matrix: Any, argument: str, schema: Schema) -> tuple[Any, bool]:
    """A sparse matrix or array with a row for each point, and whether it was a single one."""
    is_single = is_one_point(matrix.shape, argument, schema)
    if matrix.ndim == 2:
        return matrix, is_single
    return matrix.reshape((matrix.shape[0] // schema.dim, schema.dim)), is_single


def _refuse_listed_rows(array: Array, argument: str) -> None:
    if array.dtype == object and array.size and is_sparse(array.flat[0]):
        end = " is a list of sparse rows; make them one matrix with scipy.sparse.vstack"
        raise InputError(Name(argument), end)


def is_one_point(shape: tuple[int, ...], argument: str, schema: Schema) -> bool:
    """Whether an array is one point like the first, rather than several."""
    dim = schema.dim
    if shape[1:] == (dim,):
        return False
    if schema.are_scalars and len(shape) < 2:
        return not shape
    if shape in ((dim,), (0,)):
        return shape == (dim,)
    raise InputError(
        Name(argument),
        f" has the shape {shape}, but the points have {counted(dim, 'column')}; "
        f"pass one point of {dim} or rows of them",
    )


def refuse_non_numbers(rows: Array, argument: str, names: Names) -> None:
    """Refuse text, times or lists, and say how they can be searched."""
    if rows.dtype.kind in "biuf":
        return
    try:
        as_floats(rows if names or rows.shape[1] > 1 else rows[:, 0], argument, names=names)
    except InputError as error:
        raise InputError(error.args[0], "; ", _way_to_search(rows)) from None


def _way_to_search(rows: Array) -> str:
    first = first_present(rows.flat) if rows.shape[1] == 1 else None
    if isinstance(first, list | tuple | np.ndarray):
        return "make a matrix of a column of lists with np.stack"
    if isinstance(first, bytes) or (isinstance(first, str) and _HASH.fullmatch(first)):
        blob = "each" if isinstance(first, bytes) else "bytes.fromhex(each)"
        return f"for packed bits, make a row of each with np.frombuffer({blob}, np.uint8)"
    has_text = any(issubclass(kind, str) for kind in set(map(type, rows.flat)))
    for_text = "to match a column of text, use the metric 'tfidf'; " * has_text
    return f"{for_text}the metric 'gower' takes categories, times and mixed columns"
