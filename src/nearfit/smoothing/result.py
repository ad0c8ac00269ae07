"""A finished smooth: its values, slopes, uncertainty and statistics."""

import math
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core import storage
from nearfit.core.arrays import Floats, read_only
from nearfit.core.files import PathLike
from nearfit.core.inputs.labelled import refuse_misaligned
from nearfit.core.lazy import lazy
from nearfit.core.stats.intervals import (
    Interval,
    IntervalKind,
    interval_around,
    is_prediction,
    noise_of_new_rows,
    t_quantile,
)
from nearfit.core.tables.curves import CurveTable, Named, results_at
from nearfit.core.tables.summary import Summary
from nearfit.smoothing.evaluation import derivatives, evaluate
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.local.layout import ESTIMATE, VARIANCE
from nearfit.smoothing.rows import SmoothedRows
from nearfit.smoothing.serialize import fit_from_state, state_of
from nearfit.smoothing.summary import summarise

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Smooth(SmoothedRows, CurveTable):
    """What `loess` returns. Call it with new x for the smooth's values there.

    Arrays have one entry for each row that was kept, in the order given, and are read-only.
    Fitted values and statistics are computed on first use. L is the hat matrix, which takes y to
    the smooth before any robust passes, over the rows that have weight.

    Attributes
    ----------
    span, window, radius : float, int, float
        The one that was given or chosen; the others are None. A duration is in days.
    kernel, side : str
        As given to `loess`.
    degree : int
        The degree of the local polynomials.
    robust, normalize : bool
        As given to `loess`.
    n : int
        The number of rows.

    Examples
    --------
    >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
    >>> smooth
    Smooth(y ~ x, n=8, span=1, degree=1)
    """

    def __init__(self, fit: SpanFit) -> None:
        super().__init__(fit.problem.samples)
        self._fit, self._problem, self._predictors = fit, fit.problem, self._samples.predictors
        spec = fit.problem.spec
        self.span: float | None = fit.span
        self.window: int | None = spec.window and int(spec.window)
        self.radius: float | None = spec.reach and float(spec.reach)
        self.kernel: str = spec.kernel
        self.side: str = spec.side
        self.degree: int = fit.problem.degree
        self.robust: bool = fit.problem.robust
        self.normalize: bool = fit.problem.normalize

    def __repr__(self) -> str:
        formula = f"{self.y_name or 'y'} ~ {' + '.join(self.predictors.labels)}"
        return f"Smooth({formula}, n={self.n}, {self._settings})"

    @property
    def _settings(self) -> str:
        return self._problem.spec.describe(self.span, self._predictors)

    @lazy
    def fitted(self) -> Floats:
        """The smooth at each row.

        Returns
        -------
        ndarray, shape (n,)

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth.fitted.round(1)
        array([1.2, 2.2, 3.1, 4.1, 5. , 6.1, 7.2, 8.3])
        """
        return self._by_row(self._problem.as_y(self._fit.fitted))

    @property
    def residuals(self) -> Floats:
        """y less the fitted values.

        Returns
        -------
        ndarray, shape (n,)

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth.residuals.round(1)
        array([-0.2,  0.8, -1.1,  0.9, -1. ,  0.9, -1.2,  0.7])
        """
        estimates = self._problem.in_y_units(self._problem.restore(self._fit.fitted))
        return read_only(self.y - self._problem.y_offset - estimates)

    @property
    def robustness_weights(self) -> Floats:
        """What a robust fit left of each row's weight.

        Returns
        -------
        ndarray, shape (n,)
            From 0 for an outlier to 1. All are 1 unless the smooth is robust.

        Examples
        --------
        >>> y = [1, 3, 2, 5, 400, 7, 6, 9, 8, 11]
        >>> smooth = nf.loess(range(10), y, span=1, degree=1, robust=True)
        >>> np.flatnonzero(smooth.robustness_weights == 0)
        array([4])
        """
        return self._by_row(self._fit.robustness if self.robust else np.ones(self.n))

    @lazy
    def stderr(self) -> Floats:
        """The standard error of each fitted value.

        Returns
        -------
        ndarray, shape (n,)

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth.stderr.round(2)
        array([0.82, 0.61, 0.48, 0.47, 0.47, 0.48, 0.61, 0.82])
        """
        return self._by_row(self._stderr(self._fit.at_rows[VARIANCE]))

    @property
    def residual_sd(self) -> float:
        """The standard deviation of the noise in a row of weight 1.

        Returns
        -------
        float
            NaN if the smooth passes through every row, or a robust one through most.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.residual_sd, 2)
        1.13
        """
        problem = self._problem
        return self._scale * math.sqrt(problem.weight_unit) * problem.y_unit

    @property
    def df(self) -> float:
        """The degrees of freedom of the t intervals, δ₁²/δ₂.

        Returns
        -------
        float
            0 if the smooth passes through every row.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.df, 2)
        5.36
        """
        return self._fit.df

    @property
    def enp(self) -> float:
        """The equivalent number of parameters, tr LLᵀ.

        Returns
        -------
        float

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.enp, 2)
        2.36
        """
        return self._fit.enp

    @property
    def trace(self) -> float:
        """The trace of L: the sum of the rows' leverages.

        Returns
        -------
        float

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.trace, 2)
        2.58
        """
        return self._fit.trace

    @property
    def delta1(self) -> float:
        """δ₁ = tr M, where M = (I − L)(I − L)ᵀ: the divisor of the residual sum of squares.

        Returns
        -------
        float

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.delta1, 2)
        5.21
        """
        return self._fit.delta1

    @property
    def delta2(self) -> float:
        """δ₂ = tr M², where M = (I − L)(I − L)ᵀ.

        Returns
        -------
        float
            Exact up to 2,000 rows, and above that close enough to get intervals to 0.1%.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.delta2, 2)
        5.07
        """
        return self._fit.delta2

    @property
    def aicc(self) -> float:
        """The corrected AIC, which ``span="auto"`` minimises.

        Returns
        -------
        float
            Infinite if the smooth leaves fewer than two degrees of freedom.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> round(smooth.aicc, 2)
        2.9
        """
        problem = self._problem
        return self._fit.aicc + 2 * math.log(problem.y_unit) + math.log(problem.weight_unit)

    @overload
    def __call__(self, x: float | np.datetime64) -> float: ...
    @overload
    def __call__(self, x: ArrayLike) -> Floats: ...
    def __call__(self, x: ArrayLike) -> float | Floats:
        """The smooth at any points.

        Parameters
        ----------
        x : array_like or data frame
            The points, as `loess` takes them. With several predictors the last axis runs along
            them, and a frame's columns are matched by name.

        Returns
        -------
        float or ndarray
            A float for one point. NaN where x is missing.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth([2.5, 10]).round(2)
        array([ 3.59, 11.82])
        """
        return self._problem.as_y(self._evaluate(x, ESTIMATE)[0])

    @overload
    def slope(self, x: float | np.datetime64) -> float: ...
    @overload
    def slope(self, x: ArrayLike | None = None) -> Floats: ...
    def slope(self, x: ArrayLike | None = None) -> float | Floats:
        """The slope of the local polynomial, per day for dates.

        Parameters
        ----------
        x : array_like or data frame, optional
            The points, as for calling the smooth; by default the rows.

        Returns
        -------
        float or ndarray
            With several predictors, a last axis holds the slope along each. It is NaN where the
            window does not determine it, as when all of its rows are tied.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth.slope([0, 3.5]).round(2)
        array([0.94, 1.01])
        """
        return self.derivative(x, 1)

    @overload
    def derivative(self, x: float | np.datetime64, order: int = ...) -> float: ...
    @overload
    def derivative(self, x: ArrayLike | None = None, order: int = ...) -> Floats: ...
    def derivative(self, x: ArrayLike | None = None, order: int = 1) -> float | Floats:
        """A derivative of the local polynomial, with dates counted in days.

        Parameters
        ----------
        x : array_like or data frame, optional
            The points, as for calling the smooth; by default the rows.
        order : int, default 1
            Up to the degree, or to 1 with several predictors. Order 1 is the `slope`.

        Returns
        -------
        float or ndarray
            NaN where the window has too few distinct rows to determine it.

        Examples
        --------
        >>> x = np.array([0, 1, 3, 4, 7, 8])
        >>> nf.loess(x, x**3, window=5, degree=3, kernel="uniform").derivative([1, 2], 2).round(9)
        array([ 6., 12.])
        """
        problem = self._problem
        if x is None and problem.predictors == 1 and problem.spec.check_order(order, 1):
            (values,) = self._fit.smoother.at_rows(ESTIMATE, term=int(order))
            return problem.as_derivatives(problem.restore(values), int(order))
        points = (problem.x, (self.n,)) if x is None else problem.read(x)
        return derivatives(self._fit, *points, order)

    @overload
    def stderr_at(self, x: float | np.datetime64) -> float: ...
    @overload
    def stderr_at(self, x: ArrayLike | None = None) -> Floats: ...
    def stderr_at(self, x: ArrayLike | None = None) -> float | Floats:
        """The standard error of the smooth at any points.

        Parameters
        ----------
        x : array_like or data frame, optional
            The points, as for calling the smooth; by default the rows.

        Returns
        -------
        float or ndarray
            A float for one point. NaN where x is missing.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth.stderr_at([2.5, 10]).round(2)
        array([0.46, 1.68])
        """
        if x is None:
            return self.stderr
        return self._stderr(self._evaluate(x, VARIANCE)[0])

    @overload
    def interval(
        self,
        x: float | np.datetime64,
        level: float = ...,
        kind: IntervalKind = ...,
        *,
        weights: float | None = ...,
    ) -> Interval[float]: ...
    @overload
    def interval(
        self,
        x: ArrayLike | None = ...,
        level: float = ...,
        kind: IntervalKind = ...,
        *,
        weights: ArrayLike | None = ...,
    ) -> Interval[Floats]: ...
    def interval(
        self,
        x: ArrayLike | None = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        weights: ArrayLike | None = None,
    ) -> Interval[float | Floats]:
        """A pointwise t interval for the smooth, or for a new observation.

        Parameters
        ----------
        x : array_like or data frame, optional
            The points, as for calling the smooth; by default the rows.
        level : float, default 0.95
            The share of such intervals that hold the truth.
        kind : {"confidence", "prediction"}, default "confidence"
            Whether the interval is for the smooth itself, or for a new observation.
        weights : float or array_like, optional
            The weights of the new observations, by default the rows' own. They must be given
            with x if the rows' weights differ.

        Returns
        -------
        Interval
            The `lower` and `upper` ends.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> lower, upper = smooth.interval(2.5)
        >>> print(f"{lower:.2f} to {upper:.2f}")
        2.43 to 4.75
        """
        is_new, quantile = is_prediction(kind), t_quantile(level, self.df)
        refuse_misaligned(x=x, weights=weights)
        if x is None:
            estimate, stderr = self._problem.restore(self._fit.at_rows[ESTIMATE]), self.stderr
            weights = self.weights if weights is None else weights
        else:
            estimate, variance = self._evaluate(x, ESTIMATE, VARIANCE)
            stderr = self._stderr(variance)
        centre = self._problem.as_y(estimate)
        if not is_new:
            return interval_around(centre, stderr, quantile)
        noise = noise_of_new_rows(self.residual_sd, weights, self._shared_weight, np.shape(stderr))
        return interval_around(centre, stderr, quantile, noise)

    def summary(self) -> Summary:
        """Tabulate the options and the statistics.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> print(nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1).summary())
        Smooth of y against x, on 8 rows
        span=1, degree=1
        ...
        """
        return summarise(self)

    def _own_table(self, band: dict[str, Any]) -> Named:
        times = self._samples.times
        x = list(self.x.reshape(self.n, -1).T) if times is None else [times.copy()]
        return [*self._x_columns(x), *results_at(self, None, band)]

    def plot(
        self,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        weights: float | None = None,
        rows: bool = True,
        ax: "Axes | None" = None,
        color: Any = None,
        label: str | None = None,
    ) -> "Figure":
        """Draw the rows, the smooth and its band, or contours for two predictors.

        Parameters
        ----------
        level : float, default 0.95
            The share of such bands that hold the truth at a point.
        kind : {"confidence", "prediction"}, default "confidence"
            Whether the band is for the curve, or for a new y.
        weights : float, optional
            The weight of a new observation, for a prediction band if the rows' weights differ.
        rows : bool, default True
            Whether to draw the rows too.
        ax : matplotlib.axes.Axes, optional
            Your own axes to draw on. Their style and labels are kept.
        color : color, optional
            The colour of the curve and its band.
        label : str, optional
            The curve's name in a legend.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1).plot().savefig("smooth.png")
        """
        from nearfit.plot.smooths import plot_smooth
        from nearfit.plot.subject import Look, Shading

        return plot_smooth(self, Shading(level, kind, weights), Look(ax, color, label), rows)

    def save(self, path: PathLike) -> None:
        """Write the smooth, with its rows, to a file that `nearfit.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced if it exists.

        Examples
        --------
        >>> smooth = nf.loess(range(8), [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
        >>> smooth.save("smooth.nearfit")
        >>> nf.load("smooth.nearfit")
        Smooth(y ~ x, n=8, span=1, degree=1)
        """
        storage.write(path, "smooth", state_of(self._fit, self._fit.robustness))

    @classmethod
    def _from_state(cls, state: storage.State, threads: int | None = None) -> Self:
        """The smooth that `save` wrote as `state`."""
        return cls(fit_from_state(state, threads))

    def __reduce__(self) -> tuple[Any, ...]:
        # Results that are already known go along, but pickling fits nothing.
        arguments = state_of(self._fit, self._fit.known_robustness), self._problem.spec.threads
        return self._from_state, arguments, vars(self).get("fitted")

    def __setstate__(self, fitted: Floats) -> None:
        self.fitted = read_only(fitted)

    @lazy
    def _scale(self) -> float:
        """The residual standard deviation in the problem's units. It may warn of why it is NaN."""
        self._fit.warn_if_collapsed(stacklevel=4)
        return float(self._fit.residual_sds[0])

    @lazy
    def _shared_weight(self) -> float | None:
        """The weight of every row that has some, or None if they differ."""
        if self.weights is None:
            return 1.0
        positive = self.weights[self.weights > 0]
        return float(positive[0]) if (positive == positive[0]).all() else None

    def _by_row(self, values: Floats) -> Floats:
        return read_only(self._problem.restore(values))

    def _stderr(self, variances: Floats) -> Floats:
        return self._problem.in_y_units(self._scale * np.sqrt(variances))

    def _evaluate(self, x: ArrayLike, *results: int) -> list[Floats]:
        return evaluate(self._fit, *self._problem.read(x), *results)
