"""How kernels are compiled and cached. Compiler flags live here and nowhere else."""

import functools
import hashlib
import importlib
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from platformdirs import user_cache_path

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: it reorders sums differently on each CPU. No reference counting (_nrt): kernels allocate nothing, and
# counting references to every array that passes between helpers would cost more than the arithmetic.
_FLAGS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_OWN_IMPORT = re.compile(rb"^from ((?:learners|state)[\w.]*) import", re.MULTILINE)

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
        dispatcher = numba.njit(**_FLAGS, nogil=True)(self.function)
        with numba.core.compiler_lock.global_compiler_lock:
            folder = _cache_folder(self.function.__module__)
            if not any(folder.glob(f"*/*.{self.function.__name__}-*.nbi")):
                for listener in compile_listeners:
                    listener(self.function.__name__)
            _cache_in(folder, dispatcher)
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


def _cache_in(folder: Path, dispatcher: Any) -> None:
    users_own = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            dispatcher.enable_caching()
    except OSError:
        pass  # With nowhere to write, each start compiles.
    finally:
        numba.config.CACHE_DIR = users_own


def _cache_folder(module: str) -> Path:
    """Named after all that a kernel depends on, since numba itself overlooks flags and helpers in other files."""
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    pending, seen = [module], {module}
    while pending:
        source = _source(pending.pop())
        digest.update(source)
        imported = sorted({name.decode() for name in _OWN_IMPORT.findall(source)} - seen)
        seen.update(imported)
        pending += imported
    return Path(os.environ.get("DRIFTLINE_CACHE") or user_cache_path("driftline"), "kernels", digest.hexdigest()[:16])


@functools.cache
def _source(module: str) -> bytes:
    return Path(inspect.getfile(importlib.import_module(module))).read_bytes()
