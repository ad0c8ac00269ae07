"""Solving the sums of a restrained model: in pairs of floats, or failing that in decimals."""

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.restrained.in_decimals import rescue, rescue_nested
from nearfit.polynomial.solver.restrained.in_pairs import solve_in_pairs
from nearfit.polynomial.solver.solution import (
    ILL_CONDITIONED,
    RANK,
    RANK_DEFICIENT,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    part_of,
)


def solve_restrained(
    model: Model, sums: Gram, out: Solution | None, are_many: bool
) -> tuple[Solution, int]:
    """Solve each group, into `out` if it is given. Also returns the worst status."""
    solution = solve_in_pairs(model, sums, out, are_many, is_nested=False)[0]
    rows, status = solution.stats[:, ROWS], solution.stats[:, STATUS]
    if not np.count_nonzero(status):  # faster than `any`, which shows in a small fit
        return solution, SOLVED
    status[rows < model.least_rows] = RANK_DEFICIENT
    for place in np.flatnonzero((status >= ILL_CONDITIONED) & (rows >= model.least_rows)).tolist():
        rescue(model, sums, place, part_of(solution, slice(place, place + 1)))
    return solution, int(status.max())


def solve_nested(model: Model, sums: Gram, are_many: bool) -> tuple[Solution, Floats]:
    """What the fits of all lower degrees share, and each polynomial's sum of leverages.

    `series` is the curve that they all start from, and RANK counts the terms that are right.
    """
    solution, shares = solve_in_pairs(model, sums, None, are_many, is_nested=True)
    for place in np.flatnonzero(solution.stats[:, RANK] != model.size).tolist():
        shares[place] = rescue_nested(model, sums, place, solution)
    return solution, shares
