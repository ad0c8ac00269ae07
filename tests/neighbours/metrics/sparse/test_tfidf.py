"""`tfidf` follows its definition and scikit-learn, in every interface."""

import math
import pickle
from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

import nearfit as nf
import nearfit.dask as nfd
from nearfit.cli.main import run
from nearfit.sklearn import KNeighborsClassifier
from tests.neighbours.oracles import assert_every_kind_of_query, assert_nearest, ranked

VECTORIZER = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 3), strip_accents="unicode")
ODD = [*"aBéÉñßİΣς™ﬁ½한東😀¨.-\0\u0301\ud800\U0010ffff", *" \t\n\x1c\x85\xa0\u2003"]


def texts(rng, count, letters="abcdeÉ  ", longest=14):
    sizes = rng.integers(longest, size=count)
    return ["".join(letters[i] for i in rng.integers(len(letters), size=size)) for size in sizes]


def by_definition(first, points, queries):
    grams = VECTORIZER.build_analyzer()
    having = Counter(gram for text in first for gram in set(grams(text)))

    def unit(text):
        counts = Counter(grams(text)).items()
        weights = {g: n * (1 + math.log((1 + len(first)) / (1 + having[g]))) for g, n in counts}
        return {gram: weight / math.hypot(*weights.values()) for gram, weight in weights.items()}

    us, vs = list(map(unit, queries)), list(map(unit, points))
    return np.array([[1 - sum(w * v.get(g, 0) for g, w in u.items()) for v in vs] for u in us])


POINTS, QUERIES = texts(np.random.default_rng(0), 300), texts(np.random.default_rng(1), 30, "abxé ")


@pytest.mark.parametrize(("letters", "longest"), [("abc ", 9), (ODD, 12), ("abcdef ", 3000)])
def test_points_are_at_scikit_learns_distances(letters, longest):
    points = texts(np.random.default_rng(0), 150, letters, longest)
    vectors = VECTORIZER.fit_transform(points)
    expected = 1 - (vectors @ vectors.T).toarray()
    assert_allclose(nf.distances(points, points, "tfidf"), expected, rtol=0, atol=1e-13)


def test_new_grams_count_and_weights_stay_those_of_the_first_points():
    index = nf.Index([], "tfidf")
    index.add(POINTS[:100])
    index.add(POINTS[100:] + QUERIES)
    index.remove(range(60))
    expected = np.sort(by_definition(POINTS[:100], POINTS[60:] + QUERIES, QUERIES))
    for copy in index, pickle.loads(pickle.dumps(index)):
        assert_allclose(copy.nearest(QUERIES, len(index)).distances, expected, rtol=0, atol=1e-14)


def test_text_without_a_gram_is_at_one_from_all():
    assert nf.distances(["", " ", "a"], ["", "a"], "tfidf").tolist() == [[1, 1, 1], [1, 1, 0]]
    assert nf.nearest(["", ""], "a", 2, "tfidf", method="filter").distances.tolist() == [1, 1]


def test_every_kind_of_query_gives_the_scans_answer():
    index = nf.Index(POINTS, "tfidf", method="filter")
    matrices = (nf.distances(POINTS, each, "tfidf") for each in (QUERIES, POINTS))
    assert_every_kind_of_query(index, QUERIES, *matrices, np.random.default_rng(0))


def test_every_interface_gives_the_scans_answer(tmp_path):
    points, queries = ([text.strip() + "a" for text in each] for each in (POINTS, QUERIES))
    found = nf.nearest(np.array(points), pd.Series(queries), 3, "tfidf")
    assert_nearest(found, ranked(nf.distances(points, queries, "tfidf")), 3)

    partitioned = dd.from_pandas(pd.Series(points), npartitions=4)
    lazy = nfd.nearest(partitioned, queries, 3, "tfidf")
    assert_array_equal(dask.compute(*lazy, scheduler="synchronous"), found)

    model = KNeighborsClassifier(3, metric="tfidf").fit(points, np.arange(300) % 2)
    assert_array_equal(model.kneighbors(queries), found)

    right, left = pl.DataFrame({"name": points}), pl.DataFrame({"name": queries})
    assert_array_equal(nf.join(left, right, "name", k=3, metric="tfidf")["row"], found[1].ravel())

    files = [str(tmp_path / name) for name in ("points.csv", "queries.csv", "out.parquet")]
    right.write_csv(files[0])
    left.write_csv(files[1])
    assert run(["nearest", *files[:2], "--on=name", "-k3", "--metric=tfidf", "-o", files[2]]) == 0
    assert_array_equal(pl.read_parquet(files[2])["distance"], found.distances.ravel())


@pytest.mark.parametrize(("value", "shown"), [(None, "a missing value"), (7, "7")])
def test_what_is_not_text_is_refused(value, shown):
    with pytest.raises(nf.InputError, match=f"has {shown} in row 1; tfidf needs strings"):
        nf.Index(["a", value], "tfidf")


def test_a_join_gives_advice_that_suits_text():
    frame = pl.DataFrame({"first": ["a", None], "last": ["b", "c"]})
    with pytest.raises(nf.InputError, match=r"'omit' to leave such rows unpaired$"):
        nf.join(frame, on="first", metric="tfidf")
    with pytest.raises(nf.InputError, match="tfidf takes one; concatenate them"):
        nf.join(frame, on=["first", "last"], metric="tfidf")
    for names in [None, 7, "a"], [None, 7, 8]:
        with pytest.raises(nf.InputError, match=r"left has 7(\.0)? in row 1; tfidf needs strings"):
            nf.join(pd.DataFrame({"name": names}), on="name", metric="tfidf", nan_policy="omit")


def test_text_under_a_metric_of_numbers_points_here():
    frame = pl.DataFrame({"name": [None, "a", "b"]})
    for call in (
        lambda: nf.Index([0, "a"], "cosine"),
        lambda: nf.nearest([0, 1], [2, "a"]),
        lambda: nf.join(frame, on="name", nan_policy="omit"),
    ):
        with pytest.raises(nf.InputError, match=r"'a' in row 1.*'tfidf'") as caught:
            call()
        assert caught.value.rows == (1,)


def test_the_command_points_here_too(tmp_path, capsys):
    (path := tmp_path / "towns.csv").write_text("name,size\nOslo,7\nBern,1\n")
    assert run(["nearest", str(path), "--on=name"]) != 0
    error = " ".join(capsys.readouterr().err.split())
    assert "line 2: 'Oslo'" in error and "--metric tfidf" in error
