"""The options of a fit, held and checked in one place.

Every entry point hands its own arguments to `FitSpec.of`, which picks the options out by name. So
a new option is a field and a check here, a keyword where users may pass it, and the code that
obeys it. Nothing in between has to pass it on.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Real
from operator import itemgetter
from typing import Any, Literal, get_args

import numpy as np

from nearfit.core.errors import InputError, Name, Translation
from nearfit.core.inputs.checks import near_match, one_of, true_or_false, whole_number
from nearfit.core.inputs.convert import as_floats
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import NanPolicy
from nearfit.core.lazy import lazy
from nearfit.core.text import counted
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis.model import (
    Model,
    Term,
    check_size,
    full_model,
    model_of,
    restrained_model,
)
from nearfit.polynomial.basis.restraints import Point

Degree = int | Literal["auto"] | None
Errors = Literal["equal", "unequal", "autocorrelated"]
Powers = Iterable[int] | Iterable[Sequence[int]]
"""The argument `terms`, as users give it."""
Points = Iterable[Any]
"""The argument `through`, as users give it."""


@dataclass(frozen=True)
class FitSpec:
    """What a user asked for, before any row is seen. `nearfit.fit` describes the fields."""

    degree: Degree = None
    terms: tuple[Term, ...] | None = None
    intercept: bool = True
    max_error: float | None = None
    max_degree: int | None = None
    robust: bool = False
    ridge: float = 0.0
    through: tuple[tuple[Any, ...], ...] | None = None  # each x, which may be a date, and then y
    errors: Errors = "equal"
    lags: int | None = None
    nan_policy: NanPolicy = "raise"
    threads: int | None = None

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "FitSpec":
        """The options among `arguments`, such as a function's `locals()`. The rest is ignored."""
        terms, through = arguments.get("terms"), arguments.get("through")
        if terms is not None or through is not None:
            arguments = {**arguments, "terms": _read_terms(terms), "through": _read_points(through)}
        try:
            options = _pick_options(arguments)
        except KeyError:  # not every entry point has every option
            options = _pick_options({**_DEFAULTS, **arguments})
        try:  # checking anew would take a tenth of the time of a small fit
            return _remembered(*options)
        except TypeError:  # an option that cannot be hashed, which the checks will name
            return FitSpec(*options)

    def __post_init__(self) -> None:
        true_or_false(self.intercept, "intercept")
        true_or_false(self.robust, "robust")
        one_of(self.nan_policy, "nan_policy", ("raise", "omit"))
        thread_count(self.threads)
        if self.max_degree is not None:
            check_size(degree=whole_number(self.max_degree, "max_degree", self.lowest_degree))
        if isinstance(self.degree, str):
            if self.degree != "auto":
                hint = near_match(self.degree, ["auto"])
                raise InputError(
                    _DEGREE, f" must be a whole number or 'auto', not {self.degree!r}{hint}"
                )
        elif self.degree is not None:
            whole_number(self.degree, "degree")
        if self.chooses_degree:
            self._check_search()
        elif self.terms is not None:
            self._check_terms(self.terms)
        elif self.degree is None:
            raise InputError(
                "give a ", _DEGREE, " (a number or 'auto'), ", _TERMS, " or ", _MAX_ERROR
            )
        else:
            self.model(predictors=1)  # refuses a degree that is too high, or that leaves no term
        if isinstance(self.ridge, bool) or not (
            isinstance(self.ridge, Real) and 0 <= as_floats(self.ridge, "ridge") < np.inf
        ):
            raise InputError(
                Name("ridge"),
                f" must be a finite number of at least 0, not {self.ridge!r}: it is the cost of "
                "the squares of the coefficients",
            )
        self._check_errors()

    def _check_errors(self) -> None:
        one_of(self.errors, "errors", get_args(Errors))
        if self.lags is not None:
            whole_number(self.lags, "lags")
            if self.errors != "autocorrelated":
                needed = " needs ", Name("errors"), " to be 'autocorrelated'"
                raise InputError(Name("lags"), *needed, "; set that, or leave it out")
        if self.robust and self.errors != "equal":
            raise InputError(
                Name("errors"),
                " measures the noise by every residual, and ",
                Name("robust"),
                " takes large ones for outliers; give only one, or drop the outliers first",
            )

    def _check_search(self) -> None:
        if self.terms is not None or self.degree not in (None, "auto"):
            raise InputError("give only one of ", _DEGREE, ", ", _TERMS, " and ", _MAX_ERROR)
        if (bound := self.max_error) is None:
            return
        if isinstance(bound, bool) or not (
            isinstance(bound, Real) and as_floats(bound, "max_error") >= 0
        ):
            raise InputError(_MAX_ERROR, f" must be a number of at least 0, not {bound!r}")
        if self.robust:
            conflict = " bounds every residual, and ", Name("robust"), " ignores some"
            raise InputError(_MAX_ERROR, *conflict, "; give only one")

    def _check_terms(self, terms: tuple[Term, ...]) -> None:
        degrees = list(map(sum, terms))
        check_size(len(terms), max(degrees))
        if self.degree not in (None, max(degrees)):
            mismatch = f" has degree {max(degrees)}, not {self.degree}"
            raise InputError(_TERMS, mismatch, "; leave ", _DEGREE, " out")
        if 0 in degrees and not self.intercept:
            dropped = Name("intercept", "intercept=False")
            raise InputError(_TERMS, " has the constant, which ", dropped, " leaves out; drop one")

    @lazy
    def chooses_degree(self) -> bool:
        """Whether the degree is to be found from the rows."""
        return self.degree == "auto" or self.max_error is not None

    @property
    def lowest_degree(self) -> int:
        return 0 if self.intercept else 1

    @lazy
    def _first_degree(self) -> int:
        if self.degree is None or self.degree == "auto":
            return self.lowest_degree
        return int(self.degree)

    def model(self, predictors: int) -> Model:
        """The terms to fit. If the degree is still to be chosen, those of the lowest."""
        if self.terms is None:
            return full_model(predictors, self._first_degree, self.intercept)
        for term in self.terms:
            if len(term) != predictors:
                raise InputError(
                    f"the term {term} needs one power for each predictor, and x has {predictors}",
                    argument="terms",
                )
        return model_of(self.terms)

    @lazy
    def needs_all_rows(self) -> bool:
        """Whether the rows must be in memory together, to be ranked or put in order."""
        return bool(self.robust) or self.errors == "autocorrelated"

    @lazy
    def is_restrained(self) -> bool:
        return bool(self.ridge or self.through)

    def equations(self, predictors: Predictors) -> Model:
        """The model with its restraints, for a fit whose terms are known."""
        return self.restrained(self.model(len(predictors.origins)), predictors)

    def restrained(self, model: Model, predictors: Predictors) -> Model:
        """`model` with the ridge and the points. `predictors` turn the points' dates into days."""
        if not self.is_restrained:
            return model
        points = _numeric_points(self.through, predictors) if self.through else ()
        return restrained_model(model.terms, float(self.ridge), points)


