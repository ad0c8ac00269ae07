"""Tests and the parts of intervals, for one fit or many. Results have a first axis over groups."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError, Name
from nearfit.core.stats.intervals import for_new_rows, noise_of_new_rows, t_quantiles
from nearfit.polynomial.basis.recurrence import WEIGHT
from nearfit.polynomial.results.estimates import Estimates

Spread = Callable[[Floats], Any]
"""Given a value for each group, it returns the value of each point's group."""


@np.errstate(all="ignore")
def tvalues(estimates: Estimates) -> Floats:
    ratios = estimates.solution.coef[:, estimates.model.shown] / estimates.stderr
    return np.where(estimates.is_fixed, np.nan, ratios)


def pvalues(estimates: Estimates) -> Floats:
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(estimates.error_df[:, None], -np.abs(tvalues(estimates))))


def quantiles(estimates: Estimates, level: float) -> Floats:
    """The half-width of an interval in standard errors; NaN where no freedom is left."""
    return t_quantiles(level, estimates.error_df)


def new_noise(
    estimates: Estimates,
    level: float,
    weights: Any,
    sigma: Any,
    shape: tuple[int, ...],
    spread: Spread,
) -> Floats:
    """The noise of new observations at points of this shape, to be multiplied by `quantiles`."""
    noise = _standard_deviation(estimates, weights, sigma, shape, spread)
    if estimates.lags is None:
        return noise
    # Chosen lags leave the curve's error few degrees of freedom, but the noise has them all.
    return np.asarray(
        noise * spread(t_quantiles(level, estimates.df) / quantiles(estimates, level))
    )


def _standard_deviation(
    estimates: Estimates, weights: Any, sigma: Any, shape: tuple[int, ...], spread: Spread
) -> Floats:
    least, most = estimates.solution.bounds[:, WEIGHT].T  # of √weight, or of 1 / sigma
    own = None if (least < most).any() else 1.0  # stands for the fitted rows' weight or sigma
    if sigma is None and not estimates.schema.known_errors:
        relative = noise_of_new_rows(1.0, weights, own, shape)
        noise = spread(estimates.residual_sd / (least if weights is None else 1.0))
        return np.asarray(relative * np.where(relative == np.inf, 1.0, noise))
    if weights is not None:
        advice = "give ", Name("sigma"), " for the new points, not ", Name("weights")
        raise InputError("where errors are known, ", *advice, argument="weights")
    given = for_new_rows(sigma, "sigma", own, shape)
    return np.asarray(given * spread(estimates.sigma_scale / (least if sigma is None else 1.0)))
