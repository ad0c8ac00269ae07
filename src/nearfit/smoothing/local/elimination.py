"""The fallback: a fit of one window that the normal equations cannot resolve.

This is the method of Peters and Wilkinson. Gaussian elimination, in double-double and pivoting on
the weighted rows, turns the terms into polynomials of which each is largest at its own pivot row
and zero at earlier ones. Their normal equations are well conditioned, however clustered the rows
and unequal the weights. The elimination also shows which terms the rows cannot tell apart.
"""

import math
from typing import NamedTuple

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.doubledouble import ldl
from nearfit.core.jit.decorators import inline
from nearfit.core.memory import refuse_beyond_memory
from nearfit.core.simd import (
    LANES,
    bits,
    highest,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    splat,
    sqrt,
    store,
    total,
    trailing_zeros,
)
from nearfit.smoothing.local.layout import (
    ESTIMATE,
    INFLUENCE,
    RATIO,
    VALUE,
    VARIANCE,
    WEIGHT,
    LocalJob,
    X,
)

ON_THE_EDGE = 2.0**-40
"""A row with less margin than this may be inside its window only by the rounding of x."""

_CANCELLED = 2.0**-90  # what double-double elimination leaves of an entry that should be zero
_DEPENDENT = 2.0**-45  # with several predictors, a term that varies less than this is rounding
_OFF_TARGET = 2.0**-36  # a dependent term may be dropped if it is less than this at the target
_FAR = 100.0  # a target is far if a polynomial is this many times larger there than at its pivot


class Workspace(NamedTuple):
    """The settings and room for one fit. The caller fills in `rows`, `margins` and `is_clear`."""

    degree: int
    term: int  # the job's
    extra: int  # the rows that follow the window's own: see `_weigh`
    is_flat: bool  # the kernel's
    edge_factor: Floats  # the kernel's
    power: int  # the kernel's
    rows: Floats
    margins: Floats  # 1 − distance / radius
    is_clear: Floats  # 1, or 0 for a row so near the edge that it must not raise the degree
    hat: Floats  # on return, the coefficient of each row's y in the estimate
    roots: Floats  # √|kernel × weight|
    magnitudes: Floats  # what the rounding of x is relative to, in the term at hand
    origin_sizes: Floats  # each predictor's |x| at the first pivot, which adds to those
    columns: Floats  # (column, high or low part, row): x less the first pivot's, then the basis
    pivots: Ints
    gram: Floats
    solution: Floats


def refuse_large_fit(rows: int, predictors: int, degree: int) -> None:
    """Raise unless a `Workspace` for so many rows fits in memory."""
    terms = math.comb(predictors + degree, degree)
    size, what = 16 * (predictors + terms) * rows, f"a fit of {terms} terms to {rows:,} rows"
    refuse_beyond_memory(size, what, "use a lower degree or fewer predictors")


def make_workspace(rows: int, predictors: int, job: LocalJob) -> Workspace:
    """Room for fits of up to `rows` rows."""
    degree, weighting = job.model.degree, job.model.kernel
    terms, room = math.comb(predictors + degree, degree), rows + 3 * LANES
    refuse_large_fit(rows, predictors, degree)
    margins, is_clear, hat, roots, magnitudes = np.empty((5, room))
    return Workspace(
        degree=degree,
        term=job.term,
        extra=1 + max(job.term if predictors == 1 else 1, 1),
        is_flat=weighting.is_flat,
        edge_factor=np.array(weighting.edge_factor or [1], np.float64),
        power=weighting.power,
        rows=np.empty((X + predictors, room)),
        margins=margins,
        is_clear=is_clear,
        hat=hat,
        roots=roots,
        magnitudes=magnitudes,
        origin_sizes=np.empty(predictors),
        columns=np.empty((predictors + terms + 1, 2, room)),
        pivots=np.empty(terms + 1, np.int64),
        gram=np.empty((terms, terms, 2)),
        solution=np.empty((terms, 2)),
    )


