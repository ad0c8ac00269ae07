"""Joins on times, in one direction and under conditions, against a loop and against the peers."""

from datetime import UTC, date, datetime, timedelta

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf

NOON, HOUR = datetime(2024, 3, 30, 12), timedelta(hours=1)
SIGNS = {"nearest": 0, "backward": 1, "forward": -1}


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def frame(request):
    return lambda columns: nw.from_arrow(pa.table(columns), backend=request.param).to_native()


def rows(table, *names):
    columns = nw.from_native(table).to_arrow().to_pydict()
    return list(zip(*(columns[name] for name in names), strict=True))


def draw(rng, count, **choices):
    return {
        name: [each[i] for i in rng.integers(len(each), size=count)]
        for name, each in choices.items()
    }


@pytest.mark.parametrize("direction", SIGNS)
@pytest.mark.parametrize(
    "asked",
    [{}, {"k": 3, "how": "left"}, {"within": 9 * HOUR}, {"max_distance": HOUR, "how": "left"}],
)
def test_all_conditions_against_a_loop(frame, direction, asked):
    rng = np.random.default_rng(0)
    times, days = (
        [None, *(NOON + n * HOUR for n in range(30))],
        [None, *(date(2020, n, 1) for n in (1, 2, 3))],
    )
    left = draw(rng, 60, t=times, a=["x", "y", "z", None], b=[1, 2], day=days, g=[0, 1, 2])
    right = draw(
        rng, 200, u=times, c=["x", "y", None], d=[1.0, 2.0], start=days, stop=days, g=[0, 1, 2]
    )
    limit, expected = asked.get("within", asked.get("max_distance", 99 * HOUR)), []
    for query, (t, a, b, day, g) in enumerate(zip(*left.values(), strict=True)):
        found = sorted(
            (abs(t - u), row)
            for row, (u, c, d, start, stop, h) in enumerate(zip(*right.values(), strict=True))
            if t and u and a and day and (a, b) == (c, d) and g != h
            if (start or day) <= day <= (stop or day)
            if abs(t - u) <= limit and SIGNS[direction] * (t - u) >= 0 * HOUR
        )[: None if "within" in asked else asked.get("k", 1)]
        own = [(query, n, row, gap, t, right["u"][row]) for n, (gap, row) in enumerate(found, 1)]
        expected += own or [(query, None, None, None, t, None)] * ("how" in asked)
    names = {"right_on": "u", "by": ["a", "b"], "right_by": ["c", "d"], "groups": "g"}
    names |= {"valid": ("start", "stop"), "at": "day", "nan_policy": "omit"}
    joined = nf.join(frame(left), frame(right), "t", direction=direction, **names, **asked)
    assert rows(joined, "query_row", "rank", "row", "distance", "t", "u") == expected
    assert len(expected) > 5


@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_the_answers_of_polars_and_pandas(direction):
    rng = np.random.default_rng(1)
    left, right = (
        pl.DataFrame(
            {
                "t": np.sort(rng.integers(99, size=300)).view("M8[ns]"),
                "key": rng.integers(9, size=300),
                name: np.arange(300),
            }
        )
        for name in ("trade", "quote")
    )
    # Of equal times, they take the last going backward.
    searched = right.reverse() if direction == "backward" else right
    ours = nf.join(left, searched, "t", by="key", direction=direction, how="left")["quote"]
    theirs = left.join_asof(right, on="t", by="key", strategy=direction, check_sortedness=False)
    assert ours.equals(theirs["quote"])
    theirs = pd.merge_asof(
        left.to_pandas(), right.to_pandas(), on="t", by="key", direction=direction
    )
    np.testing.assert_array_equal(ours, theirs["quote"])
    ours = nf.join(left, searched, "t", by="key", groups="t", direction=direction, how="left")
    strict = {"allow_exact_matches": False, "check_sortedness": False}
    theirs = left.join_asof(right, on="t", by="key", strategy=direction, **strict)
    assert ours["quote"].equals(theirs["quote"])


