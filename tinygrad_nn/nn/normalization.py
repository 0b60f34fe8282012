"""Layers that shift and scale their input to mean 0 and variance 1, with PyTorch's arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor
from ..engine.tensor import plain
from .layers import positive_size
from .module import Buffer, Module, Parameter

LONG_SUM = 2**17  # NumPy adds rows one at a time, and in float32 a longer sum drifts


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean over `axes`, the deviations from it, and the variance."""
    wide = np.float64 if math.prod(x.shape[axis] for axis in axes) > LONG_SUM else None
    mean = as_tensor(x.mean(axis=axes, dtype=wide, keepdims=True), x.dtype)
    deviations = x - mean
    variance = np.square(deviations).mean(axis=axes, dtype=wide, keepdims=True)
    return mean, deviations, as_tensor(variance, x.dtype)


def _checked(eps: float) -> float:
    if not eps > 0:
        raise ValueError(
            f"A constant input would give 0 / 0 without an eps above 0, but got {eps}."
        )
    return eps


class BatchNorm(Module):
    """Normalise each feature over the batch, then apply a learned scale and shift.

    Features are on axis 1, as in `(batch, features)` and `(batch, channels, height, width)`.
    Training uses each batch's own statistics and keeps running averages, in which the newest batch
    has weight `momentum` (with None, all weigh the same). After `eval()` or `freeze()`, those
    averages are used and no longer change.

    >>> BatchNorm(1, eps=1e-12)([[10], [30]]).numpy()
    array([[-1.],
           [ 1.]], dtype=float32)
    """

    mixes_rows = True

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        if momentum is not None and not 0 <= momentum <= 1:
            raise ValueError(f"momentum is from 0 to 1, or None, but got {momentum}.")
        self.num_features, self.eps = positive_size("num_features", num_features), _checked(eps)
        self.momentum, self.track_running_stats, self.dtype = momentum, track_running_stats, dtype
        self.weight = Parameter(np.ones(num_features), "gamma", dtype) if affine else None
        self.bias = Parameter(np.zeros(num_features), "beta", dtype) if affine else None
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(num_features), name="mean", dtype=dtype)
            self.running_var = Buffer(np.ones(num_features), name="variance", dtype=dtype)
            self.num_batches_tracked = Buffer(0)

    def output_width(self, n_in: int | None) -> int | None:
        return n_in

    def forward(self, x: Array) -> Tensor:
        x = as_tensor(x, self.dtype)
        if x.shape[1:2] != (self.num_features,):
            raise ValueError(
                f"BatchNorm needs shape (batch, {self.num_features}, ...), but got {x.shape}. "
                "Put the features on axis 1, or change num_features."
            )
        each = (self.num_features,) + (1,) * (x.ndim - 2)  # lines a vector up with axis 1
        if self.track_running_stats and not self.training:
            deviations = x - self.running_mean.reshape(each)
            variance = self.running_var.reshape(each)
        else:
            deviations, variance = self._from_batch(x)
        scale = 1 / np.sqrt(variance + self.eps)
        if self.weight is None or self.bias is None:
            return deviations * scale
        return deviations * (scale * self.weight.reshape(each)) + self.bias.reshape(each)

    def _from_batch(self, x: Tensor) -> tuple[Tensor, Tensor]:
        count = x.size // self.num_features
        if count < 2:
            raise ValueError(
                f"BatchNorm needs two or more values of each feature to find their spread, but got "
                f"shape {x.shape}. Train on larger batches, and call .eval() before predicting."
            )
        mean, deviations, variance = _moments(x, (0, *range(2, x.ndim)))
        if self.track_running_stats:
            self._track(plain(mean).ravel(), plain(variance).ravel() * (count / (count - 1)))
        return deviations, variance

    def _track(self, mean: Array, variance: Array) -> None:
        usable = np.isfinite(variance).all()  # one NaN would spoil the averages for ever
        batches = plain(self.num_batches_tracked) + 1
        share = 1 / batches if self.momentum is None else self.momentum
        for average, newest in (self.running_mean, mean), (self.running_var, variance):
            old = plain(average)
            average.assign(old + share * (np.where(usable, newest, old) - old))
        self.num_batches_tracked.assign(np.where(usable, batches, batches - 1))


class LayerNorm(Module):
    """Normalise each example over its last axes, then apply a learned scale and shift.

    `normalized_shape` gives the sizes of those axes. No example affects another, so training and
    predicting are the same.

    >>> LayerNorm(2, eps=1e-12)([[10, 30]]).numpy()
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        sizes = np.atleast_1d(normalized_shape).tolist() or [normalized_shape]
        shape = self.normalized_shape = tuple(positive_size("normalized_shape", n) for n in sizes)
        self.eps, self.dtype = _checked(eps), dtype
        self.weight = Parameter(np.ones(shape), "gamma", dtype) if elementwise_affine else None
        shifted = elementwise_affine and bias
        self.bias = Parameter(np.zeros(shape), "beta", dtype) if shifted else None

    def output_width(self, n_in: int | None) -> int | None:
        return n_in

    def forward(self, x: Array) -> Tensor:
        x, shape = as_tensor(x, self.dtype), self.normalized_shape
        if x.shape[-len(shape) :] != shape:
            raise ValueError(
                f"LayerNorm needs a shape that ends in {shape}, but got {x.shape}. "
                "Put the features last, or change normalized_shape."
            )
        _, deviations, variance = _moments(x, tuple(range(x.ndim - len(shape), x.ndim)))
        y = deviations * (1 / np.sqrt(variance + self.eps))
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias
