"""The one decorator that compiles kernels, and the cache that keeps them between runs."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys

from sapwood.runtime import progress

Function = TypeVar("Function", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (sapwood[\w.]+) import", re.MULTILINE)


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(
    *, allocates: bool = False, inner: bool = False, brief: bool = False
) -> Callable[[Function], Function]: ...
def kernel(
    function: Any = None, /, *, allocates: bool = False, inner: bool = False, brief: bool = False
) -> Any:
    """Compile a function on first use, to run without the GIL and without bounds checks.

    A kernel that makes arrays says `allocates`; the rest skip reference counting, which would
    otherwise cost an atomic operation for each array in each call. One that only other kernels
    call says `inner`, and compiles sooner for having no Python entry point. One that is over in
    microseconds says `brief` and keeps the GIL, since getting it back would take longer.
    """

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(
            nogil=not brief,
            error_model="numpy",
            no_cpython_wrapper=inner,
            no_cfunc_wrapper=True,
            _nrt=allocates,
        )(function)
        if not inner and not numba.config.DISABLE_JIT:
            try:
                compiled._cache = _StampedCache(function)
            except RuntimeError:  # Numba found no folder that it may write to
                compiled._cache = _AbsentCache()
        return cast(Function, compiled)

    return compile_lazily if function is None else compile_lazily(function)


class _StampedCache(FunctionCache):
    """Numba's cache, made to notice changes in the files that a kernel imports from."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        stamp = _source_stamp(self._py_func.__module__)
        return super()._index_key(signature, codegen), stamp, bool(numba.config.BOUNDSCHECK)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all that it needs for compiling, which takes longer than a small job.
        rtsys.initialize(context)
        compiled = None
        with contextlib.suppress(OSError):
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce("Compiling for this processor; the result is kept, so later runs start at once.")
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a later compile, not this fit
            super().save_overload(signature, compiled)


class _AbsentCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce(
            "Compiling for this processor; set NUMBA_CACHE_DIR to a writable folder to keep the result."
        )


@functools.cache
def _announce(message: str) -> None:
    progress.announce(message)


@functools.cache
def _source_stamp(module: str) -> str:
    """A hash of a module's source and of all Sapwood source that it imports from."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return ""
    source = path.read_bytes()
    imported = "".join(_source_stamp(name.decode()) for name in _OWN_IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()
