"""Many smooths, with results that line up with their rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from nearfit.core import storage
from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.files import PathLike
from nearfit.core.inputs.groups import RowGroups
from nearfit.core.inputs.labelled import refuse_misaligned
from nearfit.core.inputs.predictors import kind_of, to_floats
from nearfit.core.inputs.samples import ArrayOrFrame
from nearfit.core.lazy import lazy
from nearfit.core.stats.intervals import (
    Interval,
    IntervalKind,
    for_new_rows,
    interval_around,
    is_prediction,
    noise_of_new_rows,
    t_quantiles,
)
from nearfit.core.tables.by_group import ROWS_SHOWN, ByGroup
from nearfit.core.tables.curves import Named, results_at
from nearfit.core.tables.labels import labels_at, saved_labels
from nearfit.core.tables.summary import Summary
from nearfit.core.text import counted
from nearfit.core.threads import thread_count
from nearfit.smoothing.evaluation import complete_points
from nearfit.smoothing.many.fitting import GroupedFit
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.result import Smooth
from nearfit.smoothing.spec import SmoothSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_Arranger = Callable[[Floats], Floats]


class Smooths(ByGroup[Smooth]):
    """Many smooths with the same settings: the result of `loess_many`.

    Values at the rows have the shape of y, with NaN where a row was left out or its group has no
    smooth. They are computed on first use. Like a dict, this has a length and iterates over the
    labels, and ``smooths[label]`` is one group's `Smooth`.

    Attributes
    ----------
    groups : ndarray
        The labels in sorted order, or the names, numbers or indexes of the series of y.
    degree : int
        The degree of the local polynomials.

    Examples
    --------
    >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
    >>> smooths
    Smooths(2 groups, span=1, degree=1)
    >>> smooths[0]
    Smooth(y ~ x, n=5, span=1, degree=1)
    """

    _noun = "smooth"

    def __init__(self, fit: GroupedFit) -> None:
        self._fit, self._rows, self._predictors = fit, fit.rows, fit.rows.predictors
        self.groups, self._by, self._failures = fit.rows.labels, fit.rows.by, fit.failures
        self.degree: int = int(fit.spec.degree)

    def __repr__(self) -> str:
        return f"Smooths({counted(len(self), 'group')}, {self._settings})"

    @property
    def _settings(self) -> str:
        spec = self._fit.spec
        return spec.describe(spec.share, self._predictors)

    def _model_at(self, place: int) -> Smooth:
        return self._fit.smooth(place)

    @lazy
    def fitted(self) -> Floats:
        """Each row's value on its own group's smooth.

        Returns
        -------
        ndarray of the shape of y

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.fitted[:2].round(1)
        array([[1.3, 8.8],
               [2.2, 7.4]])
        """
        return read_only(self._rows.restore(self._fit.estimates(None)))

    @property
    def residuals(self) -> Floats:
        """y less the fitted values.

        Returns
        -------
        ndarray of the shape of y

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.residuals[0].round(1)
        array([-0.3,  0.2])
        """
        return self._rows.restore(self._rows.y) - self.fitted

    @lazy
    def stderr(self) -> Floats:
        """The standard error of each fitted value.

        Returns
        -------
        ndarray of the shape of y

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.stderr[0].round(2)
        array([1.15, 0.56])
        """
        return read_only(self._rows.restore(self._fit.stderr(None)))

    @property
    def robustness_weights(self) -> Floats:
        """What a robust fit left of each row's weight.

        Returns
        -------
        ndarray of the shape of y
            From 0 for an outlier to 1. All are 1 unless the smooths are robust.

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.robustness_weights[0]
        array([1., 1.])
        """
        return self._rows.restore(self._fit.robustness())

    @property
    def n(self) -> Ints:
        """The number of rows that each group keeps.

        Returns
        -------
        ndarray of int
            With an entry for each of `groups`, or the other axes of y.

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.n
        array([5, 5])
        """
        return self._shaped(self._rows.counts.copy())

    @property
    def residual_sd(self) -> Floats:
        """Each group's noise, as in `Smooth.residual_sd`.

        Returns
        -------
        ndarray of the shape of `n`

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.residual_sd.round(2)
        array([1.34, 0.65])
        """
        return self._shaped(self._fit.residual_sd.copy())

    @property
    def df(self) -> Floats:
        """The degrees of freedom of each group's intervals, as in `Smooth.df`.

        Returns
        -------
        ndarray of the shape of `n`

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.df.round(2)
        array([2.27, 2.27])
        """
        return self._shaped(self._fit.df.copy())

    def __call__(self, x: ArrayOrFrame, *, by: ArrayOrFrame | None = None) -> Floats:
        """Every smooth at the same points, or each point on the smooth of its own group.

        Parameters
        ----------
        x : float, date, array_like or frame
            The points, as a `Smooth` takes them.
        by : array_like or frame, optional
            A label for each point. A missing one gives NaN.

        Returns
        -------
        ndarray
            It has the axes of `n` and then those of the points; with `by`, only the latter.

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths([0.5, 1.5, 2.5]).round(1)
        array([[1.7, 2.7, 3.5],
               [8.1, 6.7, 5.2]])
        >>> smooths([0.5, 1.5, 2.5], by=[1, 1, 0]).round(1)
        array([8.1, 6.7, 3.5])
        """
        at, arrange = self._points(x, by)
        return arrange(self._fit.estimates(at))

    def derivative(
        self, x: ArrayOrFrame | None = None, order: int = 1, *, by: ArrayOrFrame | None = None
    ) -> Floats:
        """A derivative of the local polynomials, as in `Smooth.derivative`.

        Parameters
        ----------
        x, by : optional
            As for calling the smooths. By default the rows, in the shape of y.
        order : int, default 1
            At most the degree.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> y = [[0, 0], [1, 3], [4, 12], [9, 27], [16, 48]]
        >>> nf.loess_many(range(5), y, span=2).derivative(2.5, order=2).round(6)
        array([2., 6.])
        """
        order = self._fit.spec.check_order(order, len(self._rows.x.columns))
        at, arrange = self._points(x, by)
        values = self._fit.estimates(at, order)
        if values.ndim == 1:
            return arrange(values)
        return np.stack([arrange(slopes.copy()) for slopes in values.T], axis=-1)

    def slope(self, x: ArrayOrFrame | None = None, *, by: ArrayOrFrame | None = None) -> Floats:
        """The first derivative of the local polynomials, as in `Smooth.slope`.

        Parameters
        ----------
        x, by : optional
            As for calling the smooths. By default the rows, in the shape of y.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.slope(2).round(2)
        array([ 1., -1.])
        """
        return self.derivative(x, 1, by=by)

    def stderr_at(self, x: ArrayOrFrame | None = None, *, by: ArrayOrFrame | None = None) -> Floats:
        """The standard errors of the smooths at any points.

        Parameters
        ----------
        x, by : optional
            As for calling the smooths. By default the rows, in the shape of y.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.stderr_at(2.5).round(2)
        array([0.71, 0.35])
        """
        at, arrange = self._points(x, by)
        return self.stderr if at is None else arrange(self._fit.stderr(at))

    def interval(
        self,
        x: ArrayOrFrame | None = None,
        level: float = 0.95,
        kind: IntervalKind = "confidence",
        *,
        by: ArrayOrFrame | None = None,
        weights: ArrayOrFrame | None = None,
    ) -> Interval[Floats]:
        """Pointwise t intervals for the smooths, or for new observations.

        Parameters
        ----------
        x, by : optional
            As for calling the smooths. By default the rows, in the shape of y.
        level, kind, weights : optional
            As for `Smooth.interval`.

        Returns
        -------
        Interval
            The `lower` and `upper` ends. They are NaN in a group whose `df` is 0.

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.interval(2.5).upper.round(1)
        array([6.2, 6.5])
        """
        is_new = is_prediction(kind)
        refuse_misaligned(x=x, by=by, weights=weights)
        fit, (at, arrange) = self._fit, self._points(x, by)

        def at_points(of_groups: Floats) -> Floats:
            return arrange((at or self._rows.x).spread(of_groups))

        quantiles = at_points(t_quantiles(level, fit.df))
        centre = self.fitted if at is None else arrange(fit.estimates(at))
        stderr = self.stderr if at is None else arrange(fit.stderr(at))
        if not is_new:
            return interval_around(centre, stderr, quantiles)
        shape = centre.shape
        if weights is None:
            weights = self._own_weights(at, at_points)
        elif at and at.are_shared:  # every group has the same points, and so the same weights
            shape = shape[self.n.ndim :]
        weights = np.broadcast_to(for_new_rows(weights, "weights", None, shape), centre.shape)
        scales: Any = at_points(fit.residual_sd)
        noise = noise_of_new_rows(scales, weights, None, centre.shape)
        return interval_around(centre, stderr, quantiles, noise)

    def summary(self) -> Summary:
        """Tabulate the options, and the statistics of the first ten groups.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> print(smooths.summary())
        Smooths of 2 groups
        span=1, degree=1
        ...
        """
        names = ["span"] * self._fit.spec.chooses_span + ["residual_sd", "df", "enp"]
        numbers = []
        for place, n in enumerate(self._rows.counts[:ROWS_SHOWN].tolist()):
            smooth = None if place in self._failures else self._model_at(place)
            numbers.append([n, *(getattr(smooth, name) if smooth else np.nan for name in names)])
        title = f"Smooths of {counted(len(self), 'group')}"
        return self._tabulate([title, self._settings], names, numbers)

    def _own_table(self, band: dict[str, Any]) -> Named:
        layout, x, results = self._rows.layout, self._rows.x.columns, results_at(self, None, band)
        if not isinstance(layout, RowGroups):
            turned = [(name, np.moveaxis(each, layout.axis, -1)) for name, each in results]
            return self._in_turn(self._x_columns(x), turned)
        labels = [(name, labels_at(each, layout.codes)) for name, each in self._label_columns()]
        return [*labels, *self._x_columns(list(map(layout.restore, x))), *results]

    def _x_columns(self, columns: list[Array]) -> Named:
        if "dates" not in map(kind_of, self._predictors.origins):
            return super()._x_columns(columns)
        # A number of days counts from each group's own first date, so it stays a number.
        return list(zip(self._predictors.labels, columns, strict=True))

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
        """Draw a curve for each group, over its own range of x.

        Up to eight have their own colours and bands. Of more than 500, a sample is drawn.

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
        color : color, list or dict, optional
            One for all the curves, or one for each group.
        label : str, optional
            Goes before each group's name in a legend.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> y = np.random.default_rng(0).random((20, 3))
        >>> nf.loess_many(range(20), y).plot().savefig("smooths.png")
        """
        from nearfit.plot.smooths import plot_smooths
        from nearfit.plot.subject import Look, Shading

        return plot_smooths(self, Shading(level, kind, weights), Look(ax, color, label), rows)

    def save(self, path: PathLike) -> None:
        """Write the smooths, with their rows, to a file that `nearfit.load` opens.

        Parameters
        ----------
        path : str or path-like
            The file, which is replaced if it exists.

        Examples
        --------
        >>> smooths = nf.loess_many(range(5), [[1, 9], [3, 7], [2, 6], [5, 5], [4, 2]], 1, 1)
        >>> smooths.save("smooths.nearfit")
        >>> nf.load("smooths.nearfit")
        Smooths(2 groups, span=1, degree=1)
        """
        storage.write(path, "smooths", self._state() | {"groups": saved_labels(self.groups)})

    def _state(self) -> storage.State:
        return self._rows.state() | self._fit.spec.state()

    @classmethod
    def _from_state(cls, state: storage.State, threads: int | None = None) -> Self:
        """The smooths that `save` wrote as `state`."""
        rows = GroupedRows.from_state(state, thread_count(threads))
        return cls(GroupedFit(rows, SmoothSpec.of({**state, "threads": threads})))

    def __reduce__(self) -> tuple[Any, ...]:
        known = {name: vars(self)[name] for name in ("fitted", "stderr") if name in vars(self)}
        return self._from_state, (self._state(), self._fit.spec.threads), known

    def __setstate__(self, known: dict[str, Floats]) -> None:
        vars(self).update({name: read_only(values) for name, values in known.items()})

    def _points(self, x: Any, by: Any) -> tuple[GroupedPoints | None, _Arranger]:
        """The points (None for the rows), and a function that shapes their flat results."""
        if x is None:
            if by is not None:
                raise InputError(Name("by"), " labels new points; give their ", Name("x"), " too")
            return None, self._rows.restore
        refuse_misaligned(x=x, by=by)
        predictors = self._rows.predictors
        columns, shape = predictors.columns(x)
        points = np.column_stack(list(map(to_floats, columns, predictors.origins)))
        complete_points(points, predictors.names)  # which refuses infinite ones
        if by is None:
            at = GroupedPoints.shared(columns, len(self))
            return at, lambda flat: self._shaped(flat.reshape(len(self), *shape))
        groups = self._rows_by(by, len(points), self._fit.threads)
        at = GroupedPoints.labelled(columns, groups)
        return at, lambda flat: groups.restore(flat).reshape(shape)

    def _own_weights(self, at: GroupedPoints | None, at_points: _Arranger) -> Floats | float | None:
        """The default weights of new observations. None if a group's rows differ in weight."""
        rows = self._rows
        if rows.weights is None:
            return 1.0
        weights = np.resize(rows.weights, len(rows.y))
        if at is None:
            return rows.restore(np.nan_to_num(weights))
        weights[~((weights > 0) & (rows.kept is None or rows.kept))] = np.nan
        low, high = (each.reduceat(weights, rows.x.starts[:-1]) for each in (np.fmin, np.fmax))
        return None if (low < high).any() else np.nan_to_num(at_points(low), nan=1.0)
