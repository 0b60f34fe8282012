"""The gradient of many parameters as one vector, to compare, edit or send between processes."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from ..engine import Array, Tensor, no_grad
from ..engine.backward import backpropagate, seed_for
from ..engine.mode import mode


def trainable(parameters: Sequence[Tensor]) -> list[Tensor]:
    return [parameter for parameter in parameters if parameter.requires_grad]


def flat_gradient(loss: Tensor, parameters: Sequence[Tensor]) -> Array:
    """The gradient of `loss` for all `parameters`, as one vector. No `.grad` changes."""
    with no_grad():
        found = backpropagate(loss, seed_for(loss), set(parameters), on_tensors=mode.tracing)
        parts = (found[p] if p in found else np.zeros(p.shape, p.dtype) for p in parameters)
        return np.concatenate([part.ravel() for part in parts])


def unflatten(vector: Array, like: Sequence[Tensor]) -> list[Array]:
    edges = pairwise(accumulate((tensor.size for tensor in like), initial=0))
    pairs = zip(edges, like, strict=True)
    return [vector[start:stop].reshape(t.shape).astype(t.dtype) for (start, stop), t in pairs]


def with_gradient(value: Tensor, parameters: Sequence[Tensor], gradient: Array) -> Tensor:
    """`value` again, with the flat `gradient` added to its own. (w − w.detach() is 0, slope 1.)"""
    pairs = zip(parameters, unflatten(gradient, parameters), strict=True)
    return sum((((w - w.detach()) * part).sum() for w, part in pairs), value)
