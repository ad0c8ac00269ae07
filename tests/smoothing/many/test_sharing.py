"""Batches and panels agree with smoothing each group alone, on data that is hard for them."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
from nearfit.smoothing.many.batch import GroupBatch
from nearfit.smoothing.many.panel import Panel
from tests.smoothing import hard
from tests.smoothing.oracles import exact_fit

WINDOWS = [
    {},
    {"span": 0.2},
    {"span": 1.5, "degree": 1},
    {"window": 3},
    {"window": 10, "kernel": "uniform"},
    {"radius": 0.4},
    {"window": 9, "side": "past"},
    {"radius": 2, "side": "past", "kernel": "uniform"},
]


def assert_agree(found, expected, y, tolerance=2e-9):
    """Each is within half that share of y's range, which an extrapolation magnifies."""
    size = np.maximum(np.ptp(y), np.abs(expected - np.median(y)))
    assert_array_equal(np.isnan(found), np.isnan(expected))
    assert not (np.abs(found - expected) > tolerance * size + 4e-16 * np.abs(y).max()).any()


def kinds_of(smooths):
    return {type(part) for part in smooths._fit._parts}


def hard_groups(random, count):
    kinds = hard.X_KINDS, hard.Y_KINDS, ["none", "mild", "zeros", "wide"]
    sizes = random.integers(8, 70, count)
    groups = [hard.make(random, n, *(random.choice(list(each)) for each in kinds)) for n in sizes]
    groups = [(x, y, np.ones(len(x)) if w is None else w) for x, y, w in groups]
    order = random.permutation(sizes.sum())
    columns = *map(np.concatenate, zip(*groups, strict=True)), np.arange(count).repeat(sizes)
    return [column[order] for column in columns]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(len(WINDOWS)))
def test_batches_of_hard_groups(seed):
    random, options = np.random.default_rng(seed), WINDOWS[seed]
    x, y, weights, by = hard_groups(random, 40)
    smooths, new = nf.loess_many(x, y, by=by, weights=weights, **options), x * 1.001
    assert GroupBatch in kinds_of(smooths)
    at_new, slopes = smooths(new, by=by), smooths.slope()
    for key, smooth in smooths.items():
        own = by == key
        assert_agree(smooths.fitted[own], smooth.fitted, y[own])
        assert_agree(at_new[own], smooth(new[own]), y[own])
        assert_array_equal(np.isnan(slopes[own]), np.isnan(smooth.slope()))
        if smooth.residual_sd > 1e-6 * np.ptp(y[own]):
            assert_allclose(smooths.stderr[own], smooth.stderr, rtol=1e-5)
            assert_allclose(smooths.df[key], smooth.df, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"window": 9, "side": "past"}], ids=str)
def test_degrees_of_freedom_of_groups_of_any_size(options):
    random = np.random.default_rng(0)
    for sizes in [7, 8, 9, 97, 192], [30, 193]:
        by = np.arange(len(sizes)).repeat(sizes)
        x, y = random.random((2, len(by))).round(2)
        smooths = nf.loess_many(x, y, by=by, **options)
        assert_allclose(smooths.df, [smooth.df for _, smooth in smooths.items()], rtol=1e-9)


@pytest.mark.parametrize("weighting", ["none", "zeros", "wide"])
def test_robust_batches_shed_the_rows_that_each_group_would(weighting):
    random, by = np.random.default_rng(0), np.arange(60).repeat(np.arange(60) % 30 + 12)
    x, weights = (
        random.random(len(by)),
        hard.WEIGHT_KINDS[weighting](random, random.random(len(by))),
    )
    weights = None if weights is None else weights**0.2
    noise = random.standard_t(1 + by % 4) / (1 if weights is None else np.sqrt(weights + 1e-3))
    y = np.sin(4 * x) + noise / 10 - 9999 * (random.random(len(by)) < 0.04 * (by % 3))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        smooths = nf.loess_many(x, y, by=by, weights=weights, robust=True)
        assert kinds_of(smooths) == {GroupBatch}
        for key, smooth in smooths.items():
            found = smooths.robustness_weights[by == key]
            assert_allclose(found, smooth.robustness_weights, atol=1e-6)
            assert_allclose(smooths.stderr[by == key], smooth.stderr, rtol=1e-5)


