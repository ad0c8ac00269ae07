"""The picture of a search: who is joined to whom, and how far apart they are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.frames.matching import JoinSide, Matches
from nearfit.neighbours.metrics.lookup import BY_ANY_NAME
from nearfit.plot import style

_RED = "#b3123c"
_MOST_LINKS, _LONGEST = 10_000, 15
_MOST_BARS, _BINS, _LONGEST_NAME = 25, 40, 28
_TIME_UNITS: dict[str, Any] = {
    "days": "D",
    "hours": "h",
    "minutes": "m",
    "seconds": "s",
    "milliseconds": "ms",
    "microseconds": "us",
    "nanoseconds": "ns",
}


def plot_matches(found: Matches, points: JoinSide, queries: JoinSide | None, metric: str) -> Figure:
    """The distances, beside a map of the pairs or else a list of the longest."""
    sides = [side.coordinates for side in (points, queries) if side]
    has_map = all(map(_is_drawable, sides)) and sides[0].shape[1] == sides[-1].shape[1]
    distances, label = _in_units(found.distance, metric)
    found = found._replace(distance=distances)
    are_few = len(distances) <= _MOST_BARS
    figure = style.new_figure(7 if are_few and not has_map else 10.5, 4.8)
    if has_map:
        places, lengths = figure.subplots(1, 2, width_ratios=[2, 1])
        style.legend(figure, _draw_map(places, found, sides, points.on, metric))
    elif are_few:
        lengths = figure.subplots()
    else:
        listed, lengths = figure.subplots(1, 2)
        longest = Matches(*(column[_longest(distances)] for column in found))
        _draw_bars(listed, longest, points, queries or points, label, f"The {_LONGEST} longest")
    if are_few and len(distances):
        _draw_bars(lengths, found, points, queries or points, label, "Distances")
    else:
        _draw_histogram(lengths, distances[np.isfinite(distances)], label)
    return figure


def _in_units(distances: Array, metric: str) -> tuple[Floats, str]:
    """The distances as numbers, and their label. Durations get a unit that suits the longest."""
    if distances.dtype.kind != "m":
        unit = BY_ANY_NAME[metric].unit if metric in BY_ANY_NAME else None
        return distances, f"{metric} distance ({unit})" if unit else f"{metric} distance"
    longest = distances.max(initial=0)
    fitting = (name for name, code in _TIME_UNITS.items() if longest >= np.timedelta64(3, code))
    name = next(fitting, "nanoseconds" if longest else "days")
    return distances / np.timedelta64(1, _TIME_UNITS[name]), f"time apart ({name})"


def _longest(distances: Floats) -> Ints:
    """The places of the longest few of many distances, longest first."""
    places = np.argpartition(distances, -_LONGEST)[-_LONGEST:]
    return places[np.lexsort((places, -distances[places]))]


def _is_drawable(points: Any) -> bool:
    """Whether these are rows of several numbers, with no gaps."""
    is_table = isinstance(points, np.ndarray) and points.ndim == 2 and points.shape[1] > 1
    return is_table and bool((points == points).all())


def _draw_map(
    axes: Any, found: Matches, sides: list[Array], names: Sequence[str], metric: str
) -> style.Entries:
    """Draw the points, the queries and the links between them, and return the legend's entries."""
    kind = BY_ANY_NAME.get(metric)
    if kind and kind.axes:
        turn = kind.constants[0]  # a full circle, in the metric's unit of angle
        sides = _as_places(sides, kind.axes, turn)
        labels: Sequence[str] = "longitude", "latitude"
        _frame_places(axes, np.concatenate(sides), turn)
    else:
        turn, (sides, labels) = None, _projected(sides, names)
        if (spans := _spans(sides)).max() <= 4 * spans.min():
            axes.set_aspect("equal", adjustable="datalim")
    entries = _draw_sides(axes, sides)

    def links(pairs: Ints) -> Array:
        ends = np.stack([sides[-1][found.query_row[pairs]], sides[0][found.row[pairs]]], axis=1)
        return ends if turn is None else _the_short_way(ends, turn)

    count = len(found.row)
    shown, spans = links(style.sample(count, _MOST_LINKS)), _spans(sides)
    # Many long links would hide everything, so they fade as their total length grows.
    ink = (np.abs(shown[:, 0] - shown[:, 1]) / np.where(spans > 0, spans, np.inf)).sum()
    look: dict[str, Any] = {"color": style.BLUE, "alpha": max(0.04, 50 / max(ink, 50))}
    lines = LineCollection(list(shown), linewidth=0.5 if count > 500 else 1.2, zorder=2, **look)
    entries.append((axes.add_collection(lines), style.sample_label("links", count, _MOST_LINKS)))
    if count > 4 * _LONGEST:
        longest = list(links(_longest(found.distance)))
        lines = LineCollection(longest, color=_RED, linewidth=1.4, zorder=4)
        entries.append((axes.add_collection(lines), f"the {_LONGEST} longest"))
    style.label_axes(axes, labels[0], labels[1], "Nearest neighbours")
    return entries


