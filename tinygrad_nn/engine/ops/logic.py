"""Comparisons, masks and choices. Masks are recorded like any result, but carry no gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..operators import implements
from ..primitive import as_array, primitive
from ..tensor import Array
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
    x = as_array(x)
    conditions = condlist if isinstance(condlist, list | tuple) else [condlist]
    with np.errstate(all="ignore"):  # each piece also runs where it does not apply
        pieces = [f(x, *args, **options) if callable(f) else f for f in funclist]
    default = pieces.pop() if len(pieces) == len(conditions) + 1 else np.zeros(x.shape, x.dtype)
    return astype(select(conditions[::-1], pieces[::-1], default), x.dtype)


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
