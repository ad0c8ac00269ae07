"""A model with a ridge or points, solved in decimals: from the fast path's sums, or exact ones.

Far from 0 the coefficients of powers are so much larger than the curve that pairs of floats lose
the rows beside the ridge. The sums themselves are then still good, so no other pass is needed.
"""

from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name
from nearfit.polynomial.basis.conversion import (
    collect,
    decimals,
    expansion,
    from_fractions,
    from_pairs,
    precision,
    to_pairs,
)
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import NODE, SCALE, WEIGHT, Y
from nearfit.polynomial.solver.fallbacks import exact
from nearfit.polynomial.solver.fallbacks.exact_moments import product_places
from nearfit.polynomial.solver.fallbacks.newton import store_polynomials, write_polynomials
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.normal_equations import LAST_PLACE, MOST_AMPLIFICATION, TOLERANCE
from nearfit.polynomial.solver.rank import undetermined
from nearfit.polynomial.solver.restrained.in_pairs import LEAST_DIGITS
from nearfit.polynomial.solver.solution import (
    DF,
    ILL_CONDITIONED,
    NEARLY_EXACT,
    NOISE,
    OSCILLATING,
    RANK,
    RESOLUTION,
    RMS,
    ROWS,
    SOLVED,
    STATUS,
    TOTAL,
    Solution,
)

_ZERO = Decimal(0)
_TINY = Decimal("1e-350")  # below every float


class _Solved(NamedTuple):
    """Decimals. A term that is left out, dependent or taken by a point has a row of zeros."""

    digits: int
    is_accurate: bool  # as far as the arithmetic goes; the sums may have had an error
    dependent: Array  # an index of terms
    orthonormal: Array  # in the basis of the sums
    cov_factor: Array  # the same in powers of x
    start: Array  # the lowest curve through the points, in the basis and less y's node
    projections: Array  # of y less `start`
    shares: Array  # each polynomial's sum of leverages
    coef: Array
    errors: Array  # of `coef`
    units: Array  # the most that each coefficient moves with y
    mean_square: Decimal
    total: Decimal  # the mean square of y, about its mean if there is an intercept

    @property
    def series(self) -> Array:
        return np.asarray(self.start + self.projections.dot(self.orthonormal))


def _solve(model: Model, basis: Array, bounds: Floats, gram: Array, digits: int) -> _Solved:
    """The fit is the lowest curve through the points, plus curves that vanish at them all."""
    assert model.restraints
    pivots, equations = model.restraints.pivots, from_fractions(model.restraints.equations)
    free = np.array([j for j in np.flatnonzero(model.chosen) if j not in pivots], np.int64)
    # A row for each curve that vanishes, then one for minus the lowest curve. `powers` has them in
    # powers of x, and `terms` in the basis.
    powers = np.full((len(free) + 1, model.size), _ZERO, object)
    powers[np.arange(len(free)), free] = Decimal(1)
    powers[:, pivots] = -equations[:, np.append(free, -1)].T
    y_node, y_scale = basis[model.predictors, 0, [NODE, SCALE]]
    powers[-1, 0] += y_node
    terms = np.full((len(powers), model.size + 1), _ZERO, object)
    terms[:, :-1] = collect(powers, expansion(model, basis, [0] * model.predictors))
    terms[-1, -1] = 1 / y_scale

    ridge, means = Decimal(model.ridge) / gram[0, 0], gram / gram[0, 0]
    of_rows = both = terms.dot(means).dot(terms.T)
    if ridge:
        both = of_rows + (powers[:, 1:] * ridge).dot(powers[:, 1:].T)
    noise = Decimal(10) ** (5 - digits)
    rows = exact.orthonormal_rows(both[:-1, :-1], noise / exact.MARGIN)
    projections, cov_factor = rows.dot(both[-1, :-1]), rows.dot(powers[:-1])
    coef = projections.dot(cov_factor) - powers[-1]
    coef[0] += y_node
    shares = abs((rows.dot(of_rows[:-1, :-1]) * rows).sum(axis=1)) if ridge else decimals(free >= 0)
    squares = both[-1, -1] - projections.dot(projections) - ridge * sum(coef[1:] ** 2, _ZERO)

    # The error estimate of the fast path, with the noise of these many digits.
    reach, y_size = exact.reach_of(model, bounds), Decimal(np.abs(bounds[Y]).max())
    norms = abs(powers).dot(reach + ridge.sqrt())
    lengths, multiples = abs(rows).dot(norms[:-1]), abs(projections).dot(abs(rows))
    amplification = multiples.dot(norms[:-1]) + norms[-1] + y_size
    errors = amplification * lengths.dot(abs(cov_factor)) + multiples.dot(abs(powers[:-1]))
    errors = noise * (errors + abs(powers[-1]))
    units: Any = 1 / reach
    if ridge:
        units = np.clip(np.sqrt(shares).dot(abs(cov_factor)), units * _TINY, units)
    allowed = exact.MARGIN * np.maximum(abs(coef), units * max(y_size, _TINY))
    dependent = free[rows.diagonal() == 0]
    is_accurate = noise * lengths.dot(lengths) <= exact.MARGIN and (errors <= allowed).all()

    def placed(values: Array) -> Array:
        whole = np.full((model.size, *values.shape[1:]), _ZERO, object)
        whole[free] = values
        return whole

    mean = means[-1, 0] if model.chosen[0] else _ZERO
    total = means[-1, -1] - mean * mean
    return _Solved(
        digits,
        is_accurate and not len(dependent),
        dependent,
        placed(rows.dot(terms[:-1, :-1])),
        placed(cov_factor),
        -terms[-1, :-1],
        placed(projections),
        placed(shares),
        coef,
        errors,
        units,
        squares if squares > noise * amplification**2 else _ZERO,
        total / y_scale**2 if total > noise * means[-1, -1] else _ZERO,
    )


