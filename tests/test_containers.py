"""One table in every container gets the same answer, or the same refusal, from every function."""

import datetime
from collections import namedtuple
from functools import cache, partial
from itertools import product
from zoneinfo import ZoneInfo

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_equal

import nearfit as nf
import nearfit.dask as nfd
from nearfit.sklearn import KNeighborsRegressor, LoessRegressor, PolynomialRegressor

ROWS, NULL_ROW = 12, 7
STEPS = [3, 0, 11, 7, 1, 20, 14, 5, 9, 17, 2, 26]
X, Y = np.random.default_rng(0).random((2, ROWS))
OSLO = ZoneInfo("Europe/Oslo")
EVE = datetime.datetime(2024, 3, 30, 12)  # Oslo's clocks go forward that night
TIMES = [EVE + datetime.timedelta(hours=step) for step in STEPS]

# For each kind: its values, its Arrow type, and pandas' nullable type.
KINDS = {
    "float": ([step / 8 + 0.1 for step in STEPS], pa.float64(), "Float64"),
    "small": (STEPS, pa.int16(), "Int16"),
    "huge": ([1_700_000_000_000_000_000 + step for step in STEPS], pa.int64(), "Int64"),
    "bool": ([step % 3 > 0 for step in STEPS], pa.bool_(), "boolean"),
    "day": ([EVE.date() + datetime.timedelta(step) for step in STEPS], pa.date32(), "M8[s]"),
    "time": (TIMES, pa.timestamp("us"), "M8[ns]"),
    "zoned": (
        [time.replace(tzinfo=datetime.UTC).astimezone(OSLO) for time in TIMES],
        pa.timestamp("us", OSLO.key),
        f"datetime64[ns, {OSLO.key}]",
    ),
    "text": ([["ash", "elm", "oak"][step % 3] for step in STEPS], pa.string(), "string"),
}


def as_masked(values, kind):
    """What lies under the mask is the row's own value, so that dropping the mask goes unnoticed."""
    whole = KINDS[kind][0][: len(values)]
    array = np.array(whole, {"day": "M8[D]", "time": "M8[ns]"}.get(kind))
    return np.ma.array(array, mask=[value is None for value in values])


def as_arrow(values, kind):
    return pa.array(values, KINDS[kind][1])


def as_plain_pandas(values, kind):
    return pd.Series(values, dtype=object if kind == "huge" and None in values else None)


def as_nullable(values, kind):
    return pd.Series(values, dtype=KINDS[kind][2])


def as_dictionary(values, kind):
    return as_arrow(values, kind).dictionary_encode()


def as_polars_category(values, kind):
    return pl.Series(values, dtype=pl.Categorical if kind == "text" else None)


def backed_by(arrow):
    return lambda *column: pd.Series(pd.arrays.ArrowExtensionArray(arrow(*column)))


def in_two_chunks(values, kind):
    return pa.chunked_array([as_arrow(values[:5], kind), as_arrow(values[5:], kind)])


PANDAS = {
    "pandas": as_plain_pandas,
    "pandas objects": lambda values, _: pd.Series(values, dtype=object),
    "pandas nullable": as_nullable,
    "pandas category": lambda *column: as_nullable(*column).astype("category"),
    "pandas Arrow": backed_by(as_arrow),
    "pandas Arrow dictionary": backed_by(as_dictionary),
}
POLARS = {
    "Polars": lambda *column: pl.Series(as_arrow(*column)),
    "Polars inferred": as_polars_category,
}
ARROW = {"Arrow": as_arrow, "Arrow chunks": in_two_chunks, "Arrow dictionary": as_dictionary}
COLUMNS = {
    "list": lambda values, _: values,
    "tuple": lambda values, _: tuple(values),
    "objects": lambda values, _: np.array(values, object),
    "masked": as_masked,
    "pandas array": lambda *column: as_nullable(*column).array,
    "pandas Index": lambda *column: pd.Index(as_nullable(*column)),
    **PANDAS,
    **POLARS,
    **ARROW,
}


def framed(frame, column, values, kind):
    return frame({"a": X, "b": column(values, kind)})


