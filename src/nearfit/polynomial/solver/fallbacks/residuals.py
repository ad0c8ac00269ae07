"""A second pass over the rows, for residuals that are too small for the sums to show."""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, lowest, minimum, select, splat, total
from nearfit.core.simd.items import item, set_entry
from nearfit.polynomial.basis.blocks import load_some
from nearfit.polynomial.basis.evaluation import residuals_of
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import Y
from nearfit.polynomial.basis.rows import ABSENT, RowChunk, floats_of, root_weights
from nearfit.polynomial.solver.solution import (
    ILL_CONDITIONED,
    NEARLY_EXACT,
    RESOLUTION,
    RMS,
    ROOT_WEIGHT,
    SOLVED,
    STATUS,
    Solution,
)

_SQUARES, _LEAST_Y = range(2)


def blank_measures(groups: int) -> Floats:
    measures = np.zeros((groups, 2))
    measures[:, _LEAST_Y] = np.inf
    return measures


def measure(model: Model, solution: Solution, rows: RowChunk) -> Floats:
    """For each group, these rows' share of its scaled mean square, and their least |y| above 0."""
    measures = blank_measures(len(solution.stats))
    if len(rows.y):
        with np.errstate(all="ignore"):  # groups without a fit are measured too, and ignored
            residuals = residuals_of(model, solution.basis, solution.series, rows)
            scales = np.array([solution.y_scale, solution.stats[:, ROOT_WEIGHT]])
            roots = floats_of(root_weights(rows)) if len(rows.weights) else ABSENT
            _measure(residuals, rows.y, roots, rows.starts, scales, measures)
    return measures


@kernel
def _measure(
    residuals: Floats, y: Floats, roots: Floats, starts: Ints, scales: Floats, measures: Floats
) -> None:
    for group in range(len(measures)):
        first, last = item(starts, group), item(starts, group + 1)
        y_scale, share = item(scales, 0, group), 1 / item(scales, 1, group)
        shift = select(len(roots) == len(y), 0, first)  # series share their weights
        squares, lost, least = splat(0.0), splat(0.0), splat(np.inf)
        for i in range(first, last, LANES):
            scaled = load_some(residuals, i, last - i, 0.0) * y_scale
            if len(roots):
                scaled *= load_some(roots, i - shift, last - i, 0.0) * share
            else:
                scaled *= share
            squares, error = dd.two_sum(squares, scaled * scaled)
            lost += error
            size = abs(load_some(y, i, last - i, 0.0))
            least = minimum(select(size > 0.0, size, np.inf), least)
        squares += select(squares < np.inf, lost, 0.0)
        set_entry(measures, group, (total(squares), lowest(least)))


def join_measures(parts: list[Floats]) -> Floats:
    both = np.stack(parts)
    return np.column_stack([both[..., _SQUARES].sum(axis=0), both[..., _LEAST_Y].min(axis=0)])


def settle(solution: Solution, measures: Floats) -> None:
    """Give the nearly exact groups their measured residuals, or mark them as needing more."""
    stats, (low, high) = solution.stats.T, solution.bounds[:, Y].T
    is_pending, largest = stats[STATUS] == NEARLY_EXACT, np.maximum(-low, high)
    with np.errstate(all="ignore"):  # for the groups that are not pending
        rms = np.sqrt(measures[:, _SQUARES]) / solution.y_scale
    # The fit is good to 2⁻⁹⁷ of the largest y times an amplification of up to 2¹³, so a residual
    # below 2⁻⁸⁴ of it is none. One that small may still matter beside a far smaller y.
    is_unclear = (rms < largest * 2.0**-62) & (measures[:, _LEAST_Y] < largest * 2.0**-45)
    np.copyto(stats[RMS], np.where(rms < largest * 2.0**-84, 0.0, rms), where=is_pending)
    np.copyto(stats[RESOLUTION], 0.0, where=is_pending)
    np.copyto(stats[STATUS], np.where(is_unclear, ILL_CONDITIONED, SOLVED), where=is_pending)
