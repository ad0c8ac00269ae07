"""The errors of every degree at once, in one pass.

Each degree's fit is the one before plus its share of the orthonormal polynomials, and a row's
leverage h grows by their squares. The error of predicting a row from the others is r / (1 − h).

Its square is the product of r² / (1 − h), which is what the row adds to the sum of squares, and of
1 / (1 − h), which is huge for a row that lies far from the rest. One such row would decide the
degree alone, so the error by which degrees are chosen has a cap on the second factor.
"""

from typing import NamedTuple

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints, aligned_zeros
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    as_index,
    highest,
    lane_numbers,
    lowest,
    maximum,
    minimum,
    multiply_add,
    select,
    shift_in,
    splat,
    total,
)
from nearfit.core.simd.items import entry, item, set_item
from nearfit.polynomial.basis.blocks import BLOCK, get, load_some, scratch_block, store_some
from nearfit.polynomial.basis.evaluation import combine, fill_terms
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import NODE, SCALE
from nearfit.polynomial.basis.rows import Fields, RowChunk, between
from nearfit.polynomial.solver.gram import fill_root_weights
from nearfit.polynomial.solver.solution import ROWS, Solution

# What is scored. Means are weighted, and y is scaled as in the basis.
MEAN_SQUARE, LOO_SQUARE, CAPPED_SQUARE, CAPPED_FOURTH = range(4)
UNKNOWN = 4  # above 0 if a row's leverage is all but 1, so that its leave-one-out error is left out
STEP_SQUARE, STEP_FOURTH = 5, 6  # of the change in the weighted residual from row to row
LARGEST = 7
_PREVIOUS = 8  # only in the kernel: the weighted residuals of the last vector of rows

# 1 − h errs by about 2⁻¹⁰⁰, so below this r / (1 − h) would have fewer than ten digits.
_LEAST_ONE_MINUS_H = 2.0**-64
_CAP = 10.0  # a leverage of 0.9


class Scores(NamedTuple):
    """Some rows' share of the scores."""

    table: Floats  # (groups, degrees, what is scored)
    unit_leverage: list[tuple[int, RowChunk]]
    """If they were asked for, each row whose error is UNKNOWN, and the degree from which it is."""


def score(
    model: Model,
    solution: Solution,
    weight: Floats,
    degrees: Ints,
    rows: RowChunk,
    *,
    lists_rows: bool = False,
    with_steps: bool = False,
) -> Scores:
    """Score each group's first few degrees on rows that were fitted, or on others.

    Means are over `weight`, a pair scaled as in the basis.
    """
    top = int(degrees.max())
    ends = model.ends[:top]
    # As the terms use up the rows, every leverage nears 1 for good reason, so the cap is lifted.
    count, taken = solution.stats[:, ROWS, None], model.parameters - model.free
    caps = _CAP * (count / np.maximum(count + taken - model.chosen.cumsum()[ends - 1], 1)) ** 3
    table, known = np.zeros((len(degrees), top, LARGEST + 1)), np.empty(len(rows.y))
    fit = solution.basis, solution.orthonormal, solution.projections, weight, degrees, caps
    work = scratch_block(model.size + 2), aligned_zeros((top, _PREVIOUS + 1, LANES), np.float64)
    # With restraints, every degree's fit starts from the first few terms of `series`.
    first_terms = int(model.restraints.pivots.max(initial=0)) + 1 if model.restraints else 0
    start = solution.series, first_terms
    _score(rows[:], model.tables[:], fit, start, ends, with_steps, table, known, work)
    found = np.flatnonzero(known < top).tolist() if lists_rows else ()
    return Scores(table, [(int(known[i]), between(rows, i, i + 1)) for i in found])


def join_scores(parts: list[Scores]) -> Scores:
    tables = np.array([part.table for part in parts])
    with np.errstate(over="ignore"):
        table = tables.sum(axis=0)
    table[..., LARGEST] = tables[..., LARGEST].max(axis=0)
    return Scores(table, [row for part in parts for row in part.unit_leverage])


@inline
def _add_product(lanes: Floats, degree: int, what: int, a: Lanes, b: Lanes) -> None:
    set_item(lanes, degree, what, multiply_add(a, b, item(lanes, degree, what)))


