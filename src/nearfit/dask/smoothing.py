"""`loess_many` for series or groups that are spread over a cluster."""

import sys
import warnings
from collections.abc import Hashable
from functools import partial
from itertools import islice
from typing import Any

import dask.array as da
import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import NoFitWarning
from nearfit.core.inputs.factorize import keys_of
from nearfit.core.inputs.frames import column_names
from nearfit.core.inputs.labelled import (
    is_record,
    own_names,
    refuse_different_coordinates,
    select_columns,
)
from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy
from nearfit.dask.partitions import dimensions, meta_of
from nearfit.dask.smoothing_blocks import GroupBlocks, Outcome, SeriesBlocks, Shape
from nearfit.smoothing.many.smooths import Smooths
from nearfit.smoothing.spec import KernelName, Radius, Side, SmoothSpec, Span


class LazySmooths:
    """Smooths whose results are lazy Dask arrays, shaped as those of `nearfit.Smooths`.

    A group that has no smooth gets NaN, and a warning comes when that result is computed.

    Examples
    --------
    >>> import nearfit.dask as nfd
    >>> nfd.loess_many(range(9), np.ones((9, 4)), window=5)
    LazySmooths(window=5, degree=2)
    """

    def __init__(self, blocks: SeriesBlocks | GroupBlocks, spec: SmoothSpec, x: Any) -> None:
        self._blocks, self._spec = blocks, spec
        self._predictor_names = (
            own_names(x) if isinstance(x, list | tuple) else column_names(meta_of(x))
        )
        self._predictor_count = 1
        if dimensions(x) == 2:
            self._predictor_count = len(x[0]) if isinstance(x, list | tuple) else x.shape[1]

    def __repr__(self) -> str:
        return f"LazySmooths({self._spec.describe(self._spec.share)})"

    @property
    def groups(self) -> Array:
        """The labels in sorted order, or the names, numbers or indexes of the series.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> import nearfit.dask as nfd
        >>> nfd.loess_many(range(6), range(6), by=list("bababa")).groups.tolist()
        ['a', 'b']
        """
        return self._blocks.labels

    @property
    def failed(self) -> dict[Hashable, str]:
        """For each group that has no smooth, the reason. This takes a pass over the rows, at once.

        Returns
        -------
        dict of label to str

        Examples
        --------
        >>> import nearfit.dask as nfd
        >>> list(nfd.loess_many([0, 1, 0], [1, 3, 5], by=["a", "a", "b"]).failed)
        ['b']
        """
        reasons = self._blocks.by_group(_reasons, (), object).compute().ravel()
        places = np.flatnonzero(reasons)
        return dict(zip(keys_of(self.groups[places]), reasons[places], strict=True))

    @property
    def fitted(self) -> da.Array:
        """Each row's value on its own group's smooth.

        Returns
        -------
        Dask array of the shape of y

        Examples
        --------
        >>> import nearfit.dask as nfd
        >>> nfd.loess_many(range(9), np.ones((9, 4))).fitted[0].compute()
        array([1., 1., 1., 1.])
        """
        return self._lazily(lambda smooths: smooths.fitted)

    @property
    def stderr(self) -> da.Array:
        """The standard error of each fitted value.

        Returns
        -------
        Dask array of the shape of y

        Examples
        --------
        >>> import nearfit.dask as nfd
        >>> nfd.loess_many(range(9), np.ones((9, 4))).stderr[0].compute()
        array([0., 0., 0., 0.])
        """
        return self._lazily(lambda smooths: smooths.stderr)

    def __call__(self, x: ArrayOrFrame) -> da.Array:
        """Every smooth at the same points.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points, in memory.

        Returns
        -------
        Dask array
            It has an axis over the groups, or the other axes of y, and then those of the points.

        Examples
        --------
        >>> import nearfit.dask as nfd
        >>> nfd.loess_many(range(9), np.ones((9, 4)))([0.5, 1.5]).shape
        (4, 2)
        """
        return self._lazily(lambda smooths: smooths(x), x)

    def derivative(self, x: ArrayOrFrame | None = None, order: int = 1) -> da.Array:
        """A derivative of the local polynomials, as in `nearfit.Smooth.derivative`.

        Parameters
        ----------
        x : float, date, array_like or frame, optional
            As for calling the smooths. By default the rows, in the shape of y.
        order : int, default 1
            At most the degree.

        Returns
        -------
        Dask array

        Examples
        --------
        >>> import nearfit.dask as nfd
        >>> nfd.loess_many(range(9), np.arange(18).reshape(9, 2)).derivative(4).compute().round(6)
        array([2., 2.])
        """
        predictors = self._predictor_count
        order = self._spec.check_order(order, predictors)
        last = (predictors,) if order and predictors > 1 else ()
        return self._lazily(lambda smooths: smooths.derivative(x, order), x, last)

    def _lazily(self, result: Outcome, x: Any = None, last: Shape = ()) -> Any:
        """A `result` at `x` or the rows, which may have a `last` axis of its own."""
        result = partial(_with_warning, result)
        if x is None:
            return self._blocks.at_rows(result, last)
        return self._blocks.by_group(result, (*self._shape_of_points(x), *last))

    def _shape_of_points(self, x: Any) -> Shape:
        selected = select_columns(x, self._predictor_names, "x")
        if is_record(x, self._predictor_names):
            return tuple(np.shape(selected[0]))
        shape: Shape = np.shape(selected)
        has_axis_of_predictors = self._predictor_count > 1 or shape[1:] == (1,)
        return shape[:-1] if has_axis_of_predictors else shape


