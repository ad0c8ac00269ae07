"""Sampling and copying rows of points, and estimating their centre and scale."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, Lanes, load, minimum, prefetch, unsigned, widen
from nearfit.core.simd.tracing import VectorTuple, unrolled
from nearfit.core.threads import run_chunks

_CHUNK_VALUES = 1 << 18
_TWENTY_SEVEN = np.arange(27)[:, None]


@lru_cache(maxsize=32)
def pseudo_random(count: int) -> Ints:
    """Numbers below 2**63 that look random, but are always the same."""
    mixed = np.arange(1, count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> 30)) * np.uint64(factor)
    return read_only((mixed >> 1).astype(np.int64))


@lru_cache(maxsize=32)
def sample_rows(count: int, most: int) -> Ints:
    """Up to `most` distinct rows of `count`, in order."""
    rows = np.arange(count) if count <= most else np.sort(pseudo_random(most) % count)
    return read_only(rows[np.diff(rows, prepend=-1) > 0])


def rows_per_chunk(points: Array) -> int:
    """How many rows make a piece of work that is worth a thread and fits in a cache."""
    return max(_CHUNK_VALUES // points.shape[1], 1)


def row_blocks(points: Array) -> Iterator[tuple[int, Array]]:
    """The points a chunk at a time, each with its first row, so that temporaries stay small."""
    step = rows_per_chunk(points)
    return ((first, points[first : first + step]) for first in range(0, len(points), step))


def take(points: Array, rows: Array, threads: int = 1, out: Array | None = None) -> Array:
    """`points[rows]`, on several threads and into `out` if that is given."""
    if points.dtype == np.float16 and out is None:
        return take(points.view(np.uint16), rows, threads).view(np.float16)
    source, rows = read_only(points), read_only(rows)
    taken = np.empty((len(rows), points.shape[1]), points.dtype) if out is None else out
    run_chunks(
        lambda a, b: _take(source, rows, a, b, taken), len(rows), rows_per_chunk(points), threads
    )
    return taken


def contiguous(points: Array, threads: int, borrow: bool) -> Array:
    """`points` in row order: a copy, unless they may be borrowed as they are."""
    if borrow and points.flags.c_contiguous:
        return points
    if points.size < _CHUNK_VALUES:
        return points.copy()
    out = np.empty(points.shape, points.dtype)
    run_chunks(
        lambda a, b: np.copyto(out[a:b], points[a:b]), len(out), rows_per_chunk(out), threads
    )
    return out


@inline
def prefetch_row(points: Array, row: int) -> None:
    """Start to fetch a row; past its first kilobyte the processor follows on by itself."""
    size = minimum(points.shape[1], 1024 // points.itemsize)
    for axis in range(0, size - 1, 64 // points.itemsize):
        prefetch(points, (row, axis))
    prefetch(points, (row, size - 1))


@unrolled
def _transposed(vectors: VectorTuple) -> VectorTuple:
    """Transpose an 8 × 8 matrix, by swapping ever larger blocks across its diagonal."""
    swapped = list(vectors)
    for size in (1, 2, 4):
        lower = [lane - size + LANES if lane & size else lane for lane in range(LANES)]
        for i in (i for i in range(LANES) if not i & size):
            a, b = swapped[i], swapped[i + size]
            swapped[i], swapped[i + size] = a.lanes(lower, b), a.lanes([j + size for j in lower], b)
    return tuple(swapped)


@inline
def load_columns(points: Array, rows: Lanes, axis: int) -> Any:
    """The eight columns from `axis` on, in float64: for each, a vector across eight `rows`."""
    a, b = widen(load(points, (rows[0], axis))), widen(load(points, (rows[1], axis)))
    c, d = widen(load(points, (rows[2], axis))), widen(load(points, (rows[3], axis)))
    e, f = widen(load(points, (rows[4], axis))), widen(load(points, (rows[5], axis)))
    g, h = widen(load(points, (rows[6], axis))), widen(load(points, (rows[7], axis)))
    return _transposed((a, b, c, d, e, f, g, h))


@kernel
def _take(points: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    ahead = 24 if points.shape[1] < 16 else 4
    for i in range(start, stop):
        prefetch_row(points, rows[minimum(i + ahead, stop - 1)])
        row = unsigned(rows[i])
        for axis in range(points.shape[1]):
            out[unsigned(i), axis] = points[row, axis]


def typical_size(offsets: Array) -> float:
    """A power of two near the size of most non-zero rows."""
    sizes = sorted(filter(None, np.abs(offsets).max(axis=1, initial=0.0).tolist()))
    return 2.0 ** max(math.frexp(sizes[len(sizes) // 2])[1], -1000) if sizes else 1.0


def robust_centre(rows: Array) -> Floats:
    """A centre that outliers do not move: by column, the mean of the middle half of some rows."""
    columns = np.sort(rows[:: len(rows) // 128 + 1].T.astype(np.float64, order="C"))
    quarter = (columns.shape[1] + 1) // 4
    return np.asarray(columns[:, quarter : columns.shape[1] - quarter].mean(axis=1))


def rough_centres(rows: Array, starts: Ints | int, sizes: Ints | int) -> Floats:
    """A centre that outliers do not move for each run of rows, found far sooner than a median.

    By column, it is the median of three medians of three medians of three evenly spaced rows.
    """
    values = rows[starts + _TWENTY_SEVEN * sizes // 27]
    for third in (9, 3, 1):
        a, b, c = values[:third], values[third : 2 * third], values[2 * third :]
        values = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.asarray(values[0], np.float64)


def lengths(rows: Array) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))
