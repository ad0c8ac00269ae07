import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

SHOPS = "id,x,y,zip\n1,3,4,007\n2,,1,010\n3,10,1,020\n4,13,4,030\n"
HOMES = "y;x;who\n0;0;Ann\n0;10,5;Bo\n"


def test_the_columns_of_both_files_follow_the_matches(nearfit, save):
    outcome = nearfit("nearest --on x,y -k 2", save(SHOPS, "shops.csv"), save(HOMES, "homes.csv"))
    lines = outcome.out.splitlines()
    assert lines[0] == "query_row,rank,row,distance,query_y,query_x,who,id,x,y,zip"
    assert lines[1] == "0,1,0,5.0,0,0.0,Ann,1,3,4,007"
    assert outcome.column("row", int) == [0, 2, 2, 3]
    assert "dropped 1 of 4 rows" in outcome.err and "(line 3)" in outcome.err


def test_shared_numbers_are_the_default_and_match_by_name(nearfit, save):
    outcome = nearfit("nearest", save(SHOPS, "shops.csv"), save(HOMES, "homes.csv"))
    assert outcome.column("distance") == [5, math.sqrt(1.25)]
    assert "measured on x, y" in outcome.err


def test_each_points_others(nearfit):
    assert nearfit("nearest -", stdin=b"1\n1\n1\n5\n").column("row", int) == [1, 0, 0, 0]
    labelled = b"x,g\n1,7\n2,7\n5,8\n"
    assert nearfit("nearest - --other g", stdin=labelled).column("row", int) == [2, 2, 1]


@pytest.mark.parametrize(
    ("words", "rows", "distances"),
    [
        ("--to 0 --within 1", [0, 1], [0, 1]),
        ("--to 0 --within 1 -k 1", [0], [0]),
        ("--to 0 --within 1 -k 9", [0, 1], [0, 1]),
        ("--to -3,7", [0, 2], [3, 5]),
        ("--to 0.5 --ties all", [0, 1], [0.5, 0.5]),
        ("--to 9.5 --box 10", [0], [0.5]),
        ("--to 4 --metric minkowski -p 1", [2], [2]),
        ("--to 9 --within 1", [], []),
    ],
)
def test_kinds_of_search(nearfit, words, rows, distances):
    outcome = nearfit(f"nearest - {words}", stdin=b"0\n1\n2\n")
    assert (outcome.column("row", int), outcome.column("distance")) == (rows, distances)


def test_large_offsets_and_a_grid_of_ties(nearfit, save):
    times = save("".join(f"{1_700_000_000 + step}\n" for step in (0, 3, 7, 12)))
    outcome = nearfit("nearest --to 1700000008 -k 2", times)
    assert (outcome.column("row"), outcome.column("distance")) == ([2, 3], [1, 4])
    np.save("grid.npy", np.indices((10, 10)).reshape(2, -1).T)
    assert nearfit("nearest grid.npy --to 4.5,4.5").column("row") == [44]
    outcome = nearfit("nearest grid.npy --to 4.5,4.5 --ties all --keep", "")
    assert outcome.column("row") == [44, 45, 54, 55] and len(outcome.rows[0]) == 4


def test_every_line_of_a_word_list_is_a_word(nearfit, save):
    words = save('nan\nnull\n\n#1, "the best"\r\n007\n', "words.txt")
    outcome = nearfit("nearest --metric levenshtein", words, save("nam\nnull\n#1, the best\n07"))
    assert outcome.column("word", str) == ["nan", "null", '#1, "the best"', "007"]
    assert outcome.column("distance") == [1, 0, 2, 1]
    table = save("n,town\n1,NA\n2,Oslo\n")
    assert nearfit("nearest --metric levenshtein --on town --to N,A", table).rows[0]["town"] == "NA"


