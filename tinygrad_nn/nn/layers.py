"""The layers of a fully connected network."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from ..engine import Array, Tensor, as_tensor, random
from ..engine.ops.activations import ACTIVATIONS
from ..engine.ops.shapes import as_floats
from .module import Buffer, Module, Parameter, evaluating
from .sample import Sample, Unprepared
from .tables import chunks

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


def positive_size(name: str, size: Any) -> int:
    if not isinstance(size, Integral) or int(size) < 1:
        raise ValueError(f"{name} must be a whole number above 0, but got {size!r}.")
    return int(size)


class Linear(Module):
    """`x @ weight + bias`, with `weight` of shape `(n_in, n_out)`.

    >>> Linear(4, 3)
    Linear(weight (4, 3), bias (3,); 15 parameters)
    """

    gain = 1.0  # a factor on the range from which `reset` draws

    def __init__(self, n_in: int, n_out: int, bias: bool = True, dtype: Any = np.float32) -> None:
        shape = positive_size("A layer's width", n_in), positive_size("A layer's width", n_out)
        self.weight = Parameter(np.zeros(shape), "W", dtype)
        self.bias = Parameter(np.zeros(n_out), "b", dtype) if bias else None
        self.reset()

    def reset(self) -> None:
        """Draw new weights, from the range of Glorot and Bengio (2010)."""
        limit = self.gain * np.sqrt(6 / sum(self.weight.shape))
        for parameter in self.parameters():
            parameter.assign(random.generator().uniform(-limit, limit, parameter.shape))

    def forward(self, x: Array) -> Tensor:
        x, n_in = as_tensor(x, self.weight.dtype), self.weight.shape[0]
        if x.shape[-1:] != (n_in,):
            raise ValueError(
                f"Linear{self.weight.shape} needs {n_in} features in each row, but got shape "
                f"{x.shape}. Give it shape (rows, {n_in}), or change the layer's width."
            )
        product = x @ self.weight
        return product if self.bias is None else product + self.bias

    def output_width(self, n_in: int | None) -> int | None:
        return self.weight.shape[1]


class Dropout(Module):
    """In training, zero each entry with probability `p` and scale the rest to keep the mean."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p < 1:
            raise ValueError(f"Dropout needs a probability from 0 to below 1, but got {p}.")
        self.p = float(p)

    def forward(self, x: Array) -> Tensor:
        x = as_floats(as_tensor(x))
        if not self.training or self.p == 0:
            return x
        return x * ((random.uniform(x) >= self.p).astype(x.dtype) * (1 / (1 - self.p)))

    def output_width(self, n_in: int | None) -> int | None:
        return n_in


class Standardize(Module):
    """`(x - mean) / scale`, with each feature's mean and standard deviation in the training set.

    >>> Standardize().prepare([[10.0], [30.0]])([[20.0], [40.0]]).numpy()
    array([[0.],
           [2.]])
    """

    learned: ClassVar = {"mean": Buffer, "scale": Buffer}
    mean: Any = None
    scale: Any = None

    def forward(self, x: Array) -> Tensor:
        x = as_floats(as_tensor(x))
        if self.mean is None or self.scale is None:
            raise Unprepared("The mean and scale of Standardize", self, x)
        if x.shape[x.ndim - self.mean.ndim :] != self.mean.shape:
            raise ValueError(
                f"Standardize was prepared on rows of shape {self.mean.shape}, but got shape "
                f"{x.shape}. Give it the features that it was trained on."
            )
        return (x - self.mean.astype(x.dtype)) / self.scale.astype(x.dtype)

    def learn_from(self, sample: Sample) -> None:
        def first_stop(rows: slice) -> Any:
            """The first layer that these rows find unprepared, and its input."""
            try:
                with evaluating():
                    sample.model(sample.x[rows])
            except Unprepared as stop:
                return stop.layer, stop.input.numpy()

        # A layer may stand anywhere, so run the model to see what reaches it, earliest first.
        while self.mean is None and (stop := first_stop(slice(2))):
            inputs = ((first_stop(rows)[1], rows) for rows in chunks(sample.x))
            stop[0].mean, stop[0].scale = map(Buffer, sample.scales(inputs, "a feature"))

    def output_width(self, n_in: int | None) -> int | None:
        return n_in


class Sequential(Module):
    """Modules, functions or names of activations, applied one after another."""

    def __init__(self, *layers: Activation) -> None:
        if any(isinstance(layer, list | tuple | type) for layer in layers):
            raise TypeError("Give Sequential its layers one by one: Sequential(Linear(2, 3), ...).")
        self.layers = [activation_function(layer) for layer in layers]

    def forward(self, x: Array) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def __getitem__(self, index: int) -> Any:
        return self.layers[index]

    def output_width(self, n_in: int | None) -> int | None:
        for layer in self.layers:
            if isinstance(layer, Module):
                n_in = layer.output_width(n_in)
            elif layer not in ACTIVATIONS.values():
                n_in = None
        return n_in


class MLP(Module):
    """`output(g(XW + W0)V + V0)` at any depth, where `sizes` are the widths, input first.

    >>> MLP([4, 16, 3], activation="sigmoid")(np.ones((10, 4))).shape
    (10, 3)
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation = "relu",
        output: Activation | None = None,
        dropout: float = 0.0,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"MLP needs a list of widths, from input to output, but got {sizes}.")
        self.layers = [Linear(n_in, n_out, bias, dtype) for n_in, n_out in pairwise(sizes)]
        self.activation = activation_function(activation)
        self.output = None if output is None else activation_function(output)
        self.dropout = Dropout(dropout) if dropout else None

    def features(self, x: Array) -> Tensor:
        """The last hidden layer."""
        x = as_tensor(self.in_order(x), self.layers[0].weight.dtype)
        for layer in self.layers[:-1]:
            x = self.activation(layer(x))
            if self.dropout is not None:
                x = self.dropout(x)
        return x

    def forward(self, x: Array) -> Tensor:
        scores = self.layers[-1](self.features(x))
        return scores if self.output is None else self.output(scores)

    def output_width(self, n_in: int | None) -> int | None:
        return self.layers[-1].output_width(None)
