"""Backpropagation: the chain rule, applied from the output back to the leaves."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .first_order import NEEDS_ARRAYS, run_on_arrays
from .mode import mode
from .ops.indexing import index, scatter_all
from .ops.shapes import identity
from .primitive import Node, as_tensor
from .tensor import Array, Tensor, plain, wrap
from .zeros import any_nan, where_nans_end_up, without_false_nans


def backward(output: Tensor, grad: Any = None) -> None:
    """The work of `Tensor.backward`."""
    check_tracked(output)
    tracing, recording = mode.tracing, mode.recording
    mode.recording = False
    try:
        gradients = backpropagate(output, seed_for(output, grad), on_tensors=tracing)
        for tensor, gradient in gradients.items():
            if tensor.node is not None:
                tensor._grad = gradient.detach() if tracing else gradient
                if tensor.unlabelled is not None:
                    hand_down_note(tensor)
            elif tensor.requires_grad:
                tensor._add_to_grad(gradient.detach() if tracing else wrap(gradient))
    finally:
        mode.recording = recording


def check_tracked(output: Tensor) -> None:
    if not getattr(output, "requires_grad", False):
        raise RuntimeError(
            "This tensor depends on nothing that needs a gradient. Create its inputs with "
            "requires_grad=True, and compute it outside `no_grad`."
        )


def seed_for(output: Tensor, grad: Any = None) -> Tensor:
    """The gradient that the backward pass starts from: 1, unless `grad` is given."""
    if grad is None and not output.ndim:
        return wrap(output.dtype.type(1))
    if grad is None and output.size != 1:
        raise ValueError(
            f"A gradient is that of one number, but this tensor has shape {output.shape}. "
            "Take its .sum() or .mean() first, or pass a weight for each entry."
        )
    seed = as_tensor(np.ones(output.shape) if grad is None else grad, output.dtype)
    if seed.shape != output.shape:
        raise ValueError(f"The starting gradient needs shape {output.shape}, not {seed.shape}.")
    return seed


@np.errstate(all="ignore")
def backpropagate(
    output: Tensor,
    seed: Tensor,
    wanted: Collection[Tensor] | None = None,
    on_tensors: bool = False,
) -> dict[Tensor, Array]:
    """The gradient of `output` at each tensor behind it, or only on the way to `wanted`.

    The rules run on arrays, or `on_tensors`, which records the gradient's own graph. A wanted
    tensor that `output` does not depend on is left out.
    """
    order = topological_order(output, wanted)
    if not order:
        return {}
    start = seed if on_tensors else plain(seed)
    if mode.tracing or not mode.observers:
        # 0 × inf is rare, so look for it only once a NaN has turned up.
        gradients = _sweep(order, start, on_tensors, careful=False)
        if not any_nan(where_nans_end_up(gradients, wanted)):
            return gradients
    return _sweep(order, start, on_tensors, careful=True)


def _sweep(
    order: list[Tensor], seed: Array, on_tensors: bool, careful: bool
) -> dict[Tensor, Array]:
    gradients: dict[Tensor, Array] = dict.fromkeys(order)
    gradients[order[-1]] = seed
    # Reading one row costs one row, and so should its gradient: such reads are added in one go.
    reads: dict[Tensor, list[tuple[Array, Node, Sequence[Array]]]] = {}
    observers = mode.observers
    for tensor in reversed(order):
        upstream = gradients[tensor]
        if reads and tensor in reads:
            part = scatter_all(reads.pop(tensor))
            upstream = gradients[tensor] = part if upstream is None else upstream + part
        if (node := tensor.node) is None:
            continue
        y, inputs = seen_by(tensor) if on_tensors else (node.value, node.input_values)
        if node.op is index:
            reads.setdefault(node.inputs[0], []).append((upstream, node, inputs))
            continue
        parts = _all_parts(node, upstream, y, inputs) if node.op.kind == "variadic" else None
        for position in node.tracked:
            if (operand := node.inputs[position]) in gradients:
                part = _contribution(node, position, upstream, y, inputs, careful, parts)
                for observer in observers:
                    observer.contributed(node, position, part)
                total = gradients[operand]
                gradients[operand] = part if total is None else total + part
    return gradients


def contributions(
    node: Node, positions: Collection[int], g: Array, y: Array, inputs: Any, careful: bool = True
) -> list[tuple[int, Array]]:
    """Run the node's rules: what the upstream gradient `g` sends to the inputs at `positions`."""
    parts = _all_parts(node, g, y, inputs) if node.op.kind == "variadic" else None
    return [(i, _contribution(node, i, g, y, inputs, careful, parts)) for i in positions]


def _all_parts(node: Node, g: Array, y: Array, inputs: Any) -> Sequence[Array]:
    """A variadic rule runs once, and gives the contributions to all inputs."""
    return node.op.rules[0](g, y, *inputs, **node.options)


