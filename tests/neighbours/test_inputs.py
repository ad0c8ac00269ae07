"""Input keeps its meaning on the way in: indexes, names, units, nulls and large integers."""

from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import nearfit as nf

T = 1_700_000_000_000_000_000
FRAME = pd.DataFrame({"x": [0.0, 1, 5, 9], "y": [9.0, 2, 1, 0]}, index=[10, 11, 12, 13])
PLACES = pd.DataFrame({"lat": [60.0, 61.5], "lon": [12.0, 10.0]})


@pytest.mark.parametrize(
    ("argument", "values"),
    [("mask", [True, True, False, True]), ("groups", list("aabb")), ("max_distance", [9, 1, 5, 2])],
)
def test_a_series_must_have_the_index_of_its_frame(argument, values):
    series, expected = pd.Series(values, FRAME.index), nf.nearest(FRAME, **{argument: values})
    for search in (nf.Index(FRAME).nearest, lambda **options: nf.nearest(FRAME, **options)):
        assert_array_equal(search(**{argument: series}), expected)
        with pytest.raises(nf.InputError, match="to_numpy") as caught:
            search(**{argument: series[::-1]})
        assert caught.value.argument == argument


def test_a_series_by_query_must_have_the_index_of_the_queries():
    index, radii = nf.Index(FRAME.to_numpy()), pd.Series([0, 0, 0, 99], FRAME.index)
    assert index.count(FRAME, radii).tolist() == [1, 1, 1, 4]
    with pytest.raises(nf.InputError, match="radius has another pandas index than queries"):
        index.count(FRAME, radii[::-1])


Swapped = namedtuple("Swapped", "y note x")


@pytest.mark.parametrize(
    "query",
    [
        Swapped(9, "a", 0),
        [Swapped(9, "a", 0)],
        {"y": 9, "x": 0},
        [{"y": 9, "x": 0}],
        pd.Series({"y": 9, "x": 0}),
        [pd.Series({"y": 9, "x": 0})],
        pa.record_batch({"y": [9], "x": [0]}),
        next(FRAME[["y", "x"]].itertuples()),
    ],
)
def test_records_are_matched_by_name(query):
    Point = namedtuple("Point", "x y")
    for points in (
        FRAME,
        pa.record_batch(FRAME.to_dict("list")),
        list(map(Point._make, FRAME.values)),
    ):
        assert np.ravel(nf.nearest(points, query)).tolist() == [0, 0]


@pytest.mark.parametrize("query", [pd.Series({"y": 9, "z": 0}), namedtuple("Other", "y z")(9, 0)])
def test_a_record_with_other_names_is_refused(query):
    with pytest.raises(nf.InputError, match="no column 'x'"):
        nf.nearest(FRAME, query)


def test_options_by_column_are_matched_by_name():
    VI = pd.DataFrame([[4.0, 1], [1, 9]], index=["x", "y"], columns=["x", "y"])
    expected = nf.distances(FRAME, [0, 0], "mahalanobis", VI=VI.to_numpy())
    backwards = VI.iloc[::-1, ::-1]
    for given in (VI, backwards, VI.iloc[::-1], VI[["y", "x"]], pl.from_pandas(backwards)):
        assert_array_equal(nf.distances(FRAME, [0, 0], "mahalanobis", VI=given), expected)
        assert_array_equal(nf.distances(FRAME, [0, 0], nf.metrics.Mahalanobis(given)), expected)
    assert nf.distances(FRAME, [0, 0], box=pd.Series({"y": 10, "x": np.inf}))[0] == 1
    with pytest.raises(nf.InputError, match="VI has no column 'y'"):
        nf.Index(FRAME, "mahalanobis", VI=VI.rename(columns={"y": "z"}))


@pytest.mark.parametrize(
    "names", [["lon", "lat"], ["ra", "dec"], ["pickupLng", "y"], ["RA", "DEC"]]
)
def test_longitude_before_latitude_is_refused(names):
    swapped = PLACES.set_axis(names, axis=1)
    with pytest.raises(nf.InputError, match="swapped"):
        nf.Index(swapped, "great_circle")
    for query in (swapped, swapped.iloc[0]):
        with pytest.raises(nf.InputError, match="swapped"):
            nf.nearest(PLACES.to_numpy(), query, metric="great_circle")


