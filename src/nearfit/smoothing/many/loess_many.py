"""`loess_many`: the same smooth of many groups or series."""

from nearfit.core.inputs.samples import ArrayOrFrame, NanPolicy
from nearfit.core.tables.by_group import warn_of_failures
from nearfit.core.threads import thread_count
from nearfit.smoothing.many.fitting import GroupedFit
from nearfit.smoothing.many.rows import GroupedRows
from nearfit.smoothing.many.smooths import Smooths
from nearfit.smoothing.spec import KernelName, Radius, Side, SmoothSpec, Span


def loess_many(
    x: ArrayOrFrame,
    y: ArrayOrFrame,
    span: Span = None,
    degree: int = 2,
    *,
    by: ArrayOrFrame | None = None,
    axis: int = 0,
    window: int | None = None,
    radius: Radius = None,
    kernel: KernelName = "tricube",
    side: Side = "both",
    weights: ArrayOrFrame | None = None,
    robust: bool = False,
    normalize: bool = True,
    nan_policy: NanPolicy = "raise",
    threads: int | None = None,
) -> Smooths:
    """Smooth the rows of each label in `by`, or each series in `y`, as `loess` would.

    Parameters
    ----------
    x : array_like or frame of shape (rows,) or (rows, predictors)
        Numbers or dates.
    y : array_like or frame
        With `by`, a value for each row. Without, series that all have this x: the columns of a
        matrix or frame, or the lines along `axis` of any array.
    span, degree : optional
        As for `loess`. A span is a share of each group's own rows, and "auto" chooses one for each.
    by : array_like or frame, optional
        A label for each row, in any order: numbers, text, dates, or several columns of these.
    axis : int, default 0
        The axis of y along which x runs.
    window, radius, kernel, side, robust, normalize : optional
        As for `loess`.
    weights : array_like of shape (rows,), optional
        As for `loess`. Series share them.
    nan_policy : {"raise", "omit"}, default "raise"
        With "omit", a gap in one series costs only that series a row.
    threads : int, optional
        By default one for each core. The result does not depend on it.

    Returns
    -------
    Smooths
        Its `fitted` has the shape of y, and ``smooths[label]`` is one group's `Smooth`.

    Warns
    -----
    UserWarning
        If a group cannot be smoothed, as when it has one row. `Smooths.failed` has the reasons.

    Examples
    --------
    >>> x, y = [0, 0, 1, 1, 2, 2], [1, 10, 3, 40, 2, 10]
    >>> nf.loess_many(x, y, by=list("ababab"), window=3, degree=1, kernel="uniform").fitted
    array([ 1.5, 20. ,  2. , 20. ,  2.5, 20. ])
    >>> spectra = [[1, 3, 2, 7], [0, 9, 0, 0]]
    >>> nf.loess_many(range(4), spectra, axis=1, window=3, degree=1, kernel="uniform").fitted
    array([[ 1.5,  2. ,  4. ,  6. ],
           [ 3. ,  3. ,  3. , -1.5]])
    """
    spec = SmoothSpec.of(locals())
    rows = GroupedRows.read(x, y, by, axis, weights, nan_policy, thread_count(threads))
    return warn_of_failures(Smooths(GroupedFit(rows, spec)))
