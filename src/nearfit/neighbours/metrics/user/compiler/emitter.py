"""The LLVM function that is being written, and its machine code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir

from nearfit.core.jit.numba_private.machine import cpu_features
from nearfit.neighbours.metrics.user.compiler.values import LLVM_TYPES, Unsupported

BOOL, INT, FLOAT = LLVM_TYPES.values()

_DOUBT = "its values are too large, undefined or too close to compare"
NO_ROOM_FOR_ERRORS = "it stores an inexact number in an array of exact ones"


class Emitter:
    """Writes the function of a `MachineCode`."""

    def __init__(self, arrays_keep_errors: bool) -> None:
        self.arrays_keep_errors = arrays_keep_errors
        self.module = ir.Module()
        self.function = ir.Function(self.module, ir.FunctionType(FLOAT, [INT] * 3), "distance")
        self._variables = ir.IRBuilder(self.function.append_basic_block())
        self.builder = ir.IRBuilder(self.function.append_basic_block())
        self._variables.position_before(self._variables.branch(self.builder.block))
        self.reasons: dict[str, Any] = {}
        """Each reason for which the code may give up, and the block that does so."""
        self.calls: list[str] = []
        """The names of the user's function and of the helpers that it is now inside."""
        self.scratch = self.function.args[2]
        self.used_bytes = self.variable(INT(64))
        self._is_certain = self.variable(BOOL(True))

    def variable(self, first: Any) -> Any:
        """A place for a value that changes."""
        place = self._variables.alloca(first.type)
        self.builder.store(first, place)
        return place

    def pointer(self, address: Any) -> Any:
        return self.builder.inttoptr(address, FLOAT.as_pointer())

    def call(self, name: str, *arguments: Any) -> Any:
        """Call an LLVM intrinsic, or a function of the C library, that gives a float."""
        kind = ir.FunctionType(FLOAT, [argument.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.builder.call(function, arguments)

    def finish(self, value: Any, error: Any) -> None:
        self.doubt_unless(self.builder.fcmp_ordered("==", value, value))
        self.settle_doubts()
        self.builder.store(error, self.pointer(self.scratch))
        self.builder.ret(value)

    @contextmanager
    def continuing(self, block: Any) -> Iterator[None]:
        """Go on writing in `block`. Where an operation is not supported, that path gives up."""
        self.builder.position_at_end(block)
        try:
            yield
        except Unsupported as reason:
            self.builder.branch(self._giving_up(str(reason)))

    def require(self, condition: Any, reason: str) -> None:
        """Give up at once, unless `condition` holds."""
        after = self.function.append_basic_block()
        self.builder.cbranch(condition, after, self._giving_up(reason)).set_weights([2000, 1])
        self.builder.position_at_end(after)

    def doubt_unless(self, condition: Any) -> None:
        """Give up at the next `settle_doubts`, unless `condition` holds.

        Unlike `require` this makes no branch, so loops can still be vectorised.
        """
        builder = self.builder
        builder.store(builder.and_(builder.load(self._is_certain), condition), self._is_certain)

    def settle_doubts(self) -> None:
        self.require(self.builder.load(self._is_certain), _DOUBT)

    def _giving_up(self, reason: str) -> Any:
        if len(self.calls) > 1 and reason not in (_DOUBT, NO_ROOM_FOR_ERRORS):
            reason += f", inside {self.calls[1]}"
        if reason not in self.reasons:
            builder = ir.IRBuilder(self.function.append_basic_block())
            builder.store(
                FLOAT(len(self.reasons)), builder.inttoptr(self.scratch, FLOAT.as_pointer())
            )
            builder.ret(FLOAT(float("nan")))
            self.reasons[reason] = builder.block
        return self.reasons[reason]

    def link(self) -> tuple[Any, int]:
        """The engine that owns the code, and the code's address. No rounding is changed."""
        features = ",".join(f"+{name}" for name in sorted(cpu_features()))
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_default_triple()
        machine = target.create_target_machine(features=features, opt=2, jit=True)
        self.module.triple, self.module.data_layout = target.triple, str(machine.target_data)
        module = binding.parse_assembly(str(self.module))
        module.verify()
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = True
        passes = binding.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(module, passes)
        engine = binding.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return engine, engine.get_function_address(self.function.name)
