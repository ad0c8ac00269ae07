"""The fast path for several predictors: each window is summed, and eight are solved at once.

docs/internals/loess.md derives the bounds and their constants.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import combinations_with_replacement
from math import comb
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    align_stack,
    bits,
    convert,
    lane_numbers,
    load,
    lowest,
    minimum,
    select,
    splat,
    sqrt,
    store,
    trailing_zeros,
)
from nearfit.core.simd.tracing import (
    Traced,
    TracedArray,
    VectorTuple,
    packed_totals,
    unpacked,
    unrolled,
)
from nearfit.smoothing.local.kernels import Kernel
from nearfit.smoothing.local.layout import (
    EMPTY,
    ESTIMATE,
    INFLUENCE,
    RATIO,
    RECIPE,
    ROUNDING_MARGIN,
    VALUE,
    VARIANCE,
    WEIGHT,
    X,
)
from nearfit.smoothing.local.normal_equations import (
    EPSILON,
    UNDERFLOW,
    LocalSums,
    RoundingScales,
    add_row,
    diagonal,
    solve,
    zero_sums,
)
from nearfit.smoothing.multivariate.windows import WindowSearch, find_window

_MAX_TERMS = 28  # degree 2 in six predictors; the code for a solve grows as their cube
_RUN = 256  # blocks that are summed before they are added to the window
_LOPSIDED = 0.8  # the squared mean of a coordinate, as a share of its mean square
_DISTANCE_ERROR = 6  # a distance in radii is off by at most this times ε


def can_scan(predictors: int, degree: int) -> bool:
    """Whether a scan for this polynomial compiles in reasonable time."""
    return comb(predictors + max(degree, 1), predictors) <= _MAX_TERMS


def _kernel_error(weighting: Kernel) -> int:
    """The rounding of a distance moves K by at most this times ε·base^(power − 1)."""
    return _DISTANCE_ERROR * weighting.steepness * weighting.power


class _Frame(NamedTuple):
    """How a window's rows are measured: as (x − origin)·factors, and y − centre."""

    origin: VectorTuple
    factors: VectorTuple
    centre: Lanes


@unrolled
def _frame_at(
    targets: TracedArray,
    target: Any,
    scales: TracedArray,
    predictors: int,
    per_radius: Lanes,
    centre: Lanes,
) -> _Frame:
    origin = tuple(targets.at(target, axis) for axis in range(predictors))
    return _Frame(origin, tuple(scales.at(axis) * per_radius for axis in range(predictors)), centre)


@unrolled
def _empty_sums(zero: Lanes, predictors: int, degree: int, with_variance: bool) -> LocalSums:
    """Zeros for a window.

    A row's K is off by at most ε·`_kernel_error`·e. The magnitudes are the sums of e·w·y², of e·w,
    and for each predictor of e·w·u^(2·degree).
    """
    return zero_sums(zero, predictors, degree, with_variance, 2 + predictors)


@unrolled
def _add_rows(
    sums: LocalSums,
    weighting: Kernel,
    degree: int,
    frame: _Frame,
    rows: TracedArray,
    row: Any,
    square: Lanes,
) -> LocalSums:
    """Add a row from `row` on in each lane; `square` is its squared distance in radii.

    A row within rounding of the edge is left out, and all of its K counts as error. Under a
    flat kernel it counts as on the edge, and so is inside.
    """
    weight, y, ratio = (rows.load(field, row) for field in (WEIGHT, VALUE, RATIO))
    pairs, power = enumerate(zip(frame.origin, frame.factors, strict=True)), weighting.power
    u = [(rows.load(X + axis, row) - origin) * factor for axis, (origin, factor) in pairs]
    inside, near = square < 1 - ROUNDING_MARGIN, square < 1 + ROUNDING_MARGIN
    inside = near if weighting.is_flat else inside
    base = inside.select(weighting.base(square.sqrt(), square), 0)
    at_edge = (weighting.steepness * ROUNDING_MARGIN) ** power / (_kernel_error(weighting) or 1)
    error = near.select(weight * (base ** (power - 1) + at_edge / EPSILON), 0)
    k, y = base**power, inside.select(y - frame.centre, 0)
    y_errors, errors, *by_predictor = sums.magnitudes
    point = tuple(near.select(each, 0) for each in u)
    by_predictor = [
        total.plus(error, (x * x) ** degree) for total, x in zip(by_predictor, point, strict=True)
    ]
    magnitudes = y_errors.plus(error, y * y), errors + error, *by_predictor
    return add_row(sums, point, k * weight, y, k * ratio)._replace(magnitudes=magnitudes)


