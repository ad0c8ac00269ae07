"""The formulas of the sweep: sums of powers that slide along x, and the windows made from them.

On each side of a target the kernel is a polynomial, so that side's sums follow from plain sums of
powers of t, the distance from any anchor nearby. A lane is a row while rows are summed, and a
target afterwards. docs/internals/loess.md derives the bounds and their constants.

The magnitudes of a core are `_CoreMasses`, and those of a fringe `_Masses`. A window's are a lower
bound on y's range, and then for each kind of sum and each term a bound on the rounding, over ε.
"""

from itertools import accumulate, repeat
from operator import add, mul
from typing import NamedTuple

from nearfit.core.doubledouble import two_sum
from nearfit.core.simd import Lanes
from nearfit.core.simd.tracing import VectorTuple, dot, horner, packed_totals, unpacked, unrolled
from nearfit.smoothing.local.kernels import Kernel
from nearfit.smoothing.local.normal_equations import (
    EPSILON,
    UNDERFLOW,
    LocalSums,
    RoundingScales,
    add_row,
    solve,
    zero_sums,
)

CORE_RUN = 32  # vectors of rows that are summed in plain float64
_U_ERROR = 3  # u is off by at most this times ε·|u|
_MAX_TURNOVER = 16  # sums are made anew when this many times their mass has passed through them

Compensated = tuple[VectorTuple, VectorTuple]
"""The high and low parts of `LocalSums`, totalled over lanes and packed."""


class _CoreMasses(NamedTuple):
    """Σw, Σw|y| and Σw·ratio over all rows that have passed through; Σw|y| and Σw of those held."""

    weights: Lanes
    values: Lanes
    ratios: Lanes
    held_values: Lanes
    held_weights: Lanes


class _Masses(NamedTuple):
    """Σw, Σw|y| and Σw·ratio for a part of a window, and a lower bound on the range of y."""

    weights: Lanes
    values: Lanes
    ratios: Lanes
    y_range: Lanes


def _powers(base: Lanes, count: int, first: Lanes) -> list[Lanes]:
    return list(accumulate(repeat(base, count - 1), mul, initial=first))


def _base_error(weighting: Kernel) -> float:
    """The most by which the rounding of u moves the kernel's base, as from 0 at the edge."""
    return _U_ERROR * EPSILON * weighting.steepness


@unrolled
def empty_sums(
    zero: Lanes, degree: int, weighting: Kernel, with_variance: bool
) -> tuple[LocalSums, LocalSums, LocalSums]:
    """Zeros for a core, a fringe and a window."""
    return (
        zero_sums(zero, 1, degree, with_variance, len(_CoreMasses._fields), weighting.degree),
        zero_sums(zero, 1, degree, with_variance, len(_Masses._fields)),
        zero_sums(zero, 1, degree, with_variance, 1 + 3 * (degree + 1)),
    )


@unrolled
def add_powers(sums: LocalSums, t: Lanes, weight: Lanes, y: Lanes, ratio: Lanes) -> LocalSums:
    """Add rows to plain sums; a negative weight takes a row out."""
    masses = _CoreMasses(*sums.magnitudes)
    magnitudes = (
        masses.weights + abs(weight),
        masses.values.plus(abs(weight), abs(y)),
        masses.ratios.plus(abs(weight), ratio) if sums.ratios else masses.ratios,
        masses.held_values.plus(weight, abs(y)),
        masses.held_weights + weight,
    )
    return add_row(sums, (t,), weight, y, ratio)._replace(magnitudes=magnitudes)


@unrolled
def zero_totals(sums: LocalSums) -> Compensated:
    zeros = tuple(vector.constant(0.0) for vector in packed_totals(sums.flat()))
    return zeros, zeros


@unrolled
def add_to_totals(totals: Compensated, sums: LocalSums) -> Compensated:
    """`totals` plus `sums`, with the rounding kept in the low parts."""
    added = map(two_sum, totals[0], packed_totals(sums.flat()))
    high, carries = zip(*added, strict=True)
    return high, tuple(map(add, totals[1], carries))


def _unpack(totals: Compensated, shape: LocalSums) -> LocalSums:
    return shape.refill(unpacked(list(map(add, *totals))))


@unrolled
def is_fresh(totals: Compensated, shape: LocalSums) -> Lanes:
    """Whether the rows that have left the sums weigh too little to spoil them."""
    sums = _unpack(totals, shape)
    masses = _CoreMasses(*sums.magnitudes)
    fresh = masses.weights <= _MAX_TURNOVER * masses.held_weights
    fresh &= masses.values <= _MAX_TURNOVER * masses.held_values
    return fresh & (masses.ratios <= _MAX_TURNOVER * sums.ratios[0]) if sums.ratios else fresh


def _moments(
    sums: VectorTuple, scale: Lanes, offset: Lanes, base: list[Lanes], power: int
) -> list[Lanes]:
    """Sums of base(v)^power·uᵏ from sums of tᵏ, where v = scale·t and u = v + offset."""
    moments = list(map(mul, sums, _powers(scale, len(sums), scale.constant(1.0))))
    for _ in range(power):
        moments = [dot(base, moments[k:]) for k in range(len(moments) - len(base) + 1)]
    for done in range(1, len(moments)):  # the binomial shift from v to u
        for k in reversed(range(done, len(moments))):
            moments[k] = moments[k].plus(offset, moments[k - 1])
    return moments


