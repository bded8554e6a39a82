"""Asks the CPU for a row's state a few operations early, since with many keys a kernel mostly waits for memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from learners.jit import helper
from state.arrays import Ints

AHEAD = 6
_CACHED_ROWS = 256  # So few stay in the cache by themselves.
_LINE_BYTES = 64
_LEADING_BYTES = 768  # Of a longer row, the CPU fetches the rest once it sees them being read in order.


@helper
def look_ahead(state: Any, rows: Ints, place: int) -> None:
    """`state` is a tuple of arrays with a line for each row. It changes no result."""
    if place + AHEAD < len(rows):
        fetch(state, rows[place + AHEAD])


@helper
def fetch(state: Any, row: int) -> None:
    if len(state[0]) > _CACHED_ROWS:
        _prefetch(state, row)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, arrays: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word, size = ir.IntType(32), cgutils.intp_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for array_type, value in zip(arrays, cgutils.unpack_tuple(builder, arguments[0]), strict=True):
            array = context.make_array(array_type)(context, builder, value)
            stride = builder.extract_value(array.strides, 0)
            start = cgutils.pointer_add(builder, array.data, builder.mul(arguments[1], stride), cgutils.voidptr_t)
            length = builder.select(
                builder.icmp_signed("<", stride, size(_LEADING_BYTES)), stride, size(_LEADING_BYTES)
            )
            with cgutils.for_range_slice(builder, size(0), length, size(_LINE_BYTES)) as (offset, _):
                builder.call(instruction, [cgutils.pointer_add(builder, start, offset), word(0), word(3), word(1)])

    return types.none(arrays, types.int64), generate
