"""The local outlier factor."""

from typing import Any, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from nearfit.core.arrays import Array
from nearfit.sklearn.searching import FindsNearest, any_metric


class LocalOutlierFactor(FindsNearest, neighbors.LocalOutlierFactor):  # type: ignore[misc]
    """`sklearn.neighbors.LocalOutlierFactor`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 20
        The number of neighbours.
    contamination : "auto" or float, default "auto"
        The share of the training rows that are outliers.
    novelty : bool, default False
        Whether to judge new rows, rather than the training rows.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [50]])
    array([ 1,  1,  1, -1])
    """

    _parameter_constraints = any_metric(neighbors.LocalOutlierFactor)

    def _fit(self, X: Any, y: Any = None) -> Self:
        super()._fit(X)
        if not hasattr(self._fit_X, "dtype"):  # a frame or list; `fit` reads only its dtype
            self._fit_X = np.empty((self.n_samples_fit_, 0))
        return self

    # scikit-learn's method would refuse text and gaps, and drop the names of the columns.
    @available_if(neighbors.LocalOutlierFactor._check_novelty_score_samples)  # type: ignore[untyped-decorator]
    def score_samples(self, X: Any) -> Array:
        """Give the negated outlier factor of new rows. It needs `novelty=True`.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d)
            The new rows.

        Returns
        -------
        ndarray of shape (m,)
            Near -1 for a row as crowded as its neighbours, and lower for an outlier.

        Examples
        --------
        >>> from nearfit.sklearn import LocalOutlierFactor
        >>> model = LocalOutlierFactor(1, novelty=True).fit([[0], [1], [2]])
        >>> model.score_samples([[3], [12]]).round(3)
        array([ -1., -10.])
        """
        distances, rows = self.kneighbors(X, getattr(self, "n_neighbors_", None))
        distances = distances.astype(self._lrd.dtype, copy=False)
        densities = self._local_reachability_density(distances, rows)
        return np.asarray(-self._lrd[rows].mean(axis=1) / densities)
