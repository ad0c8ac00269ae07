"""scikit-learn's neighbour estimators, searching through an `Index`.

Each inherits its parameters, its graphs and its tags from the class that it replaces.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs  # type: ignore[import-untyped]
from scipy import sparse
from sklearn import get_config, neighbors
from sklearn.exceptions import NotFittedError

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name, Row, Translation
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.frames import frame_names
from nearfit.core.inputs.rounding import first_rounded
from nearfit.neighbours.collector.results import EMPTY, Hits, Neighbours
from nearfit.neighbours.index import Index
from nearfit.neighbours.metrics.axes import refuse_swapped
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.lookup import BY_ANY_NAME
from nearfit.sklearn import metrics
from nearfit.sklearn.validation import are_whole_points, finite, read_rows, read_table

_AS_X = Translation({"points": "X", "queries": "X"})


def any_metric(replaced: Any) -> dict[str, Any]:
    """The constraints on a class's parameters, but leaving the metric's name to nearfit."""
    return {**replaced._parameter_constraints, "metric": [str, callable, BaseMetric]}


class Searching:
    """Stands before a scikit-learn class, to take over its index and `kneighbors`."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    n_neighbors: int
    p: float | None
    _validate_params: Callable[[], None]

    def _begin_fit(self) -> None:
        # A fit that fails must not leave old rows under a new metric.
        vars(self).pop("index_", None)
        if not get_config()["skip_parameter_validation"]:
            self._validate_params()
        self.effective_metric_, self.effective_metric_params_ = metrics.effective(
            self.metric, self.p, self.metric_params
        )
        self._metric = metrics.translate(self.effective_metric_, self.effective_metric_params_)

    def _build(self, X: Array) -> None:
        self._is_lifted = metrics.has_zero_rows(self._metric, X)
        points = metrics.lifted(X, 0) if self._is_lifted else X
        with _AS_X:
            self.index_ = Index(points, self._metric, threads=self._threads())
        self.n_samples_fit_ = len(self.index_)
        self._fit_X = X  # scikit-learn's functions read this from an estimator that they are given

    def _threads(self) -> int | None:
        return None if self.n_jobs is None else int(effective_n_jobs(self.n_jobs))

    def _features(self, X: Any, *, reset: bool = False) -> Any:
        if reset:
            X = metrics.rows_of(X, self._metric)
            self._takes_whole_points = are_whole_points(X, self._metric)
        if self._takes_whole_points:
            return X
        if self._metric.point_set.takes_text and not sparse.issparse(X):
            return np.asarray(X, object).reshape(len(X))
        metric = self._metric
        rows = read_table(self, X, reset=reset) if metric.takes_mixed else None
        if rows is None:
            rows = read_rows(self, X, reset=reset)
            if rows.dtype.kind not in "biuf":
                floats = as_floats(rows, "X", names=frame_names(X))
                floats = floats if metric.takes_gaps else finite(floats, "X")
                rows = floats if first_rounded(rows) is None else rows
        if reset and hasattr(self, "feature_names_in_"):
            names = tuple(self.feature_names_in_)  # which the index may not see
            refuse_swapped(names, metric, "X")
            self._metric = metric.for_columns(names)
        return rows

    def _search(self, X: Any) -> tuple[Index, dict[str, Any]]:
        """The index, and the arguments that put these queries to it."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        index, threads = self.index_, self._threads()
        queries, constraints = None if X is None else self._features(X), {}
        if queries is None and self._is_lifted:
            rows = np.arange(len(index))
            queries, constraints = self._fit_X, {"groups": rows, "query_groups": rows}
        if queries is not None and (
            self._is_lifted or metrics.has_zero_rows(self._metric, queries)
        ):
            queries = metrics.lifted(queries, 1)
            if not self._is_lifted:
                index = Index(metrics.lifted(self._fit_X, 0), "cosine", threads=threads)
        return index, {"queries": queries, "threads": threads, **constraints}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "index_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        kind = BY_ANY_NAME.get(self.metric) if isinstance(self.metric, str) else self.metric
        tags.input_tags.allow_nan = getattr(kind, "takes_gaps", callable(kind))
        return tags

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Ints] | Ints:
        """Find each query's nearest training rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d), optional
            The queries. By default each training row finds its others.
        n_neighbors : int, optional
            How many, by default the estimator's.
        return_distance : bool, default True
            Whether to return the distances too.

        Returns
        -------
        (ndarray, ndarray) or ndarray
            The distances and the rows, or only the rows, of shape (m, n_neighbors).

        Examples
        --------
        >>> from nearfit.sklearn import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
        >>> model.kneighbors([[4]], return_distance=False)
        array([[2, 1]])
        """
        index, search = self._search(X)
        k = whole_number(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors", 1)
        if k > self.n_samples_fit_ - (X is None):
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}",
                argument="n_neighbors",
            )
        with _AS_X:
            found: Neighbours = index.nearest(k=k, **search)
        if self._metric.takes_gaps:
            for query in np.flatnonzero(found.indices[:, -1] == EMPTY)[:1].tolist():
                end = f" shares a column with fewer than {k} training rows; fill or drop it"
                raise InputError("row ", Row(query), " of ", Name("X"), end)
        return found[:] if return_distance else found.indices


class _Unsupervised(Searching):
    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (n, d)
            The training rows.
        y : None
            Ignored.

        Returns
        -------
        self

        Examples
        --------
        >>> from nearfit.sklearn import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
        >>> len(model.index_)
        3
        """
        self._begin_fit()
        self._build(self._features(X, reset=True))
        return self


