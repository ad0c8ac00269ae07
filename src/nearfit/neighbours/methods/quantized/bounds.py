"""The lower bounds of the quantised L2 scan.

Let a point x and a query q be taken from a cluster's centre, and be rounded to x̃ = x − e and
q̃ = q − f. Distance grows with the score ‖x‖²/2 − q·x (for inner products, −q·x). The bytes give a
rough score, and the sizes of e and f say how much less the true one can be. A point is measured
exactly only if that least score is within the query's threshold. docs/internals/search-methods.md
derives the bounds and their rounding margins.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import (
    LANES,
    Lanes,
    convert,
    highest,
    lane_numbers,
    load,
    maximum,
    multiply_add,
    select,
    splat,
    sqrt,
    store,
    unsigned,
    widen,
)
from nearfit.neighbours.methods.quantized.encode import (
    ERROR,
    FLOAT32_MARGIN,
    HALF_SQUARE,
    LENGTH,
    STEP,
    make_offsets,
    quantise,
    take_offsets,
)
from nearfit.neighbours.methods.quantized.int8_dot import EXCESS, PANEL, QUERY_LEVELS, WIDTH
from nearfit.neighbours.metrics.formulas import euclidean, inner_product

_FACTORS = 4
_STEP, _BY_ERROR, _BY_LENGTH, _THRESHOLD = range(_FACTORS)
"""For a probe: the value of one level, what a point's error and length may each take from its
rough score, and the highest score that is of use."""

_SIZES = 4
_SQUARE, _LENGTH, _ERROR, _OVERLAP = range(_SIZES)
"""For a probe: what `quantise` says of it."""

_FLOAT32_UNDERFLOW = 1e-30  # what a score may lose, in the clusters' units
_FLOAT64_UNDERFLOW = 1e-310  # what an inner product may lose, in the points' units
_SHORTEST_QUERY = 1e-150  # keeps the scale of a query of zeros finite

_euclidean = euclidean(False)


class Clusters(NamedTuple):
    """The quantised points as kernels take them. `encode` describes the arrays."""

    centres: Floats
    radii: Floats
    starts: Ints
    rows: Array
    panels: Array
    measures: Array
    stops: Ints  # by cluster: the end of its panels, or of those that make a share
    lengths: Floats  # by cluster: at least that of its centre
    origin: Floats  # zeros
    dim: int  # of the points before embedding
    scale: float  # from the embedded points' units to the clusters'
    margin: float  # relative: covers the rounding of the embedding and of exact distances
    is_embedded: bool


class QueryBlock(NamedTuple):
    """The queries under way, by their slot in the collector, and those that probe one cluster."""

    widened: Floats  # by slot: a float32 query as float64
    scales: Floats  # by slot: the factor by which the query is scaled before rounding
    margins: Floats  # by slot: the rounding margin that does not shrink with the distance
    to_centres: Floats  # by slot and cluster: the distance to its centre, or the negated product
    nearest_cluster: Ints  # by slot
    slots: Ints  # by probe
    probe_scales: Floats  # by probe
    reaches: Floats  # by probe: its limit in the clusters' units
    words: Array  # by word and probe: four of the query's bytes
    biases: Array  # by probe: cancels what the points' offset adds to its sums
    sizes: Floats  # by _SQUARE and so on, and probe
    factors: Array  # by _STEP and so on, and probe
    offsets: Floats  # scratch space for `quantise`


def make_block(slots: int, clusters: int, dim: int) -> QueryBlock:
    # An odd number of vectors keeps the words of one probe in different sets of the cache.
    probes = (-(-slots // LANES) | 1) * LANES
    return QueryBlock(
        widened=np.empty((slots, dim)),
        scales=np.empty(slots),
        margins=np.empty(slots),
        to_centres=np.empty((slots, clusters)),
        nearest_cluster=np.empty(slots, np.int64),
        slots=np.empty(probes, np.int64),
        probe_scales=np.zeros(probes),
        reaches=np.zeros(probes),
        words=np.empty((-(-dim // 4), probes), np.int32),
        biases=np.empty(probes, np.int32),
        sizes=np.empty((_SIZES, probes)),
        factors=np.empty((_FACTORS, probes), np.float32),
        offsets=make_offsets(dim),
    )


@inline
def add_probe(block: QueryBlock, probe: int, slot: int, far: float) -> None:
    block.slots[probe], block.reaches[probe] = slot, far
    block.probe_scales[probe] = block.scales[slot]


@inline
def rough_scores(measures: Array, lane: int, block: QueryBlock, probe: int, sums: Lanes) -> Lanes:
    """Those of WIDTH points of a panel, from the products of their bytes with a probe's."""
    products = convert(sums, np.float32) * load(measures, (STEP, lane), WIDTH)
    step = block.factors[_STEP, unsigned(probe)]
    return multiply_add(products, -step, load(measures, (HALF_SQUARE, lane), WIDTH))


