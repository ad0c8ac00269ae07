"""Polynomial least squares and LOESS as scikit-learn regressors."""

import warnings
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError, NoUniqueFit, Translation
from nearfit.core.inputs.convert import as_array
from nearfit.core.inputs.samples import ArrayOrFrame, Columns, read_columns
from nearfit.polynomial.fit import fit_table
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.spec import Errors, FitSpec, Points, Powers
from nearfit.sklearn.validation import finite, read_features, read_targets
from nearfit.smoothing.loess import smooth_table
from nearfit.smoothing.spec import KernelName, Radius, Side, SmoothSpec, Span

_IN_SKLEARN_TERMS = Translation({"x": "X", "weights": "sample_weight"})
_AS_X = Translation({"x": "X"})


def _squeezed(table: Array) -> Array:
    """A single column as a vector, which fits and smooths read most quickly."""
    return table[:, 0] if table.shape[1] == 1 else table


class _CurveRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    def _read_rows(self, X: Any, y: Any, weights: Any) -> tuple[Any, Array, Array | None]:
        """The arguments of a fit. As everywhere in scikit-learn, rows pair up by position."""
        if self.__sklearn_is_fitted__():  # a fit that fails must not leave the old curve
            delattr(self, "curve_")
        table = finite(read_features(self, X, reset=True), "X")
        y = read_targets(self, y, len(table))
        weights = None if weights is None else as_array(weights, "weights")
        if table.dtype.kind not in "biuf" or hasattr(self, "feature_names_in_"):
            return X, y, weights  # with its names, dates and time zones
        return _squeezed(table), y, weights

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "curve_")

    def predict(self, X: ArrayOrFrame) -> Floats:
        """Evaluate the curve at each row of `X`.

        Parameters
        ----------
        X : array_like of shape (rows, features)
            The points.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> from nearfit.sklearn import PolynomialRegressor
        >>> PolynomialRegressor(1).fit([[0], [1]], [1, 3]).predict([[5]])
        array([11.])
        """
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        table = finite(read_features(self, X), "X")
        with _IN_SKLEARN_TERMS:
            return np.asarray(self.curve_(_squeezed(table) if table.dtype.kind in "biuf" else X))


class PolynomialRegressor(_CurveRegressor):
    """`nearfit.fit` as a regressor, in place of `PolynomialFeatures` and `LinearRegression`.

    Terms that are combinations of earlier ones on the rows, such as the square of a column of 0
    and 1, are left out with a warning. A `ridge` keeps them all, as `Ridge` does.

    Parameters
    ----------
    degree : int or "auto", default 2
        The highest total power. `terms` or `max_error` overrides it.
    intercept, terms, max_error, max_degree, robust, threads : optional
        As for `nearfit.fit`.
    ridge, through, errors, lags : optional
        As for `nearfit.fit`.

    Attributes
    ----------
    curve_ : nearfit.Fit
        The fit, with its statistics, intervals and formulas.
    degree_ : int
        Its degree.
    intercept_ : float
        Its constant term.
    coef_ : ndarray of shape (terms,)
        The coefficients of the other terms.
    powers_ : ndarray of shape (terms, features)
        Each of those terms' power of each feature.

    Examples
    --------
    >>> from nearfit.sklearn import PolynomialRegressor
    >>> model = PolynomialRegressor(degree=2).fit([[0], [1], [2]], [1, 2, 5])
    >>> model.intercept_, model.coef_
    (1.0, array([0., 1.]))
    """

    def __init__(
        self,
        degree: int | Literal["auto"] = 2,
        *,
        intercept: bool = True,
        terms: Powers | None = None,
        max_error: float | None = None,
        max_degree: int | None = None,
        robust: bool = False,
        ridge: float = 0.0,
        through: Points | None = None,
        errors: Errors = "equal",
        lags: int | None = None,
        threads: int | None = None,
    ) -> None:
        self.degree = degree
        self.intercept = intercept
        self.terms = terms
        self.max_error = max_error
        self.max_degree = max_degree
        self.robust = robust
        self.ridge = ridge
        self.through = through
        self.errors = errors
        self.lags = lags
        self.threads = threads

    def fit(self, X: ArrayOrFrame, y: ArrayOrFrame, sample_weight: ArrayOrFrame = None) -> Self:
        """Fit the polynomial in the columns of `X` to `y`.

        Parameters
        ----------
        X : array_like of shape (rows, features)
            The predictors.
        y : array_like of shape (rows,)
            The values to fit.
        sample_weight : array_like of shape (rows,), optional
            Relative weights.

        Returns
        -------
        PolynomialRegressor
            This one.

        Examples
        --------
        >>> from nearfit.sklearn import PolynomialRegressor
        >>> PolynomialRegressor(1).fit([[0], [1]], [1, 3]).curve_
        <Fit y = 1 + 2*x>
        """
        is_overridden = self.terms is not None or self.max_error is not None
        spec = FitSpec.of(vars(self) | {"degree": None if is_overridden else self.degree})
        with _IN_SKLEARN_TERMS:
            table = read_columns(*self._read_rows(X, y, sample_weight))
            curve = _fit_independent_terms(table, spec)
        powers, coef = np.reshape(curve.terms, (-1, len(table.x))), curve.coef
        varies = powers.any(axis=1)
        self.curve_, self.degree_ = curve, curve.degree
        self.powers_, self.coef_ = powers[varies], coef[varies]
        self.intercept_ = float(coef[~varies].sum())
        return self


