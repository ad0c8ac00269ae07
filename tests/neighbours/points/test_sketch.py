"""What a sample says about the dimension and the clusters of points."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours.points import sketch


def dimension(rows):
    return sketch.intrinsic_dimension(sketch.probe_distances(sketch.sketch(rows)), np.inf)


def one_hot(rng, n, columns, levels):
    return np.eye(levels)[rng.integers(levels, size=(n, columns))].reshape(n, -1)


WIDE = {
    "dense": lambda rng, n: rng.normal(size=(n, 128)),
    "2% non-zero": lambda rng, n: rng.normal(size=(n, 128)) * (rng.random((n, 128)) < 0.02),
    "1% non-zero": lambda rng, n: rng.random((n, 128)) * (rng.random((n, 128)) < 0.01),
    "rare bits": lambda rng, n: 1.0 * (rng.random((n, 128)) < 0.02),
    "one-hot": lambda rng, n: one_hot(rng, n, 4, 30),
    "counts": lambda rng, n: 1.0 * rng.poisson(0.05, (n, 64)),
    "a fifth off a line": lambda rng, n: np.where(
        rng.random((n, 1)) < 0.2, rng.normal(size=(n, 128)), rng.normal(size=(n, 1))
    ),
}


@pytest.mark.parametrize("n", [15_000, 50_000])
@pytest.mark.parametrize("kind", WIDE)
def test_points_that_would_defeat_a_tree_get_none(kind, n):
    assert nf.Index(WIDE[kind](np.random.default_rng(0), n)).method == "filter"


@pytest.mark.parametrize("size", [256, 1024])
@pytest.mark.parametrize("rank", [1, 2, 3, 5])
def test_a_subspace_has_its_own_dimension(rank, size):
    rng = np.random.default_rng(rank)
    rows = rng.normal(size=(size, rank)) @ rng.normal(size=(rank, 128))
    rows[size // 2] *= 1e9
    assert dimension(rows) == pytest.approx(rank, abs=0.8)


def test_distant_clusters_are_found_and_assigned():
    rng = np.random.default_rng(0)
    centres, truth = 1e5 * rng.normal(size=(70, 50)), rng.integers(70, size=1500)
    rows = 1e9 + centres[truth] + rng.normal(size=(1500, 50))
    labels = sketch.clusters(sketch.sketch(rows), 128)
    assert len(set(zip(labels, truth, strict=True))) == len(set(labels)) == 70
    found = np.empty(1500, np.uint8)
    sketch.Assigner(1e9 + centres, rows).assign(rows, found)
    assert found.tolist() == truth.tolist()
    assert sketch.clusters(sketch.sketch(rng.normal(size=(1500, 50))), 128) is None
