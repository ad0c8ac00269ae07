"""The formulas of the sweep: sums of powers that slide along x, and the windows made from them.

On each side of a target the tricube is a polynomial, so that side's sums follow from plain sums
of powers of t, the distance from any anchor nearby. A lane is a row while rows are summed, and a
target afterwards.

The five sizes of these `Sums` are Σw, Σ|wy| and Σw·ratio over every row that has passed through
them, times whatever has magnified their rounding since, then Σw|y| and Σw over the rows held.
"""

from itertools import accumulate, repeat
from operator import add, mul

from nearfit.core.doubledouble import two_sum
from nearfit.core.simd import Lanes
from nearfit.smoothing.moments import UNDERFLOW, Noise, Sums, Vectors, add_row, solve, tricube
from nearfit.smoothing.unrolling import packed_totals, unpacked, unrolled

KERNEL_DEGREE = 9
_WEAR = 16  # sums are made anew when this many times their mass has passed through them

Totals = tuple[Vectors, Vectors]
"""The high and low parts of `Sums`, totalled over lanes and packed."""


def _powers(base: Lanes, count: int, first: Lanes) -> list[Lanes]:
    return list(accumulate(repeat(base, count - 1), mul, initial=first))


@unrolled
def add_powers(sums: Sums, t: Lanes, weight: Lanes, y: Lanes, ratio: Lanes) -> Sums:
    """Add rows to plain sums; a negative weight takes a row out."""
    mass, y_mass, ratio_mass, deviation, held = sums.sizes
    sizes = (
        mass + abs(weight),
        y_mass.plus(abs(weight), abs(y)),
        ratio_mass.plus(abs(weight), ratio) if sums.ratios else ratio_mass,
        deviation.plus(weight, abs(y)),
        held + weight,
    )
    return add_row(sums, (t,), weight, y, ratio, sizes)


@unrolled
def no_totals(sums: Sums) -> Totals:
    zeros = tuple(vector.constant(0.0) for vector in packed_totals(sums.flat()))
    return zeros, zeros


@unrolled
def settle(totals: Totals, sums: Sums) -> Totals:
    """`totals` plus `sums`, with the rounding kept in the low parts."""
    added = map(two_sum.py_func, totals[0], packed_totals(sums.flat()))  # type: ignore[attr-defined]
    high, carries = zip(*added, strict=True)
    return high, tuple(map(add, totals[1], carries))


def _open(totals: Totals, shape: Sums) -> Sums:
    return shape.refill(unpacked(list(map(add, *totals))))


@unrolled
def is_fresh(totals: Totals, shape: Sums) -> Lanes:
    """Whether the rows that have left the sums weigh too little to spoil them."""
    sums = _open(totals, shape)
    mass, y_mass, ratio_mass, deviation, weight = sums.sizes
    fresh = (mass <= _WEAR * weight) & (y_mass <= _WEAR * deviation)
    return fresh & (ratio_mass <= _WEAR * sums.ratios[0]) if sums.ratios else fresh


def _weighted(sums: Vectors, scale: Lanes, offset: Lanes, side: Lanes, cubes: int) -> list[Lanes]:
    """Sums of (1 − side·u³)^cubes·uᵏ from sums of tᵏ, where u = scale·t + offset."""
    shifted = list(map(mul, sums, _powers(scale, len(sums), scale.constant(1.0))))
    for done in range(1, len(sums)):
        for k in reversed(range(done, len(sums))):
            shifted[k] = shifted[k].plus(offset, shifted[k - 1])
    for _ in range(cubes):
        shifted = [low.plus(-side, high) for low, high in zip(shifted, shifted[3:], strict=False)]
    return shifted


@unrolled
def add_side(
    window: Sums, totals: Totals, shape: Sums, change: Vectors, side: Lanes, spread: Lanes
) -> Sums:
    """Add sliding sums to each target's window.

    With (scale, offset, lift) = `change`, u is scale·t + offset, and the window's y is theirs plus
    lift. `spread` bounds |scale·t| + |offset|, and `side` is the sign of u.
    """
    sums, (scale, offset, lift) = _open(totals, shape), change
    weights = _weighted(sums.weights, scale, offset, side, 3)
    values = _weighted(sums.values, scale, offset, side, 3)
    values = [value.plus(lift, weight) for value, weight in zip(values, weights, strict=False)]
    ratios = _weighted(sums.ratios, scale, offset, side, 6)
    root = 1 + spread * spread * spread
    wear = root * root * root
    mass, y_mass, ratio_mass, deviation, weight = sums.sizes
    sizes = [mass * wear, y_mass.plus(abs(lift), mass) * wear, ratio_mass * wear * wear]
    added = [*weights, *values, *ratios, *sizes, deviation.plus(abs(lift), weight), weight]
    return window.refill(map(add, window.flat(), added))


@unrolled
def add_fringe(window: Sums, u: Lanes, weight: Lanes, y: Lanes, ratio: Lanes) -> Sums:
    """Add one row to each window that holds it, and to the first three sizes."""
    inside = abs(u) < 1
    u, weight = inside.select(u, 0), inside.select(weight, 0)
    kernel = tricube(abs(u), u * u)
    mass, y_mass, ratio_mass, *rest = window.sizes
    ratio_mass = ratio_mass.plus(weight, ratio) if window.ratios else ratio_mass
    sizes = mass + weight, y_mass.plus(weight, abs(y)), ratio_mass, *rest
    return add_row(window, (u,), kernel * weight, y, kernel * ratio, sizes)


@unrolled
def worn(window: Sums, wear: Lanes) -> Sums:
    """Complete the sizes of the fringes, whose sums are rounded by up to wear·ε."""
    mass, y_mass, ratio_mass, *_ = window.sizes
    return window._replace(sizes=(mass * wear, y_mass * wear, ratio_mass * wear, y_mass, mass))


@unrolled
def solve_windows(window: Sums, spread: Lanes, term: Lanes) -> Vectors:
    """See `solve`. `spread` is the largest |u| that any rounding error was multiplied by."""
    mass, y_mass, ratio_mass, deviation, weight = window.sizes
    size, root = len(window.values), mass.sqrt()

    def sizes(first: Lanes) -> list[Lanes]:
        return [each + UNDERFLOW**0.5 for each in _powers(spread, size, first)]

    noise = Noise(sizes(root), y_mass / root, sizes(ratio_mass.sqrt()), deviation / weight)
    return solve(window, noise, 1, term)
