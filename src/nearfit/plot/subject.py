"""What is drawn: a model with its rows, and the band around it."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib import dates

from nearfit.core.arrays import Array, Floats
from nearfit.core.inputs.predictors import Predictors, kind_of
from nearfit.plot import style


class Subject(NamedTuple):
    """A model and the rows to show, if any. `x` is (rows, predictors), with dates as days."""

    model: Any
    predictors: Predictors
    y_name: str
    ranges: Floats  # (predictors, 2)
    x: Floats
    y: Floats
    root_weights: Floats | None = None  # √weight or 1 / sigma; None if unknown or all alike
    noise: float = 1.0  # the standard deviation of a row of weight 1
    is_shed: Array | None = None  # which rows have no weight in the model

    @property
    def is_curve(self) -> bool:
        return len(self.ranges) == 1

    def has_dates(self, axis: int = 0) -> bool:
        return kind_of(self.predictors.origins[axis]) == "dates"

    def to_axis(self, x: Floats, axis: int = 0) -> Floats:
        """Values of one predictor in Matplotlib's units, which for dates have another origin."""
        calendar: Any = dates
        return x + calendar.date2num(self.predictors.origins[axis]) if self.has_dates(axis) else x

    def grid(self, points: int, axis: int = 0) -> Floats:
        """Even steps across the range of one predictor."""
        return np.linspace(self.ranges[axis, 0], self.ranges[axis, 1], points)

    def x_label(self, axis: int = 0) -> str:
        is_duration = kind_of(self.predictors.origins[axis]) == "durations"
        return self.predictors.labels[axis] + " (days)" * is_duration

    def label_axes(self, axes: Any, y: str, title: str = "", predictors: int = 1) -> None:
        """Label axes that show 0, 1 or 2 `predictors`, across and then up, with dates as dates."""
        for axis, direction in enumerate((axes.xaxis, axes.yaxis)[:predictors]):
            if self.has_dates(axis):
                style.date_ticks(direction)
        style.label_axes(axes, self.x_label() if predictors else f"fitted {self.y_name}", y, title)


def ranges_of(x: Floats) -> Floats:
    return np.column_stack([x.min(axis=0), x.max(axis=0)])


class Shading(NamedTuple):
    """The interval that is shaded around a curve."""

    level: float = 0.95
    kind: str = "confidence"
    weights: float | None = None  # of the new observations that a prediction band is for
    sigma: float | None = None  # or their known error, for a fit


class Look(NamedTuple):
    """The options of `plot` for a user's own axes, and for the colour and label of a curve."""

    ax: Any = None
    color: Any = None
    label: str | None = None
