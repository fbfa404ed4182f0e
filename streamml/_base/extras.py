"""Optional dependencies."""

import importlib


def require(extra: str, *modules: str) -> None:
    """Import some modules, or say how to install the extra that brings them."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ImportError(
                f"streamml.{extra} needs {module}. In a clone of streamml, run: "
                f'pip install ".[{extra}]"'
            ) from error
