import numpy as np
import pytest
import statsmodels.api as sm
from numpy.polynomial.polynomial import polyvander
from numpy.testing import assert_allclose

import nearfit as nf

BISQUARE = sm.robust.norms.TukeyBiweight(6 * 0.6744897501960817)  # six median residuals
rng = np.random.default_rng(0)
X = rng.uniform(-1, 2, 400)
Y = 1 + X - 2 * X**2 + rng.normal(0, 0.1, 400) + 30 * (np.arange(400) % 20 == 0)


@pytest.mark.parametrize("size", [1e3, 1e12, 1e37])
def test_exact_data_sheds_its_outliers(size):
    x = np.arange(40.0)
    fit = nf.fit(x, 2 * x + 1 + size * (x == 20) + 5 * (x == 3), 1, robust=True)
    assert (fit.coef.tolist(), fit.outliers, fit.n, fit.rms) == ([1, 2], 2, 40, 0)


def test_agrees_with_statsmodels():
    fit = nf.fit(X, Y, 2, robust=True)
    peer = sm.RLM(Y, polyvander(X, 2), BISQUARE).fit()
    assert_allclose(fit.coef, peer.params, 1e-6)
    assert_allclose(fit.stderr, peer.bse, 0.05)
    assert fit.residual_sd == pytest.approx(0.1, rel=0.15)


def test_prior_weights_scale_the_residuals():
    weights = np.where(np.arange(400) % 20 == 0, 1e-6, 1.0)  # the outliers are merely imprecise
    fit = nf.fit(X, Y, 2, weights=weights, robust=True)
    roots = np.sqrt(weights)
    assert_allclose(
        fit.coef, sm.RLM(Y * roots, polyvander(X, 2) * roots[:, None], BISQUARE).fit().params, 1e-6
    )
    assert_allclose(nf.fit(X, Y, 2, sigma=weights**-0.5, robust=True).coef, fit.coef, 1e-9)


@pytest.mark.filterwarnings("error")
def test_a_heavy_row_at_the_largest_float_is_shed_quietly():
    y, weights = np.append(Y[:-1], -1.7e308), np.append(np.ones(399), 100)
    assert nf.fit(X, y, 2, weights=weights, robust=True).outliers == 21


def test_with_an_automatic_degree_and_in_groups():
    assert nf.fit(X, Y, "auto", robust=True).degree == 2
    fits = nf.fit_many(X, np.column_stack([Y, -Y]), 2, robust=True)
    assert fits.coef[0].tolist() == nf.fit(X, Y, 2, robust=True).coef.tolist()
    assert fits[1].outliers == 20


def test_too_few_rows_to_shed_any():
    assert all(nf.fit(X[i : i + 5], Y[i : i + 5], 2, robust=True).outliers < 2 for i in range(40))
    assert nf.fit([0, 1], [1, 3], 1, robust=True).coef.tolist() == [1, 2]
    assert nf.fit([0, 0, 0, 0, 1, 1], [1, 1, 1, 1, 0, 6], 1, robust=True).coef.tolist() == [1, 2]


@pytest.mark.parametrize("degree", range(1, 6))
@pytest.mark.parametrize("spare", [0, 5, 300])
def test_one_wild_row_anywhere_is_shed(degree, spare):
    rows = 2 * (degree + 1) + 2 + spare
    x = np.arange(rows) * (12 / rows)
    y = 2 + x / 2 + np.random.default_rng(degree).normal(0, 0.1, rows)
    for row in np.unique(np.linspace(0, rows - 1, 14, dtype=int)):
        others = np.arange(rows) != row
        clean = nf.fit(x[others], y[others], degree)(x[others])
        for wild in (-9999, 9.97e36, 1e300):
            for spoiled in ((np.where(others, x, wild), y), (x, np.where(others, y, wild))):
                fit = nf.fit(*spoiled, degree, robust=True)
                assert fit.outliers >= 1 and fit.domain[0] >= 0 and fit.domain[1] < 12
                assert np.median(abs(fit(x[others]) - clean)) < 0.2


@pytest.mark.parametrize("degree", [2, "auto"])
@pytest.mark.parametrize("rows", [100, 3000])
def test_a_wild_block_and_a_fill_value_beside_small_outliers(rows, degree):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, rows)
    y = 3 * x**2 + rng.normal(0, 0.05, rows)
    y[-rows // 4 :], y[5:25:2], y[0] = -9999, y[5:25:2] + 2, 1e37
    fit = nf.fit(x, y, degree, robust=True)
    assert fit.outliers == pytest.approx(rows // 4 + 11, abs=rows // 500)
    assert_allclose(fit.coef, [0, 0, 3], atol=0.3)


def test_a_wild_row_among_several_predictors_and_a_rare_flag():
    x = np.column_stack([X[:60], X[60:120], np.arange(60) < 4])
    y = x @ [1, 2, 3] + 0.01 * np.cos(np.arange(60) ** 2)
    x[30, 1] = 9999
    fit = nf.fit(x, y, 1, robust=True)
    assert fit.outliers == 1
    assert_allclose(fit.coef, [0, 1, 2, 3], atol=0.02)


@pytest.mark.parametrize(
    "x", [10 ** np.linspace(0, 3, 10), np.append(X[:60], X[:40] + 1000), np.exp(2 * X)]
)
def test_far_rows_that_follow_the_curve_are_kept(x):
    y = 1 + x + x**2 / 100 + 0.1 * np.cos(np.arange(len(x)) ** 2)
    assert nf.fit(x, y, 2, robust=True).outliers == 0


@pytest.mark.parametrize("slope", [0, 0.1])
def test_a_collapsed_scale_gives_no_uncertainty(slope, tmp_path):
    x = np.arange(20)
    y = np.tile([0, 0, 0, 1, 0], 4) + slope * x
    nf.fit(x, y, 1, robust=True).save(tmp_path / "fit")
    for fit in (nf.load(tmp_path / "fit"), nf.fit_many(x, y[:, None], 1, robust=True)[0]):
        assert np.isnan([*fit.stderr, *fit.pvalues, fit.residual_sd, fit.stderr_at(1)]).all()
        assert "robust scale is 0" in fit.summary() and "does not vary" not in fit.summary()
        with pytest.raises(nf.InputError, match="robust scale is 0"):
            fit.interval(1)
    assert nf.fit(x, 2 * x, 1, robust=True).stderr.tolist() == [0, 0]
