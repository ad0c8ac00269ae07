"""The errors of every degree at once, in one pass.

Each degree's fit is the one before plus its share of the orthonormal polynomials, and a row's
leverage h grows by their squares. The error of predicting a row from the others is r / (1 − h).
"""

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats, Ints
from nearfit.core.compiling import inline, kernel
from nearfit.core.simd import (
    LANES,
    Lanes,
    fma,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from nearfit.polynomial.basis import NODE, SCALE, entry
from nearfit.polynomial.blocks import BLOCK, get, load_some, scratch_block
from nearfit.polynomial.evaluation import combine, fill_terms
from nearfit.polynomial.model import Model, Plan
from nearfit.polynomial.rows import Rows
from nearfit.polynomial.solve import Solution
from nearfit.polynomial.sums import fill_root_weights

# What is scored. Means are weighted, and y is scaled as in the basis.
MEAN_SQUARE, LEFT_OUT_SQUARE, LEFT_OUT_FOURTH, LARGEST = range(4)

_LEAST_SLACK = 2.0**-84  # a smaller 1 − h is lost in rounding


def score(model: Model, solution: Solution, weight: Floats, degrees: int, rows: Rows) -> Floats:
    """Some rows' share of the scores of the first few degrees.

    `weight` is the total that means are divided by, as a pair, scaled as in the basis.
    """
    ends = np.searchsorted(model.exponents.sum(axis=1), np.arange(degrees), "right")
    lanes = np.zeros((degrees, 4, LANES))
    polynomials = solution.basis[0], solution.orthonormal[0], solution.projections[0]
    block = scratch_block(model.size + 2)
    _score(rows, model.plan, polynomials, (weight[0], weight[1]), ends, lanes, block)
    return join_scores(list(lanes.transpose(2, 0, 1)))


def join_scores(parts: list[Floats]) -> Floats:
    with np.errstate(over="ignore"):
        scores: Floats = np.sum(parts, axis=0)
    scores[:, LARGEST] = np.max(parts, axis=0)[:, LARGEST]
    return scores


@inline
def _add_square(lanes: Floats, degree: int, what: int, value: Lanes) -> None:
    store(lanes, (degree, what, 0), fma(value, value, load(lanes, (degree, what, 0))))


@kernel
def _score(
    rows: Rows,
    plan: Plan,
    polynomials: tuple[Floats, Floats, Floats],
    weight: tuple[float, float],
    ends: Ints,
    lanes: Floats,
    block: Floats,
) -> None:
    x, y, weights, _, is_sigma = rows
    basis, orthonormal, projections = polynomials
    roots, y_node, y_scale = len(plan.links) - 1, basis[-2, 0, NODE], basis[-2, 0, SCALE]
    share = dd.divide((1.0, 0.0), dd.square_root(weight))
    for first in range(0, len(y), BLOCK):
        count = minimum(BLOCK, len(y) - first)
        fill_terms(block, plan.links, plan.roles, basis, x, first, count)
        fill_root_weights(block, roots, weights, is_sigma, basis[-1, 0, SCALE], first, count)
        for i in range(0, count, LANES):
            is_row = lane_numbers() < count - i
            root = dd.multiply(get(block, roots, i), share)
            high, low = dd.two_sum(load_some(y, first + i, count - i, y_node), splat(-y_node))
            residual, slack = (high * y_scale, low * y_scale), (splat(1.0), splat(0.0))
            for degree in range(len(ends)):
                for k in range(ends[degree - 1] if degree else 0, ends[degree]):
                    high, low = combine(block, i, orthonormal, k, k + 1)
                    high, low = dd.two_sum(-high, -low)
                    residual = dd.add_product(residual, (high, low), entry(projections, 0, k))
                    high, low = dd.multiply((high, low), root)
                    slack = dd.add_product(slack, (high, low), (-high, -low))
                error = select(is_row, abs(residual[0]), 0.0)
                left_out = select(
                    is_row & (slack[0] < _LEAST_SLACK), np.inf, error * root[0] / slack[0]
                )
                left_out = select(is_row, left_out, 0.0)
                _add_square(lanes, degree, MEAN_SQUARE, error * root[0])
                _add_square(lanes, degree, LEFT_OUT_SQUARE, left_out)
                _add_square(lanes, degree, LEFT_OUT_FOURTH, left_out * left_out)
                place = degree, LARGEST, 0
                store(lanes, place, maximum(load(lanes, place), error))
