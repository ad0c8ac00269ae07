"""Fitting many groups or series at once: the interface."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearfit.core.arrays import column_names
from nearfit.core.samples import read_table
from nearfit.core.threads import thread_count
from nearfit.polynomial import residuals
from nearfit.polynomial.collection import Fits
from nearfit.polynomial.fitted import Fitted
from nearfit.polynomial.grouping import check_group_count, group
from nearfit.polynomial.least_squares import refine
from nearfit.polynomial.model import Request
from nearfit.polynomial.robust import Reweighting
from nearfit.polynomial.rows import Rows, Source
from nearfit.polynomial.solve import (
    NEARLY_EXACT,
    ROWS,
    SOLVED,
    STATUS,
    Solution,
    blank_solution,
    part_of,
    solve,
)
from nearfit.polynomial.sums import Sums, blank_frames

__all__ = ["Fits", "fit_many"]


def fit_many(
    x: Any,
    y: Any,
    degree: int | None = None,
    *,
    by: Any = None,
    weights: Any = None,
    sigma: Any = None,
    intercept: bool = True,
    terms: Any = None,
    robust: bool = False,
    nan_policy: str = "raise",
    threads: int | None = None,
) -> Fits:
    """One fit for each label in `by`, or for each column of a y of shape (rows, series).

    Labels may be numbers, text, dates or several columns of these, in any order. With
    `nan_policy="omit"` a gap in one series costs only that series a row. A group whose rows do not
    determine its fit is named in a warning and in `Fits.failed`. The other arguments are `fit`'s.
    """
    table = read_table(x, y, weights, sigma, nan_policy, series=by is None)
    request, threads = Request(degree, terms, bool(intercept)), thread_count(threads)
    if request.searches:
        raise ValueError(
            "fit_many gives every group the same degree; pass a number, or call fit on each"
        )
    model, grouping = request.model(len(table.x)), group(table, by, threads)
    if not len(table.y) or not len(grouping.labels):
        raise ValueError("there are no rows to fit")
    check_group_count(model, len(grouping.labels))
    solution = blank_solution(model, *blank_frames(model, len(grouping.labels)))

    def solve_some(groups: slice, rows: Rows, sums: Sums) -> None:
        some = part_of(solution, groups)
        if solve(model, sums, some)[1] != SOLVED and NEARLY_EXACT in some.stats[:, STATUS]:
            residuals.settle(some, residuals.measure(model, some, rows))

    def finish(place: int, attempt: Solution) -> Solution:
        rows = grouping.part(slice(place, place + 1))
        if robust:
            return Reweighting(rows, threads).solve(model)
        return refine(model, Source([rows], table.predictors, threads), attempt)

    grouping.map(model, solve_some, threads)
    reasons = finish_groups(solution, finish, every=bool(robust))
    fitted = Fitted(
        model, solution, table.predictors, table.y_name, table.sigma is not None, bool(robust)
    )
    return Fits(fitted, grouping.labels, reasons, label_names(by)).warn_of_failures()


def label_names(by: Any) -> tuple[str, ...] | None:
    """The headings of the labels in a table of results."""
    return None if by is None else column_names(by) or ("group",)


def finish_groups(
    solution: Solution, finish: Callable[[int, Solution], Solution], every: bool = False
) -> dict[int, str]:
    """Replace each unfinished group by what `finish` makes of it; return why any failed."""
    reasons = {}
    for place in np.flatnonzero(every | (solution.stats[:, STATUS] != SOLVED)).tolist():
        own = part_of(solution, slice(place, place + 1))
        try:
            for array, finished in zip(own, finish(place, own), strict=True):
                array[:] = finished
        except ValueError as error:
            reasons[place], rows = str(error), own.stats[0, ROWS]
            for array in own:
                array.fill(np.nan)
            own.stats[0, ROWS] = rows
    return reasons
