"""From a user's function to machine code."""

from typing import Any

from nearfit.neighbours.metrics.user.compiler.captured import Captured
from nearfit.neighbours.metrics.user.compiler.emitter import NO_ROOM_FOR_ERRORS, Emitter
from nearfit.neighbours.metrics.user.compiler.evaluator import Evaluator
from nearfit.neighbours.metrics.user.compiler.library.containers import READ_ONLY, Buffer
from nearfit.neighbours.metrics.user.compiler.library.entry import distance
from nearfit.neighbours.metrics.user.compiler.values import Scalar, as_scalar
from nearfit.neighbours.metrics.user.machine_code import MachineCode


def compile_function(function: Any, dim: int, captured: Captured) -> MachineCode:
    """Code that gives `function(query, point)` with a bound on its error, or else gives up."""
    emitter = _emit(function, dim, captured, arrays_keep_errors=False)
    if NO_ROOM_FOR_ERRORS in emitter.reasons:  # as after d = u - v; d **= 3
        emitter = _emit(function, dim, captured, arrays_keep_errors=True)
    engine, address = emitter.link()
    return MachineCode(address, (engine, captured), tuple(emitter.reasons))


def _emit(function: Any, dim: int, captured: Captured, arrays_keep_errors: bool) -> Emitter:
    emitter = Emitter(arrays_keep_errors)
    addresses = (Scalar(int, address) for address in emitter.function.args[:2])
    rows = [Buffer(address, (dim,), (1,), float, READ_ONLY) for address in addresses]
    outcomes = Evaluator(emitter, captured).call(distance, captured.convert(function), *rows)
    for block, result in outcomes:
        emitter.builder.position_at_end(block)
        emitter.finish(as_scalar(result.value).register, as_scalar(result.error).register)
    return emitter