def test_latitude_and_longitude_need_a_named_metric():
    for call in (nf.Index, nf.nearest, lambda points: nf.distances(points, (60, 10))):
        with pytest.raises(nf.InputError, match="great_circle") as caught:
            call(PLACES)
        assert caught.value.argument == "metric"
    assert nf.nearest(PLACES, (60, 10), metric="euclidean").indices == 1
    assert nf.nearest(PLACES, (60, 10), metric="great_circle").indices == 0
    assert len(nf.Index(PLACES.set_axis(["latency", "long_term"], axis=1))) == 2


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("unit", ["M8[ns]", "m8[ns]", "M8[us]"])
def test_a_column_of_times_beside_numbers_is_refused(frame, unit):
    with pytest.raises(nf.InputError, match="dates or durations") as caught:
        nf.Index(frame({"x": [0.5, 1.5], "t": np.array([1, 2], unit)}))
    assert caught.value.column == "t"


@pytest.mark.parametrize(
    "points",
    [
        pa.table({"a": pa.array([5.0, None, 7.0]).dictionary_encode()}),
        pa.array([5, None, 7]).dictionary_encode(),
        pd.Series([5, None, 7], dtype="category"),
        pl.DataFrame({"a": [T, None, T + 1], "b": [0.5, 1, 2]}),
        pd.DataFrame({"a": [True, None, False]}, dtype="boolean"),
        list(np.ma.masked_equal([[5, 1], [6, 1], [7, 1]], 6)),
        [[5, 1], [np.ma.masked, 1], [7, 1]],
    ],
)
@pytest.mark.filterwarnings("ignore:.*masked element")
def test_a_null_is_missing_in_any_container(points):
    with pytest.raises(nf.InputError, match="missing value") as caught:
        nf.Index(points)
    assert (caught.value.argument, caught.value.rows) == ("points", (1,))


class Quantity(np.ndarray):
    """What astropy's and pint's quantities have in common."""

    unit = "km"

    def to(self, unit): ...


def test_a_unit_is_never_dropped():
    index, km = nf.Index([0.0, 1], method="scan"), np.array(1.0).view(Quantity)
    index.count(0.0, 1.0)
    for call in (lambda: index.count(0.0, km), lambda: index.count(km, 1), lambda: index.add([km])):
        with pytest.raises(nf.InputError, match="has a unit"):
            call()


def test_large_integers_beside_a_periodic_axis():
    points = [[T + 3, 23], [T + 100, 1]]
    assert nf.distances(points, [T, 3], box=[np.inf, 24]).tolist() == [5, np.hypot(100, 2)]
    with pytest.raises(nf.InputError, match="cannot hold"):
        nf.distances([1, 2], T + 1, box=24)


@pytest.mark.parametrize("empty", [[], np.empty(0, np.int64)])
def test_large_integers_added_to_an_empty_index(empty):
    index = nf.Index(empty)
    for offset in (0, 3, 7):
        index.add(T + offset)
    assert index.nearest(T + 8, 3).distances.tolist() == [1, 5, 8]


def test_integers_that_would_lose_what_is_measured_are_refused():
    with pytest.raises(nf.InputError, match="cannot hold"):
        nf.Index([0, 1]).add(T + 1)
    mixed = pl.DataFrame({"t": T + np.array([1, 2, 4, 9]), "z": [0.5, 3, 1, 2]})
    with pytest.raises(nf.InputError, match="cannot hold"):
        nf.Index(mixed, "hamming")
    with pytest.raises(nf.InputError, match="cannot hold"):
        nf.Index(mixed, "mahalanobis", VI=np.eye(2))
    with pytest.raises(nf.InputError, match="cannot hold"):
        nf.Index([[T + 1, T + 300, T + 900]], "correlation")


@pytest.mark.parametrize("metric", ["sqeuclidean", "inner_product"])
def test_add_refuses_what_a_new_index_would(metric):
    with pytest.raises(nf.InputError, match="underflow"):
        nf.Index([[0.0]], metric).add([[1e-200], [2e-200]])


@pytest.mark.parametrize(
    ("columns", "metric"),
    [
        ({"a": [1.0, None], "b": [1, 2]}, "nan_euclidean"),
        ({"a": [1.0, 2.0], "b": [None, "x"]}, "gower"),
        ({"a": [None, "x"]}, "tfidf"),
    ],
)
def test_what_the_metric_cannot_take_points_to_one_that_can(columns, metric):
    policy = "raise" if metric == "nan_euclidean" else "omit"
    for search in nf.Index, lambda frame: nf.join(frame, on=list(columns), nan_policy=policy):
        with pytest.raises(nf.InputError, match=f"row 1.*'{metric}'") as caught:
            search(pd.DataFrame(columns))
        assert caught.value.rows == (1,)
