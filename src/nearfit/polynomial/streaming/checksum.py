"""Telling whether rows that are read again are those that were summed before."""

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import HIGH, LOW, NODE, SCALE, WEIGHT
from nearfit.polynomial.solver.gram import COUNT, Gram

_TOLERANCE = 2.0**-30  # of a variable's range, or of the total weight
_ROUNDING = 2.0**-48  # of its largest value


class Checksum:
    """The weighted totals of the predictors, of y and of 1, over all the groups of some sums.

    Each is counted in units that its rounding cannot reach. So the same rows always agree, however
    they are split into chunks or ordered.
    """

    def __init__(self, model: Model, sums: Gram) -> None:
        used = sums.counts[:, COUNT] > 0
        low = sums.bounds[used, :WEIGHT, LOW].min(axis=0, initial=np.finfo(float).max)
        high = sums.bounds[used, :WEIGHT, HIGH].max(axis=0, initial=np.finfo(float).min)
        self._centres = low / 2 + high / 2
        rounding = _ROUNDING * np.maximum(abs(low), abs(high)) + np.finfo(float).tiny
        self._units = _TOLERANCE * (high / 2 - low / 2) + rounding
        self._gain = sums.basis[used, WEIGHT, 0, SCALE].min(initial=np.inf)
        self._expected = self.totals(model, sums)

    @np.errstate(all="ignore")
    def totals(self, model: Model, sums: Gram) -> Floats:
        """The totals of other sums, in these units; NaN for a predictor that `model` lacks."""
        used = sums.counts[:, COUNT] > 0
        first_column, steps = sums.gram[used, :, 0, 0], sums.basis[used, :, 0]
        linear = np.flatnonzero(model.exponents.sum(axis=1) == 1)
        means = np.full((len(steps), model.predictors + 1), np.nan)
        means[:, model.exponents[linear].argmax(axis=1)] = first_column[:, linear]
        means[:, -1] = first_column[:, -1]
        means = means / first_column[:, :1] / steps[:, :WEIGHT, SCALE]
        means += steps[:, :WEIGHT, NODE] - self._centres
        weights = first_column[:, 0] * (self._gain / steps[:, WEIGHT, SCALE]) ** 2
        return np.append(weights @ (means / self._units), weights.sum() / _TOLERANCE)

    def differs_from(self, totals: Floats) -> bool:
        weight = self._expected[-1] * _TOLERANCE
        return bool((abs(totals - self._expected) > weight).any())
