"""Backpropagation: the chain rule, applied from the output back to the leaves."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from .mode import mode, switched
from .ops.indexing import index, scatter_all
from .ops.shapes import identity
from .primitive import Node, as_tensor
from .tensor import Array, Tensor, plain, wrap
from .zeros import has_nan, without_false_nans

# Each tensor behind an output, inputs first, with the tracked inputs of its node by position.
Graph = dict[Tensor, dict[int, Tensor]]


def backward(output: Tensor, grad: Any = None) -> None:
    """The work of `Tensor.backward`."""
    check_tracked(output)
    tracing = mode.tracing
    with switched(recording=False):
        gradients = backpropagate(output, seed_for(output, grad), on_tensors=tracing)
        for tensor, gradient in gradients.items():
            gradient = gradient.detach() if tracing else wrap(gradient)
            if tensor.node is None:
                tensor.grad = gradient if tensor.grad is None else tensor.grad + gradient
            else:
                tensor._grad = gradient
                if tensor.unlabelled is not None:
                    hand_down_note(tensor)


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

    The rules run on arrays, or `on_tensors`, which records the gradient's own graph. A wanted
    tensor that `output` does not depend on is left out.
    """
    graph = _graph(output, wanted)
    start = seed if on_tensors else plain(seed)
    with np.errstate(all="ignore"):
        if mode.tracing or not mode.observers:
            # 0 × inf is rare, so look for it only once a NaN has turned up.
            gradients = _sweep(graph, start, on_tensors, careful=False)
            ends: Iterable[Array] = gradients.values()
            if mode.tracing:  # a compiled step keeps no other gradients
                kept = set(wanted or ())
                ends = (g for t, g in gradients.items() if t.node is None or t in kept)
            if not any(map(has_nan, ends)):
                return gradients
        return _sweep(graph, start, on_tensors, careful=True)


def _sweep(graph: Graph, seed: Array, on_tensors: bool, careful: bool) -> dict[Tensor, Array]:
    gradients: dict[Tensor, Array] = dict.fromkeys(graph)
    if graph:
        gradients[next(reversed(graph))] = seed
    # Reading one row costs one row, and so should its gradient: such reads are added in one go.
    reads: dict[Tensor, list[tuple[Array, Node, Sequence[Array]]]] = {}
    for tensor, operands in reversed(graph.items()):
        upstream = gradients[tensor]
        if reads and tensor in reads:
            part = scatter_all(reads.pop(tensor))
            upstream = gradients[tensor] = part if upstream is None else upstream + part
        if not operands or (node := tensor.node) is None:
            continue
        y, inputs = seen_by(tensor) if on_tensors else (node.value, node.input_values)
        if node.op is index:
            reads.setdefault(operands[0], []).append((upstream, node, inputs))
            continue
        for position, part in contributions(node, operands, upstream, y, inputs, careful):
            total = gradients[operand := operands[position]]
            gradients[operand] = part if total is None else total + part
    return gradients


def contributions(
    node: Node, positions: Collection[int], g: Array, y: Array, inputs: Any, careful: bool = True
) -> list[tuple[int, Array]]:
    """Run the node's rules: what the upstream gradient `g` sends to the inputs at `positions`."""
    rules: Any = node.op.rules
    parts = rules[0](g, y, *inputs, **node.options) if node.op.kind == "variadic" else None
    found = []
    for position in positions:
        try:
            part = parts[position] if parts else rules[position](g, y, *inputs, **node.options)
        except Exception as error:
            if not node.op.has_rule(position):
                raise TypeError(
                    f"{node.op.name} has no rule for input {position}, which needs a gradient. "
                    "Give tn.primitive one rule for each input, or None where no gradient flows."
                ) from None
            error.add_note(f"This happened in the rule of {node.op.name} for input {position}.")
            raise
        if careful and part is not g and part is not None:
            part = without_false_nans(part, node, position, g, y, inputs)
        value = node.input_values[position]
        if type(part) is not type(g) or part.shape != value.shape or part.dtype != value.dtype:
            part = _fitted(part, isinstance(g, Tensor), node, position)
        for observer in mode.observers:
            observer.contributed(node, position, part)
        found.append((position, part))
    return found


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
    return list(_graph(output, wanted))


def _graph(output: Tensor, wanted: Collection[Tensor] | None) -> Graph:
    oldest = min(tensor.serial for tensor in wanted) if wanted else 0
    found: Graph = {}
    waiting = [output]
    while waiting:
        if (tensor := waiting.pop()) not in found and tensor.serial >= oldest:
            found[tensor] = operands = tracked_inputs(tensor.node)
            waiting += operands.values()
    order = sorted(found, key=attrgetter("serial"))
    if wanted is None:
        return {tensor: found[tensor] for tensor in order}
    graph: Graph = {}
    wanted = set(wanted)
    for tensor in order:
        operands = {position: x for position, x in found[tensor].items() if x in graph}
        if operands or tensor in wanted:
            graph[tensor] = operands
    return graph


def tracked_inputs(node: Node | None) -> dict[int, Tensor]:
    """The inputs of a node that its gradient flows on to, by position."""
    tracked = {}
    if node is not None:
        for position, x in enumerate(node.inputs):
            if isinstance(x, Tensor) and x.requires_grad and position not in node.op.ruleless:
                tracked[position] = x
    return tracked


def differentiable_inputs(node: Node | None) -> Iterable[tuple[int, Tensor]]:
    return tracked_inputs(node).items()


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
    return wrap(value, Node(identity, [x], [value], {}, value, None), requires_grad)


def hand_down_note(loss: Tensor) -> None:
    """Tell the leaves behind a loss whether it had no label at all. See optim.mark_unlabelled."""
    for tensor in topological_order(loss):
        if tensor.node is None:
            earlier = tensor.unlabelled
            tensor.unlabelled = loss.unlabelled if earlier is None else earlier | loss.unlabelled
