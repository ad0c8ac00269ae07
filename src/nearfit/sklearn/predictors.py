"""Predicting a class or a number from the nearest training rows."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name, Row, in_row
from nearfit.core.inputs.convert import as_floats, row_count
from nearfit.core.inputs.factorize import encode
from nearfit.sklearn.searching import Searching, any_metric
from nearfit.sklearn.validation import read_targets

_TALLIES_AT_ONCE = 1 << 16


class _Supervised(Searching):
    weights: Any

    def _read_rows(self, X: Any, y: Any) -> tuple[Array, Array]:
        self._begin_fit()
        X = self._features(X, reset=True)
        return X, read_targets(self, y, row_count(X), multi_output=True)

    def _voters(self, X: Any) -> tuple[Ints, Floats | None]:
        """Each query's neighbours, and their weights unless those are equal."""
        distances, rows = self.kneighbors(X)
        if self.weights in (None, "uniform"):
            return rows, None
        if not callable(self.weights):
            return rows, _inverses(distances)
        weights = np.broadcast_to(as_floats(self.weights(distances), "weights"), rows.shape)
        totals = weights.sum(axis=1)
        for query in np.flatnonzero(~np.isfinite(totals) | (totals == 0))[:1]:
            raise InputError(
                "the ",
                Name("weights"),
                " of the neighbours of query ",
                Row(int(query)),
                f" add up to {totals[query]:g}; "
                "make the weights function give finite weights that are not all zero",
            )
        return rows, weights


def _inverses(distances: Floats) -> Floats:
    """1 / distance, except that neighbours at no distance share all the weight."""
    if (least := distances[:, 0].min()) < 0:
        raise InputError(
            Name("weights", "weights='distance'"),
            f" cannot weigh a distance of {least:g}; pass a function",
        )
    with np.errstate(divide="ignore", over="ignore"):
        weights = 1 / distances
    touching = np.flatnonzero(np.isinf(weights[:, 0]))
    weights[touching] = np.isinf(weights[touching])
    return weights


