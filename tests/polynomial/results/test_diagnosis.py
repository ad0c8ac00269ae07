import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nearfit as nf
from nearfit.polynomial.results import diagnosis

RNG = np.random.default_rng(0)
X = RNG.integers(0, 8, 60).astype(float)
W = RNG.uniform(0.5, 4, 60)
Y = RNG.normal(3 * X + X**2 / 9, W**-0.5)


def hat_and_squares(design, y, weights):
    q = np.linalg.qr(design * np.sqrt(weights)[:, None])[0]
    scaled = y * np.sqrt(weights)
    return (q**2).sum(axis=1), scaled - q @ (q.T @ scaled)


@pytest.mark.parametrize("given", [{}, {"weights": W}, {"sigma": W**-0.5}])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_against_plain_linear_algebra(given, scale):
    weights = W if given else np.ones(60)
    leverage, residuals = hat_and_squares(np.vander(X, 2), Y, weights)
    pure = np.square(hat_and_squares(X[:, None] == np.arange(8), Y, weights)[1]).sum()
    ratio = (residuals @ residuals - pure) / 6 / (pure / 52)
    d = nf.fit(X, Y * scale, 1, **given).diagnose(X, Y * scale, **given)
    assert_allclose(d.lack_of_fit, [ratio, stats.f.sf(ratio, 6, 52)], 1e-10)
    assert_allclose(d.durbin_watson, np.square(np.diff(residuals)).sum() / (residuals @ residuals))
    assert_allclose([d.leverage, d.weighted_residual / scale], [leverage, residuals], 1e-10)
    assert not d.notes


def test_a_robust_fit_is_the_weighted_fit_of_its_table():
    y = Y + 50 * (np.arange(60) % 20 == 3)
    f = nf.fit(X, y, 2, weights=W, robust=True)
    d = f.diagnose(X, y, weights=W)
    assert (d.robustness_weight == 0).sum() == f.outliers >= 3
    assert_allclose(nf.fit(X, y, 2, weights=W * d.robustness_weight).coef, f.coef, 1e-5)
    hat = hat_and_squares(np.vander(X, 3), y, W * d.robustness_weight)[0]
    assert_allclose(d.leverage, hat, 1e-5, 1e-12)
    assert d.lack_of_fit.p > 0.01


@pytest.mark.parametrize("library", ["polars", "pandas", "pyarrow"])
def test_the_table_has_every_row_and_the_tests_only_those_used(library):
    x, y, weights = pd.Series([*X, 1, np.nan], name="dose"), [*Y, 99, 1], [*W, 0, 1]
    d = nf.fit(x, y, 1, weights=weights, nan_policy="omit").diagnose(x, y, weights=weights)
    clean = nf.fit(X, Y, 1, weights=W).diagnose(X, Y, weights=W)
    assert_allclose([*d.lack_of_fit, d.durbin_watson], [*clean.lack_of_fit, clean.durbin_watson])
    table = pickle.loads(pickle.dumps(d)).table(library)
    assert_array_equal(table["dose"], x)
    assert_allclose(table["leverage"], [*clean.leverage, 0, np.nan])
    assert "… and 32 more\nDurbin-Watson" in str(d)


def test_several_predictors_repeat_together():
    x = np.column_stack([X % 3, X // 3])
    d = nf.fit(x, Y, 1).diagnose(x, Y)
    assert "on 5 and 52 degrees" in str(d)
    assert d.back_calculated is None


@pytest.mark.parametrize(
    ("fit", "rows", "why"),
    [
        (lambda: nf.fit(X, Y, 1, weights=W), (X, Y), "differ in weights"),
        (lambda: nf.fit(X, Y, 1), (X[1:], Y[1:]), "not the rows"),
        (lambda: nf.fit(X, Y, 1), (X, Y + 1), "not the rows"),
        (lambda: nf.fit(X, Y, 1), ([], []), "no residuals"),
        (lambda: nf.fit(X, Y, 7), (X, Y), "a term for each"),
        (lambda: nf.fit(W, Y, 1), (W, Y), "no x repeats"),
        (lambda: nf.fit(X, X**2, 1), (X, X**2), "do not differ"),
        (lambda: nf.fit(X, 2 * X, 1), (X, 2 * X), "no residuals"),
    ],
)
def test_notes_say_why_there_is_no_test(fit, rows, why):
    d = fit().diagnose(*rows)
    assert np.isnan(d.lack_of_fit).all()
    assert why in d.notes[0]
    assert why in str(d)


def test_chunks_give_the_same_tests_in_bounded_memory(monkeypatch):
    f = nf.fit(X, Y, 1, weights=W)
    chunks = [
        {"x": X[i : i + 7], "y": Y[i : i + 7], "weights": W[i : i + 7]} for i in range(0, 70, 7)
    ]
    tests, whole = diagnosis.ResidualTests.of_chunks(f, chunks), f.diagnose(X, Y, weights=W)
    assert_allclose(tests.lack_of_fit, whole.lack_of_fit, 1e-12)
    monkeypatch.setattr(diagnosis, "_MOST_LEVELS", 5)
    tests = diagnosis.ResidualTests.of_chunks(f, chunks)
    assert "over 5 distinct x" in tests.notes[0]
    assert_allclose(tests.durbin_watson, whole.durbin_watson, 1e-12)


def test_points_and_a_ridge_count_in_the_degrees_of_freedom():
    through = nf.fit(X, Y, 2, through=[(0, 0)]).diagnose(X, Y)
    plain = nf.fit(X, Y, 2, intercept=False).diagnose(X, Y)
    assert_allclose(through.lack_of_fit, plain.lack_of_fit, 1e-10)
    assert_allclose(through.leverage, plain.leverage, 1e-12, 1e-20)
    f, design = nf.fit(X, Y, 1, weights=W, ridge=99), np.vander(X, 2) * np.sqrt(W)[:, None]
    hat = design @ np.linalg.solve(design.T @ design + np.diag([99, 0]), design.T)
    d = f.diagnose(X, Y, weights=W)
    assert_allclose(d.leverage, hat.diagonal(), 1e-12)
    assert not d.notes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Least-squares fit of degree 1 to 60 rows\ny = "),
        ({"weights": W}, "Weighted least-squares fit"),
        ({"sigma": 1, "robust": True}, "Weighted robust fit"),
        ({"sigma": 1}, "errors come from the known sigma"),
        ({"through": [(0, 0.5)]}, "Constrained to pass through (0, 0.5)"),
        ({"ridge": 2}, "Ridge penalty 2"),
        ({"errors": "unequal"}, "unequal noise (HC3)"),
        ({"errors": "autocorrelated", "lags": 3}, "(Newey-West, 3 lags)"),
    ],
)
def test_a_summary_says_what_kind_of_fit_it_is(options, words):
    assert words in nf.fit(X, Y, 1, **options).summary()
    if options:
        assert words in str(nf.fit_many(X, Y[:, None], 1, **options))


def test_a_summary_states_the_largest_residual():
    f = nf.fit(X, np.exp(X / 4), max_error=0.01)
    largest = abs(f.residuals(X, np.exp(X / 4))).max()
    assert f"Largest residual at the rows: {largest:.6g}" in f.summary()
