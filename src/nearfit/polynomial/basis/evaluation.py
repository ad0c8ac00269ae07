"""Values, residuals and standard errors of polynomials, in double-double arithmetic."""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, minimum, multiply_add, splat, sqrt, total
from nearfit.core.simd.items import entry
from nearfit.polynomial.basis.blocks import (
    BLOCK,
    fill_term,
    get,
    load_some,
    put,
    scratch_block,
    store_some,
)
from nearfit.polynomial.basis.model import AXIS, Model, TermTables
from nearfit.polynomial.basis.recurrence import (
    BACK,
    NODE,
    SCALE,
    Y,
    binary_exponent,
    change_of_basis,
    power_of_two,
)
from nearfit.polynomial.basis.rows import ABSENT, LARGEST_IN_BATCH, Fields, RowChunk

# The coefficients of T₁₂ add up to less than 2¹⁵, so cancelling costs at most 15 of the 106 bits.
_HORNER_DEGREE = 12


def evaluate(model: Model, basis: Floats, series: Floats, rows: RowChunk, out: Floats) -> bool:
    """Write each group's polynomial at its rows, or y minus it if the rows have y.

    Returns whether every result is finite.
    """
    if len(basis) == 1 and _suits_horner(model, basis):
        block = scratch_block(model.size + 2)
        work = np.empty((model.size + 1, model.size + 1, 2)), np.zeros((2, model.levels, 4))
        return _horner(rows.x, rows.y, model.tables, basis, series, out, block, work)
    return _in_basis(model, basis, series, False, rows, out)


def residuals_of(model: Model, basis: Floats, series: Floats, rows: RowChunk) -> Floats:
    """y minus each group's polynomial; infinite where that overflows.

    Horner's rule rounds differently. So that a group gets the same bits alone as among others, it
    is used only for groups that are too large to be fitted together.
    """
    out = np.empty(len(rows.y))
    if len(basis) == 1 and len(out) > LARGEST_IN_BATCH:
        is_finite = evaluate(model, basis, series, rows, out)
    else:
        is_finite = _in_basis(model, basis, series, False, rows, out)
    if not is_finite:
        out[np.isnan(out)] = np.inf
    return out


def _in_basis(
    model: Model, bases: Floats, polynomials: Floats, is_norm: bool, rows: RowChunk, out: Floats
) -> bool:
    block = scratch_block(model.size + 2)
    return _evaluate(rows[:], model.tables[:], bases, polynomials, is_norm, out, block)


def _suits_horner(model: Model, basis: Floats) -> bool:
    """Whether these are Chebyshev polynomials so low that their powers cancel only a few digits."""
    is_low = model.predictors == 1 and model.degree <= _HORNER_DEGREE
    return is_low and bool(model.degree < 2 or basis[0, 0, 1, BACK])


def evaluate_each(model: Model, bases: Floats, polynomials: Floats, rows: RowChunk) -> Floats:
    """Several polynomials of each group at its rows, a line each."""
    out, points = np.empty((polynomials.shape[1], len(rows.y))), rows._replace(y=ABSENT)
    for k, line in enumerate(out):
        _in_basis(model, bases, polynomials[:, k : k + 1].copy(), False, points, line)
    return out


def evaluate_norm(
    model: Model, basis: Floats, several: Floats, rows: RowChunk, out: Floats
) -> bool:
    """Like `evaluate`, for the root of the sum of the squares of several polynomials."""
    return _in_basis(model, basis, several, True, rows, out)


@inline
def fill_terms(
    block: Floats, links: Ints, roles: Ints, basis: Floats, x: Floats, first: int, count: int
) -> None:
    """Set the line of each term but y to its unweighted values at some rows."""
    length = len(x) // (len(basis) - 2)
    for i in range(0, count, LANES):  # 1, or NaN where x is missing
        put(block, 0, i, (load_some(x, first + i, count - i, 0.0) * 0.0 + 1.0, splat(0.0)))
    for term in range(1, len(links) - 1):
        fill_term(block, term, links, roles, basis, x, roles[term, AXIS] * length + first, count)


