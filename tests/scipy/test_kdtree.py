"""SciPy's own tests run too: see tests/upstream."""

import inspect
import pickle
from functools import partial
from operator import methodcaller

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse, spatial

import nearfit as nf
from nearfit.scipy import KDTree, cKDTree

RANDOM = np.random.default_rng(0)
POINTS, OTHERS = RANDOM.random((60, 2)), RANDOM.random((24, 2))
METHODS = [name for name in dir(spatial.KDTree) if name.startswith(("query", "count", "sparse"))]


@pytest.mark.parametrize("name", ["__init__", *METHODS])
def test_signatures_are_scipys(name):
    mine, peer = (
        [(p.name, p.default) for p in inspect.signature(getattr(kind, name)).parameters.values()]
        for kind in (KDTree, spatial.KDTree)
    )
    assert mine == peer


@pytest.mark.parametrize("count", [0, 1, 60])
@pytest.mark.parametrize("dim", [1, 2])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (24,), (2, 3, 4)])
def test_queries_have_scipys_shapes_and_types(count, dim, shape):
    mine, peer = (kind(POINTS[:count, :dim]) for kind in (KDTree, spatial.KDTree))
    x = OTHERS[: int(np.prod(shape)), :dim].reshape(*shape, dim)
    for k in 1, 3, 70, [1], [70, 2]:
        for bound in np.inf, 0.1, 0:
            results = (tree.query(x, k, distance_upper_bound=bound) for tree in (mine, peer))
            for found, expected in zip(*results, strict=True):
                assert type(found) is type(expected)
                assert_allclose(found, expected, rtol=1e-15, strict=True)
    for r in 0.2, np.full(shape[-1:], 0.1):
        for options in {"return_sorted": True}, {"return_length": True}:
            found, expected = (tree.query_ball_point(x, r, **options) for tree in (mine, peer))
            assert type(found) is type(expected)
            assert_array_equal(found, expected, strict=True)


def test_only_the_upper_bound_is_strict():
    tree = KDTree([[0, 0], [3, 4]])
    assert_equal(tree.query([0, 0], 2, distance_upper_bound=5), ([0, np.inf], [0, 2]))
    assert tree.query_ball_point([0, 0], 5) == [0, 1]
    assert tree.query_pairs(5) == {(0, 1)}
    assert tree.count_neighbors(tree, [4.9, 5]).tolist() == [2, 4]


@pytest.mark.parametrize("boxes", [(None, None), (None, 2), ([1, 0], None), (1, 1)])
@pytest.mark.parametrize("kind", [KDTree, spatial.cKDTree])
def test_two_trees_meet_in_the_box_of_the_first(boxes, kind):
    mine = (
        pickle.loads(pickle.dumps(KDTree(POINTS, boxsize=boxes[0]))),
        kind(OTHERS, boxsize=boxes[1]),
    )
    peer = spatial.KDTree(POINTS, boxsize=boxes[0]), spatial.KDTree(OTHERS, boxsize=boxes[1])
    assert KDTree.query_ball_tree(*mine, 0.3) == spatial.KDTree.query_ball_tree(*peer, 0.3)
    assert KDTree.count_neighbors(*mine, 0.3) == spatial.KDTree.count_neighbors(*peer, 0.3)
    for form in "dok_matrix", "coo_matrix":
        found = KDTree.sparse_distance_matrix(*mine, 0.3, output_type=form)
        expected = spatial.KDTree.sparse_distance_matrix(*peer, 0.3, output_type=form)
        assert type(found) is type(expected)
        assert_allclose(found.toarray(), expected.toarray(), rtol=1e-14)


@pytest.mark.parametrize("form", ["dok_matrix", "dok_array", "coo_matrix", "coo_array"])
def test_a_distance_of_zero_is_stored(form):
    tree = KDTree(POINTS)
    matrix = tree.sparse_distance_matrix(tree, 0, output_type=form)
    assert (type(matrix), matrix.nnz) == (getattr(sparse, form), 60)


