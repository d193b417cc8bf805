"""Compiling kernels with one round of optimisation.

Numba optimises each function three times and makes machine code for it, and then does it all again inside
every caller. An inner kernel is only lowered here. It is linked and optimised once, in the outer kernel,
which Python calls.
"""

import inspect
from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typed_passes import NopythonRewrites
from numba.core.types.misc import unliteral
from numba.core.untyped_passes import InlineClosureLikes


class _Library(JITCodeLibrary):
    _linking_libraries: list[Any]

    def _optimize_functions(self, module: Any) -> None:
        """The passes over the whole module include these."""
        module.data_layout = self.codegen._data_layout


class _InnerLibrary(_Library):
    def finalize(self) -> None:
        """Keep the code for linking, and give the engine only the variables that Numba will look up."""
        self.callees, self._linking_libraries = self._linking_libraries, []
        self._finalize_dynamic_globals()
        self._finalized = True
        names = [
            own.name for own in self._get_module_for_linking().global_variables if "NumbaEnv" in own.name
        ]
        self._final_module = llvm.parse_assembly(
            "\n".join(f'@"{name}" = common global i8* null' for name in names)
        )
        self._finalize_final_module()


class _OuterLibrary(_Library):
    def finalize(self) -> None:
        self._linking_libraries = _callers_first(self._linking_libraries)
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Numba's extra first round only helps to prune reference counts."""
        made = self.codegen._module_pass_manager()
        passes, *builder = made if isinstance(made, tuple) else (made,)  # Numba 0.61 has no builder
        passes.run(self._final_module, *builder)


def _callers_first(libraries: list[Any]) -> list[Any]:
    """These and all that they call. The linker drops a function that nothing linked so far calls."""
    callees_first: dict[Any, None] = {}

    def visit(library: Any) -> None:
        if library not in callees_first:
            for callee in getattr(library, "callees", ()):
                visit(callee)
            callees_first[library] = None

    for library in libraries:
        visit(library)
    return list(callees_first)[::-1]


class InnerCompiler(Compiler):
    library_class: type = _InnerLibrary

    def define_pipelines(self) -> Any:
        """Without the passes that would find nothing: array expressions allocate, and closures are code."""
        (pipeline,) = super().define_pipelines()
        is_needed = {
            NopythonRewrites: self.state.flags.nrt,
            InlineClosureLikes: any(map(inspect.iscode, self.state.func_id.code.co_consts)),
        }
        pipeline.passes = [own for own in pipeline.passes if is_needed.get(own[0], True)]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class OuterCompiler(InnerCompiler):
    library_class = _OuterLibrary


def ignore_literals(dispatcher: Any) -> None:
    """Numba would compile a callee again for each constant that it is passed."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template([unliteral(own) for own in args], keywords)
