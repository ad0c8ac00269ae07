"""`fit_many`: the same model for many groups or series, solved together."""

from collections.abc import Callable

import numpy as np

from nearfit.core.errors import InputError
from nearfit.core.inputs.factorize import label_names
from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy, read_columns
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis.model import Model, full_model
from nearfit.polynomial.basis.rows import RowChunk, data_of, schema_of
from nearfit.polynomial.fit import fit_table
from nearfit.polynomial.grouped.grouping import (
    Grouping,
    check_group_count,
    group,
    refuse_coarse_groups,
)
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.fits import Failure, Fits, warn_of_failures
from nearfit.polynomial.solver import residuals
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.least_squares import refine
from nearfit.polynomial.solver.normal_equations import (
    NEARLY_EXACT,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    blank_solutions,
    copy_shared_terms,
    part_of,
    solve,
)
from nearfit.polynomial.solver.rank import no_rows
from nearfit.polynomial.spec import Degree, FitSpec, Powers


def fit_many(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    degree: Degree = None,
    *,
    by: ArrayOrFrame | None = None,
    weights: ArrayOrFrame | None = None,
    sigma: ArrayOrFrame | None = None,
    intercept: bool = True,
    terms: Powers | None = None,
    max_error: float | None = None,
    max_degree: int | None = None,
    robust: bool = False,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Fits:
    """Fit one polynomial for each label in `by`, or for each column of `y`.

    Parameters
    ----------
    x : array_like or frame of shape (rows,) or (rows, predictors)
        Numbers or dates. All groups count dates from the same origin.
    y : array_like or frame of shape (rows,), or without `by` (rows, series)
        The values to fit.
    degree : int or "auto", optional
        The highest total power. With "auto" or `max_error`, each group gets its own.
    by : array_like or frame, optional
        A label for each row, in any order: numbers, text, dates, or several columns of these.
    weights, sigma, intercept, terms, max_error, max_degree, robust : optional
        As for `fit`.
    nan_policy : {"raise", "omit"}, default "raise"
        With "omit", a gap in one series costs only that series a row.
    threads : int, optional
        By default one for each core. The result does not depend on it.

    Returns
    -------
    Fits
        Arrays with a row for each group. ``fits[label]`` is one group's `Fit`.

    Warns
    -----
    UserWarning
        If the rows of a group do not determine its fit. `Fits.failed` has the reasons.

    Examples
    --------
    >>> fits = nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=["a", "a", "b", "b"])
    >>> fits.coef
    array([[ 1.,  2.],
           [ 5., -1.]])
    >>> print(fits["b"])
    y = 5 - 1*x
    """
    spec = FitSpec.of(locals())
    table = read_columns(x, y, weights, sigma, nan_policy, by=by, series=by is None, is_part=True)
    model, threads = spec.model(len(table.x)), thread_count(threads)
    grouping = group(table, by, threads)
    if not len(table.y) or not len(grouping.labels):
        raise no_rows(model)
    check_group_count(model, len(grouping.labels))
    solution = _solve_all(model, grouping, threads)
    rounded, origins = table.rounded_variables(), table.predictors.origins
    refuse_coarse_groups(solution.bounds, solution.stats[:, ROWS], rounded, origins)

    def fall_back(place: int, attempt: Solution) -> Solution:
        return refine(model, data_of(grouping.one(place), threads), attempt)

    if spec.chooses_degree or spec.robust:
        model, solution, failures = _fit_each(grouping, spec, solution)
    else:
        failures = finish_groups(solution, fall_back)
    schema = schema_of(table, is_grouped=True, by=label_names(by))
    estimates = Estimates(model, solution, schema, spec.robust, spec.chooses_degree)
    return warn_of_failures(Fits(estimates, grouping.labels, failures))


def _solve_all(model: Model, grouping: Grouping, threads: int) -> Solution:
    """Every group's solution by the fast path, which may leave a few unsolved."""
    solution = blank_solutions(model, len(grouping.labels))

    def solve_some(groups: slice, rows: RowChunk, sums: Gram) -> None:
        some = part_of(solution, groups)
        if (
            solve(model, sums, some, are_many=True)[1] != SOLVED
            and NEARLY_EXACT in some.stats[:, STATUS]
        ):
            residuals.settle(some, residuals.measure(model, some, rows))

    grouping.map(model, solve_some, threads)
    return solution


def _fit_each(
    grouping: Grouping, spec: FitSpec, plain: Solution
) -> tuple[Model, Solution, dict[int, Failure]]:
    """Fit a group at a time, and gather the fits under a model that has all their terms."""
    found: dict[int, Estimates] = {}

    def fit_one(place: int, attempt: Solution) -> Solution:
        found[place] = fit_table(grouping.one(place), spec)._estimates
        return attempt

    failures = finish_groups(plain, fit_one, every=True)
    model, count = spec.model(len(grouping.table.x)), len(grouping.labels)
    if spec.chooses_degree and found:
        highest = max(each.model.degree for each in found.values())
        model = full_model(model.predictors, highest, spec.intercept)
        check_group_count(model, count)
    solution = blank_solutions(model, count)
    for place in range(count):
        own = part_of(solution, slice(place, place + 1))
        if place in found:
            copy_shared_terms(found[place].model, found[place].solution, model, own)
        else:
            _mark_failed(own, plain.stats[place, ROWS])
    return model, solution, failures


def finish_groups(
    solution: Solution, finish: Callable[[int, Solution], Solution], every: bool = False
) -> dict[int, Failure]:
    """Replace each unsolved group, or `every` one, by what `finish` makes of it.

    Returns why any failed. All values have been checked by now, so a refusal is the group's alone.
    """
    failures = {}
    for place in np.flatnonzero(every | (solution.stats[:, STATUS] != SOLVED)).tolist():
        own = part_of(solution, slice(place, place + 1))
        try:
            for array, finished in zip(own, finish(place, own), strict=True):
                array[:] = finished
        except InputError as error:
            failures[place] = Failure.of(error)
            _mark_failed(own, own.stats[0, ROWS])
    return failures


def _mark_failed(one: Solution, rows: float) -> None:
    for array in one:
        array.fill(np.nan)
    one.stats[0, ROWS] = rows
