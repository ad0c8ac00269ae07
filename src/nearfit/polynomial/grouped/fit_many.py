"""`fit_many`: the same model for many groups or series, solved together."""

from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.inputs.axes import series_along
from nearfit.core.inputs.factorize import label_names
from nearfit.core.inputs.labelled import refuse_different_coordinates
from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy, read_columns
from nearfit.core.simd import LANES
from nearfit.core.tables.by_group import Failure, warn_of_failures
from nearfit.core.threads import thread_count
from nearfit.polynomial.adaptive import SomeFits, fit_groups
from nearfit.polynomial.basis.data import GroupedData, schema_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import RowChunk
from nearfit.polynomial.grouped.batches import in_batches
from nearfit.polynomial.grouped.grouping import (
    Grouping,
    check_group_count,
    group,
    refuse_coarse_groups,
)
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.fits import Fits
from nearfit.polynomial.sandwich.covariance import Measurement
from nearfit.polynomial.selection.candidates import highest_model, up_to
from nearfit.polynomial.solver.fallbacks import residuals
from nearfit.polynomial.solver.fallbacks.refine import refine
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.least_squares import solve_sums
from nearfit.polynomial.solver.normal_equations import solve
from nearfit.polynomial.solver.rank import no_rows
from nearfit.polynomial.solver.solution import (
    NEARLY_EXACT,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    blank_solutions,
    copy_shared_terms,
    part_of,
    put_part,
)
from nearfit.polynomial.spec import Degree, Errors, FitSpec, Points, Powers


