"""How much each row bears on its fit: for leverages, and for errors that come from residuals."""

from typing import NamedTuple

import numpy as np

from nearfit.core import doubledouble as dd
from nearfit.core.arrays import Floats
from nearfit.core.jit.decorators import inline, kernel
from nearfit.core.simd import LANES, load, lowest, maximum, minimum, multiply_add, splat
from nearfit.core.simd.items import item
from nearfit.polynomial.basis.blocks import BLOCK, get, load_some, scratch_block, store_some
from nearfit.polynomial.basis.evaluation import combine, fill_terms
from nearfit.polynomial.basis.model import Model
from nearfit.polynomial.basis.recurrence import SCALE
from nearfit.polynomial.basis.rows import Fields, RowChunk
from nearfit.polynomial.solver.gram import fill_root_weights
from nearfit.polynomial.solver.solution import ROOT_WEIGHT, ROOT_WEIGHT_REST, Solution

# Single floats give 13 digits where the polynomials cancel little and no leverage is near 1.
_LONGEST_IN_FLOATS, _LEAST_IN_FLOATS = 64.0, 0.25


class Influence(NamedTuple):
    """Values for each row. The first two are multiplied by √(the row's share of the weight)."""

    design: Floats  # (terms, rows): the orthonormal polynomials
    residuals: Floats  # scaled as y is in the basis
    one_minus_h: Floats  # right even where the leverage h is all but 1

    @property
    def leverages(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self.design, self.design))


def influence_of(model: Model, solution: Solution, rows: RowChunk) -> Influence:
    """The influence of each row on its own group's solution. The rows must not share their x."""
    out = np.empty((model.size + 2, len(rows.y)))
    fit = solution.basis, solution.series, solution.orthonormal, solution.stats
    _measure(rows[:], model.tables[:], fit, out, scratch_block(model.size + 2))
    return Influence(out[:-2], out[-2], out[-1])


@inline
def _longest(polynomials: Floats) -> float:
    """The greatest 1-norm of the coefficients."""
    longest = 0.0
    for k in range(len(polynomials)):
        length = 0.0
        for j in range(k + 1):
            length += abs(item(polynomials, k, j, 0))
        longest = maximum(length, longest)
    return longest


@kernel
def _measure(rows: Fields, tables: Fields, fit: Fields, out: Floats, block: Floats) -> None:
    (x, y, weights, starts, is_sigma), (links, roles, _) = rows, tables
    bases, series, orthonormals, stats = fit
    terms, y_axis = len(links) - 1, bases.shape[1] - 2
    for group in range(len(bases)):
        basis, orthonormal, stop = bases[group], orthonormals[group], item(starts, group + 1)
        y_scale, gain = item(basis, y_axis, 0, SCALE), item(basis, y_axis + 1, 0, SCALE)
        whole = item(stats, group, ROOT_WEIGHT) * gain, item(stats, group, ROOT_WEIGHT_REST) * gain
        share = dd.divide((1.0, 0.0), whole)
        is_benign = _longest(orthonormal) <= _LONGEST_IN_FLOATS
        for first in range(item(starts, group), stop, BLOCK):
            count = minimum(BLOCK, stop - first)
            fill_terms(block, links, roles, basis, x, first, count)
            fill_root_weights(block, terms, weights, is_sigma, gain, first, count)
            for i in range(0, count, LANES):
                root, rest = dd.multiply(get(block, terms, i), share), (splat(1.0), splat(0.0))
                for k in range(terms if is_benign else 0):
                    value = splat(0.0)
                    for j in range(k + 1):
                        value = multiply_add(load(block, (j, i)), item(orthonormal, k, j, 0), value)
                    value *= root[0]
                    rest = multiply_add(-value, value, rest[0]), rest[1]
                    store_some(out[k], first + i, count - i, value)
                if not is_benign or lowest(rest[0]) < _LEAST_IN_FLOATS:
                    rest = splat(1.0), splat(0.0)
                    for k in range(terms):
                        high, low = combine(block, i, orthonormal, k, k + 1)
                        high, low = dd.multiply(dd.two_sum(high, low), root)
                        rest = dd.add_product(rest, (high, low), (-high, -low))
                        store_some(out[k], first + i, count - i, high)
                high, low = combine(block, i, series[group], 0, terms)
                residual = load_some(y, first + i, count - i, 0.0) * y_scale - high - low
                store_some(out[terms], first + i, count - i, residual * root[0])
                store_some(out[terms + 1], first + i, count - i, rest[0])
