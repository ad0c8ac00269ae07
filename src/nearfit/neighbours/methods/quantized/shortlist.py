"""Choosing which points the probes of the quantised L2 scan measure, and in what order.

A query has no limit at first. So the rough scores of its first few thousand points, its opening,
are kept, and those points are taken in rounds, best first. Later ones are taken as they come.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_empty
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    Lanes,
    bits,
    load,
    lowest,
    minimum,
    popcount,
    select,
    splat,
    store,
    trailing_zeros,
    unsigned,
)
from nearfit.neighbours.methods.best_first import GROUP, cutoff
from nearfit.neighbours.methods.quantized.bounds import (
    Clusters,
    QueryBlock,
    largest_measures,
    may_matter,
    rough_scores,
    rules_out_all,
)
from nearfit.neighbours.methods.quantized.int8_dot import (
    PANEL,
    QUERIES,
    WIDTH,
    multiply,
    multiply_one,
)

_ROUND = 1024  # once so many are listed, further probes wait for the next round
_ANY_SCORE = float(np.finfo(np.float32).max)  # padding scores infinity


class Shortlist(NamedTuple):
    """The pairs of a probe and a point that are to be measured next, and the probes' openings."""

    probes: Array
    positions: Array
    distances: Floats
    scores: Array  # by probe and position in the opening
    wanted: Ints  # by probe: about how many points it will have taken after its next round
    least_left: Array  # by probe: the lowest score that its rounds have not taken
    minima: Array  # scratch space for `cutoff`
    masks: Ints  # scratch space: a bit for each point of an opening


def make_shortlist(probes: int, opening: int) -> Shortlist:
    size = max(probes * WIDTH, _ROUND + opening) + 1
    return Shortlist(
        probes=np.empty(size, np.int32),
        positions=np.empty(size, np.int32),
        distances=np.empty(size),
        # The spare group keeps the probes' scores in different sets of the cache.
        scores=aligned_empty((probes, opening + GROUP), np.float32),
        wanted=np.empty(probes, np.int64),
        least_left=np.empty(probes, np.float32),
        minima=aligned_empty((opening,), np.float32),
        masks=np.empty(opening // WIDTH, np.int64),
    )


@inline
def _add(shortlist: Shortlist, size: int, probe: int, start: int, chosen: int) -> int:
    """List the points from `start` whose bits are set. None or one takes the same branches."""
    while True:
        shortlist.probes[unsigned(size)] = probe
        shortlist.positions[unsigned(size)] = start + trailing_zeros(chosen)
        size, chosen = size + (chosen != 0), chosen & (chosen - 1)
        if not chosen:
            return size


@inline
def _sift(
    measures: Array,
    start: int,
    block: QueryBlock,
    probe: int,
    scores: Lanes,
    shortlist: Shortlist,
    size: int,
) -> int:
    """List those of WIDTH points that may matter to a probe. Returns the new size of the list."""
    close = bits(may_matter(measures, start & (PANEL - 1), block, probe, scores))
    return _add(shortlist, size, probe, start, close & bits(scores < np.inf)) if close else size


@inline
def score(
    clusters: Clusters, block: QueryBlock, probes: int, start: int, place: int, shortlist: Shortlist
) -> int:
    """Score WIDTH points from position `start`, and return how many pairs that lists.

    If they have a `place` in the opening, their scores are only kept.
    """
    panel, lane, size = unsigned(start // PANEL), start & (PANEL - 1), 0
    codes, measures = clusters.panels[panel], clusters.measures[panel]
    whole = probes - probes % QUERIES
    for first in range(0, whole, QUERIES):
        a, b, c, d = multiply(codes, lane, block.words, block.biases, first)
        a = rough_scores(measures, lane, block, first, a)
        b = rough_scores(measures, lane, block, first + 1, b)
        c = rough_scores(measures, lane, block, first + 2, c)
        d = rough_scores(measures, lane, block, first + 3, d)
        if place >= 0:
            store(shortlist.scores, (first, place), a)
            store(shortlist.scores, (first + 1, place), b)
            store(shortlist.scores, (first + 2, place), c)
            store(shortlist.scores, (first + 3, place), d)
            continue
        size = _sift(measures, start, block, first, a, shortlist, size)
        size = _sift(measures, start, block, first + 1, b, shortlist, size)
        size = _sift(measures, start, block, first + 2, c, shortlist, size)
        size = _sift(measures, start, block, first + 3, d, shortlist, size)
    for probe in range(whole, probes):
        sums = multiply_one(codes, lane, block.words, block.biases, probe)
        scores = rough_scores(measures, lane, block, probe, sums)
        if place >= 0:
            store(shortlist.scores, (probe, place), scores)
        else:
            size = _sift(measures, start, block, probe, scores, shortlist, size)
    return size


@inline
def begin_rounds(shortlist: Shortlist, probes: int, wanted: int) -> None:
    for probe in range(probes):
        shortlist.wanted[probe], shortlist.least_left[probe] = wanted, -np.inf


@inline
def _mark_left(
    clusters: Clusters, block: QueryBlock, probe: int, start: int, count: int, shortlist: Shortlist
) -> int:
    """Set the masks to the points of a probe's opening that are left and may matter. Count them."""
    left = 0
    for place in range(0, count, WIDTH):
        at, scores = start + place, load(shortlist.scores, (probe, place), WIDTH)
        measures = clusters.measures[unsigned(at // PANEL)]
        is_left = scores >= shortlist.least_left[probe]
        mask = bits(may_matter(measures, at & (PANEL - 1), block, probe, scores) & is_left)
        shortlist.masks[unsigned(place // WIDTH)], left = mask, left + popcount(mask)
    return left


@inline
def next_round(
    clusters: Clusters, block: QueryBlock, probes: int, start: int, count: int, shortlist: Shortlist
) -> tuple[int, bool]:
    """List the best that is left of the opening's `count` points from `start`.

    Returns how many pairs that makes, and whether another round must follow.
    """
    size, goes_on, coarsest = 0, False, largest_measures(clusters, start, count)
    for probe in range(probes):
        wanted, least = shortlist.wanted[probe], shortlist.least_left[probe]
        if least == np.inf or rules_out_all(block, probe, least, coarsest):
            continue
        if size >= _ROUND:
            return size, True
        is_sifted = least > -np.inf or block.reaches[probe] < np.inf
        left = _mark_left(clusters, block, probe, start, count, shortlist) if is_sifted else count
        scores, up_to = shortlist.scores[probe], _ANY_SCORE
        if left > wanted:
            up_to, goes_on = minimum(cutoff(scores, count, wanted, shortlist.minima), up_to), True
        others = splat(np.float32(np.inf), WIDTH)
        for place in range(0, count if left else 0, WIDTH):
            own = load(scores, place, WIDTH)
            mask = shortlist.masks[unsigned(place // WIDTH)] if is_sifted else -1
            size = _add(shortlist, size, probe, start + place, bits(own <= up_to) & mask)
            others = select(own <= up_to, others, minimum(own, others))
        shortlist.wanted[probe], shortlist.least_left[probe] = 2 * wanted, lowest(others)
    return size, goes_on
