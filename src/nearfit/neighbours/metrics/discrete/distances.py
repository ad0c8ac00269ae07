"""Hamming, Jaccard, and SciPy's other metrics of rows whose columns are set or not."""

from typing import Any, ClassVar

import numpy as np

from nearfit.core.arrays import Array
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.checks import true_or_false
from nearfit.core.inputs.convert import as_typed
from nearfit.neighbours.metrics.base import LARGEST_FLOAT, BaseMetric, Operands
from nearfit.neighbours.metrics.checks import Role
from nearfit.neighbours.metrics.discrete import counting
from nearfit.neighbours.metrics.origin import refuse_rounding
from nearfit.neighbours.metrics.weights import ColumnWeights, Weighted, near_one
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.packed import PackedPoints, as_words, pack

_FOR_HASHES = "number the values from 0, or to count the bits of hashes use Hamming(packed=True)"


class _OnBits(Weighted):
    """A metric in which a column is set if it is not zero."""

    formula: ClassVar[Any]  # of the four counts
    largest = LARGEST_FLOAT
    _word: np.dtype[Any] | None = None
    """The type in which the first points came packed."""

    def __init__(self, w: ColumnWeights = None, packed: bool = False) -> None:
        super().__init__(w)
        self.packed = true_or_false(packed, "packed")
        if self.packed and w is not None:
            raise InputError(Name("w"), " needs a column for each bit; pass np.unpackbits(points)")

    def configure(self, points: PointSet) -> None:
        if self.w is not None:
            self.distance = counting.on_weights(self.formula)
            self.constants = near_one(self.weights(points.dim))
        if not self.packed:
            return
        word = np.dtype(points.word if isinstance(points, PackedPoints) else points.array.dtype)
        if word.kind == "u":
            self._word = word.newbyteorder("=")
        elif not points.count:
            self._word = np.dtype(np.uint64)  # until unsigned points are added
        elif self._word is None:
            raise InputError(
                Name("points"),
                f" has the type {word}, which does not say how many bits each holds; packed=True "
                "needs unsigned integers, as from np.packbits(bits, axis=1) or np.uint64(hashes)",
            )

    def check(self, points: PointSet, role: Role) -> PointSet:
        dtype = points.array.dtype
        if self._word is not None:
            return points if dtype == self._word else _as_type(self._word, points.array, role)
        is_narrow = dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize < 4)
        return points if is_narrow and self.w is None else super().check(points, role)

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        if self.w is not None:
            return self, points
        if not isinstance(points, PackedPoints):
            points = PackedPoints.of(points.array, self.packed)
        cost = 3 + points.array.shape[1] / 3
        on_words = self.replace(point_set=PackedPoints, constants=float(points.dim), cost=cost)
        on_words.distance, on_words.of_counts = counting.on_words(self.formula), self.formula
        return on_words, points

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        if not isinstance(points, PackedPoints):
            return super().operands(points, queries)
        words = as_words(queries.array) if self.packed else pack(queries.array)
        return Operands(counting.query_rows(words, self._other_values(queries)), self.constants)

    def _other_values(self, queries: PointSet) -> Array | None:
        """Packed marks of the queries' columns that are neither 0 nor 1, where that matters."""
        return None


def _as_type(word: np.dtype[Any], values: Array, role: Role) -> DensePoints:
    """Plain integers, as from a list, in the type of the first points' words."""
    whole = as_typed(values, role.argument) if values.size else values.astype(word)
    is_held = np.zeros(values.shape, bool)
    if whole.dtype.newbyteorder("=") in (word, np.int64, object):
        are_integers = whole.dtype != object or all(type(each) is int for each in whole.flat)
        is_held |= are_integers and (whole >= 0) & (whole <= np.iinfo(word).max)
    for place in np.argwhere(~is_held)[:1]:
        raise InputError(
            Name(role.argument),
            f" has {values[tuple(place)]} ({values.dtype})",
            in_row(place[:1]),
            f", but the points are packed as {word}; pack both alike",
        )
    return DensePoints(whole.astype(word))


