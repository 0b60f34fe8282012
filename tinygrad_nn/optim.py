"""Optimisers, with PyTorch's arguments, defaults and results.

Each is its paper's update, written once in NumPy. It runs on arrays, and the compiler traces it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .engine import Array, Tensor, primitive
from .engine.mode import mode
from .engine.tensor import plain, wrap

Rate = float | Callable[[int], float]

_SMALL = 5000  # entries


def _entry_by_entry(update: Any) -> Any:
    """Mark an update in which no entry affects another, so that parameters may be joined."""
    update.entry_by_entry = True
    return update


class Optimizer:
    """The part that all optimisers share. A subclass names its `moments` and writes `update`."""

    moments: tuple[str, ...] = ()  # arrays kept for each parameter, which start at zero

    def __init__(self, params: Iterable[Tensor], lr: Rate, weight_decay: float = 0.0) -> None:
        self.params = _distinct(params)
        if not self.params:
            raise ValueError("The optimiser got no parameters. Pass model.parameters().")
        self.weight_decay = _in_range("weight_decay", weight_decay)
        self.steps = Tensor(0)
        self._rate = Tensor(0.0)  # a Tensor, so that a compiled step sees a new rate
        self.lr = lr
        self.state = [
            {"step": Tensor(0.0)}
            | {name: Tensor(np.zeros(p.shape, p.dtype)) for name in self.moments}
            for p in self.params
        ]

    @property
    def lr(self) -> Rate:
        """The learning rate: a number, or a function of the number of steps taken so far."""
        return self._schedule or self._rate.item()

    @lr.setter
    def lr(self, lr: Rate) -> None:
        if not callable(lr):
            self._rate.assign(_in_range("lr", lr))
        self._schedule = lr if callable(lr) else None

    def update(self, w: Array, grad: Array, lr: Array, step: Array, *moments: Array) -> Any:
        """The new weights and moments. `step` counts this parameter's updates, from 1."""
        raise NotImplementedError

    def zero_grad(self) -> None:
        """Forget the gradients, which `backward()` would otherwise add to."""
        for parameter in self.params:
            parameter.grad = None

    def step(self) -> None:
        """Update each parameter that has a gradient. If one is not finite, change nothing."""
        groups = self._groups()
        grads = [_finite_gradient(group) for group in groups]
        steps = plain(self.steps)
        lr = _scheduled(steps, schedule=self._schedule) if self._schedule else plain(self._rate)
        changes = [(self.steps, _bare(steps + 1))]
        for group, grad in zip(groups, grads, strict=True):
            changes += self._changes(group, grad, lr)
        for tensor, value in changes:  # only now, when nothing can fail any more
            tensor.unlabelled = None
            tensor._write(value)

    def _changes(self, group: list[Any], grad: Array, lr: Array) -> list[tuple[Tensor, Array]]:
        """Each tensor of a group, with the array that it is to hold after the step."""
        parameters, counters, *kept = zip(*group, strict=True)
        taken, w, moments = plain(counters[0]), _joined(parameters), list(map(_joined, kept))
        step = taken + 1
        new = self.update(w, grad, _cast(lr, w), step, *moments)
        if (unlabelled := parameters[0].unlabelled) is not None:
            idle = unlabelled & ~(grad != 0).any()
            pairs = zip((taken, w, *moments), (step, *new), strict=True)
            step, *new = (np.where(idle, *pair) for pair in pairs)
        step = _bare(step)
        changes = [(counter, step) for counter in counters]
        return changes + _parted(new, (parameters, *kept))

    def _groups(self) -> list[list[Any]]:
        """Each parameter that has a gradient, with its state. A group is updated as one vector.

        NumPy takes as long to start on a small array as to finish it, so small ones go together.
        """
        groups: dict[Any, list[Any]] = {}
        may_join = not mode.tracing and hasattr(self.update, "entry_by_entry")
        for p, state in zip(self.params, self.state, strict=True):
            if p.grad is not None and p.requires_grad:
                w = p._value
                small = type(w) is np.ndarray and w.size <= _SMALL
                joins = may_join and small and p.unlabelled is None
                key = (w.dtype, float(state["step"]._value)) if joins else p
                groups.setdefault(key, []).append((p, *state.values()))
        return list(groups.values())

    def decayed(self, grad: Array, w: Array) -> Array:
        """The gradient with that of the penalty ½ weight_decay w² added."""
        return grad + self.weight_decay * w if self.weight_decay else grad


