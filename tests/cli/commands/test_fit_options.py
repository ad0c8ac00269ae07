"""`--ridge`, `--through`, `--errors` and `--lags`."""

import numpy as np
import polars as pl
import pytest

import nearfit as nf

RNG = np.random.default_rng(0)
X, Y = RNG.random((2, 600))


@pytest.mark.parametrize("held", [100, 1000])
@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("--ridge 0.5", {"ridge": 0.5}),
        ("--through -1,0 --through 1,2.5", {"through": [(-1, 0), (1, 2.5)]}),
        ("--errors unequal", {"errors": "unequal"}),
        ("--errors autocorrelated --lags 3", {"errors": "autocorrelated", "lags": 3}),
    ],
)
def test_they_give_the_librarys_fit(nearfit, monkeypatch, small_blocks, held, words, options):
    monkeypatch.setattr("nearfit.cli.commands.fitting.STREAM_FROM", held)
    pl.DataFrame({"x": X, "y": Y}).write_parquet("data.parquet")
    found, fit = (
        nearfit(f"fit data.parquet -x x -y y -d 2 --json {words}").json,
        nf.fit(X, Y, 2, **options),
    )
    np.testing.assert_allclose([found["coef"], found["stderr"]], [fit.coef, fit.stderr], rtol=1e-12)
    assert found["df"] == pytest.approx(fit.df) and options.keys() <= found.keys()


@pytest.mark.parametrize("time", ["", "T06:00:00Z"])
def test_a_point_may_be_a_date(nearfit, save, time):
    path = save("x,y\n" + "".join(f"2024-01-0{day}{time},{day}\n" for day in (2, 3, 4)))
    outcome = nearfit(f"fit {path} -x x -y y -d 1 --through 2024-01-02{time},7")
    assert outcome.column("coef") == [7, -2]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-d 1 --ridge -1", "--ridge must be a finite number of at least 0"),
        ("-d 1 --through 1", "--through needs 2 values"),
        ("-d 1 --through 1,2,1,3", "--through has both (1, 2) and (1, 3)"),
        ("-d 1 --lags 1", "--lags needs --errors"),
        ("--compare --errors unequal", "leave out --errors"),
    ],
)
def test_refusals(nearfit, save, words, message):
    assert message in nearfit(f"fit -x x -y y {words}", save("x,y\n1,1\n2,3\n3,4\n")).error
