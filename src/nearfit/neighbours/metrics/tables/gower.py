"""Gower's distance between rows whose columns are of any kind."""

import numbers
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import Column, InputError, Name
from nearfit.core.inputs.checks import near_match
from nearfit.core.inputs.frames import Names
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, minimum, select
from nearfit.core.storage import State
from nearfit.neighbours.metrics.base import Operands, PointSummary, RatioBound
from nearfit.neighbours.metrics.checks import Role, refuse_beyond
from nearfit.neighbours.metrics.weights import ColumnWeights, Weighted, near_one
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.mixed.columns import EMPTY, Encoded
from nearfit.neighbours.points.mixed.table import MixedPoints

_Ends = list[tuple[float, float]]
"""A column's least and greatest value, each as its nearest float and the remainder."""


@inline
def _gower(u: Array, v: Array, width: int, constants: tuple[Floats, Floats]) -> Any:
    """A column whose range is 0 is compared for equality. With none in common this is 0 / 0.

    After its `dim` values a query has their remainders. A point has them only if `width` > `dim`.
    """
    ranges, weights = constants
    dim, total, present = ranges.size, 0.0, 0.0
    for axis in range(dim):
        remainder = u[dim + axis] - (v[dim + axis] if width > dim else 0.0)
        gap = abs((u[axis] - v[axis]) + remainder)
        counts = (gap == gap) & (weights[axis] > 0)
        term = select(ranges[axis] > 0, gap / ranges[axis], select(gap > 0, 1.0, 0.0))
        total += select(counts, weights[axis] * term, 0.0)
        present += select(counts, weights[axis], 0.0)
    return total / present


@inline
def _add_column(
    top: Lanes, bottom: Lanes, u: float, v: Lanes, weight: float, cap: float
) -> tuple[Lanes, Lanes]:
    is_present = (u - v) == (u - v)
    return (
        select(is_present, top + minimum(abs(u - v), cap), top),
        select(is_present, bottom + weight, bottom),
    )


class ColumnRanges(PointSummary):
    """For each column, its kind and the ends of its range."""

    def __init__(self, points: PointSet, role: Role) -> None:
        assert isinstance(points, MixedPoints)
        self.role, self.kinds = role, [each.kind for each in points.types]
        self.ends = [_ends(points.column(place)) for place in range(points.dim)]

    def merge(self, other: Self) -> Self:
        merged = copy(self)
        merged.kinds = []
        for place, (ours, theirs) in enumerate(zip(self.kinds, other.kinds, strict=True)):
            if len({ours, theirs} - {EMPTY}) > 1:
                name = Column(self.role.names[place] if self.role.names else place)
                end = f" has both {ours} and {theirs}; give it one kind of value"
                raise InputError("column ", name, " of ", Name(self.role.argument), end)
            merged.kinds.append(theirs if ours == EMPTY else ours)
        both = (sorted(a + b) for a, b in zip(self.ends, other.ends, strict=True))
        merged.ends = [ends[:1] + ends[-1:] for ends in both]
        return merged

    def result(self) -> State:
        ends = [each or [(0.0, 0.0)] * 2 for each in self.ends]
        return {
            "kinds": self.kinds,
            "origins": np.array([least[0] for least, _ in ends]),
            "ranges": np.array(
                [(most[0] - least[0]) + (most[1] - least[1]) for least, most in ends]
            ),
        }


def _ends(column: Encoded) -> _Ends:
    kind, high, low = column
    if kind.labels or kind.kind == EMPTY:
        return []
    least, most = float(np.nanmin(high)), float(np.nanmax(high))
    if low is None:
        return [(least, 0.0), (most, 0.0)]
    return [(least, float(low[high == least].min())), (most, float(low[high == most].max()))]


class Gower(Weighted):
    """The mean difference over the columns that both rows have. Its name is "gower".

    Numbers, dates and durations differ by |a − b| / range, where the range is that of an index's
    first points. Text, categories and booleans differ by 0 or 1, and so does a column whose first
    points have no range. Rows with no column in common are never neighbours.

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column in the mean, in order or by name.
    categorical : str, int or a list of them, optional
        The names, or positions from 0, of columns whose numbers are codes and differ by 0 or 1.

    Examples
    --------
    >>> rows = [(20, "Oslo"), (60, "Oslo"), (None, "Voss")]
    >>> nf.distances(rows, (30, "Oslo"), nf.metrics.Gower())
    array([0.125, 0.375, 1.   ])
    """

    name = "gower"
    point_set = MixedPoints
    summary = ColumnRanges
    takes_gaps = takes_mixed = True

    def __init__(
        self,
        w: ColumnWeights = None,
        categorical: str | int | Sequence[str | int] | ArrayLike | None = None,
    ) -> None:
        super().__init__(w)
        self.categorical: Any = categorical

    def for_columns(self, names: Names) -> Self:
        metric, given = super().for_columns(names), self.categorical
        if given is not None:
            is_list = np.iterable(given) and not isinstance(given, str | Mapping)
            listed = given if is_list else [given]
            metric.categorical = [_position(column, names) for column in listed]
        return metric

    def configure(self, points: PointSet) -> None:
        dim, learned = points.dim, self.learned or {}
        weights = near_one(self.weights(dim))
        ranges = np.array(learned.get("ranges", np.zeros(dim)))
        for place in self.categorical or ():
            if place >= dim:
                raise InputError(Name("categorical"), f" has {place}, but there are {dim} columns")
            ranges[place] = 0.0
        self.distance, self.constants = _gower, (read_only(ranges), weights)
        self.cost = 3 + 1.5 * dim
        embedding = partial(_in_ranges, learned.get("origins", np.zeros(dim)), ranges, weights)
        caps = np.where(ranges > 0, np.inf, weights)
        self.ratio_bound = RatioBound(_add_column, 1, weights, caps, embedding)

    def check(self, points: PointSet, role: Role) -> PointSet:
        assert isinstance(points, MixedPoints)
        refuse_beyond(self.largest, points.array[:, : points.dim], role, self)
        if self.learned is None:
            return points
        return points.as_kinds(self.learned["kinds"], role.argument, role.names)

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        assert isinstance(points, MixedPoints) and isinstance(queries, MixedPoints)
        return Operands(read_only(queries.in_codes_of(points)), self.constants)


def _position(column: Any, names: Names) -> int:
    if isinstance(column, numbers.Integral) and not isinstance(column, bool) and int(column) >= 0:
        return int(column)
    if names and isinstance(column, str) and column in names:
        return names.index(column)
    hint = near_match(column, names or ()) or "; give columns' names, or their positions from 0"
    raise InputError(
        Name("categorical"), f" has {column!r}, which is no column of the points{hint}"
    )


def _in_ranges(origins: Floats, ranges: Floats, weights: Floats, rows: Floats) -> Floats:
    """Weighted shares of the ranges. A label becomes a hash of 22 bits, which float32 can hold."""
    dim, is_label = len(ranges), ranges == 0
    placed = rows[:, :dim] - origins
    if rows.shape[1] > dim:
        placed += rows[:, dim:]
    with np.errstate(over="ignore"):
        placed = np.clip(placed / np.where(is_label, 1.0, ranges), -1e300, 1e300) * weights
    labels = rows[:, :dim][:, is_label] + 0.0  # which makes -0 into 0
    words = labels.view(np.uint64)
    hashes = (words ^ words >> 32) * np.uint64(0x9E3779B97F4A7C15) >> 42
    placed[:, is_label] = np.where(np.isnan(labels), np.nan, hashes)
    return np.asarray(placed)
