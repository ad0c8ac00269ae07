"""Sampling, sizing up and copying rows of points."""

import math
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.compiling import kernel
from nearfit.core.simd import prefetch
from nearfit.core.threads import run_chunks

_VALUES_A_CHUNK = 1 << 18
_AHEAD = 24


def sample_rows(count: int, most: int) -> Ints:
    """Up to `most` distinct rows of `count`, scattered at random but always the same."""
    if count <= most:
        return np.arange(count)
    rows = np.sort(np.random.default_rng(0).integers(count, size=most))
    return np.asarray(rows[np.diff(rows, prepend=-1) > 0])


def rows_a_chunk(points: Array) -> int:
    """How many rows make a piece of work that is worth a thread and fits in a cache."""
    return max(_VALUES_A_CHUNK // points.shape[1], 1)


def take(points: Array, rows: Array, threads: int = 1, out: Array | None = None) -> Array:
    """`points[rows]`, on several threads and into `out` if that is given."""
    if points.dtype.hasobject:
        return points[rows]
    source, rows = read_only(points), read_only(rows)
    taken = np.empty((len(rows), points.shape[1]), points.dtype) if out is None else out
    run_chunks(
        lambda a, b: _take(source, rows, a, b, taken), len(rows), rows_a_chunk(points), threads
    )
    return taken


def copy(points: Array, threads: int) -> Array:
    """A copy of `points` in row order."""
    out = np.empty(points.shape, points.dtype)
    run_chunks(lambda a, b: np.copyto(out[a:b], points[a:b]), len(out), rows_a_chunk(out), threads)
    return out


@kernel
def _take(points: Array, rows: Array, start: int, stop: int, out: Array) -> None:
    for i in range(start, stop):
        coming = rows[min(i + _AHEAD, stop - 1)]
        prefetch(points, (coming, 0))
        prefetch(points, (coming, points.shape[1] - 1))
        for axis in range(points.shape[1]):
            out[i, axis] = points[rows[i], axis]


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def typical_size(offsets: Array) -> float:
    """A power of two near the size of most non-zero rows."""
    sizes = np.abs(offsets).max(axis=1, initial=0.0)
    sizes = np.sort(sizes[sizes > 0])
    return 2.0 ** max(int(np.frexp(sizes[len(sizes) // 2])[1]), -1000) if len(sizes) else 1.0


def middle(rows: Array) -> Floats:
    """A centre that outliers do not move: by column, the mean of the middle half of some rows."""
    columns = np.sort(rows[:: len(rows) // 128 + 1].T.astype(np.float64, order="C"))
    quarter = (columns.shape[1] + 1) // 4
    return np.asarray(columns[:, quarter : columns.shape[1] - quarter].mean(axis=1))


def lengths(rows: Array) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows)))
