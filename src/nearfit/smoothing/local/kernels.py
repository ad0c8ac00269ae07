"""The kernel K: how a row's weight falls with u, its distance from the target in radii.

Every formula, node count and error bound that involves K is derived from a `Kernel`. The methods
that take vectors are for `unrolled` formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

from nearfit.core.simd import Lanes
from nearfit.core.simd.tracing import Static, horner


@dataclass(frozen=True, eq=False)  # compared by identity, which is quick to hash
class Kernel(Static):
    """K(u) = p(|u|) ** power for |u| < 1, and 0 beyond.

    The base p has these `coefficients`, lowest first, and must fall from p(0) = 1 to a simple root
    at 1. K is never multiplied out, since that would lose its small values near the edge.
    Otherwise p is 1 throughout, and then the rows at |u| = 1 count too.
    """

    coefficients: tuple[int, ...]
    power: int

    @property
    def degree(self) -> int:
        """The degree of K on each side of the target."""
        return (len(self.coefficients) - 1) * self.power

    @property
    def is_flat(self) -> bool:
        return len(self.coefficients) == 1

    @property
    def is_even(self) -> bool:
        """Whether K is the same polynomial on both sides of the target."""
        return not any(self.coefficients[1::2])

    @property
    def sensitivities(self) -> list[int]:
        """A polynomial in |u| that bounds the change in p for each relative change in u."""
        return [j * abs(coefficient) for j, coefficient in enumerate(self.coefficients)]

    @property
    def steepness(self) -> int:
        """A bound on |p′|."""
        return sum(self.sensitivities)

    @property
    def edge_factor(self) -> list[int]:
        """The polynomial q for which p(1 − m) = m·q(m), which keeps its digits as m nears 0."""
        return [(-1) ** k * sum(self._taylor(k)) for k in range(1, len(self.coefficients))]

    def base(self, distance: Lanes, square: Lanes | None = None) -> Lanes:
        """p at `distance`, which is |u|. Give its `square` if that is at hand."""
        square = distance * distance if square is None else square
        even = horner(self.coefficients[::2], square)
        return (
            even if self.is_even else even.plus(horner(self.coefficients[1::2], square), distance)
        )

    def base_around(self, u: Lanes, side: Lanes) -> list[Lanes]:
        """The coefficients of p(|u + v|) as a polynomial in v, where u + v has the sign `side`."""
        orders = range(len(self.coefficients))
        return [horner(self._taylor(k), side * u) * side ** (k % 2) for k in orders]

    def _taylor(self, order: int) -> Sequence[int]:
        """The derivative of p of this order, over the order's factorial."""
        return [comb(j, order) * each for j, each in enumerate(self.coefficients)][order:]


KERNELS = {
    "tricube": Kernel((1, 0, 0, -1), 3),
    "uniform": Kernel((1,), 1),
    "epanechnikov": Kernel((1, 0, -1), 1),
    "triangular": Kernel((1, -1), 1),
}
