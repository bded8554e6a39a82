"""Compiled kernels on disk: one file each, named after everything that its machine code depends on.

Numba's own cache overlooks helpers in other files, can't read a folder that it can't write to, and loads the whole
compiler (and scipy with it) before it looks.
"""

import enum
import hashlib
import inspect
import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.core import compiler, serialize
from platformdirs import user_cache_path

PORTABLE_CPU = "x86-64-v3"
"""What is compiled with this as NUMBA_CPU_NAME, and an empty NUMBA_CPU_FEATURES, serves any CPU with these features."""
_PORTABLE_FEATURES = ("avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave")
_CHECKSUM_BYTES = 4
_LIBRARIES = {"numba", "numpy", "llvmlite", *sys.stdlib_module_names}


class KernelCache:
    """Takes the place of a dispatcher's cache. `on_miss` is called before numba compiles."""

    def __init__(self, function: Callable[..., Any], options: bytes, on_miss: Callable[[], None]) -> None:
        versions = sys.version_info[:2], numba.__version__, llvmlite.__version__, np.__version__
        switches = numba.config.BOUNDSCHECK, numba.config.OPT
        self._source = repr([options, versions, switches, *_ingredients(function, (), set())])
        self._name, self._on_miss = function.__name__, on_miss

    def load_overload(self, signature: Any, context: Any) -> Any:
        for cpu in _usable_cpus(context.codegen()):
            for folder in _folders():
                if content := _read(folder / self._file_name(signature, cpu)):
                    return compiler.CompileResult._rebuild(context, *pickle.loads(content))
        self._on_miss()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # Addresses in this process.
            return
        path = _folders()[-1] / self._file_name(signature, compiled.codegen.magic_tuple())
        _write(path, serialize.dumps(compiled._reduce()))

    def _file_name(self, signature: Any, cpu: tuple[str, ...]) -> str:
        digest = hashlib.sha256(f"{self._source} {[_spelled(each) for each in signature]} {cpu}".encode())
        return f"{self._name}-{digest.hexdigest()[:24]}.kernel"


def _read(path: Path) -> bytes | None:
    """None if the file is absent or damaged: damaged machine code would load, and then crash or give wrong answers."""
    with suppress(OSError):
        stored = path.read_bytes()
        if _checksum(content := stored[:-_CHECKSUM_BYTES]) == stored[-_CHECKSUM_BYTES:]:
            return content
    return None


def _write(path: Path, content: bytes) -> None:
    """By a rename, since other processes may be reading or writing the same kernel."""
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    with suppress(OSError):  # With nowhere to write, each start compiles.
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content + _checksum(content))
        draft.replace(path)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def _folders() -> list[Path]:
    """Where to look. New kernels go to the last, which is the user's own if DRIFTLINE_CACHE is read-only."""
    users = user_cache_path("driftline") / "kernels"
    if not (named := os.environ.get("DRIFTLINE_CACHE")):
        return [users]
    folder = Path(named, "kernels")
    return [folder, users] if folder.exists() and not os.access(folder, os.W_OK) else [folder]


def _usable_cpus(codegen: Any) -> Iterator[tuple[str, ...]]:
    triple, _, features = own = codegen.magic_tuple()
    yield own
    if {f"+{feature}" for feature in _PORTABLE_FEATURES} <= set(features.split(",")):
        yield triple, PORTABLE_CPU, ""


def _spelled(argument: Any) -> object:
    """A numba type, with the field names that its own name leaves out."""
    if isinstance(argument, numba.types.BaseNamedTuple):
        return argument.name, argument.fields, [_spelled(field) for field in argument]
    return argument.name


def _ingredients(value: Any, names: tuple[str, ...], seen: set[int]) -> Iterator[object]:
    """All that compiling `value` reads: code, and the helpers and constants that it names, wherever they are.

    `names` are those that the code at hand uses. A value whose repr isn't stable only makes the cache miss.
    """
    if isinstance(value, ModuleType):
        yield value.__name__
        if value.__name__.partition(".")[0] not in _LIBRARIES:
            yield from _named(vars(value), tuple(name for name in names if vars(value).get(name) is not value), seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple | frozenset):
        yield type(value).__name__, getattr(value, "_fields", ()), len(value)
        for part in value if isinstance(value, tuple) else sorted(value, key=repr):
            yield from _ingredients(part, names, seen)
    elif isinstance(value, enum.EnumType):
        yield value.__name__, dict(value.__members__)
    elif isinstance(value, type):
        yield value, getattr(value, "_fields", ()), getattr(value, "_field_defaults", ())
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_argcount, value.co_exceptiontable
        yield from _ingredients(value.co_consts, names, seen)
    elif isinstance(function := inspect.unwrap(value), FunctionType):
        yield function.__module__, function.__qualname__, getattr(value, "targetoptions", None)
        if id(function) not in seen and function.__module__.partition(".")[0] not in _LIBRARIES:
            if seen and function is value:  # No helper, so a stub whose overload is nearby.
                yield Path(inspect.getfile(function)).read_bytes()
            seen.add(id(function))
            names = tuple(_names_in(function.__code__))
            cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
            yield from _ingredients((function.__code__, function.__defaults__, cells), names, seen)
            yield from _named(function.__globals__, names, seen)
    else:
        yield value


def _named(namespace: dict[str, Any], names: tuple[str, ...], seen: set[int]) -> Iterator[object]:
    for name in names:
        if name in namespace:
            yield name
            yield from _ingredients(namespace[name], names, seen)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
