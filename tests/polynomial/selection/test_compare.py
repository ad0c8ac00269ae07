import numpy as np
import pytest
import statsmodels.api as sm
from numpy.polynomial.polynomial import polyval, polyvander
from numpy.testing import assert_allclose

import nearfit as nf

rng = np.random.default_rng(0)
X, W = rng.uniform(-1, 2, 30), rng.uniform(0.5, 3, 30)
Y = np.sin(2 * X) + rng.normal(0, 0.2, 30)


def left_out_rms(x, y, degree, weights, **options):
    errors = [
        nf.fit(x[kept], y[kept], degree, weights=weights[kept], **options).residuals(
            x[~kept], y[~kept]
        )
        for kept in ~np.eye(len(y), dtype=bool)
    ]
    return np.sqrt(np.average(np.ravel(errors) ** 2, weights=weights))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weights", [np.ones(30), W])
@pytest.mark.parametrize("x", [X, 1.7e9 + X, np.append(X[1:], 1e6), np.column_stack([X, W])])
def test_each_row_is_that_of_a_separate_fit(x, weights, intercept):
    table = nf.compare_degrees(x, Y, 4, test=(x + 0.1, Y), weights=weights, intercept=intercept)
    assert table.degree.tolist() == list(range(not intercept, 5))
    for row, degree in enumerate(table.degree):
        fit = nf.fit(x, Y, degree, weights=weights, intercept=intercept)
        assert table.train_rms[row] == pytest.approx(fit.rms, rel=1e-12)
        assert table.max_residual[row] == pytest.approx(abs(fit.residuals(x, Y)).max(), rel=1e-12)
        assert table.test_rms[row] == pytest.approx(
            np.sqrt(np.mean(fit.residuals(x + 0.1, Y) ** 2))
        )
        assert table.loo_rms[row] == pytest.approx(
            left_out_rms(x, Y, degree, weights, intercept=intercept)
        )


def test_information_criteria_agree_with_statsmodels():
    table = nf.compare_degrees(X, Y, 3, weights=W)
    peers = [sm.WLS(Y, polyvander(X, degree), W).fit() for degree in range(4)]
    assert_allclose([table.aic, table.bic], np.transpose([(each.aic, each.bic) for each in peers]))


def test_the_table_ends_where_the_rows_do():
    assert nf.compare_degrees(X, Y).degree[-1] == 20
    assert nf.compare_degrees(X[:10].repeat(3), Y).degree[-1] == 8
    full = nf.compare_degrees(X[:10], Y[:10], 12)
    assert (full.degree[-1], full.train_rms[-1]) == (9, 0)
    assert np.isnan([full.loo_rms[-1], full.aic[-1]]).all()
    assert full.table("pandas").shape == (10, 6)
    assert nf.fit([1], [2], "auto").coef.tolist() == [2]


@pytest.mark.parametrize("rows", [40, 1000, 200_000])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_auto_finds_the_true_degree(rows, noise):
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, rows)
        found.append(
            nf.fit(x, polyval(x, [1, 0, 0.3, -2]) + rng.normal(0, noise, rows), "auto").degree
        )
    assert found.count(3) >= 9


def test_auto_sees_a_faint_term_in_many_rows():
    x = np.linspace(-1, 1, 100_000)
    assert nf.fit(x, 0.1 * x**2 + np.random.default_rng(0).normal(size=len(x)), "auto").degree == 2


def test_auto_with_a_far_outlier():
    x = np.append(X, 1e7)
    assert nf.fit(x, x**3 + np.append(Y - np.sin(2 * X), 0), "auto").degree == 3


def test_auto_on_a_surface():
    x = np.column_stack([X, W])
    assert nf.fit(x, X * W + 0.01 * np.cos(1000 * X), "auto").degree == 2


def test_max_error_gives_the_lowest_degree_that_meets_it():
    x = np.linspace(0, 3, 200)
    fit = nf.fit(x, np.exp(x), max_error=1e-6)
    errors = [
        abs(nf.fit(x, np.exp(x), d).residuals(x, np.exp(x))).max()
        for d in (fit.degree - 1, fit.degree)
    ]
    assert errors[0] > 1e-6 >= errors[1]
    assert nf.fit(np.arange(9), np.arange(9) ** 2, max_error=0).degree == 2
    with pytest.raises(ValueError, match=r"the best, degree 3, reaches 0\.\d+"):
        nf.fit(x, np.exp(x), max_error=1e-6, max_degree=3)
    with pytest.raises(ValueError, match="raise max_error or max_degree"):
        nf.fit(x, np.exp(x), max_error=1e-6, max_degree=0)
    with pytest.raises(ValueError, match="max_error must be a number"):
        nf.fit(x, np.exp(x), max_error=True)


def test_degrees_through_a_far_point_are_scored_as_they_are_fitted():
    """Double-double does not resolve the higher terms, so they are solved in decimals."""
    x, through = np.arange(30.0), [(1e4, 1e8)]
    y = x**2 + np.random.default_rng(0).normal(size=30)
    comparison = nf.compare_degrees(x, y, through=through)
    expected = [nf.fit(x, y, int(degree), through=through).rms for degree in comparison.degree]
    assert_allclose(comparison.train_rms, expected, rtol=1e-12)
