"""The last resort: sums in exact integers, solved with as many digits as the problem needs."""

from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.polynomial.algebra import decimals, expansion, precision
from nearfit.polynomial.basis import LEAST_EXPONENT, NODE, SCALE
from nearfit.polynomial.model import AXIS, LOWER, POWER, Model
from nearfit.polynomial.newton import store_polynomials
from nearfit.polynomial.rows import Rows, Source
from nearfit.polynomial.solve import (
    EXPLAINED,
    RANK,
    RMS,
    ROOT_WEIGHT,
    ROWS,
    Solution,
    blank_solution,
)
from nearfit.polynomial.terms import term_name

_DIGITS = (150, 600, 2400)  # the precisions tried
_MARGIN = Decimal("1e-80")  # an error this small cannot be told from an exact zero
_INTEGERS_AT_ONCE = 1 << 16

Column = tuple[Array, int]
"""Python integers, and the power of two by which they are all multiplied."""


def _column(values: Floats) -> Column:
    fractions, exponents = np.frexp(values)
    least = int(exponents.min())
    mantissas = np.ldexp(fractions, 53).astype(np.int64)
    return mantissas.astype(object) << (exponents - least).astype(object), least - 53


def _step(parent: Column, values: Floats, step: Floats) -> Column:
    """parent · (values − node) · scale, where the scale is a power of two."""
    both, shift = _column(np.append(values, step[NODE]))
    return parent[0] * (both[:-1] - both[-1]), parent[1] + shift + int(np.frexp(step[SCALE])[1]) - 1


def _weights(given: Floats, is_sigma: bool) -> Column:
    if not is_sigma:
        return _column(given)
    sigmas, shift = _column(given)
    bits = 2 * int(sigmas.max()).bit_length() + 400  # 1/σ² is no binary fraction; this is ample
    return (1 << bits) // (sigmas * sigmas), -bits - 2 * shift


