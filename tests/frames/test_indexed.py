"""An index as the right side of a join gives what the frame that it was made from gives."""

import pickle
from datetime import UTC, datetime, timedelta

import narwhals as nw
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import nearfit as nf

TIMES = [datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 4, 9)]
LEFT = {"y": [0.0, 9, 1], "x": [1.0, 9, 1], "name": ["ab", "zz", "abc"], "t": TIMES[1:]}
RIGHT = {"x": [0.0, 1, 5], "y": [1.0, 0, 5], "name": ["abc", "ab", "z"], "t": TIMES[:3]}


def matches(frame):
    columns = nw.from_native(frame).to_arrow().select(["query_row", "rank", "row", "distance"])
    return columns.to_pylist()


def unlike(query, point):
    return (query[0] != point[0]) + abs(query[1] - point[1])


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("on", "metric", "options"),
    [
        (["x", "y"], None, {"k": 5}),
        (["x", "y"], None, {"within": 1, "how": "left"}),
        (["x", "y"], None, {"unique": True, "max_distance": 2, "how": "left"}),
        (["name"], "levenshtein", {}),
        (["name", "x"], "gower", {}),
        (["name", "x"], unlike, {}),
        (["t"], None, {"direction": "forward", "within": timedelta(days=2)}),
    ],
)
def test_the_matches_are_those_of_the_frame(kind, on, metric, options):
    left, right = kind(LEFT), pl.DataFrame(RIGHT)
    index = nf.Index(right["name"] if on == ["name"] else right[on], metric)
    found = nf.join(left, index, on[::-1], **options)
    assert matches(found) == matches(nf.join(left, right, on, metric=metric, **options))
    assert nw.from_native(found).columns[4:] == list(LEFT)


def test_a_saved_index_knows_its_columns_and_keeps_its_ids(tmp_path):
    index = nf.Index(pl.DataFrame(RIGHT)["x", "y"])
    index.remove(0)
    index.save(path := tmp_path / "index")
    for right in path, str(path), pickle.loads(pickle.dumps(index)):
        assert nf.join(pl.DataFrame(LEFT), right)["row"].to_list() == [1, 2, 1]


def test_conditions_have_a_value_for_each_id():
    left, index = pl.DataFrame(LEFT), nf.Index(RIGHT["x"])
    assert nf.join(left, index, "x", by="name", right_by=RIGHT["name"])["row"].to_list() == [1, 0]
    assert nf.join(left, index, "x", valid=([5, 5, 0], None), at="y")["row"].to_list() == [2] * 3


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"metric": "cosine"}, "has its own"),
        ({"by": "name"}, "pass both"),
        ({"valid": ("a", "b"), "at": "t"}, "an index has none"),
        ({"on": ["y", "t"]}, "in that order"),
        ({"on": "x"}, "left"),
    ],
)
def test_what_an_index_lacks_is_refused(options, says):
    with pytest.raises(nf.InputError, match=says):
        nf.join(pl.DataFrame(LEFT), nf.Index(pl.DataFrame(RIGHT)["x", "y"]), **options)
