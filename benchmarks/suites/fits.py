"""Each library is given the same seeded arrays and timed from them to the coefficients, or to the
values asked for. x is uniform and y is a smooth curve plus noise, unless the row says otherwise.
The peers' answers must agree with nearfit's to 1e-6 of the largest. Only nearfit also computes
standard errors and checks for lost digits in these times.
"""

import warnings
from functools import partial

import numpy as np
from numpy.polynomial import Polynomial, polynomial

import nearfit as nf
from benchmarks.harness import Race, Row

TITLE = "Polynomial fits"


def agree(ours, theirs, tolerance=1e-6):
    ours = np.asarray(ours)
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=tolerance * np.abs(ours).max())


def curve(rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, rows)
    return x, np.sin(2 * x) + rng.normal(0, 0.3, rows)


def numpy_fits(x, y, degree, weights=None):
    def roots():
        return None if weights is None else np.sqrt(weights)

    return {
        "np.polyfit": lambda: np.polyfit(x, y, degree, w=roots())[::-1],
        "Polynomial.fit": lambda: Polynomial.fit(x, y, degree, w=roots()).convert().coef,
    }


def hundredfold(prepare, *arguments):
    """A race of calls that are too short to time one by one."""

    def repeated(run):
        return lambda: [run() for _ in range(100)][-1]

    race = prepare(*arguments)
    peers = {name: repeated(run) for name, run in race.peers.items()}
    return Race(repeated(race.ours), peers, race.check)


def plain(rows, degree):
    x, y = curve(rows)
    return Race(lambda: nf.fit(x, y, degree).coef, numpy_fits(x, y, degree), agree)


def weighted():
    x, y = curve(1_000_000)
    w = np.random.default_rng(1).lognormal(size=len(x))
    return Race(lambda: nf.fit(x, y, 3, weights=w).coef, numpy_fits(x, y, 3, w), agree)


def narrow(dtype):
    x, y = ((1000 * column).astype(dtype) for column in curve(1_000_000))

    def peer(name):  # given float32 as it is, polyfit drops terms
        return numpy_fits(x.astype(float), y.astype(float), 3)[name]()

    peers = {name: partial(peer, name) for name in numpy_fits(x, y, 3)}
    return Race(lambda: nf.fit(x, y, 3).coef, peers, agree)


def with_gaps():
    x, y = curve(1_000_000)
    y[np.random.default_rng(1).random(len(y)) < 0.05] = np.nan

    def peer():
        kept = ~np.isnan(y)
        return np.polyfit(x[kept], y[kept], 3)[::-1]

    return Race(lambda: nf.fit(x, y, 3, nan_policy="omit").coef, {"np.polyfit": peer}, agree)


def dated():
    x, y = curve(1_000_000)
    dates = np.datetime64("2020-01-01") + (x * 3e7).astype("m8[s]")

    def peer():
        return np.polyfit((dates - dates.min()) / np.timedelta64(1, "D"), y, 3)[::-1]

    return Race(lambda: nf.fit(dates, y, 3).coef, {"np.polyfit": peer}, agree)


def noise_free():
    x, _ = curve(1_000_000)
    y = polynomial.polyval(x, [0.1, 2, 0, -3])
    return Race(lambda: nf.fit(x, y, 3).coef, numpy_fits(x, y, 3), agree)


def overfitted(degree):
    x = 1.7e9 + 10 * np.arange(1_000_000)
    y = 3 * x + 1

    def values(coef):  # polyfit's coefficients are far from the line's
        return polynomial.polyval(x[::1000], coef)

    peers = {"np.polyfit": numpy_fits(x, y, degree)["np.polyfit"]}
    return Race(lambda: nf.fit(x, y, degree).coef, peers, lambda *both: agree(*map(values, both)))


def far_outlier():
    x, y = curve(1_000_000)
    x[0] = 1e4
    peers = {"np.polyfit": numpy_fits(x, y, 3)["np.polyfit"]}
    return Race(lambda: nf.fit(x, y, 3).coef, peers, partial(agree, tolerance=1e-3))


