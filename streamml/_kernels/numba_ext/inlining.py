"""Functions that are only lowered, and then linked into the kernels that call them.

Numba would optimise each function and make machine code for it, and do both again within every
caller above it. Leaving that out about halves the time of a first run. It rests on Numba's private
names, which is why pyproject.toml allows no Numba that is newer than those tested.
"""

import functools
from collections.abc import Callable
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


def _lower(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> Any:
    """Translate a function to LLVM's language, and make no machine code for it."""
    flags = compiler.Flags()
    flags.no_compile = True
    flags.no_cpython_wrapper = True
    flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"  # these two are as for kernels
    flags.nrt = False
    typing = cpu_target.typing_context
    target = cpu_target.target_context
    library = _InlineLibrary(target.codegen(), function.__qualname__)
    return compiler.compile_extra(
        typing, target, function, argument_types, None, flags, {}, library
    )


def register(function: Callable[..., Any]) -> None:
    """Let kernels call `function`. It is lowered once for each tuple of argument types."""
    lowered = functools.cache(functools.partial(_lower, function))

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            # Else each constant that a caller passes would be a type, with a copy of its own.
            argument_types = tuple(map(types.unliteral, arguments))
            return lowered(argument_types).signature

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = lowered(signature.args)
        callees = result.library._linking_libraries  # noqa: SLF001
        context.add_linking_libs([result.library, *callees])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    templates.infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
