"""The micro-kernel: dot products of bytes, for four queries against part of a panel of points.

A panel holds PANEL points. Each int32 of it is four consecutive coordinates of one point, as
unsigned bytes; each int32 of a query is the same four, as signed bytes. The layout
is the same on every processor.
"""

from typing import Any, Literal

from llvmlite import binding, ir
from numba import config

from nearfit.core.arrays import Array
from nearfit.core.jit.decorators import inline
from nearfit.core.jit.numba_private.machine import cpu_features
from nearfit.core.simd import call_llvm, load, primitive, repeat, shuffle, splat

PANEL = 64
QUERIES = 4
POINT_OFFSET = 128
"""Added to a point's bytes, since x86 multiplies unsigned bytes by signed ones."""

Instructions = Literal["vnni512", "vnni", "avx2", "arm", "plain"]

_SUM_OF_SQUARES = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @square(<16 x i8> %bytes) {
  %wide = zext <16 x i8> %bytes to <16 x i32>
  %squares = mul <16 x i32> %wide, %wide
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %squares)
  ret i32 %sum
}
"""


def best_instructions(triple: str, cpu: str, features: set[str]) -> Instructions:
    """Those for a target as LLVM names it."""
    if triple.startswith(("aarch64", "arm64")):
        # Most systems leave this feature to be implied by the processor's name, so ask LLVM.
        listed = ",".join(f"+{feature}" for feature in features)
        machine = binding.Target.from_triple(triple).create_target_machine(cpu, listed)
        code = machine.emit_assembly(binding.parse_assembly(_SUM_OF_SQUARES))
        return "arm" if "udot" in code else "plain"
    if "avx512vnni" in features:
        return "vnni512"
    return "vnni" if "avxvnni" in features else "avx2" if "avx2" in features else "plain"


def _own_instructions() -> Instructions:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    cpu = binding.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME
    return best_instructions(binding.get_process_triple(), cpu, cpu_features())


INSTRUCTIONS = _own_instructions()

WIDTH = 64 if INSTRUCTIONS == "vnni512" else 16
"""How many points are taken at once: their sums for all four queries must fit in registers."""

QUERY_LEVELS = 64 if INSTRUCTIONS == "avx2" else 127
"""A query's largest byte. AVX2 adds two products in 16 bits, and 2 × 255 × 64 just fits."""

EXCESS = 0 if INSTRUCTIONS == "arm" else POINT_OFFSET
"""By how much `multiply` takes a point's bytes too large. ARM takes them as signed instead."""

PRODUCT_COST = {"vnni512": 0.003, "vnni": 0.006, "plain": 0.1}.get(INSTRUCTIONS, 0.012)
"""Roughly the nanoseconds of one product of two bytes."""

_REGISTER = {"vnni512": 16, "arm": 4}.get(INSTRUCTIONS, 8)  # int32 lanes
_ONE_IN_EACH_BYTE = 0x01010101


def emit_dot_add(
    builder: Any, instructions: Instructions, sums: Any, points: Any, query: Any, is_offset: bool
) -> Any:
    """Emit, for one register, the sums plus the dot products of each lane's four bytes.

    Those of `points` are unsigned. If they are offset, they count as EXCESS says.
    """
    count = sums.type.count

    def lanes_of(bit_count: int) -> Any:
        return ir.VectorType(ir.IntType(bit_count), count * 32 // bit_count)

    if instructions in ("vnni512", "vnni"):
        name = f"llvm.x86.avx512.vpdpbusd.{count * 32}"
        return call_llvm(builder, name, sums.type, [sums, points, query])
    points, query = builder.bitcast(points, lanes_of(8)), builder.bitcast(query, lanes_of(8))
    if instructions == "arm":
        if is_offset:
            points = builder.xor(points, lanes_of(8)([-POINT_OFFSET] * 4 * count))
        name = f"llvm.aarch64.neon.{'sdot' if is_offset else 'udot'}.v4i32.v16i8"
        return call_llvm(builder, name, sums.type, [sums, points, query])
    if instructions == "avx2":
        pairs = call_llvm(builder, "llvm.x86.avx2.pmadd.ub.sw", lanes_of(16), [points, query])
        ones = lanes_of(16)([1] * 2 * count)
        return builder.add(
            sums, call_llvm(builder, "llvm.x86.avx2.pmadd.wd", sums.type, [pairs, ones])
        )
    for byte in range(4):
        lanes = range(byte, 4 * count, 4)
        unsigned = builder.zext(shuffle(builder, points, points, lanes), sums.type)
        signed = builder.sext(shuffle(builder, query, query, lanes), sums.type)
        sums = builder.add(sums, builder.mul(unsigned, signed))
    return sums


def _emit_by_register(builder: Any, sums: Any, points: Any, query: Any, is_offset: bool) -> Any:
    four, parts = repeat(builder, query, _REGISTER), []
    for start in range(0, sums.type.count, _REGISTER):
        own, theirs = (
            shuffle(builder, v, v, range(start, start + _REGISTER)) for v in (sums, points)
        )
        parts.append(emit_dot_add(builder, INSTRUCTIONS, own, theirs, four, is_offset))
    while len(parts) > 1:  # join the registers into one vector again
        both = range(2 * parts[0].type.count)
        parts = [shuffle(builder, parts[i], parts[i + 1], both) for i in range(0, len(parts), 2)]
    return parts[0]


@primitive
def dot_add(typing: Any, sums: Any, points: Any, query: Any) -> Any:
    """Add to each lane of `sums` the dot product of its four bytes of `points` with `query`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_by_register(builder, values[0], values[1], values[2], True)

    return sums(sums, points, query), emit


@primitive
def add_bytes(typing: Any, sums: Any, words: Any) -> Any:
    """Add to each lane of `sums` its four unsigned bytes of `words`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        ones = ir.IntType(32)(_ONE_IN_EACH_BYTE)
        return _emit_by_register(builder, values[0], values[1], ones, False)

    return sums(sums, words), emit


@inline
def multiply(panel: Array, lane: int, queries: Array, biases: Array, first: int) -> Any:
    """Bias + product, as a vector over WIDTH points from `lane` for each query from `first`."""
    a, b = splat(biases[first], WIDTH), splat(biases[first + 1], WIDTH)
    c, d = splat(biases[first + 2], WIDTH), splat(biases[first + 3], WIDTH)
    for word in range(len(panel)):
        points = load(panel, (word, lane), WIDTH)
        a = dot_add(a, points, load(queries, (word, first), 1)[0])
        b = dot_add(b, points, load(queries, (word, first + 1), 1)[0])
        c = dot_add(c, points, load(queries, (word, first + 2), 1)[0])
        d = dot_add(d, points, load(queries, (word, first + 3), 1)[0])
    return a, b, c, d


@inline
def multiply_one(panel: Array, lane: int, queries: Array, biases: Array, query: int) -> Any:
    """The same for a single query."""
    sums = splat(biases[query], WIDTH)
    for word in range(len(panel)):
        sums = dot_add(sums, load(panel, (word, lane), WIDTH), load(queries, (word, query), 1)[0])
    return sums
