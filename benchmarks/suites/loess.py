"""Unless a row says otherwise, x is uniform and unsorted, y is a sine with noise, and the span is
0.3. nearfit is always exact. Peers are set to compute the same thing (no padding at the ends, no
robustness, no interpolation) and must agree to 1e-6, except in rows marked *peers interpolate*,
where they may use their default shortcuts and need only be close. statsmodels and fastlowess fit
lines only. The peers' robust fits, bands and choice of span follow slightly different rules, so
those rows also ask only for closeness.
"""

from functools import partial

import numpy as np
from scipy.special import ndtri

import nearfit as nf
from benchmarks.harness import Race, Row

TITLE = "LOESS"

EXACT, CLOSE = 1e-6, 0.1
SPANS = np.geomspace(0.02, 1, 10).tolist()


def sine(n, predictors=1, kind="uniform"):
    random = np.random.default_rng(n + predictors)
    x = random.random((n, predictors))
    if kind == "sorted":
        x.sort(axis=0)
    y = np.sin(4 * x).sum(axis=1) + random.normal(0, 0.3, n)
    if kind == "heavy tails":
        y += 0.3 * random.standard_t(1.5, n)
    elif kind == "clusters":
        x = np.floor(10 * x) + random.normal(0, 0.01, x.shape)
    elif kind == "bursts":  # five seconds of activity, a day apart
        x = 1.7e9 + 86400 * np.floor(5 * x) + random.random(x.shape)
    elif kind == "lognormal":
        x = np.exp(ndtri(x) / 2)
    elif kind == "ties":
        x = np.floor(365 * x)
    return x[:, 0].copy() if predictors == 1 else x, y


def mauna_loa():
    from statsmodels.datasets import co2

    weekly = co2.load_pandas().data["co2"].dropna()
    return (weekly.index - weekly.index[0]).days.to_numpy(float), weekly.to_numpy(copy=True)


def fastloess_model(x, span, degree, exact=True, robust=False, **options):
    from fastloess import Loess

    return Loess(
        span,
        iterations=3 * robust,
        scaling_method="mar",
        boundary_policy="noboundary",
        surface_mode="direct" if exact else "interpolation",
        degree=["constant", "linear", "quadratic"][degree],
        dimensions=1 if x.ndim == 1 else x.shape[1],
        **options,
    )


def fastlowess_model(span, delta, robust, **options):
    from fastlowess import Lowess

    settings = {"iterations": 3 * robust, "scaling_method": "mar", "boundary_policy": "noboundary"}
    return Lowess(span, delta=delta, **settings, **options)


def skmisc_fit(x, y, span, degree, exact=True, robust=False, weights=None):
    from skmisc.loess import loess

    by_column = x.T.copy().reshape(x.shape)  # it reads a C array in Fortran's order
    options = {"surface": "direct" if exact else "interpolate"}
    if not exact:
        options["trace_hat"] = "approximate"
    family = "symmetric" if robust else "gaussian"
    model = loess(by_column, y, weights, span=span, degree=degree, family=family, **options)
    model.fit()
    return model


