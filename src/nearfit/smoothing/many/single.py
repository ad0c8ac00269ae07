"""What all ways of smoothing groups offer, and the most general way: one group at a time."""

from typing import Protocol

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.smoothing.evaluation import derivatives, evaluate
from nearfit.smoothing.local.layout import VARIANCE
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.result import Smooth


class Unsuited(Exception):
    """The groups at these `places` are better left to a more general way of smoothing."""

    def __init__(self, places: Ints) -> None:
        self.places = places


class SomeSmooths(Protocol):
    """Groups that are smoothed together. Methods fill in their own entries of a flat array.

    If `at` is None, they fit at the rows that were kept.
    """

    places: Ints

    def put_estimates(self, at: GroupedPoints | None, order: int, out: Floats) -> None:
        """The values, or the derivatives of some `order`."""

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None: ...

    def put_robustness(self, out: Floats) -> None: ...

    @property
    def residual_sd(self) -> Floats:
        """An entry for each of `places`."""

    @property
    def df(self) -> Floats:
        """An entry for each of `places`."""


class OneSmooth:
    """The `SomeSmooths` of one group, of any kind."""

    def __init__(self, rows: GroupedRows, place: int, smooth: Smooth) -> None:
        self.places, self.smooth = np.array([place]), smooth
        self._rows, self._place = rows, place

    def put_estimates(self, at: GroupedPoints | None, order: int, out: Floats) -> None:
        smooth = self.smooth
        if at is not None:
            self._put(derivatives(smooth._fit, *self._points(at), order), at, out)
        else:
            self._put(smooth.derivative(order=order) if order else smooth.fitted, at, out)

    def put_stderr(self, at: GroupedPoints | None, out: Floats) -> None:
        smooth = self.smooth
        if at is not None:
            (variances,) = evaluate(smooth._fit, *self._points(at), VARIANCE)
        self._put(smooth.stderr if at is None else smooth._stderr(variances), at, out)

    def put_robustness(self, out: Floats) -> None:
        self._put(self.smooth.robustness_weights, None, out)

    @property
    def residual_sd(self) -> Floats:
        return np.array([self.smooth.residual_sd])

    @property
    def df(self) -> Floats:
        return np.array([self.smooth.df])

    def _points(self, at: GroupedPoints) -> tuple[Floats, tuple[int, ...]]:
        columns = [column[at.own(self._place)] for column in at.columns]
        return self.smooth._problem.clock.points(columns), columns[0].shape

    def _put(self, values: Floats, at: GroupedPoints | None, out: Floats) -> None:
        flat, kept = (at or self._rows.x).flat(self._place), self._rows.kept
        out[flat][slice(None) if at or kept is None else kept[flat]] = values
