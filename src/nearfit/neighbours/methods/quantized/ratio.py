"""A scan in float32, with re-ranking, for distances that are a ratio of two sums over the columns.

Points are kept by column in panels, so that a vector spans many of them. Those that its rounded
sums do not rule out are measured exactly. docs/internals/tables.md derives the margins.
"""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import Lanes, as_index, bits, load, maximum, splat, trailing_zeros, unsigned
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.result_set import Collector, offer, worst
from nearfit.neighbours.methods.base import (
    TILE_BYTES,
    Cost,
    SearchMethod,
    begin_all,
    finish_all,
    reranking_cost,
)
from nearfit.neighbours.metrics.base import BaseMetric, Measure, RatioBound
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import rows_per_chunk, sample_rows, typical_size

_PANEL = 32  # points
_SAMPLE = 128
_UNIT = 2.0**-24  # of rounding, in float32
_LARGEST, _SMALLEST = 1e15, 1e-25  # of scaled values: squares stay finite, and products normal
_SMALLEST_WEIGHT = 1e-10  # keeps products normal, and only lets more points through


class _Panels(NamedTuple):
    """The rounded points, and what relates their sums to distances."""

    rows: Array  # by position
    values: Array  # by panel, column and lane
    weights: Array  # by column
    caps: Array  # by column
    factor: float  # from a distance to the root of a ratio, with the relative margin


class _RoundedQueries(NamedTuple):
    rows: Floats  # as the metric measures them
    rounded: Array
    slacks: Array
    indices: Ints  # by which the collector knows them