_DEFAULTS = {field.name: field.default for field in fields(FitSpec)}
_DEGREE, _TERMS, _MAX_ERROR, _THROUGH = map(Name, ("degree", "terms", "max_error", "through"))
_OF_THROUGH = Translation({"x": Name("through", "the x of through")})

_pick_options = itemgetter(*_DEFAULTS)
_remembered = lru_cache(maxsize=64, typed=True)(FitSpec)


def _read_terms(terms: Any) -> tuple[Term, ...] | None:
    """A user's `terms` as rows of exponents."""
    if terms is None:
        return None
    if isinstance(terms, str) or not np.iterable(terms):
        raise InputError(
            _TERMS, f" must list powers, such as [0, 2] or [(0, 0), (1, 1)], not {terms!r}"
        )
    rows = [list(term) if _is_sequence(term) else [term] for term in terms]
    rows = [[p.item() if getattr(p, "shape", None) == () else p for p in row] for row in rows]
    for power in (power for row in rows for power in row):
        if type(power) is not int or power < 0:
            raise InputError(_TERMS, f" has {power!r}; a power is a whole number of at least 0")
    if not rows:
        raise InputError(_TERMS, " is empty; list at least one")
    if len(set(map(tuple, rows))) < len(rows):
        raise InputError(_TERMS, f" lists {tuple(max(rows, key=rows.count))} twice; list each once")
    return tuple(map(tuple, rows))


def _read_points(through: Any) -> tuple[tuple[Any, ...], ...] | None:
    """A user's `through` as flat rows. A point is (x, y), ((a, b), y) or (a, b, y)."""
    if through is None:
        return None
    if hasattr(through, "columns"):
        raise InputError(_THROUGH, " must list points (x, y), not be a frame; zip its columns")
    points: list[Any] = list(through) if _is_sequence(through) else [None]
    if points and not _is_sequence(points[-1]):
        points = [points]  # the last entry is a y, so this is a single point
    rows = []
    for point in points:
        row = tuple(point) if _is_sequence(point) else ()
        row = (*row[0], row[1]) if len(row) == 2 and _is_sequence(row[0]) else row
        if len(row) < 2 or any(map(_is_sequence, row)) or not isinstance(row[-1], Real):
            example = "such as [(0, 0), (10, 4.2)]"
            raise InputError(_THROUGH, f" must list points (x, y), {example}, not {through!r}")
        rows.append(row)
    return tuple(rows) or None


def _is_sequence(value: Any) -> bool:
    if isinstance(value, int | float | str | bytes | Mapping | Set):
        return False
    return isinstance(value, tuple | list) or np.iterable(value)


@lru_cache(maxsize=64)
def _numeric_points(
    through: tuple[tuple[Any, ...], ...], predictors: Predictors
) -> tuple[Point, ...]:
    """The distinct points, with dates as days."""
    points, count = [], len(predictors.origins)
    for *x, y in through:
        if len(x) != count:
            needs = f"needs {counted(count, 'value')} of x and then y"
            raise InputError(_THROUGH, f" has the point {(*x, y)}, but each {needs}")
        with _OF_THROUGH:
            points.append((*predictors.read(x)[0][0].tolist(), float(as_floats(y, "through"))))
        if not np.isfinite(points[-1]).all():
            raise InputError(_THROUGH, f" has the point {(*x, y)}; every value must be finite")
    return tuple(dict.fromkeys(points))
