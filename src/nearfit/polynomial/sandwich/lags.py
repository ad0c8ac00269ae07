"""Choosing Newey and West's lags, and allowing for what their estimate then misses.

With windows of S rows the variance comes out too small by two shares: memory / S, for the
correlation that Bartlett's weights discount, and terms · S / n, for the part of the noise that the
fit has absorbed. The windows are those that make the sum least.
"""

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, minimum, multiply_add, splat, total
from nearfit.core.simd.items import item, set_item
from nearfit.polynomial.basis.blocks import load_some

_MEASURED = 6  # lags, from which the rest are extrapolated
_SLOPE_KURTOSIS = 1.8  # of the weights that evenly spaced rows have in a slope
_QUANTILE_RISE = 1.21  # Student's 97.5% point is about the normal's times 1 + this / df


@np.errstate(all="ignore")
def choose_lags(residuals: Floats, starts: Ints, terms: Floats) -> tuple[Ints, Floats]:
    """For weighted residuals in order of x: each group's lags, and the df of its intervals."""
    rows, sums = np.diff(starts), np.zeros((len(terms), _MEASURED + 1))
    _sum_lagged(residuals, starts, sums)
    memory = _memory(np.nan_to_num(sums[:, 1:] / sums[:, :1]), rows, terms)
    width = np.clip(np.rint(np.sqrt(np.abs(memory) * rows / terms)), 1, np.maximum(rows // 2, 1))
    missed = np.maximum(memory, 0) / width + terms * (width - 1) / rows
    # For a mean, the estimate varies like a χ² of about 1.5·n / S degrees of freedom. A slope
    # rests on fewer rows, and still fewer degrees of freedom make up for what is missed.
    spread = _SLOPE_KURTOSIS * (2 * width + 1 / width) / (3 * rows)
    df = 1 / (spread + missed / (2 * _QUANTILE_RISE))
    return width.astype(np.int64) - 1, np.clip(df, 1, np.maximum(rows - terms, 1))


def _memory(correlations: Floats, rows: Ints, terms: Floats) -> Floats:
    """Σ |k|·ρₖ / Σ ρₖ over all lags k, if from the first on they decay at one rate.

    That suits slow noise under fast, as in temperatures, which ρ₁ alone would understate.
    """
    earlier = np.abs(correlations[:, :-1].sum(axis=1)) + 1 / np.sqrt(rows)
    rates = np.array([correlations[:, 0], correlations[:, 1:].sum(axis=1) / earlier])
    rates += (terms * (1 + rates) + 2 * rates) / rows  # residuals are less correlated than noise
    rates = np.clip(rates, -0.9, 1 - 1 / rows)
    first: Floats = rates[0]
    decay = np.where(first > 0, rates.max(axis=0), first)
    return np.asarray(2 * first / (1 - decay) / (1 - decay + 2 * first))


@kernel
def _sum_lagged(values: Floats, starts: Ints, sums: Floats) -> None:
    for group in range(len(sums)):
        stop = item(starts, group + 1)
        for first in range(item(starts, group), stop, 2048):
            for lag in range(sums.shape[1]):
                last, products = minimum(first + 2048, stop - lag), splat(0.0)
                for i in range(first, last, LANES):
                    later = load_some(values, i + lag, last - i, 0.0)
                    products = multiply_add(load_some(values, i, last - i, 0.0), later, products)
                set_item(sums, group, lag, item(sums, group, lag) + total(products))
