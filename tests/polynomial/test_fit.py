import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.polynomial.polynomial import polyvander
from numpy.testing import assert_allclose

import nearfit as nf

rng = np.random.default_rng(0)
X = rng.uniform(-1, 2, 60)
Y = np.sin(2 * X) + rng.normal(0, 0.2, 60)
W = rng.uniform(0.5, 3, 60)
K = np.arange(10)


def test_ten_samples_of_a_sine():
    y = [-0.333941, 1.425262, 0.853840, 0.982145, 0.244465]
    y += [-0.136371, -0.961705, -1.462275, -0.668861, -0.216649]
    assert_allclose(nf.fit(K / 9, y, 3).coef, [-0.129123, 13.31978, -38.77769, 25.50897], atol=1e-4)


def test_coefficients_belong_to_the_users_x():
    assert nf.fit([10, 20, 30], [21, 41, 61], 1).coef.tolist() == [1, 2]
    assert_allclose(
        nf.fit(1.7e9 + 10 * K, (K - 3) ** 2, 2)(1.7e9 + 10 * K), (K - 3) ** 2, atol=1e-20
    )


def test_sigma_and_weights():
    for errors in ({"sigma": [1, 1, 2]}, {"weights": [1, 1, 0.25]}):
        assert nf.fit([0, 1, 2], [0, 0, 9], 1, **errors).coef[1] == 3
    known = nf.fit([0, 1, 2], [1, 3, 5], 1, sigma=0.5)
    assert known.stderr[1] == pytest.approx(0.125**0.5)
    half = 1.959963984540054 * 0.5 * (4 / 3) ** 0.5
    assert known.interval(1, kind="prediction") == pytest.approx((3 - half, 3 + half))
    with pytest.raises(ValueError, match="give sigma for the new points"):
        nf.fit(X, Y, 1, sigma=W).interval(0, kind="prediction")


@pytest.mark.parametrize("weights", [None, W])
@pytest.mark.parametrize("terms", [[0, 1, 2, 3], [1, 2], [0, 2]])
def test_statistics_agree_with_statsmodels(weights, terms):
    fit, new = nf.fit(X, Y, terms=terms, weights=weights), np.array([-2, 0.5, 3])
    peer = sm.WLS(Y, polyvander(X, 3)[:, terms], 1 if weights is None else weights).fit()
    assert_allclose(fit.coef[terms], peer.params, 1e-11)
    assert_allclose(fit.cov[np.ix_(terms, terms)], peer.cov_params(), 1e-10)
    assert_allclose(fit.pvalues[terms], peer.pvalues, 1e-9)
    assert_allclose(np.transpose(fit.coef_interval(0.9))[terms], peer.conf_int(0.1), 1e-10)
    assert_allclose(
        [fit.r2, fit.residual_sd**2, fit.df], [peer.rsquared, peer.scale, peer.df_resid]
    )
    assert_allclose(fit.residuals(X, Y), peer.resid, atol=1e-13)
    prediction = peer.get_prediction(polyvander(new, 3)[:, terms], weights=np.full(3, 2.0))
    assert_allclose(np.transpose(fit.interval(new)), prediction.conf_int(), 1e-10)
    ours = fit.interval(new, 0.8, "prediction", weights=2)
    assert_allclose(np.transpose(ours), prediction.conf_int(obs=True, alpha=0.2), 1e-10)


def test_without_degrees_of_freedom_only_the_curve_is_defined():
    fit = nf.fit(K / 9, Y[:10], 9)
    assert_allclose(fit(K / 9), Y[:10], 1e-15)
    assert (fit.rms, fit.r2) == (0, 1)
    assert np.isnan([*fit.stderr, fit.residual_sd]).all()
    assert "no degrees of freedom" in fit.summary()
    with pytest.raises(ValueError, match="no degrees of freedom"):
        fit.interval(0.5)
    assert nf.fit([3], [7], 0)(100) == 7


@pytest.mark.parametrize(
    "make",
    [
        list,
        pd.Series,
        pl.Series,
        pa.array,
        np.float32,
        np.uint16,
        lambda a: a.repeat(2)[::2],
        lambda a: a.astype(">i4"),
    ],
)
def test_any_container_gives_the_fit_of_its_values(make):
    x = np.arange(0, 60_000, 1000)
    assert nf.fit(make(x), Y, 4).coef.tolist() == nf.fit(x.astype(float), Y, 4).coef.tolist()


