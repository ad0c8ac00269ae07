"""Labels and times are compared by value, exactly, and afresh whenever they have changed."""

import datetime
import itertools
import zoneinfo
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.neighbours.conditions.times import LATEST
from nearfit.neighbours.conditions.windows import cut_windows
from tests.neighbours.oracles import EMPTY

POINTS = np.array([[0.0, 0], [1, 0], [2, 0], [3, 0]])
CONTAINERS = [
    list,
    tuple,
    lambda values: np.array(values, object),
    pd.Series,
    lambda values: pd.Series(values, dtype="category"),
    pl.Series,
    pa.array,
]


def found(index, count, **conditions):
    """What so many queries at the origin find, twice: an index recalls what it read."""
    first, second = (index.nearest(np.zeros((count, 2)), **conditions) for _ in range(2))
    assert first.indices.tolist() == second.indices.tolist()
    return first.indices[:, 0].tolist()


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "labels", [["a", "b", "c"], [5, -1, 2**62], [datetime.date(2020, 1, day) for day in (1, 2, 3)]]
)
def test_labels_match_across_containers_and_missing_ones_find_nothing(container, labels):
    a, b, c = labels
    if container is pd.Series and isinstance(a, int):  # which would make floats of them
        container = lambda values: pd.Series(values, dtype="Int64")  # noqa: E731
    index, by = nf.Index(POINTS), container([None, b, a, a])
    for query_by in ([a, b, c, None], container([a, b, c, None])):
        assert found(index, 4, by=by, query_by=query_by) == [2, 1, EMPTY, EMPTY]
    assert found(index, 2, by=by, query_by=a) == [2, 2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_several_columns(frame):
    index, by = nf.Index(POINTS), frame({"state": ["a", "a", "b", None], "kind": [1, 2, 2, 1]})
    query_by = frame({"kind": [2, 2, 1, 1], "state": ["b", "a", "b", None]})
    assert found(index, 4, by=by, query_by=query_by) == [2, 1, EMPTY, EMPTY]
    assert found(index, 2, by=by, query_by=[("a", 2), ("a", 1)]) == [1, 0]
    assert found(index, 2, by=by, query_by=("b", 2)) == [2, 2]
    with pytest.raises(nf.InputError, match="by has 2 columns of labels, but query_by has 1"):
        found(index, 2, by=by, query_by=["a", "b"])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_groups_are_read_as_labels_are(frame):
    index, groups = nf.Index(POINTS), frame({"from": list("aabb"), "to": list("bbab")})
    swapped = frame({"to": ["b", "a"], "from": ["a", "b"]})
    assert found(index, 2, groups=groups, query_groups=swapped) == [2, 0]
    assert found(index, 2, groups=groups, query_groups=("a", "b")) == [2, 2]
    assert found(index, 2, groups=[7, 8, 7, 8], query_groups=7) == [1, 1]
    with pytest.raises(nf.InputError, match="groups has 2 columns of labels, but query_groups"):
        found(index, 2, groups=groups, query_groups=["a", "b"])


@pytest.mark.parametrize(
    "container",
    [*(each for each in CONTAINERS if each not in (tuple, pa.array)), np.array],
)
@pytest.mark.parametrize("labels", [["a", "b"], [1, 2]])
def test_labels_that_change_in_place_are_read_again(container, labels):
    index, by = nf.Index(POINTS), container([labels[0]] * 3 + labels[1:])
    assert found(index, 1, by=by, query_by=labels[1]) == [3]
    by[1] = labels[1]
    assert found(index, 1, by=by, query_by=labels[1]) == [1]
    index.remove(1)
    assert found(index, 1, by=by, query_by=labels[1]) == [3]


@pytest.mark.parametrize("wrap", [np.asarray, pl.Series, pa.array, lambda a: a[:].view()])
def test_memory_that_changes_behind_a_column_is_read_again(wrap):
    index, memory = nf.Index(POINTS), np.array([9, 9, 9, 0])
    column = wrap(memory)
    for expected in (3, 1):
        expected = expected if np.asarray(column)[1] == memory[1] else 3  # unless it was copied
        assert found(index, 1, by=column, query_by=0) == [expected]
        assert found(index, 2, valid=(column, None), at=[5, 5]) == [expected] * 2
        memory[1] = 0


def exactly(times):
    if times.dtype.kind not in "mM":
        return [each if abs(each) == np.inf else Fraction(each) for each in times.tolist()]
    per_second = {"D": Fraction(1, 86400), "s": 1, "us": 10**6, "ns": 10**9, "as": 10**18}
    unit = per_second[np.datetime_data(times.dtype)[0]]
    return [Fraction(tick) / unit for tick in times.view(np.int64).tolist()]


TICKS = np.array([0, 1, -1, 86400, 86399, -86401, 10**9, 10**18 + 1, LATEST, -LATEST, 2**53 + 1])
NUMBERS = [TICKS, np.array([-0.0, 0.5, -0.5, 2.0**53, 1e18, 2.0**63, -(2.0**63), np.inf, -np.inf])]
UNITS = "D", "s", "us", "ns", "as"


@pytest.mark.parametrize(
    "kinds", [NUMBERS, *([TICKS.view(f"{kind}8[{unit}]") for unit in UNITS] for kind in "Mm")]
)
def test_no_tick_is_lost_between_units(kinds):
    for ends in kinds:
        index = nf.Index(np.zeros((len(ends), 2)))
        for at in kinds:
            queries, pairs = np.zeros((len(at), 2)), (exactly(ends), exactly(at))
            started = [sum(end <= time for end in pairs[0]) for time in pairs[1]]
            running = [sum(end >= time for end in pairs[0]) for time in pairs[1]]
            assert index.count(queries, 0, valid=(ends, None), at=at).tolist() == started
            assert index.count(queries, 0, valid=(None, ends), at=at).tolist() == running


def test_zones_and_gaps():
    index = nf.Index(POINTS)
    starts = pd.Series(pd.to_datetime(["2020-01-01 12:00", "2020-01-01 09:00", None, None]))
    zoned, stops = starts.dt.tz_localize("Europe/Paris"), [None] * 4
    at = pl.Series([datetime.datetime(2020, 1, 1, hour) for hour in (11, 10, 7)] + [None])
    utc = at.dt.replace_time_zone("UTC")
    assert found(index, 4, valid=(zoned, stops), at=utc) == [0, 1, 2, EMPTY]
    assert found(index, 1, valid=(zoned, stops), at=utc[1]) == [1]
    assert found(index, 1, valid=(starts, stops), at=datetime.date(2020, 1, 2)) == [0]
    with pytest.raises(nf.InputError, match=r"at holds dates without a time zone.*tz_localize"):
        found(index, 4, valid=(zoned, stops), at=at)
    large = pd.array([2**60 + 1, 2**60, None, None], "Int64")
    assert found(index, 2, valid=(large, None), at=[2**60, 2**60 + 1]) == [1, 0]
    waits = [datetime.timedelta(days=2), pd.Timedelta(1, "ns"), None, None]
    assert found(index, 2, valid=(waits, None), at=np.array([0, 1], "m8[s]")) == [2, 1]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"by": [1] * 4}, "query_by= the queries; pass both"),
        ({"at": 1}, "valid= says when"),
        ({"mask": pl.Series([True, None, True, True])}, "mask has a missing value in row 1"),
        ({"by": [1] * 3, "query_by": 1}, "by must hold 4 labels"),
        ({"by": [1] * 4, "query_by": [1] * 3}, "query_by must hold 2 labels"),
        ({"valid": [1] * 4, "at": 1}, r"pair \(starts, stops\)"),
        ({"valid": ([1] * 3, None), "at": 1}, r"valid\[0\] .* each of the 4 points"),
        ({"valid": (None, [1] * 4), "at": [1] * 3}, "at .* each of the 2 queries"),
        ({"valid": (None, [1] * 4), "at": "2020-01-01"}, "parse it first"),
        ({"valid": (None, [1] * 4), "at": np.datetime64("2020")}, r"valid\[1\] holds numbers"),
        ({"by": pd.Series([1] * 4, [3, 2, 1, 0]), "query_by": 1}, "another pandas index"),
    ],
)
def test_refusals(conditions, message):
    with pytest.raises(nf.InputError, match=message):
        nf.nearest(pd.DataFrame(POINTS), POINTS[:2], **conditions)


