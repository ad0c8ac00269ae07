"""Putting each group's rows in order of x."""

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.stats.runs import Runs
from nearfit.polynomial.basis.rows import RowChunk, take


def in_order_of_x(rows: RowChunk) -> RowChunk:
    """By the first predictor. Rows that tie stay in the order given."""
    runs, count = Runs(rows.starts), len(rows.y)
    if _is_sorted(rows.x[:count], runs):
        return rows
    rows = take(rows, _rough_order(rows.x[:count], runs), rows.starts)
    if _is_sorted(x := rows.x[:count], runs):
        return rows
    # Complex numbers sort by group and then x in one go, which is quick as they are nearly sorted.
    keys = runs.repeat(np.arange(len(runs))) + 1j * x
    return take(rows, keys.argsort(kind="stable"), rows.starts)


def _is_sorted(x: Floats, runs: Runs) -> bool:
    falls = x[1:] < x[:-1]
    falls[runs.firsts[1:] - 1] = False
    return not falls.any()


def _rough_order(x: Floats, runs: Runs) -> Ints:
    """Right but for rows that are very close. It is several times faster than a stable argsort.

    One integer holds a row's group, where it lies in that group's range, and its number.
    """
    row_bits = len(x).bit_length()
    x_bits = min(62 - row_bits - len(runs).bit_length(), 52)
    low, high = runs.min(x) / 2, runs.max(x) / 2
    places = x / 2
    places -= runs.spread(low)
    places /= runs.spread(np.where(high > low, high - low, 1.0))
    places *= 2.0**x_bits - 1
    keys = places.astype(np.int64)
    keys <<= row_bits
    keys |= np.arange(len(x))
    if len(runs) > 1:
        keys |= runs.repeat(np.arange(len(runs)) << (x_bits + row_bits))
    keys.sort()
    keys &= (1 << row_bits) - 1
    return keys
