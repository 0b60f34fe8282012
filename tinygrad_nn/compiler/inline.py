"""The first pass: spell each operation out in those that the kernels run well."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .kinds import kind_of, reduced_axes
from .program import Program, Value, cast, forbid, in_order
from .trace import traced


def inline(program: Program) -> Program:
    """Spell each operation out in those that have kernels, where that is possible.

    A primitive with no kernel, a user's own included, is opened by tracing its forward function.
    """

    def opened(value: Value, inside: tuple[Any, ...] = ()) -> Value:
        if value.op == "opaque" or value.function in inside:
            return value
        if better := _respelling(value):
            result = traced(better, value.inputs)
        elif kind_of(value) == "numpy" and value.op not in ("index", "scatter"):
            inside = (*inside, value.function)
            result = traced(value.function, value.inputs, **value.options)
        else:
            return without_no_op(value)
        if result is None or result.shape != value.shape:
            return value
        new = {x: x for x in value.inputs}
        for part in in_order([result], known=new):
            new[part] = opened(part.on(tuple(new[x] for x in part.inputs)), inside)
            if kind_of(new[part]) == "numpy" and not better:
                return value  # one call to NumPy is better than several
        return cast(new[result], value.dtype)

    return program.rewritten(opened)


def _respelling(value: Value) -> Callable[..., Any] | None:
    """An equal expression that the kernels run faster, if there is one."""
    op, shape = value.op, value.shape
    if value.dtype.kind != "f" or not all(x.size for x in value.inputs):
        return None
    if op in ("matvec", "vecdot"):
        return lambda a, v: (a * v).sum(axis=-1)
    if op == "vecmat":
        return lambda v, b: (v[None] @ b)[0]
    if op == "matmul":
        a, b = value.inputs
        if len(shape) > 2:
            stacked = len(b.shape) == 2
            return (lambda a, b: (a.reshape(-1, len(b)) @ b).reshape(shape)) if stacked else None
        if a.shape[1] == 1:
            return np.multiply
        if shape[1] == 1 and a.op == "transpose" and shape[0] > 1:
            return lambda a, b: (b.T @ a.T).reshape(shape)
        if shape[1] == 1:
            return lambda a, b: (a * b.T).sum(axis=1, keepdims=True)
    if op == "sum" and kind_of(value) == "loop" and value.size > 1:
        axes, rows = reduced_axes(value), value.inputs[0].size // value.size
        if rows > 1 and axes == tuple(range(len(axes))):  # column sums are a product with ones
            ones = np.ones((1, rows), value.dtype)
            return lambda x: (ones @ x.reshape(rows, -1)).reshape(shape)
    if op == "power":
        base, exponent = (
            x.data if x.op == "constant" and not x.shape else None for x in value.inputs
        )
        if exponent is not None and float(exponent) in _POWERS:
            return lambda x, _: _POWERS[float(exponent)](x.astype(value.dtype))
        if base is not None and 0 < base < math.inf and base != 1:
            return lambda _, x: np.exp(x.astype(np.float64) * math.log(base))
    return None


_POWERS: dict[float, Callable[[Any], Any]] = {
    -2: lambda x: 1 / (x * x),
    -1: lambda x: 1 / x,
    -0.5: lambda x: np.where(x == -math.inf, 0, 1 / np.sqrt(x + 0.0)),  # −0 gives +inf
    0: lambda x: np.broadcast_to(np.where(False, x, 1), x.shape),
    0.5: np.sqrt,
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}


def without_no_op(value: Value) -> Value:
    """`value`, less a last operation that changes nothing."""
    if not value.inputs:
        return value
    x = value.inputs[0]
    if value.op in ("identity", "astype", "reshape", "broadcast_to"):
        return x if (x.shape, x.dtype) == (value.shape, value.dtype) else value
    if value.op == "transpose" and x.op == "transpose":
        axes = [x.options["axes"][axis] for axis in value.options["axes"]]
        return x.inputs[0] if axes == sorted(axes) else value
    if value.op == "forbid":  # check the entries where they are made, with no reduction between
        if x.op == "any" and kind_of(x) == "loop":
            return forbid(x.inputs[0])
        if x.op == "logical_not" and x.inputs[0].op == "all" and kind_of(x.inputs[0]) == "loop":
            entries = x.inputs[0].inputs[0]
            return forbid(Value(x.op, entries.shape, x.dtype, (entries,), {}, x.function))
    return value
