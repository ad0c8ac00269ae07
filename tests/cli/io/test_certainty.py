"""The reader acts only on what is certain. Each refusal is tested by following its advice."""

from datetime import datetime

import polars as pl
import pytest

from tests.cli.io.tables import notes, read

FIT = "fit data.csv -x x -y y -d 1 --json"
ROWS = "n,x,y\na,1,2.5\nb,3,5.0\nc,8,9.0\n"


def counts(outcomes):
    return [outcome.json["n"] for outcome in outcomes]


@pytest.mark.parametrize(
    "closing",
    [
        "Total,12,16.5",
        "TOTAL:,12,17\nSource: me,,",
        "Grand total,,16.5",
        "Mean,4,5.5",
        "Min,1,2.5\nMax,8,9\nMedian,3,5\nSD,3.6,3.28\nCount,3,3",
    ],
)
def test_closing_rows_that_are_their_statistics_are_left_out(save, capsys, closing):
    assert read(save(f"{ROWS}{closing}\n"))["x"] == [1, 3, 8]
    assert "left out line" in notes(capsys)


@pytest.mark.parametrize(
    "text",
    [
        "x,y,r\n2019,10,Poor\n2020,14,Average\n2021,13,Good\n2022,19,Average\n2023,40,Good\n",
        "x,y,r\n2019,10,Poor\n2020,18,Good\n2021,14,Average\n",  # only y is the mean
        "x,y,r\n1,1,Average\n3,3,Good\n2,2,Average\n",  # the label is found above
        "x,y,r\n1,1,Poor\n3,3,Good\n2,2,Average\n5,5,Good\n",  # it does not close the table
        "x,y,r\n2024-01-01,1,Poor\n2024-01-02,3,Good\n2024-01-03,2,Average\n",
        "n,x,y\nBP,1,2\nEni,3,5\nTotal,9,1\n",
        "n,x,y\na,0,0\nb,1,2\nc,2,4\nd,3,6\n",
    ],
)
def test_no_row_goes_on_a_guess(save, text):
    assert len(read(save(text))["y"]) == text.count("\n") - 1


def test_a_name_above_a_total_is_data(save):
    assert read(save("n,x,y\nAnn,1,2\nBo,2,2\nMax,3,5\nTotal,6,9\n"))["x"] == [1, 2, 3]
    assert read(save("x,y\n1,2\n3,5\nTotal:,7\n")) == {"x": [1, 3], "y": [2, 5]}


@pytest.mark.parametrize(
    "text",
    [
        ROWS + "Total,12,16.7\n",  # of unrounded parts
        ROWS + "Total,4,16.5\n",
        ROWS + "Max,8,9\n",
        "n,x,y\na,1,2\nb,3,5\nNorth Total,4,7\nc,2,2\n",
        "n,x,y\nTotal,12,16.5\n" + ROWS[6:],
    ],
)
def test_a_row_that_may_be_a_summary_is_refused(advised, save, text):
    save(text)
    assert counts(advised(FIT, "--totals drop", "--totals keep")) == [3, 4]


def test_a_total_without_a_label_is_refused(advised, nearfit, save):
    save(ROWS + ",12,16.5\n")
    assert counts(advised(FIT, "--totals keep")) == [4]
    assert "call it Total" in nearfit(FIT).error
    save(ROWS + "Total,12,16.5\n")
    assert nearfit(FIT).json["n"] == 3


def test_total_may_be_a_group(nearfit, save):
    save("g,x,y\nF,1,1\nM,1,2\nTotal,1,3\nF,2,2\nM,2,4\nTotal,2,6\n")
    assert nearfit("fit data.csv -x x -y y -d 1 --by g").column("coef_x") == [1, 2, 3]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("rows", range(700, 740, 7))
def test_summaries_of_a_table_too_long_to_remember(save, monkeypatch, rows):
    monkeypatch.setattr("nearfit.cli.io.rows.totals._MOST_CELLS", 100)
    text = "c,x,y\n" + "a,1.5,2\n" * rows + f"Total,{1.5 * rows},{2 * rows}\nMean,1.5,2\n"
    assert len(read(save(text))["x"]) == rows


LAKE = "".join(f"{2021 + k // 2}   1   {2021 + k / 2:.2f}    {10 + k}.0    31\n" for k in range(4))


