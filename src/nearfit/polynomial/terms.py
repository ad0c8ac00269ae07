"""The terms of a polynomial, as rows of exponents."""

from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np

from nearfit.core.arrays import Ints, read_only


@lru_cache(maxsize=64)
def graded_exponents(predictors: int, degree: int) -> Ints:
    """Every term up to a total degree, in graded lexicographic order: 1, a, b, a², ab, b², …

    The result is read-only and has shape (terms, predictors).
    """
    rows = [
        [factors.count(predictor) for predictor in range(predictors)]
        for total in range(degree + 1)
        for factors in combinations_with_replacement(range(predictors), total)
    ]
    return read_only(np.array(rows, np.int64))
