"""Tracing: run a function for real, and write down all that it does to Tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine import Array, Node, Primitive, Tensor
from ..engine.anomaly import users_line
from ..engine.mode import Event, Observer, switched
from ..engine.tensor import wrap
from .program import Program, Value, constant, forbid

LEAVES = (
    "needs a tensor's numbers in Python at {}:{}, as .item(), .numpy(), .data, float(), print "
    "and predict do. Return tensors and look at them outside, and update weights with an "
    "optimiser or with `w -= ...` under tn.no_grad()"
)


class Tracer(Observer):
    """Builds a Program. Arrays never change, so each is known by its identity."""

    def __init__(self) -> None:
        self.start = wrap(None).serial  # tensors older than this outlive the step
        self.known: dict[int, tuple[Array, Value]] = {}
        self.inputs: dict[Tensor, Value] = {}  # older tensors, in the order of first use
        self.lent: dict[Tensor, tuple[Array, Array]] = {}
        self.effects: list[Value] = []
        self.grads_read: dict[Tensor, Tensor | None] = {}  # what .grad held before the step
        self.grads_written: dict[Tensor, None] = {}
        self.wrote = False
        self.obstacle: str | None = None  # why the program cannot stand in for the function

    @contextmanager
    def active(self) -> Iterator[None]:
        try:
            with switched(tracing=True, observers=(self,)):
                yield
        finally:
            self._return_lent_arrays()

    def value_of(self, array: Array) -> Value:
        if id(array) not in self.known:
            self.known[id(array)] = array, constant(array)
        return self.known[id(array)][1]

    def _stand_in(self, array: Array, value: Value) -> Array:
        """An object that means `value` and nothing else. (np.True_, for one, is shared.)"""
        array = np.asarray(array) if isinstance(array, np.generic) else array.view()
        self.known[id(array)] = array, value
        return array

    def take(self, tensor: Tensor) -> None:
        """Make `tensor` an input of the program."""
        if tensor in self.inputs:
            return
        if tensor.unlabelled is not None:
            self.obstacle = "starts between a loss without labels and its optimiser's step"
        array = tensor._value
        value = self.inputs[tensor] = Value("input", array.shape, array.dtype)
        tensor._value = self._stand_in(array.copy(order="K") if tensor._lent else array, value)
        if tensor._lent:
            self.lent[tensor], tensor._lent = (array, tensor._value), False

    def _return_lent_arrays(self) -> None:
        for tensor, (array, stand_in) in self.lent.items():
            if tensor._value is not stand_in:
                array[...] = tensor._value
            self.known[id(array)] = array, self.value_of(tensor._value)
            tensor._value, tensor._lent = array, True
        self.lent.clear()

    def applied(self, node: Node) -> None:
        if self.obstacle:
            return
        op, result = node.op, node.value
        ours = isinstance(op.function, np.ufunc) or op.__module__.startswith(
            ("tinygrad_nn.", "numpy")
        )
        name = "opaque" if op.kind == "opaque" else op.name if ours else f"user {op.name}"
        inputs = tuple(map(self.value_of, node.input_values))
        value = Value(name, result.shape, result.dtype, inputs, node.options, op.function)
        node.value = self._stand_in(result, value)
        if name == "opaque" or (name == "index" and len(inputs) > 1):
            self.effects.append(value)  # a bad index raises, and a mask decides a shape

    def failed(self, op: Primitive) -> None:
        """If the function goes on after this, no check could tell that it would fail again."""
        self.obstacle = self.obstacle or f"catches an error from {op.name}. Test with `if` instead"

    def noticed(self, event: Event, tensor: Tensor) -> None:
        if event == "leave":
            self.obstacle = self.obstacle or LEAVES.format(*users_line())
            self._return_lent_arrays()
        if self.obstacle or event == "create":
            return
        self.wrote |= event == "write"
        if tensor.serial < self.start:
            self.take(tensor)
            if event == "write grad":
                self.grads_written[tensor] = None
            elif event == "read grad" and tensor not in self.grads_written:
                self.grads_read.setdefault(tensor, tensor._grad)
                if tensor._grad is not None:
                    self.take(tensor._grad)
        if event == "branch" and tensor.size == 1:
            # The program holds for as long as each `if` comes out the way that it did.
            condition = self.value_of(tensor._value)
            if tensor._value:
                condition = Value(
                    "logical_not", tensor.shape, np.dtype(bool), (condition,), {}, np.logical_not
                )
            self.effects.append(forbid(condition))

    def changed(self, tensor: Any) -> bool:
        return tensor in self.inputs and self.value_of(tensor._value) is not self.inputs[tensor]

    def program(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Program:
        return Program(
            [self.inputs[tensor] for tensor in inputs],
            self.effects,
            [self.value_of(tensor._value) for tensor in outputs],
            {self.inputs[t]: self.value_of(t._value) for t in inputs if self.changed(t)},
        )


def traced(function: Callable[..., Any], inputs: Sequence[Value], **options: Any) -> Value | None:
    """`function(*inputs)` as more values, or None if it is more than arithmetic on Tensors."""
    tracer = Tracer()
    operands = [
        x.data
        if x.op == "constant" and not hasattr(x.data, "dtype")
        else wrap(tracer._stand_in(np.ones(x.shape, x.dtype), x))
        for x in inputs
    ]
    try:
        with tracer.active(), np.errstate(all="ignore"), switched(recording=False):
            result = function(*operands, **options)
    except Exception:  # it was written for arrays, and is free to need them
        return None
    # Changes in place mean more on arrays than on Tensors, which have no views to write through.
    pure = not (tracer.obstacle or tracer.effects or tracer.inputs or tracer.wrote)
    if not pure or not isinstance(result, Tensor):
        return None
    return tracer.value_of(result._value)
