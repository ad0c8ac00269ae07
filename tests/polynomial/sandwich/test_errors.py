"""`errors=` against statsmodels, exact rationals and simulation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import nearfit as nf
from tests.polynomial.oracles import ExactFit, powers

RNG = np.random.default_rng(0)
X = np.sort(RNG.random(60))
Y = np.sin(5 * X) + X * RNG.normal(0, 0.3, 60)
KINDS = [{"errors": "unequal"}, {"errors": "autocorrelated", "lags": 4}]


@pytest.mark.parametrize(
    ("rows", "lags"), [(60, None), (60, 0), (60, 59), (50_000, None), (50_000, 30)]
)
def test_statsmodels_agrees(rows, lags):
    import statsmodels.api as sm

    rng = np.random.default_rng(rows)
    x, weights = np.round(rng.random(rows), 2), rng.uniform(1, 3, rows)  # shuffled, with ties
    x[::7] += 1e-15 * rng.random(len(x[::7]))
    y, order = np.sin(5 * x) + x * rng.normal(size=rows), np.argsort(x, kind="stable")
    kind = (
        {"cov_type": "HC3"} if lags is None else {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}}
    )
    model = sm.WLS(y[order], np.vander(x[order], 3, True), weights[order])
    theirs = model.fit(use_t=True, **kind)
    errors = "unequal" if lags is None else "autocorrelated"
    fit = nf.fit(x, y, 2, weights=weights, errors=errors, lags=lags)
    assert (fit.errors, fit.lags) == (errors, lags)
    np.testing.assert_allclose(fit.cov, theirs.cov_params(), rtol=1e-9)
    np.testing.assert_allclose(fit.pvalues, theirs.pvalues, rtol=1e-6, atol=1e-300)
    np.testing.assert_allclose(np.transpose(fit.coef_interval()), theirs.conf_int(), rtol=1e-9)
    band = theirs.get_prediction(np.vander([0.1, 2.0], 3, True), weights=1).conf_int()
    np.testing.assert_allclose(np.transpose(fit.interval([0.1, 2.0])), band, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize(
    ("x", "options"),
    [
        (1.7e9 + 100 * X[::4], {}),
        (np.append(X[:14], 300), {}),
        (1950 + 70 * X[::4], {"sigma": 1 + X[:15]}),
        (X[::4], {"ridge": 0.01}),
        (1.7e9 + 100 * X[::4], {"through": [(0, 0)], "ridge": 1e-9}),
    ],
)
def test_exact_rationals_agree(x, options, kind):
    exact, fit = ExactFit(x, Y[::4], powers(2), **options), nf.fit(x, Y[::4], 2, **options, **kind)
    combinations = [*np.eye(3, dtype=int).tolist(), exact.design[2]]
    expected = [exact.sandwich_stderr(each, kind.get("lags")) for each in combinations]
    np.testing.assert_allclose([*fit.stderr, fit.stderr_at(x[2])], expected, rtol=1e-9)


@pytest.mark.parametrize("degree", [2, "auto"])
@pytest.mark.parametrize("kind", [*KINDS, {"errors": "autocorrelated"}], ids=str)
def test_each_group_gets_the_errors_that_it_would_alone(kind, degree, tmp_path):
    series, order = np.column_stack([Y, X + Y / 1e3]), RNG.permutation(120)
    series[3, 0] = np.nan
    long = np.tile(X, 2)[order], series.T.ravel()[order]
    options = kind | {"nan_policy": "omit"}
    nf.fit_many(*long, degree, by=order // 60, **options).save(tmp_path / "fits")
    for fits in nf.load(tmp_path / "fits"), nf.fit_many(X, series, degree, **options):
        for place, y in enumerate(series.T):
            alone = nf.fit(X, y, degree, **options)
            assert fits[place].lags == alone.lags
            np.testing.assert_allclose(fits.pvalues[place, : alone.degree + 1], alone.pvalues, 1e-8)
            np.testing.assert_allclose(fits[place].interval(X), alone.interval(X), rtol=1e-10)


def test_streams_and_dask():
    import dask.array as da

    import nearfit.dask as nfd

    chunks = [{"x": X[i::2], "y": Y[i::2]} for i in range(2)]
    sums = nf.Accumulator(2, errors="unequal").update(**chunks[0]).update(**chunks[1])
    with pytest.raises(nf.InputError, match="chunks again"):
        sums.fit()
    expected = nf.fit(X, Y, 2, errors="unequal").stderr
    np.testing.assert_allclose(sums.fit(lambda: chunks).stderr, expected, rtol=1e-12)
    with pytest.raises(nf.InputError, match="join the chunks"):
        nf.Accumulator(2, errors="autocorrelated")
    x, y = da.from_array(X, 25), da.from_array(Y, 25)
    for kind in KINDS:
        np.testing.assert_allclose(nfd.fit(x, y, 2, **kind).cov, nf.fit(X, Y, 2, **kind).cov, 1e-11)
        ours, theirs = (
            nfd.fit_many(x, y, 1, by=x < 0.5, **kind),
            nf.fit_many(X, Y, 1, by=X < 0.5, **kind),
        )
        np.testing.assert_allclose(ours.stderr, theirs.stderr, rtol=1e-11)


@pytest.mark.parametrize(("rate", "white"), [(0, 0), (0.6, 0), (0.85, 0), (0.9, 0.6)])
def test_chosen_lags_give_intervals_that_cover(rate, white):
    rng = np.random.default_rng(1)
    noise = lfilter([np.sqrt(1 - rate**2)], [1, -rate], rng.normal(size=(640, 2000)), axis=0)[100:]
    noise += np.sqrt(white) * rng.normal(size=noise.shape)
    lower, upper = nf.fit_many(np.arange(540), noise, 1, errors="autocorrelated").coef_interval()
    assert 0.925 < np.mean((lower[:, 1] < 0) & (upper[:, 1] > 0)) < 0.97


def test_a_monthly_temperature_trend(reference_data):
    path = reference_data / "files" / "GLB.Ts+dSST.csv"
    table = np.genfromtxt(path, delimiter=",", skip_header=2, usecols=range(13))
    table = table[table[:, 0] >= 1979]
    x, y = (table[:, :1] + np.arange(12) / 12).ravel(), table[:, 1:].ravel()
    plain = nf.fit(x, y, 1, nan_policy="omit")
    honest = nf.fit(x, y, 1, nan_policy="omit", errors="autocorrelated")
    assert honest.lags >= 24 and honest.stderr[1] > 2.7 * plain.stderr[1]


def test_what_cannot_be_measured():
    alone = nf.fit([0, 0, 0, 1], [1, 2, 4, 3], 1, errors="unequal")
    assert np.isnan(alone.stderr).all() and "whatever its y" in alone.notes[0]
    for kind in "unequal", "autocorrelated":
        assert np.isnan(nf.fit([0, 1], [1, 3], 1, errors=kind).stderr).all()
        assert not nf.fit([0, 1, 2, 3], [1, 3, 5, 7], 1, errors=kind).stderr.any()
    with pytest.warns(UserWarning, match="too many for 5 rows"):
        fits = nf.fit_many(X, Y, 1, by=np.arange(60) < 5, errors="autocorrelated", lags=5)
    assert np.isfinite(fits.stderr).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize(
    "options",
    [
        {"errors": "HC3"},
        {"lags": 3},
        {"errors": "autocorrelated", "lags": -1},
        {"errors": "autocorrelated", "lags": 60},
        {"errors": "unequal", "robust": True},
    ],
    ids=str,
)
def test_refusals(options):
    with pytest.raises(nf.InputError) as caught:
        nf.fit(X, Y, 1, **options)
    assert caught.value.argument in options


@pytest.mark.parametrize("errors", ["unequal", "autocorrelated"])
@pytest.mark.parametrize("ridge", [0, 3])
def test_only_the_ratios_of_sigmas_count(errors, ridge):
    rng = np.random.default_rng(0)
    x, sigma = np.linspace(0, 2, 30), rng.uniform(0.1, 1, 30)
    y = rng.normal(5 * x, sigma)
    weighted = nf.fit(x, y, 2, weights=sigma**-2, errors=errors, ridge=ridge)
    band = weighted.interval(1, kind="prediction", weights=4)
    for unit in 1, 10:
        options = {"sigma": unit * sigma, "errors": errors, "ridge": ridge / unit**2}
        fit, fits = nf.fit(x, y, 2, **options), nf.fit_many(x, y[:, None], 2, **options)
        assert_allclose(fit.cov, weighted.cov, 1e-10)
        for each in fit, fits:
            assert_allclose(
                np.ravel(each.interval(1, kind="prediction", sigma=unit / 2)), band, 1e-10
            )
        found = fit.inverse_interval(5, sigma=unit / 2)
        assert_allclose(found, weighted.inverse_interval(5, weights=4), 1e-9)


def test_prediction_and_inverse_intervals_cover_with_chosen_lags():
    rng = np.random.default_rng(0)
    noise = lfilter([0.8], [1, -0.6], rng.normal(size=(170, 4000)), axis=0)[50:]
    x = np.arange(120.0)
    fits = nf.fit_many(x, x[:, None] + noise, 1, errors="autocorrelated")
    (lower, upper), new = fits.interval(90, kind="prediction"), rng.normal(90, 1, 4000)
    assert 0.93 < np.mean((lower < new) & (new < upper)) < 0.96
    assert_allclose(fits[0].inverse_interval(upper[0]).lower, 90)
    assert "With the chosen lags, t has" in fits[0].summary()
