"""From an accumulator's state to its fits, by the fewest passes that give every digit."""

import copy
from collections.abc import Callable

import numpy as np

from nearfit.core.arrays import Ints
from nearfit.core.errors import InputError, Message, NoUniqueFit
from nearfit.core.inputs.factorize import label_array, label_order
from nearfit.core.inputs.samples import Columns
from nearfit.core.tables.by_group import Failure
from nearfit.polynomial.basis.data import ChunkedData
from nearfit.polynomial.basis.recurrence import HIGH, SCALE
from nearfit.polynomial.basis.rows import RowChunk
from nearfit.polynomial.basis.terms import term_name
from nearfit.polynomial.fit import fit_data
from nearfit.polynomial.grouped.fit_many import mark_failed
from nearfit.polynomial.results.estimates import GIVE_AGAIN, Estimates
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.results.fits import Fits
from nearfit.polynomial.sandwich.covariance import Measurement
from nearfit.polynomial.solver.fallbacks import residuals
from nearfit.polynomial.solver.fallbacks.refine import refine
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.least_squares import solve_sums
from nearfit.polynomial.solver.rank import too_few_rows
from nearfit.polynomial.solver.solution import (
    ILL_CONDITIONED,
    NEARLY_EXACT,
    OSCILLATING,
    RANK,
    RANK_DEFICIENT,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    part_of,
)
from nearfit.polynomial.spec import FitSpec
from nearfit.polynomial.streaming.second_pass import SecondPass
from nearfit.polynomial.streaming.state import AccumulatorState

_DATE_TOLERANCE = 2.0**-40  # the documented "about 1e-12"


def finish_one(state: AccumulatorState, spec: FitSpec, second_pass: SecondPass | None) -> Fit:
    """The fit of a stream that has no groups."""
    if second_pass:
        return fit_data(second_pass.data(), spec, None if state.rounds_unlike_fit else state.sums)
    state.model = spec.restrained(state.model, state.schema.predictors)
    solution = _accept_one_pass(state, _solve(state))
    return Fit(Estimates(state.model, solution, state.schema), spec.threads)


def finish_many(state: AccumulatorState, spec: FitSpec, second_pass: SecondPass | None) -> Fits:
    """The fits of a stream's groups or series."""
    state.model = spec.restrained(state.model, state.schema.predictors)
    if second_pass and state.rounds_unlike_fit:
        state = second_pass.summed_anew()
    solution = _solve(state)
    if second_pass:
        failures = _finish_with_rows(solution, second_pass)
    else:
        failures = _finish_groups(solution, lambda _, own: _accept_one_pass(state, own))
    estimates = Estimates(state.model, solution, state.schema)
    if second_pass and spec.errors != "equal":
        estimates = _with_errors(estimates, second_pass)
    labels = label_array(list(state.places))
    order = label_order(labels) if state.schema.by else np.arange(len(labels))
    ranks = np.argsort(order)
    failures = {int(ranks[i]): why for i, why in failures.items()}
    return Fits(estimates.some(order), labels[order], failures)


def _with_errors(estimates: Estimates, second_pass: SecondPass) -> Estimates:
    measurement, count = Measurement(estimates, second_pass.spec), 0
    for grouping, places in second_pass.groupings():
        data = grouping.gather(np.arange(len(places)), second_pass.threads)
        measurement.add(places, data)
        count += len(data.rows.y)
    second_pass.check_count(count)
    return measurement.result()


def _finish_groups(
    solution: Solution, finish: Callable[[int, Solution], object]
) -> dict[int, Failure]:
    """Call `finish` on a view of each unsolved group, and return why any failed."""
    failures = {}
    for place in np.flatnonzero(solution.stats[:, STATUS] != SOLVED).tolist():
        try:
            finish(place, part_of(solution, slice(place, place + 1)))
        except InputError as error:
            failures[place] = Failure.of(error)
    mark_failed(solution, list(failures))
    return failures


