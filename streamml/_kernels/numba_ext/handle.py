"""Passing a component to kernels by reference.

Numba would unpack every array on every call and copy them all into every callee, which costs a
microsecond a call and a third of the time to compile. A handle is the address of a table: that of
the component's scalars, the address and shape of each array, and the handle of each part. A kernel
reads them all as attributes, and can assign to the scalars.
"""

import hashlib
import operator
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import extending
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

_BIT = ir.IntType(1)
_BYTE = ir.IntType(8)
_WORD = ir.IntType(64)
_NUMBA_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}
_STORED_TYPES = {types.int64: _WORD, types.float64: ir.DoubleType(), types.boolean: _BYTE}


class _Layout(NamedTuple):
    """The names and types of a component's fields, in the order of its table."""

    scalars: tuple[tuple[str, type], ...]
    arrays: tuple[tuple[str, np.dtype[Any], int], ...]  # with the number of axes
    parts: tuple[tuple[str, Any], ...]  # with the layout of each


_LAYOUTS: dict[_Layout, _Layout] = {}  # the one copy of each that all models hold


class Handle(int):
    """A reference to a component's state, which it keeps alive. Its `layout` decides its type.

    Args:
        words: The memory of the scalars, with eight bytes for each.
        scalars: The type of each scalar, in that order.
        arrays: The arrays, by name.
        parts: The handles of the nested components, by name.
    """

    layout: _Layout
    _table: NDArray[np.uint64]
    _words: bytearray
    _arrays: tuple[NDArray[Any], ...]
    _parts: Mapping[str, "Handle"]

    def __new__(
        cls,
        words: bytearray,
        scalars: Mapping[str, type],
        arrays: Mapping[str, NDArray[Any]],
        parts: Mapping[str, "Handle"],
    ) -> Self:
        entries = [np.frombuffer(words, np.uint8).ctypes.data]
        for array in arrays.values():
            if not array.flags.carray:
                raise TypeError("a handle takes contiguous, aligned and writable arrays only")
            entries.append(array.ctypes.data)
            entries.extend(array.shape)
        entries.extend(parts.values())
        table = np.array(entries, np.uint64)
        layout = _Layout(
            tuple(scalars.items()),
            tuple([(name, array.dtype, array.ndim) for name, array in arrays.items()]),
            tuple([(name, part.layout) for name, part in parts.items()]),
        )

        handle = super().__new__(cls, table.ctypes.data)
        handle.layout = _LAYOUTS.setdefault(layout, layout)
        # The table holds bare addresses, so these references keep the memory from being freed.
        handle._table = table
        handle._words = words
        handle._arrays = tuple(arrays.values())
        handle._parts = parts
        return handle

    def holds(self, arrays: Mapping[str, NDArray[Any]], parts: Mapping[str, "Handle"]) -> bool:
        """Tell whether it refers to these very arrays and parts."""
        return parts == self._parts and all(map(operator.is_, arrays.values(), self._arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a handle is an address, which means nothing in a copy")


class _Field(NamedTuple):
    """What compiled code knows of one attribute of a handle."""

    numba_type: Any
    place: int  # among the scalars if it is one, else in the table


class _HandleType(types.Type):
    """Numba's type for the handles of one layout."""

    def __init__(self, layout: _Layout) -> None:
        self.fields: dict[str, _Field] = {}
        for place, (name, kind) in enumerate(layout.scalars):
            self.fields[name] = _Field(_NUMBA_TYPES[kind], place)
        place = 1  # after the address of the scalars
        for name, dtype, ndim in layout.arrays:
            self.fields[name] = _Field(types.Array(numba.from_dtype(dtype), ndim, "C"), place)
            place += 1 + ndim
        for name, part_layout in layout.parts:
            self.fields[name] = _Field(_HandleType(part_layout), place)
            place += 1
        digest = hashlib.sha256(repr(layout).encode()).hexdigest()
        super().__init__(name=f"Handle{digest[:16]}")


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
        field = numba_type.fields.get(name)
        return None if field is None else field.numba_type


def _entry(builder: Any, table: Any, place: int) -> Any:
    """Read a word of the table. It is constant, so loops need not read it again after a store."""
    word = builder.load(builder.gep(table, [_WORD(place)]))
    word.set_metadata("invariant.load", builder.module.add_metadata([]))
    return word


def _scalar_address(builder: Any, table: Any, field: _Field) -> Any:
    words = builder.inttoptr(_entry(builder, table, 0), _WORD.as_pointer())
    word = builder.gep(words, [_WORD(field.place)])
    return builder.bitcast(word, _STORED_TYPES[field.numba_type].as_pointer())


def _read_scalar(builder: Any, table: Any, field: _Field) -> Any:
    value = builder.load(_scalar_address(builder, table, field))
    if field.numba_type == types.boolean:
        return builder.trunc(value, _BIT)
    return value


def _read_array(context: Any, builder: Any, table: Any, field: _Field) -> Any:
    """Build Numba's description of a contiguous array from its address and shape."""
    kind = field.numba_type
    address = _entry(builder, table, field.place)
    shape = [_entry(builder, table, field.place + 1 + axis) for axis in range(kind.ndim)]
    item_size = _WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    strides = [item_size]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(address, array.data.type)
    populate_array(array, data, shape, strides, itemsize=item_size, meminfo=None)
    return array._getvalue()


@extending.lower_getattr_generic(_HandleType)
def _read_field(context: Any, builder: Any, numba_type: _HandleType, table: Any, name: str) -> Any:
    field = numba_type.fields[name]
    if isinstance(field.numba_type, _HandleType):
        return builder.inttoptr(_entry(builder, table, field.place), _WORD.as_pointer())
    if isinstance(field.numba_type, types.Array):
        return _read_array(context, builder, table, field)
    return _read_scalar(builder, table, field)


@extending.lower_setattr_generic(_HandleType)
def _write_scalar(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    handle_type, value_type = signature.args
    table, value = arguments
    field = handle_type.fields[name]
    value = context.cast(builder, value, value_type, field.numba_type)
    if field.numba_type == types.boolean:
        value = builder.zext(value, _BYTE)
    builder.store(value, _scalar_address(builder, table, field))
