"""Lets a process set the tuned constants, without a compile for each value.

Kernels have the constants compiled in. After `install`, they read them from memory instead.
"""

import importlib.util
import runpy
import sys
import types as modules
from pathlib import Path

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import extending
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate

_FILE = Path(importlib.util.find_spec("streamml").origin).with_name("_tuning.py")
DEFAULTS = {name: value for name, value in runpy.run_path(_FILE).items() if name.isupper()}
_WORDS = np.zeros(len(DEFAULTS))


class Tuning(modules.SimpleNamespace):
    """Stands in for the module of constants."""


class TuningType(types.Dummy):
    pass


extending.typeof_impl.register(Tuning)(lambda value, context: TuningType("tuning"))
extending.register_model(TuningType)(extending.models.OpaqueModel)
lower_constant(TuningType)(lambda context, *_: context.get_dummy_value())


@extending.infer_getattr
class Constants(AttributeTemplate):
    key = TuningType

    def generic_resolve(self, _, name):
        return types.int64 if type(DEFAULTS[name]) is int else types.float64


@extending.lower_getattr_generic(TuningType)
def read(context, builder, kind, value, name):
    symbol = f"tuning_{name}"
    word = builder.module.globals.get(symbol) or ir.GlobalVariable(
        builder.module, ir.DoubleType(), symbol
    )
    value = builder.load(word)
    return builder.fptosi(value, ir.IntType(64)) if type(DEFAULTS[name]) is int else value


def install(changes):
    """Put the constants in place, with some changed. Call it before streamml is imported."""
    values = DEFAULTS | {name: type(DEFAULTS[name])(value) for name, value in changes.items()}
    for place, (name, value) in enumerate(values.items()):
        _WORDS[place] = value if np.isscalar(value) else np.nan
        binding.add_symbol(f"tuning_{name}", _WORDS[place:].ctypes.data)
    sys.modules["streamml._tuning"] = Tuning(**values)
