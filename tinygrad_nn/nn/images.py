"""Layers for images of shape `(batch, channels, height, width)`, with PyTorch's arguments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..engine import Array, Tensor, as_tensor, random
from ..engine.ops.shapes import as_floats
from .layers import positive_size
from .module import Module, Parameter
from .windows import Pair, Slide, convolve, tiles, windows

# PyTorch's names for the ways to pad, and NumPy's.
PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class Conv2d(Module):
    """Slide `out_channels` filters over images: one matrix product of filters and windows.

    `weight` has shape `(out_channels, in_channels / groups, *kernel_size)`. Sizes are one number
    or `(rows, columns)`, and `padding` may also be "valid" or "same".

    >>> Conv2d(1, 16, 3, padding="same")(np.zeros((5, 1, 8, 8))).shape
    (5, 16, 8, 8)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = np.float32,
    ) -> None:
        positive_size("in_channels", in_channels)
        positive_size("out_channels", out_channels)
        if math.gcd(in_channels, out_channels) % positive_size("groups", groups):
            raise ValueError(
                "in_channels and out_channels must be multiples of groups, "
                f"but got {in_channels} and {out_channels} with groups={groups}."
            )
        if padding_mode not in PADDING_MODES:
            raise ValueError(f"padding_mode is one of {list(PADDING_MODES)}, not {padding_mode!r}.")
        self.in_channels, self.groups, self.padding_mode = in_channels, groups, padding_mode
        self.kernel_size, self.stride = _pair("kernel_size", kernel_size), _pair("stride", stride)
        self.dilation = _pair("dilation", dilation)
        self.margins = self._margins(padding)
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        draw, limit = random.generator().uniform, math.prod(shape[1:]) ** -0.5
        self.weight = Parameter(draw(-limit, limit, shape), "W", dtype)
        self.bias = Parameter(draw(-limit, limit, out_channels), "b", dtype) if bias else None

    def _margins(self, padding: int | Pair | str) -> tuple[Pair, ...]:
        """The padding before and after the rows, and before and after the columns."""
        if not isinstance(padding, str):
            return tuple((size, size) for size in _pair("padding", padding, least=0))
        if padding == "valid":
            return (0, 0), (0, 0)
        if padding != "same" or self.stride != (1, 1):
            raise ValueError(
                f"padding is a number, a pair, 'valid' or, at stride 1, 'same', but got "
                f"{padding!r} at stride {self.stride}."
            )
        lost = (gap * (size - 1) for size, gap in zip(self.kernel_size, self.dilation, strict=True))
        return tuple((total // 2, total - total // 2) for total in lost)

    def forward(self, x: Array) -> Tensor:
        x = as_tensor(x, self.weight.dtype)
        images, margins = _batch_last(self, x), self.margins
        if len(images) != self.in_channels:
            raise ValueError(
                f"Conv2d needs shape (batch, {self.in_channels}, height, width), but got "
                f"{x.shape}. Add a missing channel axis with x[:, None], and move channels that "
                "come last with x.transpose(0, 3, 1, 2)."
            )
        if self.padding_mode != "zeros":
            rows, columns = (
                np.pad(np.arange(length), margin, PADDING_MODES[self.padding_mode])  # type: ignore
                for length, margin in zip(x.shape[-2:], margins, strict=True)
            )
            images, margins = images[:, rows][:, :, columns], ((0, 0), (0, 0))
        y = convolve(images, self.weight, slide=_slide(self, images, margins), groups=self.groups)
        return _batch_first(y if self.bias is None else y + self.bias.reshape(-1, 1, 1, 1), like=x)


class MaxPool2d(Module):
    """The largest entry of each window. Entries that tie share the gradient evenly.

    `stride` is `kernel_size` unless given. `ceil_mode` keeps a last window that overhangs.

    >>> MaxPool2d(2)([[[1, 2, 0, 0], [3, 4, 0, 7]]])
    Tensor([[[4., 7.]]])
    """

    def __init__(
        self,
        kernel_size: int | Pair,
        stride: int | Pair | None = None,
        padding: int | Pair = 0,
        dilation: int | Pair = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else _pair("stride", stride)
        self.padding, self.dilation = _pair("padding", padding, 0), _pair("dilation", dilation)
        self.ceil_mode = ceil_mode
        if any(2 * pad > size for pad, size in zip(self.padding, self.kernel_size, strict=True)):
            raise ValueError(
                f"padding can be at most half of kernel_size, or some windows would hold only "
                f"padding, but got {padding} and {kernel_size}."
            )

    def forward(self, x: Array) -> Tensor:
        x = as_floats(as_tensor(x))
        images = _batch_last(self, x)
        # More padding at the end makes room for the window that overhangs.
        margins = tuple(
            (pad, min(pad + stride - 1, gap * (size - 1)) if self.ceil_mode else pad)
            for pad, stride, gap, size in zip(
                self.padding, self.stride, self.dilation, self.kernel_size, strict=True
            )
        )
        slide = _slide(self, images, margins)
        if (self.stride, self.dilation, margins) == (self.kernel_size, (1, 1), ((0, 0), (0, 0))):
            return _batch_first(tiles(images, slide).max(axis=(2, 4)), like=x)
        seen = windows(images, slide=slide, fill=-np.inf)
        return _batch_first(seen.max(axis=(1, 2)), like=x)


class Flatten(Module):
    """Each example as one row, to go from images to a `Linear` layer.

    >>> Flatten()(np.zeros((5, 16, 4, 4))).shape
    (5, 256)
    """

    def forward(self, x: Array) -> Tensor:
        x = as_tensor(x)
        return x.reshape(len(x), math.prod(x.shape[1:]))


def _pair(name: str, sizes: Any, least: int = 1) -> Pair:
    pair = tuple(sizes) if np.iterable(sizes) else (sizes, sizes)
    if len(pair) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in pair):
        raise ValueError(
            f"{name} is a whole number from {least} up, or a pair of them, but got {sizes!r}."
        )
    return int(pair[0]), int(pair[1])


def _slide(layer: Conv2d | MaxPool2d, images: Tensor, margins: tuple[Pair, ...]) -> Slide:
    stops: Any = []
    for axis, name in enumerate(("height", "width")):
        room = images.shape[1 + axis] + sum(margins[axis])
        span = layer.dilation[axis] * (layer.kernel_size[axis] - 1) + 1
        if span > room:
            raise ValueError(
                f"{type(layer).__name__}'s window spans {span} pixels, but the images' {name} is "
                f"{room} with padding. Use larger images, more padding or a smaller kernel_size."
            )
        stops.append((room - span) // layer.stride[axis] + 1)
    image = images.shape[1:3]
    return Slide(image, margins, layer.kernel_size, layer.stride, layer.dilation, tuple(stops))


def _batch_last(layer: Module, x: Tensor) -> Tensor:
    if x.ndim not in (3, 4):
        raise ValueError(
            f"{type(layer).__name__} needs shape (batch, channels, height, width), or one image "
            f"without the batch axis, but got {x.shape}. Turn rows of pixels into images with "
            "x.reshape(-1, channels, height, width)."
        )
    if not (x.node or x.name or x.requires_grad):
        x = x.detach().named("X")  # or pictures would start after the change of layout
    return x.transpose(1, 2, 3, 0) if x.ndim == 4 else x.reshape(*x.shape, 1)


def _batch_first(images: Tensor, like: Tensor) -> Tensor:
    """The user's layout again. No memory moves, so the next layer finds the batch still last."""
    return images.transpose(3, 0, 1, 2) if like.ndim == 4 else images.reshape(images.shape[:3])
