"""Array annotations that also say dtype and rank, so that tables and the compiler can both read them."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray


class ArrayType(NamedTuple):
    """A writable, C-contiguous array. For records: `Annotated[NDArray[np.void], ArrayType(DTYPE, 1)]`."""

    dtype: DTypeLike
    rank: int


AnyArray = NDArray[Any]
Bools = Annotated[NDArray[np.bool_], ArrayType(np.bool_, 1)]
Ints = Annotated[NDArray[np.int64], ArrayType(np.int64, 1)]
Ints2 = Annotated[NDArray[np.int64], ArrayType(np.int64, 2)]
Ints3 = Annotated[NDArray[np.int64], ArrayType(np.int64, 3)]
Floats = Annotated[NDArray[np.float64], ArrayType(np.float64, 1)]
Floats2 = Annotated[NDArray[np.float64], ArrayType(np.float64, 2)]
Floats3 = Annotated[NDArray[np.float64], ArrayType(np.float64, 3)]
Floats4 = Annotated[NDArray[np.float64], ArrayType(np.float64, 4)]
