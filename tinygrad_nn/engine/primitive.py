"""A primitive is a NumPy function plus one derivative rule for each input."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Container, Sequence
from typing import Any, Literal

import numpy as np

from .arrays import not_real
from .keywords import call_by_position, with_defaults
from .mode import mode
from .operators import FUNCTIONS
from .tensor import Array, Tensor, wrap

Rule = Callable[..., Array]
# "variadic": one rule returns a list, with a contribution for each of any number of inputs.
# "bilinear", "matrix": products, and functions of the last two axes (see zeros.py).
# "opaque": the function does more than compute, so only ever call it on real arrays.
Kind = Literal["plain", "variadic", "bilinear", "matrix", "opaque"]

_UNCHANGING = {float, int, bool, str, slice, type(None)}  # these need no Tensor around them
_DATA = (Tensor, np.ndarray, list)
_NO_OPTIONS: dict[str, Any] = {}  # most nodes have none, and share this
PRIMITIVES: list[Primitive] = []  # the library's own, for tests and docs to walk


class Node:
    """One step of a computation. It points only at its inputs, so a graph has no cycles."""

    __slots__ = (
        "__weakref__",
        "call",
        "input_values",
        "inputs",
        "op",
        "options",
        "tracked",
        "value",
    )

    def __init__(
        self,
        op: Primitive,
        inputs: Sequence[Any],
        input_values: Sequence[Array],
        options: dict[str, Any],
        value: Array,
        call: Any,
        tracked: list[int] | None = None,
    ) -> None:
        self.op = op
        self.inputs = inputs  # Tensors and Python numbers
        self.input_values = input_values  # what the inputs held at the time
        self.options = options or _NO_OPTIONS  # keyword arguments, such as `axis`
        self.value = value
        self.call = call  # the call of a layer that made it, or None
        # The positions of the inputs that the gradient flows on to: unless told, all of them.
        self.tracked = range(len(inputs)) if tracked is None else tuple(tracked)


class Primitive:
    """An operation that records itself on Tensors. On arrays it is the plain function."""

    def __init__(self, function: Callable[..., Array], rules: Sequence[Rule | None], kind: Kind):
        if not callable(function):
            raise TypeError("primitive takes the rules first: @tn.primitive(lambda g, y, x: ...).")
        functools.update_wrapper(self, function, updated=())
        self.name: str = getattr(function, "__name__", "primitive").strip("_")
        self.function, self.kind = function, kind
        self.rules = [with_defaults(rule, function) for rule in rules]
        # The positions of the inputs that no gradient flows to. With no rules, that is all.
        self.ruleless: Container[int] = {i for i, rule in enumerate(rules) if rule is None}
        if not rules:
            self.ruleless = range(sys.maxsize)
        if (self.__module__ or "").startswith("tinygrad_nn."):
            PRIMITIVES.append(self)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Compute the result from the inputs' values, and give it a node that remembers them."""
        for name in options:
            if isinstance(options[name], _DATA):
                if isinstance(options[name], Tensor):
                    return call_by_position(self, inputs, options)
                options[name] = options[name].copy()  # later changes must not reach the graph
        observers = mode.observers
        values: list[Array] = []
        on_tensors = recorded = False
        tracked: list[int] = []
        for x in inputs:
            if isinstance(x, Tensor):
                on_tensors = True
                if x.requires_grad and len(values) not in self.ruleless:
                    tracked.append(len(values))
                # Masks and named data get no gradient, but formulas need to know their origin.
                elif x.requires_grad or x.node or x.name:
                    recorded = True
                values.append(x._read() if observers or x._lent else x._value)
            elif type(x) in _UNCHANGING or callable(x):
                values.append(x)
            elif len(inputs) == 1 and type(x) is np.ndarray:
                return self.function(x, **options)
            else:
                return self._call_on_data(inputs, options)

        try:
            value = self.function(*values, **options) if options else self.function(*values)
        except Exception:
            for observer in observers if on_tensors else ():
                observer.failed(self)
            raise
        if not on_tensors:
            return value
        if type(value) is not np.float64:  # scalar graphs are quicker without these checks
            if isinstance(value, Tensor) or not hasattr(value, "dtype"):
                value = Tensor(value)._read()
            if value.dtype.kind != "f":
                recorded, tracked = recorded or bool(tracked), []
                if value.dtype.kind not in "iub":
                    raise not_real(f"{value.dtype} from {self.name}")
        node = Node(self, inputs, tuple(values), options, value, mode.call, tracked)
        for observer in observers:
            observer.applied(node)
        if (tracked or recorded) and mode.recording:
            return wrap(node.value, node, bool(tracked))
        return wrap(node.value)

    def _call_on_data(self, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
        """Beside a Tensor, arrays and lists become Tensors too. With none, NumPy is on its own."""
        if _holds_tensor(inputs):
            return self(*map(_as_operand, inputs), **options)
        arrays = [as_array(x) if type(x) in (list, tuple) else x for x in inputs]
        return self.function(*arrays, **options)

    def has_rule(self, position: int) -> bool:
        covered = position < len(self.rules) or self.kind == "variadic"
        return covered and position not in self.ruleless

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
    if isinstance(data, (Tensor, np.generic)) or hasattr(data, "__array_function__"):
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
    if isinstance(data, (list, tuple)):
        return any(map(_holds_tensor, data))
    return isinstance(data, Tensor)


def _as_operand(x: Any) -> Any:
    if isinstance(x, np.generic) and x.dtype.kind in "fiub":
        return float(x) if x.dtype.kind == "f" else x.item()  # a Python number never widens float32
    if type(x) in _UNCHANGING or callable(x):
        return x
    return as_tensor(x)  # a copy, so that later changes cannot reach the graph
