"""-o FILE.xlsx, read back by another library."""

import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import python_calamine as calamine

import nearfit as nf
from nearfit.cli.io.output import write_table


def cells():
    book = calamine.load_workbook("out.xlsx")
    return book.get_sheet_by_index(0, load_merged_cells=False).to_python(empty_as_none=True)


def written(values, dtype=None):
    write_table([pl.DataFrame({"a": pl.Series(values, dtype=dtype)})], Path("out.xlsx"))
    return [row[0] for row in cells()[1:]]


@pytest.mark.parametrize(
    "values",
    [
        ["=1+1", "{=A1}", "@SUM(A1)", "http://a.example", "007", " a ", "a\nb", "_x0041_", "é<&"],
        ["<r><t>a</t></r>", "<r></is><f>1</f><is></r>"],
        [0.1 + 0.2, None, 1e-300, 1.7976931348623157e308],
        [10**15 - 1, -5],
        [True, False],
        [date(1900, 3, 1), date(2024, 2, 29)],
        [datetime(2024, 2, 29, 1, 2, 3, 4000)],
        [timedelta(hours=25, seconds=1)],
        [time(1, 2, 3)],
    ],
)
def test_cells_keep_their_values_and_types(values):
    assert written(values) == values
    sheet = zipfile.ZipFile("out.xlsx").read("xl/worksheets/sheet1.xml")
    assert b"</f>" not in sheet
    assert b"hyperlink" not in sheet


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (10**15 + 1, "1000000000000001"),
        (Decimal("0.12345678901234567890"), "0.12345678901234567890"),
        (float("inf"), "inf"),
        (date(1850, 1, 1), "1850-01-01"),
        (datetime(2024, 1, 1, 0, 0, 0, 1), "2024-01-01T00:00:00.000001"),
        (datetime(2024, 1, 1, tzinfo=UTC), "2024-01-01T00:00:00+00:00"),
        (timedelta(hours=-1), "-PT1H"),
        ([1, 2], "[1, 2]"),
    ],
)
def test_what_a_sheet_would_change_is_text(value, text):
    assert written([value]) == [text]


def test_what_a_sheet_cannot_hold_is_refused():
    for values in ["a" * 32_768], range(1_048_576):
        with pytest.raises(nf.InputError, match=r"write \.csv or \.parquet"):
            written(values)
    assert not Path("out.xlsx").exists()


@pytest.mark.parametrize(
    "command",
    [
        "fit data.csv -x x -y y -d 1 --residuals",
        "fit data.csv -x x -y y -d 1 --by =code",
        "smooth data.csv -x x -y y --span 1",
        "nearest data.csv --on x,y",
    ],
)
def test_every_command(command, nearfit, save):
    save("=code,x,y\n" + "".join(f"007,{k},{k % 3}.5\n" for k in range(9)))
    assert nearfit(command, "-o", "out.xlsx").status == 0
    names, first, *_ = cells()
    assert first[names.index("=code")] == "007"
    assert all(isinstance(cell, float) for cell in first if cell not in ("007", None))
