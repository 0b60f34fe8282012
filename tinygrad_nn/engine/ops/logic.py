"""Comparisons, masks and choices. Masks are recorded like any result, but carry no gradient."""

import numpy as np

from ..operators import implements
from ..primitive import primitive
from ..tensor import Array

for _query in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.isnan, np.isinf, np.isfinite),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.right_shift),
):
    implements(_query)(primitive()(_query))


@implements(np.where)
@primitive(
    None,
    lambda g, y, condition, a, b: np.where(condition, g, 0),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
)
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)
