import gzip
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import nearfit as nf

LINE = "x,y\n10,21\n20,41\n30,61\n"
PARABOLA = "x,y\n" + "".join(f"{x},{(x - 3) ** 2 - 4}\n" for x in range(8))
GROUPS = "g,x,y\n10,0,1\n2,0,0\n10,1,3\n2,1,-1\nlone,5,5\n10,2,5\n2,2,-2\n"


def noisy(count=600):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, count)
    y = 1 + x - x**2 + rng.normal(0, 0.1, count)
    columns = {"x": x, "y": y, "z": rng.normal(size=count), "w": rng.uniform(1, 2, count)}
    return pl.DataFrame(columns | {"g": rng.choice(["a", "b", "c"], count), "exact": 1 + 2 * x})


def test_coefficients_as_csv_json_and_text(nearfit, save, tmp_path):
    command = f"fit {save(LINE)} -x x -y y --degree 1"
    outcome = nearfit(command)
    assert (outcome.column("term", str), outcome.column("coef")) == (["1", "x"], [1, 2])
    assert "degree 1 on 3 rows" in outcome.err
    expected = {"degree": 1, "n": 3, "coef": [1, 2], "stderr": [0, 0], "residual_sd": 0, "r2": 1}
    assert expected.items() <= nearfit(command, "--json").json.items()
    nearfit(command, "-o", "fit.json")
    assert (tmp_path / "fit.json").read_text("utf-8") == nearfit(command, "--json").out
    nearfit(command, "-o", "fit.txt", "--save", "fit.nearfit")
    assert "std. error" in (tmp_path / "fit.txt").read_text("utf-8")
    assert nf.load("fit.nearfit")(40) == 81


def test_no_degrees_of_freedom_gives_nulls(nearfit, save):
    command = f"fit {save(LINE)} -x x -y y --degree 2"
    document = nearfit(command, "--json", "--at", "5", "--summary").json
    assert document["residual_sd"] is None and document["p"] == [None] * 3
    assert document["at"] == [{"x": 5, "fitted": 11, "stderr": None, "lower": None, "upper": None}]
    assert nearfit(command).column("stderr", str) == [""] * 3


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ("--degree auto --max-degree 5", {"degree": "auto", "max_degree": 5}),
        ("--max-error 0.5", {"max_error": 0.5}),
        ("--terms 0,2", {"terms": [0, 2]}),
        ("--degree 2 --no-intercept", {"degree": 2, "intercept": False}),
        ("--degree 2 --robust", {"degree": 2, "robust": True}),
        ("--degree 0 --weights w", {"degree": 0, "weights": noisy()["w"]}),
        ("--degree 2 --sigma w", {"degree": 2, "sigma": noisy()["w"]}),
        ("-x z --terms 0:0,1:1", {"terms": [(0, 0), (1, 1)]}),
    ],
)
def test_options_reach_the_library(nearfit, words, arguments):
    table = noisy()
    table.write_csv("data.csv")
    fit = nf.fit(table["x", "z"] if "-x z" in words else table["x"], table["y"], **arguments)
    document = nearfit(f"fit data.csv -x x -y y --json --summary {words}").json
    assert (document["coef"], document["stderr"]) == (fit.coef.tolist(), fit.stderr.tolist())
    assert document["upper"] == fit.coef_interval().upper.tolist()


def test_sigma_and_weights(nearfit, save):
    path = save("x,y,s,w,half\n0,0,1,1,.5\n1,0,1,1,.5\n2,9,2,.25,.5\n")
    for words in "--sigma s", "--weights w":
        assert nearfit(f"fit {path} -x x -y y -d 1 {words}").column("coef")[1] == 3
    errors = nearfit(f"fit {path} -x x -y x -d 1 --sigma half").column("stderr")
    assert errors[1] == pytest.approx(0.354, abs=1e-3)
    error = nearfit("fit - -x 1 -y 2 -d 0 --sigma 3", stdin=b"1,NA,1\n2,2,1\n3,3,0\n").error
    assert "line 3: '0'" in error and "positive" in error


@pytest.mark.parametrize(("option", "new"), [("weights", "--at-weight"), ("sigma", "--at-sigma")])
def test_a_prediction_needs_the_new_rows_weight(nearfit, option, new):
    (table := noisy()).write_csv("data.csv")
    command = f"fit data.csv -x x -y y -d 2 --{option} w --at 1,2 --interval prediction"
    assert f"give {new} for" in nearfit(command).error
    fit = nf.fit(table["x"], table["y"], 2, **{option: table["w"]})
    expected = fit.interval([1, 2], kind="prediction", **{option: [3, 4]})
    assert nearfit(command, new, "3,4").column("upper") == expected.upper.tolist()
    assert nearfit(command, new, "3", "--plot", "p.png").rows


