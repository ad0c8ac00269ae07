"""Rows as kernels take them, and passes over a table a chunk at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.inputs.predictors import Predictors, to_floats
from nearfit.core.inputs.samples import Columns
from nearfit.core.inputs.times.days import Origin
from nearfit.core.jit.decorators import kernel
from nearfit.core.lazy import lazy
from nearfit.core.simd import LANES, lane_numbers, minimum, select, store, unsigned
from nearfit.core.simd.items import item, set_item
from nearfit.core.stats.runs import Runs
from nearfit.core.threads import run_chunks, thread_count
from nearfit.polynomial.basis.model import Model

Reduced = TypeVar("Reduced")

Fields = tuple[Any, ...]
"""A named tuple as a plain one."""

LARGEST_IN_BATCH = 1 << 14
"""A group of more rows is not worked on together with others."""

_LEAST_FOR_TILES = 1 << 14  # values of y; fewer do not repay compiling `_transpose`

ABSENT = read_only(np.empty(0))
"""Stands for a column that was not given."""


class RowChunk(NamedTuple):
    """Read-only float64 columns, in which group g has the rows `starts[g]:starts[g + 1]`.

    If the groups are series over the same x, then `x` and `weights` hold those rows only once.
    """

    x: Floats  # one predictor after another
    y: Floats
    weights: Floats  # ABSENT, weights, or sigmas
    starts: Ints
    is_sigma: bool


def floats_of(view: Array, origin: Origin | None = None) -> Floats:
    """A slice of a column, as kernels take it. The slice itself may become read-only."""
    floats = to_floats(view, origin)
    floats.setflags(write=False)
    return floats


def join_columns(columns: list[Array], predictors: Predictors, part: slice) -> Floats:
    """Part of each predictor, as `RowChunk.x`."""
    if len(columns) == 1:
        return floats_of(columns[0][part], predictors.origins[0])
    pairs = zip(columns, predictors.origins, strict=True)
    parts = [
        each[part] if origin is None else to_floats(each[part], origin) for each, origin in pairs
    ]
    return floats_of(np.concatenate(parts, dtype=np.float64))


def rows_of(table: Columns, part: slice) -> RowChunk:
    """Part of a table, unchecked: one group, or one for each column of a 2-D y."""
    y, given = table.y[part], table.weights if table.sigma is None else table.sigma
    starts = np.array((0, len(y)))
    if y.ndim == 2:
        y, starts = _columns_in_turn(y), np.arange(len(y.T) + 1) * len(y)
    weights = ABSENT if given is None else floats_of(given[part])
    x = join_columns(table.x, table.predictors, part)
    return RowChunk(x, floats_of(y), weights, starts, table.sigma is not None)


def _columns_in_turn(matrix: Array) -> Array:
    if (
        len(matrix) < LANES
        or matrix.size < _LEAST_FOR_TILES
        or matrix.strides[0] <= matrix.strides[1]
    ):
        return matrix.T.ravel()
    out = np.empty(matrix.shape[::-1])
    _transpose(read_only(np.asarray(matrix, np.float64)), out)
    return out.ravel()


@kernel
def _transpose(matrix: Floats, out: Floats) -> None:
    """A few rows at a time, which the processor can fetch ahead. NumPy goes down each column."""
    for tile in range(0, len(matrix), LANES):
        first = minimum(tile, len(matrix) - LANES)
        for column in range(len(out)):
            store(out, (column, first), item(matrix, lane_numbers() + first, column))


def usable(rows: RowChunk, predictors: int, omit: bool, explain: Callable[[], None]) -> RowChunk:
    """`rows` without those that have no weight or, if `omit`, a missing value.

    If a value is not allowed, `explain` is called to raise the error.
    """
    if not len(rows.y):
        return rows._replace(x=ABSENT, weights=ABSENT)
    x = rows.x.reshape(predictors, -1)
    shared: Any = np.isfinite(x).all(axis=0)
    if len(rows.weights):
        shared &= (rows.weights > 0) & (rows.weights < np.inf)
    keep = np.isfinite(rows.y).reshape(-1, len(shared)) & shared
    if keep.all():
        return rows
    is_refused = np.isinf if omit else lambda values: ~np.isfinite(values)
    is_negative = rows.weights <= 0 if rows.is_sigma else rows.weights < 0
    if is_negative.any() or any(is_refused(each).any() for each in (x, rows.y, rows.weights)):
        explain()

    return subset(rows, keep.ravel(), predictors)


def subset(rows: RowChunk, keep: Array, predictors: int = 0) -> RowChunk:
    """The rows that a mask picks, in the same groups. Series need the number of `predictors`."""
    if not len(keep):
        return rows
    predictors, count = predictors or len(rows.x) // len(keep), np.count_nonzero(keep)
    out, starts = np.empty((predictors + 2) * count + 1), np.empty_like(rows.starts)
    _compress(rows[:3], len(rows.x) // predictors, rows.starts, keep, out, starts)
    out.setflags(write=False)
    x, y = predictors * count, (predictors + 1) * count
    weights = out[y:-1] if len(rows.weights) else ABSENT
    return RowChunk(out[:x], out[x:y], weights, starts, rows.is_sigma)


@kernel
def _compress(
    columns: tuple[Floats, ...],
    length: int,
    starts: Ints,
    keep: Array,
    out: Floats,
    new_starts: Ints,
) -> None:
    """Copy what is kept of each variable in turn. Unlike NumPy's indexing, it never branches.

    `length` is that of one predictor, which series share.
    """
    count = 0
    for which in range(3):
        column, own_length = columns[which], select(which == 1, len(keep), length)
        for offset in range(0, len(column), own_length):
            before = count
            for group in range(len(starts) - 1):
                first = item(starts, group)
                shift = offset - select(own_length == len(keep), 0, first)
                for row in range(first, item(starts, group + 1)):
                    set_item(out, count, item(column, row + shift))
                    count += keep[unsigned(row)]
                set_item(new_starts, group + 1, count - before)
    set_item(new_starts, 0, 0)


def take(rows: RowChunk, index: Array | slice, starts: Ints) -> RowChunk:
    """Any rows, as the groups that begin at `starts`."""
    x = rows.x.reshape(-1, len(rows.y))[:, index].ravel()
    weights = floats_of(rows.weights[index]) if len(rows.weights) else ABSENT
    return RowChunk(floats_of(x), floats_of(rows.y[index]), weights, starts, rows.is_sigma)


def concatenate(parts: list[RowChunk]) -> RowChunk:
    """Parts of one group, with one predictor, as one."""
    x, y, weights = (floats_of(np.concatenate([part[i] for part in parts])) for i in range(3))
    return RowChunk(x, y, weights, np.array((0, len(y))), parts[0].is_sigma)


def root_weights(rows: RowChunk) -> Floats:
    """The square roots of the weights, if there are any."""
    return 1 / rows.weights if rows.is_sigma else np.sqrt(rows.weights)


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

    What takes it also takes `GroupedData`, so its results have a first axis over groups.
    """

    tables: Iterable[Columns]
    schema: FitSchema
    threads: int
    row_filter: Callable[[RowChunk], RowChunk] | None = None  # leaves some more rows out
    are_many: bool = field(default=False, kw_only=True)  # whether the job is one of many groups

    @property
    def groups(self) -> int:
        return 1

    def some(self, chosen: Array) -> "ChunkedData":
        """The groups that a mask picks, of which there must be one."""
        return self

    def one(self, place: int) -> "ChunkedData":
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
        first, last = self.rows.starts[place : place + 2]
        return self.with_rows(take(self.rows, slice(first, last), np.array((0, last - first))))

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
