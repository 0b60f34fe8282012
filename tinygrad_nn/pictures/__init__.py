"""Pictures. flow.py draws the graph behind a tensor, and units.py draws a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..engine import Tensor
from ..engine.mode import switched
from ..nn import Module
from .flow import Flow
from .picture import Picture
from .units import draw_model

__all__ = ["Picture", "draw"]

LIMITS = range(8, 401)


def draw(
    subject: Tensor | Module,
    rules: bool = True,
    expand: Any = (),
    worksheet: bool = False,
    *,
    limit: int = 48,
    example: Any = None,
    title: str | None = None,
) -> Picture:
    """Draw the graph behind a tensor, with values and gradients, or a model's units and weights.

    It works before or after `backward()`, and changes no `.grad`.

    - `rules`: show the chain rule at each step.
    - `expand`: the modules to open, by path, class name or object, or True for all. A tensor's
      name keeps that tensor in sight.
    - `worksheet`: leave the gradients blank.
    - `limit`: the most boxes to draw before folding. A third of it limits the depth, and a fifth
      the width.
    - `example`: for a model, an input whose values to show in the units.

    >>> w = Tensor(3.0, requires_grad=True, name="w")
    >>> "∂y/∂w = 2w" in draw(w * w).source
    True
    """
    if not isinstance(subject, Tensor | Module):
        raise TypeError(
            f"draw takes a Tensor or a model, but got {type(subject).__name__}. "
            "Pass one result of a computation on Tensors, such as a loss."
        )
    if limit not in LIMITS:
        raise ValueError(f"limit is a number of boxes from 8 to {LIMITS[-1]}, not {limit!r}.")
    title = None if title is None else str(title)
    with np.errstate(all="ignore"), switched(observers=(), tracing=False):
        if isinstance(subject, Module):
            if expand:
                raise TypeError("expand= opens a graph. Draw the model's output or loss instead.")
            return draw_model(subject, example, worksheet, title)
        if example is not None:
            raise TypeError("example= is for drawing a model. A tensor's graph has its own values.")
        return Flow(subject, rules, expand, worksheet, int(limit)).picture(title)
