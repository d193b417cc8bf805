"""Straight-line code on sets of 512 bits, written in Python and emitted as vector instructions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BITSET_BYTES = 64

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_WORDS, _HALF, _BYTES = ir.VectorType(_WORD, 8), ir.VectorType(_WORD, 4), ir.VectorType(_BYTE, 32)


def make_bitsets(*shape: int) -> np.ndarray:
    """Uninitialised bytes, with a last axis of one bitset, each on a cache line."""
    size = BITSET_BYTES * int(np.prod(shape))
    spare = np.empty(size + BITSET_BYTES, np.uint8)
    return spare[-spare.ctypes.data % BITSET_BYTES :][:size].reshape(*shape, BITSET_BYTES)


def on_bitsets(function: Callable[..., None]) -> Any:
    """Make a function callable from kernels. It runs once for each call in their source, as they compile.

    An array that it is given becomes a `BitsetArray`, and an integer a `Symbol`. No bounds are checked.
    """

    def choose(_: Any, *kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
            function(
                *(
                    BitsetArray(builder, context.make_array(kind)(context, builder, value).data)
                    if isinstance(kind, types.Array)
                    else Symbol(builder, context.cast(builder, value, kind, types.int64))
                    for kind, value in zip(kinds, cgutils.unpack_tuple(builder, args[0]), strict=True)
                )
            )

        return types.void(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(choose)


class Symbol:
    """An integer or a bitset in the code being emitted. A Python integer stands for each of its words."""

    def __init__(self, builder: Any, value: Any) -> None:
        self._builder, self.value = builder, value

    def _apply(self, name: str, other: "Symbol | int") -> "Symbol":
        value = other.value if isinstance(other, Symbol) else self.value.type(other)
        return Symbol(self._builder, getattr(self._builder, name)(self.value, value))

    def __add__(self, other: "Symbol | int") -> "Symbol":
        return self._apply("add", other)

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


class BitsetArray:
    """A contiguous array's memory, indexed in bitsets."""

    def __init__(self, builder: Any, data: Any, unit: Any = _WORDS) -> None:
        self._builder, self._data = builder, builder.bitcast(data, unit.as_pointer())

    def halves(self, first: Symbol | int = 0) -> "BitsetArray":
        """The memory from a bitset on, indexed in half bitsets."""
        return BitsetArray(self._builder, self._address(first), _HALF)

    def __getitem__(self, index: Symbol | int) -> Symbol:
        return Symbol(self._builder, self._builder.load(self._address(index), align=1))

    def __setitem__(self, index: Symbol | int, bits: Symbol | int) -> None:
        value = bits.value if isinstance(bits, Symbol) else _WORDS(bits)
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
