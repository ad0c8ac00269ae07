"""The rule by which `degree="auto"` picks each group's degree from the scores."""

from functools import cache, partial

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.stats.runs import Runs
from nearfit.polynomial.basis.rows import RowChunk, concatenate, subset, take
from nearfit.polynomial.selection.leave_one_out import (
    CAPPED_FOURTH,
    CAPPED_SQUARE,
    LOO_SQUARE,
    MEAN_SQUARE,
    STEP_FOURTH,
    STEP_SQUARE,
)
from nearfit.polynomial.selection.nested import NestedFits

_RUN = 1024  # the rows, neighbours in x, on which serial correlation is measured
_ERRORS_A_DEGREE = 0.65  # d more degrees must gain √d times so many standard errors
_CLEAR_FACTOR = 3.0  # a fall in the error that needs no test
_LEAST_PENALTY = 6.0  # for a term: BIC's ln n is too lenient on short, correlated series
_MOST_KURTOSIS = 5.5  # that of normal noise is 3


@np.errstate(all="ignore")  # a NaN wins no comparison
def best_degrees(fits: NestedFits, table: Floats) -> Ints:
    """The degrees to fit, given the scores of each group and each degree from 0."""
    degrees = _unless_only_far_rows_gain(fits, table, _simplest_good(fits, table))
    if fits.model.predictors == 1:
        is_open = (degrees > max(1, fits.lowest_degree)) & ~_is_surely_white(fits, table, degrees)
        if is_open.any():
            some = fits.some(is_open, terms=degrees.max() + 1)
            degrees[is_open] = _allowing_for_correlation(some, table[is_open], degrees[is_open])
    return degrees


def _at(table: Floats, degrees: Ints) -> Floats:
    """Each group's entry for its own degree, with the groups along the last axis."""
    return (table[:, degrees[0]] if len(table) == 1 else table[np.arange(len(table)), degrees]).T


def _least_between(values: Floats, first: int, last: Ints) -> Ints:
    """For each group, the degree from `first` to its own `last` that has the least value."""
    is_beyond = np.arange(first, values.shape[1]) > last[:, None]
    return np.asarray(first + np.where(is_beyond, np.inf, values[:, first:]).argmin(axis=1))


def _simplest_good(fits: NestedFits, table: Floats) -> Ints:
    """The lowest degree within one standard error of the least capped leave-one-out error.

    With many rows, degrees differ far more reliably than their errors are known, so the margin
    narrows. One standard error is √(2/n) of the mean square, and times √(128/n) it is 16/n: what a
    term with t = 4 gains. The margin is never below the rounding of y.
    """
    errors = table[..., CAPPED_SQUARE]
    least, variance = _error_and_variance(fits, _at(table, errors.argmin(axis=1)))
    margin = np.sqrt(variance * np.minimum(1.0, 128 / fits.rows)) + (fits.y_size * 2.0**-53) ** 2
    degrees = (errors <= (least + margin)[:, None]).argmax(axis=1)
    return np.where(least < np.inf, degrees, fits.lowest_degree)


def _error_and_variance(fits: NestedFits, scores: Floats) -> tuple[Floats, Floats]:
    """One degree's capped leave-one-out error, and the square of its standard error."""
    error = scores[CAPPED_SQUARE]
    return error, np.fmax(0.0, scores[CAPPED_FOURTH] - error * error / fits.rows)


def _unless_only_far_rows_gain(fits: NestedFits, table: Floats, degrees: Ints) -> Ints:
    """Each degree, or a lower one that predicts better without the cap and is not clearly worse.

    Where far rows are noisier than the rest, the cap rewards a curve for swinging through them.
    Such a gain is modest, and uncertain because a few rows make it.
    """
    lower = _least_between(table[..., LOO_SQUARE], fits.lowest_degree, degrees)
    error, variance = _error_and_variance(fits, _at(table, lower))
    capped = _at(table, degrees)[CAPPED_SQUARE]
    is_sure = error - capped > _ERRORS_A_DEGREE * np.sqrt((degrees - lower) * variance)
    return np.where(is_sure | (error > _CLEAR_FACTOR * capped), degrees, lower)


