"""Pictures of smooths."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from nearfit.plot.curves import plot_one, plot_panels, plot_together
from nearfit.plot.subject import Look, Shading, Subject, ranges_of
from nearfit.smoothing.result import Smooth

if TYPE_CHECKING:
    from nearfit.smoothing.many.smooths import Smooths


def plot_smooth(smooth: Smooth, band: Shading, look: Look, rows: bool = True) -> Figure:
    """The rows with the smooth and its band, or with its contours for two predictors."""
    subject = _subject(smooth, rows)
    title = f"LOESS, {smooth._settings}"
    return plot_one(subject, title, band, look, residuals=len(subject.ranges) > 2)


def plot_smooths(smooths: "Smooths", band: Shading, look: Look, rows: bool) -> Figure:
    """A curve for each group."""
    failed = smooths.failed
    subjects = {key: partial(_of_group, smooths, key, rows) for key in smooths if key not in failed}
    return plot_together(subjects, "LOESS by group", band, look)


def plot_each_smooth(smooths: Mapping[str, Smooth], band: Shading) -> Figure:
    """A panel for each of several smooths, by their names."""
    if len(smooths) == 1:
        return plot_smooth(next(iter(smooths.values())), band, Look())
    subjects = {name: partial(_subject, smooth, True) for name, smooth in smooths.items()}
    return plot_panels(subjects, "LOESS by group", band)


def _of_group(smooths: "Smooths", key: object, rows: bool) -> Subject:
    subject = _subject(smooths[key], rows)
    return subject._replace(y_name="y") if smooths._by is None else subject


def _subject(smooth: Smooth, rows: bool) -> Subject:
    x, weights = smooth.x.reshape(smooth.n, -1), smooth.weights
    subject = Subject(smooth, smooth._predictors, smooth.y_name or "y", ranges_of(x), x, smooth.y)
    if not rows:
        return subject._replace(x=x[:0], y=smooth.y[:0])
    if weights is not None and weights.min() < weights.max():
        subject = subject._replace(root_weights=weights**0.5, noise=smooth.residual_sd)
    return subject._replace(is_shed=smooth.robustness_weights == 0) if smooth.robust else subject
