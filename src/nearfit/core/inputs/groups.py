"""Rows that are grouped by labels, or by the columns of y."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.factorize import MISSING, encode, keys_of, label_array
from nearfit.core.inputs.frames import EXACT_INTEGERS, as_frame
from nearfit.core.inputs.rounding import coarse_integers, is_coarse
from nearfit.core.inputs.samples import Columns
from nearfit.core.inputs.times.labels import with_zone
from nearfit.core.jit.decorators import kernel


def check_grouped_once(by: Any, y_axes: int) -> None:
    """Refuse rows that are grouped neither by labels nor by columns of y, or by both."""
    if by is None and y_axes != 2:
        raise InputError(
            "give ", Name("by", "by="), " with a label for each row, or a y of shape (rows, series)"
        )
    if by is not None and y_axes != 1:
        raise InputError("give either ", Name("by", "by="), " or several columns of y, not both")


def refuse_coarse_integers(argument: str, low: Floats, high: Floats) -> None:
    """Refuse a variable whose integers were rounded, if any group's range is too narrow for it."""
    is_lost = is_coarse(low, high) & (np.abs(low) >= EXACT_INTEGERS)
    if is_lost.any():
        raise coarse_integers(argument, f"an integer near {low[is_lost.argmax()]:.0f}")


def series_labels(table: Columns) -> Array:
    """The names of the columns of y, or else their numbers."""
    return np.arange(table.y.shape[1]) if table.y_names is None else label_array([*table.y_names])


class RowGroups(NamedTuple):
    """The group of each row, as its place among the sorted `labels`."""

    labels: Array
    codes: Ints
    starts: Ints  # of each group, once the rows are arranged; those without a label come first
    is_sorted: bool  # whether they are so already

    def arrange(self, column: Array) -> Array:
        """A column of floats or times in the order of the groups. Each keeps its rows' order."""
        return self._moved(_scatter, column)

    def restore(self, arranged: Array) -> Array:
        """The inverse of `arrange`."""
        return self._moved(_gather, arranged)

    def _moved(self, move: Callable[..., None], column: Array) -> Array:
        out, cursors = np.empty(len(column)), np.append(0, self.starts[:-1])
        move(read_only(column.view(np.float64)), read_only(self.codes), cursors, out)
        return out.view(column.dtype)

    @classmethod
    def of(cls, labels: Array, codes: Ints) -> "RowGroups":
        counts = np.zeros(len(labels) + 1, np.int64)
        is_sorted = _count(read_only(codes), counts)
        return cls(labels, codes, counts.cumsum(), is_sorted)


def group_rows(table: Columns, by: Any, threads: int) -> RowGroups:
    """Read the labels `by` of a table's rows."""
    labels, codes = encode(by, threads)
    if len(codes) != len(table.y):
        raise InputError(
            Name("by"),
            f" has {len(codes)} labels but y has {len(table.y)} rows; they must be as many",
        )
    groups = RowGroups.of(_with_zones(labels, by), codes)
    if groups.starts[0] and not table.omit:
        raise InputError(
            Name("by"),
            " has a missing label",
            in_row([int(np.argmax(codes == MISSING))]),
            "; fill it, or pass ",
            Name("nan_policy", "nan_policy='omit'"),
            " to drop such rows",
        )
    return groups


def _with_zones(labels: Array, by: Any) -> Array:
    """The labels that `encode` found in `by`, with any zoned times as `datetime` in UTC."""
    if labels.dtype.kind not in "MO" or not len(labels):
        return labels
    frame = as_frame(by)
    columns = [by] if frame is None else [column.to_native() for column in frame.iter_columns()]
    if len(columns) == 1:
        return with_zone(labels, columns[0])
    if not any(isinstance(part, np.datetime64) for part in labels[0]):
        return labels
    parts = map(with_zone, label_parts(labels), columns)
    return np.fromiter(zip(*map(keys_of, parts), strict=True), object, len(labels))


def label_parts(labels: Array) -> list[Array]:
    """Labels that are tuples, as one array for each of their columns."""
    return [label_array(list(part)) for part in zip(*labels, strict=True)]


@kernel
def _count(codes: Ints, counts: Ints) -> bool:
    is_sorted, previous = True, MISSING
    for code in codes:
        counts[code + 1] += 1
        is_sorted &= code >= previous
        previous = code
    return is_sorted


@kernel
def _scatter(column: Floats, codes: Ints, cursors: Ints, out: Floats) -> None:
    for row in range(len(column)):
        group = np.uint64(codes[row] + 1)
        out[np.uint64(cursors[group])] = column[row]
        cursors[group] += 1


@kernel
def _gather(arranged: Floats, codes: Ints, cursors: Ints, out: Floats) -> None:
    for row in range(len(out)):
        group = np.uint64(codes[row] + 1)
        out[row] = arranged[np.uint64(cursors[group])]
        cursors[group] += 1
