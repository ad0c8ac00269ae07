"""Sorting points into Morton order (Z-order), in which near points tend to be close together.

A point's key has a bit for each time that its box is halved along the longest side, which says
which half it is in. Each run of points with one key is then keyed again within its own box. So
outliers and heavy tails cost one more round, where a fixed grid would leave almost everything in
one cell.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    leading_zeros,
    load,
    maximum,
    minimum,
    rolled,
    splat,
    store,
    unsigned,
    widen,
)
from nearfit.core.threads import run_chunks
from nearfit.neighbours.points.rows import rows_per_chunk

UNDIVIDED = 32767
"""The depth between two points that no halving has separated."""

PADDING = 32
"""Vectors may read this far past the end of `depths`."""

_MOST_BITS = 30  # of a key, which is made in an int32
_SMALLEST_SIDE = 1e-295  # keeps the number of cells for each unit of length finite
_DEEPEST = UNDIVIDED - 64  # leaves room in an int16 for one more key's bits
_BLOCK = 64  # points keyed at once
_WORTH_HALVING = 1 << 17  # keys, to be sorted on two threads
_BELOW, _ABOVE, _SIDE = range(3)  # the rows of a box: −low, high, and what is yet to be halved


class _KeyScratch(NamedTuple):
    box: Floats  # of a run
    axes: Ints  # by bit of a key: the axis that it halves
    cells: Array  # by axis and point of a block: the number of its cell


def morton_order(
    points: Array, most_tied: int, threads: int, parts: Ints | None = None, rows: Ints | None = None
) -> tuple[Array, Array]:
    """The rows in Morton order, and the depth of the halving between each and the one before.

    Runs of more than `most_tied` points are divided, unless they are identical. Given the
    offsets of `parts` of the points, or of their `rows`, each part is sorted by itself.
    """
    count, points = len(points), read_only(np.ascontiguousarray(points))
    order = np.arange(count, dtype=np.int32) if rows is None else rows.astype(np.int32)
    depths = np.empty(count + PADDING, np.int16)
    runs, size = np.array([[0, count]]), count  # the ranges of `order` that are yet to be divided
    if parts is not None:
        runs = np.column_stack([parts[:-1], parts[1:]])[np.diff(parts) > most_tied]
        size = int((runs[:, 1] - runs[:, 0]).sum())
    row_bits, depth = count.bit_length(), 0
    while len(runs):
        key_bits = min(63 - row_bits - (len(runs) - 1).bit_length(), _MOST_BITS)
        keys = _make_keys(points, order, runs, size, key_bits, row_bits, threads)
        _sort(keys, threads)
        tied = np.empty((size // most_tied + 1, 2), np.int64)
        found, size = _unpack(keys, runs, key_bits, row_bits, depth, most_tied, order, depths, tied)
        runs, depth = tied[:found], min(depth + key_bits, _DEEPEST)
    return order, depths


def _make_keys(
    points: Array, order: Array, runs: Ints, count: int, key_bits: int, row_bits: int, threads: int
) -> Ints:
    """(run, key, row) packed into one integer for each point of the runs."""
    dim, keys = points.shape[1], np.empty(count, np.int64)

    def encode(start: int, stop: int) -> None:
        axes, cells = np.empty(key_bits, np.int64), np.empty((dim, _BLOCK), np.int32)
        scratch = _KeyScratch(np.empty((3, dim)), axes, cells)
        _encode_runs(points, order, runs, start, stop, row_bits, scratch, keys)

    # Each chunk finds the box of a run for itself, so there is just one chunk for each thread.
    run_chunks(encode, count, max(rows_per_chunk(points), -(-count // threads)), threads)
    return keys


def _sort(keys: Ints, threads: int) -> None:
    if threads == 1 or len(keys) < _WORTH_HALVING:
        keys.sort()
        return
    half = (len(keys) + 1) // 2
    keys.partition(half)
    run_chunks(lambda start, stop: keys[start:stop].sort(), len(keys), half, threads)


@inline
def _find_box(points: Array, rows: Array, box: Floats) -> None:
    for block in range(0, rows.size, 4 * _BLOCK):
        last = minimum(block + 4 * _BLOCK, rows.size) - 1
        for axis in range(points.shape[1]):
            rolled()
            below, above = (box[_BELOW, axis], box[_ABOVE, axis]) if block else (-np.inf, -np.inf)
            for i in range((last - block) // 2 + 1):  # from both ends, so that two loads overlap
                rolled()
                one = widen(points[unsigned(rows[unsigned(block + i)]), axis])
                other = widen(points[unsigned(rows[unsigned(last - i)]), axis])
                below = maximum(below, -minimum(one, other))
                above = maximum(above, maximum(one, other))
            box[_BELOW, axis], box[_ABOVE, axis], box[_SIDE, axis] = below, above, below + above


@inline
def _plan_halvings(sides: Floats, axes: Ints) -> None:
    """Fill `axes` with the axis to halve for each bit of the key."""
    for bit in range(axes.size):
        rolled()
        longest = 0
        for axis in range(1, sides.size):
            rolled()
            longest = axis if sides[axis] > sides[longest] else longest
        axes[bit] = longest
        sides[longest] /= 2


@kernel
def _encode_runs(
    points: Array,
    order: Array,
    runs: Ints,
    start: int,
    stop: int,
    row_bits: int,
    scratch: _KeyScratch,
    keys: Ints,
) -> None:
    """Fill `keys[start:stop]`."""
    box, axes, cells = scratch
    end = 0  # of the keys of the runs so far
    for run in range(len(runs)):
        rows = order[runs[run, 0] : runs[run, 1]]
        first, end = end, end + rows.size
        if end <= start or first >= stop:
            continue
        _find_box(points, rows, box)
        _plan_halvings(box[_SIDE], axes)
        for block in range(maximum(first, start), minimum(end, stop), _BLOCK):
            count = minimum(_BLOCK, minimum(end, stop) - block)
            for axis in range(points.shape[1]):
                below = box[_BELOW, axis]
                scale = (2.0**_MOST_BITS - 1) / maximum(below + box[_ABOVE, axis], _SMALLEST_SIDE)
                for i in range(count):
                    rolled()
                    value = widen(points[unsigned(rows[unsigned(block - first + i)]), axis])
                    cells[axis, i] = np.int32((value + below) * scale)
            key = splat(np.int32(0), _BLOCK)
            for bit in range(axes.size):  # take the top bit of that axis's cell number
                rolled()
                cell = load(cells, (axes[bit], 0), _BLOCK)
                key = key + key + ((cell >> _MOST_BITS - 1) & 1)
                store(cells, (axes[bit], 0), cell + cell)
            store(cells, (0, 0), key)
            for i in range(count):
                packed = run << axes.size | cells[0, i]
                keys[unsigned(block + i)] = packed << row_bits | rows[unsigned(block - first + i)]


@kernel
def _unpack(
    keys: Ints,
    runs: Ints,
    key_bits: int,
    row_bits: int,
    depth: int,
    most_tied: int,
    order: Array,
    depths: Array,
    tied: Ints,
) -> tuple[int, int]:
    """Write sorted keys back as rows and depths, and list in `tied` the runs to redo.

    Returns their number and their total size.
    """
    found = size = taken = 0
    for run in range(len(runs)):
        start, stop = runs[run, 0], runs[run, 1]
        shift, taken = taken - start, taken + stop - start  # from a position to its key
        for at in range(start, stop):
            order[unsigned(at)] = keys[unsigned(at + shift)] & ((1 << row_bits) - 1)
        for at in range(start + 1, stop):
            change = (keys[unsigned(at + shift - 1)] ^ keys[unsigned(at + shift)]) >> row_bits
            same_bits = leading_zeros(change) - (64 - key_bits)
            depths[unsigned(at)] = depth + same_bits if change else UNDIVIDED
        if keys[start + shift] >> row_bits == keys[taken - 1] >> row_bits:
            continue  # identical points, since even the ends of their box share a key
        at = start
        while at + most_tied < stop:
            end, place = at + 1, at + shift
            if keys[unsigned(place)] >> row_bits == keys[unsigned(place + most_tied)] >> row_bits:
                while end < stop and depths[unsigned(end)] == UNDIVIDED:
                    end += 1
                tied[found, 0], tied[found, 1] = at, end
                found, size = found + 1, size + end - at
            at = end
    return found, size