@pytest.mark.parametrize(
    "comment",
    [
        "#            year       level    in the month",
        "#            year       level    (m)   flag",
        "#            year       level    (m)   n    flag",
        "# year and level",
    ],
)
def test_a_comment_whose_names_are_not_over_the_columns_is_no_header(nearfit, save, comment):
    save(f"# Lake record\n{comment}\n{LAKE}")
    assert "give a position" in nearfit("fit data.csv -x year -y level -d 1").error
    assert nearfit("fit data.csv -x 3 -y 4 -d 1").column("coef")[1] == 2


@pytest.mark.parametrize(
    "comment",
    ["# y m year level n", "#  y   m   year      level   n", "#      m   year      level   n"],
)
def test_a_comment_that_names_each_column_is_a_header(nearfit, save, comment):
    save(f"{comment}\n{LAKE}".replace("    31", "   31"))
    assert nearfit("fit data.csv -x year -y level -d 1").column("coef")[1] == 2


def test_header_vouches_for_a_comment_with_a_name_for_each_column(nearfit, save):
    save("# x  y n\n100 2 7\n101 4 7\n102 6 7\n")
    assert "no header" in nearfit(FIT).error
    result = nearfit(f"{FIT} --header").json
    assert (result["n"], result["coef"][1]) == (3, 2)


def test_a_comment_with_too_few_names_is_no_header_among_commas(nearfit, save):
    save("# x,y\n1,2,3\n4,5,6\n")
    assert "give a position" in nearfit(FIT).error


@pytest.mark.parametrize("form", ["%Y%m", "%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S"])
def test_compact_dates(advised, save, form):
    moments = [datetime(2023, 12, 31, 23, 59, 58), datetime(2024, 2, 1, 0, 0, 1)]
    cells = [f"{moment:{form}}" for moment in moments]
    expected = [datetime.strptime(cell, form) for cell in cells]
    body = f"{cells[0]},0\n{cells[1]},1\n"
    assert read(save("datetime,y\n" + body), "datetime")["datetime"] == expected
    save("x,y\n" + body)
    dates, numbers = advised(FIT, "--dates ymd", "--dates none")
    days = (expected[1] - expected[0]).total_seconds() / 86400
    assert dates.json["coef"][1] == pytest.approx(1 / days)
    assert numbers.json["coef"][1] == pytest.approx(1 / (int(cells[1]) - int(cells[0])))


def test_compact_dates_as_floats(nearfit, save):
    save("date,y\n20231231.0,0\n,7\n20240101.0,1\n")
    pl.read_csv("data.csv").write_parquet("data.parquet")
    for name in "data.csv", "data.parquet":
        assert nearfit(f"fit {name} -x date -y y -d 1").column("coef") == [0, 1]


@pytest.mark.parametrize(
    "cells", ["2024030123 2024030124 2024030201", "202311 " * 300 + "202312 202401"]
)
def test_compact_dates_are_doubted_despite_an_odd_cell_or_a_long_first_year(advised, save, cells):
    save("x,y\n" + "".join(f"{cell},1\n" for cell in cells.split()))
    assert counts(advised(FIT, "--dates none")) == [len(cells.split())]


@pytest.mark.parametrize("header", ["date,y", "Order Date;y"])
def test_serial_numbers_of_dates(advised, save, header):
    rows = "45292,0\n45292.041666666664,1\n45293,24\n"
    save(f"{header}\n" + (rows.replace(",", ";").replace(".", ",") if ";" in header else rows))
    advice = "--dates 1900", "--dates 1904", "--dates none"
    results = [each.json for each in advised("fit data.csv -x 1 -y y -d 1 --json", *advice)]
    assert [each.get("origin") for each in results] == ["2024-01-01", "2028-01-02", None]
    assert [each["coef"][1] for each in results] == pytest.approx([24] * 3)


def test_serial_numbers_among_dates_and_beside_numbers(save):
    table = read(save("x,y\n2024-01-01,45000\n45293,45001\nNA,1\n45294,45002\n"), dates="1900")
    assert table == {"x": [datetime(2024, 1, day) for day in (1, 2, 3)], "y": [45000, 45001, 45002]}


@pytest.mark.parametrize(
    "column",
    [
        "date 2023364 2023365 2024001",
        "week 202351 202352 202401",
        "quarter 20234 20241",
        "date 1871.12 1872.01",
    ],
)
def test_a_year_and_a_part_of_it_are_refused(advised, save, column):
    name, *cells = column.split()
    save(f"{name},y\n" + "".join(f"{cell},1\n" for cell in cells))
    assert counts(advised("fit data.csv -x 1 -y y -d 1 --json", "--dates none")) == [len(cells)]


