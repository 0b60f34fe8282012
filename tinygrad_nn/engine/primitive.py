"""A primitive is a NumPy function plus one derivative rule for each input."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .mode import mode
from .operators import FUNCTIONS
from .tensor import Array, Tensor, wrap

Rule = Callable[..., Array]
# "variadic": one rule returns a list, with a contribution for each of any number of inputs.
# "bilinear", "matrix": products, and functions of the last two axes (see zeros.py).
# "opaque": the function does more than compute, so only ever call it on real arrays.
Kind = Literal["plain", "variadic", "bilinear", "matrix", "opaque"]

_TENSOR_OR_LIST = (Tensor, list, tuple)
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
        if not callable(function):
            raise TypeError("primitive takes the rules first: @tn.primitive(lambda g, y, x: ...).")
        functools.update_wrapper(self, function, updated=())
        self.name: str = getattr(function, "__name__", "primitive").strip("_")
        self.function, self.rules, self.kind = function, rules, kind
        if getattr(function, "__defaults__", None) or getattr(function, "__kwdefaults__", None):
            self.rules = [rule and _with_defaults(rule, function) for rule in rules]
        # The positions of the inputs that no gradient flows to. With no rules, that is all.
        self.ruleless: Container[int] = {i for i, rule in enumerate(rules) if rule is None}
        if not rules:
            self.ruleless = range(sys.maxsize)
        if (self.__module__ or "").startswith("tinygrad_nn."):
            PRIMITIVES.append(self)

    def __call__(self, *operands: Any, **options: Any) -> Any:
        for name, option in options.items() if options else ():
            if isinstance(option, Tensor):
                return self._call_by_position(operands, options)
            if isinstance(option, np.ndarray | list):
                options[name] = option.copy()  # so that later changes cannot reach the graph
        for operand in operands:
            if isinstance(operand, _TENSOR_OR_LIST):
                break
        else:
            return self.function(*operands, **options)
        if not isinstance(operand, Tensor) and not _holds_tensor(operands):
            arrays = (as_array(x) if isinstance(x, list | tuple) else x for x in operands)
            return self.function(*arrays, **options)

        observers = mode.observers
        inputs, values = list(operands), list(operands)
        tracked = recorded = False
        for position, x in enumerate(operands):
            if type(x) is not float and not isinstance(x, Tensor):
                x = inputs[position] = values[position] = _as_operand(x)
            if isinstance(x, Tensor):
                values[position] = x._read() if observers or x._lent else x._value
                if x.requires_grad and position not in self.ruleless:
                    tracked = True
                # Masks and named data get no gradient, but formulas need to know their origin.
                elif x.requires_grad or x.node or x.name:
                    recorded = True

        value = self.function(*values, **options)
        if isinstance(value, Tensor) or not hasattr(value, "dtype") or value.dtype.kind == "c":
            value = Tensor(value)._read()
        node = Node(self, inputs, values, options, value, mode.call)
        for observer in observers:
            observer.applied(node)
        if (tracked or recorded) and mode.recording:
            return wrap(node.value, node, tracked and value.dtype.kind == "f")
        return wrap(node.value)

    def _call_by_position(self, operands: Sequence[Any], options: dict[str, Any]) -> Any:
        """Rules go by position, so `f(x=tensor)` has to become `f(tensor)`."""
        names = list(inspect.signature(self.function).parameters)[len(operands) :]
        if not names or names[0] not in options or len(operands) >= len(self.rules):
            raise TypeError(f"{self.name} takes Tensors as inputs only. Pass them by position.")
        return self(*operands, options.pop(names[0]), **options)

    def has_rule(self, position: int) -> bool:
        return position not in self.ruleless and (
            position < len(self.rules) or self.kind == "variadic"
        )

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


def _with_defaults(rule: Rule, function: Callable[..., Array]) -> Rule:
    """`rule`, given the function's defaults for those of its arguments that a call left out."""
    wanted, signature = inspect.signature(rule).parameters, inspect.signature(function)

    def completed(g: Array, y: Array, *inputs: Array, **options: Any) -> Array:
        given = signature.bind(*inputs, **options).arguments
        left_out = [p for name, p in signature.parameters.items() if name not in given]
        defaults = {p.name: p.default for p in left_out if p.name in wanted}
        return rule(g, y, *inputs, **defaults, **options)

    return completed


def as_array(data: Any) -> Array:
    """`data` as one array, or as one Tensor if it is one or holds any."""
    if hasattr(data, "__array_function__") or isinstance(data, np.generic):
        return data
    if _holds_tensor(data):
        return FUNCTIONS[np.stack](data)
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
    if operand is None or isinstance(operand, int | str | slice) or callable(operand):
        return operand
    return as_tensor(operand)  # a copy, so that later changes cannot reach the graph
