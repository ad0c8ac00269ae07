"""Metrics on bits against SciPy, by every method, unpacked and packed."""

import pickle

import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from scipy.spatial.distance import cdist

import nearfit as nf
import nearfit.dask as nfd
from nearfit.cli.main import run
from nearfit.metrics import Hamming, Jaccard
from nearfit.neighbours.metrics.lookup import NAMED
from tests.neighbours.oracles import assert_every_kind_of_query, assert_hits, assert_nearest, ranked

METRICS = ["hamming", "jaccard", "dice", "yule", "russellrao", "rogerstanimoto", "sokalsneath"]


def scipy_matrix(points, queries, metric, **options):
    """SciPy gives NaN for two empty rows under some metrics, where nearfit gives 0."""
    return np.nan_to_num(cdist(queries, points, metric, **options))


def families(rng, count, bits):
    """Rows of all sizes from empty to full, each near a few others."""
    cores = rng.random((count // 8, bits)) < rng.random((count // 8, 1)) ** 2
    rows = cores[rng.integers(len(cores), size=count)] ^ (rng.random((count, bits)) < 0.01)
    rows[:2], rows[2:4], rows[-1], rows[-2] = False, True, False, True
    return rows


@pytest.mark.parametrize("metric", METRICS)
def test_values_are_scipys_and_move_as_the_filter_assumes(metric):
    rows = np.arange(128)
    bits = np.unpackbits(rows.astype(np.uint8)[:, None], axis=1)[:, 1:]
    matrix = nf.distances(bits, bits, metric)
    assert_allclose(matrix, scipy_matrix(bits, bits, metric), rtol=1e-15)
    for bit in 1 << np.arange(7):
        growth = matrix[:, rows | bit] - matrix  # as the point gains a bit
        assert (growth[rows & bit != 0] <= 0).all() and (growth[rows & bit == 0] >= 0).all()


# Each compiles a kernel. Of the other metrics, the filter needs only what the last test shows.
@pytest.mark.parametrize("metric", ["hamming", "jaccard", "yule"])
@pytest.mark.parametrize("bits", [5, 450])
def test_the_filter_matches_scipy(metric, bits):
    rng = np.random.default_rng(bits)
    points, queries = np.split(families(rng, 1116, bits), [1100])
    matrix = nf.distances(points, queries, metric)
    assert_allclose(matrix, scipy_matrix(points, queries, metric), rtol=1e-15)
    index = nf.Index(points, metric, method="filter")
    assert_every_kind_of_query(index, queries, matrix, nf.distances(points, points, metric), rng)


def test_threads_share_out_the_tiles_for_one_query():
    points = np.random.default_rng(0).integers(2**64, size=(400_000, 32), dtype=np.uint64)
    counts = np.bitwise_count(points ^ points[7]).sum(axis=1)[None] / 2048
    found = nf.Index(points, Hamming(packed=True)).nearest(points[7:8], 5, threads=3)
    assert_nearest(found, ranked(counts), 5)


def test_a_query_that_is_not_bits_differs_from_both():
    rng = np.random.default_rng(0)
    points, queries = families(rng, 900, 70), rng.choice([0, 1, 2], (9, 70), p=[0.6, 0.3, 0.1])
    found = nf.nearest(points, queries, 4, "hamming", method="filter")
    assert_nearest(found, ranked(cdist(queries, points, "hamming")), 4)


@pytest.mark.parametrize("metric", ["dice", "yule"])
def test_weights_match_scipy(metric):
    rng = np.random.default_rng(0)
    points, w = rng.random((30, 21)) < 0.4, rng.random(21)
    of_pair = getattr(distance, metric)  # the weighted yule of cdist is all 0 in SciPy 1.15
    expected = [[of_pair(u, v, w) for v in points] for u in points]
    assert_allclose(nf.distances(points * 3.5, points, NAMED[metric](w=w)), expected, atol=1e-15)


@pytest.mark.parametrize("kind", [Hamming, Jaccard])
@pytest.mark.parametrize(("word", "width"), [("u1", 3), ("u1", 16), (">u4", 3), ("u8", 1)])
def test_packed_bits_are_those_of_the_unpacked(kind, word, width, tmp_path):
    bits = families(np.random.default_rng(1), 640, 8 * width * np.dtype(word).itemsize)
    packed = np.packbits(bits, axis=1).view(word)
    matrix = scipy_matrix(bits, bits[:6], kind.name)
    for method in "scan", "filter":
        given = packed[:600].copy("F" if method == "filter" else "C")
        index = nf.Index(given, kind(packed=True), method=method)
        given[:] = 0
        index.add(packed[600:])
        index.remove([0, 601])
        index.save(tmp_path / "index")
        alive = ~np.isin(np.arange(640), [0, 601])
        for each in index, nf.load(tmp_path / "index"), pickle.loads(pickle.dumps(index)):
            assert_nearest(each.nearest(packed[:6].tolist(), 3), ranked(matrix, alive), 3)
            assert_hits(each.within(packed[:6], 0.2), ranked(matrix, alive, 0.2))
            assert len(each.nearest(k=1).indices) == 638


def test_packed_bits_in_join_dask_and_the_command(tmp_path):
    hashes = np.random.default_rng(2).integers(2**64, size=50, dtype=np.uint64)
    as_bytes, metric = hashes.view(np.uint8).reshape(50, 8), Hamming(packed=True)
    expected = nf.nearest(np.unpackbits(as_bytes, axis=1), metric="hamming")
    assert_array_equal(nf.nearest(hashes, metric=metric), expected)
    assert_array_equal(da.compute(*nfd.nearest(da.from_array(hashes, 20), metric=metric)), expected)
    frame = pl.DataFrame({"word": hashes, "bytes": as_bytes})
    frame.write_parquet(source := tmp_path / "hashes.parquet")
    for column in frame.columns:
        assert_array_equal(nf.join(frame, on=column, metric=metric)["row"], expected[1][:, 0])
        options = ["--on", column, "--metric", "hamming", "--metric-option", "packed=true"]
        assert run(["nearest", str(source), *options, "-o", str(tmp_path / "out.parquet")]) == 0
        assert_array_equal(pl.read_parquet(tmp_path / "out.parquet")["distance"], expected[0][:, 0])


@pytest.mark.parametrize(
    ("points", "queries", "expected"),
    [
        ("bytes.npy", "--to 3,1", [1 / 16, 7 / 16]),
        ("bytes.npy", "pair.csv", [1 / 16, 7 / 16]),
        ("hashes.csv", "--to 5", [1 / 64, 62 / 64]),
        ("hashes.csv", f"--to {2**64 - 1}", [0, 63 / 64]),
        ("signed.parquet", "--to 5", [1 / 32, 30 / 32]),
    ],
)
def test_the_command_keeps_the_size_of_words(points, queries, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("bytes.npy", np.uint8([[1, 1], [3, 255]]))
    (tmp_path / "pair.csv").write_text("3,1\n")
    (tmp_path / "hashes.csv").write_text("hash\n4\nNA\n-1\n")
    pl.DataFrame({"hash": np.int32([4, -1])}).write_parquet("signed.parquet")
    words = f"nearest {points} {queries} -k 2 --metric hamming --metric-option packed=true"
    assert run([*words.split(), "-o", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet")["distance"].to_list() == expected


@pytest.mark.parametrize(
    ("none", "first", "bits"),
    [([], np.uint8([1, 3]), 8), ([], [1, 3], 64), (np.uint16([]), [1, 3], 16)],
)
def test_an_empty_index_takes_packed_bits(none, first, bits, tmp_path):
    nf.Index(none, Hamming(packed=True)).save(tmp_path / "index")
    for index in nf.Index(none, Hamming(packed=True)), nf.load(tmp_path / "index"):
        assert index.count(1, 0.5) == 0
        index.add(first)
        assert index.nearest(1, 2).distances.tolist() == [0, 1 / bits]


def test_words_of_an_unclear_size_are_refused():
    with pytest.raises(nf.InputError, match="int64, which does not say how many bits"):
        nf.Index([[1, 2]], Hamming(packed=True))
    index = nf.Index(np.uint8([[1, 2]]), Hamming(packed=True))
    for query in [[0, 0], [0, 256]], [[0, 0], [-1, 0]], np.uint64([[1, 2]]), [[0.5, 1]]:
        with pytest.raises(nf.InputError, match="packed as uint8; pack both alike"):
            index.nearest(query)
    with pytest.raises(nf.InputError, match="a column for each bit"):
        Jaccard(w=[1, 2], packed=True)
