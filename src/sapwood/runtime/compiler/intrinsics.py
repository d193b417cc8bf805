"""The few operations that LLVM will not find by itself, in portable vector form.

None checks bounds, even under NUMBA_BOUNDSCHECK: each says how many elements it touches.
"""

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64

_BYTE, _INT32, _INT64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, pointee: Any) -> Any:
    """A pointer to `pointee` at the flat position `index` of a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _splat(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, count)([0] * count))


def _vector(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, _INT32(lane))
    return vector


def _shuffle(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    """A lane past the vector's last is 0."""
    order = list(lanes)
    return builder.shuffle_vector(vector, vector.type(None), ir.VectorType(_INT32, len(order))(order))


def _look_up(builder: Any, table: Any, indices: Any) -> Any:
    """LLVM turns this pattern into one shuffle."""
    lanes = [builder.extract_element(indices, _INT32(lane)) for lane in range(indices.type.count)]
    return _vector(builder, [builder.extract_element(table, lane) for lane in lanes])


def _move_slots(builder: Any, address: Any, chosen: Any, source: Any, target: Any) -> None:
    count = chosen.type.count
    slots = builder.load(address, align=1)
    moving = builder.and_(chosen, builder.icmp_unsigned("==", slots, _splat(builder, source, count)))
    builder.store(builder.select(moving, _splat(builder, target, count), slots), address, align=1)


def _prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for the cache line at a flat position; any position is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], _BYTE)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.int64), generate


