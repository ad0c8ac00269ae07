"""What is done, by more passes over the rows, when the fast path leaves a digit in doubt.

Each step is slower than the one before: measuring tiny residuals, a step of iterative refinement,
summing again in a Newton basis, and exact sums.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from nearfit.core.arrays import Array, Ints
from nearfit.core.errors import NoUniqueFit
from nearfit.polynomial.basis.conversion import decimals, expansion, from_pairs, precision
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.solver import rank
from nearfit.polynomial.solver.fallbacks import residuals
from nearfit.polynomial.solver.fallbacks.correction import correct
from nearfit.polynomial.solver.fallbacks.exact import solve_exactly
from nearfit.polynomial.solver.fallbacks.newton import (
    holds_at_light_rows,
    newton_basis,
    store_polynomials,
)
from nearfit.polynomial.solver.least_squares import solve_sums, sum_data
from nearfit.polynomial.solver.restrained import in_decimals
from nearfit.polynomial.solver.solution import (
    ILL_CONDITIONED,
    NEARLY_EXACT,
    OSCILLATING,
    RANK_DEFICIENT,
    RESOLUTION,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    part_of,
    put_part,
)

_Ending = Callable[[Model, ChunkedData, Solution], Solution]


def refine(model: Model, data: ChunkedData, solution: Solution) -> dict[int, NoUniqueFit]:
    """Finish the unsolved groups in place. Returns the errors of any that have no fit."""
    if ILL_CONDITIONED in solution.stats[:, STATUS] and not model.restraints:
        correct(model, data, solution)
    _measure_residuals(model, data, solution)
    rows, status = solution.stats[:, ROWS], solution.stats[:, STATUS]
    if not np.count_nonzero(status):
        return {}
    errors = {place: rank.no_rows(model) for place in np.flatnonzero(rows == 0).tolist()}
    needs_digits = (status == ILL_CONDITIONED) & (rows >= model.parameters)
    needs_digits &= _is_well_conditioned(model, solution)
    needs_basis = (status != SOLVED) & (rows > 0) & ~needs_digits
    # The last steps take one group at a time.
    endings = dict.fromkeys(np.flatnonzero(needs_digits).tolist(), cast(_Ending, solve_exactly))
    if needs_basis.any():
        endings |= _in_newton_basis(model, data, solution, needs_basis)
    for place, ending in endings.items():
        own = slice(place, place + 1)
        try:
            put_part(solution, own, ending(model, data.one(place), part_of(solution, own)))
        except NoUniqueFit as error:
            errors[place] = error.with_traceback(None)
    return errors


def _is_well_conditioned(model: Model, solution: Solution) -> Array:
    """Which groups a Newton basis would suit no better than their own."""
    is_plain = model.predictors == 1 and model.chosen.all() and not model.restraints
    return np.asarray(is_plain & (np.abs(solution.orthonormal).max(axis=(1, 2, 3)) < 100))


def _in_newton_basis(
    model: Model, data: ChunkedData, solution: Solution, chosen: Array
) -> dict[int, _Ending]:
    """Solve the `chosen` groups again, and return what remains to be done for any."""
    some = data.some(chosen)
    bases, distinct = newton_basis(model, some, solution.basis[chosen])
    second = solve_sums(model, sum_data(model, some, bases), are_many=data.are_many)[0]
    stats = second.stats.T
    has_points = (distinct > model.exponents.max(axis=0)).all(axis=1)
    has_points &= stats[ROWS] >= model.parameters
    has_points |= model.restraints is not None  # a ridge or points can make up for missing rows
    is_sound = (stats[STATUS] <= OSCILLATING) & has_points & holds_at_light_rows(second)
    accepted = np.where(stats[RESOLUTION] > 0, NEARLY_EXACT, SOLVED)
    stats[STATUS] = np.where(is_sound, accepted, np.maximum(stats[STATUS], ILL_CONDITIONED))
    _measure_residuals(model, some, second)
    put_part(solution, chosen, second)
    places, is_solved = np.flatnonzero(chosen).tolist(), stats[STATUS] == SOLVED
    endings: dict[int, _Ending] = {}
    for i in np.flatnonzero(~is_solved).tolist():
        endings[places[i]] = partial(_refuse_or_solve_exactly, distinct[i])
    if model.predictors == 1 and not model.chosen.all():
        endings |= {places[i]: _in_centred_basis for i in np.flatnonzero(is_solved).tolist()}
    return endings


def _refuse_or_solve_exactly(
    distinct: Ints, model: Model, data: ChunkedData, attempt: Solution
) -> Solution:
    """The last step for one group whose `attempt` in a Newton basis has failed too."""
    basis = attempt.basis[0]
    if model.restraints:
        if attempt.stats[0, ROWS] < model.least_rows:
            raise rank.undetermined(model, [-1])
        if model.predictors > 1 and not model.ridge:
            collinear = rank.collinear_terms(model, data, basis)
            if collinear.sum() > model.parameters - model.free:
                raise rank.undetermined(model, collinear)
        return in_decimals.solve_exactly(model, data, attempt)
    rank.refuse_too_few_points(model, data, int(attempt.stats[0, ROWS]), basis, distinct)
    if attempt.stats[0, STATUS] == RANK_DEFICIENT and model.predictors > 1:
        # Predictors that agree but for their rounding have an exact fit, but a meaningless one.
        collinear = rank.collinear_terms(model, data, basis)
        if collinear.any():
            raise rank.dependent_terms_error(model, collinear, data.schema.predictors.labels)
    return solve_exactly(model, data, attempt)


def _in_centred_basis(model: Model, data: ChunkedData, solution: Solution) -> Solution:
    """The same solution in a basis without uncentred factors, which evaluate badly."""
    origin = np.zeros(model.predictors)
    with precision(1600):
        polynomials = from_pairs(np.vstack([solution.orthonormal[0], solution.series[0]]))
        powers = polynomials.dot(expansion(model, decimals(solution.basis[0]), origin))
        return store_polynomials(model, data, solution, origin, powers)


def _measure_residuals(model: Model, data: ChunkedData, solution: Solution) -> None:
    """Measure the residuals that were too small for the sums."""
    if NEARLY_EXACT in solution.stats[:, STATUS]:
        work = partial(residuals.measure, model, solution)
        residuals.settle(solution, data.reduce(model, work, residuals.join_measures))
