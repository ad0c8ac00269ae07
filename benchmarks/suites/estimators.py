"""Each estimator is made, fitted and used once, on normal data; at d = 128 the points are float32.
scikit-learn runs with `n_jobs` set to the number of threads on large input and left alone on small
input, which is its faster setting in each case. Intel's extension for scikit-learn is a peer where
it is installed. The Dask rows run on Dask's threads, on arrays that are already in memory, against
what one would write with Dask alone or with SciPy's tree in each partition.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np

from benchmarks.harness import THREADS, Race, Row
from benchmarks.suites.loess import smoothers

TITLE = "scikit-learn estimators and Dask"


def close(ours, theirs, tolerance=1e-6):
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def mostly_equal(ours, theirs):
    """Peers round distances in float32, which now and then swaps a neighbour."""
    assert np.isclose(ours, theirs, rtol=1e-5, atol=1e-5).mean() > 0.999


USES = {
    "KNeighborsClassifier": lambda model, X, y, new: model.fit(X, (y > 0) * 1).predict(new),
    "KNeighborsRegressor": lambda model, X, y, new: model.fit(X, y).predict(new),
    "NearestNeighbors": lambda model, X, y, new: model.fit(X).kneighbors(new)[1],
    "KNeighborsTransformer": lambda model, X, y, new: model.fit_transform(X).data,
}


def neighbours(name, n, m, d):
    random = np.random.default_rng(n + d)
    X, new = (random.standard_normal((rows, d), "f4" if d > 16 else "f8") for rows in (n, m))
    y = X[:, 0] + random.normal(size=n)

    def runner(module, **options):
        kind = getattr(import_module(module), name)
        return lambda: USES[name](kind(**options), X, y, new)

    peers = {"scikit-learn": runner("sklearn.neighbors", n_jobs=THREADS if n > 5000 else None)}
    if find_spec("sklearnex") and name != "KNeighborsTransformer":
        peers["scikit-learn-intelex"] = runner("sklearnex.neighbors", n_jobs=THREADS)
    return Race(runner("nearfit.sklearn"), peers, mostly_equal)


RADIUS_USES = {
    "RadiusNeighborsClassifier": USES["KNeighborsClassifier"],
    "RadiusNeighborsRegressor": USES["KNeighborsRegressor"],
    "RadiusNeighborsTransformer": lambda model, X, y, new: model.fit(X).transform(new).indptr,
    "LocalOutlierFactor": lambda model, X, y, new: model.fit(X).negative_outlier_factor_,
}


def around(name, n, d):
    """The queries lie beside half of the points, and a typical one has 20 within the radius."""
    import nearfit

    random = np.random.default_rng(n + d)
    X = random.standard_normal((n, d), "f4" if d > 16 else "f8")
    y, new = X[:, 0] + random.normal(size=n), X[::2] + 0.001
    radius = np.median(nearfit.nearest(X, new[:100], 20).distances[:, -1])
    reach = {"radius": radius} if name.startswith("Radius") else {}

    def runner(module, **options):
        kind = getattr(import_module(module), name)
        return lambda: RADIUS_USES[name](kind(**reach, **options), X, y, new)

    def check(ours, theirs):
        mostly_equal(*(np.diff(each) if "Transformer" in name else each for each in (ours, theirs)))

    peer = runner("sklearn.neighbors", n_jobs=THREADS if n > 5000 else None)
    return Race(runner("nearfit.sklearn"), {"scikit-learn": peer}, check)


def imputer(n, d, share):
    from sklearn import impute

    from nearfit.sklearn import KNNImputer

    random = np.random.default_rng(n + d)
    X = random.normal(size=(n, 4)) @ random.normal(size=(4, d)) + random.normal(size=(n, d))
    X[random.random(X.shape) < share] = np.nan
    peers = {"scikit-learn": lambda: impute.KNNImputer().fit_transform(X)}
    return Race(lambda: KNNImputer().fit_transform(X), peers, mostly_equal)


def wave(n, d=1):
    random = np.random.default_rng(n + d)
    X = random.random((n, d))
    return X, np.sin(4 * X).sum(axis=1) + random.normal(0, 0.3, n)


def polynomial(n, d, degree):
    from sklearn.linear_model import LinearRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PolynomialFeatures

    from nearfit.sklearn import PolynomialRegressor

    X, y = wave(n, d)

    def pipeline():
        features = PolynomialFeatures(degree, include_bias=False)
        return make_pipeline(features, LinearRegression()).fit(X, y).predict(X)

    return Race(
        lambda: PolynomialRegressor(degree).fit(X, y).predict(X), {"scikit-learn": pipeline}, close
    )


def loess(n):
    from nearfit.sklearn import LoessRegressor

    X, y = wave(n)
    peers = smoothers(X[:, 0], y, span=0.3, degree=2, exact=True, robust=False)
    return Race(lambda: LoessRegressor(0.3).fit(X, y).predict(X), peers, close)


def on_threads(*lazy):
    import dask

    return dask.compute(*lazy, num_workers=THREADS)


def partitioned(values, count):
    import dask.array as da

    return da.from_array(values, (len(values) // count, *values.shape[1:]))


def dask_nearest(n, m, d, k, count):
    import dask
    from scipy.spatial import cKDTree
    from sklearn.neighbors import NearestNeighbors

    import nearfit.dask as nfd

    random = np.random.default_rng(n + d)
    points = partitioned(random.standard_normal((n, d)), count)
    queries = partitioned(random.standard_normal((m, d)), 1)

    def search(block, asked):
        if d > 16:
            return NearestNeighbors(n_neighbors=k).fit(block).kneighbors(asked)
        return cKDTree(block, balanced_tree=False).query(asked, k)

    def by_hand():
        asked = queries.to_delayed().item()
        parts = on_threads(*(dask.delayed(search)(b, asked) for b in points.to_delayed().ravel()))
        rows = np.hstack([part[1] + i * (n // count) for i, part in enumerate(parts)])
        order = np.argsort(np.hstack([part[0] for part in parts]), axis=1)[:, :k]
        return np.take_along_axis(rows, order, axis=1)

    peer = f"Dask with {'scikit-learn' if d > 16 else 'SciPy'}"
    return Race(
        lambda: on_threads(*nfd.nearest(points, queries, k))[1], {peer: by_hand}, mostly_equal
    )


def dask_fit(n, count):
    import dask.array as da

    import nearfit.dask as nfd

    X, y = wave(n)
    x, y = partitioned(X[:, 0], count), partitioned(y, count)

    def design():
        vander = partial(np.polynomial.polynomial.polyvander, deg=3)
        return x.map_blocks(vander, new_axis=1, chunks=(x.chunks[0], 4), dtype=float)

    def normal_equations():
        powers = design()
        return np.linalg.solve(*on_threads(powers.T @ powers, powers.T @ y))

    peers = {
        "dask.array.linalg.lstsq": lambda: on_threads(da.linalg.lstsq(design(), y)[0])[0],
        "normal equations in Dask": normal_equations,
    }
    return Race(lambda: nfd.fit(x, y, 3).coef, peers, close)


def dask_fit_many(n, groups, count):
    import dask.dataframe as dd
    import pandas as pd

    import nearfit.dask as nfd

    X, y = wave(n)
    labels = np.random.default_rng(groups).integers(groups, size=n)
    frame = dd.from_pandas(pd.DataFrame({"x": X[:, 0], "y": y, "site": labels}), count)

    def grouped_means():
        products = frame.assign(xx=frame.x * frame.x, xy=frame.x * frame.y)
        mean = on_threads(products.groupby("site").mean())[0].sort_index()
        return ((mean.xy - mean.x * mean.y) / (mean.xx - mean.x**2)).to_numpy()

    return Race(
        lambda: nfd.fit_many(frame.x, frame.y, 1, by=frame.site).coef[:, 1],
        {"Dask groupby of products": grouped_means},
        close,
    )


def neighbour_rows(name):
    for n, m, d in [(200, 50, 4), (200_000, 100_000, 3), (20_000, 2_000, 128)]:
        if name == "KNeighborsTransformer":
            n = m = min(n, 5 * m)
        work = f"{name}, {n:,} points, {m:,} queries, d = {d}"
        yield Row(work, 2 if n > 1000 else 1, partial(neighbours, name, n, m, d))


def around_rows(name):
    for n, d in [(200, 4), (100_000, 3), (10_000, 10), (10_000, 128)]:
        target = 1 if n < 1000 else 2 if name.startswith("Radius") else 4
        yield Row(f"{name}, {n:,} points, d = {d}", target, partial(around, name, n, d))


def imputer_rows():
    for n, d, share in [(200, 4, 0.1), (10_000, 10, 0.1), (5_000, 30, 0.3), (5_000, 200, 0.01)]:
        work = f"KNNImputer, {n:,} × {d}, {share:.0%} missing"
        yield Row(work, 10 if n > 1000 else 1, partial(imputer, n, d, share))


ROWS = [
    *(row for name in USES for row in neighbour_rows(name)),
    *(row for name in RADIUS_USES for row in around_rows(name)),
    *imputer_rows(),
    Row("PolynomialRegressor, 100 rows, degree 3", 1, partial(polynomial, 100, 1, 3)),
    Row("PolynomialRegressor, 1M rows, degree 3", 2, partial(polynomial, 10**6, 1, 3)),
    Row("PolynomialRegressor, 200,000 × 5, degree 2", 2, partial(polynomial, 200_000, 5, 2)),
    Row("LoessRegressor, 100 rows", 1, partial(loess, 100)),
    Row("LoessRegressor, 5,000 rows", 2, partial(loess, 5000)),
    Row("Dask nearest, 1,000 points, d = 3", 1, partial(dask_nearest, 1000, 100, 3, 5, 4)),
    Row("Dask nearest, 2M points, d = 3", 2, partial(dask_nearest, 2 * 10**6, 10**5, 3, 5, 8)),
    Row("Dask nearest, 100,000 points, d = 128", 2, partial(dask_nearest, 10**5, 2000, 128, 5, 4)),
    Row("Dask fit, 1,000 rows, degree 3", 1, partial(dask_fit, 1000, 4)),
    Row("Dask fit, 16M rows, degree 3", 2, partial(dask_fit, 16 * 10**6, 8)),
    Row("Dask fit_many, 1,000 rows, 10 lines", 1, partial(dask_fit_many, 1000, 10, 4)),
    Row("Dask fit_many, 8M rows, 1,000 lines", 2, partial(dask_fit_many, 8 * 10**6, 1000, 8)),
]
