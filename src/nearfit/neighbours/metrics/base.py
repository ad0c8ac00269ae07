"""What a metric declares. The planner, the methods and every layer go by this alone."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Message, Name, Row, in_row
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import Names
from nearfit.core.inputs.labelled import by_column
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, for_kernel, unsigned, widen
from nearfit.core.storage import State
from nearfit.core.threads import run_chunks
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, Formula
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import row_blocks

Measure = Callable[[Array, int, Array, int, float, Any], float]
"""`measure(queries, query, points, row, limit, constants)`: the distance between two rows.

Beyond `limit` it need not be exact: any value above the limit will do, or under the triangle
inequality one within `TRIANGLE_ROUNDING` of the distance.
"""

TRIANGLE_ROUNDING = 1e-9
"""The relative error by which computed distances may break the triangle inequality."""

BOUND_ROUNDING = 1e-12
"""How far a lower bound may be too large beyond that, as a share of the query's largest bound.

A bound is often a difference of two sizes, whose rounding does not shrink with the distance.
"""

LARGEST_FLOAT = float(np.finfo(np.float64).max)
TINY = 1e-140
"""The square of a smaller number comes too near underflow to keep its digits in a sum."""

_CHUNK = 1 << 19  # values
_COMPACT_TYPES = np.float16, np.int8, np.uint8


@inline
def _same(distance: float, dim: int, constants: Any) -> float:
    return distance


class NormBound(NamedTuple):
    """A norm by which trees and quantised scans can rule points out.

    Points at a distance d lie at most `radius(d, dim, constants)` apart in that norm, once they
    are embedded.
    """

    norm: Callable[[Lanes, Lanes], Lanes] | None = None  # a step of `formulas.accumulated`
    radius: Callable[[float, int, Any], float] = _same
    is_loose: bool = False  # whether that radius is far too large in many dimensions
    embedding: Callable[[Array], Array] | None = None
    rounding: float = 0.0  # how far rounding may move an embedded point, relative to its length
    box: Floats | None = None  # the sides of a periodic box

    @property
    def is_embedded(self) -> bool:
        return self.embedding is not None

    def embed(self, rows: Array) -> Array:
        return rows if self.embedding is None else self.embedding(rows)


class RatioBound(NamedTuple):
    """A distance whose `power` is a ratio of two sums over the columns, which float32 can bound.

    `step(top, bottom, u, v, weight, cap)` adds one column of embedded points to both sums. Where
    `caps` are finite, they are the most that a column adds to the top, and equal values add 0.
    """

    step: Callable[..., tuple[Lanes, Lanes]]
    power: int
    weights: Floats
    caps: Floats
    embedding: Callable[[Array], Array] | None = None
    is_relative: bool = False  # whether the bottom too is a length, which depends on the origin


class PointSummary:
    """What a metric learns from its first points, in a form that merges across partitions."""

    def __init__(self, points: PointSet, role: "Role") -> None:
        """Summarise some unchecked points, of which there is at least one."""

    @classmethod
    def learn(cls, points: PointSet, role: "Role") -> State:
        """The result for points that are all at hand."""
        return cls(points, role).result()

    @staticmethod
    def is_needed(dtypes: Iterable[Any]) -> bool:
        """Whether there is anything to learn from columns of these types."""
        return True

    def merge(self, other: Self) -> Self:
        """The summary of the points of both."""
        raise NotImplementedError

    def result(self) -> State:
        raise NotImplementedError

    def joint_checks(self) -> dict[int, Callable[[Array], None]]:
        """By column, any check that needs all of its values at once."""
        return {}


class Role(NamedTuple):
    """What some points are to the call that was given them."""

    argument: str = "points"
    names: Names = None
    are_queries: bool = False
    threads: int = 1

    def place(self, row: int, column: int, dim: int) -> str:
        """Words for an error that say where a value stands."""
        return in_row((row, column) if dim > 1 or self.names else (row,), self.names)


class Operands(NamedTuple):
    """What a kernel needs to measure some queries."""

    queries: Array
    constants: Any
    owner: object = None  # keeps alive whatever `constants` holds the address of


class Refinement(NamedTuple):
    """How to search under a costly distance that has a cheap lower bound."""

    operands: Operands
    start_query: Callable[[Array, int, Any], None]
    """`start_query(queries, query, constants)` comes before the other two, for each query."""
    lower_bound: Callable[[Array, int, Array, int, Any], float]
    """`lower_bound(queries, query, points, row, constants)`, which rounding may leave too large."""
    measure_rows: Callable[[Array, int, Array, Ints, float, Any, Floats], None]
    """`measure_rows(queries, query, points, rows, limit, constants, out)`: `measure` for each."""
    width: int = 1
    """The most rows that it takes at once."""


def wrong_bound(query: int, row: int, bound: float, distance: float) -> InputError:
    return InputError(
        Name("lower_bound"),
        f" gives {bound:.12g} for ",
        Message("query ", Row(query, "queries"), " and row ", Row(row, "points")),
        f", but their distance is only {distance:.12g}; correct it, or leave it out and every "
        "point is measured",
        argument="points",
    )


class BaseMetric:
    """A distance, its options, and what a search may assume of it.

    Its options are the parameters of its constructor, kept under the same names. `fit` makes the
    copy that searches use, in which `configure` has set whatever depends on the points.

    The attributes and methods here are for nearfit's own metrics, and no part of its public
    interface. Users pass a function instead.
    """

    name: str
    aliases: ClassVar[tuple[str, ...]] = ()
    point_set: type[PointSet] = DensePoints
    axes: ClassVar[tuple[str, ...] | None] = None
    """What the columns must be, if they have fixed meanings."""
    unit: ClassVar[str | None] = None
    column_options: ClassVar[tuple[str, ...]] = ()
    """The options with a number for each column, or for each pair of them."""
    takes_gaps: ClassVar[bool] = False
    """Whether a row with missing values is a point. A distance of NaN is within no limit."""
    takes_mixed: ClassVar[bool] = False
    """Whether columns of text, categories or times are to reach it in their frame."""
    takes_ragged: ClassVar[bool] = False
    """Whether points may be lists that differ in length, or lists of lists."""
    takes_series: ClassVar[bool] = False
    """Whether columns of numbers are steps, however many, and columns of lists are channels."""

    distance: Formula
    """The one function that computes every reported distance. It gets `constants`."""
    constants: Any = ()
    cost: float
    """Roughly the nanoseconds that one distance takes."""
    largest = 1e300
    """Coordinates beyond this size are refused, since distances would overflow."""
    is_plain = False
    """Whether `check` passes all floats up to `largest` unchanged."""
    holds_gil = False

    obeys_triangle = False
    triangle_margin = 1e-320
    """By how much, whatever their size, computed distances may break that inequality.

    It adds to `TRIANGLE_ROUNDING`. The default covers the rounding of subnormal numbers.
    """
    is_declared = False
    """Whether that is a user's promise."""
    may_be_negative = False
    length_power: ClassVar[int | None] = None
    """If only differences matter: the power of their scale by which distances grow."""
    bound = NormBound()
    ratio_bound: RatioBound | None = None
    is_inner_product = False
    has_lower_bound = False
    """Whether it has a `refinement`."""
    aligns_strings = False
    of_counts: Callable[[Lanes, Lanes, Lanes, Lanes], Lanes] | None = None
    """For packed bits: the distance from the counts that `discrete.counting` describes."""

    summary: type[PointSummary] | None = None
    learned: State | None = None
    """The result of `summary`. It is None until the metric has met a point."""

    @classmethod
    @cache
    def option_names(cls) -> tuple[str, ...]:
        return tuple(inspect.signature(cls).parameters)

    def options(self) -> State:
        return {name: getattr(self, name) for name in self.option_names()}

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.options().items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self.options().values()), {"learned": self.learned}

    def replace(self, **attributes: Any) -> Self:
        """A copy with other attributes."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | attributes
        return other

    def for_input(self, values: Any) -> "BaseMetric":
        """This metric in the form, and with the `point_set`, that suits what a user gave."""
        return self

    def for_columns(self, names: Names) -> Self:
        """A copy whose `column_options` are arrays, in the order of these columns."""
        metric = self.replace()
        for option in self.column_options:
            if (given := getattr(self, option)) is not None:
                setattr(metric, option, as_floats(by_column(given, names, option), option).copy())
        return metric

    def fit(self, points: PointSet, role: Role) -> Self:
        """A copy for unchecked points like these. It learns from them, unless it has learned."""
        metric, summary = self.for_columns(role.names), self.summary
        metric.cost = plain_cost(points.dim)
        if self.learned is None and points.count:
            metric.learned = summary.learn(points, role) if summary else {}
        metric.configure(points)
        return metric

    def configure(self, points: PointSet) -> None:
        """Set the attributes that depend on the options, the width and what was learned."""

    def check(self, points: PointSet, role: Role) -> PointSet:
        """Refuse points that have no distance, and return the rest ready to be measured."""
        rows = as_measured(points.array, role)
        refuse_beyond(self.largest, rows, role, self)
        return points if rows is points.array else DensePoints(rows)

    def restore(self, points: PointSet, dtype: str | None) -> PointSet:
        """Undo what `check` did to the values of points, the first of which came as `dtype`."""
        return points

    def as_limits(self, limits: Any, argument: str, queries: PointSet) -> Any:
        """A user's limits for checked queries, as numbers like those that `measure` gives."""
        return limits

    def reported(self, distances: Floats, queries: PointSet) -> Array:
        """What `measure` gave, as users get it. This may overwrite `distances`."""
        return distances

    def encode(self, points: PointSet) -> tuple["BaseMetric", PointSet]:
        """Checked points in the form in which they are searched, and the metric of that form."""
        return self, points

    def verify(self, points: PointSet) -> None:
        """Test on these points what is only assumed of a user's function."""

    def fingerprint(self, points: PointSet) -> list[float]:
        """Some distances by which to know this metric again, if its name is not enough."""
        return []

    @property
    def measure(self) -> Measure:
        return _by_rows(self.distance)

    def prepare(self, points: PointSet, queries: PointSet, calls: float) -> Self:
        """This metric, ready to measure about `calls` distances between these."""
        return self

    def upper_bounds(self) -> Self | None:
        """A far quicker form of this prepared metric that is a little too large, if it has one."""
        return None

    def refinement(self, points: PointSet, queries: PointSet) -> Refinement:
        """What filtering and refining needs of this prepared metric, for a chunk of queries."""
        raise NotImplementedError

    def why_not_compiled(self) -> str | None:
        """Why this metric runs in Python, if it does."""
        return None

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        """What `measure` needs for a chunk of queries."""
        return Operands(read_only(np.ascontiguousarray(queries.array, np.float64)), self.constants)