class SGD(Optimizer):
    """Gradient descent, with momentum if asked."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Rate = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov=True needs a momentum above 0 and no dampening.")
        self.momentum = _in_range("momentum", momentum)
        self.dampening, self.nesterov = _in_range("dampening", dampening), nesterov
        self.moments = ("velocity",)
        super().__init__(params, lr, weight_decay)

    @_entry_by_entry
    def update(self, w: Array, grad: Array, lr: Array, step: Array, *moments: Array) -> Any:
        (velocity,) = moments
        grad = self.decayed(grad, w)
        if self.momentum:
            push = np.where(step > 1, (1 - self.dampening) * grad, grad) if self.dampening else grad
            velocity = self.momentum * velocity + push
            grad = grad + self.momentum * velocity if self.nesterov else velocity
        return w - lr * grad, velocity


class RMSprop(Optimizer):
    """Steps divided by the running root mean square of the gradient (Tieleman and Hinton 2012)."""

    moments = ("square", "velocity", "mean")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Rate = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        self.alpha, self.eps = _in_range("alpha", alpha, below=1), _in_range("eps", eps)
        self.momentum, self.centered = _in_range("momentum", momentum), centered
        super().__init__(params, lr, weight_decay)

    @_entry_by_entry
    def update(self, w: Array, grad: Array, lr: Array, step: Array, *moments: Array) -> Any:
        square, velocity, mean = moments
        grad = self.decayed(grad, w)
        spread = square = self.alpha * square + (1 - self.alpha) * grad**2
        if self.centered:
            mean = self.alpha * mean + (1 - self.alpha) * grad
            spread = np.maximum(square - mean**2, 0)
        direction = grad / (np.sqrt(spread) + self.eps)
        if self.momentum:
            direction = velocity = self.momentum * velocity + direction
        return w - lr * direction, square, velocity, mean


class Adam(Optimizer):
    """Momentum and RMSprop together, corrected for their start at zero (Kingma and Ba 2015)."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        self.betas = tuple(_in_range("each of betas", beta, below=1) for beta in betas)
        self.eps = _in_range("eps", eps)
        self.moments = ("mean", "square", "peak") if amsgrad else ("mean", "square")
        super().__init__(params, lr, weight_decay)

    @_entry_by_entry
    def update(self, w: Array, grad: Array, lr: Array, step: Array, *moments: Array) -> Any:
        (mean, square, *peak), (beta1, beta2) = moments, self.betas
        grad = self.decayed(grad, w)
        mean = beta1 * mean + (1 - beta1) * grad
        square = beta2 * square + (1 - beta2) * grad**2
        peak = [np.maximum(highest, square) for highest in peak]
        # The corrections are folded into two numbers, which spares two passes over the arrays.
        root = (1 - beta2**step) ** 0.5
        rate, eps = _cast(lr * root / (1 - beta1**step), w), _cast(self.eps * root, w)
        return w - rate * mean / (np.sqrt(peak[0] if peak else square) + eps), mean, square, *peak


