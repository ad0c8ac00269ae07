"""A basis for rows that Chebyshev polynomials do not suit: outliers, clusters, extreme weights.

Newton polynomials vanish at their nodes. Taking each node at the row where the last polynomial is
largest (Leja's order) is Gaussian elimination with pivoting, so the basis is well conditioned on
the rows however they lie.
"""

from decimal import Decimal
from functools import partial

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import LANES, highest, lane_numbers, maximum, minimum, select, splat
from nearfit.core.simd.items import item, set_item
from nearfit.polynomial.basis.blocks import load_some
from nearfit.polynomial.basis.conversion import collect, decimals, expansion, to_pairs
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model, model_of
from nearfit.polynomial.basis.recurrence import BACK, LEAST_EXPONENT, NODE, SCALE, WEIGHT, Y
from nearfit.polynomial.basis.rows import ABSENT, RowChunk, floats_of, root_weights
from nearfit.polynomial.solver.solution import NOISE, Solution

# A lighter row counts as this heavy, or the polynomials would be too large there to evaluate.
_LEAST_ROOT = 1e-10
_MOST_CANCELLATION = 2**60  # of the 106 bits with which a surface is evaluated, it leaves 14 digits
_FAR_CANCELLATION = 2.0**40  # at a point to pass through, beyond which it is made a node


def newton_basis(model: Model, data: ChunkedData, chebyshev: Floats) -> tuple[Floats, Ints]:
    """For each group, a basis with Newton polynomials in x, and y and weights as in `chebyshev`.

    Also returns, for each predictor, the first level that vanishes on every row, or one more than
    its highest power. With no uncentred factors, that counts its distinct values.
    """
    bases, distinct = chebyshev.copy(), np.zeros((data.groups, model.predictors), np.int64)
    for axis, degree in enumerate(model.exponents.max(axis=0).tolist()):
        steps = bases[:, axis]
        steps[..., SCALE], steps[..., BACK] = 1.0, 0.0
        # With a ridge the rows may run out before the levels do, and then any node will serve.
        middle, width = chebyshev[:, axis, 0, NODE], chebyshev[:, axis, 0, SCALE]
        for level in range(degree + 1):
            sizes, places = data.reduce(model, partial(_largest, bases, axis, level), _greatest)
            if not sizes.max() < np.inf:
                raise InputError("x or the weights span more than float64 can hold; rescale them")
            distinct[:, axis] += sizes > 0
            if level:
                exponents = np.maximum(np.frexp(sizes)[1], LEAST_EXPONENT)
                steps[:, level - 1, SCALE] = np.where(sizes > 0, np.ldexp(1.0, -exponents), width)
            if level < degree:
                places = np.where(sizes > 0, places, middle)
                steps[:, level, NODE] = 0.0 if level < model.tables.uncentred[axis] else places
    return bases, distinct


def _greatest(parts: list[Floats]) -> Floats:
    return max(parts, key=np.ndarray.tolist)


def holds_at_light_rows(solution: Solution) -> Array:
    """Which fits in a Newton basis are accurate even where weights let the basis grow large."""
    least, most = solution.bounds[:, WEIGHT].T
    with np.errstate(over="ignore", invalid="ignore"):
        growth = most / np.maximum(least, most * _LEAST_ROOT)
        return np.asarray(solution.stats[:, NOISE] * solution.condition * growth <= 2.0**-36)


def store_polynomials(
    model: Model, data: ChunkedData, solution: Solution, centres: Floats, powers: Array
) -> Solution:
    """Put the orthonormal polynomials and then the fit into a solution, in its own basis.

    They are given as the Decimal coefficients of powers of x − centre. The uncentred factors of a
    model that leaves terms out do not evaluate well, and are replaced.
    """
    if not model.chosen.all():
        every_term = model_of(model.terms_at(slice(None)))
        solution.basis[:] = newton_basis(every_term, data, solution.basis)[0]
    return write_polynomials(model, solution, centres, powers)


