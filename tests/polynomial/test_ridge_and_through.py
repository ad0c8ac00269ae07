"""`ridge` and `through` with every other option and entry point."""

import pickle

import numpy as np
import pandas as pd
import pytest

import nearfit as nf
from tests.polynomial.oracles import ExactFit, powers

RNG = np.random.default_rng(0)
U = np.sort(RNG.random(40))
Y = np.sin(5 * U) + RNG.normal(0, 0.1, 40)
X_KINDS = {"unit": U, "years": 1950 + 70 * U, "epoch": 1.7e9 + 100 * U}
OPTIONS = [{"ridge": 1e-3}, {"through": [(0, 0)]}, {"ridge": 2.0, "through": [(0, 1), (0.5, 2)]}]


@pytest.mark.parametrize("kind", X_KINDS)
@pytest.mark.parametrize("ridge", [1e-300, 1e-8, 1.0, 1e12, 1e300])
def test_a_ridge_keeps_the_digits_of_even_the_smallest_coefficient(kind, ridge):
    x, y = X_KINDS[kind][::4], Y[::4]
    exact = np.array(ExactFit(x, y, powers(3), ridge=ridge).coef, float)
    np.testing.assert_allclose(nf.fit(x, y, 3, ridge=ridge).coef, exact, rtol=5e-16)


def test_the_ridge_is_scikit_learns():
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import PolynomialFeatures

    from nearfit.sklearn import PolynomialRegressor

    X, weights = np.column_stack([U, U[::-1] > 0.5]), 1 + U  # the second's square is itself
    theirs = Ridge(0.3).fit(PolynomialFeatures(include_bias=False).fit_transform(X), Y, weights)
    ours = PolynomialRegressor(ridge=0.3).fit(X, Y, weights)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_])
    assert PolynomialRegressor(through=[((0, 0), 7)], ridge=1).fit(X, Y).intercept_ == 7


@pytest.mark.parametrize("kind", X_KINDS)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_groups_streams_dask_and_files_agree_with_exact_rationals(kind, options, tmp_path):
    import dask.array as da

    import nearfit.dask as nfd

    x = X_KINDS[kind]
    exact, alone = ExactFit(x, Y, powers(2), **options), nf.fit(x, Y, 2, **options)
    twice = np.tile(x, 2), np.append(Y, -Y)
    first, second = (nf.Accumulator(2, **options).update(x[i::2], Y[i::2]) for i in range(2))
    alone.save(tmp_path / "fit")
    for fit in (
        alone,
        nf.fit_many(*twice, 2, by=np.arange(80) // 40, **options)[0],
        nf.fit_many(x, np.column_stack([-Y, Y]), 2, **options)[1],
        pickle.loads(pickle.dumps(first)).merge(second).fit(),
        nf.Accumulator(2, **options).update(*twice, by=np.arange(80) < 40).fit()[True],
        nfd.fit(da.from_array(x, 15), da.from_array(Y, 15), 2, **options),
        nf.load(tmp_path / "fit"),
        pickle.loads(pickle.dumps(alone)),
    ):
        exact.check_coefficients(fit.coef)
        assert (fit.ridge, len(fit.through)) == (alone.ridge, len(options.get("through", ())))
        assert fit.df == pytest.approx(float(exact.df), rel=1e-12)
        assert fit.stderr_at(x[3]) == pytest.approx(exact.stderr_of(exact.design[3]), rel=1e-10)
        assert fit.r2 == pytest.approx(1 - float(exact.mean_square) / Y.var(), rel=1e-10)


def test_a_coefficient_that_the_points_fix_has_no_error():
    fit, plain = nf.fit(U, Y, 2, through=(0, 0)), nf.fit(U, Y, 2, intercept=False)
    assert fit.coef[0] == fit.stderr[0] == 0 and np.isnan(fit.pvalues[0]) and fit.df == 38
    np.testing.assert_allclose([fit.coef, fit.stderr], [plain.coef, plain.stderr], rtol=1e-14)
    line = nf.fit(U, Y, 1, through=np.array([[0, 1], [2, 5], [0, 1]]))
    assert line.coef.tolist() == [1, 2] and not line.stderr.any() and line.df == 40
    assert nf.fit(U, Y, 2, through=[(0, 0)], intercept=False).df == 38  # it holds anyway


def test_points_may_be_dates():
    days = pd.date_range("2024-03-01", periods=40, freq="7h", tz="Europe/Paris")
    options = {"through": [(days[0] - pd.Timedelta(days=2), 3.0)], "ridge": 0.5}
    fit = nf.fit(days, Y, 2, **options)
    assert fit.through.tolist() == [[-2, 3]]
    exact = ExactFit(np.arange(40) * 7 / 24, Y, powers(2), ridge=0.5, through=[(-2, 3)])
    exact.check_coefficients(fit.coef)
    later_first = nf.Accumulator(2, **options).update(days[24:], Y[24:]).update(days[:24], Y[:24])
    np.testing.assert_allclose(later_first.fit().coef, fit.coef, rtol=1e-12)
    with pytest.raises(nf.InputError, match="time zone") as caught:
        nf.fit(days, Y, 2, through=[(np.datetime64("2024-03-01"), 0)])
    assert caught.value.argument == "through"


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_degrees_are_compared_by_their_own_fits(options):
    table = nf.compare_degrees(U, Y, 5, **options)
    assert table.degree[0] == max(len(options.get("through", ())) - 1, 0)
    for degree, rms, loo in zip(table.degree, table.train_rms, table.loo_rms, strict=True):
        others = [np.arange(40) != i for i in range(40)]
        errors = [nf.fit(U[o], Y[o], degree, **options).residuals(U[~o], Y[~o]) for o in others]
        assert rms == pytest.approx(nf.fit(U, Y, degree, **options).rms, rel=1e-12)
        assert loo == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-12)
    series = np.column_stack([Y, U + Y / 1e3, np.cos(9 * U)])
    fits = nf.fit_many(U, series, "auto", max_degree=8, **options)
    for place, y in enumerate(series.T):
        alone = nf.fit(U, y, "auto", max_degree=8, **options)
        assert fits[place].coef.tolist() == alone.coef.tolist()
        assert fits.df[place] == alone.df and fits.degrees[place] == alone.degree