@cache
def _by_rows(distance: Formula) -> Measure:
    @inline
    def measure(
        queries: Array, query: int, points: Array, row: int, limit: float, constants: Any
    ) -> float:
        return distance(queries[unsigned(query)], points[unsigned(row)], points.shape[1], constants)

    return measure


def plain_cost(dim: int) -> float:
    """The nanoseconds of a euclidean distance."""
    return 1.8 + 0.55 * dim if dim <= FEW_COLUMNS else 2 + dim / 7


def as_measured(rows: Array, role: Role) -> Array:
    """Rows in a type that kernels are compiled for. Only float64 may change a value.

    Each type takes its own compiling, which a few columns of a compact one would not repay.
    """
    if rows.itemsize > 2 or rows.dtype.kind not in "biuf":
        return as_floats(rows, role.argument, keep_float32=True, names=role.names)
    is_kept = rows.shape[1] > FEW_COLUMNS and rows.dtype in _COMPACT_TYPES
    return rows if is_kept else rows.astype(np.float32)


_MetricOrClass = BaseMetric | type[BaseMetric]


def gap_advice(metric: _MetricOrClass) -> str:
    """The end of an error about a gap. Places, series and text have no distance that skips one."""
    if metric.axes or metric.point_set is not DensePoints:
        return ""
    return ", or skip gaps with the metric 'nan_euclidean' or 'gower'"


def refuse_beyond(largest: float, rows: Array, role: Role, metric: _MetricOrClass) -> None:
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
            raise _out_of_range(float(block[row, column]), place, role, metric)


def _out_of_range(value: float, place: str, role: Role, metric: _MetricOrClass) -> InputError:
    if np.isnan(value):
        end = f"; drop or fill that row{gap_advice(metric)}"
        return InputError(Name(role.argument), " has a missing value (NaN)", place, end)
    advice = "drop that row" if np.isinf(value) else "use a larger unit"
    return InputError(
        Name(role.argument), f" has {value:g}", place, f", too large for {metric.name}; {advice}"
    )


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


@kernel
def are_within(values: Array, largest: float) -> bool:
    """Whether no value is NaN, or larger in size than `largest`."""
    within = True
    for i in range(values.size):
        within &= abs(widen(values[i])) <= largest
    return within
