import re
from datetime import timedelta

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf
from nearfit.frames.coordinates import read_coordinates

DAY = timedelta(days=1)
HOMES = {"name": ["a", "b", "c"], "x": [0.0, 10.0, 50.0], "y": [0, 0, 0]}
SHOPS = {"name": ["p", "q", "r"], "x": [3.0, 10.0, 13.0], "y": [4, 1, 4], "rank": [7, 8, 9]}


@pytest.fixture(params=[pd.DataFrame, pl.DataFrame, pa.table], ids=["pandas", "polars", "arrow"])
def frame(request):
    return request.param


def columns(table, *names):
    data = nw.from_native(table).to_arrow().to_pydict()
    return [data[name] for name in names] if names else data


def test_a_join_is_a_frame_of_the_same_kind(frame):
    joined = nf.join(frame(HOMES), frame(SHOPS), on=["x", "y"])
    assert type(joined) is type(frame(HOMES))
    assert list(columns(joined).items()) == [
        ("query_row", [0, 1, 2]),
        ("rank", [1, 1, 1]),
        ("row", [0, 1, 2]),
        ("distance", [5, 1, np.sqrt(37**2 + 16)]),
        *((f"query_{name}", values) for name, values in HOMES.items()),
        *((name.replace("rank", "point_rank"), values) for name, values in SHOPS.items()),
    ]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "asked",
    [{"k": 3}, {"within": 2}, {"within": 2, "k": 2}, {"max_distance": 1}, {"within": 3, "k": 99}],
)
def test_against_a_plain_scan_with_gaps(frame, seed, asked):
    rng = np.random.default_rng(seed)
    left, right = (rng.integers(0, 8, (count, 2)).astype(float) for count in (20, 30))
    left[3, 0] = right[5, 1] = np.nan
    k, limit = asked.get("k", 99 if "within" in asked else 1), asked.get("within", 99)
    expected = []
    for query, place in enumerate(left):
        distances = np.abs(right - place).sum(axis=1)
        near = sorted(
            (d, row) for row, d in enumerate(distances) if d <= asked.get("max_distance", limit)
        )
        expected += [(query, rank, row, d) for rank, (d, row) in enumerate(near[:k], 1)]
    tables = (
        frame(dict(zip("ab", left.T, strict=True))),
        frame(dict(zip("uv", right.T, strict=True))),
    )
    joined = nf.join(
        *tables, ["a", "b"], right_on=["u", "v"], metric="manhattan", nan_policy="omit", **asked
    )
    assert (
        list(zip(*columns(joined, "query_row", "rank", "row", "distance"), strict=True)) == expected
    )
    assert columns(joined, "u")[0] == [right[row, 0] for _, _, row, _ in expected]


def test_a_self_join_leaves_each_row_out(frame):
    table = frame({"x": [1, 1, 1, 5]})
    assert columns(nf.join(table, on="x"), "row") == [[1, 0, 0, 0]]
    assert columns(nf.join(table, on="x", within=0), "row") == [[1, 2, 0, 2, 0, 1]]
    assert columns(nf.join(table, on="x", ties="all"), "row") == [[1, 2, 0, 2, 0, 1, 0, 1, 2]]


def test_rows_without_a_partner(frame):
    pair = frame(HOMES), frame(SHOPS)
    joined = nf.join(*pair, on=["x", "y"], within=1, how="left")
    assert columns(joined, "query_name", "name") == [["a", "b", "c"], [None, "q", None]]
    assert columns(nf.join(*pair, on=["x", "y"], within=0.5), "name") == [[]]
    assert columns(nf.join(*pair, on=["x", "y"], within=0.5, how="left"), "name") == [[None] * 3]


@pytest.mark.parametrize("asked", [{"k": 5}, {"k": 5, "ties": "all"}, {"within": 99}])
@pytest.mark.parametrize("xs", [[], [None, None], [None, 4.0]])
def test_too_few_rows_are_no_error(frame, xs, asked):
    kind = nw.from_native(frame(HOMES)).implementation
    right = nw.from_arrow(pa.table({"x": pa.array(xs, pa.float64())}), backend=kind).to_native()
    row = 1 if any(xs) else None
    options = {"on": "x", "nan_policy": "omit", **asked}
    assert columns(nf.join(frame(HOMES), right, **options), "row") == [[1] * 3 * any(xs)]
    assert columns(nf.join(frame(HOMES), right, how="left", **options), "row") == [[row] * 3]
    assert columns(nf.join(right, frame(HOMES), **options), "query_row") == [[1] * 3 * any(xs)]
    assert columns(nf.join(right, **options), "row") == [[]]


