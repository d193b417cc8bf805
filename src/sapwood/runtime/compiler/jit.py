"""The one decorator that compiles kernels."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

import numba
from numba.core import event

from sapwood.runtime import clock
from sapwood.runtime.compiler import compile_progress
from sapwood.runtime.compiler.inner_kernels import InnerCompiler, OuterCompiler, ignore_literals
from sapwood.runtime.compiler.kernel_cache import KernelCache
from sapwood.runtime.compiler.tuple_references import pass_tuples_by_reference

Function = TypeVar("Function", bound=Callable[..., Any])


class _CompileListener(event.Listener):
    """Stops the clock, and the garbage collector, whose searches would take a seventh of the time."""

    def __init__(self) -> None:
        self._was_collecting: list[bool] = []  # compiling nests

    def on_start(self, event: Any) -> None:
        clock.pause()
        self._was_collecting.append(gc.isenabled())
        gc.disable()

    def on_end(self, event: Any) -> None:
        if self._was_collecting.pop():
            gc.enable()
        clock.resume()
        compile_progress.finish({event.data["dispatcher"].py_func})


event.register("numba:compile", _CompileListener())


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
    call says `inner`, and compiles sooner for being optimised only there. One that is over in
    microseconds says `brief` and keeps the GIL, since getting it back would take longer.
    """

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(
            nogil=not brief,
            error_model="numpy",
            no_cpython_wrapper=inner,
            no_cfunc_wrapper=True,
            _nrt=allocates,
            pipeline_class=InnerCompiler if inner else OuterCompiler,
        )(function)
        if not numba.config.DISABLE_JIT:
            compile_progress.kernel_functions.add(function)
            ignore_literals(compiled)
            pass_tuples_by_reference(compiled)
            if not inner:
                compiled._cache = KernelCache(compiled)
        return cast(Function, compiled)

    return compile_lazily if function is None else compile_lazily(function)


def from_python(inner: Function, *, brief: bool = False) -> Function:
    """An inner kernel as one that Python calls."""
    return cast(Function, kernel(brief=brief)(getattr(inner, "py_func", inner)))


def for_arguments(outer: Function, *arguments: Any) -> Function:
    """The kernel's code for arguments of just these types, which it does not check.

    That saves finding the types on each call, which takes about a microsecond for each array.
    """
    dispatcher: Any = outer
    if numba.config.DISABLE_JIT:
        return outer
    return cast(Function, dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments))))
