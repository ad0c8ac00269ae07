"""The distances between strings are those of their definitions, and RapidFuzz's, everywhere."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearfit as nf
import nearfit.dask as nfd
from nearfit.cli.main import run
from tests.neighbours.oracles import assert_every_kind_of_query, assert_nearest, ranked
from tests.neighbours.texts import COUNTS, KINDS, SHARES, families, plain_distance, rapidfuzz_matrix

every_metric = pytest.mark.parametrize("metric", COUNTS + SHARES, ids=repr)


@every_metric
def test_values_are_those_of_the_definition(metric):
    rng = np.random.default_rng(0)
    strings = ["", "a", *families(rng, *KINDS["unicode"], 24), *families(rng, "ab", [64], 3)]
    expected = [[plain_distance(metric, a, b) for b in strings] for a in strings]
    assert_array_equal(nf.distances(strings, strings, metric), expected)


@every_metric
def test_values_are_rapidfuzzs(metric):
    rng = np.random.default_rng(1)
    strings = [each for kind in KINDS.values() for each in families(rng, *kind, 36)]
    strings += families(rng, [chr(0x4E00 + 64 * i) for i in range(300)], [3000], 3)
    expected = rapidfuzz_matrix(metric, strings, strings)
    found = nf.distances(strings, strings, metric, threads=3)
    if isinstance(metric, nf.metrics.JaroWinkler):
        # RapidFuzz rounds each term, so at exactly 0.3 it may reward the prefix or not.
        jaro = rapidfuzz_matrix(nf.metrics.JaroWinkler(0), strings, strings)
        is_clear = np.abs(jaro - 0.3) > 1e-15
        assert_allclose(found[is_clear], expected[is_clear], rtol=0, atol=5e-16)
        assert (found[~is_clear] == 0.3).all()
    else:
        assert_array_equal(found, expected)


@pytest.mark.parametrize("method", ["scan", "filter"])
def test_a_prefix_earns_nothing_at_a_jaro_similarity_of_exactly_seven_tenths(method):
    """(3/5 + 3/6 + 3/3) / 3 is 0.7, but summed in floats it is a little more."""
    index = nf.Index(["abcxyz", "abcxy"], "jaro_winkler", method=method)
    assert index.within("abcde", 0.3).distances.tolist() == [4 / 15 * (1 - 3 * 0.1), 0.3]


@pytest.mark.parametrize("method", ["scan", "tree"])
def test_the_general_methods_serve_strings(method):
    rng = np.random.default_rng(2)
    strings = families(rng, "abcé😀", [0, 3, 8, 70], 220)
    matrix = rapidfuzz_matrix(COUNTS[0], strings, strings[:200])
    index = nf.Index(strings[:200], "levenshtein", method=method)
    assert_every_kind_of_query(index, strings[200:], matrix[200:], matrix[:200], rng)


@pytest.mark.parametrize("metric", [nf.metrics.OSA(), *SHARES], ids=repr)
def test_no_tree_without_the_triangle_inequality(metric):
    with pytest.raises(nf.InputError, match="use 'scan', 'filter' or 'auto'"):
        nf.Index(["ca", "ac", "abc"], metric, method="tree")


@pytest.mark.parametrize("metric", [nf.metrics.OSA(), SHARES[2], SHARES[-1]], ids=repr)
def test_every_interface_gives_the_same_answer(metric, tmp_path):
    strings = families(np.random.default_rng(3), "abcdé😀", range(6, 12), 70)
    points, queries = strings[:60], strings[60:]
    expected = ranked(np.array([[plain_distance(metric, a, b) for b in points] for a in queries]))
    found = nf.nearest(points, queries, 3, metric)
    assert_nearest(found, expected, 3)

    index = nf.Index(points, metric, method="filter")
    index.save(tmp_path / "index")
    for copy in (nf.load(tmp_path / "index"), pickle.loads(pickle.dumps(index))):
        assert_array_equal(copy.nearest(queries, 3), found)

    partitioned = dd.from_pandas(pd.DataFrame({"name": points}), npartitions=3)
    lazy = nfd.nearest(partitioned, queries, 3, metric)
    assert_array_equal(dask.compute(*lazy, scheduler="synchronous"), found)

    left, right = pl.DataFrame({"name": queries}), pl.DataFrame({"name": points})
    assert_array_equal(
        nf.join(left, right, "name", k=3, metric=metric)["row"], found.indices.ravel()
    )

    files = [str(tmp_path / f"{each}.parquet") for each in ("points", "queries", "out")]
    right.write_parquet(files[0])
    left.write_parquet(files[1])
    options = ["--on", "name", "-k", "3", "--metric", metric.name, "-o", files[2]]
    [(option, value)] = metric.options().items()
    options += ["--metric-option", f"{option}={value}".lower()]
    assert run(["nearest", *files[:2], *options]) == 0
    assert_array_equal(pl.read_parquet(files[2])["distance"], found.distances.ravel())


def test_a_file_keeps_every_code_point(tmp_path):
    strings = ["\ud83d\ude00", "😀", "", "a\0", "a"]
    nf.Index(strings, "levenshtein").save(tmp_path / "index")
    assert nf.load(tmp_path / "index").nearest(strings).indices.ravel().tolist() == [0, 1, 2, 3, 4]


def test_nan_and_null_are_words():
    words = ["nan", "null", "none", ""]
    assert nf.nearest(words, "nul", 2, "levenshtein").indices.tolist() == [1, 0]
    assert nf.distances(np.array(words), "", "levenshtein").tolist() == [3, 4, 4, 0]
    with pytest.raises(ValueError, match="missing value in row 1"):
        nf.Index(["a", float("nan")], "levenshtein")
    with pytest.raises(ValueError, match="queries has b'a' in row 0; osa needs strings"):
        nf.nearest(words, [b"a"], metric="osa")


def test_bad_options_are_refused():
    for weight in (-0.1, 1.5, np.nan, "0.1"):
        with pytest.raises(nf.InputError, match="prefix_weight must be a number from 0 to 1"):
            nf.metrics.JaroWinkler(weight)
    with pytest.raises(nf.InputError, match="normalized must be True or False"):
        nf.metrics.Indel("no")
