"""Choosing the degree."""

import math
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.checks import whole_number
from nearfit.core.samples import Table, read_table
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis import SCALE
from nearfit.polynomial.comparison import Comparison
from nearfit.polynomial.least_squares import check_row_count, least_squares, sum_source
from nearfit.polynomial.model import Model, Request, full_model
from nearfit.polynomial.newton import newton_basis
from nearfit.polynomial.rows import Rows, Source, root_weights
from nearfit.polynomial.scores import (
    LARGEST,
    LEFT_OUT_FOURTH,
    LEFT_OUT_SQUARE,
    MEAN_SQUARE,
    join_scores,
    score,
)
from nearfit.polynomial.solve import NOISE, RANK, ROOT_WEIGHT, ROWS, Solution, solve
from nearfit.polynomial.sums import Sums

_USUAL_DEGREE = 20
_USUAL_TERMS = 250
_SCORE_TOLERANCE = 2.0**-44


def compare_degrees(
    x: Any,
    y: Any,
    max_degree: int | None = None,
    *,
    test: tuple[Any, Any] | None = None,
    weights: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    nan_policy: str = "raise",
    threads: int | None = None,
) -> Comparison:
    """The training, leave-one-out and test errors, AIC and BIC of each degree up to `max_degree`.

    By default the table ends at 20, or two below the number of distinct x. A `max_degree` that is
    given is cut only to what the rows determine. `test` is a pair (x, y) of rows that were held
    out. The other arguments are those of `fit`.
    """
    table = read_table(x, y, weights, sigma, nan_policy)
    source = Source([table], table.predictors, thread_count(threads))
    if test is not None and not (isinstance(test, tuple | list) and len(test) == 2):
        raise ValueError("test must be a pair (x_test, y_test)")
    held_out = (
        None if test is None else read_table(*test, None, None, nan_policy, like=table.predictors)
    )
    spare = 1 if max_degree is None else 0
    return compare(source, max_degree, intercept, table.sigma is not None, held_out, spare)


def choose_degree(source: Source, request: Request, known_errors: bool) -> tuple[int, Comparison]:
    """The best degree, or with `max_error` the lowest that meets it."""
    _, _, intercept, max_error, max_degree = request
    if max_error is not None and not (isinstance(max_error, Real) and float(max_error) >= 0):
        raise ValueError(f"max_error must be a number of at least 0, not {max_error!r}")
    table = compare(source, max_degree, intercept, known_errors)
    if max_error is None:
        return table.best, table
    for degree in table.degree[table.max_residual <= float(max_error)][:1]:
        return int(degree), table
    best = table.max_residual.argmin()
    raise ValueError(
        f"no degree up to {table.degree[-1]} keeps every residual within {max_error}: the best, "
        f"degree {table.degree[best]}, reaches {table.max_residual[best]:.6g}; raise max_error"
        + (" or max_degree" if table.degree[-1] == (max_degree or _USUAL_DEGREE) else "")
    )


def compare(
    source: Source,
    max_degree: int | None,
    intercept: bool,
    known_errors: bool,
    test: Table | None = None,
    spare: int = 1,
) -> Comparison:
    """Score each degree that leaves `spare` distinct points more than it has terms."""
    predictors, first = len(source.predictors.origins), 0 if intercept else 1
    top = _highest_degree(source, max_degree, intercept, spare)
    model = full_model(predictors, top, intercept)
    sums, solution, degrees = _solve_nested(model, source)
    if degrees <= first:  # this raises the reason, unless only the scores are out of reach
        least_squares(full_model(predictors, first, intercept), source)
        raise ValueError("the rows are too ill-conditioned to compare degrees; give a degree")
    work = partial(score, model, solution, sums.gram[0, 0, 0], degrees)
    scores = source.fold(model, work, join_scores)[first:]

    rows, y_scale = solution.stats[0, ROWS], solution.basis[0, -2, 0, SCALE]
    degree = np.arange(first, degrees)
    parameters = np.array([math.comb(predictors + each, each) - first for each in degree])
    y_size = np.abs(solution.bounds[0, -2]).max() * y_scale
    is_exact = (scores[:, LARGEST] < y_size * 2.0**-84) | (parameters == rows)
    scores[is_exact, MEAN_SQUARE] = scores[is_exact, LARGEST] = 0.0
    rms = np.sqrt(scores[:, MEAN_SQUARE]) / y_scale
    left_out = np.sqrt(scores[:, LEFT_OUT_SQUARE]) / y_scale
    deviance = _deviance(model, source, solution, rms, known_errors)
    deviance[(parameters == rows) & (not known_errors)] = np.nan
    return Comparison(
        degree,
        rms,
        np.where(np.isinf(left_out), np.nan, left_out),
        None if test is None else _test_rms(model, solution, degrees, test, source.threads)[first:],
        scores[:, LARGEST] / y_scale,
        deviance + 2 * parameters,
        deviance + np.log(rows) * parameters,
        _simplest_good_degree(degree, scores, rows, y_size),
    )