class AdamW(Adam):
    """Adam, with weight decay applied to the weights directly (Loshchilov and Hutter 2019)."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad)

    @_entry_by_entry
    def update(self, w: Array, grad: Array, lr: Array, step: Array, *moments: Array) -> Any:
        return super().update(w * (1 - lr * self.weight_decay), grad, lr, step, *moments)

    def decayed(self, grad: Array, w: Array) -> Array:
        return grad


def clip_grad_norm(params: Iterable[Tensor], limit: float) -> Tensor:
    """Scale the gradients down so that their joint norm is at most `limit`. Returns the norm."""
    _in_range("limit", limit)
    pairs = [(p, p.grad) for p in _distinct(params) if p.grad is not None]
    squares = ((grad.astype(np.float64) ** 2).sum() for _, grad in pairs)
    norm: Any = sum(squares, Tensor(0.0)) ** 0.5
    if not np.isfinite(norm):
        raise FloatingPointError(
            "The gradients are not finite, so they cannot be clipped. "
            "Find the cause with tn.detect_anomaly()."
        )
    scale = np.minimum(limit / (norm + 1e-6), 1)
    for parameter, grad in pairs:
        parameter.grad = grad * scale.astype(grad.dtype)
    return norm


def mark_unlabelled(loss: Tensor, unlabelled: Array) -> None:
    """Note on a loss whether it had no label at all. `backward()` tells the parameters behind it.

    The next step leaves alone those of them that got no gradient from elsewhere, so that momentum
    and decay do not move a head that saw no data. The note is forgotten with the gradient.
    """
    if loss.requires_grad and (mode.tracing or unlabelled):
        loss.unlabelled = unlabelled


def _finite_gradient(group: list[Any]) -> Array:
    grad = _joined([row[0]._grad for row in group])
    if not np.isfinite(grad).all():
        parameter = next(row[0] for row in group if not np.isfinite(row[0].grad).all())
        raise FloatingPointError(
            f"The gradient of {parameter.name or 'a parameter'} {parameter.shape} is not "
            "finite, so no weight was changed. Lower the learning rate, or find the cause "
            "with tn.detect_anomaly()."
        )
    return grad


def _joined(tensors: Sequence[Any]) -> Array:
    if len(tensors) == 1:
        return plain(tensors[0])
    return np.concatenate([tensor._value for tensor in tensors], axis=None)


def _parted(arrays: Sequence[Array], rows: Sequence[Any]) -> list[tuple[Tensor, Array]]:
    """Each tensor with its part of the array for its row: the reverse of `_joined`."""
    pairs = list(zip(arrays, rows, strict=True))
    if len(rows[0]) == 1:
        return [
            (t, t._fitting(new if isinstance(new, Tensor) else wrap(new))) for new, (t,) in pairs
        ]
    parts, end = [], 0
    for column, parameter in enumerate(rows[0]):
        shape, place = parameter._value.shape, slice(end, end := end + parameter._value.size)
        for joined, tensors in pairs:
            part = joined[place]
            parts.append((tensors[column], part if len(shape) == 1 else part.reshape(shape)))
    return parts


def _bare(count: Array) -> Array:
    return count._read() if isinstance(count, Tensor) else count


def _cast(number: Array, like: Array) -> Array:
    """One number in the precision of `like`, so that it does not widen float32."""
    return like.dtype.type(number) if isinstance(number, float) else number.astype(like.dtype)


@primitive(kind="opaque")
def _scheduled(steps: Array, *, schedule: Callable[[int], float]) -> Array:
    return np.float64(_in_range("The scheduled lr", float(schedule(int(steps)))))


def _distinct(params: Iterable[Tensor]) -> list[Tensor]:
    """Each tensor once, so that tied weights take one step."""
    found = [params] if isinstance(params, Tensor) else list(params)
    for tensor in found:
        if not isinstance(tensor, Tensor) or tensor.node is not None:
            raise TypeError(
                "Only leaf tensors can be optimised, not arrays or computed results. "
                "Pass model.parameters(), or tensors made with requires_grad=True."
            )
    return list(dict.fromkeys(found))


def _in_range(name: str, number: float, below: float = math.inf) -> float:
    if not 0 <= number < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, but got {number}.")
    return float(number)
