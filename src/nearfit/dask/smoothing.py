"""`loess_many` for series or groups that are spread over a cluster."""

from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np

from nearfit.core.arrays import Array, Floats
from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy
from nearfit.dask.smoothing_blocks import GroupBlocks, SeriesBlocks
from nearfit.smoothing.many.smooths import Smooths
from nearfit.smoothing.spec import KernelName, Radius, Side, SmoothSpec, Span


class LazySmooths:
    """Smooths whose results are lazy Dask arrays, shaped as those of `nearfit.Smooths`.

    A group that has no smooth gets NaN, without a warning.

    Examples
    --------
    >>> import nearfit.dask as nfd
    >>> nfd.loess_many(range(9), np.ones((9, 4)), window=5)
    LazySmooths(window=5, degree=2)
    """

    def __init__(self, blocks: SeriesBlocks | GroupBlocks, spec: SmoothSpec) -> None:
        self._blocks, self._spec = blocks, spec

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
        predictors = self._blocks.predictors
        order = self._spec.check_order(order, predictors)
        last = (predictors,) if order and predictors > 1 else ()
        return self._lazily(lambda smooths: smooths.derivative(x, order), x, last)

    def _lazily(
        self, result: Callable[[Smooths], Floats], x: Any = None, last: tuple[int, ...] = ()
    ) -> Any:
        """A `result` at `x` or the rows, which may have a `last` axis of its own."""
        if x is None:
            return self._blocks.at_rows(result, last)
        count = self._blocks.predictors
        shape = np.shape(x)
        if count > 1 or shape[1:] == (1,):  # the last axis runs along the predictors
            shape = shape[:-1]
        return self._blocks.at_points(result, (*shape, *last))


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
    """Smooth series or groups as `nearfit.loess_many` does, with some whole ones in each task.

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
    if by is None:
        return LazySmooths(SeriesBlocks(x, y, axis, weights, spec), spec)
    return LazySmooths(GroupBlocks({"x": x, "y": y, "weights": weights}, by, axis, spec), spec)
