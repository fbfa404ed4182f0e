"""Passing a nested named tuple of arrays to kernels by reference.

Numba would unpack every array on every call and copy them all into every callee, which costs a
microsecond a call and a third of the time to compile. A handle is the address of a table of the
arrays' addresses and shapes, and a kernel reads the tuple's fields from it as usual.
"""

from collections.abc import Iterator
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import extending
from numba.core.typing.templates import AttributeTemplate
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)


def _words(member: Any) -> Iterator[int]:
    if isinstance(member, tuple):
        for inner in member:
            yield from _words(inner)
    elif member.flags.carray:
        yield from (member.ctypes.data, *member.shape)
    else:
        raise TypeError("a handle takes contiguous, aligned and writable arrays only")


class Handle(int):
    """A reference to `arrays`, which it keeps alive."""

    arrays: Any
    _table: Any

    def __new__(cls, arrays: tuple[Any, ...]) -> Self:
        table = np.fromiter(_words(arrays), np.uint64)
        handle = super().__new__(cls, table.ctypes.data)
        handle.arrays, handle._table = arrays, table
        return handle

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a handle is an address, which means nothing in a copy")


class _HandleType(types.Type):
    def __init__(self, members: Any) -> None:
        self.members = members
        layout = tuple(map(str, members))
        super().__init__(name=f"{members.instance_class.__name__}Handle{layout}")

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        return f"{self.members.instance_class.__name__}Handle", ()

    def field(self, name: str) -> Any:
        member = self.members[self.members.fields.index(name)]
        return member if isinstance(member, types.Array) else _HandleType(member)

    def offset(self, name: str) -> int:
        return sum(map(_length, self.members.types[: self.members.fields.index(name)]))


def _length(member: Any) -> int:
    return 1 + member.ndim if isinstance(member, types.Array) else sum(map(_length, member))


@extending.typeof_impl.register(Handle)
def _typeof(handle: Handle, context: Any) -> _HandleType:
    return _HandleType(numba.typeof(handle.arrays))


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
        return numba_type.field(name) if name in numba_type.members.fields else None


@extending.lower_getattr_generic(_HandleType)
def _read_field(context: Any, builder: Any, numba_type: _HandleType, table: Any, name: str) -> Any:
    field, start = numba_type.field(name), numba_type.offset(name)
    if isinstance(field, _HandleType):
        return builder.gep(table, [_WORD(start)])
    words = [builder.load(builder.gep(table, [_WORD(start + i)])) for i in range(_length(field))]
    for word in words:  # the table is constant, so loops need not read it again after a store
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))]
    for extent in words[:1:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(field)(context, builder)
    data = builder.inttoptr(words[0], array.data.type)
    populate_array(array, data, words[1:], strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()
