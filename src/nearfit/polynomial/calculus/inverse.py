"""From y back to x, for many y at once.

A curve is tabulated once, over the data's range and far beyond. Between two turning points the
table is in order, so a binary search brackets each x closely and a few secant steps finish it.
"""

from itertools import pairwise

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, lane_numbers, select, store
from nearfit.core.simd.items import item, load_where
from nearfit.core.threads import run_chunks
from nearfit.polynomial.calculus import roots
from nearfit.polynomial.calculus.polynomial import Polynomial

CHUNK = 1 << 15
"""So many values, with the arrays of a secant step, stay in the cache."""

_STEPS_A_DEGREE = 32
_FINE_STEPS = 4000
# Distances beyond the data, as powers of two times its range: close together at first.
_REACHES = 2.0 ** np.append(np.arange(-6, 8, 0.25), np.geomspace(8, 1020, 48))
_WORTH_A_KERNEL = 1000  # values; fewer do not repay loading it
_HEADROOM = 2.0**-40  # lest the derivatives overflow where the curve does not


class Inverse:
    """A curve of one predictor, cut into stretches that rise or fall.

    `x` and `values` are its table, and `outline` those of its x that suffice to show its shape.
    `knots` are the places in the table of the ends of the data's range and of the flat points
    between them. `limits` are those of the last x, on each side, to which the curve goes on as it
    left that range.
    """

    @np.errstate(over="ignore", invalid="ignore")
    def __init__(self, polynomial: Polynomial) -> None:
        self.polynomial = polynomial
        low, high = polynomial.bounds[0]
        self.span = (high - low) or abs(low) or 1.0
        reaches = self.span * _REACHES
        steps = _STEPS_A_DEGREE * max(polynomial.model.degree, 1)
        inner = np.linspace(low, high, steps + 1)
        x = np.concatenate([low - reaches, inner, high + reaches])
        x = x[np.isfinite(polynomial.at(x) / _HEADROOM) | ((x >= low) & (x <= high))]
        flat, is_turn = roots.flat_points(polynomial, x.min(), x.max())
        self.turns = turns = flat[is_turn]
        self.outline = np.unique(np.append(x, flat))
        # Finer steps spare most y a secant step or two.
        self.x = np.union1d(self.outline, np.linspace(low, high, _FINE_STEPS))
        self.values = polynomial.at(self.x)
        ends = np.append(flat[(flat > low) & (flat < high)], [low, high])
        self.knots = self.x.searchsorted(np.unique(ends))
        limits = turns[turns <= low].max(initial=x.min()), turns[turns >= high].min(initial=x.max())
        self.limits = self.x.searchsorted(limits)
        self._slack = roots.slack(polynomial, self.x[self.knots], low, high)

    def solve(self, y: Floats, followed: tuple[float, float], threads: int) -> tuple[Floats, Ints]:
        """An x for each y, and how many there are.

        A y that the curve does not take within the data's range is looked for beyond it, if it is
        in the range `followed`.
        """
        x, counts = np.full(len(y), np.nan), np.zeros(len(y), np.int64)

        def fill(start: int, stop: int) -> None:
            self._fill(y[start:stop], followed, x[start:stop], counts[start:stop])

        run_chunks(fill, len(y), CHUNK, threads)
        return x, counts

    @np.errstate(over="ignore")
    def _fill(self, y: Floats, followed: tuple[float, float], x: Floats, counts: Ints) -> None:
        is_free = np.ones(len(y), bool)
        for knot, slack in zip(self.knots, self._slack, strict=True):
            touches = np.flatnonzero(abs(y - self.values[knot]) <= slack)
            x[touches] = self.x[knot]
            counts[touches] += 1
        margins = pairwise(self._slack)
        for (first, last), margin in zip(pairwise(self.knots), margins, strict=True):
            self._cross(first, last, margin, y, is_free, x, counts)
        is_free = (counts == 0) & (y >= followed[0]) & (y <= followed[1])
        if is_free.any():
            for first, last in (self.limits[0], self.knots[0]), (self.knots[-1], self.limits[1]):
                self._cross(first, last, (0.0, 0.0), y, is_free, x, counts)

    def _cross(
        self,
        first: int,
        last: int,
        margins: tuple[float, float],
        y: Floats,
        is_free: Array,
        x: Floats,
        counts: Ints,
    ) -> None:
        """Solve for the free y that a stretch takes, by more than the `margins` from its ends."""
        sign = 1.0 if self.values[last] > self.values[first] else -1.0
        rising, goals = sign * self.values[first : last + 1], sign * y
        is_inside = (goals - rising[0] > margins[0]) & (rising[-1] - goals > margins[1])
        if not (is_inside := is_inside & is_free).any():
            return
        rows = slice(None) if is_inside.all() else np.flatnonzero(is_inside)
        y, after = y[rows], first + places_in(rising, goals[rows])
        one, other = ((self.x.take(i), y - self.values.take(i)) for i in (after - 1, after))
        found = roots.zeros_between(lambda at, some: self.polynomial.at(at, y[some]), one, other)
        x[rows] = roots.without_noise(self.polynomial, found, y)
        counts[rows] += 1


def places_in(table: Floats, values: Floats) -> Ints:
    """`table.searchsorted(values)`. NumPy's search branches, and takes ten times as long."""
    if len(values) < _WORTH_A_KERNEL:
        return table.searchsorted(values)
    places = np.empty(len(values) + LANES, np.int64)
    _search(read_only(table), read_only(values), places)
    return places[:-LANES]


@kernel
def _search(table: Floats, values: Floats, places: Ints) -> None:
    for i in range(0, len(values), LANES):
        goals = load_where(values, i, lane_numbers() < len(values) - i, 0.0)
        first, size = lane_numbers() * 0, len(table)
        while size > 1:
            middle = first + (size >> 1)
            first, size = select(item(table, middle) < goals, middle, first), size - (size >> 1)
        store(places, i, select(item(table, first) < goals, first + 1, first))
