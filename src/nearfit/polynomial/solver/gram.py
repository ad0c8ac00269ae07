"""The one pass over the rows: weighted sums of products of the terms and y, to about 100 bits."""

from typing import NamedTuple

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    fma,
    highest,
    lane_numbers,
    lowest,
    maximum,
    minimum,
    multiply_add,
    select,
    splat,
    sqrt,
    total,
)
from nearfit.core.simd.items import entry, item, set_entry, set_item
from nearfit.polynomial.basis.blocks import BLOCK, fill_term, get, load_some, put, scratch_block
from nearfit.polynomial.basis.model import AXIS, Model
from nearfit.polynomial.basis.recurrence import BACK, SCALE, choose_steps
from nearfit.polynomial.basis.rows import Fields, RowChunk

COUNT, MERGES = range(2)  # the columns of `Gram.counts`

_ROWS_PER_MERGE = 1 << 17  # adding up the blocks of so many rows rounds as much as a merge


class Gram(NamedTuple):
    """All that a fit needs of its rows. The first axis of each array runs over groups."""

    gram: Floats  # (terms + 1, terms + 1, 2): pairs, in the lower triangle
    basis: Floats
    bounds: Floats
    counts: Floats  # the rows, and the longest chain of merges, which each add rounding


def blank_basis_and_bounds(model: Model, groups: int) -> tuple[Floats, Floats]:
    """Room for each group's basis and bounds."""
    variables = model.predictors + 2
    return np.zeros((groups, variables, model.levels, 3)), np.zeros((groups, variables, 2))


def blank_gram(model: Model, groups: int) -> Gram:
    basis, bounds = blank_basis_and_bounds(model, groups)
    gram = np.zeros((groups, model.size + 1, model.size + 1, 2))
    return Gram(gram, basis, bounds, np.zeros((groups, 2)))


def sum_rows(
    model: Model, rows: RowChunk, basis: Floats | None = None, *, repeats_x: bool = True
) -> Gram | None:
    """The sums of each group, in its own basis unless one is given; None if a row is unusable.

    Unless `repeats_x`, only the first of several series on one x gets the sums that they share.
    """
    sums = blank_gram(model, len(rows.starts) - 1)
    if basis is not None:
        sums.basis[:] = basis
    block = scratch_block(model.size + 2)
    if not _sum_groups(rows[:], model.tables[:], sums[:], basis is None, block):
        return None
    if repeats_x and basis is None and len(rows.x) != model.predictors * len(rows.y):
        sums.gram[1:, :-1] = sums.gram[0, :-1]  # series differ only in y
    return sums


@inline
def _find_bounds(column: Floats, first: int, count: int) -> tuple[float, float, bool]:
    """A column's range, and whether all its values are finite."""
    low, high, nan_if_not_finite = splat(np.inf), splat(-np.inf), splat(0.0)
    for i in range(0, count, LANES):
        values = load_some(column, first + i, count - i, item(column, first))
        low, high = minimum(low, values), maximum(high, values)
        nan_if_not_finite += values * 0.0
    return lowest(low), highest(high), total(nan_if_not_finite) == 0


@inline
def fill_root_weights(
    block: Floats, line: int, weights: Floats, is_sigma: bool, gain: float, first: int, count: int
) -> None:
    """Set a line to `gain` times the roots of the weights, and to 0 beyond the last row."""
    for i in range(0, count, LANES):
        high, low = splat(gain), splat(0.0)
        if len(weights):
            given = load_some(weights, first + i, count - i, item(weights, first))
            if is_sigma:  # here and below, a weight is kept so large that its square is normal
                sigma = minimum(given * (1 / gain), 1e140)
                high = 1.0 / sigma
                low = fma(-high, sigma, 1.0) * high
            else:
                high, low = dd.square_root((maximum(given * gain * gain, 1e-280), low))
        is_row = lane_numbers() < count - i
        put(block, line, i, (select(is_row, high, 0.0), select(is_row, low, 0.0)))


@inline
def _dot(block: Floats, a: int, b: int, count: int) -> dd.Pair:
    """The sum of the products of two lines, whose values are at most 1.

    The running sum starts at an offset that dwarfs it. Each addition is then rounded to a fixed
    grid, so one more FMA recovers what it lost, and the lanes add up exactly.
    """
    offset = 2.5 * count
    high, low = splat(offset), splat(0.0)
    for i in range(0, count, LANES):
        u, v = get(block, a, i), get(block, b, i)
        grown = multiply_add(u[0], v[0], high)
        lost = fma(u[0], v[0], high - grown)
        low += multiply_add(u[0], v[1], multiply_add(u[1], v[0], lost))
        high = grown
    return total(high - offset), total(low)