FRAMES = {
    **{name: partial(framed, pd.DataFrame, column) for name, column in PANDAS.items()},
    **{name: partial(framed, pl.DataFrame, column) for name, column in POLARS.items()},
    **{name: partial(framed, pa.table, column) for name, column in ARROW.items()},
    "Arrow batch": partial(framed, pa.record_batch, as_arrow),
}
TABLES = {
    "lists": lambda values, _: [list(row) for row in zip(X.tolist(), values, strict=True)],
    "objects": lambda values, _: np.array([X.tolist(), values], object).T,
    **FRAMES,
}


@cache
def given(layout, kind, has_null):
    """The column of this kind, alone or beside one of floats, in each container."""
    values = [None if has_null and i == NULL_ROW else v for i, v in enumerate(KINDS[kind][0])]
    makers = {"column": COLUMNS, "table": TABLES, "frame": FRAMES}[layout]
    return {name: make(values, kind) for name, make in makers.items()}


def of_fit(f):
    return f.coef, f.n, f.origin


def of_fits(fits):
    return fits.coef, fits.n


def of_smooth(s):
    return s.fitted, s.origin


def of_join(joined):
    names = ["query_row", "row", "distance"]
    return [pa.table(joined)[name].to_pylist() for name in names]


def streamed(x, y, nan_policy="raise", **columns):
    return nf.Accumulator(1, nan_policy=nan_policy).update(x, y, **columns).fit()


def remaining(ids):
    index = scan(np.arange(30.0))
    index.remove(ids)
    return index.ids


def grown(first, more):
    index = scan(first)
    index.add(more)
    return index.nearest(k=2)


def predicted(estimator, features, y):
    return estimator.fit(features, y).predict(features)


def lazily(values):
    """pandas data as a Dask frame, and anything else as it is."""
    is_pandas = isinstance(values, pd.Series | pd.DataFrame)
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(values, npartitions=2) if is_pandas else values


scan, nearest = partial(nf.Index, method="scan"), partial(nf.nearest, method="scan")
join, lazy_nearest = partial(nf.join, method="scan"), partial(nfd.nearest, method="scan")
OMIT = {"nan_policy": "omit"}
HALVES = np.arange(ROWS) % 2
GAPPED = pl.DataFrame({"a": [None, *X[1:]]})

