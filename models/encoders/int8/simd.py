"""A Numba type for two registers of floats. Numba vectorises long loops by itself, but not attention's."""

from collections.abc import Callable
from typing import Any

import torch
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

intrinsic: Callable[[Any], Any] = extending.intrinsic
"""Makes an operation of a function from its arguments' types to its signature and its LLVM code."""

LANES = 32 if torch.cpu.get_capabilities().get("avx512_f") else 16
_VECTOR, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class LanesType(types.Type):
    """The type of LANES floats that are worked on together."""

    def __init__(self) -> None:
        super().__init__("Lanes")


class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, _VECTOR)


register_model(LanesType)(_Model)
_LANES = LanesType()


def _address(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    first = cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, array), index)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`, unchecked. An array of uint16 is taken to hold bf16."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=2)
        if array.dtype == types.float32:
            return loaded
        return builder.bitcast(builder.shl(builder.zext(loaded, _INTEGERS), _INTEGERS([16] * LANES)), _VECTOR)

    return _LANES(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, lanes: Any, array: Any, row: Any, column: Any) -> Any:
    """Write `lanes` to `array[row, column : column + LANES]`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[0], _address(context, builder, array, *values[1:]), align=4)

    return types.void(_LANES, array, types.intp, types.intp), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """`number` in each lane."""

    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS(None))

    return _LANES(types.float32), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend` in each lane."""

    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fadd(builder.fmul(*values[:2], flags=["contract"]), values[2], flags=["contract"])

    return _LANES(_LANES, _LANES, _LANES), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """The larger of the two in each lane."""

    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values), *values)

    return _LANES(_LANES, _LANES), emit
