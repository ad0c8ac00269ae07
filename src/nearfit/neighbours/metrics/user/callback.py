"""Metrics that are Python functions. Kernels call them by address, so one kernel serves all."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from nearfit.core.arrays import Array, Floats, Ints, read_only
from nearfit.core.errors import InputError, Message
from nearfit.core.inputs.convert import is_missing
from nearfit.core.jit.decorators import inline
from nearfit.core.jit.numba_private.calls import emit_reraise
from nearfit.core.simd import primitive, unsigned
from nearfit.neighbours.metrics.base import (
    TRIANGLE_ROUNDING,
    BaseMetric,
    Measure,
    Operands,
    Refinement,
)
from nearfit.neighbours.metrics.checks import query_and_row
from nearfit.neighbours.metrics.user.machine_code import (
    MachineCode,
    scratch_space,
    taking_read_only,
)
from nearfit.neighbours.points.base import PointSet

_NEARLY_RIGHT = TRIANGLE_ROUNDING / 10


class Callee(NamedTuple):
    """How a kernel calls a function."""

    in_python: int  # the address of the Python function `measure(query, row)`
    machine_code: int  # its address, or 0 if there is none
    scratch: int
    tolerance: float  # the relative error that a distance beyond the limit may have
    gives_upper_bounds: bool


Callees = tuple[Callee, Callee]  # a distance and its lower bound


class CallbackMetric(BaseMetric):
    """A metric whose distance is `function(query, point)`."""

    function: Callable[[Any, Any], float]
    holds_gil = True
    machine_code: MachineCode | None = None
    """Set by `prepare`, if the function has any."""
    gives_upper_bounds = False
    """Whether a bound from the machine code will do in place of Python's value."""

    def configure(self, points: PointSet) -> None:
        self.cost = 200.0

    @property
    def measure(self) -> Measure:
        return _measure

    def operands(self, points: PointSet, queries: PointSet) -> Operands:
        by_rows = self.by_rows(points, queries)
        rows, code = read_only(np.ascontiguousarray(queries.array)), self.machine_code
        address, scratch = (code.address, scratch_space().ctypes.data) if code else (0, 0)
        # A tree prunes by distances beyond the limit too, so those must be nearly right.
        tolerance = _NEARLY_RIGHT if self.obeys_triangle else math.inf
        callee = Callee(id(by_rows), address, scratch, tolerance, self.gives_upper_bounds)
        return Operands(rows, callee, by_rows)

    def by_rows(self, points: PointSet, queries: PointSet) -> Callable[[int, int], float]:
        """The function of a query's row and a point's, with errors that name them."""
        function = taking_read_only(self.function)
        sources, targets = queries.values(), points.values()

        def measure(query: int, row: int) -> float:
            try:
                value = function(sources[query], targets[row])
                number = float(value) if isinstance(value, float | int) else _as_number(value)
            except Exception as error:
                error.add_note(Message("while measuring ", query_and_row(query, row)))
                raise
            if number != number:
                shown = "NaN" if _is_number(value) else repr(value)
                start, end = f"{self.name} returned {shown} for ", "; it must return a number"
                if _has_gap(sources[query]) or _has_gap(targets[row]):
                    end += " even where a value is missing, or such rows must be dropped"
                raise InputError(start, query_and_row(query, row), end, argument="points")
            return number

        return measure


def _has_gap(point: Any) -> bool:
    is_row = isinstance(point, list | tuple) or getattr(point, "ndim", 0) == 1
    return any(map(is_missing, point if is_row else [point]))


def _is_number(value: Any) -> bool:
    return hasattr(value, "__float__") and np.size(value) == 1 and not np.iscomplexobj(value)


def _as_number(value: Any) -> float:
    return float(np.asarray(value).item()) if _is_number(value) else math.nan


@primitive
def _call_compiled(typing: Any, address: Any, query: Any, point: Any, scratch: Any) -> Any:
    """The value and error that the machine code at `address` gives: see `MachineCode`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double, arguments = ir.DoubleType(), values[1:]
        kind = ir.FunctionType(double, [argument.type for argument in arguments])
        value = builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)
        error = builder.load(builder.inttoptr(arguments[-1], double.as_pointer()))
        return context.make_tuple(builder, signature.return_type, [value, error])

    return types.UniTuple(types.float64, 2)(*[types.intp] * 4), emit


@primitive
def _call_python(typing: Any, address: Any, query: Any, row: Any) -> Any:
    """The float that the Python function at `address` returns. What it raises ends the kernel."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        numbers = [python.long_from_longlong(value) for value in values[1:]]
        result = python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), numbers)
        for number in numbers:
            python.decref(number)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(lock)
            emit_reraise(context, builder)
        value = python.float_as_double(result)
        python.decref(result)
        python.gil_release(lock)
        return value

    return types.float64(types.intp, types.int64, types.int64), emit


@inline
def _measure(
    queries: Array, query: int, points: Array, row: int, limit: float, callee: Callee
) -> Any:
    """Call Python, unless machine code gives Python's exact value or rules the point out."""
    if callee.machine_code:
        u, v = queries[unsigned(query)].ctypes.data, points[unsigned(row)].ctypes.data
        value, error = _call_compiled(callee.machine_code, u, v, callee.scratch)
        if error == 0 and value == value:
            return value
        if error <= callee.tolerance * abs(value):
            if value - 2 * error > limit:
                return value
            if callee.gives_upper_bounds:
                return value + 2 * error
    return _call_python(callee.in_python, query, row)


def with_lower_bound(distance: Operands, bound: Operands) -> Refinement:
    """The refinement of one function by another, from the operands of each."""
    callees = distance.constants, bound.constants._replace(tolerance=_NEARLY_RIGHT)
    operands = Operands(distance.queries, callees, (distance, bound))
    return Refinement(operands, _start_query, _lower_bound, _measure_rows)


@inline
def _start_query(queries: Array, query: int, callees: Callees) -> None:
    pass


@inline
def _lower_bound(queries: Array, query: int, points: Array, row: int, callees: Callees) -> Any:
    return _measure(queries, query, points, row, -np.inf, callees[1])


@inline
def _measure_rows(
    queries: Array,
    query: int,
    points: Array,
    rows: Ints,
    limit: float,
    callees: Callees,
    out: Floats,
) -> None:
    out[0] = _measure(queries, query, points, rows[0], limit, callees[0])
