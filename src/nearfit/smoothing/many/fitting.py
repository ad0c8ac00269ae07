"""Sharing out groups among the ways to smooth them, and collecting the results."""

from collections.abc import Callable, Iterator

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.errors import InputError
from nearfit.core.lazy import lazy
from nearfit.core.tables.by_group import Failure
from nearfit.core.threads import run_chunks, thread_count
from nearfit.smoothing.loess import smooth_of
from nearfit.smoothing.many.batch import GroupBatch
from nearfit.smoothing.many.panel import Panel
from nearfit.smoothing.many.rows import GroupedPoints, GroupedRows
from nearfit.smoothing.many.single import OneSmooth, SomeSmooths, Unsuited
from nearfit.smoothing.result import Smooth
from nearfit.smoothing.shared.even import LEAST_ROWS, shares_coefficients
from nearfit.smoothing.spec import SmoothSpec
from nearfit.smoothing.ticks import refuse_merged_integers

_LARGEST_IN_BATCH = 1 << 14  # rows of a group; a larger one has threads of its own
_BATCH_ROWS = 1 << 15  # as if all its groups were the longest
_LEAST_SERIES = 8


class GroupedFit:
    """The smooths of all groups. Results are flat, and NaN for a group that is among `failures`.

    A group is part of a panel if it can be, or else of a batch, or else is smoothed on its own.
    """

    def __init__(self, rows: GroupedRows, spec: SmoothSpec) -> None:
        self.rows, self.spec, self.threads = rows, spec, thread_count(spec.threads)
        spec.check_predictors(len(rows.x.columns), rows.predictors.origins[0] is not None)
        refuse_merged_integers(rows.exact_x, spec.is_past)
        self.failures: dict[int, Failure] = {}
        self._least_rows = 1 if spec.is_past else 2  # that `loess` accepts
        self._singles: dict[int, OneSmooth] = {}
        self._fallbacks: dict[SomeSmooths, list[SomeSmooths]] = {}
        others, self._parts = np.ones(len(rows.labels), bool), self._panels()
        for some in self._parts:
            others[some.places] = False
        self._parts += self._batches(np.flatnonzero(others))

    def smooth(self, place: int) -> Smooth:
        """The smooth of one group."""
        if single := self._singles.get(place):
            return single.smooth
        return smooth_of(self.rows.samples(place), self.spec)

    def estimates(self, at: GroupedPoints | None, order: int = 0) -> Floats:
        """The values or derivatives. Slopes in several predictors have a column for each."""
        predictors = len(self.rows.x.columns)
        out = self._blank_results(at, *[predictors] * (order > 0 and predictors > 1))
        self._visit(self._parts, lambda some: some.put_estimates(at, order, out))
        return out

    def stderr(self, at: GroupedPoints | None) -> Floats:
        out = self._blank_results(at)
        self._visit(self._parts, lambda some: some.put_stderr(at, out))
        return out

    def robustness(self) -> Floats:
        out = self._blank_results(None)
        self._visit(self._parts, lambda some: some.put_robustness(out))
        return out

    @lazy
    def residual_sd(self) -> Floats:
        out = np.full(len(self.rows.labels), np.nan)
        self._visit(self._parts, lambda some: out.put(some.places, some.residual_sd))
        return out

    @lazy
    def df(self) -> Floats:
        out = np.full(len(self.rows.labels), np.nan)
        self._visit(self._parts, lambda some: out.put(some.places, some.df))
        return out

    def _blank_results(self, at: GroupedPoints | None, *last_axes: int) -> Floats:
        out = np.empty(((at or self.rows.x).starts[-1], *last_axes))
        if at or self.failures or self.rows.kept is not None:
            out.fill(np.nan)
        return out

    def _visit(self, parts: list[SomeSmooths], work: Callable[[SomeSmooths], None]) -> None:
        """Call `work` on each part. One that raises `Unsuited` is split into simpler parts."""

        def attempt(some: SomeSmooths) -> None:
            try:
                return work(some)
            except Unsuited:
                if some not in self._fallbacks:
                    split = self._batches if isinstance(some, Panel) else self._each_alone
                    self._fallbacks[some] = split(some.places)
            self._visit(self._fallbacks[some], work)

        if batches := [some for some in parts if isinstance(some, GroupBatch)]:
            run_chunks(lambda i, _: attempt(batches[i]), len(batches), 1, self.threads)
        for some in parts:
            if not isinstance(some, GroupBatch):
                attempt(some)

    @property
    def _shares_work(self) -> bool:
        """Whether groups can be smoothed together at all."""
        rows = self.rows
        return len(rows.x.columns) == 1 and len(rows.labels) > 1 and not self.spec.chooses_span

    def _panels(self) -> list[SomeSmooths]:
        """The series without gaps, if sharing coefficients makes them faster.

        Smooths of the past never share. A later gap would take a series out of the panel, and so
        change the rounding of its earlier values.
        """
        rows, spec = self.rows, self.spec
        if not self._shares_work or spec.robust or spec.is_past:
            return []
        places = rows.complete_series()
        if not len(places) or (len(places) < _LEAST_SERIES and rows.counts[places[0]] < LEAST_ROWS):
            return []
        try:
            fit = self.smooth(places[0])._fit
            return [Panel(rows, places, fit)]
        except InputError:  # each group will raise it again, and so join `failures`
            return []
        except Unsuited:
            return self._each_alone(places) if shares_coefficients(fit.smoother) else []

    def _batches(self, places: Ints) -> list[SomeSmooths]:
        """Batches of the groups that suit them, and the others alone."""
        counts = self.rows.counts[places]
        are_small = (counts >= self._least_rows) & (counts <= _LARGEST_IN_BATCH) & self._shares_work
        cuts, alone = list(_cut(places[are_small], counts[are_small])), [places[~are_small]]

        def make(cut: int, _: int) -> list[SomeSmooths]:
            some = cuts[cut]
            while len(some):
                try:
                    return [GroupBatch(self.rows, some, self.spec)]
                except Unsuited as unsuited:
                    alone.append(unsuited.places)
                    some = np.setdiff1d(some, unsuited.places)
            return []

        made = run_chunks(make, len(cuts), 1, self.threads) if cuts else []
        return [each for some in made for each in some] + self._each_alone(np.concatenate(alone))

    def _each_alone(self, places: Ints) -> list[SomeSmooths]:
        too_small: dict[int, Failure] = {}  # by the number of rows, which is the whole reason
        for place, count in zip(places.tolist(), self.rows.counts[places].tolist(), strict=True):
            if count in too_small:
                self.failures[place] = too_small[count]
                continue
            try:
                self._singles[place] = OneSmooth(self.rows, place, self.smooth(place))
            except InputError as error:
                self.failures[place] = Failure.of(error)
                if count < self._least_rows:
                    too_small[count] = self.failures[place]
        return [self._singles[place] for place in places.tolist() if place not in self.failures]


def _cut(places: Ints, counts: Ints) -> Iterator[Ints]:
    """Cut groups into batches. Sorting pads a batch's groups, so they go in order of size."""
    order, start = counts.argsort(kind="stable"), 0
    places, counts = places[order], counts[order]
    while start < len(places):
        ahead = counts[start : start + _BATCH_ROWS // counts[start]]
        stop = start + int(np.count_nonzero(ahead * np.arange(len(ahead)) < _BATCH_ROWS))
        yield np.sort(places[start:stop])
        start = stop
