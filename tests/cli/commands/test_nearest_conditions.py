"""`nearfit nearest` with conditions, times, and a saved index."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import nearfit as nf

QUOTES = """time,ticker,bid
2024-01-02 09:00:00,A,1
2024-01-02 10:29:58.5,B,2
2024-01-02 10:30:00.000000001,A,3
"""
TRADES = "time,symbol\n2024-01-02 10:30,A\n2024-01-02 10:30,B\n2024-01-02 10:30,C\n"
AS_OF = "nearest q.csv t.csv --on time --by ticker --query-by symbol"
STATIONS = "x,state,opened,closed\n0,1,2020-01-01,\n1,1,2020-01-01,2021-01-01\n2,2,,\n"


@pytest.fixture(autouse=True)
def files(save):
    save(QUOTES, "q.csv"), save(TRADES, "t.csv"), save(STATIONS, "s.csv")
    save("x,state,day\n1,1.0,2021-01-01\n1,1,2021-01-02\n1,2,1990-05-05\n", "h.csv")


def test_times_are_matched_by_the_tick_and_written_as_they_are_typed(nearfit):
    assert nearfit(AS_OF).column("distance") == [1 / 86_400e9, 1.5 / 86_400]
    assert nearfit(AS_OF, "-k", 1, "--within", "1d").column("distance", str) == ["1ns", "1s 500ms"]
    backward = nearfit(f"{AS_OF} --direction backward")
    assert backward.column("distance", str) == ["1h 30min", "1s 500ms"]
    assert "no neighbour for 1 of 3" in backward.err
    for limit, bids in ("1h 30min", [1, 2]), ("2s", [2]), ("1499ms", []):
        assert nearfit(f"{AS_OF} --direction backward -k 1 --within", limit).column("bid") == bids
    assert nearfit(f"{AS_OF} --direction backward --within 1").column("distance")[0] == 1 / 16
    assert nearfit("nearest q.csv --on time --to 2024-01-02T09:00").column("distance") == [0]


def test_durations_keep_their_type_in_parquet_and_can_be_drawn(nearfit):
    assert nearfit(f"{AS_OF} --direction backward -o out.parquet --plot out.svg").status == 0
    expected = [timedelta(minutes=90), timedelta(seconds=1.5)]
    assert pl.read_parquet("out.parquet")["distance"].to_list() == expected


def test_labels_and_open_times(nearfit):
    both = "nearest s.csv h.csv --valid opened,closed --at day"
    assert nearfit(f"{both} --by state").column("row") == [1, 0, 2]
    assert nearfit(f"{both} --other state").column("row") == [2, 2]
    typed = "nearest s.csv --on x --to 0.9 --to 1 --valid ,closed --at 2022-01-01"
    assert nearfit(typed).column("row") == [0, 0]


def test_queries_from_a_pipe_in_many_batches_are_matched_as_join_matches(nearfit, small_blocks):
    rng = np.random.default_rng(0)
    left, right = (
        pl.DataFrame({name: rng.integers(5, size=300) for name in ("x", "a", "b", "from", "to")})
        for _ in range(2)
    )
    right = right.with_columns(to=pl.col("from") + pl.col("to"))
    right.write_csv("right.csv")
    words = "nearest right.csv - --on x --by a,b --valid from,to --at from --unique --within 2"
    found = nearfit(words, stdin=left.write_csv().encode())
    conditions = {"by": ["a", "b"], "valid": ("from", "to"), "at": "from"}
    expected = nf.join(left, right, "x", within=2, unique=True, **conditions)
    assert len(set(found.column("row"))) == len(expected) > 100
    for name in "query_row", "row", "distance":
        assert found.column(name) == expected[name].to_list()


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("s.csv --on x --within 2s", "--within is a duration"),
        ("q.csv --on time --within 2m", "such as 7d"),
        ("q.csv --on time,bid --direction forward", "--direction needs one column"),
        ("s.csv --on x --unique --ties all", "--unique gives a tie to the earlier row"),
        ("s.csv --on x --valid opened,closed", "give both"),
        ("s.csv --on x --valid opened --at 2020-01-01", "START,STOP"),
        ("s.csv h.csv --valid opened,closed --at dey", "no column 'dey'"),
        ("s.csv h.csv --on x --valid opened,closed --at x", "--at"),
        ("s.csv --on x --to 1 --by state", "--by needs the queries' labels"),
        ("s.csv h.csv --on x --by state --query-by state,day", "as many"),
    ],
)
def test_errors_speak_of_options(nearfit, words, says):
    error = nearfit(f"nearest {words}").error
    assert says in error and "=" not in error


def test_a_saved_index_brings_its_metric_names_and_ids(nearfit, save):
    index = nf.Index(pl.DataFrame({"lat": [0.0, 0, 50], "lon": [0.0, 1, 0]}), "great_circle")
    index.remove(0)
    index.save("i.nearfit")
    found = nearfit("nearest i.nearfit --plot out.svg", save("id,lon,lat\n7,0,49\n8,0,0\n"))
    assert (found.column("row"), found.column("id")) == ([2, 1], [7, 8])
    assert found.column("distance") == pytest.approx([111.195] * 2, abs=0.001)
    assert nearfit("nearest i.nearfit --to 0,0 --within 200").column("row") == [1]
    assert nearfit("nearest i.nearfit").column("query_row") == [1, 2]
    for option in "--metric euclidean", "--by id", "-p 3":
        assert (
            "does not go with a saved index"
            in nearfit(f"nearest i.nearfit data.csv {option}").error
        )
    nf.fit([0, 1, 2], [0, 1, 2], 1).save("f.nearfit")
    assert "not an Index" in nearfit("nearest f.nearfit --to 1").error


def test_saved_indexes_of_other_points(nearfit, save):
    nf.Index(["Oslo", "Voss"], "tfidf").save("names")
    assert nearfit("nearest names", save("Vos\nOsloo\n")).column("row") == [1, 0]
    assert nearfit("nearest names --to Vos").column("row") == [1]
    nf.Index(np.array(["2024-01-01", "2024-01-03"], "M8[D]")).save("days")
    found = nearfit("nearest days t.csv --on time --direction backward --unique")
    assert found.column("distance", str) == ["1d 10h 30min"]
    assert nearfit("nearest days").column("distance") == [2, 2]
    assert nearfit("nearest days --to 2024-01-04 --within 1d").column("row") == [1]
    assert "such as 2s" in nearfit("nearest days --within 1").error
    nf.Index(pl.DataFrame({"bid": [1, 3], "ticker": ["B", "A"]}), "gower").save("mixed")
    assert nearfit("nearest mixed q.csv").column("row") == [0, 0, 1]
    nf.Index(sparse.eye_array(3), "cosine").save("rows")
    sparse.save_npz("m.npz", sparse.csr_array([[0, 2, 1]]))
    assert nearfit("nearest rows m.npz").column("row") == [1]
    nf.Index([0, 5]).save("numbers")
    assert "the index has numbers" in nearfit("nearest numbers t.csv --on time").error


def test_columns_of_labels_face_each_other_in_their_order(nearfit, save):
    save("x,start,end\n0,a,b\n1,a,b\n5,b,a\n", "trips.csv")
    back = nearfit("nearest trips.csv trips.csv --on x --by start,end --query-by end,start")
    assert back.column("row") == [2, 2, 1]
