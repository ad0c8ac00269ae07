"""A masked search leaves the masked points behind where that is quicker, to the same answers."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours.dynamic.masks import is_subset_quicker
from nearfit.neighbours.planner import Workload
from tests.neighbours.oracles import assert_hits, assert_nearest, plain_distances, ranked

MASKS = {
    "all": lambda rng, points: np.ones(len(points), bool),
    "none": lambda rng, points: np.zeros(len(points), bool),
    "most": lambda rng, points: rng.random(len(points)) < 0.9,
    "few": lambda rng, points: rng.random(len(points)) < 0.003,
    "region": lambda rng, points: points[:, 0] < 0.6,
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("d", [1, 3])
def test_every_way_of_masking_agrees(mask, d):
    rng = np.random.default_rng(0)
    points = rng.random((2000, d))[rng.integers(2000, size=8000 if mask == "region" else 2000)]
    allowed, index = MASKS[mask](rng, points), nf.Index(points, method="tree")
    for queries in rng.random((2, d)), rng.random((200, d)):
        matrix = plain_distances(points, queries)
        expected = ranked(matrix, allowed)
        assert_nearest(index.nearest(queries, 3, mask=allowed), expected, 3)
        assert_nearest(nf.nearest(points, queries, 3, mask=allowed), expected, 3)
        assert_hits(index.within(queries, 0.1, mask=allowed), ranked(matrix, allowed, 0.1))


def test_a_hole_is_told_from_a_scattered_mask():
    rng = np.random.default_rng(0)
    points = rng.random((100_000, 3))
    method = nf.Index(points, method="tree")._current.segments[0].structure.method
    assert is_subset_quicker(method, points[:, 0] < 0.7, Workload(100, 5))
    assert not is_subset_quicker(method, rng.random(len(points)) < 0.7, Workload(100, 5))
