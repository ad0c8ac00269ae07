"""Files as their publishers write them: with units, notes, further tables, and in archives."""

import bz2
import gzip
import io
import json
import lzma
import re
import shlex
import tarfile
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import nearfit as nf
from nearfit.cli.io.parsers.numbers import NumberParser
from tests.cli.io.tables import notes, read

PLAIN = "x,y\n1,3\n2,5\n3,7\n"
VALUES = {"x": [1, 2, 3], "y": [3, 5, 7]}


def slope(outcome):
    return pytest.approx(outcome.column("coef")[1], 1e-12)


def workbook(rows):
    with xlsxwriter.Workbook("data.xlsx", {"default_date_format": "hh:mm"}) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            sheet.write_row(place, 0, row)
    return "data.xlsx"


@pytest.mark.parametrize(
    "text",
    [
        "x,y\ns,degC\n1,3\n2,5\n3,7\n",
        "x,y,site\n[s],(°C),\n,Avg,\n1,3,a\n2,5,b\n3,7,c\n",
        "site  x     y\n         degC\nab    1   3.0\ncd    2   5.0\nef    3   7.0\n",
        "x y  sun\n  m  hour\n1 3  ---\n2 5  5.5#\n3 7  6.5#\n",
        "x   y\n--- ---\n1   3\n2   5\n3   7\n",
        "x,y\n1/s,10^3\n1,3\n2,5\n3,7\n",
        PLAIN + "\nSource: a survey\n",
        PLAIN + ",\nNotes:,rounded\nSee this, that, and the other\n\nEnd\n",
        PLAIN + "Source: a survey\n",
        PLAIN + "Total,15\n\nSource: a survey\n",
        "x y\n1 3\n2 5\n3 7\n\nLast updated in 2024 by hand\n",
        "% made by a model, version two\n% x y\n1 3\n% a break, here\n2 5\n3 7\n",
        "//\n// a, b\nx,y\n1,3\n2,5\n// c\n3,7\n",
        "x,y\n$1,3%\n$2,5 %\n$3.00,7%\n",
        "x;y\n1,0 €;US$3\n2,0 €;US$5\n3,0 €;US$7\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_they_give_the_plain_file_s_values(text, encoding, save):
    assert read(save(text.encode(encoding))) == VALUES


def test_what_was_left_out_is_said(save, capsys):
    read(save("x,y\ns,m\n1,$3\n2,($5)\n\nSource: a survey\n"))
    said = notes(capsys)
    for part in (
        "units above line 3 ('s', 'm')",
        "below the table (line 6)",
        "'y' counts in $",
        "negative",
    ):
        assert part in said


def test_units_and_notes_in_a_workbook():
    rows = [["x", "y"], ["s", "m"], [1, 3], [2, 5], [3, 7], [], ["Source:", "a survey"], ["More"]]
    assert read(workbook(rows)) == VALUES


@pytest.mark.parametrize(
    "text",
    [
        "name,x,y\nAnn,absent,absent\nBo,1,3\nCy,2,5\n",
        "x,y\nlow,low\n1,3\n2,low\n3,7\n",
        "x,y\n1,3\n2,5\noops\n3,7\n",
        "x,y\n1,3\n2,5\n\n3,oops\n",
        "x,y\n<0.5,<1\n1,3\n2,5\n",
        "x,y\n1.0*,2 E\n1,3\n2,5\n",
        "x,y\n1,3\n2,5\n\n>5,>10\n",
    ],
)
def test_data_is_not_taken_for_units_or_notes(text, save):
    with pytest.raises(nf.InputError, match="is not a number"):
        read(save(text))


@pytest.mark.parametrize(
    "top", ["5%,50%", "08:00,09:00", '"TOA5","CR1000","12","OS 32"\n"t","v"\n"s","Deg C"']
)
def test_headers_that_look_like_values(top, save):
    assert list(read(save(f"{top}\n1,3\n2,5\n3,7\n"), "1,2").values()) == list(VALUES.values())


def test_a_first_row_that_may_be_names(advised, save):
    outcomes = advised(
        f"fit {save('(1),(2)' + PLAIN[3:])} -x 1 -y 2 -d 0", "--header", "--no-header"
    )
    assert [each.column("coef") for each in outcomes] == [[5], [3.25]]


def test_rows_of_text_are_data_where_text_is_compared(nearfit, advised, save):
    command = "nearest data.csv --metric levenshtein --on code"
    save("code,size\na,1\nb,2\n\nc,\nd,\n")
    assert nearfit(command).column("query_code", str) == list("abcd")
    save("code,name\nK1A 0B1,\n10001,Ann\n10002,Bo\nSW1A 1AA,\n")
    assert [len(each.rows) for each in advised(command, "--lines 3-", "--lines 2-")] == [3, 4]


@pytest.mark.parametrize("between", ["\n", "\n\n# run 2\n"])
@pytest.mark.parametrize("rows", [3, 700])
def test_blocks_without_a_header_are_pointed_out(between, rows, nearfit, save, small_blocks):
    first, second = ("".join(f"{x} {rise * x}\n" for x in range(rows)) for rise in (2, 10))
    command = f"fit {save(first + between + second)} -x 1 -y 2 -d 1"
    pooled = nearfit(command)
    assert slope(pooled) == 6
    alone = nearfit(command, *re.search(r"--lines 1-\d+", pooled.err)[0].split())
    assert slope(alone) == 2 and "blocks" not in alone.err


def test_line_breaks_in_cells_and_at_the_end_make_no_blocks(save, capsys):
    read(save('1,3,"a\nb"\n2,5,c\n3,7,d\n\n\nSource: me\n'), "1,2")
    assert "blocks" not in notes(capsys)


def test_a_closing_minus_is_not_offered_for_stripping(nearfit, save):
    save("x,y\n1,5-\n2,6\n")
    assert "--strip" not in nearfit("fit data.csv -x x -y y -d 1").error


def test_sections_are_one_table(save):
    text = "name,x,y\nNorth,,\na,1,3\nb,2,5\n\nSouth,,\nc,3,7\n"
    assert read(save(text)) == VALUES


@pytest.mark.parametrize("rows", [3, 40, 333, 334, 335, 336])
def test_the_end_is_found_across_batches(rows, save, small_blocks):
    table = "x,y\n" + "".join(f"{k},{k}.5\n" for k in range(rows))
    assert len(read(save(table + "\n" + "A long note, with, many commas\n" * 30))["x"]) == rows
    with pytest.raises(nf.InputError, match=f"another table starts on line {rows + 3}"):
        read(save(table + "\n" + "A title\n" * 40 + "x,y\n1,2\n"))


def test_later_batches_come_as_numbers(save, small_blocks, monkeypatch):
    """Parsing text twice is what makes a long file slow."""
    seen, parse = [], NumberParser.__call__
    monkeypatch.setattr(NumberParser, "__call__", lambda *a: seen.append(a[1].dtype) or parse(*a))
    read(save("x,y\n" + "".join(f"{k},{k}.5\n" for k in range(2000))), where=["x > 5"])
    assert set(seen[-6:]) == {pl.Int64, pl.Float64}


def test_whole_numbers_that_go_on_otherwise(save, small_blocks):
    start = "x,y\n" + "1,5\n" * 1500
    assert read(save(start + "2,NA\n3,2.5\n" + "4,7\n" * 900))["y"][1499:1502] == [5, 2.5, 7]
    with pytest.raises(nf.InputError, match="thousands"):
        read(save(start + "2,900\n" + "1,5\n" * 900 + "3,1.125\n"))


def follow(nearfit, command, *patterns):
    """Run a command that is refused, taking in turn the advice that each pattern finds."""
    words = shlex.split(command)
    for pattern in patterns:
        words += shlex.split(re.search(pattern, nearfit("", *words).error)[0])
    return nearfit("", *words)


TWO_TABLES = "Monthly\n,a,b\n1,1,1\n2,2,2\n3,3,3\n\nAnnual\n,b,a,c\n1,5,0,0\n2,8,1,0\n3,11,2,0\n"


@pytest.mark.parametrize(
    ("text", "advice", "expected"),
    [
        (TWO_TABLES, [r"--lines 1-\d+"], 1),
        (TWO_TABLES, [r"--lines \d+-(?= )"], 3),
        ("n,a,b\nu,1,2\nv,2,4\n\nn,2020,2021\nu,1,3\n", [r"--lines 1-\d+"], 2),
        ("n,a,b\nu,1,2\nv,2,4\n\nBy year\nn,2020,2021\nu,1,3\n", [r"--lines 1-\d+"], 2),
        ("a b\n1 5.0\n2 6.0\n3 7.0* Provisional\n", ["--remarks", "--strip '.'"], 1),
        ("a,b\n1,5 kg\n2,7 kg\n", ["--strip '..'"], 2),
        ("a,b\n1,5%\n2,7%\n3,9\n", ["--strip %"], 2),
        ("a,b\n0:30,0\n1:00,1\n", ["--clock h:m"], 48),
        ("a,b\n0:30,0\n1:00,1\n", ["--clock m:s"], 2880),
        ("a,b\n1,2\n2,4\n% paused,\n3,6\n", ["--comment '%'"], 2),
        ("a,b\nfloat,1\n1,2\n2,4\n3,6\n", [r"--lines \d+-"], 2),
        ("a,b\n1,2\n2,4\n3,6\nUpdated,2024\n", [r"--lines \d+-\d+"], 2),
        ("a b\n1 2\n2 4\nThe site then closed\n3 1\n", [r"--lines \d+-\d+"], 2),
    ],
)
def test_the_advice_works(text, advice, expected, nearfit, save):
    assert slope(follow(nearfit, f"fit {save(text)} -x a -y b -d 1", *advice)) == expected


@pytest.mark.parametrize("as_workbook", [False, True])
@pytest.mark.parametrize(("lines", "a"), [("3-4", [1, 2]), ("-3", [1]), ("10-", [1, 2])])
def test_picked_lines_keep_their_own_table_s_header(lines, a, as_workbook, save):
    cells = [line.split(",") for line in TWO_TABLES.splitlines()]
    path = workbook(cells) if as_workbook else save(TWO_TABLES)
    assert read(path, "a,b", lines=lines)["a"] == a


def test_lines_far_down(save, small_blocks):
    path = save("x,y\n" + "".join(f"{k},{k}\n" for k in range(2, 2000)))
    assert read(path, lines="700-1500")["x"] == list(range(700, 1501))


@pytest.mark.parametrize("seed", range(5))
def test_durations_as_programs_write_them(seed, save):
    seconds = np.random.default_rng(seed).integers(-(10**9), 10**9, 40) // 10 ** (seed + 1)
    spans = [timedelta(milliseconds=int(each)) * (1000 if seed % 2 else 1) for each in seconds]
    days = [span / timedelta(days=1) for span in spans]
    in_polars = pl.Series(spans).dt.to_string().to_list()
    for spelled in map(str, spans), map(str, pd.to_timedelta(spans)), in_polars:
        path = save("x;y\n" + "".join(f"{each};1\n" for each in spelled))
        assert read(path)["x"] == pytest.approx(days, 1e-15)


def test_clocks(save):
    text = "x,y\n25:00:00,1\n-0:00:30,1\n12:30 AM,1\n12:30 pm,1\n1:05.5,1\nNA,1\n"
    assert np.multiply(read(save(text))["x"], 86_400) == pytest.approx(
        [90_000, -30, 1800, 45_000, 65.5]
    )


def test_a_time_of_day_joins_its_date(nearfit, save):
    rows = [(1, 22), (1, 23), (2, 0), (2, 1)]
    save("date,time,y\n" + "".join(f"2024-05-0{d},{h}:00,{k}\n" for k, (d, h) in enumerate(rows)))
    typed = [[datetime(2024, 5, d), time(h), k] for k, (d, h) in enumerate(rows)]
    for path in "data.csv", workbook([["date", "time", "y"], *typed]):
        command = f"fit {path} -x date,time -y y -d 1"
        assert slope(nearfit(command)) == 24
        assert nearfit(command, "--at", "2024-05-02T02:00").column("fitted") == [pytest.approx(4)]


def test_units_and_durations_are_written_as_they_came(nearfit, save):
    save("t,y\n" + "".join(f"0:{k}0:00,${k}.50\n" for k in range(6)))
    assert (
        nearfit("smooth data.csv -x t -y y --span 1").out.splitlines()[2][:14] == "0:10:00,$1.50,"
    )
    assert nearfit("fit data.csv -x t -y y -d 1 --at 1:00:00").column("fitted") == [
        pytest.approx(6.5)
    ]


def zipped(**files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def tarred(text):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        (entry := tarfile.TarInfo("folder/a.csv")).size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return content.getvalue()


PACKERS = gzip.compress, bz2.compress, lzma.compress, tarred, lambda text: zipped(a=text, README="")


@pytest.mark.parametrize("pack", PACKERS)
def test_archives(pack, nearfit, save):
    packed = pack(PLAIN.encode())
    assert read(save(packed)) == VALUES
    assert slope(nearfit("fit - -x x -y y -d 1", stdin=packed)) == 2
    for damaged in packed[: len(packed) // 2], packed[:22] + bytes(20) + packed[42:]:
        assert "data.csv" in nearfit(f"fit {save(damaged)} -x x -y y -d 1").error


def test_one_of_several_members(nearfit, save):
    np.savez("two.npz", a=np.eye(2), b=[[1, 3], [2, 5]])
    assert "'a.npy', 'b.npy'; name one with --member" in nearfit("fit two.npz -x 1 -y 2 -d 1").error
    assert slope(nearfit("fit two.npz -x 1 -y 2 -d 1 --member b")) == 2


def test_a_table_named_like_a_licence_is_a_table(nearfit, save):
    save(zipped(**{"a.csv": PLAIN, "licences.csv": "x,y\n0,0\n1,9\n", "LICENCE.txt": "Free"}))
    command = "fit data.csv -x x -y y -d 1"
    assert "'a.csv', 'licences.csv'; name one" in nearfit(command).error
    assert slope(nearfit(command, "--member", "licences")) == 9


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc, pl.DataFrame.write_ipc_stream])
def test_arrow(write):
    write(pl.DataFrame(VALUES), "a.arrow")
    assert read("a.arrow") == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"x": [1, 2], "y": [1, 3]}', "a record for each row"),
        (json.dumps({"data": [[1, 2]]}, indent=1), "record 1 is not a whole line"),
        ('{"x": 1, "y": NaN}\n{"x": 2, "y": 3}\n{"x": 3,', "record 3 is not a whole line"),
        ('// exported\n{"x": 1, "y": 2}\n{"x": 2, "y": 3}\n', "record 1 is not a whole line"),
        ("[[1, 2], [3, 4]]", "a list of lists"),
    ],
)
def test_json_of_other_shapes_is_named(text, message, nearfit, save):
    assert message in nearfit(f"fit {save(text)} -x x -y y -d 1").error


