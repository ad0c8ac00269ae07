"""Values, slopes and standard errors against the definition, on data that is hard to sum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.smoothing.local.layout import EMPTY, ESTIMATE, INFLUENCE
from nearfit.smoothing.multivariate.design import MultivariatePoints
from nearfit.smoothing.univariate import fallback
from nearfit.smoothing.univariate.design import UnivariatePoints
from tests.smoothing import hard
from tests.smoothing.oracles import exact_fit, smoother_matrix


def assert_exact(x, y, weights, span, degree, random, checks=3):
    """Compare the two ends, some other rows and a new point with 250-digit fits."""
    smooth = nf.loess(x, y, span, degree, weights)
    first = x.reshape(len(x), -1)[:, 0]
    new = random.uniform(x.min(axis=0), x.max(axis=0), (40, *x.shape[1:]))
    rows = [first.argmin(), first.argmax(), *random.integers(0, len(x), checks)]
    cases = [(x[row], smooth.fitted[row], smooth.stderr[row]) for row in rows]
    for z, value, stderr in [*cases, (new[0], smooth(new)[0], smooth.stderr_at(new)[0])]:
        estimate, variance, y_range = exact_fit(x, y, weights, z, span, degree)
        # Far outside a tight cluster, the estimate itself dwarfs the range of y.
        overshoot = max(abs(estimate - y.mean()) - np.ptp(y), 0)
        assert abs(value - estimate) <= 1e-9 * (y_range + overshoot) + 1e-15 * abs(estimate)
        assert_allclose(stderr, smooth.residual_sd * np.sqrt(variance), rtol=1e-7)


def settings(random):
    return random.choice([0.1, 0.3, 0.5, 0.75, 1, 3]), random.choice([0, 1, 2, 2])


@pytest.mark.parametrize("x_kind", hard.X_KINDS)
def test_one_predictor(x_kind):
    random = np.random.default_rng(list(x_kind.encode()))
    weight_kinds = random.permutation(list(hard.WEIGHT_KINDS))
    for y_kind, weight_kind in zip(hard.Y_KINDS, weight_kinds, strict=True):
        data = hard.make(random, 150, x_kind, y_kind, weight_kind)
        assert_exact(*data, *settings(random), random)


@pytest.mark.parametrize(
    "kinds",
    [
        ("uniform", "outliers", "none"),
        ("uniform", "offset", "few heavy"),
        ("even", "step", "decay"),
        ("timestamps", "decay", "zeros"),
        ("tight clusters", "offset", "none"),
        ("tiny clusters", "smooth", "mild"),
        ("wide lognormal", "noise", "wide"),
        ("far outliers", "smooth", "none"),
    ],
    ids="-".join,
)
def test_wide_windows(kinds):
    random = np.random.default_rng(1)
    assert_exact(*hard.make(random, 3000, *kinds), 0.5, 2, random, checks=2)


@pytest.mark.parametrize("x_kind", hard.X_KINDS)
def test_no_kind_of_data_takes_quadratic_work(x_kind, monkeypatch):
    """Count the rows that the fallback handles; the sweep's work is linear by construction."""
    fit, counts = fallback.fit_each, []

    def counting(rows, blocks, windows, width, workspace, out, hat):
        workspace.roots[:] = np.nan
        fit(rows, blocks, windows, width, workspace, out, hat)
        counts.append(len(out) * np.count_nonzero(~np.isnan(workspace.roots)))

    monkeypatch.setattr(fallback, "fit_each", counting)
    random, n = np.random.default_rng(2), 40_000
    for weight_kind in ("none", "few heavy"):
        x, y, weights = hard.make(random, n, x_kind, "outliers", weight_kind)
        assert np.isfinite(nf.loess(x, y, 0.5, weights=weights).fitted).all()
    assert sum(counts) < 2 * n * 2000  # where a window holds 20,000


