"""The rows and settings of a smooth, checked and brought to a size that cannot overflow."""

import math
from functools import partial
from typing import Any

import numpy as np

from nearfit.core.arrays import Array, Floats, Ints
from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.samples import Samples
from nearfit.core.lazy import lazy
from nearfit.core.stats.runs import Runs
from nearfit.core.threads import thread_count
from nearfit.smoothing.local.kernels import KERNELS
from nearfit.smoothing.local.layout import ONES, LocalModel
from nearfit.smoothing.local.smoother import DesignPoints, Smoother
from nearfit.smoothing.shared.even import LEAST_ROWS, EvenSmoother
from nearfit.smoothing.shared.survey import Spacing, Survey, find_spacing
from nearfit.smoothing.spec import SmoothSpec
from nearfit.smoothing.ticks import Clock
from nearfit.smoothing.univariate.design import UnivariatePoints

MAX_TERMS = 500

_MAX_WIDENING = 1e6  # a wider window gives every row the weight 1 all the same
_MAX_Y_EXPONENT = 300  # powers of two; beyond these, y and the weights are rescaled
_MAX_WEIGHT_EXPONENT = 900
_NEGLIGIBLE = 1e-70  # standard deviations; the squares of smaller differences would underflow
# Distinct x differ by ε times the least |x|, or more. If their range is at most this many times
# that |x|, neither an extrapolation nor its variance comes near overflowing.
SAFE_RATIO = 1e20
_MAX_DISTANCE = 1e140  # with several predictors, in the unit that distances are measured in
_MAX_RADIUS = 1e150  # likewise; its square must not overflow
_DATE_ROUNDING = 2.0**-51  # two counts of ticks and a radius, once they are too large to be exact


def _neighbours(span: float, n: int) -> int:
    """The rows in a window. As in R, a product that is just short of a whole number rounds up."""
    return max(1, int(min(span, 1) * n + 1e-5))


def local_model(spec: SmoothSpec, span: float | None, n: int, clock: Clock) -> LocalModel:
    """The local fits of `n` rows at `span`, or without one at the window or radius asked for."""
    neighbours = _neighbours(span, n) if span else min(int(spec.window or n), n)
    widening = min(math.sqrt(max(span or 1, 1)), _MAX_WIDENING)
    radius, has_dates = float(spec.reach or 0), clock.origin is not None
    if radius and has_dates:
        radius = min(float(clock.from_days(radius)), _MAX_RADIUS)
    shape = int(spec.degree), KERNELS[spec.kernel], radius
    return LocalModel(neighbours, widening, *shape, spec.is_past, _DATE_ROUNDING * has_dates)


def _extremes(values: Floats) -> tuple[float, float]:
    return values.item(values.argmin()), values.item(values.argmax())  # `min` is slower to start


def _exponent(value: float) -> int:
    return math.frexp(value)[1]


