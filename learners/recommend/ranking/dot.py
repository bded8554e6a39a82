"""The dot product of two vectors of factors, in four running sums that the CPU adds at once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from learners.jit import helper
from learners.recommend.singles import Singles

_LANES = 4


@helper
def dot(left: Singles, right: Singles) -> float:
    """The order of the sums is fixed. Lengths are multiples of 4."""
    a, b, c, d = _lane_sums(left, right)
    return float((a + b) + (c + d))


@intrinsic  # type: ignore[untyped-decorator]
def _lane_sums(_: Any, left: Any, right: Any) -> Any:
    """Spelled out as vectors, since numba leaves four scalar sums side by side as scalars."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, size = ir.VectorType(ir.FloatType(), _LANES), cgutils.intp_t
        arrays = [context.make_array(left)(context, builder, value) for value in arguments]
        total = cgutils.alloca_once_value(builder, vector([0.0] * _LANES))
        with cgutils.for_range_slice(builder, size(0), arrays[0].nitems, size(_LANES)) as (at, _):
            places = (builder.bitcast(builder.gep(array.data, [at]), vector.as_pointer()) for array in arrays)
            product = builder.fmul(*(builder.load(place, align=4, typ=vector) for place in places))
            builder.store(builder.fadd(builder.load(total), product), total)
        lanes = [builder.extract_element(builder.load(total), size(lane)) for lane in range(_LANES)]
        return context.make_tuple(builder, signature.return_type, lanes)

    assert left == right == types.float32[::1]
    return types.UniTuple(types.float32, _LANES)(left, right), generate