def test_inputs_and_results_are_independent():
    x, y = X.copy(), Y.copy()
    fit = nf.fit(x, y, 2)
    before = fit(X).tolist(), fit.coef.tolist()
    x[:], y[:], fit.coef[:] = 0, 0, 0
    assert (fit(X).tolist(), fit.coef.tolist()) == before


def test_shapes_of_results():
    line, plane = nf.fit(X, Y, 1), nf.fit(np.column_stack([X, W]), Y, 1)
    assert [np.shape(line(x)) for x in (1, [1], [], np.ones((2, 3)))] == [(), (1,), (0,), (2, 3)]
    assert [np.shape(plane(x)) for x in ([1, 2], [[1, 2]])] == [(), (1,)]
    assert np.isnan([line(np.nan), nf.fit(X, Y, 0)(np.nan), plane([1, np.nan])]).all()
    with pytest.raises(ValueError, match="x = inf in row 1"):
        line([0, np.inf])


def test_dates_in_any_unit():
    days = np.datetime64("2021-03-01") + K
    fit = nf.fit(days, (K - 3) ** 2, 2)
    assert (fit.origin, fit.coef.tolist()) == (days[0], [9, -6, 1])
    for x in (days.astype("M8[s]"), pd.Series(days.astype("M8[ns]")), days.tolist(), K):
        assert_allclose(fit(x), (K - 3) ** 2, atol=1e-20)
    assert "days since 2021-03-01" in fit.summary()
    days[0] = "NaT"
    with pytest.raises(ValueError, match=r"NaT\) in row 0"):
        nf.fit(days, K, 1)
    assert nf.fit(days, K, 1, nan_policy="omit").coef.tolist() == [1, 1]


def test_a_surface_names_its_terms_and_matches_columns_by_name():
    frame = pl.DataFrame({"a": X, "b": W})
    fit = nf.fit(frame, pl.Series("z", 1 + X * W), 2)
    assert fit.term_names == ["1", "a", "b", "a^2", "a*b", "b^2"]
    assert_allclose(fit.coef, [1, 0, 0, 0, 1, 0], atol=1e-15)
    assert fit(pd.DataFrame({"b": [3], "a": [2]})) == pytest.approx(7)
    assert nf.fit(frame, Y, 1, intercept=False).terms == [(1, 0), (0, 1)]


def test_rows_that_are_missing_or_weightless_are_left_out():
    x, y, w = X.copy(), Y.copy(), W.copy()
    x[0], y[1], w[2], x[3], w[3] = np.nan, np.nan, np.nan, 1e200, 0
    fit, clean = (
        nf.fit(x, y, 2, weights=w, nan_policy="omit"),
        nf.fit(X[4:], Y[4:], 2, weights=W[4:]),
    )
    assert (fit.n, *fit.coef, *fit.stderr) == (56, *clean.coef, *clean.stderr)


