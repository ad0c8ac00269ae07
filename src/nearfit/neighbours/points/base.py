"""What every kind of point set offers to the layers that do not look inside it."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, read_only
from nearfit.core.inputs.frames import Names
from nearfit.core.storage import State

MOST_POINTS = 2**31 - 1024
"""Methods number points with int32, and pad them a little."""


class Schema(NamedTuple):
    """The form in which the first points came, which tells one query from several."""

    dim: int
    names: Names = None
    are_scalars: bool = False  # a 1-D array of numbers
    are_sequences: bool = False  # objects that are themselves lists, tuples or arrays
    dtype: str | None = None  # of an array of numbers
    sparse_class: str | None = None  # SciPy's, in which a user's function gets sparse rows
    times: str | None = None  # for one column of times: DURATIONS, NAIVE or ZONED


def number_type(values: Any) -> str | None:
    """`Schema.dtype` for an array or a sparse matrix. None if it is empty or not of numbers."""
    dtype = getattr(values, "dtype", None)
    has_numbers = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and 0 not in values.shape
    return values.dtype.name if has_numbers else None


def as_type_if_exact(values: Array, dtype: str | None) -> Array:
    """`values` in that type, unless it would change one of them."""
    if dtype is None or values.dtype in (dtype, object):
        return values
    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
    return converted if np.array_equal(converted, values, equal_nan=True) else values


class PointSet:
    """Points in a row order. A set never changes.

    A subclass holds one kind of point. Indexes, segments and files use only this interface.
    """

    kind: ClassVar[str]
    """The name in saved files."""
    takes_text: ClassVar[bool] = False

    def __init__(self, array: Array) -> None:
        self.array = array
        """What kernels get: a row for each point."""
        self.count: int = len(array)
        self.dim: int = array.shape[1]

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        """A user's `points`, and their form. The values are not checked, and may be shared."""
        raise NotImplementedError

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        """Queries or more points in the form of the first, and whether they were a single one."""
        raise NotImplementedError

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice | Array) -> Self:
        """A range of the points, or those that a mask or an array of rows picks."""
        return type(self)(self.array[rows])

    def values(self) -> Array:
        """The points as a Python function gets them, one at each index."""
        return read_only(self.array)

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        """The inverse of `read`: these points in the user's own form, arranged in `shape`.

        The shape () gives a single point. The result may share this set's memory, so call it only
        on a fresh selection.
        """
        return self.values().reshape(shape).tolist()

    def take(self, rows: Array, threads: int = 1) -> Self:
        """`self[rows]` for many rows, on several threads where that helps."""
        return self[rows]

    def owned(self, threads: int, borrow: bool) -> Self:
        """These points laid out for a scan: in new memory, unless they may be borrowed."""
        return self

    def decoded(self) -> "PointSet":
        """These points as they were before a metric encoded them."""
        return self

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        raise NotImplementedError

    def state(self) -> State:
        """The keyword arguments that make this set again."""
        return {"array": self.array}
