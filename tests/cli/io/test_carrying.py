"""Cells come out as they went in, odd types are read, and odd sizes are read or refused."""

import csv
import json
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.io.tables import read

ALL = "nearest --on x --to 0 --within inf"


def save_parquet(column, **options):
    pq.write_table(pa.table({"x": range(len(column)), "c": column}), "in.parquet", **options)
    return "in.parquet"


@pytest.mark.parametrize("end", ["\r\n", "\n", "\r"])
def test_quoted_text(nearfit, save, end):
    cells = [" , a", "l1\r\nl2", "c\rd", 'say "hi" , twice']
    lines = ["x,t", *('{},"{}"'.format(x, cell.replace('"', '""')) for x, cell in enumerate(cells))]
    nearfit(f"{ALL} -o out.csv", save(end.join(lines) + end))
    with open("out.csv", newline="") as file:  # noqa: PTH123
        assert [row["t"] for row in csv.DictReader(file)] == cells


@pytest.mark.parametrize("cell", ["0.12345678901234567890123", "12345678901234567890123"])
@pytest.mark.parametrize("on", ["x", "x,c"])
def test_long_numbers_keep_their_digits(nearfit, save, tmp_path, cell, on):
    nearfit(f"nearest --on {on} -o out.json", save(f"x,c\n1,{cell}\n2,1\n"))
    assert cell in (tmp_path / "out.json").read_text()


def test_unsigned_integers_are_exact(nearfit):
    path = save_parquet(pa.array([2**63 + 1, 2**63 + 2, 2**63 + 4], pa.uint64()))
    outcome = nearfit("nearest --on c", path)
    assert outcome.column("distance") == [1, 1, 2]
    assert outcome.column("query_c", int) == [2**63 + 1, 2**63 + 2, 2**63 + 4]
    assert "subtract an origin" in nearfit("fit -x c -y x -d 1", path).error


@pytest.mark.usefixtures("small_blocks")
def test_late_large_integers_and_nanoseconds_are_not_rounded(nearfit, save):
    late = "9007199254740993,2024-01-01 00:00:00.000000001\n"
    table = save("x,y\n" + "1,2024-01-01 00:00:00\n" * 500 + late)
    assert read(table, "x")["x"][-1] == 2**53 + 1
    assert nearfit("nearest --on y --to 2024-01-02", table).column("row") == [500]


def test_spark_times_beyond_nanoseconds(nearfit):
    moments = [datetime(9999, 12, 31), datetime(1500, 1, 1), datetime(2024, 1, 1)]
    path = save_parquet(moments, use_deprecated_int96_timestamps=True, store_schema=False)
    assert nearfit(ALL, path).column("c", datetime.fromisoformat) == moments


@pytest.mark.parametrize("zone", ["+05:30", "-03:30"])
def test_a_zone_that_is_an_offset(nearfit, tmp_path, zone):
    texts = [f"2024-01-0{day}T00:00:00{zone}" for day in (1, 2, 3)]
    path = save_parquet(pa.array(map(datetime.fromisoformat, texts), pa.timestamp("us", zone)))
    assert nearfit(ALL, path).column("c", str) == texts
    assert nearfit("nearest --on c", path).column("query_c", str) == texts
    assert nearfit("fit -x c -y x -d 1", path).column("coef") == [0, 1]
    assert nearfit("fit -x x -y x -d 0 --by c", path).column("c", str) == texts
    nearfit(f"{ALL} -o out.json", path)
    assert [row["c"] for row in json.loads((tmp_path / "out.json").read_text())] == texts
    nearfit(f"{ALL} -o out.parquet", path)
    assert pq.read_table("out.parquet")["c"].equals(pq.read_table(path)["c"])


@pytest.mark.parametrize("frequency", ["Y", "Q", "M", "D"])
def test_periods(nearfit, frequency):
    periods = pd.period_range("2024-01-01", periods=3, freq=frequency)
    pd.DataFrame({"x": range(3), "c": periods}).to_parquet("in.parquet")
    assert nearfit(ALL, "in.parquet").column("c", str) == list(map(str, periods))
    assert "is not a number" in nearfit("fit in.parquet -x x -y c -d 1").error
    if frequency == "D":
        assert nearfit("fit in.parquet -x c -y x -d 1").column("coef") == [0, 1]


def test_pythons_json_has_nan(save):
    records = [{"x": 1, "y": 1, "t": 'a "NaN'}, {"x": 2, "y": float("nan")}, {"x": 3, "y": 3}]
    for text in "\n".join(map(json.dumps, records)), json.dumps(records):
        assert read(save(text), carry=True) == {"x": [1, 3], "y": [1, 3], "t": ['a "NaN', None]}
    with pytest.raises(ValueError, match=r"record 2: .* not finite"):
        read(save('{"x": 1, "y": 1}\n{"x": 2, "y": -Infinity}\n'))


def test_a_late_field_is_not_lost(save, monkeypatch):
    monkeypatch.setattr("nearfit.cli.io.formats.records._JSON_BLOCK", 64)
    text = '{"x": 1, "y": 1}\n' * 50 + '{"x": 1, "y": 1, "z": "late"}\n'
    assert len(read(save(text))["x"]) == 51
    with pytest.raises(ValueError, match="'z' first occurs"):
        read(save(text), carry=True)
    assert read(save(text.replace("}", ', "z": null}', 1)), carry=True)["z"][-1] == "late"


def test_a_carried_nan_stays_one(nearfit):
    nearfit(f"{ALL} -o out.parquet", save_parquet([float("nan"), None]))
    assert pl.read_parquet("out.parquet")["c"].is_nan().to_list() == [True, None]


@pytest.mark.parametrize("piece", ["a", "1 2, ", "line\n"])
def test_a_long_cell(save, piece):
    cell = piece * (200_000 // len(piece))
    assert read(save(f'x,y,c\n1,2,"{cell}"\n3,4,b\n'), carry=True)["c"] == [cell, "b"]


def test_sizes_beyond_the_limits_are_refused(save):
    with pytest.raises(ValueError, match="line of over 8 MiB"):
        read(save("x,y\n" + "1," * 10_000_000))
    with pytest.raises(ValueError, match="200,000 columns"):
        read(save(("1," * 199_999 + "1\n") * 3), "1,2")


FORMULAS = ["=2+3", "@SUM(A1)", "+cmd|' /C calc'!A0", "-1+(2)"]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv"])
def test_text_that_a_spreadsheet_would_run_is_made_inert(nearfit, save, name):
    cells = [*FORMULAS, "-5", "+47 123", "@name", "a=b"]
    path = save("x,=h\n" + "".join(f"{x},{cell}\n" for x, cell in enumerate(cells)))
    assert "' before 5 cells" in nearfit(f"{ALL} -o {name}", path).err
    written = pl.read_csv(name, separator="\t" if name == "out.tsv" else ",")
    assert written["'=h"].to_list() == [f"'{cell}" for cell in FORMULAS] + cells[4:]
    nearfit(f"{ALL} -o out.jsonl", path)
    assert pl.read_ndjson("out.jsonl")["=h"].to_list() == cells
