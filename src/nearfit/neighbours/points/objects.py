"""Points that are Python objects, such as strings or sets."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import is_sparse
from nearfit.core.inputs.frames import as_frame, as_series, frame_names
from nearfit.core.inputs.labelled import select_columns
from nearfit.core.lazy import lazy
from nearfit.core.storage import State
from nearfit.neighbours.points.base import PointSet, Schema
from nearfit.neighbours.points.sparse import SparsePoints


class ObjectPoints(PointSet):
    """Objects in `items`. Kernels know them only by row, so their `array` has no columns."""

    kind = "objects"
    takes_text = True

    def __init__(self, items: Sequence[Any] | Array, width: int = 0) -> None:
        """With a `width`, as in a saved state, each so many `items` are one tuple."""
        if width:
            items = list(zip(*[iter(items)] * width, strict=True))
        super().__init__(np.empty((len(items), 0)))
        self.dim = 1
        self._hold(items)

    def _hold(self, items: Sequence[Any] | Array) -> None:
        is_array = isinstance(items, np.ndarray)
        self.items = np.asarray(items) if is_array else np.fromiter(items, object, len(items))

    @classmethod
    def read_first(cls, values: Any) -> tuple[Self, Schema]:
        if is_sparse(values):
            rows, schema = SparsePoints.read_first(values)
            kind = "csr_matrix" if type(values).__name__.endswith("matrix") else "csr_array"
            return cls(_sparse_items(rows, kind)), schema._replace(sparse_class=kind)
        items = _items(values, "points")
        are_sequences = bool(items) and _is_sequence(items[0])
        return cls(items), Schema(1, frame_names(values), are_sequences=are_sequences)

    @classmethod
    def read(cls, values: Any, argument: str, schema: Schema) -> tuple[Self, bool]:
        if schema.sparse_class:
            rows, is_single = SparsePoints.read(values, argument, schema)
            return cls(_sparse_items(rows, schema.sparse_class)), is_single
        # In a single column, a dict or a named tuple is the point itself.
        if len(schema.names or ()) > 1 or as_frame(values) is not None:
            values = select_columns(values, schema.names, argument)
        is_single = _is_one_object(values, schema)
        return cls(_items([values] if is_single else values, argument)), is_single

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.items[rows])

    def values(self) -> Array:
        return self.items

    def as_given(self, schema: Schema, shape: tuple[int, ...]) -> Any:
        return type(self)(_copied(self.items.tolist())).items.reshape(shape).tolist()

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.items for part in parts]))

    def state(self) -> State:
        items = self.items.tolist()
        widths = {len(item) if type(item) is tuple else 0 for item in items}
        if len(widths) != 1 or not (width := widths.pop()):
            return {"items": items}
        return {"items": [value for row in items for value in row], "width": width}


class ListedObjects(ObjectPoints):
    """Objects left in the list that they came in, for a metric whose `check` converts them."""

    def _hold(self, items: Sequence[Any] | Array) -> None:
        self.listed = items

    @lazy
    def items(self) -> Array:
        return ObjectPoints(self.listed).items


def _sparse_items(rows: SparsePoints, kind: str) -> list[Any]:
    from scipy import sparse

    return list(getattr(sparse, kind)(rows.values()))


def _is_sequence(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) and value.ndim > 0
    return is_array or isinstance(value, list | tuple | range)


def _is_one_object(values: Any, schema: Schema) -> bool:
    if not _is_sequence(values):
        return as_frame(values) is None and as_series(values) is None
    if not schema.are_sequences:
        return False
    return not _is_sequence(values[0]) if len(values) else not isinstance(values, list)


def _items(values: Any, argument: str) -> list[Any]:
    if (series := as_series(values)) is not None:
        return list(series.to_list())
    if (frame := as_frame(values)) is not None:
        return [item for (item,) in frame.rows()] if frame.shape[1] == 1 else list(frame.rows())
    if isinstance(values, np.ndarray) and values.dtype.kind in "UT":
        values = (values[:, 0] if values.shape[1:] == (1,) else values).tolist()
    if isinstance(values, str | bytes | set | frozenset | dict) or not hasattr(values, "__iter__"):
        raise InputError(
            Name(argument), f" must be a list of objects, not one {type(values).__name__}"
        )
    return _copied(values if isinstance(values, list) else list(values))


def _copied(items: list[Any]) -> list[Any]:
    """`items`, or shallow copies if they are containers that a user could change."""
    are_mutable = bool(items) and isinstance(items[0], np.ndarray | list | set | dict | bytearray)
    return [copy.copy(item) for item in items] if are_mutable else items
