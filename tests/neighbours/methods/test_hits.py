"""Hits and pairs are whole and in order, however far the guess of their number is off."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours.methods import hits
from tests.neighbours.oracles import assert_hits, plain_distances, ranked


@pytest.mark.parametrize("slab", [hits._SLAB, 5000])
@pytest.mark.parametrize("method", ["tree", "scan"])
def test_a_few_points_with_far_more_hits_than_the_rest(method, slab, monkeypatch):
    monkeypatch.setattr(hits, "_SLAB", slab)
    monkeypatch.setattr(hits, "_ROOM_A_CHUNK", 1 << 13)
    rng = np.random.default_rng(0)
    points = rng.random((2400, 2))
    points[::24] = 0.5 + points[::24] / 1000
    points[5::7] = 0.2 + points[5::7] / 100
    matrix, index = plain_distances(points, points), nf.Index(points, method=method, threads=3)
    for radius in (0, 0.004, 0.03):
        expected = np.argwhere(np.triu(matrix <= radius, 1))
        np.testing.assert_array_equal(index.pairs(radius), expected)
        assert_hits(index.within(points, radius), ranked(matrix, limit=radius))


def test_pairs_across_segments_and_masks():
    points, ids = np.random.default_rng(0).random((1500, 2)), np.arange(1500)
    index = nf.Index(points[:1000], method="tree")
    index.add(points[1000:1400]), index.add(points[1400:]), index.remove(ids[::9])
    is_near = np.triu(plain_distances(points, points) <= 0.1, 1)
    for mask in (None, ids % 5 > 0, ids % 50 == 1, ids < 0):
        kept = (ids % 9 > 0) & (True if mask is None else mask)
        expected = np.argwhere(is_near & kept & kept[:, None])
        np.testing.assert_array_equal(index.pairs(0.1, mask=mask), expected)


def test_a_long_scan_with_many_hits_is_not_repeated(monkeypatch):
    points, searched = np.random.default_rng(0).random((3000, 2)), []
    search = hits.Batch.search

    def watched(self, query_indices, *arguments, **options):
        searched.extend(query_indices)
        search(self, query_indices, *arguments, **options)

    monkeypatch.setattr(hits.Batch, "search", watched)
    found = nf.Index(points, method="scan").within(points[:600], 0.3)
    assert_hits(found, ranked(plain_distances(points, points[:600]), limit=0.3))
    assert len(searched) < 650
