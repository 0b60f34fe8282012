"""A module is a function with weights, which it finds among its own attributes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..engine import Tensor
from ..engine.mode import mode


class Parameter(Tensor):
    """A tensor that training changes."""

    __slots__ = ()

    def __init__(self, data: Any, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(data, requires_grad=True, name=name, dtype=dtype)


class Buffer(Tensor):
    """A tensor that is saved with a module but has no gradient, such as a running mean."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Call:
    """One call of a module. Each node remembers its own, so that pictures can fold by module."""

    module: Module
    parent: Call | None


class Module:
    """The base of all layers and networks: set attributes in `__init__` and write `forward`."""

    training = True

    def forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **options: Any) -> Any:
        outer = mode.call
        mode.call = Call(self, outer)
        try:
            return self.forward(*args, **options)
        finally:
            mode.call = outer

    def members(self) -> Iterator[tuple[str, Any]]:
        """Each module and tensor inside, once, with its dotted path. The first is `("", self)`."""
        seen: set[int] = set()

        def visit(path: str, item: Any) -> Iterator[tuple[str, Any]]:
            if id(item) in seen or not isinstance(item, Module | Tensor | Mapping | list | tuple):
                return
            seen.add(id(item))
            if isinstance(item, Module | Tensor):
                yield path, item
            if not isinstance(item, Tensor):
                inside = vars(item) if isinstance(item, Module) else item
                for key, part in (
                    inside.items() if isinstance(inside, Mapping) else enumerate(inside)
                ):
                    yield from visit(f"{path}.{key}" if path else str(key), part)

        return visit("", self)

    def named_modules(self) -> list[tuple[str, Module]]:
        return [(path, item) for path, item in self.members() if isinstance(item, Module)]

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        return [(path, item) for path, item in self.members() if isinstance(item, Parameter)]

    def parameters(self) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters()]

    def state_dict(self) -> dict[str, np.ndarray]:
        """A snapshot of all parameters and buffers, by path."""
        return {k: t.numpy() for k, t in self.members() if isinstance(t, Parameter | Buffer)}

    def train(self, training: bool = True) -> Self:
        for _, module in self.named_modules():
            module.training = training
        return self

    def eval(self) -> Self:
        return self.train(False)

    def freeze(self, frozen: bool = True) -> Self:
        """Stop training this module's parameters, or with `False` start again."""
        for parameter in self.parameters():
            parameter.requires_grad, parameter.grad = not frozen, None
        return self
