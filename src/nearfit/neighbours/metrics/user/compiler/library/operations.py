"""The list of operations that may be compiled, each with the library's code that replaces it."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearfit.neighbours.metrics.user.compiler.library import (
    arrays,
    built_ins,
    functions,
    indexing,
    numbers,
    operators,
    statistics,
    vectors,
)
from nearfit.neighbours.metrics.user.compiler.library.arrays import is_array
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    BoundMethod,
    GrowingList,
    Slice,
    append,
    as_tuple,
    as_vector,
    extend,
    length,
    list_of,
    transposed,
)
from nearfit.neighbours.metrics.user.compiler.library.numbers import approx
from nearfit.neighbours.metrics.user.compiler.library.vectors import elementwise, fold, total
from nearfit.neighbours.metrics.user.compiler.primitives import refuse, unknown


def _operators() -> dict[Any, Callable[..., Any]]:
    """By operator, what it does to numbers that are not all scalars, or to lists."""
    comparisons = operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne
    return {
        operator.add: operators.add,
        operator.sub: partial(operators.of_approx, numbers.subtract),
        operator.mul: operators.multiply,
        operator.truediv: partial(operators.of_approx, numbers.divide),
        operator.floordiv: partial(operators.part_of_divmod, 0),
        operator.mod: partial(operators.part_of_divmod, 1),
        operator.pow: numbers.power,
        operator.lshift: partial(operators.shift, operator.mul),
        operator.rshift: partial(operators.shift, operator.floordiv),
        operator.neg: lambda a: numbers.negate(approx(a)),
        abs: lambda a: numbers.absolute(approx(a)),
        **{
            each: partial(operators.of_approx, partial(numbers.compare, each))
            for each in comparisons
        },
        **dict.fromkeys(
            (operator.and_, operator.or_, operator.xor),
            lambda a, b: refuse("it uses the bits of {}", a),
        ),
    }


def _functions_of_numbers() -> dict[tuple[str, str], Any]:
    """By their names in `math` and in NumPy."""
    alike = "cbrt exp exp2 expm1 log log2 log10 log1p sinh tanh".split()  # noqa: SIM905
    inverses = "sin cos tan sinh cosh tanh".split()  # noqa: SIM905
    monotone = {name: name for name in alike} | {f"a{name}": f"arc{name}" for name in inverses}
    return {
        **{(name, theirs): partial(numbers.monotone, name) for name, theirs in monotone.items()},
        **{(name, name): partial(numbers.gentle, name) for name in ("sin", "cos")},
        ("tan", "tan"): numbers.tan,
        ("cosh", "cosh"): lambda x: numbers.monotone("cosh", abs(x)),
        ("sqrt", "sqrt"): numbers.sqrt,
        ("fabs", "fabs"): functions.fabs,
        ("atan2", "arctan2"): numbers.arctan2,
        ("pow", "float_power"): functions.float_power,
        ("hypot", "hypot"): functions.hypot,
        ("radians", "radians"): partial(numbers.scaled, math.pi / 180),
        ("degrees", "degrees"): partial(numbers.scaled, 180 / math.pi),
        ("radians", "deg2rad"): partial(numbers.scaled, math.pi / 180),
        ("degrees", "rad2deg"): partial(numbers.scaled, 180 / math.pi),
        ("isnan", "isnan"): numbers.is_nan,
        ("isinf", "isinf"): functions.is_infinite,
        ("isfinite", "isfinite"): functions.is_finite,
    }


def _ufuncs() -> dict[Any, Any]:
    """By NumPy function, what it does to each element."""
    steps = {np.floor: "floor", np.ceil: "ceil", np.trunc: "trunc", np.rint: "rint"}
    return {
        **{getattr(np, name): code for (_, name), code in _functions_of_numbers().items()},
        **{ufunc: partial(numbers.step, f"llvm.{name}.f64") for ufunc, name in steps.items()},
        np.abs: abs,
        np.add: operator.add,
        np.subtract: operator.sub,
        np.multiply: operator.mul,
        np.divide: operator.truediv,
        np.power: operator.pow,
        np.mod: operator.mod,
        np.negative: operator.neg,
        np.equal: operator.eq,
        np.not_equal: operator.ne,
        np.square: functions.square,
        np.sign: numbers.sign,
        np.maximum: numbers.larger,
        np.minimum: numbers.smaller,
        np.logical_and: partial(functions.logical, operator.and_),
        np.logical_or: partial(functions.logical, operator.or_),
        np.logical_xor: partial(functions.logical, operator.xor),
        np.logical_not: operators.logical_not,
    }


def _reductions() -> dict[str, Any]:
    """By name, NumPy's functions of a vector that take an axis."""
    counting = {
        "sum": total,
        "mean": vectors.mean,
        "any": vectors.any_true,
        "all": vectors.all_true,
    }
    counting |= {"count_nonzero": vectors.count_true}
    others = {
        "max": partial(fold, numbers.larger),
        "min": partial(fold, numbers.smaller),
        "prod": partial(fold, vectors.loose_product),
        "ptp": statistics.spread,
        "cumsum": statistics.running_totals,
        "sort": statistics.in_order,
        "median": statistics.median,
        "nansum": statistics.nan_sum,
        "nanmean": statistics.nan_mean,
    }
    others |= {"amax": others["max"], "amin": others["min"]}
    both: dict[str, Any] = counting | others
    return {
        name: partial(functions.reduction, code, name in counting) for name, code in both.items()
    }


