"""Straight-line code on vectors of 512 bits or 8 floats, written in Python and emitted as instructions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike

VECTOR_BYTES = 64

_BYTE, _WORD, _FLOATS = ir.IntType(8), ir.IntType(64), ir.VectorType(ir.DoubleType(), 8)
_WORDS, _HALF, _BYTES = ir.VectorType(_WORD, 8), ir.VectorType(_WORD, 4), ir.VectorType(_BYTE, 32)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, and past whose end a few bytes may be read."""
    return _aligned(np.zeros, math.prod(shape) * np.dtype(dtype).itemsize).view(dtype).reshape(shape)


def make_vectors(*shape: int) -> np.ndarray:
    """Uninitialised bytes, with a last axis of one vector, each on a cache line."""
    return _aligned(np.empty, VECTOR_BYTES * math.prod(shape)).reshape(*shape, VECTOR_BYTES)


def _aligned(allocate: Callable[..., np.ndarray], n_bytes: int) -> np.ndarray:
    spare = allocate(n_bytes + VECTOR_BYTES + 8, np.uint8)
    return spare[-spare.ctypes.data % VECTOR_BYTES :][:n_bytes]


def on_vectors(function: Callable[..., None]) -> Any:
    """Make a function callable from kernels. It runs once for each call in their source, as they compile.

    An array that it is given becomes a `VectorArray`, and a number a `Symbol`. No bounds are checked.
    """

    def choose(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
            values = cgutils.unpack_tuple(builder, args[0])
            function(*(_as_symbol(context, builder, *own) for own in zip(kinds, values, strict=True)))

        return types.void(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(choose)


def _as_symbol(context: Any, builder: Any, kind: Any, value: Any) -> "VectorArray | Symbol":
    if isinstance(kind, types.Array):
        data = context.make_array(kind)(context, builder, value).data
        return VectorArray(builder, data, _FLOATS if kind.dtype == types.float64 else _WORDS)
    if kind == types.float64:
        first = builder.insert_element(_FLOATS(ir.Undefined), value, _WORD(0))
        return Symbol(builder, builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 8)(0)))
    return Symbol(builder, context.cast(builder, value, kind, types.int64))


class Symbol:
    """An integer, a bitset or 8 floats, in the code being emitted. A Python number stands for each word."""

    def __init__(self, builder: Any, value: Any) -> None:
        self._builder, self.value = builder, value

    def _like(self, other: "Symbol | int") -> "Symbol":
        return other if isinstance(other, Symbol) else Symbol(self._builder, self.value.type(other))

    def _apply(self, name: str, other: "Symbol | int") -> "Symbol":
        return Symbol(self._builder, getattr(self._builder, name)(self.value, self._like(other).value))

    def __add__(self, other: "Symbol | int") -> "Symbol":
        return self._apply("fadd" if self.value.type == _FLOATS else "add", other)

    def __sub__(self, other: "Symbol") -> "Symbol":
        return self._apply("fsub", other)

    def __rsub__(self, other: int) -> "Symbol":
        return self._like(other) - self

    def __mul__(self, other: "Symbol") -> "Symbol":
        return self._apply("fmul", other)

    def __truediv__(self, other: "Symbol") -> "Symbol":
        return self._apply("fdiv", other)

    def __rtruediv__(self, other: int) -> "Symbol":
        return self._like(other) / self

    def __and__(self, other: "Symbol | int") -> "Symbol":
        return self._apply("and_", other)

    def __or__(self, other: "Symbol | int") -> "Symbol":
        return self._apply("or_", other)

    def __xor__(self, other: "Symbol | int") -> "Symbol":
        return self._apply("xor", other)

    def __lshift__(self, count: int) -> "Symbol":
        return self._apply("shl", count)

    def __rshift__(self, count: int) -> "Symbol":
        return self._apply("lshr", count)

    def __invert__(self) -> "Symbol":
        return self ^ -1

    def bytes_in(self, members: "Symbol") -> "Symbol":
        """Of two half bitsets: all ones in each byte whose value is the position of a bit of `members`."""
        builder, powers = self._builder, ir.VectorType(_BYTE, 16)([1 << bit % 8 for bit in range(16)])
        values, table = (builder.bitcast(own.value, _BYTES) for own in (self, members))
        byte = _pick(builder, table, builder.lshr(values, _BYTES(3)))
        bit = _pick(builder, powers, builder.and_(values, _BYTES(7)))
        found = builder.sext(builder.icmp_unsigned("==", builder.and_(byte, bit), bit), _BYTES)
        return Symbol(builder, builder.bitcast(found, _HALF))


class VectorArray:
    """A contiguous array's memory, indexed in vectors: of floats if it holds float64, else bitsets."""

    def __init__(self, builder: Any, data: Any, unit: Any) -> None:
        self._builder, self._unit, self._data = builder, unit, builder.bitcast(data, unit.as_pointer())

    def halves(self, first: Symbol | int = 0) -> "VectorArray":
        """The memory from a bitset on, indexed in half bitsets."""
        return VectorArray(self._builder, self._address(first), _HALF)

    def __getitem__(self, index: Symbol | int) -> Symbol:
        return Symbol(self._builder, self._builder.load(self._address(index), align=1))

    def __setitem__(self, index: Symbol | int, vector: Symbol | int) -> None:
        value = vector.value if isinstance(vector, Symbol) else self._unit(vector)
        self._builder.store(value, self._address(index), align=1)

    def _address(self, index: Symbol | int) -> Any:
        return self._builder.gep(self._data, [index.value if isinstance(index, Symbol) else _WORD(index)])


def _pick(builder: Any, table: Any, positions: Any) -> Any:
    """A byte of the table for each position. LLVM makes a shuffle of this."""
    picked = _BYTES(ir.Undefined)
    for lane in map(_WORD, range(_BYTES.count)):
        byte = builder.extract_element(table, builder.extract_element(positions, lane))
        picked = builder.insert_element(picked, byte, lane)
    return picked