STRETCHES = {
    "no weight": lambda x, is_in: (x, 1.0 * ~is_in),
    "no weight at an end": lambda x, is_in: (x, 1.0 * (x < 0.6)),
    "tiny weights": lambda x, is_in: (x, np.where(is_in, 1e-8, 1)),
    "all but no weight": lambda x, is_in: (x, np.where(is_in, 1e-60, 1)),
    "fading weights": lambda x, is_in: (x, np.exp(-60 * x)),
    "a gap": lambda x, is_in: (x + 50 * (x > 0.8), None),
}


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("stretch", STRETCHES)
def test_windows_whose_weight_lies_to_one_side(stretch, predictors, monkeypatch):
    """The fast paths keep most of them, and agree with the fallback and with the definition."""
    random, n = np.random.default_rng(predictors), 4000 // predictors
    x = random.random((n, predictors))
    y = np.sin(4 * x).sum(axis=1) + random.normal(0, 0.3, n)
    x[:, 0], weights = STRETCHES[stretch](x[:, 0], abs(x[:, 0] - 0.5) < 0.2)
    design = UnivariatePoints if predictors == 1 else MultivariatePoints
    eliminate, counts = design._eliminate, []
    monkeypatch.setattr(design, "_eliminate", lambda *a: counts.append(len(a[3])) or eliminate(*a))
    smooth = nf.loess(x, y, 0.3, weights=weights)
    fitted = smooth.fitted
    assert sum(counts) < n / 12
    for row in x[:, 0].argsort()[[int(n * share) for share in (0.39, 0.44, 0.72)]]:
        expected = exact_fit(x, y, weights, x[row], 0.3, 2)[0]
        assert abs(fitted[row] - expected) < 1e-9 * max(np.ptp(y), abs(expected))

    stderr, slopes = smooth.stderr / smooth.residual_sd, smooth.slope()
    monkeypatch.setattr(
        design, "fit_fast", lambda s, rows, job, z: eliminated(eliminate, s, rows, job, z)
    )
    slow = nf.loess(x, y, 0.3, weights=weights)
    assert_allclose(fitted, slow.fitted, 1e-9, 1e-9 * np.ptp(y))
    assert_allclose(stderr, slow.stderr / slow.residual_sd, 1e-7)
    assert_allclose(slopes, slow.slope(), 1e-6, 1e-6)


def eliminated(eliminate, design, rows, job, targets):
    out = eliminate(design, rows, job, targets)
    out[ESTIMATE, out[INFLUENCE] == EMPTY] = np.nan
    return out[: job.result_count(1)]


def test_windows_of_many_runs_of_blocks():
    random = np.random.default_rng(0)
    x, y, points = random.random((9000, 2)), random.normal(size=9000), random.random((9, 2))
    expected = smoother_matrix(x, np.ones(9000), points, 0.8, 2) @ y
    assert_allclose(nf.loess(x, y, 0.8)(points), expected, atol=1e-11)


@pytest.mark.parametrize("x_kind", ["uniform", "few ties", "loose clusters", "timestamps"])
@pytest.mark.parametrize("other_kind", ["lognormal", "few ties", "tight clusters"])
def test_two_predictors(x_kind, other_kind):
    random = np.random.default_rng(list((x_kind + other_kind).encode()))
    for y_kind, weight_kind in ("offset", "none"), ("outliers", "zeros"), ("smooth", "wide"):
        x, y, weights = hard.make(random, 80, x_kind, y_kind, weight_kind)
        x = np.column_stack([x, hard.X_KINDS[other_kind](random, 80)])
        assert_exact(x, y, weights, random.choice([0.4, 0.75, 2]), 2, random, checks=1)


@pytest.mark.parametrize(
    ("n", "predictors", "span", "degree"),
    [(3000, 2, 0.01, 2), (2000, 2, 0.5, 2), (1001, 3, 0.03, 1), (200, 6, 0.6, 2), (99, 9, 2, 1)],
)
def test_neighbourhoods_among_many_rows(n, predictors, span, degree):
    random = np.random.default_rng(n)
    x, y = random.lognormal(0, 0.5, (n, predictors)), random.normal(size=n)
    x[:, 0] = (x[:, 0] * 64).round()
    rows, new = random.integers(0, n, 40), random.lognormal(0, 0.6, (70, predictors))
    smooth = nf.loess(x, y, span, degree)
    expected = smoother_matrix(x, np.ones(n), x[rows], span, degree) @ y
    assert_allclose(smooth.fitted[rows], expected, atol=1e-9)
    expected = smoother_matrix(x, np.ones(n), new, span, degree) @ y
    assert_allclose(smooth(new), expected, atol=1e-9)


def test_far_outliers_in_the_window_do_not_hide_the_other_rows():
    random = np.random.default_rng(66)
    x = np.column_stack([hard.X_KINDS["far outliers"](random, 80) for _ in range(2)])
    y = random.normal(size=80)
    expected = [exact_fit(x, y, None, z, 2, 2)[0] for z in x[:3]]
    assert_allclose(nf.loess(x, y, 2).fitted[:3], expected, atol=1e-9)


@pytest.mark.parametrize("distance", [1e3, 1e6, 1e9, 1e13, 1e18])
def test_points_far_from_rows_with_several_predictors(distance):
    random = np.random.default_rng(10)
    x, y = random.normal(size=(60, 2)), random.normal(size=60)
    smooth = nf.loess(x, y, 0.5)
    for z in distance * random.normal(size=(3, 2)):
        estimate, variance, _ = exact_fit(x, y, None, z, 0.5, 2)
        assert smooth(z) == pytest.approx(estimate, rel=1e-9)
        assert smooth.stderr_at(z) == pytest.approx(smooth.residual_sd * variance**0.5, rel=1e-7)


