"""The x at which a reading lies inside a curve's prediction band: Fieller's interval, for a line.

Far from the data the band of a polynomial flares, and may take in any reading. So the interval
spans every such x within the data's range, and goes beyond it only as far as the band holds the
reading without a break. A line's spans every such x.
"""

from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.threads import run_chunks
from nearfit.polynomial.calculus.inverse import CHUNK, Inverse, places_in
from nearfit.polynomial.calculus.roots import zeros_between

_FARTHEST = 2.0**60  # an end this many times the data's range away counts as infinite
_LARGEST_TERM = 2.0**400  # whose square, in a standard error, is finite


class InverseBand:
    """A band, tabulated on the outline of an `Inverse`. `half_width` is the confidence band's."""

    def __init__(self, inverse: Inverse, half_width: Callable[[Floats], Floats]) -> None:
        self._polynomial, self._half_width = inverse.polynomial, half_width
        (low, high), degree = self._polynomial.bounds[0], self._polynomial.model.degree
        reach = min(_FARTHEST, _LARGEST_TERM ** (1 / degree) / 4) * inverse.span
        outline = inverse.outline
        self._x = outline[(outline >= low - reach) & (outline <= high + reach)]
        self._values, self._widths = self._polynomial.at(self._x), half_width(self._x)
        searched = self._x[[0, -1]] if degree == 1 else (low, high)
        self._first, self._last = self._x.searchsorted(searched).tolist()

    def ends(self, y: Floats, noise: Floats, x: Floats, threads: int) -> Floats:
        """The lower and upper end for each reading, whose own half-width is `noise`.

        `x` is where the curve takes the reading, or NaN.
        """
        out = np.empty((2, len(y)))

        def fill(start: int, stop: int) -> None:
            part = slice(start, stop)
            out[:, part] = self._ends(y[part], noise[part], x[part])

        run_chunks(fill, len(y), CHUNK, threads)
        return out

    def _ends(self, y: Floats, noise: Floats, x: Floats) -> list[Floats]:
        size = len(self._x)
        after, outside = places_in(self._x, x), np.empty((2, len(y)), np.int64)
        readings = read_only(y), read_only(np.ascontiguousarray(noise)), read_only(x)
        _bracket((self._values, self._widths), self._first, self._last, readings, after, outside)
        ends = []
        for places, inward, unbounded in (outside[0], 1, -np.inf), (outside[1], -1, np.inf):
            end = np.where(outside[0] < outside[1], unbounded, np.nan)
            rows = np.flatnonzero((outside[0] < outside[1]) & (places >= 0) & (places < size))
            far, near = self._x[places[rows]], self._x[places[rows] + inward]
            # A narrow interval lies between two x of the table.
            near = (np.fmin if inward > 0 else np.fmax)(near, x[rows])
            end[rows] = self._edge(y[rows], noise[rows], near, far)
            ends.append(end)
        return ends

    def _edge(self, y: Floats, noise: Floats, inside: Floats, outside: Floats) -> Floats:
        def excess(x: Floats, some: Ints | slice) -> Floats:
            allowed = np.hypot(self._half_width(x), noise[some])
            return np.asarray(abs(self._polynomial.at(x, y[some])) - allowed)

        # In a band of no width, even the best x misses by its rounding.
        inner = inside, np.minimum(excess(inside, slice(None)), 0.0)
        outer = outside, excess(outside, slice(None))
        return zeros_between(excess, outer, inner, abs(outside - inside) * 2.0**-36)


@inline
def _holds(miss: float, width: float, noise: float) -> bool:
    # Most places fail the first test, which needs no root.
    return bool(abs(miss) <= width + noise and abs(miss) <= np.hypot(width, noise))


@kernel
def _bracket(
    table: tuple[Floats, Floats],
    first: int,
    last: int,
    readings: tuple[Floats, Floats, Floats],
    after: Ints,
    outside: Ints,
) -> None:
    """Find the places in the table just outside each interval; out of order if there is none.

    `first` to `last` are searched in full. `after` is the first place at or after a reading's x.
    """
    (values, widths), (y, noise, x) = table, readings
    for row in range(len(y)):
        below, above = len(values), -1
        if x[row] == x[row]:
            below, above = after[row] - 1, after[row]
        for place in range(first, last + 1):
            if _holds(y[row] - values[place], widths[place], noise[row]):
                below, above = min(below, place - 1), max(above, place + 1)
        if below < above:
            while below >= 0 and _holds(y[row] - values[below], widths[below], noise[row]):
                below -= 1
            while above < len(values) and _holds(y[row] - values[above], widths[above], noise[row]):
                above += 1
        outside[0, row], outside[1, row] = below, above