def test_an_unknown_keyword_is_refused_even_on_the_fast_path():
    index = nf.Index(POINTS)
    for _ in range(5):
        index.nearest(POINTS[0])
    with pytest.raises(TypeError, match="'bye'"):
        index.nearest(POINTS[0], bye=None)


def test_nothing_to_search_or_to_search_for():
    index = nf.Index(POINTS)
    assert found(index, 0, by=[1] * 4, query_by=[], valid=(None, [1] * 4), at=[]) == []
    assert found(index, 2, by=[None] * 4, query_by=[1, None]) == [EMPTY] * 2
    assert index.pairs(9, by=[None] * 4).shape == (0, 2)
    assert index.pairs(9, by=[1] * 4, mask=[False] * 4).shape == (0, 2)
    index.remove(range(4))
    assert index.count(POINTS, 9, by=[1] * 4, query_by=1).tolist() == [0] * 4


@pytest.mark.parametrize("longest", [3, 1000, 100_000])
def test_windows_list_all_that_is_open_and_little_else(longest):
    rng = np.random.default_rng(0)
    labels, starts = rng.integers(2, size=3000), rng.integers(10_000, size=3000)
    stops = starts + rng.integers(longest, size=3000)
    windows, rows, places = cut_windows(labels, 3, np.column_stack([starts, stops]), 1)
    assert len(rows) <= 4 * len(labels)
    asked, times = rng.integers(3, size=100), rng.integers(-5, 10_000 + longest, 100)
    for label, time, window in zip(asked, times, windows.at(asked, times, 1), strict=True):
        listed = set(rows[places == window])
        is_open = (labels == label) & (starts <= time) & (time <= stops)
        assert set(np.flatnonzero(is_open)) <= listed
        assert len(listed) <= 2 * is_open.sum() + 16


