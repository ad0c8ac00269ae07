"""--residuals, and the order of groups and series."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import nearfit as nf

RESULTS = ["fitted", "residual", "weighted_residual", "leverage", "robustness_weight"]


@pytest.fixture(params=["held", "streamed"])
def frame(request, monkeypatch, small_blocks):
    if request.param == "streamed":
        monkeypatch.setattr("nearfit.cli.commands.fitting.STREAM_FROM", 50)
    rng = np.random.default_rng(0)
    x = np.where(np.arange(500) < 400, np.arange(500), np.arange(500) + 0.5)
    frame = pl.DataFrame(
        {
            "code": [*["1"] * 499, "007"],
            "site": ["z", "lone", "b", *rng.choice(["z", "b", "a"], 497)],
            "x": x,
            "v": 2 * x + rng.normal(size=500),
            "u": pl.Series(rng.normal(size=500) - x).scatter([7, 450], None),
            "w": rng.uniform(1, 2, 500),
        }
    )
    frame.write_csv("data.csv")
    return frame


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_each_row_has_its_diagnosis(suffix, frame, nearfit):
    outcome = nearfit(f"fit data.csv -x x -y v -d 1 --weights w --residuals -o out.{suffix}")
    assert outcome.status == 0, outcome.err
    as_text = {"schema_overrides": {"code": pl.String}, "infer_schema_length": None}
    rows = getattr(pl, f"read_{suffix}")(f"out.{suffix}", **as_text if suffix == "csv" else {})
    assert rows.columns == [*frame.columns, *RESULTS, "back_calculated"]
    assert rows[frame.columns].equals(frame)
    given = {"x": frame["x"], "y": frame["v"], "weights": frame["w"]}
    expected = nf.fit(**given, degree=1).diagnose(**given)
    for name in rows.columns[frame.width :]:
        assert_allclose(rows[name], getattr(expected, name), 1e-9, 1e-11)


@pytest.mark.parametrize(("by", "y"), [("site", "v"), ("site", "u,v"), (None, "u,v")])
def test_groups_and_series(by, y, frame, nearfit):
    outcome = nearfit(f"fit data.csv -x x -y {y} -d 1 --residuals", *["--by", by] * bool(by))
    rows = pl.read_csv(outcome.out.encode(), infer_schema_length=None)
    assert rows["x"].equals(frame["x"])
    for own in rows.partition_by(by) if by else [rows]:
        for name in y.split(","):
            found, known = own["residual" + f"_{name}" * ("," in y)], own.drop_nulls(name)
            if own.height == 1:
                assert found.to_list() == [None]
            else:
                line = np.polyval(np.polyfit(known["x"], known[name], 1), own["x"].to_numpy())
                assert_allclose(found, own[name].to_numpy() - line, atol=1e-9)


def test_a_pipe_and_a_robust_fit(nearfit, monkeypatch):
    monkeypatch.setattr("nearfit.cli.commands.fitting.STREAM_FROM", 2)
    text = "day,fitted\n" + "".join(f"2024-01-0{k},{50 if k == 4 else k}\n" for k in range(1, 10))
    command = "fit - -x day -y fitted -d 1 --residuals"
    assert nearfit(command, stdin=text.encode()).column("input_fitted")[3] == 50
    rows = nearfit(command, "--robust", stdin=text.encode()).rows
    assert [row["robustness_weight"] for row in rows[2:5]] == ["1.0", "0.0", "1.0"]
    assert rows[0]["back_calculated"].startswith("2024-01-01")
    assert "leave out --at" in nearfit(command, "--at", "1").error


def test_groups_keep_the_file_s_order(frame, nearfit):
    command = "fit data.csv -x x -y v -d 1 --by site"
    assert nearfit(command).column("site", str) == ["z", "lone", "b", "a"]
    assert [each["group"] for each in nearfit(command, "--json").json] == ["z", "lone", "b", "a"]
    assert nearfit(command, "--at", "1").column("site", str) == ["z", "b", "a"]
    assert nearfit("fit data.csv -x x -y u,v -d 1").column("series", str) == ["v", "u"]


@pytest.mark.parametrize(
    "labels",
    [
        pl.Series([date(2025, 1, 1), date(2024, 1, 1)]),
        pl.Series([2 * 10**18 + 1, 10**18 + 1]).cast(pl.Datetime("ns", "Europe/Oslo")),
        pl.Series([2, 1]).cast(pl.Duration("ms")),
        pl.Series([True, False]),
        pl.Series([2000, 1000]).cast(pl.Time),
        pl.Series(["2.5", "1.1"]).cast(pl.Decimal(5, 2)),
        pl.Series([0.7, 0.1], dtype=pl.Float32),
        pl.Series(["b", "a"], dtype=pl.Categorical),
    ],
)
def test_typed_labels(labels, nearfit):
    pl.DataFrame({"g": labels[[0, 1, 0, 1]], "x": [0, 0, 1, 1], "y": [0, 0, 5, 3]}).write_parquet(
        "a"
    )
    command = "fit a -x x -y y -d 1 --by g"
    assert nearfit(command, "--at", "1").column("fitted") == [5, 3]
    assert nearfit(command, "--residuals").column("fitted") == [0, 0, 5, 3]


def test_labels_with_a_zone_are_written_with_one(nearfit):
    labels = pl.Series([0, 0]).cast(pl.Datetime("ms", "Europe/Oslo"))
    pl.DataFrame({"g": labels, "x": [0, 1], "y": [0, 5]}).write_parquet("a")
    for more in "", "--at 1":
        (label,) = nearfit(f"fit a -x x -y y -d 1 --by g {more}").column(
            "g", datetime.fromisoformat
        )
        assert label == labels[0]