@pytest.mark.parametrize("kind", [pl.List(pl.Float64), pl.Array(pl.Float32, 2)])
def test_a_column_of_vectors(nearfit, kind):
    vectors = pl.Series([[0.0, 0.0], None, [3.0, 4.0]], dtype=kind)
    pl.DataFrame({"year": [1, 2, 3], "embedding": vectors}).write_parquet("e.parquet")
    outcome = nearfit("nearest e.parquet --to 3,4 -k 2")
    assert (outcome.column("row"), outcome.column("distance")) == ([2, 0], [0, 5])
    assert nearfit("nearest e.parquet e.parquet").column("row") == [0, 2]
    assert "needs 2 values" in nearfit("nearest e.parquet --to 3").error
    assert "record 2" in nearfit("nearest -", stdin=b'{"v": [1, 2]}\n{"v": [1]}\n').error


def test_latitude_and_longitude(nearfit, save):
    places = save("n,Longitude,Latitude\n5,12,60\n6,10,61.5\n")
    outcome = nearfit("nearest --metric great_circle --to 60,10", places)
    assert outcome.column("row") == [0] and outcome.column("distance") == [
        pytest.approx(111.2, 1e-3)
    ]
    assert "name the --metric" in nearfit("nearest --on 2,3", places).error
    assert nearfit("nearest --on 2,3 --metric euclidean", places).column("distance") == [2.5] * 2
    assert "swapped" in nearfit("nearest --metric great_circle --on 2,3", places).error
    assert "swapped" in nearfit("nearest --on 3,2 --query-on 2,3", places, places).error
    error = nearfit("nearest - --metric great_circle", stdin=b"1,2\nNA,3\n120,4\n").error
    assert "120 in row 2" in error and "order" in error


def test_a_users_function(nearfit, save):
    save(
        "def square(u, v):\n    return (u[0] - v[0]) ** 2\ndef bad(u, v):\n    return {}[v[0]]",
        "m.py",
    )
    points = save("0\n10\n13\n14\n")
    assert nearfit("nearest --to 11 --metric m.py:square", points).column("row") == [1]
    assert "triangle" in nearfit("nearest --to 11 --metric m.py:square --triangle", points).error
    assert "KeyError" in nearfit("nearest --to 11 --metric m.py:bad", points).error
    assert "did you mean 'square'" in nearfit("nearest --metric m.py:sqare", points).error
    assert "SyntaxError" in nearfit("nearest --metric", save("def", "n.py") + ":f", points).error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--to 1", "2 values, for x, y"),
        ("--to 1,two", "'two' is not a number"),
        ("--metric cosine", "row 0 of points is"),
        ("--metric euclidian", "did you mean 'euclidean'"),
        ("--on x,yy", "did you mean 'y'"),
        ("--within -1", "-1"),
        ("--on x,1", "named twice"),
        ("--keep z", "no column 'z'"),
    ],
)
def test_bad_requests(nearfit, save, words, message):
    assert message in nearfit(f"nearest {words}", save("x,y\n0,0\n1,1\n")).error


def test_typed_formats_keep_leading_zeros(nearfit, save):
    for name, read in (
        ("o.parquet", pl.read_parquet),
        ("o.json", pl.read_json),
        ("o.jsonl", pl.read_ndjson),
    ):
        assert nearfit(f"nearest --on x,y --to 0,0 -o {name}", save(SHOPS)).out == ""
        assert read(name).row(0) == (0, 1, 0, 5.0, 1, 3, 4, "007")


def test_codes_that_are_equal_as_numbers_stay_text(nearfit, save):
    nearfit("nearest --on x --to 0 -k 2 -o o.json", save("x,code\n1,1.1\n2,1.10\n"))
    assert pl.read_json("o.json")["code"].to_list() == ["1.1", "1.10"]