def write_polynomials(model: Model, solution: Solution, centres: Floats, powers: Array) -> Solution:
    """`store_polynomials` without the rows. The basis changes only if a point lies far out."""
    basis, y_size = solution.basis[0], np.abs(solution.bounds[0, Y]).max()
    y_size = max([y_size, *(abs(point[-1]) for point in model.points)]) * basis[Y, 0, SCALE]
    terms = expansion(model, decimals(basis), centres)
    polynomials = collect(powers, terms)
    if model.predictors == 1 and model.points and model.degree:
        far = decimals(model.points)[:, 0] - Decimal(centres[0])
        values = terms.dot(np.vander(far, model.size, increasing=True).T)
        if max(abs(polynomials[-1]).dot(abs(values))) > _FAR_CANCELLATION * y_size:
            _take_nodes_at_points(model, basis[0], solution.bounds[0, 0])
            polynomials = collect(powers, expansion(model, decimals(basis), centres))
    if model.predictors > 1 and abs(polynomials[-1]).sum() > _MOST_CANCELLATION * max(y_size, 1):
        raise InputError(
            "the surface is so much larger between the rows than at them that it cannot be "
            "evaluated; drop far outliers or nearly collinear predictors, or lower the degree"
        )
    pairs = to_pairs(polynomials)
    solution.orthonormal[0], solution.series[0, 0] = pairs[:-1], pairs[-1]
    return solution


def _take_nodes_at_points(model: Model, steps: Floats, bounds: Floats) -> None:
    """Make a Newton basis for one predictor, in which the points count as rows too."""
    low, high = bounds.tolist()
    rows = np.linspace(low, high, 2 * model.size) if steps[:, BACK].any() else steps[:, NODE]
    nodes = decimals([*rows.clip(low, high), low, high, *(point[0] for point in model.points)])
    values = np.full(len(nodes), Decimal(1))
    for step in steps:
        node = nodes[abs(values).argmax()]
        values *= nodes - node
        scale = float(1 / largest) if (largest := max(abs(values))) else 1.0
        step[:] = node, np.ldexp(0.5, np.frexp(scale)[1]), 0.0
        values *= Decimal(step[SCALE])


def _largest(bases: Floats, axis: int, level: int, rows: RowChunk) -> Floats:
    """Each group's largest magnitude of one Newton polynomial, and the last x that has it."""
    found, roots, predictors = np.zeros((2, len(bases))), ABSENT, bases.shape[1] - 2
    if len(rows.weights) and predictors == 1:  # in a product of several, it would count twice
        with np.errstate(over="ignore"):
            roots = floats_of(root_weights(rows))
    x = rows.x[axis * len(rows.y) : (axis + 1) * len(rows.y)]
    _find_largest(x, roots, rows.starts, bases, axis, level, found)
    return found


@kernel
def _find_largest(
    x: Floats, roots: Floats, starts: Ints, bases: Floats, axis: int, level: int, found: Floats
) -> None:
    for group in range(len(bases)):
        first, last = item(starts, group), item(starts, group + 1)
        gain = item(bases, group, bases.shape[1] - 1, 0, SCALE)
        sizes, places = splat(0.0), splat(0.0)
        for i in range(first, last, LANES):
            points, values = load_some(x, i, last - i, 0.0), splat(1.0)
            if len(roots):
                values = maximum(load_some(roots, i, last - i, 0.0) * gain, _LEAST_ROOT)
            for k in range(level):
                values *= points - item(bases, group, axis, k, NODE)
                values *= item(bases, group, axis, k, SCALE)
            # `minimum` makes NaN infinite.
            values = select(lane_numbers() < last - i, minimum(abs(values), np.inf), 0.0)
            is_better = (values > sizes) | (values == sizes) & (values > 0.0) & (points > places)
            sizes, places = maximum(values, sizes), select(is_better, points, places)
        set_item(found, 0, group, highest(sizes))
        set_item(found, 1, group, highest(select(sizes == highest(sizes), places, -np.inf)))
