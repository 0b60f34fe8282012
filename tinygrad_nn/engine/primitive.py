"""A primitive is a NumPy function plus one derivative rule for each input."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .mode import mode
from .tensor import Array, Tensor, wrap

Rule = Callable[..., Array]
# "variadic": one rule returns a list, with a contribution for each of any number of inputs.
# "bilinear", "matrix": products, and functions of the last two axes (see zeros.py).
# "opaque": the function does more than compute, so only ever call it on real arrays.
Kind = Literal["plain", "variadic", "bilinear", "matrix", "opaque"]

PRIMITIVES: list[Primitive] = []  # the library's own, for tests and docs to walk


@dataclass(slots=True, weakref_slot=True, eq=False)
class Node:
    """One step of a computation. It points only at its inputs, so a graph has no cycles."""

    op: Primitive
    inputs: Sequence[Any]  # Tensors and Python numbers
    input_values: Sequence[Array]  # what the inputs held at the time
    options: dict[str, Any]  # keyword arguments, such as `axis`
    value: Array
    call: Any  # the call of a layer that made it, or None


class Primitive:
    """An operation that records itself on Tensors. On arrays it is the plain function."""

    def __init__(self, function: Callable[..., Array], rules: Sequence[Rule | None], kind: Kind):
        functools.update_wrapper(self, function, updated=())
        self.name: str = function.__name__.strip("_")
        self.function, self.rules, self.kind = function, rules, kind
        if (self.__module__ or "").startswith("tinygrad_nn."):
            PRIMITIVES.append(self)

    def __call__(self, *operands: Any, **options: Any) -> Any:
        if options and any(isinstance(option, Tensor) for option in options.values()):
            return self._call_by_position(operands, options)
        for operand in operands:
            if isinstance(operand, Tensor):
                break
        else:
            if not any(isinstance(operand, list | tuple) for operand in operands):
                return self.function(*operands, **options)
            arrays = (as_array(x) if isinstance(x, list | tuple) else x for x in operands)
            return self(*arrays, **options)

        inputs: list[Any] = []
        values: list[Array] = []
        tracked = recorded = False
        for operand in operands:
            if not isinstance(operand, Tensor) and type(operand) not in (float, int):
                operand = _as_operand(operand)
            if isinstance(operand, Tensor):
                if operand.requires_grad and self.has_rule(len(inputs)):
                    tracked = True
                # Masks and named data get no gradient, but formulas need to know their origin.
                elif operand.requires_grad or operand.node or operand.name:
                    recorded = True
                values.append(operand._read())
            else:
                values.append(operand)
            inputs.append(operand)

        value = self.function(*values, **options)
        if not hasattr(value, "dtype") or isinstance(value, Tensor):
            value = Tensor(value)._read()
        node = Node(self, inputs, values, options, value, mode.call)
        for observer in mode.observers:
            observer.applied(node)
        result = wrap(node.value)
        if (tracked or recorded) and mode.recording:
            result.node = node
            result.requires_grad = tracked and value.dtype.kind == "f"
        return result

    def _call_by_position(self, operands: Sequence[Any], options: dict[str, Any]) -> Any:
        """Rules go by position, so `f(x=tensor)` has to become `f(tensor)`."""
        names = list(inspect.signature(self.function).parameters)[len(operands) :]
        if not names or names[0] not in options or len(operands) >= len(self.rules):
            raise TypeError(f"{self.name} takes Tensors as inputs only. Pass them by position.")
        return self(*operands, options.pop(names[0]), **options)

    def has_rule(self, position: int) -> bool:
        if position < len(self.rules):
            return self.rules[position] is not None
        return self.kind == "variadic"

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"

    def __reduce__(self) -> str:
        return self.function.__name__  # pickled by name, as functions are


def primitive(*rules: Rule | None, kind: Kind = "plain") -> Callable[[Rule], Primitive]:
    """Turn a NumPy function into an operation that can be differentiated, drawn and compiled.

    Give one rule for each input, or None where no gradient flows. A rule takes the upstream
    gradient `g`, the result `y`, the inputs and the keyword arguments, and returns that input's
    share of the gradient. The engine undoes broadcasting.

    >>> @primitive(lambda g, y, x: g * 3 * x**2)
    ... def cube(x):
    ...     return x**3
    """
    return lambda function: Primitive(function, rules, kind)


def as_array(data: Any) -> Array:
    """`data` as one array, or as one Tensor if it is one or holds any."""
    if hasattr(data, "__array_function__") or isinstance(data, np.generic):
        return data
    if _holds_tensor(data):
        items = [item if type(item) in (int, float) else as_tensor(item) for item in data]
        dtype = np.result_type(*(getattr(item, "dtype", item) for item in items))
        return np.stack([as_tensor(item, dtype) for item in items])
    return Tensor(data)._read()


def as_tensor(data: Any, dtype: Any = None) -> Tensor:
    """`data` as a Tensor of `dtype`, keeping any gradient."""
    if not isinstance(data, Tensor):
        if not _holds_tensor(data):
            return Tensor(data, dtype=dtype)
        data = as_array(data)
    return data if dtype is None or data.dtype == dtype else data.astype(dtype)


def _holds_tensor(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_tensor, data))
    return isinstance(data, Tensor)


def _as_operand(operand: Any) -> Any:
    if isinstance(operand, np.floating | np.integer | np.bool_):
        return operand.item()  # a Python number never widens float32
    if operand is None or isinstance(operand, bool | str):
        return operand
    return as_tensor(operand)  # a copy, so that later changes cannot reach the graph
