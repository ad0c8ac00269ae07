"""Series that lie along one axis of an array, such as the pixels of a stack of images."""

import math
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.checks import whole_number
from nearfit.core.inputs.convert import as_array
from nearfit.core.inputs.frames import column_names


class SeriesAxes(NamedTuple):
    """The shape of an array of series, and the `axis` along which each runs."""

    shape: tuple[int, ...]
    axis: int

    @property
    def others(self) -> dict[str, int]:
        """The lengths of the other axes, by the names that a table of results gives them."""
        return {f"axis_{i}": length for i, length in enumerate(self.shape) if i != self.axis}

    def labels(self, of_columns: Array) -> Array:
        """The labels of the series, given those that they have as columns of a matrix."""
        return grid_labels(self.others) if len(self.shape) > 2 else of_columns

    def restore(self, matrix: Array) -> Array:
        """An array of shape (rows, series) in the shape that the series came in."""
        return np.moveaxis(matrix.reshape(len(matrix), *self.others.values()), 0, self.axis)

    def naming_series(self) -> Translation:
        """A context in which errors call a series of y by its index in the other axes."""
        shape = tuple(self.others.values())

        def index(column: Any) -> Any:
            return tuple(map(int, np.unravel_index(column, shape)))

        return Translation(columns={"y": index} if len(shape) > 1 else {})


def series_along(y: Any, axis: Any) -> tuple[Any, SeriesAxes]:
    """`y` with a column for each series, and how it was laid out. One series stays 1-D.

    It is a view if `axis` is the first or last of a contiguous array. Frames keep their labels.
    """
    is_labelled = column_names(y) is not None or hasattr(y, "iloc")
    y = y if is_labelled else as_array(y, "y")
    shape = tuple(y.shape) if hasattr(y, "shape") else (len(y),)
    count = max(len(shape), 1)
    if isinstance(axis, str):
        advice = f"for a DataArray, pass y.get_axis_num({axis!r})"
        raise InputError(Name("axis"), f" must be a number, not {axis!r}; {advice}")
    if whole_number(axis, "axis", -count) >= count:
        raise InputError(Name("axis"), f" is {axis}, but y has shape {shape}; count axes from 0")
    axes = SeriesAxes(shape, int(axis) % count)
    if axes.axis or count > 2:
        moved = np.moveaxis(as_array(y, "y"), axes.axis, 0)
        y = moved.reshape(len(moved), math.prod(moved.shape[1:]))
    return y, axes


def grid_labels(lengths: dict[str, int]) -> Array:
    """Every index of an array, in C order, as records with a field for each axis."""
    labels = np.empty(tuple(lengths.values()), [(name, np.int64) for name in lengths])
    for name, positions in zip(lengths, np.indices(labels.shape, sparse=True), strict=True):
        labels[name] = positions
    return labels.reshape(-1)


def grid_lengths(labels: Array) -> dict[str, int]:
    """The inverse of `grid_labels`; empty for labels of any other kind."""
    return {name: int(labels[name][-1]) + 1 for name in labels.dtype.names or ()}
