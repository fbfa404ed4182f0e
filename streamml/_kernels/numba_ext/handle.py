"""Passing a component to kernels by reference.

Numba would unpack every array on every call and copy them all into every callee, which costs a
microsecond a call and a third of the time to compile. A handle is the address of a table: that of
the component's scalars, the address and shape of each array, and the handle of each part. A kernel
reads them all as attributes, and can assign to the scalars.
"""

import hashlib
import operator
from collections.abc import Mapping
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import extending
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_LAYOUTS: dict[Any, tuple[Any, ...]] = {}  # the one copy of each that all models hold
_Named = Mapping[str, Any]
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


class Handle(int):
    """A reference to a component's state, which it keeps alive. Its `layout` decides its type."""

    layout: tuple[Any, ...]
    _held: Any

    def __new__(cls, words: bytearray, scalars: _Named, arrays: _Named, parts: _Named) -> Self:
        entries = [np.frombuffer(words, np.uint8).ctypes.data]
        for array in arrays.values():
            if not array.flags.carray:
                raise TypeError("a handle takes contiguous, aligned and writable arrays only")
            entries += array.ctypes.data, *array.shape
        table = np.array([*entries, *parts.values()], np.uint64)
        handle = super().__new__(cls, table.ctypes.data)
        handle._held = table, words, tuple(arrays.values()), parts
        kinds = tuple((name, array.dtype, array.ndim) for name, array in arrays.items())
        layout = tuple(scalars.items()), kinds, tuple((n, part.layout) for n, part in parts.items())
        handle.layout = _LAYOUTS.setdefault(layout, layout)
        return handle

    def holds(self, arrays: Mapping[str, Any], parts: Mapping[str, "Handle"]) -> bool:
        """Tell whether it refers to these very arrays and parts."""
        return parts == self._held[3] and all(map(operator.is_, arrays.values(), self._held[2]))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a handle is an address, which means nothing in a copy")


class _HandleType(types.Type):
    def __init__(self, layout: tuple[Any, ...]) -> None:
        scalars, arrays, parts = layout
        # Each field's type and place: among the scalars if it is one, else in the table.
        self.fields = {name: (_SCALARS[kind], at) for at, (name, kind) in enumerate(scalars)}
        at = 1
        for name, kind, ndim in arrays:
            self.fields[name] = types.Array(numba.from_dtype(kind), ndim, "C"), at
            at += 1 + ndim
        self.fields |= {name: (_HandleType(part), at + i) for i, (name, part) in enumerate(parts)}
        super().__init__(name=f"Handle{hashlib.sha256(repr(layout).encode()).hexdigest()[:16]}")


@extending.typeof_impl.register(Handle)
def _typeof(handle: Handle, context: Any) -> _HandleType:
    return _HandleType(handle.layout)


@extending.register_model(_HandleType)
class _HandleModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _WORD.as_pointer())


@extending.unbox(_HandleType)
def _unbox(numba_type: Any, handle: Any, c: Any) -> Any:
    address = c.builder.bitcast(c.pyapi.long_as_voidptr(handle), _WORD.as_pointer())
    return extending.NativeValue(address)


@extending.infer_getattr
class _Fields(AttributeTemplate):
    key = _HandleType

    def generic_resolve(self, numba_type: _HandleType, name: str) -> Any:
        return numba_type.fields[name][0] if name in numba_type.fields else None


def _entry(builder: Any, table: Any, place: int) -> Any:
    """Read a word of the table. It is constant, so loops need not read it again after a store."""
    word = builder.load(builder.gep(table, [_WORD(place)]))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def _scalar_address(builder: Any, table: Any, field: Any, place: int) -> Any:
    stored = {types.float64: ir.DoubleType(), types.boolean: _BYTE}.get(field, _WORD)
    words = builder.inttoptr(_entry(builder, table, 0), _WORD.as_pointer())
    return builder.bitcast(builder.gep(words, [_WORD(place)]), stored.as_pointer())


@extending.lower_getattr_generic(_HandleType)
def _read_field(context: Any, builder: Any, numba_type: _HandleType, table: Any, name: str) -> Any:
    field, place = numba_type.fields[name]
    if isinstance(field, _HandleType):
        return builder.inttoptr(_entry(builder, table, place), _WORD.as_pointer())
    if not isinstance(field, types.Array):
        word = builder.load(_scalar_address(builder, table, field, place))
        return builder.trunc(word, ir.IntType(1)) if field == types.boolean else word
    address, *shape = (_entry(builder, table, place + i) for i in range(1 + field.ndim))
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(field)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data, shape, strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@extending.lower_setattr_generic(_HandleType)
def _write_scalar(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field, place = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], field)
    value = builder.zext(value, _BYTE) if field == types.boolean else value
    builder.store(value, _scalar_address(builder, arguments[0], field, place))