def _highest_degree(source: Source, max_degree: int | None, intercept: bool, spare: int) -> int:
    predictors, first = len(source.predictors.origins), 0 if intercept else 1
    if max_degree is None:
        usual = range(2, _USUAL_DEGREE + 1)
        top = max((d for d in usual if math.comb(predictors + d, d) <= _USUAL_TERMS), default=1)
    else:
        top = whole_number(max_degree, "max_degree", first)
    model = full_model(predictors, top, intercept)
    points = _distinct_points(source, model, model.size + spare)
    check_row_count(full_model(predictors, first, intercept), len(points))
    count = len(points) if intercept else points.any(axis=1).sum()
    top = max(
        (d for d in range(top + 1) if math.comb(predictors + d, d) - first + spare <= count),
        default=0,
    )
    return max(top, first)


def _distinct_points(source: Source, model: Model, enough: int) -> Floats:
    """The distinct rows of x; it may stop once it has more than `enough`."""
    found: list[Floats] = []

    def distinct(points: Floats) -> Floats:
        return (
            np.unique(points[:, 0])[:, None] if model.predictors == 1 else np.unique(points, axis=0)
        )

    def work(rows: Rows) -> Floats:
        if found:
            return found[0]
        points = rows.x.reshape(model.predictors, len(rows.y)).T
        some = distinct(points[: 4 * enough])
        some = some if len(some) > enough else distinct(points)
        if len(some) > enough:
            found.append(some[: enough + 1])
        return some[: enough + 1]

    return source.fold(model, work, lambda parts: distinct(np.concatenate(parts))[: enough + 1])


def _solve_nested(model: Model, source: Source) -> tuple[Sums, Solution, int]:
    """The orthonormal polynomials, and the number of degrees for which they can be trusted."""
    sums = sum_source(model, source)
    solution, _ = solve(model, sums)
    degrees = _trusted_degrees(model, solution)
    if degrees > model.degree:
        return sums, solution, degrees
    sums = sum_source(model, source, newton_basis(model, source, sums.basis[0], strict=False))
    solution, _ = solve(model, sums)
    return sums, solution, _trusted_degrees(model, solution)


def _trusted_degrees(model: Model, solution: Solution) -> int:
    with np.errstate(over="ignore"):
        condition = np.cumsum(np.abs(solution.orthonormal[0, :, :, 0]).sum(axis=1) ** 2)
    trusted = min(
        solution.stats[0, RANK], np.sum(condition * solution.stats[0, NOISE] <= _SCORE_TOLERANCE)
    )
    return model.degree + 1 if trusted == model.size else int(model.exponents[int(trusted)].sum())


def _deviance(
    model: Model, source: Source, solution: Solution, rms: Floats, known_errors: bool
) -> Floats:
    """−2 times the logarithm of the likelihood, for normal errors."""
    rows, root_weight = solution.stats[0, [ROWS, ROOT_WEIGHT]]
    least, most = solution.bounds[0, -1]
    log_roots = rows * np.log(least)
    if least != most:
        log_roots = source.fold(
            model, lambda part: float(np.log(root_weights(part)).sum()), math.fsum
        )
    with np.errstate(divide="ignore", over="ignore"):
        estimated = rows * (2 * (np.log(rms) + np.log(root_weight)) - np.log(rows) + 1)
        misfit = np.square(rms * root_weight) if known_errors else estimated
    return np.asarray(misfit + rows * np.log(2 * np.pi) - 2 * log_roots)


def _test_rms(model: Model, solution: Solution, degrees: int, test: Table, threads: int) -> Floats:
    test.check()
    count = test.complete().sum()
    if not count:
        raise ValueError("test has no complete rows")
    plain = solution._replace(basis=solution.basis.copy())
    plain.basis[0, -1] = 1.0
    work = partial(score, model, plain, np.array([count, 0.0]), degrees)
    scores = Source([test], test.predictors, threads).fold(model, work, join_scores)
    return np.asarray(np.sqrt(scores[:, MEAN_SQUARE]) / solution.basis[0, -2, 0, SCALE])


def _simplest_good_degree(degree: Ints, scores: Floats, rows: float, y_size: float) -> int:
    """The lowest degree within one standard error of the least leave-one-out error.

    With many rows, degrees differ far more reliably than their errors are known, so the margin
    narrows to about what a term with t = 4 gains. It is never below the rounding of y.
    """
    errors = scores[:, LEFT_OUT_SQUARE]
    best = errors.argmin()
    if np.isinf(errors[best]):
        return int(degree[0])
    variance = max(scores[best, LEFT_OUT_FOURTH] - errors[best] ** 2 / rows, 0.0)
    margin = math.sqrt(variance * min(1.0, 128 / rows)) + (y_size * 2.0**-53) ** 2
    return int(degree[np.argmax(errors <= errors[best] + margin)])
