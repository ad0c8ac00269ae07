"""Drawing a model with its rows, which is the same for fits and for smooths."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colors, dates, patches
from matplotlib.figure import Figure

from nearfit.core.arrays import Floats
from nearfit.core.inputs.predictors import Predictors
from nearfit.plot import style

Entries = list[tuple[Any, str]]
"""A legend's artists, each with its text."""

_CURVE_POINTS = 400
_GRID_POINTS = 60
_MOST_PANELS = 12
_MOST_CURVES = 500


class Subject(NamedTuple):
    """A model and its rows. `x` is (rows, predictors), with dates as days from their origins."""

    model: Any
    x: Floats
    y: Floats
    predictors: Predictors
    y_name: str

    def to_axis(self, x: Floats, axis: int = 0) -> Floats:
        """Values of one predictor in Matplotlib's units, which for dates have another origin."""
        origin = self.predictors.origins[axis]
        return x if origin is None else x + dates.date2num(origin)  # type: ignore[no-untyped-call]

    def grid(self, points: int, axis: int = 0) -> Floats:
        """Even steps across the rows' range of one predictor."""
        return np.linspace(self.x[:, axis].min(), self.x[:, axis].max(), points)

    def dress(self, axes: Any, x: str, y: str, title: str = "", predictors: int = 1) -> None:
        """Label axes that show so many `predictors`, across and then up, with dates as dates."""
        directions = (axes.xaxis, axes.yaxis)[:predictors]
        for axis, origin in zip(directions, self.predictors.origins, strict=False):
            if origin is not None:
                style.date_ticks(axis)
        style.dress(axes, x, y, title)


class Band(NamedTuple):
    """The interval that is shaded around a curve."""

    level: float = 0.95
    kind: str = "confidence"
    weights: float | None = None  # of the new observations that a prediction band is for
    sigma: float | None = None  # or their known error, for a fit


def plot_one(subject: Subject, title: str, band: Band, residuals: bool) -> Figure:
    """A model with its rows, and if asked its residuals."""
    is_curve = subject.x.shape[1] == 1
    if not residuals:
        figure = style.new_figure(8, 4.8 if is_curve else 6)
        main = figure.subplots()
    elif is_curve:
        figure = style.new_figure(8, 6)
        main, rest = figure.subplots(2, 1, sharex=True, height_ratios=[3, 1])
    else:
        figure = style.new_figure(11, 5)
        main, rest = figure.subplots(1, 2, width_ratios=[3, 2])
    style.legend(figure, _draw(main, subject, band, title))
    if residuals:
        _draw_residuals(rest, subject)
        if is_curve:
            main.set_xlabel("")
    return figure


def plot_groups(subjects: Mapping[str, Subject], title: str, band: Band) -> Figure:
    """A panel for each of a few groups; with many, all their curves in one."""
    if len(subjects) > _MOST_PANELS and next(iter(subjects.values())).x.shape[1] == 1:
        return _plot_overlaid(subjects, title)
    shown = list(subjects.items())[:_MOST_PANELS]
    columns = math.ceil(math.sqrt(len(shown))) if len(shown) > 3 else len(shown)
    rows = math.ceil(len(shown) / columns)
    figure = style.new_figure(max(8, 3.4 * columns), 1.2 + 2.8 * rows)
    for place, (name, subject) in enumerate(shown, 1):
        entries = _draw(figure.add_subplot(rows, columns, place), subject, band, name)
    style.legend(figure, entries)
    more = f" (the first {len(shown)} of {len(subjects):,} groups)"
    style.heading(figure, title + more * (len(shown) < len(subjects)))
    return figure


def _plot_overlaid(subjects: Mapping[str, Subject], title: str) -> Figure:
    figure = style.new_figure()
    axes, everyone = figure.subplots(), list(subjects.values())
    shown = [everyone[place] for place in style.sample(len(everyone), _MOST_CURVES)]
    x = np.concatenate([each.to_axis(each.x[:, 0]) for each in shown])
    rows = style.dots(axes, x, np.concatenate([each.y for each in shown]))
    for subject in shown:
        grid = subject.grid(100)
        (line,) = axes.plot(subject.to_axis(grid), subject.model(grid), color=style.BLUE, lw=0.8)
        line.set_alpha(np.clip(4 / math.sqrt(len(shown)), 0.15, 0.8))
    curves = style.sample_label("a curve for each group", len(everyone), _MOST_CURVES)
    style.legend(figure, [(rows, style.sample_label("data", len(x))), (line, curves)])
    subject.dress(axes, subject.predictors.labels[0], subject.y_name, title)
    return figure