def _is_surely_white(fits: NestedFits, table: Floats, degrees: Ints) -> Array:
    """Whether the scores alone rule out correlated noise, which spares a pass.

    There may be no noise to measure. Or, in a long series, the terms beyond the degree may gain
    only what they would from white noise: correlation would make them all gain much more.
    """
    own, last = _at(table, degrees)[MEAN_SQUARE], _at(table, fits.degrees - 1)[MEAN_SQUARE]
    unused = fits.degrees - 1 - degrees
    is_long = (fits.rows > _RUN) & (unused >= 4)
    return np.asarray((own < 1e-24) | is_long & ((own - last) * fits.rows <= 3 * unused * last))


def _allowing_for_correlation(fits: NestedFits, table: Floats, degrees: Ints) -> Ints:
    """Each degree, unless a lower one with AR(1) noise has a better BIC.

    Leaving one row out does not guard against noise that its neighbours share. But a peak or a step
    that a low degree misses looks correlated too, so what is left must also look normal.
    """
    run = fits.serial_scores(_in_order(_first_run(fits)), degrees + 1)
    n, length = fits.rows[:, None], np.minimum(fits.rows, _RUN)
    mean_squares = table[:, : run.shape[1], MEAN_SQUARE]
    # The run's noise may not be as large as the rest's.
    gain = _at(mean_squares, degrees) / _at(run, degrees)[MEAN_SQUARE] * length / (length - 1)
    durbin_watson = gain[:, None] * run[..., STEP_SQUARE] / mean_squares
    unexplained = 1 - np.clip(1 - durbin_watson / 2, 0, 1 - 1 / n) ** 2  # 1 − ρ²
    penalty = np.maximum(_LEAST_PENALTY, np.log(n))
    white = n * np.log(mean_squares) + penalty * np.arange(run.shape[1])
    correlated = white + (n - 1) * np.log(unexplained) + penalty
    # A trend is never put down to noise.
    lower = _least_between(correlated, max(1, fits.lowest_degree), degrees)
    errors, steps = _at(table, lower), _at(run, lower)
    kurtosis = np.maximum(
        fits.rows * errors[CAPPED_FOURTH] / errors[CAPPED_SQUARE] ** 2,
        (length - 1) * steps[STEP_FOURTH] / steps[STEP_SQUARE] ** 2,
    )
    is_noise = (_at(correlated, lower) < _at(white, degrees)) & (kurtosis < _MOST_KURTOSIS)
    return np.where(is_noise, lower, degrees)


def _first_run(fits: NestedFits) -> RowChunk:
    """Each group's rows of lowest x."""
    if fits.rows.max() <= _RUN:
        return fits.data.reduce(fits.model, _lowest, concatenate)
    low, high = fits.solution.bounds[:, 0].T
    # Unless x is sparse at its low end, a glance at that end finds them, with next to no sorting.
    for limits in (low + (high - low) * (2 * _RUN / fits.rows), high):
        run = fits.data.reduce(fits.model, partial(_run_below, limits), _joined_runs)
        if (np.diff(run.starts) == np.minimum(_RUN, fits.rows)).all():
            break
    return run


def _run_below(limits: Floats, rows: RowChunk) -> RowChunk:
    return _lowest(subset(rows, rows.x <= Runs(rows.starts).spread(limits)))


def _joined_runs(parts: list[RowChunk]) -> RowChunk:
    return _lowest(concatenate(parts))


def _lowest(rows: RowChunk) -> RowChunk:
    """Each group's rows of lowest x, and of those that tie for the last places, the first."""
    runs = Runs(rows.starts)
    if runs.sizes.max() <= _RUN:
        return rows
    last = runs.spread(runs.ranked(rows.x, np.minimum(runs.sizes, _RUN) - 1))
    is_below, is_tied = rows.x < last, rows.x == last
    ties = is_tied.cumsum()
    allowed = _RUN - runs.count(is_below) + (ties - is_tied)[runs.firsts]
    return subset(rows, is_below | is_tied & (ties <= runs.spread(allowed)))


@cache
def _draws() -> Floats:
    return np.random.default_rng(0).random(_RUN)


def _in_order(rows: RowChunk) -> RowChunk:
    """Each group's rows sorted by x. Ties are shuffled, and alike whatever order they came in."""
    runs = Runs(rows.starts)
    order = runs.order(rows.x)
    x = rows.x[order]
    if ((x[1:] == x[:-1]) & (runs.positions[1:] > 0)).any():
        order = runs.order(*(key for key in rows[:3] if len(key)))
        order = order[runs.order(x, _draws()[runs.positions])]
    return take(rows, order, rows.starts)
