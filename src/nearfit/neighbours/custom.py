"""Users' own distance functions, on rows of numbers or on any Python objects."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Ints, read_only
from nearfit.core.storage import State
from nearfit.neighbours.callbacks import called
from nearfit.neighbours.rows import sample_rows
from nearfit.neighbours.space import Names, Space
from nearfit.neighbours.translate import address_of, compiled_form
from nearfit.neighbours.vantage import ROUNDING

_CHECKED_ROWS = 24


@dataclass(frozen=True)
class Metric:
    """A distance `function(query, point)`, with what you promise of it.

    With `triangle=True` it is symmetric, never negative and obeys d(a, c) ≤ d(a, b) + d(b, c), so
    a search can skip most points. A sample of the points is checked against that promise.
    """

    function: Callable[[Any, Any], float]
    triangle: bool = False

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise ValueError(f"Metric needs a function of two points, not {self.function!r}")

    def __call__(self, query: Any, point: Any) -> float:
        return self.function(query, point)


class Custom(Space):
    """A user's metric. Kernels see each point's coordinates, if it has any, and then its number."""

    largest = float(np.finfo(np.float64).max)
    holds_gil = True
    is_named = False

    def __init__(self, metric: Metric, holds_objects: bool) -> None:
        super().__init__(getattr(metric.function, "__name__", "the metric"))
        self.metric, self.distance = metric, called
        self.obeys_triangle, self.holds_objects = metric.triangle, holds_objects
        self.may_be_negative = not metric.triangle
        self.points: Array = np.empty((0, 1))
        self.ids: Ints | None = None
        self.in_use: Any = None

    def check(self, rows: Array, what: str, names: Names, threads: int) -> Array:
        return rows if self.holds_objects else super().check(rows, what, names, threads)

    def store(self, points: Array, ids: Ints | None) -> tuple[Space, Array]:
        stored = self._numbered(points)
        space = self.reopen({"objects": points[:, 0]} if self.holds_objects else {}, stored, ids)
        if self.obeys_triangle:
            space.refuse_false_promise()
        return space, stored

    def form(self) -> State:
        return {"objects": self.points[:, 0].tolist()} if self.holds_objects else {}

    def reopen(self, form: State, stored: Array, ids: Ints | None) -> "Custom":
        space = copy.copy(self)
        space.points = as_column(form["objects"]) if form else read_only(stored[:, :-1])
        space.ids = ids
        return space

    def restore(self, stored: Array) -> Array:
        return self.points

    def _numbered(self, rows: Array) -> Array:
        numbers = np.arange(len(rows), dtype=np.float64)[:, None]
        return read_only(
            numbers if self.holds_objects else np.ascontiguousarray(np.hstack([rows, numbers]))
        )

    def _items(self, rows: Array) -> Array:
        return rows[:, 0] if self.holds_objects else rows

    def _id(self, row: int) -> int:
        return int(row if self.ids is None else self.ids[row])

    def _measurer(self, queries: Array, are_points: bool) -> Callable[[int, int], float]:
        function, sources, points = (
            self.metric.function,
            self._items(queries),
            self._items(self.points),
        )

        def measure(query: int, row: int) -> float:
            try:
                value = function(sources[query], points[row])
                number = float(value) if isinstance(value, float | int) else _as_number(value)
            except Exception as error:
                error.add_note(f"while measuring {pair(query, row)}")
                raise
            if number != number:
                raise ValueError(
                    f"{self.name} returned {'NaN' if _is_number(value) else repr(value)} for {pair(query, row)}; it must return one number"
                )
            return number

        def pair(query: int, row: int) -> str:
            source = f"row {self._id(query)}" if are_points else f"query {query}"
            return f"{source} and row {self._id(row)}"

        return measure

    def for_queries(self, queries: Array, calls: float) -> tuple[Space, Array]:
        space, numbered = copy.copy(self), self._numbered(queries)
        sources = queries if self.holds_objects else numbered[:, :-1]
        measure, compiled = self._measurer(sources, queries is self.points), None

        def agrees(candidate: Any) -> bool:
            pairs = zip(
                *(
                    np.resize(sample_rows(len(each), most), 64)
                    for each, most in [(sources, 31), (self.points, 64)]
                ),
                strict=True,
            )
            return all(
                _matches(candidate, sources[i], self.points[j], measure(i, j)) for i, j in pairs
            )

        if not self.holds_objects and calls:
            compiled = compiled_form(self.metric.function, calls, agrees)
        space.in_use = measure, compiled  # kernels hold only their addresses
        space.constants = address_of(compiled) if compiled else 0, id(measure)
        space.holds_gil = compiled is None
        return space, numbered

    def cost(self, size: int) -> float:
        return 200.0

    def refuse_false_promise(self) -> None:
        """Check the triangle inequality on all triples of a sample of the points."""
        rows = sample_rows(len(self.points), min(_CHECKED_ROWS, 6 + len(self.points) // 4)).tolist()
        measure = self._measurer(self.points, are_points=True)
        d = np.array([[measure(a, b) for b in rows] for a in rows]).reshape(len(rows), len(rows))
        ids, slack = [self._id(row) for row in rows], 1 + ROUNDING
        faults = [
            f"d({ids[a]}, {ids[b]}) = {d[a, b]:g} is negative" for a, b in np.argwhere(d < 0)[:1]
        ]
        for a, b in np.argwhere(d > d.T * slack)[:1]:
            faults.append(
                f"d({ids[a]}, {ids[b]}) = {d[a, b]:g} but d({ids[b]}, {ids[a]}) = {d[b, a]:g}"
            )
        for a, b, c in np.argwhere(d[:, None, :] > (d[:, :, None] + d[None, :, :]) * slack)[:1]:
            faults.append(
                f"for rows {ids[a]}, {ids[b]} and {ids[c]}, d({ids[a]}, {ids[c]}) = {d[a, c]:g} exceeds "
                f"d({ids[a]}, {ids[b]}) + d({ids[b]}, {ids[c]}) = {d[a, b]:g} + {d[b, c]:g}"
            )
        if faults:
            raise ValueError(
                f"{self.name} does not obey the triangle inequality: {faults[0]}; "
                "leave out triangle=True, and every point is measured"
            )


def as_column(items: Any) -> Array:
    """A sequence of objects as the one column of an array, whatever the objects are."""
    if isinstance(items, np.ndarray):
        return items[:, None]
    return np.fromiter(items, object, len(items))[:, None]


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and np.size(value) == 1 and not np.iscomplexobj(value)


def _as_number(value: Any) -> float:
    return float(np.asarray(value).item()) if _is_number(value) else math.nan


def _matches(compiled: Any, query: Array, point: Array, expected: float) -> bool:
    try:
        return math.isclose(compiled(query, point), expected, rel_tol=ROUNDING, abs_tol=1e-300)
    except Exception:  # at such pairs, the kernel asks Python
        return True
