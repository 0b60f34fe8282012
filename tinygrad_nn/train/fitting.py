"""`fit`: train epoch by epoch, and keep the model usable whatever happens."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from ..compiler import CompileError
from ..engine import Tensor
from ..nn import Buffer, Module, Parameter
from ..nn.labels import Loss
from ..optim import Optimizer
from .history import History
from .inputs import agree, check_settings, optimizer_for, read
from .parallel import ParallelTrainer, team_of
from .progress import Progress
from .state import capture, restore
from .tasks import OneTask, tasks_of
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
        check_settings(epochs, batch_size, validation, patience, compile, progress)
        optimizer = optimizer_for(model, optimizer)
        parts = model, tasks_of(model, loss), optimizer
        trainer = Trainer(*parts) if team is None else ParallelTrainer(*parts, team)
        history = History()
        with _undone_on_bad_input(trainer, history):
            trainer.synchronize()
            data, held = read(trainer, X, y, weight, validation)
            agree(trainer, epochs=epochs, batch_size=batch_size, patience=patience, shuffle=shuffle)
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
        if isinstance(error, CompileError) and trainer.data.has_gaps():
            error.add_note("A loss of your own needs losses.elementwise to skip missing labels.")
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
