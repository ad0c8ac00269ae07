"""What every solver returns: the fitted polynomials of some groups, with a status for each."""

from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import SCALE, Y
from nearfit.polynomial.solver.gram import blank_basis_and_bounds

# The columns of `Solution.stats`. Means are weighted, and in the units of y.
ROWS, STATUS = range(2)
RANK = 2  # how many of the first terms are independent
NOISE = 3  # a bound on the rounding in a mean of the Gram matrix
ROOT_WEIGHT = 4  # √Σw
RMS = 5  # the root mean square residual
RESOLUTION = 6  # its square bounds the error in the square of RMS
EXPLAINED = 7  # the root mean square of the fit, about the mean if there is an intercept
OUTLIERS = 8  # the rows that a robust fit gave no weight
INFLATION = 9  # the share by which the standard errors of a robust fit of few rows are raised
ROOT_WEIGHT_REST = 10  # the low part, for leverages that are all but 1
DF = 11  # only with restraints: the residual degrees of freedom
TOTAL = 12  # only with restraints: the root mean square of y, about the mean as for EXPLAINED

# Statuses, from best to worst.
SOLVED = 0
NEARLY_EXACT = 1  # only the residuals are too small for the sums to show
OSCILLATING = 2  # right, but far larger between the rows than at them, so that formulas lose digits
ILL_CONDITIONED = 3  # digits may have been lost
RANK_DEFICIENT = 4  # the term numbered RANK is, to rounding, a combination of earlier ones


class Solution(NamedTuple):
    """Fitted polynomials. The first axis of each array runs over groups.

    A polynomial is a double-double coefficient for each term of `basis`. Those of the fit are for y
    times `y_scale`.
    """

    basis: Floats
    bounds: Floats
    series: Floats  # (1, terms, 2): the fit
    orthonormal: Floats  # (terms, terms, 2), under weights that sum to 1
    projections: Floats  # (1, terms, 2): y, less its node, on `orthonormal`; for choosing degrees
    coef: Floats
    cov_factor: Floats  # (terms, terms): `orthonormal` in powers of x / 2^binary_exponent(max |x|)
    stats: Floats

    @property
    def y_scale(self) -> Floats:
        return self.basis[:, Y, 0, SCALE]

    @property
    def lengths(self) -> Floats:
        """The 1-norm of each orthonormal polynomial: how much it magnifies an error in the sums."""
        return np.asarray(np.abs(self.orthonormal[..., 0]).sum(axis=2))

    @property
    def condition(self) -> Floats:
        """How much the variances magnify an error in the sums."""
        return np.asarray(np.square(self.lengths).sum(axis=1))


def blank_solution(model: Model, basis: Floats, bounds: Floats) -> Solution:
    groups, size = len(basis), model.size
    return Solution(
        basis,
        bounds,
        np.zeros((groups, 1, size, 2)),
        np.zeros((groups, size, size, 2)),
        np.zeros((groups, 1, size, 2)),
        np.zeros((groups, size)),
        np.zeros((groups, size, size)),
        np.zeros((groups, TOTAL + 1)),
    )


def blank_solutions(model: Model, groups: int) -> Solution:
    return blank_solution(model, *blank_basis_and_bounds(model, groups))


def copy_shared_terms(
    old_model: Model, old: Solution, new_model: Model, new: Solution, groups: Ints
) -> None:
    """Copy into some groups of the solution of another model, for the terms that both have."""
    places = {term: i for i, term in enumerate(new_model.terms_at(slice(None)))}
    old_terms = old_model.terms_at(slice(None))
    source, target = np.array([(i, places[t]) for i, t in enumerate(old_terms) if t in places]).T
    levels = min(old_model.levels, new_model.levels)
    new.basis[groups, :, :levels] = old.basis[:, :, :levels]
    new.bounds[groups], new.stats[groups] = old.bounds, old.stats
    line: Any = np.ix_(groups, target)
    square: Any = np.ix_(groups, target, target)
    from_square: Any = source[:, None], source
    if np.array_equal(source, target) and source[-1] == len(source) - 1:  # slices are far faster
        source = first = slice(len(source))
        line, square, from_square = (groups, first), (groups, first, first), (first, first)
    new.coef[line] = old.coef[:, source]
    new.series[:, 0][line] = old.series[:, 0, source]
    new.orthonormal[square] = old.orthonormal[:, from_square[0], from_square[1]]
    new.cov_factor[square] = old.cov_factor[:, from_square[0], from_square[1]]


def part_of(solution: Solution, groups: slice | Array) -> Solution:
    """Some groups; for a slice, as a view."""
    return Solution(*(array[groups] for array in solution))


def put_part(solution: Solution, groups: slice | Array, part: Solution) -> None:
    """Overwrite some groups."""
    for array, values in zip(solution, part, strict=True):
        array[groups] = values