def test_the_librarys_errors_name_the_files_line(nearfit, save):
    path = save(f"x,y\nNA,0\n{2**63 + 1},1\n{2**63 + 2},2\n")
    error = nearfit("fit -x x -y y -d 1", path).error
    assert "in row 1," in error and "(data.csv, line 3)" in error


def test_a_robust_fit_sheds_a_lone_code_by_itself(nearfit, save):
    save("x,y\n" + "".join(f"{x},{-9999 if x == 5 else 2 * x + x % 3 / 100}\n" for x in range(12)))
    assert nearfit("fit data.csv -x x -y y -d 1 --robust --json").json["outliers"] == 1


def test_questions_about_the_curve(nearfit, save):
    command = f"fit {save(PARABOLA)} -x x -y y -d 2"
    outcome = nearfit(command, "--at", "-1,4", "--derivative", 1)
    assert (outcome.column("fitted"), outcome.column("derivative")) == ([12, -3], [-8, 2])
    assert "outside the data's range" in outcome.err
    assert nearfit(command, "--roots").column("root") == [1, 5]
    assert nearfit(command, "--solve", "12,-3,-9").column("x", str) == ["7.0", "2.0", "4.0", ""]
    assert nearfit(command, "--integral", "0,3").column("integral") == [pytest.approx(-3)]
    assert {"roots", "export"} <= set(nearfit(command, "--roots", "--export", "c", "--json").json)


def test_an_exported_formula_reproduces_a_curve_in_epoch_seconds(nearfit, save):
    rows = [(1_700_000_000 + 10 * k, (k - 3) ** 2) for k in range(10)]
    path = save("".join(f"{x},{y}\n" for x, y in rows))
    exec(nearfit(f"fit {path} -x 1 -y 2 -d 2 --export python").out, defined := {})
    assert [defined["f"](x) for x, _ in rows] == pytest.approx([y for _, y in rows], abs=1e-9)


def test_points_need_a_time_zone_if_the_rows_have_one(nearfit, save):
    save("t,y\n2024-01-29T01:00+01:00,1\n2024-01-30T01:00+01:00,2\n")
    command = "fit data.csv -x t -y y -d 1 --at"
    assert "2024-01-31T00:00Z" in nearfit(command, "2024-01-31").error
    assert nearfit(command, "2024-01-31T00:00Z").column("fitted") == [3]
    assert (
        nearfit("fit data.csv -x t -y y -d 1 --json").json["origin"] == "2024-01-29T00:00:00+00:00"
    )


def test_groups_of_zoned_times_keep_their_zone_and_order(nearfit):
    times = pl.Series(["2024-07-01", "2024-01-01"] * 2).str.to_datetime(time_zone="Europe/Paris")
    pl.DataFrame({"at": times, "x": [0, 0, 1, 1], "y": [1, 1, 3, 6]}).write_parquet("z.parquet")
    command = "fit z.parquet -x x -y y -d 1 --by at"
    labels = ["2024-07-01T00:00:00+02:00", "2024-01-01T00:00:00+01:00"]
    assert nearfit(command).column("coef_x") == [2, 5]
    for more in "", "--at 2", "--summary", "--residuals", "--roots":
        assert list(dict.fromkeys(nearfit(f"{command} {more}").column("at", str))) == labels
    groups = [each["group"] for each in nearfit(command, "--json").json]
    assert groups == ["2024-06-30T22:00:00+00:00", "2023-12-31T23:00:00+00:00"]


def test_dates(nearfit, save):
    path = save("day;y\n" + "".join(f"{k + 10}.03.2024;{(k - 3) ** 2}\n" for k in range(10)))
    command = f"fit {path} -x day -y y -d 2"
    assert "days from 2024-03-10" in nearfit(command).err
    document = nearfit(command, "--json", "--solve", 36, "--integral", "2024-03-13,2024-03-16").json
    assert (document["coef"], document["origin"]) == ([9, -6, 1], "2024-03-10")
    assert document["solve"][0]["x"].startswith("2024-03-19")
    assert document["integral"][0]["integral"] == pytest.approx(9)
    outcome = nearfit(command, "--at", "2024-03-13 12:00,01.04.2024")
    assert outcome.column("fitted") == pytest.approx([0.25, 361])