def _contribution(
    node: Node, position: int, g: Array, y: Array, inputs: Any, careful: bool, parts: Any
) -> Array:
    """One use of the chain rule: the share of `g` that belongs to the input at `position`."""
    try:
        part = parts[position] if parts else node.op.rules[position](g, y, *inputs, **node.options)
    except Exception as error:
        if not node.op.has_rule(position):
            raise TypeError(
                f"{node.op.name} has no rule for input {position}, which needs a gradient. "
                "Give tn.primitive one rule for each input, or None where no gradient flows."
            ) from None
        error.add_note(f"This happened in the rule of {node.op.name} for input {position}.")
        if isinstance(error, NEEDS_ARRAYS) and isinstance(g, Tensor) and mode.recording:
            return _fitted(run_on_arrays(node, position, g, y, careful), True, node, position)
        raise
    if careful and part is not g and part is not None:
        part = without_false_nans(part, node, position, g, y, inputs)
    x = node.input_values[position]
    if type(part) is type(g) is type(x) and (
        type(x) is np.float64 or (part.shape == x.shape and part.dtype is x.dtype)
    ):
        return part  # it fits as it is
    return _fitted(part, isinstance(g, Tensor), node, position)


def _fitted(part: Any, on_tensors: bool, node: Node, position: int) -> Array:
    """A rule's result in the type, shape and dtype of the input that it is for."""
    if part is None:
        raise TypeError(f"The rule of {node.op.name} for input {position} returned None.")
    if on_tensors:
        part = as_tensor(part)
    elif isinstance(part, Tensor) or not hasattr(part, "dtype"):
        part = as_tensor(part)._read()
    value = node.input_values[position]
    if part.shape != value.shape:
        part = unbroadcast(part, value.shape, node, position)
    return part if part.dtype == value.dtype else part.astype(value.dtype)


def unbroadcast(part: Array, shape: tuple[int, ...], node: Node, position: int) -> Array:
    """An input that was repeated along an axis gets the sum of the gradient along it."""
    axes = _repeated_axes(shape, part.shape, node.value.shape)
    if axes is None:
        axes = _repeated_axes(shape, part.shape, *map(np.shape, (node.value, *node.input_values)))
    if axes is None:
        raise ValueError(
            f"The rule of {node.op.name} for input {position} returned shape {part.shape}, but "
            f"that input has shape {shape}. A rule must return the shape of its input."
        )
    added, stretched = axes
    part = part.sum(axis=added) if added else part
    return part.sum(axis=stretched, keepdims=True) if stretched else part


@functools.lru_cache(maxsize=1024)
def _repeated_axes(shape: Any, got: Any, *others: Any) -> Any:
    """The axes added and those stretched, if broadcasting with `others` turns `shape` to `got`."""
    extra = len(got) - len(shape)
    stretched = [i for i in range(-min(len(shape), len(got)), 0) if shape[i] != got[i]]
    if extra < 0 or any(shape[i] != 1 for i in stretched):
        return None
    for i in (*range(-len(got), -len(shape)), *stretched):
        if not any(len(other) >= -i and other[i] == got[i] for other in others):
            return None
    return tuple(range(extra)), tuple(i + len(shape) for i in stretched)


def topological_order(output: Tensor, wanted: Collection[Tensor] | None = None) -> list[Tensor]:
    """The tracked tensors behind `output`, inputs first: simply the order of their creation."""
    oldest = min(tensor.serial for tensor in wanted) if wanted else 0
    found, order = {output}, [output]
    for tensor in order:  # the list grows as the loop runs
        if (node := tensor.node) is not None:
            for position in node.tracked:
                operand = node.inputs[position]
                if operand not in found and operand.serial >= oldest:
                    found.add(operand)
                    order.append(operand)
    order.sort(key=attrgetter("serial"))
    if wanted is None:
        return order
    needed = set(wanted)
    for tensor in order:
        if (node := tensor.node) is not None:
            for position in node.tracked:
                if node.inputs[position] in needed:
                    needed.add(tensor)
    return [tensor for tensor in order if tensor in needed]


def tracked_inputs(node: Node | None) -> dict[int, Tensor]:
    """The inputs of a node that its gradient flows on to, by position."""
    return {} if node is None else {position: node.inputs[position] for position in node.tracked}


def seen_by(tensor: Tensor) -> tuple[Tensor, list[Any]]:
    """A node's result and inputs as Tensors, with the values that they had when it ran."""

    def as_it_was(x: Any, value: Array) -> Any:
        unchanged = not isinstance(x, Tensor) or (x._value is value and not x._lent)
        return x if unchanged else alias(x, value, x.requires_grad)

    node = tensor.node
    assert node is not None
    return as_it_was(tensor, node.value), list(map(as_it_was, node.inputs, node.input_values))


def alias(x: Tensor, value: Array, requires_grad: bool) -> Tensor:
    """A new tensor that holds `value` and hands its gradient on to `x`."""
    node = Node(identity, [x], [value], {}, value, None, [0] if x.requires_grad else [])
    return wrap(value, node, requires_grad)


def hand_down_note(loss: Tensor) -> None:
    """Tell the leaves behind a loss whether it had no label at all. See optim.mark_unlabelled."""
    for tensor in topological_order(loss):
        if tensor.node is None:
            earlier = tensor.unlabelled
            tensor.unlabelled = loss.unlabelled if earlier is None else earlier | loss.unlabelled