@pytest.mark.parametrize(("direction", "row", "gap"), [("backward", 1, 6), ("forward", 2, 1)])
def test_large_integers_keep_their_side(frame, direction, row, gap):
    now = 1_700_000_000_000_000_000
    left, right = frame({"t": [now + 6]}), frame({"t": [3, now, now + 7]})
    for asked in {}, {"within": 6.5}, {"max_distance": [np.inf]}:
        joined = nf.join(left, right, "t", direction=direction, **asked)
        assert rows(joined, "row", "distance") == [(row, gap)]
    assert not len(nf.join(left, right, "t", direction=direction, within=gap - 0.5))
    with pytest.raises(nf.InputError, match="within is -1"):
        nf.join(left, right, "t", direction=direction, within=-1)


def test_errors_in_conditions_name_the_rows_of_the_frame():
    right = pd.DataFrame({"x": [None, 1.0, 2.0], "start": [NOON, NOON, "soon"]})
    with pytest.raises(nf.InputError, match="'soon' in row 2"):
        nf.join(right, right, "x", valid=("start", None), at=NOON, nan_policy="omit")


def test_a_self_join_by_label_at_one_time(frame):
    table = frame({"x": [0, 1, 3, 7], "key": list("abaa"), "start": [0, 0, 5, 0]})
    assert rows(nf.join(table, on="x", by="key"), "query_row", "row") == [(0, 2), (2, 0), (3, 2)]
    joined = nf.join(table, on="x", by="key", valid=("start", None), at=4)
    assert rows(joined, "query_row", "row") == [(0, 3), (2, 0), (3, 0)]


def test_dates_beside_times_and_zones(frame):
    days, times = frame({"t": [NOON.date()]}), frame({"t": [NOON]})
    assert rows(nf.join(days, times, "t"), "distance") == [(12 * HOUR,)]
    assert rows(nf.join(days, frame({"t": [date(2024, 4, 1)]}), "t"), "distance") == [(48 * HOUR,)]
    old_days = pa.table({"t": pa.array([NOON.date()], pa.date64())})
    assert rows(nf.join(old_days, pa.table({"t": [NOON]}), "t"), "distance") == [(12 * HOUR,)]
    oslo = frame({"t": pa.array([NOON], pa.timestamp("ms", "Europe/Oslo"))})
    later = frame({"t": [NOON.replace(tzinfo=UTC) + HOUR]})
    assert rows(nf.join(oslo, later, "t"), "distance") == [(HOUR,)]
    with pytest.raises(nf.InputError, match="left has dates without a time zone, but right has"):
        nf.join(times, oslo, "t")
    with pytest.raises(nf.InputError, match="left has a missing value in row 1, column 't'"):
        nf.join(frame({"t": [NOON, None]}), times, "t")
    with pytest.raises(nf.InputError, match="within must be a duration"):
        nf.join(times, times, "t", within=2)


@pytest.mark.parametrize("times", [[], [None]])
def test_no_times_on_the_right(frame, times):
    left, right = frame({"t": [NOON], "key": ["a"]}), frame({"t": times, "key": times})
    joined = nf.join(
        left, right, "t", by="key", direction="backward", how="left", nan_policy="omit"
    )
    assert rows(joined, "query_t", "distance") == [(NOON, None)]
    assert nw.from_native(joined)["distance"].dtype == nw.Duration


ODD_COLUMNS = {
    "list": [[1], [2, 3]],
    "struct": [{"a": 1}, {"a": 2}],
    "category": pa.array(["u", "v"]).dictionary_encode(),
    "zoned": pa.array([NOON, NOON], pa.timestamp("ns", "Europe/Oslo")),
    "flag": [True, False],
    "small": pa.array([1, 2], pa.uint8()),
    "nothing": [None, None],
    "^.*$": [b"a", b"b"],
}