def test_groups_and_masks_by_name(frame):
    table = {"x": [0, 1, 3, 7, None], "g": list("aabba"), "h": [1, 2, 1, 1, 1]}
    table = frame(table | {"ok": [True, True, False, True, True]})
    for right in None, table:
        options = {"right": right, "on": "x", "nan_policy": "omit"}
        assert columns(nf.join(table, groups="g", **options), "row") == [[2, 2, 1, 1]]
        assert columns(nf.join(table, groups="g", mask="ok", **options), "row") == [[3, 3, 1, 1]]
        assert columns(nf.join(table, groups=["g", "h"], **options), "row") == [[1, 0, 1, 1]]


def test_missing_values_are_named_and_errors_keep_their_rows(frame):
    table = frame({"lat": [1.0, None, 2.0, 120.0], "lon": [0, 0, 0, 0]})
    with pytest.raises(ValueError, match=r"row 1, column 'lat'.*nan_policy"):
        nf.join(table, on=["lat", "lon"], metric="euclidean")
    with pytest.raises(ValueError, match="120 in row 3"):
        nf.join(table, on=["lat", "lon"], metric="great_circle", nan_policy="omit")


def test_words_and_functions(frame):
    typed, known = frame({"w": ["nul", None, "nam"]}), frame({"w": ["nan", "null"]})
    joined = nf.join(typed, known, on="w", metric="levenshtein", nan_policy="omit")
    assert columns(joined, "query_row", "w") == [[0, 2], ["null", "nan"]]
    joined = nf.join(frame(HOMES), frame(SHOPS), on=["x", "y"], metric=lambda u, v: -v[0])
    assert columns(joined, "name") == [["r"] * 3]


def test_pandas_labels_and_mixed_kinds():
    left = pd.DataFrame([[0.0], [9.0]], index=[7, 7])
    right = pd.DataFrame([[8.0], [1.0]], index=["u", "v"]).astype("Float64")
    joined = nf.join(left, right, on=0)
    assert joined[0].tolist() == [1, 8] and joined["query_0"].tolist() == [0, 9]
    assert list(joined.index) == [0, 1] and list(left.index) == [7, 7]
    mixed = nf.join(pl.DataFrame(HOMES), pd.DataFrame(SHOPS), on=["x", "y"])
    assert mixed["name"].to_list() == ["p", "q", "r"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"on": ["lon", "lat"], "metric": "great_circle"}, "swapped"),
        ({"on": ["lat", "lon"], "right_on": ["lon", "lat"]}, "swapped"),
        ({"on": ["lat", "lon"], "right_on": "lat"}, "as many"),
        ({"on": ["lat", "lon"]}, "name the metric"),
        ({"on": "latt"}, "did you mean 'lat'"),
        ({"on": 1.5}, "no column 1.5"),
        ({"on": "name"}, "'a' in row 0"),
        ({}, "on must name"),
        ({"on": "lat", "within": 1, "max_distance": 1}, "not both"),
        ({"on": "lat", "within": 1, "ties": "bogus"}, "ties must be"),
        ({"on": "lat", "k": 0}, "k must be"),
        ({"on": "lat", "by": "nme"}, "did you mean 'name'"),
        ({"on": "lat", "by": "name", "right_by": ["name", "lon"]}, "as many"),
        ({"on": "lat", "by": ["a", "b"]}, "not a value for each row"),
        ({"on": "lat", "query_by": "name"}, "right_by"),
        ({"on": "lat", "right_by": "name"}, "by must name"),
        ({"on": "lat", "valid": ("lon", "end"), "at": "lon"}, "right has no column 'end'"),
    ],
)
def test_bad_arguments(arguments, message):
    table = pl.DataFrame({"lat": [60.0, 61.5], "lon": [12, 10], "name": ["a", "b"]})
    with pytest.raises(ValueError, match=message):
        nf.join(table, table, **arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treads": 2}, "did you mean 'threads'"),
        ({"radius": 2}, "use within"),
        ({"threads": 0}, "threads must be"),
        ({"method": "kd"}, "method must be"),
        ({"unique": "no"}, "unique must be"),
        ({"unique": True, "ties": "all"}, "cannot take them all"),
        ({"valid": ("x", "y")}, "pass both"),
    ],
)
def test_options_are_checked_however_few_the_rows(options, message):
    table = pl.DataFrame(HOMES)
    for sides in (table, table), (table, table[:0]), (table[:1], None), (table[:0], None):
        with pytest.raises((TypeError, nf.InputError), match=message):
            nf.join(*sides, "x", **options)


