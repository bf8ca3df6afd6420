"""Records of arrays that kernels receive as one pointer, and kernels bound to such a record.

Bound kernels call each other through their addresses. So each is compiled once, and only when a
run uses it, however moves, exchanges and spin layouts are combined.
"""

import ctypes
import hashlib
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, dataclass_transform

import numpy as np
from llvmlite import ir
from numba import from_dtype, typeof, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from mpi_pt.kernels.compiler import entry_point
from mpi_pt.kernels.vector import instruction

_INT64 = ir.IntType(64)
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


class Constant(int):
    """A field that is compiled in: loops over it unroll, and branches on it vanish."""


class StructType(types.Type):
    def __init__(self, owner: type, layout: tuple[tuple[str, Any, int], ...]) -> None:
        self.owner, self.members = owner, {name: (kind, slot) for name, kind, slot in layout}
        super().__init__(f"{owner.__name__}_{hashlib.sha256(repr(layout).encode()).hexdigest()[:16]}")


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: StructType) -> None:
        super().__init__(manager, kind, _INT64.as_pointer())


@infer_getattr
class _StructAttributes(AttributeTemplate):
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        return kind.members[name][0] if name in kind.members else typeof(getattr(kind.owner, name))


@lower_getattr_generic(StructType)
def _read_member(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    if name not in struct.members:
        return context.get_dummy_value()
    kind, first = struct.members[name]

    def slot(offset: int) -> Any:
        value = builder.load(builder.gep(pointer, [_INT64(first + offset)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # lets LLVM hoist it out of loops
        return value

    if isinstance(kind, types.IntegerLiteral):
        return _INT64(kind.literal_value)
    if isinstance(kind, StructType):
        return builder.inttoptr(slot(0), _INT64.as_pointer())
    if not isinstance(kind, types.Array):
        return builder.bitcast(slot(0), context.get_value_type(kind))
    shape = [slot(1 + axis) for axis in range(kind.ndim)]
    strides = [_INT64(kind.dtype.bitwidth // 8)]
    for extent in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(slot(0), array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


_struct_type: Callable[..., StructType] = cache(StructType)
_array_type = cache(lambda dtype, ndim: types.Array(from_dtype(dtype), ndim, "C"))
_literal_type = cache(types.literal)


@dataclass_transform(frozen_default=True)
class Struct:
    """A frozen dataclass of C-ordered arrays, numbers and other structs. Only the arrays' contents change.

    Kernels may also call the class's static kernels, which lets one kernel serve several kinds of struct.
    """

    kind: ClassVar[StructType]  # both are set on each instance, and are no fields
    address: ClassVar[int]

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)

    def __post_init__(self) -> None:
        layout: list[tuple[str, Any, int]] = []
        slots: list[int] = []
        for member in fields(self):  # type: ignore[arg-type]
            kind, values = _describe(getattr(self, member.name))
            layout.append((member.name, kind, len(slots)))
            slots += values
        memory = (ctypes.c_int64 * len(slots))(*slots)
        kind = _struct_type(type(self), tuple(layout))
        vars(self).update(kind=kind, address=ctypes.addressof(memory), _memory=memory)


def _describe(value: Any) -> tuple[Any, list[int]]:
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("arrays in a struct must be contiguous")
        return _array_type(value.dtype, value.ndim), [value.ctypes.data, *value.shape]
    if isinstance(value, Struct):
        return value.kind, [value.address]
    if isinstance(value, Constant):
        return _literal_type(int(value)), []
    if isinstance(value, float):
        return types.float64, [int(np.float64(value).view(np.int64))]
    return types.int64, [int(value)]


class Hook(Struct):
    """A kernel of (struct, integer) -> integer, bound to its struct. Kernels run one with `call`."""

    function: int
    state: int

    def __call__(self, argument: int = 0) -> int:
        return int(_ENTRY(self.function)(self.state, argument))


def bind(function: Callable[[Any, int], int], state: Struct) -> Hook:
    """Compile `function` for this struct, or fetch it from the cache."""
    hook = Hook(entry_point(function, state.kind), state.address)
    vars(hook)["_keep_alive"] = state
    return hook


@instruction
def call(function: Any, state: Any, argument: Any) -> Any:
    """Run a hook, given its two addresses."""

    def emit(_: Any, builder: Any, address: Any, *args: Any) -> Any:
        return builder.call(builder.inttoptr(address, ir.FunctionType(_INT64, [_INT64] * 2).as_pointer()), args)

    return types.int64, emit


def aligned(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two. One vector may be read past their end."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    room = np.zeros(size + 128, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
