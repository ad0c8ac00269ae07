"""The kernels that fit windows of rows with several predictors."""

from collections.abc import Callable
from functools import cache

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    bits,
    convert,
    lane_numbers,
    load,
    lowest,
    select,
    splat,
    sqrt,
    store,
    trailing_zeros,
)
from nearfit.smoothing.elimination import ON_THE_EDGE, Window, fit_window
from nearfit.smoothing.layout import (
    EMPTY,
    ESTIMATE,
    INFLUENCE,
    RATIO,
    VALUE,
    VARIANCE,
    WEIGHT,
    Model,
    X,
)
from nearfit.smoothing.moments import (
    UNDERFLOW,
    Noise,
    Sums,
    Vectors,
    add_row,
    matrix_of,
    no_sums,
    solve,
    tricube,
)
from nearfit.smoothing.neighbourhoods import Search, find_window
from nearfit.smoothing.unrolling import align_stack, packed_totals, unpacked, unrolled

MAX_QUICK_PREDICTORS = 4


@unrolled
def _add_rows(
    sums: Sums, u: Vectors, predictors: int, square: Lanes, weight: Lanes, y: Lanes, ratio: Lanes
) -> Sums:
    """Add a row in each lane to one window. Its one size is Σ K·w·y²."""
    inside = square < 1
    kernel = inside.select(tricube(square.sqrt(), square), 0)
    weight *= kernel
    point = tuple(inside.select(each, 0) for each in u[:predictors])
    sizes = (sums.sizes[0].plus(weight * y, y),)
    return add_row(sums, point, weight, y, kernel * ratio, sizes)


@unrolled
def _enter_window(batch: Sums, sums: Sums, lane: Lanes) -> Sums:
    """`batch` with the totals of `sums` where `lane` is zero."""
    totals = unpacked(packed_totals(sums.flat()))
    return batch.refill(map(lane.equals(0).select, totals, batch.flat()))


@unrolled
def _solve_batch(batch: Sums, predictors: int, wear: Lanes, term: Lanes) -> Vectors:
    """See `solve`. Each sum is within wear·ε of the sum of its terms' magnitudes."""
    size = len(batch.values)

    def norms(sums: Vectors) -> list[Lanes]:
        diagonal = [line[i] for i, line in enumerate(matrix_of(sums, size, predictors))]
        return [each.equals(0).select(0, (each * wear + UNDERFLOW).sqrt()) for each in diagonal]

    y_squares, terms = batch.sizes[0], norms(batch.weights)
    ratios = [each + UNDERFLOW**0.5 for each in norms(batch.ratios)]
    y_range = (y_squares / batch.weights[0]).sqrt()
    values = [term * (y_squares * wear).sqrt() for term in terms]
    return solve(batch, Noise(terms, values, ratios, y_range), predictors, term)


@inline
def _nearest_y(search: Search) -> float:
    """The y of the nearest row that has weight."""
    least, y = splat(np.inf), splat(0.0)
    for i in range(search.kept[0]):
        squares, row = load(search.squares, i * LANES), search.blocks[0, i]
        if bits(squares < least):
            is_nearer = (squares < least) & (load(search.rows, (WEIGHT, row)) > 0.0)
            least = select(is_nearer, squares, least)
            y = select(is_nearer, load(search.rows, (VALUE, row)), y)
    return y[trailing_zeros(bits(least == lowest(least)))]  # type: ignore[no-any-return]