def real_data():
    from statsmodels.datasets import co2

    weeks = co2.load().data.dropna()
    x, y = np.array(weeks.index.year + weeks.index.dayofyear / 366), weeks["co2"].to_numpy()
    return Race(lambda: nf.fit(x, y, 2).coef, numpy_fits(x, y, 2), agree)


def groups(labels):
    import polars as pl
    import polars_ols

    x, y = curve(1_000_000)
    by = np.arange(len(x)) // 50
    if labels != "sorted":
        np.random.default_rng(1).shuffle(by)
    if labels == "text":
        by = "g" + pl.Series(by).cast(pl.String).str.zfill(5)
    frame = pl.DataFrame({"x": x, "y": y, "by": by})

    def loop():
        order = frame["by"].arg_sort().to_numpy().reshape(-1, 50)
        return [np.polyfit(x[rows], y[rows], 2)[::-1] for rows in order]

    def with_polars():
        columns = pl.col("x"), (pl.col("x") ** 2).alias("square")
        coef = polars_ols.compute_least_squares(
            pl.col("y"), *columns, add_intercept=True, mode="coefficients"
        )
        fitted = frame.group_by("by").agg(coef).sort("by")["coefficients"]
        return fitted.struct.unnest().select("const", "x", "square").to_numpy()

    peers = {"polyfit loop": loop, "polars-ols": with_polars}
    return Race(lambda: nf.fit_many(x, y, 2, by=by).coef, peers, agree)


def groups_with(**options):
    """No peer does this for many groups, so the measure is a loop of plain fits."""
    x, y = curve(100_000)
    y[::20] += 10 * options.get("robust", False)
    by, parts = (
        np.arange(len(x)) // 50,
        list(zip(x.reshape(-1, 50), y.reshape(-1, 50), strict=True)),
    )

    def check(fits, _):
        for label in range(0, len(parts), 97):
            assert fits[label].coef.tolist() == nf.fit(*parts[label], **options).coef.tolist()

    peers = {"plain polyfit loop": lambda: [np.polyfit(*part, 2) for part in parts]}
    return Race(lambda: nf.fit_many(x, y, by=by, **options), peers, check)


def short_series(noise):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 40)
    y = polynomial.polyvander(x, 2) @ rng.normal(size=(3, 500_000))
    y += noise * rng.normal(size=y.shape)
    peer = {"2-D polyfit": lambda: np.polyfit(x, y, 2)[::-1].T}
    return Race(lambda: nf.fit_many(x, y, 2).coef, peer, agree)


def series(gaps):
    rng = np.random.default_rng(0)
    x, y = np.linspace(0, 1, 500), rng.normal(size=(500, 10_000))
    y[rng.random(y.shape) < gaps] = np.nan

    def loop():
        masks = ~np.isnan(y.T)
        return [np.polyfit(x[m], column[m], 2)[::-1] for column, m in zip(y.T, masks, strict=True)]

    peer = {"polyfit loop": loop} if gaps else {"2-D polyfit": lambda: np.polyfit(x, y, 2)[::-1].T}
    return Race(lambda: nf.fit_many(x, y, 2, nan_policy="omit").coef, peer, agree)


def surface():
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 2, (1_000_000, 3))
    y = np.sin(x.sum(axis=1)) + rng.normal(0, 0.3, len(x))
    pipeline = make_pipeline(PolynomialFeatures(3), LinearRegression(fit_intercept=False))
    features = PolynomialFeatures(3, order="F")
    peers = {
        "scikit-learn": lambda: pipeline.fit(x, y)[-1].coef_,
        "np.linalg.lstsq": lambda: np.linalg.lstsq(features.fit_transform(x), y)[0],
    }
    return Race(lambda: nf.fit(x, y, 3).coef, peers, agree)


