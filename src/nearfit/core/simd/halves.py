"""float16 in compiled code. Numba has no such type, so its arrays are passed as records.

`load` and `widen` read those as floats. Any other arithmetic on one fails to compile, where a view
as uint16 would give a wrong answer.
"""

import platform
from typing import Any

import numba
import numpy as np
from llvmlite import ir

from nearfit.core.arrays import Array, read_only
from nearfit.core.jit.numba_private.machine import cpu_features
from nearfit.core.simd.vector import filled, shaped_like

_HALF, _RECORD = np.dtype(np.float16), np.dtype([("half", np.uint16)], align=True)
HALF = numba.from_dtype(_RECORD)
HALF_BITS = ir.IntType(16)


def for_kernel(rows: Array) -> Array:
    """`read_only`, for an array that may be of float16."""
    return read_only(rows.view(_RECORD) if rows.dtype == _HALF else rows)


def emit_float32(builder: Any, bits: Any) -> Any:
    """Emit the value of a half, or of a vector of them, from its bits. That is always exact."""
    floats, words = shaped_like(bits, ir.FloatType()), shaped_like(bits, ir.IntType(32))
    if {"f16c", "avx"} <= cpu_features() or platform.machine().lower() in ("arm64", "aarch64"):
        return builder.fpext(builder.bitcast(bits, shaped_like(bits, ir.HalfType())), floats)
    # Elsewhere LLVM would call a library that Numba does not link.
    signed = builder.sext(bits, words)
    size, sign = (builder.and_(signed, filled(words, mask)) for mask in (0x7FFF, -(2**31)))
    # Move the exponent to float32's bias, or for infinity and NaN to its top.
    is_finite = builder.icmp_signed("<", size, filled(words, 0x7C00))
    bias = builder.select(is_finite, filled(words, 127 - 15 << 23), filled(words, 255 - 31 << 23))
    normal = builder.add(builder.shl(size, filled(words, 13)), bias)
    subnormal = builder.fmul(builder.sitofp(size, floats), filled(floats, 2.0**-24))
    is_normal = builder.icmp_signed(">=", size, filled(words, 0x400))
    unsigned = builder.select(is_normal, normal, builder.bitcast(subnormal, words))
    return builder.bitcast(builder.or_(unsigned, sign), floats)
