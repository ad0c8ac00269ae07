"""The options of a smooth, held and checked in one place.

Every entry point hands its own arguments to `SmoothSpec.of`, which picks the options out by name.
So a new option is a field and a check here, a keyword where users may pass it, and the code that
obeys it.
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Real
from typing import Any, Literal

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of, true_or_false, whole_number
from nearfit.core.inputs.predictors import Predictors
from nearfit.core.inputs.samples import NanPolicy
from nearfit.core.inputs.times.days import exact_days
from nearfit.core.inputs.times.read import Duration, as_durations
from nearfit.core.inputs.times.units import refuse_unfixed_length
from nearfit.core.lazy import lazy
from nearfit.core.storage import State
from nearfit.core.threads import thread_count
from nearfit.smoothing.local.kernels import KERNELS

Span = float | Literal["auto"] | None
Radius = float | Duration | None
KernelName = Literal["tricube", "uniform", "epanechnikov", "triangular"]
Side = Literal["both", "past"]

DEFAULT_SPAN = 0.75
MAX_SPAN = 4
MAX_DEGREE = 6

_UNITS_IN_A_DAY = {"h": 24, "min": 1440, "s": 86400, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}
_SPAN, _WINDOW, _RADIUS = Name("span"), Name("window"), Name("radius")


@dataclass(frozen=True)
class SmoothSpec:
    """What a user asked for, before any row is seen. `nearfit.loess` describes the fields."""

    span: Span = None
    window: int | None = None
    radius: Radius = None
    degree: int = 2
    kernel: KernelName = "tricube"
    side: Side = "both"
    robust: bool = False
    normalize: bool = True
    nan_policy: NanPolicy = "raise"
    threads: int | None = None

    @staticmethod
    def of(arguments: Mapping[str, Any]) -> "SmoothSpec":
        """The options among `arguments`, such as a function's `locals()`. The rest is ignored."""
        options = list(map(arguments.get, _DEFAULTS, _DEFAULTS.values()))
        try:  # the checks are cached, since they would slow a small smooth
            return _remembered(*options)
        except (TypeError, ValueError):  # an option cannot be hashed; the checks will name it
            return SmoothSpec(*options)

    def __post_init__(self) -> None:
        true_or_false(self.robust, "robust")
        true_or_false(self.normalize, "normalize")
        one_of(self.kernel, "kernel", KERNELS)
        one_of(self.side, "side", ("both", "past"))
        one_of(self.nan_policy, "nan_policy", ("raise", "omit"))
        thread_count(self.threads)
        if whole_number(self.degree, "degree") > MAX_DEGREE:
            fault = f" may be at most {MAX_DEGREE}, not {self.degree}"
            raise InputError(Name("degree"), fault, "; a narrower window bends more")
        self._check_width()
        if self.is_past:
            self._refuse_looking_ahead()

    def _check_width(self) -> None:
        if sum(each is not None for each in (self.span, self.window, self.radius)) > 1:
            raise InputError("give only one of ", _SPAN, ", ", _WINDOW, " and ", _RADIUS)
        if isinstance(self.window, Duration) or isinstance(self.span, Duration):
            raise InputError("a duration is the window's ", _RADIUS, "; give it as that")
        if isinstance(self.window, str):
            fault = f" must be a number of rows, not {self.window!r}; for a length of time give "
            raise InputError(_WINDOW, fault, Name("radius", "radius=timedelta(days=7)"))
        if self.window is not None:
            whole_number(self.window, "window", least=1)
        elif self.radius is not None:
            if not _is_positive(self.reach):
                raise InputError(
                    _RADIUS,
                    " must be a positive number, or for dates a duration such as "
                    f"timedelta(days=7), not {self.radius!r}",
                )
        elif not (self.chooses_span or self.span is None or _is_positive(self.span)):
            raise InputError(
                _SPAN, f" must be a positive number, such as 0.3, or 'auto', not {self.span!r}"
            )
        elif self.share and self.share > MAX_SPAN:
            raise InputError(
                _SPAN,
                f" is a share of the rows, not a number of them, and may be at most {MAX_SPAN}, "
                f"not {self.share:g}; for windows of {int(self.share)} rows give ",
                _WINDOW,
                f"={int(self.share)}, or for one polynomial through all the rows use ",
                Name("fit", "nf.fit"),
            )

    def _refuse_looking_ahead(self) -> None:
        if self.robust:
            raise InputError(
                Name("robust"),
                " judges each row against all others, so later ones would change the values of ",
                Name("side", "side='past'"),
                "; give known outliers zero ",
                Name("weights"),
                " instead",
            )
        if self.chooses_span:
            raise InputError(
                Name("span", "span='auto'"),
                " is chosen from all the rows, so later ones would change the values of ",
                Name("side", "side='past'"),
                "; give a ",
                _WINDOW,
                " or a ",
                _RADIUS,
            )

    def check_predictors(self, count: int, are_times: bool) -> None:
        """Refuse options that do not suit `count` predictors, which may be dates or durations."""
        if count > 1 and self.degree > 2:
            fault = f" may be at most 2 with several predictors, not {self.degree}"
            raise InputError(Name("degree"), fault, "; a narrower window bends more")
        if count > 1 and self.is_past:
            fault = f" needs one predictor to put the rows in order, not {count}"
            raise InputError(Name("side", "side='past'"), fault, "; give only the time as x")
        if self.has_duration and (count > 1 or not are_times):
            fault = "there are several predictors" if count > 1 else "x holds plain numbers"
            raise InputError(_RADIUS, f" is a duration, but {fault}; give it as a number")

    def check_order(self, order: Any, predictors: int) -> int:
        """The order of a derivative, if the local polynomials have one of it."""
        if whole_number(order, "order") > self.degree:
            name = "slope" if order == 1 else f"derivative of order {order}"
            fault = f"a smooth of degree {self.degree} has no {name}; use a higher "
            raise InputError(fault, Name("degree"))
        if order > 1 and predictors > 1:
            fault = f" may be at most 1 with several predictors, not {order}"
            raise InputError(Name("order"), fault, "; take differences of the slopes")
        return int(order)

    @lazy
    def chooses_span(self) -> bool:
        return isinstance(self.span, str) and self.span == "auto"

    @lazy
    def is_past(self) -> bool:
        return self.side == "past"

    @lazy
    def share(self) -> float | None:
        """The span as a number. None if it is to be chosen, or a window or radius stands for it."""
        if self.span is None:
            return DEFAULT_SPAN if self.window is self.radius is None else None
        return None if isinstance(self.span, str) else float(self.span)

    @lazy
    def has_duration(self) -> bool:
        """Whether the radius was given as a duration."""
        return isinstance(self.radius, Duration)

    @lazy
    def reach(self) -> Any:
        """The radius as a number, in days if it is a duration."""
        if not self.has_duration:
            return self.radius
        duration = as_durations([self.radius], "radius")
        refuse_unfixed_length(duration, "radius")
        return float(exact_days(duration[0]))

    def state(self) -> State:
        """The options that are saved, as plain data, which `of` reads."""
        return {
            "span": self.share or self.span,
            "window": self.window and int(self.window),
            "radius": self.reach and float(self.reach),
            "kernel": self.kernel,
            "side": self.side,
            "degree": int(self.degree),
            "robust": bool(self.robust),
            "normalize": bool(self.normalize),
        }

    def describe(self, span: float | None, predictors: Predictors | None = None) -> str:
        """The width and degree, and the options that are not the usual ones, as arguments."""
        if self.radius is not None:
            radius = float(self.reach)
            is_of_times = predictors and len(predictors.origins) == 1 and predictors.has_times
            is_time = self.has_duration or is_of_times
            width = f"radius={_in_words(radius)}" if is_time else f"radius={radius:.4g}"
        elif self.window is not None:
            width = f"window={self.window}"
        else:
            width = "span='auto'" if span is None else f"span={span:.4g}"
        others = (name for name in ("kernel", "side") if getattr(self, name) != _DEFAULTS[name])
        parts = [width, f"degree={self.degree}", *(f"{n}={getattr(self, n)!r}" for n in others)]
        return ", ".join(parts) + ", robust=True" * bool(self.robust)


_DEFAULTS = {field.name: field.default for field in fields(SmoothSpec)}
_remembered = lru_cache(maxsize=64, typed=True)(SmoothSpec)


def _is_positive(value: Any) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and 0 < value <= sys.float_info.max


def _in_words(days: float) -> str:
    """A duration in the longest unit that it fills, such as "50 ms"."""
    if days >= 1:
        return f"{days:.4g} day{'s' * (days != 1)}"
    unit = next((unit for unit, count in _UNITS_IN_A_DAY.items() if days * count > 0.99995), "ns")
    return f"{days * _UNITS_IN_A_DAY[unit]:.4g} {unit}"
