"""--where, --let and --date."""

import math
import re
import sqlite3
from contextlib import closing
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import nearfit as nf
from tests.cli.io.tables import read

TEXT = """Country,year,the rate,day,zip,price
Peru,1978,1,2020-01-01,02134,"$1,000.00"
Peru,1979,2,2020-06-01,2134,$2.00
Chile,1980,?,2021-01-01,10001,$3.00
Peru,1981,8,2022-01-01,02134,$4.00
"""


@pytest.mark.parametrize(
    ("test", "years"),
    [
        ("country = 'Peru' and YEAR >= 1979", [1979, 1981]),
        ("country in ('Chile', 'year')", [1980]),
        ("day between '2020-02-01' and '2021-01-01'", [1979, 1980]),
        ("extract(year from day) = 2020", [1978, 1979]),
        ("zip = '02134'", [1978, 1981]),
        ("(year >= 1980) = (zip <> 2134)", [1978, 1979, 1980]),
        ("case when year<1980 then zip>0 else zip>3000 end", [1978, 1979, 1980]),
        ("zip = 2134", [1978, 1979, 1981]),
        ("price > 100 -- dear", [1978]),
    ],
)
def test_rows_are_selected_by_their_values(test, years, save):
    assert read(save(TEXT), "year", where=[test]) == {"year": years}


def test_rows_that_are_dropped_are_not_read(save):
    options = {"where": ["g > 0", "country = 'Peru'"], "let": ['g=log2("the rate")']}
    assert read(save(TEXT), "year,g", **options) == {"year": [1979, 1981], "g": [1, 3]}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"where": ["country = Peru"]}, "'single' quotes"),
        ({"where": ["year"]}, "not true or false"),
        ({"where": ["year >"]}, "cannot be computed"),
        ({"where": ["year > 3000"]}, "none of its 4 rows"),
        ({"where": ["day >= 20200601"]}, "holds dates"),
        ({"where": ["2020 < day"]}, "holds dates"),
        ({"where": ["country <> 1"]}, "holds text"),
        ({"where": ["year < time '12:00:00'"]}, "holds numbers"),
        ({"where": ["day < '31/01/2024'"]}, "'2024-01-31'"),
        ({"where": ["year > avg(year)"]}, "each row's own"),
        ({"let": ["a=sum(year)"]}, "each row's own"),
        ({"let": ["a=lag(year) over (order by day)"]}, "each row's own"),
        ({"let": ["a=(select max(year) from self)"]}, "each row's own"),
        ({"let": ["Year=1"]}, "already"),
        ({"let": ["year"]}, "needs a name"),
        ({"date": "when=zip,year"}, "would take 'year' for the month"),
        ({"date": "when=price"}, "no year of four digits"),
        ({"where": ["1978 < year < 1981"]}, "chains comparisons"),
        ({"where": ["zip > 0 and (1 <= abs(year - 1980) <= 2)"]}, "chains comparisons"),
        ({"where": ["country != true"]}, "holds text"),
    ],
)
def test_what_is_refused(options, reason, save):
    with pytest.raises(nf.InputError, match=reason):
        read(save(TEXT), "year", **options)


def test_an_infinite_value_names_its_line(nearfit, save):
    save("x,y\n1,0\n2,1\n3,10\n")
    command = "fit data.csv -x x -y g -d 1 --let g=log10(y)"
    assert re.search("line 2.*--where", nearfit(command).error)
    assert nearfit(command, "--where", "y > 0").column("coef") == [-2, 1]


def test_a_total_is_judged_against_all_the_rows(save):
    path = save("name,x,y\na,1,3\nb,2,5\nc,4,7\nTotal,7,15\n")
    assert read(path, where=["y > 4"]) == {"x": [2, 4], "y": [5, 7]}


@pytest.mark.parametrize("suffix", ["csv", "parquet", "ndjson"])
def test_many_batches_give_what_pandas_selects(suffix, nearfit, small_blocks):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"k": rng.choice(["a", "b"], 1500), "x": rng.random(1500), "y": rng.random(1500) + 1}
    )
    getattr(frame, f"write_{suffix}")(f"a.{suffix}")
    own = pd.DataFrame(frame.to_dict()).query("k == 'a' and x > 0.5")
    options = "--where", "k = 'a' and x > 0.5", "--let", "g=y*y"
    found = nearfit(f"fit a.{suffix} -x x -y g -d 2", *options).column("coef")
    assert found == pytest.approx(nf.fit(own.x, own.y * own.y, 2).coef, 1e-13)
    rows = nearfit(f"nearest a.{suffix} --on x", *options).column("query_row", int)
    assert rows == list(own.index)


