import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf

K = np.arange(10.0)


def test_the_standards_themselves_are_answered():
    y = [1, 2.2, 3]
    assert_allclose(nf.fit([1, 2, 3], y, 1).inverse(y), np.subtract(y, 0.2 / 3), 1e-15)


def test_massart(reference_data):
    x, y = pd.read_csv(reference_data / "files/massart.csv").to_numpy().T
    f = nf.fit(x, y, 1)
    ratio, p = f.diagnose(x, y).lack_of_fit
    assert (round(ratio, 4), f"{p:.3e}") == (14.2017, "4.446e-06")
    assert np.round([f.inverse(15), *f.inverse_interval(15)], 4).tolist() == [
        6.0938,
        2.8408,
        9.3048,
    ]


def test_toluene(reference_data):
    x, y = pd.read_csv(reference_data / "files/toluene.csv").to_numpy().T
    f = nf.fit(x, y, 1, weights=1 / x**2)
    assert len(y) == 24
    assert_allclose(f.inverse(y), (y - f.coef[0]) / f.coef[1], 1e-14)
    assert_array_equal(f.diagnose(x, y, weights=1 / x**2).back_calculated, f.inverse(y))


@pytest.mark.parametrize("seed", range(12))
def test_inverse_is_the_nearest_float(seed):
    rng = np.random.default_rng(seed)
    t, offset, scale = (
        np.sort(rng.random(60)),
        [0, -0.5, 1.7e9][seed % 3],
        (-1e50) ** (seed % 5 - 2),
    )
    f = nf.fit(
        offset + t, scale * (np.exp(t) + 1e-4 * rng.normal(size=60)), [1, 2, 5, 14][seed % 4]
    )
    y = f(offset + rng.uniform(t[0], t[-1], 1001))
    x = f.inverse(y)
    for way in -np.inf, np.inf:
        assert (abs(f.residuals(x, y)) <= abs(f.residuals(np.nextafter(x, way), y))).all()
    assert f.solve(y[0]).tolist() == [x[0]]


def test_outside():
    f = nf.fit(K, (K + 1) ** 2, 2)  # it turns at x = -1
    assert_array_equal(
        f.inverse([[0.25, 4], [121, -1]], outside="nan"), [[np.nan, 1], [np.nan] * 2]
    )
    assert f.inverse([0.25, 121, 1e200], outside="extend").tolist() == [-0.5, 10, 1e100]
    with pytest.raises(nf.InputError, match="outside the calibrated range of 1 to 100") as caught:
        f.inverse([4, 121])
    assert (caught.value.argument, caught.value.rows) == ("y", (1,))
    with pytest.raises(nf.InputError, match=r"while it is monotone: it gets to .*, at x = -1;"):
        f.inverse(-1, outside="extend")
    for y, outside, why in (4, "clip", "one of"), (np.inf, "nan", "finite"):
        with pytest.raises(nf.InputError, match=why):
            f.inverse(y, outside)
    assert f.inverse([]).shape == f.inverse_interval([]).lower.shape == (0,)
    with pytest.raises(nf.InputError, match="outside"):  # a slope has no rows
        f.derivative().inverse(21)


def test_curves_that_turn_or_pause():
    f = nf.fit(K, (K - 3) ** 2, 2)
    assert f.inverse([0, 25]).tolist() == [3, 8]
    for call in f.inverse_interval, lambda y: f.inverse(y, "nan"):
        with pytest.raises(nf.InputError, match="not monotone: it turns at x = 3;"):
            call(4)
    assert nf.fit(K, K**3, 3).inverse([-8, 0, 8], "extend").tolist() == [-2, 0, 2]
    assert nf.fit(K, (K - 4) ** 3, 3).inverse([-1, 0, 8]).tolist() == [3, 4, 6]
    with pytest.raises(nf.InputError, match="says nothing of x"):
        nf.fit(K, K * 0, 1).inverse(0)


@pytest.mark.parametrize("slope", [3, -0.3, 0.2, 0.1, 0.0])
def test_a_line_has_fiellers_interval(slope):
    y = slope * K + np.array([1, -1, -1, 1, 0, 0, 1, -1, -1, 1]) / 2
    f, readings = nf.fit(K, y, 1), np.linspace(-5, 30, 36)
    t = (f.coef_interval().upper[1] - f.coef[1]) / f.stderr[1]
    for reading, *ends in zip(readings, *f.inverse_interval(readings, replicates=3), strict=True):
        miss = np.polynomial.Polynomial([reading - f.coef[0], -f.coef[1]])
        variance = [f.cov[0, 0] + f.residual_sd**2 / 3, 2 * f.cov[0, 1], f.cov[1, 1]]
        excess = miss**2 - t**2 * np.polynomial.Polynomial(variance)
        assert_allclose(ends, excess.roots() if excess.coef[2] > 0 else [-np.inf, np.inf], 1e-10)


