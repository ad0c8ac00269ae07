"""Where a polynomial in one variable takes a given value.

Between the roots of its derivative a polynomial is monotonic, so each stretch holds at most one
solution, which bisection finds to the last bit.
"""

from collections.abc import Callable
from decimal import Decimal

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, ordinals
from nearfit.core.errors import InputError
from nearfit.polynomial.basis.conversion import precision
from nearfit.polynomial.basis.recurrence import SCALE, Y
from nearfit.polynomial.calculus.polynomial import Polynomial

_MOST_SECANT_STEPS = 12
_POINTS_A_STEP = 1024

Gap = Callable[[Floats, Ints | slice], Floats]
"""Many functions: the values of those that an index picks, each at its own x."""

Probe = tuple[Floats, Floats]
"""An x for each function, and its value there."""


def _floats(ranks: Ints) -> Floats:
    """The inverse of `ordinals`."""
    return np.copysign(np.abs(ranks).view(np.float64), ranks)


def _bisect(gap: Gap, which: Ints, positive: Floats, negative: Floats) -> Floats:
    """The float nearest to a zero of some functions, each between places where it has each sign.

    A call of `gap` costs as much as hundreds of its points. So where there are few functions, a
    step cuts each bracket into many parts, and gains several of the float's 64 bits.
    """
    count = len(which)
    bits = max((_POINTS_A_STEP // count).bit_length() - 1, 1)
    parts, rows = np.arange((1 << bits) + 1), np.arange(count)
    ends = ordinals(np.column_stack([positive, negative]))
    functions, is_positive = which.repeat(len(parts) - 2), np.zeros((count, 1 << bits), bool)
    for _ in range(0, 64, bits):
        # The high and low bits of the width are shared out apart, as the width may overflow.
        high, low = (each[:, 1:] - each[:, :1] for each in (ends >> bits, ends & (1 << bits) - 1))
        cuts = ends[:, :1] + high * parts + (low * parts >> bits)
        is_positive[:, :-1] = gap(_floats(cuts[:, 1:-1].ravel()), functions).reshape(count, -1) > 0
        part = is_positive.argmin(axis=1)  # the first that ends at a value of the other sign
        ends = cuts[rows[:, None], part[:, None] + (0, 1)]
    positive, negative = _floats(ends.T.copy())
    is_nearer = abs(gap(positive, which)) < abs(gap(negative, which))
    return np.asarray(np.where(is_nearer, positive, negative))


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
        zeros[rest] = _bisect(gap, rest, np.where(falls, a, b), np.where(falls, b, a))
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


def crossings(polynomial: Polynomial, y: float, low: float, high: float) -> Floats:
    """Every x in [low, high] at which the polynomial has the value y, once and in order."""
    turns = crossings(polynomial.derivative(), 0.0, low, high) if _degree(polynomial) > 1 else ()
    knots = np.unique([low, *turns, high])
    values = polynomial.at(knots)
    if not np.isfinite(values).all():
        raise InputError("the roots are too far out to compute in float64; lower the degree")
    signs = np.sign(values - y) * (abs(values - y) > slack(polynomial, knots, low, high))
    found = knots[signs == 0]
    if len(crossed := np.flatnonzero(signs[:-1] * signs[1:] < 0)):
        falls, goals = signs[crossed] > 0, np.full(len(knots), y)
        below, above = knots[crossed + falls], knots[crossed + ~falls]
        inner = _bisect(lambda x, some: polynomial.at(x, goals[some]), crossed, below, above)
        found = np.append(found, without_noise(polynomial, inner, goals))
    return np.unique(found)


def flat_points(polynomial: Polynomial, low: float, high: float) -> tuple[Floats, Array]:
    """Every x inside a range at which the slope is 0, and whether it changes its sign there."""
    if _degree(polynomial) < 2:
        return np.empty(0), np.empty(0, bool)
    slope = polynomial.derivative()
    x = np.unique(np.append(crossings(slope, 0.0, low, high), [low, high]))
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
    return crossings(polynomial, 0.0, centre - reach, centre + reach)
