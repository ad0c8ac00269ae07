"""The function that makes a smooth."""

from numpy.typing import ArrayLike

from nearfit.core.inputs.samples import Columns, NanPolicy, Samples, read_columns
from nearfit.smoothing.inference.span_fit import SpanFit
from nearfit.smoothing.inference.span_search import best_span
from nearfit.smoothing.problem import SmoothingProblem
from nearfit.smoothing.result import Smooth
from nearfit.smoothing.shared.survey import Survey, survey_rows
from nearfit.smoothing.spec import KernelName, Radius, Side, SmoothSpec, Span
from nearfit.smoothing.ticks import in_coarsest_ticks, refuse_merged_integers, samples_in_ticks


def loess(
    x: ArrayLike,
    y: ArrayLike,
    span: Span = None,
    degree: int = 2,
    weights: ArrayLike | None = None,
    robust: bool = False,
    normalize: bool = True,
    *,
    window: int | None = None,
    radius: Radius = None,
    kernel: KernelName = "tricube",
    side: Side = "both",
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Smooth:
    """Smooth y against x: at each point, fit a polynomial to the nearest rows.

    Every value is a local fit of its own, with nothing interpolated. Only the points that are asked
    for are fitted. With one predictor the time grows with the rows, whatever the window.

    Parameters
    ----------
    x : array_like or data frame, shape (n,) or (n, predictors)
        The predictors: numbers or dates.
    y : array_like, shape (n,)
        The response.
    span : float or "auto", optional
        The share of the rows in each window: 0.75, unless `window` or `radius` is given instead.
        From 1 to 4, the window widens beyond them all. "auto" takes the span up to 1 that has the
        least corrected AIC.
    degree : int, default 2
        The degree of the local polynomials: up to 6 with one predictor, and 2 with several.
    weights : array_like, shape (n,), optional
        Each row's relative weight, 1/variance. A row of weight 0 counts only toward the windows.
    robust : bool, default False
        Shed outliers, by fitting again with less weight on large residuals.
    normalize : bool, default True
        Measure each of several predictors in its own trimmed standard deviations.
    window : int, optional
        The number of rows in each window.
    radius : float or duration, optional
        How far each window reaches from its point. One that holds no row gives NaN.
    kernel : {"tricube", "uniform", "epanechnikov", "triangular"}, default "tricube"
        How a row's weight falls with its distance. On even x, "uniform" with an odd `window` is
        the Savitzky-Golay filter.
    side : {"both", "past"}, default "both"
        With "past", the fit at a point sees only the rows at or before it.
    nan_policy : {"raise", "omit"}, default "raise"
        Whether to refuse missing values, or drop their rows.
    threads : int, optional
        How many to use; by default one for each core. Results do not depend on it.

    Returns
    -------
    Smooth
        Its `fitted` holds the values at the rows, and calling it gives any others.

    Raises
    ------
    InputError
        If a value is missing or infinite, a predictor is constant, or a setting is out of range.

    See Also
    --------
    fit : One polynomial for all the rows.

    Examples
    --------
    >>> x = np.arange(8)
    >>> smooth = nf.loess(x, [1, 3, 2, 5, 4, 7, 6, 9], span=1, degree=1)
    >>> smooth.fitted.round(1)
    array([1.2, 2.2, 3.1, 4.1, 5. , 6.1, 7.2, 8.3])
    >>> print(f"{smooth(2.5):.2f}")
    3.59
    """
    spec = SmoothSpec.of(locals())
    return smooth_table(read_columns(x, y, weights, None, nan_policy), spec)


def smooth_table(table: Columns, spec: SmoothSpec) -> Smooth:
    """What `loess` returns, for columns that have not been checked."""
    refuse_merged_integers((table.exact or {}).get(0), spec.is_past)
    table = in_coarsest_ticks(table, spec.is_past)
    if surveyed := survey_rows(table, spec.threads):
        return smooth_of(surveyed[0], spec, surveyed[1])
    table.check()
    return smooth_of(samples_in_ticks(table), spec)


def smooth_of(samples: Samples, spec: SmoothSpec, survey: Survey | None = None) -> Smooth:
    """What `loess` returns, for rows that have been read."""
    problem = SmoothingProblem(samples, spec, survey)
    share = best_span(problem) if spec.chooses_span else spec.share
    smooth = Smooth(SpanFit(problem, share))
    if problem.may_overflow():
        _ = smooth.fitted  # only fitting the rows tells whether they must be refused
    return smooth
