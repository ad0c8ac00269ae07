"""The Minkowski family of metrics, in open space or in a periodic box."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.times.read import holds_times
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import sqrt
from nearfit.neighbours.metrics import formulas
from nearfit.neighbours.metrics.base import BaseMetric, NormBound
from nearfit.neighbours.metrics.checks import Role, refuse_beyond, refuse_tiny
from nearfit.neighbours.metrics.dense.weighted_norms import refuse_tiny_scaled, weigh_norm
from nearfit.neighbours.metrics.elapsed import Elapsed
from nearfit.neighbours.metrics.origin import IntegerRanges, from_origin, with_origin
from nearfit.neighbours.metrics.weights import ColumnWeights, Weighted
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.dense import DensePoints
from nearfit.neighbours.points.rows import row_blocks

_WRAP_ROUNDING = 4e-16  # 2⁻⁵³ for each side of a triangle


@inline
def _root(distance: float, dim: int, constants: Any) -> Any:
    return sqrt(distance + 1e-300)  # squares below that may have underflowed


@inline
def _widened(distance: float, dim: int, constants: formulas.NormConstants) -> float:
    return distance * constants[2]


class _Norm(Weighted):
    """The p-norm of u − v, where p is `_power`."""

    column_options = "box", "w"
    summary = IntegerRanges
    obeys_triangle = True
    length_power = 1
    _power = 2.0

    def __init__(self, box: ArrayLike | None = None, w: ColumnWeights = None) -> None:
        super().__init__(w)
        self.box: Any = box

    def for_input(self, values: Any) -> BaseMetric:
        if not holds_times(values):
            return self
        if self.length_power != 1 or self.box is not None or self.w is not None:
            raise InputError(
                Name("points"),
                f" has dates or durations, whose distance under {self!r} would be no duration; "
                "use the default metric, or convert them to numbers in a unit of your choice",
            )
        return Elapsed().replace(name=self.name)

    def configure(self, points: PointSet) -> None:
        self.largest = type(self).largest  # an earlier fit, to no points, may have lowered it
        self._configure_plain(points.dim)
        if self.w is not None:
            weigh_norm(self, self.weights(points.dim), is_rooted=self.length_power == 1)

    def _configure_plain(self, dim: int) -> None:
        power, is_periodic = self._power, self.box is not None
        self._sides = box = None if self.box is None else _sides(self.box, dim)
        self.is_plain = not self.learned and not is_periodic
        widening = 1.0
        if box is not None:  # side − |gap| has a rounding error relative to the side
            self.triangle_margin += float((_WRAP_ROUNDING * box[np.isfinite(box)]).sum())
        if power in formulas.STEPS:
            self.bound = NormBound(formulas.STEPS[power], box=box)
            plain_sum = formulas.accumulated(formulas.STEPS[power], is_periodic)
            self.distance = formulas.euclidean(is_periodic) if power == 2 else plain_sum
        else:
            # Points are ruled out by the closest norm that needs no pow(). Under weights a tree
            # may rotate its axes, which preserves only the euclidean norm.
            wanted = power if self.w is None else 2
            step, degree = min(formulas.DEGREES.items(), key=lambda each: abs(each[1] - wanted))
            widening = dim ** max(1 / degree - 1 / power, 0.0)
            self.bound = NormBound(step, _widened, is_loose=degree != power, box=box)
            self.distance, self.obeys_triangle = formulas.minkowski(is_periodic), power >= 1
            self.largest = _Norm.largest / dim ** max(1 / power - 1, 0.0)
            self.cost = 15 + dim * (1 if power in (3, 4) else 10)
        self.constants = power, formulas.NO_BOX if box is None else box, widening

    def check(self, points: PointSet, role: Role) -> PointSet:
        box = self._sides
        rows = from_origin(self.learned or {}, points.array, role, box)
        refuse_beyond(self.largest, rows, role, self)
        if box is not None and any(_are_outside(some, box).any() for _, some in row_blocks(rows)):
            rows = np.mod(rows, box, rows.astype(float), where=_are_outside(rows, box))
        if self.w is not None:
            refuse_tiny_scaled(self, rows, role)
        return points if rows is points.array else DensePoints(rows)

    def restore(self, points: PointSet, dtype: str | None) -> PointSet:
        return DensePoints(with_origin(self.learned or {}, points.array, self._sides, dtype))


class Euclidean(_Norm):
    """The straight distance, ‖u − v‖. Its names are "euclidean" and "l2".

    Parameters
    ----------
    box : float or array_like, optional
        Makes space periodic: one side, or one for each axis with inf for an open one.
    w : array_like or mapping, optional
        The weight of each column's term in the sum, in order or by name. 0 leaves a column out.

    Examples
    --------
    >>> nf.distances([[3, 4], [9, 0]], [0, 0], nf.metrics.Euclidean(box=10))
    array([5., 1.])
    """

    name, aliases = "euclidean", ("l2",)


class SqEuclidean(_Norm):
    """The squared distance, ‖u − v‖². Its name is "sqeuclidean".

    Parameters
    ----------
    box, w : optional
        As for `Euclidean`.

    Examples
    --------
    >>> nf.distances([[3, 4]], [0, 0], nf.metrics.SqEuclidean())
    array([25.])
    """

    name = "sqeuclidean"
    obeys_triangle = False
    length_power = 2
    largest = 1e150

    def _configure_plain(self, dim: int) -> None:
        super()._configure_plain(dim)
        self.distance = formulas.accumulated(formulas.add_square, self.box is not None)
        self.bound = self.bound._replace(radius=_root)

    def check(self, points: PointSet, role: Role) -> PointSet:
        points = super().check(points, role)
        refuse_tiny(points.array, role, self.name)
        return points


class Manhattan(_Norm):
    """The sum of |uᵢ − vᵢ|. Its names are "manhattan", "cityblock" and "l1".

    Parameters
    ----------
    box, w : optional
        As for `Euclidean`.

    Examples
    --------
    >>> nf.distances([[3, 4]], [0, 0], nf.metrics.Manhattan())
    array([7.])
    """

    name, aliases = "manhattan", ("cityblock", "l1")
    _power = 1.0


class Chebyshev(_Norm):
    """The largest of |uᵢ − vᵢ|. Its name is "chebyshev".

    Parameters
    ----------
    box, w : optional
        As for `Euclidean`, but all that counts of a weight is whether it is 0.

    Examples
    --------
    >>> nf.distances([[3, 4]], [0, 0], nf.metrics.Chebyshev())
    array([4.])
    """

    name = "chebyshev"
    _power = np.inf


class Minkowski(_Norm):
    """(Σ |uᵢ − vᵢ|ᵖ)^(1/p). Its name is "minkowski".

    Parameters
    ----------
    p : float, default 2
        The power, from 0.1 to inf.
    box, w : optional
        As for `Euclidean`.

    Examples
    --------
    >>> nf.distances([[1, 4]], [0, 0], nf.metrics.Minkowski(p=0.5))
    array([9.])
    """

    name = "minkowski"

    def __init__(self, p: float = 2, box: ArrayLike | None = None, w: ColumnWeights = None) -> None:
        if not isinstance(p, numbers.Real) or not float(p) >= 0.1:
            raise InputError(Name("p"), f" must be a number of at least 0.1, not {p!r}")
        super().__init__(box, w)
        self.p = self._power = float(p)


def _are_outside(rows: Array, box: Floats) -> Array:
    return np.asarray(((rows < 0) | (rows >= box)) & np.isfinite(box))


def _sides(sides: Floats, dim: int) -> Floats:
    if sides.shape not in ((), (1,), (dim,)) or not (sides > 0).all():
        raise InputError(
            Name("box"),
            f" must be one positive length or {dim} of them (inf for an open axis), "
            f"not {sides.tolist()}",
        )
    return read_only(np.full(dim, sides))
