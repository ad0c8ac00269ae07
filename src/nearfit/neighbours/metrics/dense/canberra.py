"""The Canberra distance."""

from nearfit.core.arrays import Array, Floats
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import widen
from nearfit.neighbours.metrics.weights import Weighted
from nearfit.neighbours.points.base import PointSet


@inline
def _canberra(u: Array, v: Array, dim: int, weights: Floats) -> float:
    total = 0.0
    for axis in range(dim):
        a, b = u[axis], widen(v[axis])
        size = abs(a) + abs(b)
        total += weights[axis] * (abs(a - b) / size) if size else 0.0
    return total


class Canberra(Weighted):
    """Σ |uᵢ − vᵢ| / (|uᵢ| + |vᵢ|), where 0 / 0 is 0. Its name is "canberra".

    Parameters
    ----------
    w : array_like or mapping, optional
        The weight of each column, in order or by name.

    Examples
    --------
    >>> nf.distances([[1, 0], [3, 0]], [1, 0], nf.metrics.Canberra())
    array([0. , 0.5])
    """

    name = "canberra"
    obeys_triangle = True

    def configure(self, points: PointSet) -> None:
        self.distance, self.constants = _canberra, self.weights(points.dim)
