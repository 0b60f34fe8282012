"""What is worth a look in a graph: NaNs, idle units, and gradients that vanish or explode."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ..engine import Array, Tensor
from ..engine.backward import backpropagate
from ..formulas.graph import is_activation, operands
from ..nn import Parameter
from .arrays import by_unit
from .markup import number
from .survey import Survey, norm

FLAT = 0.02  # a slope below this passes on next to nothing
STEEP = 1000  # a gradient that changes by this factor on its way back has vanished or exploded
ENDS = 500  # of a longer run of activations, only so many at each end are searched for idle units

Finding = tuple[Tensor, str]


def findings(survey: Survey) -> list[Finding]:
    """Messages, each with the tensor that it is about, the most urgent first."""
    checks = (_first_nan, _trend, _unreached, _idle_units)
    return [finding for check in checks for finding in check(survey)]


def _fault(value: Array) -> str | None:
    if value.dtype.kind != "f" or math.isfinite(np.vdot(value, value)):  # the quickest test
        return None
    return "NaN" if np.isnan(value).any() else "infinity" if np.isinf(value).any() else None


def _first_nan(survey: Survey) -> Iterator[Finding]:
    faults = {t: fault for t, value in survey.values.items() if (fault := _fault(value))}
    gradients = survey.gradients
    if survey.output in faults:
        # Only what reaches the result counts: a NaN that is masked on the way is no fault.
        reaching = {survey.output}
        for tensor in reversed(faults):
            if tensor in reaching:
                reaching.update(operand for operand in operands(tensor) if operand in faults)
        firsts = {faults[t]: t for t in reversed(faults) if t in reaching}
        for fault, tensor in firsts.items():
            how = (
                f"made by {tensor.node.op.name}"
                if tensor.node
                else f"already in {survey.name(tensor)}"
            )
            yield tensor, f"first {fault}: {how}"
        return
    for tensor in reversed(survey.order):
        if tensor in gradients and (fault := _fault(gradients[tensor])):
            yield tensor, f"first {fault} of the backward pass: in this gradient"
            return
    if nans := [tensor for tensor in faults if faults[tensor] == "NaN" and tensor.node]:
        yield nans[0], "first NaN, but it does not reach the result"


def _trend(survey: Survey) -> Iterator[Finding]:
    """Compare the gradient at the first and the last activation of the longest chain of them."""
    depth: dict[Tensor, tuple[int, Tensor | None]] = {}
    deepest = None
    for tensor in survey.order:
        if tensor in survey.gradients:
            before = [depth[operand] for operand in operands(tensor) if operand in depth]
            count, first = max(before, key=lambda pair: pair[0], default=(0, None))
            if is_activation(tensor) or (tensor.node and tensor.node.op.name == "matmul"):
                count, first = count + 1, tensor if first is None else first
                if (deepest is None or count > depth[deepest][0]) and survey.gradients[
                    tensor
                ].any():
                    deepest = tensor
            depth[tensor] = count, first
    count, first = (0, None) if deepest is None else depth[deepest]
    if count < 4 or first is None or deepest is None:
        return
    early, late = (norm([survey.gradients[tensor]]) for tensor in (first, deepest))
    if early * STEEP < late or early > late * STEEP:
        trend = "vanishing" if early < late else "exploding"
        sizes = f"{number(early, 2)} here, but {number(late, 2)} in the last layer"
        yield first, f"{trend} gradient: its norm is {sizes}"


def _unreached(survey: Survey) -> Iterator[Finding]:
    if not survey.output.requires_grad:
        yield survey.output, "no gradient: nothing behind this result needs one"
        return
    unused = [
        path
        for member, path in survey.paths.items()
        if isinstance(member, Parameter) and member.requires_grad and member not in survey.values
    ]
    if unused:
        listed = ", ".join(unused[:4]) + (f" and {len(unused) - 4} more" if unused[4:] else "")
        yield survey.output, f"no gradient reaches {listed}: not used for this result"
    for tensor in survey.order:
        if tensor.node is None and tensor.requires_grad:
            if tensor not in survey.tracked:
                yield tensor, f"no gradient reaches {survey.name(tensor)}"
            elif tensor.size > 1 and not np.any(survey.gradients.get(tensor, True)):
                yield tensor, f"no gradient reaches {survey.name(tensor)}: it is 0 for this batch"


def _activations(survey: Survey) -> dict[Tensor, Tensor]:
    """Each activation's result, with its input. Some, such as squared_relu, take several steps."""
    inputs: dict[Tensor, Tensor] = {}
    for tensor in survey.order:
        if tensor in survey.activations:
            earlier = [inputs[x] for x in operands(tensor) if x in inputs]
            inputs[tensor] = earlier[0] if earlier else operands(tensor)[0]
    found = {y: x for y, x in inputs.items() if not any(u in inputs for u in survey.users[y])}
    bare = [t for t in survey.order if is_activation(t) and t not in inputs]
    return found | {tensor: operands(tensor)[0] for tensor in bare}


def _idle_units(survey: Survey) -> Iterator[Finding]:
    """What an activation sends back from a gradient of ones is its slope."""
    layers = [
        (y, x)
        for y, x in _activations(survey).items()
        if y.ndim > 1 and y.shape == x.shape and y.size and len(y) > 1 and x in survey.gradients
    ]
    for tensor, x in layers if len(layers) <= 2 * ENDS else layers[:ENDS] + layers[-ENDS:]:
        assert tensor.node is not None
        if "axis" in tensor.node.options:
            continue  # softmax has no slope of one unit's own
        slopes = backpropagate(tensor, Tensor(np.ones(x.shape, tensor.dtype)), [x])
        slope, value = (
            by_unit(np.abs(slopes.get(x, 0 * tensor.node.value))),
            by_unit(tensor.node.value),
        )
        dead = ((slope == 0) & (value == 0)).all(axis=0)
        saturated = (((slope < FLAT) & (abs(value) > 0)).mean(axis=0) >= 0.9) & ~dead
        units = f"of {len(dead)} {'channels' if tensor.ndim == 4 else 'units'}"
        if dead.any():
            yield tensor, f"{dead.sum()} {units} dead for this batch: always 0, with no slope"
        if saturated.any():
            yield tensor, f"{saturated.sum()} {units} saturated for this batch: slope below {FLAT}"
