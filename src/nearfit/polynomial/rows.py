"""Rows as kernels take them, and passes over a table a chunk at a time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.samples import Predictors, Table, to_floats
from nearfit.core.threads import run_chunks
from nearfit.polynomial.model import Model

Result = TypeVar("Result")

ABSENT = read_only(np.empty(0))
"""Stands for a column that was not given."""


class Rows(NamedTuple):
    """Read-only float64 columns, in which group g has the rows `starts[g]:starts[g + 1]`.

    If the groups are series over the same x, then `x` and `weights` hold those rows only once.
    """

    x: Floats  # one predictor after another
    y: Floats
    weights: Floats  # ABSENT, weights, or sigmas
    starts: Ints
    is_sigma: bool


def join_columns(columns: list[Array], predictors: Predictors, part: slice) -> Floats:
    """Part of each predictor, as `Rows.x`."""
    if len(columns) == 1:
        return read_only(to_floats(columns[0][part], predictors.origins[0]))
    pairs = zip(columns, predictors.origins, strict=True)
    return read_only(np.concatenate([to_floats(each[part], origin) for each, origin in pairs]))


def rows_of(table: Table, part: slice) -> Rows:
    """Part of a table, unchecked: one group, or one for each column of a 2-D y."""
    y = table.y[part]
    starts = np.array((0, len(y))) if y.ndim == 1 else np.arange(y.shape[1] + 1) * len(y)
    given = table.weights if table.sigma is None else table.sigma
    return Rows(
        join_columns(table.x, table.predictors, part),
        read_only(to_floats(y if y.ndim == 1 else y.T).ravel()),
        ABSENT if given is None else read_only(to_floats(given[part])),
        starts,
        table.sigma is not None,
    )


def usable(rows: Rows, predictors: int, omit: bool, explain: Callable[[], None]) -> Rows:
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

    def kept(column: Floats) -> Floats:
        return np.broadcast_to(column, keep.shape)[keep] if len(column) else column

    y = rows.y[keep.ravel()]
    starts = rows.starts - np.searchsorted(np.flatnonzero(~keep), rows.starts)
    x = kept(x[0]) if predictors == 1 else np.concatenate([kept(column) for column in x])
    return Rows(read_only(x), read_only(y), read_only(kept(rows.weights)), starts, rows.is_sigma)


def root_weights(rows: Rows) -> Floats:
    """The square roots of the weights, if there are any."""
    return 1 / rows.weights if rows.is_sigma else np.sqrt(rows.weights)


@dataclass
class Source:
    """The rows of one fit, which can be gone through any number of times."""

    tables: Iterable[Table]
    predictors: Predictors
    threads: int

    def fold(
        self,
        model: Model,
        work: Callable[[Rows], Result | None],
        combine: Callable[[list[Result]], Result],
        *,
        checks: bool = False,
    ) -> Result:
        """Apply `work` to each chunk of usable rows, and combine the results in order.

        Chunks do not depend on the number of threads, and only a few results are held at once. With
        `checks`, `work` is first given the rows as they are, and returns None if any is unusable.
        """
        chunk = chunk_rows(model)
        wave = chunk * max(2, min(64, (1 << 22) // model.size**2))
        results: list[Result] = []
        for table in self.tables:
            for first in range(0, max(len(table.y), 1), wave):

                def visit(
                    start: int, stop: int, table: Table = table, first: int = first
                ) -> Result:
                    return _visit(table, slice(first + start, first + stop), work, checks)

                results += run_chunks(visit, min(wave, len(table.y) - first), chunk, self.threads)
                if len(results) > 1:
                    results = [combine(results)]
        if not results:
            raise ValueError("the second pass found no rows; it must give the same as the first")
        return results[0]


def chunk_rows(model: Model) -> int:
    """Enough rows to outweigh a call from Python, and few enough to stay in the cache."""
    return max(1 << 12, min(1 << 17, (1 << 19) // model.size // 1024 * 1024))


def _visit(
    table: Table, part: slice, work: Callable[[Rows], Result | None], checks: bool
) -> Result:
    rows = rows_of(table, part)
    result = work(rows) if checks else None
    if result is None:
        clean = usable(rows, len(table.x), table.omit, lambda: table.check(part.start, part.stop))
        result = work(clean)
    assert result is not None
    return result
