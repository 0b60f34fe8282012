"""What is trained: rows of numbers, and the losses that a model makes of them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Array, Tensor
from ..nn import Module, MultiTaskNet
from ..nn.labels import Labels, Loss
from ..nn.module import dtype_of
from ..nn.tables import as_targets, as_weights, refuse
from ..nn.weighting import Fixed


class OneTask:
    """Any module and its loss, with the methods by which a `MultiTaskNet` is trained."""

    main_tasks = ("",)
    columns: np.ndarray | None = None  # those of the training targets, if they are a table

    def __init__(self, model: Module, loss: Loss) -> None:
        self.trunk, self.loss, self.weighting = model, loss, Fixed()
        self.dtype, self.parameters = dtype_of(model), model.parameters

    def encode(self, x: np.ndarray, y: Any, weight: Any = None) -> dict[str, Labels]:
        advice = "Number the classes from 0, or use a MultiTaskNet, whose heads take any labels."
        y = as_targets(y, self.columns, "y", advice)
        if y.shape[:1] != x.shape[:1]:
            raise ValueError(f"X has {len(x)} rows, but y has shape {y.shape}.")
        y = np.ascontiguousarray(y, np.int64 if y.dtype.kind in "iu" else self.dtype)
        refuse(np.isinf(y), y, "y", "Mark a missing label with NaN.")
        weight = as_weights(weight, len(x))
        return {"": Labels(y, None if weight is None else weight.astype(self.dtype))}

    def task_losses(self, x: Tensor, labels: Mapping[str, Labels]) -> tuple[Any, Any, None]:
        return {"": labels[""].loss(self.loss, self.trunk(x))}, labels, None

    def combine(self, losses: dict[str, Tensor], counts: dict[str, Array]) -> Tensor:
        return losses[""]


Tasks = MultiTaskNet | OneTask


def tasks_of(model: Module, loss: Loss | None) -> Tasks:
    if isinstance(model, MultiTaskNet):
        if loss is not None:
            raise TypeError("A MultiTaskNet brings its own loss. Give loss= to one of its heads.")
        return model
    if not callable(loss):
        raise TypeError(
            "fit needs loss=, a function of (scores, targets), such as losses.cross_entropy for "
            f"classes or losses.mse for numbers, but got {loss!r}."
        )
    return OneTask(model, loss)


@dataclass
class Data:
    """Encoded arrays, and the numbers of those of their rows that are in use."""

    x: np.ndarray
    labels: dict[str, Labels]
    rows: np.ndarray

    def has_gaps(self) -> bool:
        return any(np.isnan(task.values).any() for task in self.labels.values())

    @property
    def arrays(self) -> list[np.ndarray]:
        parts = (part for task in self.labels.values() for part in task if part is not None)
        return [self.x, *map(np.ascontiguousarray, parts)]


def split_rows(count: int, share: float, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, and a random `share` to hold out.

    The choice does not follow `tn.seed`, so that a resumed run holds out the same rows.
    """
    held = np.zeros(count, bool)
    size = min(max(round(share * count), 1), count - 1)
    held[np.random.default_rng(seed).permutation(count)[:size]] = True
    return np.flatnonzero(~held), np.flatnonzero(held)
