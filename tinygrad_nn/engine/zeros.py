"""One policy for infinities: a zero upstream gradient contributes zero.

In `where(x > 0, sqrt(x), 0)` the branch not taken gets the gradient 0, but its local derivative
may be infinite or undefined, and floating point says that 0 × inf is NaN. These false NaNs become
0. No other entry is touched, for a zero gradient may still have a derivative of its own.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from .mode import mode
from .ops.activations import gaussian, gelu, mish, relu, silu
from .ops.elementwise import add, divide, multiply, subtract, tanh
from .ops.products import _matmul
from .primitive import Node
from .tensor import Array, Tensor

# Their rules only move the gradient, so they make no NaN.
_MOVES = ("concatenate", "reshape", "transpose", "index", "scatter", "sum", "cumsum", "where")
# Their rules drop entries by multiplying by 0, which must stop even an infinite gradient.
_SELECTIONS = ("relu", "max", "min")
# Their slopes level off, but at ±inf their rules meet inf × 0. At ±1000 they give the limit.
_LEVEL_OFF = {gaussian, gelu, mish, silu}
# A NaN that reaches one of these rules also reaches its inputs, and will be found there.
_PASS_NAN_ON = {add, subtract, multiply, divide, _matmul, relu, tanh}


def any_nan(arrays: Iterable[Array]) -> bool:
    for x in arrays:
        if type(x) is np.ndarray:
            flat = x.ravel("K")
            x = flat.dot(flat)  # NaN if any entry is, and far quicker than isnan(x).any()
        if math.isnan(x) if isinstance(x, np.floating) else np.isnan(x).any():
            return True
    return False


def where_nans_end_up(
    gradients: dict[Tensor, Array], wanted: Collection[Tensor] | None
) -> list[Array]:
    """The gradients to search for NaN. Of a compiled step's inner ones, nobody sees any."""
    tracing = mode.tracing
    ends = [
        g
        for tensor, g in gradients.items()
        if tensor.node is None or not (tracing or tensor.node.op in _PASS_NAN_ON)
    ]
    return ends + [gradients[t] for t in wanted or () if t.node is not None and t in gradients]


def without_false_nans(
    part: Array, node: Node, position: int, g: Array, y: Array, inputs: Sequence[Array]
) -> Array:
    """`part`, the result of a rule, with the NaNs that come from a zero in `g` put right."""
    rules = node.op.rules
    if node.op in _LEVEL_OFF:
        inputs = [np.where(np.isinf(x), 1000 * np.sign(x), x) for x in inputs]
        part = rules[position](g, y, *inputs)

    def run(g: Array, inputs: Sequence[Array] = inputs) -> Array:
        if node.op.kind == "variadic":
            return rules[0](g, y, *inputs, **node.options)[position]
        return rules[position](g, y, *inputs, **node.options)

    if node.op.name in _MOVES or not (mode.tracing or np.isnan(part).any()):
        return part
    if node.op.kind == "bilinear":
        # Each entry is a sum of products. It is a true NaN if a nonzero g meets a bad factor.
        bad = [~np.isfinite(x) for x in inputs]
        meets = run((g != 0).astype(g.dtype), [mask.astype(g.dtype) for mask in bad]) > 0
        clean = run(g, [np.where(mask, 0, x) for mask, x in zip(bad, inputs, strict=True)])
        return np.where(np.isnan(part) & ~meets, clean, part)
    false = np.isnan(run(np.where(False, g, 0))) & _silent(g, np.shape(part), node)
    if node.op.name in _SELECTIONS:
        false = false | (run(np.where(np.isinf(g), 1, g)) == 0)
    return np.where(np.isnan(part) & false, 0, part)


def _silent(g: Array, shape: tuple[int, ...], node: Node) -> Array:
    """Which entries of a contribution of this shape hear nothing but zeros from `g`."""
    zero, axis = g == 0, node.options.get("axis")
    if node.op.kind == "matrix":
        batch = max(len(shape) - 2, 0)
        zero = zero.all(axis=tuple(range(batch, g.ndim)))
        return zero.reshape(zero.shape + (1,) * (len(shape) - zero.ndim))
    if axis is None and g.shape == shape and "axis" not in node.options:
        return zero  # entry by entry
    if axis is not None and g.ndim:
        lined_up = g.ndim == len(shape)
        return zero.all(axis=axis, keepdims=True) if lined_up else np.expand_dims(zero, axis)
    if g.shape == shape[: g.ndim] and "axis" not in node.options:  # one result for each row
        return zero.reshape(g.shape + (1,) * (len(shape) - g.ndim))
    return zero.all()
