"""Vectors of 16 numbers as a numba type, for kernels that the compiler cannot vectorise itself.

Arithmetic, comparison and bit operators work lane by lane, and a scalar operand is repeated. LLVM
maps them to whatever vector unit the machine has. Rounding is IEEE's: only `fma` fuses.
Offsets count elements from the start of a C-contiguous array, and are not checked.

This is the only module that writes LLVM code; kernels elsewhere call the functions defined here.
"""

import inspect
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpucvi._runtime.jit import inline

WIDTH = 16
CACHE_LINE = 64  # bytes
LANE_NUMBERS = np.arange(WIDTH)
SQUARE = 8  # the side of the blocks that `swap_transposed` exchanges


def cpu_has(feature: str) -> bool:
    """Tell whether the processor has a feature, by LLVM's name for it, such as "avx512f"."""
    return bool(binding.get_host_cpu_features().get(feature))


def aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    """Return an unfilled array that starts on a cache line. Inside a kernel, use `room`."""
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


class Lanes(types.Type):
    """The numba type of WIDTH values of one scalar type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


MASK = Lanes(types.boolean)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _spread(context: Any, builder: Any, value: Any, kind: Any, target: Lanes) -> Any:
    """Return `value` as lanes of type `target`, repeating it if it is a scalar."""
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(target), ir.Undefined)
    scalar = context.cast(builder, value, kind, target.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _shared_type(*kinds: Any) -> Lanes | None:
    found = {kind for kind in kinds if isinstance(kind, Lanes)}
    return found.pop() if len(found) == 1 else None


def _operands(context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    target = _shared_type(*kinds)
    assert target is not None
    return [_spread(context, builder, *pair, target) for pair in zip(values, kinds, strict=True)]


def _is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def _compare(builder: Any, symbol: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if _is_float(left) else builder.icmp_signed)(symbol, left, right)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic `name`, overloaded on its last argument."""
    suffix = f"v{WIDTH}{arguments[-1].type.element.intrinsic_name}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _binary(function: Any, emit: Callable[..., Any], result: Lanes | None = None) -> None:
    """Define a two-argument built-in for lanes."""

    @type_callable(function)
    def typing(context: Any) -> Any:
        return lambda left, right: (kind := _shared_type(left, right)) and (result or kind)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, values, signature.args))

    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(lower)


def _instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, on_floats if _is_float(a) else on_integers)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: _compare(builder, symbol, a, b)


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", ""),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr"),
}.items():
    for _form in f"__{_name}__", f"__i{_name}__":
        _binary(getattr(operator, _form), _instruction(*_instructions))
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():  # noqa: C408
    _binary(getattr(operator, _name), _comparison(_symbol), MASK)


