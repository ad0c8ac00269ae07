"""The careful local fit, for windows that the normal equations cannot resolve.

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
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import (
    LANES,
    bits,
    highest,
    lane_numbers,
    load,
    maximum,
    select,
    splat,
    sqrt,
    store,
    total,
    trailing_zeros,
)
from nearfit.polynomial import cholesky
from nearfit.smoothing.layout import NO_SLOPE, RATIO, VALUE, WEIGHT, X

_CANCELLED = 2.0**-90  # what a double-double difference leaves of two equal numbers
_ON_THE_EDGE = 2.0**-40  # a row with less margin than this may be inside only by rounding
_DEPENDENT = 2.0**-45  # with several predictors, a term that varies less is rounding
_OFF_TARGET = 2.0**-36
_MAX_BYTES = 1 << 32


class Window(NamedTuple):
    """Room for one local fit. The caller fills in `rows` and `margins`."""

    rows: Floats
    margins: Floats  # 1 − distance / radius
    shares: Floats  # on return, how much each row's y counts in the estimate
    roots: Floats  # √|tricube × weight|
    columns: Floats  # (column, high or low part, row): x less the first pivot's, then the basis
    pivots: Ints
    gram: Floats
    solution: Floats


def make_window(rows: int, predictors: int, degree: int) -> Window:
    """Room for fits of up to `rows` rows."""
    terms, room = math.comb(predictors + degree, degree), rows + 2 * LANES
    if (size := 16 * (predictors + terms) * room) > _MAX_BYTES:
        raise ValueError(
            f"a window of {rows:,} rows and {terms} terms needs {size / 2**30:.0f} GiB, and the "
            f"limit is {_MAX_BYTES >> 30}; use a smaller span, a lower degree or fewer predictors"
        )
    margins, shares, roots = np.empty((3, room))
    columns, pivots = np.empty((predictors + terms + 1, 2, room)), np.empty(terms + 1, np.int64)
    gram, solution = np.empty((terms, terms, 2)), np.empty((terms, 2))
    return Window(
        np.empty((X + predictors, room)), margins, shares, roots, columns, pivots, gram, solution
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


@kernel
def _weigh(window: Window, count: int, target: Floats) -> None:
    """Work out the roots, and append the target twice without weight: for value and slope."""
    for row in range(count, count + 2 + LANES):
        window.margins[row] = 0.0
        for field in range(len(window.rows)):
            window.rows[field, row] = target[field - X] if field >= X else 0.0
    for row in range(0, count + 2, LANES):
        margin = load(window.margins, row)
        rest = margin * ((margin - 3.0) * margin + 3.0)
        weight = abs(load(window.rows, (WEIGHT, row)))
        store(window.roots, row, rest * sqrt(rest * weight))
        store(window.columns, (len(target), 0, row), splat(1.0))


@kernel
def _pivot(window: Window, column: Floats, count: int) -> tuple[int, float]:
    """The row with the largest weighted entry, and the largest entry that is well inside."""
    best, places, peak = splat(0.0), lane_numbers() * 0, splat(0.0)
    for row in range(0, count, LANES):
        entry = abs(load(column, (0, row)))
        weighted = entry * load(window.roots, row)
        is_better = weighted > best
        best, places = select(is_better, weighted, best), select(is_better, row, places)
        is_solid = (load(window.margins, row) > _ON_THE_EDGE) & (weighted > 0.0)
        peak = select(is_solid, maximum(entry, peak), peak)
    lane = trailing_zeros(bits(best == highest(best)))
    return places[lane] + lane, highest(peak)


@kernel
def _offsets(values: Floats, count: int, origin: int, column: Floats) -> float:
    """Put values less that of row `origin` in `column`, scaled to at most 1; return the scale."""
    peak = splat(0.0)
    for row in range(0, count, LANES):
        offset = abs(load(values, row) - values[origin])
        peak = select(lane_numbers() < count - row, maximum(offset, peak), peak)
    scale = math.ldexp(1.0, min(-math.frexp(highest(peak))[1], 1000))
    for row in range(0, count + 2, LANES):
        high, low = dd.two_sum(load(values, row), splat(-values[origin]))
        _put(column, row, (high * scale, low * scale))
    return scale


@kernel
def _term(offsets: Floats, a: int, b: int, count: int, axis: int, column: Floats) -> None:
    """Put predictor a in `column`, or its product with predictor b unless that is negative."""
    for row in range(0, count + 2, LANES):
        factor = _get(offsets[a], row)
        _put(column, row, factor if b < 0 else dd.multiply(factor, _get(offsets[b], row)))
    for part in range(2):
        if b < 0:
            slope = 1.0 if a == axis and part == 0 else 0.0
        else:
            slope = (a == axis) * offsets[b, part, count] + (b == axis) * offsets[a, part, count]
        column[part, count + 1] = slope


@kernel
def _reduce(basis: Floats, pivots: Ints, size: int, count: int) -> None:
    """Subtract multiples of the first `size` columns from the next, to zero it at their pivots."""
    column = basis[size]
    for earlier in range(1, size):
        pivot = pivots[earlier]
        factor = dd.divide(_at(column, pivot), _at(basis[earlier], pivot))
        for row in range(0, count + 2, LANES):
            before = _get(column, row)
            high, low = dd.subtract(before, dd.multiply(factor, _get(basis[earlier], row)))
            is_noise = abs(high) <= abs(before[0]) * _CANCELLED
            _put(column, row, (select(is_noise, 0.0, high), select(is_noise, 0.0, low)))


@kernel
def _find_basis(window: Window, count: int, degree: int, axis: int) -> int:
    """The number of polynomials kept, at the highest degree that determines the estimate."""
    predictors = len(window.rows) - X
    offsets, basis = window.columns[:predictors], window.columns[predictors:]
    tolerance = _DEPENDENT if predictors > 1 else 0.0
    size = 1
    for power in range(1, degree + 1):
        lower_size = size
        for a in range(predictors):
            for b in range(a, predictors) if power == 2 else range(-1, 0):
                _term(offsets, a, b, count, axis, basis[size])
                at_target = abs(basis[size, 0, count])
                _reduce(basis, window.pivots, size, count)
                window.pivots[size], peak = _pivot(window, basis[size], count)
                if peak > tolerance:
                    size += 1
                elif not abs(basis[size, 0, count]) <= _OFF_TARGET * (1 + at_target):
                    return lower_size
    return size


@kernel
def _solve(window: Window, basis: Floats, size: int, count: int, wanted: int) -> float:
    """Find the shares of the estimate that row `wanted` stands for, and return its influence."""
    gram, solution = window.gram, window.solution
    for i in range(size):
        pivot = window.pivots[i]
        per_root, per_entry = 1 / window.roots[pivot], 1 / basis[i, 0, pivot]
        solution[i, 0], solution[i, 1] = basis[i, 0, wanted] * per_entry * per_root, 0.0
        # The low parts have served, and give way to the weighted column.
        for row in range(0, count, LANES):
            root = load(window.roots, row)
            entry = (root * per_root) * (load(basis, (i, 0, row)) * per_entry)
            store(basis, (i, 1, row), select(root > 0.0, entry, 0.0))
        basis[i, 0, wanted] = solution[i, 0]
        for j in range(i + 1):
            overlap = splat(0.0)
            for row in range(0, count, LANES):
                product = load(basis, (i, 1, row)) * load(basis, (j, 1, row))
                overlap += select(load(window.rows, (WEIGHT, row)) < 0.0, -product, product)
            gram[i, j, 0], gram[i, j, 1] = total(overlap), 0.0
    cholesky.factor(gram, size, -np.inf)
    cholesky.solve(gram, size, solution)
    for row in range(0, count, LANES):
        share = splat(0.0)
        for i in range(size):
            share += load(basis, (i, 1, row)) * solution[i, 0]
        share *= load(window.roots, row)
        store(window.shares, row, select(load(window.rows, (WEIGHT, row)) < 0.0, -share, share))
    influence = 0.0
    for i in range(size):
        influence += basis[i, 0, wanted] * solution[i, 0]
    return influence


@kernel
def fit_window(
    window: Window, count: int, target: Floats, degree: int, axis: int
) -> tuple[float, float, float]:
    """The estimate, influence and variance at `target`, from the first `count` rows.

    Weights may be negative, if the rows together stand for others whose weights are not.
    """
    rows, basis = window.rows, window.columns[len(target) :]
    _weigh(window, count, target)
    origin = window.pivots[0] = _pivot(window, basis[0], count)[0]
    basis[0, 0, count + 1] = 0.0
    unit = 1.0
    for predictor in range(len(target)):
        scale = _offsets(rows[X + predictor], count, origin, window.columns[predictor])
        unit = scale if predictor == axis else unit
    size = _find_basis(window, count, degree, axis)

    # The polynomial through the pivot rows comes off y first, and only the rest is fitted.
    rows[VALUE, count] = rows[VALUE, count + 1] = rows[VALUE, origin]
    rest = basis[size]
    y_scale = _offsets(rows[VALUE], count, origin, rest)
    _reduce(basis, window.pivots, size, count)
    wanted = count if axis == NO_SLOPE else count + 1
    influence = _solve(window, basis, size, count, wanted)
    estimate = variance = splat(0.0)
    for row in range(0, count, LANES):
        share, weight = load(window.shares, row), load(rows, (WEIGHT, row))
        is_row = abs(weight) > 0.0
        estimate += select(is_row, share * load(rest, (0, row)), 0.0)
        variance += select(is_row, share * (share / weight * load(rows, (RATIO, row))), 0.0)
    change = (total(estimate) - rest[0, wanted]) / y_scale
    result = rows[VALUE, origin] + change if axis == NO_SLOPE else change * unit
    return result, influence, total(variance)
