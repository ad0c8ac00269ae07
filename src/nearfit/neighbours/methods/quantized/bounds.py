"""The lower bounds of the quantised L2 scan.

Let a point x and a query q be taken from a cluster's centre, and be rounded to x̃ and q̃. Distance
grows with the score ‖x‖²/2 − q·x (for inner products, −q·x). The bytes give a rough score, and the
sizes of the two rounding errors say how much less the true one can be. A point is measured exactly
only if that least score is within the query's threshold. docs/internals/search-methods.md derives
the bounds and their rounding margins.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, convert, load, multiply_add, select, sqrt
from nearfit.neighbours.methods.quantized.encode import (
    ERROR,
    FLOAT32_MARGIN,
    HALF_SQUARE,
    LENGTH,
    STEP,
    padded,
    quantise,
)
from nearfit.neighbours.methods.quantized.int8_dot import EXCESS, QUERIES, QUERY_LEVELS, WIDTH
from nearfit.neighbours.metrics.formulas import euclidean, inner_product

_FACTORS = 4
_STEP, _BY_ERROR, _BY_LENGTH, _THRESHOLD = range(_FACTORS)
"""For a probe: the value of one level, what a point's error and length may each take from its
rough score, and the highest score that is of use."""

_SIZES = 3
_SQUARE, _ERROR, _OVERLAP = range(_SIZES)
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
    stops: Ints  # by cluster: the end of its panels, or of those that make a sample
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
    codes: Array  # by probe: the query's bytes
    words: Array  # the same memory as `codes`
    biases: Array  # by probe: cancels what the points' offset adds to its sums
    sizes: Floats  # by probe
    factors: Array  # by probe
    offsets: Floats  # scratch space for `quantise`


def make_block(slots: int, clusters: int, dim: int) -> QueryBlock:
    probes = slots + QUERIES  # `multiply` reads past the last
    codes = np.zeros((probes, padded(dim)), np.int8)
    return QueryBlock(
        widened=np.empty((slots, dim)),
        scales=np.empty(slots),
        margins=np.empty(slots),
        to_centres=np.empty((slots, clusters)),
        nearest_cluster=np.empty(slots, np.int64),
        slots=np.empty(slots, np.int64),
        codes=codes,
        words=codes.view(np.int32),
        biases=np.zeros(probes, np.int32),
        sizes=np.empty((slots, _SIZES)),
        factors=np.empty((slots, _FACTORS), np.float32),
        offsets=aligned_zeros((padded(dim),), np.float64),
    )


@inline
def rough_scores(measures: Array, lane: int, factors: Array, sums: Lanes) -> Lanes:
    """Those of WIDTH points of a panel, from the products of their bytes with a probe's."""
    products = convert(sums, np.float32) * load(measures, (STEP, lane), WIDTH)
    return multiply_add(products, -factors[_STEP], load(measures, (HALF_SQUARE, lane), WIDTH))


@inline
def may_matter(measures: Array, lane: int, factors: Array, scores: Lanes) -> Lanes:
    """Which of those rough scores may truly be within the threshold. A NaN rules nothing out."""
    scores = multiply_add(load(measures, (LENGTH, lane), WIDTH), -factors[_BY_LENGTH], scores)
    scores = multiply_add(load(measures, (ERROR, lane), WIDTH), -factors[_BY_ERROR], scores)
    return ~(scores > factors[_THRESHOLD])


@inline
def rules_out(factors: Array) -> Any:
    """Whether a probe has a limit yet."""
    return factors[_THRESHOLD] < np.inf


@inline
def _between(u: Floats, v: Floats) -> float:
    return _euclidean(u, v, u.size, (2.0, u, 1.0))  # the constants are unused


@cache
def scoring(radius: Callable[[float, int, Any], float], is_product: bool) -> tuple[Any, ...]:
    """The compiled functions that relate scores to the distances of one metric."""

    @inline
    def locate(clusters: Clusters, block: QueryBlock, slot: int, query: Floats) -> None:
        """Fill in what `block` holds by slot, for an embedded query."""
        to_centres, nearest = block.to_centres[slot], 0
        length = _between(clusters.origin, query) if is_product or clusters.is_embedded else 0.0
        # The order of products is the same at any length of the query.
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

    @inline
    def add_probe(
        clusters: Clusters, block: QueryBlock, slot: int, cluster: int, probe: int, query: Floats
    ) -> None:
        """Quantise a query as the next `probe` of `cluster`."""
        centre, sizes = clusters.origin if is_product else clusters.centres[cluster], block.sizes
        step, square, error, overlap, code_sum = quantise(
            query, centre, block.scales[slot], QUERY_LEVELS, block.offsets, block.codes[probe]
        )
        sizes[probe, _SQUARE], sizes[probe, _ERROR], sizes[probe, _OVERLAP] = square, error, overlap
        block.slots[probe], block.biases[probe] = slot, -EXCESS * code_sum
        block.factors[probe, _STEP] = step

    @inline
    def set_reach(clusters: Clusters, block: QueryBlock, probe: int, far: float) -> None:
        """Make a probe's factors rule out what is beyond `far`."""
        sizes, factors = block.sizes[probe], block.factors[probe]
        square, error, length = sizes[_SQUARE], sizes[_ERROR], sqrt(sizes[_SQUARE])
        by_error, by_length, score = length, error, far
        if not is_product:  # the squared distance is 2 × score + ‖q‖²
            score = (far * far - square * (1 - 2 * clusters.margin)) / 2
            # Where a point must be close to the query, it meets the query's error as that does.
            is_close = far < length / 2
            known = sizes[_OVERLAP] + error * far + FLOAT32_MARGIN * square
            score += select(is_close, known, 0.0)
            by_error, by_length = select(is_close, far + error, far), select(is_close, 0.0, error)
        score = score + FLOAT32_MARGIN * abs(score) + _FLOAT32_UNDERFLOW
        factors[_THRESHOLD] = select(square < np.inf, score, np.inf)
        factors[_BY_ERROR] = by_error * (1 + FLOAT32_MARGIN)
        factors[_BY_LENGTH] = by_length + 2 * FLOAT32_MARGIN * length

    return locate, reach, is_beyond, add_probe, set_reach
