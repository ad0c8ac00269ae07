import gzip
import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from tests.cli.io.tables import notes, read

CLEAN = {"x": [1, 2.5, 4], "y": [-0.25, 1200.5, 7]}
RESAVED = {
    "plain": "x,y\n1,-0.25\n2.5,1200.5\n4,7\n",
    "no last line end": "x,y\n1,-.25\n2.5,1.2005E+03\n+4,7.",
    "bom and crlf": "\ufeffx,y\r\n1,-0.25\r\n2.5,1200.5\r\n4,7\r\n",
    "old mac": "x,y\r1,-0.25\r2.5,1200.5\r4,7\r",
    "doubled returns": "x,y\r\r\n1,-0.25\r\r\n2.5,1200.5\r\r\n4,7\r\r\n",
    "tabs": "x\ty\n1\t-0.25\n2.5\t1200.5\n4\t7\n",
    "bars": "x|y\n1|-0.25\n2.5|1200.5\n4|7\n",
    "decimal commas": "x;y\n1;-0,25\n2,5;1200,5\n4;7\n",
    "quoted decimal commas": 'x,y\n1,"-0,25"\n"2,5","1200,5"\n4,7\n',
    "thousands points": "x;y\n1;-0,25\n2,5;1.200,5\n4;7\n",
    "thousands spaces": "x;y\n1;−0,25\n2,5;1\u202f200,5\n4;7\n",
    "thousands commas": 'x,y\n1,-0.25\n2.5,"1,200.5"\n4,7\n',
    "aligned": "  x       y\n  1   -0.25\n2.5  1200.5\n  4\t      7  \n",
    "aligned with commas": "x y\n1 -0,25\n2,5 1200,5\n4 7\n",
    "savetxt": "# x y\n1 -0.25\n2.5 1200.5\n4 7\n",
    "savetxt with commas": "# x,y\n1,-0.25\n2.5,1200.5\n4,7\n",
    "padded": '"X" , " Y "\n1 , "-0.25" \n2.5 , 1200.5\n4 , 7\n',
    "title": "Run 7, second try\n\nx,y\n1,-0.25\n2.5,1200.5\n4,7\n",
    "padded title": "Results,\n,\nx,y\n1,-0.25\n2.5,1200.5\n4,7\n",
    "comments": '# a 5" pipe\n# x, y\nx,y\n1,-0.25\n# later, redone\n#2\n2.5,1200.5\n4,7\n',
    "declared": "sep=;\nx;y\n1;-0.25\n2.5;1200.5\n4;7\n",
    "empty rows and columns": "x,y,,\n\n1,-0.25,,\n,,,\n  \n2.5,1200.5,,\n4,7,,\n,,,\n\n",
    "trailing separators": "x,y\n1,-0.25,\n2.5,1200.5,\n4,7,\n",
    "gaps": "x,y\n1,-0.25\nNA,1\n#N/A,\n2.5,1200.5\n3,\\N\n3,***\n3,nan\n3,\n4,7\n",
    "stray quotes": 'x,y,size\n1,-0.25,5" pipe\n2.5,1200.5,6" pipe\n4,7,"a\nb"\n',
    "statistics": "n,x,y\na,1,-0.25\nb,2.5,1200.5\nc,4,7\nMax,4,1200.5\nTotal,7.5,1207.25\n"
    "Mean,2.5,402.4\nSource: me,,\n",
    "total": "x,y,name\n1,-0.25,a\n2.5,1200.5,b\n4,7,c\nTotal,1207.25,\n",
}


@pytest.mark.parametrize("form", RESAVED)
@pytest.mark.parametrize("columns", ["x,y", "1,2"])
def test_resaved_text_reads_as_the_clean_file(save, form, columns):
    columns = "2,3" if (form, columns) == ("statistics", "1,2") else columns
    assert read(save(RESAVED[form]), columns) == CLEAN


@pytest.mark.parametrize("top", ["", "A title\n", "# a comment, of sorts, here\n\n"])
@pytest.mark.parametrize("body", ["1,-0.25\n2.5,1200.5\n4,7\n", "1;-0,25\n2,5;1200,5\n4;7\n"])
def test_no_header_loses_no_row(save, top, body):
    assert list(read(save(top + body), "1-2").values()) == list(CLEAN.values())