def _deviation(column: Floats) -> float:
    """The standard deviation without the outer tenths, or with them if that is zero."""
    ordered, trim = np.sort(column), -(-len(column) // 10)
    inner = ordered[trim : len(column) - trim]
    if len(inner) < 2 or inner[0] == inner[-1]:
        inner = ordered
    width = float(inner[-1] - inner[0])
    offsets = (inner - inner[0]) / width
    offsets -= offsets.sum() / len(inner)
    return width * math.sqrt(np.square(offsets).sum() / (len(inner) - 1))


def exact_offset(low: Any, high: Any) -> Any:
    """An offset that can be subtracted exactly from all values between `low` and `high`, or 0.

    Subtraction is exact within a factor of two. The ends may be arrays, one entry for each group.
    """
    return low * ((high / 2 > 0) & (high / 2 <= low)) + high * ((low / 2 < 0) & (high <= low / 2))


class WeightedRows:
    """The rows of one or more groups. They and all results are in the order of the `design`.

    `weighted` selects the rows that have weight, and `runs` splits those into the groups.
    """

    design: DesignPoints
    y: Floats
    weights: Floats
    weighted: slice | Ints
    n: int
    terms: int
    robust: bool
    threads: int

    @lazy
    def runs(self) -> Runs:
        return Runs(np.array((0, len(self.y[self.weighted]))))

    def neighbours(self, model: LocalModel) -> int | Ints:
        """The rows in each group's windows."""
        return model.neighbours

    def some(self, chosen: Array) -> "WeightedRows":
        """The rows of some of the groups, of which there must be at least one."""
        return self

    def smoother(
        self, model: LocalModel, robustness: Floats = ONES, y: Floats | None = None
    ) -> Smoother:
        """The local fits of the rows, or of another `y`, with weights times `robustness`."""
        weights = self.weights if len(self.weights) else robustness
        if len(robustness) and len(self.weights):
            weights = robustness * self.weights
        y = self.y if y is None else y
        # If all the rows of a window have been shed, it is fitted without robustness.
        unshed = partial(self.smoother, model, y=y) if len(robustness) else None
        return Smoother(self.design, y, weights, robustness, model, self.threads, unshed)


class SmoothingProblem(WeightedRows):
    """Everything about a smooth but its span.

    `x` is as the `clock` counts it, `y` is measured from `y_offset` in `y_unit`s, and `weights`
    in `weight_unit`s.
    """

    def __init__(self, samples: Samples, spec: SmoothSpec, survey: Survey | None = None) -> None:
        """The rows are copied, unless their `survey` has done so."""
        self.spec, self.threads = spec, thread_count(spec.threads)
        self.degree = degree = int(spec.degree)
        self.robust, self.normalize = bool(spec.robust), bool(spec.normalize)
        weights = None if samples.weights is None else samples.weights.copy()
        samples = samples if survey else samples._replace(y=samples.y.copy(), weights=weights)
        self.samples, self._survey = samples, survey
        self.n, self.predictors = samples.x.shape
        self.clock = Clock(samples.predictors, spec.is_past)
        spec.check_predictors(self.predictors, self.clock.origin is not None)
        self.x = self.clock.rows(samples)
        self.terms = math.comb(self.predictors + degree, degree)
        if self.terms > MAX_TERMS:
            raise InputError(
                Name("degree"),
                f" {degree} in {self.predictors} predictors has {self.terms} terms, and the "
                f"limit is {MAX_TERMS}; use a lower degree or fewer predictors",
            )
        self._ranges = [survey.x_range] if survey else list(map(_extremes, self.x.T))
        self._check_ranges()
        self.design = self._make_design()
        self._scale_weights(None if weights is None else self.arrange(weights))
        self._scale_y(self.arrange(samples.y))

    def arrange(self, values: Floats) -> Floats:
        """A value for each row, from the order given to that of the design."""
        return self.design.targets.arrange(values, self.threads)

    def restore(self, values: Floats) -> Floats:
        """The inverse of `arrange`."""
        return self.design.targets.restore(values, self.threads)

    def _error_in(self, axis: int, fault: str) -> InputError:
        predictors = self.samples.predictors
        unnamed = axis if self.predictors > 1 else None
        column = predictors.names[axis] if predictors.names else unnamed
        message = f"the predictor {predictors.labels[axis]} {fault}"
        return InputError(message, argument="x", column=column)

    def _check_ranges(self) -> None:
        for axis, (low, high) in enumerate(self._ranges):
            if low == high and not self.spec.is_past:  # a rolling fit starts from one row
                rows = "there is only 1 sample" if self.n == 1 else "it is the same in every row"
                advice = "a smooth needs it to vary, so add rows or leave it out"
                raise self._error_in(axis, f"is constant, as {rows}; {advice}")
            if not math.isfinite(4 * (high - low)):
                raise self._error_in(axis, f"runs from {low:g} to {high:g}, too far; rescale it")

    def _scale_y(self, y: Floats) -> None:
        if not isinstance(self.weighted, slice):  # rows of weight 0 must not affect the rounding
            y = np.where(self.weights > 0, y, y[self.weighted[0]])
        low, high = self._survey.y_range if self._survey else _extremes(y)
        exponent = _exponent(max(-low, high))
        self.y_unit = 2.0 ** (exponent - min(max(exponent, -_MAX_Y_EXPONENT), _MAX_Y_EXPONENT))
        # An offset would let later rows change the rounding of a value of the past.
        self.y_offset: float = 0.0 if self.spec.is_past else exact_offset(low, high)
        self.y = y if self.y_unit == 1 and not self.y_offset else (y - self.y_offset) / self.y_unit

    def in_y_units(self, values: Floats) -> Floats:
        """Differences in `y`, as differences in the y given."""
        return values if self.y_unit == 1 else values * self.y_unit

    def as_derivatives(self, estimates: Floats, order: int) -> Floats:
        """Derivatives of `y` by `x`, in the units given."""
        return self.in_y_units(self.clock.per_days(estimates, order))

    def read(self, x: Any) -> tuple[Floats, tuple[int, ...]]:
        """A user's points as rows of `x`, and the shape that a result should have."""
        columns, shape = self.samples.predictors.columns(x)
        return self.clock.points(columns), shape

    def as_y(self, estimates: Floats) -> Floats:
        """Values of `y`, as values of the y given."""
        values = self.in_y_units(estimates)
        return values + self.y_offset if self.y_offset else values

    def may_overflow(self) -> bool:
        """Whether a row may lie so far from those that outweigh it that its fit overflows."""
        if not (self.robust or len(self.weights)):
            return False  # every row weighs in its own fit
        sizes = np.abs(self.samples.x)
        return any(
            ((column < (high - low) / SAFE_RATIO) & (column > 0)).any()
            for column, (low, high) in zip(sizes.T, self._ranges, strict=True)
        )

    def range_of(self, values: Floats) -> float:
        """The range of a value for each row, over the rows that have weight."""
        low, high = _extremes(values[self.weighted])
        return high - low

    def _scale_weights(self, weights: Floats | None) -> None:
        self.weights, self.weight_unit, self.least_root_weight = ONES, 1.0, 1.0
        self.weighted = slice(None)
        if weights is None:
            return
        if not weights.any():
            raise InputError(
                "every weight is zero; at least one row needs a positive weight", argument="weights"
            )
        low, high = _exponent(weights[weights > 0].min()), _exponent(weights.max())
        exponent = max((low + high) // 2, high - _MAX_WEIGHT_EXPONENT) - 1
        self.weight_unit = 4.0 ** (exponent // 2)  # whose root is exact too
        self.weights = weights / self.weight_unit
        if not self.weights.all():
            self.weighted = np.flatnonzero(self.weights)
        self.least_root_weight = math.sqrt(self.weights[self.weighted].min())

    @lazy
    def _deviations(self) -> Floats:
        return np.array([max(_deviation(column), 1e-308) for column in self.samples.x.T])

    @lazy
    def _scales(self) -> Floats:
        """What each predictor is multiplied by before distances are measured."""
        if self.normalize:
            return 1 / self._deviations
        return np.full(self.predictors, 2.0 ** -_exponent(self._deviations.max()))

    def _make_design(self) -> DesignPoints:
        if self.predictors == 1:
            rises = bool(self._survey and self._survey.spacing)
            return UnivariatePoints(self.x, self.spec.is_past, self.threads, rises)
        from nearfit.smoothing.multivariate.design import MultivariatePoints, check_memory

        check_memory(self.n, self.predictors, self.degree)
        return MultivariatePoints(self.samples.x, self._scales, _NEGLIGIBLE * self._deviations)

    def model(self, span: float | None) -> LocalModel:
        """The local fits at `span`, or without one at the window or radius that was asked for."""
        model = local_model(self.spec, span, self.n, self.clock)
        if model.radius and self.predictors > 1:
            radius = model.radius * (1.0 if self.normalize else float(self._scales[0]))
            model = model._replace(radius=min(max(radius, 1 / _MAX_RADIUS), _MAX_RADIUS))
        if self.predictors > 1 or model.widening > 1:
            self.check_distances(self.samples.x, model)
        return model

    def smoother(
        self, model: LocalModel, robustness: Floats = ONES, y: Floats | None = None
    ) -> Smoother:
        if len(robustness) or len(self.weights) or not self._spacing:
            return super().smoother(model, robustness, y)
        y = self.y if y is None else y
        return EvenSmoother(self.design, y, model, self.threads, self._spacing)

    @lazy
    def _spacing(self) -> Spacing | None:
        """The spacing of even x. None for the past, whose method may not depend on later rows."""
        if self.n < LEAST_ROWS or self.predictors > 1 or self.spec.is_past:
            return None
        if self._survey and self._survey.spacing:
            return self._survey.spacing
        targets = self.design.targets
        return find_spacing(targets.points) if targets.ranks is None else None

    def check_distances(self, points: Floats, model: LocalModel) -> None:
        """Raise unless the distances from `points` to the rows can be computed."""
        for axis, (low, high) in enumerate(self._ranges):
            least, most = _extremes(points[:, axis])
            value, distance = max((least, high - least), (most, most - low), key=lambda v: v[1])
            if not math.isfinite(2 * distance * model.widening) or (
                self.predictors > 1 and distance * float(self._scales[axis]) > _MAX_DISTANCE
            ):
                raise self._error_in(
                    axis,
                    f"has {value:g}, which is too far from the other rows to measure distances; "
                    "drop it or transform the predictor",
                )
