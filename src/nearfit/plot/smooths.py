"""Pictures of smooths."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from nearfit.plot.curves import Band, Subject, plot_groups, plot_one
from nearfit.smoothing.result import Smooth


def plot_smooth(
    smooth: Smooth, level: float = 0.95, kind: str = "confidence", weights: float | None = None
) -> Figure:
    """The rows with the smooth and its band, or with its contours for two predictors."""
    width = next(name for name in ("span", "window", "radius") if getattr(smooth, name))
    size = f"{getattr(smooth, width):{'d' if smooth.window else '.3g'}}"
    title = f"{_method(smooth)}, {width} {size}, degree {smooth.degree}"
    subject = _subject(smooth)
    return plot_one(subject, title, Band(level, kind, weights), residuals=subject.x.shape[1] > 2)


def plot_smooths(
    smooths: Mapping[str, Smooth],
    level: float = 0.95,
    kind: str = "confidence",
    weights: float | None = None,
) -> Figure:
    """The smooths of several groups, by their names."""
    first = next(iter(smooths.values()))
    if len(smooths) == 1:
        return plot_smooth(first, level, kind, weights)
    subjects = {name: _subject(smooth) for name, smooth in smooths.items()}
    return plot_groups(subjects, f"{_method(first)} by group", Band(level, kind, weights))


def _method(smooth: Smooth) -> str:
    return "Robust LOESS" if smooth.robust else "LOESS"


def _subject(smooth: Smooth) -> Subject:
    x = smooth.x.reshape(smooth.n, -1)
    return Subject(smooth, x, smooth.y, smooth._samples.predictors, smooth.y_name or "y")