class KNeighborsClassifier(_Supervised, neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsClassifier`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each neighbour counts.
    algorithm, leaf_size : optional
        Ignored: nearfit chooses the method by its cost.
    metric : str, callable, Metric or one of `nearfit.metrics`, default "minkowski"
        The distance.
    p : float, default 2
        The power of "minkowski".
    metric_params : dict, optional
        The metric's options, or keywords for a function.
    n_jobs : int, optional
        The number of threads, by default one for each core.

    Examples
    --------
    >>> from nearfit.sklearn import KNeighborsClassifier
    >>> KNeighborsClassifier(1).fit([[0], [5]], [7, 9]).predict([[4]])
    array([9])
    """

    _parameter_constraints = any_metric(neighbors.KNeighborsClassifier)

    def fit(self, X: Any, y: Any) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, d)
            The training rows.
        y : array_like of shape (n,) or (n, outputs)
            Their classes.

        Returns
        -------
        self

        Examples
        --------
        >>> from nearfit.sklearn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2).fit([[0], [1], [5]], ["a", "a", "b"])
        >>> model.classes_.tolist()
        ['a', 'b']
        """
        X, y = self._read_rows(X, y)
        if y.shape[1:] == (1,):
            message = "A column-vector y was passed when a 1d array was expected; use y.ravel()"
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        if y.dtype.kind not in "biuUS":
            check_classification_targets(y)
        outputs = [_classes_and_codes(column) for column in y.reshape(len(y), -1).T]
        self._build(X)
        self._outputs, self.outputs_2d_ = outputs, len(outputs) > 1
        classes = [classes for classes, _ in outputs]
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return self

    @property
    def _y(self) -> Ints:
        """Each training row's place in `classes_`, under the name that converters look for."""
        codes = np.column_stack([codes for _, codes in self._outputs]).astype(np.int64)
        return codes if self.outputs_2d_ else codes[:, 0]

    def predict(self, X: Any) -> Array:
        """Give each query the class with most votes; of tied classes, the first.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d)
            The queries.

        Returns
        -------
        ndarray of shape (m,) or (m, outputs)

        Examples
        --------
        >>> from nearfit.sklearn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2).fit([[0], [1], [5]], ["a", "a", "b"])
        >>> model.predict([[0.5]]).tolist()
        ['a']
        """
        rows, weights = self._voters(X)
        winners = [
            classes[_winners(codes.take(rows), weights, len(classes))]
            for classes, codes in self._outputs
        ]
        return np.column_stack(winners) if self.outputs_2d_ else winners[0]

    def predict_proba(self, X: Any) -> Array | list[Array]:
        """Give each class's share of each query's votes.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d)
            The queries.

        Returns
        -------
        ndarray of shape (m, classes)
            With several outputs, a list of such arrays.

        Examples
        --------
        >>> from nearfit.sklearn import KNeighborsClassifier
        >>> model = KNeighborsClassifier(2).fit([[0], [1], [5]], ["a", "a", "b"])
        >>> model.predict_proba([[4]])
        array([[0.5, 0.5]])
        """
        rows, weights = self._voters(X)
        total = rows.shape[1] if weights is None else weights.sum(axis=1, keepdims=True)
        shares = [
            _tally(codes.take(rows), weights, len(classes)) / total
            for classes, codes in self._outputs
        ]
        return shares if self.outputs_2d_ else shares[0]


def _classes_and_codes(labels: Array) -> tuple[Array, Array]:
    classes, codes = encode(labels)
    if codes.min() < 0:
        raise InputError(
            Name("y"),
            " has a missing label",
            in_row([int(codes.argmin())]),
            "; drop or fill that row",
        )
    # Narrow codes stay in the cache while neighbours look them up.
    return classes.astype(labels.dtype), codes.astype(np.min_scalar_type(len(classes)))


def _tally(votes: Array, weights: Floats | None, classes: int) -> Array:
    """The (queries, classes) totals of (queries, k) votes."""
    size = len(votes) * classes
    cells = (votes + np.arange(0, size, classes)[:, None]).ravel()
    totals = np.bincount(cells, None if weights is None else weights.ravel(), size)
    return totals.reshape(-1, classes)


def _winners(votes: Array, weights: Floats | None, classes: int) -> Array:
    step = _TALLIES_AT_ONCE // classes + 1
    runs = (slice(start, start + step) for start in range(0, len(votes), step))
    tallies = (
        _tally(votes[run], None if weights is None else weights[run], classes) for run in runs
    )
    return np.concatenate([tally.argmax(axis=1) for tally in tallies])


class KNeighborsRegressor(_Supervised, neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsRegressor`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each neighbour counts.
    algorithm, leaf_size : optional
        Ignored: nearfit chooses the method by its cost.
    metric : str, callable, Metric or one of `nearfit.metrics`, default "minkowski"
        The distance.
    p : float, default 2
        The power of "minkowski".
    metric_params : dict, optional
        The metric's options, or keywords for a function.
    n_jobs : int, optional
        The number of threads, by default one for each core.

    Examples
    --------
    >>> from nearfit.sklearn import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 60]).predict([[0]])
    array([15.])
    """

    _parameter_constraints = any_metric(neighbors.KNeighborsRegressor)

    def fit(self, X: Any, y: Any) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, d)
            The training rows.
        y : array_like of shape (n,) or (n, outputs)
            Their values.

        Returns
        -------
        self

        Examples
        --------
        >>> from nearfit.sklearn import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 60])
        >>> model.n_samples_fit_
        3
        """
        X, y = self._read_rows(X, y)
        values = as_floats(y, "y", keep_float32=True).copy()
        self._build(X)
        self._y = values
        return self

    def predict(self, X: Any) -> Array:
        """Give the (weighted) mean of the values of each query's neighbours.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d)
            The queries.

        Returns
        -------
        ndarray of shape (m,) or (m, outputs)

        Examples
        --------
        >>> from nearfit.sklearn import KNeighborsRegressor
        >>> model = KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 60])
        >>> model.predict([[4]])
        array([40.])
        """
        rows, weights = self._voters(X)
        values = self._y.take(rows, axis=0)
        if weights is None:
            return np.asarray(values.mean(axis=1))
        shares = weights / weights.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("qk,qk...->q...", shares, values))
