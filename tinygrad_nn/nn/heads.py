"""Heads: each turns the trunk's features into one task's scores, loss and predictions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .. import losses
from ..engine import Array, Tensor, as_tensor, random
from ..engine.ops.activations import sigmoid
from ..engine.ops.shapes import as_floats
from ..engine.tensor import plain
from .labels import Labels, Loss
from .layers import MLP, positive_size
from .module import Buffer, Module, dtype_of
from .sample import Sample, Unprepared
from .tables import as_targets, column_names, first_names, refuse


class Head(Module):
    """What all heads share. Each takes these arguments:

    - `hidden`: the widths of ReLU layers of its own, between the trunk and its scores.
    - `loss`: a function of `(scores, targets)` in place of the usual one.
    - `extra`: if True the task only helps the others, and is left out of predictions and of the
      validation loss.
    """

    metric = "accuracy"  # what `score` measures
    usual_loss: ClassVar[Any]
    learned: ClassVar = {"columns": np.array}
    columns: np.ndarray | None = None  # their names, where the targets of several outputs had any

    def __init__(
        self,
        outputs: int,
        hidden: Sequence[int] = (),
        loss: Loss | None = None,
        extra: bool = False,
    ) -> None:
        if loss is not None and not callable(loss):
            raise TypeError(f"loss is a function, such as losses.huber, but got {loss!r}.")
        self.outputs = positive_size("The number of outputs", outputs)
        self.hidden, self.extra = tuple(hidden), extra
        self.loss: Loss = loss or type(self).usual_loss
        self.name = ""
        self.network: Any = None

    def attach(self, name: str, width: int, dtype: Any) -> None:
        """Make the head's layers, now that the width of the trunk is known."""
        self.name = name
        if self.network is None:
            self.network = MLP([width, *self.hidden, self.outputs], dtype=dtype)

    def forward(self, features: Array) -> Tensor:
        if self.network is None:
            raise RuntimeError("A head gets its layers from the MultiTaskNet that it is put in.")
        return self.network(features)

    def learn_targets(self, targets: Any, sample: Sample) -> None:
        """Fix whatever depends on the whole training set."""
        if self.outputs > 1:
            self.columns = first_names(sample.gather(column_names(targets, self.columns)))

    def encode(self, targets: Any) -> Labels:
        """The user's targets as the loss takes them."""
        raise NotImplementedError

    def decode(self, scores: np.ndarray) -> np.ndarray:
        """Scores as predictions, in the user's own labels and units."""
        raise NotImplementedError

    def probabilities(self, scores: np.ndarray) -> np.ndarray | None:
        return None

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        """How good the scores are, over the labels present: 1 is perfect."""
        raise NotImplementedError

    @property
    def what(self) -> str:
        return f"target {self.name!r}"

    def _numbers(self, targets: Any, advice: str) -> Array:
        """The targets as floats of shape `(rows, outputs)`."""
        if not isinstance(targets, Tensor):
            targets = as_targets(targets, self.columns, self.what, advice)
        values = targets.reshape(-1, 1) if targets.ndim == 1 else targets
        if values.shape[1:] != (self.outputs,):
            raise ValueError(
                f"The head {self.name!r} has {self.outputs} outputs, but its targets have shape "
                f"{targets.shape}. Give one column for each output."
            )
        refuse(np.isinf(targets), targets, self.what, "Mark a missing label with NaN.")
        return values.astype(np.float64)


