"""Rewriting a polynomial in another basis, in decimal arithmetic with digits to spare."""

from contextlib import AbstractContextManager
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.polynomial.basis.model import AXIS, HIGHER, LOWER, POWER, Model


def precision(digits: int = 400) -> AbstractContextManager[Context]:
    """The setting in which this module's functions are called."""
    return localcontext(Context(prec=digits, Emin=MIN_EMIN, Emax=MAX_EMAX))


def decimals(values: Any) -> Array:
    """Floats or integers as an array of the same shape of exact Decimals."""
    return np.asarray(np.frompyfunc(Decimal, 1, 1)(values), object)


def from_fractions(values: Array) -> Array:
    each = np.frompyfunc(lambda value: Decimal(value.numerator) / value.denominator, 1, 1)
    return np.asarray(each(values), object)


def from_pairs(pairs: Floats) -> Array:
    return np.asarray(decimals(pairs).sum(axis=-1))


def to_pairs(values: Array) -> Floats:
    high = values.astype(np.float64)
    return np.stack([high, (values - decimals(high)).astype(np.float64)], axis=-1)


def expansion(model: Model, steps: Array, centres: Any) -> Array:
    """Row i holds term i of a basis (given as Decimals) in powers of x − centre."""
    links, roles, _ = model.tables
    matrix = np.full((model.size, model.size), Decimal(0), object)
    matrix[0, 0] = Decimal(1)
    for term in range(1, model.size):
        axis = roles[term, AXIS]
        parent = links[term, axis, LOWER]
        node, scale, back = steps[axis, links[parent, axis, POWER]]
        used = np.flatnonzero(matrix[parent])
        matrix[term, links[used, axis, HIGHER]] = matrix[parent, used] * scale
        matrix[term, used] += matrix[parent, used] * ((Decimal(centres[axis]) - node) * scale)
        if back:
            matrix[term] -= matrix[links[parent, axis, LOWER]]
    return matrix


def collect(powers: Array, matrix: Array) -> Array:
    """The coefficients, in the basis whose `expansion` is `matrix`, of polynomials in powers."""
    series = powers.copy()
    for term in reversed(range(len(matrix))):
        series[..., term] /= matrix[term, term]
        used = np.flatnonzero(matrix[term, :term])
        series[..., used] -= series[..., term, None] * matrix[term, used]
    return series
