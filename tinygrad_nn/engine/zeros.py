"""One policy for infinities: a zero upstream gradient contributes zero.

In `where(x > 0, sqrt(x), 0)` the branch not taken gets the gradient 0, but its local derivative
may be infinite or undefined, and floating point says that 0 × inf is NaN. These false NaNs become
0. No other entry is touched, for a zero gradient may still have a derivative of its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .primitive import Node
from .tensor import Array, Tensor


def has_nan(x: Array) -> bool:
    if isinstance(x, Tensor):
        return bool(np.isnan(x).any())
    total = np.vdot(x, x) if x.ndim else x  # far quicker than isnan(x).any()
    return bool(total != total)


def without_false_nans(
    part: Array, node: Node, position: int, g: Array, y: Array, inputs: Sequence[Array]
) -> Array:
    """`part`, the result of a rule, with the NaNs that come from a zero in `g` put right."""
    rules: Any = node.op.rules

    def rule(g: Array, inputs: Sequence[Array]) -> Array:
        return rules[position](g, y, *inputs, **node.options)

    if node.op.kind == "bilinear":
        # Each entry is a sum of products. It is a true NaN if a nonzero g meets a bad factor.
        bad = [~np.isfinite(x) for x in inputs]
        meets = rule((g != 0).astype(g.dtype), [mask.astype(g.dtype) for mask in bad]) > 0
        clean = rule(g, [np.where(mask, 0, x) for mask, x in zip(bad, inputs, strict=True)])
        return np.where(np.isnan(part) & ~meets, clean, part)
    undefined = np.isnan(rule(np.where(False, g, 0), inputs))
    return np.where(np.isnan(part) & undefined & _silent(g, np.shape(part), node), 0, part)


def _silent(g: Array, shape: tuple[int, ...], node: Node) -> Array:
    """Which entries of a contribution of this shape hear nothing but zeros from `g`."""
    zero, axis = g == 0, node.options.get("axis")
    if node.op.kind == "matrix":
        batch = max(len(shape) - 2, 0)
        zero = zero.all(axis=tuple(range(batch, g.ndim)))
        return zero.reshape(zero.shape + (1,) * (len(shape) - zero.ndim))
    if axis is not None and g.ndim < len(shape):
        return np.expand_dims(zero, axis)
    if axis is not None:
        return zero.all(axis=axis, keepdims=True)
    return zero if g.shape == shape and "axis" not in node.options else zero.all()
