"""Functions that only rearrange entries. They are composed, so none needs a rule."""

from typing import Any

import numpy as np

from ..operators import implements
from ..primitive import as_array, as_tensor
from ..tensor import Array, Tensor
from .reductions import axes_of


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    a = as_array(a)
    return a.reshape(np.squeeze(np.broadcast_to(0, a.shape), axis).shape)


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    m = as_array(m)
    return m[tuple(slice(None, None, -1 if i in axes_of(m, axis) else 1) for i in range(m.ndim))]


@implements(np.pad)
def pad(array: Array, pad_width: Any, constant_values: Any = 0) -> Array:
    array = as_array(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    values = np.broadcast_to(constant_values, (array.ndim, 2))
    for axis in range(array.ndim):
        if widths[axis].any():
            before, after = (
                np.full((*array.shape[:axis], width, *array.shape[axis + 1 :]), value, array.dtype)
                for width, value in zip(widths[axis], values[axis], strict=True)
            )
            array = np.concatenate([before, array, after], axis)
    return array


def _like(function: Any) -> None:
    def like(a: Array, *args: Any, **options: Any) -> Tensor:
        a = as_tensor(a)
        return Tensor(function(np.empty(a.shape, a.dtype), *args, **options))

    implements(function)(like)


_like(np.zeros_like)
_like(np.ones_like)