def _function(result: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
    """Turn `emit(context, builder, signature, values)` into a function for kernels.

    `result` maps the types of the arguments, which it also names, to the type returned.
    """

    def define(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typing(context: Any, *kinds: Any) -> Any:
            return result(*kinds)(*kinds), emit

        parameters = [*inspect.signature(typing).parameters.values()][:1]
        parameters += inspect.signature(result).parameters.values()
        typing.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        typing.__name__, typing.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typing)

    return define


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Point at the lanes that start at the (array, offset) in the first two arguments."""
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, values[0]).data
    element = builder.gep(data, [context.cast(builder, values[1], offset, types.intp)])
    return builder.bitcast(element, context.get_value_type(Lanes(array.dtype)).as_pointer())


@_function(lambda array, offset: Lanes(array.dtype))
def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read WIDTH numbers."""
    return builder.load(_address(context, builder, signature, values), align=1)


@_function(lambda array, offset, value: types.none)
def store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Write WIDTH numbers, of the array's own type."""
    value = _spread(context, builder, values[2], signature.args[2], Lanes(signature.args[0].dtype))
    builder.store(value, _address(context, builder, signature, values), align=1)
    return context.get_dummy_value()


@_function(lambda array, offset: types.none)
def prefetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Start to bring WIDTH numbers into the cache. They need not lie inside the array."""
    word, start = ir.IntType(32), _address(context, builder, signature, values)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
    fetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    for offset in range(0, WIDTH * signature.args[0].dtype.bitwidth // 8, CACHE_LINE):
        line = builder.gep(builder.bitcast(start, cgutils.voidptr_t), [word(offset)])
        builder.call(fetch, [line, word(0), word(2), word(1)])  # to read, into the second level
    return context.get_dummy_value()


@_function(lambda array, index: array.dtype)
def item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read one number at an offset, without the test for a negative index."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    offset = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.load(builder.gep(data, [offset]))


@_function(lambda scalar: Lanes(types.unliteral(scalar)))
def splat(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Repeat a scalar."""
    return _spread(context, builder, values[0], signature.args[0], signature.return_type)


@_function(lambda lanes, dtype: Lanes(dtype.instance_type))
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


@_function(lambda mask, yes, no: _shared_type(yes, no))
def where(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Choose lane by lane; one of the two choices may be a scalar."""
    return builder.select(values[0], *_operands(context, builder, values[1:], signature.args[1:]))


def _extreme(symbol: str) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = _operands(context, builder, values, signature.args)
        return builder.select(_compare(builder, symbol, left, right), left, right)

    return _function(lambda left, right: _shared_type(left, right))(emit)


def _elementwise(name: str, result: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, values, signature.args)
        return _call(builder, name, operands[0].type, *operands)

    return _function(result)(emit)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    """Reduce the lanes to a scalar by halves, in the same order on every machine."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, half = values[0], WIDTH // 2
        while half:
            picks = ir.VectorType(ir.IntType(32), half)
            low, high = (picks(list(range(start, start + half))) for start in (0, half))
            parts = (builder.shuffle_vector(value, value, part) for part in (low, high))
            value, half = combine(builder, *parts), half // 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return _function(lambda lanes: lanes.dtype)(emit)


minimum = _extreme("<")
maximum = _extreme(">")
sqrt = _elementwise("sqrt", lambda lanes: lanes)
ceil = _elementwise("ceil", lambda lanes: lanes)
absolute = _elementwise("fabs", lambda lanes: lanes)
fma = _elementwise("fmuladd", lambda a, b, c: _shared_type(a, b, c))  # a * b + c
total = _fold(_instruction("fadd", "add"))
least = _fold(lambda builder, a, b: builder.select(_compare(builder, "<", a, b), a, b))
greatest = _fold(lambda builder, a, b: builder.select(_compare(builder, ">", a, b), a, b))


@_function(lambda mask: types.int64)
def bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Pack a mask into an integer, lane 0 lowest; it is zero when no lane is set."""
    return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))


@_function(lambda packed: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return the place of the lowest set bit of an int64 that is not zero, such as `bits` gives."""
    return builder.cttz(values[0], ir.IntType(1)(1))


@_function(lambda packed: types.int64)
def count_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return how many bits of an int64 are set."""
    return builder.ctpop(values[0])


@_function(lambda lanes, dtype: Lanes(dtype.instance_type))
def view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Read the same bits as another type of the same size."""
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@_function(lambda array: types.boolean)
def fit_registers(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Tell, as a constant, whether lanes of an array's type take one of 32 registers each."""
    has_avx512 = "+avx512f" in context.codegen().magic_tuple()[2].split(",")
    return ir.IntType(1)(int(has_avx512 and signature.args[0].dtype.bitwidth <= 32))


@_function(lambda lanes, scalar, sums: sums)
def add_products(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Do as `fma`. An int32 stands for two int16, and adds the products of both."""
    left, right, sums = _operands(context, builder, values, signature.args)
    if _is_float(sums):
        return _call(builder, "fmuladd", sums.type, left, right, sums)
    narrow, wide = (ir.VectorType(ir.IntType(width), 2 * WIDTH) for width in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(x, narrow), wide) for x in (left, right)))
    halves = (_shuffle(builder, products, products, [*range(at, 2 * WIDTH, 2)]) for at in (0, 1))
    return builder.add(sums, builder.add(*halves))


def _shuffle(builder: Any, left: Any, right: Any, picks: list[int]) -> Any:
    """Pick lanes from two vectors, those of the second counting on from WIDTH."""
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), WIDTH)(picks))


@_function(lambda previous, lanes: lanes)
def shift(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Move each lane up by one; the last lane of `previous` comes in."""
    return _shuffle(builder, values[0], values[1], [*range(WIDTH - 1, 2 * WIDTH - 1)])


@_function(lambda target, offset, source, starts, column: types.none)
def transpose(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Write WIDTH vectors: lane i of the c-th is `source` at int64 `starts[i] + column + c`."""
    kinds, (_, _, source, starts, column) = signature.args, values
    data = context.make_array(kinds[2])(context, builder, source).data
    data = builder.gep(data, [context.cast(builder, column, kinds[4], types.intp)])
    target = _address(context, builder, signature, values)
    vectors = [
        builder.load(builder.bitcast(builder.gep(data, [start]), target.type), align=1)
        for start in (builder.extract_element(starts, ir.IntType(32)(i)) for i in range(WIDTH))
    ]
    half = WIDTH // 2
    while half:  # swap the off-diagonal blocks of each square of twice this side
        lows = [i + (WIDTH - half) * bool(i & half) for i in range(WIDTH)]
        for i in (i for i in range(WIDTH) if not i & half):
            pair = vectors[i], vectors[i + half]
            vectors[i] = _shuffle(builder, *pair, lows)
            vectors[i + half] = _shuffle(builder, *pair, [pick + half for pick in lows])
        half //= 2
    for c, vector in enumerate(vectors):
        builder.store(vector, builder.gep(target, [ir.IntType(32)(c)]), align=1)
    return context.get_dummy_value()


@_function(lambda array, one, other, stride: types.none)
def swap_transposed(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Transpose and exchange the SQUARE x SQUARE blocks at two offsets; rows are `stride` apart."""
    kinds = signature.args
    one, other, stride = (context.cast(builder, values[i], kinds[i], types.intp) for i in (1, 2, 3))
    vector = ir.VectorType(context.get_value_type(kinds[0].dtype), SQUARE)
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    half, picks = SQUARE // 2, ir.VectorType(ir.IntType(32), SQUARE)
    zips = [picks([at + i // 2 + i % 2 * SQUARE for i in range(SQUARE)]) for at in (0, half)]

    def rows(offset: Any) -> list[Any]:
        starts = (builder.add(offset, builder.mul(stride, stride.type(i))) for i in range(SQUARE))
        return [builder.bitcast(builder.gep(data, [at]), vector.as_pointer()) for at in starts]

    def transposed(offset: Any) -> list[Any]:
        lanes = [builder.load(row, align=1) for row in rows(offset)]
        for _ in range(half.bit_length()):  # each round trades a bit of row and column number
            pairs = zip(lanes[:half], lanes[half:], strict=True)
            lanes = [builder.shuffle_vector(a, b, pick) for a, b in pairs for pick in zips]
        return lanes

    for value, row in zip(
        transposed(one) + transposed(other), rows(other) + rows(one), strict=True
    ):
        builder.store(value, row, align=1)
    return context.get_dummy_value()


@_function(lambda array: array)
def borrow(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Return an array that the caller keeps alive, without the atomic count of its references."""
    array = context.make_array(signature.args[0])(context, builder, values[0])
    array.meminfo = array.meminfo.type(None)
    return array._getvalue()


@_function(lambda vectors: vectors[0])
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
