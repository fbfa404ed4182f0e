"""The cache of compiled code. A fault in it costs a compile, and is never an error.

A file is named after a digest of all that its code depends on. So file times do not matter, a
folder may be read-only, and machines that differ can share one.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import logging
import os
import pickle
import secrets
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba

from .simd import PROCESSOR

_LOG = logging.getLogger("streamml")


def _folders() -> list[Path]:
    """Return the folders to look in. The first that is writable takes new code."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "streamml")]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [Path(__file__).parent / "__pycache__", Path(user_cache, "streamml")]


@functools.cache
def _toolchain_digest() -> bytes:
    """Digest what all kernels depend on: the machine, the compiler, and our extensions of it."""
    tools = (PROCESSOR, sys.version, numba.__version__, numba.config.BOUNDSCHECK)
    folder = importlib.resources.files(__package__)
    files = sorted(folder.iterdir(), key=lambda file: file.name)
    sources = [file.read_bytes() for file in files if file.name.endswith(".py")]
    return hashlib.sha256(repr(tools).encode() + b"".join(sources)).digest()


def _references(function: types.FunctionType) -> list[object]:
    """Return what a function may refer to: globals, attributes of our modules, and its closure."""
    names = function.__code__.co_names
    scopes = [function.__globals__]
    for name in names:
        value = function.__globals__.get(name)
        if isinstance(value, types.ModuleType) and value.__name__.startswith("streamml"):
            scopes.append(vars(value))
    named = [scope[name] for scope in scopes for name in names if name in scope]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return named + enclosed


def _ingredients(value: object, seen: set[object]) -> Iterator[object]:
    """Yield the bytecode and the constants of a function, and of all of ours that it calls."""
    value = getattr(value, "py_func", value)  # the function behind a kernel
    if isinstance(value, types.FunctionType) and value.__module__.startswith("streamml"):
        if value in seen:
            return
        seen.add(value)
        code = value.__code__
        yield code.co_code, code.co_consts, code.co_names
        for reference in _references(value):
            yield from _ingredients(reference, seen)
    elif isinstance(value, (int, float, tuple)):
        yield value
    elif hasattr(value, "_fields"):  # a class of named tuples, whose order of fields is compiled in
        yield value._fields
    else:
        yield getattr(value, "__name__", None)


def _sealed(code: bytes) -> bytes:
    """Return a file's content: the code, and then its checksum."""
    return code + hashlib.sha256(code).digest()


def _unsealed(content: bytes) -> bytes:
    """Undo `_sealed`. Damaged machine code would unpickle well, and then end the process."""
    code = content[: -hashlib.sha256().digest_size]
    if _sealed(code) != content:
        raise ValueError("its checksum is wrong")
    return code


@functools.cache
def _announce() -> None:
    """Tell someone at a terminal, once, why nothing seems to happen."""
    if sys.stderr and sys.stderr.isatty():
        print("streamml is compiling; later runs start from a cache", file=sys.stderr)


class Cache:
    """What Numba's dispatcher asks for the code of one kernel, and hands new code to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        module = function.__module__.rpartition(".")[2]
        self._name = f"{module}.{function.__name__}"

    def _files(self, signature: object) -> list[Path]:
        """Return the file that each folder would hold the code in."""
        ingredients = [str(signature), *_ingredients(self._function, set())]
        digest = hashlib.sha256(_toolchain_digest() + repr(ingredients).encode()).hexdigest()
        return [folder / f"{self._name}.{digest[:32]}.nbc" for folder in _folders()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled code, or None."""
        for file in filter(os.path.isfile, self._files(signature)):
            try:
                context.refresh()
                parts = pickle.loads(_unsealed(file.read_bytes()))
                return numba.core.compiler.CompileResult._rebuild(context, *parts)  # noqa: SLF001
            except Exception as error:  # a damaged file can make unpickling raise anything
                _LOG.warning("%s in the cache is damaged (%r)", file, error)
        _LOG.info("compiling %s, which can take some seconds; see streamml.warm_up", self._name)
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write the code, whole or not at all."""
        for file in self._files(signature):
            draft = file.with_suffix(f".{secrets.token_hex(4)}.tmp")
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                code = numba.core.serialize.dumps(compiled._reduce())  # noqa: SLF001
                draft.write_bytes(_sealed(code))
                os.replace(draft, file)
                return
            except (OSError, AttributeError) as error:  # the latter, if Numba has renamed something
                failure = error
                with contextlib.suppress(OSError):
                    draft.unlink()
        _LOG.warning("compiled code could not be cached in %s (%r)", file.parent, failure)
