"""Backpropagation: the chain rule, applied from the output back to the leaves."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .mode import mode, switched
from .ops.indexing import index, scatter_all
from .ops.shapes import identity
from .primitive import Node, as_tensor
from .tensor import Array, Tensor, plain, wrap
from .zeros import has_nan, without_false_nans


def backward(output: Tensor, grad: Any = None) -> None:
    """The work of `Tensor.backward`."""
    check_tracked(output)
    with switched(recording=False):
        gradients = backpropagate(output, seed_for(output, grad), on_tensors=mode.tracing)
        for tensor, gradient in gradients.items():
            gradient = gradient.detach() if mode.tracing else wrap(gradient)
            if tensor.node is not None:
                tensor._grad = gradient
            else:
                tensor.grad = gradient if tensor.grad is None else tensor.grad + gradient


def check_tracked(output: Tensor) -> None:
    if not getattr(output, "requires_grad", False):
        raise RuntimeError(
            "This tensor depends on nothing that needs a gradient. Create its inputs with "
            "requires_grad=True, and compute it outside `no_grad`."
        )


def seed_for(output: Tensor, grad: Any = None) -> Tensor:
    """The gradient that the backward pass starts from: 1, unless `grad` is given."""
    if grad is None and output.size != 1:
        raise ValueError(
            f"A gradient is that of one number, but this tensor has shape {output.shape}. "
            "Take its .sum() or .mean() first, or pass a weight for each entry."
        )
    seed = as_tensor(np.ones(output.shape) if grad is None else grad, output.dtype)
    if seed.shape != output.shape:
        raise ValueError(f"The starting gradient needs shape {output.shape}, not {seed.shape}.")
    return seed


def backpropagate(
    output: Tensor,
    seed: Tensor,
    wanted: Collection[Tensor] | None = None,
    on_tensors: bool = False,
) -> dict[Tensor, Array]:
    """The gradient of `output` at each tensor behind it, or only on the way to `wanted`.

    The rules run on arrays, or `on_tensors`, which records the gradient's own graph.
    """
    order = topological_order(output, wanted)
    if not order:
        return {}
    start = seed if on_tensors else plain(seed)
    with np.errstate(all="ignore"):
        if mode.tracing or not mode.observers:
            # 0 × inf is rare, so look for it only once a NaN has turned up.
            gradients = _sweep(order, output, start, on_tensors, careful=False)
            ends = [t for t in order if not mode.tracing or t.node is None or t in (wanted or ())]
            if not any(has_nan(gradients[tensor]) for tensor in ends):
                return gradients
        return _sweep(order, output, start, on_tensors, careful=True)


def topological_order(output: Tensor, wanted: Collection[Tensor] | None = None) -> list[Tensor]:
    """The tracked tensors behind `output`, inputs first: simply the order of their creation."""
    oldest = min((tensor.serial for tensor in wanted or ()), default=0)
    found, stack = {output}, [output]
    while stack:
        for _, operand in differentiable_inputs(stack.pop().node):
            if operand not in found and operand.serial >= oldest:
                found.add(operand)
                stack.append(operand)
    order = sorted(found, key=attrgetter("serial"))
    if wanted is None:
        return order
    needed = set(wanted)
    for tensor in order:
        if any(operand in needed for _, operand in differentiable_inputs(tensor.node)):
            needed.add(tensor)
    return [tensor for tensor in order if tensor in needed]


def differentiable_inputs(node: Node | None) -> Iterator[tuple[int, Tensor]]:
    if node is not None:
        for position, operand in enumerate(node.inputs):
            if isinstance(operand, Tensor) and operand.requires_grad and node.op.has_rule(position):
                yield position, operand


def _sweep(
    order: list[Tensor], output: Tensor, seed: Array, on_tensors: bool, careful: bool
) -> dict[Tensor, Array]:
    gradients: dict[Tensor, Array] = dict.fromkeys(order)
    gradients[output] = seed
    # Reading one row costs one row, and so should its gradient: such reads are added in one go.
    reads: dict[Tensor, list[tuple[Array, Node, Sequence[Array]]]] = {}
    for tensor in reversed(order):
        if tensor in reads:
            gradients[tensor] = _add(gradients[tensor], scatter_all(reads.pop(tensor)))
        if (node := tensor.node) is None:
            continue
        upstream = gradients[tensor]
        y, inputs = seen_by(tensor) if on_tensors else (node.value, node.input_values)
        operands = {i: x for i, x in differentiable_inputs(node) if x in gradients}
        if node.op is index and operands:
            reads.setdefault(operands[0], []).append((upstream, node, inputs))
            continue
        for position, part in contributions(node, operands, upstream, y, inputs, careful):
            gradients[operands[position]] = _add(gradients[operands[position]], part)
    return gradients


def _add(total: Array, contribution: Array) -> Array:
    return contribution if total is None else total + contribution


def contributions(
    node: Node, positions: Collection[int], g: Array, y: Array, inputs: Any, careful: bool = True
) -> Iterator[tuple[int, Array]]:
    """Run the node's rules: what the upstream gradient `g` sends to the inputs at `positions`."""
    rules: Any = node.op.rules
    parts = rules[0](g, y, *inputs, **node.options) if node.op.kind == "variadic" else None
    for position in positions:
        part = parts[position] if parts else rules[position](g, y, *inputs, **node.options)
        if careful and not parts:
            part = without_false_nans(part, node, position, g, y, inputs)
        if isinstance(g, Tensor):
            part = as_tensor(part)
        elif isinstance(part, Tensor) or not hasattr(part, "dtype"):
            part = as_tensor(part)._read()
        value = node.input_values[position]
        if part.shape != value.shape:
            part = unbroadcast(part, value.shape, node, position)
        if part.dtype != value.dtype:
            part = part.astype(value.dtype)
        for observer in mode.observers:
            observer.contributed(node, position, part)
        yield position, part


def unbroadcast(part: Array, shape: tuple[int, ...], node: Node, position: int) -> Array:
    """An input that was repeated along an axis gets the sum of the gradient along it."""
    extra = part.ndim - len(shape)
    most = max(getattr(value, "ndim", 0) for value in (node.value, *node.input_values))
    pairs = list(zip(shape, part.shape[extra:], strict=False))
    if extra < 0 or part.ndim > most or any(size not in (1, got) for size, got in pairs):
        raise ValueError(
            f"The rule of {node.op.name} for input {position} returned shape {part.shape}, but "
            f"that input has shape {shape}. A rule must return the shape of its input."
        )
    if extra:
        part = part.sum(axis=tuple(range(extra)))
    stretched = tuple(axis for axis, (size, got) in enumerate(pairs) if size != got)
    return part.sum(axis=stretched, keepdims=True) if stretched else part


def seen_by(tensor: Tensor) -> tuple[Tensor, list[Any]]:
    """A node's result and inputs as Tensors, with the values that they had when it ran."""

    def as_it_was(x: Any, value: Array) -> Any:
        if not isinstance(x, Tensor) or x._value is value:
            return x
        return alias(x, value, x.requires_grad)

    node = tensor.node
    assert node is not None
    return as_it_was(tensor, node.value), list(map(as_it_was, node.inputs, node.input_values))


def alias(x: Tensor, value: Array, requires_grad: bool) -> Tensor:
    """A new tensor that holds `value` and hands its gradient on to `x`."""
    tensor = wrap(value)
    tensor.node = Node(identity, [x], [value], {}, value, None)
    tensor.requires_grad = requires_grad
    return tensor
