"""Running a function on unknown rows, and writing the code for what cannot be done at once.

This is partial evaluation with basic-block versioning (Chevalier-Boisvert and Feeley, 2015). Each
call is inlined, and a block is compiled once for each combination of its variables' types. So a
variable never changes its type to suit the compiler, as `total = 0` does under Numba.
"""

import inspect
import math
import operator
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import Any

from numba.extending import is_jitted

from nearfit.core.jit.numba_private.bytecode import Instruction
from nearfit.neighbours.metrics.user.compiler.bytecode import Routine, routine_of
from nearfit.neighbours.metrics.user.compiler.captured import (
    Captured,
    dict_view,
    free_value,
    global_value,
)
from nearfit.neighbours.metrics.user.compiler.emitter import Emitter
from nearfit.neighbours.metrics.user.compiler.joins import LoopHead, Outcomes, in_registers, merge
from nearfit.neighbours.metrics.user.compiler.library import containers, operations
from nearfit.neighbours.metrics.user.compiler.library.containers import (
    BoundMethod,
    Closure,
    Generated,
    Mapped,
    Slice,
)
from nearfit.neighbours.metrics.user.compiler.primitives import ON_SCALARS, Primitive
from nearfit.neighbours.metrics.user.compiler.values import (
    LIBRARY,
    Scalar,
    Unsupported,
    describe,
    is_literal,
    is_record,
    is_scalar,
    kind_of,
    shape_of,
)

_DEEPEST = 60
_MOST_STEPS = 400_000  # about a second of compiling
_MOST_VERSIONS = 200  # of one function's loops
_PURE = {abs, bool, float, int, len, max, min, pow, round}
_PURE |= {each for each in (vars(math) | vars(operator)).values() if inspect.isbuiltin(each)}
_LISTED_TYPES = set(map(type, [*_PURE, *operations.OPERATIONS]))
_UNSET = object()
_SYNTAX = {"build_map": "makes a dict", "build_set": "makes a set", "SetAttr": "sets an attribute"}


class NotCompilable(Exception):
    """The function cannot be compiled on any path."""


class Evaluator:
    """Calls functions, in the code that `emitter` is writing."""

    def __init__(self, emitter: Emitter, captured: Captured) -> None:
        self.emitter, self.captured = emitter, captured
        self.depth = self.steps = 0
        self.operation = "an operator"  # what the user's code called last

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Outcomes:
        """The ways in which a call can end. `Unsupported` leaves the current block open."""
        if isinstance(function, BoundMethod):
            return self.call(function.function, function.owner, *arguments, **keywords)
        if type(function) is partial:
            first, named = (self.captured.items(function, name) for name in ("args", "keywords"))
            inner = self.captured.read(getattr, function, "func")
            return self.call(inner, *first, *arguments, **dict(named) | keywords)
        if isinstance(function, Primitive):
            return self.giving(function.emit(self.emitter, *arguments))
        if isinstance(function, type) and function.__module__.startswith(LIBRARY):
            return self.giving(function(*arguments))
        if type(function) in _LISTED_TYPES:
            if not keywords and (known := self._at_once(function, arguments)):
                return known
            if function in operations.OPERATIONS:
                return self.call(operations.OPERATIONS[function], *arguments, **keywords)
        if isinstance(function, FunctionType | Closure):
            return _Activation(self, function).run(arguments, keywords)
        if not is_record(function) and isinstance(type(function).__call__, FunctionType):
            return self.call(self.captured.attribute(function, "__call__"), *arguments, **keywords)
        advice = " (give the caller numba.njit too)" if is_jitted(function) else ""
        raise Unsupported(f"it calls {describe(function)}{advice}")

    def giving(self, value: Any) -> Outcomes:
        return [(self.emitter.builder.block, value)]

    def _at_once(self, function: Any, arguments: tuple[Any, ...]) -> Outcomes:
        """The outcome of a call that needs no library code, or none if it does need some."""
        if function in _PURE and all(map(is_literal, arguments)):
            try:
                return self.giving(function(*arguments))
            except Exception as error:
                raise Unsupported(f"it raises {type(error).__name__}") from None
        if function in ON_SCALARS and len(arguments) in (1, 2) and all(map(is_scalar, arguments)):
            return self.giving(ON_SCALARS[function](self.emitter, *arguments))
        first, second = (*arguments, None, None)[:2]
        if function in (operator.is_, operator.is_not):
            if not any(each is None or isinstance(each, type) for each in arguments):
                raise Unsupported("it compares the identity of two objects")
            return self.giving(function(first, second))
        if type(first) is tuple:
            if function is len or (function is operator.add and type(second) is tuple):
                return self.giving(function(*arguments))
            if function is operator.getitem and is_literal(second) and type(second) is int:
                return self.giving(first[second]) if -len(first) <= second < len(first) else []
            if function is operator.getitem and isinstance(second, Slice) and is_literal(second[:]):
                return self.giving(first[slice(*second)])
        if type(first) is dict and is_literal(second):
            if function is operator.getitem:
                return self.giving(self.captured.read(operator.getitem, first, second))
            if function is operator.contains:
                return self.giving(self.captured.read(operator.contains, first, second))
        return []


