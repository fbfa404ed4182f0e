"""How kernels are compiled, cached and called."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin, register_jitable

from .cache import cache_for
from .handle import Handle

_F = TypeVar("_F", bound=Callable[..., Any])

# No fastmath: it drops NaN checks, and would let two inlined copies of a loop round differently.
# No runtime (_nrt): kernels do not allocate, so counting references to arrays is pure cost.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "nogil": True,
}

_TESTED_VERSIONS = [(0, minor) for minor in range(61, 69)]

if hasattr(os, "register_at_fork"):  # a fork waits for a compile, whose lock the child would keep
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def _build_tag() -> str:
    """Digest all that the code depends on, so that machines which differ never share a file."""
    machine = cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(repr((machine, numba.__version__, numba.config.BOUNDSCHECK)).encode())
    for path in sorted(Path(__file__).parents[2].rglob("*.py")):
        source = path.read_bytes()
        if b"numba_ext" in source or "_kernels" in path.parts or path.name == "_tuning.py":
            digest.update(source)
    return digest.hexdigest()


_TAG = _build_tag()
_entries: dict[tuple[Any, ...], Callable[..., Any]] = {}


def _name_variant(function: Any) -> None:
    """Name a function after the build and after what it closes over.

    The name picks the cache file. Closures get one each, since two processes that add to one file
    at once can end up with each other's code.
    """
    cells = [cell.cell_contents for cell in function.__closure__ or ()]
    names = [getattr(cell, "__qualname__", cell) for cell in cells]
    variant = f"{_TAG}{function.__module__}{names}"
    function.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:10]


def kernel(function: _F, **options: Any) -> _F:
    """Compile `function` on first use, and cache it on disk if a folder is writable."""
    _name_variant(function)
    compiled = numba.njit(**_OPTIONS, **options)(function)
    compiled._cache = cache_for(function)  # noqa: SLF001
    return cast(_F, compiled)


def reordering_kernel(function: _F) -> _F:
    """Do `kernel`, for sums whose order does not matter. NaN and infinity keep their meaning."""
    return kernel(function, fastmath={"reassoc", "contract"})


class _InlineLibrary(codegen.JITCodeLibrary):
    """Holds an inline function's code as it was lowered, for a kernel to link in and optimise."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inline(function: _F) -> _F:
    """Let kernels call `function`, with positional arguments. From Python it runs uncompiled.

    Numba would optimise each function and make machine code for it, and do both again within every
    caller above it. This one is only lowered, which about halves the time of a first run.
    That rests on Numba's internals, so a version that was not tested takes the public way.
    """
    _name_variant(function)
    if numba.version_info.short not in _TESTED_VERSIONS:
        return register_jitable(error_model="numpy", _nrt=False)(function)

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
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    templates.infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(call)
    return function


def entry(function: _F, *arguments: object) -> _F:
    """Return the machine code of a kernel that is for the types of `arguments`.

    Numba is slow to work out the type of a handle on each call. The result skips that, and its
    check, so the caller must keep to these types.
    """
    key = function, *map(_layout, arguments)
    if key not in _entries:
        _entries[key] = cast(Any, function).compile(tuple(map(numba.typeof, arguments)))
    return cast(_F, _entries[key])


def _layout(argument: Any) -> Any:
    """Return a cheap stand-in for an argument's Numba type."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.carray
    return id(argument.layout) if isinstance(argument, Handle) else type(argument)
