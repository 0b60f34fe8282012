"""A model as columns of units, found by running a copy of it and reading the graph."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import Tensor, as_tensor
from ..engine.mode import switched
from ..formulas.graph import Graph, calls_of, operands
from ..nn import Linear, Module
from ..nn.sample import Unprepared
from ..nn.tables import as_features


@dataclass(eq=False)
class Column:
    tensor: Tensor  # what its units hold
    sources: list[Column] = field(default_factory=list)
    layer: Linear | None = None  # the weights into it, from its only source
    stages: list[str] = field(default_factory=list)  # what else happens on the way to it
    depth: int = 0
    output: str | None = None  # its name, if the model returns it

    @property
    def width(self) -> int:
        return self.tensor.shape[-1]

    @property
    def values(self) -> np.ndarray:
        return self.tensor.numpy().reshape(-1, self.width)[0]


def branch(column: Column, columns: list[Column]) -> list[Column]:
    """`column` and those that follow from it alone, up to the next fork or join."""
    found = [column]
    while True:
        followers = [other for other in columns if found[-1] in other.sources]
        if len(followers) != 1 or len(followers[0].sources) > 1:
            return found
        found += followers


def columns_of(model: Module, example: Any) -> list[Column]:
    """The columns in order, or none if the model has no dense layers or cannot run on zeros."""
    model = copy.deepcopy(model).eval()
    layers = [module for _, module in model.named_modules() if isinstance(module, Linear)]
    if not layers:
        return []
    with switched(recording=True, call=None):
        if example is not None:
            x = np.atleast_2d(as_features(example, model.feature_names))
            if not x.size:
                raise ValueError("The example is empty. Give one row, or leave example= out.")
            return _read(model(Tensor(x[:1], name="x")))
        try:
            return _read(_on_zeros(model, layers[0].weight.shape[0]))
        except (ValueError, TypeError, IndexError):
            return []  # it takes images, tokens or several inputs


def _on_zeros(model: Module, width: int) -> Any:
    """The model's output. Scales that it has yet to learn make no difference to its units."""
    while True:
        try:
            return model(Tensor(np.zeros((1, width)), name="x"))
        except Unprepared as stop:
            if stop.layer is None:
                raise
            stop.layer.prepare(stop.input.numpy())


def _linear_call(tensor: Tensor) -> Any:
    calls = calls_of(tensor.node.call) if tensor.node else []
    return next((call for call in calls if isinstance(call.module, Linear)), None)


def _stage(tensor: Tensor, containers: set[Any]) -> list[str]:
    """The layer or the operation that made `tensor`, unless it only moves or casts."""
    assert tensor.node is not None
    call, name = tensor.node.call, tensor.node.op.name
    if call not in containers:
        return [type(call.module).__name__]
    return [] if name in ("astype", "reshape", "identity") else [name]


def _read(result: Any) -> list[Column]:
    if not isinstance(result, Mapping):
        several = isinstance(result, list | tuple)
        result = (
            {f"output {i}": y for i, y in enumerate(result, 1)} if several else {"output": result}
        )
    names = {tensor: str(name) for name, tensor in result.items()}
    graph = Graph(as_tensor([tensor.sum() for tensor in names]))
    containers = {outer for call in graph.calls for outer in calls_of(call)[:-1]}
    columns: dict[Tensor, Column] = {}
    origins: dict[Tensor, list[Column]] = {}  # the nearest columns behind each tensor
    stages: dict[Tensor, list[str]] = {}  # what has happened since them

    def column_for(tensor: Tensor) -> Column:
        """The column that holds `tensor`: the layer's before it, if unit follows from unit."""
        if tensor not in columns:
            sources, since = origins.get(tensor, []), stages.get(tensor, [])
            open_ended = len(sources) == 1 and sources[0] not in columns.values()
            if open_ended and sources[0].tensor.shape == tensor.shape:
                columns[tensor] = sources[0]
                sources[0].tensor, sources[0].stages = tensor, since
            else:
                depth = max((source.depth + 1 for source in sources), default=0)
                columns[tensor] = Column(tensor, sources, None, since, depth)
            origins[tensor], stages[tensor] = [columns[tensor]], []
        return columns[tensor]

    entered: dict[Any, Column] = {}
    made: dict[Any, Column] = {}
    for tensor in graph.order:
        if tensor.node is None or tensor.node.call is None:
            continue
        inputs = operands(tensor)
        if call := _linear_call(tensor):
            if call not in entered:
                entered[call] = source = column_for(inputs[0])
                made[call] = Column(tensor, [source], call.module, depth=source.depth + 1)
            made[call].tensor, origins[tensor] = tensor, [made[call]]
        else:
            origins[tensor] = list(dict.fromkeys(c for x in inputs for c in origins.get(x, [])))
            before = [stage for x in inputs for stage in stages.get(x, [])]
            own = (
                [graph.activations[tensor]]
                if tensor in graph.activations
                else _stage(tensor, containers)
            )
            stages[tensor] = list(dict.fromkeys(before + own))
    for tensor, name in names.items():
        column_for(tensor if tensor.ndim else tensor[None]).output = name
    every = {*columns.values(), *made.values()}
    return sorted(every, key=lambda column: (column.depth, column.tensor.serial))
