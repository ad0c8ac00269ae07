"""When a user's function is compiled, and when it must be compiled again."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import islice
from types import MethodType
from typing import Any

import numpy as np

from nearfit.core.arrays import Floats
from nearfit.neighbours.metrics.user.changes import fingerprint
from nearfit.neighbours.metrics.user.machine_code import (
    MachineCode,
    as_partial,
    is_compiled_by_user,
    wrap,
)
from nearfit.neighbours.points.rows import pseudo_random

_WORTH_COMPILING = 0.1  # seconds in Python; compiling takes a little less
_TIMED_CALLS, _SAMPLE = 4, 32
_MOST_REMEMBERED = 4  # few, since each keeps alive all that its function reads
_TOO_SOON = "too little time has been spent in it"


class Compilation:
    """The machine code of one function for rows of one width, or the reason why it has none."""

    def __init__(self, function: Callable[[Any, Any], float], dim: int) -> None:
        self.function, self.dim, self._lock = function, dim, threading.Lock()
        self._start_again()

    def _start_again(self) -> None:
        self.code: MachineCode | None = None
        self.why_not = None if is_compiled_by_user(self.function) else _TOO_SOON
        self._is_current: Callable[[], bool] | None = None  # set once compiling has been tried
        self._seconds_per_call: float | None = None
        self._calls = 0.0

    def code_for(self, queries: Floats, points: Floats, calls: float) -> MachineCode | None:
        """The machine code, if there can be any, once these and earlier calls repay compiling."""
        with self._lock:
            if self._is_current is not None and not self._is_current():
                self._start_again()
            if self._is_current is None:
                self._calls += calls
                if is_compiled_by_user(self.function):
                    self._wrap()
                elif self._is_worthwhile(queries, points):
                    self._compile(list(_some_pairs(queries, points)))
            if self.code and "raise" in np.geterr().values():  # our code overflows in silence
                return self.code if is_compiled_by_user(self.function) else None
            return self.code

    def _wrap(self) -> None:
        def frozen() -> Any:  # Numba copies the arguments of a partial into the code
            given = as_partial(self.function)
            return fingerprint((given.args, *given.keywords.items()))

        seen = frozen()
        self.code, self._is_current = wrap(self.function, self.dim), lambda: frozen() == seen

    def _is_worthwhile(self, queries: Floats, points: Floats) -> bool:
        if self._seconds_per_call is None:
            if self._calls < 16 * _TIMED_CALLS:  # timing would be a good part of the work
                return False
            pairs = islice(_some_pairs(queries, points), _TIMED_CALLS)
            self._seconds_per_call = sorted(self._call(*pair)[1] for pair in pairs)[1]
        return self._calls * self._seconds_per_call >= _WORTH_COMPILING

    def _call(self, query: Floats, point: Floats) -> tuple[float, float]:
        """Python's value, or NaN if it fails, and the seconds that it took."""
        with np.errstate(all="ignore"):
            start = time.perf_counter()
            try:
                value = self.function(query, point)
                seconds = time.perf_counter() - start
                return float(np.asarray(value).item()), seconds
            except Exception:  # the search reports it, if it measures this pair
                return math.nan, time.perf_counter() - start

    def _compile(self, pairs: list[tuple[Floats, Floats]]) -> None:
        from nearfit.neighbours.metrics.user.compiler.captured import Captured
        from nearfit.neighbours.metrics.user.compiler.compile import compile_function

        captured = Captured()
        try:
            code = compile_function(self.function, self.dim, captured)
        except Exception as error:  # whatever the compiler cannot do, Python still can
            self.why_not = str(error) or type(error).__name__
        else:
            results = [code.run(*pair) for pair in pairs]
            self.why_not = self._fault(code, pairs, results)
            if self.why_not is None:
                errors = (error for value, error in results if not math.isnan(value))
                self.code = code._replace(is_exact=not any(errors))
        self._is_current = captured.is_current

    def _fault(
        self,
        code: MachineCode,
        pairs: list[tuple[Floats, Floats]],
        results: list[tuple[float, float]],
    ) -> str | None:
        """Why the code is of no use, going by its results on a sample."""
        failures = [reason for value, reason in results if math.isnan(value)]
        if 2 * len(failures) > len(results):
            return code.reasons[int(max(failures, key=failures.count))]
        # The library takes a few calls that Python would refuse, such as list @ list.
        sample = zip(pairs, results, strict=True)
        answered = ((pair, *result) for pair, result in sample if not math.isnan(result[0]))
        for pair, value, error in islice(answered, _TIMED_CALLS):
            expected = self._call(*pair)[0]
            if value != expected and not abs(value - expected) <= error:
                return "Python gives other values"
        return None


_remembered: OrderedDict[tuple[int, ...], Compilation] = OrderedDict()


def compilation_of(function: Any, dim: int) -> Compilation:
    """The same object for the same function, so that separate searches share its code."""
    is_method = type(function) is MethodType  # which is a new object each time that it is named
    key = *map(id, (function.__func__, function.__self__) if is_method else (function,)), dim
    known = _remembered.pop(key, None)
    compilation = _remembered[key] = known or Compilation(function, dim)
    if len(_remembered) > _MOST_REMEMBERED:
        _remembered.popitem(last=False)
    return compilation


def _some_pairs(queries: Floats, points: Floats) -> Iterator[tuple[Floats, Floats]]:
    picks = pseudo_random(2 * _SAMPLE).reshape(-1, 2).tolist()
    return ((queries[a % len(queries)], points[b % len(points)]) for a, b in picks)