def _exact_gram(model: Model, basis: Floats, rows: Rows) -> Array:
    """The lower triangle of the Gram matrix of a Newton basis and y, as Fractions."""
    links, roles, _ = model.plan
    variables = [*rows.x.reshape(model.predictors, len(rows.y)), rows.y]
    gram = np.full((len(links), len(links)), Fraction(0), object)
    block = max(64, _INTEGERS_AT_ONCE // len(links))
    for first in range(0, len(rows.y), block):
        part = slice(first, first + block)
        columns: list[Column] = [(np.ones(len(rows.y[part]), object), 0)]
        for term, axis in list(enumerate(roles[:, AXIS]))[1:]:
            parent = links[term, axis, LOWER]
            step = basis[axis, links[parent, axis, POWER]]
            columns.append(_step(columns[parent], variables[axis][part], step))
        weights = _weights(rows.weights[part], rows.is_sigma) if len(rows.weights) else columns[0]
        for i, (values, shift) in enumerate(columns):
            weighted = values * weights[0] if len(rows.weights) else values
            for j, (other, more) in enumerate(columns[: i + 1]):
                gram[i, j] += weighted.dot(other) * Fraction(2) ** (shift + more + weights[1])
    return gram


def _orthonormal(gram: Array, tolerance: Decimal) -> Array:
    """The rows of the inverse Cholesky factor, up to the first dependent term."""
    rows = np.full(gram.shape, Decimal(0), object)
    for k in range(len(gram)):
        overlaps = rows[:k, :k].dot(gram[k, :k])
        pivot = gram[k, k] - overlaps.dot(overlaps) if k else gram[0, 0]
        if pivot <= tolerance * gram[k, k]:
            return rows[:k]
        rows[k, :k], rows[k, k] = -overlaps.dot(rows[:k, :k]), Decimal(1)
        rows[k] /= pivot.sqrt()
    return rows


def dependent_term(model: Model, term: int, labels: tuple[str, ...]) -> ValueError:
    """The error for a term that adds nothing to those before it."""
    name = term_name(model.exponents[term], labels)
    return ValueError(
        f"the fit has no unique answer: on these rows the term {name} "
        "is a combination of earlier terms, to within rounding; drop it or a predictor, lower "
        "the degree, or add rows"
    )


def solve_exactly(model: Model, source: Source, attempt: Solution) -> Solution:
    """The solution in the Newton basis of a doubtful `attempt`."""
    lower = source.fold(
        model, partial(_exact_gram, model, attempt.basis[0]), lambda parts: np.sum(parts, axis=0)
    )
    fitted = np.append(model.chosen, True)
    gram = (lower + np.tril(lower, -1).T)[np.ix_(fitted, fitted)] / lower[0, 0]
    rounded = np.frompyfunc(lambda value: Decimal(value.numerator) / value.denominator, 1, 1)
    solution = blank_solution(model, attempt.basis, attempt.bounds)
    solution.stats[0, [ROWS, ROOT_WEIGHT]] = attempt.stats[0, [ROWS, ROOT_WEIGHT]]
    for digits in _DIGITS:
        with precision(digits):
            noise, means = Decimal(10) ** (5 - digits), rounded(gram)
            rows = _orthonormal(means[:-1, :-1], noise / _MARGIN)
            is_determined = len(rows) == model.parameters
            if is_determined and (found := _fill(model, means, rows, noise, solution)):
                return store_polynomials(model, source, solution, *found)
    if len(rows) < model.parameters:
        raise dependent_term(model, np.flatnonzero(fitted)[len(rows)], source.predictors.labels)
    raise ValueError(
        f"the coefficients need more than {digits} digits to compute; centre x or lower the degree"
    )


def _fill(
    model: Model, gram: Array, rows: Array, noise: Decimal, solution: Solution
) -> tuple[Array, Array] | None:
    """If the error is small enough, write the numbers and return the polynomials."""
    basis, sizes = decimals(solution.basis[0]), np.abs(solution.bounds[0]).max(axis=1)
    y_node, y_scale, _ = basis[-2, 0]
    orthonormal = np.full((model.size, model.size), Decimal(0), object)
    orthonormal[np.ix_(model.chosen, model.chosen)] = rows
    projections = np.full(model.size, Decimal(0), object)
    projections[model.chosen] = rows.dot(gram[-1, :-1])
    series = projections.dot(orthonormal)
    spread = orthonormal.dot(expansion(model, basis, [0] * model.predictors))
    coef = projections.dot(spread) / y_scale

    norms = np.array([value.sqrt() for value in gram.diagonal()])
    swing = abs(series[model.chosen]).dot(norms[:-1]) + norms[-1]
    lengths = abs(rows).dot(norms[:-1])
    errors = noise * swing * lengths.dot(abs(spread[model.chosen])) / y_scale
    reach = (decimals(sizes[:-2]) ** model.exponents.astype(object)).prod(axis=1)
    if noise * lengths.dot(lengths) > _MARGIN or max(errors * reach) * y_scale > _MARGIN * swing:
        return None

    coef[0] += y_node
    coef[abs(coef) <= errors] = Decimal(0)
    solution.coef[0] = coef.astype(np.float64)
    _check_range(coef, solution.coef[0], reach, sizes[-2])
    units = Decimal(2) ** np.maximum(np.frexp(sizes[:-2])[1], LEAST_EXPONENT).astype(object)
    solution.spread[0] = spread * (units ** model.exponents.astype(object)).prod(axis=1)
    series[0] += y_node * y_scale
    squares = gram[-1, -1] - projections.dot(projections)
    solution.stats[0, RMS] = squares.sqrt() / y_scale if squares > noise * swing * swing else 0
    solution.stats[0, EXPLAINED] = sum(projections[1:] ** 2, Decimal(0)).sqrt() / y_scale
    solution.stats[0, RANK] = model.size
    return series, orthonormal


def _check_range(exact: Array, rounded: Floats, reach: Array, y_size: float) -> None:
    """Refuse a coefficient that overflows, or that underflows although it matters."""
    negligible = Decimal(max(y_size * 2.0**-52, 5e-324))
    for value, held, factor in zip(exact, decimals(rounded), reach, strict=True):
        if abs(value - held) > max(abs(value) / 2**52, negligible / factor):
            raise ValueError(
                f"a coefficient is {value:.3e}, beyond the range of float64; rescale x or y"
            )
