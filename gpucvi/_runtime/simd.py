"""Functions on vectors of numbers, for kernels that the compiler cannot vectorise itself.

A vector has WIDTH lanes, which may take several registers. A loop that keeps many vectors goes
through them a register at a time instead, with `load_register`, so that none spills to memory.
Only `fma` fuses. Offsets count elements from the start of a C-contiguous array, unchecked.

Only this module and `lanes` write LLVM code; kernels elsewhere call the functions defined here.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpucvi._runtime.jit import inline
from gpucvi._runtime.lanes import WIDTH as WIDTH
from gpucvi._runtime.lanes import (
    Lanes,
    call_intrinsic,
    compare,
    instruction,
    is_float,
    lane_function,
    one_register,
    operands,
    register_bits,
    shared_type,
    spread,
)

CACHE_LINE = 64  # bytes
LANE_NUMBERS = np.arange(WIDTH)
SQUARE = 8  # the side of the blocks that `swap_transposed` exchanges


def aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    """Return an unfilled array that starts on a cache line. Inside a kernel, use `room`."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.__array_interface__["data"][0] % CACHE_LINE)


def _address(context: Any, builder: Any, signature: Any, values: Any, width: int = WIDTH) -> Any:
    """Point at the lanes that start at the (array, offset) in the first two arguments."""
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    element = builder.gep(data, [context.cast(builder, values[1], offset, types.intp)])
    return builder.bitcast(element, context.get_value_type(Lanes(array.dtype, width)).as_pointer())


@lane_function(lambda array, offset: Lanes(array.dtype))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read WIDTH numbers."""
    return builder.load(_address(context, builder, signature, values), align=1)


@lane_function(lambda array, offset: one_register(array.dtype))
def load_register(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read `register_lanes` numbers."""
    address = _address(context, builder, signature, values, signature.return_type.width)
    return builder.load(address, align=1)


