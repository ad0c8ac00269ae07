"""An estimate of δ₂ from a few smooths of random signs, for when a rough one will do."""

import math

import numpy as np

from nearfit.smoothing.inference.residual_matrix import ResidualMatrix

_FEW_PROBES, _MANY_PROBES, _MOST_PROBES = 8, 32, 256
_MOST_ENTRIES = 1 << 23  # in all probes
_MARGIN = 5  # standard errors


def probed_delta2(
    matrix: ResidualMatrix, n: int, delta1: float, tolerance: float, may_be_lumpy: bool
) -> float | None:
    """δ₂ to `tolerance`, or None if that would take too many probes.

    For independent probes a and b, the mean of (aᵀAb)² is the squared norm of A. With R = L − I,
    A is RᵀR, whose squared norm is δ₂, or I − RᵀR if that is smaller. If one direction may hold
    much of it, a few probes are not trusted, since they can all miss that.
    """
    random, shift = np.random.default_rng(0), float(delta1 > n / 2)
    probes = images = np.empty((0, n))
    count, fewest = _FEW_PROBES, _MANY_PROBES if may_be_lumpy else _FEW_PROBES
    while count <= min(_MOST_PROBES, _MOST_ENTRIES // n):
        new = np.where(random.integers(2, size=(count - len(probes), n), dtype=bool), 1.0, -1.0)
        probes, images = np.vstack([probes, new]), np.vstack([images, *map(matrix.times, new)])
        squares = np.square(images @ images.T - shift * (probes @ probes.T))
        np.fill_diagonal(squares, 0)
        means = squares.sum(axis=1) / (count - 1)
        # The jackknife's standard error, or the least that Gaussian products would have.
        error = 2 * max(means.std(ddof=1) / math.sqrt(count), means.mean() / count)
        if _MARGIN * error <= tolerance and count >= fewest:
            return float(means.mean()) + shift * (2 * delta1 - n)
        if not _MARGIN * error / tolerance < _MOST_PROBES:
            break
        count = max(math.ceil(1.2 * count * _MARGIN * error / tolerance), fewest)
    return None
