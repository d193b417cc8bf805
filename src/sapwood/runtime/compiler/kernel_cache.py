"""Compiled kernels on disk, one file each, named for all that decides their machine code.

Numba's own cache keeps an index beside numbered data files, so a failed write can leave a new key pointing at
old code. Here a file's name is its key, and a file that is not whole is a miss.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from sapwood.runtime import clock
from sapwood.runtime.atomic import replacing
from sapwood.runtime.compiler import compile_progress
from sapwood.runtime.compiler.tuple_references import TupleReference
from sapwood.runtime.threads import stop_if_cancelled

_VERSIONED = {"builtins", "math", "numpy", "numba", "llvmlite"}  # known by their versions, not by their code
_CHECKSUM_BYTES = 32

_helpers: list["_CompilingHelper"] = []


def _hash_compiler() -> str:
    """This folder's passes and calling conventions shape a kernel's code, though no kernel names them."""
    modules = [file for file in files("sapwood.runtime.compiler").iterdir() if file.name.endswith(".py")]
    sources = sorted((module.name, module.read_bytes()) for module in modules)
    return hashlib.sha256(repr(sources).encode()).hexdigest()


_COMPILER_HASH = _hash_compiler()  # at import, since an upgrade may replace the files under a live process


class KernelCache(NullCache):
    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it needs for compiling, which takes longer than a small job.
        rtsys.initialize(context)
        name = self._file_name(signature, context.codegen())
        if (found := _read(name, context)) is not None:
            return found
        compile_progress.start(_reachable(self._dispatcher), writable_folder() is not None)
        for helper in _helpers:
            helper.wait_for(self._dispatcher.__module__, name)
        if (found := _read(name, context)) is not None:
            compile_progress.finish(_reachable(self._dispatcher))
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        compile_progress.finish(_reachable(self._dispatcher))  # with those in branches that types rule out
        if compiled.library.has_dynamic_globals or (folder := writable_folder()) is None:
            return
        payload = dumps(compiled._reduce())
        path = folder / self._file_name(signature, compiled.codegen)
        # A full disk costs a later compile, not this fit.
        with contextlib.suppress(OSError), replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(payload).digest() + payload)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__, _COMPILER_HASH)
        settings = (codegen.magic_tuple(), numba.config.BOUNDSCHECK, numba.config.OPT)
        key = repr((_stamp(self._dispatcher), list(map(_describe_type, signature)), versions, settings))
        return f"{self._dispatcher.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"


class _CompilingHelper:
    """A process that compiles the kernels of some modules."""

    def __init__(self, modules: tuple[str, ...], command: list[str]) -> None:
        self._modules, self._command = modules, command
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        if self._process is None and writable_folder() is not None:
            with contextlib.suppress(OSError):  # without a helper, this process compiles everything
                none = subprocess.DEVNULL
                self._process = subprocess.Popen(self._command, stdin=none, stdout=none, stderr=none)

    def wait_for(self, module: str, name: str) -> None:
        """Wait for a kernel of those modules, until its file appears or the process ends."""
        self.start()
        folder = writable_folder()
        if self._process is None or folder is None or not module.startswith(self._modules):
            return
        clock.pause()
        try:
            while self._process.poll() is None and not (folder / name).exists():
                stop_if_cancelled()
                time.sleep(0.05)
        finally:
            clock.resume()

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()


@contextlib.contextmanager
def compiled_by_helper(modules: tuple[str, ...], command: list[str]) -> Iterator[None]:
    """Within the block, an empty cache or a miss starts `command`, to compile these modules' kernels.

    Numba compiles one function at a time, so only another process can use a second core.
    """
    _helpers.append(helper := _CompilingHelper(modules, command))
    try:
        with contextlib.suppress(OSError):
            if not any(any(folder.glob("*.nbc")) for folder in cache_folders()):
                helper.start()
        yield
    finally:
        _helpers.remove(helper)
        helper.stop()


def _read(name: str, context: Any) -> Any:
    for folder in cache_folders():
        with contextlib.suppress(Exception):  # whatever cannot be read is compiled again
            content = (folder / name).read_bytes()
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                return CompileResult._rebuild(context, *pickle.loads(payload))
    return None


def cache_folders() -> list[Path]:
    """Where kernels are looked for; new ones go to the first folder that can be written to."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "sapwood")]
    return [Path(__file__).parents[2] / "__pycache__", Path(user_cache_dir("sapwood", appauthor=False))]


def writable_folder() -> Path | None:
    for folder in cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


def _reachable(dispatcher: Any) -> set[Any]:
    """A kernel's function and all that it can call."""
    seen: set[Any] = set()
    list(_describe(dispatcher, seen))
    return seen


@functools.cache
def _stamp(dispatcher: Any) -> str:
    """A hash of a kernel and all that it calls or reads, as they were imported.

    It is taken from the objects in memory, since an upgrade may have replaced their files.
    """
    return hashlib.sha256("\0".join(_describe(dispatcher, set())).encode()).hexdigest()


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    function = getattr(value, "__wrapped__", value)  # of a kernel or an intrinsic
    if isinstance(function, FunctionType):
        options = sorted(getattr(value, "targetoptions", {}).items())
        yield f"{function.__module__}.{function.__qualname__} {options}"
        if function not in seen and not _is_versioned(function.__module__):
            seen.add(function)
            yield from _describe_code(function.__code__, function.__globals__, seen)
            for bound in (
                function.__defaults__,
                *(cell.cell_contents for cell in function.__closure__ or ()),
            ):
                yield from _describe(bound, seen)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape} {value.tobytes().hex()}"
    elif isinstance(value, tuple):
        yield f"{type(value)} {len(value)}"
        for item in value:
            yield from _describe(item, seen)
    elif isinstance(value, type) and not issubclass(value, tuple) and not _is_versioned(value.__module__):
        yield repr(value)
        for method in vars(value).values():  # of a class that an intrinsic emits code with
            yield from _describe(method, seen) if isinstance(method, FunctionType) else ()
    elif isinstance(value, ModuleType):
        yield value.__name__
    else:
        yield f"{value!r} {getattr(value, '_fields', '')} {getattr(value, '_field_defaults', '')}"


def _describe_code(code: CodeType, namespace: dict[str, Any], seen: set[Any]) -> Iterator[str]:
    yield f"{code.co_code.hex()} {code.co_names} {code.co_varnames}"
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _describe_code(constant, namespace, seen)
        else:
            yield repr(constant)
    values = [namespace[name] for name in code.co_names if name in namespace]
    modules = [item for item in values if isinstance(item, ModuleType) and not _is_versioned(item.__name__)]
    values += [vars(module)[name] for module in modules for name in code.co_names if name in vars(module)]
    for value in values:
        yield from _describe(value, seen)


def _describe_type(kind: Any) -> object:
    """An argument's type. Numba's name for a named tuple leaves out its module and its fields."""
    if isinstance(kind, TupleReference):
        return "&", _describe_type(kind.named)
    if not isinstance(kind, numba.types.BaseTuple):
        return str(kind)
    return (
        getattr(kind, "instance_class", None),
        getattr(kind, "fields", None),
        list(map(_describe_type, kind)),
    )


def _is_versioned(module: str) -> bool:
    return module.partition(".")[0] in _VERSIONED
