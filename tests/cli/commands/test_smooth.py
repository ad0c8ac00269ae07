import numpy as np
import polars as pl
import pytest

import nearfit as nf


def table(x, y):
    return "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True)).encode()


def test_the_input_comes_first_and_unchanged(nearfit, save):
    lines = "".join(f"00{x},{x},{3 * x + 1},old\n" for x in range(12))
    outcome = nearfit("smooth -x x -y y", save(f"id,x,y,fitted\n{lines}099,5,NA,\n"))
    assert outcome.out.startswith("id,x,y,input_fitted,fitted,stderr,lower,upper\n")
    assert outcome.column("id", str) == [f"00{x}" for x in range(12)]
    assert outcome.column("fitted") == pytest.approx(outcome.column("y"))
    assert "dropped 1 of 13 rows" in outcome.err


@pytest.mark.parametrize(
    ("x", "y", "words", "expected"),
    [
        (
            [1] * 6 + [2, 3, 4, 5],
            [*range(1, 7), 8, 9, 7, 10],
            "--span 0.4 --degree 1 --at 1",
            [3.5],
        ),
        (range(16), [2] * 8 + [6] * 8, "--span .4 --degree 1 --robust --at 6,7,8,9", [2, 2, 6, 6]),
        (range(16), [2] * 8 + [6] * 8, "--span .4 --degree 1 --at 6,7", [2.4002, 3.4258]),
        (range(1, 11), [100] * 10, "--span 0.3 --at 2.5", [100]),
        (range(12), range(1, 36, 3), "--at 13", [40]),
        (range(40), [0, 1, 0, 1, 20] * 8, "--at 19", [4.3701]),
    ],
)
def test_hard_little_cases(nearfit, x, y, words, expected):
    outcome = nearfit(f"smooth - -x 1 -y 2 {words}", stdin=table(x, y))
    assert outcome.column("fitted") == pytest.approx(expected, abs=1e-4)


def test_a_plane_and_its_slopes(nearfit, save):
    path = save("a,b,y\n" + "".join(f"{a},{b},{a + 10 * b}\n" for a in range(5) for b in range(5)))
    outcome = nearfit("smooth -x a,b -y y --at 1.5,2 --at 3,0.5 --slope", path)
    assert outcome.column("fitted") == pytest.approx([21.5, 8])
    assert outcome.column("slope_b") == pytest.approx([10, 10])
    assert "2 values" in nearfit("smooth -x a,b -y y --at 1", path).error


def test_groups_keep_their_rows_places(nearfit):
    rng = np.random.default_rng(0)
    x, y, w = rng.uniform(1, 2, (3, 61))
    groups = np.array(["b", "a"] * 30 + ["lone"])
    pl.DataFrame({"x": x, "y": y, "w": w, "g": groups}).write_csv("data.csv")
    command = "smooth data.csv -x x -y y --weights w --by g --span auto --level .9"
    outcome = nearfit(command, "--interval", "prediction")
    assert "no smooth for 'lone'" in outcome.err and outcome.rows[-1]["fitted"] == ""
    for label in "ab":
        own = groups == label
        expected = nf.loess(x[own], y[own], "auto", weights=w[own])
        upper = [float(row["upper"]) for row in outcome.rows if row["g"] == label]
        assert upper == expected.interval(level=0.9, kind="prediction").upper.tolist()
    assert nearfit(command, "--at", "1.5").column("g", str) == ["b", "a"]


