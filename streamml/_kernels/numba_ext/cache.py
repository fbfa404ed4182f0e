"""The cache of compiled code. A fault in it costs a compile, and is never an error."""

import hashlib
import logging
from typing import Any

from numba.core import caching

_LOG = logging.getLogger("streamml")


def _log_compile(function: Any) -> None:
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    _LOG.info("compiling %s, which can take some seconds; see streamml.warm_up", name)


class _NoCache(caching.NullCache):
    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> None:
        _log_compile(self._function)


class _DiskCache(caching.FunctionCache):
    def _index_key(self, signature: Any, target: Any) -> tuple[Any, ...]:
        """Numba's own key pickles what a function closes over, which differs in every process."""
        return signature, target.magic_tuple()

    def _choose_file(self, signature: Any) -> None:
        """Give each signature its own file: processes that add to one can swap their code."""
        name = (
            f"{self._impl.filename_base}.{hashlib.sha256(str(signature).encode()).hexdigest()[:8]}"
        )
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            self._choose_file(signature)
            compiled = super().load_overload(signature, context)
        except Exception as error:  # a damaged file can make unpickling raise anything
            _LOG.warning("a file in the cache %s is damaged (%r)", self.cache_path, error)
            compiled = None
        if compiled is None:
            _log_compile(self._py_func)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._choose_file(signature)
            self.flush()  # which replaces a damaged index
            super().save_overload(signature, compiled)
        except OSError as error:
            _LOG.warning("compiled code could not be cached in %s (%r)", self.cache_path, error)


def cache_for(function: Any) -> Any:
    """Return the cache for a kernel."""
    try:
        return _DiskCache(function)
    except RuntimeError:  # no folder is writable
        return _NoCache(function)