def _reasons(smooths: Smooths) -> Array:
    """For each group, why it has no smooth, or else None."""
    failed = smooths.failed
    return np.fromiter(map(failed.get, smooths), object)


def _with_warning(result: Outcome, smooths: Smooths) -> Array:
    """The `result` of one block, with a warning if some of its groups fail."""
    values = result(smooths)
    for reason in islice(smooths.failed.values(), 1):
        # It names no group, so that Python shows it once, however many blocks repeat it.
        message = f"some groups have no smooth, and get NaN (see .failed): {reason}"
        # On a cluster, Dask's own function passes a warning on to the client.
        sys.modules.get("distributed", warnings).warn(message, NoFitWarning)
    return values


def loess_many(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    span: Span = None,
    degree: int = 2,
    *,
    by: ArrayOrFrame | None = None,
    axis: int = 0,
    window: int | None = None,
    radius: Radius = None,
    kernel: KernelName = "tricube",
    side: Side = "both",
    weights: ArrayOrFrame | None = None,
    robust: bool = False,
    normalize: bool = True,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> LazySmooths:
    """Smooth series or groups as `nearfit.loess_many` does, lazily and across partitions.

    Parameters
    ----------
    x, y, by, axis, weights : Dask array, Dask frame or array_like
        As for `nearfit.loess_many`. The call reads `by`, or for series `x` and `weights`.
    span, degree, window, radius, kernel, side, robust, normalize, nan_policy : optional
        As for `nearfit.loess`.
    threads : int, optional
        The number for each task; by default one.

    Returns
    -------
    LazySmooths
        Its `fitted` is a Dask array of the shape of y.

    Examples
    --------
    >>> import dask.array as da
    >>> import nearfit.dask as nfd
    >>> cube = da.ones((50, 40, 30), chunks=(50, 10, 10))
    >>> float(nfd.loess_many(range(50), cube, window=9).fitted.mean())
    1.0
    """
    spec = SmoothSpec.of(locals() | {"threads": 1 if threads is None else threads})
    columns = {"x": x, "y": y, "weights": weights, "by": by}
    refuse_different_coordinates(**columns)
    if by is None:
        return LazySmooths(SeriesBlocks(x, y, axis, weights, spec), spec, x)
    return LazySmooths(GroupBlocks(columns, axis, spec), spec, x)