@inline
def _record(
    lanes: Floats, degree: int, error: Lanes, root: Lanes, inflation: Lanes, cap: float
) -> None:
    """Add a vector of rows, given |r|, the root of their share of the weight, and 1 / (1 − h)."""
    weighted = error * root
    gain = weighted * weighted * inflation  # what the row adds to the sum of squares
    capped = gain * minimum(inflation, cap)
    _add_product(lanes, degree, as_index(MEAN_SQUARE), weighted, weighted)
    _add_product(lanes, degree, as_index(LOO_SQUARE), gain, inflation)
    _add_product(lanes, degree, as_index(CAPPED_SQUARE), capped, splat(1.0))
    _add_product(lanes, degree, as_index(CAPPED_FOURTH), capped, capped)
    set_item(lanes, degree, LARGEST, maximum(item(lanes, degree, LARGEST), error))


@kernel
def _score(
    rows: Fields,
    tables: Fields,
    fit: Fields,
    first_curve: tuple[Floats, int],
    ends: Ints,
    with_steps: bool,
    table: Floats,
    known_degrees: Floats,
    work: tuple[Floats, Floats],
) -> None:
    (x, y, weights, starts, is_sigma), (links, roles, _), (block, lanes) = rows, tables, work
    bases, orthonormals, projections, total_weights, degrees, caps = fit
    roots, y_axis = len(links) - 1, bases.shape[1] - 2
    for group in range(len(bases)):
        basis, orthonormal = bases[group], orthonormals[group]
        start, stop = item(starts, group), item(starts, group + 1)
        y_node, y_scale = item(basis, y_axis, 0, NODE), item(basis, y_axis, 0, SCALE)
        y_node = select(first_curve[1] > 0, 0.0, y_node)  # the first curve includes the node
        gain = item(basis, y_axis + 1, 0, SCALE)
        share = dd.divide((1.0, 0.0), dd.square_root(entry(total_weights, group)))
        fewest = splat(np.inf)  # the degrees whose errors are known for every row
        for first in range(start, stop, BLOCK):
            count = minimum(BLOCK, stop - first)
            fill_terms(block, links, roles, basis, x, first, count)
            fill_root_weights(block, roots, weights, is_sigma, gain, first, count)
            for i in range(0, count, LANES):
                root, is_row = dd.multiply(get(block, roots, i), share), lane_numbers() < count - i
                high, low = dd.two_sum(load_some(y, first + i, count - i, y_node), -y_node)
                residual, one_minus_h = (high * y_scale, low * y_scale), (splat(1.0), splat(0.0))
                if first_curve[1]:
                    high, low = combine(block, i, first_curve[0][group], 0, first_curve[1])
                    residual = dd.subtract(residual, dd.two_sum(high, low))
                known = splat(0.0)
                for degree in range(item(degrees, group)):
                    for k in range(item(ends, degree - 1) if degree else 0, item(ends, degree)):
                        high, low = combine(block, i, orthonormal, k, k + 1)
                        high, low = dd.two_sum(-high, -low)
                        projection = entry(projections, group, 0, k)
                        residual = dd.add_product(residual, (high, low), projection)
                        high, low = dd.multiply((high, low), root)
                        one_minus_h = dd.add_product(one_minus_h, (high, low), (-high, -low))
                    error = select(is_row, residual[0], 0.0)
                    is_known = one_minus_h[0] > _LEAST_ONE_MINUS_H
                    known += select(is_known, 1.0, 0.0)
                    inflation = select(is_known, 1.0 / one_minus_h[0], 0.0)
                    cap = item(caps, group, degree)
                    _record(lanes, degree, abs(error), root[0], inflation, cap)
                    if with_steps:
                        weighted = error * root[0]
                        step = weighted - shift_in(item(lanes, degree, _PREVIOUS), weighted)
                        step = select(is_row & (lane_numbers() > start - first - i), step, 0.0)
                        set_item(lanes, degree, _PREVIOUS, weighted)
                        _add_product(lanes, degree, as_index(STEP_SQUARE), step, step)
                        _add_product(lanes, degree, as_index(STEP_FOURTH), step * step, step * step)
                store_some(known_degrees, first + i, count - i, known)
                fewest = minimum(known, fewest)
        for degree in range(item(degrees, group)):
            for what in range(LARGEST + 1):
                values = item(lanes, degree, what)
                over_lanes = highest(values) if what == LARGEST else total(values)
                set_item(table, group, degree, what, over_lanes)
                set_item(lanes, degree, what, 0.0)
            set_item(table, group, degree, UNKNOWN, select(lowest(fewest) > degree, 0.0, 1.0))