def _draw(axes: Any, subject: Subject, band: Band, title: str) -> Entries:
    """A curve, a contour map or else observed against fitted; and the legend's entries."""
    if subject.x.shape[1] == 1:
        return _draw_curve(axes, subject, band, title)
    if subject.x.shape[1] == 2 and np.ptp(subject.x, axis=0).all():
        return _draw_contours(axes, subject, title)
    rows = style.dots(axes, subject.model(subject.x), subject.y)
    line = axes.axline((subject.y[0],) * 2, slope=1, color=style.BLUE)
    style.dress(axes, f"fitted {subject.y_name}", subject.y_name, title)
    return [(rows, style.sample_label("data", len(subject.y))), (line, "a perfect fit")]


def _draw_curve(axes: Any, subject: Subject, band: Band, title: str) -> Entries:
    model, x = subject.model, subject.x[:, 0]
    # The rows' own x put more of the curve's points where it can bend most.
    grid = np.union1d(subject.grid(_CURVE_POINTS), x[style.sample(len(x), _CURVE_POINTS)])
    rows = style.dots(axes, subject.to_axis(x), subject.y, zorder=2)
    low, high = axes.get_ylim()
    (line,) = axes.plot(subject.to_axis(grid), model(grid), color=style.BLUE, lw=1.8, zorder=4)
    entries = [(rows, style.sample_label("data", len(x))), (line, "fitted")]
    if np.isfinite(model.stderr_at(grid[:1])).all():
        known = {} if band.sigma is None else {"sigma": band.sigma}
        ends = model.interval(grid, band.level, band.kind, weights=band.weights, **known)
        shade = axes.fill_between(
            subject.to_axis(grid), *ends, color=style.BLUE, alpha=0.22, linewidth=0, zorder=3
        )
        entries.append((shade, f"{100 * band.level:g}% {band.kind} band"))
    # A curve or band that balloons in a gap must not flatten the rows.
    limits = np.clip(axes.get_ylim(), low - (high - low) / 2, high + (high - low) / 2)
    if limits[0] < limits[1]:
        axes.set_ylim(limits)
    subject.dress(axes, subject.predictors.labels[0], subject.y_name, title)
    return entries


def _draw_contours(axes: Any, subject: Subject, title: str) -> Entries:
    """Contours within the convex hull of the rows. A few rows are coloured on the same scale."""
    across, up = np.meshgrid(*(subject.grid(_GRID_POINTS, axis) for axis in (0, 1)))
    heights = subject.model(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    mesh = subject.to_axis(across), subject.to_axis(up, 1), heights
    places = np.column_stack([subject.to_axis(subject.x[:, axis], axis) for axis in (0, 1)])
    at_rows = subject.model(subject.x[style.sample(len(subject.x), 2000)])
    levels = style.round_levels(at_rows.min(), at_rows.max())
    scale = {"cmap": "viridis", "norm": colors.Normalize(levels[0], levels[-1])}
    filled = axes.contourf(*mesh, levels, extend="both", **scale)
    lines = axes.contour(*mesh, levels, colors="white", linewidths=0.5, linestyles="solid")
    hull = patches.Polygon(_hull(places), transform=axes.transData)
    for contours in filled, lines:
        contours.set_clip_path(hull)
    if is_few := len(places) <= 1000:
        look: Any = {"colour": subject.y, "edgecolors": style.INK, "linewidths": 0.5, **scale}
    else:
        look = {"colour": style.INK, "s": 1.5}
    rows = style.dots(axes, places[:, 0], places[:, 1], zorder=3, alpha=0.5 + is_few / 2, **look)
    axes.use_sticky_edges = False
    style.colour_bar(axes.figure, filled, axes, subject.y_name)
    labels = subject.predictors.labels
    subject.dress(axes, labels[0], labels[1], title, predictors=2)
    return [(rows, style.sample_label("data" + ", coloured by value" * is_few, len(places)))]


def _hull(places: Floats) -> Floats:
    from scipy.spatial import ConvexHull

    unit = (places - places.min(axis=0)) / np.ptp(places, axis=0)
    # Joggling lets rows on one line have a hull, and repeating lets two rows have one.
    corners = ConvexHull(np.tile(unit, (1 + (len(unit) < 4), 1)), qhull_options="QJ").vertices
    return np.asarray(places[corners % len(places)])


def _draw_residuals(axes: Any, subject: Subject) -> None:
    rows = style.sample(len(subject.y))
    fitted = subject.model(subject.x[rows])
    is_curve = subject.x.shape[1] == 1
    along = subject.to_axis(subject.x[rows, 0]) if is_curve else fitted
    style.dots(axes, along, subject.y[rows] - fitted)
    axes.axhline(0, color=style.BLUE, linewidth=1)
    label = subject.predictors.labels[0] if is_curve else f"fitted {subject.y_name}"
    subject.dress(axes, label, "residual", predictors=is_curve)
