"""Users' own distance functions, on rows of numbers or on any Python objects."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.checks import true_or_false
from nearfit.neighbours.metrics.base import LARGEST_FLOAT, Refinement
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.user.arguments import takes_rows
from nearfit.neighbours.metrics.user.axioms import (
    refuse_shortcuts,
    refuse_similarity,
    refuse_violations,
    refuse_wrong_bound,
)
from nearfit.neighbours.metrics.user.callback import CallbackMetric, with_lower_bound
from nearfit.neighbours.metrics.user.jit import Compilation, compilation_of
from nearfit.neighbours.metrics.user.machine_code import is_compiled_by_user, taking_read_only
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.objects import ObjectPoints
from nearfit.neighbours.points.rows import sample_rows

_AMONG_POINTS = Translation({"queries": "points"})


@dataclass(frozen=True)
class Metric:
    """Your own distance function, with what you promise of it.

    A plain function is a metric too, but is measured against every point.

    Parameters
    ----------
    function : callable
        `function(query, point)` returns a number.
    triangle : bool, default False
        Whether it is symmetric, never negative and obeys d(a, c) ≤ d(a, b) + d(b, c). A search can
        then skip most points. The promise is tested on a sample of them.
    lower_bound : callable, optional
        `lower_bound(query, point)` is cheaper than the function, and never larger. A search then
        measures only the points whose bounds are near enough. The promise is tested on a sample,
        and on every pair that is measured.

    Examples
    --------
    >>> blocks = nf.Metric(lambda u, v: abs(u[0] - v[0]) + abs(u[1] - v[1]), triangle=True)
    >>> nf.Index([[0, 0], [3, 4]], blocks).nearest([2, 2])
    Neighbours(distances=array([3.]), indices=array([1]))
    """

    function: Callable[[Any, Any], float]
    triangle: bool = False
    lower_bound: Callable[[Any, Any], float] | None = None

    def __post_init__(self) -> None:
        for name in ["function"] + ["lower_bound"] * (self.lower_bound is not None):
            if not callable(given := getattr(self, name)):
                raise InputError(Name(name), f" must take two points, not be {given!r}")
        true_or_false(self.triangle, "triangle")

    def __call__(self, query: Any, point: Any) -> float:
        """Measure one distance.

        Parameters
        ----------
        query, point : object
            The arguments of the function.

        Returns
        -------
        float

        Examples
        --------
        >>> nf.Metric(lambda a, b: len(a ^ b))({1, 2}, {2, 3})
        2
        """
        return self.function(query, point)


class UserMetric(CallbackMetric):
    """A user's function as a metric."""

    largest = LARGEST_FLOAT
    takes_gaps = takes_mixed = takes_ragged = True
    compilation: Compilation | None = None
    bounding: "UserMetric | None" = None
    """The lower bound, as a metric of its own."""

    def __init__(
        self,
        function: Callable[[Any, Any], float],
        triangle: bool = False,
        lower_bound: Callable[[Any, Any], float] | None = None,
    ) -> None:
        self.function, self.name = function, getattr(function, "__name__", "the metric")
        self.triangle = self.obeys_triangle = self.is_declared = bool(triangle)
        self.may_be_negative = not triangle
        self.lower_bound, self.has_lower_bound = lower_bound, lower_bound is not None

    @classmethod
    def of(cls, given: Callable[[Any, Any], float]) -> Self:
        return cls(**vars(given)) if isinstance(given, Metric) else cls(given)

    def for_input(self, values: Any) -> Self:
        functions = filter(None, [self.function, self.lower_bound])
        take_rows = all(takes_rows(function, values) for function in functions)
        return self if take_rows else self.replace(point_set=ObjectPoints)

    def check(self, points: PointSet, role: Role) -> PointSet:
        if isinstance(points, ObjectPoints):
            return points
        return DensePoints(np.ascontiguousarray(super().check(points, role).array, np.float64))

    def verify(self, points: PointSet) -> None:
        measure = self.by_rows(points, points)
        refuse_similarity(self.name, measure, len(points))
        if self.bounding:
            with _AMONG_POINTS:
                refuse_wrong_bound(self.bounding.by_rows(points, points), measure, len(points))
        if self.obeys_triangle and len(points):
            with _AMONG_POINTS:
                refuse_violations(self.name, measure, len(points))
            if isinstance(points, DensePoints):
                refuse_shortcuts(self.name, taking_read_only(self.function), points.values())

    def fingerprint(self, points: PointSet) -> list[float]:
        rows = sample_rows(len(points), 8 * self.obeys_triangle).tolist()
        return list(map(self.by_rows(points, points), rows, rows[1:]))

    def configure(self, points: PointSet) -> None:
        super().configure(points)
        if self.point_set is not ObjectPoints:
            self.compilation = compilation_of(self.function, points.dim)
        if self.lower_bound is not None:
            bounding = UserMetric(self.lower_bound)
            self.bounding = bounding.replace(name="lower_bound", point_set=self.point_set)
            self.bounding.configure(points)

    def prepare(self, points: PointSet, queries: PointSet, calls: float) -> Self:
        prepared = self._compiled(points, queries, calls)
        if self.bounding is None:
            return prepared
        bounding = self.bounding._compiled(points, queries, calls)
        return prepared.replace(
            bounding=bounding, holds_gil=prepared.holds_gil or bounding.holds_gil
        )

    def _compiled(self, points: PointSet, queries: PointSet, calls: float) -> Self:
        if self.compilation is None or not (len(points) and len(queries)):
            return self
        code = self.compilation.code_for(queries.values(), points.values(), calls)
        if code is None:
            return self
        return self.replace(machine_code=code, holds_gil=not code.is_thread_safe)

    def upper_bounds(self) -> Self | None:
        is_of_use = self.machine_code and not self.machine_code.is_exact and not self.bounding
        return self.replace(gives_upper_bounds=True) if is_of_use else None

    def refinement(self, points: PointSet, queries: PointSet) -> Refinement:
        assert self.bounding is not None
        return with_lower_bound(*(each.operands(points, queries) for each in (self, self.bounding)))

    def why_not_compiled(self) -> str | None:
        if self.compilation is not None:
            return self.compilation.why_not
        return None if is_compiled_by_user(self.function) else "its points are objects"
