"""Rounding points to bytes for the L2 scan, and keeping the size of what the rounding lost.

Points are taken from the centre of their cluster, in a unit near their spread. Each has its own
step between levels, so that an outlier makes no other point coarser.
"""

from functools import reduce
from itertools import accumulate

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_empty, aligned_zeros, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    convert,
    highest,
    load,
    maximum,
    minimum,
    multiply_add,
    rint,
    splat,
    sqrt,
    store,
    total,
    unsigned,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.methods.quantized.int8_dot import PANEL, POINT_OFFSET
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.points import sketch
from nearfit.neighbours.points.rows import (
    prefetch_row,
    robust_centre,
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
_OFFSET_BITS = POINT_OFFSET * 0x01010101  # flipping these adds the offset to each byte of a word
_SMALLEST_RANGE = 1e-25  # keeps the step a normal float32
_LANES = 16  # two registers, so that each sum need not wait for the last
_FEWEST_PER_CLUSTER = 400
_SAMPLE_A_CLUSTER, _SMALLEST_SAMPLE = 12, 32
_BYTES_AHEAD, _MOST_ROWS_AHEAD = 3000, 12  # to prefetch


def padded(dim: int) -> int:
    """`dim`, rounded up to whole vectors."""
    return -(-dim // _LANES) * _LANES


def most_clusters(count: int) -> int:
    return min(count // _FEWEST_PER_CLUSTER, sketch.MOST_CLUSTERS)


@inline
def quantise(
    row: Array, centre: Floats, scale: float, levels: int, offsets: Floats, out: Array
) -> tuple[float, float, float, float, int]:
    """Round (row − centre) × scale to whole steps between ±`levels`, as bytes in `out`.

    Returns the step, the squared length, the length of the error, the error's product with the
    row, and the sum of the bytes. `offsets` is scratch space, padded with zeros to whole vectors.
    """
    dim, largest = centre.size, splat(_SMALLEST_RANGE, _LANES)
    if dim < _LANES:
        for axis in range(dim):
            offsets[axis] = (row[axis] - centre[axis]) * scale
        largest = maximum(largest, abs(load(offsets, 0, _LANES)))
    else:
        for start in range(0, dim, _LANES):
            at = minimum(start, dim - _LANES)  # the last vector overlaps the one before it
            lanes = (widen(load(row, at, _LANES)) - load(centre, at, _LANES)) * scale
            store(offsets, at, lanes)
            largest = maximum(largest, abs(lanes))
    extent = highest(largest)
    if extent > _LARGEST_RANGE:
        return 0.0, np.inf, 0.0, 0.0, 0
    step, per_step = extent * (1 / levels), levels / extent
    squares = errors = overlaps = splat(0.0, _LANES)
    sums = splat(np.int32(0), _LANES)
    for at in range(0, dim, _LANES):
        lanes = load(offsets, at, _LANES)
        steps = rint(lanes * per_step)
        codes, lost = convert(steps, np.int32), multiply_add(steps, -step, lanes)
        store(out, at, convert(codes, np.int8))
        squares, errors = multiply_add(lanes, lanes, squares), multiply_add(lost, lost, errors)
        overlaps, sums = multiply_add(lost, lanes, overlaps), sums + codes
    return step, total(squares), sqrt(total(errors)), total(overlaps), total(sums)


def interleave(members: Ints) -> Array:
    """Rows by panel and lane, padded with -1. Panels take turns, so each is an even sample."""
    rows = np.full(-(-len(members) // PANEL) * PANEL, -1, np.int32)
    rows[: len(members)] = members
    return np.ascontiguousarray(rows.reshape(PANEL, -1).T)


def encode(
    metric: BaseMetric, points: Array, representatives: Ints | None, threads: int
) -> dict[str, Array]:
    """The arrays of a scan over the rows `representatives` of `points`, or over all.

    - centres, radii and starts give each cluster's ball and its first panel.
    - scale[0] takes an embedded point to the units of radii and measures.
    - rows[position] is the point at a position in the panels, or -1 for padding.
    - panels[panel, word, lane] is four bytes of a point, as `int8_dot` describes.
    - measures[panel, STEP and so on, lane] is a measure of that point.
    """
    members = np.arange(len(points), dtype=np.int32) if representatives is None else representatives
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
        codes, radii = np.zeros((_LANES, padded(dim)), np.int8), np.zeros(len(centres))
        scratch = aligned_zeros((padded(dim),), np.float64), codes, codes.view(np.int32)
        outputs = panels[start:stop], measures[start:stop], radii
        _fill_panels(read_only(source), wanted, *frame, *scratch, *outputs)
        return radii

    # Embedded points are copied, so their pieces must stay in the cache.
    chunk = rows_per_chunk(points) * (1 if metric.bound.is_embedded else 4) // (2 * PANEL) + 1
    radii = reduce(np.maximum, run_chunks(fill, len(panels), chunk, threads))
    balls = {"centres": centres, "radii": radii, "starts": starts, "scale": np.array([scale])}
    return balls | {"rows": rows, "panels": panels, "measures": measures}


def _cluster(
    metric: BaseMetric, points: Array, members: Array, threads: int
) -> tuple[Floats, float, list[Array]]:
    """The centres of well-separated clusters, the scale that suits them, and their members."""
    most, embed = most_clusters(len(members)), metric.bound.embed
    size = max(_SAMPLE_A_CLUSTER * most, _SMALLEST_SAMPLE)
    sample = embed(points[members[sample_rows(len(members), size)]])
    labels = sketch.clusters(sketch.sketch(sample), most) if most > 1 else None
    few = slice(None, None, -(-len(sample) // _SMALLEST_SAMPLE))
    if labels is None:
        centre = robust_centre(sample[few])
        return read_only(centre[None]), 1 / typical_size(sample[few] - centre), [members]
    centres = read_only(
        np.array([robust_centre(sample[labels == i]) for i in range(labels.max() + 1)])
    )
    scale = 1 / typical_size(sample[few] - centres[labels[few]])
    clusters, nearest_centres = (
        np.empty(len(members), np.uint8),
        sketch.Assigner(centres, sample[few]),
    )

    def assign(start: int, stop: int) -> None:
        rows = points[start:stop] if len(members) == len(points) else points[members[start:stop]]
        nearest_centres.assign(embed(rows), clusters[start:stop])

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
    codes: Array,
    words: Array,  # the same memory as `codes`
    panels: Array,
    measures: Array,
    radii: Floats,
) -> None:
    row_bytes = points.shape[1] * points.itemsize
    cluster, ahead = 0, minimum(_BYTES_AHEAD // row_bytes + 1, _MOST_ROWS_AHEAD)
    for position in range(rows.size):
        panel, lane = unsigned(position // PANEL), position % PANEL
        while position // PANEL >= ends[cluster]:
            cluster += 1
        prefetch_row(points, maximum(rows[minimum(position + ahead, rows.size - 1)], 0), row_bytes)
        step, half_square, length, error = 0.0, np.inf, 0.0, 0.0  # padding is never measured
        if rows[position] >= 0:
            row, own = points[unsigned(rows[position])], codes[lane % _LANES]
            step, square, error, overlap, _ = quantise(
                row, centres[cluster], scale, _POINT_LEVELS, offsets, own
            )
            half_square = square * (0.5 - FLOAT32_MARGIN) - overlap if is_euclidean else 0.0
            length = sqrt(square) + error
            radii[cluster] = maximum(radii[cluster], length * (1 + FLOAT32_MARGIN))
            if square == np.inf:  # such a point is always measured
                half_square, length = -np.inf, 0.0
        measures[panel, STEP, lane], measures[panel, HALF_SQUARE, lane] = step, half_square
        measures[panel, LENGTH, lane], measures[panel, ERROR, lane] = length, error
        if lane % _LANES == _LANES - 1:  # whole cache lines are written at once
            for word in range(panels.shape[1]):
                for i in range(_LANES):
                    panels[panel, word, unsigned(lane - i)] = (
                        words[_LANES - 1 - i, word] ^ _OFFSET_BITS
                    )
