"""Values of many polynomials of one predictor, at rows that are in no order of their groups.

Each lane of a vector fetches its own group's basis, which costs far less than sorting the rows.
"""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, lane_numbers, maximum, multiply_add, select, splat, total
from nearfit.core.simd.items import entry, item, load_where
from nearfit.core.threads import run_chunks
from nearfit.polynomial.basis.blocks import load_some, store_some
from nearfit.polynomial.basis.recurrence import BACK, NODE, SCALE

_CHUNK = 1 << 16


def evaluate_scattered(
    bases: Floats, series: Floats, groups: Ints, x: Floats, y: Floats, threads: int
) -> tuple[Floats, bool]:
    """Each row's group's polynomial, or y minus it, and whether all are finite. Group -1 is NaN."""
    out, groups = np.empty(len(x)), read_only(groups)

    def fill(start: int, stop: int) -> bool:
        part = slice(start, stop)
        return _scattered(bases, series, groups[part], x[part], y[part], out[part])

    return out, all(run_chunks(fill, len(x), _CHUNK, threads))


@kernel
def _scattered(
    bases: Floats, series: Floats, groups: Ints, x: Floats, y: Floats, out: Floats
) -> bool:
    nan_if_not_finite = splat(0.0)
    for i in range(0, len(x), LANES):
        count = len(x) - i
        given = load_where(groups, i, lane_numbers() < count, 0)
        own, at = maximum(given, 0), select(given < 0, np.nan, load_some(x, i, count, 0.0))
        before, term = (splat(0.0), splat(0.0)), (at * 0.0 + 1.0, splat(0.0))
        value = dd.multiply(entry(series, own, 0, 0), term)
        for level in range(series.shape[2] - 1):
            scale, back = item(bases, own, 0, level, SCALE), item(bases, own, 0, level, BACK)
            high, low = dd.two_sum(at, -item(bases, own, 0, level, NODE))
            high, error = dd.two_product(high, scale)
            factor = high, multiply_add(low, scale, error)
            following = dd.add_product((-back * before[0], -back * before[1]), factor, term)
            before, term = term, following
            value = dd.add_product(value, entry(series, own, 0, level + 1), term)
        (high, low), scale = value, item(bases, own, 1, 0, SCALE)
        if len(y):
            high, low = load_some(y, i, count, 0.0) * scale - high, -low
        nan_if_not_finite += store_some(out, i, count, (high + low) / scale)
    return bool(total(nan_if_not_finite) == 0)
