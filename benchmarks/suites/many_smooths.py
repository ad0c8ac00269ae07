"""Each row is timed from the call to the fitted values, and all answers must agree to 1e-6. Rows
with a window are Savitzky-Golay filters: a cubic under the uniform kernel. On uneven x and with
gaps SciPy has no answer, so its time is that of the same shape on even x, and a loop of `loess`
checks the values. Groups have uniform, unsorted x and the default span. Their peers are exact and
are called once for each group. The peers' robust fits follow slightly different rules, so that row
asks only for closeness. statsmodels and scikit-misc are slower than the peers shown.
"""

from functools import partial

import numpy as np
from scipy.signal import savgol_filter

import nearfit as nf
from benchmarks.harness import Race, Row
from benchmarks.suites.loess import CLOSE, EXACT, agree_to, fastloess_model, fastlowess_model

TITLE = "Even x, and many smooths"

CUBIC = {"degree": 3, "kernel": "uniform"}


def even(window, step=1.0, order=0):
    y = np.random.default_rng(0).normal(size=10**6)
    x = np.arange(len(y)) * step

    def ours():
        smooth = nf.loess(x, y, window=window, **CUBIC)
        return smooth.derivative(order=order) if order else smooth.fitted

    peers = {"savgol_filter": partial(savgol_filter, y, window, 3, order, step)}
    return Race(ours, peers, agree_to(EXACT, y))


def spectra(kind="even", axis=1, order=0):
    random = np.random.default_rng(0)
    x = np.sort(random.random(1000)) if kind == "uneven" else np.arange(1000.0)
    whole = random.normal(size=(2000, 1000) if axis else (1000, 2000))
    y, options = whole.copy(), {"window": 21, **CUBIC}
    if kind == "gaps":
        y[::20, 500], options["nan_policy"] = np.nan, "omit"

    def ours():
        smooths = nf.loess_many(x, y, axis=axis, **options)
        return smooths.derivative(order=order) if order else smooths.fitted

    def check_by_loop(found, _):
        for series, values in zip(y[::50], found[::50], strict=True):
            agree_to(EXACT, whole)(values[~np.isnan(series)], nf.loess(x, series, **options).fitted)

    peers = {"savgol_filter": partial(savgol_filter, whole, 21, 3, order, axis=axis)}
    return Race(ours, peers, agree_to(EXACT, y) if kind == "even" else check_by_loop)


def groups(count, size, degree, robust=False):
    random = np.random.default_rng(0)
    x, by = random.random((count, size)), np.arange(count).repeat(size)
    y = np.sin(4 * x) + 0.3 * (
        random.standard_t(2, x.shape) if robust else random.normal(size=x.shape)
    )
    if degree == 1:
        name, model = "fastlowess", fastlowess_model(0.75, 0.0, robust)
    else:
        name, model = "fastloess", fastloess_model(x[0], 0.75, degree, robust=robust)
    return Race(
        lambda: nf.loess_many(x.ravel(), y.ravel(), 0.75, degree, by=by, robust=robust).fitted,
        {name: lambda: np.concatenate([model.fit(*rows).y for rows in zip(x, y, strict=True)])},
        agree_to(CLOSE if robust else EXACT, y),
    )


ROWS = [
    Row("1M even rows, window 21", 2, partial(even, 21)),
    Row("1M even rows, window 1,001", 10, partial(even, 1001)),
    Row("1M rows 0.1 apart, window 21, second derivative", 2, partial(even, 21, 0.1, 2)),
    Row("2,000 spectra of 1,000 points, window 21", 2, spectra),
    Row("The same as columns", 2, partial(spectra, axis=0)),
    Row("The same, second derivative", 2, partial(spectra, order=2)),
    Row("The same on one uneven x", 1, partial(spectra, "uneven")),
    Row("The same with a gap in every twentieth", 1, partial(spectra, "gaps")),
    *(
        Row(
            f"{count:,} groups of {size}, degree {degree}", 10, partial(groups, count, size, degree)
        )
        for count, size in ((20_000, 50), (2_000, 500))
        for degree in (1, 2)
    ),
    Row(
        "Robust, 5,000 groups of 50 with heavy tails, degree 1",
        2,
        partial(groups, 5000, 50, 1, True),
    ),
]
