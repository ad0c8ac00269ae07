"""Matrices of strings and sparse rows have the bits of the distances measured pair by pair."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import nearfit as nf
from nearfit.neighbours.matrices import choice
from tests.neighbours.texts import COUNTS, KINDS, SHARES, families

ALPHABETS = KINDS | {
    "around a word": ("abc", [0, 1, 30, 31, 32, 33]),
    "31 letters": ([chr(64 * i) for i in range(31)], range(20)),
    "32 letters": ([chr(64 * i) for i in range(32)], range(20)),
    "1,023 letters": ([chr(32 * i) for i in range(1023)], [3, 9, 200]),
}


def pair_by_pair(points, queries, metric):
    return np.vstack([nf.distances(points, queries[i : i + 1], metric) for i in range(20)])


@pytest.fixture
def at_once(monkeypatch):
    """`nf.distances` of a small job, which fails if that is measured pair by pair."""

    def distances(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(choice, "_LEAST_NANOSECONDS", 0)
            patch.setattr(choice, "all_distances", None)
            return nf.distances(*arguments, threads=2)

    return distances


@pytest.mark.parametrize("metric", COUNTS + SHARES, ids=repr)
@pytest.mark.parametrize("kind", ALPHABETS)
def test_strings(metric, kind, at_once):
    letters, lengths = ALPHABETS[kind]
    strings = families(np.random.default_rng(0), letters, lengths, 400)
    points, queries = (
        [*strings[:383], "".join(letters)],
        [*strings[383:], "", "☃", strings[0] + "☃"],
    )
    assert_array_equal(at_once(points, queries, metric), pair_by_pair(points, queries, metric))


def test_an_alphabet_beyond_the_planes():
    points = [chr(0x4E00 + i) * 30 for i in range(1100)]
    assert_array_equal(nf.distances(points, points, "levenshtein"), 30 - 30 * np.eye(1100))


@pytest.mark.parametrize("metric", ["cosine", "inner_product", "jaccard"])
@pytest.mark.parametrize("density", [0.02, 0.5])
def test_sparse_rows(metric, density, at_once):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(120, 90)) * (rng.random((120, 90)) < density)
    rows[np.arange(120), rng.integers(90, size=120)] = 1
    rows[::7] *= 1e100
    rows[3::7] *= 1e-100
    rows[5::30] *= metric == "cosine"  # the others take empty rows
    points, queries = csr_array(rows[:100]), csr_array(rows[100:])
    assert_array_equal(at_once(points, queries, metric), pair_by_pair(points, queries, metric))


def test_texts_under_tfidf(at_once):
    texts = ["", *families(np.random.default_rng(2), *KINDS["words"], 118), ""]
    points, queries = texts[:100], texts[100:]
    assert_array_equal(at_once(points, queries, "tfidf"), pair_by_pair(points, queries, "tfidf"))
