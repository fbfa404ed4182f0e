"""How kernels are compiled, cached and called."""

import hashlib
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from . import inlining
from .cache import Cache
from .handle import Handle
from .simd import intrinsic

_F = TypeVar("_F", bound=Callable[..., Any])

# No fastmath: it drops NaN checks, and would let two inlined copies of a loop round differently.
# No runtime (_nrt): kernels do not allocate, so counting references to arrays is pure cost.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

if numba.config.DISABLE_JIT:
    raise ImportError("streamml has no loops in plain Python, so unset NUMBA_DISABLE_JIT")

if hasattr(os, "register_at_fork"):  # a fork waits for a compile, whose lock the child would keep
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


# What Numba has made of each kernel, by the kernel and the types of its arguments.
_compile_results: dict[tuple[object, ...], Any] = {}


def _name_variant(function: Callable[..., Any]) -> None:
    """Name a closure after what it closes over, so that variants never share a symbol."""
    if function.__closure__:
        names = [getattr(cell.cell_contents, "__qualname__", "") for cell in function.__closure__]
        digest = hashlib.sha256(repr(names).encode()).hexdigest()
        function.__qualname__ += f"_{digest[:10]}"


def kernel(function: _F, **options: Any) -> _F:
    """Compile `function` on first use, and cache it on disk if a folder is writable."""
    _name_variant(function)
    compiled = numba.njit(no_cfunc_wrapper=True, nogil=True, **_OPTIONS, **options)(function)
    compiled._cache = Cache(function)  # noqa: SLF001
    return cast(_F, compiled)


def reordering_kernel(function: _F) -> _F:
    """Do `kernel`, for sums whose order does not matter. NaN and infinity keep their meaning."""
    return kernel(function, fastmath={"reassoc", "contract"})


def inline(function: _F) -> _F:
    """Let kernels call `function`, with positional arguments. From Python it runs uncompiled."""
    _name_variant(function)
    inlining.register(function)
    return function


def _type_key(argument: object) -> object:
    """Return a cheap stand-in for an argument's Numba type."""
    if isinstance(argument, np.ndarray):
        return argument.dtype, argument.ndim, argument.flags.carray
    if isinstance(argument, Handle):
        return id(argument.layout)  # equal layouts are one object, which lives for good
    return type(argument)


def _compiled(function: Any, arguments: tuple[object, ...]) -> Any:
    """Return what Numba made of a kernel, for the types of `arguments`."""
    key = (function, *map(_type_key, arguments))
    if key not in _compile_results:
        signature = tuple(map(numba.typeof, arguments))
        function.compile(signature)
        _compile_results[key] = function.overloads[signature]
    return _compile_results[key]


def entry(function: _F, *arguments: object) -> _F:
    """Return the machine code of a kernel that is for the types of `arguments`.

    Numba is slow to work out the type of a handle on each call. The result skips that, and its
    check, so the caller must keep to these types.
    """
    return cast(_F, _compiled(function, arguments).entry_point)


def address(function: Callable[..., float], *arguments: object) -> int:
    """Return where that machine code lies, for `call`."""
    compiled = _compiled(function, arguments)
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call(_: Any, code: Any, arguments: Any) -> Any:
    """Call the kernel at an `address` with a tuple of arguments, and return its float.

    A kernel that is called by name would be compiled again, as a part of each caller.
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        code_address, packed = given
        convention = context.call_conv
        kinds = list(arguments)
        function_type = convention.get_function_type(types.float64, kinds)
        values = [builder.extract_value(packed, i) for i in range(len(kinds))]
        callee = builder.inttoptr(code_address, function_type.as_pointer())
        status, result = convention.call_function(builder, callee, types.float64, kinds, values)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(code, arguments), build
