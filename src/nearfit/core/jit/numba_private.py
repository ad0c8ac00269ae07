"""Every use of an interface that Numba does not document, and so may change in any release.

pyproject.toml caps Numba at the newest release tested. With one that lacks the interfaces of the
cache or of the compiler's options, nearfit compiles in every process, or makes slower code.
"""

import copy
import gc
import inspect
import operator
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any, NamedTuple, Protocol

import llvmlite.binding as llvm
import numba

from nearfit.core.jit import optimiser

_CHANGED = (ImportError, AttributeError, TypeError)  # what a moved or altered interface raises


def njit(function: Callable[..., Any], *, python_calls_it: bool, **options: Any) -> Any:
    """`numba.njit` for code that never allocates, without the wrappers that it does not need.

    It compiles under NUMBA_DISABLE_JIT too, since vector operations do not exist in Python.
    """
    savings = {"_nrt": False, "no_cfunc_wrapper": True, "no_cpython_wrapper": not python_calls_it}
    options |= {name: value for name, value in savings.items() if _has_option(name)}
    with suppress(*_CHANGED):
        options["pipeline_class"] = _compiler_class(python_calls_it)
    if not _JIT_IS_DISABLED:
        return numba.njit(**options)(function)
    with _jit_enabled():
        dispatcher = numba.njit(**options)(function)
    # Numba compiles its own `len`, `range` and so on when a kernel first needs them.
    dispatcher.compile = _jit_enabled()(dispatcher.compile)
    return dispatcher


@cache
def _has_option(name: str) -> bool:
    with suppress(*_CHANGED):
        from numba.core.cpu import CPUTargetOptions

        return hasattr(CPUTargetOptions, name)
    return False


# Numba's passes for arrays that are allocated and counted, and for its own reports.
_NEEDLESS_PASSES = {"ir_legalization", "nopython_rewrites", "annotate_types", "with_lifting"}
_PASSES_FOR_CLOSURES = {"inline_closure_likes", "make_function_op_code_to_jit_function"}


@cache
def _compiler_class(python_calls_it: bool) -> Any:
    """Numba's compiler, less the work that kernels do not need. Users' code never meets it."""
    from numba.core.compiler import Compiler

    class LeanCompiler(Compiler):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            with _collector_paused():  # the first time, this imports most of Numba
                super().__init__(*arguments, **options)

        def compile_extra(self, function: Any) -> Any:
            with suppress(*_CHANGED):
                self.state.typingctx = _remembering(self.state.typingctx)
            with suppress(*_CHANGED):
                kind = _kernel_library_class() if python_calls_it else _helper_library_class()
                library = kind(self.state.targetctx.codegen(), function.__qualname__)
                library.enable_object_caching()
                self.state.library = library
            with _collector_paused():
                return super().compile_extra(function)

        def define_pipelines(self) -> Any:
            pipelines = super().define_pipelines()
            with suppress(*_CHANGED):
                code, needless = self.state.func_id.code, set(_NEEDLESS_PASSES)
                if not any(isinstance(constant, CodeType) for constant in code.co_consts):
                    needless |= _PASSES_FOR_CLOSURES
                if not self.state.flags.nrt:
                    for each in pipelines:
                        each.passes = [p for p in each.passes if p[0].name() not in needless]
            return pipelines

    return LeanCompiler


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, which the collector would visit again and again."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@cache
def _remembering(typing: Any) -> Any:
    """A view of a typing context that works out each call, such as float + float, only once."""
    known: dict[object, tuple[Any, Any]] = {}

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        is_builtin = type(function) is numba.types.Function and hasattr(function, "_impl_keys")
        if keywords or not is_builtin:
            return typing.resolve_function_type(function, arguments, keywords)
        key = function, tuple(arguments)
        if key not in known:
            if (signature := typing.resolve_function_type(function, arguments, keywords)) is None:
                return None
            known[key] = signature, function._impl_keys[signature.args]
        # The choice of code is kept in the type, where other compilations overwrite it.
        signature, code = known[key]
        function._impl_keys[signature.args] = code
        return signature

    view = copy.copy(typing)
    view.resolve_function_type = resolve
    return view


