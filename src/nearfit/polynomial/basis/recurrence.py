"""The polynomials in which fits are summed, solved and evaluated.

Powers of x are nearly parallel, so fits use a basis that suits their rows. Each variable has

    φ₀ = 1,    φₖ₊₁ = (x − nodeₖ) · scaleₖ · φₖ − backₖ · φₖ₋₁,    with backₖ 0 or 1,

and a term is a product of one φ for each variable. That form covers Chebyshev polynomials (the
usual choice), Newton polynomials (for hard data) and plain powers. A basis is an array of shape
(predictors + 2, levels, 3). After the predictors come y, with one step, and the square root of the
weight, with only a scale. Each is scaled so that no value exceeds 1.
"""

import math

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import maximum, minimum
from nearfit.core.simd.items import entry, set_entry
from nearfit.polynomial.basis.model import AXIS, HIGHER, LOWER, POWER

NODE, SCALE, BACK = range(3)
NODE_REST = 3  # only in the old basis of `change_of_basis`: the low part of a node that is a pair
LOW, HIGH = range(2)  # the last axis of `bounds`, which has a row for each row of a basis

LEAST_EXPONENT = -1021  # so that a scale, doubled, is finite


@inline
def binary_exponent(value: float) -> int:
    """The least e for which |value| < 2ᵉ."""
    return int(maximum(math.frexp(value)[1], LEAST_EXPONENT))


@inline
def magnitude(bounds: Floats, axis: int) -> float:
    return float(maximum(-bounds[axis, LOW], bounds[axis, HIGH]))


@inline
def choose_basis(bounds: Floats, uncentred: Ints, basis: Floats) -> None:
    """Chebyshev polynomials over each variable's range, after any factors that stay uncentred."""
    y = len(uncentred) - 1
    for axis in range(y + 2):
        low, high = bounds[axis, LOW], bounds[axis, HIGH]
        plain = uncentred[axis] if axis <= y else 1
        for level in range(basis.shape[1]):
            node = 0.0 if level < plain else low if low == high else 0.5 * low + 0.5 * high
            reach = maximum(high - node, node - low)
            if axis < y and reach > 0:
                scale = minimum(1 / reach, 2.0**-LEAST_EXPONENT)
            else:  # a power of two, which can be undone exactly
                scale = math.ldexp(1.0, -binary_exponent(reach if reach > 0 else node))
            basis[axis, level, NODE] = node
            basis[axis, level, SCALE] = 2 * scale if level > plain else scale
            basis[axis, level, BACK] = 1.0 if level > plain else 0.0


@inline
def choose_powers(basis: Floats, axis: int, node: float, reach: float) -> None:
    """Make one variable's polynomials the powers of (x − node) / 2^binary_exponent(reach)."""
    scale = math.ldexp(1.0, -binary_exponent(reach))
    for level in range(basis.shape[1]):
        basis[axis, level, NODE], basis[axis, level, SCALE] = node, scale


@inline
def add_product(matrix: Floats, i: int, j: int, a: dd.Pair, b: dd.Pair) -> None:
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
            if new[axis, level, BACK]:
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
