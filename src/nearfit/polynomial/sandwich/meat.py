"""The covariance of y's projections on the orthonormal polynomials, from the residuals.

In those polynomials the sandwich's bread is the identity, so no x is too far from 0. A row's score
is its polynomials times its residual, and the meat is a sum of products of scores.
"""

from functools import reduce

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints, offsets_of
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, minimum, splat
from nearfit.core.simd.items import entry, item, set_entry, set_item
from nearfit.core.stats.runs import Runs
from nearfit.core.threads import run_chunks
from nearfit.polynomial.basis.blocks import load_some
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.rows import RowChunk, between
from nearfit.polynomial.solver.influence import influence_of
from nearfit.polynomial.solver.solution import Solution

_SCORES_AT_ONCE = 1 << 16  # so that they stay in the cache


def add_up(parts: list[Floats]) -> Floats:
    """The sum of arrays of pairs."""
    return reduce(_add, parts)


def _add(a: Floats, b: Floats) -> Floats:
    total = a + b
    from_b = total[..., 0] - a[..., 0]
    total[..., 1] += (a[..., 0] - (total[..., 0] - from_b)) + (b[..., 0] - from_b)
    return total


@np.errstate(all="ignore")
def hc3(model: Model, solution: Solution, rows: RowChunk) -> Floats:
    """The meat from leave-one-out residuals, r / (1 − h). It is NaN if some leverage h is 1."""
    least = np.minimum(2.0**-76 * solution.condition, 2.0**-30)  # a smaller 1 − h may be rounding

    def of_some(some: RowChunk) -> Floats:
        scores, residuals, one_minus_h = influence_of(model, solution, some)
        one_minus_h[one_minus_h <= Runs(some.starts).spread(least)] = np.nan
        residuals /= one_minus_h
        scores *= residuals
        return _products(scores, some.starts)

    count, step = len(rows.y), _step(model)
    if len(rows.starts) > 2 or count <= step:
        return of_some(rows)
    return add_up([of_some(between(rows, i, min(i + step, count))) for i in range(0, count, step)])


def newey_west(
    model: Model, solution: Solution, rows: RowChunk, lags: Ints, threads: int
) -> Floats:
    """The meat for rows in order of x, given the number of lags for each group.

    Two rows j apart share lags + 1 − j of the windows of lags + 1 rows, which is Bartlett's weight.
    So the products of the windows' sums give the answer, at a cost that does not grow with lags.
    """
    if len(lags) > 1:
        return _products(*_window_sums(model, solution, rows, lags))
    count, lag = len(rows.y), int(lags[0])

    def of_windows(start: int, stop: int) -> Floats:
        """The share of the windows that end at these rows, or beyond the last row."""
        first = max(start - lag, 0)
        sums = _window_sums(model, solution, between(rows, first, stop), lags)[0]
        return _products(sums, np.array((start, stop + lag * (stop == count))) - first)

    step = max(_step(model), min(4 * lag, max(lag, count // 2 + 1)))
    return add_up(run_chunks(of_windows, count, step, threads))


def _step(model: Model) -> int:
    return max(_SCORES_AT_ONCE // model.size, 1024)


def _window_sums(
    model: Model, solution: Solution, rows: RowChunk, lags: Ints
) -> tuple[Floats, Ints]:
    """The sum of the scores in every window that holds a row, and where each group's sums start."""
    design, residuals, _ = influence_of(model, solution, rows)
    starts = offsets_of(np.diff(rows.starts) + lags)
    sums = np.empty((model.size, starts[-1]))
    _slide(design, residuals, rows.starts, lags, sums, starts)
    return sums, starts


@kernel
def _slide(
    design: Floats, residuals: Floats, starts: Ints, lags: Ints, sums: Floats, sum_starts: Ints
) -> None:
    for group in range(len(lags)):
        first, count = item(starts, group), item(starts, group + 1) - item(starts, group)
        width, target = item(lags, group) + 1, item(sum_starts, group)
        share = 1 / np.sqrt(width)
        for term in range(len(design)):
            for i in range(first, first + count):
                set_item(design, term, i, item(design, term, i) * (item(residuals, i) * share))
            total = 0.0
            for i in range(count + width - 1):
                enters = item(design, term, first + i) if i < count else 0.0
                total += enters - (item(design, term, first + i - width) if i >= width else 0.0)
                set_item(sums, term, target + i, total)


def _products(lines: Floats, starts: Ints) -> Floats:
    """Each group's sums of the products of two lines, as pairs in a lower triangle.

    One large residual would leave nothing of the others in sums of single floats.
    """
    out = np.zeros((len(starts) - 1, len(lines), len(lines), 2))
    _sum_products(lines, starts, out)
    return out


@kernel
def _sum_products(lines: Floats, starts: Ints, out: Floats) -> None:
    for group in range(len(out)):
        stop = item(starts, group + 1)
        for first in range(item(starts, group), stop, 2048):
            last = minimum(first + 2048, stop)
            for j in range(len(lines)):
                for k in range(j + 1):
                    high, low = splat(0.0), splat(0.0)
                    for i in range(first, last, LANES):
                        a = load_some(lines[j], i, last - i, 0.0)
                        product, error = dd.two_product(a, load_some(lines[k], i, last - i, 0.0))
                        high, lost = dd.two_sum(high, product)
                        low += lost + error
                    total, rest = entry(out, group, j, k)
                    for lane in range(LANES):
                        total, part = dd.two_sum(total, high[lane])
                        rest += part + low[lane]
                    set_entry(out, group, j, k, dd.two_sum(total, rest))
