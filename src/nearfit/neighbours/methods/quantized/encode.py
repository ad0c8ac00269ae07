"""Rounding points to bytes for the L2 scan, and keeping the size of what the rounding lost.

Points are taken from the centre of their cluster, in a unit near their spread. Each has its own
step between levels, so that an outlier makes no other point coarser.
"""

from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_empty, aligned_zeros, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    convert,
    for_kernel,
    highest,
    load,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    rint,
    select,
    splat,
    sqrt,
    store,
    unsigned,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.methods.quantized.int8_dot import PANEL, POINT_OFFSET
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points import sketch
from nearfit.neighbours.points.rows import (
    load_columns,
    rough_centres,
    rows_per_chunk,
    sample_rows,
    take,
    typical_size,
)

MEASURES = 4
STEP, HALF_SQUARE, LENGTH, ERROR = range(MEASURES)
"""For a point x that rounds to x̃ = x − e: the value of a level, ‖x‖²/2 − x·e, ‖x‖ + ‖e‖ and ‖e‖."""

FLOAT32_MARGIN = 1e-6
"""Covers the rounding of float32 arithmetic on the measures, relative to their size."""

_LARGEST_RANGE = 1e12  # beyond it float32 may overflow, so that nothing can be ruled out
_POINT_LEVELS = 127
_OFFSET_BITS = POINT_OFFSET * 0x01010101 - 2**32  # flipping these adds the offset to each byte
_SMALLEST_RANGE = 1e-25  # keeps the step a normal float32
_FEWEST_PER_CLUSTER = 400
_SAMPLE_A_CLUSTER = 12
_SMALLEST_SAMPLE = 27  # as many as `rough_centres` looks at
_AHEAD = 16  # rows to prefetch


class Rounded(NamedTuple):
    """What `quantise` says of eight rows, a lane each. A row that is too long has no step."""

    steps: Lanes
    squares: Lanes  # of their lengths, or infinity
    errors: Lanes  # the lengths of what rounding lost
    overlaps: Lanes  # the products of that with the rows
    byte_sums: Lanes


