"""δ₂ = tr M² for M = (I − L)(I − L)ᵀ, the one statistic that needs products of rows of L.

It matters only through the degrees of freedom δ₁²/δ₂. A change of 1.6e-4 in their reciprocal moves
no t interval up to the level 0.999999 by 0.1%.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.smoothing.layout import Model
from nearfit.smoothing.problem import Problem
from nearfit.smoothing.smoother import Smoother

EXACT_ROWS = 2000

_TOLERANCE = 1.6e-4
_BAND = 256
_SMALL_SAMPLE = 1000
_AMPLE_FREEDOM = 500  # from here on, the small sample's error is within the tolerance
_FOLDED_COLUMNS = 8191  # a prime, so that no pattern in the rows repeats with it
_BATCH_ENTRIES = 1 << 22
_KISSING_NUMBERS = {1: 2, 2: 6, 3: 12, 4: 24}


def second_moment(
    problem: Problem, model: Model, smoother: Smoother, leverages: Floats, norms: Floats
) -> float:
    """δ₂, given the diagonal of L and the squared norms of its rows."""
    n = len(norms)
    if n <= EXACT_ROWS:
        return _squared_products(_residual_rows(problem, smoother, np.arange(n)))
    delta1 = n - 2 * float(leverages.sum()) + float(norms.sum())
    if _is_near_delta1(problem, model, norms, delta1):
        return max(delta1, delta1**2 / n)
    diagonal = np.maximum(1 - 2 * leverages + norms, 0)
    delta2 = _sampled(problem, smoother, diagonal, _SMALL_SAMPLE)
    if delta1**2 / delta2 < _AMPLE_FREEDOM:
        return _sampled(problem, smoother, diagonal, EXACT_ROWS)
    return delta2


def _is_near_delta1(problem: Problem, model: Model, norms: Floats, delta1: float) -> bool:
    """Whether δ₁ will do. δ₂ − δ₁ is ‖B‖² − tr B, for B = I − M = L + Lᵀ − LLᵀ."""
    n, enp = len(norms), float(norms.sum())

    def is_near(eigenvalue: float) -> bool:  # given a bound on the largest of LLᵀ
        most = (2 + math.sqrt(eigenvalue)) ** 2 * enp + abs(n - delta1)
        return most <= _TOLERANCE * delta1**2

    if is_near(enp):
        return True
    # Only rows that share a column add to an eigenvalue, and a row is a neighbour of only so many
    # others, unless windows without weight reach further.
    sharing = _KISSING_NUMBERS.get(problem.predictors, n) * model.neighbours
    is_local = sharing < n and bool(problem.weights.all())
    return is_local and is_near(np.partition(norms, -sharing)[-sharing:].sum())


def _residual_rows(problem: Problem, smoother: Smoother, chosen: Ints) -> Floats:
    """Some rows of L − I."""
    points, _, ranks = problem.space.own
    if ranks is None:
        rows = smoother.shares(points[chosen])
    else:
        distinct, repeats = np.unique(ranks[chosen], return_inverse=True)
        rows = smoother.shares(points[distinct])[repeats]
    rows[np.arange(len(chosen)), chosen] -= 1
    return rows


def _squared_products(rows: Floats) -> float:
    """The sum of the squared products of all pairs of rows. Their zero ends are passed over."""
    bands = np.split(rows, range(_BAND, len(rows), _BAND))
    used = [np.flatnonzero(band.any(axis=0)) for band in bands]
    spans = [
        (band, int(at[0]), int(at[-1]) + 1) for band, at in zip(bands, used, strict=True) if len(at)
    ]
    total = 0.0
    for (a, a_start, a_stop), (b, b_start, b_stop) in combinations_with_replacement(spans, 2):
        shared = slice(max(a_start, b_start), min(a_stop, b_stop))
        if shared.start < shared.stop:
            products = a[:, shared] @ b[:, shared].T
            total += (1 if a is b else 2) * float(np.einsum("ij,ij->", products, products))
    return total


def _chances(sizes: Floats, count: int) -> Floats:
    """Probabilities in proportion to `sizes`, but at most 1, that add up to about `count`."""
    descending = np.sort(sizes)[::-1]
    rests = np.cumsum(descending[::-1])[::-1][:count]
    factors = (count - np.arange(count)) / np.maximum(rests, 1e-100)
    certain = np.argmax(descending[:count] * factors <= 1 + 1e-9)
    chances: Floats = np.minimum(sizes * factors[certain], 1)
    return chances


def _folded_rows(problem: Problem, smoother: Smoother, chosen: Ints) -> Floats:
    """Rows of L − I in bounded memory. Adding columns with random signs keeps their products."""
    n = problem.n
    width, signs = min(n, _FOLDED_COLUMNS), np.random.default_rng(1).choice([-1.0, 1.0], n)
    folded, step = np.zeros((len(chosen), width)), max(1, _BATCH_ENTRIES // n)
    for first in range(0, len(chosen), step):
        rows = _residual_rows(problem, smoother, chosen[first : first + step])
        rows *= signs
        for part in np.split(rows, range(width, n, width), axis=1):
            folded[first : first + step, : part.shape[1]] += part
    return folded


def _sampled(problem: Problem, smoother: Smoother, diagonal: Floats, count: int) -> float:
    """δ₂ from the products of about `count` rows, spread evenly by their share of δ₁."""
    n, delta1, chances = len(diagonal), float(diagonal.sum()), _chances(diagonal, count)
    # Besides the rows that are certain, two are drawn from each stratum, so that the products
    # within strata are sampled too.
    ends = np.cumsum(np.where(chances < 1, chances, 0))
    strata = math.ceil(ends[-1] / 2)
    marks = np.arange(strata)[:, None] + np.random.default_rng(0).random((strata, 2))
    drawn = ends.searchsorted(np.sort(marks.ravel()) / strata * ends[-1])
    chosen = np.concatenate([drawn, np.flatnonzero(chances == 1)])
    chances[drawn] *= 2 * strata / max(ends[-1], 1e-100)
    order = chosen.argsort(kind="stable")
    rows = _folded_rows(problem, smoother, chosen[order])
    rows /= np.sqrt(chances[chosen[order], None])
    # Within a stratum, the product of the two draws also stands for that of each with itself.
    first, second = order.argsort()[: len(drawn)].reshape(-1, 2).T
    within = sum(
        2 * (a @ b) ** 2 - (a @ a) ** 2 - (b @ b) ** 2
        for a, b in ((rows[i], rows[j]) for i, j in zip(first, second, strict=True))
    )
    collisions = delta1**2 * (1 / rows.shape[1] - 1 / n)
    return max(_squared_products(rows) + float(within) - collisions, delta1**2 / n)