@inline
def may_matter(measures: Array, lane: int, block: QueryBlock, probe: int, scores: Lanes) -> Lanes:
    """Which of those rough scores may truly be within the threshold. A NaN rules nothing out."""
    factors, own = block.factors, unsigned(probe)
    scores = multiply_add(load(measures, (LENGTH, lane), WIDTH), -factors[_BY_LENGTH, own], scores)
    scores = multiply_add(load(measures, (ERROR, lane), WIDTH), -factors[_BY_ERROR, own], scores)
    return ~(scores > factors[_THRESHOLD, own])


@inline
def largest_measures(clusters: Clusters, start: int, count: int) -> tuple[float, float]:
    """The largest error and length among `count` points from `start`, which are whole panels."""
    errors = lengths = splat(np.float32(0), PANEL)
    for panel in range(start // PANEL, (start + count) // PANEL):
        errors = maximum(errors, load(clusters.measures, (panel, ERROR, 0), PANEL))
        lengths = maximum(lengths, load(clusters.measures, (panel, LENGTH, 0), PANEL))
    return widen(highest(errors)), widen(highest(lengths))


@inline
def rules_out_all(block: QueryBlock, probe: int, least: float, largest: tuple[float, float]) -> Any:
    """Whether no point can matter whose rough score is `least` or more, given those measures."""
    factors, own = block.factors, unsigned(probe)
    slack = largest[0] * factors[_BY_ERROR, own] + largest[1] * factors[_BY_LENGTH, own]
    return least - slack > factors[_THRESHOLD, own]


@inline
def _between(u: Floats, v: Floats) -> float:
    return _euclidean(u, v, u.size, (2.0, u, 1.0))  # the constants are unused


@cache
def cluster_bounds(
    radius: Callable[[float, int, Any], float], is_product: bool
) -> tuple[Callable[..., Any], ...]:
    """The compiled functions that tell which clusters a query must probe."""

    @inline
    def locate(clusters: Clusters, block: QueryBlock, slot: int, query: Floats) -> None:
        """Fill in what `block` holds by slot, for an embedded query."""
        to_centres, nearest = block.to_centres[slot], 0
        length = _between(clusters.origin, query) if is_product or clusters.is_embedded else 0.0
        # Scaling a query keeps the order of its inner products, so it is given the length 1.
        block.scales[slot] = 1.0 / (length + _SHORTEST_QUERY) if is_product else clusters.scale
        block.margins[slot], to_centres[0] = clusters.margin * length, 0.0
        for cluster in range(to_centres.size if is_product or to_centres.size > 1 else 0):
            centre = clusters.centres[cluster]
            to_centres[cluster] = (
                inner_product(query, centre, query.size, ())
                if is_product
                else _between(query, centre)
            )
            nearest = cluster if to_centres[cluster] < to_centres[nearest] else nearest
        block.nearest_cluster[slot] = nearest

    @inline
    def reach(
        clusters: Clusters, block: QueryBlock, slot: int, cluster: int, limit: float, constants: Any
    ) -> Any:
        """`limit` in the clusters' units: as a radius, or for inner products as a score."""
        scale = block.scales[slot]
        if is_product:
            score = (limit - block.to_centres[slot, cluster] + _FLOAT64_UNDERFLOW) * scale
            return (score + clusters.margin * clusters.lengths[cluster]) * clusters.scale
        exact = radius(limit, clusters.dim, constants)
        return (exact * (1 + 2 * clusters.margin) + block.margins[slot]) * scale

    @inline
    def is_beyond(
        clusters: Clusters, block: QueryBlock, slot: int, cluster: int, far: float
    ) -> Any:
        """Whether all of a cluster's ball is out of the reach `far`."""
        extent = clusters.radii[cluster] + sqrt(_FLOAT32_UNDERFLOW)
        away = 0.0 if is_product else block.to_centres[slot, cluster] * clusters.scale
        return away * (1 - clusters.margin) - extent > far

    return locate, reach, is_beyond


@cache
def probe_bounds(is_product: bool) -> tuple[Callable[..., None], ...]:
    """The compiled functions that prepare a cluster's probes for `may_matter`."""

    @inline
    def set_reach(clusters: Clusters, block: QueryBlock, first: int) -> None:
        """Make the factors of eight probes rule out what is beyond their reach."""
        sizes, factors = block.sizes, block.factors
        square, error = load(sizes, (_SQUARE, first)), load(sizes, (_ERROR, first))
        far, length = load(block.reaches, first), load(sizes, (_LENGTH, first))
        by_error, by_length, score = length, error, far
        if not is_product:  # the squared distance is 2 × score + ‖q‖²
            score = (far * far - square * (1 - 2 * clusters.margin)) * 0.5
            # For a point close to the query, f·x̃ is nearly f·q, which is known.
            is_close = far < length * 0.5
            known = load(sizes, (_OVERLAP, first)) + error * far + FLOAT32_MARGIN * square
            score += select(is_close, known, 0.0)
            by_error, by_length = select(is_close, far + error, far), select(is_close, 0.0, error)
        score = score + FLOAT32_MARGIN * abs(score) + _FLOAT32_UNDERFLOW
        score = select(square < np.inf, score, np.inf)  # a query too long to round takes all
        by_length = by_length + 2 * FLOAT32_MARGIN * length
        store(factors, (_THRESHOLD, first), convert(score, np.float32))
        store(factors, (_BY_ERROR, first), convert(by_error * (1 + FLOAT32_MARGIN), np.float32))
        store(factors, (_BY_LENGTH, first), convert(by_length, np.float32))

    @inline
    def round_probes(
        clusters: Clusters, cluster: int, block: QueryBlock, probes: int, queries: Floats
    ) -> None:
        """Quantise the embedded queries that probe `cluster`."""
        centre, sizes = clusters.origin if is_product else clusters.centres[cluster], block.sizes
        for first in range(0, probes, LANES):
            slots = select(lane_numbers() + first < probes, load(block.slots, first), 0)
            scales = load(block.probe_scales, first) if is_product else splat(clusters.scale)
            largest = take_offsets(queries, slots, slots, centre, scales, block.offsets)
            rounded = quantise(block.offsets, largest, QUERY_LEVELS, 0, block.words, first)
            store(sizes, (_SQUARE, first), rounded.squares)
            store(sizes, (_LENGTH, first), sqrt(rounded.squares))
            store(sizes, (_ERROR, first), rounded.errors)
            store(sizes, (_OVERLAP, first), rounded.overlaps)
            store(block.biases, first, rounded.byte_sums * -EXCESS)
            store(block.factors, (_STEP, first), convert(rounded.steps, np.float32))
            set_reach(clusters, block, first)

    return set_reach, round_probes