def _with_enough_digits(
    model: Model, basis: Floats, bounds: Floats, gram: Callable[[], Array]
) -> _Solved:
    """`gram` gives the whole matrix of sums in `basis`, with the digits that are in force."""
    for digits in exact.DIGITS:
        with precision(digits):
            solved = _solve(model, decimals(basis), bounds, gram(), digits)
        if solved.is_accurate:
            break
    return solved


def _from_sums(model: Model, sums: Gram, place: int) -> _Solved:
    basis = sums.basis[place]

    def gram() -> Array:
        lower = from_pairs(sums.gram[place]) / Decimal(basis[WEIGHT, 0, SCALE]) ** 2
        return np.asarray(np.where(np.tri(len(lower), dtype=bool), lower, lower.T))

    return _with_enough_digits(model, basis, sums.bounds[place], gram)


def _write(model: Model, solved: _Solved, errors: Array, solution: Solution) -> Array:
    """Write the numbers, and return the polynomials and then the fit, in powers of x."""
    exact.write_coefficients(model, solved.coef, errors, solved.cov_factor, solution)
    stats = solution.stats[0]
    stats[[STATUS, RANK, RESOLUTION]] = SOLVED, model.size, 0.0
    stats[RMS], stats[TOTAL] = solved.mean_square.sqrt(), solved.total.sqrt()
    df = Decimal(stats[ROWS]) - solved.shares.sum()
    stats[DF] = df if df > exact.MARGIN else 0
    return np.vstack([solved.cov_factor, solved.coef * Decimal(solution.y_scale[0])])


def rescue(model: Model, sums: Gram, place: int, solution: Solution) -> None:
    """Replace one group's doubtful `solution`, if its sums are good enough for every digit."""
    assert model.restraints
    solved = _from_sums(model, sums, place)
    if not solved.is_accurate:
        return
    stats, bounds = solution.stats[0], solution.bounds[0]
    with precision(solved.digits):
        noise, y_scale = Decimal(stats[NOISE]), Decimal(solution.y_scale[0])
        varies = bool((bounds[Y] != solution.basis[0, Y, 0, NODE]).any())
        lengths = abs(solved.orthonormal).sum(axis=1)
        amplification = abs(solved.series).sum() + varies / y_scale
        responses = abs(solved.cov_factor.T.dot(solved.orthonormal)).sum(axis=1)  # to the sums
        errors = solved.errors + noise * amplification * responses
        allowed = np.maximum(abs(solved.coef), solved.units * Decimal(np.abs(bounds[Y]).max()))
        doubt, df = noise * lengths.dot(lengths), Decimal(stats[ROWS]) - solved.shares.sum()
        if not (
            doubt <= min(TOLERANCE, LEAST_DIGITS * float(df) if model.ridge else 1)
            and (errors <= Decimal(LAST_PLACE) * allowed).all()
            and noise * varies <= Decimal(LEAST_DIGITS) * solved.total * y_scale**2
        ):
            return
        try:
            polynomials = _write(model, solved, errors, solution)
            write_polynomials(model, solution, np.zeros(model.predictors), polynomials)
        except InputError:  # the fallbacks will meet it again, and refuse just this group
            stats[STATUS] = ILL_CONDITIONED
            return
        stats[RESOLUTION] = noise.sqrt() * amplification if df else 0.0
        stats[RMS] *= bool(df)
        if stats[RESOLUTION] > np.sqrt(TOLERANCE) * stats[RMS]:
            stats[STATUS] = NEARLY_EXACT
        size = 1 / y_scale + solved.mean_square.sqrt()
        if model.predictors == 1 and amplification > Decimal(MOST_AMPLIFICATION) * size:
            stats[STATUS] = OSCILLATING


def solve_exactly(model: Model, data: ChunkedData, attempt: Solution) -> Solution:
    """The solution in place of an ill-conditioned `attempt`, from exact sums."""
    basis, moments = exact.exact_sums(model, data, attempt.bounds)
    solved = _with_enough_digits(
        model, basis, attempt.bounds[0], lambda: from_fractions(moments)[product_places(model)]
    )
    if not solved.is_accurate:
        raise _refusal(model, solved)
    solution = Solution(*(each.copy() for each in attempt))
    with precision(solved.digits):
        polynomials = _write(model, solved, solved.errors, solution)
        return store_polynomials(model, data, solution, np.zeros(model.predictors), polynomials)


def _refusal(model: Model, solved: _Solved) -> InputError:
    if not model.ridge:
        return undetermined(model, solved.dependent if len(solved.dependent) else [-1])
    return InputError(
        "with this ",
        Name("ridge"),
        f" the coefficients need more than {solved.digits} digits; rescale x or lower the degree",
    )


def rescue_nested(model: Model, sums: Gram, place: int, solution: Solution) -> Array:
    """Write one group's part of `solve_nested` anew, and return its sums of leverages."""
    solved = _from_sums(model, sums, place)
    with precision(solved.digits), np.errstate(over="ignore"):
        y_node, y_scale = decimals(solution.basis[place, Y, 0, [NODE, SCALE]])
        solved.start[0] += y_node
        solution.orthonormal[place] = to_pairs(solved.orthonormal)
        solution.projections[place, 0] = to_pairs(solved.projections * y_scale)
        solution.series[place, 0] = to_pairs(solved.start * y_scale)
    solution.stats[place, RANK] = solved.dependent.min(initial=model.size)
    return solved.shares
