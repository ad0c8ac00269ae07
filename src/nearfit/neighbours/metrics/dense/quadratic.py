"""Metrics made of products of coordinates: inner_product and mahalanobis."""

from copy import copy
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from nearfit.core.arrays import Array, Floats, read_only
from nearfit.core.errors import InputError, Name
from nearfit.core.jit.decorators import inline
from nearfit.core.simd import LANES, load, splat, sqrt, total, widen
from nearfit.core.storage import State
from nearfit.neighbours.metrics.base import BaseMetric, NormBound, PointSummary
from nearfit.neighbours.metrics.checks import (
    Role,
    as_measured,
    refuse_beyond,
    refuse_tiny,
    refuse_tiny_queries,
)
from nearfit.neighbours.metrics.formulas import (
    FEW_COLUMNS,
    SAFE_SUMS,
    add_square,
    inner_product,
)
from nearfit.neighbours.metrics.origin import refuse_rounding
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.rows import robust_centre

_LARGEST = 1e150
_ROWS_AT_ONCE = 4096


class InnerProduct(BaseMetric):
    """−u·v, so that the largest product is the nearest. Its name is "inner_product".

    Examples
    --------
    >>> nf.distances([[1, 2], [3, -4]], [5, 6], nf.metrics.InnerProduct())
    array([-17.,   9.])
    """

    name = "inner_product"
    largest = _LARGEST
    may_be_negative = is_inner_product = True

    def configure(self, points: PointSet) -> None:
        self.distance = inner_product

    def check(self, points: PointSet, role: Role) -> PointSet:
        points = super().check(points, role)
        refuse_tiny(points.array, role, self.name)
        if role.are_queries and points.array.dtype == np.float64:
            refuse_tiny_queries(np.abs(points.array).max(axis=1), role)
        return points


class Covariance(PointSummary):
    """The number of points, their mean, and the sums of products of their deviations from it."""

    def __init__(self, points: PointSet, role: Role) -> None:
        rows = as_measured(points.array, role)
        refuse_beyond(_LARGEST, rows, role, Mahalanobis)
        refuse_tiny(rows, role, Mahalanobis.name)
        blocks = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        # Offsets from one row keep a constant column at exactly 0, where its mean might round.
        first = rows[0].astype(np.float64)
        self.count, mean = len(rows), sum((block - first).sum(axis=0) for block in blocks)
        mean /= len(rows)
        deviations = (block - first - mean for block in blocks)
        self.products = reduce(np.add, (each.T @ each for each in deviations))
        self.mean = first + mean

    def merge(self, other: Self) -> Self:
        merged, gap = copy(self), other.mean - self.mean
        merged.count = self.count + other.count
        share = other.count / merged.count
        merged.mean = self.mean + gap * share
        merged.products = self.products + other.products + np.outer(gap, gap) * (self.count * share)
        return merged

    def result(self) -> State:
        dim = len(self.mean)
        if self.count > dim and self.products.diagonal().all():
            covariance = self.products / (self.count - 1)
            values = _spectrum(covariance)[1]
            if values[0] > 1e-13 * values[-1]:
                return {"VI": np.linalg.inv(covariance)}
        raise _no_inverse(self.count, dim)


@inline
def _mahalanobis(u: Array, v: Array, dim: int, inverse_covariance: Floats) -> Any:
    """If the sum underflows, it is taken again with the gaps scaled up."""
    whole = dim - dim % LANES if dim > FEW_COLUMNS else 0
    scale = 1.0
    while True:
        squares = 0.0
        for i in range(dim):
            weights, lanes = inverse_covariance[i], splat(0.0)
            for j in range(0, whole, LANES):
                lanes += load(weights, j) * ((load(u, j) - widen(load(v, j))) * scale)
            weighted = total(lanes)
            for j in range(whole, dim):
                weighted += weights[j] * ((u[j] - widen(v[j])) * scale)
            squares += weighted * ((u[i] - widen(v[i])) * scale)
        if squares > SAFE_SUMS[0] or scale > 1.0:
            return sqrt(squares) / scale if squares > 0.0 else 0.0
        scale = 2.0**480


class Mahalanobis(BaseMetric):
    """√((u − v)ᵀ VI (u − v)). Its name is "mahalanobis".

    Parameters
    ----------
    VI : array_like of shape (d, d), optional
        The inverse of a covariance. By default it is that of an index's first points.

    Examples
    --------
    >>> nf.distances([[1, 0], [0, 1]], [0, 0], nf.metrics.Mahalanobis(VI=[[4, 0], [0, 9]]))
    array([2., 3.])
    """

    name = "mahalanobis"
    column_options = ("VI",)

    def __init__(self, VI: ArrayLike | None = None) -> None:
        self.VI: Any = VI
        self.summary = Covariance if VI is None else None

    def configure(self, points: PointSet) -> None:
        learned, dim = self.learned or {}, points.dim
        if (matrix := learned.get("VI", self.VI)) is None:
            raise _no_inverse(0, dim)
        if matrix.shape != (dim, dim) or not np.isfinite(matrix).all():
            raise InputError(
                Name("VI"), f" must be a finite {dim} × {dim} matrix; its shape is {matrix.shape}"
            )
        self.distance, self.constants = _mahalanobis, read_only(np.array(matrix, order="C"))
        self.cost *= dim
        self.largest = min(_LARGEST, _LARGEST / dim / np.sqrt(max(np.abs(matrix).max(), 1e-300)))
        scales, values, vectors = _spectrum((matrix + matrix.T) / 2)
        if values[0] < -1e-12 * abs(values[-1]):
            raise InputError(
                Name("VI"), " is not positive semi-definite; pass the inverse of a covariance"
            )
        # The whitening is kept in `learned`, since a saved tree is valid only for that very matrix.
        if "whitening" not in learned:
            sample = points.array[:: len(points) // 128 + 1]
            is_usable = len(sample) and sample.dtype.kind in "iuf"
            centre = robust_centre(sample) if is_usable else np.zeros(dim)
            whitening = scales[:, None] * vectors * np.sqrt(np.abs(values))
            self.learned = learned = learned | {"centre": centre, "whitening": whitening}
        condition = np.abs(matrix / np.outer(scales, scales)).sum() / max(values[0], 1e-100)
        rounding = 1e-15 * (dim + 8) * condition
        if rounding < 1e-3:  # with less precision, nothing can be ruled out
            embedding = partial(_whitened, learned["centre"], learned["whitening"])
            self.bound = NormBound(add_square, embedding=embedding, rounding=rounding)

    def check(self, points: PointSet, role: Role) -> PointSet:
        if not role.are_queries and len(points) > 1:
            refuse_rounding(points.array, role, axis=0)
        points = super().check(points, role)
        refuse_tiny(points.array, role, self.name)
        return points


def _whitened(centre: Floats, whitening: Floats, rows: Array) -> Floats:
    return np.asarray((rows.astype(np.float64) - centre) @ whitening)


def _spectrum(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The roots of the diagonal, and the eigenvalues and vectors once that is scaled to one."""
    scales = np.sqrt(np.abs(np.diag(matrix)))
    scales[scales == 0] = 1.0
    values, vectors = np.linalg.eigh(matrix / np.outer(scales, scales))
    return scales, values, vectors


def _no_inverse(count: int, dim: int) -> InputError:
    cause = "a column is constant or follows from the others; drop it"
    if count <= dim:
        cause = f"that takes at least {dim + 1} points; give more"
    return InputError(
        f"the covariance of these {count} points in {dim} columns has no inverse, since {cause}",
        Name("VI", ", or pass VI="),
        argument="points",
    )
