"""The arrays and settings that all methods of local fitting share."""

import math
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.smoothing.local.kernels import Kernel

# Rows are held as one array of shape (fields, rows), in which the other predictors follow X.
# A row's RATIO is its weight times the variance of its y: 1 if the weight is just 1/variance.
WEIGHT, VALUE, RATIO, X = range(4)

# Results have shape (results, targets). The leverage of a row at the target is its weight times
# the INFLUENCE there; where no such row has weight, the influence means nothing.
ESTIMATE, INFLUENCE, VARIANCE = range(3)

# If asked, a fast path appends a *recipe* for the target's row of L: 1/radius, the target's offset
# from the origin in radii, and the polynomial whose product with K·w is that row.
RECIPE = VARIANCE + 1

EMPTY = -1.0
"""The influence reported for a window in which no row has any weight."""

# Along one predictor, windows have shape (3, targets). Each holds the rows from x = LOW to HIGH.
LOW, HIGH, RADIUS = range(3)

ROUNDING_MARGIN = 2.0**-47
"""Among several predictors, squared distances that differ by a smaller share may be tied."""

ONES = np.empty(0)
"""Stands for weights or ratios that are all 1."""


def put_results(out: Floats, places: Ints, results: Floats) -> None:
    """`out[:, places] = results`, which NumPy does several times more slowly."""
    for row, values in zip(out, results, strict=False):
        row[places] = values


class LocalModel(NamedTuple):
    """The polynomial that is fitted at each target, and the rows and weights that it gets."""

    neighbours: int  # with a radius, all the rows
    widening: float  # the radius over the distance to the farthest neighbour: 1 for spans up to 1
    degree: int
    kernel: Kernel
    radius: float = 0.0  # if not 0, it is this for all targets
    is_past: bool = False  # whether only the rows up to the target are seen
    rounding: float = 0.0  # the share of |x| by which rounding may have moved a distance, for dates


class LocalJob(NamedTuple):
    """What to compute: the results up to `last`, for the derivative that goes with a `term`.

    Term 0 is the value. With one predictor term k is the k-th derivative, and with several it is
    the slope along the k-th.
    """

    model: LocalModel
    term: int
    last: int
    threads: int

    @property
    def with_variance(self) -> bool:
        return self.last >= VARIANCE

    def result_count(self, predictors: int) -> int:
        """The rows that a fast path needs for its results. It may always report `EMPTY`."""
        if self.last < RECIPE:
            return max(self.last, INFLUENCE) + 1
        return RECIPE + 1 + predictors + math.comb(predictors + self.model.degree, predictors)