@unrolled
def _totals(sums: LocalSums) -> VectorTuple:
    return packed_totals(sums.flat())


@unrolled
def _plus(totals: VectorTuple, more: VectorTuple) -> VectorTuple:
    return tuple(map(add, totals, more))


@unrolled
def _is_lopsided(totals: VectorTuple, shape: LocalSums, predictors: int) -> Lanes:
    """Whether the weight lies so far to one side of the origin that the terms are much alike."""
    sums = shape.refill(unpacked(totals)).weights
    whole, *squares = diagonal(sums, min(1 + predictors, len(shape.values)), predictors)
    excesses = (a * a - _LOPSIDED * whole * b for a, b in zip(sums[1:], squares, strict=False))
    return reduce(Traced.maximum, excesses, whole.constant(0.0)) > 0


@unrolled
def _at_centroid(frame: _Frame, totals: VectorTuple) -> _Frame:
    whole, *sums = unpacked(totals)
    moved = zip(frame.origin, frame.factors, sums, strict=False)
    return frame._replace(origin=tuple(x + each / whole / factor for x, factor, each in moved))


@unrolled
def _offset(point: _Frame, frame: _Frame) -> VectorTuple:
    """The origin of `point`, as `frame` measures it."""
    return tuple(
        map(lambda z, x, factor: (z - x) * factor, point.origin, frame.origin, frame.factors)
    )


@unrolled
def _put_in_lane(batch: VectorTuple, values: VectorTuple, lane: Lanes) -> VectorTuple:
    """`batch` with `values` where `lane` is zero."""
    return tuple(map(lane.equals(0).select, values, batch))


@unrolled
def _put_totals(batch: LocalSums, totals: VectorTuple, lane: Lanes) -> LocalSums:
    return batch.refill(map(lane.equals(0).select, unpacked(totals), batch.flat()))


@unrolled
def _solve_batch(
    batch: LocalSums,
    weighting: Kernel,
    degree: int,
    target: VectorTuple,
    additions: Lanes,
    term: Lanes,
) -> VectorTuple:
    """See `solve`. Each lane's sums were made in so many `additions`."""
    size, (y_errors, *errors) = len(batch.values), batch.magnitudes
    predictors, y_range = len(target), (y_errors / errors[0]).sqrt()
    rounding = (additions + (6 + 2 * weighting.power + 17 * degree + 2 * size)) * 0.5
    # Each term is a product of `degree` factors from 1, a, b, …, so Hölder's inequality bounds
    # the error of its square's sum by the geometric mean of those factors' errors.
    roots = [each.sqrt() if degree == 2 else each for each in errors]
    from_kernel = [reduce(mul, each) for each in combinations_with_replacement(roots, degree or 1)]
    squares = diagonal(batch.weights, size, predictors)
    relative = [
        rounding + _kernel_error(weighting) * error / square
        for error, square in zip(from_kernel, squares, strict=False)
    ]

    def scales_of(sums: Sequence[Lanes], times: int) -> list[Lanes]:
        return [
            each.equals(0).select(0, (each * error * times + UNDERFLOW).sqrt())
            for each, error in zip(sums, relative, strict=False)
        ]

    weights = scales_of(squares, 1)
    y_scale = (y_errors * (rounding + _kernel_error(weighting))).sqrt()  # as K is at most e
    values = [each * y_scale for each in weights]
    ratios = scales_of(diagonal(batch.ratios, size, predictors), 2)
    ratios = [each + UNDERFLOW**0.5 for each in ratios]
    return solve(batch, RoundingScales(weights, values, ratios, y_range), target, term)


