"""Where a polynomial in one variable takes a given value.

Between the roots of its derivative a polynomial is monotonic, so each stretch holds at most one
solution, which bisection finds to the last bit.
"""

from collections.abc import Callable
from decimal import Decimal

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError
from nearfit.polynomial.basis.conversion import precision
from nearfit.polynomial.basis.recurrence import SCALE, Y
from nearfit.polynomial.calculus.polynomial import Polynomial

_MAGNITUDE_BITS = np.iinfo(np.int64).max
_MOST_SECANT_STEPS = 12

Gap = Callable[[Floats, Ints | slice], Floats]
"""Many functions: the values of those that an index picks, each at its own x."""

Probe = tuple[Floats, Floats]
"""An x for each function, and its value there."""


def _flip(bits: Ints) -> Ints:
    """Map the bits of floats to integers in the same order, or back."""
    return np.where(bits < 0, -(bits & _MAGNITUDE_BITS), bits)


def _floats(ranks: Ints) -> Floats:
    return np.copysign(np.abs(ranks).view(np.float64), ranks)


def _bisect(gap: Callable[[Floats], Floats], positive: Floats, negative: Floats) -> Floats:
    """The x nearest to a zero of `gap`, between places where it has each sign."""
    low, high = _flip(positive.view(np.int64)), _flip(negative.view(np.int64))
    for _ in range(64):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        is_positive = gap(_floats(middle)) > 0
        low, high = np.where(is_positive, middle, low), np.where(is_positive, high, middle)
    positive, negative = _floats(low), _floats(high)
    return np.where(abs(gap(positive)) < abs(gap(negative)), positive, negative)


@np.errstate(all="ignore")
def zeros_between(gap: Gap, one: Probe, other: Probe, tolerance: Floats | None = None) -> Floats:
    """The zeros of many functions, each between two probes at which its signs differ.

    Secant steps end when one is within `tolerance`, or by default when it changes nothing. The few
    that stray or do not settle are bisected.
    """
    low, high = np.minimum(one[0], other[0]), np.maximum(one[0], other[0])
    zeros, rows = np.full(len(low), np.nan), np.arange(len(low))
    some: Ints | slice = slice(None)
    (before, gap_before), (x, gap_now) = one, other
    for steps in range(_MOST_SECANT_STEPS):
        step = (x - before) * (gap_now / (gap_now - gap_before))
        before, gap_before, x = x, gap_now, x - step
        if steps:  # the first probes may be rounded
            is_done = x == before if tolerance is None else abs(step) <= tolerance[some]
            if is_done.any():
                zeros[some] = np.where(is_done, x, np.nan)
                left = np.flatnonzero(~is_done)
                some = rows = rows[left]
                before, gap_before, x = before[left], gap_before[left], x[left]
        if not len(x):
            break
        gap_now = gap(x, some)
    if len(rest := np.flatnonzero(~((zeros >= low) & (zeros <= high)))):
        falls, a, b = one[1][rest] > other[1][rest], one[0][rest], other[0][rest]
        zeros[rest] = _bisect(lambda x: gap(x, rest), np.where(falls, a, b), np.where(falls, b, a))
    return zeros


def without_noise(polynomial: Polynomial, x: Floats, y: Floats) -> Floats:
    """The solutions `x`, with 0 for those that differ from it only by the curve's rounding."""
    if len(tiny := np.flatnonzero(abs(x) < np.ptp(polynomial.bounds[0] * 2.0**-80))):
        x[tiny[abs(polynomial.at(np.zeros(len(tiny)), y[tiny])) <= _noise(polynomial)]] = 0.0
    return x


def slack(polynomial: Polynomial, x: Floats, low: float, high: float) -> Floats:
    """How far y may be from the value at each x, with that x still the float nearest a solution."""
    values = polynomial.at(x)
    beside = (abs(polynomial.at(np.nextafter(x, to), values)) for to in (low, high))
    return np.asarray(np.maximum(*beside) + _noise(polynomial))


def _noise(polynomial: Polynomial) -> float:
    return float(np.abs(polynomial.series).sum() * 2.0**-96 / polynomial.basis[Y, 0, SCALE])


def _degree(polynomial: Polynomial) -> int:
    return int(np.flatnonzero(polynomial.coef).max(initial=0))


def crossings(polynomial: Polynomial, y: Floats, low: float, high: float) -> tuple[Ints, Floats]:
    """Every x in [low, high] at which the polynomial has one of the values y, and which one."""
    knots = np.array([low, high])
    if _degree(polynomial) > 1:
        knots = np.append(knots, crossings(polynomial.derivative(), np.zeros(1), low, high)[1])
    knots = np.unique(knots)
    values = polynomial.at(knots)
    if not np.isfinite(values).all():
        raise InputError("the roots are too far out to compute in float64; lower the degree")
    gaps = values - y[:, None]
    signs = np.sign(gaps) * (abs(gaps) > slack(polynomial, knots, low, high))
    touched, knot = np.nonzero(signs == 0)
    crossed, stretch = np.nonzero(signs[:, :-1] * signs[:, 1:] < 0)
    falls = signs[crossed, stretch] > 0
    below, above, goals = knots[stretch + falls], knots[stretch + ~falls], y[crossed]
    inner = _bisect(lambda x: polynomial.at(x, goals), below, above) if len(goals) else below
    inner = without_noise(polynomial, inner, goals)
    return np.append(touched, crossed), np.append(knots[knot], inner)


def flat_points(polynomial: Polynomial, low: float, high: float) -> tuple[Floats, Array]:
    """Every x inside a range at which the slope is 0, and whether it changes its sign there."""
    if _degree(polynomial) < 2:
        return np.empty(0), np.empty(0, bool)
    slope = polynomial.derivative()
    x = np.unique(np.append(crossings(slope, np.zeros(1), low, high)[1], [low, high]))
    rises = slope.at(x[:-1] / 2 + x[1:] / 2) > 0
    return x[1:-1], rises[:-1] != rises[1:]


@np.errstate(over="ignore")
def real_roots(polynomial: Polynomial) -> Floats:
    """Every real root once, in increasing order."""
    degree, centre = _degree(polynomial), polynomial.centres[0]
    if not degree:
        return np.empty(0)
    with precision(60):  # Fujiwara's bound
        powers = abs(polynomial.powers())
        ratios = powers[:degree] / powers[degree]
        radius = 2 * float(max(r ** (1 / Decimal(degree - k)) for k, r in enumerate(ratios)))
    reach = 1.01 * radius + np.ptp(polynomial.bounds[0]) + abs(centre) * 2.0**-50
    return np.unique(crossings(polynomial, np.zeros(1), centre - reach, centre + reach)[1])
