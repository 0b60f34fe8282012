"""`fit`: read the data, then train epoch by epoch."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from ..engine import Tensor
from ..nn import Buffer, Module, Parameter
from ..nn.labels import Loss
from ..nn.layers import positive_size
from ..nn.module import dtype_of
from ..nn.sample import Sample
from ..nn.tables import as_features, as_weights, column_names
from ..nn.weighting import trainable
from ..optim import Adam, Optimizer
from .history import History, Progress
from .parallel import ParallelTrainer, team_of
from .state import capture, restore
from .tasks import Data, OneTask, split_rows, tasks_of
from .trainer import Trainer


def fit(
    model: Module,
    X: Any,
    y: Any,
    loss: Loss | None = None,
    optimizer: Optimizer | None = None,
    epochs: int = 100,
    batch_size: int = 32,
    validation: float | tuple[Any, ...] | None = None,
    patience: int | None = None,
    shuffle: bool = True,
    compile: bool | Literal["auto"] = "auto",
    progress: bool | Literal["auto"] = "auto",
    weight: Any = None,
    callback: Callable[[History], Any] | None = None,
    drop_last: bool = False,
    comm: Any = None,
) -> History:
    """Train any module, leave it in `eval()` mode, and return its losses by epoch.

    - `loss`: a function of `(scores, targets)`. A `MultiTaskNet` brings its own.
    - `optimizer`: Adam, unless given.
    - `validation`: a share of the rows to hold out, or `(X, y)`, or `(X, y, weight)`.
    - `patience`: stop after so many epochs with no better validation loss, and go back to the
      best weights.
    - `compile`: True for native code or an error, False for none, "auto" for where it pays.
    - `weight`: a number for each row.
    - `callback`: gets the history after each epoch, and stops the run by returning True.
    - `drop_last`: leave out each epoch's short last batch, unless it is the only one.
    - `comm`: an mpi4py communicator, whose ranks each pass their own rows.

    >>> from tinygrad_nn import losses, nn
    >>> history = fit(nn.Linear(1, 1), [[0.0], [1.0]], [1.0, 3.0], losses.mse, epochs=5)
    >>> len(history["loss"])
    5
    """
    with team_of(comm) as team:
        _check_settings(epochs, batch_size, validation, patience, compile, progress)
        optimizer = _optimizer_for(model, optimizer)
        parts = model, tasks_of(model, loss), optimizer
        trainer = Trainer(*parts) if team is None else ParallelTrainer(*parts, team)
        history = History()
        with _undone_on_bad_input(trainer, history):
            trainer.synchronize()
            data, held = _read(trainer, X, y, weight, validation)
            _agree(
                trainer, epochs=epochs, batch_size=batch_size, patience=patience, shuffle=shuffle
            )
            trainer.start(data, held, batch_size, compile=compile, passes=epochs)
            trainer.shuffle, trainer.drop_last = shuffle, drop_last
            bar = Progress(trainer.leads and progress, epochs)
            try:
                model.train()
                _train(trainer, history, epochs, patience, callback, bar)
            finally:
                bar.close(history)
                trainer.step.clear_gradients()
                model.eval()
        trainer.synchronize()
        return history


def _train(
    trainer: Trainer,
    history: History,
    epochs: int,
    patience: int | None,
    callback: Callable[[History], Any] | None,
    bar: Progress,
) -> None:
    tasks = trainer.tasks
    names = list(trainer.data.labels)
    main = [name for name in names if name in tasks.main_tasks]
    shares = tasks.weighting.shares(names), tasks.weighting.shares(main)
    weights, least = _Snapshots(trainer.model), math.inf
    with weights.kept_finite():
        for epoch in range(epochs):
            mine = trainer.epoch(), trainer.validate()
            trained, validated = map(sum, zip(*trainer.gather(mine), strict=True))
            _record(history, "loss", trained, names, shares[0])
            history.steps, history.native_steps = trainer.steps, trainer.loop.native_steps
            weights.take()
            if trainer.held is not None:
                _record(history, "val_loss", validated, list(trainer.held.labels), shares[1])
                if history["val_loss"][-1] < least:
                    least, history.best_epoch = history["val_loss"][-1], epoch
                    weights.best = weights.recent[-1]
            bar.update(history)
            stop = patience is not None and epoch - (history.best_epoch or 0) >= patience
            if callback is not None:
                answer = callback(history)
                stop |= isinstance(answer, bool | np.bool_) and bool(answer)
                trainer.model.train()
                trainer.step.clear_gradients()
            if any(trainer.gather(stop)):
                break
        if patience is not None and weights.best is not None:
            weights.put(weights.best)


def _record(history: History, key: str, tally: Any, names: list[str], shares: Any) -> None:
    """Add an epoch's mean loss for each task, and their weighted mean."""
    numbers, total = tally.tolist(), 0.0
    totals = history.setdefault(key, [])
    for name, loss, count in zip(names, numbers[::2], numbers[1::2], strict=True):
        if count and name in shares:
            total += shares[name] * loss / count
        if name or len(names) > 1:
            history.setdefault(f"{key}/{name}", []).append(loss / count if count else math.nan)
    totals.append(total)


