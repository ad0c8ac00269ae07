"""A fitted polynomial, with what is known of its uncertainty."""

from operator import itemgetter
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from nearfit.core import storage
from nearfit.core.arrays import Array, Floats
from nearfit.core.errors import InputError
from nearfit.core.files import PathLike
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.labelled import refuse_misaligned
from nearfit.core.inputs.samples import ArrayOrFrame
from nearfit.core.lazy import lazy
from nearfit.core.stats.intervals import (
    Interval,
    IntervalKind,
    interval_around,
    is_prediction,
    t_quantile,
)
from nearfit.core.tables.curves import CurveTable, Named, even_steps
from nearfit.core.tables.summary import Summary
from nearfit.polynomial.basis.evaluation import evaluate_norm
from nearfit.polynomial.basis.recurrence import Y
from nearfit.polynomial.basis.rows import RowChunk
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.results import inference
from nearfit.polynomial.results.comparison import Comparison
from nearfit.polynomial.results.curve import Curve, FoundX, OneX
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.summary import notes_of, summarise
from nearfit.polynomial.solver.solution import OUTLIERS
from nearfit.polynomial.spec import Errors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from nearfit.polynomial.results.diagnosis import Diagnosis


class Fit(Curve, CurveTable):
    """A fitted polynomial: the result of `fit`. Call it for the curve's values.

    It keeps none of the rows. A statistic that is undefined, as when no degrees of freedom are
    left, is NaN, and `notes` says why.

    Attributes
    ----------
    comparison : Comparison or None
        The degrees that were compared, if this one was chosen. It is not saved.

    Examples
    --------
    >>> f = nf.fit([0, 1, 2, 3], [1, 3, 4, 7], degree=1)
    >>> f
    <Fit y = 0.9 + 1.9*x>
    >>> f([10, 20])
    array([19.9, 38.9])
    """

    def __init__(
        self, estimates: Estimates, threads: int | None = None, comparison: Comparison | None = None
    ) -> None:
        self.comparison, self._estimates, self._threads = comparison, estimates, threads
        self._model, schema = estimates.model, estimates.schema
        self._predictors, self._y_name = schema.predictors, schema.y_name

    @lazy
    def _polynomial(self) -> Polynomial:
        model, solution = self._estimates.model, self._estimates.solution
        basis, bounds = solution.basis[0], solution.bounds[0]
        return Polynomial(model, basis, bounds, solution.series[0, 0], solution.coef[0])

    @property
    def coef(self) -> Floats:
        """The coefficients, in the order of `terms`.

        Returns
        -------
        ndarray
            With one predictor, ``coef[i]`` multiplies ``x**i``.

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).coef
        array([0.9, 1.9])
        """
        return self._estimates.solution.coef[0, self._model.shown].copy()

    @property
    def n(self) -> int:
        """The number of rows, leaving out those with a missing value or a weight of 0.

        Returns
        -------
        int

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).n
        4
        """
        return int(self._estimates.n[0])

    @property
    def df(self) -> float:
        """The residual degrees of freedom: rows less the coefficients that they decide.

        Returns
        -------
        int or float
            With a ridge, the effective number: rows less the sum of their leverages.

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).df
        2
        """
        df: float = self._estimates.df[0].item()
        return df

    @property
    def ridge(self) -> float:
        """The cost of the squares of the coefficients, or 0.

        Returns
        -------
        float

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1, ridge=0.5).ridge
        0.5
        """
        return self._estimates.ridge

    @property
    def through(self) -> Floats:
        """The points that the curve was made to pass through.

        Returns
        -------
        ndarray of shape (points, predictors + 1)
            Each one's x, with dates as days from `origin`, and then its y.

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1, through=[(0, 1)]).through
        array([[0., 1.]])
        """
        return self._estimates.through

    @property
    def errors(self) -> Errors:
        """What the standard errors assume of the noise.

        Returns
        -------
        {"equal", "unequal", "autocorrelated"}

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).errors
        'equal'
        """
        return self._estimates.errors

    @property
    def lags(self) -> int | None:
        """How many rows apart the standard errors allow noise to be shared, as given or chosen.

        Returns
        -------
        int or None
            None unless `errors` is "autocorrelated".

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1, errors="autocorrelated", lags=1).lags
        1
        """
        lags = self._estimates.lags
        return None if lags is None else int(lags[0])

    @property
    def outliers(self) -> int | None:
        """The number of rows that a robust fit gave no weight.

        Returns
        -------
        int or None
            None if the fit is not robust.

        Examples
        --------
        >>> nf.fit(range(8), [0, 1, 2, 99, 4, 5, 6, 7], 1, robust=True).outliers
        1
        """
        count = int(self._estimates.solution.stats[0, OUTLIERS])
        return count if self._estimates.is_robust else None

    @property
    def rms(self) -> float:
        """The root mean square residual, √(Σ w·r² / Σ w).

        Returns
        -------
        float

        Examples
        --------
        >>> round(nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).rms, 3)
        0.418
        """
        return float(self._estimates.rms[0])

    @property
    def residual_sd(self) -> float:
        """√(Σ w·r² / df): the noise at weight 1, or with `sigma` the root of reduced χ².

        Returns
        -------
        float

        Examples
        --------
        >>> round(nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).residual_sd, 3)
        0.592
        """
        return float(self._estimates.residual_sd[0])

    @property
    def r2(self) -> float:
        """R², the share of y's variation that the fit explains; uncentred without an intercept.

        Returns
        -------
        float

        Examples
        --------
        >>> round(nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).r2, 3)
        0.963
        """
        return float(self._estimates.r2[0])

    @property
    def stderr(self) -> Floats:
        """The standard error of each coefficient.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).stderr.round(3)
        array([0.495, 0.265])
        """
        return np.asarray(self._estimates.stderr[0])

    @property
    def cov(self) -> Floats:
        """The covariance matrix of the coefficients.

        Returns
        -------
        ndarray of shape (terms, terms)

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).cov
        array([[ 0.245, -0.105],
               [-0.105,  0.07 ]])
        """
        root = self._estimates.root_cov[0]
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(root.T @ root)

    @property
    def tvalues(self) -> Floats:
        """Each coefficient over its standard error.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).tvalues.round(2)
        array([1.82, 7.18])
        """
        return np.asarray(inference.tvalues(self._estimates)[0])

    @property
    def pvalues(self) -> Floats:
        """For each coefficient, the two-sided probability of so large a t if it were 0.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).pvalues.round(2)
        array([0.21, 0.02])
        """
        return np.asarray(inference.pvalues(self._estimates)[0])

    @property
    def notes(self) -> list[str]:
        """Why any statistic is NaN.

        Returns
        -------
        list of str

        Examples
        --------
        >>> nf.fit([0, 1], [1, 3], 1).notes
        ['no degrees of freedom are left, so the noise cannot be estimated']
        """
        return notes_of(self._estimates)

    def _quantile(self, level: float) -> float:
        quantile = t_quantile(level, float(self._estimates.error_df[0]))
        if np.isnan(self._estimates.unit_error[0]):
            raise InputError("there is no interval: ", self.notes[0])
        return quantile

    def coef_interval(self, level: float = 0.95) -> Interval[Floats]:
        """Find the confidence interval of each coefficient.

        Parameters
        ----------
        level : float, default 0.95
            The share of such intervals that hold the truth.

        Returns
        -------
        Interval

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).coef_interval().lower.round(2)
        array([-1.23,  0.76])
        """
        return interval_around(self.coef, self.stderr, self._quantile(level))

    @overload
    def residuals(self, x: OneX, y: float) -> float: ...
    @overload
    def residuals(self, x: ArrayOrFrame, y: ArrayOrFrame) -> Floats: ...
    def residuals(self, x: ArrayOrFrame, y: ArrayOrFrame) -> float | Floats:
        """Find y − f(x), without rounding f(x) first.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points. Columns that have names are matched by them.
        y : float or array_like
            A value for each point.

        Returns
        -------
        float or ndarray
            NaN where x or y is missing.

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).residuals([0, 1], [1, 3])
        array([0.1, 0.2])
        """
        refuse_misaligned(x=x, y=y)
        given = as_floats(y, "y").reshape(-1)
        residuals: float | Floats = self._compute(x, given, None, self._evaluate)
        return residuals

    @overload
    def stderr_at(self, x: OneX) -> float: ...
    @overload
    def stderr_at(self, x: ArrayOrFrame) -> Floats: ...
    def stderr_at(self, x: ArrayOrFrame) -> float | Floats:
        """Find the standard error of the curve.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points. Columns that have names are matched by them.

        Returns
        -------
        float or ndarray

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).stderr_at([0, 1.5]).round(3)
        array([0.495, 0.296])
        """
        estimates = self._estimates
        basis, polynomials = estimates.solution.basis, estimates.error_polynomials

        def work(rows: RowChunk, out: Floats) -> bool:
            return evaluate_norm(self._model, basis, polynomials, rows, out)

        norms: float | Floats = self._compute(x, None, None, work)
        with np.errstate(over="ignore"):
            return norms * float(estimates.unit_error[0])

    @overload
    def interval(
        self,
        x: OneX,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        weights: float | None = None,
        sigma: float | None = None,
    ) -> Interval[float]: ...
    @overload
    def interval(
        self,
        x: ArrayOrFrame,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
    ) -> Interval[Floats]: ...
    def interval(
        self,
        x: ArrayOrFrame,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
    ) -> Interval[float | Floats]:
        """Find a pointwise interval for the curve, or for new observations.

        It uses Student's t, or the normal distribution if the standard errors come from `sigma`.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points. Columns that have names are matched by them.
        level : float, default 0.95
            The share of such intervals that hold the truth.
        kind : {"confidence", "prediction"}, default "confidence"
            Whether the interval is for the curve, or for a new y.
        weights, sigma : float or array_like, optional
            The weight or the known error of each new y. By default it is that of the fitted
            rows; if those differ, it must be given.

        Returns
        -------
        Interval

        Examples
        --------
        >>> lower, upper = nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).interval([1.5], kind="prediction")
        >>> lower.round(2), upper.round(2)
        (array([0.9]), array([6.6]))
        """
        predicts, quantile = is_prediction(kind), self._quantile(level)
        refuse_misaligned(x=x, weights=weights, sigma=sigma)
        values = self(x)
        noise = self._noise(level, weights, sigma, np.shape(values)) if predicts else None
        return interval_around(values, self.stderr_at(x), quantile, noise)

    def _noise(self, level: float, weights: Any, sigma: Any, shape: tuple[int, ...]) -> Floats:
        return inference.new_noise(self._estimates, level, weights, sigma, shape, itemgetter(0))

    @property
    def _y_range(self) -> tuple[float, float]:
        low, high = self._polynomial.bounds[Y]
        return low, high

    def inverse_interval(
        self,
        y: ArrayOrFrame,
        level: float = 0.95,
        replicates: int | ArrayOrFrame = 1,
        *,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
    ) -> Interval[FoundX | Array]:
        """Find the range of x at which each reading lies inside the prediction band.

        Parameters
        ----------
        y : float or array_like
            The readings. They may lie beyond the data, as with ``inverse(y, outside="extend")``.
        level : float, default 0.95
            The share of such intervals that hold the true x.
        replicates : int or array_like, default 1
            How many readings each y is the mean of.
        weights, sigma : float or array_like, optional
            The weight or the known error of a single reading, as for `interval`.

        Returns
        -------
        Interval
            An end that the data do not bound is infinite, or for times missing. Both are missing
            where y is, or where the band never holds it.

        Examples
        --------
        >>> lower, upper = nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).inverse_interval(4)
        >>> print(f"{lower:.2f} to {upper:.2f}")
        -0.17 to 3.58
        """
        from nearfit.polynomial.results.calibration import inverse_interval

        return inverse_interval(self, y, level, replicates, weights, sigma)

    def diagnose(
        self,
        x: ArrayOrFrame,
        y: ArrayOrFrame,
        *,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
    ) -> "Diagnosis":
        """Check the fit against its rows: their residuals and leverage, and two tests.

        Parameters
        ----------
        x, y : array_like or frame
            The rows that were fitted, since a fit keeps none.
        weights, sigma : float or array_like, optional
            As they were given to the fit. Without them, what depends on them is NaN.

        Returns
        -------
        Diagnosis

        Examples
        --------
        >>> x, y = [0, 0, 1, 1, 2, 2], [0, 1, 5, 6, 4, 5]
        >>> round(nf.fit(x, y, 1).diagnose(x, y).lack_of_fit.F, 1)
        24.0
        """
        from nearfit.polynomial.results.diagnosis import Diagnosis

        return Diagnosis(self, x, y, weights, sigma)

    def summary(self, level: float = 0.95) -> Summary:
        """Tabulate the estimates with their standard errors, t, p and intervals.

        Parameters
        ----------
        level : float, default 0.95
            The share of such intervals that hold the truth.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> print(nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).summary())
        Least-squares fit of degree 1 to 4 rows
        y = 0.9 + 1.9*x
        ...
        """
        return summarise(self, level)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _own_table(self, band: dict[str, Any]) -> Named:
        return self._table_at(even_steps(self.domain), band)

    def plot(
        self,
        x: ArrayOrFrame | None = None,
        y: ArrayOrFrame | None = None,
        *,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        ax: "Axes | None" = None,
        color: Any = None,
        label: str | None = None,
    ) -> "Figure":
        """Draw the curve and its band, or contours for two predictors, with rows and residuals.

        Parameters
        ----------
        x, y : array_like, optional
            The rows to show, since a fit keeps none.
        weights, sigma : float or array_like, optional
            Those of the rows, for error bars and weighted residuals. One number is also that of
            the new y that a prediction band is for.
        level : float, default 0.95
            The share of such bands that hold the truth at a point.
        kind : {"confidence", "prediction"}, default "confidence"
            Whether the band is for the curve, or for a new y.
        ax : matplotlib.axes.Axes, optional
            Your own axes to draw on. Their style and labels are kept.
        color : color, optional
            That of the curve and its band.
        label : str, optional
            The curve's name in a legend.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> x, y = [0, 1, 2, 3], [1, 3, 4, 7]
        >>> nf.fit(x, y, 1).plot(x, y).savefig("fit.png")
        """
        from nearfit.plot.fits import GivenRows, plot_fit
        from nearfit.plot.subject import Look

        rows = GivenRows(x, y, weights, sigma)
        return plot_fit(self, rows, rows.band(level, kind), Look(ax, color, label))

    def save(self, path: PathLike) -> None:
        """Write the fit to a file that `nearfit.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced if it exists.

        Examples
        --------
        >>> nf.fit([0, 1, 2, 3], [1, 3, 4, 7], 1).save("line.nearfit")
        >>> nf.load("line.nearfit")
        <Fit y = 0.9 + 1.9*x>
        """
        storage.write(path, "fit", self._estimates.state())

    @classmethod
    def _from_state(cls, state: storage.State) -> "Fit":
        """The fit that `save` wrote."""
        return cls(Estimates.from_state(state, groups=1))
