"""Predicting a class or a number from the training rows within a radius.

scikit-learn's own predictions loop over the queries in Python, for longer than the search takes.
Messages about a query with no neighbour start with its words, since programs match them.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import neighbors

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name, Row
from nearfit.neighbours.collector.results import Hits
from nearfit.sklearn.searching import FindsWithin, any_metric, ragged
from nearfit.sklearn.targets import Classifying, Regressing
from nearfit.sklearn.weights import WeightRule, refuse_bad_totals, weigh, without_infinities


def _by_query(function: Callable[[Array], Any], hits: Hits, distances: Floats) -> Floats | None:
    """A user's weights as a flat array. The function takes and gives an array for each query."""
    weights = function(ragged(distances, hits))
    return None if weights is None else np.concatenate([*weights], dtype=float)


class _WeighsWithin(FindsWithin):
    weights: WeightRule

    def _votes(self, X: Any) -> tuple[sparse.csr_array, Floats, Ints]:
        """The weights by query and training row, their totals, and the queries without any."""
        hits = self._within(X, None)
        rule = self.weights
        weights = weigh(partial(_by_query, rule, hits) if callable(rule) else rule, hits.distances)
        weights = np.ones(len(hits.indices)) if weights is None else weights
        weights = without_infinities(weights, hits.counts)
        shape = len(hits), self.n_samples_fit_
        votes = sparse.csr_array((weights, hits.indices, hits.offsets), shape=shape)
        totals, isolated = votes.sum(axis=1), np.flatnonzero(hits.counts == 0)
        totals[isolated] = 1
        refuse_bad_totals(totals)
        return votes, totals, isolated


class RadiusNeighborsClassifier(Classifying, _WeighsWithin, neighbors.RadiusNeighborsClassifier):  # type: ignore[misc]
    """`sklearn.neighbors.RadiusNeighborsClassifier`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    radius : float, default 1.0
        The largest distance of a neighbour, inclusive.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each neighbour counts.
    outlier_label : label, list of labels or "most_frequent", optional
        The class of a query with no neighbour. By default that is an error.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import RadiusNeighborsClassifier
    >>> RadiusNeighborsClassifier(2, outlier_label=0).fit([[0], [5]], [0, 9]).predict([[4], [20]])
    array([9, 0])
    """

    _parameter_constraints = any_metric(neighbors.RadiusNeighborsClassifier)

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
        >>> from nearfit.sklearn import RadiusNeighborsClassifier
        >>> model = RadiusNeighborsClassifier(3).fit([[0], [1], [5]], ["a", "a", "b"])
        >>> model.predict_proba([[4]])
        array([[0.5, 0.5]])
        """
        votes, totals, isolated = self._votes(X)
        shares = []
        for output, (classes, codes) in enumerate(self._outputs):
            by_class = votes.data, codes.take(votes.indices), votes.indptr
            tally = sparse.csr_array(by_class, shape=(len(totals), len(classes))).toarray()
            if len(isolated):
                tally[isolated] = self._isolated_shares(output, isolated)
            shares.append(tally / totals[:, None])
        return shares if self.outputs_2d_ else shares[0]

    def _isolated_shares(self, output: int, isolated: Ints) -> Array:
        if self.outlier_label_ is None:
            raise InputError(
                "No neighbors found for row ",
                Row(int(isolated[0])),
                " of ",
                Name("X"),
                f" ({len(isolated):,} in all); pass a larger radius, or an outlier_label",
                rows=isolated,
            )
        label = self.outlier_label_[output]
        is_label: Array = self._outputs[output][0] == label
        if not is_label.any():
            message = f"Outlier label {label} is not in training classes, so outliers' shares are 0"
            warnings.warn(message, stacklevel=3)
        return is_label


class RadiusNeighborsRegressor(Regressing, _WeighsWithin, neighbors.RadiusNeighborsRegressor):  # type: ignore[misc]
    """`sklearn.neighbors.RadiusNeighborsRegressor`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    radius : float, default 1.0
        The largest distance of a neighbour, inclusive.
    weights : {"uniform", "distance"} or callable, default "uniform"
        How much each neighbour counts.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(1).fit([[0], [1], [5]], [10, 20, 60]).predict([[0]])
    array([15.])
    """

    _parameter_constraints = any_metric(neighbors.RadiusNeighborsRegressor)

    def predict(self, X: Any) -> Array:
        """Give the (weighted) mean of the values of each query's neighbours.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d)
            The queries.

        Returns
        -------
        ndarray of shape (m,) or (m, outputs)
            NaN, with a warning, for a query with no neighbour.

        Examples
        --------
        >>> from nearfit.sklearn import RadiusNeighborsRegressor
        >>> model = RadiusNeighborsRegressor(3).fit([[0], [1], [5]], [10, 20, 60])
        >>> model.predict([[4]])
        array([40.])
        """
        votes, totals, isolated = self._votes(X)
        means: Array = ((votes @ self._y).T / totals).T
        if len(isolated):
            means[isolated] = np.nan
            message = "One or more samples have no neighbors within specified radius"
            warnings.warn(f"{message}; predicting NaN.", stacklevel=2)
        keeps_float32 = self._y.dtype == np.float32 and self.weights in (None, "uniform")
        return means.astype(np.float32) if keeps_float32 else means