def test_geojson_points(nearfit, save):
    def collection(*geometries):
        features = [{"properties": {"lat": "?"}, "geometry": each} for each in geometries]
        return save(json.dumps({"features": features, "type": "FeatureCollection"}, indent=1))

    points = [{"type": "Point", "coordinates": [10, latitude]} for latitude in (60, 61)]
    found = nearfit(f"nearest {collection(*points, None)} --metric great_circle")
    assert found.column("distance") == pytest.approx([111.195] * 2, 1e-5)
    line = collection({"type": "LineString", "coordinates": [[0, 0], [1, 1]]})
    assert "feature 1 is a LineString" in nearfit(f"nearest {line}").error


def test_other_formats_are_named(nearfit, save):
    pd.DataFrame(VALUES).to_stata("a.dta")
    pd.DataFrame(VALUES).to_pickle("a.pkl")
    nf.fit(*VALUES.values(), 1).save("a.nearfit")
    save("ply\nformat ascii 1.0\nend_header\n0 0\n1 1\n", "a.ply")
    save('<?xml version="1.0"?>\n<gpx version="1.1"></gpx>', "a.gpx")
    kinds = {"dta": "Stata", "pkl": "pickle", "nearfit": "saved", "ply": "PLY", "gpx": "GPX"}
    for suffix, kind in kinds.items():
        assert kind in nearfit(f"fit a.{suffix} -x 1 -y 2 -d 1").error