@pytest.mark.parametrize(
    "kind", sorted(set(hard.X_KINDS) - {"few ties", "many ties", "one big tie"})
)
def test_panels_on_hard_x(kind):
    random = np.random.default_rng(len(kind))
    x, _, weights = hard.make(random, 43, kind, "noise", random.choice(["none", "mild"]))
    rank = x.argsort().argsort() / len(x)
    y = np.array([make(random, rank) for make in list(hard.Y_KINDS.values()) * 4])
    new = np.sort(x)[1:] / 2 + np.sort(x)[:-1] / 2
    for options in WINDOWS[:6]:
        smooths = nf.loess_many(x, y, axis=1, weights=weights, **options)
        assert kinds_of(smooths) == {Panel} or kind == "forty decades"
        at_new, slopes = smooths(new), smooths.slope()
        for key in range(6):
            smooth = smooths[key]
            assert_agree(smooths.fitted[key], smooth.fitted, y[key])
            assert_agree(at_new[key], smooth(new), y[key])
            assert_array_equal(np.isnan(slopes[key]), np.isnan(smooth.slope()))
        assert_allclose(smooths.stderr[2], smooths[2].stderr, rtol=1e-6)
        assert_allclose(smooths.stderr_at(new)[0], smooths[0].stderr_at(new), rtol=1e-6)


@pytest.mark.parametrize("kind", ["even", "timestamps", "uniform"])
def test_a_panel_of_high_degree_is_the_definition(kind):
    random, options = np.random.default_rng(0), {"window": 101, "kernel": "uniform"}
    x, y = np.sort(hard.X_KINDS[kind](random, 150)), 1e6 + random.normal(size=(40, 150))
    smooths = nf.loess_many(x, y, degree=6, axis=1, **options)
    assert kinds_of(smooths) == {Panel}
    for row in 0, 75, 149:
        value, _, y_range = exact_fit(x, y[7], None, x[row], options, 6)
        assert abs(smooths.fitted[7, row] - value) < 1e-9 * y_range
        half, _, _ = exact_fit(x, y[7], None, x[row], options, 6, term=2)
        assert smooths.derivative(order=2)[7, row] == pytest.approx(2 * half, rel=1e-9)


def test_a_line_through_two_tight_clusters_stays_exact_between_them():
    x = np.r_[np.arange(10), 2**40 + np.arange(10)]
    smooths, new = nf.loess_many(x, np.outer(x, np.arange(1, 21)), 2), np.arange(1, 9) * 2.0**36
    assert kinds_of(smooths) == {Panel}
    assert_allclose(smooths(new)[2], 3 * new, rtol=1e-9)


def test_a_far_value_costs_the_rest_of_a_series_no_digits():
    x, y = np.arange(50.0), np.random.default_rng(0).normal(size=(50, 20))
    plain = nf.loess_many(x, y, window=7, kernel="uniform").fitted
    y[20], y[21, 5] = 1e37, -1.7e308
    y[20, 5] = 1.7e308  # whose difference overflows
    for some in y[:, 6:], y:
        fitted = nf.loess_many(x, some, window=7, kernel="uniform").fitted[:, -14:]
        assert_allclose(np.delete(fitted - plain[:, 6:], range(17, 24), axis=0), 0, atol=1e-13)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("is_long", [False, True])
def test_any_scale_of_y(scale, is_long):
    random = np.random.default_rng(0)
    x, y = random.random(30), random.normal(size=(20, 30))
    arguments = (np.tile(x, 20), y.ravel()) if is_long else (x, y)
    options = {"by": np.arange(600) // 30} if is_long else {"axis": 1}
    for weights in None, np.resize(x * 1e-100, len(arguments[0])):
        plain = nf.loess_many(*arguments, weights=weights, **options)
        assert kinds_of(plain) == {Panel}
        scaled = nf.loess_many(arguments[0], arguments[1] * scale, weights=weights, **options)
        assert_allclose(scaled.fitted / scale, plain.fitted, atol=1e-9)
        assert_allclose(scaled.stderr / scale, plain.stderr, rtol=1e-7)
        assert_allclose(plain.stderr.ravel()[:30], plain[0].stderr, rtol=1e-7)


@pytest.mark.parametrize("options", WINDOWS[-2:], ids=str)
def test_no_later_row_changes_the_past(options):
    random = np.random.default_rng(0)
    x, y, weights, by = hard_groups(random, 30)
    is_late = x > np.array([np.median(x[by == key]) for key in range(30)])[by]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        before, after = (
            nf.loess_many(each_x, each_y, by=by, weights=weights, **options).fitted[~is_late]
            for each_x, each_y in ((x, y), (x + is_late * abs(x), np.where(is_late, 1e9, y)))
        )
    assert_array_equal(before, after)


def test_the_number_of_threads_changes_nothing():
    random = np.random.default_rng(0)
    x, y = random.random((2, 100_000))
    for arguments in (
        {"x": x, "y": y, "by": (y * 1e9).astype(int) % 2000},
        {"x": x[:100], "y": y.reshape(100, -1)},
    ):
        one, two = (nf.loess_many(**arguments, threads=threads) for threads in (1, 2))
        assert_array_equal(one.fitted, two.fitted)
        assert_array_equal(one.stderr, two.stderr)
