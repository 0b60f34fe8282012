"""Comparisons, masks and choices. Masks are recorded like any result, but carry no gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..operators import implements
from ..primitive import as_array, primitive
from ..tensor import Array
from .indexing import ARRAY, getitem, scatter
from .shapes import astype

for _mask in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.isnan, np.isinf, np.isfinite, np.signbit),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
):
    implements(_mask)(primitive()(_mask))


@primitive(
    None,
    lambda g, y, condition, a, b: np.where(condition, g, 0),
    lambda g, y, condition, a, b: np.where(condition, 0, g),
)
def where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)


implements(np.where)(lambda mask, *choices: where(mask, *choices) if choices else np.nonzero(mask))


@implements(np.select)
def select(condlist: Sequence[Array], choicelist: Sequence[Array], default: Array = 0) -> Array:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements(np.choose)
def choose(a: Array, choices: Sequence[Array]) -> Array:
    a = as_array(a)
    if ((a < 0) | (a >= len(choices))).any():
        raise ValueError(f"choose needs numbers from 0 to {len(choices) - 1}, one for each choice.")
    return select([a == number for number in range(len(choices))], choices)


@implements(np.piecewise)
def piecewise(
    x: Array, condlist: Any, funclist: Sequence[Any], *args: Any, **options: Any
) -> Array:
    """Each function sees only the entries at which its condition holds."""
    x, masks = as_array(x), astype(condlist, bool)
    masks = masks if masks.ndim > x.ndim else masks[None]
    if len(funclist) == len(masks) + 1:
        masks = [*masks, ~masks.any(axis=0)]
    result = np.zeros_like(x)
    for mask, piece in zip(masks, funclist, strict=True):
        if callable(piece):
            part = getitem(x, mask)
            values = where(False, part, piece(part, *args, **options))  # one for each entry
            piece = scatter(values, mask, key=(ARRAY,), shape=x.shape)
        result = where(mask, piece, result)
    return astype(result, x.dtype)


def _query(function: Any, inputs: str, options: str = "") -> None:
    """A function that gives masks or positions. `inputs` may be Tensors, and `options` not."""
    op = primitive()(function)

    def query(*args: Any, **given: Any) -> Array:
        given |= dict(zip(f"{inputs} {options}".split()[: len(args)], args, strict=True))
        return op(*[given.pop(name) for name in inputs.split()], **given)

    implements(function)(query)


_query(np.isposinf, "x")
_query(np.isneginf, "x")
_query(np.isclose, "a b", "rtol atol equal_nan")
_query(np.isin, "element test_elements", "assume_unique invert")
_query(np.argsort, "a", "axis kind")
_query(np.searchsorted, "a v", "side")
_query(np.digitize, "x bins", "right")
_query(np.count_nonzero, "a", "axis")
