"""A group that is smoothed on its own, as a part of many."""

from typing import Protocol

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.inputs.predictors import to_floats
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.result import Smooth


class Unsuited(Exception):
    """The groups at these `places` are better left to a more general way of smoothing."""

    def __init__(self, places: Ints) -> None:
        self.places = places


class SomeSmooths(Protocol):
    """Groups that are smoothed together. Methods fill in their own entries of a flat array.

    Without points to fit `at`, these are the rows that were kept.
    """

    places: Ints

    def put_estimates(self, at: GroupedPoints | None, order: int, out: Floats) -> None:
        """The values, or the derivatives of some `order`."""

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None: ...

    def put_robustness(self, out: Floats) -> None: ...

    @property
    def residual_sd(self) -> Floats:
        """For each of `places`."""

    @property
    def df(self) -> Floats:
        """Likewise."""


class OneSmooth:
    """The `SomeSmooths` of one group, of any kind."""

    def __init__(self, rows: GroupedRows, place: int, smooth: Smooth) -> None:
        self.places, self.smooth = np.array([place]), smooth
        self._rows, self._place = rows, place

    def put_estimates(self, at: GroupedPoints | None, order: int, out: Floats) -> None:
        smooth, x = self.smooth, self._points(at)
        if order:
            self._put(smooth.derivative(x, order), at, out)
        else:
            self._put(smooth.fitted if x is None else smooth(x), at, out)

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None:
        self._put(self.smooth.stderr_at(self._points(at)), at, out)

    def put_robustness(self, out: Floats) -> None:
        self._put(self.smooth.robustness_weights, None, out)

    @property
    def residual_sd(self) -> Floats:
        return np.array([self.smooth.residual_sd])

    @property
    def df(self) -> Floats:
        return np.array([self.smooth.df])

    def _points(self, at: GroupedPoints | None) -> Floats | None:
        if at is None:
            return None
        columns = (column[at.own(self._place)] for column in at.columns)
        return np.column_stack(list(map(to_floats, columns, self.smooth.predictors.origins)))

    def _put(self, values: Floats, at: GroupedPoints | None, out: Floats) -> None:
        flat, kept = (at or self._rows.x).flat(self._place), self._rows.kept
        out[flat][slice(None) if at or kept is None else kept[flat]] = values
