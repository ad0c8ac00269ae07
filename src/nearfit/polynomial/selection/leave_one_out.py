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
    lane_numbers,
    load,
    maximum,
    minimum,
    multiply_add,
    select,
    splat,
    store,
)
from nearfit.core.simd.items import entry
from nearfit.polynomial.basis.blocks import BLOCK, get, load_some, scratch_block, store_some
from nearfit.polynomial.basis.evaluation import combine, fill_terms
from nearfit.polynomial.basis.model import Model, TermTables
from nearfit.polynomial.basis.recurrence import NODE, SCALE
from nearfit.polynomial.basis.rows import RowChunk, subset
from nearfit.polynomial.solver.gram import fill_root_weights
from nearfit.polynomial.solver.normal_equations import ROWS, Solution

# What is scored. Means are weighted, and y is scaled as in the basis.
MEAN_SQUARE, LOO_SQUARE, CAPPED_SQUARE, CAPPED_FOURTH, LARGEST = range(5)

# 1 − h errs by about 2⁻¹⁰⁰, so below this r / (1 − h) would have fewer than ten digits.
_LEAST_ONE_MINUS_H = 2.0**-64
_CAP = 10.0  # a leverage of 0.9


class Scores(NamedTuple):
    """Some rows' share of the scores."""

    table: Floats  # a row for each degree
    unit_leverage: list[tuple[int, RowChunk]]
    """Each row whose leverage is all but 1, and the degree from which it is.

    From that degree on, its leave-one-out error is not in the table.
    """


def score(
    model: Model, solution: Solution, weight: Floats, degrees: int, is_fitted: bool, rows: RowChunk
) -> Scores:
    """Score the first few degrees on rows that were fitted, or on others.

    Means are over `weight`, a pair scaled as in the basis.
    """
    ends = np.searchsorted(model.exponents.sum(axis=1), np.arange(degrees), "right")
    # As the terms use up the rows, every leverage nears 1 for good reason, so the cap is lifted.
    count = solution.stats[0, ROWS]
    caps = _CAP * (count / np.maximum(count - model.chosen.cumsum()[ends - 1], 1)) ** 3
    lanes, known_degrees = (
        aligned_zeros((degrees, LARGEST + 1, LANES), np.float64),
        np.empty(len(rows.y)),
    )
    fit = (
        solution.basis[0],
        solution.orthonormal[0],
        solution.projections[0],
        (weight[0], weight[1]),
    )
    _score(rows, model.tables, fit, ends, caps, lanes, known_degrees, scratch_block(model.size + 2))
    found = np.flatnonzero(known_degrees < degrees) if is_fitted else ()
    unit_leverage = [(int(known_degrees[i]), subset(rows, [i])) for i in found]
    return Scores(_joined(lanes.transpose(2, 0, 1)), unit_leverage)


def join_scores(parts: list[Scores]) -> Scores:
    unit_leverage = [row for part in parts for row in part.unit_leverage]
    return Scores(_joined(np.array([part.table for part in parts])), unit_leverage)


def _joined(tables: Floats) -> Floats:
    with np.errstate(over="ignore"):
        table: Floats = tables.sum(axis=0)
    table[:, LARGEST] = tables[:, :, LARGEST].max(axis=0)
    return table


@inline
def _add_product(lanes: Floats, degree: int, what: int, a: Lanes, b: Lanes) -> None:
    store(lanes, (degree, what, 0), multiply_add(a, b, load(lanes, (degree, what, 0))))


@inline
def _record(
    lanes: Floats, degree: int, error: Lanes, root: Lanes, inflation: Lanes, cap: float
) -> None:
    """Add a vector of rows, given |r|, the root of their share of the weight, and 1 / (1 − h)."""
    weighted = error * root
    gain = weighted * weighted * inflation  # what the row adds to the sum of squares
    capped_inflation = minimum(inflation, splat(cap))
    _add_product(lanes, degree, MEAN_SQUARE, weighted, weighted)
    _add_product(lanes, degree, LOO_SQUARE, gain, inflation)
    _add_product(lanes, degree, CAPPED_SQUARE, gain, capped_inflation)
    _add_product(lanes, degree, CAPPED_FOURTH, gain * capped_inflation, gain * capped_inflation)
    store(lanes, (degree, LARGEST, 0), maximum(load(lanes, (degree, LARGEST, 0)), error))


@kernel
def _score(
    rows: RowChunk,
    tables: TermTables,
    fit: tuple[Floats, Floats, Floats, dd.Pair],
    ends: Ints,
    caps: Floats,
    lanes: Floats,
    known_degrees: Floats,
    block: Floats,
) -> None:
    x, y, weights, _, is_sigma = rows
    basis, orthonormal, projections, weight = fit
    roots, y_node, y_scale = len(tables.links) - 1, basis[-2, 0, NODE], basis[-2, 0, SCALE]
    share = dd.divide((1.0, 0.0), dd.square_root(weight))
    for first in range(0, len(y), BLOCK):
        count = minimum(BLOCK, len(y) - first)
        fill_terms(block, tables.links, tables.roles, basis, x, first, count)
        fill_root_weights(block, roots, weights, is_sigma, basis[-1, 0, SCALE], first, count)
        for i in range(0, count, LANES):
            root = dd.multiply(get(block, roots, i), share)
            high, low = dd.two_sum(load_some(y, first + i, count - i, y_node), splat(-y_node))
            residual, one_minus_h = (high * y_scale, low * y_scale), (splat(1.0), splat(0.0))
            known = splat(0.0)
            for degree in range(len(ends)):
                for k in range(ends[degree - 1] if degree else 0, ends[degree]):
                    high, low = combine(block, i, orthonormal, k, k + 1)
                    high, low = dd.two_sum(-high, -low)
                    residual = dd.add_product(residual, (high, low), entry(projections, 0, k))
                    high, low = dd.multiply((high, low), root)
                    one_minus_h = dd.add_product(one_minus_h, (high, low), (-high, -low))
                error = select(lane_numbers() < count - i, abs(residual[0]), 0.0)
                is_known = one_minus_h[0] > _LEAST_ONE_MINUS_H
                known += select(is_known, 1.0, 0.0)
                inflation = select(is_known, 1.0 / one_minus_h[0], 0.0)
                _record(lanes, degree, error, root[0], inflation, caps[degree])
            store_some(known_degrees, first + i, count - i, known)
