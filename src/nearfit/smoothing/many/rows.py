"""The rows of many smooths, and the points at which they are fitted, one group after another."""

from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, concatenated_ranges
from nearfit.core.errors import InputError
from nearfit.core.inputs.axes import SeriesAxes, series_along
from nearfit.core.inputs.factorize import label_names
from nearfit.core.inputs.groups import (
    RowGroups,
    check_grouped_once,
    group_rows,
    refuse_coarse_integers,
    series_labels,
)
from nearfit.core.inputs.labelled import refuse_different_coordinates
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import Columns, Samples, read_columns, with_origins
from nearfit.core.lazy import lazy
from nearfit.core.stats.runs import Runs
from nearfit.core.storage import State
from nearfit.core.tables.labels import restored_labels
from nearfit.core.threads import run_chunks
from nearfit.smoothing.ticks import samples_in_ticks

_COPY_CHUNK = 1 << 16  # values; they are checked while they are still in the cache
_LEAST_SERIES = 16  # in a chunk, so that whole cache lines are read from a matrix of columns


class GroupedPoints(NamedTuple):
    """Values of x for each group.

    Their results lie in one *flat* array, in which each group has a run that begins at its entry
    of `starts`. The `columns` are laid out in the same way, unless all groups share them.
    """

    columns: list[Array]
    starts: Ints
    are_shared: bool

    @classmethod
    def shared(cls, columns: list[Array], groups: int) -> "GroupedPoints":
        return cls(columns, np.arange(groups + 1) * len(columns[0]), True)

    @classmethod
    def labelled(cls, columns: list[Array], groups: RowGroups) -> "GroupedPoints":
        return cls([arranged(column, groups) for column in columns], groups.starts, False)

    def flat(self, place: int) -> slice:
        """Where one group's results lie."""
        return slice(self.starts[place], self.starts[place + 1])

    def own(self, place: int) -> slice:
        """Where one group's points lie in the columns."""
        return slice(None) if self.are_shared else self.flat(place)

    def spread(self, values: Floats) -> Floats:
        """A flat array of each group's value. Points without a label get NaN."""
        return np.append(np.nan, values).repeat(np.diff(self.starts, prepend=0))

    def of(self, places: Ints) -> tuple[Runs, Ints, Ints]:
        """Some groups' points: their runs, and their indices in a flat array and in the columns."""
        runs = Runs.of_sizes(self.starts[places + 1] - self.starts[places])
        flat = concatenated_ranges(self.starts[places], runs.sizes)
        return runs, flat, runs.positions if self.are_shared else flat


def arranged(column: Array, groups: RowGroups) -> Array:
    """A copy in the order of the groups. Numbers become floats, and times stay as they are."""
    is_time = column.dtype.kind in "mM"
    kind = column.dtype.newbyteorder("=") if is_time else np.dtype(np.float64)
    if groups.is_sorted:
        return np.array(column, kind)
    return groups.arrange(np.ascontiguousarray(column, kind))


def refuse_empty(rows: int, groups: int, has_labels: bool) -> None:
    if not (rows and groups):
        fault = "rows with a label" if has_labels else "series"
        raise InputError(f"there are no {fault if rows else 'rows'}")


