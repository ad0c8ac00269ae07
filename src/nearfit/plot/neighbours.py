"""The picture of a search: who is joined to whom, and how far apart they are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from nearfit.core.arrays import Array, Floats
from nearfit.frames.matching import Matches
from nearfit.neighbours.metrics.lookup import BY_ANY_NAME
from nearfit.plot import style

_MOST_LINKS = 10_000
_MOST_BARS = 25


def plot_matches(
    found: Matches, points: Any, queries: Any, names: Sequence[str], metric: str
) -> Figure:
    """A map of the pairs beside their distances; where there is no map, distances alone."""
    sides = [points] if queries is None else [points, queries]
    has_map = all(map(_is_drawable, sides)) and sides[0].shape[1] == sides[-1].shape[1]
    figure = style.new_figure(10.5 if has_map else 7, 4.8)
    if has_map:
        places, lengths = figure.subplots(1, 2, width_ratios=[2, 1])
        style.legend(figure, draw_map(places, found, points, queries, names, metric))
    else:
        lengths = figure.subplots()
    unit = BY_ANY_NAME[metric].unit if metric in BY_ANY_NAME else None
    label = f"{metric} distance ({unit})" if unit else f"{metric} distance"
    if 0 < len(found.row) <= _MOST_BARS:
        _draw_bars(lengths, found, points, points if queries is None else queries, label)
    else:
        _draw_histogram(lengths, found.distance[np.isfinite(found.distance)], label)
    return figure


def _is_drawable(points: Any) -> bool:
    """Whether these are rows of several numbers, with no gaps."""
    is_table = isinstance(points, np.ndarray) and points.ndim == 2 and points.shape[1] > 1
    return is_table and bool((points == points).all())


def draw_map(
    axes: Any, found: Matches, points: Array, queries: Any, names: Sequence[str], metric: str
) -> list[tuple[Any, str]]:
    """Draw the points, the queries and the links between them, and return the legend's entries."""
    project, labels = _projection(points, names, metric)
    ends = project(points)
    starts = ends if queries is None else project(queries)
    entries = [(style.dots(axes, *ends.T), style.sample_label("points", len(ends)))]
    shown = style.sample(len(found.row), _MOST_LINKS)
    links = np.stack([starts[found.query_row[shown]], ends[found.row[shown]]], axis=1)
    if _is_spherical(metric):  # a link across the date line would cross the whole map
        half_turn = BY_ANY_NAME[metric].constants[0] / 2
        links = links[np.abs(links[:, 0, 0] - links[:, 1, 0]) <= half_turn]
    is_crowded = len(links) > 500
    lines = LineCollection(list(links), color=style.BLUE, linewidth=0.5 if is_crowded else 1.2)
    spans = np.ptp(ends, axis=0)
    # Many long links would hide everything, so they fade with the ink that they take.
    ink = (np.abs(links[:, 0] - links[:, 1]) / np.where(spans > 0, spans, np.inf)).sum()
    lines.set_alpha(max(0.04, 50 / max(ink, 50)))
    axes.add_collection(lines)
    if queries is not None:
        style.dots(axes, links[:, 1, 0], links[:, 1, 1], style.BLUE, zorder=3)
        marks = style.dots(axes, starts[:, 0], starts[:, 1], style.ORANGE, marker="D", zorder=4)
        entries.append((marks, style.sample_label("queries", len(starts))))
    if spans.max() <= 4 * spans.min():
        axes.set_aspect("equal", adjustable="datalim")
    style.dress(axes, labels[0], labels[1], "Nearest neighbours")
    return [
        *entries,
        (lines, style.sample_label("links to neighbours", len(found.row), _MOST_LINKS)),
    ]


def _projection(points: Array, names: Sequence[str], metric: str) -> tuple[Any, Sequence[str]]:
    """A function that projects rows onto two axes, and the names of those."""
    if points.shape[1] == 2:
        if _is_spherical(metric):
            order = 1 if (BY_ANY_NAME[metric].axes or ())[:1] == ("longitude",) else -1
            return lambda rows: rows[:, ::order], ("longitude", "latitude")
        return lambda rows: rows, (names[0], names[-1])
    some = points[style.sample(len(points), 2000)].astype(np.float64)
    centre = some.mean(axis=0)
    directions = np.zeros((2, points.shape[1]))
    directions[: len(some)] = np.linalg.svd(some - centre, full_matrices=False)[2][:2]
    labels = [f"principal axis {axis} of {points.shape[1]}" for axis in (1, 2)]
    return lambda rows: (rows - centre) @ directions.T, labels


def _draw_bars(axes: Any, found: Matches, points: Any, queries: Any, label: str) -> None:
    def named(side: Any, rows: Array) -> list[str]:
        are_words = isinstance(side, list) and isinstance(side[0], str)
        return [side[row] if are_words else f"row {row}" for row in rows]

    names = named(points, found.row)
    if len(queries) > 1:
        names = [
            " → ".join(pair) for pair in zip(named(queries, found.query_row), names, strict=True)
        ]
    axes.barh(range(len(names)), np.nan_to_num(found.distance, posinf=0), 0.6, color=style.BLUE)
    axes.set_yticks(range(len(names)), map(style.one_line, names), parse_math=False, usetex=False)
    axes.set_ylim(max(len(names), 6) - 0.4, -0.6)
    style.dress(axes, label, title="Distances")
    axes.grid(False, axis="y")


def _draw_histogram(axes: Any, distances: Floats, label: str) -> None:
    title = "Distances"
    if len(distances):
        low, median, high = np.percentile(distances, [0, 50, 100])
        title += f", median {median:.4g}"
        if high - low <= 40 and (distances == np.round(distances)).all():
            edges = np.arange(low - 0.5, high + 1)
            style.whole_ticks(axes.xaxis)
        elif low >= 0 and high > 20 * median > 0:
            edges = np.geomspace(max(low, median / 1000), high, 41)
            axes.set_xscale("log")
        else:
            edges = np.linspace(low, high + (high == low), 41)
        axes.hist(np.maximum(distances, edges[0]), edges, color=style.BLUE, rwidth=0.9)
    style.whole_ticks(axes.yaxis)
    style.dress(axes, label, "pairs", title)


def _is_spherical(metric: str) -> bool:
    return metric in BY_ANY_NAME and BY_ANY_NAME[metric].axes is not None
