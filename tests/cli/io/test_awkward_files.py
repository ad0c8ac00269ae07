"""Small files from other programs, each of which is easily misread."""

import pytest


@pytest.fixture(autouse=True)
def among_the_files(scratch_folder, reference_data, monkeypatch):
    monkeypatch.chdir(reference_data / "awkward")


@pytest.mark.parametrize(
    ("arguments", "slope"),
    [
        ("comment_taken_as_header.txt -x 3 -y 4", 2),
        ("hash_counted_as_column.txt -x 3 -y 4", 2),
        ("compact_hour.csv -x date -y level", 24),
        ("compact_timestamp.csv -x datetime -y level", 24),
        ("compact_month.csv -x date -y level", 153.5 / 4712.75),  # on days 0, 30, 61 and 92
        ("missing_code_200.csv -x 1 -y temp --na -200", 0.5),
        ("typed_numbers.xlsx -x x -y y --decimal ,", 0.8),
        ("durations.xlsx -x t -y y", 1),
        ("elapsed.xlsx -x elapsed -y od", 2.4),
        ("hidden_sheet.xlsx -x x -y y", 1),
        ("footnote.xlsx -x year -y price", 1),
        ("units_row.csv -x time -y temp", 2),
        ("units_row_date.csv -x date -y temp", 2),
        ("station.txt -x year -y tmax --remarks --strip *", 1),
        ("elapsed.csv -x elapsed -y od", 48),
        ("date_and_time.csv -x date,time -y temp", 24),
        ("currency_percent.csv -x units -y price", 1),
        ("currency_percent.csv -x units -y margin", 1),
        ("percent_comments.txt -x 1 -y 3", 0.5),
        ("settings_block.txt -x 2 -y 3", -0.1),
        ("second_table.csv -x a -y b --lines 1-5", 1),
        ("nan.jsonl -x x -y y", 1),
        ("one_csv.zip -x x -y y", 2),
        ("points.npz -x 1 -y 2", 1),
    ],
)
def test_slopes(arguments, slope, nearfit):
    assert nearfit(f"fit {arguments} -d 1").column("coef")[1] == pytest.approx(slope, 1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("comment_taken_as_header.txt -x year -y level", "give a position"),
        ("hash_counted_as_column.txt -x year -y level", "give a position"),
        ("missing_code_200.csv -x 1 -y temp", "--na -200"),
        ("second_table.csv -x a -y b", "another table starts on line 7; pass --lines 1-5"),
        ("merged_labels.xlsx -x plot -y cm", "[note: merged_labels.xlsx: header on row 3]"),
        ("cloud.ply -x 1 -y 2", "PLY point cloud"),
        ("track.gpx -x 1 -y 2", "GPX"),
        ("stata.dta -x 1 -y 2", "Stata"),
    ],
)
def test_refusals(arguments, message, nearfit):
    assert message in nearfit(f"fit {arguments} -d 1").error


@pytest.mark.parametrize(
    ("arguments", "column", "cells"),
    [
        ("uint64.parquet", "query_c", [str(2**63 + step) for step in (1, 2, 4)]),
        ("int96.parquet", "query_c", [f"{day}T00:00:00" for day in ("9999-12-31", "1500-01-01")]),
        ("fixed_offset_zone.parquet", "query_c", ["2024-01-01T00:00:00+05:30"]),
        ("period.parquet", "query_c", ["2024-01", "2024-02", "2024-03"]),
        ("quoted.csv", "query_t", [" , a", "l1\r\nl2", "c\rd"]),
        ("pandas_index.parquet", "distance", ["0.1", "9.9", "0.1"]),
        ("points.geojson --metric great_circle", "name", ["b", "c", "b"]),
    ],
)
def test_first_cells_of_searches(arguments, column, cells, nearfit):
    assert nearfit(f"nearest {arguments}").column(column, str)[: len(cells)] == cells


def test_merged_labels(nearfit):
    assert nearfit("fit merged_labels.xlsx -x day -y cm --by plot -d 1").column("coef_day") == [
        1,
        2,
    ]


def test_a_formula_for_a_workbook_that_counts_from_1904(nearfit):
    formula = nearfit("fit dates_1904.xlsx -x date -y y -d 1 --export excel").out
    assert "A2-DATE(2024,1,1)" in formula
