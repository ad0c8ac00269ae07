"""The rows of a fit, over which the solver makes its passes a chunk at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import Columns
from nearfit.core.lazy import lazy
from nearfit.core.stats.runs import Runs
from nearfit.core.threads import run_chunks, thread_count
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import RowChunk, between, rows_of, subset, usable

Reduced = TypeVar("Reduced")


@dataclass(slots=True)
class FitSchema:
    """What the columns of a fit are. The chunks of a stream must agree in it; results carry it."""

    predictors: Predictors
    y_name: str | None
    known_errors: bool  # whether sigma was given
    is_grouped: bool = False
    by: tuple[str, ...] | None = None  # the names of the columns of labels; None for series


def schema_of(
    table: Columns, is_grouped: bool = False, by: tuple[str, ...] | None = None
) -> FitSchema:
    return FitSchema(table.predictors, table.y_name, table.sigma is not None, is_grouped, by)


@dataclass
class ChunkedData:
    """The rows of one fit, which can be gone through any number of times.

    Any function that takes this also takes `GroupedData`, so results have a first axis over groups.
    """

    tables: Iterable[Columns]
    schema: FitSchema
    threads: int
    row_filter: Callable[[RowChunk], RowChunk] | None = None  # leaves out more rows
    are_many: bool = field(default=False, kw_only=True)  # whether the job is one of many groups

    @property
    def groups(self) -> int:
        return 1

    def some(self, chosen: Array) -> "ChunkedData":
        """The groups that a mask picks. It must pick at least one."""
        return self

    def one(self, place: int) -> "ChunkedData":
        """The group at a place."""
        return self

    def reduce(
        self,
        model: Model,
        work: Callable[[RowChunk], Reduced | None],
        combine: Callable[[list[Reduced]], Reduced],
        *,
        checks: bool = False,
    ) -> Reduced:
        """Apply `work` to each chunk of usable rows, and combine the results in order.

        Chunks do not depend on the number of threads, and only a few results are held at once. With
        `checks`, `work` is first given the rows as they are, and returns None if any is unusable.
        """
        if row_filter := self.row_filter:
            return replace(self, row_filter=None).reduce(
                model, lambda rows: work(row_filter(rows)), combine
            )
        results: list[Reduced] = []
        for table in self.tables:
            size, chunk = len(table.y), model.chunk
            if 2 * size <= chunk:
                results.append(_visit(table, work, checks, 0, 0, size))
            else:
                chunk = min(chunk, size // 2 + 1)
                # The results of a wave of chunks, each up to size² numbers, are held at once.
                wave = chunk * max(2, min(64, (1 << 22) // model.size**2))
                for first in range(0, size, wave):
                    visit = partial(_visit, table, work, checks, first)
                    results += run_chunks(visit, min(wave, size - first), chunk, self.threads)
                    results = [combine(results)]
            if len(results) > 1:
                results = [combine(results)]
        return results[0]


@dataclass
class GroupedData(ChunkedData):
    """Usable rows in memory, with an x for each. Several groups always make one chunk."""

    rows: RowChunk = field(kw_only=True)

    @lazy
    def runs(self) -> Runs:
        return Runs(self.rows.starts)

    @property
    def groups(self) -> int:
        return len(self.rows.starts) - 1

    def with_rows(self, rows: RowChunk) -> "GroupedData":
        return GroupedData((), self.schema, self.threads, are_many=self.are_many, rows=rows)

    def some(self, chosen: Array) -> "GroupedData":
        if chosen.all():
            return self
        rows = subset(self.rows, self.runs.repeat(chosen))
        return self.with_rows(rows._replace(starts=rows.starts[np.append(True, chosen)]))

    def one(self, place: int) -> "GroupedData":
        return self.with_rows(between(self.rows, *self.rows.starts[place : place + 2]))

    def reduce(
        self,
        model: Model,
        work: Callable[[RowChunk], Reduced | None],
        combine: Callable[[list[Reduced]], Reduced],
        *,
        checks: bool = False,
    ) -> Reduced:
        x, y, weights, starts, is_sigma = self.rows
        if len(starts) == 2 and 2 * len(y) > model.chunk:  # in the chunks that `fit` would use
            table = Columns(
                list(x.reshape(-1, len(y))), y, None, None, self.schema.predictors, None, False
            )
            if len(weights):
                table.weights, table.sigma = (None, weights) if is_sigma else (weights, None)
            chunked = ChunkedData([table], self.schema, self.threads)
            return chunked.reduce(model, work, combine, checks=True)
        result = work(self.rows)
        assert result is not None
        return result


def held_data_of(table: Columns, threads: int | None) -> GroupedData:
    """The usable rows of a table, as one group."""
    rows = usable(rows_of(table, slice(None)), len(table.x), table.omit, table.check)
    return GroupedData((), schema_of(table), thread_count(threads), rows=rows)


def data_of(table: Columns, threads: int | None) -> ChunkedData:
    """A table in memory as the rows of one fit."""
    return ChunkedData([table], schema_of(table), thread_count(threads))


def _visit(
    table: Columns,
    work: Callable[[RowChunk], Reduced | None],
    checks: bool,
    first: int,
    start: int,
    stop: int,
) -> Reduced:
    rows = rows_of(table, slice(first + start, first + stop))
    result = work(rows) if checks else None
    if result is None:
        explain = partial(table.check, first + start, first + stop)
        result = work(usable(rows, len(table.x), table.omit, explain))
    assert result is not None
    return result
