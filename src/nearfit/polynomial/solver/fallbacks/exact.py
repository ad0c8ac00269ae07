"""The last resort: exact sums, solved with as many digits as the problem needs."""

from decimal import Decimal
from functools import partial

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError
from nearfit.polynomial.basis.conversion import decimals, expansion, from_fractions, precision
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import HIGH, LEAST_EXPONENT, LOW, NODE, WEIGHT, Y
from nearfit.polynomial.solver.fallbacks.exact_moments import exact_moments, product_places
from nearfit.polynomial.solver.fallbacks.newton import store_polynomials
from nearfit.polynomial.solver.rank import dependent_terms_error
from nearfit.polynomial.solver.solution import (
    EXPLAINED,
    RANK,
    RMS,
    ROOT_WEIGHT,
    ROOT_WEIGHT_REST,
    ROWS,
    Solution,
    blank_solution,
)

DIGITS = (150, 300, 600, 2400)  # the precisions tried
MARGIN = Decimal("1e-80")  # an error this small cannot be told from an exact zero


def orthonormal_rows(gram: Array, tolerance: Decimal) -> Array:
    """The inverse of the Cholesky factor, with a row of zeros for each dependent term."""
    rows = np.full(gram.shape, Decimal(0), object)
    for k in range(len(gram)):
        overlaps = rows[:k, :k].dot(gram[k, :k])
        pivot = gram[k, k] - overlaps.dot(overlaps) if k else gram[0, 0]
        if pivot > tolerance * gram[k, k]:
            rows[k, :k], rows[k, k] = -overlaps.dot(rows[:k, :k]), Decimal(1)
            rows[k] /= pivot.sqrt()
    return rows


def solve_exactly(model: Model, data: ChunkedData, attempt: Solution) -> Solution:
    """The solution in place of an ill-conditioned `attempt`, found in powers of x − centre."""
    basis, moments = exact_sums(model, data, attempt.bounds)
    centres, fitted = basis[:, 0, NODE], np.append(model.chosen, True)
    places = product_places(model)[np.ix_(fitted, fitted)]
    solution = blank_solution(model, attempt.basis, attempt.bounds)
    kept = [ROWS, ROOT_WEIGHT, ROOT_WEIGHT_REST]
    solution.stats[0, kept] = attempt.stats[0, kept]
    for digits in DIGITS:
        with precision(digits):
            sums = from_fractions(moments)
            noise, gram = Decimal(10) ** (5 - digits), (sums / sums[0])[places]
            rows = orthonormal_rows(gram[:-1, :-1], noise / MARGIN)
            dependent = np.flatnonzero(model.chosen)[rows.diagonal() == 0]
            if len(dependent):
                continue
            polynomials = _write_if_accurate(model, decimals(basis), gram, rows, noise, solution)
            if polynomials is not None:
                return store_polynomials(model, data, solution, centres, polynomials)
    if len(dependent):
        raise dependent_terms_error(model, dependent, data.schema.predictors.labels)
    raise InputError(
        f"the coefficients need more than {digits} digits to compute; centre x or lower the degree"
    )


def exact_sums(model: Model, data: ChunkedData, bounds: Floats) -> tuple[Floats, Array]:
    """A basis of centred powers of the predictors and y, and one group's `exact_moments` in it."""
    centres = exact_centres(model, bounds)[0]
    moments = data.reduce(model, partial(exact_moments, model, centres), partial(np.sum, axis=0))
    return np.array([[(centre, 1.0, 0.0)] * model.levels for centre in centres]), moments


def exact_centres(model: Model, bounds: Floats) -> Floats:
    """For each group and variable, y too: its lowest value if that subtracts exactly, or 0."""
    low, high = bounds[:, :WEIGHT, LOW], bounds[:, :WEIGHT, HIGH]
    is_narrow = np.where(low > 0, high / 2 < low, low / 2 > high)
    return np.where(is_narrow & (model.tables.uncentred == 0), low, 0.0)


def _write_if_accurate(
    model: Model, basis: Array, gram: Array, rows: Array, noise: Decimal, solution: Solution
) -> Array | None:
    """If the error is small enough, write the numbers and return the polynomials."""
    y_node = basis[model.predictors, 0, NODE]
    orthonormal = np.full((model.size, model.size), Decimal(0), object)
    orthonormal[np.ix_(model.chosen, model.chosen)] = rows
    projections = np.full(model.size, Decimal(0), object)
    projections[model.chosen] = rows.dot(gram[-1, :-1])
    series = projections.dot(orthonormal)
    cov_factor = orthonormal.dot(expansion(model, basis, [0] * model.predictors))
    coef = projections.dot(cov_factor)

    # The error estimate of the fast path, with the noise of these many digits.
    norms = np.array([value.sqrt() for value in gram.diagonal()])
    amplification = abs(series[model.chosen]).dot(norms[:-1]) + norms[-1]
    lengths = abs(rows).dot(norms[:-1])
    errors = noise * amplification * lengths.dot(abs(cov_factor[model.chosen]))
    reach = reach_of(model, solution.bounds[0])
    if noise * lengths.dot(lengths) > MARGIN or max(errors * reach) > MARGIN * norms[-1]:
        return None

    coef[0] += y_node
    write_coefficients(model, coef, errors, cov_factor, solution)
    series[0] += y_node
    squares = gram[-1, -1] - projections.dot(projections)
    solution.stats[0, RMS] = squares.sqrt() if squares > noise * amplification**2 else 0
    solution.stats[0, EXPLAINED] = sum(projections[1:] ** 2, Decimal(0)).sqrt()
    solution.stats[0, RANK] = model.size
    return np.vstack([orthonormal, series * Decimal(solution.y_scale[0])])


def reach_of(model: Model, bounds: Floats) -> Array:
    """The largest that each power can be on the rows."""
    sizes = decimals(np.maximum(np.abs(bounds[:Y]).max(axis=1), 5e-324))  # Decimal has no 0⁰
    return np.asarray((sizes ** model.exponents.astype(object)).prod(axis=1))


def write_coefficients(
    model: Model, coef: Array, errors: Array, cov_factor: Array, solution: Solution
) -> None:
    """Round Decimals into one group's solution. A coefficient within its error of 0 is 0."""
    sizes = np.abs(solution.bounds[0]).max(axis=1)
    coef = coef.copy()
    coef[abs(coef) <= errors] = Decimal(0)
    solution.coef[0] = coef.astype(np.float64)
    _check_range(coef, solution.coef[0], reach_of(model, solution.bounds[0]), sizes[Y])
    units = Decimal(2) ** np.maximum(np.frexp(sizes[:Y])[1], LEAST_EXPONENT).astype(object)
    solution.cov_factor[0] = cov_factor * (units ** model.exponents.astype(object)).prod(axis=1)


def _check_range(exact: Array, rounded: Floats, reach: Array, y_size: float) -> None:
    """Refuse a coefficient that overflows, or that underflows although it matters."""
    negligible = Decimal(max(y_size * 2.0**-52, 5e-324))
    for value, held, factor in zip(exact, decimals(rounded), reach, strict=True):
        if abs(value - held) > max(abs(value) / 2**52, negligible / factor):
            raise InputError(
                f"a coefficient is {value:.3e}, beyond the range of float64; rescale x or y"
            )
