"""`fit`: one polynomial by least squares.

What only an option needs is imported when that option is used, so that a plain fit starts sooner.
"""

from nearfit.core.inputs.samples import ArrayOrFrame, Columns, NanPolicy, read_columns
from nearfit.polynomial.basis.data import ChunkedData, data_of, held_data_of
from nearfit.polynomial.results.estimates import Estimates
from nearfit.polynomial.results.fit import Fit
from nearfit.polynomial.solver.gram import Gram
from nearfit.polynomial.solver.least_squares import least_squares
from nearfit.polynomial.solver.rank import no_rows
from nearfit.polynomial.spec import Degree, Errors, FitSpec, Points, Powers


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


def fit_table(table: Columns, spec: FitSpec) -> Fit:
    """The fit of rows that are in memory."""
    if not spec.needs_all_rows:
        return fit_data(data_of(table, spec.threads), spec)
    data = held_data_of(table, spec.threads)
    if not len(data.rows.y):
        raise no_rows(spec.model(len(table.x)))
    if not spec.robust:
        return fit_data(data, spec)
    from nearfit.polynomial.adaptive import robust_fits

    [(_, model, solution)], comparison = robust_fits(data, spec)
    return Fit(Estimates(model, solution, data.schema, is_robust=True), spec.threads, comparison)


def fit_data(data: ChunkedData, spec: FitSpec, sums: Gram | None = None) -> Fit:
    """The fit of rows that may be read anew for each pass. `sums` spares the first pass."""
    if spec.chooses_degree:
        from nearfit.polynomial.selection.compare import choose_models

        [(_, model)], comparison = choose_models(data, spec)
    else:
        model, comparison = spec.equations(data.schema.predictors), None
    solution = least_squares(model, data, None if comparison else sums)
    estimates = Estimates(model, solution, data.schema)
    if spec.errors != "equal":
        from nearfit.polynomial.sandwich.covariance import with_errors

        estimates = with_errors(estimates, data, spec)
    return Fit(estimates, spec.threads, comparison)