_NUMPY: dict[str, Any] = {
    **_reductions(),
    "allclose": functions.all_close,
    "arange": arrays.arange,
    "around": functions.round_each,
    "array": arrays.array,
    "array_equal": lambda a, b: vectors.all_true(
        elementwise(operator.eq, as_vector(a), as_vector(b))
    ),
    "asarray": arrays.asarray,
    "average": statistics.average,
    "clip": functions.clip,
    "copy": vectors.copy,
    "corrcoef": statistics.correlations,
    "diff": functions.diff,
    "dot": vectors.dot,
    "empty": partial(arrays.filled, False),
    "empty_like": partial(arrays.filled_like, False),
    "float64": lambda value: float(unknown(value)),
    "full": arrays.full,
    "inner": lambda a, b: vectors.dot(as_vector(a), as_vector(b)),
    "isclose": functions.are_close,
    "matmul": vectors.dot,
    "ones": partial(arrays.filled, True),
    "ones_like": partial(arrays.filled_like, True),
    "ravel": arrays.flat,
    "round": functions.round_each,
    "std": statistics.deviation,
    "var": statistics.variance,
    "where": functions.where,
    "zeros": partial(arrays.filled, False),
    "zeros_like": partial(arrays.filled_like, False),
}
_ALSO_METHODS = "all any copy cumsum dot max mean min prod ravel round std sum var"
_ARRAY_METHODS = {name: _NUMPY[name] for name in _ALSO_METHODS.split()} | {
    "astype": arrays.array,
    "clip": functions.clip_method,
    "flatten": lambda array: vectors.copy(arrays.flat(array)),
    "reshape": arrays.reshaped,
}
_LIST_METHODS = {"append": append, "extend": extend}
_IN_PLACE = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift"

OPERATIONS: dict[Any, Any] = {
    **{each: partial(operators.apply, each, code) for each, code in _operators().items()},
    **{
        getattr(operator, f"i{name.rstrip('_')}"): partial(
            operators.in_place, getattr(operator, name)
        )
        for name in _IN_PLACE.split()
    },
    operator.matmul: vectors.dot,
    operator.invert: operators.invert,
    operator.not_: operators.logical_not,
    operator.contains: operators.contains,
    operator.getitem: indexing.get,
    operator.setitem: indexing.assign,
    # Built-in functions.
    all: partial(built_ins.on_iterable, vectors.all_true),
    any: partial(built_ins.on_iterable, vectors.any_true),
    bool: built_ins.truth,
    divmod: numbers.divide_with_remainder,
    enumerate: built_ins.enumerated,
    float: built_ins.to_float,
    int: partial(numbers.step_to_int, "llvm.trunc.f64"),
    len: built_ins.checked_length,
    list: list_of,
    map: built_ins.mapped,
    max: partial(built_ins.extreme, numbers.larger),
    min: partial(built_ins.extreme, numbers.smaller),
    pow: lambda a, b: a**b,
    range: indexing.span,
    reversed: built_ins.backwards,
    round: built_ins.rounded,
    slice: Slice,
    sorted: lambda values: list_of(statistics.in_order(built_ins.as_indexable(values))),
    sum: partial(built_ins.on_iterable, total),
    tuple: as_tuple,
    zip: built_ins.zipped,
    # math
    **{getattr(math, name): code for (name, _), code in _functions_of_numbers().items()},
    **{
        getattr(math, name): partial(numbers.step_to_int, f"llvm.{name}.f64")
        for name in ("floor", "ceil", "trunc")
    },
    math.dist: functions.dist,
    math.erf: partial(numbers.monotone, "erf"),
    math.isclose: functions.math_is_close,
    math.log: numbers.log,
    math.prod: partial(built_ins.on_iterable, partial(fold, vectors.loose_product)),
    math.fsum: lambda values: float(total(built_ins.as_indexable(values))),
    # NumPy
    **{ufunc: partial(functions.ufunc, code, ufunc.nin) for ufunc, code in _ufuncs().items()},
    **{getattr(np, name): code for name, code in _NUMPY.items()},
    np.linalg.norm: vectors.norm,
}


def attribute(value: Any, name: str) -> Any:
    """`value.name`, of an array, list or dict."""
    if isinstance(value, GrowingList) and name in _LIST_METHODS:
        return BoundMethod(_LIST_METHODS[name], value, name)
    if type(value) is dict and name == "get":
        return BoundMethod(built_ins.dict_get, value, name)
    if is_array(value):
        if name == "shape":
            return value.shape
        if name == "size":
            return length(as_vector(value))
        if name == "T":
            return transposed(value)
        if name == "ndim":
            return len(value.shape)
        if name in _ARRAY_METHODS:
            return BoundMethod(_ARRAY_METHODS[name], value, name)
    return refuse("it uses ." + name)
