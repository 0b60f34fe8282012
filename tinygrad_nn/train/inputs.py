"""The arguments of `fit`, checked and encoded before any step is taken."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np

from ..engine import Tensor
from ..nn import Module
from ..nn.gradients import trainable
from ..nn.layers import positive_size
from ..nn.module import dtype_of
from ..nn.sample import Sample
from ..nn.tables import as_features, as_weights, column_names, first_names
from ..optim import Adam, Optimizer
from .tasks import Data, OneTask, split_rows
from .trainer import Trainer


def read(trainer: Trainer, X: Any, y: Any, weight: Any, validation: Any) -> tuple[Data, Any]:
    """Check and encode the training and validation rows, preparing the model on the former."""
    model, tasks = trainer.model, trainer.tasks
    names = first_names(trainer.gather(column_names(X, model.feature_names)))
    if isinstance(tasks, OneTask):
        tasks.columns = first_names(trainer.gather(column_names(y, None)))
    integers = any(module.takes_integers for module in model.modules())

    def features(X: Any, dtype: Any) -> np.ndarray:
        x = as_features(X, names, dtype, integers)
        if x.ndim == 0 or len(x) == 0:
            raise ValueError(f"X has shape {x.shape}, but needs a row for each example.")
        return x

    x = features(X, dtype_of(model))
    agree(trainer, features=x.shape[1:], validation=validation is None)
    rows, counted = np.arange(len(x)), as_weights(weight, len(x))
    if isinstance(validation, Real):
        rows, held_rows = split_rows(len(x), float(validation))
        counted = np.ones(len(x)) if counted is None else counted.copy()
        counted[held_rows] = 0
    model.prepare_on(Sample(model, x, y, counted, trainer.gather), names)
    data = Data(x, tasks.encode(x, y, weight), rows)
    agree(trainer, tasks=list(data.labels), task_weights=tasks.weighting.shares(data.labels))
    _need_labels(trainer, data, "training", list(data.labels))
    if validation is None:
        return data, None
    if isinstance(validation, Real):
        held = Data(x, data.labels, held_rows)
    else:
        x = features(validation[0], x.dtype if x.dtype.kind == "f" else dtype_of(model))
        held = Data(x, tasks.encode(x, *validation[1:]), np.arange(len(x)))
    _need_labels(trainer, held, "validation", tasks.main_tasks)
    return data, held


def _need_labels(trainer: Trainer, data: Data, what: str, names: Any) -> None:
    each = (task.counts(np.float32) for name, task in data.labels.items() if name in names)
    found = len(data.rows) and any(counts is None or counts[data.rows].any() for counts in each)
    if not any(trainer.gather(bool(found))):
        raise ValueError(f"The {what} rows hold no label with a weight above zero. Give more rows.")


def agree(trainer: Trainer, **settings: Any) -> None:
    everyone = trainer.gather(settings)
    for name in settings:
        if any(theirs[name] != settings[name] for theirs in everyone):
            raise ValueError(f"The ranks disagree on {name}: {[each[name] for each in everyone]}.")


def optimizer_for(model: Module, optimizer: Optimizer | None) -> Optimizer:
    if not isinstance(model, Module):
        raise TypeError(f"fit trains an nn.Module, but got {type(model).__name__}.")
    for path, item in model.members():
        if type(item) is Tensor and item.requires_grad and item.node is None:
            raise TypeError(f"{path} would be neither trained nor saved. Make it an nn.Parameter.")
    learning = trainable(model.parameters())
    if not learning:
        raise ValueError("The model has no parameters to train, or all of them are frozen.")
    if optimizer is None:
        return Adam(model.parameters())
    if not isinstance(optimizer, Optimizer) or set(learning).isdisjoint(optimizer.params):
        raise ValueError(
            "The optimizer holds none of the parameters that this model can train. "
            "Make one for it, as in optim.SGD(model.parameters(), lr=0.1)."
        )
    return optimizer


def check_settings(
    epochs: Any, batch_size: Any, validation: Any, patience: Any, compile: Any, progress: Any
) -> None:
    if not isinstance(epochs, Integral) or int(epochs) < 0:
        raise ValueError(f"epochs must be a whole number, 0 or more, but got {epochs!r}.")
    positive_size("batch_size", batch_size)
    given = isinstance(validation, tuple | list) and len(validation) in (2, 3)
    share = isinstance(validation, Real) and 0 < float(validation) < 1
    if not (validation is None or given or share):
        raise ValueError("validation is a share of the rows, above 0 and below 1, or (X, y).")
    if patience is not None and positive_size("patience", patience) and validation is None:
        raise ValueError("patience watches the validation loss. Pass validation=0.2, or (X, y).")
    for name, value in ("compile", compile), ("progress", progress):
        if value is not True and value is not False and value != "auto":
            raise ValueError(f"{name} is True, False or 'auto', not {value!r}.")