class Hamming(_OnBits):
    """The share of columns that differ. Its name is "hamming".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column, in order or by name.
    packed : bool, default False
        Whether points are unsigned integers whose bits are the columns, such as the bytes of
        `np.packbits` or 64-bit hashes. All their bits count.

    Examples
    --------
    >>> nf.distances([[1, 2, 3, 4]], [1, 2, 3, 0], nf.metrics.Hamming())
    array([0.25])
    >>> nf.distances(np.uint8([[255, 0]]), [255, 3], nf.metrics.Hamming(packed=True))
    array([0.125])
    """

    name = "hamming"
    formula = staticmethod(counting.hamming)
    obeys_triangle = True

    def configure(self, points: PointSet) -> None:
        super().configure(points)
        weights = self.weights(points.dim) if self.w is None else self.constants
        self.distance, self.constants = counting.hamming_of_values, (weights, float(weights.sum()))

    def check(self, points: PointSet, role: Role) -> PointSet:
        if not self.packed:
            refuse_rounding(points.array, role, advice=_FOR_HASHES)
        return super().check(points, role)

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        rows = points.array
        are_bits = self.packed or isinstance(points, PackedPoints) or rows.dtype == bool
        # A few rows usually show that there are other values, which spares a pass over all.
        if not are_bits and (_is_not_a_bit(rows[:16]).any() or _is_not_a_bit(rows).any()):
            return self, points
        return super().encode(points)

    def _other_values(self, queries: PointSet) -> Array | None:
        return None if self.packed else pack(_is_not_a_bit(queries.array))


def _is_not_a_bit(rows: Array) -> Array:
    return np.asarray((rows != 0) & (rows != 1))


class Jaccard(_OnBits):
    """Of the columns that are non-zero in either row, the share that are so in only one.

    This is 1 − the Tanimoto similarity. Its name is "jaccard".

    Parameters
    ----------
    w, packed : optional
        As for `Hamming`.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 0, 0], nf.metrics.Jaccard())
    array([0.5])
    """

    name = "jaccard"
    formula = staticmethod(counting.jaccard)
    obeys_triangle = True


class Dice(_OnBits):
    """D / (D + 2B), where D columns are non-zero in just one row, and B in both.

    Its name is "dice".

    Parameters
    ----------
    w, packed : optional
        As for `Hamming`.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 1, 0], nf.metrics.Dice())
    array([0.5])
    """

    name = "dice"
    formula = staticmethod(counting.dice)


class SokalSneath(_OnBits):
    """2D / (2D + B), where D columns are non-zero in just one row, and B in both.

    Its name is "sokalsneath".

    Parameters
    ----------
    w, packed : optional
        As for `Hamming`.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 1, 0], nf.metrics.SokalSneath())
    array([0.8])
    """

    name = "sokalsneath"
    formula = staticmethod(counting.sokal_sneath)
    obeys_triangle = True


class RogersTanimoto(_OnBits):
    """2D / (n + D), where D of the n columns are non-zero in just one row.

    Its name is "rogerstanimoto".

    Parameters
    ----------
    w, packed : optional
        As for `Hamming`.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 0, 0], nf.metrics.RogersTanimoto())
    array([0.4])
    """

    name = "rogerstanimoto"
    formula = staticmethod(counting.rogers_tanimoto)
    obeys_triangle = True


class RussellRao(_OnBits):
    """The share of columns that are not non-zero in both rows, even for a row and itself.

    Its name is "russellrao".

    Parameters
    ----------
    w, packed : optional
        As for `Hamming`.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 0, 0], nf.metrics.RussellRao())
    array([0.75])
    """

    name = "russellrao"
    formula = staticmethod(counting.russell_rao)


class Yule(_OnBits):
    """2UV / (UV + BN), for U and V columns non-zero in each row alone, B in both, N in neither.

    Its name is "yule".

    Parameters
    ----------
    w, packed : optional
        As for `Hamming`.

    Examples
    --------
    >>> nf.distances([[1, 1, 0, 0]], [1, 0, 1, 0], nf.metrics.Yule())
    array([1.])
    """

    name = "yule"
    formula = staticmethod(counting.yule)