@lane_function(lambda array: types.int64)
def register_lanes(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return, as a constant, how many of an array's numbers a register holds; it divides WIDTH."""
    return ir.IntType(64)(one_register(signature.args[0].dtype).width)


class _VolatileStore(ir.StoreInstr):
    """LLVM turns a plain store of `where(mask, new, old)` into a masked one, which AMD's AVX2
    processors run ten times as slowly.
    """

    def descr(self, buf: list[str]) -> None:
        super().descr(buf)
        buf[-1] = buf[-1].replace("store", "store volatile", 1)


@lane_function(lambda array, offset, value: types.none)
def store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Write a vector of the array's own type, or a scalar WIDTH times."""
    value = spread(context, builder, values[2], signature.args[2], Lanes(signature.args[0].dtype))
    address = _address(context, builder, signature, values, value.type.count)
    builder.store(value, address, align=1).__class__ = _VolatileStore
    return context.get_dummy_value()


@lane_function(lambda array, offset: types.none)
def prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Start to bring WIDTH numbers into the cache. They need not lie inside the array."""
    word, start = ir.IntType(32), _address(context, builder, signature, values)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, WIDTH * signature.args[0].dtype.bitwidth // 8, CACHE_LINE):
        line = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [word(offset)])
        builder.call(fetch, [line, word(0), word(2), word(1)])  # to read, into the second level
    return context.get_dummy_value()


@lane_function(lambda array, index: array.dtype)
def item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read one number at an offset, without the test for a negative index."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.load(builder.gep(data, [offset]))


@lane_function(lambda scalar: Lanes(types.unliteral(scalar)))
def splat(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Repeat a scalar."""
    return spread(context, builder, values[0], signature.args[0], signature.return_type)


@lane_function(lambda scalar: one_register(types.unliteral(scalar)))
def splat_register(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Repeat a scalar through one register."""
    return spread(context, builder, values[0], signature.args[0], signature.return_type)


@lane_function(lambda lanes, dtype: Lanes(dtype.instance_type, lanes.width))
def convert(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Convert each lane to another type, such as np.float64; floats to integers round to zero."""
    source, target = signature.args[0].dtype, signature.return_type.dtype
    if source == target:
        return values[0]
    grows = source.bitwidth < target.bitwidth
    name = {
        (True, True): "fpext" if grows else "fptrunc",
        (True, False): "fptosi",
        (False, True): "sitofp",
        (False, False): "sext" if grows else "trunc",
    }[isinstance(source, types.Float), isinstance(target, types.Float)]
    return getattr(builder, name)(values[0], context.get_value_type(signature.return_type))


@lane_function(lambda mask, yes, no: shared_type(yes, no))
def where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Choose lane by lane; one of the two choices may be a scalar."""
    return builder.select(values[0], *operands(context, builder, values[1:], signature.args[1:]))


def _extreme(symbol: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = operands(context, builder, values, signature.args)
        return builder.select(compare(builder, symbol, left, right), left, right)

    return lane_function(lambda left, right: shared_type(left, right))(emit)


def _elementwise(name: str, result: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = operands(context, builder, values, signature.args)
        return call_intrinsic(builder, name, vectors[0].type, *vectors)

    return lane_function(result)(emit)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Reduce the lanes to a scalar by halves, in the same order on every machine."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, half = values[0], values[0].type.count // 2
        while half:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            parts = (builder.shuffle_vector(value, value, part) for part in (low, high))
            value, half = combine(builder, *parts), half // 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return lane_function(lambda lanes: lanes.dtype)(emit)


minimum = _extreme("<")
maximum = _extreme(">")
sqrt = _elementwise("sqrt", lambda lanes: lanes)
ceil = _elementwise("ceil", lambda lanes: lanes)
absolute = _elementwise("fabs", lambda lanes: lanes)
fma = _elementwise("fmuladd", lambda a, b, c: shared_type(a, b, c))  # a * b + c
total = _fold(instruction("fadd", "add"))
least = _fold(lambda builder, a, b: builder.select(compare(builder, "<", a, b), a, b))
greatest = _fold(lambda builder, a, b: builder.select(compare(builder, ">", a, b), a, b))


@lane_function(lambda mask: types.int64)
def bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Pack a mask into an integer, lane 0 lowest; it is zero when no lane is set."""
    packed = builder.bitcast(values[0], ir.IntType(values[0].type.count))
    return builder.zext(packed, ir.IntType(64))


@lane_function(lambda packed: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the place of the lowest set bit of an int64 that is not zero, such as `bits` gives."""
    return builder.cttz(values[0], ir.IntType(1)(1))


@lane_function(lambda packed: types.int64)
def count_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return how many bits of an int64 are set."""
    return builder.ctpop(values[0])


@lane_function(lambda lanes, dtype: Lanes(dtype.instance_type, lanes.width))
def view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read the same bits as another type of the same size."""
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@lane_function(lambda array: types.boolean)
def fit_registers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Tell, as a constant, whether lanes of an array's type take one of 32 registers each."""
    return ir.IntType(1)(int(register_bits() == 512 and signature.args[0].dtype.bitwidth <= 32))


@lane_function(lambda lanes, scalar, sums: sums)
def add_products(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Do as `fma`. An int32 stands for two int16, and adds the products of both."""
    left, right, sums = operands(context, builder, values, signature.args)
    if is_float(sums):
        return call_intrinsic(builder, "fmuladd", sums.type, left, right, sums)
    narrow, wide = (ir.VectorType(ir.IntType(width), 2 * WIDTH) for width in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(x, narrow), wide) for x in (left, right)))
    halves = (_shuffle(builder, products, products, [*range(at, 2 * WIDTH, 2)]) for at in (0, 1))
    return builder.add(sums, builder.add(*halves))


def _shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    """Pick lanes from two vectors, those of the second counting on from the first's last."""
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(picks))(picks))


@lane_function(lambda previous, lanes: lanes)
def shift(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Move each lane up by one; the last lane of `previous` comes in."""
    width = signature.return_type.width
    return _shuffle(builder, values[0], values[1], [*range(width - 1, 2 * width - 1)])


def _transposed(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose a square, by swapping the off-diagonal blocks of ever smaller squares."""
    side, half = len(vectors), len(vectors) // 2
    while half:
        lows = [i + (side - half) * bool(i & half) for i in range(side)]
        for i in (i for i in range(side) if not i & half):
            pair = vectors[i], vectors[i + half]
            vectors[i] = _shuffle(builder, *pair, lows)
            vectors[i + half] = _shuffle(builder, *pair, [pick + half for pick in lows])
        half //= 2
    return vectors


def _transposer(count: int) -> Callable[..., Any]:
    """Define the function that writes `count` vectors, in squares that the registers hold.

    Lane i of the c-th vector is `source` at the int64 `starts[i] + column + c`.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, (_, _, source, starts, column), word = signature.args, values, ir.IntType(32)
        side = min(one_register(kinds[0].dtype).width, count)
        data = context.make_array(kinds[2])(context, builder, source).data
        data = builder.gep(data, [context.cast(builder, column, kinds[4], types.intp)])
        target = _address(context, builder, signature, values, side)
        for first in range(0, WIDTH, side):
            offsets = (builder.extract_element(starts, word(first + i)) for i in range(side))
            rows = [builder.bitcast(builder.gep(data, [at]), target.type) for at in offsets]
            for c in range(0, count, side):
                square = [
                    builder.load(builder.gep(row, [word(c // side)]), align=1) for row in rows
                ]
                for i, vector in enumerate(_transposed(builder, square), c):
                    place = builder.gep(target, [word((i * WIDTH + first) // side)])
                    builder.store(vector, place, align=1)
        return context.get_dummy_value()

    return lane_function(lambda target, offset, source, starts, column: types.none)(emit)


transpose = _transposer(WIDTH)
transpose_four = _transposer(4)


@lane_function(lambda array, one, other, stride: types.none)
def swap_transposed(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Transpose and exchange the SQUARE x SQUARE blocks at two offsets; rows are `stride` apart."""
    kinds = signature.args
    one, other, stride = (context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2, 3))
    vector = ir.VectorType(context.get_value_type(kinds[0].dtype), SQUARE)
    data = context.make_array(kinds[0])(context, builder, values[0]).data

    def rows(offset: Any) -> list[Any]:
        starts = (builder.add(offset, builder.mul(stride, stride.type(i))) for i in range(SQUARE))
        return [builder.bitcast(builder.gep(data, [at]), vector.as_pointer()) for at in starts]

    def transposed(offset: Any) -> list[Any]:
        return _transposed(builder, [builder.load(row, align=1) for row in rows(offset)])

    for value, row in zip(
        transposed(one) + transposed(other), rows(other) + rows(one), strict=True
    ):
        builder.store(value, row, align=1)
    return context.get_dummy_value()


@lane_function(lambda array: array)
def borrow(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return an array that the caller keeps alive, without the atomic count of its references."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    array.meminfo = array.meminfo.type(None)
    return array._getvalue()


@lane_function(lambda vectors: vectors[0])
def totals(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the `total` of each of a tuple of 2, 4, 8 or 16 float vectors, in the first lanes."""
    vectors, half = cgutils.unpack_tuple(builder, values[0]), WIDTH // 2
    while half:
        lows = [i // half * 2 * half + i % half for i in range(WIDTH)]
        picks = lows, [low + half for low in lows]
        vectors = [
            builder.fadd(*(_shuffle(builder, *pair, side) for side in picks))
            for pair in zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        ]
        half //= 2
    return vectors[0]


@inline
def room(size: int, dtype: Any) -> Any:
    """Return an unfilled vector that starts on a cache line, so that no load straddles two."""
    memory = np.empty(size + CACHE_LINE, dtype)
    start = -np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize
    return memory[start : start + size]


@inline
def gather_columns(target: Any, source: Any, starts: Any, first: int, count: int) -> None:
    """Write `count` vectors: lane i of the c-th is `source` at the int64 `starts[i] + first + c`.

    Here `starts` is an array.
    """
    if count < 4:
        for lane in range(WIDTH):
            for c in range(count):
                target[np.uint64(c * WIDTH + lane)] = item(source, item(starts, lane) + first + c)
    else:
        for counted in range(0, count, 4):
            c = min(counted, count - 4)  # the last four may overlap those before
            transpose_four(target, c * WIDTH, source, load(starts, 0), first + c)


@inline
def before(value: Any, key: Any, other_value: Any, other_key: Any) -> Any:
    """Tell whether (value, key) sorts before the other pair, for scalars or lane by lane."""
    return (value < other_value) | ((value == other_value) & (key < other_key))


@inline
def exp(x: Any) -> Any:
    """Return e to the power of float64 lanes up to 709, within 1e-14; under 1e-307 counts as 0."""
    power = maximum(x, -708.0) * 1.4426950408889634
    rounded = power + 6755399441055744.0  # adding 1.5 * 2**52 leaves an integer in the low bits
    whole = rounded - 6755399441055744.0
    rest = fma(whole, -1.9082149292705877e-10, fma(whole, -0.6931471803691238, x))  # ln 2, split
    series = splat(1.0)
    for term in range(11, 0, -1):
        series = fma(series, rest * (1 / term), 1.0)
    scale = view((view(rounded, np.int64) + 1023) << 52, np.float64)
    return where(x > -708.0, series * scale, 0.0)
