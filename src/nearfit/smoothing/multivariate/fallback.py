"""The fallback for several predictors: each window is found exactly, and fitted by elimination.

Seen from far away, or beside a far outlier, rows at different distances round to the same one. So
near a window's edge, rows are compared with each other, which loses nothing to the distance.
"""

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, sqrt
from nearfit.smoothing.local.elimination import ON_THE_EDGE, Workspace, fit_window
from nearfit.smoothing.local.layout import EMPTY, INFLUENCE, ROUNDING_MARGIN, WEIGHT, X
from nearfit.smoothing.multivariate.windows import WindowSearch, find_window

_NEAR_EDGE = 2.0**-10  # as a share of the squared radius
_TIED = 2.0**-50  # what the rounding of the scales leaves of a tie


@inline
def _row_at(search: WindowSearch, place: int) -> int:
    return int(search.blocks[0, place // LANES] + place % LANES)


@inline
def _nearer_by(search: WindowSearch, z: Floats, row: int, other: int) -> tuple[float, bool]:
    """The squared distance from z to the row `other`, less that to `row`.

    Also returns whether that is too large to come from the rounding of x.
    """
    gain = terms = size = 0.0
    for predictor in range(len(z)):
        a, b = search.rows[X + predictor, row], search.rows[X + predictor, other]
        from_a, from_b = dd.two_sum(a, -z[predictor]), dd.two_sum(b, -z[predictor])
        scale = search.scales[predictor]
        step = (b - a) * scale
        term = step * (dd.add(from_a, from_b)[0] * scale)
        gain, terms = gain + term, terms + abs(term)
        size += abs(step) * ((abs(from_a[0]) + abs(from_b[0])) * scale)
    return gain if abs(gain) > _TIED * terms else 0.0, gain > ON_THE_EDGE * size


@inline
def _find_edge(search: WindowSearch, z: Floats, square: float) -> int:
    """The farthest neighbour, by quickselect among the rows whose distances round alike."""
    rows, rank, low, high = search.spare, search.neighbours - 1, 0, 0
    for place in range(search.kept[0] * LANES):
        if search.squares[place] < square * (1 - ROUNDING_MARGIN):
            rank -= 1
        elif search.squares[place] <= square * (1 + ROUNDING_MARGIN):
            rows[high], high = _row_at(search, place), high + 1
    while True:
        pivot = int(rows[low + (rank * 7919 + high * 104729) % (high - low)])
        nearer, i, farther = low, low, high
        while i < farther:
            gain = _nearer_by(search, z, int(rows[i]), pivot)[0]
            if gain < 0:
                farther -= 1
                rows[i], rows[farther] = rows[farther], rows[i]
                continue
            if gain > 0:
                rows[i], rows[nearer] = rows[nearer], rows[i]
                nearer += 1
            i += 1
        if nearer <= rank < farther:
            return pivot
        low, high = (low, nearer) if rank < nearer else (farther, high)


@inline
def _gather(
    search: WindowSearch, z: Floats, square: float, widening: float, workspace: Workspace
) -> tuple[int, bool]:
    """Copy the window's rows that have weight; return how many, and whether it has zero width.

    Such a window has no row strictly inside, and takes those on its edge. The rows' numbers are
    left in `search.spare`.
    """
    limit, beyond = square * widening * widening, square * (widening - 1) * (widening + 1)
    # Unless a row sets the radius and the kernel falls to 0 there, rounding decides what is a tie.
    has_edge_row = not (search.square or workspace.is_flat)
    edge, radius = _find_edge(search, z, square) if has_edge_row else 0, sqrt(limit)
    count, is_zero_width = 0, has_edge_row or limit == 0
    for place in range(search.kept[0] * LANES):
        room, is_clear, row = limit - search.squares[place], True, _row_at(search, place)
        if workspace.is_flat:
            room = limit if room >= -ROUNDING_MARGIN * limit else -1.0
        elif not has_edge_row:
            is_clear = room > ON_THE_EDGE * limit
            room = room if room > ROUNDING_MARGIN * limit else -1.0
        elif abs(room) <= _NEAR_EDGE * limit:
            room, is_clear = _nearer_by(search, z, row, edge)
            room, is_clear = room + beyond, is_clear or beyond > ON_THE_EDGE * limit
        if room > 0 and is_zero_width:
            count, is_zero_width = 0, False
        if (room > 0 or (room == 0 and is_zero_width)) and search.rows[WEIGHT, row] > 0:
            for field in range(len(workspace.rows)):
                workspace.rows[field, count] = search.rows[field, row]
            margin = room / (radius * (radius + sqrt(search.squares[place])))
            is_flat = is_zero_width or workspace.is_flat
            workspace.margins[count] = 1.0 if is_flat else max(margin, 5e-324)
            workspace.is_clear[count], search.spare[count] = is_clear, row
            count += 1
    return count, is_zero_width


@kernel
def fit_each(
    search: WindowSearch, widening: float, workspace: Workspace, out: Floats, hat: Floats
) -> None:
    """Fit the search's targets. `hat` may have a row for each, to be filled."""
    square = 0.0
    for target in range(len(search.targets)):
        square, z = find_window(search, target, square), search.targets[target]
        count, is_zero_width = _gather(search, z, square, widening, workspace)
        if count == 0:
            out[target, INFLUENCE] = EMPTY
            continue
        fit_window(workspace, count, z, is_zero_width, out[target])
        if len(hat):
            for row in range(count):
                hat[target, int(search.spare[row])] = workspace.hat[row]