@pytest.mark.parametrize(
    ("given", "written"),
    [
        ("-.160", "-0.16"),
        ("1700000000000000001", "1700000000000000001"),
        ("31.01.2024", "2024-01-31"),
        ("31.01.2024 14:30", "2024-01-31T14:30:00"),
        ("2024-01-31 00:30:00.25", "2024-01-31T00:30:00.250000"),
        ("2024-01-31T00:30+02:00", "2024-01-31T00:30+02:00"),
    ],
)
def test_a_column_in_use_loses_nothing(nearfit, save, given, written):
    path = save(f"x,name\n{given},a\nNA,b\n{given},c\n")
    assert nearfit("nearest --on x", path).column("x", str) == [written] * 2


def test_typed_columns_in_use_keep_their_types(nearfit):
    when = pl.Series([0, 1]).cast(pl.Datetime("ns", "Europe/Oslo"))
    table = pl.DataFrame({"when": when, "count": [2**60 + 1, 3], "size": [1.0, 2.0]})
    table = table.with_columns(zip=pl.Series(["12", "13"]))
    table.write_parquet("in.parquet")
    nearfit("nearest in.parquet --on 1-3 -o out.parquet")
    written = pl.read_parquet("out.parquet")[table.columns]
    assert written.schema == table.schema and written.equals(table.reverse())


@pytest.mark.parametrize("words", ["", "--other g", "data.csv", "--plot p.png"])
def test_pairs_written_in_runs_are_those_written_at_once(nearfit, save, monkeypatch, words):
    save("x,g\n" + "".join(f"{x * x % 101},{x % 3}\n" for x in range(50)) + "1000,1\n")
    command = f"nearest data.csv --on x --within 9 {words}"
    whole = nearfit(command)
    monkeypatch.setattr("nearfit.frames.matching.MOST_HITS", 20)
    parts = nearfit(command)
    assert len(whole.rows) > 200 and (parts.out, parts.err) == (whole.out, whole.err)
    nearfit(command, "-o", "out.parquet")
    nearfit(command, "-o", "out.json")
    for table in pl.read_parquet("out.parquet"), pl.read_json("out.json"):
        assert table["row"].to_list() == whole.column("row", int) and table["g"].dtype == pl.Int64


def test_errors_name_the_files_rows_after_some_are_dropped(nearfit, save):
    gappy, clean = save("x,y\nNA,1\n1,1\n0,0\n"), save("x,y\n5,2\n2,1\n", "clean.csv")
    assert "row 2 of points" in nearfit("nearest --metric cosine", gappy, clean).error
    assert "row 2 of queries" in nearfit("nearest --metric cosine", clean, gappy).error
    save("def f(query, point):\n    return 1 / int(query[0])", "m.py")
    assert "--drop-missing" in nearfit("nearest --metric m.py:f", clean, gappy).error
    error = nearfit("nearest --metric m.py:f --drop-missing", clean, gappy).error
    assert "query 2" in error and "row 0" in error


HOURS = [f"2024-03-{1 + hour // 24:02} {hour % 24:02}:00" for hour in range(100)]


@pytest.mark.parametrize("words", ["--on t", "--on t,x", "--on x,t --metric manhattan"])
def test_times_are_subtracted_before_they_are_rounded(nearfit, save, words):
    save("t,x\n" + "".join(f"{moment},0.1\n" for moment in HOURS))
    assert (
        nearfit(f"nearest data.csv {words} --within {1 / 24}").column("distance") == [1 / 24] * 198
    )
    assert nearfit(f"nearest data.csv {words} --within {np.nextafter(1 / 24, 0)}").rows == []
    assert nearfit(f"nearest data.csv {words}").column("row") == [1, *range(99)]


def test_times_under_other_metrics(nearfit, save):
    save("t\n" + "\n".join(HOURS[:23:11]))
    distances = nearfit("nearest data.csv --metric sqeuclidean --within 0.25").column("distance")
    assert distances == [121 / 576] * 4
    assert nearfit("nearest data.csv --box 1 --to", HOURS[23]).column("distance") == [1 / 24]
    assert nearfit("nearest data.csv --box 1 --to", HOURS[24]).column("distance") == [0]
    assert "time zone" in nearfit("nearest data.csv --to 2024-03-01T00:00Z").error
    assert "time zone" in nearfit("nearest data.csv", save("t\n2024-03-01T00:00Z", "q.csv")).error


