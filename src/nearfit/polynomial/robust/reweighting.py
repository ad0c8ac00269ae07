"""Bisquare reweighting, and the standard errors of its result."""

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.stats.bisquare import bisquare_weights, have_collapsed
from nearfit.polynomial.basis.model import Model, model_of
from nearfit.polynomial.basis.recurrence import WEIGHT, Y
from nearfit.polynomial.basis.rows import root_weights
from nearfit.polynomial.robust.rows import RobustRows, iterate
from nearfit.polynomial.robust.start import start
from nearfit.polynomial.solver.least_squares import least_squares
from nearfit.polynomial.solver.solution import (
    DF,
    INFLATION,
    OUTLIERS,
    RMS,
    ROOT_WEIGHT,
    ROWS,
    Solution,
    put_part,
)

_MOST_ROUNDS = 100
_SETTLED = 1e-7  # the largest change in a weight at which reweighting stops


def fit_robustly(rows: RobustRows, model: Model, weights: Floats) -> tuple[Solution, Floats]:
    """The solution and its robustness weights. `weights` are the start where no better is found.

    Reweighting ends when the weights settle, or when the rows that keep some would not suffice.
    """
    # Restraints may hold the curve away from a good row, so the start is found without them.
    kept, solution, is_found = start(rows, model_of(model.terms))
    weights = np.where(rows.runs.spread(is_found), kept, weights)
    if model.restraints:
        is_found[:] = False
    if not is_found.all():
        others, index = rows.some(~is_found)
        put_part(solution, ~is_found, least_squares(model, others.data(weights[index])))
    has_spare_rows = rows.runs.sizes > model.free
    iterate(rows, model, solution, weights, has_spare_rows, _reweigh, _MOST_ROUNDS)
    _restate(rows, model, solution, weights)
    return solution, weights


def _reweigh(
    rows: RobustRows, model: Model, solution: Solution, old: Floats
) -> tuple[Floats, Array]:
    runs = rows.runs
    new = bisquare_weights(rows.residuals(model, solution), rows.y, runs)
    # The first few rows of one group usually show that it has not settled, which spares a pass.
    if len(runs) == 1 and np.abs(new[:64] - old[:64]).max() > _SETTLED:
        goes_on = np.ones(1, bool)
    else:
        changes = new - old
        goes_on = runs.max(np.abs(changes, out=changes)) > _SETTLED
    # At least half the rows keep some weight.
    if runs.sizes.min() <= 2 * model.free:
        goes_on &= runs.count(new > 0) > model.free
    return new, goes_on


def _restate(rows: RobustRows, model: Model, solution: Solution, weights: Floats) -> None:
    """Replace the statistics of the last weighted fit, which understate the noise, by Huber's.

    With ψ(r) = weight · r, the noise is the root mean square of ψ over the mean of ψ′. With few
    rows the standard errors need Huber's correction, and one more, found by simulation, for a scale
    that is the median of residuals which the fit has itself made small.
    """
    stats, kept, roots = solution.stats.T, weights > 0, np.sqrt(weights)
    runs, sizes = rows.runs, rows.runs.sizes
    terms = stats[ROWS] - stats[DF] if model.ridge else model.free
    stats[DF] += sizes - stats[ROWS]
    residuals = rows.residuals(model, solution)
    slopes = roots * (5 * roots - 4)  # ψ′ = (1 − u²)(1 − 5u²)
    mean_slope = runs.mean(slopes)
    variance = runs.mean(np.square(slopes - runs.spread(mean_slope)))
    mean_slope = np.maximum(mean_slope, 0.1)
    huber = 1 + terms / sizes * variance / mean_slope**2
    crowding, rows_left = np.minimum(3 * terms / sizes, 1.0), np.maximum(sizes - terms, 1)
    stats[INFLATION] = huber * (1 + (1 + crowding**3) * (1 + terms / 2) / rows_left) - 1
    mean_weight = runs.mean(weights)
    mean_prior = runs.mean(rows.weighted(rows.weighted(weights))) / mean_weight
    stats[OUTLIERS] = sizes - runs.count(kept)
    low, high = solution.bounds[:, Y].T
    may_be_exact = (stats[OUTLIERS] > 0) & (stats[RMS] <= 1e-6 * high - 1e-6 * low)
    if may_be_exact.any():
        stats[RMS, may_be_exact & have_collapsed(residuals, rows.y, runs)] = 0.0
    unit = np.where(stats[RMS] > 0, stats[RMS], np.inf)  # the fit's own, lest a square overflow
    influence = np.where(kept, residuals, 0.0) / runs.spread(unit) * weights
    stats[RMS] *= np.sqrt(runs.mean(np.square(influence)) / mean_prior) / mean_slope
    stats[ROWS], stats[ROOT_WEIGHT] = sizes, stats[ROOT_WEIGHT] / np.sqrt(mean_weight)
    solution.bounds[:, WEIGHT] = 1.0
    if rows.roots is not None:
        prior = root_weights(rows.held.rows)
        solution.bounds[:, WEIGHT] = np.transpose([runs.min(prior), runs.max(prior)])
