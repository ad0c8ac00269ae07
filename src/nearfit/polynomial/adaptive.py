"""Fits that are robust or choose their own degree, for one group or a batch of them."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.polynomial.basis.data import GroupedData
from nearfit.polynomial.basis.model import MAX_DEGREE, Model, full_model
from nearfit.polynomial.results.comparison import Comparison
from nearfit.polynomial.robust.reweighting import fit_robustly
from nearfit.polynomial.robust.rows import RobustRows
from nearfit.polynomial.robust.start import start
from nearfit.polynomial.selection.compare import choose_models
from nearfit.polynomial.solver.least_squares import least_squares
from nearfit.polynomial.solver.solution import Solution, part_of
from nearfit.polynomial.spec import FitSpec

_MOST_ALTERNATIONS = 6


class SomeFits(NamedTuple):
    """The fits of those groups that have the same terms."""

    places: Ints
    model: Model
    solution: Solution


def fit_groups(data: GroupedData, spec: FitSpec) -> list[SomeFits]:
    """The fits of groups that are robust or choose their degree. Raises if any has no fit."""
    if spec.robust:
        return robust_fits(data, spec)[0]
    return [
        SomeFits(places, model, least_squares(model, data.some(_mask(places, data.groups))))
        for places, model in choose_models(data, spec)[0]
    ]


def _mask(places: Ints, size: int) -> Array:
    mask = np.zeros(size, bool)
    mask[places] = True
    return mask


def robust_fits(data: GroupedData, spec: FitSpec) -> tuple[list[SomeFits], Comparison | None]:
    """The groups' robust fits, and for one group the comparison behind an automatic degree.

    Choosing the degree and reweighting alternate until a degree comes up a second time.
    """
    rows, groups = RobustRows.of(data), data.groups
    if not spec.chooses_degree:
        model = spec.equations(data.schema.predictors)
        solution = fit_robustly(rows, model, np.ones(len(rows.y)))[0]
        return [SomeFits(np.arange(groups), model, solution)], None
    weights, found = _first_weights(rows, spec), list[SomeFits]()
    latest = np.zeros(groups, np.int64)  # each group's place in `found`
    is_tried, goes_on = np.zeros((groups, MAX_DEGREE + 1), bool), np.ones(groups, bool)
    for _ in range(_MOST_ALTERNATIONS):
        some, index = rows.some(goes_on)
        models, comparison = choose_models(some.data(weights[index]), spec)
        active, goes_on = np.flatnonzero(goes_on), np.zeros(groups, bool)
        for chosen, model in models:
            places = active[chosen][~is_tried[active[chosen], model.degree]]
            if len(places):
                some, index = rows.some(_mask(places, groups))
                solution, weights[index] = fit_robustly(some, model, weights[index])
                is_tried[places, model.degree] = goes_on[places] = True
                latest[places] = len(found)
                found.append(SomeFits(places, model, solution))
        if not goes_on.any():
            break
    return [
        SomeFits(places[is_latest], model, part_of(solution, is_latest))
        for i, (places, model, solution) in enumerate(found)
        if (is_latest := latest[places] == i).any()
    ], comparison


def _first_weights(rows: RobustRows, spec: FitSpec) -> Floats:
    """The first choice leaves out the rows that a cubic, or failing that a line, finds wild."""
    weights, pending = np.ones(len(rows.y)), np.ones(len(rows.runs), bool)
    for degree in (3, 1) if len(rows.x) == 1 else (1,):
        if pending.any():
            some, index = rows.some(pending)
            kept, _, is_found = start(some, full_model(len(rows.x), degree, spec.intercept))
            weights[index] = kept | ~some.runs.spread(is_found)
            pending[np.flatnonzero(pending)[is_found]] = False
    return weights
