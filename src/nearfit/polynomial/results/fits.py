"""Many fits of one model, held as arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearfit.core import storage
from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.files import PathLike
from nearfit.core.inputs.labelled import refuse_different_coordinates, refuse_misaligned
from nearfit.core.inputs.samples import ArrayOrFrame
from nearfit.core.lazy import lazy
from nearfit.core.stats.intervals import Interval, IntervalKind, interval_around, is_prediction
from nearfit.core.tables.by_group import ROWS_SHOWN, ByGroup, Failure
from nearfit.core.tables.curves import Named
from nearfit.core.tables.labels import restored, restored_labels, saved_labels
from nearfit.core.tables.summary import Summarised, Summary
from nearfit.core.tables.tabular import named_columns
from nearfit.core.text import counted
from nearfit.polynomial.calculus.polynomial import Polynomial
from nearfit.polynomial.formulas import groups as tables
from nearfit.polynomial.formulas.export import check_options
from nearfit.polynomial.formulas.notation import CodeType, Language
from nearfit.polynomial.results import inference
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.group_points import GroupPoints
from nearfit.polynomial.results.named_terms import NamedTerms
from nearfit.polynomial.results.summary import conditions, kind_of_fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Fits(ByGroup[Fit], NamedTerms, Summarised):
    """Many fits of one model: the result of `fit_many`.

    Its arrays have a row for each of `groups`. Like a dict, it has a length and iterates over the
    labels, and ``fits[label]`` is one group's `Fit`. A group without a fit has NaN in the arrays,
    and its reason in `failed`. If y had more than two dimensions, the arrays have its other axes in
    place of the first, and a label is an index into those: ``fits[i, j]``.

    Attributes
    ----------
    groups : ndarray
        The labels in sorted order, or the names, numbers or indexes of the series in y.

    Examples
    --------
    >>> fits = nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=["a", "a", "b", "b"])
    >>> list(fits)
    ['a', 'b']
    >>> fits["a"]
    <Fit y = 1 + 2*x>
    """

    _noun = "fit"

    def __init__(
        self, estimates: Estimates, groups: Array, failures: dict[int, Failure], axis: int = 0
    ) -> None:
        self._axis = axis  # of y, along which series ran
        self.groups, self._estimates, self._failures = groups, estimates, failures
        self._model, schema = estimates.model, estimates.schema
        self._predictors, self._y_name, self._by = schema.predictors, schema.y_name, schema.by

    @lazy
    def _series_names(self) -> tuple[str, ...] | None:
        """The columns of y, by which those of a later frame are matched."""
        has_names = self._by is None and self.groups.dtype.kind == "U"
        return tuple(self.groups.tolist()) if has_names else None

    @property
    def coef(self) -> Floats:
        """The coefficients of each group, in the order of `terms`.

        Returns
        -------
        ndarray of shape (groups, terms)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.coef[:, 1]
        array([ 1.5, -1.5])
        """
        return self._shaped(self._estimates.solution.coef[:, self._model.shown].copy())

    @property
    def degrees(self) -> Ints:
        """Each group's degree. They differ only if they were chosen; `degree` is the highest.

        Returns
        -------
        ndarray of int

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.degrees
        array([1, 1])
        """
        return self._shaped(self._estimates.degrees)

    @property
    def stderr(self) -> Floats:
        """The standard errors of each group's coefficients.

        Returns
        -------
        ndarray of shape (groups, terms)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.stderr[:, 1].round(2)
        array([0.29, 0.29])
        """
        return self._shaped(self._estimates.stderr)

    @property
    def tvalues(self) -> Floats:
        """Each coefficient over its standard error.

        Returns
        -------
        ndarray of shape (groups, terms)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.tvalues[:, 1].round(1)
        array([ 5.2, -5.2])
        """
        return self._shaped(inference.tvalues(self._estimates))

    @property
    def pvalues(self) -> Floats:
        """For each coefficient, the two-sided probability of so large a t if it were 0.

        Returns
        -------
        ndarray of shape (groups, terms)

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.pvalues[:, 1].round(2)
        array([0.12, 0.12])
        """
        return self._shaped(inference.pvalues(self._estimates))

    @property
    def df(self) -> Array:
        """Each group's residual degrees of freedom, as in `Fit.df`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.df
        array([1, 1])
        """
        return self._shaped(self._estimates.df)

    @property
    def lags(self) -> Ints | None:
        """Each group's lags, as in `Fit.lags`.

        Returns
        -------
        ndarray of int or None

        Examples
        --------
        >>> nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1, errors="autocorrelated").lags
        array([0, 0])
        """
        lags = self._estimates.lags
        return None if lags is None else self._shaped(lags)

    @property
    def n(self) -> Ints:
        """Each group's number of rows, as in `Fit.n`.

        Returns
        -------
        ndarray of int

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.n
        array([3, 3])
        """
        return self._shaped(self._estimates.n)

    @property
    def rms(self) -> Floats:
        """Each group's root mean square residual, as in `Fit.rms`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.rms.round(2)
        array([0.24, 0.24])
        """
        return self._shaped(self._estimates.rms)

    @property
    def residual_sd(self) -> Floats:
        """Each group's noise, as in `Fit.residual_sd`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.residual_sd.round(2)
        array([0.41, 0.41])
        """
        return self._shaped(self._estimates.residual_sd)

    @property
    def r2(self) -> Floats:
        """Each group's R², as in `Fit.r2`.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.r2.round(2)
        array([0.96, 0.96])
        """
        return self._shaped(self._estimates.r2)

    def _model_at(self, place: int) -> Fit:
        names = self._series_names
        y_name = self._y_name or (names[place] if names else None)
        schema = replace(self._estimates.schema, y_name=y_name, is_grouped=False, by=None)
        return Fit(replace(self._estimates.one(place), schema=schema))

    def __call__(self, x: ArrayOrFrame, *, by: ArrayOrFrame | None = None) -> Floats:
        """Evaluate every group's curve at the same points, or each point on its own group's.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points. Columns that have names are matched by them.
        by : array_like or frame, optional
            The label of each point. One that is missing gives NaN, and an unknown one is refused.

        Returns
        -------
        ndarray
            A value for each point. Without `by`, there is first an axis over the groups.

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=["a", "a", "b", "b"])
        >>> fits([2, 3])
        array([[5., 7.],
               [3., 2.]])
        >>> fits([2, 3], by=["b", "a"])
        array([3., 7.])
        """
        return GroupPoints(self, x, by).values()

    def residuals(
        self, x: ArrayOrFrame, y: ArrayOrFrame, *, by: ArrayOrFrame | None = None
    ) -> Floats:
        """Find y less its own group's curve, without rounding that first.

        Parameters
        ----------
        x, y, by : array_like or frame
            Rows, laid out as they were for `fit_many`.

        Returns
        -------
        ndarray
            In the shape of y, with NaN at a gap or in a group without a fit.

        Examples
        --------
        >>> x, y, by = [0, 1, 2] * 2, [1, 3, 4, 5, 4, 2], list("aaabbb")
        >>> fits = nf.fit_many(x, y, 1, by=by)
        >>> fits.residuals(x, y, by=by).round(2)
        array([-0.17,  0.33, -0.17, -0.17,  0.33, -0.17])
        """
        refuse_different_coordinates(x=x, y=y)
        refuse_misaligned(x=x, y=None if self._axis and by is None else y, by=by)
        return GroupPoints(self, x, by).residuals(y)

    def stderr_at(self, x: ArrayOrFrame, *, by: ArrayOrFrame | None = None) -> Floats:
        """Find the standard error of the curves.

        Parameters
        ----------
        x, by : array_like or frame
            As for calling the fits.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> x, y, by = [0, 1, 2] * 2, [1, 3, 4, 5, 4, 2], list("aaabbb")
        >>> fits = nf.fit_many(x, y, 1, by=by)
        >>> fits.stderr_at([1, 2], by=["b", "a"]).round(2)
        array([0.24, 0.37])
        """
        return GroupPoints(self, x, by).stderr()

    def interval(
        self,
        x: ArrayOrFrame,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        by: ArrayOrFrame | None = None,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
    ) -> Interval[Floats]:
        """Find pointwise intervals for the curves, or for new observations.

        Parameters
        ----------
        x, by : array_like or frame
            As for calling the fits.
        level, kind, weights, sigma : optional
            As for `Fit.interval`.

        Returns
        -------
        Interval
            NaN in a group whose noise cannot be estimated.

        Examples
        --------
        >>> x, y, by = [0, 1, 2] * 2, [1, 3, 4, 5, 4, 2], list("aaabbb")
        >>> fits = nf.fit_many(x, y, 1, by=by)
        >>> fits.interval([1, 2], by=["b", "a"]).lower.round(2)
        array([ 0.67, -0.57])
        """
        refuse_misaligned(x=x, by=by, weights=weights, sigma=sigma)
        points, noise = GroupPoints(self, x, by), None
        if is_prediction(kind):
            noise = inference.new_noise(
                self._estimates, level, weights, sigma, points.shape, points.spread
            )
        quantiles = points.spread(inference.quantiles(self._estimates, level))
        return interval_around(points.values(), points.stderr(), quantiles, noise)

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
        >>> x, y, by = [0, 1, 2] * 2, [1, 3, 4, 5, 4, 2], list("aaabbb")
        >>> fits = nf.fit_many(x, y, 1, by=by)
        >>> fits.coef_interval().lower[:, 1].round(2)
        array([-2.17, -5.17])
        """
        quantiles = self._shaped(inference.quantiles(self._estimates, level)[:, None])
        return interval_around(self.coef, self.stderr, quantiles)

    def export(
        self,
        language: Language = "python",
        *,
        name: str = "f",
        cells: str | Sequence[str] | None = None,
        dtype: CodeType = "float64",
    ) -> str:
        """Write the curves as code, or as a formula each.

        Code is a table with a row for each group, and a function of x and the group: its label in
        Python, and its place in `groups` in C. The other languages get a line for each group that
        has a fit: its label, a tab, and its formula.

        Parameters
        ----------
        language, name, cells, dtype : optional
            As for `Curve.export`.

        Returns
        -------
        str

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 0, 1], [1, 3, 5, 4], 1, by=["a", "a", "b", "b"])
        >>> code = {}
        >>> exec(fits.export("python"), code)
        >>> code["f"](10, "b")
        -5.0
        """
        is_single = check_options(language, name, dtype)
        if language not in ("python", "c"):
            return "".join(
                f"group {str(label)!a}\t{fit.export(language, cells=cells)}\n"
                for label, fit in self.items()
            )
        found = self._estimates.solution
        arrays = found.basis, found.bounds, found.series[:, 0], found.coef
        polynomials = Polynomial(self._model, *arrays)
        curves = tables.GroupCurves(polynomials, self._predictors, self.y_name, list(self))
        return tables.c(curves, name, is_single) if language == "c" else tables.python(curves, name)

    def columns(self) -> dict[str, Array]:
        """Collect the results as named columns, with a row for each group.

        Returns
        -------
        dict of str to ndarray
            The labels, n, each term's coefficient and standard error, residual_sd, rms and r2.

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> list(fits.columns())[:4]
        ['series', 'n', 'coef_intercept', 'coef_x']
        """
        names = ["intercept" if name == "1" else name for name in self.term_names]
        coef, stderr = self.coef, self.stderr
        named = [
            *self._label_columns(),
            ("n", self.n),
            *([("degree", self.degrees)] if self._estimates.has_own_terms else []),
            *((f"coef_{name}", coef[..., i]) for i, name in enumerate(names)),
            *((f"stderr_{name}", stderr[..., i]) for i, name in enumerate(names)),
            ("residual_sd", self.residual_sd),
            ("rms", self.rms),
            ("r2", self.r2),
        ]
        return named_columns((name, values.reshape(-1)) for name, values in named)

    def summary(self) -> Summary:
        """Tabulate the model, and the coefficients of the first ten groups.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table. The fits themselves print as this.

        Examples
        --------
        >>> print(nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1).summary())
        Fits of degree 1 to 2 groups
        ...
        """
        return self._summary()

    def _summary(self) -> Summary:
        first, estimates = slice(ROWS_SHOWN), self._estimates
        degree = f"{'up to ' * estimates.has_own_terms}{self.degree}"
        kind = f"{kind_of_fit(estimates)} fits".replace("Least-squares fits", "Fits")
        title = f"{kind} of degree {degree} to {counted(len(self), 'group')}"
        units = ((name, self._predictors.unit(axis)) for axis, name in enumerate(self.x_names))
        above = [title, *conditions(estimates), *(f"{x} in {unit}" for x, unit in units if unit)]
        coef = estimates.solution.coef[first, self._model.shown]
        numbers = np.column_stack([estimates.n[first], coef, estimates.r2[first]])
        return self._tabulate(above, [*self.term_names, "R²"], numbers.tolist())

    def _own_table(self, band: dict[str, Any]) -> Named:
        if band != {"level": 0.95, "kind": "confidence"}:
            fault = "a table of coefficients has no band; for one of the curves, give the points: "
            raise InputError(fault, Name("at"))
        return list(self.columns().items())

    def plot(
        self,
        x: ArrayOrFrame | None = None,
        y: ArrayOrFrame | None = None,
        *,
        by: ArrayOrFrame | None = None,
        weights: ArrayOrFrame | None = None,
        sigma: ArrayOrFrame | None = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        ax: "Axes | None" = None,
        color: Any = None,
        label: str | None = None,
    ) -> "Figure":
        """Draw a curve for each group, over its own range of x.

        Up to eight have their own colours and bands. Of more than 500, a sample is drawn.

        Parameters
        ----------
        x, y : array_like, optional
            The rows to show, since a fit keeps none.
        by : array_like or frame, optional
            The rows' labels, unless y has a column for each series.
        weights, sigma : float or array_like, optional
            Those of the rows, for error bars. A single number also serves for a prediction band.
        level : float, default 0.95
            The share of such bands that hold the truth at a point.
        kind : {"confidence", "prediction"}, default "confidence"
            Whether the band is for the curve, or for a new y.
        ax : matplotlib.axes.Axes, optional
            Your own axes to draw on. Their style and labels are kept.
        color : color, list or dict, optional
            One for all the curves, or one for each group.
        label : str, optional
            Goes before each group's name in a legend.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> x, y, by = [0, 1, 0, 1], [1, 3, 5, 4], ["a", "a", "b", "b"]
        >>> nf.fit_many(x, y, 1, by=by).plot(x, y, by=by).savefig("fits.png")
        """
        from nearfit.plot.fits import GivenRows, plot_fits
        from nearfit.plot.subject import Look

        rows = GivenRows(x, y, weights, sigma)
        return plot_fits(self, rows, by, rows.band(level, kind), Look(ax, color, label))

    def save(self, path: PathLike) -> None:
        """Write the fits to a file that `nearfit.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced if it exists.

        Examples
        --------
        >>> fits = nf.fit_many([0, 1, 2], [[1, 5], [3, 4], [4, 2]], 1)
        >>> fits.save("lines.nearfit")
        >>> len(nf.load("lines.nearfit"))
        2
        """
        state = {
            "groups": saved_labels(self.groups),
            "by": self._by,
            "reasons": [(i, str(each.reason)) for i, each in self._failures.items()],
            "dependent_terms": [(i, each.dependent_terms) for i, each in self._failures.items()],
        }
        state |= {"axis": self._axis} if self._axis else {}
        storage.write(path, "fits", self._estimates.state() | state)

    @classmethod
    def _from_state(cls, state: storage.State) -> "Fits":
        """The fits that `save` wrote."""
        groups = restored_labels(state["groups"])
        estimates = Estimates.from_state(state, len(groups))
        by = state["by"] and tuple(state["by"])
        estimates.schema = replace(estimates.schema, is_grouped=True, by=by)
        terms = dict(state.get("dependent_terms", ()))  # format 1 has none
        failures = {i: Failure(why, restored(terms.get(i))) for i, why in state["reasons"]}
        return cls(estimates, groups, failures, int(state.get("axis", 0)))
