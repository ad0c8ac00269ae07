"""What a metric declares: all that the planner, the methods and the interfaces know of it."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import Names
from nearfit.core.inputs.labelled import by_column
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, unsigned
from nearfit.core.storage import State
from nearfit.neighbours.metrics.checks import Role, as_measured, refuse_beyond
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, Formula
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints

Measure = Callable[[Array, int, Array, int, float, Any], float]
"""`measure(queries, query, points, row, limit, constants)`: the distance between two rows.

For a distance beyond `limit`, any value above the limit will do. But if the metric obeys the
triangle inequality, the value must still be within `TRIANGLE_ROUNDING` of the distance.
"""

TRIANGLE_ROUNDING = 1e-9
"""The relative error by which computed distances may break the triangle inequality."""

BOUND_ROUNDING = 1e-12
"""The further error that a lower bound is allowed, as a share of the query's largest bound.

A bound is often a difference of two sizes, whose rounding does not shrink with the distance.
"""

LARGEST_FLOAT = float(np.finfo(np.float64).max)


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
    """A lower bound of distance ** `power`: top / bottom, where both are sums over the columns.

    `step(top, bottom, u, v, weight, cap)` adds one column of embedded points to both, in float32.
    A column with a finite cap holds labels: it adds 0 to the top if they are equal, else the cap.
    """

    step: Callable[..., tuple[Lanes, Lanes]]
    power: int
    weights: Floats
    caps: Floats
    embedding: Callable[[Array], Array] | None = None
    is_relative: bool = False  # whether the bottom grows with the values, so they cannot be centred


class PointSummary:
    """What a metric learns from its first points, in a form that merges across partitions."""

    def __init__(self, points: PointSet, role: Role) -> None:
        """Summarise some unchecked points, of which there is at least one."""

    @classmethod
    def learn(cls, points: PointSet, role: Role) -> State:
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
        """What the metric keeps as `learned`."""
        raise NotImplementedError

    def joint_checks(self) -> dict[int, Callable[[Array], None]]:
        """By column, any check that needs all of its values at once."""
        return {}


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
    """The unit of its distances, if that is fixed."""
    column_options: ClassVar[tuple[str, ...]] = ()
    """The options with a number for each column, or for each pair of them."""
    takes_gaps: ClassVar[bool] = False
    """Whether a row with missing values is a point. A distance of NaN is within no limit."""
    takes_mixed: ClassVar[bool] = False
    """Whether it takes a frame whose columns hold text, categories or times."""
    takes_ragged: ClassVar[bool] = False
    """Whether points may be lists that differ in length, or lists of lists."""
    takes_series: ClassVar[bool] = False
    """Whether a point is a series: a column of numbers is a step, and one of lists a channel."""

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
    """Whether measuring must keep the GIL, and so takes one thread."""

    obeys_triangle = False
    triangle_margin = 1e-320
    """By how much, whatever their size, computed distances may break that inequality.

    It adds to `TRIANGLE_ROUNDING`. The default covers the rounding of subnormal numbers.
    """
    is_declared = False
    """Whether `obeys_triangle` rests on a user's promise."""
    may_be_negative = False
    length_power: ClassVar[int | None] = None
    """If only differences matter: scaling the points by s scales distances by s to this power."""
    bound = NormBound()
    ratio_bound: RatioBound | None = None
    is_inner_product = False
    has_lower_bound = False
    """Whether it has a `refinement`."""
    aligns_strings = False
    """Whether it is a `StringMetric`."""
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
            if (given := getattr(self, option)) is None:
                continue
            if isinstance(given, Mapping) and not names:
                end = " has names, but the points' columns have none; list its values in order"
                raise InputError(Name(option), end)
            setattr(metric, option, as_floats(by_column(given, names, option), option).copy())
        return metric

    def fit(self, points: PointSet, role: Role) -> Self:
        """A copy that is configured for these unchecked points. It learns only from its first."""
        metric, summary = self.for_columns(role.names), self.summary
        metric.cost = _euclidean_cost(points.dim)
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
        """Some distances to save, by which loading can tell that it got the same function."""
        return []

    @property
    def measure(self) -> Measure:
        """What kernels call. Override it to use the rows' numbers or the current limit."""
        return _by_rows(self.distance)

    def prepare(self, points: PointSet, queries: PointSet, calls: float) -> Self:
        """This metric, ready to measure about `calls` distances between these."""
        return self

    def upper_bounds(self) -> Self | None:
        """A far quicker form of this prepared metric whose values are a little large, if any."""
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


def _euclidean_cost(dim: int) -> float:
    """The nanoseconds of a euclidean distance."""
    return 1.8 + 0.55 * dim if dim <= FEW_COLUMNS else 2 + dim / 7
