"""The sorted line gives the plain scan's answers, however its values repeat or tie."""

import numpy as np
import pytest

import nearfit as nf
from tests.neighbours.oracles import (
    assert_every_kind_of_query,
    assert_nearest,
    plain_distances,
    ranked,
)

LINES = {
    "sorted": lambda rng, n: np.sort(rng.normal(size=n)),
    "falling": lambda rng, n: -np.sort(rng.normal(size=n)),
    "even": lambda rng, n: np.arange(n) / 2,
    "sorted with repeats": lambda rng, n: np.sort(rng.integers(n, size=n)),
    "few values": lambda rng, n: rng.integers(9, size=n),
    "one value": lambda rng, n: np.full(n, 3.0),
    "signed zeros": lambda rng, n: rng.choice([-0.0, 0.0, 1.0], n),
    "gaps that underflow": lambda rng, n: np.append(rng.normal(size=n - 1) * 1e-170, 1),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
}


@pytest.mark.parametrize("line", LINES)
def test_every_kind_of_query(line):
    rng = np.random.default_rng(0)
    metric = "manhattan" if line == "gaps that underflow" else "euclidean"
    for n in (1, 2, 70, 600):
        points = LINES[line](rng, n)[:, None]
        between = (points[rng.integers(n, size=100)] + points[rng.integers(n, size=100)]) / 2
        # From far away, different points round to one distance.
        queries = np.vstack([between, np.sort(between, axis=0), [[1e18], [-1e18], [1e3]]])
        matrices = (plain_distances(points, rows, metric) for rows in (queries, points))
        assert_every_kind_of_query(nf.Index(points, metric, method="tree"), queries, *matrices, rng)


@pytest.mark.parametrize("line", ["sorted", "falling", "few values", "sorted with repeats"])
def test_long_runs_of_a_group_are_skipped_rightly(line):
    rng = np.random.default_rng(1)
    points = LINES[line](rng, 900)[:, None]
    groups = np.searchsorted(np.quantile(points, [0.3, 0.7]), points[:, 0])
    groups[rng.integers(900, size=3)] = 3
    expected = ranked(plain_distances(points, points), groups != groups[:, None])
    assert_nearest(nf.nearest(points, k=5, groups=groups, method="tree"), expected, 5)


def test_sorted_points_are_copied(tmp_path):
    points = np.arange(100.0)
    index = nf.Index(points, method="tree")
    points[:] = 0
    index.save(tmp_path / "line.nearfit")
    assert nf.load(tmp_path / "line.nearfit").nearest(41.2, 2).indices.tolist() == [41, 42]
