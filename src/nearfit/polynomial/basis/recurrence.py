"""The polynomials in which fits are summed, solved and evaluated.

Powers of x are nearly parallel, so fits use a basis that suits their rows. Each variable has

    φ₀ = 1,    φₖ₊₁ = (x − nodeₖ) · scaleₖ · φₖ − backₖ · φₖ₋₁,    with backₖ 0 or 1,

and a term is a product of one φ for each variable. That form covers Chebyshev polynomials (the
usual choice), Newton polynomials (for hard data) and plain powers. A basis is an array of shape
(predictors + 2, levels, 3). After the predictors come y, with one step, and the square root of the
weight, with only a scale. Each is scaled so that no value exceeds 1.
"""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, maximum, minimum, reinterpret, select, widen
from nearfit.core.simd.items import entry, item, set_entry, set_item
from nearfit.polynomial.basis.model import AXIS, HIGHER, LOWER, POWER

Y, WEIGHT = -2, -1  # the last two rows of a basis, and of `bounds`; the predictors are `:Y`
NODE, SCALE, BACK = range(3)
NODE_REST = 3  # only in the old basis of `change_of_basis`: the low part of a node that is a pair
LOW, HIGH = range(2)  # the last axis of `bounds`, which holds the range of each variable

LEAST_EXPONENT = -1021  # so that a scale, doubled, is finite


@inline
def binary_exponent(value: Lanes) -> Lanes:
    """The least e for which |value| < 2ᵉ, as a float; 0 for 0."""
    exponent = widen(reinterpret(abs(value), np.int64) >> 52) - 1022.0
    return select(value == 0, 0.0, maximum(exponent, float(LEAST_EXPONENT)))


@inline
def power_of_two(exponent: Lanes) -> Lanes:
    """2 to a whole power from −1024 to 1021, as a float."""
    return reinterpret(reinterpret(exponent + (2.0**52 + 1025), np.int64) << 52, np.float64) * 0.25


@inline
def choose_steps(
    low: float, high: float, uncentred: Ints, bases: Floats, group: int, axis: int
) -> None:
    """Chebyshev polynomials over one variable's range, after any factors that stay uncentred."""
    y = len(uncentred) - 1
    plain = select(axis > y, 1, item(uncentred, minimum(axis, y)))
    for level in range(bases.shape[2]):
        node = select(level < plain, 0.0, select(low == high, low, 0.5 * low + 0.5 * high))
        reach = maximum(high - node, node - low)
        # Except for a predictor, a power of two, which can be undone exactly.
        scale = power_of_two(-binary_exponent(select(reach > 0, reach, node)))
        if (axis < y) & (reach > 0):
            scale = minimum(1 / reach, 2.0**-LEAST_EXPONENT)
        back = select(level > plain, 1.0, 0.0)
        set_entry(bases, group, axis, level, (node, scale + back * scale))
        set_item(bases, group, axis, level, BACK, back)


@inline
def add_product(matrix: Floats, i: int, j: int, a: dd.Pair, b: dd.Pair) -> None:
    """Add a·b to an entry of a matrix of pairs."""
    set_entry(matrix, i, j, dd.add_product(entry(matrix, i, j), a, b))


@inline
def change_of_basis(links: Ints, roles: Ints, new: Floats, old: Floats, out: Floats) -> None:
    """Set `out[i, j]` to the coefficient of term j of the basis `old` in term i of `new`.

    An old scale of 0 means that the variable has no other value than its node.
    """
    for term in range(len(links)):
        for j in range(len(links)):
            set_entry(out, term, j, (1.0 if term + j == 0 else 0.0, 0.0))
        if term == 0:
            continue
        axis = roles[term, AXIS]
        parent, level = links[term, axis, LOWER], links[term, axis, POWER] - 1
        node, scale = new[axis, level, NODE], new[axis, level, SCALE]
        for j in range(parent + 1):
            value = entry(out, parent, j)
            if level and new[axis, level, BACK]:  # which is NaN in a group without a fit
                add_product(out, term, j, entry(out, links[parent, axis, LOWER], j), (-1.0, 0.0))
            if value[0] == 0:
                continue
            step = links[j, axis, POWER]
            high, low = dd.two_sum(old[axis, step, NODE], -node)
            gap = dd.two_sum(high, low + old[axis, step, NODE_REST])
            add_product(out, term, j, value, dd.multiply(gap, (scale, 0.0)))
            if old[axis, step, SCALE]:
                ratio = dd.quotient(scale, old[axis, step, SCALE])
                add_product(out, term, links[j, axis, HIGHER], value, ratio)
                if old[axis, step, BACK]:
                    add_product(out, term, links[j, axis, LOWER], value, ratio)
