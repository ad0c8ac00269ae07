"""Sparse rows are at the distances of the same rows made dense, in every form and interface."""

import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

import nearfit as nf
import nearfit.dask as nfd
import nearfit.sklearn as nfs
from nearfit.cli.main import run
from tests.neighbours.methods.test_inverted import METRICS, SHAPES, drawn

RNG = np.random.default_rng(0)
TABLE = RNG.integers(1, 6, (60, 30)) * (RNG.random((60, 30)) < 0.25)
POINTS = sparse.csr_array(TABLE)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_distances_are_those_of_dense_rows(metric, shape):
    points, queries, _ = drawn(shape, metric, 60, 10)
    expected = nf.distances(points.toarray(), queries.toarray(), metric)
    # Products cancel, so their rounding is relative to their terms.
    scale = {"cosine": 1, "inner_product": (abs(queries) @ abs(points).T).toarray()}
    errors = np.abs(nf.distances(points, queries, metric) - expected)
    assert (errors <= 1e-14 * scale.get(metric, expected)).all()


@pytest.mark.parametrize("metric", METRICS)
def test_distances_are_symmetric_and_copies_are_at_zero(metric):
    points = drawn("long", metric, 60, 10)[0]
    matrix = nf.distances(points, points, metric)
    assert_array_equal(matrix, matrix.T)
    assert metric == "inner_product" or not matrix.diagonal().any()


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200, 1e299])
@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
def test_no_scale_underflows_or_overflows(metric, scale):
    matrix = cdist(TABLE, TABLE, metric.replace("manhattan", "cityblock"))
    expected = np.sort(matrix)[:, 1:4] * (1 if metric == "cosine" else scale)
    found = nf.nearest(POINTS * scale, None, 3, metric, method="filter").distances
    assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix])
def test_every_format_and_type_is_read(form, kind):
    for dtype in bool, np.uint8, np.int64, np.float32, np.longdouble:
        table = TABLE.astype(dtype)
        matrix, expected = kind(table).asformat(form), nf.distances(table, table)
        for points, queries in (matrix, matrix), (matrix, table), (table, matrix):
            assert_array_equal(nf.distances(points, queries), expected)


@pytest.mark.parametrize("metric", METRICS)
def test_an_untidy_matrix_is_read_as_it_adds_up_and_left_alone(metric):
    arrays = [2.0, 0, 1, 3, 4, -4, 1, 5], [3, 1, 0, 3, 2, 2, 1, 0], [0, 4, 7, 8]
    matrix = sparse.csr_array(arrays, shape=(3, 4))
    table, index = matrix.toarray(), nf.Index(matrix, metric, method="filter")
    found = index.nearest(matrix, 3)
    assert (matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()) == arrays
    matrix.data[:], matrix.indices[:] = 9, 0
    for each in found, index.nearest(table, 3):
        assert_array_equal(
            each, nf.nearest(sparse.csr_array(table), table, 3, metric, method="filter")
        )


def test_memory_follows_the_entries(tmp_path):
    wide = sparse.csr_array(
        (POINTS.data, POINTS.indices.astype(np.int64) << 57, POINTS.indptr), (60, 2**62)
    )
    expected = nf.nearest(POINTS, None, 3, "cosine", method="filter")
    tracemalloc.start()
    index = nf.Index(wide.tocoo(), "cosine", method="filter")
    assert_array_equal(index.nearest(k=3), expected)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    index.save(tmp_path / "wide")
    for copy in nf.load(tmp_path / "wide"), pickle.loads(pickle.dumps(index)):
        assert copy.add(wide[:1]) == 60
        assert copy.nearest(wide[:1], 2).indices.tolist() == [[0, 60]]


def test_one_dimension_is_one_query_or_many_numbers():
    expected = nf.nearest(TABLE, TABLE[7], 2, method="scan")
    for points in POINTS, TABLE:
        for query in sparse.coo_array(TABLE[7]), TABLE[7].tolist(), TABLE[7].astype(">i4"):
            assert_array_equal(nf.nearest(points, query, 2, method="scan"), expected)
        assert nf.nearest(points, POINTS[:0], method="scan").indices.shape == (0, 1)
    assert nf.distances(sparse.coo_array([0, 3.0]), 1).tolist() == [1, 2]


def test_minkowski_is_taken_at_the_powers_that_have_names():
    assert_array_equal(*(nf.distances(x, TABLE[0], "minkowski", p=1) for x in (POINTS, TABLE)))


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.coo_matrix, sparse.csc_array])
def test_a_function_gets_sparse_rows(kind):
    points = kind(TABLE[:5])

    def manhattan(u, v):
        assert type(u) is type(v) is type(points.tocsr())
        return abs(u - v).sum()

    index = nf.Index(kind(TABLE[:3]), manhattan)
    index.add(POINTS[3:5])
    for queries in None, POINTS[7:9], POINTS[7:8], TABLE[7:9], TABLE[7], sparse.coo_array(TABLE[7]):
        assert_array_equal(index.nearest(queries, 2), nf.nearest(points, queries, 2, "manhattan"))


def changed(value, dtype=float):
    table = TABLE.astype(dtype)
    table[4], table[4, 9] = 0, value
    return sparse.csc_array(table)