@inline
def _get(column: Floats, row: int) -> dd.Pair:
    return load(column, (0, row)), load(column, (1, row))


@inline
def _put(column: Floats, row: int, pair: dd.Pair) -> None:
    store(column, (0, row), pair[0])
    store(column, (1, row), pair[1])


@inline
def _at(column: Floats, row: int) -> dd.Pair:
    return splat(column[0, row]), splat(column[1, row])


@inline
def _weigh(workspace: Workspace, count: int, target: Floats) -> None:
    """Work out the roots, and append extra rows of no weight at the target.

    Elimination turns these into each polynomial's Taylor coefficients there, up to the one wanted.
    """
    for row in range(count, count + workspace.extra + LANES):
        workspace.margins[row] = 0.0
        for field in range(len(workspace.rows)):
            workspace.rows[field, row] = target[field - X] if field >= X else 0.0
    widest = splat(0.0)  # dividing by it keeps a window of edge rows from underflowing
    for row in range(0, count, LANES):
        widest = maximum(widest, load(workspace.margins, row))
    for row in range(0, count + workspace.extra, LANES):
        margin, factor = load(workspace.margins, row), splat(workspace.edge_factor[-1])
        for order in range(len(workspace.edge_factor) - 2, -1, -1):
            factor = factor * margin + workspace.edge_factor[order]
        base, weight = margin / highest(widest) * factor, abs(load(workspace.rows, (WEIGHT, row)))
        root = sqrt(weight * base if workspace.power % 2 else weight)
        for _ in range(workspace.power // 2):
            root *= base
        store(workspace.roots, row, root)
        store(workspace.magnitudes, row, splat(0.0))
        one = select(lane_numbers() <= count - row, 1.0, 0.0)
        _put(workspace.columns[len(target)], row, (one, splat(0.0)))


@inline
def _pivot(workspace: Workspace, column: Floats, count: int, tolerance: float) -> tuple[int, bool]:
    """The row with the largest weighted entry, and whether a clear row's is more than rounding."""
    best, places, is_real = splat(0.0), lane_numbers() * 0, False
    for row in range(0, count, LANES):
        entry = abs(load(column, (0, row)))
        weighted = entry * load(workspace.roots, row)
        is_better = weighted > best
        best, places = select(is_better, weighted, best), select(is_better, row, places)
        is_clear = (load(workspace.is_clear, row) > 0.0) & (weighted > 0.0)
        is_real |= bits(is_clear & (entry > tolerance * load(workspace.magnitudes, row))) != 0
    lane = trailing_zeros(bits(best == highest(best)))
    return places[lane] + lane, is_real


@inline
def _offsets(values: Floats, count: int, end: int, origin: int, column: Floats) -> float:
    """Put values less that of row `origin` in `column`, and return their scale.

    That makes the first `count` at most 1.
    """
    peak = splat(0.0)
    for row in range(0, count, LANES):
        offset = abs(load(values, row) - values[origin])
        peak = select(lane_numbers() < count - row, maximum(offset, peak), peak)
    scale = math.ldexp(1.0, min(-math.frexp(highest(peak))[1], 1000))
    for row in range(0, end, LANES):
        high, low = dd.two_sum(load(values, row), splat(-values[origin]))
        _put(column, row, (high * scale, low * scale))
    return scale


@inline
def _term(workspace: Workspace, a: int, b: int, count: int, axis: int, column: Floats) -> None:
    """Put predictor a in `column`, or its product with predictor b unless that is negative."""
    offsets, origin_sizes = workspace.columns, workspace.origin_sizes
    for row in range(0, count + 2, LANES):
        term = _get(offsets[a], row)
        size = abs(term[0]) + origin_sizes[a]
        if b >= 0:
            factor = _get(offsets[b], row)
            term, size = dd.multiply(term, factor), size * (abs(factor[0]) + origin_sizes[b])
        _put(column, row, term)
        store(workspace.magnitudes, row, size)
    for part in range(2):
        if b < 0:
            slope = 1.0 if a == axis and part == 0 else 0.0
        else:
            slope = (a == axis) * offsets[b, part, count] + (b == axis) * offsets[a, part, count]
        column[part, count + 1] = slope


@inline
def _cancel(column: Floats, other: Floats, pivot: int, end: int) -> None:
    """Subtract the multiple of `other` that makes `column` zero in the pivot row."""
    factor = dd.divide(_at(column, pivot), _at(other, pivot))
    for row in range(0, end, LANES):
        before = _get(column, row)
        high, low = dd.subtract(before, dd.multiply(factor, _get(other, row)))
        is_noise = abs(high) <= abs(before[0]) * _CANCELLED
        _put(column, row, (select(is_noise, 0.0, high), select(is_noise, 0.0, low)))


@inline
def _newton_basis(workspace: Workspace, count: int, degree: int, scale: float) -> int:
    """The number of polynomials in one predictor that the rows determine, up to `degree`.

    Each is the last times the offset from its pivot, so nothing has to cancel.
    """
    x, basis, end = workspace.rows[X], workspace.columns[1:], count + workspace.extra
    for size in range(1, degree + 1):
        last, column, pivot = basis[size - 1], basis[size], workspace.pivots[size - 1]
        factor = 1 / last[0, pivot]  # keeps a product of small offsets from underflowing
        for row in range(0, end, LANES):
            high, low = dd.two_sum(load(x, row), splat(-x[pivot]))
            product = dd.multiply(_get(last, row), (high * scale, low * scale))
            _put(column, row, dd.scale(product, factor))
        for row in range(count + 1, end):  # the product rule
            lower = dd.scale((last[0, row - 1], last[1, row - 1]), factor)
            column[0, row], column[1, row] = dd.add((column[0, row], column[1, row]), lower)
        workspace.pivots[size], is_real = _pivot(workspace, column, count, 0.0)
        if not is_real:
            return size
    return degree + 1


@inline
def _find_basis(workspace: Workspace, count: int, degree: int, axis: int) -> tuple[int, bool]:
    """The same for several predictors, at the highest degree that determines the estimate.

    Also returns whether the rows determine a slope along `axis`.
    """
    predictors = len(workspace.rows) - X
    basis = workspace.columns[predictors:]
    size, has_slope = 1, True
    for power in range(1, degree + 1):
        lower_size = size
        for a in range(predictors):
            for b in range(a, predictors) if power == 2 else range(-1, 0):
                _term(workspace, a, b, count, axis, basis[size])
                for earlier in range(1, size):
                    _cancel(basis[size], basis[earlier], workspace.pivots[earlier], count + 2)
                workspace.pivots[size], is_real = _pivot(workspace, basis[size], count, _DEPENDENT)
                if is_real:
                    size += 1
                elif not abs(basis[size, 0, count]) <= _OFF_TARGET * workspace.magnitudes[count]:
                    return lower_size, has_slope and lower_size > 1
                elif power == 1:
                    has_slope &= abs(basis[size, 0, count + 1]) <= _OFF_TARGET
    return size, has_slope and size > 1


@inline
def _solve(workspace: Workspace, basis: Floats, size: int, count: int, wanted: int) -> float:
    """Fill in `hat` for the value or slope that row `wanted` holds; return the influence."""
    gram, solution = workspace.gram, workspace.solution
    for i in range(size):
        pivot = workspace.pivots[i]
        per_root, per_entry = 1 / workspace.roots[pivot], 1 / basis[i, 0, pivot]
        solution[i, 0], solution[i, 1] = basis[i, 0, wanted] * per_entry * per_root, 0.0
        # The low parts are no longer needed, so the weighted column takes their place.
        for row in range(0, count, LANES):
            root = load(workspace.roots, row)
            entry = (root * per_root) * (load(basis, (i, 0, row)) * per_entry)
            store(basis, (i, 1, row), select(root > 0.0, entry, 0.0))
        basis[i, 0, wanted] = solution[i, 0]
        for j in range(i + 1):
            # Many rows at one spot make the matrix ill conditioned, so its sums are compensated.
            overlap = carry = splat(0.0)
            for row in range(0, count, LANES):
                product = load(basis, (i, 1, row)) * load(basis, (j, 1, row))
                signed = select(load(workspace.rows, (WEIGHT, row)) < 0.0, -product, product)
                overlap, lost = dd.two_sum(overlap, signed)
                carry += lost
            gram[i, j, 0], gram[i, j, 1] = total(overlap), total(carry)
    ldl.factor(gram, size, -np.inf)
    ldl.solve(gram, size, solution)
    for row in range(0, count, LANES):
        entry = splat(0.0)
        for i in range(size):
            entry += load(basis, (i, 1, row)) * solution[i, 0]
        entry *= load(workspace.roots, row)
        store(workspace.hat, row, select(load(workspace.rows, (WEIGHT, row)) < 0.0, -entry, entry))
    influence = 0.0
    for i in range(size):
        influence += basis[i, 0, wanted] * solution[i, 0]
    return influence


@inline
def fit_window(
    workspace: Workspace, count: int, target: Floats, is_zero_width: bool, out: Floats
) -> None:
    """Put the results at `target` in `out`, from the first `count` rows.

    The rows of a window of zero width are just averaged. Weights may be negative, as those of
    quadrature nodes are.
    """
    degree, term = 0 if is_zero_width else workspace.degree, workspace.term
    rows, basis, end = workspace.rows, workspace.columns[len(target) :], count + workspace.extra
    _weigh(workspace, count, target)
    origin = workspace.pivots[0] = _pivot(workspace, basis[0], count, 0.0)[0]
    unit = 1.0
    for predictor in range(len(target)):
        scale = _offsets(rows[X + predictor], count, end, origin, workspace.columns[predictor])
        workspace.origin_sizes[predictor] = minimum(abs(rows[X + predictor, origin]) * scale, 1.0)
        unit = scale if predictor < term or predictor == 0 else unit
    if len(target) == 1:
        size = _newton_basis(workspace, count, degree, unit)
        is_determined = size > term
    else:
        size, is_determined = _find_basis(workspace, count, degree, term - 1)

    # The polynomial through the pivot rows comes off y first, and only the rest is fitted.
    for row in range(count, end):
        rows[VALUE, row] = rows[VALUE, origin]
    rest = basis[size]
    y_scale = _offsets(rows[VALUE], count, end, origin, rest)
    wanted, is_far = end - 1 if term else count, False
    for i in range(1, size):
        _cancel(rest, basis[i], workspace.pivots[i], end)
        is_far |= abs(basis[i, 0, count]) > _FAR * abs(basis[i, 0, workspace.pivots[i]])
    # Terms would cancel at a far target, unless each is zero at the later pivots too.
    for i in range(1, size if is_far else 0):
        for earlier in range(i):
            _cancel(basis[earlier], basis[i], workspace.pivots[i], end)
    out[INFLUENCE] = _solve(workspace, basis, size, count, wanted)
    estimate = variance = splat(0.0)
    for row in range(0, count, LANES):
        entry, weight = load(workspace.hat, row), load(rows, (WEIGHT, row))
        is_row = abs(weight) > 0.0
        estimate += select(is_row, entry * load(rest, (0, row)), 0.0)
        variance += select(is_row, entry * (entry / weight * load(rows, (RATIO, row))), 0.0)
    change = (total(estimate) - rest[0, wanted]) / y_scale
    for order in range(1, wanted - count + 1):  # from a Taylor coefficient to a derivative
        factor = unit * order if is_determined else np.nan
        change *= factor
        for row in range(0, count, LANES):
            store(workspace.hat, row, load(workspace.hat, row) * factor)
    out[ESTIMATE] = change if term else rows[VALUE, origin] + change
    out[VARIANCE] = total(variance)
