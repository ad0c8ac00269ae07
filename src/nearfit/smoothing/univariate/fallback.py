"""The fallback for one predictor: each window is found exactly, and fitted by elimination."""

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, Lanes, as_index, load, maximum, minimum, select, splat, store
from nearfit.smoothing.local.elimination import ON_THE_EDGE, Workspace, fit_window
from nearfit.smoothing.local.layout import EMPTY, ESTIMATE, INFLUENCE, NO_SLOPE, VALUE, X
from nearfit.smoothing.univariate.quadrature import WindowRange, collect


@inline
def _distance(x: Lanes, z: Lanes) -> dd.Pair:
    """|x − z| exactly, so that rows at the very edge of a window get their true weight."""
    return dd.two_sum(maximum(x, z), -minimum(x, z))


@inline
def _is_less(a: dd.Pair, b: dd.Pair) -> bool:
    return bool(a[0] < b[0] or (a[0] == b[0] and a[1] < b[1]))


@inline
def _farthest(x: Floats, neighbours: int, z: float) -> float:
    """The farthest of z's neighbours in sorted `x`."""
    left, last = 0, len(x) - neighbours
    while left < last:
        middle = (left + last) // 2
        if _is_less(dd.two_sum(x[middle + neighbours], -z), dd.two_sum(z, -x[middle])):
            left = middle + 1
        else:
            last = middle
    below, above = float(x[left]), float(x[left + neighbours - 1])
    return above if _is_less(_distance(below, z), _distance(above, z)) else below


@inline
def _count_before(x: Floats, z: float, offset: dd.Pair, inclusive: bool) -> int:
    """How many of sorted `x` lie below z + offset, or at it if `inclusive`."""
    count, last = 0, len(x)
    while count < last:
        middle = (count + last) // 2
        place = dd.two_sum(x[middle], -z)
        if not _is_less(offset, place) if inclusive else _is_less(place, offset):
            count = middle + 1
        else:
            last = middle
    return count


@inline
def _measure(
    workspace: Workspace, count: int, z: float, edge: float, radius: dd.Pair, is_zero_width: bool
) -> None:
    """Fill in the margins of the window's rows, and which are clear of its edge."""
    for row in range(0, count, LANES):
        x = load(workspace.rows, (X, row))
        distance = _distance(x, splat(z))
        margin = ((radius[0] - distance[0]) + (radius[1] - distance[1])) / radius[0]
        store(workspace.margins, row, splat(1.0) if is_zero_width else maximum(margin, 5e-324))
        # Rounding can only break a tie between rows on opposite sides.
        is_beside_edge = x < z if edge < z else x > z
        store(workspace.is_clear, row, select(is_beside_edge | (margin > ON_THE_EDGE), 1.0, 0.0))


@kernel
def fit_each(
    x: Floats,
    rows: Floats,
    blocks: Floats,
    neighbours: int,
    widening: float,
    targets: Floats,
    workspace: Workspace,
    out: Floats,
    hat: Floats,
) -> None:
    """Fit each target, with radii measured among `x` and sums over the merged `rows`.

    `hat` has a column for each of those. Without `blocks` it may have a row for each target too.
    """
    places = rows[X, : hat.shape[1]]
    for target in range(len(targets)):
        z = targets[target]
        edge, nearest = _farthest(x, neighbours, z), _distance(_farthest(x, as_index(1), z), z)
        radius = dd.scale(_distance(edge, z), widening)
        is_zero_width = not _is_less(nearest, radius)  # then the nearest rows are averaged
        start = _count_before(places, z, (-radius[0], -radius[1]), not is_zero_width)
        stop = _count_before(places, z, radius, is_zero_width)
        if start >= stop:
            out[target, INFLUENCE] = EMPTY
            continue
        middle = _count_before(places, z, (0.0, 0.0), is_zero_width)
        extent = WindowRange(
            start, middle, stop, z - radius[0] - radius[1], z + radius[0] + radius[1]
        )
        # Nodes would lose digits to an offset in y; the rows themselves are exact as they are.
        centre = rows[VALUE, min(middle, stop - 1)] if len(blocks) else 0.0
        count = collect(rows, blocks, extent, centre, workspace.rows)
        _measure(workspace, count, z, edge, radius, is_zero_width)
        fit_window(workspace, count, targets[target : target + 1], is_zero_width, out[target])
        out[target, ESTIMATE] += centre if workspace.axis == NO_SLOPE else 0.0
        if len(hat):
            for row in range(count):
                hat[target, start + row] = workspace.hat[row]