def _spans(sides: list[Array]) -> Floats:
    rows = np.concatenate(sides)
    return np.ptp(rows, axis=0) if len(rows) else np.zeros(2)


def _draw_sides(axes: Any, sides: list[Array]) -> style.Entries:
    """A side with far fewer rows than the other goes over the links, and all else under them."""
    entries, most = [], max(map(len, sides))
    for rows, noun, marker in zip(sides, ("points", "queries"), "oD", strict=False):
        is_on_top = 3 * len(rows) <= most
        colour = style.ORANGE if noun == "queries" else style.INK if is_on_top else style.GREY
        look: dict[str, Any] = {"marker": marker, "zorder": 3 if is_on_top else 1}
        look["s"] = np.clip((200 if is_on_top else 120) / max(len(rows), 1) ** 0.5, 1.5, 30)
        if len(rows) > _MOST_LINKS:  # or the links would be lost in them
            look["alpha"] = 0.3 if is_on_top else 0.12
        dots = style.dots(axes, rows[:, 0], rows[:, 1], colour, **look)
        entries.append((dots, style.sample_label(noun, len(rows))))
    return entries


def _as_places(sides: list[Array], axes: Sequence[str], turn: float) -> list[Array]:
    """Longitudes and latitudes. A region that straddles the date line is kept in one piece."""
    sides = [rows[:, :: 1 if axes[0] == "longitude" else -1].astype(np.float64) for rows in sides]
    longitudes = np.concatenate([rows[:, 0] for rows in sides])
    if len(longitudes):
        usual = 0 if longitudes.min() >= 0 and longitudes.max() > turn / 2 else -turn / 2
        other = -turn / 2 - usual
        spans = [np.ptp((longitudes - west) % turn) for west in (usual, other)]
        west = other if spans[1] < spans[0] / 2 else usual
        for rows in sides:
            rows[:, 0] -= np.floor((rows[:, 0] - west) / turn) * turn
    return sides


def _frame_places(axes: Any, places: Array, turn: float) -> None:
    """Set limits that stop at the poles, and a scale that is true in the middle of a region."""
    if not len(places):
        return
    low, high = places.min(axis=0), places.max(axis=0)
    middle, (width, height) = (low + high) / 2, high - low
    stretch = 1 if height > turn / 4 else 1 / max(math.cos(middle[1] * math.tau / turn), 0.2)
    # The map takes the shape of its panel, as far as the globe allows.
    height = 1.08 * max(height, width / stretch / 1.7) or turn / 360
    width = min(max(1.08 * width, 1.7 * stretch * height), max(turn, 1.02 * width))
    axes.set_xlim(middle[0] - width / 2, middle[0] + width / 2)
    axes.set_ylim(*np.clip([middle[1] - height / 2, middle[1] + height / 2], -turn / 4, turn / 4))
    axes.set_aspect(stretch)


