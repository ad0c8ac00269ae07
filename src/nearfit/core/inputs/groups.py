"""Rows that are grouped by labels, and results that have an entry for each group."""

import warnings
from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Message, Name, NoFitWarning, in_row
from nearfit.core.inputs.axes import grid_labels, grid_lengths
from nearfit.core.inputs.dates import as_column
from nearfit.core.inputs.factorize import MISSING, encode, keys_of, label_array, shared_codes
from nearfit.core.inputs.frames import frame_names
from nearfit.core.inputs.labelled import select_columns
from nearfit.core.inputs.samples import Columns
from nearfit.core.jit.decorators import kernel
from nearfit.core.lazy import lazy


def check_grouped_once(by: Any, y_axes: int) -> None:
    """Refuse rows that are grouped neither by labels nor by columns of y, or by both."""
    if by is None and y_axes != 2:
        raise InputError(
            "give ", Name("by", "by="), " with a label for each row, or a y of shape (rows, series)"
        )
    if by is not None and y_axes != 1:
        raise InputError("give either ", Name("by", "by="), " or several columns of y, not both")


def series_labels(table: Columns) -> Array:
    """The names of the columns of y, or else their numbers."""
    return np.arange(table.y.shape[1]) if table.y_names is None else label_array([*table.y_names])


class RowGroups(NamedTuple):
    """The group of each row, as its place among the sorted `labels`."""

    labels: Array
    codes: Ints
    starts: Ints  # of each group, once the rows are arranged; those without a label come first
    is_sorted: bool  # whether they are so already

    def arrange(self, column: Floats) -> Floats:
        """A column in the order of the groups, with each group's rows in their own order."""
        arranged = np.empty(len(column), column.dtype)
        _scatter(read_only(column), read_only(self.codes), np.append(0, self.starts[:-1]), arranged)
        return arranged

    def restore(self, arranged: Floats) -> Floats:
        """The inverse of `arrange`."""
        column = np.empty(len(arranged))
        _gather(read_only(arranged), read_only(self.codes), np.append(0, self.starts[:-1]), column)
        return column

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
    groups = RowGroups.of(labels, codes)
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


class ByGroup:
    """A result that, like a dict, has a length and iterates over the labels of its `groups`."""

    groups: Array
    _by: tuple[str, ...] | None  # the headings of the labels; None for series

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Hashable]:
        return iter(keys_of(self.groups))

    def __contains__(self, label: Any) -> bool:
        return self._find(label) is not None

    @lazy
    def _places(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self)}

    def _shaped(self, values: Array) -> Array:
        """Values with a first axis over the groups; for a cube's series, with its axes instead."""
        shape = tuple(grid_lengths(self.groups).values()) or (len(self),)
        return values.reshape(*shape, *values.shape[1:])

    def _find(self, label: Any) -> int | None:
        if shape := tuple(grid_lengths(self.groups).values()):  # spares a dict of every index
            with suppress(TypeError, ValueError):
                return int(np.ravel_multi_index(label, shape))
            return None
        if self.groups.dtype.kind == "M":
            label = (
                np.datetime64(label) if isinstance(label, str) else as_column([label], "label")[0]
            )
            if isinstance(label, np.datetime64) and label == label.astype(self.groups.dtype):
                label = label.astype(self.groups.dtype)  # NumPy 2.0 hashes a date by its unit
        return self._places.get(label)

    def _place(self, label: Any) -> int:
        place = self._find(label)
        if place is None:
            raise KeyError(f"no group is labelled {label!r}; see .groups")
        return place

    def _rows_by(self, by: Any, rows: int, threads: int) -> RowGroups:
        """Which of the groups each of so many new rows is in. A missing label is in none."""
        if len(names := self._by or ()) > 1 and set(frame_names(by) or ()) >= set(names):
            by = select_columns(by, names, "by")
        labels, codes = encode(by, threads)
        if len(codes) != rows:
            raise InputError(
                Name("by"), f" has {len(codes)} labels but x has {rows} rows; they must be as many"
            )
        if labels.dtype != self.groups.dtype or not np.array_equal(labels, self.groups):
            known = np.fromiter(self, object) if self.groups.dtype.names else self.groups
            own, given = shared_codes(groups=known, by=labels)
            places = np.full(len(own) + len(given), MISSING)
            places[own] = np.arange(len(own))
            for unknown in np.flatnonzero(places[given] == MISSING)[:1]:
                raise InputError(
                    Name("by"),
                    f" has {keys_of(labels)[unknown]!r}",
                    in_row([int(np.argmax(codes == unknown))]),
                    ", which is not among .groups; drop such rows, or make their labels missing",
                )
            codes = np.append(places[given], MISSING).take(codes)
        return RowGroups.of(self.groups, codes)

    def _label_columns(self) -> list[tuple[str, Array]]:
        """The labels as named columns of a table."""
        if axes := self.groups.dtype.names:
            return [(name, self.groups[name].copy()) for name in axes]
        names, parts = self._by or ("series",), [self.groups]
        if len(names) > 1:
            parts = [label_array([label[i] for label in self.groups]) for i in range(len(names))]
        return list(zip(names, map(frame_column, parts), strict=True))


def frame_column(labels: Array) -> Array:
    """Labels in a type that every library of frames takes."""
    if labels.dtype.kind in "mM" and np.datetime_data(labels.dtype)[0] not in ("D", "us", "ns"):
        return labels.astype(f"{labels.dtype.kind}8[us]")
    return np.array([str(label) for label in labels]) if labels.dtype.kind == "O" else labels


def warn_of_failed(failed: Mapping[Hashable, str], noun: str, stacklevel: int) -> None:
    """Name the first group without a result. `stacklevel` counts from the caller."""
    if failed:
        label, reason = next(iter(failed.items()))
        others = f" (nor have {len(failed) - 1:,} more; see .failed)" * (len(failed) > 1)
        message = Message(f"group {label!r} has no {noun}{others}: ", reason)
        warnings.warn(message, NoFitWarning, stacklevel=stacklevel + 1)


def saved_labels(labels: Array) -> Any:
    """Labels in a form that the file format holds."""
    if labels.dtype.names:
        return {"grid": list(grid_lengths(labels).items())}
    return labels if labels.dtype.kind != "O" else list(map(_saved, labels))


def restored_labels(saved: Any) -> Array:
    """The inverse of `saved_labels`."""
    if isinstance(saved, dict):
        return grid_labels(dict(saved["grid"]))
    return label_array(list(map(restored, saved))) if isinstance(saved, list) else np.array(saved)


def _saved(label: Any) -> Any:
    """Tuples become lists, and dates arrays."""
    if isinstance(label, tuple):
        return list(map(_saved, label))
    return np.array([label]) if isinstance(label, np.datetime64 | np.timedelta64 | bytes) else label


def restored(label: Any) -> Any:
    """One saved label, or any other nest of tuples, as it was."""
    if isinstance(label, list):
        return tuple(map(restored, label))
    return label[0] if isinstance(label, np.ndarray) else label
