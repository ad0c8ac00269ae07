"""Windows by rows, by radius and of the past, under each kernel and up to degree 6."""

import math
import pickle
from datetime import timedelta
from decimal import localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter

import nearfit as nf
from nearfit.smoothing.univariate import fallback
from tests.smoothing import hard
from tests.smoothing.oracles import DIGITS, exact, exact_fit, exact_hat_row

# Each is compiled, so there are few.
SHAPES = [("uniform", 1), ("uniform", 6), ("epanechnikov", 2), ("tricube", 2)]
X = np.arange(30.0)
Y = np.sin(X / 4) + np.cos(X**2) / 5


def draw_options(random, x, kernel):
    options = {"kernel": kernel, "side": str(random.choice(["both", "past"]))}
    rows = int(random.choice([1, 3, 8, 21, len(x) // 3, 2 * len(x)]))
    if random.random() < 0.5:
        return options | {"window": rows}
    distances = np.sort(abs(x - random.choice(x)))  # so that a row lies on an edge, or all but
    radius = float(distances[min(rows, len(x) - 1)] or 0.5)
    return options | {"radius": radius if kernel == "uniform" else radius * 1.01}


def worst_error(x, y, weights, options, degree, random, checks=3):
    """The largest error of some values and derivatives, as a share of what y's range allows."""
    smooth, worst = nf.loess(x, y, degree=degree, weights=weights, **options), 0.0
    new = random.uniform(x.min(), x.max(), 20)
    weights = np.ones(len(x)) if weights is None else weights
    for order in {0, int(random.integers(degree + 1))}:
        at_rows = smooth.derivative(order=order) if order else smooth.fitted
        rows = [x.argmin(), x.argmax(), *random.integers(0, len(x), checks)]
        cases = zip(
            [*x[rows], new[0]], [*at_rows[rows], smooth.derivative(new, order)[0]], strict=True
        )
        for z, value in cases:
            with localcontext(prec=DIGITS):
                hat, used = exact_hat_row(x, weights, z, options, degree, order)
                expected = float((hat[used] * exact(y[used])).sum()) * math.factorial(order)
            assert np.isnan(value) == np.isnan(expected), (z, order, value, expected)
            if not np.isnan(value):
                width = abs(x[used] - z).max() or 1
                size = np.ptp(y[used]) * math.factorial(order) / width**order
                size += abs(expected - (0 if order else y[used[0]])) + 1e-6 * abs(expected)
                worst = max(worst, abs(value - expected) / (size or 1e-300))
    return worst


@pytest.mark.parametrize("x_kind", hard.X_KINDS)
def test_values_and_derivatives_match_the_definition(x_kind):
    random = np.random.default_rng(list(x_kind.encode()))
    for kernel, degree in SHAPES:
        kinds = random.choice(list(hard.Y_KINDS)), random.choice(["none", "mild", "zeros", "wide"])
        x, y, weights = hard.make(random, 70, x_kind, *kinds)
        options = draw_options(random, x, kernel)
        assert worst_error(x, y, weights, options, degree, random, 2) <= 1e-9, options


@pytest.mark.parametrize("side", ["both", "past"])
@pytest.mark.parametrize("x_kind", ["even", "timestamps", "bursts"])
def test_window_101_at_degree_6(x_kind, side):
    random, options = np.random.default_rng(0), {"window": 101, "kernel": "uniform", "side": side}
    assert worst_error(*hard.make(random, 1000, x_kind, "offset"), options, 6, random, 2) <= 1e-9


def test_tied_rows_far_from_zero_cost_only_the_rounding_of_y():
    """They are merged into their mean, which is one more float of y's size."""
    x, y, weights = hard.make(np.random.default_rng(0), 200, "few ties", "step", "mild")
    options = {"window": 40, "kernel": "uniform", "side": "past"}
    smooth = nf.loess(x, y, degree=1, weights=weights, **options)
    for order in 0, 1:
        expected = [exact_fit(x, y, weights, z, options, 1, order)[0] for z in (5, 6)]
        assert_allclose(smooth.derivative([5, 6], order), expected, 0, 4 * np.spacing(1e8))


@pytest.mark.parametrize("x_kind", ["uniform", "loose clusters"])
def test_degree_6_on_quadrature_nodes(x_kind, monkeypatch):
    make, made = fallback.make_nodes, []
    monkeypatch.setattr(fallback, "make_nodes", lambda *a: made.append(1) or make(*a))
    random, options = np.random.default_rng(0), {"window": 600, "kernel": "uniform", "side": "past"}
    x, y, weights = hard.make(random, 900, x_kind, "noise", "decay")
    assert worst_error(x, y, weights**0.2, options, 6, random, 0) <= 1e-9
    assert made


@pytest.mark.parametrize(("window", "degree"), [(5, 1), (21, 2), (11, 6)])
def test_savitzky_golay_with_its_ends(window, degree):
    y = np.random.default_rng(0).normal(size=300)
    smooth = nf.loess(np.linspace(-1, 2, 300), y, degree=degree, window=window, kernel="uniform")
    for order in range(min(degree, 3) + 1):
        expected = savgol_filter(y, window, degree, order, 3 / 299)
        assert_allclose(smooth.derivative(order=order), expected, 0, 1e-8 * abs(expected).max())


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_rolling_means_of_pandas(unit):
    pd, random = pytest.importorskip("pandas"), np.random.default_rng(0)
    minutes = np.cumsum(random.integers(1, 4, 20_000)) * np.timedelta64(10, "m")
    times = pd.DatetimeIndex(np.datetime64("2020-01-01T00:00:07", unit) + minutes, tz="UTC")
    series = pd.Series(random.normal(size=len(times)), times)
    for width, rolling in [
        ({"window": 30}, series.rolling(30, min_periods=1)),
        ({"radius": pd.Timedelta("70min")}, series.rolling("70min", closed="both")),
        (
            {"radius": timedelta(hours=5), "side": "both"},
            series.rolling("10h", center=True, closed="both"),
        ),
    ]:
        smooth = nf.loess(
            times, series.to_numpy(), degree=0, kernel="uniform", **{"side": "past"} | width
        )
        assert_allclose(smooth.fitted, rolling.mean(), 0, 1e-12)


@pytest.mark.parametrize("kernel", ["uniform", "epanechnikov"])
@pytest.mark.parametrize("width", [{"window": 6}, {"radius": 2}])
def test_dates_keep_their_ties_with_the_edge(width, kernel):
    random = np.random.default_rng(0)
    minutes = np.r_[0, 10**7 + np.cumsum(random.integers(1, 4, 300))]
    y, dates = random.normal(size=301), np.datetime64("2000-01-01") + minutes.astype("m8[m]")
    plain = nf.loess(minutes, y, kernel=kernel, **width)
    width = {"radius": np.timedelta64(2, "m")} if "radius" in width else width
    assert_allclose(nf.loess(dates, y, kernel=kernel, **width).fitted, plain.fitted, 0, 1e-12)


@pytest.mark.parametrize("kernel", ["uniform", "tricube"])
def test_a_point_that_is_asked_for_again_keeps_its_ties_with_the_edge(kernel):
    points, options = X.repeat(11), {"window": 6, "kernel": kernel}
    expected = nf.loess(X, Y, **options).fitted.repeat(11)
    for count in 2, 200:  # a batch, and shared coefficients
        smooths = nf.loess_many(X, np.tile(Y, (count, 1)), axis=1, **options)
        assert_allclose(smooths(points)[-1], expected, 0, 1e-9)


@pytest.mark.parametrize("tiny", [-1e-30, 0, 1e-30])
def test_the_edge_of_a_uniform_window_is_exact(tiny):
    """Each of these distances rounds to 1."""
    y, options = np.array([1.0, 10, 100]), {"degree": 0, "kernel": "uniform"}
    expected = y[[tiny <= 0, True, tiny >= 0]].mean()
    for width in {"window": 2}, {"radius": 1}:
        assert nf.loess([-1, 0.5, 1], y, **options, **width)(tiny) == pytest.approx(expected)


@pytest.mark.parametrize("x_kind", ["even", "many ties", "bursts", "tight clusters", "lognormal"])
@pytest.mark.parametrize(("kernel", "degree"), SHAPES)
def test_no_later_row_changes_a_bit_of_the_past(kernel, degree, x_kind):
    random = np.random.default_rng([degree, *x_kind.encode()])
    for n in 50, 300, 2500:
        kinds = random.choice(list(hard.Y_KINDS)), random.choice(list(hard.WEIGHT_KINDS))
        x, y, weights = hard.make(random, n, x_kind, *kinds)
        options = draw_options(random, x, kernel) | {"side": "past", "degree": degree}
        assert_unmoved_by_later_rows(x, y, weights, options, random)


def assert_unmoved_by_later_rows(x, y, weights, options, random):
    now = np.quantile(x, random.uniform(0.5, 0.9))
    is_past, points = x <= now, np.r_[random.uniform(x.min(), now, 30), now]

    def answers(x, y, weights, rows):
        smooth = nf.loess(x, y, weights=weights, **options)
        return smooth.fitted[rows], smooth.slope()[rows], smooth(points)

    def changed(values, new):
        return None if values is None else np.where(is_past, values, new)

    expected, noise = answers(x, y, weights, is_past), random.lognormal(0, 5, (3, len(x)))
    later = np.nextafter(now + noise[0], np.inf)
    moved = answers(changed(x, later), changed(y, -noise[1]), changed(weights, noise[2]), is_past)
    cut = answers(x[is_past], y[is_past], None if weights is None else weights[is_past], ...)
    for found in moved, cut:
        for each, before in zip(found, expected, strict=True):
            assert_array_equal(each, before, str(options))


@pytest.mark.parametrize("width", [{"window": 100}, {"radius": 0.01}, {"window": 10**6}])
def test_nor_does_it_among_many_chunks(width):
    random, options = np.random.default_rng(0), {"side": "past", "degree": 1, "kernel": "uniform"}
    assert_unmoved_by_later_rows(*hard.make(random, 150_000, "uniform"), options | width, random)


@pytest.mark.parametrize("width", [{"window": 3}, {"radius": 2}])
def test_the_first_rows_of_the_past_need_no_later_one(width):
    x, y, options = [5, 5, 6], [1, 3, 8], {"side": "past", "kernel": "uniform", "degree": 1} | width
    for count, expected in (1, [1]), (2, [2, 2]), (3, [2, 2, 8]):
        smooth = nf.loess(x[:count], y[:count], **options)
        assert_allclose([*smooth.fitted, *smooth([4, 5])], [*expected, np.nan, expected[0]])
        assert len(smooth.table()) == count and "past" in str(smooth.summary())
    smooths = nf.loess_many([5, 5, 5, *x], [1, 1, 3, *y], by=list("abbccc"), **options)
    assert_allclose(smooths.fitted, [1, 2, 2, 2, 2, 8])
    assert_allclose(smooths.stderr[:3], [np.nan, 1, 1])
    assert_allclose(smooths.df, [0, 1, 1])


def test_a_window_with_no_row_gives_nan():
    for options, points in [
        ({"radius": 3.5}, [-4, 40, -3.5]),
        ({"radius": 3.5, "weights": 1.0 * (abs(X - 9) > 3)}, [9]),
        ({"window": 5, "side": "past"}, [-1e-9]),
        ({"window": 5, "side": "past", "weights": 1.0 * (X > 3)}, [3.9]),
    ]:
        smooth = nf.loess(X, Y, **options)
        found = smooth(points), smooth.slope(points), *smooth.interval(points)
        assert np.isnan(found).all()
        assert np.isfinite(smooth.interval(20)).all()
    assert nf.loess(X, Y, radius=1.5, kernel="uniform")(-1.5) == Y[0]


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "uniform", "window": 14, "degree": 6},
        {"kernel": "uniform", "radius": 9, "side": "past", "degree": 2},
        {"kernel": "tricube", "window": 15, "side": "past", "degree": 2},
        {"kernel": "tricube", "radius": 7, "degree": 2},
    ],
    ids=str,
)
def test_bands_and_statistics(options):
    random = np.random.default_rng(0)
    x, y = random.integers(0, 60, 40).astype(float), random.normal(size=40)
    smooth, weights = nf.loess(x, y, **options), np.ones(40)
    with localcontext(prec=50):
        hat = [exact_hat_row(x, weights, z, options, options["degree"])[0] for z in x]
    hat = np.array(hat, float)
    product = (np.eye(40) - hat) @ (np.eye(40) - hat).T
    deviation = np.linalg.norm(y - hat @ y) / np.sqrt(np.trace(product))
    assert_allclose(smooth.stderr, deviation * np.linalg.norm(hat, axis=1), 1e-7)
    assert_allclose([smooth.trace, smooth.delta2], [np.trace(hat), np.square(product).sum()], 1e-7)


