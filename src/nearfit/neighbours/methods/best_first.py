"""Picking about the k least of some scores, so that a scan can offer those points first.

Taken in any order, n points change the best k about k ln(n / k) times. Taken best first, they set
the limit at once. Only the order depends on this module, and never an answer.
"""

from typing import Any

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    bits,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    popcount,
    select,
    splat,
    store,
)
from nearfit.neighbours.collector.result_set import Collector

GROUP = 16
"""Scores come in whole groups of this many, padded with infinity or NaN."""

_FEW = 6  # up to so many, one vector of piles is enough
_MOST_HALVINGS = 16


def offer_cost(k: int) -> float:
    """Roughly the nanoseconds that it takes to pick one of the k nearest and to keep it."""
    return 16 + min(k, 200) / 8


@inline
def first_wanted(collector: Collector) -> int:
    """How many points should set a query's limit: k, and its own row if that is left out."""
    return collector.output.k + (collector.constraints.own_rows.size > 0)


@inline
def cutoff(scores: Array, size: int, wanted: int, minima: Array) -> Any:
    """A value that the least of `scores[:size]` is within, and as a rule a few over `wanted`.

    The scores are dealt into several times as many piles as are wanted, so that the best seldom
    share one. The value is then found by rank or bisection among the piles' `minima`.
    """
    piles = GROUP if wanted <= _FEW else minimum(size, (4 * wanted + GROUP - 1) // GROUP * GROUP)
    lows = minimum(load(scores, 0, GROUP), np.inf)
    highs = minimum(lows, -np.inf)
    for pile in range(0, piles, GROUP):
        least, at = minimum(load(scores, pile, GROUP), np.inf), pile + piles
        while at < size:
            least, at = minimum(load(scores, at, GROUP), least), at + piles
        store(minima, pile, least)
        lows, highs = minimum(lows, least), select(least < np.inf, maximum(highs, least), highs)
    if wanted == 1:
        return float(lowest(lows))
    if wanted <= _FEW:
        ranks = splat(np.int32(0), GROUP)
        for pile in range(GROUP):
            ranks = select(minima[pile] < lows, ranks + 1, ranks)
        return float(highest(select(ranks < wanted, highs, -np.inf)))
    low, high = float(lowest(lows)), float(highest(highs))
    for _ in range(_MOST_HALVINGS):
        middle, within = 0.5 * low + 0.5 * high, 0
        for pile in range(0, piles, GROUP):
            within += popcount(bits(load(minima, pile, GROUP) <= middle))
        low, high = select(within < wanted, middle, low), select(within < wanted, high, middle)
        if (within >= wanted) & (within <= wanted + wanted // 8):
            break
    return high
