"""Queries of any leading shape, such as the (height, width) of an image, as rows in C order."""

import math
from typing import Any

import numpy as np

from nearfit.core.inputs.convert import as_array, is_sparse
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points.objects import ObjectPoints

Shape = tuple[int, ...]


def as_rows(
    queries: Any, metric: BaseMetric, are_scalars: bool, argument: str = "queries"
) -> tuple[Any, Shape | None]:
    """The queries along one axis, and their leading shape if that had several.

    `are_scalars` says that the points have no axis of columns, or for series none of channels.
    """
    axes = _axis_count(queries, with_lists=not metric.takes_series)
    if axes < 2 or metric.point_set is ObjectPoints or is_sparse(queries):
        return queries, None
    has_no_columns = are_scalars or metric.point_set.takes_text
    steps = int(metric.takes_series)  # a series has an axis of time as well
    if axes < 3 + steps - has_no_columns or hasattr(queries, "columns"):
        return queries, None
    array = _as_array(queries, argument)
    # A last axis of length 1 always counts as the columns, as in a table of one column.
    point_axes = steps + (not has_no_columns or array.shape[-1] == 1)
    shape = array.shape[: array.ndim - point_axes]
    return (_flattened(array, shape), shape) if len(shape) > 1 else (queries, None)


def for_rows(values: Any, shape: Shape, argument: str) -> Any:
    """An argument with a value for each query, flattened as `as_rows` flattened the queries.

    It may have their shape, or one that broadcasts to it along axes of length 1. Anything else is
    returned as it is, for later checks to accept or refuse.
    """
    axes = _axis_count(values, with_lists=True)
    if axes < len(shape):
        return values
    array = _as_array(values, argument)
    if not all(size in (1, own) for size, own in zip(array.shape, shape, strict=False)):
        return values
    return _flattened(np.broadcast_to(array, shape + array.shape[len(shape) :]), shape)


def is_scalar(value: Any) -> bool:
    """Whether this is one number, time or text, and so stands for all the queries or points."""
    has_rows = hasattr(value, "__len__") and getattr(value, "ndim", None) != 0
    return isinstance(value, str | bytes) or not has_rows


def _axis_count(values: Any, with_lists: bool) -> int:
    if type(values) in (list, tuple):
        return 1 + _axis_count(values[0], True) if with_lists and values else 1
    return len(getattr(values, "shape", ()))


def _as_array(values: Any, argument: str) -> Any:
    is_lazy = hasattr(values, "dask") and hasattr(values, "reshape")
    return values if is_lazy else as_array(values, argument)


def _flattened(array: Any, shape: Shape) -> Any:
    return array.reshape((math.prod(shape), *array.shape[len(shape) :]))
