"""Choosing which points the probes of the quantised L2 scan measure, and in what order.

A query has no limit at first. So the rough scores of its first few thousand points, its opening,
are kept, and those points are taken in rounds, best first. Later ones are taken as they come.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_empty
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import bits, load, minimum, popcount, store, trailing_zeros, unsigned
from nearfit.neighbours.methods.best_first import GROUP, cutoff
from nearfit.neighbours.methods.quantized.bounds import (
    Clusters,
    QueryBlock,
    may_matter,
    rough_scores,
    rules_out,
)
from nearfit.neighbours.methods.quantized.int8_dot import PANEL, QUERIES, WIDTH, multiply

_ROUND = 1024  # once so many are listed, further probes wait for the next round
_ANY_SCORE = float(np.finfo(np.float32).max)  # padding scores infinity


class Shortlist(NamedTuple):
    """The pairs of a probe and a point that are to be measured next, and the probes' openings."""

    probes: Array
    positions: Array
    distances: Floats
    scores: Array  # by probe and position in the opening
    wanted: Ints  # by probe: how many its rounds will have taken after the next; 0 once done
    taken: Array  # by probe: the score up to which its rounds have taken points, or NaN
    minima: Array  # scratch space for `cutoff`
    masks: Ints  # scratch space: a bit for each point of an opening
    sums: Array  # scratch space for `multiply`


def make_shortlist(probes: int, opening: int) -> Shortlist:
    size = max(probes * WIDTH, _ROUND + opening) + 1
    # The spare group keeps the probes' scores in different sets of the cache.
    scores = aligned_empty((probes, opening + GROUP), np.float32)
    pairs = np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size)
    rounds = (
        np.empty(probes, np.int64),
        np.empty(probes, np.float32),
        aligned_empty((opening,), np.float32),
    )
    scratch = np.empty(opening // WIDTH, np.int64), aligned_empty((QUERIES, WIDTH), np.int32)
    return Shortlist(*pairs, scores, *rounds, *scratch)


@inline
def _add(shortlist: Shortlist, size: int, probe: int, start: int, chosen: int) -> int:
    """List the points from `start` whose bits are set. Up to one takes no unpredictable branch."""
    while True:
        shortlist.probes[unsigned(size)] = probe
        shortlist.positions[unsigned(size)] = start + trailing_zeros(chosen)
        size, chosen = size + (chosen != 0), chosen & (chosen - 1)
        if not chosen:
            return size


@inline
def score(
    clusters: Clusters, block: QueryBlock, probes: int, start: int, place: int, shortlist: Shortlist
) -> int:
    """Score WIDTH points from position `start`, and return how many pairs that lists.

    If they have a `place` in the opening, their scores are only kept.
    """
    panel, lane, size = unsigned(start // PANEL), start & (PANEL - 1), 0
    codes, measures, sums = clusters.panels[panel], clusters.measures[panel], shortlist.sums
    for probe in range(probes):
        if probe % QUERIES == 0:
            multiply(codes, lane, block.words, block.biases, probe, sums)
        factors = block.factors[probe]
        scores = rough_scores(measures, lane, factors, load(sums, (probe % QUERIES, 0), WIDTH))
        if place >= 0:
            store(shortlist.scores, (probe, place), scores)
            continue
        close = bits(may_matter(measures, lane, factors, scores))
        if close:
            size = _add(shortlist, size, probe, start, close & bits(scores < np.inf))
    return size


@inline
def begin_rounds(shortlist: Shortlist, probes: int, wanted: int) -> None:
    for probe in range(probes):
        shortlist.wanted[probe], shortlist.taken[probe] = wanted, np.nan


@inline
def next_round(
    clusters: Clusters, block: QueryBlock, probes: int, start: int, count: int, shortlist: Shortlist
) -> tuple[int, bool]:
    """List the best that is left of the opening's `count` points from `start`.

    Returns how many pairs that makes, and whether another round must follow.
    """
    size, goes_on, masks = 0, False, shortlist.masks
    for probe in range(probes):
        wanted, taken = shortlist.wanted[probe], shortlist.taken[probe]
        if wanted == 0 or size >= _ROUND:
            goes_on |= wanted > 0
            continue
        scores, factors, left = shortlist.scores[probe], block.factors[probe], count
        is_sifted = taken == taken or rules_out(factors)
        if is_sifted:
            left = 0
            for place in range(0, count, WIDTH):
                at, own = start + place, load(scores, place, WIDTH)
                measures = clusters.measures[unsigned(at // PANEL)]
                mask = bits(may_matter(measures, at & (PANEL - 1), factors, own) & ~(own <= taken))
                masks[unsigned(place // WIDTH)], left = mask, left + popcount(mask)
        is_last = left <= wanted
        highest = _ANY_SCORE if is_last else cutoff(scores, count, wanted, shortlist.minima)
        shortlist.wanted[probe], shortlist.taken[probe] = 0 if is_last else 2 * wanted, highest
        goes_on |= not is_last
        for place in range(0, count if left else 0, WIDTH):
            chosen = bits(load(scores, place, WIDTH) <= minimum(highest, _ANY_SCORE))
            chosen &= masks[unsigned(place // WIDTH)] if is_sifted else -1
            size = _add(shortlist, size, probe, start + place, chosen)
    return size, goes_on
