"""`Index.points` gives back what was given."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, issparse

import nearfit as nf
from tests.neighbours.oracles import EMPTY

RNG = np.random.default_rng(0)
COUNT, FIRST = 640, 600  # so that the added points make a segment of their own
WHOLE = RNG.integers(1, 100, (COUNT, 20))
FLOATS = RNG.normal(size=(COUNT, 3))
TIMES = 2**60 + RNG.integers(2**40, size=COUNT)
WORDS = [f"wörd {i % 50}\0"[: i % 9] for i in range(COUNT)]
ROWS = [
    (i / 4 if i % 7 else None, f"town {i % 5}", datetime.date(2020, 1, i % 28 + 1), 2**60 + i)
    for i in range(COUNT)
]

CASES = {
    "float64": (FLOATS, "euclidean", "tree"),
    "copies": (FLOATS[WHOLE[:, 0] % 5], "euclidean", "tree"),
    "float32": (np.float32(FLOATS), "cosine", "scan"),
    "float16": (np.float16(WHOLE / 7), "euclidean", "scan"),
    "few float16": (np.float16(FLOATS), "euclidean", "scan"),
    "int8": (np.int8(-28 - WHOLE), "euclidean", "scan"),
    "int64": (WHOLE, "euclidean", "scan"),
    "numbers": (FLOATS[:, 0], "euclidean", "tree"),
    "times": (TIMES, "euclidean", "tree"),
    "negative times": (np.column_stack([-TIMES, WHOLE[:, 0]]), "nan_euclidean", "scan"),
    "the largest integers": (np.uint64(2**64 - 1) - np.uint64(WHOLE - 1), "euclidean", "scan"),
    "gaps": (np.float32(np.where(FLOATS > 1, np.nan, FLOATS)), "nan_euclidean", "scan"),
    "bits": (WHOLE > 50, "jaccard", "scan"),
    "bits as bytes": (np.uint8(WHOLE > 50), "hamming", "scan"),
    "packed bytes": (np.uint8(WHOLE), nf.metrics.Jaccard(packed=True), "filter"),
    "hashes": (np.uint64(TIMES), nf.metrics.Hamming(packed=True), "scan"),
    "strings": (WORDS, "levenshtein", "scan"),
    "texts": (WORDS, "tfidf", "scan"),
    "sparse": (csr_array(np.int32(WHOLE * (WHOLE > 80))), "euclidean", "scan"),
    "series": (np.float32(WHOLE), "dtw", "scan"),
    "channels": (WHOLE.reshape(COUNT, 10, 2), "dtw", "scan"),
    "ragged": ([row[: row[0] % 9 + 1] / 2 for row in WHOLE], "dtw", "scan"),
    "mixed": (np.array(ROWS, object), "gower", "scan"),
    "numbers under gower": (np.where(FLOATS > 1, np.nan, FLOATS), "gower", "scan"),
}


def assert_same(found, expected):
    assert type(found) is type(expected)
    if issparse(expected):
        assert_same(found.toarray(), expected.toarray())
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def pick(points, ids):
    return [points[i] for i in ids] if isinstance(points, list) else points[ids]


@pytest.mark.parametrize("name", CASES)
def test_points_come_back_through_changes_and_files(name, tmp_path):
    points, metric, method = CASES[name]
    index = nf.Index(points[:FIRST], metric, method=method)
    assert_same(index.points(), points[:FIRST])
    index.add(points[FIRST:])
    index.remove([0, 5, FIRST + 1])
    index.save(tmp_path / "index")
    for each in index, nf.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
        for ids in [COUNT - 1, 3, 3, FIRST, 1], [FIRST + 2], each.ids:
            assert_same(each.points(ids), pick(points, ids))
        assert_same(each.points(), pick(points, each.ids))
        assert_same(each.points(7), points[[7]] if issparse(points) else points[7])
        assert np.shape(each.points([]))[0] == 0
    index.remove(index.ids[:500])
    assert_same(index.points(), pick(points, index.ids))


@pytest.mark.parametrize("name", ["float64", "float16", "sparse", "series", "numbers under gower"])
def test_the_caller_may_change_them(name):
    points, metric, _ = CASES[name]
    index = nf.Index(points, metric, method="scan")
    found = index.points()
    (found.data if issparse(found) else found)[...] = 0
    assert_same(index.points(), points)


def test_objects_come_back_as_copies():
    tags = [{"red"}, {"red", "long"}, set()]
    index = nf.Index(tags, lambda a, b: len(a ^ b))
    index.points(0).add("changed")
    assert index.points() == tags
    assert index.points([[2, 0]]) == [[set(), {"red"}]]


def test_ids_keep_their_shape():
    index, ids = nf.Index(FLOATS), np.array([[4, 2], [2, 9]], np.uint8)
    assert_same(index.points(ids), FLOATS[ids])
    assert_same(index.points({4}), FLOATS[[4]])
    with pytest.raises(nf.InputError, match="ravel"):
        nf.Index(CASES["sparse"][0]).points(ids)


def test_added_points_are_never_rounded_to_the_first_type():
    index = nf.Index([1, 2])
    index.add([2.5, 3])
    assert_same(index.points(), np.array([1, 2, 2.5, 3]))
    index = nf.Index(np.array([2**63 - 1, 2**63 - 2]))
    index.add(np.uint64([2**63 + 1]))
    assert index.points().tolist() == [2**63 - 1, 2**63 - 2, 2**63 + 1]
    index = nf.Index([])
    index.add(TIMES)
    assert_same(index.points(), TIMES)


def test_large_integers_beside_floats_keep_their_last_digit():
    frame = pd.DataFrame({"t": TIMES, "x": FLOATS[:, 0]})
    assert nf.Index(frame).points().tolist() == frame.astype(object).to_numpy().tolist()


def test_what_is_not_held_comes_back_as_it_is_measured():
    assert nf.Index([[1, 13], [-1, 3]], box=[np.inf, 10]).points().tolist() == [[1, 3], [-1, 3]]
    assert nf.Index([1, 4], box=2.5).points().tolist() == [1, 1.5]
    timed = nf.Index([[2**60 + 1, 12], [2**60 + 2, 3]], box=[np.inf, 10])
    assert timed.points().tolist() == [[2**60 + 1, 2], [2**60 + 2, 3]]
    assert nf.Index([[0, 7]], "jaccard").points(0).tolist() == [0, 1]
    assert nf.Index([[2.0**300, 2.0**299]], "cosine").points(0).tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    ("ids", "words"),
    [
        ([0, 1], "id 1 was already removed"),
        (3, "id 3 is not in the index"),
        (-1, "id -1 is not in the index"),
        ([0, EMPTY], "empty slot"),
        ([True, False], "must be integers"),
        (0.0, "must be integers"),
    ],
)
def test_other_ids_are_refused(ids, words):
    index = nf.Index([5, 6, 7])
    index.remove(1)
    with pytest.raises(nf.InputError, match=words) as error:
        index.points(ids)
    assert error.value.argument == "ids"


def test_a_few_points_take_no_pass_over_the_index():
    index = nf.Index(RNG.random((100_000, 3)), method="tree")
    index.add(FLOATS)
    index.remove(0)
    index.points([5, 100_001])
    tracemalloc.start()
    index.points([100_002, 7])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000
