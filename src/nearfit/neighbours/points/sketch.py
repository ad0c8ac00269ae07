"""What a small sample says about a set of points: its intrinsic dimension and its clusters.

Both are estimated from a *sketch*, a random projection of the sample to few coordinates.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, aligned_zeros, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    Lanes,
    convert,
    for_kernel,
    lane_numbers,
    load,
    lowest,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    splat,
    sqrt,
    store,
    unsigned,
    widen,
)
from nearfit.neighbours.points.rows import pseudo_random, typical_size

_SKETCH = 32  # coordinates, which keep distances to within about an eighth
_LARGEST = 1e17  # coordinate, so that float32 holds the sum of their squares
_GROUP = 64  # points whose distances are found at once
MOST_CLUSTERS = 128
PROBES = 64  # points whose neighbours are examined
_RANK = 8  # nearest neighbours of each probe
_WIDER = 1.25  # the radius in which neighbours are counted, over that of the nearest
_ODD_PROBES = 32  # of so many probes, one may be an outlier


def sketch(sample: Array) -> Floats:
    """The projected sample, centred and scaled, with shape (coordinates, points)."""
    sums = _folded(sample)
    return _placed(sums, *_frame(sums))


@lru_cache(maxsize=32)
def _signs(size: int) -> Floats:
    return read_only(1.0 - (pseudo_random(size) >> 20 & 2))


def _folded(rows: Array) -> Floats:
    """Project rows by giving each column a random sign and summing every 32nd."""
    sums = np.empty((len(rows), min(rows.shape[1], _SKETCH)))
    _fold(for_kernel(np.ascontiguousarray(rows)), _signs(rows.shape[1]), sums)
    return sums


def _frame(sums: Floats) -> tuple[Floats, float]:
    """An origin among some folded rows, and a scale that suits their distances from it."""
    few = sums[:: len(sums) // 32 + 1]
    origin = np.sort(few, axis=0)[len(few) // 2]
    return origin, 1 / typical_size(few - origin)


def _placed(sums: Floats, origin: Floats, scale: float) -> Floats:
    columns = np.empty(sums.shape[::-1])
    _place(sums, origin, scale, columns)
    return columns


@kernel
def _fold(sample: Array, signs: Floats, sums: Floats) -> None:
    whole = signs.size - signs.size % _SKETCH
    for row in range(len(sample)):
        if whole:
            lanes = splat(0.0, _SKETCH)
            for axis in range(0, whole, _SKETCH):
                lanes += widen(load(sample, (row, axis), _SKETCH)) * load(signs, axis, _SKETCH)
            store(sums, (row, 0), lanes)
        for axis in range(signs.size - whole):
            at, so_far = unsigned(whole + axis), sums[row, axis] if whole else 0.0
            sums[row, axis] = widen(sample[row, at]) * signs[at] + so_far


@inline
def _moderate(value: float, origin: float, scale: float) -> Any:
    return minimum(maximum((value - origin) * scale, -_LARGEST), _LARGEST)


@kernel
def _place(sums: Floats, origin: Floats, scale: float, columns: Floats) -> None:
    for row in range(len(sums)):
        for axis in range(origin.size):
            columns[axis, row] = _moderate(sums[row, axis], origin[axis], scale)


def _in_groups(columns: Floats) -> Array:
    """A sketch as float32, padded to whole groups with points that are infinitely far."""
    count = columns.shape[1]
    grouped = aligned_zeros((len(columns), -(-count // _GROUP) * _GROUP), np.float32)
    grouped[:, :count], grouped[0, count:] = columns, np.inf
    return grouped


@inline
def _squares_from(point: Array, grouped: Array, first: int) -> Lanes:
    squares = splat(np.float32(0), _GROUP)
    for axis in range(len(grouped)):
        gaps = load(grouped, (axis, first), _GROUP) - point[axis]
        squares = multiply_add(gaps, gaps, squares)
    return squares


def probe_distances(columns: Floats) -> Array:
    """The distances from a few points of a sketch to all of them."""
    grouped, count = _in_groups(columns), columns.shape[1]
    distances = np.empty((min(PROBES, count), grouped.shape[1]), np.float32)
    _fill_distances(grouped, count // len(distances), distances)
    return distances[:, :count]


@kernel
def _fill_distances(grouped: Array, spacing: int, distances: Array) -> None:
    for first in range(0, grouped.shape[1], _GROUP):
        for probe in range(len(distances)):
            squares = _squares_from(grouped[:, probe * spacing], grouped, first)
            store(distances, (probe, first), sqrt(squares))


def intrinsic_dimension(distances: Array, if_all_tie: float) -> float:
    """The power of the radius with which the number of neighbours grows.

    Each row of `distances` is from one point of a sample to all of them. The maximum-likelihood
    estimate is dominated by the points of lowest dimension and ignores ties, whereas a tree spends
    its time on the other points. So the mean count in a slightly wider ball gives a second
    estimate, and the larger of the two is returned.
    """
    apart = np.where(distances > 0, distances, np.inf)
    nearest = np.sort(apart)[:, :_RANK]
    is_full = np.isfinite(nearest[:, -1])
    logs = np.log(nearest[is_full])
    growth = (logs[:, -1:] - logs[:, :-1]).sum()
    if not growth:
        return if_all_tie
    counts = np.sort((apart <= nearest[:, -1:] * _WIDER).sum(axis=1, dtype=np.int32)[is_full])
    usual = counts[: len(counts) - len(counts) // _ODD_PROBES].mean()
    return float(max(logs[:, 1:].size / growth, math.log(usual / _RANK, _WIDER)))


def clusters(columns: Floats, most: int) -> Ints | None:
    """Number the points by cluster, if there are clusters that lie far apart.

    Each cluster's seed is the point farthest from the seeds before it. The result is None unless
    the seeds more than halve the typical distance from a point to its nearest seed.
    """
    grouped, count = _in_groups(columns), columns.shape[1]
    squares, spreads = np.empty((most + 1, grouped.shape[1]), np.float32), np.empty(most)
    _seed(grouped, count, squares, spreads)
    gains = spreads[0] - spreads
    if gains[-1] <= 1:
        return None
    needed = 1 + int(np.argmax(gains > gains[-1] - math.log2(1.1)))
    return np.unique(squares[:needed, :count].argmin(axis=0), return_inverse=True)[1]


@kernel
def _seed(grouped: Array, count: int, squares: Array, spreads: Floats) -> None:
    """For each seed: squared distances from it, and the mean log₂ distance to the nearest yet."""
    closest, seed = squares[spreads.size], 0
    for turn in range(spreads.size):
        for first in range(0, closest.size, _GROUP):
            lanes = _squares_from(grouped[:, seed], grouped, first)
            store(squares, (turn, first), lanes)
            store(closest, first, minimum(lanes, load(closest, first, _GROUP)) if turn else lanes)
        # A positive float's bits rise with it, and are nearly its logarithm.
        # Seeds come from the first half, so that the second is a fair test of them.
        farthest, logs = 0, 0
        for i in range(count // 2 + 1):
            farthest = maximum(farthest, np.int64(reinterpret(closest[i], np.int32)) << 32 | i)
        for i in range(count // 2, count):
            logs += reinterpret(closest[unsigned(i)] + np.float32(1e-20), np.int32)
        seed, spreads[turn] = farthest & 0xFFFFFFFF, logs / (count - count // 2) / 2**24


class Assigner:
    """Finds the nearest of up to MOST_CLUSTERS centres, roughly: by the sketches of points."""

    def __init__(self, centres: Floats, sample: Array) -> None:
        self._frame = _frame(_folded(sample))
        self._grouped = _in_groups(_placed(_folded(centres), *self._frame))

    def assign(self, rows: Array, out: Array) -> None:
        _assign(_folded(rows), *self._frame, self._grouped, np.empty(_SKETCH, np.float32), out)


@kernel
def _assign(
    sums: Floats, origin: Floats, scale: float, centres: Array, point: Array, out: Array
) -> None:
    numbers = convert(lane_numbers(_GROUP), np.int32)
    for row in range(len(sums)):
        for axis in range(origin.size):
            point[axis] = _moderate(sums[row, axis], origin[axis], scale)
        least = splat(np.int32(2**31 - 1), _GROUP)
        # A centre's number replaces the last bits of its squared distance, so one minimum finds it.
        for first in range(0, centres.shape[1], _GROUP):
            squares = reinterpret(_squares_from(point, centres, first), np.int32)
            least = minimum(least, squares & -MOST_CLUSTERS | numbers + first)
        out[row] = lowest(least) & MOST_CLUSTERS - 1
