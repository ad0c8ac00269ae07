"""The look that all figures share. It changes none of Matplotlib's global settings."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import dates, ticker
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from nearfit.core.arrays import Array

BLUE, ORANGE, GREY, INK = "#0b6fb8", "#d9590b", "#7b8591", "#262b31"
COLOURS = (BLUE, ORANGE, "#12926b", "#b0509a", "#d6a000", "#52b0e0", "#7a4b2a", "#555d66")

Entries = list[tuple[Any, str]]
"""A legend's artists, each with its text."""

MOST_DOTS = 50_000
"""More rows than this are drawn as a sample."""

_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_LONGEST_TEXT = 90


class _Figure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> None:
        # A notebook would show a returned figure, and then every open one.
        if "inline" in plt.get_backend():
            plt.close(self)


def new_figure(width: float = 8, height: float = 5) -> Figure:
    """A figure that `pyplot.show` shows, with its size in inches."""
    layout = ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.1)
    return plt.figure(figsize=(width, height), layout=layout, FigureClass=_Figure)


def one_line(text: object, longest: int = _LONGEST_TEXT) -> str:
    """A user's text as one line of bounded length."""
    line = "".join(each if each.isprintable() else " " for each in str(text))
    return line if len(line) <= longest else line[: longest - 1] + "…"


def literal(text: object) -> str:
    """Text escaped for a user's axes, where $ would start maths and a leading _ hide a label."""
    line = one_line(text).replace("$", r"\$")
    return " " * line.startswith("_") + line


def figure_of(axes: Any) -> Figure:
    """The whole figure, even if the axes are in a part of it."""
    figure: Figure = axes.figure.figure
    return figure


def belongs_to_user(axes: Any) -> bool:
    """Whether the axes are a user's, so that their look is to be left alone."""
    return not isinstance(axes.figure, _Figure)


def label_axes(axes: Any, x: str = "", y: str = "", title: str = "") -> None:
    """Give axes their frame, grid and labels. A $ in a label is a dollar sign.

    A user's axes get only the labels that they lack.
    """
    if belongs_to_user(axes):
        for axis, text in (axes.xaxis, x), (axes.yaxis, y):
            if not axis.get_label_text():
                axis.set_label_text(literal(text))
        return
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    axes.grid(color="#e6e9ed", linewidth=0.7)
    axes.set_axisbelow(True)
    axes.set_xlabel(one_line(x), color=INK, **_AS_TEXT)
    axes.set_ylabel(one_line(y), color=INK, **_AS_TEXT)
    axes.set_title(one_line(title), loc="left", fontsize=11, color=INK, **_AS_TEXT)


def date_ticks(axis: Any) -> None:
    """Tick an axis of Matplotlib's day numbers with as many dates as there is room for."""
    if belongs_to_user(axis.axes) and axis.have_units():  # the user has drawn dates on it
        return
    calendar: Any = dates
    inches = axis.axes.get_position().width * figure_of(axis.axes).get_figwidth()
    locator = calendar.AutoDateLocator(minticks=2 if inches < 4 else 4, maxticks=int(inches) + 4)
    axis.set_major_locator(locator)
    axis.set_major_formatter(calendar.ConciseDateFormatter(locator))


def add_units(figure: Figure, units: Mapping[str, str]) -> Figure:
    """Put its unit after each label that is the name of a column."""
    for axes in figure.axes:
        for label in axes.xaxis.label, axes.yaxis.label:
            if unit := units.get(label.get_text()):
                label.set_text(one_line(f"{label.get_text()} ({unit})"))
    return figure


def heading(figure: Figure, text: str) -> None:
    """Put a title above all of a figure's axes."""
    figure.suptitle(one_line(text), x=0.01, ha="left", fontsize=12, color=INK, **_AS_TEXT)


def legend(figure: Any, entries: Entries, columns: int = 5) -> None:
    """Name each artist, in a legend under the figure."""
    if not entries:
        return
    placing = {"loc": "outside lower center", "ncols": min(len(entries), columns)}
    # The names are set afterwards, since Matplotlib hides those that start with an underscore.
    box = figure.legend(
        [artist for artist, _ in entries], ["-"] * len(entries), frameon=False, **placing
    )
    for text, (_, name) in zip(box.get_texts(), entries, strict=True):
        text.set(text=one_line(name), color=INK, fontsize=9, **_AS_TEXT)
    for handle in box.legend_handles:
        if hasattr(handle, "set_sizes"):  # the dots of many rows are too faint for a legend
            handle.set(sizes=[25], alpha=1)
        elif hasattr(handle, "get_xdata"):
            handle.set_alpha(1)


def colour_bar(image: Any, axes: Any, label: str) -> None:
    """Add the key to an image's colours."""
    bar: Any = axes.figure.colorbar(image, ax=axes)
    bar.set_label(one_line(label), color=INK, **_AS_TEXT)
    bar.outline.set_visible(False)
    bar.ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)


def whole_ticks(axis: Any) -> None:
    """Tick an axis at whole numbers only."""
    axis.set_major_locator(ticker.MaxNLocator(integer=True))


def round_levels(low: float, high: float) -> Array:
    """About a dozen round numbers that span a range, which may be a single value."""
    return np.asarray(ticker.MaxNLocator(12).tick_values(low, high))


def sample(count: int, most: int = MOST_DOTS) -> Array:
    """The rows to draw: all of them, or a repeatable random choice."""
    if count <= most:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, most, replace=False))


def sample_label(noun: str, count: int, most: int = MOST_DOTS) -> str:
    """A legend's text for `count` things, which says so if only a `sample` is drawn."""
    return noun if count <= most else f"{noun} ({most:,} of {count:,})"


def dots(axes: Any, x: Array, y: Array, colour: Any = GREY, **style: Any) -> Any:
    """Scatter a sample of the rows, as dots that are smaller and paler the more there are."""
    rows = sample(len(x))
    count = max(len(rows), 1)
    look = {"s": np.clip(250 / count**0.5, 3, 34), "alpha": np.clip(4 / count**0.25, 0.3, 0.9)}
    look |= {"c": style.pop("c")[rows]} if "c" in style else {"color": colour}
    look |= {"linewidths": 0, "rasterized": count > 5000}
    return axes.scatter(x[rows], y[rows], **look | style)
