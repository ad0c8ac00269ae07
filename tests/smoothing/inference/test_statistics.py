"""Degrees of freedom, intervals and the choice of span."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import nearfit as nf
from nearfit.smoothing import spec
from nearfit.smoothing.inference import delta2 as delta2_module
from nearfit.smoothing.inference import span_fit
from tests.smoothing import hard
from tests.smoothing.oracles import deltas, smoother_matrix


@pytest.mark.parametrize(
    ("x_kind", "weight_kind", "predictors", "span"),
    [
        ("uniform", "none", 1, 0.02),
        ("many ties", "zeros", 1, 0.1),
        ("few ties", "mild", 1, 0.3),
        ("loose clusters", "mild", 1, 0.25),
        ("uniform", "zeros", 2, 0.1),
        ("few ties", "mild", 2, 0.5),
    ],
)
def test_statistics_are_those_of_the_whole_matrix(x_kind, weight_kind, predictors, span):
    random, n = np.random.default_rng(0), 600
    x, y, weights = hard.make(random, n, x_kind, "noise", weight_kind)
    if predictors == 2:
        x = np.column_stack([x, hard.X_KINDS[x_kind](random, n)])
    smooth = nf.loess(x, y, span, 1, weights)
    weights = np.ones(n) if weights is None else weights
    has_weight = weights > 0
    matrix = smoother_matrix(x, weights, x[has_weight], span, 1)[:, has_weight]
    y, weights = y[has_weight], weights[has_weight]
    delta1, delta2 = deltas(matrix)
    scale = np.sqrt(weights @ (y - matrix @ y) ** 2 / delta1)
    assert_allclose(
        [smooth.trace, smooth.enp, smooth.delta1, smooth.delta2, smooth.residual_sd],
        [np.trace(matrix), np.square(matrix).sum(), delta1, delta2, scale],
        rtol=1e-9,
    )


@pytest.mark.parametrize(
    ("weight_kind", "predictors", "neighbours"),
    [
        ("none", 1, 900),
        ("none", 1, 5),
        ("none", 1, 20),
        ("few heavy", 1, 1200),
        ("wide", 1, 300),
        ("zeros", 1, 300),
        ("zeros", 1, 8),
        ("wide", 1, 6),
        ("none", 2, 12),
        ("wide", 2, 600),
    ],
)
def test_intervals_are_right_beyond_the_exact_size(
    weight_kind, predictors, neighbours, monkeypatch
):
    random, n = np.random.default_rng(1), 3900 if weight_kind == "zeros" else 2600
    x, y, weights = hard.make(random, n, "uniform", "noise", weight_kind)
    x = np.column_stack([x, random.random((n, predictors - 1))])
    monkeypatch.setattr(delta2_module, "_SPARSE_ROWS", 0)
    df = nf.loess(x, y, neighbours / n, weights=weights).df
    monkeypatch.setattr(delta2_module, "EXACT_ROWS", n)
    exact = nf.loess(x, y, neighbours / n, weights=weights).df
    tails = [0.025, 0.0005]
    assert_allclose(stats.t.isf(tails, df), stats.t.isf(tails, exact), rtol=1e-3)


@pytest.mark.parametrize(("predictors", "neighbours"), [(1, 12), (1, 400), (2, 30), (2, 200)])
@pytest.mark.parametrize("light", [1, 1e-3, 0])
def test_ordinary_bands_need_no_sample_of_rows(light, predictors, neighbours, monkeypatch):
    random, n = np.random.default_rng(2), 2800
    x, y = random.random((n, predictors)), random.normal(size=n)
    weights = np.where(abs(x[:, 0] - 0.5) < 0.1, light, 1)
    monkeypatch.delattr(delta2_module, "sampled_delta2")
    df = nf.loess(x, y, neighbours / n, weights=weights).df
    monkeypatch.setattr(delta2_module, "EXACT_ROWS", n)
    assert abs(1 / df - 1 / nf.loess(x, y, neighbours / n, weights=weights).df) < 1.6e-4


def test_probes_allow_for_the_large_direction_of_fading_weights(monkeypatch):
    x, y = np.random.default_rng(3).random((2, 4000))
    weights = np.exp(-60 * np.maximum(x - 0.4, 0))
    monkeypatch.delattr(delta2_module, "sampled_delta2")
    probed = nf.loess(x, y, 0.3, weights=weights)
    assert probed.delta2 > probed.delta1 + 10 * 1.6e-4 * probed.delta1**2
    monkeypatch.setattr(delta2_module, "EXACT_ROWS", 4000)
    assert abs(1 / probed.df - 1 / nf.loess(x, y, 0.3, weights=weights).df) < 1.6e-4


@pytest.mark.parametrize("predictors", [1, 2])
def test_intervals_are_right_when_a_few_directions_hold_the_variance(predictors, monkeypatch):
    """An endless span makes L the hat matrix of one plane, whose δ₁ and δ₂ are known."""
    random, n = np.random.default_rng(6), 8500
    x, is_heavy = random.random((n, predictors)), random.random(n) < 0.5
    x[:, 0] = np.where(is_heavy, x[:, 0] / 1000, x[:, 0] + 1)
    weights, design = np.where(is_heavy, 1, 1e-12), np.column_stack([np.ones(n), x])
    shares = np.linalg.solve(design.T * weights @ design, design.T * weights)
    basis = np.linalg.qr(np.hstack([design, shares.T]))[0]
    delta1, delta2 = np.add(deltas(basis.T @ design @ (shares @ basis)), n - basis.shape[1])
    monkeypatch.setattr(span_fit, "_MAX_BIAS", np.inf)  # keep L, however far from unbiased
    monkeypatch.setattr(spec, "MAX_SPAN", np.inf)
    df = nf.loess(x, random.normal(size=n), 1e9, 1, weights).df
    assert df == pytest.approx(delta1**2 / delta2, rel=1e-4)


@pytest.mark.parametrize("predictors", [1, 2])
def test_very_unequal_weights_get_the_statistics_of_the_standardized_rows(predictors):
    random, n = np.random.default_rng(8), 150
    x, y = random.random((n, predictors)).round(2), random.normal(size=n)
    weights = np.where(x[:, 0] < 0.6, random.uniform(1, 9, n), 1e-5)
    smooth, roots = nf.loess(x, y, 0.5, weights=weights), np.sqrt(weights)
    matrix = roots[:, None] * smoother_matrix(x, weights, x, 0.5, 2) / roots
    expected = np.trace(matrix), np.square(matrix).sum(), *deltas(matrix)
    assert_allclose([smooth.trace, smooth.enp, smooth.delta1, smooth.delta2], expected, rtol=1e-8)


WEIGHTINGS = {
    "equal": lambda random, x: np.ones(len(x)),
    "zeros": lambda random, x: 1.0 * (random.random(len(x)) > 0.45),
    "a run of zeros": lambda random, x: 1.0 * (x < 0.6),
    "mild": lambda random, x: random.uniform(0.2, 4, len(x)),
    "six decades": lambda random, x: 10 ** random.uniform(0, 6, len(x)),
    "a run of light rows": lambda random, x: np.where(x < 0.6, 1, 1e-6),
    "a few heavy rows": lambda random, x: np.where(random.random(len(x)) < 0.05, 1e4, 1),
}


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_bands_cover_as_often_as_they_say(weighting, robust):
    random, n, covered = np.random.default_rng(9), 150, []
    for _ in range(300):
        x = random.random(n)
        weights, truth = WEIGHTINGS[weighting](random, x), 1 + x - 2 * x * x
        y, new = truth + random.normal(size=(2, n)) / np.sqrt(np.where(weights > 0, weights, 1))
        smooth = nf.loess(x, y, 0.5, weights=weights, robust=robust)
        bands = (smooth.interval(), truth), (smooth.interval(kind="prediction"), new)
        covered.append([((low < t) & (t < high))[weights > 0].mean() for (low, high), t in bands])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.02)


def test_a_prediction_after_unequal_weights_needs_the_new_row_s():
    x, y = np.random.default_rng(2).random((2, 50))
    polls = nf.loess(x, y, weights=500 + 1000 * x)
    with pytest.raises(nf.InputError, match="for the new points") as refusal:
        polls.interval(0.5, kind="prediction")
    assert refusal.value.argument == "weights"
    assert np.ptp(polls.interval(0.5, kind="prediction", weights=1000)) < 2
    ones, thousands = (nf.loess(x, y, weights=(x > 0.1) * weight) for weight in (1, 1000))
    assert_allclose(*(each.interval(0.5, kind="prediction") for each in (ones, thousands)))


def test_intervals():
    random = np.random.default_rng(2)
    x, y, weights = random.random((3, 50))
    weights[0] = 0
    smooth, new = nf.loess(x, y, weights=weights), np.array([0.2, 0.7])
    t, error, noise = stats.t.isf(0.05, smooth.df), smooth.stderr_at(new), smooth.residual_sd
    assert_allclose(smooth.interval(new, 0.9), [smooth(new) - t * error, smooth(new) + t * error])
    for given, used in (1, 1), ([4, 9], np.array([4, 9])):
        upper = smooth.interval(new, 0.9, "prediction", weights=given).upper
        assert_allclose(upper, smooth(new) + t * np.sqrt(error**2 + noise**2 / used))
    at_rows = smooth.interval(kind="prediction")
    assert_allclose(at_rows, smooth.interval(x, kind="prediction", weights=weights))
    assert at_rows.upper[0] == np.inf


def corrected_aic(x, y, span):
    matrix, n = smoother_matrix(x, np.ones(len(y)), x, span, 2), len(y)
    trace = np.trace(matrix)
    return np.log(np.mean((y - matrix @ y) ** 2)) + 1 + 2 * (trace + 1) / (n - trace - 2)


@pytest.mark.parametrize("waves", [0.3, 2, 8])
def test_the_chosen_span_has_the_least_corrected_aic(waves):
    random, n = np.random.default_rng(3), 200
    x = random.random(n)
    y = np.sin(2 * np.pi * waves * x) + random.normal(0, 0.3, n)
    smooth = nf.loess(x, y, "auto")
    assert smooth.aicc == pytest.approx(corrected_aic(x, y, smooth.span))
    assert smooth.aicc <= min(nf.loess(x, y, q / n).aicc for q in range(7, n + 1)) + 1e-3
    assert_allclose(smooth.fitted, nf.loess(x, y, smooth.span).fitted)


def test_the_chosen_span_finds_seasons_under_a_trend():
    random, x = np.random.default_rng(4), np.arange(5000)
    truth = x / 500 + 0.5 * np.sin(x / 15)
    smooth = nf.loess(x, truth + random.normal(0, 0.3, 5000), "auto")
    assert np.std(smooth.fitted - truth) < 0.1


@pytest.mark.parametrize("size", [100, 1e30])
def test_outliers_do_not_sway_a_robust_choice_of_span(size):
    random = np.random.default_rng(5)
    x = random.random(400)
    y = np.sin(15 * x) + random.normal(0, 0.1, 400) + size * (random.random(400) < 0.03)
    assert np.std(nf.loess(x, y, "auto", robust=True).fitted - np.sin(15 * x)) < 0.05


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("robust", [False, True])
def test_nothing_depends_on_a_y_without_weight(robust, predictors):
    random = np.random.default_rng(7)
    x, weights = random.random((200, predictors)), random.random(200) > 0.45
    y = 1e3 + np.sin(9 * x[:, 0]) + random.normal(0, 0.1, 200) + 9 * (np.arange(200) % 50 == 1)
    first, *others = (
        nf.loess(x, np.where(weights, y, junk), "auto", 2, weights, robust)
        for junk in (y, 0, 1e308)
    )
    for other in others:
        for name in "span", "fitted", "stderr", "df", "enp", "aicc", "robustness_weights":
            assert_array_equal(getattr(other, name), getattr(first, name))
    assert_allclose(others[0].residuals, np.where(weights, y, 0) - first.fitted, atol=1e-12)


@pytest.mark.parametrize("n", [2, 4, 50])
def test_exact_data_gets_the_widest_span(n):
    assert nf.loess(np.arange(n), 0.1 * np.arange(n), "auto").span == 1


def test_the_larger_sample_of_rows_is_right_too(monkeypatch):
    random, n = np.random.default_rng(1), 2600
    x, y, weights = hard.make(random, n, "uniform", "noise", "wide")
    monkeypatch.setattr(delta2_module, "_is_near_delta1", lambda *_: False)
    monkeypatch.setattr(delta2_module, "probed_delta2", lambda *_: None)
    monkeypatch.setattr(delta2_module, "_AMPLE_FREEDOM", np.inf)
    df = nf.loess(x, y, 6 / n, weights=weights).df
    monkeypatch.setattr(delta2_module, "EXACT_ROWS", n)
    assert abs(1 / df - 1 / nf.loess(x, y, 6 / n, weights=weights).df) < 1.6e-4
