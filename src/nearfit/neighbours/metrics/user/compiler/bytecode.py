"""A function's code as basic blocks, with what the evaluator needs to know of their flow."""

import dis
import inspect
import re
from collections import Counter
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from nearfit.core.jit.numba_private.bytecode import Instruction, basic_blocks
from nearfit.neighbours.metrics.user.compiler.values import Unsupported

_COMPREHENSIONS = "<genexpr>", "<listcomp>"


class Routine(NamedTuple):
    code: CodeType
    blocks: dict[int, list[Instruction]]
    entry: int
    loops: dict[int, set[str]]  # by the block at its head: the variables that a loop may change
    live: dict[int, list[str]]  # by block: the variables that may be read from there on
    reassigned: set[str]
    is_generator: bool
    simple_arity: int | None  # the number of parameters, if all are positional


@lru_cache(maxsize=512)
def routine_of(code: CodeType) -> Routine:
    is_generator = bool(code.co_flags & inspect.CO_GENERATOR)
    _refuse_hidden_effects(code, is_generator)
    # Compiled code gives up wherever Python raises, so it needs no handlers. Numba expects a
    # generator's own to be there.
    without_handlers = code if is_generator else code.replace(co_exceptiontable=b"")
    try:
        blocks = basic_blocks(without_handlers)
    except Exception:  # what Numba raises depends on the construct, and on the version
        raise Unsupported(f"{code.co_name} has unusual syntax, such as import or with") from None
    successors = {label: _successors(block[-1]) for label, block in blocks.items()}
    assignments = Counter(each.target for block in blocks.values() for each in block)
    reassigned = {name for name, count in assignments.items() if count > 1}
    heads = {to for label, each in successors.items() for to in each if to <= label}
    loops = {head: _assigned_in_cycles(head, blocks, successors) for head in heads}
    _refuse_stale_closures(code, reassigned.union(*loops.values()))
    is_simple = not code.co_flags & inspect.CO_VARARGS and not code.co_kwonlyargcount
    return Routine(
        code,
        blocks,
        min(blocks),
        {head: reassigned & names for head, names in loops.items()},
        _live_variables(blocks, successors),
        reassigned,
        is_generator,
        code.co_argcount if is_simple else None,
    )


def _refuse_hidden_effects(code: CodeType, is_generator: bool) -> None:
    """Refuse what basic blocks would not show."""
    if code.co_flags & inspect.CO_VARKEYWORDS or (is_generator and code.co_name != "<genexpr>"):
        raise Unsupported(f"{code.co_name} is a generator or takes **keywords")
    instructions = list(dis.get_instructions(code))
    for position, instruction in enumerate(instructions):
        name = instruction.opname
        is_nonlocal = name == "STORE_DEREF" and instruction.argval in code.co_freevars
        if is_nonlocal or name == "STORE_GLOBAL" or name.startswith("DELETE_"):
            raise Unsupported(f"{code.co_name} uses global, nonlocal or del")
        # Numba loses a value that is stored and also used. Storing it twice, a = b = 0, is safe.
        if name == "COPY" and instruction.arg == 1:
            following = " ".join(each.opname for each in instructions[position + 1 : position + 3])
            if re.match(r"STORE_(FAST|DEREF)(?![_ ]STORE| COPY)", following):
                raise Unsupported(f"{code.co_name} uses :=")


def _refuse_stale_closures(code: CodeType, changing: set[str]) -> None:
    """A closure is given its values when it is made, so they must not change afterwards."""
    for inner in code.co_consts:
        is_closure = isinstance(inner, CodeType) and inner.co_name not in _COMPREHENSIONS
        if is_closure and changing & set(inner.co_freevars):
            raise Unsupported(f"a function inside {code.co_name} reads a variable that changes")


def _successors(last: Instruction) -> tuple[int, ...]:
    if last.kind == "branch":
        return tuple(last.detail)
    return (last.detail,) if last.kind == "jump" else ()


def _assigned_in_cycles(
    head: int, blocks: dict[int, list[Instruction]], successors: dict[int, tuple[int, ...]]
) -> set[str]:
    def reached_from(start: int) -> set[int]:
        reached: set[int] = set()
        waiting = [start]
        while waiting:
            new = set(successors[waiting.pop()]) - reached
            reached |= new
            waiting += new
        return reached

    cycle = (label for label in reached_from(head) if head in reached_from(label))
    return {instruction.target for label in cycle for instruction in blocks[label]}


def _live_variables(
    blocks: dict[int, list[Instruction]], successors: dict[int, tuple[int, ...]]
) -> dict[int, list[str]]:
    live: dict[int, set[str]] = {label: set() for label in blocks}
    is_settled = False
    while not is_settled:
        is_settled = True
        for label in sorted(blocks, reverse=True):
            names = set().union(*(live[to] for to in successors[label]))
            for instruction in reversed(blocks[label]):
                names = (names - {instruction.target}) | set(instruction.operands)
            is_settled &= names == live[label]
            live[label] = names
    return {label: sorted(names) for label, names in live.items()}
