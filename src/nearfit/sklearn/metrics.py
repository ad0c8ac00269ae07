"""From scikit-learn's ways of naming a metric to nearfit's."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import _safe_indexing  # which is public, despite its name

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import near_match
from nearfit.core.inputs.convert import as_floats, is_sparse, row_count
from nearfit.neighbours.functions import distances
from nearfit.neighbours.metrics.base import BaseMetric
from nearfit.neighbours.metrics.lookup import BY_ANY_NAME, NAMED, for_sparse, resolve
from nearfit.neighbours.metrics.registry import Cosine
from nearfit.neighbours.metrics.sparse.rows import SparseMetric
from nearfit.neighbours.metrics.user.metric import Metric
from nearfit.neighbours.points.rows import row_blocks, sample_rows

_ALIASES = {"p": "minkowski", "infinity": "chebyshev", "sokalmichener": "rogerstanimoto"}
_COMPARED_ROWS = 8
_BY_POWER = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def has_zero_rows(metric: BaseMetric, X: Array) -> bool:
    """Whether the metric is cosine, and some rows need to be `lifted`."""
    return type(metric) is Cosine and metric.w is None and bool(_are_zero(X).any())


def _are_zero(X: Any) -> Array:
    if is_sparse(X):  # counting adds up duplicate entries in place
        return np.asarray(X.copy().count_nonzero(axis=1) == 0)
    are_zero: Array = X[:, 0] == 0
    for first, block in row_blocks(X):
        own = are_zero[first : first + len(block)]
        own[own] = ~block[own].any(axis=1)
    return are_zero


def lifted(X: Array, axis: int) -> Array:
    """`X` with two more columns, in one of which its zero rows are 1.

    An `Index` refuses a zero row under cosine. scikit-learn puts it at distance 1 from every row,
    even from another zero row. Points that are lifted along one new axis, and queries along the
    other, have just those distances.
    """
    more = np.zeros((X.shape[0], 2), X.dtype)
    more[:, axis] = _are_zero(X)
    return (
        sparse.hstack([X, sparse.csr_array(more)], "csr") if is_sparse(X) else np.hstack([X, more])
    )


def is_left_to_sklearn(metric: Any, params: dict[str, Any] | None, X: Any) -> bool:
    """Whether `X` holds the distances, or only scikit-learn can measure its rows."""
    if isinstance(metric, str):
        return metric == "precomputed" or (metric == "nan_euclidean" and bool(params))
    if not is_sparse(X) or isinstance(metric, BaseMetric | Metric):
        return False
    try:
        return not isinstance(for_sparse(translate(metric, {})), SparseMetric)
    except InputError:
        return True


def effective(metric: Any, p: Any, params: dict[str, Any] | None) -> tuple[Any, dict[str, Any]]:
    """scikit-learn's `effective_metric_` and `effective_metric_params_`."""
    params = dict(params or {})
    if metric not in ("minkowski", "p"):
        return metric, params
    if p is not None and "p" in params:
        message = "Parameter p is found in metric_params too, and that one counts; pass p=None"
        warnings.warn(message, SyntaxWarning, stacklevel=2)
    p, w = params.pop("p", p), params.pop("w", None)
    if w is None and p in _BY_POWER:
        return _BY_POWER[p], params
    return metric, params | {"p": p, "w": w}


def translate(metric: Any, params: dict[str, Any]) -> BaseMetric:
    """nearfit's metric for scikit-learn's `effective_metric_` and its parameters."""
    if isinstance(metric, DistanceMetric):
        metric, params = _name_and_options(metric)
    if metric == "pyfunc":
        params = dict(params)
        if not callable(metric := params.pop("func", None)):
            raise InputError("pyfunc needs a function as 'func' in ", Name("metric_params"))
    if callable(metric) and params:
        given = metric if isinstance(metric, Metric) else Metric(metric)
        bound = given.lower_bound and partial(given.lower_bound, **params)
        metric, params = Metric(partial(given.function, **params), given.triangle, bound), {}
    if not isinstance(metric, str):
        return resolve(metric, params)
    kind, options = _metric_class(metric), dict(params)
    takes = kind.option_names()
    if "VI" in takes and "V" in options:
        options.setdefault("VI", np.linalg.inv(as_floats(options.pop("V"), "V")))
    if "p" in takes and options["p"] is None:
        raise InputError("minkowski needs a power; pass ", Name("p", "p="))
    for unknown in sorted(options.keys() - set(takes)):
        raise InputError(
            f"{kind.name} takes no {unknown!r}; leave it out of ", Name("metric_params")
        )
    return kind(**options)


def _name_and_options(metric: DistanceMetric) -> tuple[Any, dict[str, Any]]:
    """What a `DistanceMetric` was made from. Only its class and its pickled state reveal that."""
    name = type(metric).__name__.partition("Distance")[0].lower()
    p, vector, matrix, *function = metric.__getstate__()
    if name == "pyfunc":
        return tuple(function)
    if name not in BY_ANY_NAME | _ALIASES:
        return partial(_one_distance, metric), {}
    options = {
        "minkowski": {"p": p, "w": vector if len(vector) else None},
        "seuclidean": {"V": vector},
        "mahalanobis": {"VI": matrix},
    }
    return name, options.get(name, {})


def _one_distance(metric: DistanceMetric, u: Array, v: Array) -> float:
    return float(metric.pairwise([u], [v])[0, 0])


def rows_of(X: Any, metric: BaseMetric) -> Any:
    """`X`, or its rows if it is a tree or a fitted estimator, which must be under `metric`."""
    is_tree = isinstance(X, KDTree | BallTree)
    if not is_tree and not hasattr(X, "effective_metric_"):
        return X
    rows = np.asarray(X.data) if is_tree else X._fit_X
    if not _measures_alike(X, rows, metric):
        raise InputError(
            Name("X"),
            f" is a {type(X).__name__} under another metric than this estimator's; give both the "
            "same metric, or pass the rows themselves",
        )
    return rows


def _measures_alike(fitted: Any, rows: Any, metric: BaseMetric) -> bool:
    """Whether a tree or an estimator gives the distances that `metric` does, on a few rows."""
    some = _safe_indexing(rows, sample_rows(row_count(rows), _COMPARED_ROWS))
    if isinstance(fitted, KDTree | BallTree):  # which has no attribute for its metric
        theirs, found = fitted.query(some, min(len(rows), _COMPARED_ROWS))
        ours = np.take_along_axis(distances(rows, some, metric), found, axis=1)
    elif fitted.effective_metric_ == "precomputed":
        return False
    else:
        own = translate(fitted.effective_metric_, fitted.effective_metric_params_)
        theirs, ours = distances(some, some, own), distances(some, some, metric)
    return np.allclose(ours, theirs, rtol=1e-5, atol=0, equal_nan=True)


def _metric_class(name: str) -> type[BaseMetric]:
    if (kind := BY_ANY_NAME.get(_ALIASES.get(name, name))) is None:
        raise InputError(
            f"nearfit has no metric {name!r}: pass a function or one of {', '.join(NAMED)}, "
            f"or precomputed{near_match(name, NAMED)}",
            argument="metric",
        )
    return kind