def make_offsets(dim: int) -> Floats:
    """The scratch space of `quantise`, padded to whole words."""
    return aligned_zeros((-(-dim // 4) * 4, LANES), np.float64)


def most_clusters(count: int, dim: int) -> int:
    # Wide points are costly to measure, so even a few of them repay the search for clusters.
    few = min(count // 48, 16) if count * dim >= 1 << 16 and dim >= 64 else 0
    return min(max(count // _FEWEST_PER_CLUSTER, few), sketch.MOST_CLUSTERS)


@inline
def take_offsets(
    points: Array, rows: Lanes, next_rows: Lanes, centre: Floats, scales: Lanes, offsets: Floats
) -> Lanes:
    """Write (row − centre) × scale by column for eight rows, and return each one's largest size."""
    dim, largest = centre.size, splat(_SMALLEST_RANGE)
    if dim < LANES:
        for lane in range(LANES):
            prefetch(points, (next_rows[lane], 0))
            for axis in range(dim):
                offsets[axis, lane] = widen(points[unsigned(rows[lane]), axis]) - centre[axis]
        for axis in range(dim):
            store(offsets, (axis, 0), load(offsets, (axis, 0)) * scales)
            largest = maximum(largest, abs(load(offsets, (axis, 0))))
        return largest
    for start in range(0, dim, LANES):
        first = minimum(start, dim - LANES)  # the last columns overlap those before them
        columns = load_columns(points, rows, first)
        for i in range(LANES):
            prefetch(points, (next_rows[i], first))
            lanes = (columns[i] - centre[unsigned(first + i)]) * scales
            store(offsets, (first + i, 0), lanes)
            largest = maximum(largest, abs(lanes))
    return largest


@inline
def quantise(
    offsets: Floats, largest: Lanes, levels: int, flip: int, words: Array, lane: int
) -> Rounded:
    """Round eight rows of offsets to whole steps between ±`levels`.

    Their bytes go to `words[:, lane:]`, with the bits of `flip` flipped.
    """
    is_held = largest <= _LARGEST_RANGE
    steps, per_step = select(is_held, largest * (1 / levels), 0.0), levels / largest
    squares = errors = overlaps = splat(0.0)
    sums = splat(np.int32(0))
    for word in range(len(offsets) // 4):
        # Each word has its own sums, so that it need not wait for those of the word before.
        four, square, error, overlap = splat(np.int32(flip)), splat(0.0), splat(0.0), splat(0.0)
        for byte in range(4):
            lanes = select(is_held, load(offsets, (4 * word + byte, 0)), 0.0)
            rounded = rint(lanes * per_step)
            codes, lost = convert(rounded, np.int32), multiply_add(rounded, -steps, lanes)
            square, error = multiply_add(lanes, lanes, square), multiply_add(lost, lost, error)
            overlap, sums = multiply_add(lost, lanes, overlap), sums + codes
            four ^= (codes & 255) << 8 * byte
        store(words, (word, lane), four)
        squares, errors, overlaps = squares + square, errors + error, overlaps + overlap
    return Rounded(steps, select(is_held, squares, np.inf), sqrt(errors), overlaps, sums)


def interleave(members: Array) -> Array:
    """Rows by panel and lane, padded with -1. Panels take turns, so each is an even sample."""
    rows = np.full(-(-len(members) // PANEL) * PANEL, -1, np.int32)
    rows[: len(members)] = members
    return np.ascontiguousarray(rows.reshape(PANEL, -1).T)


def encode(metric: BaseMetric, points: Array, members: Array, threads: int) -> dict[str, Array]:
    """The arrays of a scan over the rows `members` of `points`.

    - centres, radii and starts give each cluster's ball and its first panel.
    - scale[0] takes an embedded point to the units of radii and measures.
    - rows[position] is the point at a position in the panels, or -1 for padding.
    - panels[panel, word, lane] is four bytes of a point, as `int8_dot` describes.
    - measures[panel, STEP and so on, lane] is a measure of that point.
    """
    centres, scale, by_cluster = _cluster(metric, points, members, threads)
    parts = [interleave(own).ravel() for own in by_cluster]
    rows, dim = parts[0] if len(parts) == 1 else np.concatenate(parts), centres.shape[1]
    starts = np.array([0, *accumulate(len(part) // PANEL for part in parts)])
    panels = aligned_empty((len(rows) // PANEL, -(-dim // 4), PANEL), np.int32)
    measures = aligned_empty((len(panels), MEASURES, PANEL), np.float32)

    def fill(start: int, stop: int) -> Floats:
        source, wanted = points, rows[start * PANEL : stop * PANEL]
        if metric.bound.is_embedded:
            source = metric.bound.embed(take(points, np.maximum(wanted, 0)))
            wanted = np.where(wanted < 0, wanted, np.arange(len(wanted), dtype=np.int32))
        frame = centres, starts[1:] - start, scale, not metric.is_inner_product
        radii, outputs = np.zeros(len(centres)), (panels[start:stop], measures[start:stop])
        _fill_panels(for_kernel(source), wanted, *frame, make_offsets(dim), *outputs, radii)
        return radii

    # Embedded points are copied, so their pieces must stay in the cache.
    most = rows_per_chunk(points) // PANEL * (1 if metric.bound.is_embedded else 8) + 1
    chunks = -(-len(panels) // most)
    radii = reduce(np.maximum, run_chunks(fill, len(panels), -(-len(panels) // chunks), threads))
    balls = {"centres": centres, "radii": radii, "starts": starts, "scale": np.array([scale])}
    return balls | {"rows": rows, "panels": panels, "measures": measures}


def _cluster(
    metric: BaseMetric, points: Array, members: Array, threads: int
) -> tuple[Floats, float, list[Array]]:
    """The centres of well-separated clusters, the scale that suits them, and their members."""
    most, embed = most_clusters(len(members), points.shape[1]), metric.bound.embed
    size = max(_SAMPLE_A_CLUSTER * most, _SMALLEST_SAMPLE)
    sample = embed(points[members[sample_rows(len(members), size)]])
    labels = sketch.clusters(sketch.sketch(sample), most) if most > 1 else None
    few = slice(None, None, -(-len(sample) // _SMALLEST_SAMPLE))
    if labels is None:
        centres = read_only(rough_centres(sample, 0, len(sample)))
        return centres, 1 / typical_size(sample[few] - centres), [members]
    sizes, in_order = np.bincount(labels), sample[np.argsort(labels, kind="stable")]
    centres = read_only(rough_centres(in_order, np.cumsum(sizes) - sizes, sizes))
    scale = 1 / typical_size(sample[few] - centres[labels[few]])
    clusters, assigner = np.empty(len(members), np.uint8), sketch.Assigner(centres, sample[few])

    def assign(start: int, stop: int) -> None:
        rows = points[start:stop] if len(members) == len(points) else points[members[start:stop]]
        assigner.assign(embed(rows), clusters[start:stop])

    run_chunks(assign, len(members), rows_per_chunk(points) // 2 + 1, threads)
    ends = np.cumsum(np.bincount(clusters, minlength=len(centres)))
    return centres, scale, np.split(members[np.argsort(clusters, kind="stable")], ends[:-1])


@kernel
def _fill_panels(
    points: Array,
    rows: Array,
    centres: Floats,
    ends: Ints,  # by cluster: the panel after its last
    scale: float,
    is_euclidean: bool,
    offsets: Floats,
    panels: Array,
    measures: Array,
    radii: Floats,
) -> None:
    cluster = 0
    for position in range(0, rows.size, LANES):
        panel, lane = position // PANEL, position % PANEL
        while panel >= ends[cluster]:
            cluster += 1
        own, ahead = load(rows, position), load(rows, minimum(position + _AHEAD, rows.size - LANES))
        centre, is_padding = centres[cluster], own < 0
        largest = take_offsets(points, maximum(own, 0), maximum(ahead, 0), centre, scale, offsets)
        rounded = quantise(offsets, largest, _POINT_LEVELS, _OFFSET_BITS, panels[panel], lane)
        errors = select(is_padding, 0.0, rounded.errors)
        lengths = select(is_padding, 0.0, sqrt(rounded.squares) + errors)
        radii[cluster] = maximum(radii[cluster], highest(lengths) * (1 + FLOAT32_MARGIN))
        halves = rounded.squares * (0.5 - FLOAT32_MARGIN) - rounded.overlaps
        # A point that is too long is always measured, and padding never.
        halves = select(lengths < np.inf, halves if is_euclidean else splat(0.0), -np.inf)
        halves, lengths = select(is_padding, np.inf, halves), select(lengths < np.inf, lengths, 0.0)
        store(measures, (panel, STEP, lane), convert(rounded.steps, np.float32))
        store(measures, (panel, HALF_SQUARE, lane), convert(halves, np.float32))
        store(measures, (panel, LENGTH, lane), convert(lengths, np.float32))
        store(measures, (panel, ERROR, lane), convert(errors, np.float32))
