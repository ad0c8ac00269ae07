"""The local fits at the points that a user asks for, in the order and shape given."""

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, Name, in_row
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.local.layout import ESTIMATE


def evaluate(
    fit: SpanFit, points: Floats, shape: tuple[int, ...], *results: int, term: int = 0
) -> list[Floats]:
    """Some results at `points`, each in `shape`; scalars if that is (). NaN at a missing point."""
    problem = fit.problem
    if np.isfinite(points).all() and len(points):
        problem.check_distances(points, fit.model)
        targets = problem.design.arrange(points)
        out = fit.smoother.fit(targets.points, max(results), term)
        found = (targets.restore(targets.expand(out[i]), problem.threads) for i in results)
        return [values.reshape(shape)[()] for values in found]
    out = np.full((len(results), len(points)), np.nan)
    known = complete_points(points, problem.samples.predictors.names)
    if known.any():
        out[:, known] = evaluate(fit, points[known], (int(known.sum()),), *results, term=term)
    return [values.reshape(shape)[()] for values in out]


def derivatives(fit: SpanFit, points: Floats, shape: tuple[int, ...], order: int) -> Floats:
    """The local polynomials' derivatives; with several predictors, along a last axis for each."""
    problem = fit.problem
    order = problem.spec.check_order(order, problem.predictors)
    if order == 0:
        return problem.as_y(evaluate(fit, points, shape, ESTIMATE)[0])
    if problem.predictors == 1:
        return problem.as_derivatives(evaluate(fit, points, shape, ESTIMATE, term=order)[0], order)
    terms = range(1, problem.predictors + 1)
    slopes = [evaluate(fit, points, shape, ESTIMATE, term=term)[0] for term in terms]
    return problem.in_y_units(np.stack(slopes, axis=-1))


def complete_points(points: Floats, names: tuple[str, ...] | None) -> Array:
    """Which points have no missing value. An infinite one is refused."""
    for row, axis in np.argwhere(np.isinf(points))[:1].tolist():
        place = in_row([row, axis] if points.shape[1] > 1 else [row], names)
        raise InputError(Name("x"), f" has {points[row, axis]}", place, "; it must be finite")
    return np.asarray(~np.isnan(points).any(axis=1))
