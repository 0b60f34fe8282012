"""The layers of a fully connected network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor, random
from ..engine.ops.activations import ACTIVATIONS
from .module import Module, Parameter

Activation = str | Callable[[Tensor], Tensor]


def activation_function(activation: Activation) -> Callable[[Tensor], Tensor]:
    if callable(activation):
        return activation
    if activation not in ACTIVATIONS:
        raise ValueError(
            f"Unknown activation {activation!r}. Pass a function, or one of: "
            f"{', '.join(sorted(ACTIVATIONS))}."
        )
    return ACTIVATIONS[activation]


class Linear(Module):
    """`x @ weight + bias`, with `weight` of shape `(n_in, n_out)`."""

    def __init__(self, n_in: int, n_out: int, bias: bool = True, dtype: Any = np.float32) -> None:
        draw, limit = random.generator().uniform, np.sqrt(6 / (n_in + n_out))  # Glorot's range
        self.weight = Parameter(draw(-limit, limit, (n_in, n_out)), "W", dtype)
        self.bias = Parameter(draw(-limit, limit, n_out), "b", dtype) if bias else None

    def forward(self, x: Array) -> Tensor:
        product = as_tensor(x, self.weight.dtype) @ self.weight
        return product if self.bias is None else product + self.bias


class Dropout(Module):
    """In training, zero each entry with probability `p` and scale the rest to keep the mean."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: Array) -> Tensor:
        x = as_tensor(x)
        if not self.training or self.p == 0:
            return x
        return x * ((random.uniform(x) >= self.p).astype(x.dtype) * (1 / (1 - self.p)))


class Sequential(Module):
    """Modules or functions, applied one after another."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        self.layers = list(layers)

    def forward(self, x: Array) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x


class MLP(Module):
    """`output(g(XW + W0)V + V0)` at any depth, where `sizes` are the widths, input first."""

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation = "relu",
        output: Activation | None = None,
        dropout: float = 0.0,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        self.layers = [Linear(n_in, n_out, bias, dtype) for n_in, n_out in pairwise(sizes)]
        self.activation = activation_function(activation)
        self.output = None if output is None else activation_function(output)
        self.dropout = Dropout(dropout) if dropout else None

    def features(self, x: Array) -> Tensor:
        """The last hidden layer."""
        for layer in self.layers[:-1]:
            x = self.activation(layer(x))
            if self.dropout is not None:
                x = self.dropout(x)
        return x

    def forward(self, x: Array) -> Tensor:
        scores = self.layers[-1](self.features(x))
        return scores if self.output is None else self.output(scores)
