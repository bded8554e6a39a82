"""Annotations for arrays of single precision, in which factors and counts take half the memory."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from state.arrays import ArrayType

Singles = Annotated[NDArray[np.float32], ArrayType(np.float32, 1)]
Singles2 = Annotated[NDArray[np.float32], ArrayType(np.float32, 2)]
Singles3 = Annotated[NDArray[np.float32], ArrayType(np.float32, 3)]
