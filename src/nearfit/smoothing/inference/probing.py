"""An estimate of δ₂ from a few smooths of random signs, for when a rough one will do."""

import math

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.smoothing.inference.residual_matrix import ResidualMatrix, sum_of_squares

_FEW_PROBES, _MANY_PROBES = 8, 32
_MOST_PROBES = 256
_MOST_ENTRIES = 1 << 21  # in all probes beyond the first few; more take longer than a sample
_MARGIN = 5  # standard errors


def probed_delta2(
    matrix: ResidualMatrix, delta1: float, enp: float, tolerance: float, directions: Floats
) -> float | None:
    """δ₂ to `tolerance`, or None if that would take too many probes.

    For independent probes a and b, the mean of (aᵀAb)² is the squared norm of A. With R = L − I,
    A is RᵀR, whose squared norm is δ₂, or RᵀR − I if that is smaller. Probes are a poor measure of
    one large direction. So if L may have some, what lies along these orthonormal `directions` is
    summed exactly.
    """
    n, random = directions.shape[1], np.random.default_rng(0)
    shift, along = float(delta1 > n / 2), np.reshape([*map(matrix.times, directions)], (-1, n))
    known = sum_of_squares(along @ along.T - shift * np.eye(len(along))) + shift * (2 * delta1 - n)
    left = max(enp - sum_of_squares(along + directions), 0) if len(directions) else 0
    count = fewest = _FEW_PROBES if (1 + math.sqrt(left)) ** 4 <= tolerance else _MANY_PROBES
    probes = images = np.empty((0, n))
    while count <= min(_MOST_PROBES, max(_MOST_ENTRIES // n, fewest)):
        new = np.where(random.integers(2, size=(count - len(probes), n), dtype=bool), 1.0, -1.0)
        if len(directions):
            new -= new @ directions.T @ directions
        probes, images = np.vstack([probes, new]), np.vstack([images, *map(matrix.times, new)])
        squares = np.square(images @ images.T - shift * (probes @ probes.T))
        np.fill_diagonal(squares, 0)
        pairs, across = squares.sum(axis=1) / (count - 1), np.square(along @ images.T).sum(axis=0)
        # The jackknife's standard error, or the least that Gaussian products would have.
        error = 2 * max((pairs + across).std(ddof=1) / math.sqrt(count), pairs.mean() / count)
        excess = _MARGIN * error / tolerance
        if excess <= 1:
            return float(known + pairs.mean() + 2 * across.mean())
        if not excess < _MOST_PROBES:
            break
        count = math.ceil(1.2 * count * excess)
    return None