@pytest.mark.parametrize(
    ("points", "options", "message", "place"),
    [
        (changed(np.nan), {}, "missing value .* drop or fill", ((4,), 9)),
        (changed(np.inf), {"metric": "jaccard"}, "has inf", ((4,), 9)),
        (changed(1e200), {"metric": "inner_product"}, "larger unit", ((4,), 9)),
        (changed(2**60 + 1, int), {}, "float64 cannot hold", ((4,), 9)),
        (changed(0), {"metric": "cosine"}, "is zero", ((4,), None)),
        (changed(1j, complex), {}, "real numbers", ((), None)),
        (POINTS * 1e-200, {"metric": "sqeuclidean"}, "underflow", ((), None)),
        (POINTS, {"metric": "chebyshev"}, "use cosine, .* .toarray", ((), None)),
        (POINTS, {"metric": "minkowski", "p": 3}, "minkowski does not", ((), None)),
        (POINTS, {"metric": "tfidf"}, "use cosine", ((), None)),
        (POINTS, {"box": 9}, "euclidean with box", ((), None)),
        ([POINTS[:1], POINTS[1:2]], {}, "vstack", ((), None)),
        (POINTS[:, :0], {}, "shape", ((), None)),
    ],
)
def test_bad_points_are_refused(points, options, message, place):
    with pytest.raises(nf.InputError, match=message) as caught:
        nf.Index(points, **options)
    assert (caught.value.argument, caught.value.rows, caught.value.column) == ("points", *place)


def test_queries_of_another_width_are_refused():
    for points in POINTS, TABLE:
        with pytest.raises(nf.InputError, match="the points have 30 columns"):
            nf.nearest(points, POINTS[:, :9])


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_dask_searches_sparse_blocks(metric):
    whole = sparse.csr_matrix(TABLE)
    by_rows, by_both = (da.from_array(whole, size, asarray=False) for size in [(25, 30), (25, 20)])
    one = sparse.coo_array(TABLE[3])
    for points, queries, plain in [
        (by_rows, None, None),
        (by_both, by_rows, whole),
        (by_rows, TABLE, whole),
        (whole.tocoo(), whole.tocoo(), whole),
        (by_rows, one, one),
    ]:
        found = dask.compute(*nfd.nearest(points, queries, 3, metric), scheduler="synchronous")
        assert_array_equal(found, nf.nearest(whole, plain, 3, metric))


@pytest.mark.parametrize("metric", ["cosine", "minkowski", "manhattan"])
def test_the_estimators_agree_with_scikit_learn(metric):
    X = sparse.random_array((80, 12), density=0.5, format="lil", rng=0)
    X[5] = 0
    X, y = sparse.csc_matrix(X), np.arange(80) % 3
    for name in "KNeighborsClassifier", "KNeighborsRegressor":
        ours, theirs = (getattr(lib, name)(3, metric=metric).fit(X, y) for lib in (nfs, neighbors))
        for queries in None, X, X.toarray():
            assert_allclose(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0], atol=1e-7)
        assert_allclose(ours.predict(X[10:]), theirs.predict(X[10:]))
    ours, theirs = (
        lib.NearestNeighbors(radius=0.9, metric=metric).fit(X) for lib in (nfs, neighbors)
    )
    assert (ours.radius_neighbors_graph(X) != theirs.radius_neighbors_graph(X)).nnz == 0
    assert nfs.NearestNeighbors(metric=metric).fit(theirs).n_samples_fit_ == 80


def test_the_estimators_take_no_weights_for_sparse_columns():
    """Neither do scikit-learn's, nor an `Index`."""
    model = nfs.NearestNeighbors(metric_params={"w": np.arange(30.0)})
    with pytest.raises(nf.InputError, match="minkowski with w does not take"):
        model.fit(sparse.csr_matrix(TABLE))


def test_the_command_reads_saved_matrices(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sparse.save_npz("points", POINTS.tocsc())
    sparse.save_npz("queries", POINTS[:7].tocoo())
    sparse.save_npz("gap", changed(np.nan))
    np.save("dense", TABLE)
    np.savez("damaged", **dict(np.load("points.npz")) | {"indices": POINTS.indices + 999})
    index = nf.Index(POINTS, "cosine")
    for words, expected in [
        ("queries.npz -k 3", index.nearest(POINTS[:7], 3)),
        ("--within 0.4", index.within(None, 0.4)),
        ("-k 99 --within 0.4", index.within(None, 0.4)),
    ]:
        assert run(f"nearest points.npz {words} --metric cosine -o out.parquet".split()) == 0
        assert_array_equal(pl.read_parquet("out.parquet")["row"], expected.indices.ravel())
    for words, message in [
        ("points.npz --on 1", "--on does not go with"),
        ("points.npz dense.npy", "must be a sparse matrix too"),
        ("points.npz gap.npz", "in row 4, column 9"),
        ("points.npz --metric chebyshev", "use cosine"),
        ("damaged.npz", "damaged"),
    ]:
        assert run(["nearest", *words.split()]) != 0
        assert message in " ".join(capsys.readouterr().err.split())