def _the_short_way(links: Array, turn: float) -> Array:
    """A link across the map's edge becomes two, which leave on one side and enter on the other."""
    shifts = np.zeros((len(links), 2))
    shifts[:, 0] = turn * np.round((links[:, 0, 0] - links[:, 1, 0]) / turn)
    leaving, crosses = np.stack([links[:, 0], links[:, 1] + shifts], axis=1), shifts[:, 0] != 0
    return np.concatenate([leaving, leaving[crosses] - shifts[crosses, None]])


def _projected(sides: list[Array], names: Sequence[str]) -> tuple[list[Array], Sequence[str]]:
    """The rows in two columns, which are principal axes if they have more; and their labels."""
    points = sides[0] if len(sides[0]) > 2 else np.concatenate(sides)
    if points.shape[1] == 2:
        return sides, (names[0], names[-1])
    some = points[style.sample(len(points), 2000)].astype(np.float64)
    centre = some.mean(axis=0)
    directions = np.zeros((2, points.shape[1]))
    directions[: len(some)] = np.linalg.svd(some - centre, full_matrices=False)[2][:2]
    labels = [f"principal axis {axis} of {points.shape[1]}" for axis in (1, 2)]
    return [(rows - centre) @ directions.T for rows in sides], labels


def _draw_bars(
    axes: Any, found: Matches, points: JoinSide, queries: JoinSide, label: str, title: str
) -> None:
    def named(side: JoinSide, rows: Array) -> list[str]:
        words = side.coordinates
        are_words = isinstance(words, list) and isinstance(words[0], str)
        names = [words[row] if are_words else f"row {side.rows[row]}" for row in rows]
        return [style.one_line(name, _LONGEST_NAME) for name in names]

    names = named(points, found.row)
    if len(queries.rows) > 1:
        names = [
            " → ".join(pair) for pair in zip(named(queries, found.query_row), names, strict=True)
        ]
    axes.barh(range(len(names)), np.nan_to_num(found.distance, posinf=0), 0.6, color=style.BLUE)
    axes.set_yticks(range(len(names)), map(style.one_line, names), parse_math=False, usetex=False)
    axes.set_ylim(max(len(names), 6) - 0.4, -0.6)
    if _are_whole(found.distance):
        style.whole_ticks(axes.xaxis)
    style.label_axes(axes, label, title=title)
    axes.grid(False, axis="y")


def _draw_histogram(axes: Any, distances: Floats, label: str) -> None:
    title = "Distances"
    if len(distances):
        low, median, high = np.percentile(distances, [0, 50, 100])
        title += f", median {median:.4g}"
        if _are_whole(distances):  # each bin holds as many whole numbers as the next
            step = math.ceil((high - low + 1) / _BINS)
            edges = low - 0.5 + step * np.arange((high - low) // step + 2)
            style.whole_ticks(axes.xaxis)
        elif low >= 0 and high > 20 * median > 0:
            edges = np.geomspace(max(low, median / 1000), high, _BINS + 1)
            axes.set_xscale("log")
        else:
            edges = np.linspace(low, high + (high == low), _BINS + 1)
        counts = axes.hist(np.maximum(distances, edges[0]), edges, color=style.BLUE, rwidth=0.9)[0]
        if counts[-1] < counts.max() / 100:  # the last bars would be too low to see
            longest = distances[_longest(distances)]
            axes.plot(longest, np.zeros(_LONGEST), "|", color=_RED, clip_on=False, zorder=3)
    style.whole_ticks(axes.yaxis)
    style.label_axes(axes, label, "pairs", title)


def _are_whole(distances: Floats) -> bool:
    return bool(((distances == np.round(distances)) & (np.abs(distances) < 2**52)).all())