def smoothers(x, y, span, degree, exact, robust):
    """Each peer that can make this fit, as a function that returns the fitted values."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    settings, passes = (span, degree, exact, robust), 3 * robust
    peers = {
        "fastloess": lambda: fastloess_model(x, *settings).fit(x.ravel(), y).y,
        "scikit-misc": lambda: np.array(skmisc_fit(x, y, *settings).outputs.fitted_values),
    }
    if x.ndim == 1 and degree == 1:
        delta = 0.0 if exact else 0.01 * np.ptp(x)
        peers["fastlowess"] = lambda: fastlowess_model(span, delta, robust).fit(x, y).y
        peers["statsmodels"] = lambda: lowess(y, x, span, passes, delta, return_sorted=False)
    return peers


def agree_to(tolerance, y):
    def check(ours, theirs):
        errors = np.abs(np.asarray(ours) - theirs) / np.std(y)
        assert (errors.max() if tolerance == EXACT else errors.mean()) < tolerance

    return check


def smoothing(data, span=0.3, degree=2, exact=True, robust=False, without=()):
    x, y = data()
    peers = smoothers(x, y, span, degree, exact, robust)
    return Race(
        lambda: nf.loess(x, y, span, degree, robust=robust).fitted,
        {name: peer for name, peer in peers.items() if name not in without},
        agree_to(EXACT if exact and not robust else CLOSE, y),
    )


def bands(n, predictors=1):
    x, y = sine(n, predictors)

    def fastloess():
        model = fastloess_model(x, 0.3, 2, intervals={"confidence": 0.95})
        return model.fit(x.ravel(), y).confidence_upper

    def skmisc():
        by_column = x.T.copy().reshape(x.shape)
        prediction = skmisc_fit(x, y, 0.3, 2).predict(by_column, stderror=True)
        return np.array(prediction.confidence().upper)

    peers = {"fastloess": fastloess} | ({"scikit-misc": skmisc} if predictors == 1 else {})
    return Race(lambda: nf.loess(x, y, 0.3).interval().upper, peers, agree_to(CLOSE, y))


def new_points(n, count):
    x, y = sine(n)
    new = np.random.default_rng(0).uniform(x.min(), x.max(), count)
    smooth, theirs = nf.loess(x, y, 0.3), skmisc_fit(x, y, 0.3, 2)
    result = fastloess_model(x, 0.3, 2, retain_model=True).fit(x, y)
    peers = {
        "fastloess": lambda: result.predict(new).y,
        "scikit-misc": lambda: np.array(theirs.predict(new).values),
    }
    return Race(lambda: smooth(new), peers, agree_to(EXACT, y))


def chosen_span(n):
    x, y = sine(n)
    search = {"method": "kfold", "fractions": SPANS}
    peers = {"fastloess": lambda: fastloess_model(x, 0.3, 2, cv=search).fit(x, y).y}
    return Race(lambda: nf.loess(x, y, "auto").fitted, peers, agree_to(CLOSE, y))


def growth(n, kind):
    """Ten small smooths stand as the peer of one large one, so 0.67× means 15 times as long."""
    small, large = sine(n // 10, kind=kind), sine(n, kind=kind)

    def widths(data):
        lower, upper = nf.loess(*data, 0.3).interval()
        return np.median(upper - lower) * np.sqrt(len(lower))

    def check(ours, theirs):
        np.testing.assert_allclose(ours, theirs[0], rtol=0.1)

    peers = {"nearfit, ten tenths": lambda: [widths(small) for _ in range(10)]}
    return Race(lambda: widths(large), peers, check)


STRETCHES = {
    "zero weights": lambda x, y, w, is_in: (x, y, w * ~is_in),
    "weights of 1e-8": lambda x, y, w, is_in: (x, y, w * np.where(is_in, 1e-8, 1)),
    "fading weights": lambda x, y, w, is_in: (x, y, w * np.exp(-60 * np.maximum(x - 0.4, 0))),
    "outliers": lambda x, y, w, is_in: (x, y + 50 * is_in * (-1) ** np.arange(len(y)), w),
    "no rows": lambda x, y, w, is_in: (x + 100 * (x > 0.8), y, w),
}


def stretch(n, predictors, span, kind):
    """The peer is the same band without the stretch, so 0.33× means three times as long."""
    x, y = sine(n, predictors)
    plain = x, y, np.random.default_rng(0).uniform(0.5, 2, n)
    first = x.reshape(n, -1)[:, 0]

    def band(x, y, weights):
        return nf.loess(x, y, span, weights=weights, robust=kind == "outliers").interval()

    def check(ours, theirs):
        centres = (np.mean(each, axis=0)[first < 0.1] for each in (ours, theirs))
        agree_to(CLOSE, y)(*centres)

    changed = STRETCHES[kind](*plain, abs(first - 0.6) < 0.15)
    return Race(partial(band, *changed), {"nearfit, without": partial(band, *plain)}, check)


def on_a_grid(n, side, span):
    """Both peers fit every row first, so one that interpolates does that here."""
    x, y = sine(n, 2)
    grid = np.stack(np.meshgrid(*[np.linspace(0.01, 0.99, side)] * 2), axis=-1).reshape(-1, 2)

    def skmisc():
        model = skmisc_fit(x, y, span, 2, exact=False)
        return np.array(model.predict(grid.T.copy().reshape(grid.shape)).values)

    return Race(lambda: nf.loess(x, y, span)(grid), {"scikit-misc": skmisc}, agree_to(CLOSE, y))


def row(work, target, data, **settings):
    return Row(work, target, partial(smoothing, data, **settings))


SLOW = ("statsmodels", "scikit-misc")

ROWS = [
    *(row(f"20k rows, degree {d}", 100, partial(sine, 20_000), degree=d) for d in (1, 2)),
    *(
        row(
            f"1M rows, degree {d}; peers interpolate",
            2,
            partial(sine, 10**6),
            degree=d,
            exact=False,
        )
        for d in (1, 2)
    ),
    *(
        row(
            f"1M rows, x {kind}, degree 1; peers interpolate",
            2,
            partial(sine, 10**6, kind=kind),
            degree=1,
            exact=False,
            without=("fastloess", "scikit-misc"),
        )
        for kind in ("sorted", "clusters", "bursts", "lognormal", "ties")
    ),
    *(
        row(f"10k rows, two predictors, span {span}", 5, partial(sine, 10_000, 2), span=span)
        for span in (0.1, 0.75)
    ),
    row(
        "50k rows, two predictors, span 0.001",
        2,
        partial(sine, 50_000, 2),
        span=0.001,
        without=SLOW,
    ),
    *(row(f"3k rows, {p} predictors", 5, partial(sine, 3_000, p)) for p in (3, 4)),
    *(row(f"200 rows, degree {d}", 1, partial(sine, 200), degree=d) for d in (1, 2)),
    row("200 rows, two predictors", 1, partial(sine, 200, 2)),
    row("Mauna Loa's 2,225 weeks of CO₂, span 0.02", 2, mauna_loa, span=0.02),
    row("Robust, 5k rows, degree 1", 2, partial(sine, 5_000), degree=1, robust=True, without=SLOW),
    row(
        "Robust, 1M rows, degree 1; peers interpolate",
        2,
        partial(sine, 10**6),
        degree=1,
        exact=False,
        robust=True,
        without=("fastloess", "scikit-misc"),
    ),
    row(
        "Robust, 1M rows with heavy tails, degree 1; peers interpolate",
        2,
        partial(sine, 10**6, kind="heavy tails"),
        degree=1,
        exact=False,
        robust=True,
        without=("fastloess", "scikit-misc"),
    ),
    *(Row(f"Confidence band, {n:,} rows", 2, partial(bands, n)) for n in (200, 2_000, 5_000)),
    Row("Confidence band, 3k rows, two predictors", 2, partial(bands, 3_000, 2)),
    *(
        Row(
            f"Band of 20k rows, span {span}, a stretch of {kind}",
            0.33,
            partial(stretch, 20_000, 1, span, kind),
        )
        for span in (0.01, 0.3)
        for kind in STRETCHES
    ),
    Row(
        "Band of 5k rows, two predictors, a stretch of zero weights",
        0.33,
        partial(stretch, 5_000, 2, 0.1, "zero weights"),
    ),
    Row(
        "A 50 × 50 grid on 200k rows, span 0.05; peers interpolate",
        2,
        partial(on_a_grid, 200_000, 50, 0.05),
    ),
    Row("10k new points on a smooth of 3k rows", 2, partial(new_points, 3_000, 10_000)),
    Row("Choosing the span, 2k rows", 2, partial(chosen_span, 2_000)),
    *(
        Row(f"Growth from 100k to 1M rows with bands, x {kind}", 0.67, partial(growth, 10**6, kind))
        for kind in ("uniform", "bursts", "ties")
    ),
]
