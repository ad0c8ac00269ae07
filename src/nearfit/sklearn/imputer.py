"""Filling gaps from the nearest rows that have no gap there."""

from typing import Any, Self

import numpy as np
from sklearn import impute
from sklearn.utils._mask import _get_mask
from sklearn.utils.validation import FLOAT_DTYPES, check_is_fitted, validate_data

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import Translation
from nearfit.neighbours.collector.results import EMPTY, Neighbours
from nearfit.neighbours.index import Index
from nearfit.sklearn.searching import AS_X
from nearfit.sklearn.weights import refuse_bad_totals, weigh, without_infinities

_NEIGHBOURS_AT_ONCE = 1 << 21


class KNNImputer(impute.KNNImputer):  # type: ignore[misc]
    """`sklearn.impute.KNNImputer`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    missing_values : float, default NaN
        What marks a gap.
    n_neighbors : int, default 5
        The number of rows that fill a gap.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each of them counts.
    metric : "nan_euclidean" or callable, default "nan_euclidean"
        The distance. A function is left to scikit-learn's own search.
    copy, add_indicator, keep_empty_features : bool, optional
        As in scikit-learn.

    Examples
    --------
    >>> from nearfit.sklearn import KNNImputer
    >>> KNNImputer(n_neighbors=2).fit_transform([[0, 10], [1, 20], [9, 90], [2, np.nan]])[3]
    array([ 2., 15.])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array_like of shape (n, d)
            The training rows, which may have gaps.
        y : None
            Ignored.

        Returns
        -------
        self

        Examples
        --------
        >>> from nearfit.sklearn import KNNImputer
        >>> len(KNNImputer().fit([[0, 10], [1, np.nan]]).index_)
        2
        """
        self.index_: Any = None
        super().fit(X)
        if not callable(self.metric):
            with AS_X:
                rows = np.where(self._mask_fit_X, np.nan, self._fit_X)
                self.index_ = Index(rows, self.metric)
        return self

    def transform(self, X: Any) -> Array:
        """Fill the gaps.

        Parameters
        ----------
        X : array_like of shape (m, d)
            The rows to fill.

        Returns
        -------
        ndarray
            The rows, without the columns that were empty in training, and with any indicators.

        Examples
        --------
        >>> from nearfit.sklearn import KNNImputer
        >>> KNNImputer(n_neighbors=1).fit([[0, 10], [5, 20]]).transform([[np.nan, 19]])
        array([[ 5., 19.]])
        """
        check_is_fitted(self, "_fit_X")
        if self.index_ is None:
            return super().transform(X)  # type: ignore[no-any-return]
        mark = self.missing_values
        is_nan = isinstance(mark, float | np.floating) and np.isnan(mark)
        options = {"force_writeable": True, "ensure_all_finite": "allow-nan" if is_nan else True}
        X = validate_data(self, X, dtype=FLOAT_DTYPES, copy=self.copy, reset=False, **options)
        gaps = _get_mask(X, mark)
        rows = np.flatnonzero((gaps & self._valid_mask).any(axis=1))
        # This many neighbours nearly always include enough that have a value in any one column.
        k = min(2 * self.n_neighbors + 6, len(self.index_))
        step = _NEIGHBOURS_AT_ONCE // k + 1
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            with Translation({"queries": "X"}, rows={None: some.item}):
                X[some] = self._filled(np.where(gaps[some], np.nan, X[some]), k)
        if self.keep_empty_features:
            X[:, ~self._valid_mask] = 0
        else:
            X = X[:, self._valid_mask]
        return self._concatenate_indicator(X, self._transform_indicator(gaps))  # type: ignore[no-any-return]

    def _filled(self, rows: Array, k: int) -> Array:
        """`rows` without their gaps. One search for a row's k nearest serves all its columns."""
        near, filled = self.index_.nearest(rows, k), rows.copy()
        gaps = np.isnan(rows) & self._valid_mask
        for column in np.flatnonzero(gaps.any(axis=0)):
            receivers, has_value = np.flatnonzero(gaps[:, column]), ~self._mask_fit_X[:, column]
            distances, donors = self._donors(rows, near, receivers, has_value)
            values, is_isolated = self._fit_X[:, column], donors[:, 0] == EMPTY
            if is_isolated.any():  # rows that share no column with any donor
                filled[receivers[is_isolated], column] = values[has_value].mean()
                receivers, distances, donors = (
                    a[~is_isolated] for a in (receivers, distances, donors)
                )
            if len(receivers):
                with Translation(rows={None: receivers.item}):
                    filled[receivers, column] = self._means(values, Neighbours(distances, donors))
        return filled

    def _donors(
        self, rows: Array, near: Neighbours, receivers: Ints, has_value: Array
    ) -> Neighbours:
        """The nearest training rows that have a value in some column, for each of `receivers`.

        They are taken from `near`. Only a row that has too few there is searched for again.
        """
        k = min(self.n_neighbors, np.count_nonzero(has_value))
        distances, found = near.distances[receivers], near.indices[receivers]
        is_donor = has_value.take(found, mode="clip") & (found != EMPTY)
        first = np.arange(len(receivers))[:, None], np.argsort(~is_donor, kind="stable")[:, :k]
        distances, found = distances[first], found[first]
        if len(short := np.flatnonzero(~is_donor[first][:, -1])):
            distances[short], found[short] = self.index_.nearest(
                rows[receivers[short]], k, mask=has_value
            )
        return Neighbours(distances, found)

    def _means(self, values: Array, donors: Neighbours) -> Floats:
        is_found = donors.indices != EMPTY
        weighed = weigh(self.weights, np.where(is_found, donors.distances, np.nan))
        raw = 1.0 if weighed is None else weighed
        weights = without_infinities(np.where(is_found & ~np.isnan(raw), raw, 0.0))
        totals = weights.sum(axis=1)
        refuse_bad_totals(totals)
        given = np.where(is_found, values.take(donors.indices, mode="clip"), 0.0)
        return np.asarray((given * weights).sum(axis=1) / totals)
