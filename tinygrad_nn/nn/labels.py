"""A task's labels as numbers, and their loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, Tensor, as_tensor
from ..optim import mark_unlabelled
from .tables import is_gap

Loss = Callable[..., Tensor]


class Labels(NamedTuple):
    """Targets as a loss takes them, with NaN for a missing one, and perhaps a weight a row."""

    values: Array
    weight: Array = None

    def counts(self, dtype: Any) -> Array:
        """How much each row counts in the mean loss. None where all count 1."""
        if self.values.dtype.kind != "f":
            return self.weight
        present = (~np.isnan(self.values)).astype(dtype)
        if present.ndim > 1:
            present = present.mean(axis=tuple(range(1, present.ndim)))
        return present if self.weight is None else present * self.weight

    def loss(self, function: Loss, scores: Tensor) -> Tensor:
        """`function(scores, targets)` over the labels present, whether or not it knows of gaps."""
        options = {} if self.weight is None else {"weight": self.weight}
        loss = function(scores, self.values, **options)
        if not isinstance(loss, Tensor) or loss.size != 1:
            raise TypeError(
                f"A loss is a Tensor of one number, but got {type(loss).__name__} of shape "
                f"{np.shape(loss)}. Compute it from the scores, and take its .mean()."
            )
        loss = loss.reshape(()) if loss.ndim else loss
        if self.values.dtype.kind != "f" or not np.isnan(loss):
            return loss
        whole = ~np.isnan(as_tensor(self.values).numpy()).reshape(len(scores), -1).any(axis=1)
        if not whole.any():
            loss = np.where(False, scores, 0).sum()
            mark_unlabelled(loss, np.True_)
            return loss
        options = {name: weight[whole] for name, weight in options.items()}
        return function(scores[whole], self.values[whole], **options).reshape(())


def label_counts(labels: Mapping[str, Labels], losses: Mapping[str, Tensor]) -> dict[str, Array]:
    """For each task, the weight of all the labels that its loss is a mean over."""
    each = {name: labels[name].counts(loss.dtype) for name, loss in losses.items()}
    return {k: len(labels[k].values) if rows is None else rows.sum() for k, rows in each.items()}


def factorize(values: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The distinct labels, and for each value its place among them, or -1 for a gap."""
    if values.dtype.kind in "fiub":
        found, places = np.unique(values, return_inverse=True)
        distinct = found.tolist()
    else:
        items = values.tolist()
        distinct = list(dict.fromkeys(items))
        place = {label: i for i, label in enumerate(distinct)}
        places = np.fromiter(map(place.__getitem__, items), np.intp, len(items))
    real = np.array([not is_gap(label) for label in distinct], bool)
    renumbered = np.where(real, real.cumsum() - 1, -1)
    return [label for label, keep in zip(distinct, real, strict=True) if keep], renumbered[places]


def as_classes(labels: list[Any], what: str) -> np.ndarray:
    """Labels as an array that can be saved: all text, all booleans or all numbers."""
    if not any(all(isinstance(x, kind) for x in labels) for kind in (str, Real | np.bool_)):
        kinds = sorted({type(label).__name__ for label in labels})
        raise ValueError(
            f"The classes of {what} must be all text or all numbers, but are {', '.join(kinds)}. "
            "Convert them to one type."
        )
    return np.array(labels)
