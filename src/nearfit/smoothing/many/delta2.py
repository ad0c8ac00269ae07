"""δ₂ = ‖RRᵀ‖² for each of many small groups, from all of its R = L − I."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, splat, total
from nearfit.core.stats.runs import Runs
from nearfit.smoothing.inference.products import add_tile_product, sum_squares


class HatBand(NamedTuple):
    """For each row, the coefficients of the merged rows in its window, and its own merged row."""

    hat: Floats  # (row, merged row less the start)
    starts: Ints
    stops: Ints
    merged: Ints
    merged_weights: Floats


def deltas2(band: HatBand, runs: Runs, weights: Floats, roots: Floats) -> Floats:
    """δ₂ of each run of rows, with L standing for diag(roots)·L·diag(1/roots)."""
    # Each row gets its weight's part of the row that it was merged into.
    shares, strips = weights / band.merged_weights / roots, -(-runs.sizes.max() // LANES)
    tiles, out = np.empty((strips**2, LANES, LANES)), np.empty(len(runs))
    _each_delta2(band, runs.starts, roots, shares, tiles, out)
    return out


@inline
def _fill_tiles(
    band: HatBand, first: int, size: int, roots: Floats, shares: Floats, tiles: Floats
) -> int:
    """Lay one group's R out in tiles as `add_tile_product` takes them; return its strips."""
    strips = (size + LANES - 1) // LANES
    for i in range(strips * LANES):
        row = first + i
        start, stop = (band.starts[row], band.stops[row]) if i < size else (0, 0)
        for j in range(strips * LANES):
            entry = -1.0 if i == j and i < size else 0.0
            if j < size and start <= band.merged[first + j] < stop:
                coefficient = band.hat[row, band.merged[first + j] - start]
                entry += coefficient * shares[first + j] * roots[row]
            tiles[i // LANES * strips + j // LANES, j % LANES, i % LANES] = entry
    return strips


@kernel
def _each_delta2(
    band: HatBand, firsts: Ints, roots: Floats, shares: Floats, tiles: Floats, out: Floats
) -> None:
    for group in range(len(out)):
        first, size = firsts[group], firsts[group + 1] - firsts[group]
        strips = _fill_tiles(band, first, size, roots, shares, tiles)
        squares = zero = splat(0.0)
        for a in range(strips):
            for b in range(a + 1):
                sums = zero, zero, zero, zero, zero, zero, zero, zero
                for place in range(strips):
                    sums = add_tile_product(sums, tiles, a * strips + place, b * strips + place)
                squares += sum_squares(sums) * (1.0 if a == b else 2.0)
        out[group] = total(squares)