@pytest.mark.parametrize("name", ["within", "max_distance"])
@pytest.mark.parametrize(
    ("on", "limit"),
    [("x", -1), ("x", np.nan), ("x", "5km"), ("x", [1, 2]), ("x", DAY), ("t", 1), ("t", -DAY)],
)
def test_a_limit_is_checked_without_rows_on_the_right(frame, name, on, limit):
    table = nw.from_native(frame({"x": [0.0, 1, 2], "t": [DAY] * 3}))
    for right in table[:0].to_native(), nf.Index(table[:0, [on]].to_native()):
        with pytest.raises(nf.InputError, match=f"^{name} "):
            nf.join(table.to_native(), right, on, **{name: limit})


@pytest.mark.parametrize(
    ("on", "metric", "limit", "kind"),
    [
        ("t", None, DAY, pl.Duration),
        ("t", "gower", 0.5, pl.Float64),
        ("t", lambda a, b: abs(a - b).days, 1, pl.Float64),
        ("x", "inner_product", -1, pl.Float64),
    ],
)
def test_distances_keep_their_type_without_rows_on_the_right(on, metric, limit, kind):
    table = pl.DataFrame({"x": [0.0, 1], "t": [DAY, 2 * DAY]})
    for left, right in (table, table), (table, table[:0]), (table[:0], table[:0]):
        joined = nf.join(left, right, on, metric=metric, within=limit, how="left")
        assert joined["distance"].dtype == kind


@pytest.mark.parametrize("on", ["x", ["x", "y"]])
def test_columns_in_place_of_the_right_side_are_refused(on):
    with pytest.raises(nf.InputError, match=re.escape(f"pass on={on!r}")):
        nf.join(pl.DataFrame(HOMES), on)


def test_arrays_are_not_frames():
    with pytest.raises(ValueError, match=r"nearfit\.nearest"):
        nf.join(np.zeros((2, 2)), on=0)


def test_pandas_keeps_whole_numbers_beside_unpaired_rows():
    right = pd.DataFrame({"x": [1.0], "id": [2**60 + 1], "open": [True]})
    pairs = nf.join(pd.DataFrame({"x": [0.0, 9.0]}), right, "x", within=2, how="left")
    for name, value in {"id": 2**60 + 1, "open": True, "row": 0, "rank": 1}.items():
        assert pairs[name].isna().tolist() == [False, True] and pairs[name][0].item() == value


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_column_of_vectors_and_a_radius_for_each_row(make):
    frame = make({"v": [None, [0.0, 0.0], [3.0, 4.0], [3.0, 6.0]]})
    pairs = nf.join(frame, on="v", within=[9, 5, 2, 1], nan_policy="omit")
    assert np.array(pairs["row"]).tolist() == [2, 3]
    assert np.array(pairs["distance"]).tolist() == [5, 2]
    with pytest.raises(ValueError, match="row 0, column 'v'"):
        nf.join(frame, on="v")


@pytest.mark.parametrize("on", [["t"], ["t", "z"]])
def test_nanoseconds_keep_their_last_digit(on):
    start = 1_700_000_000_000_000_000
    right = pl.DataFrame({"t": [start, None, start + 7, start + 12], "z": 0.5})
    joined = nf.join(pl.DataFrame({"t": [start + 8], "z": 0.5}), right, on, nan_policy="omit")
    assert joined.select("row", "distance").row(0) == (2, 1)


def test_pandas_index_is_not_carried_into_another_kind():
    right = pd.DataFrame({"x": [0.0, 10.0]}, index=[5, 2])
    assert nf.join(pl.DataFrame({"x": [9.0]}), right, "x").row(0) == (0, 1, 1, 1, 9, 10)


@pytest.mark.parametrize("argument", ["mask", "groups", "query_groups", "within"])
def test_a_series_must_have_its_frames_index(argument):
    table = pd.DataFrame({"x": [0.0, 1.0, 3.0]}, index=[7, 8, 9])
    given = {
        "mask": table.x >= 0,
        "groups": table.x,
        "query_groups": table.x,
        "within": table.x + 2,
    }
    expected = nf.join(table, table, "x", **given)
    shuffled = given[argument][::-1]
    with pytest.raises(nf.InputError, match="to_numpy") as caught:
        nf.join(table, table, "x", **given | {argument: shuffled})
    assert caught.value.argument == argument
    assert nf.join(table, table, "x", **given | {argument: shuffled.reindex(table.index)}).equals(
        expected
    )


@pytest.mark.parametrize("asked", [{"k": 1}, {"within": 1}])
def test_errors_are_in_the_frames_own_terms(frame, asked):
    good = frame({"a": [None, 1.0, 2.0], "b": [1.0, 1.0, 2.0]})
    bad = frame({"a": [None, None, 1.0, 1.0], "b": [1.0, 1.0, 2.0, np.inf]})
    for sides, argument in ((bad, good), "left"), ((good, bad), "right"), ((bad, None), "left"):
        with pytest.raises(
            nf.InputError, match=f"{argument} has inf in row 3, column 'b'"
        ) as caught:
            nf.join(*sides, ["a", "b"], nan_policy="omit", **asked)
        assert (caught.value.argument, caught.value.rows, caught.value.column) == (
            argument,
            (3,),
            "b",
        )
    with pytest.raises(nf.InputError, match="within is -1 for query 2"):
        nf.join(good, on="a", nan_policy="omit", k=asked.get("k"), within=[1, 1, -1])