def test_times_that_differ_in_nanoseconds(nearfit, save):
    times = [f"2024-03-01 12:00:00.{step:09}" for step in (0, 3, 7, 12)]
    outcome = nearfit("nearest", save("t\n" + "\n".join(times)))
    assert outcome.column("distance") == [gap / 86_400e9 for gap in (3, 3, 4, 5)]
    assert outcome.column("query_t", str) == [time.replace(" ", "T") for time in times]
    far = save("t\n" + "\n".join([*times, "2000-01-01 00:00:00"]))
    assert nearfit("nearest", far).column("distance")[0] == 3 / 86_400e9
    assert "too close together" in nearfit("nearest --within 1", far).error


def test_durations(nearfit):
    hours = pl.Series(range(50)) * 3_600_000
    pl.DataFrame({"t": hours.cast(pl.Duration("ms"))}).write_parquet("in.parquet")
    assert len(nearfit(f"nearest in.parquet --within {1 / 24}").rows) == 98
    assert nearfit("nearest in.parquet --to 1.5").column("row") == [36]


@pytest.mark.parametrize("name", [None, "station"])
def test_pandas_index_is_no_coordinate(nearfit, name):
    table = pd.DataFrame({"x": [0, 10, 0.1], "y": 0.0}, pd.Index([0, 2, 50], name=name))
    table.to_parquet("in.parquet")
    assert nearfit("nearest in.parquet").column("row") == [2, 2, 0]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("store_id,zip,x,y\n7,90210,0,0\n9,10001,1,0\n8,90211,5,0\n", "--on x,y"),
        ("shop,x,y\n700,0,0\n100,1,0\n701,5,0\n", "--on x,y"),
        ("CustomerNo,age\n700,30\n100,31\n701,35\n", "--on age"),
        ("case,length,width\n700,.5,.5\n100,1.5,.5\n701,5.5,.5\n", "--on length,width"),
        ("700,.5,.5\n100,1.5,.5\n701,5.5,.5\n", "--on 2,3"),
    ],
)
def test_columns_that_may_be_identifiers_need_on(advised, save, text, advice):
    assert advised(f"nearest {save(text)}", advice)[0].column("distance") == [1, 1, 4]


def test_errors_name_the_files_lines(nearfit, save):
    error = nearfit("nearest --metric cosine", save("# note\nx,y\nNA,1\n\n1,1\n0,0\n")).error
    assert "(data.csv, line 6)" in error


def test_airports_nearest_to_earthquakes(nearfit, published):
    folder, answers = published
    outcome = nearfit(
        "nearest --on 7,8 --query-on latitude,longitude --metric great_circle",
        folder / "airports.dat",
        folder / "all_month.csv",
    )
    expected, km = answers["airports"], outcome.column("distance")
    assert len(km) == expected["n"] and sum(km) == pytest.approx(expected["sum_km"], rel=1e-12)
    assert outcome.column("row", int)[:50] == expected["airport_row"]
    assert km[:50] == pytest.approx(expected["km"], abs=1e-8)


def test_earthquakes_in_space_and_time(nearfit, published, save):
    folder, answers = published
    header, *lines = (folder / "all_month.csv").read_bytes().splitlines(keepends=True)
    save(b"".join([header, *lines[:1500]]), "all.csv")
    save(b"".join([header, *lines[:1500:25]]), "some.csv")
    source = """
from math import asin, cos, radians, sin, sqrt
def apart(u, v):
    h = sin(radians(u[0] - v[0]) / 2) ** 2
    h += cos(radians(u[0])) * cos(radians(v[0])) * sin(radians(u[1] - v[1]) / 2) ** 2
    km = 2 * 6371.0088 * asin(sqrt(h))
    return sqrt(km**2 + (u[2] - v[2]) ** 2 + (10 * (u[3] - v[3])) ** 2)
"""
    metric = save(source, "quakes.py") + ":apart"
    outcome = nearfit(
        "nearest all.csv some.csv --on latitude,longitude,depth,time -k 4 --metric", metric
    )
    assert outcome.column("row", int) == np.ravel(answers["custom"]["rows"]).tolist()
    assert outcome.column("distance") == pytest.approx(
        np.ravel(answers["custom"]["dist"]), abs=1e-8
    )