@pytest.mark.parametrize(
    ("row", "moment"),
    [
        ("2024,2", datetime(2024, 2, 1)),
        ("2024,Feb,29", datetime(2024, 2, 29)),
        ("2024.0,2.0,29,24", datetime(2024, 3, 1)),
        ("2024,02,03,4,5,6.5", datetime(2024, 2, 3, 4, 5, 6, 500_000)),
        ("2024,2,3,04:05", datetime(2024, 2, 3, 4, 5)),
        ("31.01.2024,13", datetime(2024, 1, 31, 13)),
    ],
)
def test_a_date_from_its_parts(row, moment, save):
    parts = ",".join("abcdef"[: row.count(",") + 1])
    assert read(save(f"{parts}\n{row}\n"), "date", date=parts) == {"date": [moment]}


def test_derived_days_are_written_as_days(nearfit, save):
    save("a,b,y\n" + "".join(f"2024,{month},{month}\n" for month in range(1, 9)))
    assert nearfit("smooth data.csv --date a,b -x date -y y").rows[0]["date"] == "2024-01-01"


@pytest.mark.parametrize("row", ["2023,2,29,0", "2024,1,1,1330", "1,2,2024,0", "2024,13,1,0"])
def test_parts_that_make_no_date(row, save):
    with pytest.raises(nf.InputError, match=f"line 3: '{row}'.*the order is year"):
        read(save(f"a,b,c,d\n2024,1,1,0\n{row}\n"), "date", date="a,b,c,d")


@pytest.mark.parametrize(
    "test", ["left(zip, 1) = '0'", "zip || '-' || year in ('02134-1978', '02134-1981')"]
)
def test_digits_that_are_used_as_text(test, save):
    assert read(save(TEXT), "year", where=[test]) == {"year": [1978, 1981]}


@pytest.mark.parametrize(
    "test",
    [
        "x / y > 0.5",
        'not x / -"y" < 0',
        "x / (y - abs(x)) >= 0 and k <> 'a/b'",
        "ln(x) > 0 or sqrt (y) / 2 > 0.6",
        "1 / sqrt(x) > 0",
        "power(x, 0.5) > 1e-3 / 2",
        "x % y >= 0",
    ],
)
def test_what_is_undefined_passes_no_test(test, save):
    rows = [(k, x, y) for k, (x, y) in enumerate(product([-2.0, 0.0, 2.0], repeat=2))]
    with closing(sqlite3.connect(":memory:")) as oracle:
        oracle.create_function("ln", 1, lambda x: math.log(x) if x > 0 else None)
        oracle.create_function("sqrt", 1, lambda x: x**0.5 if x >= 0 else None)
        oracle.create_function("power", 2, lambda x, p: x**p if x >= 0 else None)
        oracle.execute("create table t (i, x, y, k default 'a')")
        oracle.executemany("insert into t (i, x, y) values (?, ?, ?)", rows)
        expected = [i for (i,) in oracle.execute(f"select i from t where {test}")]
    path = save("i,x,y,k\n" + "".join(f"{i},{x},{y},a\n" for i, x, y in rows))
    assert read(path, "i", where=[test]) == {"i": expected}


def test_a_code_for_missing_is_not_disguised(advised, save):
    save("x,c\n1,10\n2,20\n3,-999\n4,40\n")
    (outcome,) = advised("fit data.csv -x x -y f -d 1 --let f=c*1.8+32", "--na -999")
    assert outcome.column("coef") == pytest.approx([32, 18])


def test_nearest_selects_in_both_files(nearfit, save):
    save("x,kind,open\n0,a,1\n1,b,1\n2,a,0\n5,a,1\n", "p.csv")
    save("x,kind\n1.2,a\n1.9,b\n", "q.csv")

    def found(*options):
        outcome = nearfit("nearest p.csv q.csv --on x", *options)
        return list(zip(outcome.column("query_row"), outcome.column("row"), strict=True))

    assert found("--where", "kind = 'a'") == [(0, 2)]
    assert found("--where", "kind = 'a'", "--where", "open = 1") == [(0, 0)]
    assert found("--where", "kind = 'a'", "--query-where", "kind = 'b'") == [(1, 2)]
    assert found("--query-where", "x > 1.5") == [(1, 2)]
    command = "nearest p.csv q.csv --on x"
    assert "q.csv: passed over --where open=1" in nearfit(f"{command} --where open=1").err
    for options in "--where z=1", "--query-where open=1", "--let a=z", "--date z":
        assert "column" in nearfit(f"{command} {options}").error
    nf.Index([[0.0], [2.0]]).save("index")
    assert nearfit("nearest index q.csv --on x --query-where x>1.5").column("query_row") == [1]
    assert "saved index" in nearfit("nearest index --to 1 --where x>1").error


def test_nearest_joins_a_date_and_its_time(nearfit, save):
    save("date,time\n2024-01-01,23:00:00\n2024-01-02,06:00:00\n", "p.csv")
    save("stamp\n2024-01-02 01:00\n", "q.csv")
    assert nearfit("nearest p.csv q.csv --on date,time --query-on stamp").column("row") == [0]
