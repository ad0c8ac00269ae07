"""Least squares from start to finish: sum the rows, solve, and fall back if a digit is in doubt.

Most fits need neither restraints nor a fallback, so those are imported when they are first used.
"""

from functools import partial

from nearfit.core.arrays import Floats
from nearfit.core.errors import NoUniqueFit
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.solver.gram import Gram, sum_rows
from nearfit.polynomial.solver.merge import add_up
from nearfit.polynomial.solver.normal_equations import solve
from nearfit.polynomial.solver.solution import SOLVED, Solution


def sum_data(model: Model, data: ChunkedData, basis: Floats | None = None) -> Gram:
    """The Gram matrix of all the rows, as one group."""
    work = partial(sum_rows, model, basis=basis)
    sums: Gram = data.reduce(model, work, partial(add_up, model, basis), checks=True)
    return sums


def solve_sums(
    model: Model, sums: Gram, out: Solution | None = None, *, are_many: bool = False
) -> tuple[Solution, int]:
    """`solve` for any model: all that the sums can give without the rows, and the worst status."""
    if not model.restraints:
        return solve(model, sums, out, are_many=are_many)
    from nearfit.polynomial.solver.restrained.solve import solve_restrained

    return solve_restrained(model, sums, out, are_many)


def least_squares(model: Model, data: ChunkedData, sums: Gram | None = None) -> Solution:
    """The solution, right to rounding, or else an error that says why there is none.

    `sums` spares the first pass, if the data has been summed already.
    """
    solution, errors = least_squares_each(model, data, sums)
    for error in errors.values():
        raise error
    return solution


def least_squares_each(
    model: Model, data: ChunkedData, sums: Gram | None = None
) -> tuple[Solution, dict[int, NoUniqueFit]]:
    """Like `least_squares`, but a group whose rows determine no fit has its error returned."""
    solution, status = solve_sums(model, sums or sum_data(model, data), are_many=data.are_many)
    if status == SOLVED:
        return solution, {}
    from nearfit.polynomial.solver.fallbacks.refine import refine

    return solution, refine(model, data, solution)
