"""A module is a function with weights, which it finds among its own attributes."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..engine import Array, Tensor
from ..engine.mode import mode
from .sample import Sample
from .tables import (
    as_features,
    as_table,
    as_weights,
    chunks,
    column_names,
    is_named_row,
    named_columns,
)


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
    notes: dict[str, Any] | None = None  # what the module has to tell a picture


class _Thread(threading.local):
    evaluating = False


_thread = _Thread()


@contextmanager
def evaluating() -> Iterator[None]:
    """Inside this block no graph is recorded, and all modules behave as after `eval()`."""
    before = _thread.evaluating, mode.recording
    _thread.evaluating, mode.recording = True, False
    try:
        yield
    finally:
        _thread.evaluating, mode.recording = before


class Module:
    """The base of all layers and networks: set attributes in `__init__` and write `forward`.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.slope = Parameter(2.0)
    ...     def forward(self, x):
    ...         return self.slope * x
    >>> Line().state_dict()
    {'slope': array(2.)}
    """

    # The attributes that `learn_from` sets, each with what makes it from a saved array.
    learned: ClassVar[dict[str, Callable[[np.ndarray], Any]]] = {}
    takes_integers = False  # must integer inputs stay integers?
    mixes_rows = False  # does one row's result depend on the others in its batch?
    feature_names: np.ndarray | None = None  # the columns of the table that it was prepared on
    _training, _frozen = True, False

    def forward(self, *args: Any, **options: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **options: Any) -> Any:
        if self.feature_names is not None and args:
            args = (self.in_order(args[0]), *args[1:])
        outer = mode.call
        mode.call = Call(self, outer)
        try:
            return self.forward(*args, **options)
        finally:
            mode.call = outer

    def in_order(self, X: Any) -> Any:
        """A table as an array, with its columns in the order of training. The rest as it is."""
        if isinstance(X, Tensor) or (named_columns(X) is None and not is_named_row(X)):
            return X
        return as_features(X, self.feature_names)

    def predict(self, X: Any) -> Any:
        """The output for the rows of `X`, with no dropout, graph or batch statistics."""
        x = as_features(X, self.feature_names)
        with evaluating():
            parts = [self(x[rows]).numpy() for rows in chunks(x)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def output_width(self, n_in: int | None) -> int | None:
        """The number of features that come out when `n_in` go in, or None if that is unknown."""
        return None

    # What is inside

    def members(self) -> Iterator[tuple[str, Any]]:
        """Each module and tensor inside, once, with its dotted path. The first is `("", self)`."""
        seen: set[int] = set()
        stack: list[tuple[str, Any]] = [("", self)]
        while stack:
            path, item = stack.pop()
            if id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, Module | Tensor):
                yield path, item
            if not isinstance(item, Tensor):
                inside = vars(item) if isinstance(item, Module) else item
                pairs = inside.items() if isinstance(inside, Mapping) else enumerate(inside)
                stack += [(_join(path, k), v) for k, v in pairs if isinstance(v, _HOLDERS)][::-1]

    def named_modules(self) -> list[tuple[str, Module]]:
        return [(path, item) for path, item in self.members() if isinstance(item, Module)]

    def modules(self) -> list[Module]:
        return [module for _, module in self.named_modules()]

    def named_parameters(self) -> list[tuple[str, Parameter]]:
        return [(path, item) for path, item in self.members() if isinstance(item, Parameter)]

    def parameters(self) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters()]

    def __repr__(self) -> str:
        rows = []
        for path, module in self.named_modules():
            own = {k: v.shape for k, v in vars(module).items() if isinstance(v, Parameter)}
            shapes = ", ".join(f"{name} {shape}" for name, shape in own.items())
            count = sum(parameter.size for parameter in module.parameters())
            size = f"{count:,} parameters" * bool(count) + ", frozen" * module._frozen
            rows.append((f"  {path}" if path else "", type(module).__name__, shapes, size))
        (_, title, shapes, size), *rows = rows
        return f"{title}({'; '.join(filter(None, (shapes, size)))})\n{as_table(rows)}".rstrip()

    # Training and evaluating

    @property
    def training(self) -> bool:
        """Should dropout and batch statistics be used? Never while frozen or predicting."""
        return self._training and not self._frozen and not _thread.evaluating

    @training.setter
    def training(self, training: bool) -> None:
        self._training = training

    def train(self, training: bool = True) -> Self:
        for module in self.modules():
            module.training = training
        return self

    def eval(self) -> Self:
        return self.train(False)

    def freeze(self, frozen: bool = True) -> Self:
        """Make this module a fixed function that training leaves alone, or with `False` undo it."""
        for module in self.modules():
            module._frozen = frozen
        for parameter in self.parameters():
            parameter.requires_grad, parameter.grad = not frozen, None
        return self

    # What is learned from the whole training set

    def prepare(self, X: Any, targets: Any = None, weight: Any = None) -> Self:
        """Fix, once, the names of the columns, `Standardize`, class labels and target scales."""
        names = column_names(X, self.feature_names)
        x = as_features(X, names)
        self.prepare_on(Sample(self, x, targets, as_weights(weight, len(x))), names)
        return self

    def prepare_on(self, sample: Sample, names: np.ndarray | None) -> None:
        """The work of `prepare`, on rows already read. If it fails, nothing changes."""
        slots = self._learned_slots().values()
        before = [getattr(module, name) for module, name, _ in slots]
        try:
            if names is not None:
                self.feature_names = names
            for module in self.modules():
                module.learn_from(sample)
        except BaseException:
            for (module, name, _), value in zip(slots, before, strict=True):
                setattr(module, name, value)
            raise

    def learn_from(self, sample: Sample) -> None:
        """Set those of this module's `learned` attributes that are still None."""

    def _learned_slots(self) -> dict[str, tuple[Module, str, Any]]:
        return {
            _join(path, name): (module, name, make)
            for path, module in self.named_modules()
            for name, make in {"feature_names": np.array, **type(module).learned}.items()
        }

    # Snapshots

    def state_dict(self) -> dict[str, np.ndarray]:
        """A snapshot of the parameters, the buffers and all that `prepare` fixed, by path."""
        state = {k: t.numpy() for k, t in self.members() if isinstance(t, Parameter | Buffer)}
        for path, (module, name, _) in self._learned_slots().items():
            if isinstance(labels := getattr(module, name), np.ndarray):
                state[path] = labels.copy()
        return state

    def load_state_dict(self, state: Mapping[str, Array]) -> Self:
        """Take the values of a `state_dict()`. If any does not fit, nothing changes."""
        slots = self._learned_slots()
        members = ((k, t) for k, t in self.members() if isinstance(t, Parameter | Buffer))
        tensors = {path: tensor for path, tensor in members if path not in slots}
        values = fitting(tensors, {k: v for k, v in state.items() if k not in slots}, "model")
        made = {k: make(np.asarray(state[k])) for k, (_, _, make) in slots.items() if k in state}
        for path, (module, name, _) in slots.items():
            if path in made or getattr(module, name) is not None:
                setattr(module, name, made.get(path))
        for tensor, value in values:
            tensor.assign(value)
        return self


