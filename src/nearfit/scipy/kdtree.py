"""The classes that stand in for SciPy's.

Private names have two underscores, since a subclass written for SciPy's may use any other.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial import KDTree as TheirTree
from scipy.spatial import cKDTree as TheirBaseTree

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.checks import one_of, whole_number
from nearfit.core.inputs.convert import as_floats
from nearfit.core.threads import thread_count
from nearfit.neighbours.collector.results import Hits, Neighbours
from nearfit.neighbours.index import Index
from nearfit.scipy import conventions, pair_counts, small_scan
from nearfit.scipy.conventions import read_numbers, read_weights, read_workers
from nearfit.scipy.pair_searches import by_searching
from nearfit.scipy.small_scan import BY_ROW, LATER_BY_ROW, NEAREST_FIRST

_AS_SCIPY = Translation(
    {"points": "data", "queries": "x", "radius": "r", "max_distance": "distance_upper_bound"}
)


class cKDTree:
    """`scipy.spatial.cKDTree`, with exact answers from an `Index`.

    Parameters
    ----------
    data : array_like of shape (n, m)
        The points.
    leafsize, compact_nodes, balanced_tree : optional
        These shape only the attributes `tree`, `size` and `indices`.
    copy_data : bool, default False
        Whether to copy an array of float64. If not, it must not change afterwards.
    boxsize : float or array_like, optional
        The side of a periodic box, or one for each axis with 0 for an open one.

    Attributes
    ----------
    data, n, m, leafsize, boxsize, maxes, mins
        As in SciPy.
    tree, size, indices
        Those of SciPy's own tree of these points, which is built when one is first read.

    Examples
    --------
    >>> from nearfit.scipy import cKDTree
    >>> cKDTree([[0, 0], [3, 4], [6, 8]]).query([[3, 3], [6, 6]])
    (array([1., 2.]), array([1, 2]))
    """

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 16,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        points = read_numbers(data, "data")
        if points.ndim != 2 or not points.shape[1]:
            end = f" must be of shape (n, m), with a row for each point, not {points.shape}"
            raise InputError(Name("data"), end)
        self.data = points.copy() if copy_data else points
        self.n, self.m = points.shape
        self.leafsize = whole_number(int(leafsize), "leafsize", 1)
        self.boxsize = None if boxsize is None else conventions.read_box(boxsize, points)
        self.__shape = {"compact_nodes": compact_nodes, "balanced_tree": balanced_tree}
        self.__indexes: dict[float, Index] = {}  # by p, each built when it is first needed
        self.__trees: dict[str, Any] = {}  # the others, likewise
        self.__scan_budget = small_scan.BUDGET

    def __getattr__(self, name: str) -> Any:
        if name in ("tree", "size", "indices"):
            return getattr(self.__theirs, name)
        if name in ("maxes", "mins"):
            rows = self.data if self.n else np.zeros((1, self.m))
            return vars(self).setdefault(name, rows.max(0) if name == "maxes" else rows.min(0))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """Without what is built from the points, which would hold them several times over."""
        return vars(self) | {"_cKDTree__indexes": {}, "_cKDTree__trees": {}}

    @property
    def __theirs(self) -> Any:
        if "theirs" not in self.__trees:
            kind = TheirTree if isinstance(self, KDTree) else TheirBaseTree
            tree = kind(self.data, self.leafsize, boxsize=self.boxsize, **self.__shape)
            self.__trees["theirs"] = tree
        return self.__trees["theirs"]

    @property
    def __halved(self) -> pair_counts.Halved | None:
        if "halved" not in self.__trees:
            self.__trees["halved"] = pair_counts.halved(self.data, self.__box)
        tree: pair_counts.Halved | None = self.__trees["halved"]
        return tree

    @property
    def __box(self) -> Floats | None:
        """The sides as an `Index` takes them."""
        if self.boxsize is None or not self.boxsize.any():
            return None
        return np.where(self.boxsize > 0, self.boxsize, np.inf)

    def __index(self, p: float, threads: int) -> Index:
        p = float(p)
        if (index := self.__indexes.get(p)) is None:
            metric = conventions.norm(p, self.__box)
            index = self.__indexes[p] = Index(self.data, metric, threads=threads)
        return index

    def __queries(self, x: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """The queries as rows, and the shape that they came in."""
        queries = read_numbers(x, "x")
        if (queries.shape or (1,))[-1] != self.m:
            end = f" must consist of vectors of length {self.m}, but has the shape {queries.shape}"
            raise InputError(Name("x"), end)
        return queries.reshape(-1, self.m), queries.shape[:-1]

    def __in_this_space(self, other: Any) -> "cKDTree":
        """The other tree, which may be SciPy's, as one with this tree's box."""
        if not isinstance(other, cKDTree | TheirBaseTree):
            raise TypeError(f"other must be a KDTree, not {type(other).__name__}")
        if other.m != self.m:
            raise InputError(Name("other"), f" has {other.m} columns, but this tree has {self.m}")
        if isinstance(other, cKDTree) and np.all(other.boxsize == self.boxsize):
            return other
        points, box = other.data, self.__box
        if box is not None:  # twice, since a tiny negative number wraps to the side itself
            points = np.where(np.isinf(box), points, np.mod(np.mod(points, box), box))
        return cKDTree(points, boxsize=self.boxsize)

    def __scan(self, queries: Floats, limit: Any, p: float, order: int, k: int = 0) -> Hits | None:
        """The answer, if a scan gives it before an `Index` could be built."""
        if self.__indexes or self.boxsize is not None or not isinstance(limit, float | int):
            return None
        self.__scan_budget -= small_scan.cost(self.data, queries)
        if self.__scan_budget <= 0:
            return None
        return small_scan.scan(self.data, queries, limit, p, k, order)

    def __within(self, queries: Floats, r: float, p: float) -> Hits:
        threads = thread_count(None)
        hits = self.__index(p, threads).within(queries, r, threads=threads)
        assert isinstance(hits, Hits)
        return hits

    def query(
        self,
        x: ArrayLike,
        k: int | ArrayLike = 1,
        eps: float = 0.0,
        p: float = 2.0,
        distance_upper_bound: float = math.inf,
        workers: int = 1,
    ) -> tuple[Floats, Ints] | tuple[float, int | np.intp]:
        """Find each query's nearest points.

        Parameters
        ----------
        x : array_like of shape (..., m)
            The queries.
        k : int or sequence of int, default 1
            The number of neighbours, or the ranks of those to give, counted from 1.
        eps : float, optional
            Ignored: the answer is exact.
        p : float, default 2
            The power of the norm, from 1 to inf.
        distance_upper_bound : float, optional
            Leaves out points at this distance or farther.
        workers : int, default 1
            The number of threads, or -1 for one on each core.

        Returns
        -------
        (ndarray, ndarray)
            The distances and the rows, of shape (..., k), without the last axis if k is the
            number 1. A missing neighbour has the distance inf and the row `n`.

        Examples
        --------
        >>> from nearfit.scipy import KDTree
        >>> KDTree([[0], [1], [5]]).query([4], k=3, distance_upper_bound=4)
        (array([ 1.,  3., inf]), array([2, 1, 3]))
        """
        width, ranks = conventions.read_ranks(k)
        (queries, shape), threads = self.__queries(x), read_workers(workers)
        bound = float(distance_upper_bound)
        reach = 0 if bound == 0 else min(width, self.n)
        distances, rows = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.intp)
        limit = bound if bound == math.inf else math.nextafter(bound, 0)
        if reach and (hits := self.__scan(queries, limit, p, NEAREST_FIRST, reach)) is not None:
            distances, rows = hits.distances.reshape(-1, reach), hits.indices.reshape(-1, reach)
        elif reach:
            with _AS_SCIPY:
                index, most = self.__index(p, threads), None if limit == math.inf else limit
                distances, rows = index.nearest(queries, reach, max_distance=most, threads=threads)
            if most is not None:
                np.minimum(rows, self.n, out=rows)
        if reach < width:
            padding = (0, 0), (0, width - reach)
            distances = np.pad(distances, padding, constant_values=np.inf)
            rows = np.pad(rows, padding, constant_values=self.n)
        if ranks is not None:
            distances, rows = distances.take(ranks, axis=1), rows.take(ranks, axis=1)
        if ranks is not None or width > 1:
            shape = (*shape, rows.shape[1])
        if not shape:
            return distances.item(), rows[0, 0] if isinstance(self, KDTree) else rows.item()
        return distances.reshape(shape), rows.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0.0,
        workers: int = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> list[int] | Array | np.intp:
        """Find all points up to a distance from each query.

        Parameters
        ----------
        x : array_like of shape (..., m)
            The queries.
        r : float or array_like
            The largest distance, inclusive. It is broadcast to the queries.
        p, eps, workers : optional
            As for `query`.
        return_sorted : bool, optional
            Whether rows come rising, rather than nearest first. By default they do, except for a
            single query.
        return_length : bool, default False
            Whether to give only the number of points.

        Returns
        -------
        list, or ndarray of lists
            The rows, in a list for each query. With `return_length`, a number for each.

        Examples
        --------
        >>> from nearfit.scipy import KDTree
        >>> KDTree([[0], [1], [5]]).query_ball_point([[4], [0]], 3)
        array([list([1, 2]), list([0, 1])], dtype=object)
        """
        (queries, shape), threads = self.__queries(x), read_workers(workers)
        r = r if isinstance(r, float | int) else conventions.read_radii(r, shape)
        is_sorted = bool(shape) if return_sorted is None else return_sorted
        scanned = self.__scan(
            queries, r, p, BY_ROW if is_sorted or return_length else NEAREST_FIRST
        )
        hits: Hits | Neighbours | None = scanned
        if scanned is not None and return_length:
            return scanned.counts.reshape(shape)[()]
        if hits is None:
            with _AS_SCIPY:
                index = self.__index(p, threads)
                asked = queries if shape else queries[0]  # one point has a quicker path
                if return_length:
                    return np.reshape(index.count(asked, r, threads=threads), shape)[()]
                hits = index.within(asked, r, threads=threads)
        if not shape:
            rows: list[int] = (np.sort(hits.indices) if is_sorted else hits.indices).tolist()
            return rows
        assert isinstance(hits, Hits)
        lists = conventions.as_lists(hits, needs_sorting=is_sorted and scanned is None)
        return np.fromiter(lists, object, len(lists)).reshape(shape)

    def query_ball_tree(
        self, other: "cKDTree", r: float, p: float = 2.0, eps: float = 0.0
    ) -> list[list[int]]:
        """Find the points of another tree that lie up to a distance from each of these.

        Parameters
        ----------
        other : KDTree
            The points to find. The tree may be SciPy's.
        r : float
            The largest distance, inclusive.
        p, eps : optional
            As for `query`.

        Returns
        -------
        list of lists
            For each of these points, the rows of `other.data`, rising.

        Examples
        --------
        >>> from nearfit.scipy import KDTree
        >>> KDTree([[4], [0]]).query_ball_tree(KDTree([[0], [1], [5]]), 3)
        [[1, 2], [0, 1]]
        """
        other = self.__in_this_space(other)
        if (hits := other.__scan(self.data, float(r), p, BY_ROW)) is not None:
            return conventions.as_lists(hits, needs_sorting=False)
        with _AS_SCIPY:
            return conventions.as_lists(other.__within(self.data, float(r), p), needs_sorting=True)

    def query_pairs(
        self, r: float, p: float = 2.0, eps: float = 0.0, output_type: str = "set"
    ) -> set[tuple[int, int]] | Ints:
        """Find all pairs of points that lie close together.

        Parameters
        ----------
        r : float
            The largest distance, inclusive.
        p, eps : optional
            As for `query`.
        output_type : {"set", "ndarray"}, default "set"
            The form of the result. An array is far quicker.

        Returns
        -------
        set of tuples, or ndarray of shape (pairs, 2)
            The rows (i, j), with i < j.

        Examples
        --------
        >>> from nearfit.scipy import KDTree
        >>> KDTree([[0], [1], [5]]).query_pairs(1)
        {(0, 1)}
        """
        is_set = one_of(output_type, "output_type", ("set", "ndarray")) == "set"
        threads = thread_count(None)
        if (hits := self.__scan(self.data, float(r), p, LATER_BY_ROW)) is not None:
            pairs = np.column_stack([np.arange(self.n).repeat(hits.counts), hits.indices])
        else:
            with _AS_SCIPY:
                pairs = self.__index(p, threads).pairs(float(r), threads=threads)
        return set(conventions.as_tuples(*pairs.T)) if is_set else pairs

    def count_neighbors(
        self,
        other: "cKDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: Any = None,
        cumulative: bool = True,
    ) -> Array | int | float:
        """Count the pairs of one of these points and one of another tree's that lie close together.

        Parameters
        ----------
        other : KDTree
            The other points. The tree may be SciPy's, or this one.
        r : float or array_like
            The largest distance, inclusive, or several.
        p : float, default 2
            The power of the norm, from 1 to inf.
        weights : tuple or array_like, optional
            Those of these points and of the others, either of which may be None. One array serves
            both if `other` is this tree. A pair counts as the product of its weights.
        cumulative : bool, default True
            If not, each count leaves out the pairs within the radius before, and `r` must not fall.

        Returns
        -------
        number or ndarray
            The count for each radius. It is a float if there are weights.

        Examples
        --------
        >>> from nearfit.scipy import KDTree
        >>> KDTree([[4], [0]]).count_neighbors(KDTree([[0], [1], [5]]), [0, 1, 4])
        array([1, 3, 5])
        """
        if not isinstance(weights, tuple) and (weights is None or other is self):
            weights = weights, weights
        if not isinstance(weights, tuple) or len(weights) != 2:
            raise InputError(Name("weights"), " must be a tuple of this tree's and the other's")
        other, radii = self.__in_this_space(other), as_floats(r, "r")
        if radii.ndim > 1 or np.isnan(radii).any():
            raise InputError(Name("r"), " must be a number or a list of numbers, with no NaN")
        edges, firsts, places = np.unique(radii.ravel(), return_index=True, return_inverse=True)
        if not cumulative and (np.diff(places) < 0).any():
            raise InputError(Name("r"), " must not fall unless cumulative is True; sort it")
        own, others = map(read_weights, weights, (self.n, other.n))
        counts = self.__pairs_by_bin(other, edges, p, own, others)
        if cumulative:
            counts = counts.cumsum()[places]
        else:  # a repeated radius makes an empty bin
            counts = np.where(firsts[places] == np.arange(len(places)), counts[places], 0)
        if radii.ndim:
            return counts
        return counts.item() if own is others is None else np.float64(counts[0])

    def __pairs_by_bin(
        self, other: "cKDTree", edges: Floats, p: float, *weights: Floats | None
    ) -> Array:
        threads = thread_count(None)
        if p in pair_counts.STEPS and self.__halved and other.__halved:
            trees = self.__halved, other.__halved
            return pair_counts.by_two_trees(trees, weights, edges, p, self.__box, threads)
        with _AS_SCIPY:
            index, metric = other.__index(p, threads), conventions.norm(p, self.__box)
            return by_searching(self.data, index, metric, weights, edges, threads)

    def sparse_distance_matrix(
        self, other: "cKDTree", max_distance: float, p: float = 2.0, output_type: str = "dok_matrix"
    ) -> sparse.spmatrix | sparse.sparray | dict[tuple[int, int], float] | Array:
        """Give the distances from these points to another tree's, up to a limit.

        Parameters
        ----------
        other : KDTree
            The points of the columns. The tree may be SciPy's.
        max_distance : float
            The largest distance, inclusive.
        p : float, default 2
            The power of the norm, from 1 to inf.
        output_type : {"dok_matrix", "dok_array", "coo_matrix", "coo_array", "dict", "ndarray"}
            The form of the result, by default the first. "ndarray" has the fields i, j and v.

        Returns
        -------
        sparse matrix, dict or ndarray

        Examples
        --------
        >>> from nearfit.scipy import KDTree
        >>> KDTree([[4], [0]]).sparse_distance_matrix(KDTree([[1], [6]]), 2, output_type="dict")
        {(0, 1): 2.0, (1, 0): 1.0}
        """
        form = one_of(output_type, "output_type", conventions.MATRIX_TYPES)
        other = self.__in_this_space(other)
        if (hits := other.__scan(self.data, float(max_distance), p, NEAREST_FIRST)) is None:
            with Translation({"points": "other", "queries": "data", "radius": "max_distance"}):
                hits = other.__within(self.data, float(max_distance), p)
        return conventions.as_matrix(hits, other.n, form)


class KDTree(cKDTree):
    """`scipy.spatial.KDTree`: a `cKDTree` with SciPy's other class of nodes and default leaf size.

    Parameters
    ----------
    data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize
        As for `cKDTree`.

    Examples
    --------
    >>> from nearfit.scipy import KDTree
    >>> KDTree([[0, 0], [3, 4], [6, 8]]).query([3, 3])
    (1.0, np.int64(1))
    """

    node, leafnode, innernode = TheirTree.node, TheirTree.leafnode, TheirTree.innernode

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
    ) -> None:
        super().__init__(data, leafsize, compact_nodes, copy_data, balanced_tree, boxsize)