class _Activation:
    """One inlined call of a Python function."""

    def __init__(self, evaluator: Evaluator, function: FunctionType | Closure) -> None:
        self.evaluator, self.emitter, self.function = evaluator, evaluator.emitter, function
        self.scope = function.scope if isinstance(function, Closure) else function
        self.is_library = (self.scope.__module__ or "").startswith(LIBRARY)
        code = function.code if isinstance(function, Closure) else self._read(getattr, "__code__")
        self.routine: Routine = routine_of(code)
        self.arguments: list[Any] = []
        self.yielded: Any = None  # a generator's list of values
        self.loop_heads: dict[Hashable, LoopHead] = {}
        # By label, the paths that have reached a block, each with its live variables.
        self.arrivals: dict[int, Outcomes] = defaultdict(list)
        self.returns: Outcomes = []
        # Paths that are still to be followed: the LLVM block, label, position and variables.
        self.paths: list[tuple[Any, int, int, dict[str, Any]]] = []

    def _read(self, get: Any, key: Any) -> Any:
        if self.is_library:
            return get(self.scope, key)
        return self.evaluator.captured.read(get, self.scope, key)

    def run(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Outcomes:
        evaluator, builder = self.evaluator, self.emitter.builder
        self.arguments = self._bind(arguments, keywords)
        if evaluator.depth == _DEEPEST:
            raise Unsupported("it recurses deeply, or spreads a long sequence into arguments")
        evaluator.depth += 1
        outer_calls = self.emitter.calls
        if not (self.is_library or isinstance(self.function, Closure)):
            self.emitter.calls = [*outer_calls, self.routine.code.co_name]
        if self.routine.is_generator:
            ((block, self.yielded),) = evaluator.call(containers.new_list)
            builder.position_at_end(block)
        self._go(builder.block, self.routine.entry, {})
        while self.paths or self.arrivals:
            if not self.paths:  # every path that leads forward to the first such block is there
                self._enter(min(self.arrivals))
                continue
            block, label, position, variables = self.paths.pop()
            with self.emitter.continuing(block):
                self._follow(label, position, variables)
        evaluator.depth -= 1
        self.emitter.calls = outer_calls
        return merge(self.emitter, self.returns)

    def _go(self, block: Any, label: int, variables: dict[str, Any]) -> None:
        values = tuple(variables.get(name, _UNSET) for name in self.routine.live[label])
        self.arrivals[label].append((block, values))

    def _enter(self, label: int) -> None:
        names = self.routine.live[label]
        for block, values in merge(self.emitter, self.arrivals.pop(label)):
            if label in self.routine.loops:
                if (head := self._enter_loop(block, label, values)) is None:
                    continue
                block, values = head.block, head.value
            variables = {n: v for n, v in zip(names, values, strict=True) if v is not _UNSET}
            self.paths.append((block, label, 0, variables))

    def _enter_loop(self, block: Any, label: int, values: tuple[Any, ...]) -> LoopHead | None:
        """Lead a path to the loop's version for these types, and return that if it is new."""
        routine, builder = self.routine, self.emitter.builder
        builder.position_at_end(block)
        if not self.is_library:  # with a wrong value, the user's loop might never end
            self.emitter.settle_doubts()
        named = zip(routine.live[label], values, strict=True)
        values = tuple(in_registers(v) if name in routine.loops[label] else v for name, v in named)
        version = label, shape_of(values, with_numbers=True)
        if is_new := version not in self.loop_heads:
            if len(self.loop_heads) == _MOST_VERSIONS:
                raise NotCompilable("its variables take too many forms, as a growing tuple does")
            self.loop_heads[version] = LoopHead(self.emitter, values)
        self.loop_heads[version].enter(builder.block, values)
        return self.loop_heads[version] if is_new else None

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        """The values of the parameters, in the order of the code's variables."""
        routine, function = self.routine, self.function
        if not keywords and len(arguments) == routine.simple_arity:
            return list(arguments)
        if isinstance(function, Closure):
            defaults, named = function.defaults, None
        elif self.is_library:
            defaults, named = function.__defaults__ or (), function.__kwdefaults__
        else:
            items = partial(self.evaluator.captured.items, function)
            defaults, named = items("__defaults__"), dict(items("__kwdefaults__"))
        cells = (CellType(),) * len(routine.code.co_freevars)
        stand_in = FunctionType(routine.code, {}, None, tuple(defaults), cells)
        stand_in.__kwdefaults__ = named
        try:
            bound = inspect.signature(stand_in).bind(*arguments, **keywords)
        except TypeError:
            name = self.evaluator.operation if self.is_library else routine.code.co_name
            raise Unsupported(f"it gives {name} arguments that are not compiled") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _follow(self, label: int, position: int, variables: dict[str, Any]) -> None:
        """Compile a path up to the end of a block, or up to a call that can end in several ways."""
        instructions = self.routine.blocks[label]
        for after, instruction in enumerate(instructions[position:-1], position + 1):
            self.evaluator.steps += 1
            if self.evaluator.steps > _MOST_STEPS:
                raise NotCompilable("it would take too long to compile")
            outcomes = self._execute(instruction, _operands(instruction, variables))
            for _, value in outcomes:
                self._check_assignment(instruction.target, value)
            if len(outcomes) != 1:
                for block, value in outcomes:
                    self.paths.append(
                        (block, label, after, variables | {instruction.target: value})
                    )
                return
            block, variables[instruction.target] = outcomes[0]
            self.emitter.builder.position_at_end(block)
        self._leave(instructions[-1], variables)

    def _check_assignment(self, target: str, value: Any) -> None:
        """Iterators and closures are held by value, so refuse to keep one where that could show."""
        if self.is_library or target.startswith(("$", "implicit")):
            return
        for part in value if type(value) is tuple else ():
            self._check_assignment(target, part)
        if isinstance(value, Mapped | Generated) or type(value) is containers.Cursor:
            raise NotCompilable("it keeps an iterator in a variable")
        if isinstance(value, Closure) and target in self.routine.reassigned:
            raise NotCompilable("it keeps a closure in a variable that changes")

    def _execute(self, instruction: Instruction, operands: list[Any]) -> Outcomes:
        call, giving, detail = self.evaluator.call, self.evaluator.giving, instruction.detail
        match instruction.kind:
            case "constant":
                return giving(self.evaluator.captured.convert(detail))
            case "argument":
                return giving(self.arguments[detail])
            case "copy":
                return giving(operands[0])
            case "global":
                return giving(self._read(global_value, detail))
            case "free" if isinstance(self.function, Closure):
                return giving(self.function.free_values[detail])
            case "free":
                return giving(self._read(free_value, detail))
            case "tuple":
                return giving(tuple(operands))
            case "field":
                return giving(operands[0][detail])
            case "function":
                return giving(Closure(detail, self.scope, *operands))
            case "attribute":
                return self._attribute(operands[0], detail)
            case "operator":
                return call(detail, *operands)
            case "call":
                return self._call(operands, *detail)
            case "list":
                return call(containers.new_list, *operands)
            case "unpack":
                return call(containers.unpack, operands[0], detail)
            case "iterate":
                return call(containers.iterate, operands[0])
            case "next":
                return call(containers.advance, operands[0])
            case "yield":
                return call(containers.append, self.yielded, operands[0])
        raise Unsupported(f"it {_SYNTAX.get(detail, 'has unusual syntax')}")

    def _attribute(self, owner: Any, name: str) -> Outcomes:
        if self.is_library:
            if type(owner) is Scalar or not hasattr(owner, name):
                raise Unsupported(f"it uses {describe(owner)} where that does not work")
            return self.evaluator.giving(getattr(owner, name))
        evaluator, captured = self.evaluator, self.evaluator.captured
        if type(owner) is dict and name in ("keys", "values", "items"):
            view = captured.read(dict_view, owner, name)
            return evaluator.giving(BoundMethod(containers.same, view, name))
        if is_record(owner) or is_scalar(owner) or type(owner) in (tuple, dict):
            return evaluator.call(operations.attribute, owner, name)
        if not isinstance(owner, ModuleType) and (getter := captured.getter(owner, name)):
            return evaluator.call(getter, owner)
        return evaluator.giving(captured.attribute(owner, name))

    def _call(self, operands: list[Any], names: tuple[str, ...], is_starred: bool) -> Outcomes:
        function, *values = operands
        starred = values.pop() if is_starred else ()
        if type(starred) is not tuple:
            outcomes = []
            for block, items in self.evaluator.call(tuple, starred):
                with self.emitter.continuing(block):
                    outcomes += self._call([*operands[:-1], items], names, True)
            return outcomes
        split = len(values) - len(names)
        arguments = *values[:split], *starred
        keywords = dict(zip(names, values[split:], strict=True))
        if not self.is_library:
            is_method = isinstance(function, BoundMethod)
            self.evaluator.operation = f".{function.name}" if is_method else describe(function)
        elif function is type:
            return self.evaluator.giving(kind_of(arguments[0]))
        elif function is isinstance:
            return self.evaluator.giving(issubclass(kind_of(arguments[0]), arguments[1]))
        return self.evaluator.call(function, *arguments, **keywords)

    def _leave(self, instruction: Instruction, variables: dict[str, Any]) -> None:
        builder, operands = self.emitter.builder, _operands(instruction, variables)
        if instruction.kind == "return":
            value = Generated(self.yielded) if self.routine.is_generator else operands[0]
            self.returns.append((builder.block, value))
        elif instruction.kind == "jump":
            self._go(builder.block, instruction.detail, variables)
        elif instruction.kind != "branch":
            raise Unsupported("it raises an exception")
        elif type(operands[0]) is not Scalar:
            self._go(builder.block, instruction.detail[not operands[0]], variables)
        else:
            blocks = [self.emitter.function.append_basic_block() for _ in range(2)]
            builder.cbranch(operands[0].register, *blocks)
            for block, label in zip(blocks, instruction.detail, strict=True):
                self._go(block, label, variables)


def _operands(instruction: Instruction, variables: dict[str, Any]) -> list[Any]:
    try:
        return [variables[name] for name in instruction.operands]
    except KeyError as error:  # Numba numbers a variable's later values: gap.1
        raise Unsupported(f"it reads {error.args[0].split('.')[0]} before setting it") from None
