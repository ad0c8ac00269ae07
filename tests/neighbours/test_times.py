"""Dates and durations as the coordinate, against arithmetic on Python's integers."""

import pickle
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
import nearfit.dask as nfd
from tests.neighbours.oracles import EMPTY

NANOSECONDS = {"D": 86400 * 10**9, "s": 10**9, "us": 1000, "ns": 1}
NOON = datetime(2024, 3, 30, 12)
HOUR = timedelta(hours=1)


def exact(times):
    scale = NANOSECONDS[np.datetime_data(times.dtype)[0]]
    return [tick * scale for tick in times.view(np.int64).ravel().tolist()]


def scan(points, queries, direction="nearest", limits=None):
    """For each query, (nanoseconds, id) of all that it may find. `points` maps ids to times."""
    sign = {"nearest": 0, "backward": 1, "forward": -1}[direction]
    return [
        sorted(
            (abs(query - point), row)
            for row, point in points.items()
            if sign * (query - point) >= 0 and (limits is None or abs(query - point) <= limits[i])
        )
        for i, query in enumerate(exact(queries))
    ]


def listed(found):
    rows = found if isinstance(found, nf.Hits) else zip(*found, strict=True)
    pairs = [(d[i != EMPTY], i[i != EMPTY], d[i == EMPTY]) for d, i in rows]
    assert all(np.isnat(empty).all() for *_, empty in pairs)
    return [list(zip(exact(d), i.tolist(), strict=True)) for d, i, _ in pairs]


def clusters(rng, count, dtype, decades):
    """Times a few ticks apart, around some that are decades apart."""
    start = (rng.choice(decades, count) * 3650).astype("m8[D]").astype(f"m{dtype[1:]}")
    return (start.view(np.int64) + rng.integers(-9, 9, count)).view(dtype)


