"""Passes that make a program plainer. Each takes a program and returns an equal one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .kernels.arithmetic import COMPARISONS, REDUCTIONS, supports
from .program import Program, Value, constant, evaluate, forbid, identity_of, in_order
from .trace import traced


def simplify(program: Program) -> Program:
    for step in PASSES:
        program = step(program)
    return program


def kind_of(value: Value) -> str:
    """How a value is made: "given", "view", "loop", "matmul", "assemble", or by "numpy"."""
    value.kind = value.kind or _kind(value)
    return value.kind


def _kind(value: Value) -> str:
    op, inputs = value.op, value.inputs
    if op in ("input", "constant"):
        return "given"
    if any(x.size == 0 or not _has_registers(x.dtype) for x in (value, *inputs)):
        return "numpy"
    if op in ("reshape", "transpose", "broadcast_to"):
        return "view"
    if op in ("index", "scatter"):
        sliced = len(inputs) == 1 and not any(isinstance(i, bool) for i in value.options["key"])
        return "numpy" if not sliced else "view" if op == "index" else "assemble"
    if op == "concatenate":
        return "assemble"
    if op == "matmul":
        plain = len(value.shape) == 2 and value.dtype.kind == "f"
        return "matmul" if plain else "numpy"
    if op in ("astype", "identity", "forbid"):
        return "loop"
    if op in REDUCTIONS and set(value.options) != {"axis", "keepdims"}:
        return "numpy"
    dtypes = operand_dtypes(value)
    return "loop" if dtypes and supports(op, dtypes[-1]) else "numpy"


def _has_registers(dtype: np.dtype) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def operand_dtypes(value: Value) -> list[np.dtype] | None:
    """The dtypes that NumPy converts the inputs to before it computes, where we can follow it."""
    op, count = value.op, len(value.inputs)
    if op.startswith("logical_") or op == "forbid":
        return [np.dtype(bool)] * count
    if op == "where":
        return [np.dtype(bool), value.dtype, value.dtype]
    if op not in COMPARISONS:
        return [value.dtype] * count
    dtype = np.result_type(*(x.data if x.op == "constant" else x.dtype for x in value.inputs))
    whole = [x.data for x in value.inputs if type(x.data) is int and dtype.kind in "iu"]
    if any(not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max for number in whole):
        return None
    return [dtype] * count


def reduced_axes(value: Value) -> tuple[int, ...]:
    ndim, axis = len(value.inputs[0].shape), value.options["axis"]
    if axis is None or ndim == 0:
        return tuple(range(ndim))
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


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
            return _without_no_op(value)
        if result is None or result.shape != value.shape:
            return value
        new = {x: x for x in value.inputs}
        for part in in_order([result], known=new):
            new[part] = opened(part.on(tuple(new[x] for x in part.inputs)), inside)
            if kind_of(new[part]) == "numpy" and not better:
                return value  # one call to NumPy is better than several
        return _cast(new[result], value.dtype)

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


def _without_no_op(value: Value) -> Value:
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


def fold_constants(program: Program) -> Program:
    """Compute now what does not depend on the inputs."""

    def folded(value: Value) -> Value:
        inputs = value.inputs
        if value.op == "opaque" or not inputs or any(x.op != "constant" for x in inputs):
            return value
        with np.errstate(all="ignore"):
            return constant(evaluate(value, [x.data for x in inputs]))

    return program.rewritten(folded)


def shrink_constants(program: Program) -> Program:
    """An array of equal constants, such as the gradient of a mean, need not be read as an array."""

    def shrunk(value: Value) -> Value:
        if kind_of(value) != "loop" or len(value.inputs) < 2:
            return value
        if not any(x.op != "constant" and x.shape == value.shape for x in value.inputs):
            return value
        return value.on(tuple(map(_one_number, value.inputs)))

    return program.rewritten(shrunk)


def _one_number(value: Value) -> Value:
    if value.op != "constant" or not value.shape:
        return value
    first = value.data[(0,) * len(value.shape)]
    return constant(first) if value.data.tobytes() == first.tobytes() * value.size else value


def share_repeats(program: Program) -> Program:
    """Compute only once what is written twice, such as the softmax of both passes."""
    first: dict[Any, Value] = {}

    def shared(value: Value) -> Value:
        if value.op in ("input", "opaque"):
            return value
        return first.setdefault((identity_of(value), value.inputs), value)

    return program.rewritten(shared)


def cast_explicitly(program: Program) -> Program:
    """Write out NumPy's conversions, so that each kernel meets operands of one dtype."""

    def with_casts(value: Value) -> Value:
        if value.op == "astype" or kind_of(value) not in ("loop", "matmul", "assemble"):
            return value
        return value.on(tuple(map(_cast, value.inputs, operand_dtypes(value) or ())))

    return program.rewritten(with_casts)


def _cast(value: Value, dtype: np.dtype) -> Value:
    if value.op == "constant":
        with np.errstate(all="ignore"):
            return constant(np.asarray(value.data).astype(dtype, copy=False))
    if value.dtype == dtype:
        return value
    return Value("astype", value.shape, dtype, (value,), {"dtype": dtype}, _astype)


def _astype(x: Any, dtype: np.dtype) -> Any:
    return x.astype(dtype)


PASSES = (inline, fold_constants, shrink_constants, cast_explicitly, share_repeats)