@pytest.mark.parametrize(
    "column",
    ["date 2020.5 2021.5", "date 2459000 2460000", "candidates 45292 45293", "week 202351 202352"],
)
def test_numbers_that_are_evenly_spaced_stay_numbers(save, column):
    name, *cells = column.split()
    assert read(save(column.replace(" ", "\n")), name)[name] == list(map(float, cells))


def test_compact_dates_with_the_year_last_or_short(advised, save):
    assert read(save("date\n31012024\n01022024\n"), "date")["date"][1] == datetime(2024, 2, 1)
    save("date,y\n240131,0\n240201,1\n")
    (outcome,) = advised("fit data.csv -x date -y y -d 1", "--dates ymd")
    assert outcome.column("coef") == [0, 1]
    assert read(save("time\n1700000000\n1700003600\n"), "time")["time"][0] == 1_700_000_000


@pytest.mark.parametrize(
    "codes",
    ["-200 -200", "-999", "-99.99", "-999.25", "9999 9999", "-32768 -32768", "9.96921e+36 " * 2],
)
def test_a_likely_code_for_missing_is_refused(advised, save, codes):
    values = [10, 10.5, 11, *codes.split(), 13, 14]
    save("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(values)))
    code = codes.split()[0]
    assert counts(advised(FIT, f"--na {code}", f"--not-na {code}")) == [5, len(values)]


def test_one_code_does_not_hide_another(advised, save):
    save("x,y\n1,5\n2,-9999\n3,6\n4,-99\n5,7\n6,-99\n7,-9999\n")
    assert counts(advised(f"{FIT} --na -99", "--na -9999")) == [3]
    assert counts(advised(f"{FIT} --na -9999", "--na -99")) == [3]


@pytest.mark.parametrize(
    "values",
    ["-1 -1 1 1 1", "-100 -100 0 0 100 100", "0 0 0 50 51 52", "5 6 7 -200", "97 98 99 99"],
)
def test_ordinary_values_are_no_codes(save, values):
    assert read(save("x\n" + values.replace(" ", "\n")), "x")["x"] == list(map(int, values.split()))


@pytest.mark.parametrize(
    "text",
    [
        'x,y\n"1,5",800\n"2,5",900\n"3,5",1.000\n',
        "x\ty\n1\t800\n2\t900\n3\t1.000\n4\t1.100\n",
        "x y\n1 875\n2 1.000\n3 1.125\n",
        "x,y\n1,873\n2,998\n3,1.123\n",
    ],
)
def test_a_point_that_may_mark_thousands_is_refused(advised, save, text):
    save(text)
    assert advised(FIT, "--decimal ,")[0].json["r2"] == pytest.approx(1)


@pytest.mark.parametrize("values", ["1.000 1.100", "1 1.125 2", "800 1.5 1.000", "0 1.250"])
def test_a_point_is_otherwise_decimal(save, values):
    text = "x\ty\n" + "".join(f"1\t{value}\n" for value in values.split())
    assert read(save(text))["y"] == list(map(float, values.split()))


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("quote", ["", '"'])
def test_a_short_line_is_refused(advised, nearfit, save, separator, quote):
    save(f"x,y,z\n1,2,{quote}7{quote}\n2,4\n3,6,7\n\n".replace(",", separator))
    assert "line 3 has 2 cells" in nearfit(FIT).error
    assert counts(advised(FIT, "--ragged")) == [3]


def test_a_footnote_is_no_short_line(save):
    assert read(save("n,x,y\na,1,2\nb,3,\n\nSource: me\n")) == {"x": [1], "y": [2]}


def test_rows_between_ditto_marks(advised, save):
    save('x,y,n\n1,2,a\n2,3,"\n3,5,"\n')
    assert counts(advised(FIT, "--no-quotes", "--quotes")) == [3, 2]
    save('x,y,n\n1,2,a\n2,3,"open\n3,5,b\n')
    assert counts(advised(FIT, "--no-quotes")) == [3]


def test_whole_labels_are_equal_with_or_without_a_point(nearfit, save):
    points, queries = save("x,g\n0,1\n1,2\n5,3\n"), save("x,g\n0,1.0\n1,2.0\n", "q.csv")
    outcome = nearfit("nearest --on x --other g", points, queries)
    assert (outcome.column("row"), outcome.column("query_g", str)) == ([1, 0], ["1.0", "2.0"])
    labels = read(save("x,y,g\n1,1,1.0\n1,1,1\n1,1,1.10\n1,1,1.1\n1,1,01\n"), labels="g")["g"]
    assert labels[0] == labels[1] and len(set(labels)) == 4