def _add_pair(typing: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to the two int64 values at a flat position, in one instruction."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, array, args[0], args[1], ir.VectorType(_INT64, 2))
        builder.store(
            builder.add(builder.load(address, align=8), _vector(builder, args[2:])), address, align=8
        )

    return types.void(array, types.int64, types.int64, types.int64), generate


def running_totals(*fields: tuple[int, int, int]) -> Any:
    """An intrinsic that cumulates cells of packed int64 words, unpacks them, and leaves zeros behind.

    A field is (its word in the cell, its lowest bit, its number of bits); one that ends a word has a sign.
    The arguments are `cells`, how many to take, `lines` with one line for each field, the first place in
    those, and whether to add to what they hold.
    """
    n_words = 1 + max(word for word, _, _ in fields)

    def move(builder: Any, count: int, source: Any, targets: list[Any], totals: list[Any], adds: Any) -> None:
        lanes = ir.VectorType(_INT64, count)
        source = builder.bitcast(source, ir.VectorType(_INT64, count * n_words).as_pointer())
        packed, words = builder.load(source, align=8), []
        builder.store(packed.type(None), source, align=8)
        for word, total in enumerate(totals):
            own = _shuffle(builder, packed, range(word, count * n_words, n_words))
            for step in (1, 2, 4)[: count.bit_length() - 1]:
                own = builder.add(own, _shuffle(builder, own, [*[count] * step, *range(count - step)]))
            before = builder.load(total)
            builder.store(builder.add(before, builder.extract_element(own, _INT32(count - 1))), total)
            words.append(builder.add(own, _splat(builder, before, count)))
        for (word, lowest, n_bits), target in zip(fields, targets, strict=True):
            if lowest + n_bits == 64:
                values = builder.ashr(words[word], lanes([lowest] * count))
            else:
                values = builder.lshr(words[word], lanes([lowest] * count))
                values = builder.and_(values, lanes([2**n_bits - 1] * count))
            target, kept = builder.bitcast(target, lanes.as_pointer()), cgutils.alloca_once(builder, lanes)
            builder.store(values, kept)
            with builder.if_then(adds):
                builder.store(builder.add(values, builder.load(target, align=8)), kept)
            builder.store(builder.load(kept), target, align=8)

    def cumulate(typing: Any, cells: Any, n_cells: Any, lines: Any, first: Any, adds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
            length = builder.extract_value(context.make_array(lines)(context, builder, args[2]).shape, 1)
            starts = [builder.add(args[3], builder.mul(length, _INT64(line))) for line in range(len(fields))]
            totals = [cgutils.alloca_once_value(builder, _INT64(0)) for _ in range(n_words)]
            n_whole = builder.and_(args[1], _INT64(-8))
            for count, start, stop in (8, _INT64(0), n_whole), (1, n_whole, args[1]):
                with cgutils.for_range_slice(builder, start, stop, _INT64(count)) as (at, _):
                    source = _address(
                        context, builder, cells, args[0], builder.mul(at, _INT64(n_words)), _INT64
                    )
                    places = [builder.add(own, at) for own in starts]
                    targets = [_address(context, builder, lines, args[2], own, _INT64) for own in places]
                    move(builder, count, source, targets, totals, args[4])

        return types.void(cells, types.int64, lines, types.int64, types.boolean), generate

    return intrinsic(cumulate)


def _load_four(typing: Any, array: Any, index: Any) -> Any:
    """The 4 bytes from a flat position, the first in the lowest bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(
            builder.load(_address(context, builder, array, args[0], args[1], _INT32), align=1), _INT64
        )

    return types.int64(array, types.int64), generate


def _split_eight(
    typing: Any, rows: Any, at: Any, orders: Any, mask: Any, left_at: Any, spare: Any, right_at: Any
) -> Any:
    """Of the 8 uint32 rows from `at`, store those in `mask` from `left_at` and the others in `spare`.

    Each store writes 8 places. `orders` has 8 bytes for each mask: its set bits' positions, then the rest.
    Returns how many are in the mask.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, lane_bytes = ir.VectorType(_INT32, 8), ir.VectorType(_BYTE, 8)
        values = builder.load(_address(context, builder, rows, args[0], args[1], lanes), align=4)
        sides = (
            (rows, args[0], args[4], args[3]),
            (spare, args[5], args[6], builder.xor(args[3], _INT64(255))),
        )
        for kind, array, start, chosen in sides:
            order = _address(context, builder, orders, args[2], builder.shl(chosen, _INT64(3)), lane_bytes)
            shuffled = _look_up(builder, values, builder.zext(builder.load(order, align=1), lanes))
            builder.store(shuffled, _address(context, builder, kind, array, start, lanes), align=4)
        return builder.ctpop(args[3])

    return types.int64(rows, types.int64, orders, types.int64, types.int64, spare, types.int64), generate


def _count_below(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """How many of the 16 float64 values from a flat position are less than `value`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], ir.VectorType(ir.DoubleType(), 16))
        below = builder.fcmp_ordered("<", builder.load(address, align=8), _splat(builder, args[2], 16))
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(16)), _INT64))

    return types.int64(array, types.int64, types.float64), generate


def _count_smaller(typing: Any, keys: Any, n_keys: Any, at: Any, places: Any) -> Any:
    """For the 16 int32 keys from `at`, write to `places` how many of the first `n_keys` are smaller."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        lanes = ir.VectorType(_INT32, 16)
        own = builder.load(_address(context, builder, keys, args[0], args[2], lanes), align=4)
        counts = cgutils.alloca_once_value(builder, lanes([0] * 16))
        with cgutils.for_range(builder, args[1]) as loop:
            other = builder.load(_address(context, builder, keys, args[0], loop.index, _INT32))
            smaller = builder.zext(builder.icmp_signed("<", _splat(builder, other, 16), own), lanes)
            builder.store(builder.add(builder.load(counts), smaller), counts)
        builder.store(
            builder.load(counts), _address(context, builder, places, args[3], args[2], lanes), align=4
        )

    return types.void(keys, types.int64, types.int64, places), generate


def _move_above(
    typing: Any,
    slots: Any,
    at: Any,
    bins: Any,
    bins_at: Any,
    shift: Any,
    limit: Any,
    source: Any,
    target: Any,
) -> Any:
    """For LANES rows: those in slot `source` whose byte `bin + shift` exceeds `limit` go to `target`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row_bytes = ir.VectorType(_BYTE, LANES)
        values = builder.load(_address(context, builder, bins, args[2], args[3], row_bytes), align=1)
        # Flipping both sides' top bits allows a signed comparison, the only kind that AVX2 has.
        shift, limit = (_splat(builder, builder.xor(own, _BYTE(128)), LANES) for own in args[4:6])
        above = builder.icmp_signed(">", builder.add(values, shift), limit)
        _move_slots(builder, _address(context, builder, slots, args[0], args[1], row_bytes), above, *args[6:])

    return types.void(slots, types.int64, bins, types.int64, *[types.uint8] * 4), generate


def _move_outside(
    typing: Any, slots: Any, at: Any, bins: Any, bins_at: Any, members: Any, source: Any, target: Any
) -> Any:
    """For LANES / 2 rows: those in slot `source` whose bin is not in a 256-bit set go to `target`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        row_bytes = ir.VectorType(_BYTE, LANES // 2)
        values = builder.load(_address(context, builder, bins, args[2], args[3], row_bytes), align=1)
        table = builder.load(_address(context, builder, members, args[4], _INT64(0), row_bytes), align=1)
        byte = _look_up(builder, table, builder.lshr(values, row_bytes([3] * row_bytes.count)))
        powers = ir.VectorType(_BYTE, 16)([1 << bit % 8 for bit in range(16)])
        bit = _look_up(builder, powers, builder.and_(values, row_bytes([7] * row_bytes.count)))
        outside = builder.icmp_unsigned("==", builder.and_(byte, bit), row_bytes([0] * row_bytes.count))
        _move_slots(
            builder, _address(context, builder, slots, args[0], args[1], row_bytes), outside, *args[5:]
        )

    return types.void(slots, types.int64, bins, types.int64, members, types.uint8, types.uint8), generate


def _read_shared(typing: Any, array: Any, index: Any) -> Any:
    """An int64 that other threads write, and with it all that they wrote before."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_address(context, builder, array, args[0], args[1], _INT64), "acquire", 8)

    return types.int64(array, types.int64), generate


def _add_shared(typing: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an int64 in one indivisible step; returns what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], _INT64)
        return builder.atomic_rmw("add", address, args[2], "acq_rel")

    return types.int64(array, types.int64, types.int64), generate


def _raise_shared(typing: Any, array: Any, index: Any, least: Any) -> Any:
    """Raise an int64 to `least` in one indivisible step; returns what it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, array, args[0], args[1], _INT64)
        return builder.atomic_rmw("max", address, args[2], "acq_rel")

    return types.int64(array, types.int64, types.int64), generate


def _leading_zeros(typing: Any, word: Any) -> Any:
    """How many of a uint64's highest bits are 0; 64 if all are."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctlz(args[0], cgutils.false_bit)

    return types.uint64(types.uint64), generate


def _trailing_zeros(typing: Any, word: Any) -> Any:
    """How many of a uint64's lowest bits are 0; 64 if all are."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.uint64(types.uint64), generate


leading_zeros: Any = intrinsic(_leading_zeros)
trailing_zeros: Any = intrinsic(_trailing_zeros)
read_shared: Any = intrinsic(_read_shared)
add_shared: Any = intrinsic(_add_shared)
raise_shared: Any = intrinsic(_raise_shared)
prefetch: Any = intrinsic(_prefetch)
load_four: Any = intrinsic(_load_four)
split_eight: Any = intrinsic(_split_eight)
add_pair: Any = intrinsic(_add_pair)
count_below: Any = intrinsic(_count_below)
count_smaller: Any = intrinsic(_count_smaller)
move_above: Any = intrinsic(_move_above)
move_outside: Any = intrinsic(_move_outside)
