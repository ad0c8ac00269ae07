"""The sum of the squared products of a matrix's rows, from those of its tiles that are not zero.

BLAS could skip only whole ranges of columns, and on a busy machine its threads stall for far longer
than a small matrix takes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, Lanes, bits, load, minimum, splat, total
from nearfit.core.simd.tracing import TracedArray, VectorTuple, dot, unrolled
from nearfit.core.threads import run_chunks

_BATCH = 256  # rows that are made at a time
_STRIPS = 4  # that are multiplied by each other strip while it is in the cache
_THREADS_FROM = 4000  # tiles


class _Tiles(NamedTuple):
    """A matrix in strips of 8 rows, each cut into tiles of 8 columns. Tiles count from 1."""

    values: Floats  # (tile, column, row)
    places: Ints  # how far along its strip each tile is
    numbers: Ints  # (strip, place): the tile there, or 0 if it is all zero
    ends: Ints  # the tiles of strip i are those after ends[i], up to ends[i + 1]


def squared_products(rows: Callable[[Ints], Floats], shape: tuple[int, int], threads: int) -> float:
    """‖AAᵀ‖², for the matrix A of this shape whose `rows` can be had by their numbers."""
    strips, places = (-(-size // LANES) for size in shape)
    values = np.zeros((strips * places + 1, LANES, LANES))  # what is not written takes no memory
    numbers, ends = np.zeros((strips, places), np.int64), np.zeros(strips + 1, np.int64)
    tiles = _Tiles(values, np.empty(len(values), np.int64), numbers, ends)
    for first in range(0, shape[0], _BATCH):
        batch = rows(np.arange(first, min(first + _BATCH, shape[0])))
        _add_rows(tiles, np.ascontiguousarray(batch), first)
    chunk = 2 * _STRIPS if ends[-1] > _THREADS_FROM else strips
    return sum(run_chunks(partial(_multiply, tiles), strips, chunk, threads))


@kernel
def _add_rows(tiles: _Tiles, rows: Floats, first: int) -> None:
    count, width = tiles.ends[first // LANES], rows.shape[1]
    for row in range(len(rows)):
        strip = (first + row) // LANES
        for start in range(0, width, LANES):
            if start + LANES <= width and not bits(load(rows, (row, start)) != 0.0):
                continue
            place = start // LANES
            for column in range(minimum(LANES, width - start)):
                if rows[row, start + column] == 0:
                    continue
                if not tiles.numbers[strip, place]:
                    count += 1
                    tiles.numbers[strip, place], tiles.places[count] = count, place
                tile = tiles.numbers[strip, place]
                tiles.values[tile, column, row % LANES] = rows[row, start + column]
        tiles.ends[strip + 1] = count


@unrolled
def add_tile_product(sums: VectorTuple, values: TracedArray, a: Any, b: Any) -> VectorTuple:
    """Add the products of the rows of tile a, one in each lane, with each row of tile b."""
    for column in range(LANES):
        left = values.load(a, column, 0)
        sums = tuple(each.plus(left, values.at(b, column, row)) for row, each in enumerate(sums))
    return sums


@unrolled
def sum_squares(sums: VectorTuple) -> Lanes:
    return dot(sums, sums)


@kernel
def _multiply(tiles: _Tiles, start: int, stop: int) -> float:
    """The part that pairs each strip from `start` to `stop` with itself and the later ones."""
    squares = zero = splat(0.0)
    for first in range(start, stop, _STRIPS):
        for other in range(first, len(tiles.numbers)):
            for strip in range(first, minimum(minimum(first + _STRIPS, stop), other + 1)):
                sums = zero, zero, zero, zero, zero, zero, zero, zero
                for tile in range(tiles.ends[strip] + 1, tiles.ends[strip + 1] + 1):
                    partner = tiles.numbers[other, tiles.places[tile]]
                    if partner:
                        sums = add_tile_product(sums, tiles.values, tile, partner)
                squares += sum_squares(sums) * (1.0 if strip == other else 2.0)
    return total(squares)  # type: ignore[no-any-return]
