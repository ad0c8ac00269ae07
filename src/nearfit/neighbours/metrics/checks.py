"""The checks of points that metrics share, and the wording of their errors."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Message, Name, Row, in_row
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import Names
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import for_kernel, widen
from nearfit.core.threads import run_chunks
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, TINY
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import row_blocks

if TYPE_CHECKING:
    from nearfit.neighbours.metrics.base import BaseMetric

    _MetricOrClass = BaseMetric | type[BaseMetric]

_CHUNK = 1 << 19  # values that one thread checks at a time
_COMPACT_TYPES = np.float16, np.int8, np.uint8


class Role(NamedTuple):
    """What a check must know about the call that was given some points."""

    argument: str = "points"
    names: Names = None  # of the columns
    are_queries: bool = False
    threads: int = 1

    def place(self, row: int, column: int, dim: int) -> str:
        """Words for an error that say where a value stands."""
        return in_row((row, column) if dim > 1 or self.names else (row,), self.names)


def as_measured(rows: Array, role: Role) -> Array:
    """Rows in a type that kernels are compiled for. Only conversion to float64 may round.

    Kernels are compiled anew for each type, so a compact one is kept only for wide rows.
    """
    if rows.itemsize > 2 or rows.dtype.kind not in "biuf":
        return as_floats(rows, role.argument, keep_float32=True, names=role.names)
    is_kept = rows.shape[1] > FEW_COLUMNS and rows.dtype in _COMPACT_TYPES
    return rows if is_kept else rows.astype(np.float32)


@kernel
def are_within(values: Array, largest: float) -> bool:
    """Whether no value is NaN, or larger in size than `largest`."""
    within = True
    for i in range(values.size):
        within &= abs(widen(values[i])) <= largest
    return within


def refuse_beyond(largest: float, rows: Array, role: Role, metric: "_MetricOrClass") -> None:
    """Raise for the first value that is larger in size than `largest`, or an unwanted NaN."""
    flat = for_kernel(rows.ravel("K"))
    if flat.size <= _CHUNK and are_within(flat, largest):
        return
    if all(
        run_chunks(lambda a, b: are_within(flat[a:b], largest), flat.size, _CHUNK, role.threads)
    ):
        return
    for first, block in row_blocks(rows):
        sizes = np.abs(block, dtype=np.float64)
        if (is_refused := sizes > largest if metric.takes_gaps else ~(sizes <= largest)).any():
            row, column = np.argwhere(is_refused)[0].tolist()
            place = role.place(first + row, column, rows.shape[1])
            raise out_of_range(float(block[row, column]), place, role, metric)


def out_of_range(value: float, place: str, role: Role, metric: "_MetricOrClass") -> InputError:
    """The error for a value that is missing, infinite or too large."""
    if np.isnan(value):
        end = f"; drop or fill that row{gap_advice(metric)}"
        return InputError(Name(role.argument), " has a missing value (NaN)", place, end)
    advice = "drop that row" if np.isinf(value) else "use a larger unit"
    return InputError(
        Name(role.argument), f" has {value:g}", place, f", too large for {metric.name}; {advice}"
    )


def gap_advice(metric: "_MetricOrClass") -> str:
    """The end of an error about a gap. For places, series and text no metric skips gaps."""
    if metric.axes or metric.point_set is not DensePoints:
        return ""
    return ", or skip gaps with the metric 'nan_euclidean' or 'gower'"


def refuse_rows(rows: Ints, role: Role, fault: str) -> None:
    """Raise for the first of these row numbers, if there are any."""
    if len(rows):
        raise InputError("row ", Row(int(rows[0])), " of ", Name(role.argument), f" {fault}")


def refuse_tiny(rows: Array, role: Role, metric: str) -> None:
    """Refuse points that are all so small that the products of their coordinates underflow."""
    if role.are_queries or rows.dtype != np.float64:  # no other type has such numbers
        return
    if not rows.size or float(np.abs(rows[0]).max()) >= TINY:
        return
    if 0 < (largest := float(np.abs(rows).max())) < TINY:
        raise InputError(
            Name(role.argument),
            f" are at most {largest:g} in size, so that {metric} would underflow; "
            "use a smaller unit",
        )


def refuse_tiny_queries(sizes: Floats, role: Role) -> None:
    """Refuse any query, given the size of each, whose inner products would underflow."""
    fault = "is so small that products would underflow; scale it up"
    refuse_rows(np.flatnonzero((sizes > 0) & (sizes < TINY)), role, fault)


def query_and_row(query: int, row: int) -> Message:
    """Words for an error that name a pair."""
    return Message("query ", Row(query, "queries"), " and row ", Row(row, "points"))


def wrong_bound(query: int, row: int, bound: float, distance: float) -> InputError:
    """The error for a user's lower bound that exceeds the distance."""
    return InputError(
        Name("lower_bound"),
        f" gives {bound:.12g} for ",
        query_and_row(query, row),
        f", but their distance is only {distance:.12g}; correct it, or leave it out and every "
        "point is measured",
        argument="points",
    )