def degrees():
    x, y = curve(1_000_000)

    def loop():
        return [np.sqrt(np.polyfit(x, y, d, full=True)[1][0] / len(x)) for d in range(13)]

    return Race(lambda: nf.compare_degrees(x, y, 12).train_rms, {"polyfit loop": loop}, agree)


def automatic():
    x, y = curve(100_000)

    def with_qr():
        q = np.linalg.qr(np.polynomial.chebyshev.chebvander((x - 0.5) / 1.5, 20))[0]
        errors = (y[:, None] - np.cumsum(q * (y @ q), axis=1)) / (1 - np.cumsum(q * q, axis=1))
        return Polynomial.fit(x, y, np.mean(errors**2, axis=0).argmin())(x[:100])

    peers = {"leave-one-out by np.linalg.qr": with_qr}
    check = partial(agree, tolerance=0.03)  # the two need not choose the same degree
    return Race(lambda: nf.fit(x, y, "auto")(x[:100]), peers, check)


def robust():
    import statsmodels.api as sm

    x, y = curve(100_000)
    y[::20] += 10
    bisquare = sm.robust.norms.TukeyBiweight(6 * 0.6745)
    peers = {
        "statsmodels RLM": lambda: sm.RLM(y, polynomial.polyvander(x, 3), bisquare).fit().params
    }
    return Race(lambda: nf.fit(x, y, 3, robust=True).coef, peers, partial(agree, tolerance=1e-4))


def streamed(rows):
    x, y = curve(2_000_000)
    chunks = list(zip(x.reshape(-1, rows), y.reshape(-1, rows), strict=True))

    def ours():
        accumulator = nf.Accumulator(3)
        for chunk in chunks:
            accumulator.update(*chunk)
        return accumulator.fit().coef

    def normal_equations():
        gram, moments = np.zeros((4, 4)), np.zeros(4)
        for some_x, some_y in chunks:
            design = polynomial.polyvander(some_x, 3)
            gram, moments = gram + design.T @ design, moments + some_y @ design
        return np.linalg.solve(gram, moments)

    return Race(ours, {"float64 normal equations in NumPy": normal_equations}, agree)


def intervals():
    import statsmodels.api as sm

    x, y = curve(1000)
    new = np.linspace(-1, 2, 1_000_000)
    ours, theirs = nf.fit(x, y, 3), sm.OLS(y, polynomial.polyvander(x, 3)).fit()

    def peer():
        return theirs.get_prediction(polynomial.polyvander(new, 3)).conf_int().T

    return Race(lambda: ours.interval(new), {"statsmodels": peer}, agree)


def ridge(rows):
    from sklearn.linear_model import Ridge

    x, y = curve(rows)

    def peer():
        model = Ridge(1.0).fit(polynomial.polyvander(x, 3)[:, 1:], y)
        return [model.intercept_, *model.coef_]

    return Race(lambda: nf.fit(x, y, 3, ridge=1.0).coef, {"scikit-learn": peer}, agree)


def beside_a_plain_fit(**options):
    """The rows lie on a curve through the points, so the answers nearly agree."""
    x, y = curve(1_000_000)
    peers = {"its own plain fit": lambda: nf.fit(x, y, 7)(1.0)}
    return Race(lambda: nf.fit(x, y, 7, **options)(1.0), peers, partial(agree, tolerance=0.01))


def sandwich(errors, lags=None):
    import statsmodels.api as sm

    x, y = curve(1_000_000)
    order = x.argsort()
    x, y = x[order], y[order]
    kind = {"cov_type": "HAC", "cov_kwds": {"maxlags": lags}} if lags else {"cov_type": "HC3"}
    peers = {"statsmodels": lambda: sm.OLS(y, polynomial.polyvander(x, 3)).fit(**kind).bse}
    return Race(lambda: nf.fit(x, y, 3, errors=errors, lags=lags).stderr, peers, agree)


