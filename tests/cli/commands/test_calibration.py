from pathlib import Path

import numpy as np
import pytest

import nearfit as nf

X = np.arange(300) % 6
Y = np.random.default_rng(0).normal(2 * X + X**2 / 20, 0.3)
TEXT = "x,y,w,g\n" + "".join(f"{x},{y},{x + 1},{x % 2}\n" for x, y in zip(X, Y, strict=True))
FIT = "fit data.csv -x x -y y -d 1"


def test_readings_become_x_with_intervals(nearfit, save):
    save(TEXT)
    f, outcome = nf.fit(X, Y, 1), nearfit(FIT, "--inverse", "3,40", "--replicates", 2)
    assert outcome.column("x") == f.inverse([3, 40], "extend").tolist()
    assert outcome.column("upper") == f.inverse_interval([3, 40], replicates=2).upper.tolist()
    assert "outside the calibrated range" in outcome.err
    assert "--at-weight" in nearfit(FIT, "--weights", "w", "--inverse", 3).error
    groups = nearfit(FIT, "--weights", "w", "--inverse", 3, "--at-weight", 2, "--by", "g").rows
    assert [list(row) for row in groups] == [["g", "y", "x", "lower", "upper"]] * 2
    assert "--inverse" in nearfit(FIT, "--replicates", 2).error


def test_times_with_a_zone_keep_it(nearfit, save):
    save("x,y\n2024-01-01T00:00Z,-1\n2024-01-03T00:00Z,1\n")
    for words in "--roots", "--solve 0,9", "--inverse 0":
        row = nearfit(f"{FIT} {words}").rows[0]
        assert np.datetime64(row.get("root", row.get("x"))[:19]) == np.datetime64("2024-01-02")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_summary_has_the_diagnosis(nearfit, save, small_blocks, monkeypatch, is_streamed):
    save(TEXT)
    if is_streamed:
        monkeypatch.setattr("nearfit.cli.commands.fitting.STREAM_FROM", 50)
    d = nf.fit(X, Y, 1, weights=X + 1).diagnose(X, Y, weights=X + 1)
    command = f"{FIT} --weights w --summary"
    document = nearfit(command, "--json").json
    assert document["lack_of_fit"] == pytest.approx(d.lack_of_fit._asdict(), rel=1e-9, abs=0)
    assert document["durbin_watson"] == pytest.approx(d.durbin_watson)
    line = str(d).splitlines()[-1]
    assert line.startswith("Lack of fit F") and line in nearfit(command).err
    hint = nearfit(f"{FIT} --weights w -o fit.txt").err
    assert ("add --summary" in hint) == is_streamed != (line in Path("fit.txt").read_text("utf-8"))
    piped = nearfit("fit - -x x -y y -d 1 --summary --json", stdin=TEXT.encode())
    assert ("no diagnosis of a pipe" in piped.err) == is_streamed != ("lack_of_fit" in piped.json)
    assert ("durbin_watson" in nearfit(command, "--json", "--by", "g").json[1]) != is_streamed
