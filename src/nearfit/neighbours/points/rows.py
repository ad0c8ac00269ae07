"""Sampling, sizing up and copying rows of points."""

from functools import lru_cache

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import minimum, prefetch, unsigned
from nearfit.core.threads import run_chunks

_VALUES_A_CHUNK = 1 << 18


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
    return max(_VALUES_A_CHUNK // points.shape[1], 1)


def take(points: Array, rows: Array, threads: int = 1, out: Array | None = None) -> Array:
    """`points[rows]`, on several threads and into `out` if that is given."""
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
    if points.size < _VALUES_A_CHUNK:
        return points.copy()
    out = np.empty(points.shape, points.dtype)
    run_chunks(
        lambda a, b: np.copyto(out[a:b], points[a:b]), len(out), rows_per_chunk(out), threads
    )
    return out


@inline
def prefetch_row(points: Array, row: int, most_bytes: int = 1024) -> None:
    """Start to fetch a row; past its first kilobyte the processor can follow on by itself."""
    size = minimum(points.shape[1], most_bytes // points.itemsize)
    for axis in range(0, size - 1, 64 // points.itemsize):
        prefetch(points, (row, axis))
    prefetch(points, (row, size - 1))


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
    sizes = np.abs(offsets).max(axis=1, initial=0.0)
    sizes = np.sort(sizes[sizes > 0])
    return 2.0 ** max(int(np.frexp(sizes[len(sizes) // 2])[1]), -1000) if len(sizes) else 1.0


def robust_centre(rows: Array) -> Floats:
    """A centre that outliers do not move: by column, the mean of the middle half of some rows."""
    columns = np.sort(rows[:: len(rows) // 128 + 1].T.astype(np.float64, order="C"))
    quarter = (columns.shape[1] + 1) // 4
    return np.asarray(columns[:, quarter : columns.shape[1] - quarter].mean(axis=1))


def lengths(rows: Array) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))
