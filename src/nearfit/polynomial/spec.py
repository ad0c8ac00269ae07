"""The options of a fit, held and checked in one place.

Every entry point hands its own arguments to `FitSpec.of`, which picks the options out by name. So
a new option is a field and a check here, a keyword where users may pass it, and the code that
obeys it. Nothing in between has to pass it on.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Real
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of, true_or_false, whole_number
from nearfit.core.inputs.samples import NanPolicy
from nearfit.core.lazy import lazy
from nearfit.core.threads import thread_count
from nearfit.polynomial.basis.model import Model, Term, check_size, full_model, model_of

Degree = int | Literal["auto"] | None
Errors = Literal["equal", "unequal", "autocorrelated"]
Powers = Iterable[int] | Iterable[Sequence[int]]
"""The argument `terms`, as users give it."""


@dataclass(frozen=True)
class FitSpec:
    """What a user asked for, before any row is seen. `nearfit.fit` describes the fields."""

    degree: Degree = None
    terms: tuple[Term, ...] | None = None
    intercept: bool = True
    max_error: float | None = None
    max_degree: int | None = None
    robust: bool = False
    nan_policy: NanPolicy = "raise"
    threads: int | None = None

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "FitSpec":
        """The options among `arguments`, such as a function's `locals()`. The rest is ignored."""
        try:
            options = _pick_options(arguments)
        except KeyError:  # not every entry point has every option
            options = _pick_options({**_DEFAULTS, **arguments})
        if (terms := options[_TERMS_PLACE]) is not None:
            options = (*options[:_TERMS_PLACE], _read_terms(terms), *options[_TERMS_PLACE + 1 :])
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
            one_of(self.degree, "degree", ["auto"])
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

    def _check_search(self) -> None:
        if self.terms is not None or self.degree not in (None, "auto"):
            raise InputError("give only one of ", _DEGREE, ", ", _TERMS, " and ", _MAX_ERROR)
        if (bound := self.max_error) is None:
            return
        if not (isinstance(bound, Real) and float(bound) >= 0):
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
        return (
            self.lowest_degree if self.degree is None or self.degree == "auto" else int(self.degree)
        )

    def model(self, predictors: int) -> Model:
        """The terms to fit. If the degree is still to be chosen, those of the lowest."""
        if self.terms is None:
            return full_model(predictors, self._first_degree, self.intercept)
        for term in self.terms:
            if len(term) != predictors:
                raise InputError(
                    f"the term {term} needs one power for each of {predictors} predictors",
                    argument="terms",
                )
        return model_of(self.terms)


_DEFAULTS = {field.name: field.default for field in fields(FitSpec)}
_TERMS_PLACE = list(_DEFAULTS).index("terms")
_DEGREE, _TERMS, _MAX_ERROR = Name("degree"), Name("terms"), Name("max_error")

_pick_options = itemgetter(*_DEFAULTS)
_remembered = lru_cache(maxsize=64, typed=True)(FitSpec)


def _read_terms(terms: Any) -> tuple[Term, ...]:
    """A user's `terms` as rows of exponents."""
    if isinstance(terms, str) or not np.iterable(terms):
        raise InputError(
            _TERMS, f" must list powers, such as [0, 2] or [(0, 0), (1, 1)], not {terms!r}"
        )
    rows = [np.ravel(term).tolist() for term in terms]
    for power in (power for row in rows for power in row):
        if type(power) is not int or power < 0:
            raise InputError(_TERMS, f" has {power!r}; a power is a whole number of at least 0")
    if not rows:
        raise InputError(_TERMS, " is empty; list at least one")
    if len(set(map(tuple, rows))) < len(rows):
        raise InputError(_TERMS, f" lists {tuple(max(rows, key=rows.count))} twice; list each once")
    return tuple(map(tuple, rows))
