"""Functions that are only lowered, and then linked into the kernels that call them.

Numba would optimise each function and make machine code for it, and do both again within every
caller above it. Leaving that out about halves the time of a first run. It rests on Numba's private
names, so this module is imported only under a version that was tested.
"""

import functools
from typing import Any

from numba import types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin


class _InlineLibrary(codegen.JITCodeLibrary):
    """Holds an inline function's code as it was lowered, for a kernel to link in and optimise."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True


def register(function: Any) -> None:
    """Let kernels call `function`."""

    @functools.cache
    def lowered(arguments: tuple[Any, ...]) -> Any:
        flags = compiler.Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        flags.error_model, flags.nrt = "numpy", False
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _InlineLibrary(target.codegen(), function.__qualname__)
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return lowered(tuple(map(types.unliteral, arguments))).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = lowered(signature.args)
        callees = result.library._linking_libraries  # noqa: SLF001
        context.add_linking_libs([result.library, *callees])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    templates.infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