class Regression(Head):
    """Predict `n` numbers. The loss is the squared error, in standard deviations of the target."""

    metric, usual_loss = "R²", losses.mse
    learned: ClassVar = Head.learned | {"mean": Buffer, "scale": Buffer}
    mean: Any = None
    scale: Any = None
    _advice = "A Regression head takes numbers. For classes, use Binary or Multiclass."

    def __init__(self, n: int = 1, **options: Any) -> None:
        super().__init__(n, **options)

    def attach(self, name: str, width: int, dtype: Any) -> None:
        new = self.network is None
        super().attach(name, width, dtype)
        if new:  # Begin near the mean: a few labels cannot undo a large random function.
            last = self.network.layers[-1]
            last.gain = 0.1
            last.reset()

    def learn_targets(self, targets: Any, sample: Sample) -> None:
        super().learn_targets(targets, sample)
        if self.mean is None:
            values = np.asarray(self._numbers(targets, self._advice))
            self.mean, self.scale = map(Buffer, sample.scales([(values, slice(None))], self.what))

    def _scales(self) -> tuple[Array, Array]:
        if self.mean is None or self.scale is None:
            raise Unprepared(f"The scale of {self.what}")
        return plain(self.mean), plain(self.scale)

    def encode(self, targets: Any) -> Labels:
        mean, scale = self._scales()
        return Labels(
            ((self._numbers(targets, self._advice) - mean) / scale).astype(dtype_of(self))
        )

    def decode(self, scores: np.ndarray) -> np.ndarray:
        mean, scale = self._scales()
        values = scores * scale + mean
        return values[..., 0] if self.outputs == 1 else values

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        truth = np.asarray(self._numbers(targets, self._advice))
        predicted, each = self.decode(scores).reshape(truth.shape), []
        for true, guess in zip(truth.T, predicted.T, strict=True):
            if not np.isnan(middle := known_mean(true, true, weight)):
                error, variance = (
                    known_mean((true - x) ** 2, true, weight) for x in (guess, middle)
                )
                varies = variance > (1e-12 * middle) ** 2
                each.append(1 - error / variance if varies else float(error == 0))
        return float(np.mean(each)) if each else np.nan


class MaskedFeature(Regression):
    """An extra task that needs no labels: hide one input feature, and predict it from the rest.

    In training only, a random `share` of the rows has the feature replaced by its mean, which is 0
    once standardised. `column` is its name or its number.
    """

    def __init__(self, column: str | int, share: float = 0.3, **options: Any) -> None:
        if not 0 < share < 1:
            raise ValueError(f"share is the part of the rows to hide, above 0 and below 1: {share}")
        super().__init__(1, **options, extra=True)
        self.column, self.share = column, share

    def position(self, names: np.ndarray | None, shape: tuple[int, ...]) -> int:
        columns = [] if names is None else names.tolist()
        if self.column in columns:
            return columns.index(self.column)
        if isinstance(self.column, str) or len(shape) != 2 or not 0 <= self.column < shape[1]:
            raise ValueError(
                f"MaskedFeature found no column {self.column!r} in X of shape {shape}. "
                f"Give a column's number{f', or one of {columns}' if columns else ''}."
            )
        return self.column

    def hide(self, x: Tensor, labels: Labels, names: np.ndarray | None) -> tuple[Any, Labels]:
        """`x` with the feature hidden in some rows, and the labels of those rows alone."""
        x, values = as_floats(x), as_tensor(labels.values)
        hidden = as_tensor(random.uniform(values) < self.share)
        here = np.arange(x.shape[1]) == self.position(names, x.shape)
        shown = np.where(hidden & here, self._scales()[0].astype(x.dtype), x)
        return shown, Labels(np.where(hidden, values, np.nan), labels.weight)


class MultiLabel(Head):
    """Answer `k` questions with yes or no. Targets have shape `(rows, k)`: 0, 1 or a gap."""

    usual_loss = losses.binary_cross_entropy

    def __init__(self, k: int, **options: Any) -> None:
        super().__init__(k, **options)

    def encode(self, targets: Any) -> Labels:
        advice = "A MultiLabel head takes 0, 1 or a gap in each column."
        values = self._numbers(targets, advice)
        refuse((values != 0) & (values != 1) & ~np.isnan(values), values, self.what, advice)
        return Labels(values.astype(dtype_of(self)))

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0).astype(np.int64)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return sigmoid(scores)

    def score(self, scores: np.ndarray, targets: Any, weight: Array) -> float:
        truth = np.asarray(self.encode(targets).values)
        return known_mean(self.decode(scores) == truth, truth, weight)


def known_mean(values: np.ndarray, truth: np.ndarray, weight: np.ndarray) -> float:
    """The weighted mean of `values`, where the truth is known. NaN if it is nowhere."""
    weight = (~np.isnan(truth).T * weight).T
    total = weight.sum()
    return float((np.where(weight > 0, values, 0) * weight).sum() / total) if total else np.nan