@cache
def _kernel_library_class() -> Any:
    from numba.core.codegen import JITCodeLibrary
    from numba.core.environment import lookup_environment

    class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
        """LLVM code that is optimised in our own way."""

        def _optimize_functions(self, module: Any) -> None:
            try:
                module.data_layout = self._codegen._data_layout
                optimiser.tidy(module, self._codegen._pass_builder())
            except _CHANGED:
                super()._optimize_functions(module)

        def _optimize_final_module(self) -> None:
            try:
                optimiser.optimise(self._final_module, self._codegen._pass_builder())
            except _CHANGED:
                super()._optimize_final_module()

        def _finalize_final_module(self) -> None:
            super()._finalize_final_module()
            # Only now do the helpers' Python constants, which `print` needs, have an address.
            for variable in self._final_module.global_variables:
                if (constants := lookup_environment(variable.name)) is not None:
                    self.codegen.set_env(variable.name, constants)

    return KernelLibrary


@cache
def _helper_library_class() -> Any:
    base = _kernel_library_class()
    # Overriding what Numba no longer calls would do harm, so this raises if one is gone.
    _ = base.__base__._finalize_final_module, base._finalize_dynamic_globals

    class HelperLibrary(base):  # type: ignore[misc, valid-type]
        """LLVM code that is only linked into its callers, and never becomes machine code itself."""

        def _optimize_final_module(self) -> None:
            super()._optimize_final_module()
            optimiser.hide_foreign_functions(self._final_module)

        def _finalize_final_module(self) -> None:
            self._finalize_dynamic_globals()
            self._finalized = True

        def get_pointer_to_function(self, name: str) -> int:
            self._ensure_finalized()
            return 0

        @property
        def codegen(self) -> Any:
            return SimpleNamespace(set_env=lambda *_: None)  # there is no address to store it at

    return HelperLibrary


_JIT_IS_DISABLED = numba.config.DISABLE_JIT
_enablers: list[None] = []  # an item for each `_jit_enabled` block that is open, on any thread
_enablers_lock = threading.Lock()


@contextmanager
def _jit_enabled() -> Iterator[None]:
    with _enablers_lock:
        _enablers.append(None)
        numba.config.reload_config()  # or compiling would, and so undo the next line
        numba.config.DISABLE_JIT = 0
    try:
        yield
    finally:
        with _enablers_lock:
            _enablers.pop()
            if not _enablers:
                numba.config.DISABLE_JIT = _JIT_IS_DISABLED


