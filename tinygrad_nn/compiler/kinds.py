"""Which kind of kernel can compute a value, and on which dtypes."""

from __future__ import annotations

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .kernels.arithmetic import COMPARISONS, REDUCTIONS, supports
from .program import Value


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
