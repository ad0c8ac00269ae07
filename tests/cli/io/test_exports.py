"""Files as other programs export them, and options that a file has no use for."""

import json
import zipfile
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from tests.cli.io.tables import read

FRAME = pd.DataFrame({"x": [1, 2, 3], "y": [3, 5, 7]}, index=["c", "a", "b"])
VALUES = FRAME.to_dict("list")
FIT = "fit data.csv -x x -y y -d 1"


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
def test_json_as_pandas_writes_it(orient, indent, save):
    assert read(save(FRAME.to_json(orient=orient, indent=indent))) == VALUES


def test_records_inside_an_object(nearfit, save):
    records = FRAME.to_dict("records")
    assert read(save(json.dumps({"count": 3, "notes": [], "results": records}))) == VALUES
    assert read(save(json.dumps({"x": 9, "y": 8, "parts": records}))) == {"x": [9], "y": [8]}
    assert read(save(FRAME.to_json(orient="index")), labels="index")["index"] == ["c", "a", "b"]
    assert "(c, a, b) or among theirs (x, y)" in nearfit("fit data.csv -x 1 -y 2 -d 1").error
    save(json.dumps({"train": records, "test": records}))
    assert "several lists" in nearfit(FIT).error


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("01apr2015", "2015-04-01"),
        ("01apr2015 14:30:00", "2015-04-01T14:30"),
        ("01APR15:14:30:00", "2015-04-01T14:30"),
        ("01-APR-15 02.30.00.250000000 PM", "2015-04-01T14:30:00.25"),
        ("2015年4月1日", "2015-04-01"),
        ("2015. 04. 01. 14:30", "2015-04-01T14:30"),
        ("2015m4", "2015-04-01"),
        ("2015M11", "2015-11-01"),
        ("2015Q1", "2015-01-01"),
        ("2015-q4", "2015-10-01"),
    ],
)
def test_dates_of_other_programs(cell, moment, save):
    path = save(f"t,y\n{cell},1\n,2\n")
    assert read(path, "t") == {"t": [datetime.fromisoformat(moment)]}
    assert read(path, "y", where=["t > '2014-12-31'"]) == {"y": [1]}


def test_quarters_in_a_header_are_names(save):
    assert read(save("2015Q1,2015Q2\n1,3\n2,5\n"), "1,2") == {"2015q1": [1, 2], "2015q2": [3, 5]}


def test_a_quarter_is_not_taken_for_a_month(nearfit, save):
    path = save("year,Quarter,week,day,minute,y\n2024,2,1,1,5,1\n2024,Q04,2,1,6,2\n")
    firsts = [datetime(2024, 4, 1), datetime(2024, 10, 1)]
    assert read(path, "date", date="year,quarter") == {"date": firsts}
    command = "fit data.csv -x date -y y -d 1 --date"
    for parts, wrong in ("year,week", "'week' for the month"), ("year,day", "'day'"):
        assert wrong in nearfit(command, parts).error
    assert "'minute' for the hour" in nearfit(command, "year,y,day,minute").error


def test_a_number_that_names_a_column_is_not_guessed(nearfit, save):
    path = save("land,1960,2010\na,5,2\nb,7,3\n")
    error = nearfit("fit data.csv -x 1960 -y g -d 1 --let g=2010-1960").error
    assert '"1960" for the column' in error
    assert read(path, "1960,g", let=['g="2010"-"1960"'])["g"] == [-3, -4]
    assert read(path, "1960,g", let=["g=1960.0"])["g"] == [1960, 1960]


@pytest.mark.parametrize(
    "text",
    [
        "'x' 'y'\n1 3\n2 5\n3 7\n",
        "| x | y |\n|:--|--:|\n| 1 | 3 |\n| 2 | 5 |\n| 3 | 7 |\n",
        "x y\n------------\n1 3\n2 5\n3 7\n------------\n",
    ],
)
def test_quotes_and_rules_round_a_table(text, save):
    assert read(save(text), where=["x > 0"]) == VALUES


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x,y\n0,1,3\n1,2,5\n2,3,7\n", "--no-header"),
        ("n x y\n0 1 3\n1 2 5\n2 3 7\n------------\nRevised in 2009\n", "--lines 1-4"),
    ],
)
def test_ways_out_of_row_names_and_footnotes(text, advice, nearfit, save):
    command = f"fit {save(text)} -d 1"
    assert advice in nearfit(f"{command} -x x -y y").error
    assert nearfit(f"{command} -x 2 -y 3 {advice}").column("coef") == [1, 2]


def test_options_that_a_format_has_no_use_for_are_named(nearfit):
    FRAME.to_csv("data.csv")
    FRAME.to_excel("data.xlsx")
    pl.DataFrame(VALUES).write_parquet("data.parquet")
    options = "-x x -y y -d 1 --header --sep , --encoding cp1252 --sheet 1"
    for suffix, unused in [
        ("csv", "--sheet"),
        ("xlsx", "--sep, --encoding"),
        ("parquet", "--header, --sep, --encoding, --sheet"),
    ]:
        assert f"passed over {unused}, which" in nearfit(f"fit data.{suffix} {options}").err
    assert "passed over --skip," in nearfit("fit data.parquet -x x -y y -d 1 --skip 1").err
    assert "passed over" not in nearfit(FIT).err
    sparse.save_npz("rows.npz", sparse.csr_array(np.eye(3)))
    assert "--skip does not go with" in nearfit("nearest rows.npz --skip 1").error


def test_another_member_is_not_read_in_place_of_the_one_named(nearfit):
    with zipfile.ZipFile("data.zip", "w") as archive:
        archive.writestr("train.csv", FRAME.to_csv())
    command = "fit data.zip -x x -y y -d 1 --member"
    assert "'train.csv'; name one" in nearfit(command, "test.csv").error
    assert "passed over" not in nearfit(command, "train.csv").err


def test_points_without_rows_are_said_to_have_none(nearfit, save):
    files = save("t\n", "p.csv"), save("t\n2024-01-31\n", "q.csv")
    assert "p.csv: it has no data rows" in nearfit("nearest --on t", *files).error


def test_six_digits_are_a_date_when_given_as_one(nearfit, save):
    save("580329 1\n580405 8\n")
    command = "fit data.csv -y 2 -d 1 --dates ymd"
    assert "--date 1 makes dates" in nearfit(f"{command} -x 1").err
    assert nearfit(f"{command} -x date --date 1").column("coef") == [1, 1]


def test_a_level_without_intervals_is_noted(nearfit, save):
    save(FRAME.to_csv())
    assert "--level changes nothing" in nearfit(f"{FIT} --level 0.9").err
    for more in "--summary", "--at 1", "-o fit.txt":
        assert "--level" not in nearfit(f"{FIT} --level 0.9 {more}").err
