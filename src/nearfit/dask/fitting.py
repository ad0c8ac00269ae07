"""`fit` and `fit_many` for partitioned rows."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import numpy as np

import nearfit as nf
from nearfit.core.inputs.axes import SeriesAxes, series_along
from nearfit.core.inputs.checks import whole_number
from nearfit.core.inputs.groups import check_grouped_once
from nearfit.core.inputs.labelled import refuse_different_coordinates
from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy
from nearfit.core.tables.by_group import warn_of_failures
from nearfit.dask.graph import Graph
from nearfit.dask.partitions import Chunk, aligned, as_dask_array, dimensions, is_partitioned, moved
from nearfit.dask.passes import fit_groups_of_partitions, fit_partitions
from nearfit.dask.shuffles import refuse_separate_shuffles
from nearfit.polynomial.grouped.fit_many import fit_each_group
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.fits import Fits
from nearfit.polynomial.spec import Degree, Errors, FitSpec, Points, Powers

Fitted = TypeVar("Fitted", Fit, Fits)


def fit(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    degree: Degree = None,
    *,
    weights: ArrayOrFrame | None = None,
    sigma: ArrayOrFrame | None = None,
    intercept: bool = True,
    terms: Powers | None = None,
    max_error: float | None = None,
    max_degree: int | None = None,
    robust: bool = False,
    ridge: float = 0.0,
    through: Points | None = None,
    errors: Errors = "equal",
    lags: int | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Fit:
    """Fit a polynomial to Dask arrays or frames, as `nearfit.fit` does. It computes at once.

    Most fits take one pass, from which only sums come back. Times of day, choosing the degree, and
    nearly exact or ill-conditioned rows take more.

    Parameters
    ----------
    x, y, weights, sigma : Dask array, Dask frame or array_like
        As for `nearfit.fit`. Each may be partitioned in its own way.
    degree, intercept, terms, max_error, max_degree, ridge, through, nan_policy : optional
        As for `nearfit.fit`.
    robust : bool, default False
        Whether to shed outliers. Each round needs a median of all residuals, so the columns are
        gathered on one worker.
    errors, lags : optional
        As for `nearfit.fit`. "unequal" takes one more pass. "autocorrelated" needs the rows in
        order of x, so the columns are gathered on one worker.
    threads : int, optional
        The number for each task. The default is one, unless the columns are gathered.

    Returns
    -------
    nearfit.Fit

    Examples
    --------
    >>> import dask.array as da
    >>> import nearfit.dask as nfd
    >>> x = da.arange(100, chunks=25)
    >>> nfd.fit(x, 1 + 2 * x, degree=1).coef
    array([1., 2.])
    """
    spec = FitSpec.of(locals())
    columns = {"x": x, "y": y, "weights": weights, "sigma": sigma}
    refuse_different_coordinates(**columns)
    refuse_separate_shuffles(columns)
    if spec.needs_all_rows:
        return _on_one_worker(partial(nf.fit, **asdict(spec)), columns)
    return fit_partitions(columns, spec)


def fit_many(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    degree: Degree = None,
    *,
    by: ArrayOrFrame | None = None,
    axis: int = 0,
    weights: ArrayOrFrame | None = None,
    sigma: ArrayOrFrame | None = None,
    intercept: bool = True,
    terms: Powers | None = None,
    max_error: float | None = None,
    max_degree: int | None = None,
    robust: bool = False,
    ridge: float = 0.0,
    through: Points | None = None,
    errors: Errors = "equal",
    lags: int | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Fits:
    """Fit each group of Dask arrays or frames, as `nearfit.fit_many` does, with no shuffle.

    It computes at once. If a group is nearly exact or ill-conditioned, the partitions pass through
    this process again, one at a time.

    Parameters
    ----------
    x, y, by, weights, sigma : Dask array, Dask frame or array_like
        As for `nearfit.fit_many`. Each may be partitioned in its own way.
    axis : int, default 0
        The axis of y along which each series runs.
    degree, intercept, terms, max_error, max_degree, robust, nan_policy : optional
        As for `nearfit.fit_many`. Choosing degrees and `robust` gather the columns on one worker.
    ridge, through, errors, lags : optional
        As for `nearfit.fit_many`. With "unequal" the partitions pass through this process again,
        and "autocorrelated" gathers the columns on one worker.
    threads : int, optional
        The number for each task. The default is one, unless the columns are gathered.

    Returns
    -------
    nearfit.Fits

    Examples
    --------
    >>> import dask.array as da
    >>> import nearfit.dask as nfd
    >>> x = da.arange(100, chunks=25)
    >>> nfd.fit_many(x, x * (1 + x % 2), degree=1, by=x % 2).coef
    array([[0., 1.],
           [0., 2.]])
    """
    spec = FitSpec.of(locals())
    columns = {"x": x, "y": y, "weights": weights, "sigma": sigma, "by": by}
    refuse_different_coordinates(**columns)
    refuse_separate_shuffles(columns)
    count = max(dimensions(y), 1)
    if count <= 2 and whole_number(axis, "axis", -count) in (0, -count):  # a frame stays one
        return warn_of_failures(_fit_columns(columns, spec))
    columns["y"], axes = _series_along(y, axis)
    with axes.naming_series():
        flat = _fit_columns(columns, spec)
    labels = axes.labels(flat.groups)
    return warn_of_failures(Fits(flat._estimates, labels, flat._failures, axes.axis))


def _fit_columns(columns: Chunk, spec: FitSpec) -> Fits:
    """The fits of groups, or of the columns of y, without a warning of those that fail."""
    if spec.needs_all_rows or spec.chooses_degree:
        return _on_one_worker(partial(fit_each_group, spec=spec), columns)
    if columns["by"] is None:
        check_grouped_once(None, dimensions(columns["y"]))
    return fit_groups_of_partitions(columns, spec)


def _series_along(y: Any, axis: int) -> tuple[Any, SeriesAxes]:
    """As `series_along`, but a lazy y stays lazy. Each block holds some rows of all the series."""
    if not is_partitioned(y):
        return series_along(y, axis)
    array = as_dask_array(y, "y")
    matrix, axes = series_along(np.broadcast_to(0.0, array.shape), axis)
    rows = moved(array, axes.axis, 0).rechunk(("auto", *[-1] * len(axes.others)))
    return rows.reshape(matrix.shape), axes


def _on_one_worker(function: Callable[..., Fitted], columns: Chunk) -> Fitted:
    (whole,), _ = aligned(columns, "x", whole=True)
    graph = Graph()
    result: Fitted = graph.compute(graph.call("whole", lambda given: function(**given), whole))
    return result