def _fit_independent_terms(table: Columns, spec: FitSpec) -> Fit:
    """The fit, without any terms that the solver finds dependent, unless the user listed them."""
    may_drop_terms, reason = spec.terms is None and not spec.chooses_degree, None
    while True:
        try:
            curve = fit_table(table, spec)
            break
        except NoUniqueFit as error:
            terms = spec.model(len(table.x)).terms
            kept = tuple(term for term in terms if term not in error.terms)
            if not (may_drop_terms and 0 < len(kept) < len(terms)):
                raise
            spec, reason = replace(spec, degree=None, terms=kept), reason or str(error)
    if reason:
        message = f"only {len(kept)} terms were fitted (see powers_), since {reason}"
        warnings.warn(message, stacklevel=3)
    return curve


class LoessRegressor(_CurveRegressor):
    """`nearfit.loess` as a regressor.

    Parameters
    ----------
    span : float or "auto", optional
        The share of the rows in each window, or "auto" to choose it. It is 0.75 unless `window` or
        `radius` is given instead.
    degree : int, default 2
        The degree of the local polynomials.
    window, radius, kernel, side, robust, normalize, threads : optional
        As for `nearfit.loess`. A point whose window holds no row is predicted as NaN.

    Attributes
    ----------
    curve_ : nearfit.Smooth
        The smooth, with its standard errors and intervals.
    span_ : float or None
        Its span, unless it has a window or a radius.

    Examples
    --------
    >>> from nearfit.sklearn import LoessRegressor
    >>> X = np.arange(10.0)[:, None]
    >>> LoessRegressor().fit(X, X[:, 0] ** 2).predict([[2.5]])
    array([6.25])
    """

    def __init__(
        self,
        span: Span = None,
        degree: int = 2,
        *,
        window: int | None = None,
        radius: Radius = None,
        kernel: KernelName = "tricube",
        side: Side = "both",
        robust: bool = False,
        normalize: bool = True,
        threads: int | None = None,
    ) -> None:
        self.span = span
        self.degree = degree
        self.window = window
        self.radius = radius
        self.kernel = kernel
        self.side = side
        self.robust = robust
        self.normalize = normalize
        self.threads = threads

    def fit(self, X: ArrayOrFrame, y: ArrayOrFrame, weights: ArrayOrFrame = None) -> Self:
        """Smooth `y` against the columns of `X`.

        Parameters
        ----------
        X : array_like of shape (rows, features)
            The predictors.
        y : array_like of shape (rows,)
            The values to fit.
        weights : array_like of shape (rows,), optional
            Proportional to 1 / variance. They are not a `sample_weight`, which would count as
            repeating a row, and so change the windows.

        Returns
        -------
        LoessRegressor
            This one.

        Examples
        --------
        >>> from nearfit.sklearn import LoessRegressor
        >>> X = np.arange(10.0)[:, None]
        >>> LoessRegressor(span=0.8).fit(X, X[:, 0] ** 2).span_
        0.8
        """
        X, y, weights = self._read_rows(X, y, weights)
        if len(y) == 1:
            raise InputError("a smooth needs more than 1 sample")
        spec = SmoothSpec.of(vars(self))
        with _AS_X:
            self.curve_ = smooth_table(read_columns(X, y, weights), spec)
        self.span_ = self.curve_.span
        return self