@pytest.mark.parametrize("direction", ["nearest", "backward", "forward"])
@pytest.mark.parametrize(
    "types", ["M8[ns] M8[ns]", "M8[D] M8[ns]", "M8[us] M8[s]", "m8[s] m8[ns]", "M8[D] M8[D]"]
)
@pytest.mark.parametrize("method", ["scan", "tree"])
def test_no_tick_is_lost(types, direction, method):
    rng, (held, asked) = np.random.default_rng(0), types.split()
    points, queries = clusters(rng, 300, held, [-6, 0, 4]), clusters(rng, 30, asked, [-9, 0, 2])
    index, known = nf.Index(points, method=method), dict(enumerate(exact(points)))
    for step in range(2):
        everything = scan(known, queries, direction)
        for k in 1, 5, 150:
            found = index.nearest(queries, k, direction=direction)
            assert listed(found) == [each[:k] for each in everything]
        assert step or found.distances.dtype == (points[:1] - queries[:1]).dtype
        limits = [
            each[len(each) // 2][0] - i % 2 if each else 0 for i, each in enumerate(everything)
        ]
        radii = np.maximum(limits, 0).view("m8[ns]")
        close = scan(known, queries, direction, exact(radii))
        assert listed(index.within(queries, radii, direction=direction)) == close
        assert index.count(queries, radii, direction=direction).tolist() == list(map(len, close))
        found = index.nearest(queries, 2, max_distance=radii, ties="all", direction=direction)
        assert listed(found) == [[p for p in each if p[0] <= each[:2][-1][0]] for each in close]
        more = clusters(rng, 20, held[:2] + "[ns]", [0, 3])
        known |= zip(index.add(more).tolist(), exact(more), strict=True)
        index.remove([step, 301 + step])
        del known[step], known[301 + step]
        assert exact(index.points()) == list(known.values())


@pytest.mark.parametrize("direction", ["nearest", "backward", "forward"])
@pytest.mark.parametrize("types", ["M8[D] M8[ns]", "M8[ns] M8[s]"])
def test_sorted_queries_by_label(types, direction):
    rng, (held, asked) = np.random.default_rng(3), types.split()
    points, queries = clusters(rng, 99, held, [-6, 0]), np.sort(clusters(rng, 80, asked, [0, 4]))
    labels, own = rng.integers(3, size=99), rng.integers(4, size=80)
    everything = zip(scan(dict(enumerate(exact(points))), queries, direction), own, strict=True)
    expected = [[p for p in each if labels[p[1]] == label][:1] for each, label in everything]
    assert (
        listed(nf.nearest(points, queries, by=labels, query_by=own, direction=direction))
        == expected
    )


def test_the_other_kinds_of_query(tmp_path):
    points = clusters(np.random.default_rng(1), 60, "M8[ns]", [-5, 5])
    gaps, radius = abs(points[:, None] - points), np.timedelta64(2, "ns")
    nf.Index(points).save(tmp_path / "times")
    for index in nf.load(tmp_path / "times"), pickle.loads(pickle.dumps(nf.Index(points))):
        np.testing.assert_array_equal(index.pairs(radius), np.argwhere(np.triu(gaps <= radius, 1)))
        batches = index.within_batches(points, radius, max_hits=99)
        whole = listed(index.within(points, radius))
        assert [each for _, hits in batches for each in listed(hits)] == whole
        np.testing.assert_array_equal(index.nearest().distances[:, 0], np.sort(gaps)[:, 1])
        assert index.points(3) == points[3]
    np.testing.assert_array_equal(nf.distances(points, points), gaps, strict=True)


COLUMNS = [
    list,
    np.array,
    pd.Series,
    pd.Index,
    pl.Series,
    pa.array,
    lambda v: pd.Series(v, dtype="O"),
]


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("start", [NOON, NOON.replace(tzinfo=UTC), timedelta(0), NOON.date()])
def test_every_container(column, start):
    step = 24 * HOUR if type(start) is date else HOUR
    times = [start + n * step for n in (0, 30, 10)]
    index = nf.Index(column(times))
    assert index.nearest(column([start + 21 * step])).distances == np.timedelta64(9 * step)
    assert index.nearest(start + 12 * step).indices.tolist() == [2]
    assert index.count(times, column([10 * step, 19 * step, 20 * step])).tolist() == [2, 1, 3]
    assert index.nearest([]).distances.shape == (0, 1)
    with pytest.raises(nf.InputError, match=r"missing value \(NaT\) in row 1"):
        index.nearest(column([start, None]))


def test_a_frame_of_one_column():
    index = nf.Index(pl.DataFrame({"t": [NOON, NOON + 5 * HOUR]}))
    assert index.nearest(pd.DataFrame({"x": [0], "t": [NOON + 4 * HOUR]})).indices.tolist() == [[1]]


def test_zones_are_instants_and_survive_saving(tmp_path):
    oslo = pd.Series([NOON, NOON + 24 * HOUR]).dt.tz_localize("Europe/Oslo")  # 23 hours apart
    nf.Index(oslo).save(tmp_path / "zoned")
    index = nf.load(tmp_path / "zoned")
    found = index.nearest(datetime(2024, 3, 30, 7, tzinfo=ZoneInfo("America/New_York")), 2)
    assert found.distances.astype("m8[us]").tolist() == [0 * HOUR, 23 * HOUR]
    for call in index.nearest, index.add:
        with pytest.raises(nf.InputError, match=r"without a time zone.*tz_localize"):
            call(NOON)


def test_limits_of_every_type():
    index = nf.Index(np.array([0, 1, 10**9], "M8[ns]"))
    zero, tick = np.datetime64(0, "ns"), pd.Timedelta(1, "ns")
    limits = [0, tick, timedelta(seconds=1), np.timedelta64(1, "W"), timedelta.max, np.inf]
    assert [index.count(zero, limit) for limit in limits] == [1, 2, 3, 3, 3, 3]
    assert index.count([zero] * 3, limits[1:4]).tolist() == [2, 3, 3]


ANCIENT = np.array(["1700", "2200"], "M8[ns]")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nf.nearest([NOON], NOON, max_distance=2), "max_distance must be a duration"),
        (lambda: nf.nearest([NOON], NOON, max_distance="2s"), "must be a duration"),
        (lambda: nf.nearest([NOON], NOON, max_distance=-HOUR), "at least 0"),
        (lambda: nf.nearest([NOON], NOON, max_distance=pd.NaT), "NaT"),
        (lambda: nf.nearest([NOON], NOON, max_distance=np.timedelta64(1, "M")), "no fixed length"),
        (lambda: nf.nearest([NOON], NOON, max_distance=[HOUR] * 2), "one for each"),
        (lambda: nf.nearest([NOON], HOUR), "has durations, but"),
        (lambda: nf.nearest([NOON], "2024-01-01"), "must hold dates"),
        (lambda: nf.nearest([NOON], 3), "must hold dates"),
        (lambda: nf.nearest([3], NOON), "must hold real numbers"),
        (lambda: nf.Index([NOON], "sqeuclidean"), "no duration"),
        (lambda: nf.Index([NOON], box=24), "no duration"),
        (lambda: nf.nearest([date(9999, 1, 1)], ANCIENT), "9999.*beyond the range"),
        (lambda: nf.nearest(ANCIENT, date(9999, 1, 1)), "9999.*beyond the range"),
        (lambda: nf.Index([pd.Timestamp(1), None, date(9999, 1, 1)]), "9999-01-01 in row 2"),
        (lambda: nf.nearest(ANCIENT), "too far apart"),
        (lambda: nf.Index(ANCIENT).count(None, timedelta(400 * 365)), "too long"),
        (lambda: nf.Index([NOON]).pairs(HOUR, direction="forward"), "no direction"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(nf.InputError, match=message):
        call()


def test_a_gap_that_overflows_is_not_near():
    assert nf.nearest(ANCIENT, ANCIENT).indices.tolist() == [[0], [1]]
    assert nf.Index(ANCIENT).count(ANCIENT, timedelta(250 * 365)).tolist() == [1, 1]


@pytest.mark.parametrize("direction", ["nearest", "backward"])
@pytest.mark.parametrize("ties", ["first", "all"])
def test_dask(direction, ties):
    rng = np.random.default_rng(2)
    points, queries = clusters(rng, 21, "M8[us]", [-6, 4]), clusters(rng, 9, "M8[ns]", [-9, 4])
    options = {"k": 3, "ties": ties, "direction": direction, "max_distance": timedelta(40_000)}
    zoned = [pd.Series(each).dt.tz_localize("UTC") for each in (points, queries)]
    for given, lazy in [
        ((points, queries), [da.from_array(points, 10), da.from_array(queries, 5)]),
        ((points,), [da.from_array(points, 10)]),
        (zoned, [dd.from_pandas(each, npartitions=2) for each in zoned]),
    ]:
        found, expected = nfd.nearest(*lazy, **options), nf.nearest(*given, **options)
        assert ties == "all" or found.distances.dtype == expected.distances.dtype
        found = da.compute(found if ties == "all" else tuple(found), scheduler="sync")[0]
        assert listed(found) == listed(expected)