@inline
def _nearest(search: WindowSearch) -> tuple[float, float]:
    """The squared distance to the nearest row that has weight, and its y."""
    least, y = splat(np.inf), splat(0.0)
    for i in range(search.kept[0]):
        squares, row = load(search.squares, i * LANES), search.blocks[0, i]
        if bits(squares < least):
            is_nearer = (squares < least) & (load(search.rows, (WEIGHT, row)) > 0.0)
            least = select(is_nearer, squares, least)
            y = select(is_nearer, load(search.rows, (VALUE, row)), y)
    return lowest(least), y[trailing_zeros(bits(least == lowest(least)))]


@cache
def scan_kernel(
    predictors: int, degree: int, weighting: Kernel, with_variance: bool
) -> Callable[..., None]:
    """The scan, compiled for one shape of polynomial and one kernel."""

    @kernel
    def scan(search: WindowSearch, widening: float, term: int, out: Floats, offset: int) -> None:
        """Fit the search's targets into `out` from `offset` on; NaN where the bound fails."""
        align_stack()
        rows, scales, targets, square = search.rows, search.scales, search.targets, 0.0
        zeros, zero = _empty_sums(0.0, predictors, degree, with_variance), splat(0.0)
        additions = minimum(search.neighbours / LANES, _RUN + rows.shape[1] / (LANES * _RUN))
        offsets = _frame_at(targets, 0, scales, predictors, zero, zero).factors  # all zero
        batch, notes = zeros, (zero, zero, zero)
        for target in range(len(targets)):
            square = find_window(search, target, square)
            limit, (nearest, centre) = square * widening * widening, _nearest(search)
            per_limit, per_radius = 1 / limit, 1 / sqrt(limit)
            reach = limit * (1 + ROUNDING_MARGIN)
            blocks = search.kept[0] if nearest <= reach else 0
            frame = at_target = _frame_at(targets, target, scales, predictors, per_radius, centre)
            for attempt in range(2):
                totals = _totals(zeros)
                for run in range(0, blocks, _RUN):
                    sums = zeros
                    for i in range(run, minimum(run + _RUN, blocks)):
                        squares, row = load(search.squares, i * LANES), search.blocks[0, i]
                        if bits(squares < reach):
                            squares *= per_limit
                            sums = _add_rows(sums, weighting, degree, frame, rows, row, squares)
                    totals = _plus(totals, _totals(sums))
                if attempt or not bits(_is_lopsided(totals, zeros, predictors)):
                    break
                frame = _at_centroid(frame, totals)
            lane = convert(lane_numbers() - target % LANES, np.float64)
            batch = _put_totals(batch, totals, lane)
            offsets = _put_in_lane(offsets, _offset(at_target, frame), lane)
            notes = _put_in_lane(notes, (centre, per_radius, reach - nearest), lane)
            if (target + 1) % LANES and target + 1 < len(targets):
                continue

            solved = _solve_batch(batch, weighting, degree, offsets, additions, float(term))
            (estimate, influence, variance, polynomial), (centres, per_radii, room) = solved, notes
            estimate = estimate * per_radii * scales[term - 1] if term else estimate + centres
            first = offset + target - target % LANES
            store(out, (ESTIMATE, first), estimate)
            store(out, (INFLUENCE, first), select(room < 0.0, EMPTY, influence))
            if with_variance:
                store(out, (VARIANCE, first), variance)
                recipe = (per_radii,) + offsets + polynomial  # noqa: RUF005 (Numba cannot unpack)
                for i in range(len(out) - RECIPE):
                    store(out, (RECIPE + i, first), recipe[i])

    return scan
