"""Where paths meet: after a branch, and at the head of a loop."""

from collections import defaultdict
from functools import partial
from typing import Any

from llvmlite import ir

from nearfit.neighbours.metrics.user.compiler.emitter import Emitter
from nearfit.neighbours.metrics.user.compiler.values import (
    Scalar,
    as_scalar,
    fits_register,
    map_leaves,
    shape_of,
)

Outcomes = list[tuple[Any, Any]]
"""Some paths: for each, the LLVM block that is still open, and a value."""


def merge(emitter: Emitter, outcomes: Outcomes) -> Outcomes:
    """One path for each combination of types. A number on which all agree stays known."""
    if len(outcomes) < 2:
        return outcomes
    groups = defaultdict(list)
    for block, value in outcomes:
        groups[shape_of(value, with_numbers=False)].append((block, value))
    return [_meet(emitter, group) if len(group) > 1 else group[0] for group in groups.values()]


def _meet(emitter: Emitter, outcomes: Outcomes) -> tuple[Any, Any]:
    blocks, values = zip(*outcomes, strict=True)
    builder = ir.IRBuilder(emitter.function.append_basic_block())

    def one_of(first: Any, *others: Any) -> Any:
        if not fits_register(first) or all(_is_same(first, other) for other in others):
            return first
        merged = _new_phi(builder, first)
        for block, own in zip(blocks, (first, *others), strict=True):
            _add_incoming(block, merged, own)
        return merged

    value = map_leaves(one_of, *values)
    for block in blocks:
        ir.IRBuilder(block).branch(builder.block)
    return builder.block, value


class LoopHead:
    """The start of a loop, for variables of one shape. Later paths lead back to it."""

    def __init__(self, emitter: Emitter, example: Any) -> None:
        builder = ir.IRBuilder(emitter.function.append_basic_block())
        self.block = builder.block
        self.value = map_leaves(
            lambda leaf: _new_phi(builder, leaf) if type(leaf) is Scalar else leaf, example
        )

    def enter(self, block: Any, value: Any) -> None:
        map_leaves(partial(_add_incoming, block), self.value, value)
        ir.IRBuilder(block).branch(self.block)


def in_registers(value: Any) -> Any:
    """`value` with its known numbers as scalars, so that one piece of code serves all numbers."""
    return map_leaves(lambda leaf: as_scalar(leaf) if fits_register(leaf) else leaf, value)


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is not Scalar and repr(a) == repr(b))


def _new_phi(builder: Any, example: Any) -> Scalar:
    scalar = as_scalar(example)
    return Scalar(scalar.kind, builder.phi(scalar.register.type))


def _add_incoming(block: Any, merged: Any, own: Any) -> None:
    if type(merged) is Scalar:
        merged.register.add_incoming(as_scalar(own).register, block)
