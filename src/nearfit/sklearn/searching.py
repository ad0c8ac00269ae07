"""The search of scikit-learn's neighbour estimators, done by an `Index`.

These are mixins. An estimator lists one before scikit-learn's class, from which it inherits the
rest. Their errors keep the phrases that scikit-learn's estimator checks look for.
"""

from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from joblib import effective_n_jobs  # type: ignore[import-untyped]
from scipy import sparse
from sklearn import get_config
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_is_fitted

from nearfit.core.arrays import Array, Floats, Ints, offsets_of
from nearfit.core.errors import InputError, Name, Row, Translation
from nearfit.core.inputs.checks import whole_number
from nearfit.core.inputs.convert import as_floats, row_count
from nearfit.core.inputs.frames import frame_names
from nearfit.core.inputs.rounding import first_rounded
from nearfit.neighbours.collector.results import EMPTY, Hits, Neighbours
from nearfit.neighbours.index import Index
from nearfit.neighbours.metrics.axes import refuse_swapped
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.lookup import BY_ANY_NAME
from nearfit.sklearn import metrics
from nearfit.sklearn.validation import are_whole_points, finite, read_rows, read_table

AS_X = Translation({"points": "X", "queries": "X"})


def any_metric(replaced: Any) -> dict[str, Any]:
    """The constraints on the parameters of scikit-learn's class, widened to nearfit's metrics."""
    return {
        **replaced._parameter_constraints,
        "metric": [str, callable, BaseMetric, DistanceMetric],
    }


class Searching:
    """Takes over the fit, unless there is no search for an `Index` to speed up."""

    metric: Any
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    p: float | None
    _fit_method: str

    def _fit(self, X: Any, y: Any = None) -> Self:
        # A fit that fails must not leave old rows under a new metric.
        vars(self).pop("index_", None)
        if metrics.is_left_to_sklearn(self.metric, self.metric_params, X):
            super()._fit(X, y)  # type: ignore[misc]
            self.index_: Index | None = None
            return self
        self.effective_metric_, self.effective_metric_params_ = metrics.effective(
            self.metric, self.p, self.metric_params
        )
        self._metric = metrics.translate(self.effective_metric_, self.effective_metric_params_)
        X = self._features(X, reset=True)
        self._keep_targets(y, X)
        self._is_lifted = metrics.has_zero_rows(self._metric, X)
        points = metrics.lifted(X, 0) if self._is_lifted else X
        with AS_X:
            self.index_ = Index(points, self._metric, threads=self._threads())
        self.n_samples_fit_ = len(self.index_)
        # One of scikit-learn's own estimators takes these over when it is fitted on this one.
        self._fit_X, self._fit_method, self._tree = X, "brute", None
        return self

    def _keep_targets(self, y: Any, X: Any) -> None:
        """Check and keep `y`, if the estimator has a use for it."""

    def _has_no_index(self) -> bool:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)  # which raises
        return self.index_ is None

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
            names = tuple(self.feature_names_in_)  # the index gets an array, without them
            refuse_swapped(names, metric, "X")
            self._metric = metric.for_columns(names)
        return rows

    def _search(self, X: Any) -> tuple[Index, dict[str, Any]]:
        """The index to search, and the keywords that give it these queries."""
        index, threads = self.index_, self._threads()
        assert index is not None
        queries, constraints = None if X is None else self._features(X), {}
        if queries is None and self._is_lifted:  # a group for each row keeps it from itself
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


class FindsNearest(Searching):
    n_neighbors: int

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
        if self._has_no_index():
            return super().kneighbors(X, n_neighbors, return_distance)  # type: ignore[misc,no-any-return]
        index, search = self._search(X)
        k = whole_number(self.n_neighbors if n_neighbors is None else n_neighbors, "n_neighbors", 1)
        if k > self.n_samples_fit_ - (X is None):
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {self.n_samples_fit_}, "
                f"n_samples = {self.n_samples_fit_ if X is None else row_count(X)}",
                argument="n_neighbors",
            )
        with AS_X:
            found: Neighbours = index.nearest(k=k, **search)
        if self._metric.takes_gaps:
            for query in np.flatnonzero(found.indices[:, -1] == EMPTY)[:1].tolist():
                end = f" shares a column with fewer than {k} training rows; fill or drop it"
                raise InputError("row ", Row(query), " of ", Name("X"), end)
        return found[:] if return_distance else found.indices


class FindsWithin(Searching):
    radius: float

    def _within(self, X: Any, radius: Any) -> Hits:
        if self._has_no_index():
            runs = super().radius_neighbors(X, radius, sort_results=True)  # type: ignore[misc]
            distances, rows = map(np.concatenate, runs)
            return Hits(distances, rows, offsets_of(np.array([*map(len, runs[1])])))
        index, search = self._search(X)
        with AS_X:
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
        indices = ragged(hits.indices, hits)
        return (ragged(hits.distances, hits), indices) if return_distance else indices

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
        if mode not in ("connectivity", "distance"):
            super().radius_neighbors_graph(X, radius, mode)  # which raises
        hits = self._within(X, radius)
        values = hits.distances if mode == "distance" else np.ones(len(hits.indices))
        shape = len(hits), self.n_samples_fit_
        # scikit-learn's version and settings decide the class of a graph and its type of indices.
        interface = get_config().get("sparse_interface")
        make = sparse.csr_array if interface else sparse.csr_matrix
        graph = make((values, hits.indices, hits.offsets), shape=shape)
        return graph if interface == "sparray" else sparse.csr_matrix(graph)


def ragged(values: Array, hits: Hits) -> Array:
    """A value for each hit, as an array that holds an array for each query."""
    runs = (values[start:stop] for start, stop in pairwise(hits.offsets.tolist()))
    return np.fromiter(runs, object, len(hits))
