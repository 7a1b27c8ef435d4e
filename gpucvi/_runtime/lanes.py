"""The numba type of a vector of numbers, its operators, and the means to define functions on it.

Arithmetic, comparison and bit operators work lane by lane, and a scalar operand is repeated. LLVM
maps them to whatever vector unit the machine has. Rounding is IEEE's. Kernels use `simd`.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16


def _target() -> tuple[str, str, str]:
    return cpu_target.target_context.codegen().magic_tuple()


def cpu_has(feature: str) -> bool:
    """Tell whether numba compiles for a feature, by LLVM's name for it, such as "avx512f"."""
    return f"+{feature}" in _target()[2].split(",")


def register_bits() -> int:
    """Return the size of a vector register of the processor that numba compiles for."""
    return 512 if cpu_has("avx512f") else 256 if "x86" in _target()[0] else 128


class Lanes(types.Type):
    """The numba type of `width` values of one scalar type."""

    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


def one_register(dtype: Any) -> Lanes:
    """Return the type of as many lanes as one register holds, up to WIDTH."""
    return Lanes(dtype, min(register_bits() // dtype.bitwidth, WIDTH))


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def spread(context: Any, builder: Any, value: Any, kind: Any, target: Lanes) -> Any:
    """Return `value` as lanes of type `target`, repeating it if it is a scalar."""
    if isinstance(kind, Lanes):
        return value
    blank = ir.Constant(context.get_value_type(target), ir.Undefined)
    scalar = context.cast(builder, value, kind, target.dtype)
    first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(ir.IntType(32), target.width)(None))


def shared_type(*kinds: Any) -> Lanes | None:
    found = {kind for kind in kinds if isinstance(kind, Lanes)}
    return found.pop() if len(found) == 1 else None


def operands(context: Any, builder: Any, values: Any, kinds: Any) -> list[Any]:
    target = shared_type(*kinds)
    assert target is not None
    return [spread(context, builder, *pair, target) for pair in zip(values, kinds, strict=True)]


def is_float(vector: Any) -> bool:
    return not isinstance(vector.type.element, ir.IntType)


def compare(builder: Any, symbol: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if is_float(left) else builder.icmp_signed)(symbol, left, right)


def call_intrinsic(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call the LLVM intrinsic `name`, overloaded on its last argument."""
    suffix = f"v{arguments[-1].type.count}{arguments[-1].type.element.intrinsic_name}"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments)


def _binary(function: Any, emit: Callable[..., Any], is_mask: bool = False) -> None:
    """Define a two-argument built-in for lanes."""

    @type_callable(function)
    def typing(context: Any) -> Any:
        def result(left: Any, right: Any) -> Lanes | None:
            kind = shared_type(left, right)
            return Lanes(types.boolean, kind.width) if kind and is_mask else kind

        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *operands(context, builder, values, signature.args))

    for kinds in (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *kinds)(lower)


def instruction(on_floats: str, on_integers: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, on_floats if is_float(a) else on_integers)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, a, b: compare(builder, symbol, a, b)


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
        _binary(getattr(operator, _form), instruction(*_instructions))
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():  # noqa: C408
    _binary(getattr(operator, _name), _comparison(_symbol), is_mask=True)


def lane_function(result: Callable[..., Any]) -> Callable[..., Callable[..., Any]]:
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
