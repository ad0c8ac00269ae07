import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

import nearfit as nf
from nearfit.sklearn import LoessRegressor, PolynomialRegressor

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(2, 90, 2))
Y = 1 + X[:, 0] ** 2 - X[:, 0] * X[:, 1] + RANDOM.normal(0, 0.1, 90)
WEIGHTS = RANDOM.uniform(0.5, 2, 90)


@pytest.mark.filterwarnings("ignore:only .* terms were fitted")
@pytest.mark.parametrize("estimator", [PolynomialRegressor(), LoessRegressor()], ids=repr)
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("columns", [1, 2])
def test_it_is_polynomial_features_and_linear_regression(columns, intercept):
    x, new = X[:, :columns], NEW[:, :columns]
    features = PolynomialFeatures(3, include_bias=False).fit(x)
    peer = LinearRegression(fit_intercept=intercept).fit(features.transform(x), Y, WEIGHTS)
    mine = PolynomialRegressor(3, intercept=intercept).fit(x, Y, WEIGHTS)
    assert_array_equal(mine.powers_, features.powers_)
    assert_allclose([mine.intercept_, *mine.coef_], [peer.intercept_, *peer.coef_], atol=1e-12)
    assert_allclose(mine.predict(new), peer.predict(features.transform(new)), atol=1e-11)


def test_dependent_terms_are_left_out_with_a_warning():
    x = np.column_stack([X[:, 0] + 1e6, X[:, 1] > 0, X[:, 1] <= 0])
    with pytest.warns(UserWarning, match="only 5 terms"):
        model = PolynomialRegressor().fit(x, Y)
    assert model.powers_.tolist() == [[1, 0, 0], [0, 1, 0], [2, 0, 0], [1, 1, 0]]
    features = PolynomialFeatures(2).fit_transform(x - [1e6, 0, 0])
    assert_allclose(model.predict(x), features @ np.linalg.lstsq(features, Y)[0], atol=1e-11)


def test_choosing_the_degree():
    assert PolynomialRegressor("auto", max_degree=4).fit(X, Y).degree_ == 2
    assert PolynomialRegressor(max_error=100).fit(X, Y).degree_ == 0
    search = GridSearchCV(PolynomialRegressor(), {"degree": [1, 2, 6]}).fit(X, Y)
    assert search.best_params_ == {"degree": 2}


@pytest.mark.parametrize("flags", [1, 2])
def test_dependent_terms_do_not_end_the_search(flags):
    x = np.column_stack([X[:, 0], X[:, 1] > 0, X[:, 1] <= 0][: 1 + flags])
    y = x[:, 0] ** 2 + x[:, 1] + 0.01 * NEW[:, 0]
    model = PolynomialRegressor("auto").fit(x, y)
    assert (model.degree_, len(model.coef_)) == (2, 4)
    assert model.score(x, y) > 0.999


@pytest.mark.parametrize("far", [999, 99999])
def test_a_far_row_costs_no_independent_term(far):
    u, flag = np.append(np.linspace(0, 1, 89), far), np.arange(90) % 2
    y = np.sin(2 * np.pi * np.minimum(u, 1)) + flag + 0.05 * NEW[:, 0]
    with pytest.warns(UserWarning, match="only 9 terms"):
        model = PolynomialRegressor(4).fit(np.column_stack([u, flag]), y)
    assert sorted(model.powers_.tolist()) == [
        [a, b] for a in range(5) for b in range(2) if 0 < a + b <= 4
    ]
    assert model.curve_.rms < 0.1


def test_loess_is_the_function():
    model = LoessRegressor(0.4, 1, robust=True).fit(X[:, :1], Y, WEIGHTS)
    expected = nf.loess(X[:, 0], Y, 0.4, 1, WEIGHTS, robust=True)
    assert_array_equal(model.predict(NEW[:, :1]), expected(NEW[:, 0]))
    assert model.span_ == 0.4


@pytest.mark.parametrize("kind", [PolynomialRegressor, LoessRegressor])
def test_column_names_reach_the_curve(kind):
    frame = pd.DataFrame(X, columns=["dose", "age"])
    model = kind().fit(frame, Y)
    assert_array_equal(model.curve_(frame[["age", "dose"]]), model.predict(frame))


@pytest.mark.parametrize("kind", [PolynomialRegressor, LoessRegressor])
def test_bad_parameters_are_refused(kind):
    with pytest.raises(ValueError, match="degree must be"):
        kind(degree=-1).fit(X, Y)


@pytest.mark.parametrize("kind", [PolynomialRegressor, LoessRegressor])
def test_a_failed_refit_leaves_no_old_curve(kind):
    model = kind().fit(X, Y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :1], Y * np.nan)
    with pytest.raises(NotFittedError):
        model.predict(NEW[:, :1])


def test_loess_takes_every_kind_of_window():
    x, y = np.random.default_rng(0).random((2, 40))
    for options in {"window": 9, "kernel": "uniform"}, {"radius": 0.3, "side": "past"}:
        model = LoessRegressor(**options).fit(x[:, None], y)
        assert model.span_ is None
        np.testing.assert_array_equal(model.predict(x[:, None]), nf.loess(x, y, **options)(x))
