"""The forms that named metrics take on sparse rows."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearfit.core.arrays import read_only
from nearfit.core.errors import InputError, Name, in_row
from nearfit.core.inputs.rounding import first_rounded
from nearfit.neighbours.metrics.base import BaseMetric, Measure, Operands
from nearfit.neighbours.metrics.checks import (
    Role,
    are_within,
    out_of_range,
    refuse_rows,
    refuse_tiny,
    refuse_tiny_queries,
)
from nearfit.neighbours.metrics.dense.cosines import Cosine
from nearfit.neighbours.metrics.dense.minkowski import Euclidean, Manhattan, Minkowski, SqEuclidean
from nearfit.neighbours.metrics.dense.quadratic import InnerProduct
from nearfit.neighbours.metrics.discrete.distances import Jaccard
from nearfit.neighbours.metrics.sparse import formulas
from nearfit.neighbours.points.base import PointSet
from nearfit.neighbours.points.sparse import SparsePoints


class Overlap(NamedTuple):
    """How a distance follows from what two rows share, which is what an inverted index finds.

    The index embeds a value x as √(|x| ** `power`), with the sign of x if the power is 2. So the
    squared length of an embedded row is its *size*, Σ |x| ** `power`.
    """

    power: int
    measure: Measure
    least_product: Callable[[float, float], tuple[float, float]]
    most_distance: Callable[[float, float], float]
    saturation: float = math.inf  # beyond this size, rows that share no column get no farther apart
    ignores_length: bool = False  # whether embedded rows are scaled to length 1


class SparseMetric(BaseMetric):
    """The metric `dense`, on sparse rows. It has the same name and distances, and no options."""

    point_set = SparsePoints
    dense: type[BaseMetric]
    overlap: Overlap
    shared_sum: formulas.SharedSum | None = None

    def __init_subclass__(cls) -> None:
        cls.name, cls.largest = cls.dense.name, cls.dense.largest
        cls.may_be_negative = cls.dense.may_be_negative

    @property
    def measure(self) -> Measure:
        return self.overlap.measure

    def check(self, points: PointSet, role: Role) -> PointSet:
        assert isinstance(points, SparsePoints)
        given, name = points.entries.values, Name(role.argument)
        if given.dtype.kind not in "biuf":
            raise InputError(name, f" must hold real numbers, not {given.dtype}")
        if self.dense.length_power and (entry := first_rounded(given)) is not None:
            end = ", which float64 cannot hold; convert to float to accept the rounding"
            raise InputError(name, f" has {given[entry]}", in_row(points.place(entry)), end)
        with np.errstate(over="ignore"):
            values = given.astype(np.float64, copy=False)
        if not are_within(read_only(values), self.largest):
            entry = int(np.argmin(np.abs(values) <= self.largest))
            place = in_row(points.place(entry), role.names)
            raise out_of_range(float(values[entry]), place, role, self)
        checked = points.with_values(values)
        self._check_rows(checked, role)
        return checked

    def _check_rows(self, points: SparsePoints, role: Role) -> None:
        """Refuse the rows that `dense` refuses."""

    def encode(self, points: PointSet) -> tuple[BaseMetric, PointSet]:
        assert isinstance(points, SparsePoints)
        entries = float(points.lengths().sum()) / max(points.count, 1)
        return self.replace(cost=10 + 4 * entries), points

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        assert isinstance(points, SparsePoints) and isinstance(queries, SparsePoints)
        return Operands(read_only(queries.array), formulas.Sides(queries.entries, points.entries))


class SparseCosine(SparseMetric):
    dense = Cosine
    shared_sum = formulas.COSINE_SUM
    overlap = Overlap(
        2,
        formulas.cosine,
        formulas.product_for_cosine,
        formulas.most_cosine,
        saturation=0,
        ignores_length=True,
    )

    def _check_rows(self, points: SparsePoints, role: Role) -> None:
        empty = np.flatnonzero(points.lengths() == 0)
        refuse_rows(empty, role, "is zero, so it has no cosine; drop it")


class SparseInnerProduct(SparseMetric):
    dense = InnerProduct
    shared_sum = formulas.INNER_PRODUCT_SUM
    overlap = Overlap(
        2,
        formulas.inner_product,
        formulas.product_for_inner_product,
        formulas.most_inner_product,
        saturation=0,
    )

    def _check_rows(self, points: SparsePoints, role: Role) -> None:
        refuse_tiny(points.entries.values[:, None], role, self.name)
        if role.are_queries:
            refuse_tiny_queries(points.sizes(1), role)


class SparseEuclidean(SparseMetric):
    dense = Euclidean
    overlap = Overlap(2, formulas.euclidean, formulas.product_for_root, formulas.most_euclidean)


class SparseSqEuclidean(SparseMetric):
    dense = SqEuclidean
    overlap = Overlap(2, formulas.sqeuclidean, formulas.product_for_sum, formulas.most_sqeuclidean)

    def _check_rows(self, points: SparsePoints, role: Role) -> None:
        refuse_tiny(points.entries.values[:, None], role, self.name)


class SparseManhattan(SparseMetric):
    dense = Manhattan
    overlap = Overlap(1, formulas.manhattan, formulas.product_for_sum, formulas.most_manhattan)


class SparseJaccard(SparseMetric):
    dense = Jaccard
    shared_sum = formulas.JACCARD_SUM
    overlap = Overlap(
        0, formulas.jaccard, formulas.product_for_jaccard, formulas.most_jaccard, saturation=1
    )


_FORMS = {form.dense: form for form in SparseMetric.__subclasses__()}
_BY_POWER = {1: SparseManhattan, 2: SparseEuclidean}


def sparse_form(metric: BaseMetric) -> BaseMetric:
    """The metric that gives sparse rows the distances that `metric` gives dense ones."""
    if isinstance(metric, SparseMetric):
        return metric
    options, form = metric.options(), _FORMS.get(type(metric))
    if isinstance(metric, Minkowski):
        form = _BY_POWER.get(options.pop("p"))
    given = [name for name, value in options.items() if value is not None and value is not False]
    if form is not None and not given:
        return form()
    under = metric.name if form is None else f"{metric.name} with {given[0]}"
    names = ", ".join(each.name for each in _FORMS.values()) if form is None else "no options"
    dense = "" if metric.point_set.takes_text else ", or pass a dense one, from .toarray()"
    raise InputError(
        Name("points"), f" is a sparse matrix, which {under} does not take; use {names}{dense}"
    )