def _add_to_window(
    window: LocalSums,
    part: LocalSums,
    weighting: Kernel,
    extents: VectorTuple,
    peak: Lanes,
    own: Lanes,
) -> LocalSums:
    """Add the sums of rows among which the kernel's base is at most `peak`.

    `extents` bound their distances in radii from the target and from the origin. Each term
    has been through its `own` roundings, and those that cores and fringes share.
    """
    masses, terms, power = _Masses(*part.magnitudes), len(part.values), weighting.power
    reach, extent = extents
    peak += _base_error(weighting)
    error = (own + (2 * power + 15 * terms + 24)) * 0.5
    from_u = horner([_U_ERROR * power * each for each in weighting.sensitivities], reach)
    once = peak ** (power - 1) * from_u.plus(peak, error)
    twice = peak ** (2 * power - 1) * (2 * from_u).plus(peak, 2 * error)
    bounds = (
        *_powers(extent * extent, terms, masses.weights * once),
        *_powers(extent, terms, masses.values * once),
        *_powers(extent * extent, terms, masses.ratios * twice),
    )
    sums = window.refill(map(add, window.flat(), part._replace(magnitudes=(0, *bounds)).flat()))
    y_range = window.magnitudes[0].maximum(masses.y_range)
    return sums._replace(magnitudes=(y_range, *sums.magnitudes[1:]))


@unrolled
def add_core(
    window: LocalSums,
    totals: Compensated,
    shape: LocalSums,
    weighting: Kernel,
    change: VectorTuple,
    side: Lanes,
    half_width: Lanes,
) -> LocalSums:
    """Add sliding sums to each target's window.

    With (scale, offset, shift, y_offset) = `change`, a row lies scale·t + offset from the target
    and scale·t + shift from the origin, and the window's y is theirs plus y_offset. `half_width`
    bounds |scale·t|, and `side` is the sign of u.
    """
    sums, (scale, offset, shift, y_offset) = _unpack(totals, shape), change
    base, power = weighting.base_around(offset, side), weighting.power
    weights = _moments(sums.weights, scale, shift, base, power)
    values = _moments(sums.values, scale, shift, base, power)
    values = [value.plus(y_offset, weight) for value, weight in zip(values, weights, strict=False)]
    ratios = _moments(sums.ratios, scale, shift, base, 2 * power)
    passed = _CoreMasses(*sums.magnitudes)
    # Both centres are the y of a row in the window, so its range is at least either of these.
    y_range = abs(y_offset).maximum(passed.held_values / passed.held_weights)
    y_mass = passed.values.plus(abs(y_offset), passed.weights)
    masses = _Masses(passed.weights, y_mass, passed.ratios, y_range)
    core = LocalSums(tuple(weights), tuple(values), tuple(ratios), masses)
    peak = dot(map(abs, base), _powers(half_width, len(base), side.constant(1.0)))
    roundings = side.constant(CORE_RUN + 4 + 4 * weighting.degree + 6 * (len(values) - 1))
    extents = abs(offset) + half_width, abs(shift) + half_width
    return _add_to_window(window, core, weighting, extents, peak, roundings)


@unrolled
def add_to_fringe(
    fringe: LocalSums, weighting: Kernel, place: VectorTuple, weight: Lanes, y: Lanes, ratio: Lanes
) -> LocalSums:
    """Add one row for each window that holds it. `place` is (x, z, origin, low, high, 1/radius)."""
    (x, z, origin, low, high, per_radius), masses = place, _Masses(*fringe.magnitudes)
    within = x.maximum(low).minimum(high)
    inside = within.equals(x)
    u, v = ((within - each) * per_radius for each in (z, origin))
    held, y_range = inside.select(weight, 0), masses.y_range.maximum(inside.select(abs(y), 0))
    # Σw|y| is left to `add_fringe`, and so is Σw if that is the first of the sums.
    weights = masses.weights if weighting.is_flat else masses.weights + held
    magnitudes = weights, masses.values, masses.ratios.plus(held, ratio), y_range
    k = weighting.base(abs(u), u * u) ** weighting.power
    return add_row(fringe, (v,), k * held, y, k * ratio)._replace(magnitudes=magnitudes)


@unrolled
def add_fringe(
    window: LocalSums, fringe: LocalSums, weighting: Kernel, ends: VectorTuple, additions: Lanes
) -> LocalSums:
    """Add a fringe whose rows each go through so many `additions`.

    `ends` are u at its first and last rows, each brought within the window, and at the origin.
    """
    (low, high, origin), masses = ends, _Masses(*fringe.magnitudes)
    weights = fringe.weights[0] if weighting.is_flat else masses.weights
    masses = masses._replace(weights=weights, values=weights * masses.y_range)
    fringe = fringe._replace(magnitudes=masses)
    farthest, nearest = high.maximum(-low).minimum(1), low.maximum(-high).maximum(0).minimum(1)
    # The last term covers the rounding of these differences.
    extent = (high - origin).maximum(origin - low).maximum(0)
    extents = farthest, extent.plus(abs(origin), 2 * _U_ERROR * EPSILON)
    return _add_to_window(window, fringe, weighting, extents, weighting.base(nearest), additions)


@unrolled
def solve_windows(window: LocalSums, target: Lanes, term: Lanes) -> VectorTuple:
    """See `solve`."""
    y_range, *bounds = window.magnitudes
    terms = len(window.values)
    weights, values, ratios = (bounds[kind * terms :][:terms] for kind in range(3))
    weights, ratios = ([(each + UNDERFLOW).sqrt() for each in kind] for kind in (weights, ratios))
    return solve(window, RoundingScales(weights, values, ratios, y_range), (target,), term)


@unrolled
def centroid(window: LocalSums) -> Lanes:
    """Where the window's weight lies, in radii from the origin; 0 at degree 0, which has none."""
    whole, *moments = window.weights
    return moments[0] / whole if moments else whole.constant(0.0)