@pytest.mark.parametrize("x_kind", ["far outliers", "wide lognormal", "forty decades"])
@pytest.mark.parametrize("weight_kind", ["none", "zeros", "decay"])
def test_rows_whose_distances_round_alike(x_kind, weight_kind):
    random = np.random.default_rng(11)
    x, y, weights = hard.make(random, 60, x_kind, "noise", weight_kind)
    x = np.column_stack([x, random.random(60)])
    for span in 0.6, 1:
        assert_exact(x, y, weights, span, 2, random)


def test_a_predictor_with_two_values_keeps_the_other_terms():
    random = np.random.default_rng(3)
    x = np.column_stack([random.random(100), random.random(100) < 0.5])
    y = x[:, 0] ** 2 + 3 * x[:, 0] * x[:, 1]
    for span in 0.3, 0.9:
        assert_allclose(nf.loess(x, y, span).fitted, y, atol=1e-12)


@pytest.mark.parametrize("kinds", [["uniform"], ["tight clusters"], ["uniform", "lognormal"]])
def test_slopes(kinds):
    random = np.random.default_rng(4)
    x = np.column_stack([hard.X_KINDS[kind](random, 100) for kind in kinds])
    y, weights = random.normal(size=100), random.random(100)
    smooth = nf.loess(x, y, 0.4, weights=weights)
    slopes = smooth.slope().reshape(100, -1)
    for row, axis in np.ndindex(4, len(kinds)):
        expected = exact_fit(x, y, weights, x[row], 0.4, 2, term=1 + axis)[0]
        assert slopes[row, axis] == pytest.approx(expected, rel=1e-7)
    assert_allclose(smooth.slope(x[:3]).reshape(3, -1), slopes[:3], rtol=1e-7)


@pytest.mark.parametrize("predictors", [1, 2])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_extreme_magnitudes_only_scale_the_result(predictors, robust, scale):
    random = np.random.default_rng(5)
    x, (y, weights) = random.normal(size=(60, predictors)), random.random((2, 60))
    plain = nf.loess(x, y, 0.5, 2, weights, robust)
    for x_scale, y_scale, weight_scale in np.where(np.eye(3), scale, 1):
        scaled = nf.loess(x * x_scale, y * y_scale, 0.5, 2, weights * weight_scale, robust)
        assert_allclose(scaled.fitted / y_scale, plain.fitted, rtol=1e-9)
        assert_allclose(scaled.interval(x * x_scale)[1] / y_scale, plain.interval(x)[1], rtol=1e-9)
        assert_allclose(scaled.slope() * x_scale / y_scale, plain.slope(), rtol=1e-7)
        assert_allclose(scaled.residual_sd / y_scale / weight_scale**0.5, plain.residual_sd)


def test_a_row_on_the_edge_counts_for_nothing():
    random = np.random.default_rng(9)
    x, y = np.append(0, 1 + random.random(30)), np.append(1e100, random.normal(size=30))
    expected = nf.loess(x, np.append(0, y[1:]), span=1)
    is_edge = x > x.max() / 2
    assert_allclose(nf.loess(x, y, span=1).fitted[is_edge], expected.fitted[is_edge], atol=1e-9)


def test_a_heavy_row_counts_however_near_the_edge():
    x, y = np.array([0, 1e-20, *range(1, 9)]), np.array([0, 5, *np.ones(8)])
    weights = np.where(x == 1e-20, 1e80, 1)
    assert nf.loess(x, y, 1, 0, weights).fitted[-1] == pytest.approx(5)


def test_one_row_at_1e300_leaves_the_others_alone():
    random = np.random.default_rng(6)
    x, y = np.append(random.random(50), 1e300), random.normal(size=51)
    smooth = nf.loess(x, y, 25 / 51)
    assert_allclose(smooth.fitted, [*nf.loess(x[:50], y[:50], 0.5).fitted, y[50]], atol=1e-12)


@pytest.mark.parametrize(
    ("x_kind", "n", "predictors"), [("bursts", 20_000, 1), ("uniform", 3000, 2)]
)
def test_results_do_not_depend_on_the_threads(x_kind, n, predictors):
    random = np.random.default_rng(7)
    x = np.column_stack([hard.X_KINDS[x_kind](random, n) for _ in range(predictors)])
    y = random.normal(size=n)
    one, many = (nf.loess(x, y, 0.2, robust=True, threads=threads) for threads in (1, 3))
    assert_array_equal(one.interval(), many.interval())


@pytest.mark.parametrize(
    "x_kind", ["uniform", "even", "many ties", "tiny clusters", "far outliers"]
)
def test_the_order_of_many_rows_does_not_matter(x_kind):
    random = np.random.default_rng(8)
    x, y, _ = hard.make(random, 9000, x_kind)
    order = x.argsort()
    expected = nf.loess(x[order], y[order], 0.01, 1).fitted
    assert_allclose(nf.loess(x, y, 0.01, 1).fitted[order], expected, atol=1e-10)
