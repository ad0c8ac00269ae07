"""The estimators and functions that only find neighbours, and give them as arrays or a graph."""

from typing import Any, Literal

from scipy import sparse
from sklearn import config_context, neighbors
from sklearn.neighbors import kneighbors_graph as their_kneighbors_graph
from sklearn.neighbors import radius_neighbors_graph as their_radius_neighbors_graph

from nearfit.core.errors import InputError, Name
from nearfit.sklearn.searching import FindsNearest, FindsWithin, any_metric


class NearestNeighbors(FindsNearest, FindsWithin, neighbors.NearestNeighbors):  # type: ignore[misc]
    """`sklearn.neighbors.NearestNeighbors`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    n_neighbors : int, default 5
        The number of neighbours.
    radius : float, default 1.0
        The default of `radius_neighbors`.
    algorithm, leaf_size : optional
        Ignored: nearfit chooses the method by its cost.
    metric : str, callable, Metric, DistanceMetric or one of `nearfit.metrics`, default "minkowski"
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


class KNeighborsTransformer(FindsNearest, neighbors.KNeighborsTransformer):  # type: ignore[misc]
    """`sklearn.neighbors.KNeighborsTransformer`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default "distance"
        What the graph holds.
    n_neighbors : int, default 5
        The number of neighbours.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).toarray()[2]
    array([0., 4., 0.])
    """

    _parameter_constraints = any_metric(neighbors.KNeighborsTransformer)


class RadiusNeighborsTransformer(FindsWithin, neighbors.RadiusNeighborsTransformer):  # type: ignore[misc]
    """`sklearn.neighbors.RadiusNeighborsTransformer`, with a fitted `Index` as `index_`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default "distance"
        What the graph holds.
    radius : float, default 1.0
        The largest distance, inclusive.
    algorithm, leaf_size, metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from nearfit.sklearn import RadiusNeighborsTransformer
    >>> RadiusNeighborsTransformer(radius=4).fit_transform([[0], [1], [5]]).toarray()[1]
    array([1., 0., 4.])
    """

    _parameter_constraints = any_metric(neighbors.RadiusNeighborsTransformer)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: Literal["connectivity", "distance"] = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> sparse.csr_matrix | sparse.csr_array:
    """Make the graph of each row's nearest, as `sklearn.neighbors.kneighbors_graph` does.

    Parameters
    ----------
    X : array_like, sparse matrix or fitted estimator
        The rows.
    n_neighbors : int
        The number of neighbours.
    mode : {"connectivity", "distance"}, default "connectivity"
        Whether the graph holds ones or distances.
    metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.
    include_self : bool or "auto", default False
        Whether a row is its own neighbour. With "auto" it is if the graph holds ones.

    Returns
    -------
    sparse matrix of shape (n, n)

    Examples
    --------
    >>> from nearfit.sklearn import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray()[2]
    array([0., 4., 0.])
    """
    options = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    if not hasattr(X, "kneighbors_graph"):
        X = NearestNeighbors(n_neighbors=n_neighbors, **options).fit(X)
    return _graph(their_kneighbors_graph, X, n_neighbors, include_self, mode=mode, **options)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: Literal["connectivity", "distance"] = "connectivity",
    metric: Any = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> sparse.csr_matrix | sparse.csr_array:
    """Make the graph of close rows, as `sklearn.neighbors.radius_neighbors_graph` does.

    Parameters
    ----------
    X : array_like, sparse matrix or fitted estimator
        The rows.
    radius : float
        The largest distance, inclusive.
    mode : {"connectivity", "distance"}, default "connectivity"
        Whether the graph holds ones or distances.
    metric, p, metric_params, n_jobs : optional
        As for `NearestNeighbors`.
    include_self : bool or "auto", default False
        Whether a row is its own neighbour. With "auto" it is if the graph holds ones.

    Returns
    -------
    sparse matrix of shape (n, n)

    Examples
    --------
    >>> from nearfit.sklearn import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 4, mode="distance").toarray()[2]
    array([0., 4., 0.])
    """
    options = {"metric": metric, "p": p, "metric_params": metric_params, "n_jobs": n_jobs}
    if not hasattr(X, "radius_neighbors_graph"):
        X = NearestNeighbors(radius=radius, **options).fit(X)
    return _graph(their_radius_neighbors_graph, X, radius, include_self, mode=mode, **options)


def _graph(
    function: Any, fitted: Any, k_or_radius: float, include_self: Any, **options: Any
) -> Any:
    """Call scikit-learn's function without its checks, which know only its own metrics."""
    if include_self not in (True, False, "auto"):
        raise InputError(
            Name("include_self"), f" must be True, False or 'auto', not {include_self!r}"
        )
    with config_context(skip_parameter_validation=True):
        return function(fitted, k_or_radius, include_self=include_self, **options)
