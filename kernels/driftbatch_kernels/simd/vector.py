"""The Numba type behind `simd`, and the means to give it operations."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model


class Vector(types.Type):
    """`width` values of one scalar type."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"{dtype}x{width}")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def element(kind: Any) -> Any:
    """The type of one lane."""
    return kind.dtype if isinstance(kind, Vector) else types.unliteral(kind)


def like(kind: Any, dtype: Any) -> Any:
    """The type with the width of `kind` and lanes of `dtype`."""
    return Vector(dtype, kind.width) if isinstance(kind, Vector) else dtype


def common(*kinds: Any) -> Any:
    """What operands are brought to: their one vector type, or else the first scalar's type."""
    if not all(isinstance(kind, Vector | types.Number | types.Boolean) for kind in kinds):
        return None
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return None if len(vectors) > 1 else next(iter(vectors), element(kinds[0]))


def of_width(dtype: Any, width: Any) -> Any:
    """The type for a width that is a constant, or a value whose own width is copied."""
    if isinstance(width, types.IntegerLiteral):
        return Vector(dtype, width.literal_value)
    return like(width, dtype) if isinstance(width, Vector | types.Float) else None


def shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    """The vector made of the listed lanes."""
    mask = ir.Constant(ir.VectorType(cgutils.int32_t, len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


def coerce(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    """Cast a scalar to the target's lane type and broadcast it. A vector passes as it is."""
    if isinstance(kind, Vector):
        return value
    value = context.cast(builder, value, kind, element(target))
    if not isinstance(target, Vector):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    first = builder.insert_element(empty, value, cgutils.int32_t(0))
    return shuffle(builder, first, [0] * target.width)


def call_llvm(builder: Any, name: str, *args: Any) -> Any:
    """Call an overloaded LLVM intrinsic whose operands and result have one type."""
    kind = args[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    prototype = ir.FunctionType(kind, [kind] * len(args))
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def address(context: Any, builder: Any, kinds: Sequence[Any], args: Sequence[Any], to: Any) -> Any:
    """A pointer, as type `to`, to `array[index]`; an integer index counts flat elements."""
    model = context.data_model_manager[kinds[0]]  # `make_array` would emit three times the code.
    data, shape = (model.get(builder, args[0], field) for field in ("data", "shape"))
    if isinstance(kinds[1], types.BaseTuple):
        places = zip(cgutils.unpack_tuple(builder, args[1]), kinds[1], strict=True)
        offset = cgutils.intp_t(0)
        for place, size in zip(places, cgutils.unpack_tuple(builder, shape), strict=True):
            index = context.cast(builder, *place, types.intp)
            offset = builder.add(builder.mul(offset, size), index)
    else:
        offset = context.cast(builder, args[1], kinds[1], types.intp)
    if context.enable_boundscheck:
        for lane in (0, getattr(to, "width", 1) - 1):
            at = builder.add(offset, cgutils.intp_t(lane))
            cgutils.do_boundscheck(context, builder, at, model.get(builder, args[0], "nitems"))
    pointer = builder.gep(data, [offset])
    return builder.bitcast(pointer, context.get_value_type(to).as_pointer())