# Each use takes the input, and the same in the plainest container without a null.
AS_POINTS = {
    "Index": lambda v, _: scan(v).nearest(k=2),
    "Index.nearest": lambda v, plain: scan(plain).nearest(v, 2),
    "Index.within": lambda v, plain: scan(plain).within(v, 2).indices,
    "Index.within_batches": lambda v, plain: next(scan(plain).within_batches(v, 2))[1].indices,
    "Index.count": lambda v, plain: scan(plain).count(v, 2),
    "Index.pairs": lambda v, _: scan(v).pairs(2),
    "Index.add": lambda v, plain: grown(plain, v),
    "nearest": lambda v, plain: nearest(v, plain),
    "distances": lambda v, plain: nf.distances(plain, v),
}
AS_PREDICTORS = {
    "fit": lambda v, _: of_fit(nf.fit(v, Y, 1)),
    "fit omit": lambda v, _: of_fit(nf.fit(v, Y, 1, **OMIT)),
    "fit_many": lambda v, _: of_fits(nf.fit_many(v, Y, 1, by=HALVES, **OMIT)),
    "compare_degrees": lambda v, _: nf.compare_degrees(v, Y, max_degree=1, **OMIT).loo_rms,
    "Accumulator": lambda v, _: of_fit(streamed(v, Y)),
    "loess": lambda v, _: of_smooth(nf.loess(v, Y, 1, 1, **OMIT)),
    "Fit()": lambda v, plain: nf.fit(plain, Y, 1)(v),
    "Fit.interval": lambda v, plain: nf.fit(plain, Y, 1).interval(v),
    "Fit.residuals": lambda v, plain: nf.fit(plain, Y, 1).residuals(v, Y),
    "Fits()": lambda v, plain: nf.fit_many(plain, Y, 1, by=HALVES)(v),
    "Smooth()": lambda v, plain: nf.loess(plain, Y, 1, 1)(v),
}
AS_VALUES = {
    "fit y": lambda v, _: of_fit(nf.fit(X, v, 1)),
    "fit y omit": lambda v, _: of_fit(nf.fit(X, v, 1, **OMIT)),
    "fit weights": lambda v, _: of_fit(nf.fit(X, Y, 1, weights=v, **OMIT)),
    "fit sigma": lambda v, _: of_fit(nf.fit(X, Y, 1, sigma=v)),
    "fit_many y": lambda v, _: of_fits(nf.fit_many(X, v, 1, by=HALVES, **OMIT)),
    "Accumulator y": lambda v, _: of_fit(streamed(X, v, **OMIT)),
    "loess y": lambda v, _: of_smooth(nf.loess(X, v, 1, 1)),
    "loess weights": lambda v, _: of_smooth(nf.loess(X, Y, 1, 1, weights=v, **OMIT)),
    "Fit.residuals y": lambda v, _: nf.fit(X, Y, 1).residuals(X, v),
    "radius": lambda v, _: scan(X).count(X, v),
    "mask": lambda v, _: nearest(X, mask=v),
    "Index.remove": lambda v, _: remaining(v),
}
AS_LABELS = {
    "groups": lambda v, _: nearest(X, groups=v),
    "query_groups": lambda v, plain: nearest(X, X, groups=plain, query_groups=v),
    "fit_many by": lambda v, _: of_fits(nf.fit_many(X, Y, 0, by=v)),
    "fit_many by omit": lambda v, _: of_fits(nf.fit_many(X, Y, 0, by=v, **OMIT)),
    "Fits[]": lambda v, plain: nf.fit_many(X, Y, 0, by=v, **OMIT)[plain[0]].coef,
    "Accumulator by": lambda v, _: of_fits(streamed(X, Y, by=v, **OMIT)),
    "join groups": lambda v, _: of_join(join(GAPPED, on="a", groups=v, **OMIT)),
}
AS_WORDS = {
    "levenshtein": lambda v, _: nearest(v, metric="levenshtein"),
    "levenshtein queries": lambda v, plain: nearest(plain, v, metric="levenshtein"),
}
AS_SERIES = {"fit_many series": lambda v, _: of_fits(nf.fit_many(Y, v, 1, **OMIT))}
AS_FRAMES = {
    "PolynomialRegressor": lambda v, _: predicted(PolynomialRegressor(1), v, Y),
    "LoessRegressor": lambda v, _: predicted(LoessRegressor(1, 1), v, Y),
    "KNeighborsRegressor": lambda v, _: predicted(KNeighborsRegressor(2), v, Y),
    "fit_many by": lambda v, _: of_fits(nf.fit_many(X, Y, 0, by=v, **OMIT)),
    "join": lambda v, _: of_join(join(v, on=["a", "b"])),
    "join omit": lambda v, _: of_join(join(v, on=["a", "b"], how="left", **OMIT)),
    "join left": lambda v, plain: of_join(join(v, plain, "b", k=2, **OMIT)),
    "join right": lambda v, plain: of_join(join(plain, v, "b", within=2)),
    "join levenshtein": lambda v, _: of_join(join(v, on="b", metric="levenshtein", **OMIT)),
}
# Where every partition is at fault, Dask may report any. It is slow too, so it gets fewer kinds.
LAZY_INPUT = {
    "dask.nearest": lambda v, _: dask.compute(*lazy_nearest(lazily(v), k=2)),
    "dask.fit": lambda v, _: of_fit(nfd.fit(lazily(v), Y, 1, **OMIT)),
}
LAZY_LABELS = {
    "dask.fit_many by": lambda v, _: of_fits(nfd.fit_many(X, Y, 0, by=lazily(v), **OMIT)),
    "dask.nearest groups": lambda v, _: dask.compute(*lazy_nearest(X, groups=lazily(v))),
}
TARGETS = {
    "dask.fit y": lambda v, _: of_fit(nfd.fit(X, lazily(v), 1)),
    "PolynomialRegressor y": lambda v, _: PolynomialRegressor(1).fit(X[:, None], v).coef_,
    "KNeighborsRegressor y": lambda v, _: predicted(KNeighborsRegressor(2), X[:, None], v),
}
USES = [
    pytest.param(layout, use, kinds, id=f"{layout}-{name}")
    for layout, uses, kinds in [
        ("column", AS_POINTS | AS_PREDICTORS | AS_VALUES | AS_LABELS | AS_WORDS, KINDS),
        ("table", AS_POINTS | AS_PREDICTORS | AS_SERIES, KINDS),
        ("frame", AS_FRAMES, KINDS),
        ("column", TARGETS, ["small", "huge", "bool"]),
        ("column", LAZY_LABELS, ["huge", "text"]),
        ("frame", LAZY_INPUT, ["small", "huge"]),
        ("column", {"dask.fit": LAZY_INPUT["dask.fit"]}, ["zoned"]),
    ]
    for name, use in uses.items()
]


