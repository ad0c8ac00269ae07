"""Tukey's bisquare weights, with which robust fits and smooths shed their outliers."""

import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.stats.runs import Runs

CUTOFF = 6.0
"""A row is shed if its residual is this many times the median one."""

_ROUNDING = 1e-12  # a residual below this share of y's range is only rounding


def _rounding(least: Floats, most: Floats) -> Floats:
    return np.maximum(_ROUNDING * most - _ROUNDING * least, 5e-324)


def residual_scales(sizes: Floats, y: Floats, runs: Runs) -> Floats:
    """Each run's median of the absolute residuals `sizes`, but at least the rounding error of `y`.

    That floor stops exact data from losing rows to rounding error. It is measured on the rows
    that are kept, so that a fill value such as 1e37 cannot hide the smaller outliers.
    """
    typical = runs.median(sizes)
    if typical.min() >= _rounding(y[y.argmin()], y[y.argmax()]):  # which no run's floor exceeds
        return typical
    floor = _rounding(runs.min(y), runs.max(y))
    while (floor > typical).any():
        kept = sizes <= runs.spread(CUTOFF * floor)
        lower = _rounding(runs.min(np.where(kept, y, np.inf)), runs.max(np.where(kept, y, -np.inf)))
        if (lower == floor).all():
            break
        floor = lower
    return np.maximum(floor, typical)


def have_collapsed(residuals: Floats, y: Floats, runs: Runs) -> Array:
    """For each run, whether half its rows but not all are fitted exactly, which hides the noise."""
    sizes = np.abs(residuals)
    scales = residual_scales(sizes, y, runs)
    return np.asarray((runs.max(sizes) / CUTOFF > scales) & (runs.median(sizes) < scales))


def bisquare_weights(residuals: Floats, y: Floats, runs: Runs) -> Floats:
    """(1 − u²)² for u = |residual| / (6 × its run's scale): 1 up to u = 0.001, 0 above 0.999."""
    u = np.abs(residuals)
    with np.errstate(over="ignore"):
        u /= runs.spread(residual_scales(u, y, runs))
        u /= CUTOFF
        is_whole, is_shed = u <= 0.001, u > 0.999
        weights = np.square(np.subtract(1, np.square(u, out=u), out=u), out=u)
    weights[is_whole] = 1.0
    weights[is_shed] = 0.0
    return weights