_HOLDERS = (Module, Tensor, Mapping, list, tuple)


def fitting(
    tensors: Mapping[str, Tensor], state: Mapping[str, Array], owner: str
) -> list[tuple[Tensor, Tensor]]:
    """Each tensor with its new value from `state`, provided that all names and shapes agree."""
    faults = [f"{name!r} is missing" for name in tensors if name not in state]
    faults += [f"{name!r} is not in the {owner}" for name in state if name not in tensors]
    faults += [
        f"{name!r} has shape {np.shape(state[name])}, not {tensor.shape}"
        for name, tensor in tensors.items()
        if name in state and np.shape(state[name]) != tensor.shape
    ]
    if faults:
        more = f" (and {len(faults) - 4} more)" if len(faults) > 4 else ""
        raise ValueError(
            f"The saved state does not fit this {owner}: {'; '.join(faults[:4])}{more}. "
            f"Build the {owner} as it was when saved."
        )
    return [(tensor, Tensor(state[name], dtype=tensor.dtype)) for name, tensor in tensors.items()]


def dtype_of(model: Module) -> np.dtype[Any]:
    """The dtype of the first parameter, in which the model is taken to compute."""
    dtypes = (item.dtype for _, item in model.members() if isinstance(item, Parameter))
    return next(dtypes, np.dtype(np.float32))


def _join(path: str, key: Any) -> str:
    return f"{path}.{key}" if path else str(key)
