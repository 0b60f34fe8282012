"""A task's labels as numbers, and their loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, Tensor, as_tensor, no_grad
from ..engine.backward import topological_order
from ..optim import mark_unlabelled

Loss = Callable[..., Tensor]


class Labels(NamedTuple):
    """Targets as a loss takes them, with NaN for a missing one, and perhaps a weight a row."""

    values: Array
    weight: Array = None

    def rows(self, chosen: np.ndarray) -> Labels:
        return Labels(self.values[chosen], None if self.weight is None else self.weight[chosen])

    def counts(self, dtype: Any) -> Array:
        """How much each row counts in the mean loss. None where all count 1."""
        if self.values.dtype.kind != "f":
            return self.weight
        present = (~np.isnan(self.values)).astype(dtype)
        if present.ndim > 1:
            present = present.mean(axis=tuple(range(1, present.ndim)))
        return present if self.weight is None else present * self.weight

    def loss(self, function: Loss, scores: Tensor) -> Tensor:
        """`function(scores, targets)`, on the labelled rows alone if gaps turn it into NaN."""
        loss = self._apply(function, scores)
        if self.values.dtype.kind != "f" or not np.isnan(loss):
            return loss
        return self._without_gaps(function, scores)

    def labelled_loss(self, function: Loss, scores: Tensor) -> Tensor:
        """The same, but no gap may count at all, as in `np.where(targets == 1, ...)` it would."""
        built_in = getattr(function, "__module__", None) == "tinygrad_nn.losses"
        if self.values.dtype.kind != "f" or built_in:
            return self._apply(function, scores)
        loss, gaps = self._apply(function, scores), np.isnan(self.values)
        with no_grad():  # a loss that skips the gaps stays the same when their scores change
            gaps = gaps[:, None] if gaps.ndim == 1 else gaps
            change = self._apply(function, np.where(gaps, 1 - scores, scores)) - loss
            counted = gaps.any() & ~(abs(change) <= 1e-6 * abs(loss))
        return self._without_gaps(function, scores) if counted else loss

    def _apply(self, function: Loss, scores: Any) -> Tensor:
        options = {} if self.weight is None else {"weight": self.weight}
        loss = function(scores, self.values, **options)
        if not isinstance(loss, Tensor) or loss.size != 1:
            raise TypeError(
                f"A loss is a Tensor of one number, but got {type(loss).__name__} of shape "
                f"{np.shape(loss)}. Compute it from the scores, and take its .mean()."
            )
        if isinstance(scores, Tensor) and scores.shape != self.values.shape:
            _refuse_every_pair(loss, scores, self.values)
        return loss.reshape(()) if loss.ndim else loss

    def _without_gaps(self, function: Loss, scores: Tensor) -> Tensor:
        whole = ~np.isnan(as_tensor(self.values).numpy()).reshape(len(scores), -1).any(axis=1)
        if not whole.any():
            loss = np.where(False, scores, 0).sum()
            mark_unlabelled(loss, np.True_)
            return loss
        return self.rows(whole)._apply(function, scores[whole])


def _refuse_every_pair(loss: Tensor, scores: Tensor, targets: Array) -> None:
    """A column minus a row broadcasts to a square, and the model would learn only the mean."""
    rows = len(targets)
    column_and_row = {(rows, 1), (rows,)}
    if rows == 1 or {scores.shape, targets.shape} != column_and_row:
        return
    for tensor in topological_order(loss, [scores]):
        node = tensor.node
        square = node and tensor.shape == (rows, rows) and len(node.tracked) < len(node.inputs)
        if node and square and column_and_row <= set(map(np.shape, node.input_values)):
            raise ValueError(
                f"The loss pairs every score with every target, because scores of shape "
                f"{scores.shape} broadcast against targets of shape {targets.shape}. "
                "Use targets.reshape(scores.shape), or make the loss with losses.elementwise."
            )


def label_counts(labels: Mapping[str, Labels], losses: Mapping[str, Tensor]) -> dict[str, Array]:
    """For each task, the weight of all the labels that its loss is a mean over."""
    each = {name: labels[name].counts(loss.dtype) for name, loss in losses.items()}
    return {k: len(labels[k].values) if rows is None else rows.sum() for k, rows in each.items()}
