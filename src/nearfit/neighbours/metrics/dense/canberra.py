"""The Canberra distance."""

from nearfit.core.jit.decorators import inline
from nearfit.core.simd import Lanes, select
from nearfit.neighbours.metrics.formulas import sum_formula
from nearfit.neighbours.metrics.weights import Weighted
from nearfit.neighbours.points.base import PointSet


@inline
def _term(u: Lanes, v: Lanes, weight: Lanes, unused: float) -> Lanes:
    size = abs(u) + abs(v)
    return select(size > 0.0, weight * (abs(u - v) / size), 0.0)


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
        self.distance, self.constants = sum_formula(_term), self.weights(points.dim)
