import pickle

import numpy as np
import pytest

import nearfit as nf
from nearfit.polynomial.basis.terms import graded_exponents


def dependent_terms(x, terms):
    """By the rank of ever more columns, which is sure for small integers."""
    design = np.prod(x[:, None] ** np.array(terms), axis=2)
    ranks = [np.linalg.matrix_rank(design[:, : i + 1]) for i in range(len(terms))]
    return tuple(term for term, grew in zip(terms, np.diff([0, *ranks]), strict=True) if not grew)


@pytest.mark.parametrize("seed", range(60))
def test_the_error_lists_just_the_dependent_terms(seed):
    rng = np.random.default_rng(seed)
    predictors, degree, rows = rng.integers([1, 1, 1], [4, 4, 14]).tolist()
    x = rng.integers(-1, rng.integers(1, 4, predictors), (rows, predictors))
    if predictors == 3 and seed % 2:
        x[:, 2] = x[:, 0] - x[:, 1]
    intercept = bool(seed % 3)
    terms = list(map(tuple, graded_exponents(predictors, degree).tolist()))[not intercept :]
    try:
        nf.fit(x, rng.normal(size=rows), degree, intercept=intercept, weights=rng.random(rows))
        found = ()
    except nf.NoUniqueFit as error:
        found = pickle.loads(pickle.dumps(error)).terms
    assert found == dependent_terms(x, terms)


def test_every_entry_point_raises_it(tmp_path):
    x, y = [0, 0, 1, 1], [1, 2, 3, 4]
    sums = nf.Accumulator(3).update(x, y)
    with pytest.warns(UserWarning, match="no fit"):
        nf.fit_many(x, y, 3, by=["a"] * 4).save(tmp_path / "fits")
    for attempt in (
        lambda: nf.fit(x, y, 3, robust=True),
        sums.fit,
        lambda: sums.fit(lambda: [(x, y)]),
        lambda: nf.load(tmp_path / "fits")["a"],
    ):
        with pytest.raises(nf.NoUniqueFit) as caught:
            attempt()
        assert caught.value.terms == ((2,), (3,))
    with pytest.raises(nf.NoUniqueFit) as caught:
        nf.fit([-1, 1, 1, 1, -1], [*y, 0], terms=[0, 2, 4])
    assert caught.value.terms == ((2,), (4,))


def test_a_column_of_ones_is_to_be_dropped():
    with pytest.raises(nf.NoUniqueFit, match=r"x1 has only 1 distinct value.*drop that column"):
        nf.fit([[1, 0], [1, 1], [1, 3], [1, 4]], [1, 2, 3, 5], 1)
