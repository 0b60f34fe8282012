"""Passes that make a program plainer. Each takes a program and returns an equal one."""

from __future__ import annotations

from typing import Any

import numpy as np

from .inline import inline, without_no_op
from .kernels.arithmetic import REDUCTIONS
from .kinds import kind_of, operand_dtypes, reduced_axes
from .program import Program, Value, cast, constant, evaluate, identity_of


def simplify(program: Program) -> Program:
    for step in PASSES:
        program = step(program)
    return program


def keep_layout(program: Program) -> Program:
    """Turn f(x.transpose(axes)) into f(x).transpose(axes), so that loops run along memory.

    Images pass from layer to layer as transposed views, which then cancel.
    """

    def moved(value: Value) -> Value:
        if kind_of(value) != "loop" or value.op == "forbid":
            return without_no_op(value)
        shape = value.inputs[0].shape if value.op in REDUCTIONS else value.shape
        view = next((x for x in value.inputs if x.op == "transpose" and x.shape == shape), None)
        if view is None or len(shape) < 3 or len(value.shape) < len(shape):
            return value
        axes, options = view.options["axes"], value.options
        back = tuple(np.argsort(axes).tolist())
        if value.op in REDUCTIONS:
            options = {**options, "axis": tuple(sorted(axes[i] for i in reduced_axes(value)))}
        inputs = tuple(_transposed(x, back) for x in value.inputs)
        inner = tuple(value.shape[i] for i in back)
        return _transposed(
            Value(value.op, inner, value.dtype, inputs, options, value.function), axes
        )

    return program.rewritten(moved)


def _transposed(x: Value, axes: tuple[int, ...]) -> Value:
    if not x.shape:
        return x
    full = (1,) * (len(axes) - len(x.shape)) + x.shape  # as broadcasting sees it
    x = without_no_op(Value("reshape", full, x.dtype, (x,), {"shape": full}, np.reshape))
    shape = tuple(full[axis] for axis in axes)
    return without_no_op(Value("transpose", shape, x.dtype, (x,), {"axes": axes}, np.transpose))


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
        return value.on(tuple(map(cast, value.inputs, operand_dtypes(value) or ())))

    return program.rewritten(with_casts)


PASSES = (inline, keep_layout, fold_constants, shrink_constants, cast_explicitly, share_repeats)