def test_nanoseconds_keep_their_last_digit(nearfit, save):
    start = 1_700_000_000_000_000_000
    points = save("t,z\n" + "".join(f"{start + step},0.5\n" for step in (0, 3, 7, 12)) + "NA,1\n")
    for queries in ([save(f"t,z\n{start + 8},0.5\n", "q.csv")], ["--to", f"{start + 8},0.5"]):
        outcome = nearfit("nearest", points, *queries)
        assert (outcome.column("row"), outcome.column("distance")) == ([2], [1])


@pytest.mark.parametrize(
    ("words", "distance"),
    [
        ("--metric minkowski --metric-option p=1", 7),
        ("--metric minkowski -p 1 --metric-option box=5", 3),
        ("--metric-option box=y:5,x:inf", math.sqrt(10)),
        ("--metric-option box=none", 5),
        ("--metric mahalanobis --metric-option VI=4,0;0,0", 6),
    ],
)
def test_a_metrics_options(nearfit, save, words, distance):
    outcome = nearfit(f"nearest --to 0,0 {words}", save("x,y\n3,4\n"))
    assert outcome.column("distance") == [distance]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--metric-option bux=1", "did you mean 'box'"),
        ("--metric-option box", "NAME=VALUE"),
        ("--metric-option box=1 --box 2", "twice"),
        ("--metric-option box=x:1", "box has no column 'y'"),
        ("--metric-option box=print(1)", "real numbers, but has 'print(1)'"),
        ("--metric inner_product --metric-option p=1", "takes none"),
    ],
)
def test_bad_options_of_a_metric(nearfit, save, words, message):
    assert message in nearfit(f"nearest --to 0,0 {words}", save("x,y\n3,4\n")).error


def test_a_function_gets_gaps_text_and_lists_of_any_length(nearfit, save):
    save(
        "def f(u, v):\n    return sum(a != b for a, b in zip(u, v)) + abs(len(u) - len(v))", "m.py"
    )
    table = save("x,t,town\n1,2024-01-31,Oslo\n,,Oslo\n2,2024-01-31,\n")
    command = f"nearest {table} --metric m.py:f -k 2"
    assert nearfit(f"{command} --on x,t,town").column("distance") == [2, 2, 2, 3, 2, 3]
    assert nearfit(f"{command} --on x,t").column("distance") == [1, 2, 2, 2, 1, 2]
    assert nearfit(f"{command} --on x,town --to ,Oslo").column("row") == [1, 0]
    assert nearfit(f"{command} --on x,t --drop-missing -k 1").column("row") == [2, 0]
    lists = save('{"v": [1, 2]}\n{"v": [1]}\n{"v": [5, 6, 7]}\n', "lists.jsonl")
    assert nearfit(f"nearest {lists} --metric m.py:f --to 5,6").column("row") == [2]


FLATS = """id,area,town,sold,zip
1,40,Oslo,2024-01-01,10
2,,Voss,2024-01-03,11
3,120,,2024-01-05,50
4,,,,
"""