def entry_point(dispatcher: Any, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """The machine code for arguments of these types, which does not look at their types again."""
    code = dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return code if callable(code) else dispatcher  # type: ignore[no-any-return]


def emit_reraise(context: Any, builder: Any) -> None:
    """Emit code that ends a kernel with the exception that Python has already raised."""
    context.call_conv.return_exc(builder)


def call_unchanged(dispatcher: Any, is_given: list[bool]) -> Any:
    """For compiled code: from a tuple of arguments to the function's float, or NaN if it raises.

    It runs the very code that a call from Python does. An ordinary call would be inlined, and under
    `fastmath` then round differently. Parameters that are not given keep their defaults.
    """
    from numba.core import cgutils

    def typed(typing: Any, arguments: Any) -> Any:
        given, parameters = iter(arguments), inspect.signature(dispatcher.py_func).parameters
        kinds = tuple(
            numba.types.unliteral(next(given)) if is_passed else numba.types.Omitted(each.default)
            for is_passed, each in zip(is_given, parameters.values(), strict=True)
        )
        chosen = typing.resolve_function_type(numba.typeof(dispatcher), kinds, {})
        if chosen is None or not typing.can_convert(chosen.return_type, numba.float64):
            return None
        result = dispatcher.overloads[chosen.args]
        address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            parts = zip(cgutils.unpack_tuple(builder, values[0]), arguments, strict=True)
            passed = [
                context.cast(builder, *next(parts), kind) if is_passed else None
                for is_passed, kind in zip(is_given, chosen.args, strict=True)
            ]
            types = chosen.return_type, chosen.args
            pointer = context.call_conv.get_function_type(*types).as_pointer()
            callee = builder.inttoptr(cgutils.intp_t(address), pointer)
            status, value = context.call_conv.call_function(builder, callee, *types, passed)
            value = context.cast(builder, value, chosen.return_type, numba.float64)
            return builder.select(status.is_error, value.type(float("nan")), value)

        return numba.float64(arguments), emit

    return numba.extending.intrinsic(typed)


def cpu_features() -> set[str]:
    """LLVM's names, such as "avx2", for the instruction sets that compiled code may use."""
    features = numba.config.CPU_FEATURES
    if features is None:
        try:
            from numba.core.codegen import get_host_cpu_features
        except ImportError:
            return set()
        features = get_host_cpu_features()
    return {name[1:] for name in features.split(",") if name.startswith("+")}


def user_cache_folder(application: str) -> str:
    """Where this platform keeps an application's cache. Only a `ByteStore` may call this."""
    from numba.misc.appdirs import user_cache_dir

    return str(user_cache_dir(application))


@cache
def processor() -> object:
    """What says which processor machine code is made for. Only a `ByteStore` may call this."""
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple()


class ByteStore(Protocol):
    """Somewhere to keep a function's compilations. A key says what one was compiled for."""

    def read(self, key: object) -> bytes | None: ...

    def write(self, key: object, payload: bytes) -> None: ...

    def is_empty(self) -> bool: ...


def keep_compilations(dispatcher: Any, store: ByteStore, *, python_calls_it: bool) -> None:
    """Make a function look in `store` before it compiles, and put there what it does compile."""
    with suppress(*_CHANGED):
        form = (_dump_kernel, _load_kernel) if python_calls_it else (_dump_helper, _load_helper)
        dispatcher._cache = _cache_class()(store, *form)


def has_compilation(dispatcher: Any) -> bool:
    """Whether a kernel has machine code for any types, in this process or in its store."""
    with suppress(*_CHANGED):
        return bool(dispatcher.overloads) or not dispatcher._cache.store.is_empty()
    return False


@cache
def _cache_class() -> Any:
    from numba.core.caching import NullCache

    class StoreCache(NullCache):  # type: ignore[misc]
        def __init__(self, store: ByteStore, dump: Any, load: Any) -> None:
            self.store, self._dump, self._load = store, dump, load

        def load_overload(self, signature: Any, context: Any) -> Any:
            with suppress(*_CHANGED):
                if payload := self.store.read(str(signature)):
                    return self._load(payload, signature, context)
            return None

        def save_overload(self, signature: Any, result: Any) -> None:
            with suppress(*_CHANGED, pickle.PicklingError):
                if not result.library.has_dynamic_globals:  # addresses in this process
                    self.store.write(str(signature), self._dump(result))

    return StoreCache


def _dump_kernel(result: Any) -> bytes:
    from numba.core import serialize

    functions = result.library._final_module.functions
    allocates = any(each.name.startswith("NRT_") for each in functions)
    return bytes(serialize.dumps((allocates, result._reduce())))


def _load_kernel(payload: bytes, signature: Any, context: Any) -> Any:
    from numba.core import compiler, runtime

    # Numba's own cache would load all its typing rules and compile its allocator here, which
    # doubles the time to start.
    allocates, parts = pickle.loads(payload)
    if allocates:
        runtime.rtsys.initialize(context)
    return compiler.CompileResult._rebuild(context, *parts)


def _dump_helper(result: Any) -> bytes:
    if not isinstance(result.library, _helper_library_class()):
        raise TypeError("Numba's own library names functions in ways that hold for one process")
    description = copy.copy(result.fndesc)
    description.typemap = description.calltypes = None
    bitcode = result.library._get_module_for_linking().as_bitcode()
    return pickle.dumps((result.signature, description, bitcode))


def _load_helper(payload: bytes, wanted: Any, context: Any) -> Any:
    from numba.core import compiler, environment

    signature, description, bitcode = pickle.loads(payload)
    if signature.args != tuple(wanted):  # types of the same name
        return None
    library = _helper_library_class()(context.codegen(), description.qualname)
    library._final_module = library._shared_module = llvm.parse_bitcode(bitcode)
    library._finalize_final_module()
    constants = environment.Environment.from_fndesc(description)
    return compiler.compile_result(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=context.get_executable(library, description, constants),
        signature=signature,
        fndesc=description,
        library=library,
        objectmode=False,
        lifted=(),
    )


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
