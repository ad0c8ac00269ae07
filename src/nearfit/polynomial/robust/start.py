"""A start for reweighting that has no wild row.

Least squares is no start, since a wild row at an end or far out in x draws it through itself.
Instead, the half of the rows that fit best grows by every row that it can predict.
"""

from functools import lru_cache

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.stats.bisquare import residual_scales
from nearfit.polynomial.basis.evaluation import evaluate_each
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import Y
from nearfit.polynomial.robust.rows import RobustRows, iterate
from nearfit.polynomial.robust.trimming import best_halves
from nearfit.polynomial.solver.solution import Solution, blank_solutions, part_of, put_part

_SAMPLE = 200  # the rows among which a start is sought
_MOST_ADMISSIONS = 7
_FALSE_ALARM = 1e-4  # about how often normal noise keeps a row out of the start
_FAR = 10  # rows cannot vouch for another that lies over so many times their range away in x
_MAD_TO_SD = 1.4826


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def start(rows: RobustRows, model: Model) -> tuple[Array, Solution, Array]:
    """A mask of the rows that are not wild, their fit, and a mask of the groups that have one."""
    kept, solution = np.ones(len(rows.y), bool), blank_solutions(model, len(rows.runs))
    has_enough = rows.runs.sizes >= 2 * model.parameters + 2
    is_found = np.zeros(len(has_enough), bool)
    # With few distinct x, a set of rows may not determine a fit. Then a larger one is tried.
    for attempt in (_from_best_half, _from_central):
        if (pending := has_enough & ~is_found).any():
            some, index = rows.some(pending)
            kept[index], own, is_found[pending] = attempt(some, model)
            put_part(solution, pending, own)
    return kept, solution, is_found


def _from_best_half(rows: RobustRows, model: Model) -> tuple[Array, Solution, Array]:
    size = max(_SAMPLE, 4 * model.parameters)
    is_sampled = rows.runs.sizes > size
    if not is_sampled.any():
        return _grown(rows, model, _trimmed(rows, model))
    is_drawn = _sample(rows, size)
    sample, kept = rows.subset(is_drawn), np.zeros(len(rows.y), bool)
    kept[is_drawn], solution, is_found = _grown(sample, model, _trimmed(sample, model))
    if (chosen := is_sampled & is_found).any():
        (some, index), (drawn, drawn_index) = rows.some(chosen), sample.some(chosen)
        own = part_of(solution, chosen)
        limit = _limit(drawn, model, drawn.residuals(model, own), kept[is_drawn][drawn_index])[0]
        kept[index] = _is_predicted(some, model, own, some.residuals(model, own), limit)
        own, is_found[chosen] = some.fit(model, kept[index])
        put_part(solution, chosen, own)
    return kept, solution, is_found


def _from_central(rows: RobustRows, model: Model) -> tuple[Array, Solution, Array]:
    return _grown(rows, model, _central(rows))


@lru_cache(maxsize=8)
def _draws(count: int) -> Floats:
    return np.random.default_rng(0).random(count)


def _sample(rows: RobustRows, size: int) -> Array:
    """A mask of at most about `size` rows of each group, with the ends of each predictor."""
    runs = rows.runs
    is_drawn = runs.repeat(runs.sizes <= size)
    is_drawn[runs.firsts + (_draws(size)[:, None] * runs.sizes).astype(np.int64)] = True
    for column in rows.x:
        is_drawn[runs.argmax(column)] = is_drawn[runs.argmax(-column)] = True
    return is_drawn


