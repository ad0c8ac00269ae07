"""Predicting a class or a number from the nearest training rows."""

from typing import Any

import numpy as np
from sklearn import neighbors

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.sklearn.searching import FindsNearest, any_metric
from nearfit.sklearn.targets import Classifying, Regressing
from nearfit.sklearn.weights import WeightRule, refuse_bad_totals, weigh, without_infinities

_TALLIES_AT_ONCE = 1 << 16


class _WeighsNearest(FindsNearest):
    weights: WeightRule

    def _voters(self, X: Any) -> tuple[Ints, Floats | None]:
        """Each query's neighbours, and their weights unless those are equal."""
        distances, rows = self.kneighbors(X)
        if (weights := weigh(self.weights, distances)) is None:
            return rows, None
        weights = without_infinities(weights)
        if callable(self.weights):
            refuse_bad_totals(weights.sum(axis=1))
        return rows, weights


class KNeighborsClassifier(Classifying, _WeighsNearest, neighbors.KNeighborsClassifier):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsClassifier`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each neighbour counts.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import KNeighborsClassifier
    >>> KNeighborsClassifier(1).fit([[0], [5]], [7, 9]).predict([[4]])
    array([9])
    """

    _parameter_constraints = any_metric(neighbors.KNeighborsClassifier)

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


def _tally(votes: Array, weights: Floats | None, classes: int) -> Array:
    """Each query's total for each class, given the classes of its k neighbours."""
    size = len(votes) * classes
    cells = (votes + np.arange(0, size, classes)[:, None]).ravel()
    totals = np.bincount(cells, None if weights is None else weights.ravel(), size)
    return totals.reshape(-1, classes)


def _winners(votes: Array, weights: Floats | None, classes: int) -> Array:
    """Each query's class. Tallying a few queries at a time bounds the memory for many classes."""
    step = _TALLIES_AT_ONCE // classes + 1
    runs = (slice(start, start + step) for start in range(0, len(votes), step))
    tallies = (
        _tally(votes[run], None if weights is None else weights[run], classes) for run in runs
    )
    return np.concatenate([tally.argmax(axis=1) for tally in tallies])


class KNeighborsRegressor(Regressing, _WeighsNearest, neighbors.KNeighborsRegressor):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsRegressor`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each neighbour counts.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import KNeighborsRegressor
    >>> KNeighborsRegressor(2).fit([[0], [1], [5]], [10, 20, 60]).predict([[0]])
    array([15.])
    """

    _parameter_constraints = any_metric(neighbors.KNeighborsRegressor)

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