class QuantizedRatio(SearchMethod):
    name = "filter"
    block = 256
    interleaves = True

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        points, bound = points.owned(threads, borrow), _bound_of(metric)
        rows, dim = points.array, points.dim
        centre, scale = _frame(bound, rows[sample_rows(len(rows), _SAMPLE)])
        order = _scrambled(len(rows))
        panels = aligned_zeros((-(-len(rows) // _PANEL), dim, _PANEL), np.float32)

        def fill(start: int, stop: int) -> None:
            some = _rounded(bound, rows[order[start * _PANEL : stop * _PANEL]], centre, scale)
            padded = np.zeros((stop - start, _PANEL, dim), np.float32)
            padded.reshape(-1, dim)[: len(some)] = some
            panels[start:stop] = padded.swapaxes(1, 2)

        run_chunks(fill, len(panels), rows_per_chunk(rows) // (8 * _PANEL) + 1, threads)
        frame = {"centre": centre, "scale": np.array([scale])}
        return cls(metric, points, {"rows": order, "panels": panels} | frame)

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        bound, centre, scale = _bound_of(metric), self.arrays["centre"], self.arrays["scale"].item()
        rows, constants, _ = metric.operands(self.points, queries)
        rounded = _rounded(bound, rows, centre, scale)
        asked = _RoundedQueries(
            rows, rounded, _slacks(bound, rounded, centre, scale), query_indices
        )
        with np.errstate(over="ignore"):
            caps = np.minimum(bound.caps * scale, 2 * _LARGEST).astype(np.float32)
        weights = np.where(bound.weights > 0, np.maximum(bound.weights, _SMALLEST_WEIGHT), 0.0)
        factor = (1.0 if bound.is_relative else scale) * (1 + 2.0**-10 + 8 * _UNIT * len(centre))
        order, panels = self.arrays["rows"], self.arrays["panels"]
        held = _Panels(order, panels, weights.astype(np.float32), caps, factor)
        search = _search_kernel(metric.measure, bound.step, bound.power, bound.is_relative)
        search(held, self.coordinates, constants, asked, collector)

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        # The constants are fitted to timings.
        measuring = reranking_cost(metric, count, k)
        return Cost(2e5 + count * 12 * dim, 200 + 10 * dim + count * (0.1 + dim / 12) + measuring)


def _bound_of(metric: BaseMetric) -> RatioBound:
    assert metric.ratio_bound is not None
    return metric.ratio_bound


def _scrambled(count: int) -> Array:
    """Rows in steps of the golden ratio, so that a sorted table does not improve at every row."""
    step = next(step for step in itertools.count(int(0.618 * count)) if math.gcd(step, count) == 1)
    return (np.arange(count) * step % count).astype(np.int32)


def _embedded(bound: RatioBound, rows: Array) -> Floats:
    return np.asarray(rows if bound.embedding is None else bound.embedding(rows), np.float64)


def _frame(bound: RatioBound, sample: Array) -> tuple[Floats, float]:
    """A centre among some points, and a power of two that suits their distances from it."""
    embedded, is_open = _embedded(bound, sample), np.isinf(bound.caps)
    middles = (embedded == embedded).sum(axis=0) // 2  # gaps are sorted last
    medians = np.nan_to_num(np.sort(embedded, axis=0)[middles, np.arange(len(middles))])
    centre = np.where(is_open & (not bound.is_relative), medians, 0.0)
    size = typical_size(np.nan_to_num(embedded - centre)[:, is_open])
    return centre, 1 / (size if is_open.all() else max(size, 2.0**-20))


def _rounded(bound: RatioBound, rows: Array, centre: Floats, scale: float) -> Array:
    """Rows as float32. Clipping only shortens gaps; where sizes count, NaN rules out nothing."""
    with np.errstate(over="ignore"):
        scaled = (_embedded(bound, rows) - centre) * scale
    if bound.is_relative:
        scaled[np.abs(scaled) > _LARGEST] = np.nan
    return np.asarray(np.clip(scaled, -_LARGEST, _LARGEST, out=scaled), np.float32)


def _slacks(bound: RatioBound, queries: Array, centre: Floats, scale: float) -> Array:
    """By query, how much the rounding of coordinates may add to the top sum."""
    with np.errstate(over="ignore"):
        errors = _UNIT * np.abs(queries, dtype=np.float64) + 2.0**-50 * np.abs(centre) * scale
        errors = np.where(np.isinf(bound.caps) & (queries == queries), errors, 0.0)
        if bound.power == 2 and not bound.is_relative:
            slacks = 2.0**15 * (errors * errors).sum(axis=1)
        else:
            slacks = 8 * errors.sum(axis=1)
        return np.asarray(slacks + _SMALLEST, np.float32)


@cache
def _search_kernel(
    measure: Measure, step: Callable[..., tuple[Lanes, Lanes]], power: int, is_relative: bool
) -> Callable[..., None]:
    @inline
    def largest_ratio(limit: float, factor: float) -> Any:
        scaled = limit * factor
        return np.float32(maximum(scaled * scaled if power == 2 else scaled, _SMALLEST))

    @inline
    def candidates(
        panel: Array, weights: Array, caps: Array, query: Array, ratio: float, slack: float
    ) -> Any:
        top = bottom = splat(np.float32(0), _PANEL)
        for axis in range(weights.size):
            points = load(panel, (axis, 0), _PANEL)
            top, bottom = step(top, bottom, query[axis], points, weights[axis], caps[axis])
        if is_relative:
            return bits(~(top > (bottom + slack) * ratio + slack))
        return bits((top <= bottom * ratio + slack) & (bottom > np.float32(0)))

    @kernel
    def search(
        held: _Panels, points: Array, constants: Any, asked: _RoundedQueries, collector: Collector
    ) -> None:
        rows, panels, weights, caps, factor = held
        queries, rounded, slacks, query_indices = asked
        tile = max(TILE_BYTES // (4 * _PANEL * weights.size), 1)
        begin_all(collector, query_indices)
        for start in range(0, len(panels), tile):
            for slot in range(query_indices.size):
                limit, query, slack = worst(collector, slot), rounded[slot], slacks[slot]
                ratio = largest_ratio(limit, factor)
                for panel in range(start, min(start + tile, len(panels))):
                    close = candidates(panels[unsigned(panel)], weights, caps, query, ratio, slack)
                    while close and panel * _PANEL + trailing_zeros(close) < len(points):
                        row = as_index(rows[panel * _PANEL + trailing_zeros(close)])
                        close &= close - 1
                        measured = measure(queries, slot, points, row, limit, constants)
                        if measured <= limit:
                            offer(collector, slot, query_indices[slot], measured, row)
                            limit = worst(collector, slot)
                            ratio = largest_ratio(limit, factor)
        finish_all(collector, query_indices)

    return search