class _Snapshots:
    """The model's numbers after the latest epochs, and after the best."""

    def __init__(self, model: Module) -> None:
        self.tensors = [t for _, t in model.members() if isinstance(t, Parameter | Buffer)]
        self.recent: deque[list[np.ndarray]] = deque(maxlen=2)
        self.best: list[np.ndarray] | None = None
        self.take()

    def take(self) -> None:
        self.recent.append([tensor.numpy() for tensor in self.tensors])

    def put(self, values: list[np.ndarray]) -> None:
        for tensor, value in zip(self.tensors, values, strict=True):
            tensor.assign(value)

    @contextmanager
    def kept_finite(self) -> Iterator[None]:
        """A finite gradient can still overflow a weight. Then go back to where none had."""
        try:
            with np.errstate(all="ignore"):
                yield
        finally:
            overflowed = not _all_finite([tensor.numpy() for tensor in self.tensors])
            if overflowed:
                self.put(next(filter(_all_finite, reversed(self.recent)), self.recent[0]))
        if overflowed:
            raise FloatingPointError(
                "The last step overflowed, so the last finite weights are back in place. "
                "Lower the learning rate."
            )


def _all_finite(values: list[np.ndarray]) -> bool:
    return all(np.isfinite(value).all() for value in values)


@contextmanager
def _undone_on_bad_input(trainer: Trainer, history: History) -> Iterator[None]:
    """Some faults show only when their batch comes up, so undo a first epoch that meets one."""
    before = capture(trainer.model, trainer.optimizer)
    try:
        yield
    except FloatingPointError:
        raise
    except Exception as error:
        if history.epochs:
            raise
        try:
            if isinstance(error, ValueError) and hasattr(trainer, "loop"):
                _name_the_row(trainer)
        finally:
            restore(before, trainer.model, trainer.optimizer)
        raise


def _name_the_row(trainer: Trainer) -> None:
    """A loss counts rows within its batch. Let it see all rows, to raise with the true number."""
    for data in (trainer.data, trainer.held):
        if isinstance(trainer.tasks, OneTask) and data is not None:
            try:
                scores = Module.predict(trainer.model, data.x)
                trainer.tasks.loss(Tensor(scores), Tensor(data.labels[""].values))
            except ValueError as error:
                raise error from None
            except Exception:
                return


def _read(trainer: Trainer, X: Any, y: Any, weight: Any, validation: Any) -> tuple[Data, Any]:
    """Check and encode the training and validation rows, preparing the model on the former."""
    model, tasks = trainer.model, trainer.tasks
    names = trainer.gather(column_names(X, model.feature_names))[0]
    integers = any(module.takes_integers for module in model.modules())

    def features(X: Any) -> np.ndarray:
        x = as_features(X, names, dtype_of(model), integers)
        if x.ndim == 0 or len(x) == 0:
            raise ValueError(f"X has shape {x.shape}, but needs a row for each example.")
        return x

    x = features(X)
    _agree(trainer, features=x.shape[1:], validation=validation is None)
    rows, counted = np.arange(len(x)), as_weights(weight, len(x))
    if isinstance(validation, Real):
        rows, held_rows = split_rows(len(x), float(validation))
        counted = np.ones(len(x)) if counted is None else counted.copy()
        counted[held_rows] = 0
    model.prepare_on(Sample(model, x, y, counted, trainer.gather), names)
    data = Data(x, tasks.encode(x, y, weight), rows)
    _agree(trainer, tasks=list(data.labels))
    _need_labels(trainer, data, "training", list(data.labels))
    if validation is None:
        return data, None
    if isinstance(validation, Real):
        held = Data(x, data.labels, held_rows)
    else:
        x = features(validation[0])
        held = Data(x, tasks.encode(x, *validation[1:]), np.arange(len(x)))
    _need_labels(trainer, held, "validation", tasks.main_tasks)
    return data, held


def _need_labels(trainer: Trainer, data: Data, what: str, names: Any) -> None:
    each = (task.counts(np.float32) for name, task in data.labels.items() if name in names)
    found = len(data.rows) and any(counts is None or counts[data.rows].any() for counts in each)
    if not any(trainer.gather(bool(found))):
        raise ValueError(f"The {what} rows hold no label with a weight above zero. Give more rows.")


def _agree(trainer: Trainer, **settings: Any) -> None:
    everyone = trainer.gather(settings)
    for name in settings:
        if any(theirs[name] != settings[name] for theirs in everyone):
            raise ValueError(f"The ranks disagree on {name}: {[each[name] for each in everyone]}.")


def _optimizer_for(model: Module, optimizer: Optimizer | None) -> Optimizer:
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


def _check_settings(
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
