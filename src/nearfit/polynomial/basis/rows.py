"""Rows as kernels take them, and ways to pick some of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.inputs.predictors import Predictors, to_floats
from nearfit.core.inputs.samples import Columns
from nearfit.core.inputs.times.days import Origin
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, lane_numbers, minimum, select, store, unsigned
from nearfit.core.simd.items import item, set_item

Fields = tuple[Any, ...]
"""A named tuple as a plain one, which Numba passes to a kernel four times as fast."""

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
    """The columns of a matrix, one after another."""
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


def between(rows: RowChunk, start: int, stop: int) -> RowChunk:
    """A stretch of the rows, as one group."""
    return take(rows, slice(start, stop), np.array((0, stop - start)))


def concatenate(parts: list[RowChunk]) -> RowChunk:
    """Parts of one group, with one predictor, as one."""
    x, y, weights = (floats_of(np.concatenate([part[i] for part in parts])) for i in range(3))
    return RowChunk(x, y, weights, np.array((0, len(y))), parts[0].is_sigma)


def root_weights(rows: RowChunk) -> Floats:
    """The square roots of the weights, if there are any."""
    return 1 / rows.weights if rows.is_sigma else np.sqrt(rows.weights)