class GroupedRows:
    """A checked copy of the rows, with any gaps. `y` is flat; `weights` are laid out like `x`."""

    def __init__(
        self,
        table: Columns,
        labels: Array,
        layout: RowGroups | SeriesAxes,
        by: tuple[str, ...] | None,
        threads: int,
    ) -> None:
        refuse_empty(len(table.y), len(labels), has_labels=bool(by))
        self.labels, self.layout, self.by = labels, layout, by
        self.predictors, self.y_names, self._omit = table.predictors, table.y_names, table.omit
        self.exact_x = (table.exact or {}).get(0)
        weights, self.weights = table.weights, None
        if isinstance(layout, RowGroups):
            table.check()
            columns = [table.y, *table.x, *([] if weights is None else [weights])]
            threads = threads if len(table.y) > _COPY_CHUNK else 1
            self.y, *x = run_chunks(
                lambda i, _: arranged(columns[i], layout), len(columns), 1, threads
            )
            self.weights = None if weights is None else x.pop()
            self.x = GroupedPoints(x, layout.starts, False)
            self.y_has_gaps = table.omit and bool(np.isnan(self.y).any())
        else:
            self.x = GroupedPoints.shared([column.copy() for column in table.x], len(labels))
            self.weights = None if weights is None else np.array(weights, np.float64)
            self.y, self.y_has_gaps = _series_in_turn(table, threads)
        for variable in table.rounded_variables():
            self._refuse_coarse_integers(variable)

    @classmethod
    def read(
        cls, x: Any, y: Any, by: Any, axis: Any, weights: Any, nan_policy: str, threads: int
    ) -> "GroupedRows":
        refuse_different_coordinates(x=x, y=y, weights=weights)
        y, axes = series_along(y, axis)
        with axes.naming_series():
            table = read_columns(
                x, y, weights, None, nan_policy, by=by, series=by is None, is_part=True
            )
            check_grouped_once(by, table.y.ndim)
            if by is None:
                return cls(table, axes.labels(series_labels(table)), axes, None, threads)
        groups = group_rows(table, by, threads)
        return cls(table, groups.labels, groups, label_names(by), threads)

    def _refuse_coarse_integers(self, variable: int) -> None:
        """Check each group's range of a variable. They are numbered through x's columns, then y."""
        values = np.resize([*self.x.columns, self.y][variable], len(self.y)).astype(np.float64)
        if self.kept is not None:
            values[~self.kept] = np.nan
        low, high = (each.reduceat(values, self.x.starts[:-1]) for each in (np.fmin, np.fmax))
        argument = "y" if variable == len(self.x.columns) else "x"
        refuse_coarse_integers(argument, low[self.counts > 1], high[self.counts > 1])

    def restore(self, flat: Floats) -> Floats:
        """A value for each row, laid out as y was given."""
        if isinstance(self.layout, SeriesAxes):
            return self.layout.restore(flat.reshape(len(self.labels), -1).T)
        return flat if self.layout.is_sorted else self.layout.restore(flat)

    @property
    def _columns(self) -> list[Array]:
        return self.x.columns if self.weights is None else [*self.x.columns, self.weights]

    @lazy
    def has_x(self) -> Array | None:
        """Which entries of the columns have an x and a weight; None if all do."""
        if not self._omit:
            return None
        missing = reduce(np.logical_or, map(np.isnan, self._columns))
        return ~missing if missing.any() else None

    @lazy
    def kept(self) -> Array | None:
        """Which rows have a label and no missing value, as a flat array; None if all do."""
        if self.has_x is None and not self.y_has_gaps and not self.x.starts[0]:
            return None
        kept: Array = ~np.isnan(self.y)
        kept[: self.x.starts[0]] = False
        if self.has_x is not None:
            kept.reshape(-1, len(self.has_x))[:] &= self.has_x
        return kept

    @lazy
    def counts(self) -> Ints:
        """The rows that each group keeps."""
        runs = Runs(self.x.starts)
        return runs.sizes if self.kept is None else runs.count(self.kept)

    def complete_series(self) -> Ints:
        """The groups that have a y for every x. There are none unless all share x and weights."""
        starts, has_x = self.x.starts, self.has_x
        size = starts[1] - starts[0]
        if not self.x.are_shared:
            tables = (column[starts[0] :].reshape(-1, size) for column in self._columns)
            if (np.diff(starts) != size).any() or not all(map(_are_alike, tables)):
                return np.empty(0, np.int64)
        elif has_x is not None:
            size = np.count_nonzero(has_x)
        return np.flatnonzero(self.counts == size)

    def samples(self, place: int) -> Samples:
        """One group's rows, as `loess` would read them."""
        own, names = self.x.own(place), self.y_names
        table = Columns(
            [column[own] for column in self.x.columns],
            self.y[self.x.flat(place)],
            None if self.weights is None else self.weights[own],
            None,
            self.predictors._replace(origins=(None,) * len(self.x.columns)),
            names and names[place : place + 1] if self.x.are_shared else names,
            omit=self.kept is not None,
        )
        table.predictors = with_origins(table)
        return samples_in_ticks(table)

    def state(self) -> State:
        """The rows in the order given. All but the labels are plain data."""
        x, y, weights = self.x.columns, self.y, self.weights
        if isinstance(groups := self.layout, RowGroups):
            x = list(map(groups.restore, x))
            y, weights = groups.restore(y), None if weights is None else groups.restore(weights)
        return {
            "x": x,
            "y": y,
            "weights": weights,
            "predictors": self.predictors.state(),
            "y_names": self.y_names,
            "groups": self.labels,
            "by": self.by,
            "layout": groups.codes if isinstance(groups, RowGroups) else list(groups),
        }

    @classmethod
    def from_state(cls, state: State, threads: int) -> "GroupedRows":
        labels, saved, y = restored_labels(state["groups"]), state["layout"], state["y"]
        layout: RowGroups | SeriesAxes
        if by := state["by"] and tuple(state["by"]):
            if len(saved) != len(y) or not -1 <= saved.min() <= saved.max() < len(labels):
                raise IndexError("the rows do not match their labels")
            layout = RowGroups.of(labels, np.array(saved, np.int64))
        else:
            layout, y = SeriesAxes(tuple(saved[0]), saved[1]), y.reshape(len(labels), -1).T
        x, weights = state["x"], state["weights"]
        if any(column is not None and len(column) != len(y) for column in (*x, weights)):
            raise IndexError("the columns differ in length")
        predictors = Predictors.from_state(state["predictors"])
        names = state["y_names"] and tuple(state["y_names"])
        table = Columns(x, y, weights, None, predictors, names, omit=True)
        return cls(table, labels, layout, by, threads)


def _are_alike(rows: Array) -> bool:
    """Whether all rows equal the first. Trying the last one first usually spares a full pass."""
    return bool((rows[-1] == rows[0]).all() and (rows == rows[0]).all())


def _series_in_turn(table: Columns, threads: int) -> tuple[Floats, bool]:
    """Check the table. Returns the columns of y one after another, and whether they have gaps."""
    rows, count = table.y.shape
    copy = np.empty((count, rows))

    def move(start: int, stop: int) -> tuple[bool, bool]:
        part = copy[start:stop]
        part[:] = table.y[:, start:stop].T
        is_finite = bool(np.isfinite(part).all())
        return is_finite, is_finite or (table.omit and not np.isinf(part).any())

    chunk = max(_COPY_CHUNK // rows, 1 if table.y.flags.f_contiguous else _LEAST_SERIES)
    are_finite, are_allowed = zip(*run_chunks(move, count, chunk, threads), strict=True)
    # Checking each series in turn is slow, and only needed to name a fault.
    (replace(table, y=table.y[:, 0], y_names=None) if all(are_allowed) else table).check()
    return copy.reshape(-1), not all(are_finite)
