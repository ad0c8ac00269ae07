"""Repeated small searches take a path of their own, which must change no answer."""

import numpy as np
import pytest

import nearfit as nf
from nearfit.neighbours import small_searches
from tests.neighbours.oracles import assert_nearest, plain_distances, ranked


@pytest.mark.parametrize("method", ["tree", "scan", "filter"])
@pytest.mark.parametrize("d", [1, 3, 9])
def test_batches_of_changing_sizes(method, d, monkeypatch):
    monkeypatch.setattr(small_searches, "_MOST_SHAPES", 3)
    rng = np.random.default_rng(d)
    points = rng.integers(30, size=(400, d)) / 3
    index, answers = nf.Index(points, method=method), []
    for m in (5, 5, 1, 70, 5, 300, 300, 1100, 0, 70, 1, 1, 2):
        queries, limit = rng.random((m, d)).astype(rng.choice(["f4", "f8"])) * 10, 2.0 + m % 3 * 9
        for k in (1, 40):
            expected = ranked(plain_distances(points, queries), limit=limit)
            answers.append((index.nearest(queries, k, max_distance=limit), expected, k))
    for answer in answers:  # later searches have not written over earlier answers
        assert_nearest(*answer)


def test_a_bad_row_of_a_repeated_batch_is_named():
    index, queries = nf.Index(np.eye(3), method="tree"), np.ones((4, 3))
    index.nearest(queries), index.nearest(queries)
    queries[2, 1] = np.inf
    with pytest.raises(nf.InputError) as caught:
        index.nearest(queries)
    assert caught.value.rows == (2,)


def test_repeated_single_queries_are_checked_like_the_first():
    points = np.random.default_rng(0).random((50, 3))
    index, line = nf.Index(points, method="tree"), nf.Index(points[:, 0], method="scan")
    answers = [index.nearest(row, 2) for row in [*points[:3], points[3].tolist(), points[4:5]]]
    assert [each.indices.flat[0] for each in answers] == [0, 1, 2, 3, 4]
    assert [each.indices.shape for each in answers[-2:]] == [(2,), (1, 2)]
    assert [line.nearest(query).indices.shape for query in (0.5, 0.5, [0.5])] == [
        (1,),
        (1,),
        (1, 1),
    ]
    for query, message in [
        ([0, np.nan, 0], "NaN"),
        (np.ma.masked_equal([1, 2, 3], 2), "NaN"),
        (0.5, "shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            index.nearest(query, 2)
    index.remove(0)
    assert index.nearest(points[0], 2).indices[0] != 0
    assert index.add(points[0]) == index.nearest(points[0], 2).indices[0] == 50


@pytest.mark.parametrize("method", ["tree", "scan"])
def test_repeated_single_queries_of_every_kind(method):
    points = np.random.default_rng(0).random((9000, 3))
    index, queries = nf.Index(points, method=method), points[:6] + 0.01
    for radius in (0.06, 0, 2):
        hits, limited = (
            index.within(queries, radius),
            index.nearest(queries, 4, max_distance=radius),
        )
        for row, query in enumerate(queries):
            np.testing.assert_array_equal(index.within(query, radius), hits[row])
            assert index.count(query, radius) == hits.counts[row]
            assert (
                index.nearest(query, 4, max_distance=radius).indices == limited.indices[row]
            ).all()
    with pytest.raises(ValueError, match="radius is -1"):
        index.count(queries[0], -1)


@pytest.mark.parametrize("option", [{"threads": 0}, {"threads": "2"}, {"max_distance": 10**400}])
def test_bad_options_are_refused_after_a_good_search(option):
    index = nf.Index(np.eye(3), method="scan")
    index.nearest([0, 0, 1])
    with pytest.raises(nf.InputError, match=next(iter(option))):
        index.nearest([0, 0, 1], **option)
