"""Short vectors as values in Numba: `load` some neighbouring pixels, use operators on them, and `store`.

LLVM's own vectoriser gives up on loops that read many places, and widens bytes to 64 bits. These vectors
keep their type and stay in registers. LLVM splits them to fit any CPU, and the results are the same on all.
A scalar beside a vector takes the vector's type, and integers wrap around.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from texstore.kernels.compiler import intrinsic

AHEAD = 4096  # how far to `prefetch` in a loop that outruns the CPU's own prefetching


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")

    @property
    def real(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def signed(self) -> bool:
        return getattr(self.dtype, "signed", False)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.dtype].get_value_type(), lanes.count))


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    """A vector or a scalar as a vector of the target's type."""
    vector = context.get_value_type(target)
    if not isinstance(source, Lanes):
        index, scalar = ir.IntType(32), context.cast(builder, value, source, target.dtype)
        first = builder.insert_element(vector(ir.Undefined), scalar, index(0))
        return builder.shuffle_vector(first, first, ir.VectorType(index, target.count)(None))
    if source.real != target.real:
        to_real = builder.sitofp if source.signed else builder.uitofp
        to_whole = builder.fptosi if target.signed else builder.fptoui
        return (to_real if target.real else to_whole)(value, vector)
    if getattr(source.dtype, "bitwidth", 1) > target.dtype.bitwidth:
        return (builder.fptrunc if source.real else builder.trunc)(value, vector)
    return (builder.fpext if source.real else builder.sext if source.signed else builder.zext)(value, vector)


def _alike(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Lanes, list[Any]]:
    """Operands in the type of the first vector among them."""
    lanes = next(kind for kind in kinds if isinstance(kind, Lanes))
    pairs = zip(kinds, values, strict=True)
    return lanes, [
        each if kind == lanes else _convert(context, builder, each, kind, lanes) for kind, each in pairs
    ]


def _define(function: Callable, arity: int, emit: Callable[..., Any], test: bool = False) -> None:
    """Teach Numba a function of vectors. `emit(builder, lanes, *operands)` writes its instruction."""

    def result(*kinds: Any) -> Lanes | None:
        lanes = next((kind for kind in kinds if isinstance(kind, Lanes)), None)
        return Lanes(types.boolean, lanes.count) if lanes and test else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, operands = _alike(context, builder, signature.args, values)
        return emit(builder, lanes, *operands)

    type_callable(function)(lambda _: (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b)))
    for kinds in [(Lanes,)] if arity == 1 else [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
        lower_builtin(function, *kinds)(lower)


def _instruction(for_integers: str, for_reals: str) -> Callable[..., Any]:
    return lambda builder, lanes, a, b: getattr(builder, for_reals if lanes.real else for_integers)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Lanes, a: Any, b: Any) -> Any:
        integers = builder.icmp_signed if lanes.signed else builder.icmp_unsigned
        return (builder.fcmp_ordered if lanes.real else integers)(sign, a, b)

    return emit


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Lanes, *operands: Any) -> Any:
        vector = operands[0].type
        full_name = f"llvm.{name}.v{lanes.count}{vector.element.intrinsic_name}"
        kind = ir.FunctionType(vector, [vector] * len(operands))
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, full_name), operands)

    return emit


def ones(bits: Any) -> Any:
    """The number of set bits."""
    return bits.bit_count()


for _functions, _names in {
    (operator.add, operator.iadd): ("add", "fadd"),
    (operator.sub, operator.isub): ("sub", "fsub"),
    (operator.mul,): ("mul", "fmul"),
    (operator.truediv,): ("", "fdiv"),
    (operator.and_,): ("and_", ""),
    (operator.or_, operator.ior): ("or_", ""),
    (operator.xor,): ("xor", ""),
    (operator.lshift,): ("shl", ""),
    (operator.rshift,): ("lshr", ""),
}.items():
    for _function in _functions:
        _define(_function, 2, _instruction(*_names))
for _name, _sign in {"ge": ">=", "gt": ">", "le": "<=", "lt": "<", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), 2, _comparison(_sign), test=True)
_define(operator.invert, 1, lambda builder, lanes, a: builder.not_(a))
_define(operator.neg, 1, lambda builder, lanes, a: builder.fneg(a))
_define(abs, 1, _llvm("fabs"))
_define(math.sqrt, 1, _llvm("sqrt"))
_define(ones, 1, _llvm("ctpop"))


