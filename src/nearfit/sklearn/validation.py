"""scikit-learn's checks of input, without the slow ones that nearfit repeats anyway."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.convert import as_array, is_missing, is_sparse
from nearfit.core.inputs.frames import as_frame, as_series
from nearfit.neighbours.metrics.base import BaseMetric


def read_features(estimator: Any, X: Any, *, reset: bool = False) -> Array:
    """`X` as a table, whose columns are recorded if `reset`, or else checked against the record.

    It holds dates or objects where floats would lose something.
    """
    if _is_plain(X, 2) and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return np.asarray(X)
    if not _needs_nearfits_reader(X):
        return np.asarray(validate_data(estimator, X, reset=reset, ensure_all_finite=False))
    table = check_array(as_array(X, "X"), dtype=None, ensure_all_finite=False, estimator=estimator)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return np.asarray(table)


def read_rows(estimator: Any, X: Any, *, reset: bool = False) -> Any:
    """`read_features`, but a sparse `X` stays sparse."""
    if not is_sparse(X):
        return read_features(estimator, X, reset=reset)
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)


def read_table(estimator: Any, X: Any, *, reset: bool = False) -> Any:
    """`X` with each column in its own type, or None if it is a table of plain numbers."""
    if (frame := as_frame(X)) is None:
        if is_sparse(X) or (X := as_array(X, "X")).dtype.kind in "biuf" or X.ndim != 2:
            return None
    elif all(dtype.is_numeric() for dtype in frame.schema.dtypes()):
        return None
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def are_whole_points(X: Any, metric: BaseMetric) -> bool:
    """Whether `X` holds series or a function's objects, which have no features to check."""
    if metric.takes_series or not metric.takes_ragged or is_sparse(X):
        return metric.takes_series
    try:
        array = as_array(X, "X")
    except InputError:  # lists that differ in length
        return True
    return array.ndim > 2 or (array.ndim == 1 and array.dtype.kind not in "biuf")


def read_targets(estimator: Any, y: Any, rows: int, *, multi_output: bool = False) -> Array:
    """`y` as an array of `rows` values, or with `multi_output` of as many rows."""
    if not _is_plain(y, 1):
        if y is None:
            name = type(estimator).__name__
            raise InputError(
                f"{name} requires y to be passed, but the target y is None", argument="y"
            )
        y = as_array(y, "y") if _needs_nearfits_reader(y) else y
        y = check_array(y, dtype=None, ensure_2d=False, ensure_all_finite=False, input_name="y")
        y = y if multi_output else column_or_1d(y, warn=True)
    if len(y) != rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {rows} and {len(y)}", argument="y"
        )
    if y.dtype == object:
        finite(np.where(np.vectorize(is_missing)(y), np.nan, 0), "y")
    return finite(y, "y")


def finite(values: Array, name: str) -> Array:
    """`values`, unless they hold a NaN or an infinity."""
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        place = tuple(np.argwhere(~np.isfinite(values))[0].tolist())
        value = "NaN" if np.isnan(values[place]) else values[place]
        raise InputError(Name(name), f" has {value}", in_row(place), "; drop or fill that row")
    return values


def _needs_nearfits_reader(values: Any) -> bool:
    """Whether scikit-learn might drop a mask, a unit or a null, or turn dates into ticks."""
    if isinstance(values, list | tuple | np.ndarray):
        return type(values) is not np.ndarray
    return as_frame(values) is not None or as_series(values) is not None


def _is_plain(values: Any, dimensions: int) -> bool:
    is_array = type(values) is np.ndarray and values.ndim == dimensions
    return is_array and values.dtype.kind in "biuf" and values.size > 0