def test_the_header_is_the_line_with_the_columns_asked_for(save, capsys):
    details = "".join(f"setting {i},{i}\n" for i in range(20))
    assert read(save(details + RESAVED["plain"])) == CLEAN
    assert "header on line 21" in notes(capsys)


def test_names_may_be_years_patterns_or_hold_commas(save):
    path = save('land,1990,2000,"mass, kg",^.*$\na,1,2,3,4\nb,5,6,7,8\n')
    assert read(path, "2000,^.*$") == {"2000": [2, 6], "^.*$": [4, 8]}
    assert read(path, "Mass,  kg") == {"mass, kg": [3, 7]}


@pytest.mark.parametrize("first", ["#", "# of runs", "#id"])
def test_a_header_may_start_with_a_number_sign(save, first):
    path = save(f"{first},x,y\n7,1,2\n8,3,4\n")
    assert read(path) == read(path, "2,3") == {"x": [1, 3], "y": [2, 4]}
    assert read(path, first) == {first: [7, 8]}


def test_comments_among_the_rows_are_counted(save, capsys):
    table = read(save('x,y,z\n1,2,"a\n# b"\n# 5" off, 6\n#3,4,5,6\n3,4,c\n'), carry=True)
    assert table["z"] == ["a\n# b", "c"] and "skipped 2 comments" in notes(capsys)


def test_a_position_beyond_the_columns_is_not_found_among_the_values(save):
    with pytest.raises(ValueError, match="no column '3'"):
        read(save("1,2\n2,3\n3,4\n"), "1,3")


def test_a_first_row_with_gaps_and_a_wordy_footer_are_no_header(save):
    assert read(save("a,1,,\nb,2,3,4\nc,5,6,7\n"), "2") == {"column_2": [1, 2, 5]}
    assert read(save("x,y,,\n1,2,,\n3,4,,\nSource,NA,me,\n"), "2") == {"y": [2, 4]}


def test_aligned_names_of_several_words(save):
    path = save("Temp (C)   Res 2\n     1.5       2\n     2.5       3\n")
    assert (
        read(path, "1,2")
        == read(path, "temp (c),res 2")
        == {"temp (c)": [1.5, 2.5], "res 2": [2, 3]}
    )


def test_codes_for_missing_may_be_a_list(save):
    path = save("x;y\n1;-999\n2;-99\n3;-9,5\n4;5\n5;-9\n")
    assert read(path, na=["-999,-99", "-9,5"])["x"] == [4, 5]


def test_row_names_without_a_heading(save):
    assert read(save('"x" "y"\n"a b" 1 2\n"c" 3 4\n')) == {"x": [1, 3], "y": [2, 4]}


