"""Sharing out groups among the ways to smooth them, and collecting the results."""

from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.errors import InputError
from nearfit.core.lazy import lazy
from nearfit.core.threads import thread_count
from nearfit.smoothing.loess import smooth_of
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.many.single import OneSmooth, SomeSmooths
from nearfit.smoothing.result import Smooth
from nearfit.smoothing.spec import SmoothSpec


class GroupedFit:
    """The smooths of all groups. Results are flat, and NaN for a group that is among `failures`."""

    def __init__(self, rows: GroupedRows, spec: SmoothSpec) -> None:
        self.rows, self.spec, self.threads = rows, spec, thread_count(spec.threads)
        spec.check_predictors(len(rows.x.columns), rows.predictors.origins[0] is not None)
        self.failures: dict[int, str] = {}
        self._singles: dict[int, OneSmooth] = {}
        for place in range(len(rows.labels)):
            try:
                self._singles[place] = OneSmooth(rows, place, self.smooth(place))
            except InputError as error:
                self.failures[place] = error.args[0]

    def smooth(self, place: int) -> Smooth:
        """One group's."""
        if single := self._singles.get(place):
            return single.smooth
        return smooth_of(self.rows.samples(place), self.spec)

    def estimates(self, at: GroupedPoints | None, order: int = 0) -> Floats:
        """The values or derivatives. Slopes in several predictors have a column for each."""
        predictors = len(self.rows.x.columns)
        shape = (predictors,) if order and predictors > 1 else ()
        return self._collect(lambda some, out: some.put_estimates(at, order, out), at, shape)

    def stderr(self, at: GroupedPoints | None) -> Floats:
        return self._collect(lambda some, out: some.put_stderr(at, out), at)

    def robustness(self) -> Floats:
        return self._collect(lambda some, out: some.put_robustness(out), None)

    @lazy
    def residual_sd(self) -> Floats:
        values = np.full(len(self.rows.labels), np.nan)
        for some in self._singles.values():
            values[some.places] = some.residual_sd
        return values

    @lazy
    def df(self) -> Floats:
        places = range(len(self.rows.labels))
        return np.array([np.nan if i in self.failures else self.smooth(i).df for i in places])

    def _collect(
        self,
        put: Callable[[SomeSmooths, Floats], None],
        at: GroupedPoints | None,
        shape: tuple[int, ...] = (),
    ) -> Floats:
        out = np.empty(((at or self.rows.x).starts[-1], *shape))
        if at or self.failures or self.rows.kept is not None:
            out.fill(np.nan)
        for some in self._singles.values():
            put(some, out)
        return out
