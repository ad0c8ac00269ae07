"""A group that is fitted in a batch gets what it would get alone."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf
from tests.polynomial.problems import X_KINDS, Y_KINDS, pick


def awkward_groups(seed, predictors):
    """Groups of very different sizes and kinds, some of them with wild rows."""
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(0, 5 if predictors > 1 else 7.5, 30)).astype(int) + 1
    xs = [
        np.column_stack([rng.permutation(pick(rng, X_KINDS)(rng, n)) for _ in range(predictors)])
        for n in sizes
    ]
    ys = [pick(rng, Y_KINDS)(rng, x[:, 0]) for x in xs]
    for x, y in list(zip(xs, ys, strict=True))[::2]:
        y[:] = np.sin(5 * np.argsort(np.argsort(x[:, 0])) / len(y)) + rng.normal(0, 0.1, len(y))
        y[rng.random(len(y)) < 0.05] += 9
    order = rng.permutation(sizes.sum())
    return np.vstack(xs)[order], np.hstack(ys)[order], np.arange(30).repeat(sizes)[order]


def assert_each_as_alone(fits, alone):
    for label in fits.groups:
        try:
            expected = alone(label)
        except nf.InputError as error:
            assert str(fits.failed[label]) == str(error)
            continue
        fit = fits[label]
        assert (fit.terms, fit.n, fit.outliers) == (expected.terms, expected.n, expected.outliers)
        assert_array_equal([fit.rms, *fit.coef], [expected.rms, *expected.coef])
        assert_array_equal(fit.stderr, expected.stderr)


OPTIONS = [
    {"degree": 4},
    {"degree": 2, "robust": True},
    {"degree": 1, "robust": True, "intercept": False},
    {"degree": "auto"},
    {"degree": "auto", "robust": True, "max_degree": 6},
    {"max_error": 0.5, "max_degree": 9},
]


@pytest.mark.parametrize("errors", [None, "weights", "sigma"])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_awkward_groups(options, errors):
    x, y, by = awkward_groups([0, len(str(options)), len(str(errors))], 1)
    given = {errors: np.random.default_rng(0).lognormal(size=len(y))} if errors else {}
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fits = nf.fit_many(x, y, by=by, **given, **options)

    def alone(label):
        rows = by == label
        return nf.fit(x[rows], y[rows], **{k: v[rows] for k, v in given.items()}, **options)

    assert_each_as_alone(fits, alone)


@pytest.mark.parametrize("options", [OPTIONS[1], {"degree": "auto", "max_degree": 4}], ids=str)
def test_groups_with_two_predictors(options):
    x, y, by = awkward_groups(0, 2)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        fits = nf.fit_many(x, y, by=by, **options)
    assert_each_as_alone(fits, lambda label: nf.fit(x[by == label], y[by == label], **options))


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("options", OPTIONS[:4], ids=str)
def test_series_on_one_x(options, gaps):
    rng = np.random.default_rng(0)
    x, weights = 1.7e9 + 3600 * np.arange(150), rng.random(150)
    y = np.column_stack([kind(rng, x) for kind in Y_KINDS.values()] * 3)
    y[rng.random(y.shape) < gaps] = np.nan
    options = options | {"weights": weights, "nan_policy": "omit"}
    fits = nf.fit_many(x, y, **options)
    assert_each_as_alone(fits, lambda label: nf.fit(x, y[:, label], **options))


@pytest.mark.parametrize("shape", [(43, 500), (1001, 37), (8, 5000)])
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_series_in_any_memory_order(shape, dtype):
    rng = np.random.default_rng(0)
    x, y = rng.random(shape[0]), rng.normal(0, 99, shape).astype(dtype)
    expected = nf.fit_many(x, np.asfortranarray(y), 2).coef
    assert_array_equal(nf.fit_many(x, y, 2).coef, expected)
    assert_array_equal(nf.fit_many(x, y[:, ::-1], 2).coef, expected[::-1])


@pytest.mark.parametrize("gap", [None, 7000])
def test_series_that_share_their_polynomials_have_statistics_and_are_saved(gap, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.random(20), rng.normal(size=(20, 7003))
    y[3, gap or []] = np.nan
    fits = nf.fit_many(x, y, terms=[0, 1, 3], nan_policy="omit")
    fits.save(tmp_path / "fits")
    for each in (fits, nf.load(tmp_path / "fits")):
        for label in (0, 9, 5000, 7000):
            alone = nf.fit(x, y[:, label], terms=[0, 1, 3], nan_policy="omit")
            assert_array_equal(each.stderr[label], alone.stderr)
            assert_array_equal(each[label].interval(x), alone.interval(x))


@pytest.mark.parametrize("robust", [False, True])
def test_many_groups_that_are_too_small(robust):
    rng = np.random.default_rng(0)
    x, weights, by = rng.integers(0, [[4], [5], [60]], (3, 200))
    options = {"degree": 3, "robust": robust}
    with pytest.warns(UserWarning, match="no fit"):
        fits = nf.fit_many(x, y := rng.random(200), by=by, weights=weights, **options)
    assert 30 < len(fits.failed) < len(fits)
    for label in fits.failed:
        rows = by == label
        with pytest.raises(nf.NoUniqueFit) as alone:
            nf.fit(x[rows], y[rows], weights=weights[rows], **options)
        with pytest.raises(nf.NoUniqueFit) as among_many:
            fits[label]
        assert (fits.failed[label], among_many.value.terms) == (str(alone.value), alone.value.terms)


def test_many_batches_and_a_group_too_large_for_one():
    rng = np.random.default_rng(0)
    by = np.append(np.arange(60_000) // 30, np.full(20_000, 2000))
    x, y = rng.random(len(by)), rng.standard_t(2, len(by))
    one, three = (nf.fit_many(x, y, 1, by=by, robust=True, threads=t) for t in (1, 3))
    assert_array_equal(one.coef, three.coef)
    for label in (0, 1234, 2000):
        assert_array_equal(
            one.coef[label], nf.fit(x[by == label], y[by == label], 1, robust=True).coef
        )


def test_a_group_of_many_chunks_gets_the_fit_that_it_would_alone():
    x, noise = np.random.default_rng(0).random((2, 300_000))
    fits = nf.fit_many(x, x + noise, "auto", by=np.zeros(len(x)), weights=x + 1)
    assert_array_equal(fits[0].coef, nf.fit(x, x + noise, "auto", weights=x + 1).coef)
