"""The parts of a picture of one model: its rows, curve, band, contours and residuals."""

from typing import Any

import numpy as np
from matplotlib import colors, patches

from nearfit.core.arrays import Floats
from nearfit.plot import style
from nearfit.plot.style import Entries
from nearfit.plot.subject import Shading, Subject

_CURVE_POINTS = 400
_GRID_POINTS = 60
_MOST_BARS = 500


def draw_rows(axes: Any, subject: Subject, along: Floats, colour: Any = style.GREY) -> Entries:
    """The rows at their places `along` the x axis, with their errors if those are known."""
    if not len(subject.y):
        return []
    entries = _draw_dots(axes, subject, along, subject.y, colour)
    if subject.root_weights is not None and len(along) <= _MOST_BARS and subject.noise > 0:
        rows = subject.root_weights > 0
        y, error = subject.y[rows], subject.noise / subject.root_weights[rows]
        bars = axes.vlines(along[rows], y - error, y + error, colors=[colour], lw=0.8, alpha=0.7)
        entries.append((bars, "±1 standard deviation"))
    return entries


def _draw_dots(axes: Any, subject: Subject, x: Floats, y: Floats, colour: Any) -> Entries:
    """Dots, and crosses for the rows that have no weight."""
    shed = np.zeros(len(x), bool) if subject.is_shed is None else subject.is_shed
    dots = style.dots(axes, x[~shed], y[~shed], colour, zorder=2)
    entries = [(dots, style.sample_label("data", int((~shed).sum())))]
    if shed.any():
        own = style.ORANGE if colour is style.GREY else colour
        crosses = style.dots(axes, x[shed], y[shed], own, marker="x", linewidths=1.2, zorder=2)
        entries.append((crosses, "given no weight"))
    return entries


def draw_curve(axes: Any, subject: Subject, band: Shading | None, **look: Any) -> Entries:
    """The curve, and under it its band in the same colour."""
    model, x = subject.model, subject.x[:, 0]
    points = _CURVE_POINTS if band else _CURVE_POINTS // 4
    # Adding the rows' own x gives the curve more points where it can bend most.
    grid = np.union1d(subject.grid(points), x[style.sample(len(x), points)])
    along = subject.to_axis(grid)
    (line,) = axes.plot(along, model(grid), **{"lw": 1.8, "zorder": 4} | look)
    if band is None or not np.isfinite(model.stderr_at(grid)).any():
        return [(line, "fitted")]
    known = {} if band.sigma is None else {"sigma": band.sigma}
    ends = model.interval(grid, band.level, band.kind, weights=band.weights, **known)
    shade = axes.fill_between(along, *ends, color=line.get_color(), alpha=0.22, lw=0, zorder=3)
    return [(line, "fitted"), (shade, f"{100 * band.level:g}% {band.kind} band")]


def draw_contours(axes: Any, subject: Subject) -> Entries:
    """Contours within the convex hull of the rows. A few rows are coloured on the same scale."""
    across, up = np.meshgrid(*(subject.grid(_GRID_POINTS, axis) for axis in (0, 1)))
    heights = subject.model(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    mesh = subject.to_axis(across), subject.to_axis(up, 1), heights
    places = np.column_stack([subject.to_axis(subject.x[:, axis], axis) for axis in (0, 1)])
    shown = subject.model(subject.x[style.sample(len(places), 2000)]) if len(places) else heights
    levels = style.round_levels(np.nanmin(shown), np.nanmax(shown))
    scale = {"cmap": "viridis", "norm": colors.Normalize(levels[0], levels[-1])}
    filled = axes.contourf(*mesh, levels, extend="both", **scale)
    lines = axes.contour(*mesh, levels, colors="white", linewidths=0.5, linestyles="solid")
    style.colour_bar(filled, axes, subject.y_name)
    if not len(places):
        return []
    hull = patches.Polygon(_hull(places), transform=axes.transData)
    for contours in filled, lines:
        contours.set_clip_path(hull)
    if is_few := len(places) <= 1000:
        look: Any = {"c": subject.y, "edgecolors": style.INK, "linewidths": 0.5, **scale}
    else:
        look = {"colour": style.INK, "s": 1.5}
    rows = style.dots(axes, places[:, 0], places[:, 1], zorder=3, alpha=0.5 + is_few / 2, **look)
    axes.use_sticky_edges = False
    return [(rows, style.sample_label("data" + ", coloured by value" * is_few, len(places)))]


def _hull(places: Floats) -> Floats:
    from scipy.spatial import ConvexHull

    unit = (places - places.min(axis=0)) / np.ptp(places, axis=0)
    # Joggling lets rows on one line have a hull, and repeating lets two rows have one.
    corners = ConvexHull(np.tile(unit, (1 + (len(unit) < 4), 1)), qhull_options="QJ").vertices
    return np.asarray(places[corners % len(places)])


def draw_residuals(axes: Any, subject: Subject, colour: Any) -> None:
    """Residuals against x, or against the fitted values; weighted, so that all vary alike."""
    fitted, roots = subject.model(subject.x), subject.root_weights
    along = subject.to_axis(subject.x[:, 0]) if subject.is_curve else fitted
    residuals = (subject.y - fitted) * (1 if roots is None else roots)
    _draw_dots(axes, subject, along, residuals, style.GREY)
    axes.axhline(0, color=colour, linewidth=1)
    subject.label_axes(
        axes, "weighted " * (roots is not None) + "residual", predictors=subject.is_curve
    )
