import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def run_script(tmp_path, monkeypatch, capsys):
    def run_script(path):
        runpy.run_path(str(ROOT / path), run_name="__main__")
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield run_script
    plt.close("all")


def numbers(line):
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", line)]


def test_nearest_point(run_script):
    opening, *sections = run_script("examples/nearest_point.py").split("Metric:")
    reference = np.array(numbers(opening)[-3:])
    metrics = np.linalg.norm, lambda gap: np.hypot(*gap[:2]) + 5 * abs(gap[2])
    for section, metric in zip(sections, metrics, strict=True):
        *rows, ranked, nearest = map(numbers, section.strip().splitlines()[2:])
        points, distances = np.array(rows)[:, 1:4], np.array(rows)[:, 4]
        assert distances == pytest.approx([metric(point - reference) for point in points], abs=0.07)
        assert ranked == distances.argsort().tolist()
        assert nearest == rows[distances.argmin()][:4]


def test_overfitting(run_script, tmp_path):
    _, coefficients, errors, cures, _ = run_script("examples/overfitting.py").split("\n\n")
    assert [len(numbers(line)) - 1 for line in coefficients.splitlines()[1:]] == [1, 2, 4, 10]
    degree, training, test = np.transpose([numbers(line) for line in errors.splitlines()[1:]])
    assert degree.tolist() == list(range(10))
    assert (np.diff(training) <= 0).all() and training[9] == 0
    assert test[3] < min(test[0], test[1], test[9])
    uncured, *cured = (numbers(line)[-1] for line in cures.splitlines()[2:])
    assert uncured == test[9] and len(cured) == 2 and max(cured) < 1.1 * test[3]
    assert (tmp_path / "overfitting.png").read_bytes().startswith(b"\x89PNG")


def test_the_readmes_picture_can_be_made_again(run_script, tmp_path):
    run_script("docs/images/overview.py")
    assert (
        plt.imread(tmp_path / "overview.png").shape
        == plt.imread(ROOT / "docs/images/overview.png").shape
    )
