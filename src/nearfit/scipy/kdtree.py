"""The classes that stand in for SciPy's.

They read arguments and shape results as SciPy's do, and leave the searching to a `Searcher`.
Private names start with two underscores, since a user's subclass may use any other name.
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
from nearfit.scipy import conventions
from nearfit.scipy.conventions import read_numbers, read_weights, read_workers
from nearfit.scipy.searcher import Searcher

_AS_SCIPY = Translation(
    {"points": "data", "queries": "x", "radius": "r", "max_distance": "distance_upper_bound"}
)
_BETWEEN_TREES = Translation({"points": "other", "queries": "data", "radius": "max_distance"})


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
        self.__tree_options = {"compact_nodes": compact_nodes, "balanced_tree": balanced_tree}
        self.__searcher = Searcher(self.data, self.boxsize)
        self.__scipy_tree: Any = None

    def __getattr__(self, name: str) -> Any:
        if name in ("tree", "size", "indices"):
            return getattr(self.__as_scipy(), name)
        if name in ("maxes", "mins"):
            rows = self.data if self.n else np.zeros((1, self.m))
            return vars(self).setdefault(name, rows.max(0) if name == "maxes" else rows.min(0))
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cKDTree__scipy_tree": None}

    def __as_scipy(self) -> Any:
        """SciPy's own tree of these points, for programs that walk its nodes."""
        if self.__scipy_tree is None:
            kind = TheirTree if isinstance(self, KDTree) else TheirBaseTree
            options = {"boxsize": self.boxsize, **self.__tree_options}
            self.__scipy_tree = kind(self.data, self.leafsize, **options)
        return self.__scipy_tree

    def __queries(self, x: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        """The queries as rows, and the shape that they came in."""
        queries = read_numbers(x, "x")
        if (queries.shape or (1,))[-1] != self.m:
            end = f" must consist of vectors of length {self.m}, but has the shape {queries.shape}"
            raise InputError(Name("x"), end)
        return queries.reshape(-1, self.m), queries.shape[:-1]

    def __in_this_box(self, other: Any) -> Searcher:
        """The points of the other tree, which may be SciPy's, in this tree's box."""
        if not isinstance(other, cKDTree | TheirBaseTree):
            raise TypeError(f"other must be a KDTree, not {type(other).__name__}")
        if other.m != self.m:
            raise InputError(Name("other"), f" has {other.m} columns, but this tree has {self.m}")
        if isinstance(other, cKDTree) and np.all(other.boxsize == self.boxsize):
            return other.__searcher
        return Searcher(self.__searcher.wrapped(other.data), self.boxsize)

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
        with _AS_SCIPY:
            distances, rows = self.__searcher.nearest(queries, width, bound, p, threads)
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
        with _AS_SCIPY:
            if return_length:
                return self.__searcher.count_within(queries, r, p, threads).reshape(shape)[()]
            by_row = bool(shape) if return_sorted is None else return_sorted
            lists = self.__searcher.rows_within(queries, r, p, threads, by_row)
        return np.fromiter(lists, object, len(lists)).reshape(shape) if shape else lists[0]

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
        searcher = self.__in_this_box(other)
        with _AS_SCIPY:
            return searcher.rows_within(self.data, float(r), p, thread_count(None), by_row=True)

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
        with _AS_SCIPY:
            pairs = self.__searcher.pairs(float(r), p)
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
        searcher, radii = self.__in_this_box(other), as_floats(r, "r")
        if radii.ndim > 1 or np.isnan(radii).any():
            raise InputError(Name("r"), " must be a number or a list of numbers, with no NaN")
        edges, firsts, places = np.unique(radii.ravel(), return_index=True, return_inverse=True)
        if not cumulative and (np.diff(places) < 0).any():
            raise InputError(Name("r"), " must not fall unless cumulative is True; sort it")
        own, others = map(read_weights, weights, (self.n, other.n))
        with _AS_SCIPY:
            counts = self.__searcher.pair_histogram(searcher, edges, p, (own, others))
        if cumulative:
            counts = counts.cumsum()[places]
        else:  # a repeated radius makes an empty bin
            counts = np.where(firsts[places] == np.arange(len(places)), counts[places], 0)
        if radii.ndim:
            return counts
        return counts.item() if own is others is None else np.float64(counts[0])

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
        searcher = self.__in_this_box(other)
        with _BETWEEN_TREES:
            hits = searcher.hits_within(self.data, float(max_distance), p)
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