def test_several_series_keep_the_files_order_and_their_own_gaps(nearfit):
    x, z, a = np.random.default_rng(0).random((3, 30))
    z[4], labels = np.nan, ["p10", "p2"] * 15
    pl.DataFrame({"x": x, "z": z, "a": a, "g": labels}).write_csv("data.csv")
    outcome = nearfit("smooth data.csv -x x -y a,z --slope --save s.nearfit --plot p.png")
    results = "fitted", "stderr", "lower", "upper", "slope"
    assert list(outcome.rows[0])[4:] == [f"{each}_{name}" for name in "za" for each in results]
    assert outcome.column("slope_a") == pytest.approx(nf.loess(x, a).slope())
    assert outcome.rows[4]["fitted_z"] == "" and list(nf.load("s.nearfit")) == ["z", "a"]
    outcome = nearfit("smooth data.csv -x x -y z -y a --by g --at .3,2")
    assert "--at reaches outside" in outcome.err
    assert [(row["g"], row["series"]) for row in outcome.rows[::2]] == [
        (label, name) for label in labels[:2] for name in "za"
    ]
    assert outcome.column("fitted")[6:] == pytest.approx(nf.loess(x[1::2], a[1::2])([0.3, 2]))
    outcome = nearfit("smooth data.csv -x x -y z,a --by g")
    assert outcome.column("fitted_a")[::2] == pytest.approx(nf.loess(x[::2], a[::2]).fitted)
    assert "not both" in nearfit("smooth data.csv -x x -y z,a --by g --save s.nearfit").error


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--window 9 --kernel uniform", {"window": 9, "kernel": "uniform"}),
        ("--radius 7d --side past", {"radius": np.timedelta64(7, "D"), "side": "past"}),
        ("--radius 108h", {"radius": 4.5}),
    ],
)
def test_windows_and_derivatives(nearfit, words, options):
    days, y = np.datetime64("2024-01-01") + np.arange(30), np.sin(np.arange(30) / 3)
    outcome = nearfit(f"smooth - -x 1 -y 2 {words} --derivative 2", stdin=table(days, y))
    expected = nf.loess(days, y, **options)
    assert outcome.column("fitted") == expected.fitted.tolist()
    found = [float(row["derivative"] or "nan") for row in outcome.rows]
    np.testing.assert_array_equal(found, expected.derivative(order=2))


def test_a_radius_along_durations(nearfit, save):
    path = save("t,y\n" + "".join(f"{hour}:00:00,{hour**2}\n" for hour in range(40)))
    command = "smooth -x t -y y --radius 2h --kernel uniform --degree 0"
    assert nearfit(command, path).column("fitted")[2:-2] == pytest.approx(np.arange(2, 38) ** 2 + 2)
    assert nearfit(f"{command} --at 0.5 --plot p.png", path).column("fitted") == [146]


def test_a_prediction_needs_the_new_rows_weight(nearfit, save):
    x = np.arange(20.0)
    save("x,y,w\n" + "".join(f"{a},{a % 3},{a + 1}\n" for a in x))
    command = "smooth data.csv -x x -y y --weights w --interval prediction"
    for words in "--at 5", "--plot p.png":
        assert "give --at-weight for" in nearfit(f"{command} {words}").error
    expected = nf.loess(x, x % 3, weights=x + 1).interval(5, kind="prediction", weights=4).upper
    assert nearfit(f"{command} --at 5 --plot p.png --at-weight 4").column("upper") == [expected]


def test_saving(nearfit):
    nearfit("smooth - -x 1 -y 2 --save s.nearfit", stdin=table(range(9), range(9)))
    assert nf.load("s.nearfit")(2.5) == pytest.approx(2.5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--span wide", "--span must be"),
        ("--span 0", "positive"),
        ("--span 7", "--window=7"),
        ("--degree 7", "at most 6"),
        ("--window 3 --radius 2", "only one of --span, --window and --radius"),
        ("--radius 0", "--radius must be"),
        ("--radius 7d", "--radius"),
        ("--derivative 3", "higher --degree"),
    ],
)
def test_bad_requests(nearfit, words, message):
    assert message in nearfit(f"smooth - -x 1 -y 2 {words}", stdin=table(range(9), range(9))).error


def test_no_rows(nearfit):
    assert "no data rows" in nearfit("smooth - -x x -y y", stdin=b"x,y\n").error


def test_global_temperature(nearfit, published):
    folder, answers = published
    outcome = nearfit("smooth -x Year -y J-D --span 0.3", folder / "GLB.Ts+dSST.csv")
    expected = answers["gistemp"]
    assert outcome.column("Year") == expected["x"]
    assert outcome.column("fitted") == pytest.approx(expected["fit"], abs=1e-9)
    assert outcome.column("stderr") == pytest.approx(expected["se"], abs=1e-9)
    half = np.subtract(outcome.column("upper"), outcome.column("fitted"))
    assert half == pytest.approx(expected["ci95_half"], abs=1e-9)


def test_weather_by_date(nearfit, published):
    path = published[0] / "seattle-weather.csv"
    weather = pl.read_csv(path, try_parse_dates=True)
    outcome = nearfit("smooth -x date -y temp_max --span 0.1", path)
    expected = nf.loess(weather["date"], weather["temp_max"], 0.1).fitted
    assert outcome.column("fitted") == expected.tolist()
    assert outcome.rows[0]["date"] == "2012-01-01"
