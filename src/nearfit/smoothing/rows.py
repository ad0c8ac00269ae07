"""The rows that a smooth was made from, as its user sees them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearfit.core.arrays import Floats, read_only
from nearfit.core.inputs.predictors import GivenOrigin
from nearfit.core.inputs.samples import Samples
from nearfit.core.inputs.times.days import Origin
from nearfit.core.lazy import lazy
from nearfit.smoothing.ticks import Clock


class PredictorInfo(NamedTuple):
    """What the columns of a smooth's x are.

    Attributes
    ----------
    names : tuple of str, or None
        The columns' names, if x had any.
    labels : tuple of str
        The names, or else x, or x1, x2, …
    origins : tuple of numpy.datetime64 or None
        For each column of dates, the one from which it counts its days; in UTC if it has a zone.

    Examples
    --------
    >>> nf.loess([4, 1, 2], [5, 6, 8]).predictors
    PredictorInfo(names=None, labels=('x',), origins=(None,))
    """

    names: tuple[str, ...] | None
    labels: tuple[str, ...]
    origins: tuple[Origin | None, ...]


class SmoothedRows:
    """The part of a `Smooth` that needs no fit."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self.n: int = len(samples.y)

    @lazy
    def x(self) -> Floats:
        """The predictors.

        Returns
        -------
        ndarray, shape (n,) or (n, predictors)
            Dates count in days from their origin.

        Examples
        --------
        >>> nf.loess([4, 1, 2], [5, 6, 8]).x
        array([4., 1., 2.])
        """
        x, per_day = self._samples.x, Clock(self._samples.predictors).per_day
        x = x if per_day == 1 else x / per_day
        return read_only(x[:, 0] if x.shape[1] == 1 else x)

    @property
    def y(self) -> Floats:
        """The response.

        Returns
        -------
        ndarray, shape (n,)

        Examples
        --------
        >>> nf.loess([4, 1, 2], [5, 6, 8]).y
        array([5., 6., 8.])
        """
        return read_only(self._samples.y)

    @property
    def weights(self) -> Floats | None:
        """The weights that were given.

        Returns
        -------
        ndarray of shape (n,), or None

        Examples
        --------
        >>> nf.loess([4, 1, 2], [5, 6, 8], weights=[1, 2, 1]).weights
        array([1., 2., 1.])
        """
        weights = self._samples.weights
        return None if weights is None else read_only(weights)

    @property
    def kept(self) -> NDArray[np.bool_]:
        """Which of the rows given were complete, and so kept.

        Returns
        -------
        ndarray of bool
            One for each row given.

        Examples
        --------
        >>> nf.loess([1, 2, 3, 4], [5, np.nan, 8, 7], nan_policy="omit").kept
        array([ True, False,  True,  True])
        """
        kept = self._samples.kept
        return read_only(np.ones(self.n, bool) if kept is None else kept)

    @property
    def predictors(self) -> PredictorInfo:
        """What the columns of x are.

        Returns
        -------
        PredictorInfo
            Their `names`, `labels` and `origins`.

        Examples
        --------
        >>> nf.loess([4, 1, 2], [5, 6, 8]).predictors.labels
        ('x',)
        """
        predictors = self._samples.predictors
        return PredictorInfo(predictors.names, predictors.labels, predictors.origins)

    @property
    def y_name(self) -> str | None:
        """The name of the column that y came from.

        Returns
        -------
        str or None

        Examples
        --------
        >>> import polars as pl
        >>> nf.loess([4, 1, 2], pl.Series("depth", [5, 6, 8])).y_name
        'depth'
        """
        return self._samples.y_name

    @property
    def origin(self) -> GivenOrigin | None:
        """The date from which the first predictor with dates counts its days.

        Returns
        -------
        numpy.datetime64, datetime.datetime or None
            Python's `datetime` in UTC if x has a time zone.

        Examples
        --------
        >>> days = np.datetime64("2024-03-01") + np.arange(3)
        >>> print(nf.loess(days, [5, 6, 8]).origin)
        2024-03-01
        """
        origins = self._samples.predictors.given_origins
        return next((origin for origin in origins if origin is not None), None)
