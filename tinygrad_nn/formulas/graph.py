"""The tensors behind a result, in order, and readable names for them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from ..engine import Array, Tensor
from ..engine.ops.activations import ACTIVATIONS
from ..nn import MLP


def operands(tensor: Tensor) -> list[Tensor]:
    return [x for x in tensor.node.inputs if isinstance(x, Tensor)] if tensor.node else []


def calls_of(call: Any) -> list[Any]:
    """A module call and those around it, outermost first."""
    calls = []
    while call is not None:
        calls.append(call)
        call = call.parent
    return calls[::-1]


def is_activation(tensor: Tensor) -> bool:
    name = tensor.node.op.name if tensor.node else None
    return name in ACTIVATIONS and name != "identity"


class Graph:
    """Everything that `output` was computed from, data and masks included.

    `order` has results in the order of their making, and each leaf just before its first use.
    `values` are those that the graph saw, whatever has happened to the tensors since.
    """

    def __init__(self, output: Tensor) -> None:
        self.output = output
        self.users: dict[Tensor, list[Tensor]] = {output: []}
        stack = [output]
        while stack:
            for operand in operands(stack.pop()):
                if operand not in self.users:
                    self.users[operand] = []
                    stack.append(operand)
        self.values: dict[Tensor, Array] = {} if output.node else {output: output._read()}
        for tensor in sorted(self.users, key=lambda tensor: tensor.serial):
            if node := tensor.node:
                for operand, value in zip(node.inputs, node.input_values, strict=True):
                    if isinstance(operand, Tensor):
                        self.values.setdefault(operand, value)
                        if not (users := self.users[operand]) or users[-1] is not tensor:
                            users.append(tensor)
                self.values[tensor] = node.value
        self.order = list(self.values)
        self.calls = list(dict.fromkeys(t.node.call for t in self.order if t.node and t.node.call))
        self.paths = self._paths()
        self.names = self._names()

    @cached_property
    def activations(self) -> dict[Tensor, str]:
        """The steps between an MLP's layers, each with the name of the function it is part of."""
        found: dict[Tensor, str] = {}
        layers: dict[Any, list[int]] = {}  # when the layers inside each call ran
        made = [(t, t.node.call) for t in self.order if t.node and t.node.call]
        for tensor, call in made:
            layers.setdefault(call.parent, []).append(tensor.serial)
        for tensor, call in made:
            if type(mlp := call.module) is MLP and layers.get(call, [inf])[0] < tensor.serial:
                function = mlp.activation if tensor.serial < layers[call][-1] else mlp.output
                found[tensor] = getattr(function, "__name__", "activation").strip("_")
        return found

    def _paths(self) -> dict[Any, str]:
        """The dotted path of each module and parameter of the models that took part."""
        paths: dict[Any, str] = {}
        for model in dict.fromkeys(calls_of(call)[0].module for call in self.calls):
            for path, member in model.members():
                paths[member] = paths.get(member) or path
        return paths

    def _names(self) -> dict[Tensor, str]:
        """Users' names where they are unique, and the textbook's letters for the rest."""
        wishes = {t: wish for t in self.order if (wish := t.name or self._letter(t))}
        wanted = Counter(map(str, wishes.values()))
        given = Counter(str(t.name) for t in wishes if t.name)
        names = {
            tensor: str(wish)
            for tensor, wish in wishes.items()
            if (given if tensor.name else wanted)[str(wish)] == 1
        }
        self.namer = Namer(names.values())
        layers = {call.module: None for call in self.calls if self._has_weights(call.module)}
        numbers = {module: number for number, module in enumerate(layers, 1)}
        for tensor, wish in wishes.items():
            if tensor not in names:
                maker = tensor.node or self.users[tensor][0].node
                layer = numbers.get(maker.call.module) if maker and maker.call else None
                of_layer = wish == "A" or tensor in self.paths
                names[tensor] = self.namer.numbered(str(wish), layer if of_layer else None)
        return names

    @staticmethod
    def _has_weights(module: Any) -> bool:
        return any(getattr(part, "requires_grad", False) for part in vars(module).values())

    def _letter(self, tensor: Tensor) -> str | None:
        node, users = tensor.node, self.users[tensor]
        if tensor is self.output:
            usual = "Y" if tensor.ndim else "loss" if any(t.ndim > 1 for t in self.order) else "y"
            return "f" if any(t.name == usual for t in self.order) else usual
        if node is None:
            return self._leaf_letter(tensor, users[0])
        if tensor.ndim and is_activation(tensor):
            return "Y" if node.op.name == "softmax" else "Z"
        used_in = (calls_of(user.node.call) for user in users if user.node)
        if node.call and tensor.ndim and any(node.call not in calls for calls in used_in):
            return "A" if self._has_weights(node.call.module) else "H"
        return None

    def _leaf_letter(self, tensor: Tensor, user: Tensor) -> str:
        assert user.node is not None
        operation, first = user.node.op.name, user.node.inputs[0] is tensor
        if tensor in self.paths:
            return self.paths[tensor].rpartition(".")[2]
        if tensor.requires_grad:
            return "p"
        if tensor.dtype.kind != "f":
            return "mask" if tensor.dtype.kind == "b" else "i"
        like_first = tensor.ndim and tensor.shape == np.shape(user.node.input_values[0])
        if like_first and not first and operation.endswith(("cross_entropy", "subtract")):
            return "T"
        return "X" if tensor.ndim > 1 and first else "c"


class Namer:
    """Hands out names that nothing else has."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = set(taken)
        self.counters: dict[str, Iterator[int]] = {}

    def numbered(self, stem: str, number: int | None = None) -> str:
        """`stem` and a number: the one wished for, or else the next that is free."""
        counter = self.counters.setdefault(stem, itertools.count(1))
        stem += "_" if stem[-1].isdigit() else ""
        name = f"{stem}{number or next(counter)}"
        while name in self.taken:
            name = f"{stem}{next(counter)}"
        self.taken.add(name)
        return name

    def unique(self, name: str) -> str:
        if name in self.taken:
            return self.numbered(name)
        self.taken.add(name)
        return name
