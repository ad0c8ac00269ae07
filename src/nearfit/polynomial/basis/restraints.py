"""What a fit obeys besides its rows: a ridge, and points that it must pass through."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.text import counted

Point = tuple[float, ...]
"""The value of each predictor, and then y."""

_THROUGH = Name("through")


@dataclass(frozen=True)
class Restraints:
    """The points are exact equations in the coefficients, each solved for its lowest term."""

    ridge: float
    points: tuple[Point, ...]
    binding: Floats  # the points that do not follow from earlier ones
    equations: Array  # (binding, terms + 1) Fractions in reduced row echelon form, with y last
    pivots: Ints  # the term that each equation is solved for
    fixed: Floats  # each term's coefficient if the points alone decide it, or else NaN

    @classmethod
    def of(
        cls, exponents: Ints, chosen: Array, ridge: float, points: tuple[Point, ...]
    ) -> "Restraints":
        """For a model's terms. Points that no curve of those terms can meet are refused."""
        _refuse_clashes(points, int(chosen.sum()))
        equations, pivots, binding = np.empty((0, len(chosen) + 1), object), list[int](), []
        for point in points:
            *x, y = map(Fraction, point)
            values = [math.prod(map(pow, x, term)) for term in exponents.tolist()]
            row = np.array([*values, y]) * np.append(chosen, True).astype(object)
            row -= row[pivots].dot(equations)
            if len(used := np.flatnonzero(row[:-1])):
                row /= row[used[0]]
                equations = np.vstack([equations - np.outer(equations[:, used[0]], row), row])
                pivots.append(int(used[0]))
                binding.append(point)
            elif row[-1]:
                others = " as well as the points before it" if binding else ""
                raise InputError(
                    _THROUGH,
                    f" has {_shown(point)}, which no curve of these terms can meet{others}; "
                    "drop a point or add terms",
                )
        fixed = np.full(len(chosen), np.nan)
        for pivot, (*row, y) in zip(pivots, equations, strict=True):
            if sum(map(bool, row)) == 1 and (not y or 1e-300 < abs(y) < 1e300):
                fixed[pivot] = y
        binds = np.array(binding, np.float64).reshape(-1, exponents.shape[1] + 1)
        return cls(ridge, points, binds, equations, np.array(pivots, np.int64), fixed)


def _refuse_clashes(points: tuple[Point, ...], terms: int) -> None:
    first_at: dict[Point, Point] = {}
    for point in points:
        if (other := first_at.setdefault(point[:-1], point)) != point:
            raise InputError(
                _THROUGH,
                f" has both {_shown(other)} and {_shown(point)}, which contradict each other: "
                "a curve has one y at each x; drop one",
            )
    if len(points) > terms:
        raise InputError(
            _THROUGH,
            f" has {len(points)} points, but the curve has only {counted(terms, 'term')} to meet "
            "them with; drop a point or raise the degree",
        )


def _shown(point: Point) -> str:
    return f"({', '.join(repr(value).removesuffix('.0') for value in point)})"
