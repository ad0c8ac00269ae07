"""Vectors as values in compiled code.

A vector takes `+ - * / abs`, comparisons, `& | ^ ~` and `vector[lane]`, and a scalar beside it is
repeated across its lanes. `fma`, `sqrt`, `minimum`, `maximum`, `select` and `widen` take scalars
too, so that one helper serves both. LLVM splits a vector to fit the processor's registers, so
results are the same on every machine, but for the rounding of `multiply_add`.
"""

from nearfit.core.simd import operators
from nearfit.core.simd.across import bits, highest, lane_numbers, lowest, shift_in, splat, total
from nearfit.core.simd.halves import for_kernel
from nearfit.core.simd.hints import align_stack, as_index, never_inline, rolled, unsigned
from nearfit.core.simd.lanewise import (
    convert,
    fma,
    leading_zeros,
    maximum,
    minimum,
    multiply_add,
    popcount,
    reinterpret,
    rint,
    select,
    sqrt,
    trailing_zeros,
    widen,
)
from nearfit.core.simd.memory import load, prefetch, room_for, store
from nearfit.core.simd.vector import LANES, Lanes, Vector, call_llvm, primitive, repeat, shuffle

__all__ = [
    "LANES",
    "Lanes",
    "Vector",
    "align_stack",
    "as_index",
    "bits",
    "call_llvm",
    "convert",
    "fma",
    "for_kernel",
    "highest",
    "lane_numbers",
    "leading_zeros",
    "load",
    "lowest",
    "maximum",
    "minimum",
    "multiply_add",
    "never_inline",
    "operators",
    "popcount",
    "prefetch",
    "primitive",
    "reinterpret",
    "repeat",
    "rint",
    "rolled",
    "room_for",
    "select",
    "shift_in",
    "shuffle",
    "splat",
    "sqrt",
    "store",
    "total",
    "trailing_zeros",
    "unsigned",
    "widen",
]