def test_gower_keeps_gaps_and_takes_every_kind_of_column(nearfit, save):
    command = f"nearest {save(FLATS)} --metric gower --on area,town,sold"
    outcome = nearfit(f"{command} --plot p.png")
    assert (outcome.column("row"), outcome.column("distance")) == ([1, 2, 1], [0.75, 0.5, 0.5])
    assert "no neighbour for 1 of 4" in outcome.err and "dropped" not in outcome.err
    assert nearfit(f"{command} --to 60,Oslo, -k 3").column("distance") == [0.125, 0.75, 1]
    queries = save("sold,town,area\n,Bergen,60\nNA,,\n", "q.csv")
    weights = "--metric-option w=town:1,sold:1,area:3"
    assert nearfit(f"{command} {weights}", queries).column("distance") == [0.4375]
    codes = "--on zip --to 11 -k 2 --metric-option categorical=zip"
    assert nearfit(f"nearest data.csv --metric gower {codes}").column("distance") == [0, 1]
    digits = save("town\n7\n", "digits.csv")
    assert nearfit("nearest data.csv --metric gower", digits).column("distance") == [1]
    assert "kept the rows with 5 missing values" in outcome.err
    assert "area, town, sold" in nearfit("nearest data.csv q.csv --metric gower").err
    assert "--metric gower" in nearfit("nearest data.csv --on area,town").error


def test_nan_euclidean_counts_dates_in_days(nearfit, save):
    outcome = nearfit("nearest --metric nan_euclidean --on area,sold --plot p.png", save(FLATS))
    assert outcome.column("distance") == pytest.approx([8**0.5] * 3, rel=1e-15)


def test_sky_finds_its_columns(nearfit, save):
    stars = save("Dec,mag,RA\n0,1.5,359.5\n0,2.5,0.5\n")
    outcome = nearfit("nearest --metric sky --plot p.png", stars)
    assert outcome.column("distance") == pytest.approx([1, 1], rel=1e-14)


def test_codes_may_hold_letters(nearfit, save):
    rooms = save("area,code\n0.5,1\n0.5,2\n0.5,7\n0.5,3A\n0.5,NA\n0.5,01\n")
    command = f"nearest {rooms} --metric gower -k 6"
    assert "categorical=code" in nearfit(f"{command} --on area,code").error
    queries = save("code,area\n1.0,0.5\n", "q.csv")
    for column in "CODE", "2":
        outcome = nearfit(f"{command} --metric-option categorical={column}", queries)
        assert outcome.column("row", int) == [0, 4, 1, 2, 3, 5]
        assert outcome.column("distance") == [0, 0, 0.5, 0.5, 0.5, 0.5]
    dated = "--on sold --to 2024-01-03 -k 2 --metric gower --metric-option categorical=4"
    assert nearfit(f"nearest {dated}", save(FLATS, "flats.csv")).column("distance") == [0, 1]
    assert "add it to --on" in nearfit(f"{command} --on area --metric-option categorical=2").error


def test_series_are_never_cut_to_the_columns_that_both_files_have(nearfit, save):
    long, short = save("t0,t1,t2\n1,2,9\n1,1,3\n"), save("t0,t1\n1,2\n", "q.csv")
    assert "--query-on" in nearfit("nearest --metric dtw", long, short).error
    for queries in f"{short} --query-on 1-2", "--to 1,2":
        outcome = nearfit(f"nearest {long} {queries} --on 1-3 --metric dtw --plot p.png")
        assert (outcome.column("row"), outcome.column("distance")) == ([1], [1])


def test_columns_of_lists_are_channels(nearfit, save):
    walks = save('{"x": [0, 1], "y": [5, 6]}\n{"x": [0, 0, 1], "y": [5, 5, 8]}\n', "walks.jsonl")
    assert nearfit("nearest --metric dtw --on x,y --keep=", walks).column("distance") == [2, 2]
    assert "with channels" in nearfit("nearest --metric dtw --on x,y --to 1,2", walks).error


def test_steps_that_are_dates_count_in_days_from_one_origin(nearfit, save):
    points = save("a,b\n2024-01-01,2024-01-02\n")
    queries = save("a,b\n2024-01-04,2024-01-06\n", "q.csv")
    assert nearfit("nearest --metric dtw --on a,b", points, queries).column("distance") == [5]