def test_columns_of_any_type_get_nulls_for_unpaired_rows(frame):
    right = frame({"x": [0, 10]} | ODD_COLUMNS)
    joined = nf.join(frame({"x": [11, 5, 0]}), right, "x", within=1, how="left")
    first, second = rows(right, *ODD_COLUMNS)
    assert rows(joined, *ODD_COLUMNS) == [second, (None,) * len(ODD_COLUMNS), first]


def test_objects_in_polars_get_nulls_too():
    right = pl.DataFrame({"x": [0], "thing": pl.Series([thing := object()], dtype=pl.Object)})
    joined = nf.join(pl.DataFrame({"x": [5, 0]}), right, "x", within=1, how="left")
    assert joined["thing"].to_list() == [None, thing]


def test_columns_of_labels_face_each_other_in_their_order(frame):
    trips = frame({"x": [0, 1, 5, 6], "start": list("aabb"), "end": list("bbab")})
    for right in trips, None:
        back = nf.join(trips, right, "x", by=["start", "end"], right_by=["end", "start"])
        expected = [(0, 2, "b"), (1, 2, "b"), (2, 1, "a"), (3, 3, "b")]
        assert rows(back, "query_row", "row", "start") == expected[: 3 if right is None else 4]
    loops = nf.join(trips, trips, "x", by=["start", "start"], right_by=["start", "end"])
    assert rows(loops, "query_row", "row") == [(2, 3), (3, 3)]


def test_columns_of_groups_face_each_other_in_their_order(frame):
    trips = frame({"x": [0, 1, 5], "start": list("aba"), "end": list("baa")})
    pairs = nf.join(trips, trips, "x", groups=["start", "end"], query_groups=["end", "start"])
    assert rows(pairs, "row") == [(0,), (1,), (1,)]


@pytest.mark.parametrize(("condition", "found"), [("by", [2, 1, 0]), ("groups", [1, 0, 1])])
def test_a_frame_searches_its_own_other_columns_under_conditions(frame, condition, found):
    trips = frame({"start": [0, 1, 5], "end": [1, 5, 0], "key": list("aba")})
    pairs = nf.join(trips, on="start", right_on="end", **{condition: "key"})
    assert rows(pairs, "row") == [(row,) for row in found]


def test_names_of_groups_may_be_as_many_as_the_rows(frame):
    table = frame({"x": [0, 1], "a": [1, 1], "b": [2, 2]})
    assert not len(nf.join(table, on="x", groups=["a", "b"]))
    assert len(nf.join(table, frame({"x": [0], "a": [2]}), "x", groups=["a"])) == 2


def test_large_integers_are_not_mistaken_for_times(frame):
    left, right = frame({"x": [2**60 + 3]}), frame({"x": [2**60, 2**60 + 5]})
    pairs = nf.join(left, right, "x", direction="backward", metric="sqeuclidean")
    assert rows(pairs, "row", "distance") == [(0, 9)]
    with pytest.raises(nf.InputError, match="under the default metric"):
        nf.join(left, right, "x", direction="backward", metric=nf.metrics.Euclidean(w=[2]))


@pytest.mark.parametrize("direction", ["nearest", "backward"])
@pytest.mark.parametrize(
    ("own", "theirs", "message"),
    [
        ([1], ["1"], "by in right holds text such as '1', but by in left holds numbers such as 1"),
        ([NOON], [NOON.replace(tzinfo=UTC)], "by in left has no time zone, but by in right has"),
    ],
)
def test_labels_that_cannot_be_compared_name_their_frames(frame, direction, own, theirs, message):
    left, right = (frame({"x": [0.0], "code": codes}) for codes in (own, theirs))
    with pytest.raises(nf.InputError, match=message) as caught:
        nf.join(left, right, on="x", by="code", direction=direction)
    assert caught.value.argument == "by"