@pytest.mark.parametrize("seed", range(40))
def test_counts_are_those_of_the_reported_distances(seed):
    random = np.random.default_rng(seed)
    p, box = [(2, None), (2, 1), (1, None), (3, None)][seed % 4]
    dim, scale = random.choice([2, 3, 5, 17], p=[0.4, 0.3, 0.2, 0.1]), 1e-200 if seed < 4 else 1
    box = box and box * scale
    # On a grid, many distances lie within a rounding of each other, and of an edge.
    a, b = (random.integers(10, size=(random.integers(1, 700), dim)) * 0.1 * scale for _ in "ab")
    first = KDTree(a, boxsize=box)
    second = first if seed % 3 == 0 else KDTree(b, boxsize=box)
    distances = nf.distances(second.data, a, "minkowski", p=p, box=box)
    radii = np.sort([-1, *random.choice(distances.ravel(), random.choice([1, 5, 300])), np.inf])
    radii = radii[radii <= random.choice([np.inf, distances.max(), np.quantile(distances, 0.05)])]
    own, others = random.normal(size=first.n), random.normal(size=second.n)
    bins = np.searchsorted(radii, distances.ravel())
    for weights in (
        (None, None),
        (own, None),
        (None, others),
        (own, own if first is second else others),
    ):
        factors = (
            np.ones(n) if w is None else w for w, n in zip(weights, distances.shape, strict=True)
        )
        expected = np.bincount(bins, np.outer(*factors).ravel(), len(radii) + 1)[:-1]
        found = first.count_neighbors(second, radii, p, weights, cumulative=False)
        assert found.dtype.kind == ("i" if weights[0] is weights[1] is None else "f")
        assert_allclose(found, expected, rtol=0, atol=1e-8)
        found = first.count_neighbors(second, radii[::-1], p, weights)
        assert_allclose(found, expected.cumsum()[::-1], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: KDTree([1, 2]), r"shape \(n, m\)"),
        (lambda tree: KDTree([[0, 1], [2, np.inf]]), "finite, but has inf in row 1, column 1"),
        (lambda tree: KDTree([[0.5], [1]], boxsize=1), "outside the periodic box in row 1"),
        (lambda tree: KDTree(POINTS, boxsize=[1, 1, 1]), "one length or 2"),
        (lambda tree: tree.query([0, 0, 0]), "length 2"),
        (lambda tree: tree.query([0, 0], 0), "at least 1"),
        (lambda tree: tree.query([0, 0], 1.5), "integer"),
        (lambda tree: tree.query([0, 0], p=0.5), "p must be at least 1"),
        (lambda tree: tree.query([0, 0], workers=0), "workers"),
        (lambda tree: tree.query([0, 0], distance_upper_bound=-1), "distance_upper_bound"),
        (lambda tree: tree.query_ball_point([0, 0], -1), "^r "),
        (lambda tree: tree.query_ball_point(OTHERS, [1, 2]), "^r "),
        (lambda tree: tree.query_ball_tree(KDTree([[0]]), 1), "has 1 columns"),
        (lambda tree: tree.count_neighbors(tree, np.nan), "NaN"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=[1]), "each of the 60 points"),
        (lambda tree: tree.count_neighbors(tree, 1, weights=(None,)), "tuple"),
        (lambda tree: tree.query_pairs(1, output_type="list"), "output_type"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(nf.InputError, match=message):
        call(KDTree(POINTS))


@pytest.mark.parametrize("p", [2, 3])
@pytest.mark.parametrize("radii", [[], 1, np.arange(12)])
def test_an_empty_tree_has_no_pairs(p, radii):
    empty, full = KDTree(POINTS[:0]), KDTree(POINTS)
    for first, second in (empty, full), (full, empty), (empty, empty):
        counts = first.count_neighbors(second, radii, p)
        assert_array_equal(counts, np.zeros(np.shape(radii), int), strict=True)
        assert first.query_ball_tree(second, 1, p) == [[]] * first.n
        assert first.sparse_distance_matrix(second, 1, p).shape == (first.n, second.n)
    assert empty.query_pairs(1, p) == set()


@pytest.mark.parametrize("kind", [KDTree, cKDTree])
def test_each_class_has_the_types_and_defaults_of_scipys(kind):
    def traits(tree):
        counts = (tree.count_neighbors(tree, 0.1, weights=w) for w in (None, POINTS[:, 0]))
        values = tree.tree, *tree.query(OTHERS[0], workers=None), *counts
        return tree.leafsize, tree.size, [type(value) for value in values]

    assert traits(kind(POINTS)) == traits(getattr(spatial, kind.__name__)(POINTS))
    assert isinstance(kind(POINTS), cKDTree)


def test_a_subclass_may_use_any_private_name():
    class Labelled(KDTree):
        def __init__(self, data, labels):
            super().__init__(data, boxsize=1)
            self._index = self._indexes = self._box = self._shape = self._queries = labels

    tree, peer = Labelled(POINTS, "labels"), spatial.KDTree(POINTS, boxsize=1)
    assert_allclose(tree.query(OTHERS, 2), peer.query(OTHERS, 2))
    assert (tree.count_neighbors(tree, 0.2), tree.size) == (
        peer.count_neighbors(peer, 0.2),
        peer.size,
    )
    private = {name for name in dir(KDTree(POINTS)) if name[0] == "_" and name[1] != "_"}
    assert all(name.startswith("_cKDTree__") for name in private)


def test_a_first_small_search_gives_what_an_index_gives():
    indexed, x, r = KDTree(POINTS), OTHERS, 0.2
    indexed.query(np.zeros((5000, 2)))
    assert indexed._cKDTree__searcher._indexes
    for call in (
        methodcaller("query", x, 5),
        methodcaller("query", x, 9, distance_upper_bound=r),
        methodcaller("query_ball_point", x, r),
        methodcaller("query_ball_point", x, r, return_sorted=False),
        methodcaller("query_ball_point", x, r, return_length=True),
        methodcaller("query_ball_point", x[0], np.inf),
        methodcaller("query_ball_point", x[:1], r),
        methodcaller("query_ball_point", x[:1], r, return_length=True),
        methodcaller("query_pairs", r, output_type="ndarray"),
        partial(KDTree.query_ball_tree, KDTree(x), r=r),
        partial(KDTree.sparse_distance_matrix, KDTree(x), max_distance=r, output_type="dict"),
    ):
        assert_equal(call(fresh := KDTree(POINTS)), call(indexed))
        assert not fresh._cKDTree__searcher._indexes


def test_a_pickle_holds_the_points_once():
    tree = KDTree(RANDOM.random((5000, 2)), boxsize=[1, 0])
    expected = tree.query(OTHERS), tree.count_neighbors(tree, 0.01), tree.size
    pickled = pickle.dumps(tree)
    assert len(pickled) < 1.1 * tree.data.nbytes
    tree = pickle.loads(pickled)
    assert_equal((tree.query(OTHERS), tree.count_neighbors(tree, 0.01), tree.size), expected)
