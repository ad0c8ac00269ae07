"""A Python function's instructions, as Numba reads them from its bytecode."""

import operator
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple


class Instruction(NamedTuple):
    """One step of a Python function: `target = kind(detail, *operands)`, in names of variables."""

    target: str
    kind: str
    detail: Any = None
    operands: tuple[str, ...] = ()


class _GlobalName(str):
    """Stands for a global's value, so that the caller can look that up itself."""


def basic_blocks(code: CodeType) -> dict[int, list[Instruction]]:
    """A function's blocks by label, in a form that is the same on every version of Python.

    Each ends in a jump, branch, return or unknown instruction. Temporaries' names start with $.
    """
    from numba.core import bytecode, interpreter

    names = {name: _GlobalName(name) for name in code.co_names}
    cells = tuple(CellType(0) for _ in code.co_freevars)
    identity = bytecode.FunctionIdentity.from_function(FunctionType(code, names, closure=cells))
    blocks = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity)).blocks
    return {
        label: [each for statement in block.body for each in _instructions(statement)]
        for label, block in blocks.items()
    }


def _instructions(statement: Any) -> Iterator[Instruction]:
    def step(kind: str, detail: Any = None, *operands: Any) -> Instruction:
        names = tuple(each if isinstance(each, str) else each.name for each in operands)
        return Instruction(statement.target.name if is_assignment else "$", kind, detail, names)

    is_assignment = type(statement).__name__ == "Assign"
    node = statement.value if is_assignment else statement
    match node.op if type(node).__name__ == "Expr" else type(node).__name__:
        case "Global" if isinstance(node.value, _GlobalName):
            yield step("global", str(node.value))
        case "Const" | "Global":
            yield step("constant", node.value)
        case "undef" | "null":
            yield step("constant", NotImplemented)
        case "Arg" | "FreeVar" as kind:
            yield step("argument" if kind == "Arg" else "free", node.index)
        case "Var":
            yield step("copy", None, node)
        case "cast":
            yield step("copy", None, node.value)
        case "binop" | "inplace_binop":
            yield step("operator", node.fn, node.lhs, node.rhs)
        case "unary":
            yield step("operator", node.fn, node.value)
        case "getitem":
            yield step("operator", operator.getitem, node.value, node.index)
        case "SetItem":
            yield step("operator", operator.setitem, node.target, node.index, node.value)
        case "static_getitem" if node.index_var is None:
            yield step("field", node.index, node.value)
        case "pair_first" | "pair_second" as kind:
            yield step("field", int(kind == "pair_second"), node.value)
        case "call" if node.varkwarg is None:
            named, starred = dict(node.kws), [node.vararg] * (node.vararg is not None)
            values = *node.args, *named.values(), *starred
            yield step("call", (tuple(named), bool(starred)), node.func, *values)
        case "getattr":
            yield step("attribute", node.attr, node.value)
        case "build_tuple" | "build_list" as kind:
            yield step(kind.removeprefix("build_"), None, *node.items)
        case "exhaust_iter":
            yield step("unpack", node.count, node.value)
        case "getiter" | "iternext" as kind:
            yield step("iterate" if kind == "getiter" else "next", None, node.value)
        case "make_function":
            yield Instruction("$nothing", "constant", ())
            parts = (node.closure or "$nothing", node.defaults or "$nothing")
            yield step("function", node.code, *parts)
        case "Yield":
            yield step("yield", None, node.value)
        case "Jump":
            yield step("jump", node.target)
        case "Branch":
            yield step("branch", (node.truebr, node.falsebr), node.cond)
        case "Return":
            yield step("return", None, node.value)
        case other:
            yield step("unknown", other)
