"""δ₂ = tr M² for M = (I − L)(I − L)ᵀ, the one statistic that needs products of rows of L.

It matters only through the degrees of freedom δ₁²/δ₂. A change of 1.6e-4 in their reciprocal moves
no t interval up to the level 0.999999 by 0.1%.
"""

import math

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.smoothing.inference.probing import probed_delta2
from nearfit.smoothing.inference.products import squared_products
from nearfit.smoothing.inference.residual_matrix import ResidualMatrix
from nearfit.smoothing.inference.robust import MILD_RATIO
from nearfit.smoothing.inference.sampling import sampled_delta2

EXACT_ROWS = 2000

_TOLERANCE = 1.6e-4
# Among several predictors, finding such small windows for each probe takes longer than forming L.
_SPARSE_ROWS, _SPARSE_NEIGHBOURS = 6000, 128
_PROBED_DIRECTIONS = 3
_SMALL_SAMPLE, _LARGE_SAMPLE = 1000, 2000
_AMPLE_FREEDOM = 500  # from here on, the small sample's error is within the tolerance
_KISSING_NUMBERS = {1: 2, 2: 6, 3: 12, 4: 24}


def find_delta2(matrix: ResidualMatrix, delta1: float, leverages: Floats, norms: Floats) -> float:
    """δ₂, given the diagonal of L and the squared norms of its rows."""
    n, problem = len(norms), matrix.problem
    least = delta1**2 / n  # by the Cauchy–Schwarz inequality
    if n > EXACT_ROWS and _is_near_delta1(matrix, norms, delta1):
        return max(delta1, least)
    is_sparse = problem.predictors > 1 and matrix.model.neighbours <= _SPARSE_NEIGHBOURS
    if n <= EXACT_ROWS or (is_sparse and problem.n <= _SPARSE_ROWS):
        return squared_products(matrix.rows, (n, n), problem.threads)
    # Only very unequal weights can give L a large direction.
    is_even = (norms <= MILD_RATIO * leverages).all()
    main = np.empty((0, n)) if is_even else matrix.main_directions(norms)[-_PROBED_DIRECTIONS:]
    if probed := probed_delta2(matrix, delta1, float(norms.sum()), _TOLERANCE * delta1**2, main):
        return max(probed, least)
    diagonal = np.maximum(1 - 2 * leverages + norms, 0)
    delta2 = max(sampled_delta2(matrix, diagonal, _SMALL_SAMPLE, np.empty((0, n))), least)
    if delta1**2 / delta2 >= _AMPLE_FREEDOM:
        return delta2
    directions = matrix.main_directions(norms)
    return max(sampled_delta2(matrix, diagonal, _LARGE_SAMPLE, directions), least)


def _is_near_delta1(matrix: ResidualMatrix, norms: Floats, delta1: float) -> bool:
    """Whether δ₁ will do. δ₂ − δ₁ is ‖B‖² − tr B, for B = I − M = L + Lᵀ − LLᵀ."""
    n, enp = len(norms), float(norms.sum())

    def is_near(eigenvalue: float) -> bool:  # given a bound on the largest of LLᵀ
        most = (2 + math.sqrt(eigenvalue)) ** 2 * enp + abs(n - delta1)
        return most <= _TOLERANCE * delta1**2

    if is_near(enp):
        return True
    # Only rows that share a column add to an eigenvalue, and a row is a neighbour of only so many.
    sharing = _KISSING_NUMBERS.get(matrix.problem.predictors, n) * matrix.model.neighbours
    sharing = n if matrix.model.kernel.is_flat else sharing  # whose ties add any number of rows
    return sharing < n and is_near(np.partition(norms, -sharing)[-sharing:].sum())
