"""The terms among which each group's degree is sought."""

import math
from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.stats.runs import Runs
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.model import Model, Term, full_model
from nearfit.polynomial.basis.rows import RowChunk
from nearfit.polynomial.selection.nested import NestedFits
from nearfit.polynomial.solver.fallbacks.newton import newton_basis
from nearfit.polynomial.solver.least_squares import least_squares, sum_data
from nearfit.polynomial.solver.normal_equations import solve
from nearfit.polynomial.solver.rank import collinear_terms, no_rows
from nearfit.polynomial.solver.solution import RANK
from nearfit.polynomial.spec import FitSpec

USUAL_DEGREE = 20
_USUAL_TERMS = 250
_RESTRAINED_TERMS = 45  # these are compared in decimals, at a cost that grows as their cube

_Points = tuple[Floats, Runs]  # a line for each predictor, and the groups along it


def highest_model(predictors: Predictors, spec: FitSpec) -> Model:
    """The model at which a search ends."""
    count = len(predictors.origins)
    terms = _RESTRAINED_TERMS if spec.is_restrained else _USUAL_TERMS
    top = _usual_degree(count, terms) if spec.max_degree is None else int(spec.max_degree)
    return spec.restrained(full_model(count, top, spec.intercept), predictors)


@lru_cache(maxsize=64)
def _usual_degree(predictors: int, terms: int) -> int:
    usual = (d for d in range(2, USUAL_DEGREE + 1) if math.comb(predictors + d, d) <= terms)
    return max(usual, default=1)


def candidates(data: ChunkedData, spec: FitSpec, spare: int) -> Iterator[tuple[Ints, NestedFits]]:
    """The fits up to the highest degree that leaves `spare` more distinct points than terms.

    Groups with the same terms come together, with their places.
    """
    highest = highest_model(data.schema.predictors, spec)
    lowest = up_to(highest, highest.lowest_degree)
    points, runs = _distinct_points(data, highest, highest.size + 1)
    if not runs.sizes.all():
        raise no_rows(lowest)
    counts = runs.sizes if spec.intercept else runs.count(np.asarray(points.any(axis=0)))
    counts = counts + (highest.parameters - highest.free)  # a point counts as a row
    tops = _degree_within(highest, counts - spare)
    for top in sorted(set(tops.tolist())):
        places = np.flatnonzero(tops == top)
        fits = NestedFits.of(up_to(highest, top), data.some(tops == top))
        for chosen, own in _without_dependent_terms(highest, fits, counts[places]):
            if (is_short := own.degrees <= lowest.degree).any():
                # This raises the reason, unless only the scores are out of reach.
                least_squares(lowest, own.data.some(is_short))
                raise InputError(
                    "the rows are too ill-conditioned to compare degrees; give a ", Name("degree")
                )
            yield places[chosen], own


def _without_dependent_terms(
    highest: Model, fits: NestedFits, counts: Ints
) -> Iterator[tuple[Array, NestedFits]]:
    """Leave out dependent terms, such as the square of a column of 0 and 1, and search on.

    `counts` are each group's number of distinct points. Yields an index of groups, and their fits.
    """
    is_cut = (fits.degrees <= highest.degree) & (highest.predictors > 1 and not highest.ridge)
    if is_cut.any() and fits.model.degree < highest.degree:
        # Where as many terms as points are independent, only the points ran out.
        higher = full_model(highest.predictors, fits.model.degree + 1, bool(highest.chosen[0]))
        sums = sum_data(higher, fits.data)
        ranks = solve(higher, sums, are_many=fits.data.are_many)[0].stats[:, RANK]
        is_cut &= (ranks - (not highest.chosen[0]) < counts) | (fits.degrees <= fits.model.degree)
    is_kept = np.ones(len(counts), bool)
    for place in np.flatnonzero(is_cut).tolist():
        data = fits.data.one(place)
        if terms := _independent_terms(highest, data):
            model = highest.with_terms(terms)
            model = up_to(model, int(_degree_within(model, counts[place] - 1)))
            if model.degree >= fits.degrees[place]:
                is_kept[place] = False
                yield np.array([place]), NestedFits.of(model, data)
    if is_kept.any():
        yield is_kept, fits.some(is_kept)


def _independent_terms(model: Model, data: ChunkedData) -> tuple[Term, ...]:
    """The terms of a full model, without the dependent ones and their multiples."""
    basis = newton_basis(model, data, sum_data(model, data).basis)[0][0]
    dependent = model.exponents[collinear_terms(model, data, basis)]
    is_multiple = np.asarray((model.exponents[:, None] >= dependent).all(axis=2)).any(axis=1)
    return model.terms_at(model.chosen & ~is_multiple)


def _parameters_by_degree(model: Model) -> Ints:
    return np.bincount(model.degrees[model.chosen]).cumsum()


def up_to(model: Model, degree: int) -> Model:
    """The model without its terms above a degree."""
    if degree == model.degree:
        return model
    return model.with_terms(model.terms[: _parameters_by_degree(model)[degree]])


def _degree_within(model: Model, parameters: Ints) -> Ints:
    """The highest degree that has at most so many terms, or else the lowest."""
    degrees = _parameters_by_degree(model).searchsorted(parameters, "right") - 1
    return np.maximum(degrees, model.lowest_degree)


def _distinct_points(data: ChunkedData, model: Model, enough: int) -> _Points:
    """Each group's distinct rows of x; it may stop once it has more than `enough`."""
    found: list[_Points] = []

    def work(rows: RowChunk) -> _Points:
        if found:
            return found[0]
        points = rows.x.reshape(model.predictors, len(rows.y)), Runs(rows.starts)
        some = _distinct(_first(points, 4 * enough))
        if ((some[1].sizes <= enough) & (points[1].sizes > 4 * enough)).any():
            some = _distinct(points)
        some = _first(some, enough + 1)
        if some[1].sizes[0] > enough:
            found.append(some)
        return some

    def combine(parts: list[_Points]) -> _Points:
        x = np.hstack([part[0] for part in parts])
        return _first(_distinct((x, Runs.of_sizes([x.shape[1]]))), enough + 1)

    return data.reduce(model, work, combine)


def _first(points: _Points, count: int) -> _Points:
    x, runs = points
    if runs.sizes.max() <= count:
        return points
    first = Runs.of_sizes(np.minimum(runs.sizes, count))
    return x[:, first.positions + first.spread(runs.firsts)], first


def _distinct(points: _Points) -> _Points:
    x, runs = points
    if not x.size:
        return points
    x = runs.sort(x[0])[None] if len(x) == 1 else x[:, runs.order(*x)]
    is_new = np.ones(x.shape[1], bool)
    is_new[1:] = (x[:, 1:] != x[:, :-1]).any(axis=0)
    is_new[runs.firsts] = True
    return x.compress(is_new, axis=1), Runs.of_sizes(runs.count(is_new))