@cache
def scan_kernel(predictors: int, degree: int, with_variance: bool) -> Callable[..., None]:
    """The quick fit, compiled for one shape of polynomial."""
    # Four coordinates are always named; those beyond the predictors repeat one, and are unused.
    a, b, c, d = (min(axis, predictors - 1) for axis in range(MAX_QUICK_PREDICTORS))

    @kernel
    def scan(search: Search, stretch: float, term: int, out: Floats, offset: int) -> None:
        """Fit the search's targets into `out` from `offset` on, leaving NaN where in doubt."""
        align_stack()
        rows, zeros = search.rows, no_sums(0.0, predictors, degree, 0, with_variance, 1)
        # Rounding errors mostly cancel, but those of repeated rows pile up.
        wear, square = 4 + sqrt(search.neighbours / LANES) + search.neighbours / 256, 0.0
        for first in range(0, len(search.targets), LANES):
            batch, centres, units = zeros, splat(0.0), splat(0.0)
            for target in range(first, min(first + LANES, len(search.targets))):
                square = find_window(search, target, square)
                limit, centre, z = (
                    square * stretch * stretch,
                    _nearest_y(search),
                    search.targets[target],
                )
                per_square, per = 1 / limit, 1 / sqrt(limit)
                ua, ub = search.scales[a] * per, search.scales[b] * per
                uc, ud = search.scales[c] * per, search.scales[d] * per
                sums = zeros
                for i in range(search.kept[0]):
                    squares, row = load(search.squares, i * LANES), search.blocks[0, i]
                    if bits(squares < limit):
                        u = (
                            (load(rows, (X + a, row)) - z[a]) * ua,
                            (load(rows, (X + b, row)) - z[b]) * ub,
                            (load(rows, (X + c, row)) - z[c]) * uc,
                            (load(rows, (X + d, row)) - z[d]) * ud,
                        )
                        weight = select(squares < limit, load(rows, (WEIGHT, row)), 0.0)
                        y, ratio = load(rows, (VALUE, row)) - centre, load(rows, (RATIO, row))
                        sums = _add_rows(
                            sums, u, predictors, squares * per_square, weight, y, ratio
                        )
                lane = lane_numbers() - (target - first)
                batch = _enter_window(batch, sums, convert(lane, np.float64))
                centres, units = select(lane == 0, centre, centres), select(lane == 0, per, units)
            estimate, influence, variance, _ = _solve_batch(batch, predictors, wear, float(term))
            estimate = estimate * units * search.scales[term - 1] if term else estimate + centres
            store(out, (ESTIMATE, offset + first), estimate)
            store(out, (INFLUENCE, offset + first), influence)
            store(out, (VARIANCE, offset + first), variance)

    return scan


@kernel
def _gather(search: Search, limit: float, window: Window, sources: Floats) -> tuple[int, bool]:
    """Copy the window's rows that have weight; return how many, and whether it is hollow.

    A hollow window has no row strictly inside, and takes those on its edge.
    """
    size, is_hollow, count = search.kept[0] * LANES, True, 0
    for place in range(0, size, LANES):
        is_hollow &= bits(load(search.squares, place) < limit) == 0
    radius = sqrt(limit)
    for place in range(size):
        square, row = search.squares[place], search.blocks[0, place // LANES] + place % LANES
        if (square <= limit if is_hollow else square < limit) and search.rows[WEIGHT, row] > 0:
            for field in range(len(window.rows)):
                window.rows[field, count] = search.rows[field, row]
            margin = (limit - square) / (radius * (radius + sqrt(square)))
            window.margins[count], sources[count] = 1.0 if is_hollow else margin, row
            window.solid[count] = margin > ON_THE_EDGE
            count += 1
    return count, is_hollow


@kernel
def scan_carefully(
    search: Search, model: Model, axis: int, window: Window, out: Floats, shares: Floats
) -> None:
    """Fit the search's targets. `shares` may have a line for each, to be filled."""
    square, sources = 0.0, search.spare
    for target in range(len(search.targets)):
        square = find_window(search, target, square)
        count, is_hollow = _gather(search, square * model.stretch * model.stretch, window, sources)
        if count == 0:
            out[target, INFLUENCE] = EMPTY
            continue
        degree = 0 if is_hollow else model.degree
        fit_window(window, count, search.targets[target], degree, axis, out[target])
        if len(shares):
            for row in range(count):
                shares[target, int(sources[row])] = window.shares[row]
