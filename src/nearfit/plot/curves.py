"""Laying out pictures of one model or of many, which is the same for fits and for smooths."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from matplotlib import colors
from matplotlib.figure import Figure

from nearfit.core.errors import InputError, Name
from nearfit.plot import style
from nearfit.plot.marks import draw_contours, draw_curve, draw_residuals, draw_rows
from nearfit.plot.style import Entries
from nearfit.plot.subject import Look, Shading, Subject

Subjects = Mapping[Any, Callable[[], Subject]]
"""For each group's label, a function that makes its subject. Groups not drawn cost nothing."""

_MOST_PANELS = 12
_MOST_CURVES = 500


def plot_one(subject: Subject, title: str, band: Shading, look: Look, residuals: bool) -> Figure:
    """A model with its rows. A panel of `residuals` is added only to a new figure."""
    if look.ax is not None:
        _draw(look.ax, subject, band, look, title)
        return style.figure_of(look.ax)
    look, rest = look._replace(color=style.BLUE if look.color is None else look.color), None
    if not (residuals and len(subject.y)):
        figure = style.new_figure(8, 4.8 if subject.is_curve else 6)
        main = figure.subplots()
    elif subject.is_curve:
        figure = style.new_figure(8, 6)
        main, rest = figure.subplots(2, 1, sharex=True, height_ratios=[3, 1])
    else:
        figure = style.new_figure(11, 5)
        main, rest = figure.subplots(1, 2, width_ratios=[3, 2])
    style.legend(figure, _draw(main, subject, band, look, title))
    if rest is not None:
        draw_residuals(rest, subject, look.color)
        if subject.is_curve:
            main.set_xlabel("")
    return figure


def plot_panels(subjects: Subjects, title: str, band: Shading) -> Figure:
    """A panel for each of a few groups; with many, all their curves in one."""
    shown = {name: subjects[name]() for name in list(subjects)[:_MOST_PANELS]}
    if len(subjects) > _MOST_PANELS and next(iter(shown.values())).is_curve:
        return plot_together(subjects, title, band, Look())
    columns = math.ceil(math.sqrt(len(shown))) if len(shown) > 3 else len(shown)
    rows = math.ceil(len(shown) / columns)
    figure = style.new_figure(max(8, 3.4 * columns), 1.2 + 2.8 * rows)
    entries: dict[str, Any] = {}
    for place, (name, subject) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        drawn = _draw(axes, subject, band, Look(color=style.BLUE), _named(name))
        entries |= {text: artist for artist, text in drawn}
    style.legend(figure, [(artist, text) for text, artist in entries.items()])
    more = f" (the first {len(shown)} of {len(subjects):,} groups)"
    style.heading(figure, title + more * (len(shown) < len(subjects)))
    return figure


def plot_together(subjects: Subjects, title: str, band: Shading, look: Look) -> Figure:
    """A curve for each group in one picture: a few in their own colours, or many in one."""
    if not (names := list(subjects)):
        raise InputError("no group has a curve to plot")
    first = subjects[names[0]]()
    if not first.is_curve and look.ax is None:
        return plot_panels(subjects, title, band)
    if not first.is_curve:
        fault = "with several predictors each group needs its own axes; leave out "
        raise InputError(fault, Name("ax"), ", or plot one group")
    axes = style.new_figure().subplots() if look.ax is None else look.ax
    places = style.sample(len(names), _MOST_CURVES)
    shown = {names[place]: subjects[names[place]]() for place in places}
    is_crowd = look.color is None and len(shown) > len(style.COLOURS)
    if is_crowd or colors.is_color_like(look.color):
        *entries, (line, _) = _draw_in_one_colour(axes, shown, band, look)
        noun = look.label or "a curve for each group"
        entries.append((line, style.sample_label(noun, len(names), _MOST_CURVES)))
    else:
        entries = _draw_in_colours(axes, shown, band, look)
    first.label_axes(axes, first.y_name, title)
    if look.ax is None:
        style.legend(axes.figure, entries)
    return style.figure_of(axes)


def _draw_in_colours(
    axes: Any, subjects: Mapping[Any, Subject], band: Shading, look: Look
) -> Entries:
    """Each group in a colour of its own."""
    given = look.color
    if given is None:  # a user's axes have their own cycle
        given = style.COLOURS if look.ax is None else [None] * len(subjects)
    elif isinstance(given, Mapping):
        given = [given.get(name) for name in subjects]
    if isinstance(given, str) or len(given) < len(subjects):
        fault = f" must be one colour, or one for each of the {len(subjects)} groups, not {given!r}"
        raise InputError(Name("color"), fault)
    entries = []
    for (name, subject), colour in zip(subjects.items(), given, strict=False):
        text = f"{look.label} {_named(name)}" if look.label else _named(name)
        line = draw_curve(axes, subject, band, color=colour, label=style.literal(text))[0][0]
        draw_rows(axes, subject, subject.to_axis(subject.x[:, 0]), line.get_color())
        entries.append((line, text))
    if look.ax is not None:
        axes.legend()
    return entries


def _draw_in_one_colour(
    axes: Any, subjects: Mapping[Any, Subject], band: Shading, look: Look
) -> Entries:
    """All groups in one colour. Many curves are thin and pale, and have no bands."""
    x = np.concatenate([each.to_axis(each.x[:, 0]) for each in subjects.values()])
    y = np.concatenate([each.y for each in subjects.values()])
    entries = [(style.dots(axes, x, y), style.sample_label("data", len(y)))] if len(y) else []
    is_few = len(subjects) <= len(style.COLOURS)
    pen: Any = {"color": style.BLUE if look.color is None else look.color}
    pen |= {} if is_few else {"lw": 0.8, "alpha": np.clip(4 / math.sqrt(len(subjects)), 0.15, 0.8)}
    for subject in subjects.values():
        curve = draw_curve(axes, subject, band if is_few else None, **pen)[0]
    curve[0].set_label(look.label)
    return [*entries, curve]


def _named(label: Any) -> str:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _draw(axes: Any, subject: Subject, band: Shading, look: Look, title: str) -> Entries:
    """A curve, a contour map or else observed against fitted; and the legend's entries."""
    if subject.is_curve:
        along = subject.to_axis(subject.x[:, 0])
        (line, text), *shade = draw_curve(axes, subject, band, color=look.color, label=look.label)
        rows = draw_rows(axes, subject, along, style.GREY if look.ax is None else line.get_color())
        if look.ax is None and rows:
            _keep_rows_in_view(axes, subject)
        subject.label_axes(axes, subject.y_name, title)
        return [*rows, (line, look.label or text), *shade]
    if len(subject.ranges) == 2 and np.ptp(subject.ranges, axis=1).all():
        entries = draw_contours(axes, subject)
        subject.label_axes(axes, subject.x_label(1), title, predictors=2)
        return entries
    if not len(subject.y):
        raise InputError("these predictors make no curve or map, so the picture needs the rows")
    line = axes.axline((subject.y[0],) * 2, slope=1, color=look.color, label=look.label)
    rows = draw_rows(axes, subject, subject.model(subject.x))
    subject.label_axes(axes, subject.y_name, title, predictors=0)
    return [*rows, (line, look.label or "a perfect fit")]


def _keep_rows_in_view(axes: Any, subject: Subject) -> None:
    """A curve or band that balloons in a gap must not flatten the rows."""
    low, high = subject.y.min(), subject.y.max()
    limits = np.clip(axes.get_ylim(), low - 0.6 * (high - low), high + 0.6 * (high - low))
    if limits[0] < limits[1]:
        axes.set_ylim(limits)