@pytest.mark.parametrize("degree", ["--degree 1", "--max-error 1e-9"])
def test_groups(nearfit, save, degree):
    command = f"fit {save(GROUPS)} -x x -y y --by g {degree}"
    outcome = nearfit(command)
    assert outcome.column("g", str) == ["10", "2", "lone"]
    assert outcome.column("coef_x", str)[:2] == ["2.0", "-1.0"]
    assert nearfit(command, "--at", "3,4").column("fitted")[:4] == [7, 9, -3, -4]
    assert [record["group"] for record in nearfit(command, "--json").json] == ["10", "2", "lone"]
    exec(nearfit(command, "--export", "python").out, defined := {})
    assert (defined["f1"](3), defined["f2"](3)) == (-3, 7)  # 2, then 10


@pytest.mark.parametrize(
    "labels", [("b", "a"), ("10", "2"), ("p10", "p2"), ("2024-03-01", "2024-01-01")]
)
def test_exported_functions_are_numbered_by_label_and_not_by_row(nearfit, save, labels):
    rows = [f"{label},{x},{y}" for label, y in zip(labels, (2, 1), strict=True) for x in (0, 1)]
    path = save("\n".join(["g,x,y", *rows]))
    code = nearfit(f"fit {path} -x x -y y --by g -d 0 --export python")
    exec(code.out, defined := {})
    assert (defined["f1"](0), defined["f2"](0)) == (1, 2)
    assert code.out.index("def f2") < code.out.index("def f1")


def test_a_group_without_a_fit_is_named(nearfit, save):
    outcome = nearfit(f"fit {save(GROUPS)} -x x -y y --by g -d 1")
    assert outcome.rows[2]["coef_x"] == "" and outcome.err.count("'lone'") == 1
    assert "no fit for" in nearfit(f"fit {save(GROUPS)} -x x -y y --by g -d 5").error


def test_a_gap_costs_only_its_own_series_a_row(nearfit, save):
    path = save("x,a,b,g\n0,0,1,u\n1,,2,u\n2,4,3,u\n")
    for words in "", "--by g":
        outcome = nearfit(f"fit {path} -x x -y a,b -d 1 {words}")
        assert outcome.column("series", str) == ["a", "b"]
        assert (outcome.column("n"), outcome.column("coef_x")) == ([2, 3], [2, 1])
        assert "left out 1 missing value in 'a'" in outcome.err


def test_comparing_degrees(nearfit):
    table = noisy()
    table[:400].write_csv("train.csv")
    table[400:].rename(str.upper).write_csv("test.csv")
    outcome = nearfit("fit train.csv -x x -y y --test test.csv --max-degree 4")
    held_out = table["x"][400:], table["y"][400:]
    expected = nf.compare_degrees(table["x"][:400], table["y"][:400], 4, test=held_out)
    assert outcome.column("test_rms") == expected.test_rms.tolist()
    assert nearfit("fit train.csv -x x -y y --compare --json").json["best"] == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give --degree N"),
        ("-d two", "--degree must be a whole number or auto"),
        ("-d 2", "degree 1 at most"),
        ("-d 1 --at 1 --roots", "add --json"),
        ("-d 1 --at soon", "'soon' is not a number"),
        ("-d 1 --at 1 --level 95", "0.95"),
        ("-d 1 --compare", "leave out --degree"),
        ("--max-error 1e-9", "raise --max-error"),
        ("-d 1 --max-error 1", "either --degree or --max-error"),
        ("--terms a", "--terms takes powers"),
        ("-d 1 -x x", "named twice"),
    ],
)
def test_bad_requests(nearfit, save, words, message):
    assert message in nearfit(f"fit -x x -y y {words}", save("x,y\n1,1\n1,2\n2,3\n2,5\n")).error


@pytest.fixture
def stream(monkeypatch, small_blocks):
    """Make any later fit of more than 100 rows stream, and fail if it holds them instead."""

    def start():
        monkeypatch.setattr("nearfit.cli.commands.fitting.STREAM_FROM", 100)
        monkeypatch.setattr("nearfit.cli.commands.fitting.SEARCH_IN_MEMORY", 1)
        monkeypatch.setattr("nearfit.cli.io.formats.tokeniser.BLOCK", 8000)
        monkeypatch.delattr("nearfit.cli.commands.fitting._in_memory")

    return start


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz", "data.parquet"])
@pytest.mark.parametrize(
    "words",
    ["-y y -d 2 --weights w", "-y y -d 2 --by g", "-y y,z -d 1", "-y exact -d 1", "-y y -d auto"],
)
def test_streaming_gives_the_result_in_memory(nearfit, save, stream, name, words):
    noisy().write_csv("data.csv")
    noisy().write_parquet("data.parquet")
    save(gzip.compress(noisy().write_csv().encode()), "data.csv.gz")
    command = f"fit {name} -x x --json {words}"
    expected = nearfit(command).json
    stream()
    streamed = nearfit(command).json
    for ours, theirs in zip(*(np.ravel(each) for each in (streamed, expected)), strict=True):
        for figure in "n", "coef", "stderr", "r2":
            assert ours[figure] == pytest.approx(theirs[figure], rel=1e-13, abs=0)