@pytest.mark.parametrize("options", [{"ridge": 1e-4}, {"through": [(0, 0)]}], ids=str)
def test_a_robust_fit_is_the_restrained_fit_under_its_own_weights(options):
    spoiled = Y + 50 * (np.arange(40) == 39)
    fit = nf.fit(U, spoiled, 4, robust=True, **options)
    residuals = fit.residuals(U, spoiled)
    weights = np.maximum(1 - (residuals / (6 * np.median(np.abs(residuals)))) ** 2, 0) ** 2
    assert fit.outliers == 1 and 35 <= fit.df <= 36
    np.testing.assert_allclose(
        nf.fit(U, spoiled, 4, weights=weights, **options)(U), fit(U), 0, 1e-5
    )


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"ridge": -1}, "at least 0"),
        ({"ridge": np.nan}, "finite"),
        ({"ridge": np.inf}, "finite"),
        ({"ridge": "1"}, "number"),
        ({"through": [(1, 2), (1, 3)]}, r"\(1, 2\) and \(1, 3\), which contradict"),
        ({"through": [(0, 0), (1, 1), (2, 2)]}, "3 points, but the curve has only 2 terms"),
        ({"through": [(0, 1)], "intercept": False}, "no curve of these terms"),
        ({"through": [(1, 1), (-1, 2)], "degree": None, "terms": [0, 2]}, "points before it"),
        ({"through": [(0, np.nan)]}, "finite"),
        ({"through": [(0, 1, 2)]}, "1 value of x"),
        ({"through": pd.DataFrame({"y": [0], "x": [1]})}, "not be a frame"),
        ({"through": 3}, "must list points"),
        ({"through": {0: 1}}, "must list points"),
        ({"through": [(0, "a")]}, "must list points"),
    ],
    ids=str,
)
def test_refusals(options, reason):
    options = {"degree": 1} | options
    for attempt in (
        lambda: nf.fit(U, Y, **options),
        lambda: nf.fit_many(U, Y, by=U > 0.5, **options),
        lambda: nf.fit_many(U, Y, by=U > 0.5, robust=True, **options),
        lambda: nf.Accumulator(**options).update(U, Y),
    ):
        with pytest.raises(nf.InputError, match=reason) as caught:
            attempt()
        assert caught.value.argument in options


def test_a_point_stands_in_for_a_row_unless_it_shares_its_x():
    assert nf.fit([2], [4], 1, through=[(0, 0)]).coef.tolist() == [0, 2]
    with pytest.warns(UserWarning, match="too few distinct x"):
        fits = nf.fit_many([0, 0, 2], [1, 2, 4], 1, by=[0, 0, 1], through=[(0, 0)])
    assert list(fits.failed) == [0] and fits.coef[1].tolist() == [0, 2]
    assert nf.Accumulator(2, ridge=1).update([5], [4]).fit().coef.tolist() == [4, 0, 0]
    with pytest.raises(nf.NoUniqueFit, match="no rows"):
        nf.fit([np.nan], [1], 1, ridge=1, nan_policy="omit")
