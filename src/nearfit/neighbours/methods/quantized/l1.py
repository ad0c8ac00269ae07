"""Scalar quantisation with re-ranking for manhattan and chebyshev.

Points and queries are clipped to one range and rounded to 256 levels, a step apart. Clipping only
shortens a distance, and rounding changes it by at most the norms of the two errors. The points
that this bound does not rule out are measured exactly. docs/internals/search-methods.md derives
the rounding margins.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    Lanes,
    bits,
    convert,
    for_kernel,
    load,
    maximum,
    minimum,
    reinterpret,
    rint,
    splat,
    trailing_zeros,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.collector.result_set import Collector, offer, worst
from nearfit.neighbours.methods.base import (
    SAMPLED,
    Cost,
    SearchMethod,
    begin_all,
    finish_all,
    reranking_cost,
)
from nearfit.neighbours.methods.duplicates.rows import rows_to_hold
from nearfit.neighbours.methods.quantized.encode import FLOAT32_MARGIN, interleave
from nearfit.neighbours.methods.quantized.int8_dot import PANEL, WIDTH, add_bytes
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.formulas import Formula, add_absolute
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import robust_centre, rows_per_chunk, sample_rows

_TOP_LEVEL = 255.0
_MIDDLE_LEVEL = _TOP_LEVEL / 2
_LARGEST_ERROR = 0.501  # of one coordinate, in steps: a half, and room for float64's rounding
_ERROR_PARTS = 1024  # errors are summed in whole parts of a step, which any order adds alike
_SMALLEST_RANGE = 1e-300  # keeps the scale finite
_SAMPLE = 256


class QuantizedL1(SearchMethod):
    name = "filter"
    block = 256
    interleaves = True

    @classmethod
    def build(cls, metric: BaseMetric, points: PointSet, threads: int, borrow: bool) -> Self:
        points = points.owned(threads, borrow)
        coordinates = points.array
        members, next_duplicate = rows_to_hold(coordinates, by_value=True)
        sample = metric.bound.embed(coordinates[members[sample_rows(len(members), _SAMPLE)]])
        centre = read_only(robust_centre(sample))
        extents = np.sort(np.abs(sample - centre).max(axis=1))
        half_range = max(extents[len(extents) * 3 // 4], _SMALLEST_RANGE)  # outliers are clipped
        scale = read_only(np.array([_MIDDLE_LEVEL / half_range]))
        panel_rows = interleave(members)
        panels = aligned_zeros((len(panel_rows), -(-points.dim // 4), PANEL), np.int32)
        errors = np.empty(panel_rows.shape, np.float32)

        def fill(start: int, stop: int) -> None:
            some = coordinates[panel_rows[start:stop].ravel()]
            words, own_errors = _round(metric, some, centre, scale)
            panels[start:stop] = words.reshape(stop - start, PANEL, -1).swapaxes(1, 2)
            errors[start:stop] = own_errors.reshape(-1, PANEL)

        run_chunks(fill, len(panels), rows_per_chunk(coordinates) // (2 * PANEL) + 1, threads)
        arrays = {"rows": panel_rows, "panels": panels, "errors": errors}
        arrays |= {"centre": centre, "scale": scale, "next_duplicate": next_duplicate}
        return cls(metric, points, arrays)

    def sampled(self) -> Self:
        rows = self.arrays["rows"]
        return self._replace(arrays=self.arrays | {"rows": rows[: -(-len(rows) // SAMPLED)]})

    def search(
        self, metric: BaseMetric, queries: PointSet, query_indices: Ints, collector: Collector
    ) -> None:
        search = _search_kernel(metric.distance, metric.bound.norm is add_absolute)
        arrays = self.arrays
        quantised = arrays["rows"], arrays["panels"], arrays["errors"], float(arrays["scale"][0])
        rows, constants, _ = metric.operands(self.points, queries)
        rounded = _round(metric, rows, arrays["centre"], arrays["scale"])
        search(quantised, self.coordinates, constants, rows, rounded, query_indices, collector)

    @staticmethod
    def estimate(metric: BaseMetric, count: int, dim: int, intrinsic_dim: float, k: int) -> Cost:
        # The constants are fitted to timings.
        measuring = reranking_cost(metric, count, k)
        return Cost(1e5 + count * (12 + dim), 500 + count * (0.12 + dim / 150) + measuring)


def _round(
    metric: BaseMetric, points: Array, centre: Floats, scale: Floats
) -> tuple[Array, Floats]:
    """Rows as words of four levels, and for each a bound on the norm of its error, in steps."""
    levels = np.zeros((len(points), -(-len(centre) // 4) * 4), np.uint8)
    errors, is_sum = np.empty(len(points)), metric.bound.norm is add_absolute
    _round_rows(for_kernel(metric.bound.embed(points)), centre, scale[0], is_sum, levels, errors)
    if rounding := metric.bound.rounding:  # of the embedding, whose coordinates are then clipped
        with np.errstate(over="ignore"):
            errors += min(rounding * (np.abs(centre) * scale + _TOP_LEVEL).sum(), 1e30)
    return levels.view(np.int32), errors


@kernel
def _round_rows(
    points: Array, centre: Floats, scale: float, is_sum: bool, levels: Array, errors: Floats
) -> None:
    for row in range(len(points)):
        error = 0
        for axis in range(centre.size):
            exact = (widen(points[row, axis]) - centre[axis]) * scale + _MIDDLE_LEVEL
            exact = minimum(maximum(exact, 0.0), _TOP_LEVEL)
            levels[row, axis] = np.int32(rint(exact))
            error += int(abs(exact - rint(exact)) * _ERROR_PARTS + 1.5)  # rounded well up
        errors[row] = error / _ERROR_PARTS if is_sum else _LARGEST_ERROR


@cache
def _search_kernel(distance: Formula, is_sum: bool) -> Callable[..., None]:
    @inline
    def steps_between(panel: Array, lane: int, query: Array) -> Lanes:
        """The distances, in steps, from a rounded query to WIDTH rounded points."""
        steps = splat(np.int32(0), WIDTH)
        for word in range(len(panel)):
            theirs = reinterpret(load(panel, (word, lane), WIDTH), np.uint8)
            ours = reinterpret(splat(query[word], WIDTH), np.uint8)
            gaps = maximum(theirs, ours) - minimum(theirs, ours)
            if is_sum:
                steps = add_bytes(steps, reinterpret(gaps, np.int32))
            else:
                steps = reinterpret(maximum(reinterpret(steps, np.uint8), gaps), np.int32)
        if not is_sum:  # the largest of each lane's four bytes
            low = maximum(steps & 255, steps >> 8 & 255)
            steps = maximum(low, maximum(steps >> 16 & 255, steps >> 24))
        return convert(steps, np.float32)

    @kernel
    def search(
        quantised: tuple[Array, Array, Array, float],
        points: Array,
        constants: Any,
        queries: Floats,
        rounded: tuple[Array, Floats],
        query_indices: Ints,
        collector: Collector,
    ) -> None:
        panel_rows, panels, errors, scale = quantised
        query_words, query_errors = rounded
        begin_all(collector, query_indices)
        for panel in range(len(panel_rows)):
            for lane in range(0, PANEL, WIDTH):
                for slot in range(query_indices.size):
                    steps = steps_between(panels[panel], lane, query_words[slot])
                    bounds = steps * (1 - FLOAT32_MARGIN) - load(errors, (panel, lane), WIDTH)
                    close = bits(bounds <= worst(collector, slot) * scale + query_errors[slot])
                    while close and panel_rows[panel, lane + trailing_zeros(close)] >= 0:
                        row = panel_rows[panel, lane + trailing_zeros(close)]
                        measured = distance(queries[slot], points[row], points.shape[1], constants)
                        offer(collector, slot, query_indices[slot], measured, row)
                        close &= close - 1
        finish_all(collector, query_indices)

    return search
