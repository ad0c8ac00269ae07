from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter

from tests.cli.io.tables import notes, read

FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm", time: "hh:mm", timedelta: "[h]:mm"}


def save_book(rows, **options):
    with xlsxwriter.Workbook("book.xlsx", options) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            for column, cell in enumerate(row):
                style = book.add_format({"num_format": FORMATS.get(type(cell), "General")})
                value = cell / timedelta(days=1) if isinstance(cell, timedelta) else cell
                sheet.write(place, column, value, style)
    return "book.xlsx"


def test_every_digit_is_kept_and_the_sheet_is_found(capsys):
    with xlsxwriter.Workbook("book.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["About", "Measured in May"])
        sheet = book.add_worksheet("Data")
        rows = [["Title"], [], ["x", "y", "id"], [1.234567890123e-12, 1 / 3, "007"], [2, "4.5", 8]]
        for place, row in enumerate(rows):
            sheet.write_row(place + 1, 1, row)
        book.add_worksheet("More").write_column(0, 0, ["x", 1, "oops"])
    table = read("book.xlsx", "1,2", carry=True)
    assert (table["x"], table["id"]) == ([1.234567890123e-12, 2], ["007", "8"])
    assert table["y"] == pytest.approx([1 / 3, 4.5], rel=2e-16)
    assert "sheet 'Data' of 3; header on row 4" in notes(capsys)
    with pytest.raises(ValueError, match="row 3: 'oops'"):
        read("book.xlsx", "x", sheet="3")
    with pytest.raises(ValueError, match="did you mean 'Data'"):
        read("book.xlsx", sheet="Dta")


def test_errors_are_text_as_in_its_csv():
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate([["x", "y", "z"], [1, 2, 3], [4, 5, 6], [7, 8, 9]]):
            sheet.write_row(place + 2, 1, row)
        for cell, error in {"C5": "#DIV/0!", "B6": "#N/A", "D4": "#REF!", "D5": "#NAME?"}.items():
            sheet.write_formula(cell, "=0", None, error)
    with pytest.raises(ValueError, match="row 5: '#DIV/0!' in column 'y'"):
        read("book.xlsx")
    assert read("book.xlsx", na=["#DIV/0!"]) == {"x": [1], "y": [2]}
    assert read("book.xlsx", "x", carry=True)["z"] == ["#REF!", "#NAME?"]


def test_formulas_give_their_saved_results_or_are_named_as_the_cause():
    def book_with(results):
        with xlsxwriter.Workbook("book.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["x", "y"])
            for row, result in enumerate(results, 1):
                sheet.write(row, 0, row)
                sheet.write_formula(row, 1, f"=2*A{row + 1}", None, result)
        return "book.xlsx"

    with pytest.raises(ValueError, match=r"lacks a value in 'y'; .*formulas.*open and save"):
        read(book_with(["", "", ""]), "x,y")
    assert read(book_with([2, 4, 6]), "x,y") == {"x": [1, 2, 3], "y": [2, 4, 6]}


@pytest.mark.parametrize("decimal", [None, ","])
def test_typed_numbers_are_never_read_as_text(decimal):
    path = save_book([["x", "y"], [1.125, 800], [2.375, 1.125], [3.625, "2,5"], [4.5, "NA"]])
    assert read(path, decimal=decimal) == {"x": [1.125, 2.375, 3.625], "y": [800, 1.125, 2.5]}


@pytest.mark.parametrize("gap", [[], [["NA", 1]]])
def test_durations_count_in_days(gap):
    days = [0, 0.5, 1.25, 59, 61]
    assert read(save_book([["x", "y"], *([timedelta(d), 1] for d in days), *gap]))["x"] == days


@pytest.mark.parametrize("options", [{}, {"date_1904": True}])
def test_carried_cells_keep_their_types(nearfit, options):
    rows = [[1, date(2024, 1, 1), datetime(2024, 1, 1), time(6), "12", True]]
    rows += [[2, date(2024, 1, 2), datetime(2024, 1, 2, 6), time(14, 30), "13", False]]
    nearfit(
        "nearest --on a --to 0 -k 2 -o o.parquet", save_book([list("abcdef"), *rows], **options)
    )
    assert pl.read_parquet("o.parquet")[:, 4:].rows() == list(map(tuple, rows))


def test_a_hidden_sheet_is_read_only_by_its_name():
    with xlsxwriter.Workbook("book.xlsx") as book:
        old, new = book.add_worksheet("old"), book.add_worksheet("new")
        old.write_column(0, 0, ["x", 100])
        new.write_column(0, 0, ["x", 1])
        new.activate()
        old.hide()
    assert read("book.xlsx", "x") == read("book.xlsx", "x", sheet="1") == {"x": [1]}
    assert read("book.xlsx", "x", sheet="old") == {"x": [100]}


def test_a_merged_label_holds_for_each_of_its_rows(nearfit):
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:C1", "Growth trial")
        sheet.write_row("A3", ["plot", "day", "cm"])
        sheet.merge_range("A4:A6", "A")
        sheet.merge_range("A7:A9", "B")
        sheet.write_column("B4", [1, 2, 3] * 2)
        sheet.write_column("C4", [1, 2, 3, 2, 4, 6])
    assert nearfit("fit book.xlsx -x day -y cm --by plot -d 1").column("coef_day") == [1, 2]


@pytest.mark.parametrize("options", [{}, {"date_1904": True}])
def test_an_exported_formula_works_in_the_workbook_that_it_came_from(nearfit, options):
    rows = [[date(2024, 1, 1 + day), timedelta(60 + day), 5 + 2 * day] for day in range(3)]
    command = f"fit {save_book([['day', 'time', 'y'], *rows], **options)} -y y -d 1 --export excel"
    epoch = date(1904, 1, 1) if options else date(1899, 12, 30)
    functions = {"DATE": lambda *parts: (date(*parts) - epoch).days}
    for column, cell in ("day", (rows[2][0] - epoch).days), ("time", 62):
        formula = nearfit(command, "-x", column).out
        assert eval(formula.removeprefix("="), functions | {"A2": cell}) == 9
