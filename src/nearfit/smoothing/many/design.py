"""Many groups along one predictor, laid out so that one call of a kernel fits them all."""

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES
from nearfit.core.stats.runs import Runs
from nearfit.smoothing.local.hat import expand_recipes
from nearfit.smoothing.local.layout import (
    ESTIMATE,
    RADIUS,
    RECIPE,
    WEIGHT,
    LocalJob,
    LocalModel,
    X,
    put_results,
)
from nearfit.smoothing.local.targets import sorted_targets
from nearfit.smoothing.many.delta2 import HatBand
from nearfit.smoothing.univariate.design import merge_rows, sweep_layout
from nearfit.smoothing.univariate.edges import fill_edges
from nearfit.smoothing.univariate.fallback import Windows, eliminate, find_windows
from nearfit.smoothing.univariate.seams import NO_SEAMS
from nearfit.smoothing.univariate.sweep import sweep_kernel
from nearfit.smoothing.univariate.windows import PADDING


def keyed(groups: Array, x: Floats) -> Array:
    """Points as complex numbers, which NumPy orders by their group and then by x."""
    keys = np.empty(x.shape, complex)
    keys.real, keys.imag = groups, x
    return keys


class GroupDesign:
    """The `DesignPoints` of groups whose rows are sorted `runs` of x. Targets are `keyed`.

    Each group has its own number of `neighbours`, in place of the model's.
    """

    def __init__(self, x: Floats, runs: Runs, neighbours: Ints) -> None:
        self._x, self._runs, self._neighbours = x, runs, neighbours
        self._keys = keyed(runs.repeat(np.arange(len(runs))), x)
        self.targets = sorted_targets(self._keys, np.arange(len(x)))
        # Where each group's merged rows begin. Each is followed by its own padding.
        self._firsts = runs.starts + PADDING * np.arange(len(runs) + 1)

    def subset(self, kept: Array) -> "GroupDesign":
        runs = Runs.of_sizes(self._runs.count(kept))
        return GroupDesign(self._x[kept], runs, np.minimum(self._neighbours, runs.sizes))

    def pack(self, y: Floats, weights: Floats, ratios: Floats) -> tuple[Floats, Ints]:
        """The fields of the merged rows, and where each group's stop."""
        fields, stops = np.empty((X + 1, self._firsts[-1])), np.empty(len(self._runs), np.int64)
        _merge_each(self._x, y, weights, ratios, self._runs.starts, self._firsts, fields, stops)
        return fields, stops

    def fit_fast(
        self, rows: tuple[Floats, Ints], job: LocalJob, targets: Array, is_careful: bool = False
    ) -> Floats:
        (fields, stops), model = rows, job.model
        z, starts = self._split(targets)
        present = np.flatnonzero(np.diff(starts))
        table = np.column_stack([starts[present + 1], self._firsts[present], stops[present]])
        out = np.empty((job.result_count(1), len(z)))
        run = sweep_kernel(model.degree, model.kernel, job.with_variance)
        edges, settings = self._edges(model, z, starts), (job.term, job.last, is_careful)
        run(fields, sweep_layout(model, 0), NO_SEAMS, z, edges, settings, (0, 0, 0), table, out)
        return out

    def fit_fallback(self, rows: tuple[Floats, Ints], job: LocalJob, targets: Array) -> Floats:
        out = self.fit_fast(rows, job, targets, is_careful=True)
        if len(failed := np.isnan(out[ESTIMATE]).nonzero()[0]):
            windows, _ = self._windows(rows[0], job.model, targets[failed])
            put_results(out, failed, eliminate(rows[0], job, windows))
        return out

    def hat_band(
        self, rows: tuple[Floats, Ints], model: LocalModel, chosen: slice | Ints
    ) -> HatBand:
        """The rows of L at the `chosen` rows, which are all that have weight."""
        (fields, _), targets, job = rows, self._keys[chosen], LocalJob(model, 0, RECIPE, 1)
        windows, places = self._windows(fields, model, targets)
        width = int((windows.stops - windows.starts).max())
        recipes, (z, starts) = self.fit_fast(rows, job, targets, True), self._split(targets)
        padded, edges = np.pad(fields, ((0, 0), (0, width))), self._edges(model, z, starts)
        hat = expand_recipes(
            padded, width, np.ones(1), model, z[:, None], edges, recipes, windows.starts
        )
        if len(failed := np.isnan(recipes[ESTIMATE]).nonzero()[0]):
            exact = np.zeros((len(failed), width))
            eliminate(fields, job, Windows._make(each[failed] for each in windows), exact)
            hat[failed] = exact
        merged = places.searchsorted(targets)
        return HatBand(hat, windows.starts, windows.stops, merged, fields[WEIGHT, merged])

    def _windows(self, fields: Floats, model: LocalModel, targets: Array) -> tuple[Windows, Array]:
        """The targets' windows for the fallback, and the merged rows as keys."""

        def edges_of(model: LocalModel) -> Array:
            edges = self._edges(model, *self._split(targets))
            return keyed(targets.real, edges[:, : len(targets)])

        places = keyed(Runs(self._firsts).repeat(np.arange(len(self._runs))), fields[X])
        found = find_windows(self._keys, places, model, targets, edges_of)
        plain = {name: getattr(found, name).imag.copy() for name in ("targets", "lows", "highs")}
        return found._replace(**plain), places

    def _split(self, targets: Array) -> tuple[Floats, Ints]:
        """The targets' x, and where those of each group start."""
        firsts = keyed(np.arange(len(self._runs) + 1), np.full(len(self._runs) + 1, -np.inf))
        return targets.imag.copy(), targets.searchsorted(firsts)

    def _edges(self, model: LocalModel, z: Floats, starts: Ints) -> Floats:
        edges = np.empty((RADIUS + 1, len(z) + LANES))
        shape = model.widening, model.radius, model.is_past, model.kernel.is_flat, model.rounding
        _fill_each(self._x, self._runs.starts, self._neighbours, shape, z, starts, edges)
        return edges


@kernel
def _merge_each(
    x: Floats,
    y: Floats,
    weights: Floats,
    ratios: Floats,
    starts: Ints,
    firsts: Ints,
    fields: Floats,
    stops: Ints,
) -> None:
    for group in range(len(stops)):
        own, out = slice(starts[group], starts[group + 1]), fields[:, firsts[group] :]
        size = merge_rows(x[own], y[own], weights[own], ratios[own], out)
        stops[group] = firsts[group] + size
        for unused in range(stops[group], firsts[group + 1]):
            fields[X, unused] = np.inf


@kernel
def _fill_each(
    x: Floats,
    row_starts: Ints,
    neighbours: Ints,
    shape: tuple[float, float, bool, bool, float],
    targets: Floats,
    starts: Ints,
    edges: Floats,
) -> None:
    widening, radius, is_past, is_flat, rounding = shape
    for group in range(len(neighbours)):
        if starts[group] < starts[group + 1]:
            rows = x[row_starts[group] : row_starts[group + 1]]
            width = neighbours[group], widening, radius
            own, out = targets[starts[group] : starts[group + 1]], edges[:, starts[group] :]
            fill_edges(rows, width, is_past, is_flat, rounding, own, out)