@inline
def _complete(gram: Floats) -> None:
    """Fill in the products of Chebyshev polynomials from the first column and the last row.

    2·Tᵢ·Tⱼ = Tᵢ₊ⱼ + Tᵢ₋ⱼ, so each entry follows from its neighbour on the antidiagonal.
    """
    for i in range(len(gram) - 3, 0, -1):
        for j in range(1, i + 1):
            value = dd.add_product(entry(gram, i + 1, j - 1), entry(gram, i - j, 0), (0.5, 0.0))
            set_entry(gram, i, j, dd.add_product(value, entry(gram, i - j + 2, 0), (-0.5, 0.0)))


@inline
def _locate(rows: RowChunk, length: int, y: int, axis: int, group: int) -> tuple[Floats, int]:
    """The column of a variable (a predictor, y, or the weights), and where a group starts in it.

    `length` is that of a predictor, and `y` is y's place among the variables.
    """
    first = item(rows.starts, group)
    if axis == y:
        return rows.y, first
    first = select(length == len(rows.y), first, 0)  # or the groups are series
    return (rows.x, axis * length + first) if axis < y else (rows.weights, first)


@kernel
def _sum_groups(
    columns: Fields, tables: Fields, out: Fields, chooses_basis: bool, block: Floats
) -> bool:
    """Find each group's bounds and basis, and then its sums. False if a row is unusable.

    Series that share x form a team, in which only the leader does the work that does not involve y.
    Any other group is a team of one.
    """
    rows, (links, roles, uncentred) = RowChunk(*columns), tables
    grams, bases, bounds, counts = out
    y, y_term = len(uncentred) - 1, len(links) - 1
    is_chebyshev = chooses_basis & (y == 1) & (item(uncentred, 0) == 0)
    length = len(rows.x) // y
    team = len(grams) if chooses_basis & (length != len(rows.y)) else 1
    for leader in range(0, len(grams), team):
        count = item(rows.starts, leader + 1) - item(rows.starts, leader)
        for group in range(leader, leader + team):
            set_entry(counts, group, (count, count * (1 / _ROWS_PER_MERGE)))
            for axis in range(y + 2):
                if (group > leader) & (axis != y):
                    set_entry(bounds, group, axis, entry(bounds, leader, axis))
                    for level in range(bases.shape[2]):
                        set_entry(bases, group, axis, level, entry(bases, leader, axis, level))
                        back = item(bases, leader, axis, level, BACK)
                        set_item(bases, group, axis, level, BACK, back)
                    continue
                column, first = _locate(rows, length, y, axis, group)
                low, high, is_usable = 1.0, 1.0, True
                if (len(column) > 0) | (count == 0):
                    low, high, is_usable = _find_bounds(column, first, count)
                if (axis > y) & (count > 0):
                    is_usable &= low > 0
                    low, high = (1 / high, 1 / low) if rows.is_sigma else (sqrt(low), sqrt(high))
                if not is_usable:
                    return False
                set_entry(bounds, group, axis, (low, high))
                if chooses_basis:
                    choose_steps(low, high, uncentred, bases, group, axis)
        weights, weights_first = _locate(rows, length, y, y + 1, leader)
        gain = item(bases, leader, y + 1, 0, SCALE)
        for done in range(0, count, BLOCK):
            size = minimum(BLOCK, count - done)
            fill_root_weights(block, 0, weights, rows.is_sigma, gain, weights_first + done, size)
            for group in range(leader, leader + team):
                for i in range(select(group > leader, y_term, 0), y_term + 1):
                    if i:
                        column, first = _locate(rows, length, y, item(roles, i, AXIS), group)
                        fill_term(block, i, links, roles, bases[group], column, first + done, size)
                    # `_complete` needs only the first column and the last two rows.
                    for j in range(select(is_chebyshev & (i < y_term - 1), 1, i + 1)):
                        more = _dot(block, i, j, size)
                        set_entry(grams, group, i, j, dd.add(entry(grams, group, i, j), more))
        if is_chebyshev:
            _complete(grams[leader])
    return True
