"""δ₂ = tr M² for M = (I − L)(I − L)ᵀ, the one statistic that needs products of rows of L.

It matters only through the degrees of freedom δ₁²/δ₂. A change of 1.6e-4 in their reciprocal moves
no t interval up to the level 0.999999 by 0.1%.
"""

import math

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.smoothing.layout import Model
from nearfit.smoothing.problem import Problem
from nearfit.smoothing.smoother import Smoother

EXACT_ROWS = 2000

_TOLERANCE = 1.6e-4
_SMALL_SAMPLE = 500
_AMPLE_FREEDOM = 500  # from here on, the small sample's error is within the tolerance
_FOLDED_COLUMNS = 8191  # a prime, so that no pattern in the rows repeats with it
_BATCH_ENTRIES = 1 << 22
_KISSING_NUMBERS = {1: 2, 2: 6, 3: 12, 4: 24}


def second_moment(
    problem: Problem, model: Model, smoother: Smoother, leverages: Floats, norms: Floats
) -> float:
    """δ₂, given the diagonal of L and the squared norms of its rows."""
    n = problem.n
    if n <= EXACT_ROWS:
        rows = _residual_rows(problem, smoother, np.arange(n))
        return float(np.square(rows @ rows.T).sum())
    diagonal = np.maximum(1 - 2 * leverages + norms, 0)
    delta1 = float(diagonal.sum())
    if _most_error(problem, model, norms, delta1) <= _TOLERANCE * delta1**2:
        return max(delta1, delta1**2 / n)
    delta2 = _sampled(problem, smoother, diagonal, _SMALL_SAMPLE)
    if delta1**2 / delta2 < _AMPLE_FREEDOM:
        return _sampled(problem, smoother, diagonal, EXACT_ROWS)
    return delta2


def _most_error(problem: Problem, model: Model, norms: Floats, delta1: float) -> float:
    """A bound on |δ₂ − δ₁|, which is |‖B‖² − tr B| for B = I − M = L + Lᵀ − LLᵀ."""
    # ‖L‖₂² is at most the sum of the squared norms of the rows that share a column, and a row
    # is a neighbour of only so many others. A window without weight reaches further.
    sharing = _KISSING_NUMBERS.get(problem.predictors, len(norms)) * model.neighbours
    is_local = sharing < len(norms) and problem.weights.all()
    largest = np.partition(norms, -sharing)[-sharing:] if is_local else norms
    most = (2 + math.sqrt(largest.sum())) ** 2 * float(norms.sum())
    return most + abs(len(norms) - delta1)


def _residual_rows(problem: Problem, smoother: Smoother, chosen: Ints) -> Floats:
    """Some rows of L − I."""
    own = problem.space.own
    places, repeats = np.unique(own.places[chosen], return_inverse=True)
    rows = smoother.shares(own.points[places])[repeats]
    rows[np.arange(len(chosen)), chosen] -= 1
    return rows


def _chances(sizes: Floats, count: int) -> Floats:
    """Probabilities in proportion to `sizes`, but at most 1, that add up to about `count`."""
    descending = np.sort(sizes)[::-1]
    rests = np.cumsum(descending[::-1])[::-1][:count]
    factors = (count - np.arange(count)) / np.maximum(rests, 1e-100)
    certain = np.argmax(descending[:count] * factors <= 1 + 1e-9)
    chances: Floats = np.minimum(sizes * factors[certain], 1)
    return chances


def _sampled(problem: Problem, smoother: Smoother, diagonal: Floats, count: int) -> float:
    """δ₂ from the diagonal of M and the entries among `count` rows, spread evenly by size."""
    n, order = len(diagonal), np.argsort(problem.space.own.places, kind="stable")
    random, chances = np.random.default_rng(0), _chances(diagonal, count)
    # One row is drawn from each stretch of a unit of chance, besides those that are certain.
    starts = np.cumsum(np.where(chances[order] < 1, chances[order], 0))
    marks = np.arange(int(starts[-1] + 1e-6)) + random.random(int(starts[-1] + 1e-6))
    drawn = order[np.minimum(starts.searchsorted(marks), n - 1)]
    chosen = np.concatenate([np.flatnonzero(chances >= 1), drawn])
    chosen = chosen[np.argsort(problem.space.own.places[chosen], kind="stable")]

    # Adding columns together with random signs keeps products of rows, in bounded memory.
    width, signs = min(n, _FOLDED_COLUMNS), random.choice([-1.0, 1.0], n)
    folded, step = np.zeros((len(chosen), width)), max(1, _BATCH_ENTRIES // n)
    for first in range(0, len(chosen), step):
        rows = _residual_rows(problem, smoother, chosen[first : first + step]) * signs
        for part in np.split(rows, range(width, n, width), axis=1):
            folded[first : first + step, : part.shape[1]] += part
    folded /= np.sqrt(chances[chosen, None])
    squares = np.square(folded @ folded.T)
    squares[chosen[:, None] == chosen] = 0
    delta1 = float(diagonal.sum())
    collisions = delta1**2 * (1 / width - 1 / n)
    return max(float(np.square(diagonal).sum() + squares.sum()) - collisions, delta1**2 / n)
