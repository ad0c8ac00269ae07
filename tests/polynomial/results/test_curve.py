import numpy as np
import pytest
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose

import nearfit as nf
from tests.polynomial.oracles import ExactFit, design_row, dot, powers

K = np.arange(10.0)
CUBIC = Polynomial.fromroots([-4, 2, 7.5])


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_calculus_and_roots(offset):
    fit = nf.fit(offset + K, CUBIC(K), 3)
    for order in range(6):
        assert_allclose(fit.derivative(order)(offset + K), CUBIC.deriv(order)(K), 1e-15, 1e-20)
    assert fit.integral(offset + 1, offset + 3) == pytest.approx(CUBIC.integ(lbnd=1)(3), rel=1e-15)
    assert_allclose(fit.antiderivative()(offset + K), CUBIC.integ()(K), 1e-14, 1e-20)
    assert (fit.roots() - offset).tolist() == [-4, 2, 7.5]
    assert (fit.solve(0) - offset).tolist() == [2, 7.5]
    assert fit.solve(1e6).size == 0
    assert_allclose(fit.to_numpy()(offset + K), CUBIC(K), atol=1e-11)


def test_derived_curves_have_coefficients():
    fit = nf.fit(K + 1, CUBIC(K + 1), 3)
    assert_allclose(fit.derivative().coef, CUBIC.deriv().coef, 1e-15)
    assert_allclose(fit.antiderivative().coef, CUBIC.integ(lbnd=1).coef, 1e-15)
    assert fit.antiderivative(0).coef[0] == 0
    assert_allclose(fit.to_numpy().coef, fit.coef)


def test_a_product_without_squares_can_be_evaluated():
    x = np.column_stack([K, K % 3])
    assert nf.fit(x, 1 + 2 * x.prod(axis=1), terms=[(0, 0), (1, 1)])([2, 5]) == 21


def test_partial_derivatives():
    x = np.random.default_rng(0).integers(0, 9, (30, 2))
    fit = nf.fit(x, x[:, 0] ** 2 * x[:, 1], 3)
    assert [fit.derivative(by=by)([2, 5]) for by in ("x1", 1)] == pytest.approx([20, 4])
    with pytest.raises(ValueError, match="which predictor"):
        fit.derivative()
    with pytest.raises(ValueError, match="by must be a whole number"):
        fit.derivative(by=0.0)
    with pytest.raises(ValueError, match="one predictor"):
        fit.roots()


@pytest.mark.parametrize(
    ("y", "degree", "roots"),
    [
        ((K - 3) ** 2, 2, [3]),
        ((3 * K - 1) ** 2, 4, [1 / 3]),
        ((K - 2) ** 3, 3, [2]),
        (K**2 + 1, 2, []),
        (2 * K, 3, [0]),
        (K * 0 + 1, 1, []),
        (K + 1e12, 1, [-1e12]),
    ],
)
def test_each_real_root_is_given_once(y, degree, roots):
    assert_allclose(nf.fit(K, y, degree).roots(), roots, 1e-15)


@pytest.mark.parametrize("seed", range(10))
def test_roots_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    fit = nf.fit(rng.normal(size=30), rng.normal(size=30), seed + 1)
    theirs = Polynomial(fit.coef).roots()
    assert_allclose(fit.roots(), np.sort(theirs[theirs.imag == 0].real), 1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_a_root_is_the_nearest_float(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=12) * 10.0 ** rng.integers(-20, 20), rng.normal(size=12)
    fit, exact = nf.fit(x, y, 5), ExactFit(x, y, powers(5))
    assert len(fit.roots())
    for root in fit.roots():
        near = np.nextafter(root, [-np.inf, root, np.inf]).tolist()
        values = [dot(design_row([each], exact.terms), exact.coef) for each in near]
        assert values[0] * values[2] < 0
        assert abs(values[1]) == min(map(abs, values))


def test_inverse_calibrates():
    fit, x = nf.fit(K, np.exp(K / 4), 4), np.linspace(0, 9, 50)
    assert_allclose(fit.inverse(fit(x)), x, atol=1e-14)
    assert np.isnan(fit.inverse(np.nan))
    with pytest.raises(ValueError, match=r"y has 99\.0 in row 1, outside the calibrated range"):
        fit.inverse([2, 99])
    with pytest.raises(ValueError, match="2 times"):
        nf.fit(K, (K - 3) ** 2, 2).inverse(1)
    with pytest.raises(ValueError, match="every x"):
        nf.fit(K, K * 0, 1).roots()


def test_solutions_are_dates_if_x_was():
    fit = nf.fit(np.datetime64("2020-01-01") + np.arange(10), 2 * K, 1)
    assert fit.solve(3) == np.datetime64("2020-01-02T12") == fit.inverse(3)
    assert np.isnat(fit.inverse(np.nan))
    flat = nf.fit(np.arange(10).astype("M8[D]").astype("M8[ns]"), K + 365_242, 1)
    assert flat.roots() == np.datetime64("0970-01-01")
    assert fit.integral(np.datetime64("2020-01-02"), np.datetime64("2020-01-04")) == 8
