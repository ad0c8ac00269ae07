"""A first search scans rather than compile a tree, unless it is long. A second need compiles."""

import numba
import numpy as np
import pytest

import nearfit as nf
from nearfit.core.jit.markers import marker
from nearfit.neighbours.dynamic import segment
from nearfit.neighbours.methods.bvh.tree import BVH

POINTS = np.random.default_rng(0).random((50_000, 3))


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """The trees that are built, on what seems to be a new machine."""
    nf.nearest(POINTS, POINTS[:5], method="tree"), nf.nearest(POINTS, POINTS[:5], method="scan")
    made, build = [], BVH.build
    monkeypatch.setattr(BVH, "build", lambda *arguments: made.append(1) or build(*arguments))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    marker.cache_clear()
    yield made
    marker.cache_clear()


def test_a_second_search_builds(builds):
    index = nf.Index(POINTS)
    first = index.nearest(POINTS[:300], 2)
    assert (index.method, builds) == ("tree", [])
    np.testing.assert_array_equal(index.nearest(POINTS[:300], 2), first)
    assert builds == [1]


def test_the_next_process_builds_at_once(builds):
    nf.nearest(POINTS, POINTS[:2000])
    marker.cache_clear()
    assert not builds
    nf.Index(POINTS)
    assert builds == [1]


def test_a_long_search_builds(builds, monkeypatch):
    monkeypatch.setattr(segment, "COMPILING", 1e6)
    nf.nearest(POINTS, POINTS[:2000])
    assert builds == [1]


def test_a_saved_index_holds_its_tree(builds, tmp_path):
    nf.Index(POINTS).save(tmp_path / "points.nearfit")
    assert nf.load(tmp_path / "points.nearfit").nearest(POINTS[7]).indices.tolist() == [7]
    assert builds == [1]