def evaluation(points):
    fit, new = nf.fit(*curve(1000), 9), np.linspace(-1, 2, points)
    coef = fit.coef
    peers = {
        "np.polyval": lambda: np.polyval(coef[::-1], new),
        "polynomial.polyval": lambda: polynomial.polyval(new, coef),
    }
    return Race(lambda: fit(new), peers, agree)


warnings.simplefilter("ignore", np.exceptions.RankWarning)

ROWS = [
    *(Row(f"5M rows, degree {d}", 25, partial(plain, 5_000_000, d)) for d in (1, 3, 9)),
    Row("100k rows, degree 3", 2, partial(plain, 100_000, 3)),
    Row("100 fits of 1k rows, degree 3", 1, partial(hundredfold, plain, 1000, 3)),
    Row("100 fits of 10 rows, degree 3", 1, partial(hundredfold, plain, 10, 3)),
    Row("100 fits of Mauna Loa's 2,225 weeks of CO₂, degree 2", 1, partial(hundredfold, real_data)),
    Row("1M weighted rows, degree 3", 2, weighted),
    Row("1M float32 rows, degree 3", 2, partial(narrow, np.float32)),
    Row("1M integer rows, degree 3", 2, partial(narrow, np.int64)),
    Row("1M rows with 5% missing, degree 3", 2, with_gaps),
    Row("1M rows against dates, degree 3", 2, dated),
    Row("1M rows without noise, degree 3", 2, noise_free),
    Row("1M rows of an exact line in epoch seconds, degree 5", 2, partial(overfitted, 5)),
    Row("1M rows and a far outlier in x, degree 3", 2, far_outlier),
    Row("1M rows, 3 predictors, degree 3", 5, surface),
    Row("1M rows, degree 3, ridge", 2, partial(ridge, 1_000_000)),
    Row("100 fits of 50 rows, degree 3, ridge", 2, partial(hundredfold, ridge, 50)),
    Row("1M rows, degree 7, ridge", 0.77, partial(beside_a_plain_fit, ridge=1.0)),
    Row("1M rows, degree 7, through a point", 0.77, partial(beside_a_plain_fit, through=(0, 0))),
    Row("1M rows, degree 3, HC3 errors", 10, partial(sandwich, "unequal")),
    *(
        Row(f"1M rows in order, degree 3, {n} lags", 10, partial(sandwich, "autocorrelated", n))
        for n in (5, 200)
    ),
    Row("20k groups of 50 rows, degree 2, labels in order", 20, partial(groups, "sorted")),
    Row("20k groups of 50 rows, degree 2, labels shuffled", 20, partial(groups, "shuffled")),
    Row("20k groups of 50 rows, degree 2, shuffled text labels", 20, partial(groups, "text")),
    Row("10k series of 500 rows, degree 2, 5% gaps", 20, partial(series, 0.05)),
    Row("10k series of 500 rows, degree 2, no gaps", 2, partial(series, 0)),
    Row("500k series of 40 rows, degree 2", 6, partial(short_series, 0.3)),
    Row("500k series of 40 rows without noise, degree 2", 1, partial(short_series, 0)),
    Row("2k groups of 50 rows, robust, degree 2", 0.5, partial(groups_with, degree=2, robust=True)),
    Row("2k groups of 50 rows, automatic degree", 1, partial(groups_with, degree="auto")),
    Row("Degrees 0 to 12 compared on 1M rows", 15, degrees),
    Row("Automatic degree, 100k rows", 2, automatic),
    Row("Robust fit of 100k rows, degree 3", 2, robust),
    Row("Accumulator, 2M rows in chunks of 100k, degree 3", 2, partial(streamed, 100_000)),
    Row("Accumulator, 2M rows in chunks of 1k, degree 3", 1, partial(streamed, 1000)),
    Row("Confidence band at 1M points, degree 3", 2, intervals),
    Row("Evaluating degree 9 at 10M points", 5, partial(evaluation, 10_000_000)),
    Row("Evaluating degree 9 at 100 points, 100 times", 1, partial(hundredfold, evaluation, 100)),
]