def test_only_the_labels_of_a_text_file_become_numbers(nearfit, save):
    save("x,y,g\n1,2,5\n2,3,5\n")
    pl.read_csv("data.csv", schema_overrides={"g": pl.String}).write_parquet("data.parquet")
    for name, label in ("data.csv", 5), ("data.parquet", "5"):
        nearfit(f"fit {name} -x x -y y -d 0 --by g --summary -o out.jsonl")
        assert pl.read_ndjson("out.jsonl")["g", "term"].rows() == [(label, "1")]
    nearfit("fit data.csv -x x -y y -d 0 -o out.jsonl")
    assert pl.read_ndjson("out.jsonl")["term"].to_list() == ["1"]


def test_advice_is_in_the_commands_terms(nearfit, save):
    save("x,y\n" + "".join(f"{x},{x % 3}\n" for x in range(30)))
    assert nearfit("smooth data.csv -x x -y y --span 15").error.endswith("use nearfit fit\n")
    assert (
        "--derivative must" in nearfit("fit data.csv -x x -y y -d 1 --at 1 --derivative -1").error
    )


def test_a_pipe_streams_and_says_what_one_pass_cannot_give(nearfit, stream):
    stream()
    outcome = nearfit("fit - -x x -y exact -d 1 --plot p.png", stdin=noisy().write_csv().encode())
    assert outcome.column("coef") == pytest.approx([1, 2], rel=1e-14)
    assert "name a file" in outcome.err and "the plot shows" in outcome.err


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_does_not_grow_with_the_rows(nearfit, tmp_path):
    block = noisy(250_000)["x", "y"].write_csv(include_header=False, float_precision=3).encode()
    script = (
        "from nearfit.cli.main import run; run('fit - -x 1 -y 2 -d 2'.split()); "
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )

    def peak_kilobytes(blocks):
        run = subprocess.run(
            [sys.executable, "-c", script], input=block * blocks, capture_output=True, check=True
        )
        assert f"{250_000 * blocks:,} rows" in run.stderr.decode()
        return int(run.stdout.split()[-1])

    assert peak_kilobytes(24) > peak_kilobytes(96) - 100_000  # holding the rows would take 290 MB


def test_carbon_dioxide(nearfit, published):
    folder, answers = published
    expected = answers["co2"]
    command = "fit -y average --degree 2 --json --at 1960,1990,2020 -x", "decimal date"
    document = nearfit(*command, folder / "co2_mm_mlo.csv").json
    assert document["coef"] == pytest.approx(
        list(map(float, expected["coef_ascending"])), rel=1e-12
    )
    assert document["stderr"] == pytest.approx(expected["se"], rel=1e-12)
    assert document["residual_sd"] == pytest.approx(expected["residual_sd"], rel=1e-12)
    wider = nearfit(*command, folder / "co2_mm_mlo.csv", "--interval", "prediction").json
    for row, wide in zip(document["at"], wider["at"], strict=True):
        right = expected["at"][str(row["decimal date"])]
        found = [row["fitted"], row["upper"] - row["fitted"], wide["upper"] - row["fitted"]]
        assert found == pytest.approx(
            [right["fit"], right["ci95_half"], right["pi95_half"]], rel=1e-10
        )


def test_life_expectancy_by_country(nearfit, published):
    folder, answers = published
    rows = nearfit("fit -x year -y lifeExp --by country -d 1", folder / "gapminder.tsv").rows
    assert len(rows) == len(answers["gapminder"]["fits"])
    for row in rows:
        found = {"slope": float(row["coef_year"]), "intercept": float(row["coef_intercept"])}
        assert found == pytest.approx(answers["gapminder"]["fits"][row["country"]], rel=1e-11)


def test_formulas_for_programs_keep_every_digit(nearfit, save):
    command = "fit " + str(save("0,0\n3,1\n")) + " -x 1 -y 2 -d 1"
    assert "0.3333333333333333*" in nearfit(command, "--json").json["formula"]
    assert "0.33333334f" in nearfit(command, "--export", "c", "--dtype", "float32").out
    assert "--export c" in nearfit(command, "--dtype", "float32").error
