"""`fit`: one polynomial by least squares."""

from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.inputs.samples import ArrayOrFrame, Columns, NanPolicy, read_columns
from nearfit.polynomial.basis.model import MAX_DEGREE, Model, full_model
from nearfit.polynomial.basis.rows import ChunkedData, GroupedData, data_of, held_data_of
from nearfit.polynomial.results.comparison import Comparison
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.robust.reweighting import fit_robustly
from nearfit.polynomial.robust.rows import RobustRows
from nearfit.polynomial.robust.start import start
from nearfit.polynomial.sandwich.covariance import with_errors
from nearfit.polynomial.selection.compare import choose_models
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.least_squares import least_squares
from nearfit.polynomial.solver.normal_equations import Solution, part_of
from nearfit.polynomial.solver.rank import no_rows
from nearfit.polynomial.spec import Degree, Errors, FitSpec, Points, Powers

_MOST_ALTERNATIONS = 6


def fit(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    degree: Degree = None,
    *,
    weights: ArrayOrFrame | None = None,
    sigma: ArrayOrFrame | None = None,
    intercept: bool = True,
    terms: Powers | None = None,
    max_error: float | None = None,
    max_degree: int | None = None,
    robust: bool = False,
    ridge: float = 0.0,
    through: Points | None = None,
    errors: Errors = "equal",
    lags: int | None = None,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Fit:
    """Fit a polynomial by least squares, right to the last digit.

    Parameters
    ----------
    x : array_like or frame of shape (rows,) or (rows, predictors)
        Numbers, dates or durations. Dates count in days from the earliest, and durations from 0.
    y : array_like of shape (rows,)
        The values to fit.
    degree : int or "auto", optional
        The highest total power, or "auto" to choose it by leave-one-out error. Give this, `terms`
        or `max_error`.
    weights : float or array_like of shape (rows,), optional
        Relative weights, proportional to 1 / variance. A row of weight 0 is left out.
    sigma : float or array_like of shape (rows,), optional
        Instead of `weights`, the known standard deviation of each y. Standard errors then come
        from it, and not from the residuals.
    intercept : bool, default True
        Whether to fit a constant term.
    terms : iterable of int or of tuple of int, optional
        The powers to fit, such as ``[0, 2]``, or ``[(0, 0), (1, 1)]`` for two predictors.
    max_error : float, optional
        Take the lowest degree at which no residual is larger than this.
    max_degree : int, optional
        Where "auto" and `max_error` stop. By default 20, or with several predictors the highest
        degree that has at most 250 terms.
    robust : bool, default False
        Whether to shed outliers, by bisquare reweighting.
    ridge : float, default 0
        Minimise Σ w·r² plus this times the sum of the squares of the coefficients, but for the
        constant. Statistics then use the effective degrees of freedom.
    through : iterable of (x, y), optional
        Points that the curve must pass through, such as ``[(0, 0)]``, or ``[((0, 0), 1)]`` for two
        predictors.
    errors : {"equal", "unequal", "autocorrelated"}, default "equal"
        What standard errors and intervals assume of the noise: that it is alike in all rows, but
        for their weights; that its size varies (HC3); or that rows which are near in x also share
        it (Newey-West). The coefficients do not depend on this.
    lags : int, optional
        With "autocorrelated", how many rows apart noise may be shared. By default it is chosen.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether a missing value is an error, or its row is left out.
    threads : int, optional
        By default one for each core. The result does not depend on it.

    Returns
    -------
    Fit
        The polynomial as a function, with its coefficients and their uncertainty.

    Raises
    ------
    NoUniqueFit
        If more than one polynomial fits the rows equally well.
    InputError
        If the input is bad, or float64 cannot hold the answer.

    See Also
    --------
    fit_many : One fit for each group or series.
    Accumulator : A fit of rows that arrive in chunks.
    compare_degrees : The errors of every degree.

    Examples
    --------
    >>> f = nf.fit([0, 1, 2, 3], [1, 2, 5, 10], degree=2)
    >>> f.coef
    array([1., 0., 1.])
    >>> f([4, 5])
    array([17., 26.])
    """
    spec = FitSpec.of(locals())
    return fit_table(read_columns(x, y, weights, sigma, nan_policy), spec)


class SomeFits(NamedTuple):
    """The fits of those groups that have the same terms."""

    places: Ints
    model: Model
    solution: Solution


def fit_table(table: Columns, spec: FitSpec) -> Fit:
    """The fit of rows that are in memory."""
    if not spec.needs_all_rows:
        return fit_data(data_of(table, spec.threads), spec)
    data = held_data_of(table, spec.threads)
    if not len(data.rows.y):
        raise no_rows(spec.model(len(table.x)))
    if not spec.robust:
        return fit_data(data, spec)
    [(_, model, solution)], comparison = _fit_robustly(data, spec)
    return Fit(Estimates(model, solution, data.schema, is_robust=True), spec.threads, comparison)


def fit_data(data: ChunkedData, spec: FitSpec, sums: Gram | None = None) -> Fit:
    """The fit of rows that may be read anew for each pass. `sums` spares the first pass."""
    if spec.chooses_degree:
        [(_, model)], comparison = choose_models(data, spec)
    else:
        model, comparison = spec.equations(data.schema.predictors), None
    solution = least_squares(model, data, None if comparison else sums)
    estimates = with_errors(Estimates(model, solution, data.schema), data, spec)
    return Fit(estimates, spec.threads, comparison)


def fit_groups(data: GroupedData, spec: FitSpec) -> list[SomeFits]:
    """The fits of groups that are robust or choose their degree. It raises if any has none."""
    if spec.robust:
        return _fit_robustly(data, spec)[0]
    return [
        SomeFits(places, model, least_squares(model, data.some(_mask(places, data.groups))))
        for places, model in choose_models(data, spec)[0]
    ]


def _mask(places: Ints, size: int) -> Array:
    mask = np.zeros(size, bool)
    mask[places] = True
    return mask


def _fit_robustly(data: GroupedData, spec: FitSpec) -> tuple[list[SomeFits], Comparison | None]:
    """With an automatic degree, choosing it and reweighting alternate until a degree repeats."""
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