@inline
def combine(block: Floats, i: int, polynomials: Floats, which: int, terms: int) -> dd.Pair:
    """A vector of values of one polynomial, from the lines of its first few terms."""
    high, low = splat(0.0), splat(0.0)
    for term in range(terms):
        (a, b), value = entry(polynomials, which, term), get(block, term, i)
        product, error = dd.two_product(value[0], a)
        high, lost = dd.two_sum(high, product)
        low += lost + multiply_add(value[0], b, multiply_add(value[1], a, error))
    return high, low


@kernel
def _evaluate(
    rows: Fields,
    tables: Fields,
    bases: Floats,
    polynomials: Floats,
    is_norm: bool,
    out: Floats,
    block: Floats,
) -> bool:
    x, y, _, starts, _ = rows
    links, roles, uncentred = tables
    terms, is_shared = len(links) - 1, len(x) != len(out) * (len(uncentred) - 1)
    nan_if_not_finite = splat(0.0)
    for group in range(len(starts) - 1):
        basis, own = bases[group], polynomials[group]
        scale = basis[Y, 0, SCALE]
        for first in range(starts[group], starts[group + 1], BLOCK):
            count = minimum(BLOCK, starts[group + 1] - first)
            fill_terms(block, links, roles, basis, x, first - is_shared * starts[group], count)
            for i in range(0, count, LANES):
                result = splat(0.0)
                for which in range(len(own)):
                    high, low = combine(block, i, own, which, which + 1 if is_norm else terms)
                    if len(y):
                        high, low = load_some(y, first + i, count - i, 0.0) * scale - high, -low
                    result = multiply_add(high + low, high + low, result) if is_norm else high + low
                result = sqrt(result) if is_norm else result / scale
                nan_if_not_finite += store_some(out, first + i, count - i, result)
    return bool(total(nan_if_not_finite) == 0)


@kernel
def _horner(
    x: Floats,
    y: Floats,
    tables: TermTables,
    bases: Floats,
    series: Floats,
    out: Floats,
    block: Floats,
    work: tuple[Floats, Floats],
) -> bool:
    """Compensated Horner in centred powers, which takes under half the work of the basis itself."""
    (change, powers), basis, degree = work, bases[0], len(tables.links) - 2
    node, y_scale = basis[0, 0, NODE], basis[1, 0, SCALE]
    scale = power_of_two(-binary_exponent(0.25 / basis[0, 0, SCALE]))
    for level in range(powers.shape[1]):
        powers[0, level, NODE], powers[0, level, SCALE] = node, scale
    change_of_basis(tables.links, tables.roles, basis, powers, change)
    for j in range(degree + 1):  # the block takes the coefficients, highest first
        coef = 0.0, 0.0
        for k in range(j, degree + 1):
            coef = dd.add_product(coef, entry(series, 0, 0, k), entry(change, k, j))
        put(block, degree - j, 0, (splat(coef[0]), splat(coef[1])))
    nan_if_not_finite = splat(0.0)
    for i in range(0, len(x), LANES):
        high, low = dd.two_sum(load_some(x, i, len(x) - i, node), splat(-node))
        t, t_rest = high * scale, low * scale
        high, low = get(block, 0, 0)
        low = multiply_add(t, 0.0, low)  # even a constant is NaN where x is missing
        for k in range(1, degree + 1):
            (product, error), (upper, lower) = dd.two_product(high, t), get(block, k, 0)
            rest = multiply_add(low, t, multiply_add(high, t_rest, lower))
            high, lost = dd.two_sum(product, upper)
            low = rest + (error + lost)
        if len(y):
            high, low = load_some(y, i, len(x) - i, 0.0) * y_scale - high, -low
        nan_if_not_finite += store_some(out, i, len(x) - i, (high + low) / y_scale)
    return bool(total(nan_if_not_finite) == 0)
