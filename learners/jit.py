"""How kernels are compiled. Compiler flags live here and nowhere else."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.codegen import JITCodeLibrary

from learners.kernel_cache import KernelCache

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it reorders sums differently on each CPU. No reference counting (_nrt): kernels allocate nothing, and
# counting references to every array that passes between helpers would cost more than the arithmetic.
_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

compile_listeners: list[Callable[[str], None]] = []
"""Each is told a kernel's name when it starts to compile, which takes seconds."""


def helper(function: Function) -> Function:
    """Compile a function that only kernels and other helpers call."""
    return cast(Function, numba.njit(**_FLAGS, no_cpython_wrapper=True, forceinline=True)(function))


class Kernel(Generic[Arguments, Result]):
    """A function that Python calls, compiled on first use for the one signature that its annotations spell out.

    Arguments are int, float, bool, the arrays of `state.arrays`, or NamedTuples of those. A kernel can't allocate:
    it fills arrays that it is given. With a single signature, processes that share a cache can't mix up entries.
    """

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self.function = function

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self.compiled(*args, **kwargs)

    @functools.cached_property
    def compiled(self) -> Callable[Arguments, Result]:
        hints = get_type_hints(self.function, include_extras=True)
        signature = tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")
        dispatcher: Any = numba.njit(**_FLAGS, nogil=True)(self.function)
        with numba.core.compiler_lock.global_compiler_lock, ExitStack() as until_compiled:

            def begin_compiling() -> None:
                for listener in compile_listeners:
                    listener(self.function.__name__)
                until_compiled.enter_context(_sparing_work(dispatcher.targetctx))

            dispatcher._cache = KernelCache(self.function, Path(__file__).read_bytes(), begin_compiling)
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return cast(Callable[Arguments, Result], dispatcher)


def kernel(function: Callable[Arguments, Result]) -> Kernel[Arguments, Result]:
    return Kernel(function)


def _numba_type(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        dtype, rank = hint.__metadata__[0]
        return types.Array(numba.from_dtype(np.dtype(dtype)), rank, "C")
    if hint in _SCALARS:
        return _SCALARS[hint]
    # Numba tells NamedTuples apart by name and fields alone, and many modules have a `State`.
    hint.__name__ = f"{hint.__module__.replace('.', '_')}_{hint.__qualname__}"
    fields = get_type_hints(hint, include_extras=True).values()
    return types.BaseTuple.from_types([_numba_type(field) for field in fields], hint)


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Numba would optimise each helper and make machine code of it, only to inline its source and do both again."""

    @property
    def _is_kernel(self) -> bool:
        return any(function.name.startswith("_ZN7cpython") for function in self._final_module.functions)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        if self._is_kernel:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if self._is_kernel:
            super()._finalize_final_module()
        else:
            self._finalize_dynamic_globals()
            self._finalized = True


@contextmanager
def _sparing_work(context: Any) -> Iterator[None]:
    """For the time of one compilation, under numba's lock, so that other users of numba are left alone."""

    def set_env(name: str, environment: object) -> None:
        if codegen._engine.get_global_value_address(name):
            type(codegen).set_env(codegen, name, environment)

    context.refresh()  # Builds numba's own runtime, which does need machine code.
    codegen, collecting = context.codegen(), gc.isenabled()
    gc.disable()
    codegen._library_class, codegen.set_env = _Library, set_env
    try:
        yield
    finally:
        del codegen._library_class, codegen.set_env
        if collecting:
            gc.enable()