@pytest.mark.parametrize("degree", [2, 3, 5])
def test_the_ends_are_where_the_band_meets_the_reading(degree):
    rng = np.random.default_rng(degree)
    x = np.repeat(2000 + K, 3)
    sigma, new = 0.02 + (x - 2000) / 200, rng.uniform(0.01, 0.1, 20)
    f, readings = (
        nf.fit(x, rng.normal(np.exp((x - 2000) / 9), sigma), degree, sigma=sigma),
        1.3 + new * 9,
    )
    lower, upper = f.inverse_interval(readings, 0.9, sigma=new)
    assert_allclose(f.interval(lower, 0.9, "prediction", sigma=new).upper, readings, 1e-12)
    assert_allclose(f.interval(upper, 0.9, "prediction", sigma=new).lower, readings, 1e-12)
    with pytest.raises(nf.InputError, match="differ in sigma"):
        f.inverse_interval(readings)


def test_ends_that_the_data_do_not_bound():
    f = nf.fit(K, 10 - (K - 10) ** 2 / 10 + 0.3 * (-1) ** K, 2)
    lower, upper = f.inverse_interval([5, 10.2, 99, np.nan])
    assert lower[0] < f.inverse(5) < upper[0] < 4
    assert 6 < lower[1] < 9  # above the curve's top, but inside its band
    assert np.isnan([lower[2:], upper[2:]]).all()
    weak = nf.fit(K, K + 0.9 * (-1) ** K, 2).inverse_interval(9)
    assert 4 < weak.lower < 9 < weak.upper == np.inf
    assert tuple(nf.fit(K, 2 * K, 1).inverse_interval(3)) == (1.5, 1.5)
    for replicates in 0, 1.5, [1, 2]:
        with pytest.raises(nf.InputError, match="replicates"):
            f.inverse_interval(5, replicates=replicates)


@pytest.mark.parametrize(("degree", "replicates"), [(1, 1), (2, 3)])
def test_coverage(degree, replicates):
    rng, x, hits = np.random.default_rng(0), np.repeat(K[1:7], 2), []
    curve = np.polynomial.Polynomial([1, 2, 0.1][: degree + 1])
    for _ in range(200):
        f = nf.fit(x, rng.normal(curve(x), 0.05 * x), degree, weights=1 / x**2)
        truth = rng.uniform(1, 6, 20)
        y = rng.normal(curve(truth), 0.05 * truth / np.sqrt(replicates))
        lower, upper = f.inverse_interval(y, replicates=replicates, weights=1 / truth**2)
        hits.append((lower <= truth) & (truth <= upper))
    assert 0.93 <= np.mean(hits) <= 0.97


def test_a_curve_through_a_point():
    y = 2 * K + 0.3 * (-1) ** K
    f = nf.fit(K[1:], y[1:], 1, through=[(0, 0)])
    assert f.inverse(0, "extend") == 0
    assert_allclose(f.inverse(y[1:]), y[1:] / f.coef[1], 1e-15)
    plain = nf.fit(K[1:], y[1:], 1, intercept=False)
    assert_allclose(f.inverse_interval(y), plain.inverse_interval(y), 1e-12)
    lower, upper = nf.fit([0, 0, 0], [1, 1.1, 0.9], 1, through=[(1, 3)]).inverse_interval(1)
    assert -0.3 < lower < 0 < upper < 0.3


@pytest.mark.parametrize("option", [{"ridge": 3}, {"errors": "unequal"}, {"robust": True}])
def test_other_kinds_of_fit_invert_their_own_band(option):
    y = 2 * K + 0.3 * (-1) ** K
    f = nf.fit(K, y, 2, **option)
    assert_allclose(f(f.inverse(y)), y, 1e-14)
    band = f.interval(f.inverse_interval(y).lower, kind="prediction")
    assert_allclose(abs(np.array(band) - y).min(axis=0), 0, atol=1e-11)  # y is on an edge of it