def test_one_column_with_decimal_commas(save):
    assert (
        read(save("x\n1,5\n2,25\n"), "x") == read(save("x\n1,5\n2,25\n"), "1") == {"x": [1.5, 2.25]}
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n\n3,about 4\n", "line 4: 'about 4' in column 'y' is not a number"),
        ('x,y,z\n1,2,"a\nb"\n3,[4],c\n', r"line 4: '\[4\]'"),
        ("x,y\nkg,1\n1,2\n3,4\n", "line 2: 'kg'"),
        ("x,y\n1,2\n3,#DIV/0!\n", "line 3: '#DIV/0!'"),
        ("x,y\n1,2\n#DIV/0!,\n", "line 3: '#DIV/0!'"),
        ("x,y\n1,2\n####,3\n4,5\n", "line 3: '####'"),
        ("x,y\nJan-20,1\nFeb-20,2\n", "line 2: 'Jan-20' .* --dates mdy"),
        ("x,y\n1-Jan,1\n2-Jan,2\n", "line 2: '1-Jan' .* not a date with a year"),
        ("land,1990,2000\na,1,2\nb,3,4\n", "--header or --no-header"),
        ('x\ty\tn\n1\t2\ta\n2\t3\t"\n3\t5\t"\n', "quote on line 3 makes one row of 2"),
        ("x,y\n1,2\n3,inf\n", "line 3: 'inf' .* not finite"),
        ("x,y\n1,2\n3,1e999\n", "line 3: '1e999' .* not finite"),
        ("x,y\n1,2\n3,4\n5,1,200.5\n", "line 4 has 3 cells where the table has 2"),
        ("x y z\n1 2 3\n4 5 6\n7 8\n", "line 4 has 2 cells where the table has 3"),
        ('x,y,z\n1,2,a\n3,4,"open\n5,6,b\n', "line 3 has a misplaced quote"),
        ('x,y\n1,"1,234"\n2,5\n', "line 2: '1,234' .* --decimal"),
        ("x;y\n1,5;1.234\n2;5\n", "line 2: '1.234' .* --decimal"),
        ("x;y\n1;1.234\n2;2,5\n3;1.111\n", "--decimal"),
        ("x;y\n1;1.5\n2;2,5\n3;1.25\n", "line 3: '2,5' .* decimal mark"),
        ("x,y\n03/04/2024,1\n05/04/2024,2\n", "line 2: '03/04/2024' .* --dates dmy or mdy"),
        ("x,y\n13/04/2024,1\n14/04/2024,1\n04/15/2024,2\n", "line 4: '04/15/2024' .* not a date"),
        ("x,y\n2024-02-28,1\n2024-02-30,2\n", "line 3: '2024-02-30'"),
        ("x,y\n2024-02-01 10:00Z,1\n2024-02-02 10:00,2\n", "line 3: .* no time zone"),
        ("x,y,x\n1,2,3\n", "'x' as columns 1 and 3"),
        ("x,why\n1,2\n", "no column 'y'"),
        ("1,2\n3,4\n", "no header, so give a position"),
        ("0,1\n0.5,1.5\n", "--header or --no-header"),
        ("a,b\n1,2,5\n2,4,5\n", "has 2 cells, and the data 3"),
        ("x,y\n", "no data rows"),
        ("x,y\n1,\n2,NA\n", "every row lacks a value in 'y'"),
        ("", "no data"),
    ],
)
def test_what_cannot_be_read_is_named(save, text, message):
    with pytest.raises(ValueError, match=message):
        read(save(text))


def test_flags_decide_what_is_ambiguous(save):
    path = save('x,y\n03/04/2024,"1,234"\n')
    assert read(path, dates="dmy", decimal=".") == {"x": [datetime(2024, 4, 3)], "y": [1234]}
    assert read(path, dates="mdy", decimal=",") == {"x": [datetime(2024, 3, 4)], "y": [1.234]}
    assert read(save("1:2\n3:4\n5:6\n"), "1", sep=":", skip=1, header=True) == {"3": [5]}


def test_codes_for_missing_match_as_numbers(save, capsys):
    path = save("x,y\n1,-9.9900\n2,3\n3,lost\n")
    assert read(path, na=["-9.99", "lost"]) == {"x": [2], "y": [3]}
    assert "dropped 2 of 3 rows for a missing value in 'y' (lines 2, 4)" in notes(capsys)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M"),
        *("%A, %B %d, %Y", "%a, %d %b %Y %H:%M:%S", "%b %dth, %Y", "%m/%d/%Y, %I:%M\u202f%p"),
        *("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%Y-%m-%d %H:%M:%S.%f"),
    ],
)
def test_date_spellings(save, form):
    times = [(0, 30), (12, 5), (23, 0)] if "%M" in form else [(0, 0)] * 3
    days = [(2024, 3, 4), (1999, 9, 25), (2024, 2, 29)]
    moments = [datetime(*day, *time) for day, time in zip(days, times, strict=True)]
    lines = "".join(f'"{moment:{form}}",1\n' for moment in moments)
    assert read(save("date,y\n" + lines), "date,y")["date"] == moments


def test_what_is_assumed_of_dates_is_said(save, capsys):
    assert read(save("x\nDec-99\nJan-00\n"), "x", dates="mdy")["x"] == [
        datetime(1999, 12, 1),
        datetime(2000, 1, 1),
    ]
    assert "two-digit years as 1969 to 2068" in notes(capsys)
    read(save("x\n2024-03-01T14:00:00+02:00\n"), "x")
    assert "UTC" in notes(capsys)


def test_months_and_time_zones(save):
    for months in "2024-03\n2024-11", "Mar 2024\nNov 2024", "03/2024\n11/2024":
        assert read(save(f"x\n{months}\n"), "x")["x"] == [
            datetime(2024, 3, 1),
            datetime(2024, 11, 1),
        ]
    noon = datetime(2024, 3, 1, 12, tzinfo=UTC)
    for second in "2024-03-01T14:00:00+02:00", "2024-03-01 07:00 -0500", "2024-03-01 12:00:00 UTC":
        assert read(save(f"x,y\n2024-03-01T12:00:00.000Z,1\n{second},2\n"))["x"] == [noon, noon]