def test_a_read_only_array_may_change_through_an_earlier_view():
    index, by = nf.Index(POINTS), np.array([9, 9, 9, 0])
    view, by.flags.writeable = by[:], False
    assert found(index, 1, by=by, query_by=0) == [3]
    view[1] = 0
    assert found(index, 1, by=by, query_by=0) == [1]
    assert found(index, 1, by=np.frombuffer(by.tobytes(), by.dtype), query_by=9) == [0]


@pytest.mark.parametrize("wrap", [lambda start: start, lambda start: [start] * 4])
def test_times_that_python_calls_equal_may_differ(wrap):
    index = nf.Index(POINTS)
    early = datetime.datetime(2024, 10, 27, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Oslo"))
    for time, later in (early, early.replace(fold=1)), (0.1, np.float32(0.1)):
        assert found(index, 2, valid=(wrap(time), None), at=[time] * 2) == [0, 0]
        assert found(index, 2, valid=(wrap(later), None), at=[time] * 2) == [EMPTY, EMPTY]


@pytest.mark.parametrize(
    ("times", "says"),
    [
        ([np.datetime64("2500-01-01"), np.datetime64(1, "ns")], "beyond the range"),
        ([np.datetime64("1600", "Y"), np.datetime64(1, "ns")], "beyond the range"),
        ([np.timedelta64(200_000, "D"), np.timedelta64(1, "ns")], "beyond the range"),
        ([datetime.timedelta(200_000), pd.Timedelta(1)], "beyond the range"),
        ([np.datetime64("2020-01-01"), np.timedelta64(2, "D")], "holds dates, but also"),
        ([np.timedelta64(2, "D"), 5], "must be a duration"),
    ],
)
def test_times_that_no_one_type_holds_are_refused(times, says):
    for call in (
        lambda: nf.Index(times),
        lambda: nf.Index([[time] for time in times]),
        lambda: nf.nearest([0, 1], [0], valid=(times, None), at=times[0]),
        lambda: nf.fit(times, [0, 1], 1),
    ):
        with pytest.raises(nf.InputError, match=says):
            call()


def test_a_list_of_times_in_several_units_gets_the_finest():
    times = [np.datetime64("2020-03"), np.datetime64("2020-03-01T00:00:01")]
    assert nf.nearest(times).distances.ravel().tolist() == [datetime.timedelta(seconds=1)] * 2


CODES = {
    "text": ["1", "2", "1", "2"],
    "numbers": [1, 2, 1, 2],
    "dates": [datetime.date(2020, 1, day) for day in (1, 2, 1, 2)],
    "durations": [datetime.timedelta(days) for days in (1, 2, 1, 2)],
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", ["by", "groups"])
def test_labels_that_cannot_match_are_refused(container, name):
    for (kind, own), (their_kind, theirs) in itertools.permutations(CODES.items(), 2):
        index, own = nf.Index(POINTS), container(own)
        message = f"{name} holds {kind} .* query_{name} holds {their_kind} .* convert"
        for _ in "afresh", "once the index knows the points' labels":
            for asked in container(theirs), theirs[0]:
                with pytest.raises(nf.InputError, match=message):
                    found(index, 4, **{name: own, f"query_{name}": asked})
            converted = found(index, 4, **{name: own, f"query_{name}": CODES[kind]})
            assert converted == ([0, 1, 0, 1] if name == "by" else [1, 0, 1, 0])


def test_one_column_of_another_kind_is_refused():
    own = pd.DataFrame({"state": list("aabb"), "code": CODES["text"]})
    for theirs in ("b", 2), own[:1].assign(code=2):
        with pytest.raises(nf.InputError, match=r"text.*'1'.*numbers.*2"):
            found(nf.Index(POINTS), 1, by=own, query_by=theirs)


@pytest.mark.parametrize(
    ("own", "theirs", "expected"),
    [
        ([1, "1", 2, "b"], ["b", "1"], [3, 1]),
        (CODES["text"], [2, "2"], [EMPTY, 1]),
        (CODES["text"], [np.nan, np.nan], [EMPTY, EMPTY]),
        (CODES["numbers"], [Fraction(2), Fraction(3)], [1, EMPTY]),
        ([("a", "b")] * 4, [("a", np.nan)] * 2, [EMPTY, EMPTY]),
    ],
)
def test_labels_that_might_match_are_not_refused(own, theirs, expected):
    assert found(nf.Index(POINTS), 2, by=own, query_by=theirs) == expected
