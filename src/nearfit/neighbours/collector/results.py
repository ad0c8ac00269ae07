"""What searches return."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints, offsets_of
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import whole_number

if TYPE_CHECKING:
    from scipy.sparse import csr_array

EMPTY = int(np.iinfo(np.int64).max)
"""The index in a slot that a limit or filter left empty. Using it as a row raises."""


class _DistancesAndIndices(NamedTuple):
    distances: Floats
    indices: Ints


class Neighbours(_DistancesAndIndices):
    """The points that a search found, sorted by distance and then by row along the last axis.

    Parameters
    ----------
    distances : ndarray of float
        Of shape (m, k), or (k,) for one query. An empty slot holds inf.
    indices : ndarray of int
        The points' rows or ids, in the same shape. An empty slot holds the largest int64.
    point_count : int, optional
        How many rows or ids there were to find. It is an attribute, and no part of the pair.

    Examples
    --------
    >>> distances, indices = nf.nearest([0, 1, 5], 4, k=2)
    >>> indices
    array([2, 1])
    """

    point_count: int | None = None

    def __new__(cls, distances: Floats, indices: Ints, point_count: int | None = None) -> Self:
        pair = tuple.__new__(cls, (distances, indices))
        pair.point_count = point_count
        return pair

    @property
    def filled(self) -> Array:
        """Which slots hold a point. Limits and conditions may leave a query's last ones empty.

        Returns
        -------
        ndarray of bool
            In the shape of `indices`.

        Examples
        --------
        >>> found = nf.nearest([0, 1, 5], 4, k=2, max_distance=2)
        >>> found.filled, found.indices[found.filled]
        (array([ True, False]), array([2]))
        """
        return np.not_equal(self.indices, EMPTY)

    def to_sparse(self, point_count: int | None = None) -> "csr_array":
        """Give the distances as a graph, with a row for each query and a column for each point.

        Parameters
        ----------
        point_count : int, optional
            The number of columns, by default that of the search.

        Returns
        -------
        scipy.sparse.csr_array
            As `Hits.to_sparse` gives. Empty slots are left out, and queries of several axes are
            taken in C order.

        Examples
        --------
        >>> nf.nearest([0, 1, 5, 9], [4, 2], k=2).to_sparse().toarray()
        array([[0., 3., 1., 0.],
               [2., 1., 0., 0.]])
        """
        distances, indices = map(np.asarray, self)
        filled = indices != EMPTY
        offsets = offsets_of(filled.sum(axis=-1).ravel())
        hits = Hits(distances[filled], indices[filled], offsets, self.point_count)
        return hits.to_sparse(point_count)


@dataclass(frozen=True, eq=False)
class Hits:
    """Any number of neighbours for each query: `hits[i]` is query i's `(distances, indices)`.

    Parameters
    ----------
    distances, indices : ndarray
        Those of all queries, one after another.
    offsets : ndarray of int
        Query i's lie at `offsets[i]:offsets[i + 1]`, as in a compressed sparse row matrix.
    point_count : int, optional
        How many rows or ids there were to find.

    Examples
    --------
    >>> hits = nf.Index([0, 1, 5]).within([0, 5], radius=1)
    >>> hits.indices, hits.offsets
    (array([0, 1, 2]), array([0, 2, 3]))
    >>> [indices.tolist() for _, indices in hits]
    [[0, 1], [2]]
    """

    distances: Floats
    indices: Ints
    offsets: Ints
    point_count: int | None = None

    @property
    def counts(self) -> Ints:
        """The number of hits of each query.

        Returns
        -------
        ndarray of int

        Examples
        --------
        >>> nf.Index([0, 1, 5]).within([0, 5], radius=1).counts
        array([2, 1])
        """
        return np.diff(self.offsets)

    def to_sparse(self, point_count: int | None = None) -> "csr_array":
        """Give the distances as a graph, with a row for each query and a column for each point.

        Parameters
        ----------
        point_count : int, optional
            The number of columns, by default that of the search.

        Returns
        -------
        scipy.sparse.csr_array
            A copy. Each row's entries are stored nearest first, as scikit-learn wants them, and a
            distance of 0 is stored like any other. Durations become seconds.

        Examples
        --------
        >>> graph = nf.Index([0, 1, 5, 9]).within([0, 5], radius=1).to_sparse()
        >>> graph.shape, graph.data
        ((2, 4), array([0., 1., 0.]))
        """
        from scipy.sparse import csr_array

        if point_count is None and (point_count := self.point_count) is None:
            raise InputError(
                "this result does not know how many points there were; pass ", Name("point_count")
            )
        width = whole_number(point_count, "point_count", int(self.indices.max(initial=-1)) + 1)
        values: Array = self.distances
        values = values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values.copy()
        # Much of SciPy and scikit-learn takes only 32-bit indices.
        kind = np.int32 if max(width, len(values)) < 2**31 else np.int64
        arrays = values, self.indices.astype(kind), self.offsets.astype(kind)
        return csr_array(arrays, shape=(len(self), width))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, query: int) -> Neighbours:
        if not -len(self) <= operator.index(query) < len(self):
            raise IndexError(f"there is no query {query} among {len(self)}")
        query %= len(self)
        span = slice(self.offsets[query], self.offsets[query + 1])
        return Neighbours(self.distances[span], self.indices[span], self.point_count)

    def __iter__(self) -> Iterator[Neighbours]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Hits: {len(self.indices):,} for {len(self):,} queries>"
