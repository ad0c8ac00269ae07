"""Pictures of polynomial fits."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.axes import series_along
from nearfit.core.inputs.groups import check_grouped_once
from nearfit.core.inputs.labelled import select_columns
from nearfit.core.inputs.predictors import to_floats
from nearfit.core.inputs.samples import read_columns
from nearfit.plot import style
from nearfit.plot.curves import plot_one, plot_panels, plot_together
from nearfit.plot.subject import Look, Shading, Subject, ranges_of
from nearfit.polynomial.results.comparison import Comparison
from nearfit.polynomial.results.diagnosis import Diagnosis
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.fits import Fits
from nearfit.polynomial.results.summary import kind_of_fit

_ERRORS = {"train_rms": "training", "loo_rms": "leave-one-out", "test_rms": "test"}


class GivenRows(NamedTuple):
    """The rows that a user gives to be drawn, if any."""

    x: Any = None
    y: Any = None
    weights: Any = None
    sigma: Any = None

    @property
    def are_given(self) -> bool:
        if (self.x is None) != (self.y is None):
            raise InputError(
                "give both ", Name("x"), " and ", Name("y"), " to draw rows, or neither"
            )
        return self.x is not None

    def band(self, level: float, kind: str) -> Shading:
        """The band to shade. A single weight or sigma for all rows applies to a new row too."""
        return Shading(level, kind, *(None if np.ndim(each) else each for each in self[2:]))


def plot_fit(fit: Fit, rows: GivenRows, band: Shading, look: Look) -> Figure:
    """The curve and its band, or contours for two predictors; and any rows with their residuals."""
    title = f"{kind_of_fit(fit._estimates)} fit of degree {fit.degree}"
    if np.isfinite(fit.r2):
        title += f", R² = {fit.r2:.6g}" if fit.r2 > 0.999 else f", R² = {fit.r2:.3f}"
    subject = _subject(fit, rows)
    if rows.are_given and not len(subject.y):
        raise InputError("there is no complete row to plot")
    return plot_one(subject, title, band, look, residuals=True)


def plot_fits(fits: Fits, rows: GivenRows, by: Any, band: Shading, look: Look) -> Figure:
    """A curve for each group."""
    rows_of = _split(fits, rows, by) if rows.are_given else lambda _: GivenRows()

    def subject(place: int, label: Any) -> Subject:
        return _subject(fits[label], rows_of(place))._replace(y_name=fits.y_name)

    failed = fits.failed
    subjects = {key: partial(subject, i, key) for i, key in enumerate(fits) if key not in failed}
    return plot_together(subjects, "Polynomial fits", band, look)


def plot_each_fit(groups: Mapping[str, tuple[Fit, GivenRows]], band: Shading) -> Figure:
    """A panel for each of several fits, by their names."""
    if len(groups) == 1:
        return plot_fit(*next(iter(groups.values())), band, Look())
    subjects = {name: partial(_subject, *group) for name, group in groups.items()}
    return plot_panels(subjects, "Polynomial fits", band)


def plot_comparison(comparison: Comparison) -> Figure:
    """The errors and the information criteria against the degree."""
    figure = style.new_figure(10, 4.2)
    errors, criteria = figure.subplots(1, 2, width_ratios=[3, 2])
    entries = _draw_errors(errors, comparison)
    for name, colour in zip(("aic", "bic"), style.COLOURS[3:], strict=False):
        values = getattr(comparison, name)
        entries.append((_by_degree(criteria, comparison, values, colour), name.upper()))
    style.label_axes(criteria, "degree", "criterion", "Information criteria")
    style.legend(figure, entries, columns=len(entries))
    return figure


def _draw_errors(axes: Any, comparison: Comparison) -> style.Entries:
    """Draw each kind of RMS error against the degree, and return the legend's entries."""
    columns = comparison.columns()
    entries = [
        (_by_degree(axes, comparison, columns[name], colour), label)
        for (name, label), colour in zip(_ERRORS.items(), style.COLOURS, strict=False)
        if name in columns
    ]
    errors = np.concatenate([columns[name] for name in _ERRORS if name in columns])
    positive = errors[errors > 0]
    if len(positive) and positive.max() > 20 * positive.min():
        axes.set_yscale("log", nonpositive="mask")
    else:
        axes.set_ylim(bottom=0)
    best = axes.axvline(comparison.best, color=style.GREY, linestyle=":")
    style.label_axes(axes, "degree", "RMS error", "Error by degree")
    return [*entries, (best, f"best: degree {comparison.best}")]


def _by_degree(axes: Any, comparison: Comparison, values: Any, colour: str) -> Any:
    style.whole_ticks(axes.xaxis)
    return axes.plot(comparison.degree, values, "o-", color=colour, markersize=4)[0]


def _split(fits: Fits, rows: GivenRows, by: Any) -> Callable[[int], GivenRows]:
    """A function from a group's position among the fits to its rows."""
    y = rows.y
    if by is None:
        y = series_along(select_columns(y, fits._series_names, "y"), fits._axis)[0]
    table = read_columns(
        rows.x, y, rows.weights, rows.sigma, "omit", by=by, series=by is None, like=fits._predictors
    )
    check_grouped_once(by, table.y.ndim)
    if by is None and (series := table.y.shape[1]) != len(fits):
        raise InputError(Name("y"), f" has {series} series, but there are {len(fits)} fits")
    x = np.column_stack(list(map(to_floats, table.x, fits._predictors.origins)))
    if by is None:
        return lambda place: GivenRows(x, table.y[:, place], table.weights, table.sigma)
    codes, columns = fits._rows_by(by, len(x), 1).codes, (x, table.y, table.weights, table.sigma)
    return lambda place: GivenRows(*(c if c is None else c[codes == place] for c in columns))


def _subject(fit: Fit, rows: GivenRows) -> Subject:
    ranges = fit.domain.reshape(-1, 2)
    bare = Subject(fit, fit._predictors, fit.y_name, ranges, ranges.T[:0], np.empty(0))
    if not rows.are_given or not np.size(rows.y):
        return bare
    diagnosis = Diagnosis(fit, *rows)
    if not (kept := np.isfinite(diagnosis.residual)).any():
        return bare
    x, roots = diagnosis._x[kept], diagnosis._roots[kept]
    subject = bare._replace(ranges=ranges_of(x), x=x, y=diagnosis._y[kept])
    is_shed = (roots == 0) | (diagnosis.robustness_weight[kept] == 0)
    roots = np.where(roots > 0, roots, np.nan)  # a row of no weight has no weighted residual
    if fit._estimates.schema.known_errors and not np.isnan(roots).all():
        subject = subject._replace(root_weights=roots, noise=fit._estimates.sigma_scale[0])
    elif np.fmin.reduce(roots) < np.fmax.reduce(roots):
        noise = 1 if rows.weights is None else fit.residual_sd
        subject = subject._replace(root_weights=roots, noise=noise)
    return subject._replace(is_shed=is_shed)