@pytest.mark.parametrize("kernel", ["uniform", "tricube"])
@pytest.mark.parametrize("width", [{"window": 20}, {"radius": 2}, {"radius": 1}, {"radius": 1e200}])
def test_several_predictors(width, kernel):
    random, options = np.random.default_rng(0), {"kernel": kernel, **width}
    x, y = random.integers(0, 12, (200, 2)).astype(float), random.normal(size=200)
    points = np.vstack([x[:4], random.uniform(0, 11, (3, 2)), [[-1, 3], [-9, 0]]])
    for normalize in False, True:
        found = nf.loess(x, y, normalize=normalize, **options)(points)
        with localcontext(prec=DIGITS):
            hat = [exact_hat_row(x, np.ones(200), z, options, 2, 0, normalize)[0] for z in points]
        assert_allclose(found, np.array(hat, float) @ y, 1e-9, 1e-9)


def test_robust_windows_shed_outliers_and_keep_their_values():
    x, y = np.r_[X, 50, 50, 70], np.r_[Y, 40, -30, 9]
    y[12] += 100
    smooth = nf.loess(x, y, radius=6, robust=True)
    assert_array_equal(np.flatnonzero(smooth.robustness_weights == 0), [12, 30, 31])
    assert_allclose(smooth.fitted[30:], [5, 5, 9])  # the pair is shed, but has no other rows near
    weights, options = smooth.robustness_weights, {"radius": 6}
    assert smooth.fitted[12] == pytest.approx(exact_fit(x, y, weights, 12, options, 2)[0])
    assert np.isfinite(smooth.interval()).all()