class NearestNeighbors(_Unsupervised, neighbors.NearestNeighbors):  # type: ignore[misc]
    """`sklearn.neighbors.NearestNeighbors`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours.
    radius : float, default 1.0
        The default of `radius_neighbors`.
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
    >>> from nearfit.sklearn import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=1).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1.]]), array([[2]]))
    """

    _parameter_constraints = any_metric(neighbors.NearestNeighbors)

    def _within(self, X: Any, radius: Any) -> Hits:
        index, search = self._search(X)
        with _AS_X:
            hits = index.within(radius=self.radius if radius is None else radius, **search)
        assert isinstance(hits, Hits)
        return hits

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """Find the training rows within a distance of each query.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d), optional
            The queries. By default each training row finds its others.
        radius : float, optional
            The largest distance, by default the estimator's.
        return_distance : bool, default True
            Whether to return the distances too.
        sort_results : bool, default False
            Ignored: results are always sorted.

        Returns
        -------
        (ndarray, ndarray) or ndarray
            The distances and the rows, or only the rows. Each holds an array for each query.

        Examples
        --------
        >>> from nearfit.sklearn import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
        >>> model.radius_neighbors([[4]], radius=3, return_distance=False)[0]
        array([2, 1])
        """
        hits = self._within(X, radius)
        indices = _ragged(hits.indices, hits)
        return (_ragged(hits.distances, hits), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: Literal["connectivity", "distance"] = "connectivity",
        sort_results: bool = False,
    ) -> sparse.csr_matrix | sparse.csr_array:
        """Make the graph of the training rows within a distance of each query.

        Parameters
        ----------
        X : array_like or sparse matrix of shape (m, d), optional
            The queries. By default each training row finds its others.
        radius : float, optional
            The largest distance, by default the estimator's.
        mode : {"connectivity", "distance"}, default "connectivity"
            Whether the graph holds ones or distances.
        sort_results : bool, default False
            Ignored: results are always sorted.

        Returns
        -------
        sparse matrix of shape (m, n)

        Examples
        --------
        >>> from nearfit.sklearn import NearestNeighbors
        >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]])
        >>> model.radius_neighbors_graph([[4]], radius=3).toarray()
        array([[0., 1., 1.]])
        """
        is_weighted = one_of(mode, "mode", ("connectivity", "distance")) == "distance"
        hits = self._within(X, radius)
        values = hits.distances if is_weighted else np.ones(len(hits.indices))
        shape = len(hits), self.n_samples_fit_
        # As the installed scikit-learn makes it, which decides the type of the indices too.
        interface = get_config().get("sparse_interface")
        make = sparse.csr_array if interface else sparse.csr_matrix
        graph = make((values, hits.indices, hits.offsets), shape=shape)
        return graph if interface == "sparray" else sparse.csr_matrix(graph)


class KNeighborsTransformer(_Unsupervised, neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsTransformer`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default "distance"
        What the graph holds.
    n_neighbors : int, default 5
        The number of neighbours.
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
    >>> from nearfit.sklearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()[2]
    array([0., 4., 0.])
    """

    _parameter_constraints = any_metric(neighbors.KNeighborsTransformer)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


def _ragged(values: Array, hits: Hits) -> Array:
    runs = (values[start:stop] for start, stop in pairwise(hits.offsets.tolist()))
    return np.fromiter(runs, object, len(hits))