def _central(rows: RobustRows) -> Array:
    """The rows that are not far out in any predictor. Uniform x spans two interquartile ranges."""
    sizes = rows.runs.sizes
    ranks = np.array([sizes // 4, sizes - 1 - sizes // 4])
    quartiles = np.array([rows.runs.ranked(column, ranks) for column in rows.x])
    return _is_near(rows, quartiles[:, 0], quartiles[:, 1], 2 * _FAR)


def _is_near(rows: RobustRows, low: Floats, high: Floats, widths: float) -> Array:
    """Which rows lie within so many widths of each predictor's bounds, if those have a width."""
    margin, spread = np.where(high > low, widths * (high - low), np.inf), rows.runs.spread
    return np.asarray(
        ((rows.x >= spread(low - margin)) & (rows.x <= spread(high + margin))).all(axis=0)
    )


def _trimmed(rows: RobustRows, model: Model) -> Array:
    """The best half of the central rows."""
    kept, runs = _central(rows), rows.runs
    # Only the orthonormal polynomials are wanted, and they do not depend on y.
    solution, is_fitted = rows.with_y(np.zeros(len(kept))).fit(model, kept)
    centred = rows.y / 2 - runs.spread(runs.median(rows.y / 2) * model.chosen[0])
    if (used := kept & runs.spread(is_fitted)).any():
        orthonormal = solution.orthonormal[:, model.chosen]
        design = rows.weighted(evaluate_each(model, solution.basis, orthonormal, rows.held.rows))
        design, y = design.compress(used, axis=1), rows.weighted(centred)[used]
        sizes = runs.count(used)[is_fitted]
        kept[used] = best_halves(design, y, sizes, rows.held.threads)
    return kept


def _grown(rows: RobustRows, model: Model, kept: Array) -> tuple[Array, Solution, Array]:
    solution, is_fitted = rows.fit(model, kept)
    is_stuck = iterate(rows, model, solution, kept, is_fitted, _admit_or_expel, _MOST_ADMISSIONS)
    return kept, solution, is_fitted & ~is_stuck


def _limit(rows: RobustRows, model: Model, residuals: Floats, kept: Array) -> tuple[Array, ...]:
    """The limit for `_is_predicted`, and the length and degrees of freedom of the kept residuals.

    Like the test that expels, it is of Student's t, whose tail is about (1 + t²/df)^(−df/2).
    """
    runs, sizes = rows.runs, np.abs(residuals)
    df, own = runs.count(kept) - float(model.parameters), np.where(kept, sizes, 0.0)
    unit = np.maximum(runs.max(own), 5e-324)  # so that no square overflows
    length = unit * np.sqrt(runs.sum(np.square(own / runs.spread(unit))))
    # The rows were kept for their small residuals, so they understate the noise.
    noise = _MAD_TO_SD * residual_scales(sizes, rows.y, runs) * np.sqrt(df)
    factor = np.sqrt(_FALSE_ALARM ** (-2 / np.maximum(df, 1)) - 1)
    return np.maximum(length, noise) * factor, length, df


def _admit_or_expel(
    rows: RobustRows, model: Model, solution: Solution, kept: Array
) -> tuple[Array, Array]:
    """Admit the rows that those `kept` predict, or else expel one that the others do not."""
    runs, residuals = rows.runs, rows.residuals(model, solution)
    limit, length, df = _limit(rows, model, residuals, kept)
    grown = kept | _is_predicted(rows, model, solution, residuals, limit)
    has_grown = runs.count(grown) > df + model.parameters
    expels = ~has_grown & (df > 1) & (length > 0)
    if expels.any():
        one_minus_h = np.maximum(1 - rows.leverages(model, solution), 1e-12)
        shares = np.square(residuals / runs.spread(length)) / one_minus_h  # of the sum of squares
        shares[~kept] = 0.0
        worst = runs.argmax(shares)
        expels &= shares[worst] > 1 - _FALSE_ALARM ** (2 / (df - 1))
        grown[worst[expels]] = False
    return grown, has_grown | expels


def _is_predicted(
    rows: RobustRows, model: Model, solution: Solution, residuals: Floats, limit: Floats
) -> Array:
    """Which rows lie within `limit` of a fit, allowing for its own error there.

    Far out in x that error is so large that any y would pass. So rows there never pass, unless
    there are many of them.
    """
    runs, sizes = rows.runs, np.abs(residuals)
    is_predicted = sizes <= runs.spread(limit)
    if (is_doubted := ~is_predicted & (sizes < np.inf)).any():
        doubted = rows.subset(is_doubted)
        wider = doubted.runs.spread(limit) * np.sqrt(1 + doubted.leverages(model, solution))
        is_predicted[is_doubted] = sizes[is_doubted] <= wider
    low, high = solution.bounds[:, :Y].T
    is_near = _is_near(rows, low, high, _FAR)
    are_many_far = runs.sizes - runs.count(is_near) > 1 + runs.sizes // 20
    return np.asarray(is_predicted & (is_near | runs.spread(are_many_far)))