def outcome(use, values, plain):
    try:
        return "answer", use(values, plain)
    except nf.InputError as error:
        column = {"a": 0, "b": 1}.get(error.column, error.column)  # lists have no names
        return "refusal", type(error), error.argument, error.rows, column


@pytest.mark.parametrize(("layout", "use", "kinds"), USES)
@pytest.mark.filterwarnings("ignore::nearfit.core.errors.NoFitWarning")
def test_every_container_gives_the_same(layout, use, kinds):
    verdicts = set()
    for kind, has_null in product(kinds, (False, True)):
        plain = next(iter(given(layout, kind, False).values()))
        with dask.config.set(scheduler="sync"):
            found = {n: outcome(use, v, plain) for n, v in given(layout, kind, has_null).items()}
        expected = next(iter(found.values()))
        for name, each in found.items():
            assert_equal(each, expected, f"{kind}{' with a null' * has_null} in {name}")
        verdicts.add(expected[0])
    assert "answer" in verdicts


@pytest.mark.parametrize("layout", ["column", "table"])
def test_that_same_answer_is_the_right_one(layout):
    """The plainest container stands for all, so it is held to values worked out without it."""
    steps, huge = np.array(STEPS, float), next(iter(given(layout, "huge", False).values()))
    apart = np.hypot(steps - steps[0], (X - X[0]) * (layout == "table"))
    assert_allclose(nf.distances(huge, huge[0]), apart)
    line = 2 + 3 * steps
    for kind, per_day in ("day", 1), ("time", 24), ("zoned", 24):
        dates = next(iter(given(layout, kind, True).values()))
        f = nf.fit(dates, line, 1, **OMIT)
        assert_allclose([f.coef[0], f.coef[-1], f.n], [2, 3 * per_day, ROWS - 1])
        assert outcome(AS_PREDICTORS["fit"], dates, None)[2:4] == ("x", (NULL_ROW,))


SQUARE = pd.DataFrame({"x": [0.0, 1, 5, 2], "y": [9.0, 2, 1, 7]})
Point, Swapped = namedtuple("Point", "x y"), namedtuple("Swapped", "y x")
POINTS = list(map(Point._make, SQUARE.to_numpy()))


@pytest.mark.parametrize("search", [{"k": 3}, {"within": 99}])
def test_join_matches_options_to_its_columns_by_name(search):
    VI = pd.DataFrame([[9.0, 1], [1, 4]], index=["y", "x"], columns=["y", "x"])
    for by_name, by_position in [
        ({"metric": "mahalanobis", "VI": VI}, {"metric": "mahalanobis", "VI": [[4, 1], [1, 9]]}),
        ({"metric": nf.metrics.Mahalanobis(VI)}, {"metric": "mahalanobis", "VI": [[4, 1], [1, 9]]}),
        ({"box": pd.Series({"y": 10, "x": np.inf})}, {"box": [np.inf, 10]}),
    ]:
        expected = nearest(SQUARE.to_numpy(), k=3, **by_position).distances.ravel()
        for on in ["x", "y"], ["y", "x"]:
            assert_allclose(join(SQUARE, on=on, **search, **by_name)["distance"], expected)
    with pytest.raises(nf.InputError, match="box has no column 'y'"):
        join(SQUARE, on=["x", "y"], box=pd.Series({"x": 9, "z": 9}), **search)


