"""Scalar quantisation with re-ranking: the method for many dimensions, under the euclidean norm.

A block of queries meets each panel of rounded points while that is in the cache. The few points
that their bounds do not rule out are measured exactly. A query that searches a cluster is one of
that cluster's probes.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import bound, inline, kernel
from nearfit.core.simd import LANES, as_index, minimum, unsigned
from nearfit.neighbours.collector.result_set import Collector, begin, offer, worst
from nearfit.neighbours.methods.base import SAMPLED, Cost, SearchMethod, finish_all
from nearfit.neighbours.methods.best_first import first_wanted, offer_cost
from nearfit.neighbours.methods.duplicates.rows import rows_to_hold
from nearfit.neighbours.methods.quantized.bounds import (
    Clusters,
    QueryBlock,
    add_probe,
    cluster_bounds,
    make_block,
    probe_bounds,
)
from nearfit.neighbours.methods.quantized.encode import encode, most_clusters
from nearfit.neighbours.methods.quantized.int8_dot import PANEL, PRODUCT_COST, WIDTH
from nearfit.neighbours.methods.quantized.shortlist import (
    Shortlist,
    begin_rounds,
    make_shortlist,
    next_round,
    score,
)
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import prefetch_row

Exact = tuple[Array, Floats, Ints, Any]  # the points, the queries, their indices, the constants

_ROUNDING_PER_COLUMN = 1e-15  # of a float64 sum, relative to the sizes of its terms
# Few queries at a time keep their openings in the cache. Many share each reading of the panels.
_FEW_SLOTS, _MANY_SLOTS, _CACHED_BYTES = 32, 256, 1 << 22
_BYTES_A_NANOSECOND = 50  # that one thread reads at best
_OPENING = 4096  # points that are taken best first, as `shortlist` describes
_VALUES_A_CALL = 1 << 18  # of queries, which may have to be copied
_NO_FLOAT32, _NO_FLOAT64 = (read_only(np.empty((0, 0), dtype)) for dtype in "fd")


class Queries(NamedTuple):
    """Queries in one of two types, so that one kernel takes both without a copy of them all."""

    narrow: Array
    wide: Floats
    embedded: Floats  # empty if the metric has no embedding
    indices: Ints


class QuantizedL2(SearchMethod):
    name = "filter"
    layout = 2
    block = 1 << 15
    interleaves = True
    set_up = 4e4

    def __init__(self, metric: BaseMetric, points: PointSet, arrays: dict[str, Array]) -> None:
        super().__init__(metric, points, arrays)
        stored: dict[str, Any] = {name: self.arrays.get(name) for name in Clusters._fields}
        stored |= {
            "starts": self.arrays["starts"][:-1],
            "stops": self.arrays["starts"][1:],
            "origin": read_only(np.zeros(self.arrays["centres"].shape[1])),
            "lengths": read_only(np.abs(self.arrays["centres"]).sum(axis=1)),
            "dim": points.dim,
            "is_embedded": metric.bound.is_embedded,
            "scale": float(self.arrays["scale"][0]),
            "margin": 4 * metric.bound.rounding + _ROUNDING_PER_COLUMN * (points.dim + 100),
        }
        self.clusters = Clusters(**stored)
        self._spare: dict[int, tuple[QueryBlock, Shortlist]] = {}
        """Small scratch spaces by their slots. While a thread uses one, it is out of the dict."""
        self.kernel = _search_kernel(metric.distance, metric.bound.radius, metric.is_inner_product)

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        points = points.owned(threads, borrow)
        members, next_duplicate = rows_to_hold(points.array, by_value=True)
        arrays = encode(metric, points.array, members, threads)
        return cls(metric, points, arrays | {"next_duplicate": next_duplicate})

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        points, slots = self.coordinates, self._slots(queries.count)
        scratch = self._spare.pop(slots, None) or self._scratch(slots)
        piece = (_VALUES_A_CALL // (_MANY_SLOTS * self.points.dim) + 1) * _MANY_SLOTS
        for start in range(0, queries.count, piece):
            own = slice(start, start + piece)
            some = _as_queries(metric, queries.array[own], query_indices[own])
            self.kernel(self.clusters, *scratch, some, points, metric.constants, collector)
        if slots in (1, _FEW_SLOTS):
            self._spare[slots] = scratch

    def bind(
        self, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> Callable[[], None]:
        if self.clusters.is_embedded:  # each call must embed its queries anew
            return super().bind(queries, query_indices, collector)
        own = _as_queries(self.metric, queries.array, query_indices)
        scratch = self._scratch(self._slots(queries.count))
        exact = self.coordinates, self.metric.constants
        return bound(self.kernel, self.clusters, *scratch, own, *exact, collector)

    def _slots(self, queries: int) -> int:
        clusters = self.clusters
        is_cached = len(clusters.centres) == 1 and clusters.panels.nbytes <= _CACHED_BYTES
        return min(_FEW_SLOTS if is_cached else _MANY_SLOTS, queries)

    def _scratch(self, slots: int) -> tuple[QueryBlock, Shortlist]:
        shortlist = make_shortlist(slots, min(_OPENING, self.clusters.rows.size))
        return make_block(slots, *self.clusters.centres.shape), shortlist

    def sampled(self) -> Self | None:
        if self.clusters.rows.size <= _OPENING:
            return None
        return self._share(0, SAMPLED)

    @property
    def lone_cost(self) -> float:
        return self.clusters.panels.nbytes / len(self.clusters.centres) / _BYTES_A_NANOSECOND

    def split(self, count: int) -> list[SearchMethod]:
        return [self._share(number, count) for number in range(count)]

    def _share(self, number: int, count: int) -> Self:
        """This method over one of `count` runs of each cluster's panels."""
        starts = self.clusters.starts
        sizes = self.clusters.stops - starts
        first, end = (read_only(starts - (-sizes * at // count)) for at in (number, number + 1))
        return self._replace(clusters=self.clusters._replace(starts=first, stops=end))

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        # The constants are fitted to timings. Points of low dimension fall into many clusters.
        tried = most_clusters(count, dim)
        clusters = tried if intrinsic_dim < 7 and tried > 1 else 0
        share = min(0.5 * 1.8**intrinsic_dim / clusters**0.5, 1) if clusters else 1
        probed, embedding = count * share + PANEL / 2, metric.bound.is_embedded * metric.cost
        locating = 35 + dim / 2.5 + embedding + bool(clusters) * 250 + clusters * metric.cost
        scanning = probed * (0.06 + dim * PRODUCT_COST) + 0.1 * min(probed, _OPENING)
        later = k * math.log(max(probed / _OPENING, 1)) * (20 + 6 * metric.cost)
        measuring = k * (offer_cost(k) + 1.2 * metric.cost) + later
        assigning = bool(clusters) * (1e5 + count * (20 + dim / 8 + clusters / 4))
        build = 9e4 + 100 * dim + 5000 * tried + assigning + count * (5 + dim / 3.5 + embedding)
        return Cost(build, locating + scanning + measuring)


def _as_queries(metric: BaseMetric, rows: Array, indices: Ints) -> Queries:
    if rows.dtype == np.float32 and not metric.bound.is_embedded:
        return Queries(read_only(np.ascontiguousarray(rows)), _NO_FLOAT64, _NO_FLOAT64, indices)
    wide = read_only(np.ascontiguousarray(rows, np.float64))
    embedded = read_only(metric.bound.embed(wide)) if metric.bound.is_embedded else _NO_FLOAT64
    return Queries(_NO_FLOAT32, wide, embedded, indices)


@inline
def _anticipate(queries: Queries, query: int) -> None:
    if query < len(queries.narrow):
        prefetch_row(queries.narrow, query)
    elif query < len(queries.wide):
        prefetch_row(queries.wide, query)


@inline
def _widen(narrow: Array, widened: Floats) -> None:
    for slot in range(len(narrow)):
        for axis in range(narrow.shape[1]):
            widened[slot, axis] = narrow[slot, axis]


@cache
def _search_kernel(
    distance: Formula, radius: Callable[[float, int, Any], float], is_product: bool
) -> Callable[..., None]:
    locate, reach, is_beyond = cluster_bounds(radius, is_product)
    set_reach, round_probes = probe_bounds(is_product)

    @inline
    def measure(
        clusters: Clusters,
        cluster: int,
        block: QueryBlock,
        shortlist: Shortlist,
        size: int,
        exact: Exact,
        collector: Collector,
    ) -> None:
        """Offer the listed points to their probes, and tighten the reach of those."""
        points, queries, query_indices, constants = exact
        probes, rows, distances = shortlist.probes, shortlist.positions, shortlist.distances
        for i in range(size):  # a loop without branches, so that the distances overlap in time
            rows[i] = clusters.rows[unsigned(rows[i])]
            query = queries[unsigned(block.slots[unsigned(probes[i])])]
            distances[i] = distance(query, points[unsigned(rows[i])], clusters.dim, constants)
        probes[size] = -1
        for i in range(size):
            slot = block.slots[unsigned(probes[i])]
            offer(collector, slot, query_indices[unsigned(slot)], distances[i], as_index(rows[i]))
            if probes[i + 1] != probes[i]:  # the last of this probe's points
                limit, probe = worst(collector, slot), as_index(probes[i])
                block.reaches[probe] = reach(clusters, block, slot, cluster, limit, constants)
                if probes[i + 1] // LANES != probe // LANES:
                    set_reach(clusters, block, probe & -LANES)

    @inline
    def scan(
        clusters: Clusters,
        cluster: int,
        block: QueryBlock,
        probes: int,
        opens: bool,
        shortlist: Shortlist,
        exact: Exact,
        collector: Collector,
    ) -> None:
        """Take the probes through a cluster, starting with an opening if it `opens`."""
        first, end = clusters.starts[cluster] * PANEL, clusters.stops[cluster] * PANEL
        opening = minimum(end - first, shortlist.minima.size) if opens else 0
        begin_rounds(shortlist, probes, first_wanted(collector))
        for place in range(0, end - first, WIDTH):
            kept_at = place if place < opening else -1
            size = score(clusters, block, probes, first + place, kept_at, shortlist)
            goes_on = True
            while goes_on:  # one call of `measure` serves both cases, so it is compiled in once
                goes_on = False
                if place + WIDTH == opening:
                    size, goes_on = next_round(clusters, block, probes, first, opening, shortlist)
                if size:
                    measure(clusters, cluster, block, shortlist, size, exact, collector)

    @kernel
    def search(
        clusters: Clusters,
        block: QueryBlock,
        shortlist: Shortlist,
        queries: Queries,
        points: Array,
        constants: Any,
        collector: Collector,
    ) -> None:
        cluster_count = len(clusters.centres)
        for start in range(0, queries.indices.size, block.scales.size):
            own = slice(start, start + block.scales.size)
            _widen(queries.narrow[own], block.widened)
            rows = block.widened if queries.narrow.size else queries.wide[own]
            query_indices = queries.indices[own]
            embedded = queries.embedded[own] if clusters.is_embedded else rows
            exact = points, rows, query_indices, constants
            for slot in range(query_indices.size):
                begin(collector, slot, query_indices[slot], np.inf)
                locate(clusters, block, slot, embedded[slot])
                _anticipate(queries, own.stop + slot)
            # A query probes its nearest cluster first, which often rules out the rest.
            for turn in range(2 * cluster_count):
                cluster, is_nearest, probes = turn % cluster_count, turn < cluster_count, 0
                for slot in range(query_indices.size):
                    if (block.nearest_cluster[slot] == cluster) != is_nearest:
                        continue
                    far = reach(clusters, block, slot, cluster, worst(collector, slot), constants)
                    if not is_beyond(clusters, block, slot, cluster, far):
                        add_probe(block, probes, slot, far)
                        probes += 1
                if probes:
                    round_probes(clusters, cluster, block, probes, embedded)
                    opens = is_nearest and collector.output.k > 0
                    scan(clusters, cluster, block, probes, opens, shortlist, exact, collector)
            finish_all(collector, query_indices)

    return search
