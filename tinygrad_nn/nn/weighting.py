"""Ways to combine the losses of several tasks into one."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor, random
from ..optim import mark_unlabelled
from .gradients import flat_gradient, trainable, with_gradient
from .heads import Head, Regression
from .module import Module, Parameter, dtype_of

Losses = Mapping[str, Tensor]


class Weighting(Module):
    """The weighted mean of the losses, and the base of the other methods.

    `weights` has a number for each task, and a task that it leaves out has weight 1.
    """

    linear = False  # is the result a weighted sum of the losses and of `labelled`?
    fixed: Mapping[str, float] = {}

    def __init__(self, weights: Mapping[str, float] | None = None) -> None:
        self.fixed = dict(weights or {})
        if not all(0 <= weight < math.inf for weight in self.fixed.values()):
            raise ValueError(f"Task weights are numbers from 0 up, but got {self.fixed}.")

    def attach(self, name: str, head: Head) -> None:
        """Take note of one of the net's heads."""

    def shares(self, names: Collection[str]) -> dict[str, float]:
        """The fixed weights of these tasks, scaled to sum to 1."""
        weights = {name: float(self.fixed.get(name, 1)) for name in names}
        total = sum(weights.values()) or 1
        return {name: weight / total for name, weight in weights.items()}

    def weights(self, names: Collection[str]) -> Mapping[str, Any]:
        """The factor in front of each task's loss."""
        return self.shares(names)

    def forward(self, losses: Losses, labelled: Mapping[str, Array], trunk: Module) -> Tensor:
        """One loss from all. `labelled` is 0 for a task with no label in the batch, or else 1."""
        return _sum([weight * losses[name] for name, weight in self.weights(losses).items()])


class Fixed(Weighting):
    """Weights that never change: equal, unless given."""

    linear = True


class Uncertainty(Weighting):
    """Learn each task's noise σ², and trust noisy tasks less (Kendall, Gal and Cipolla 2018).

    A regression adds `loss / 2σ² + log σ` to the total, and a classification `loss / σ² + log σ`.
    """

    linear = True

    def __init__(self) -> None:
        self.log_variances: dict[str, Parameter] = {}
        self.factors: dict[str, float] = {}

    def attach(self, name: str, head: Head) -> None:
        self.log_variances.setdefault(name, Parameter(0.0, "log_variance", dtype_of(head)))
        self.factors[name] = 0.5 if isinstance(head, Regression) else 1.0

    def reset(self) -> None:
        for parameter in self.parameters():
            parameter.assign(0.0)

    def weights(self, names: Collection[str]) -> Mapping[str, Any]:
        return {name: self.factors[name] * np.exp(-self.log_variances[name]) for name in names}

    def forward(self, losses: Losses, labelled: Mapping[str, Array], trunk: Module) -> Tensor:
        # With no label there is no evidence, and log σ alone would fall for ever.
        log_sigmas = [0.5 * labelled[name] * self.log_variances[name] for name in losses]
        for name, term in zip(losses, log_sigmas, strict=True):
            if isinstance(labelled[name], Tensor):
                mark_unlabelled(term, labelled[name].detach() == 0)
        return super().forward(losses, labelled, trunk) + _sum(log_sigmas)


class GradientWeighting(Weighting):
    """The base of methods that edit the tasks' gradients on the trunk. Write `merge`.

    The loss keeps the value of the weighted mean, but `backward()` gives the merged gradient.
    """

    def merge(self, gradients: Array) -> Array:
        """The trunk's gradient, from the tasks' own: float64, of shape `(tasks, parameters)`."""
        raise NotImplementedError

    def forward(self, losses: Losses, labelled: Mapping[str, Array], trunk: Module) -> Tensor:
        terms = [weight * losses[name] for name, weight in self.weights(losses).items()]
        total, shared = _sum(terms), trainable(trunk.parameters())
        if not total.requires_grad or not shared:
            return total
        gradients = np.stack([flat_gradient(term, shared) for term in terms]).astype(np.float64)
        return with_gradient(total, shared, self.merge(gradients) - gradients.sum(axis=0))


class PCGrad(GradientWeighting):
    """Remove from each task's gradient the parts that oppose the others' (Yu et al. 2020).

    Each task i meets the others j in a random order, and where gᵢ · gⱼ < 0 it takes
    gᵢ ← gᵢ − (gᵢ · gⱼ / ‖gⱼ‖²) gⱼ. The results are summed.
    """

    def merge(self, gradients: Array) -> Array:
        count = len(gradients)
        # Each projected gradient is a mix of the original ones, so only the mix is worked out.
        mix = identity = np.eye(count)
        dots = gradients @ gradients.T
        squares = (dots * identity).sum(axis=0)
        luck = random.uniform(as_tensor(dots)) + np.arange(count) * 1e-12  # with no ties
        turn = (luck[:, :, None] > luck[:, None, :]).sum(axis=2)
        for now in range(count):
            meets = (turn == now) & (identity == 0) & (squares > 0)
            against = np.minimum(mix @ dots, 0) / np.where(squares > 0, squares, 1)
            mix = mix - np.where(meets, against, 0)
        return (mix.sum(axis=0, keepdims=True) @ gradients).ravel()


class _Function(Weighting):
    """A user's function, or module, from the dict of losses to one loss."""

    def __init__(self, function: Callable[[Losses], Tensor]) -> None:
        self.function = function

    def forward(self, losses: Losses, labelled: Mapping[str, Array], trunk: Module) -> Tensor:
        return self.function(dict(losses))


METHODS: dict[str, type[Weighting]] = {"equal": Fixed, "uncertainty": Uncertainty, "pcgrad": PCGrad}


def as_weighting(weights: Any) -> Weighting:
    if weights is None or isinstance(weights, Mapping):
        return Fixed(weights)
    if callable(weights) and not isinstance(weights, type):
        return weights if isinstance(weights, Weighting) else _Function(weights)
    if not isinstance(weights, str) or weights not in METHODS:
        raise ValueError(
            f"weights is a dict of numbers by task, a function of the losses, a Weighting, or one "
            f"of {', '.join(map(repr, METHODS))}, but got {weights!r}."
        )
    return METHODS[weights]()


def _sum(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])