def fit_many(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    degree: Degree = None,
    *,
    by: ArrayOrFrame | None = None,
    axis: int = 0,
    weights: ArrayOrFrame | None = None,
    sigma: ArrayOrFrame | None = None,
    intercept: bool = True,
    terms: Powers | None = None,
    max_error: float | None = None,
    max_degree: int | None = None,
    robust: bool = False,
    ridge: float = 0.0,
    through: Points | None = None,
    errors: Errors = "equal",
    lags: int | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Fits:
    """Fit one polynomial for each label in `by`, or for each series in `y`.

    Parameters
    ----------
    x : array_like or frame of shape (rows,) or (rows, predictors)
        Numbers, dates or durations. All groups count dates from the same origin.
    y : array_like or frame of shape (rows,), or without `by` (rows, series, ...)
        The values to fit.
    degree : int or "auto", optional
        The highest total power. With "auto" or `max_error`, each group gets its own.
    by : array_like or frame, optional
        A label for each row, in any order: numbers, text, dates, or several columns of these.
    axis : int, default 0
        The axis of y along which each series runs. The results have the other axes first.
    weights, sigma, intercept, terms, max_error, max_degree, robust : optional
        As for `fit`.
    ridge, through, errors, lags : optional
        As for `fit`, in each group. Lags that are not given are chosen for each.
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
    return warn_of_failures(fit_each_group(x, y, spec, by, axis, weights, sigma))


def fit_each_group(
    x: Any, y: Any, spec: FitSpec, by: Any, axis: int = 0, weights: Any = None, sigma: Any = None
) -> Fits:
    """What `fit_many` returns, without its warning."""
    refuse_different_coordinates(x=x, y=y, weights=weights, sigma=sigma)
    y, axes = series_along(y, axis)
    with axes.naming_series():
        table = read_columns(
            x, y, weights, sigma, spec.nan_policy, by=by, series=by is None, is_part=True
        )
    model, threads = spec.model(len(table.x)), thread_count(spec.threads)
    grouping = group(table, by, threads)
    if not len(table.y) or not len(grouping.labels):
        raise no_rows(model)
    check_group_count(model, len(grouping.labels))
    if not (spec.chooses_degree or spec.robust):
        model = spec.restrained(model, table.predictors)
    with axes.naming_series():
        solution, unsolved = _solve_all(model, grouping, threads)
    rounded, origins = table.rounded_variables(), table.predictors.origins
    refuse_coarse_groups(solution.bounds, solution.stats[:, ROWS], rounded, origins)

    if spec.chooses_degree or spec.robust:
        model, solution, failures = _fit_in_batches(grouping, spec, solution.stats[:, ROWS])
    else:
        failures = _refine_in_batches(grouping, model, solution, unsolved, threads)
    schema = schema_of(table, is_grouped=True, by=label_names(by))
    estimates = Estimates(model, solution, schema, spec.robust, spec.chooses_degree)
    if spec.errors != "equal":
        estimates = _with_errors(grouping, estimates, spec, failures)
    return Fits(estimates, axes.labels(grouping.labels), failures, axes.axis)


def _solve_all(model: Model, grouping: Grouping, threads: int) -> tuple[Solution, Ints]:
    """Every group's solution by the fast path, and the places of any that it leaves unsolved."""
    solution = blank_solutions(model, len(grouping.labels))
    shared: list[tuple[slice, Solution]] = []  # series on one x, and the first of them

    def solve_some(groups: slice, rows: RowChunk, sums: Gram) -> Ints:
        some = part_of(solution, groups)
        shares_x = len(rows.x) != model.predictors * len(rows.y) and not model.restraints
        if shares_x:  # the series have one basis and covariance, so these are stored only once
            shape = min(LANES, len(sums.gram)), model.size, model.size
            some = some._replace(orthonormal=np.zeros((*shape, 2)), cov_factor=np.zeros(shape))
            shared.append((groups, part_of(some, slice(1))))
            status = solve(model, sums, some, are_many=True, shares_x=True)[1]
        else:
            status = solve_sums(model, sums, some, are_many=True)[1]
        if status == SOLVED:
            return np.zeros(0, np.int64)
        if NEARLY_EXACT in some.stats[:, STATUS]:
            residuals.settle(some, residuals.measure(model, some, rows))
        return np.asarray(groups.start + np.flatnonzero(some.stats[:, STATUS] != SOLVED))

    parts = grouping.map(model, solve_some, threads, repeats_x=bool(model.restraints))
    unsolved = np.concatenate(parts)
    if len(shared) == len(parts) and not len(unsolved):
        first = shared[0][1]
        return solution._replace(
            orthonormal=np.broadcast_to(first.orthonormal, solution.orthonormal.shape),
            cov_factor=np.broadcast_to(first.cov_factor, solution.cov_factor.shape),
        ), unsolved
    for groups, first in shared:
        solution.orthonormal[groups] = first.orthonormal
        solution.cov_factor[groups] = first.cov_factor
    return solution, unsolved


def _refine_in_batches(
    grouping: Grouping, model: Model, solution: Solution, unsolved: Ints, threads: int
) -> dict[int, Failure]:
    """Finish the groups that the fast path left unsolved, and return why any failed."""
    failures: dict[int, Failure] = {}
    if not len(unsolved):
        return failures

    def work(places: Ints, data: GroupedData) -> None:
        own = part_of(solution, places)
        errors = refine(model, data, own)
        put_part(solution, places, own)
        failures.update({int(places[i]): Failure.of(error) for i, error in errors.items()})

    rows = solution.stats[unsolved, ROWS]
    refusals = in_batches(grouping, unsolved, rows, model, model, work, threads)
    failures = dict(sorted((failures | refusals).items()))
    mark_failed(solution, list(failures))
    return failures


def _fit_in_batches(
    grouping: Grouping, spec: FitSpec, rows: Floats
) -> tuple[Model, Solution, dict[int, Failure]]:
    """Fit robustly or choose degrees, and gather the fits under a model with all their terms."""
    predictors, count = len(grouping.table.x), len(grouping.labels)
    model = largest = spec.model(predictors)
    if spec.chooses_degree:
        largest = highest_model(grouping.table.predictors, spec)
    else:
        model = spec.restrained(model, grouping.table.predictors)
    found: list[SomeFits] = []

    def work(places: Ints, data: GroupedData) -> None:
        found.extend([each._replace(places=places[each.places]) for each in fit_groups(data, spec)])

    threads = thread_count(spec.threads)
    failures = in_batches(grouping, np.arange(count), rows, model, largest, work, threads)
    if spec.chooses_degree and found:
        model = up_to(largest, max(each.model.degree for each in found))
        check_group_count(model, count)
    solution = blank_solutions(model, count)
    for places, own_model, own in found:
        copy_shared_terms(own_model, own, model, solution, places)
    solution.stats[list(failures), ROWS] = rows[list(failures)]
    mark_failed(solution, list(failures))
    return model, solution, dict(sorted(failures.items()))


def _with_errors(
    grouping: Grouping, estimates: Estimates, spec: FitSpec, failures: dict[int, Failure]
) -> Estimates:
    """Measure the errors of the groups that have a fit. Any that are refused join `failures`."""
    measurement, model, rows = Measurement(estimates, spec), estimates.model, estimates.n
    places, threads = np.delete(np.arange(len(rows)), list(failures)), thread_count(spec.threads)
    refusals = in_batches(grouping, places, rows[places], model, model, measurement.add, threads)
    if refusals:  # what series share is read-only
        estimates.solution = Solution(*(each.copy() for each in estimates.solution))
        mark_failed(estimates.solution, list(refusals))
        failures |= refusals
    return measurement.result()


def mark_failed(solution: Solution, places: list[int]) -> None:
    """Fill these groups' results with NaN, except their counts of rows."""
    if places:
        rows = solution.stats[places, ROWS]
        for array in solution:
            array[places] = np.nan
        solution.stats[places, ROWS] = rows