def in_order(builder: Any, lanes: Lanes, a: Any, b: Any) -> list[Any]:
    """For intrinsics: the lesser of two vectors and the greater, lane by lane."""
    less = _comparison("<")(builder, lanes, a, b)
    return [builder.select(less, a, b), builder.select(less, b, a)]


def address(context: Any, builder: Any, kind: Any, array: Any, first: Any, lanes: Lanes) -> Any:
    """For intrinsics: a pointer to the vector that starts at `array[first]`."""
    plane = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for index in (first, builder.add(first, first.type(lanes.count - 1))):
            cgutils.do_boundscheck(context, builder, index, plane.nitems)
    return builder.bitcast(builder.gep(plane.data, [first]), context.get_value_type(lanes).as_pointer())


@intrinsic
def fitting(_: Any, plane: Any, size: Any) -> Any:
    """How many of the plane's values fit in `size` bytes, as a constant."""
    count = 8 * size.literal_value // plane.dtype.bitwidth
    return types.literal(count)(plane, size), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def load(_: Any, plane: Any, first: Any, count: Any) -> Any:
    """`plane[first : first + count]`, for a constant count or that of another vector."""
    lanes = Lanes(plane.dtype, count.count if isinstance(count, Lanes) else count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, plane, values[0], values[1], lanes), align=1)

    return lanes(plane, types.intp, count), emit


@intrinsic
def store(_: Any, plane: Any, first: Any, vector: Any) -> Any:
    """`plane[first : first + count] = vector`."""
    lanes = Lanes(plane.dtype, vector.count)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        converted = _convert(context, builder, values[2], vector, lanes)
        builder.store(converted, address(context, builder, plane, values[0], values[1], lanes), align=1)

    return types.none(plane, types.intp, vector), emit


@intrinsic
def zeros(_: Any, plane: Any, count: Any) -> Any:
    """A vector of the plane's type."""
    lanes = Lanes(plane.dtype, count.literal_value)
    return lanes(plane, count), lambda context, *_: context.get_value_type(lanes)(None)


def _conversion(vector: Lanes, dtype: Any) -> tuple[Lanes, Callable[..., Any]]:
    lanes = Lanes(dtype, vector.count)
    return lanes, lambda context, builder, _, values: _convert(context, builder, values[-1], vector, lanes)


@intrinsic
def like(_: Any, plane: Any, vector: Any) -> Any:
    """The vector in the plane's type."""
    lanes, emit = _conversion(vector, plane.dtype)
    return lanes(plane, vector), emit


@intrinsic
def wide(_: Any, vector: Any) -> Any:
    """The vector in the narrowest type that holds a small sum of its kind."""
    lanes, emit = _conversion(
        vector, {types.uint8: types.int16, types.uint16: types.int32}.get(vector.dtype, types.float64)
    )
    return lanes(vector), emit


@intrinsic
def real(_: Any, vector: Any) -> Any:
    """The vector as float64."""
    lanes, emit = _conversion(vector, types.float64)
    return lanes(vector), emit


@intrinsic
def multiply_add(_: Any, vector: Any, factor: Any, total: Any) -> Any:
    """vector · factor + total. Floats are rounded once, also on a CPU that has no instruction for that."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, (a, b, c) = _alike(context, builder, signature.args, values)
        return _llvm("fma")(builder, lanes, a, b, c) if lanes.real else builder.add(builder.mul(a, b), c)

    return vector(vector, factor, total), emit


@intrinsic
def where(_: Any, test: Any, yes: Any, no: Any) -> Any:
    """Lane by lane, `yes` if the test holds and else `no`. At least one of the two is a vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], *_alike(context, builder, (yes, no), values[1:])[1])

    return (yes if isinstance(yes, Lanes) else no)(test, yes, no), emit


@intrinsic
def prefetch(_: Any, plane: Any, index: Any) -> Any:
    """Start to bring `plane[index]` into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data, word = context.make_array(plane)(context, builder, values[0]).data, ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])  # to read, to keep, as data

    return types.none(plane, types.intp), emit
