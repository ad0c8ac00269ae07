import numpy as np
import pytest
from scipy.signal import lfilter

import nearfit as nf


def autoregressive(rng, rows):
    return lfilter([1], [1, -0.9], rng.normal(size=rows + 100))[100:]


def one_far_row(rng):
    x = np.append(rng.random(200), 5)
    return x, np.sin(2 * np.pi * x)


def skewed(rng):
    x = rng.lognormal(0, 1.2, 300)
    return x, np.log(x)


def with_a_flag(rng):
    x = np.column_stack([rng.uniform(-2, 2, 200), rng.integers(0, 2, 200)])
    return x, x[:, 0] ** 2 + x[:, 1]


@pytest.mark.parametrize("make", [one_far_row, skewed, with_a_flag])
def test_awkward_x_does_not_hold_the_degree_down(make):
    for rng in map(np.random.default_rng, range(15)):
        x, y = make(rng)
        assert nf.fit(x, y + rng.normal(0, 0.1, len(y)), "auto").r2 > 0.95


def test_a_curve_does_not_swing_through_far_noisy_rows():
    degrees = []
    for rng in map(np.random.default_rng, range(40)):
        x = rng.lognormal(0, 0.8, 250)
        degrees.append(nf.fit(x, x * rng.normal(1, 0.25, 250), "auto").degree)
    assert np.mean(np.array(degrees) <= 3) >= 0.9


def test_only_dependent_terms_are_left_out(tmp_path):
    x, y = with_a_flag(np.random.default_rng(0))
    assert nf.fit(x, y, "auto").term_names == ["1", "x1", "x2", "x1^2", "x1*x2"]
    assert nf.fit(x, y, max_error=1e-9, intercept=False).term_names == ["x1", "x2", "x1^2", "x1*x2"]
    few = np.array([(a, b) for a in (-1, 0, 1) for b in (0, 1)] * 3)
    assert nf.fit(few, few[:, 0] ** 2, "auto").rms == 0

    by = np.arange(200) % 2
    x[by == 1, 1] += np.cos(np.arange(100))
    y = x[:, 0] ** 2 + x[:, 1] ** 2 + 0.01 * np.sin(np.arange(200) ** 2)
    nf.fit_many(x, y, "auto", by=by).save(tmp_path / "fits")
    fits = nf.load(tmp_path / "fits")
    for label, terms in enumerate([5, 6]):
        alone = nf.fit(x[by == label], y[by == label], "auto")
        assert len(alone.coef) == terms
        # Only a fit that has its comparison states the largest residual, in a last line.
        assert fits[label].summary().splitlines() == alone.summary().splitlines()[:-1]
        np.testing.assert_allclose(fits(x)[label], alone(x), 1e-14)


@pytest.mark.parametrize("rows", [100, 200, 1000, 20_000])
def test_correlated_noise_is_not_taken_for_a_curve(rows):
    x = np.linspace(0, 1, rows)
    degrees = [
        nf.fit(x, 20 * x + autoregressive(rng, rows), "auto").degree
        for rng in map(np.random.default_rng, range(30))
    ]
    assert np.mean(np.array(degrees) <= 3) >= 0.9
    assert min(degrees) == 1


def test_the_choice_depends_on_no_order_or_chunking():
    rng = np.random.default_rng(0)
    x = np.arange(300.0) // 2
    y, order = 0.1 * x + autoregressive(rng, 300), rng.permutation(300)
    chunks = [(x[part], y[part]) for part in np.split(order, 10)]
    sums = nf.Accumulator(20).update(x, y)
    assert nf.fit(x[order], y[order], "auto").degree == nf.fit(x, y, "auto").degree == 1
    assert sums.fit(lambda: chunks, degree="auto").degree == 1


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: np.exp(-(((x - 0.5) / 0.05) ** 2)),
        lambda x: 1.0 * (x > 0.5),
        lambda x: np.sin(30 * x),
    ],
    ids=["peak", "step", "waves"],
)
def test_a_shape_is_not_taken_for_correlated_noise(shape):
    x = np.linspace(0, 1, 300)
    for rng in map(np.random.default_rng, range(5)):
        assert nf.fit(x, shape(x) + rng.normal(0, 0.02, 300), "auto").r2 > 0.9


def test_few_rows_are_seldom_overfitted():
    x = np.linspace(0, 1, 10)
    degrees = [
        nf.fit(x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, 10), "auto").degree
        for rng in map(np.random.default_rng, range(60))
    ]
    assert np.mean(np.array(degrees) <= 5) >= 0.9