@pytest.mark.parametrize("names", [["lat", "lon"], ["INTPTLAT", "INTPTLONG"], ["dec", "ra"]])
def test_latitude_and_longitude_follow_one_rule(names):
    places = SQUARE.set_axis(names, axis=1)
    for search in [
        lambda frame, **metric: scan(frame, **metric),
        lambda frame, **metric: scan(SQUARE.to_numpy(), **metric).nearest(frame),
        lambda frame, **metric: join(frame, on=list(frame), **metric),
        lambda frame, **metric: join(frame, SQUARE, list(frame), right_on=["x", "y"], **metric),
        lambda frame, **metric: dask.compute(*lazy_nearest(lazily(frame), **metric)),
        lambda frame, **metric: dask.compute(*lazy_nearest(SQUARE.to_numpy(), frame, **metric)),
    ]:
        search(places, metric="euclidean")
        with pytest.raises(nf.InputError, match="look like latitude") as caught:
            search(places)
        assert caught.value.argument == "metric"
        with pytest.raises(nf.InputError, match="swapped"):
            search(places[names[::-1]], metric="great_circle")


@pytest.mark.parametrize(
    "rows",
    [
        {"y": [9, 2], "x": [0, 1]},
        Swapped(np.array([9, 2]), np.array([0, 1])),
        pl.DataFrame({"y": [9, 2], "x": [0, 1]}).to_struct(),
        [Point(0, 9), Swapped(2, 1)],
    ],
)
def test_entries_are_matched_by_name_in_any_arrangement(rows):
    assert_equal(nf.distances(SQUARE, rows), nf.distances(SQUARE, SQUARE[:2]))
    assert_allclose(nf.fit(SQUARE, SQUARE.x - SQUARE.y, 1)(rows), [-9, -1])


def test_records_in_a_list_may_differ_in_order():
    mixed = [*POINTS[:3], Swapped(7, 2)]
    assert_equal(nf.distances(mixed, [0, 0]), nf.distances(SQUARE, [0, 0]))
    assert_equal(nf.fit(mixed, Y[:4], 1).coef, nf.fit(SQUARE, Y[:4], 1).coef)


@pytest.mark.parametrize("dtype", [pl.Decimal(38, 0), pl.Int128])
def test_wide_integers_keep_their_last_digit(dtype):
    wide = pl.Series(KINDS["huge"][0], dtype=dtype)
    assert nf.distances(wide, wide[1]).tolist() == STEPS
    assert join(wide[:2].to_frame("t"), on="t")["distance"].to_list() == [3, 3]


def test_times_with_and_without_a_zone_are_not_compared_as_labels():
    for zoned in given("column", "zoned", False).values():
        with pytest.raises(nf.InputError, match="query_groups has no time zone"):
            nearest(X, X, groups=zoned, query_groups=TIMES)


def test_a_multi_index_labels_rows_by_tuples():
    by = pd.MultiIndex.from_arrays([HALVES, ["a"] * ROWS])
    assert list(nf.fit_many(X, Y, 0, by=by)) == [(0, "a"), (1, "a")]


def test_a_name_given_to_two_columns_is_refused():
    with pytest.raises(nf.InputError, match="two columns named 'a'"):
        nf.Index(SQUARE.set_axis(["a", "a"], axis=1))


def test_new_rows_and_their_weights_must_line_up():
    x = pd.Series(X)
    for model in nf.fit(X, Y, 1), nf.loess(X, Y, 1, 1):
        with pytest.raises(nf.InputError, match="weights has another pandas index"):
            model.interval(x, kind="prediction", weights=x[::-1])


def test_shuffled_partitions_are_searched_only_once_persisted():
    shuffled = lazily(SQUARE).shuffle("x", shuffle_method="disk")
    for points, queries in (shuffled, None), (SQUARE, shuffled.values):
        with pytest.raises(nf.InputError, match="persist"):
            lazy_nearest(points, queries)
    kept = shuffled.persist()
    assert_equal(dask.compute(*lazy_nearest(kept)), tuple(nearest(kept.compute())))


def test_polars_frames_are_joined_without_pyarrow(monkeypatch):
    monkeypatch.setattr(pl.Series, "to_arrow", None)
    joined = join(pl.DataFrame({"x": [0, 1, 9]}), on="x", within=2, how="left")
    assert joined["x"].to_list() == [1, 0, None]
