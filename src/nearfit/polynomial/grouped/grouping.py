"""A table split into groups, by label or by column of y, and summed a few groups at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, concatenated_ranges
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.groups import (
    RowGroups,
    check_grouped_once,
    group_rows,
    refuse_coarse_integers,
    series_labels,
)
from nearfit.core.inputs.predictors import to_floats
from nearfit.core.inputs.rounding import is_coarse
from nearfit.core.inputs.samples import Columns
from nearfit.core.inputs.times.days import Origin
from nearfit.core.stats.runs import Runs
from nearfit.core.threads import run_chunks
from nearfit.polynomial.basis.data import GroupedData, schema_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import RowChunk, rows_of, usable
from nearfit.polynomial.solver.gram import Gram, sum_rows

Reduced = TypeVar("Reduced")

MAX_ENTRIES = 1 << 28
"""The limit on groups × (terms + 1)², at which the fits take about 7 GB."""

_SERIES_AT_ONCE = 16


@dataclass
class Grouping:
    """The groups are runs of rows that begin at `starts`. If that is None, they are y's columns."""

    labels: Array
    table: Columns
    starts: Ints | None
    explain: Callable[[], None]  # raises for a bad value, naming its row in the input

    def part(self, groups: slice) -> Columns:
        """The rows of some groups."""
        table = self.table
        if self.starts is None:
            y = table.y[:, groups]
            return replace(table, y=y[:, 0] if y.shape[1] == 1 else y)
        rows = slice(self.starts[groups.start], self.starts[groups.stop])
        return _some_rows(table, rows, table.y[rows])

    def one(self, place: int) -> Columns:
        """The rows of one group."""
        return self.part(slice(place, place + 1))

    def gather(self, places: Ints, threads: int) -> GroupedData:
        """The usable rows of some groups, each with its own x."""
        table = self.table
        if self.starts is None:
            runs = Runs(np.arange(len(places) + 1) * len(table.y))
            index, y = runs.positions, table.y[:, places].T.ravel()
        else:
            runs = Runs.of_sizes(self.starts[places + 1] - self.starts[places])
            index = concatenated_ranges(self.starts[places], runs.sizes)
            y = table.y[index]
        rows = rows_of(_some_rows(table, index, y), slice(None))._replace(starts=runs.starts)
        rows = usable(rows, len(table.x), table.omit, self.explain)
        return GroupedData((), schema_of(table), threads, are_many=True, rows=rows)

    def map(
        self,
        model: Model,
        work: Callable[[slice, RowChunk, Gram], Reduced],
        threads: int,
        *,
        repeats_x: bool = True,
    ) -> list[Reduced]:
        """Call `work` on runs of groups, with their usable rows and their sums by `sum_rows`."""
        count = len(self.labels)
        check_group_count(model, count)
        # The work of a group, measured in rows: summing its own, and then solving.
        cost = len(self.table.y) // (1 if self.starts is None else max(count, 1)) + 8 * model.size

        def visit(start: int, stop: int) -> Reduced:
            groups = slice(start, stop)
            rows = rows_of(self.part(groups), slice(None))
            if self.starts is not None:
                rows = rows._replace(starts=self.starts[start : stop + 1] - self.starts[start])
            while (sums := sum_rows(model, rows, repeats_x=repeats_x)) is None:
                rows = usable(rows, model.predictors, self.table.omit, self.explain)
            return work(groups, rows, sums)

        chunk = max(1, model.chunk // cost)
        if self.starts is None:  # neighbouring series share the work on x, and cache lines
            chunk = max(chunk, min(max(2 * chunk, _SERIES_AT_ONCE), -(-count // threads)))
        return run_chunks(visit, count, chunk, threads) if count else []


def _some_rows(table: Columns, rows: slice | Ints, y: Array) -> Columns:
    weights, sigma = (None if c is None else c[rows] for c in (table.weights, table.sigma))
    return replace(table, x=[c[rows] for c in table.x], y=y, weights=weights, sigma=sigma)


def check_group_count(model: Model, count: int) -> None:
    if count * (model.size + 1) ** 2 > MAX_ENTRIES:
        raise InputError(
            f"{count:,} groups of {model.size} terms are above the limit of "
            f"{MAX_ENTRIES // (model.size + 1) ** 2:,}; fit the groups in batches"
        )


def refuse_coarse_groups(
    bounds: Floats, rows: Floats, rounded: set[int], origins: tuple[Origin | None, ...]
) -> None:
    """Refuse a group whose range of a variable is too narrow for the rounding of its values.

    The variables at risk are those whose integers were `rounded`, and dates that have an origin.
    """
    dated = {axis for axis, origin in enumerate(origins) if origin is not None}
    for axis in sorted(rounded | dated):
        low, high = bounds[rows > 1, axis].T
        if axis == bounds.shape[1] - 2:
            refuse_coarse_integers("y", low, high)
            continue
        # An x that has become constant needs no refusal here, since it determines no slope.
        low, high = low[low < high], high[low < high]
        if axis not in dated:
            refuse_coarse_integers("x", low, high)
        elif len(days := (high - low)[is_coarse(low, high)]):
            raise InputError(
                Name("x"),
                f" has a group that lasts {days[0] * 86400:.2g} s, too briefly to count in days "
                f"from {origins[axis]}; count from each group's start",
            )


def group(table: Columns, by: Any, threads: int) -> Grouping:
    """Split a table by the labels `by`, or without them by the columns of y."""
    check_grouped_once(by, table.y.ndim)
    if by is None:
        return Grouping(series_labels(table), table, None, table.check)
    groups = group_rows(table, by, threads)
    ordered = table if groups.is_sorted else _in_group_order(table, groups, threads)
    return Grouping(groups.labels, ordered, groups.starts, table.check)


def _in_group_order(table: Columns, groups: RowGroups, threads: int) -> Columns:
    columns = [*table.x, table.y, table.weights, table.sigma]
    origins = [*table.predictors.origins, None, None, None]

    def move(index: int, _: int) -> Any:
        if (column := columns[index]) is not None:
            return groups.arrange(to_floats(column, origins[index]))
        return None

    threads = threads if len(table.y) > 1 << 15 else 1
    *x, y, weights, sigma = run_chunks(move, len(columns), 1, threads)
    return replace(table, x=x, y=y, weights=weights, sigma=sigma)