def _solve(state: AccumulatorState) -> Solution:
    """The fast path. A group that the rounding of its dates could move is ill-conditioned."""
    solution, _ = solve_sums(state.model, state.sums, are_many=state.schema.is_grouped)
    for axis, origin in enumerate(state.schema.predictors.origins):
        if origin is not None and state.rounds_unlike_fit:
            rounding = 2.0**-52 * solution.bounds[:, axis, HIGH] * solution.basis[:, axis, 0, SCALE]
            sensitivity = np.abs(solution.orthonormal[:, 1:, 1:, 0]).max(axis=(1, 2), initial=0.0)
            status, could_move = solution.stats[:, STATUS], rounding * sensitivity > _DATE_TOLERANCE
            status[could_move & (status < ILL_CONDITIONED)] = ILL_CONDITIONED
    return solution


def _accept_one_pass(state: AccumulatorState, solution: Solution) -> Solution:
    """One group's solution if its coefficients are right, even if its residuals are unresolved."""
    model, (rows, status, rank) = state.model, solution.stats[0, [ROWS, STATUS, RANK]].astype(int)
    if status <= OSCILLATING and rows >= model.least_rows:
        return solution
    # Without the rows, only the first dependent term and its multiples can be named.
    first = model.exponents[min(rank, model.size - 1)]
    dependent = model.chosen & (model.exponents >= first).all(axis=1)
    if rows < model.least_rows:
        raise too_few_rows(model, rows, dependent)
    cause = "the rows are too ill-conditioned (outliers, clusters, a far offset or extreme weights)"
    if state.rounds_unlike_fit:
        cause += ", or their times too close together and out of order,"
    reason = Message(cause, " for one pass to give every digit; lower the degree, or ", GIVE_AGAIN)
    if status != RANK_DEFICIENT or model.restraints:
        raise InputError(reason)
    term = term_name(first, state.schema.predictors.labels)
    raise NoUniqueFit(
        f"there are too few distinct x to determine the term {term}, or ",
        reason,
        terms=model.terms_at(dependent),
    )


def _finish_with_rows(solution: Solution, second_pass: SecondPass) -> dict[int, Failure]:
    """Measure small residuals in one pass; in another, gather the rows of groups still unsolved."""
    model, schema = second_pass.state.model, second_pass.state.schema
    if NEARLY_EXACT in solution.stats[:, STATUS]:
        _measure_residuals(solution, second_pass)
    stats = solution.stats.T
    needs_rows = (stats[STATUS] != SOLVED) & (stats[ROWS] >= model.least_rows)
    gathered: dict[int, list[Columns]] = {i: [] for i in np.flatnonzero(needs_rows).tolist()}
    for grouping, places in second_pass.groupings() if gathered else ():
        for i in np.flatnonzero(needs_rows[places]).tolist():  # a view would keep the whole chunk
            gathered[places[i]].append(copy.deepcopy(grouping.one(i)))

    def fall_back(place: int, own: Solution) -> Solution:
        if place not in gathered:
            return _accept_one_pass(second_pass.state, own)
        data = ChunkedData(gathered[place], schema, second_pass.threads, are_many=True)
        for error in refine(model, data, own).values():
            raise error
        return own

    return _finish_groups(solution, fall_back)


def _measure_residuals(solution: Solution, second_pass: SecondPass) -> None:
    model, measures = second_pass.state.model, residuals.blank_measures(len(solution.stats))
    count = 0
    for grouping, places in second_pass.groupings():

        def work(groups: slice, rows: RowChunk, _: Gram, places: Ints = places) -> int:
            own = places[groups]
            more = residuals.measure(model, part_of(solution, own), rows)
            measures[own] = residuals.join_measures([measures[own], more])
            return len(rows.y)

        count += sum(grouping.map(model, work, second_pass.threads))
    second_pass.check_count(count)
    residuals.settle(solution, measures)