def test_saving_and_pickling(tmp_path):
    days = np.datetime64("2024-01-01") + np.arange(30)
    smooth = nf.loess(days, Y, radius=timedelta(hours=132), side="past", kernel="uniform")
    smooth.save(tmp_path / "smooth")
    for copy in nf.load(tmp_path / "smooth"), pickle.loads(pickle.dumps(smooth)):
        assert (copy.span, copy.window, copy.radius) == (None, None, 5.5)
        assert (copy.kernel, copy.side) == ("uniform", "past")
        assert_array_equal(copy.slope(days), smooth.slope())


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: nf.loess(X, Y, radius=timedelta(1)), "x holds plain numbers"),
        (lambda: nf.loess(X, np.c_[X, Y]), "loess_many takes several series"),
        (lambda: nf.loess(X, Y, window="7d"), "for a length of time give radius="),
        (lambda: nf.loess(np.c_[X, Y], Y, side="past"), "needs one predictor"),
        (lambda: nf.loess(np.c_[X, Y], Y, degree=3), "at most 2 with several"),
        (lambda: nf.loess(np.c_[X, Y], Y).derivative(order=2), "at most 1 with several"),
        (lambda: nf.loess(X, Y).derivative(order=3), "degree 2 has no derivative of order 3"),
        (lambda: nf.loess(X, Y).derivative(order=-1), "order must be"),
    ],
)
def test_refusals(ask, message):
    with pytest.raises(nf.InputError, match=message):
        ask()


def test_rows_that_threads_copy_keep_their_weights():
    x, y, weights = np.random.default_rng(0).random((3, 300_000))
    smooth = nf.loess(x, y, window=500, degree=1, weights=weights)
    for at in 0.1, 0.95:
        gaps = abs(x - at)
        tricube = np.maximum(1 - (gaps / np.sort(gaps)[499]) ** 3, 0) ** 3
        line = np.polyfit(x - at, y, 1, w=np.sqrt(tricube * weights))
        assert_allclose(smooth(at), line[1], rtol=1e-10)