def test_a_bad_row_is_named_wherever_it_lies():
    y = np.zeros(400_000)
    y[[300_001, 399_999]] = np.nan
    with pytest.raises(ValueError, match=r"y has a missing value .* row 300001; .*omit"):
        nf.fit(np.arange(len(y)), y, 1)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, 1, 2, 2], [1, 2, 3, 4], 2), {}, "2 distinct values, which support degree 1 at most"),
        (([1, 2], [1, 2], 2), {}, "2 rows support degree 1 at most"),
        (([], [], 1), {}, "no rows"),
        (([], [], "auto"), {}, "no rows"),
        (([np.nan], [1], 0), {"nan_policy": "omit"}, "no rows"),
        ((X, Y), {}, "give a degree"),
        ((X, Y, -1), {}, "whole number"),
        ((X, Y, 2.5), {}, "whole number"),
        ((X, Y, "best"), {}, "'auto'"),
        ((X, Y, 10**9), {}, "limit of 100"),
        ((np.ones((5, 30)), Y[:5], 9), {}, "limit of 1,000"),
        ((X, Y), {"terms": [10**9]}, "limit of 100"),
        ((X, Y), {"terms": [1, 1]}, "twice"),
        ((X, Y), {"terms": [(1, 1)]}, "one power for each"),
        ((X, Y, 2), {"max_error": 1}, "only one of"),
        ((X, Y, 0), {"intercept": False}, "no term"),
        ((X, Y, 1), {"weights": W, "sigma": W}, "not both"),
        ((X, Y, 1), {"weights": -W}, "weights has -.* in row 0"),
        ((X, Y, 1), {"sigma": 0}, "sigma has 0 in row 0"),
        ((X, np.full(60, np.inf), 1), {"nan_policy": "omit"}, "y has inf in row 0"),
        ((X, np.ones((60, 2)), 1), {}, "fit_many"),
        (([-1, 1, 1], [1, 2, 3]), {"terms": [0, 2]}, "term x\\^2 is a combination"),
        ((np.column_stack([X, W, X + W]), Y, 1), {}, "term x3 is a combination"),
        ((np.column_stack([X, W > 1]), Y, 2), {}, "x2 has only 2 distinct values"),
    ],
)
def test_bad_input_is_refused_with_the_reason(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        nf.fit(*arguments, **options)


def test_summary_keeps_names_as_text():
    fit = nf.fit(pd.Series(X, name="<script>"), Y, 1)
    assert f"{fit.stderr[1]:.4g}" in fit.summary()
    assert "&lt;script&gt;" in fit._repr_html_()
    assert "<script>" not in fit._repr_html_()


@pytest.mark.parametrize("options", [{}, {"sigma": 1}, {"robust": True}, {"intercept": False}])
def test_summaries_steer_no_terminal_and_print_in_cp1252(options):
    name = "a\x1b[2J\x9b\r\n"
    x, y = pd.Series(X, name=name), pd.Series(Y, name=name)
    fit = nf.fit(x, y, "auto", **options)
    fits = nf.fit_many(x, y, 1, by=[f"{name}{i % 12}" for i in range(60)], **options)
    for text in (fit.summary(), repr(fit), repr(fit.derivative()), repr(fits), fit.export("latex")):
        assert text.replace("\n", "").isprintable()
        assert text.encode("cp1252").decode("cp1252") == text
    assert r"a\x1b[2J\x9b\r\n" in fit.summary()


def test_a_prediction_needs_the_new_weight_if_the_rows_differ():
    for robust in (False, True):
        plain = nf.fit(X, Y, 3, robust=robust).interval(0, kind="prediction")
        same = nf.fit(X, Y, 3, weights=1000, robust=robust).interval(0, kind="prediction")
        assert same == pytest.approx(plain)
        with pytest.raises(nf.InputError, match="give weights for the new points") as caught:
            nf.fit(X, Y, 3, weights=W, robust=robust).interval(0, kind="prediction")
        assert caught.value.argument == "weights"


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("errors", [None, "weights", "sigma"])
@pytest.mark.parametrize(("rows", "degree"), [(16, 1), (50, 3)])
def test_95_percent_bands_cover_as_they_say(rows, degree, errors, robust):
    rng, x = np.random.default_rng(1), np.linspace(0, 1, rows)
    sd = 0.1 * (rng.uniform(0.3, 3, rows) if errors else np.ones(rows))
    given = {None: {}, "weights": {"weights": 7 / sd**2}, "sigma": {"sigma": sd}}[errors]
    covered = []
    for _ in range(400):
        y, new = x + sd * rng.normal(size=(2, rows))
        fit = nf.fit(x, y, degree, robust=robust, **given)
        bands = fit.interval(x), fit.interval(x, kind="prediction", **given)
        covered.append(
            [(b.lower < v) & (v < b.upper) for b, v in zip(bands, (x, new), strict=True)]
        )
    assert np.mean(covered, axis=(0, 2)) == pytest.approx([0.95, 0.95], abs=0.02)


def test_memory_does_not_grow_with_the_rows():
    def peak(rows):
        x = np.arange(rows, dtype=np.float32)
        tracemalloc.start()
        nf.fit(x, x, 3, threads=1)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    peak(400_000)
    assert peak(4_000_000) < 1.2 * peak(400_000)


def test_concurrent_callers():
    def work(degree):
        return nf.fit(np.tile(X, 500), np.tile(Y, 500), degree % 8)(X).tolist()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(32))) == list(map(work, range(32)))


def test_y_near_the_largest_float_gives_no_warning():
    x, y = np.arange(6), np.array([1.7, -1.6, 1.2, -1.75, 1, -1.5]) * 1e308
    fit = nf.fit(x, y, "auto")
    assert fit.degree == nf.fit(x, y / 2**1000, "auto").degree
    assert fit.interval(0, kind="prediction") == (-np.inf, np.inf)
    assert fit.coef_interval().lower == -np.inf
    assert nf.compare_degrees(x, y).train_rms[0] == pytest.approx(nf.fit(x, y, 0).rms)


def test_a_plain_fit_imports_nothing_that_only_an_option_needs():
    script = "import sys, nearfit as nf; print(nf.fit([0, 1, 2], [0, 1, 3], 1), *sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "polynomial.solver.gram" in loaded
    assert not re.findall(
        r"polynomial\.\S*(?:robust|sandwich|selection|exact|restrained|roots)", loaded
    )
