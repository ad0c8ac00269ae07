"""Coordinates for a BVH where the points' own will not do.

That is so for metrics that embed their points, for sizes whose squares leave the range of float64,
and for more than FEW_COLUMNS columns. Those become coordinates along the principal axes, and one
more for the distance from them. Rounding aside, a projection lengthens no distance by more than
its scale, so what it rules out is truly too far. docs/internals/search-methods.md derives the
margins for that rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.jit.decorators import kernel
from nearfit.core.simd import maximum, minimum, rolled
from nearfit.core.threads import run_chunks
from nearfit.neighbours.methods.bvh.bounds import ADDEND, FACTOR, RELATIVE_MARGIN
from nearfit.neighbours.metrics.base import NormBound
from nearfit.neighbours.metrics.formulas import FEW_COLUMNS, add_square
from nearfit.neighbours.points.rows import (
    lengths,
    pseudo_random,
    robust_centre,
    rows_per_chunk,
    sample_rows,
    typical_size,
)

# How far projecting may move a point, relative to its length times √columns.
_ROUNDING = 1e-6  # all errors together
_STORING, _TURNING = 1e-7, 1e-12  # in up to FEW_COLUMNS columns: float32's share, and float64's
_FLOAT32_UNDERFLOW = 1e-36  # what stored coordinates may lose, in the tree's units
_FLOAT64_UNDERFLOW = 1e-320  # what a subnormal distance may lose, in the points' units
_LARGEST_COORDINATE = 1e30  # clipping keeps float32 finite, and only shortens distances

_SQUARABLE = 1e-120, 1e120  # spreads at which points can serve as they are
_SAMPLE = 512  # points from which the centre, the scale and the axes are found
_OUTLYING = 4  # times the typical size: no point pulls on the axes from farther out
_NEGLIGIBLE_VARIANCE = 1e-4  # the share that may be left to the last coordinate


class Projection(NamedTuple):
    centre: Floats
    scale: Floats  # one power of two
    axes: Floats  # orthonormal columns; empty to keep the coordinates

    def project(self, bound: NormBound, rows: Array, longest: float) -> tuple[Floats, Floats]:
        """The coordinates of queries, and their margins among points no longer than `longest`."""
        embedded, dim = bound.embed(rows), len(self.centre)
        projected, length = self._place(embedded)
        margins = np.empty((len(rows), 2))
        relative, absolute = 2 * _ROUNDING * max(dim, FEW_COLUMNS) ** 0.5, _ROUNDING * length
        # From afar all distances are much the same, so a margin must not grow with them.
        if dim <= FEW_COLUMNS and (is_far := absolute > _STORING * longest).any():
            relative = np.where(is_far, RELATIVE_MARGIN, relative)
            absolute = np.where(is_far, _STORING * longest + _TURNING * length, absolute)
        absolute = dim**0.5 * absolute + (_FLOAT32_UNDERFLOW + _FLOAT64_UNDERFLOW * self.scale)
        if bound.rounding:
            absolute += 4 * bound.rounding * self.scale * lengths(embedded)
        margins[:, FACTOR] = self.scale * (1 + relative + 8 * bound.rounding)
        margins[:, ADDEND] = absolute
        return projected, margins

    def _place(self, embedded: Array) -> tuple[Floats, Floats]:
        """The coordinates of embedded points, and their lengths."""
        if len(self.centre) <= FEW_COLUMNS and self.axes.size:
            along, length = np.empty(embedded.shape), np.empty(len(embedded))
            rows, axes = (read_only(np.ascontiguousarray(a, float)) for a in (embedded, self.axes))
            _turn(rows, read_only(self.centre), float(self.scale[0]), axes, along, length)
            return along, length
        with np.errstate(over="ignore"):
            scaled = (embedded - self.centre) * self.scale
        scaled = np.clip(scaled, -_LARGEST_COORDINATE, _LARGEST_COORDINATE, out=scaled)
        along, length = scaled @ self.axes if self.axes.size else scaled, lengths(scaled)
        if len(self.centre) <= FEW_COLUMNS:
            return along, length
        across = np.sqrt(np.maximum(length**2 - lengths(along) ** 2, 0.0))
        return np.column_stack([along, across]), length

    def coordinates(self, bound: NormBound, points: Array, threads: int) -> Array:
        """The projected points, as float32."""
        dim = len(self.centre)
        out = np.empty((len(points), dim if dim <= FEW_COLUMNS else self.axes.shape[1] + 1), "f4")

        def fill(start: int, stop: int) -> None:
            out[start:stop] = self._place(bound.embed(points[start:stop]))[0]

        run_chunks(fill, len(points), rows_per_chunk(points) // 8 + 1, threads)
        return out


@kernel
def _turn(
    rows: Floats, centre: Floats, scale: float, axes: Floats, along: Floats, length: Floats
) -> None:
    """`Projection._place` in one pass, since NumPy is slow along such short rows."""
    for i in range(len(rows)):
        square = 0.0
        for axis in range(centre.size):
            rolled()
            scaled = (rows[i, axis] - centre[axis]) * scale
            scaled = minimum(maximum(scaled, -_LARGEST_COORDINATE), _LARGEST_COORDINATE)
            square += scaled * scaled
            for turned in range(centre.size):
                rolled()
                along[i, turned] = (along[i, turned] if axis else 0.0) + scaled * axes[axis, turned]
        length[i] = math.sqrt(square)


def find_projection(bound: NormBound, points: Array) -> Projection | None:
    """A projection that suits `points`, or None if they need none."""
    is_plain = not bound.is_embedded and points.shape[1] <= FEW_COLUMNS
    if is_plain and (bound.box is not None or _is_squarable(points)):
        return None
    sample = bound.embed(points[sample_rows(len(points), _SAMPLE)])
    centre = robust_centre(sample)
    scale = np.array([1 / typical_size(sample - centre)])
    if len(centre) <= FEW_COLUMNS and not (bound.is_embedded and bound.norm is add_square):
        return Projection(centre, scale, np.empty((0, 0)))
    scaled = np.clip((sample - centre) * scale, -_OUTLYING, _OUTLYING)
    if len(centre) <= FEW_COLUMNS:
        # Turned so, the boxes of a patch of a sphere are thin, and still prune from its far side.
        return Projection(centre, scale, np.linalg.eigh(scaled.T @ scaled)[1])
    return Projection(centre, scale, _principal_axes(scaled))


def _is_squarable(points: Array) -> bool:
    """Whether the square of a typical distance is far from both underflow and overflow."""
    first, *others = points[:: len(points) // 8 + 1].tolist()
    spreads = sorted(filter(None, (math.dist(first, other) for other in others)))
    return not spreads or _SQUARABLE[0] < spreads[len(spreads) // 2] < _SQUARABLE[1]


def _principal_axes(centred: Floats) -> Floats:
    """Fewer than FEW_COLUMNS directions that hold most of the variance, by subspace iteration."""
    # The first axes have entries between -1 and 1.
    axes = pseudo_random(centred.shape[1] * FEW_COLUMNS).reshape(-1, FEW_COLUMNS) / 2**62 - 1
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    projected = centred @ axes
    variances, rotation = np.linalg.eigh(projected.T @ projected)  # the smallest come first
    negligible = int((np.cumsum(variances) < _NEGLIGIBLE_VARIANCE * variances.sum()).sum())
    return np.asarray(axes @ rotation[:, min(max(negligible, 1), FEW_COLUMNS - 1) :])
