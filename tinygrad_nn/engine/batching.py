"""All rows of a Jacobian in one pass.

A pullback is linear in its weights. So its steps are recorded once, and then repeated on a whole
stack of weights, with one more axis in front of every array that depends on them.
"""

from collections.abc import Callable

import numpy as np

from .backward import topological_order
from .mode import switched
from .ops.indexing import ARRAY
from .primitive import Node
from .tensor import Array, Tensor
from .zeros import any_nan

_ROOM = 2**21  # the most numbers to hold at a time
_BROADCASTING = {"add", "subtract", "multiply", "divide", "negative", "where", "matmul"}


def matrix_of(linear: Callable[[Array], Tensor], size: int, dtype: np.dtype) -> Array:
    """The results of `linear` for each unit vector of this size, or None if a loop must do it."""
    weights = Tensor(np.sqrt(np.arange(2, size + 2)), requires_grad=True, dtype=dtype)
    with switched(recording=True):
        result = linear(weights)
    steps = {t: t.node for t in topological_order(result, [weights]) if t.node is not None}
    rows = _ROOM // max(sum(tensor.size for tensor in steps), 1)
    if not steps or rows < 4 or any(node.op.name == "unrecorded" for node in steps.values()):
        return None
    blocks = []
    with np.errstate(all="ignore"):
        for top in range(0, size, rows):
            stacks = {weights: np.eye(min(rows, size - top), size, top, dtype)}
            for tensor, node in steps.items():
                stacks[tensor] = _on_stacks(node, stacks)
            blocks.append(stacks[result])
        matrix = np.concatenate(blocks)
        # A NaN may be 0 × inf, and a user's rule may have taken the weights out of the graph.
        error = abs(weights._value @ matrix - result._value)
        faithful = (error <= 1e3 * np.finfo(dtype).eps * (weights._value @ abs(matrix))).all()
        return matrix if faithful and not any_nan([matrix]) else None


def _on_stacks(node: Node, stacks: dict[Tensor, Array]) -> Array:
    f, options, shape = node.op.function, node.options, node.value.shape
    name = node.op.name if (f.__module__ or "").startswith("tinygrad_nn.engine") else None
    stacked = [i for i in node.tracked if node.inputs[i] in stacks]
    xs = [stacks[node.inputs[i]] if i in stacked else x for i, x in enumerate(node.input_values)]
    first, rows = xs[0], len(xs[stacked[0]])
    if name in ("identity", "astype"):
        return f(first, **options)
    if name in _BROADCASTING or name == "broadcast_to":
        for i in stacked:
            xs[i] = xs[i].reshape((rows,) + (1,) * (len(shape) + 1 - xs[i].ndim) + xs[i].shape[1:])
        return np.broadcast_to(xs[0], (rows, *shape)) if name == "broadcast_to" else f(*xs)
    if name == "matvec":
        return xs[1] @ first.T if stacked == [1] else (first @ xs[1][..., None])[..., 0]
    if name == "vecmat":
        return first @ xs[1] if stacked == [0] else (first[..., None, :] @ xs[1])[..., 0, :]
    if name == "reshape":
        return first.reshape(rows, *shape)
    if name == "transpose":
        return first.transpose(0, *(axis + 1 for axis in options["axes"]))
    if name == "sum":
        axes = np.arange(1, first.ndim)
        axes = axes if options["axis"] is None else axes[np.array(options["axis"], int, ndmin=1)]
        return first.sum(axis=tuple(axes)).reshape(rows, *shape)
    if name == "concatenate":
        shapes = ((rows, *x.shape) for x in node.input_values)
        return np.concatenate(list(map(np.broadcast_to, xs, shapes)), options["axis"] + 1)
    if name in ("index", "scatter") and (len(xs) == 1 or options["key"] == (ARRAY,)):
        extra = {"shape": (rows, *shape)} if name == "scatter" else {}
        return f(*xs, key=(slice(None), *options["key"]), **extra)
    each = ([x[row] if i in stacked else x for i, x in enumerate(xs)] for row in range(rows))
    return np.stack([f(*inputs, **options) for inputs in each])