def test_carried_columns_and_labels(save, capsys):
    text = 'id,x,y,g,c\n007,1,2, NA ,#ff0000\n1e5,2,3,Zu\u0308rich," a "\nNA,3,4,Zürich,\n'
    table = read(save(text), labels="g", carry=True)
    assert table["id"] == ["007", "1e5", "NA"]
    assert table["g"] == ["NA", "Zürich", "Zürich"]
    assert table["c"] == ["#ff0000", " a ", None]
    read(save("x,y,g\n1,2,Oslo\n1,2,OSLO\n"), labels="g")
    assert "'OSLO' and 'Oslo'" in notes(capsys)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_need_the_flag(save, encoding):
    path = save("x,y,c\r\n1,2,Zürich\r\n".encode(encoding))
    assert read(path, carry=True, encoding=encoding)["c"] == ["Zürich"]
    with pytest.raises(ValueError, match="--encoding"):
        read(path)


def test_other_formats(save, tmp_path):
    frame = pl.DataFrame(CLEAN, strict=False)
    frame.write_parquet("a [1].parquet")
    frame.write_ndjson("a.jsonl")
    frame.write_json("a.json")
    frame.write_excel("a.XLSX")
    np.save("records.npy", frame.to_numpy(structured=True))
    save(gzip.compress(RESAVED["title"].encode()), "a.csv.gz")
    for path in tmp_path.iterdir():
        assert read(path) == CLEAN, path
        with pytest.raises(ValueError, match=r"cut\.bin"):
            read(save(path.read_bytes()[:-20], "cut.bin"))
    np.save("plain.npy", frame.to_numpy().astype(">f4"))
    assert list(read("plain.npy", "1,2").values()) == list(CLEAN.values())
    np.save("objects.npy", np.array([{}]))
    with pytest.raises(ValueError, match=r"objects\.npy"):
        read("objects.npy", "1")


@pytest.mark.usefixtures("small_blocks")
class TestAcrossBatches:
    def lines(self, last, first="1.5,2.5,a\n"):
        return "x,y,c\n" + first * 1000 + last

    def test_late_faults_have_their_lines(self, save):
        text = self.lines('1,2,"two\nlines"\n' + "1,2,a\n" * 100 + "1,oops,a\n")
        with pytest.raises(ValueError, match="line 1104: 'oops'"):
            read(save(text))
        with pytest.raises(ValueError, match="line 1002 has 4 cells"):
            read(save(self.lines("1,2,3,4\n")))
        with pytest.raises(ValueError, match="--encoding"):
            read(save(self.lines("1,2,Zürich\n").encode("cp1252")))

    def test_a_late_row_settles_the_spelling(self, save):
        table = read(save(self.lines('13/04/2024,"2,5",a\n', '03/04/2024,"1,234",a\n')))
        assert (table["x"][0], table["y"][0], len(table["x"])) == (
            datetime(2024, 4, 3),
            1.234,
            1001,
        )

    def test_a_late_row_cannot_change_it(self, save):
        with pytest.raises(ValueError, match="line 1002: '2,5'"):
            read(save(self.lines('1,"2,5",a\n')))

    def test_a_total_of_all_batches(self, save):
        assert len(read(save("c,x,y\n" + "a,1.5,2\n" * 1000 + "Total,1500,2000\n"))["x"]) == 1000


@pytest.mark.parametrize("width", [16, 17, 33, 300])
@pytest.mark.parametrize("is_array", [False, True])
def test_the_fields_of_long_records_keep_their_order(nearfit, save, width, is_array):
    names = [f"c{place * 7 % 1000}" for place in range(width)]
    records = [dict.fromkeys(names[:-1], 0.5), dict(zip(names, range(width), strict=True))]
    text = json.dumps(records) if is_array else "\n".join(map(json.dumps, records))
    outcome = nearfit(f"nearest {save(text, 'wide.json')} --to", ",".join(map(str, range(width))))
    assert outcome.column("distance") == [0]
    assert list(outcome.rows[0])[4:] == names
