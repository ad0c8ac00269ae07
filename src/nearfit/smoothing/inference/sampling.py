"""An estimate of δ₂ from a sample of the residual matrix's rows, in bounded time and memory."""

import math

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.threads import run_chunks
from nearfit.smoothing.inference.products import squared_products
from nearfit.smoothing.inference.residual_matrix import ResidualMatrix, sum_of_squares

_SKETCH_COLUMNS = 8191  # a prime, so that no pattern in the rows repeats with it
_MAX_BATCHES = 4  # in memory at once


def _chances(sizes: Floats, count: int) -> Floats:
    """Probabilities in proportion to `sizes`, but at most 1, that add up to about `count`."""
    descending = np.sort(sizes)[::-1]
    rests = np.cumsum(descending[::-1])[::-1][:count]
    factors = (count - np.arange(count)) / np.maximum(rests, 1e-100)
    certain = np.argmax(descending[:count] * factors <= 1 + 1e-9)
    chances: Floats = np.minimum(sizes * factors[certain], 1)
    return chances


def _draw(sizes: Floats, count: int) -> tuple[Ints, Floats, Ints]:
    """About `count` rows in rising order, the chance of each, and the pairs that share a stratum.

    Besides the rows that are certain, two are drawn from each stratum, so that the products within
    strata are sampled too.
    """
    chances = _chances(sizes, count)
    ends = np.cumsum(np.where(chances < 1, chances, 0))
    strata = math.ceil(ends[-1] / 2)
    marks = np.arange(strata)[:, None] + np.random.default_rng(0).random((strata, 2))
    drawn = ends.searchsorted(np.sort(marks.ravel()) / strata * ends[-1])
    chosen = np.concatenate([drawn, np.flatnonzero(chances == 1)])
    chances[drawn] *= 2 * strata / max(ends[-1], 1e-100)
    order = chosen.argsort(kind="stable")
    return chosen[order], chances[chosen[order]], order.argsort()[: len(drawn)].reshape(-1, 2)


def _estimate(rows: Floats, pairs: Ints, threads: int) -> float:
    """`squared_products`, where the product of a pair stands for that of each with itself too."""
    within = (
        2 * (a @ b) ** 2 - (a @ a) ** 2 - (b @ b) ** 2
        for a, b in ((rows[i], rows[j]) for i, j in pairs)
    )
    products = squared_products(rows.__getitem__, (len(rows), rows.shape[1]), threads)
    return products + float(sum(within))


def _sketch(rows: Floats, signs: Floats, out: Floats) -> None:
    """Add up columns with random signs in the width of `out`, which keeps products on average."""
    width = out.shape[1]
    for start in range(0, len(signs), width):
        part = rows[:, start : start + width]
        if part.any():
            out[:, : part.shape[1]] += part * signs[start : start + width]


def sampled_delta2(matrix: ResidualMatrix, sizes: Floats, count: int, directions: Floats) -> float:
    """δ₂, from about `count` rows drawn in proportion to their squared norms, the `sizes`.

    What lies along the orthonormal `directions` is summed exactly, and only the rest is sampled.
    """
    n, (chosen, chances, pairs) = len(sizes), _draw(sizes, count)
    width, signs = min(n, _SKETCH_COLUMNS), np.random.default_rng(1).choice([-1.0, 1.0], n)
    sample = np.zeros((len(chosen), width + len(directions)))
    rest, along = sample[:, :width], sample[:, width:]

    def work(start: int, stop: int) -> None:
        _sketch(matrix.rows(chosen[start:stop]), signs, rest[start:stop])

    threads = matrix.problem.threads
    run_chunks(work, len(chosen), matrix.batch, min(threads, _MAX_BATCHES))
    images = np.reshape([matrix.times(each) for each in directions], (-1, n))
    along[:] = images[:, chosen].T
    if len(directions):
        _sketch(directions, signs, sketched := np.zeros((len(directions), width)))
        rest -= along @ sketched
    sample /= np.sqrt(chances[:, None])
    # Columns that the sketch adds together raise the squared products by this on average.
    collisions = sum_of_squares(rest) ** 2 * (1 / width - 1 / n)
    # Replace the sample's estimate of the part along the directions by the true one.
    missed = sum_of_squares(images @ images.T) - _estimate(along, pairs, threads)
    return _estimate(sample, pairs, threads) - collisions + missed
