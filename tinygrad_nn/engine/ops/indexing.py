"""Indexing gathers entries, and its derivative scatters the gradient back to them."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..mode import mode
from ..operators import implements
from ..primitive import Node, as_array, primitive
from ..tensor import Array, Tensor, wrap

# Arrays in a key are inputs, so that they can change between calls. This marks their places.
ARRAY = "array"


def filled(key: tuple[Any, ...], arrays: Sequence[Array]) -> tuple[Any, ...]:
    if not arrays:
        return key
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in key)


def _scatter_back(g: Array, y: Array, x: Array, *arrays: Array, key: tuple[Any, ...]) -> Array:
    return scatter(g, *arrays, key=key, shape=x.shape)


@primitive(_scatter_back)
def index(x: Array, *arrays: Array, key: tuple[Any, ...]) -> Array:
    return x[filled(key, arrays)]


@primitive(lambda g, y, x, *arrays, key, shape: index(g, *arrays, key=key))
def scatter(x: Array, *arrays: Array, key: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
    """Zeros of the given shape, with `x` added in at `key`."""
    result = np.zeros_like(x, shape=shape, order="C")
    _add_at(result, x, arrays, key)
    return result


def _add_at(total: Array, x: Array, arrays: Sequence[Array], key: tuple[Any, ...]) -> None:
    if all(array.dtype == bool for array in arrays):  # no entry is picked twice
        total[filled(key, arrays)] += x
    elif key == (ARRAY,) and total.ndim > 1 and total.size:  # add.at is quickest on flat places
        width = total.size // len(total)
        places = arrays[0].astype(np.intp)[..., None] * width + np.arange(width, like=total)
        np.add.at(total.reshape(-1), places.ravel(), x.ravel())
    else:
        np.add.at(total, filled(key, arrays), x)  # an entry picked twice gets both


@implements(operator.getitem)
def getitem(x: Array, key: Any) -> Array:
    lent = isinstance(x, Tensor) and x._is_lent() and not mode.observers
    read: Any = _index_lent if lent else index
    if type(key) is int:
        return read(x, key=(key,))
    parts = [_key_part(part) for part in (key if isinstance(key, tuple) else (key,))]
    arrays = [part for part in parts if hasattr(part, "shape")]
    return read(x, *arrays, key=tuple(ARRAY if hasattr(p, "shape") else p for p in parts))


def _index_lent(x: Tensor, *arrays: Array, key: tuple[Any, ...]) -> Tensor:
    """`index` for a tensor whose array may yet change. It copies only the entries picked.

    That is enough, because the rule needs nothing of the rest but its shape.
    """
    twin = wrap(x._value, x.node, x.requires_grad)
    twin.name = x.name
    picked = index(twin, *arrays, key=key)
    picked._value = picked._value.copy()
    if node := picked.node:
        node.inputs, node.value = (x, *node.inputs[1:]), picked._value
    return picked


def along(a: Array, axis: int, *bounds: int | None) -> Array:
    """`a[start:stop:step]` along one axis."""
    return a[(slice(None),) * (axis % a.ndim) + (slice(*bounds),)]


def _key_part(part: Any) -> Any:
    if isinstance(part, slice):
        bounds = (part.start, part.stop, part.step)
        return slice(*(None if bound is None else operator.index(bound) for bound in bounds))
    if isinstance(part, list | tuple | range):
        return as_array(list(part)) if len(part) else np.zeros(0, int)
    return part.item() if isinstance(part, np.generic) else part


def scatter_all(reads: list[tuple[Array, Node, Sequence[Array]]]) -> Array:
    """The sum of the index rule over many reads of one tensor, each `(g, node, inputs)`."""
    rule = index.rules[0]
    g, node, inputs = reads[0]
    if not isinstance(g, Tensor):
        total = rule(g, None, *inputs, **node.options)  # a new array, so free to change
        for g, node, inputs in reads[1:]:
            _add_at(total, g, inputs[1:], **node.options)
        return total
    if len(reads) <= 8:
        first, *rest = (rule(g, None, *inputs, **node.options) for g, node, inputs in reads)
        return sum(rest, first)
    x = inputs[0]
    places = np.arange(x.size).reshape(x.shape)
    picked = [index(places, *inputs[1:], **node.options).ravel() for _, node, inputs in reads]
    g = np.concatenate([g.ravel() for g, _, _ in reads])
    return rule(g, None, x.ravel(), np.concatenate(picked), key=(ARRAY,)).reshape(x.shape)