def test_any_form_of_metric(frame):
    def manhattan(u, v):
        return np.abs(u - v).sum()

    for metric in "cityblock", nf.metrics.Manhattan(), manhattan, nf.Metric(manhattan):
        joined = nf.join(frame(HOMES), frame(SHOPS), ["x", "y"], metric=metric, within=7)
        assert columns(joined, "distance") == [[7, 1, 7]]


def test_changing_a_join_leaves_its_frames_alone():
    left, right = pd.DataFrame({"x": [0.0, 9.0], "a": [1, 2]}), pd.DataFrame({"x": [1.0, 8.0]})
    joined = nf.join(left, right, "x")
    joined.loc[0, ["a", "x", "query_row", "rank"]] = -1
    assert (left["a"].tolist(), right["x"].tolist()) == ([1, 2], [1, 8])
    assert joined["rank"].tolist() == [-1, 1]


def test_a_function_gets_rows_as_they_are(frame):
    seen = set()

    def differences(u, v):
        seen.update([repr(list(u)), repr(list(v))])
        return sum(a != b for a, b in zip(u, v, strict=True))

    left = frame({"a": [1.5, 2.5], "s": ["x", "y"], "n": [7, None]})
    right = frame({"s": [2.5, 1.5], "a": ["y", "z"], "n": [7, 8]})
    joined = nf.join(left, right, ["a", "s"], right_on=["s", "a"], metric=differences)
    assert columns(joined, "row", "distance") == [[1, 0], [1, 0]] and "[1.5, 'x']" in seen
    joined = nf.join(left, on=["a", "n"], metric=lambda u, v: np.isnan(u).sum())
    assert columns(joined, "distance") == [[0, 1]]
    joined = nf.join(left, right, "n", metric=lambda u, v: abs(u - v)[0], nan_policy="omit")
    assert columns(joined, "query_row") == [[0]]
    with pytest.raises(nf.InputError, match=r"NaN for query 1 and row 0.*missing"):
        nf.join(left, right, "n", metric=lambda u, v: abs(u - v)[0])


@pytest.mark.parametrize("last", [[[5.0, 6.0]], [[5.0, 6.0], [5.0, 6.0]]])
def test_lists_of_lists_are_series_of_several_channels(frame, last):
    kind = nw.from_native(frame(HOMES)).implementation
    table = nw.from_arrow(pa.table({"v": [[[1.0, 2.0]], [[1.0, 5.0]], last]}), backend=kind)
    assert columns(nf.join(table.to_native(), on="v", metric="dtw"), "row") == [[1, 0, 1]]


@pytest.mark.parametrize("asked", [{}, {"within": 1}])
@pytest.mark.parametrize(("on", "metric"), [("v", None), (["v", "x"], None), (["v", "v"], "dtw")])
def test_a_left_side_without_lists_has_no_pairs(frame, on, metric, asked):
    table = nw.from_native(frame({"v": [[1.0, 2.0], None], "x": [0, 1]}))
    for left in table[:0], table[1:]:
        sides = left.to_native(), table.to_native()
        joined = nf.join(*sides, on, metric=metric, nan_policy="omit", how="left", **asked)
        assert columns(joined, "row") == [[None] * len(left)]


def test_lists_may_differ_in_length(frame):
    table = frame({"v": [[1.0, 2.0], [1.0], None, [1.0, 2.0, 3.0, 4.0]]})
    joined = nf.join(table, on="v", metric=lambda u, v: abs(len(u) - len(v)), nan_policy="omit")
    assert columns(joined, "row") == [[1, 0, 0]]
    with pytest.raises(nf.InputError, match="differ in length"):
        nf.join(table, on="v", nan_policy="omit")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64, np.float32])
def test_lists_keep_their_type(frame, dtype):
    rows = np.arange(6, dtype=dtype).reshape(3, 2)
    lists = pa.array([*rows, None], pa.list_(pa.from_numpy_dtype(dtype)))
    kind = nw.from_native(frame(HOMES)).implementation
    table = nw.from_arrow(pa.table({"v": lists}), backend=kind)
    points = read_coordinates(table, ["v"], "left", "raise", (), False).of_rows(np.arange(3))
    np.testing.assert_array_equal(points, rows, strict=True)
