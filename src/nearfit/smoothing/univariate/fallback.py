"""The fallback for one predictor: each window is weighed exactly, and fitted by elimination."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, Lanes, load, maximum, minimum, select, splat, store
from nearfit.core.threads import run_chunks
from nearfit.smoothing.local.elimination import ON_THE_EDGE, Workspace, fit_window, make_workspace
from nearfit.smoothing.local.kernels import KERNELS
from nearfit.smoothing.local.layout import (
    EMPTY,
    ESTIMATE,
    HIGH,
    INFLUENCE,
    LOW,
    VALUE,
    VARIANCE,
    LocalJob,
    LocalModel,
    X,
)
from nearfit.smoothing.univariate.edges import find_edges
from nearfit.smoothing.univariate.quadrature import WindowRange, collect, make_nodes

_CHUNK = 2048  # targets, with quadrature nodes
_CHUNK_PAIRS = 1 << 18  # pairs of a target and a row in a chunk, without them
_QUADRATURE_FROM = 512  # rows in a window
_QUADRATURE_COST = 6  # making the nodes takes as long as fitting this many times the rows
_NO_HAT = np.empty((0, 0))


class Windows(NamedTuple):
    """For each target, the run of merged rows that it fits."""

    targets: Floats
    starts: Ints
    middles: Ints
    stops: Ints
    lows: Floats  # the x of the first neighbour, even if that is on the edge
    highs: Floats
    is_zero_width: Array  # no row is strictly inside, so those on the edge are averaged


def eliminate(rows: Floats, job: LocalJob, windows: Windows, hat: Floats = _NO_HAT) -> Floats:
    """The results for windows among the merged `rows`.

    Any `hat` gets a row for each window, with the coefficients of its rows from the first on.
    """
    model, targets = job.model, windows.targets
    sizes = windows.stops - windows.starts
    widest, is_wide = max(int(sizes.max()), 1), sizes > _QUADRATURE_FROM
    blocks, chunk = np.empty((0, X + 1, 0)), max(_QUADRATURE_COST, _CHUNK_PAIRS // widest)
    if is_wide.any() and not len(hat):
        starts, stops = windows.starts[is_wide], windows.stops[is_wide]
        covered = np.minimum(stops - starts, np.diff(stops, prepend=0)).sum()
        # The method for a window of the past must not depend on how many later ones need it.
        if model.is_past or sizes[is_wide].sum() > _QUADRATURE_COST * covered:
            blocks, chunk = make_nodes(rows, starts, stops, job), _CHUNK
    out = np.empty((len(targets), VARIANCE + 1))

    def work(start: int, stop: int) -> None:
        workspace, part = make_workspace(widest, 1, job), slice(start, stop)
        some, width = Windows._make(each[part] for each in windows), (model.widening, model.radius)
        fit_each(rows, blocks, some, width, workspace, out[part], hat[part])

    run_chunks(work, len(targets), chunk, job.threads)
    return out.T


def windows_among(x: Floats, places: Floats, model: LocalModel, targets: Floats) -> Windows:
    """Windows that are measured among `x`, as runs of the merged rows at `places`."""
    edges_of = partial(find_edges, x, targets=targets)
    return find_windows(x, places, model, targets, edges_of)


def find_windows(
    x: Array,
    places: Array,
    model: LocalModel,
    targets: Array,
    edges_of: Callable[[LocalModel], Array],
) -> Windows:
    """`windows_among` for points of any ordered type. `edges_of` gives edges in that type."""
    inside = closed = edges_of(model)[:, : len(targets)]
    is_zero_width = np.zeros(len(targets), bool)
    if not (model.kernel.is_flat or model.radius):
        flat = model._replace(kernel=KERNELS["uniform"], rounding=0.0)
        closed = edges_of(flat)[:, : len(targets)]
        is_zero_width = x.searchsorted(inside[LOW]) >= x.searchsorted(inside[HIGH], "right")
        inside = np.where(is_zero_width, closed, inside)
    starts, stops = places.searchsorted(inside[LOW]), places.searchsorted(inside[HIGH], "right")
    middles = places.searchsorted(targets).clip(starts, stops)
    return Windows(targets, starts, middles, stops, closed[LOW], closed[HIGH], is_zero_width)


@inline
def _distance(x: Lanes, z: Lanes) -> dd.Pair:
    """|x − z| exactly, so that rows at the very edge of a window get their true weight."""
    return dd.two_sum(maximum(x, z), -minimum(x, z))


@inline
def _farther(low: float, z: float, high: float) -> float:
    a, b = _distance(low, z), _distance(high, z)
    return high if a[0] < b[0] or (a[0] == b[0] and a[1] < b[1]) else low


@inline
def _measure(
    workspace: Workspace, count: int, z: float, side: float, radius: dd.Pair, is_flat: bool
) -> None:
    """Fill in the margins of the window's rows, and which are clear of its edge.

    `side` has the sign of the offset of the row that sets the radius, and is 0 if none does.
    """
    for row in range(0, count, LANES):
        x = load(workspace.rows, (X, row))
        distance = _distance(x, splat(z))
        margin = ((radius[0] - distance[0]) + (radius[1] - distance[1])) / radius[0]
        margin = splat(1.0) if is_flat else maximum(margin, 5e-324)
        store(workspace.margins, row, margin)
        # Rounding can only break a tie between rows on opposite sides.
        is_clear = ((x - z) * np.sign(side) > 0.0) | (margin > ON_THE_EDGE)
        store(workspace.is_clear, row, select(is_clear, 1.0, 0.0))


@kernel
def fit_each(
    rows: Floats,
    blocks: Floats,
    windows: Windows,
    width: tuple[float, float],
    workspace: Workspace,
    out: Floats,
    hat: Floats,
) -> None:
    """Fit each window. Without `blocks`, `hat` may have a row for each."""
    widening, fixed = width
    for target in range(len(out)):
        z, is_zero_width = windows.targets[target], windows.is_zero_width[target]
        start, middle, stop = windows.starts[target], windows.middles[target], windows.stops[target]
        if start >= stop:
            out[target, INFLUENCE] = EMPTY
            continue
        edge = z if fixed else _farther(windows.lows[target], z, windows.highs[target])
        radius = (fixed, 0.0) if fixed else dd.scale(_distance(edge, z), widening)
        is_flat = workspace.is_flat or is_zero_width or radius[0] == 0
        reach = np.inf if is_flat else radius[0]
        extent = WindowRange(start, middle, stop, z - reach - radius[1], z + reach + radius[1])
        nodes = blocks[: len(blocks) if stop - start > _QUADRATURE_FROM else 0]
        # Nodes would lose digits to an offset in y; the rows themselves are exact as they are.
        centre = rows[VALUE, min(middle, stop - 1)] if len(nodes) else 0.0
        count = collect(rows, nodes, extent, centre, workspace.rows)
        _measure(workspace, count, z, edge - z, radius, is_flat)
        point = windows.targets[target : target + 1]
        fit_window(workspace, count, point, is_zero_width, out[target])
        out[target, ESTIMATE] += 0.0 if workspace.term else centre
        if len(hat):
            for row in range(count):
                hat[target, row] = workspace.hat[row]
