"""All that a run needs to go on exactly as it would have: weights, moments and random state."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine import Tensor, random
from ..nn import Module
from ..nn.module import fitting
from ..optim import Optimizer

# Arrays under "model/..." and "optimizer/...", and a few values that JSON can hold.
State = tuple[dict[str, np.ndarray], dict[str, Any]]


def capture(model: Module, optimizer: Optimizer | None) -> State:
    arrays = {f"model/{path}": array for path, array in model.state_dict().items()}
    if optimizer is None:
        return arrays, {}
    arrays |= {f"optimizer/{k}": t.numpy() for k, t in _tensors(model, optimizer).items()}
    kind, settings = type(optimizer).__name__, _settings(optimizer)
    return arrays, {"optimizer": kind, "settings": settings, "random": random.get_state()}


def restore(state: State, model: Module, optimizer: Optimizer | None) -> None:
    """Put a captured state in place. If any part does not fit, nothing changes."""
    arrays, facts = state

    def under(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    if optimizer is None:
        model.load_state_dict(under("model/"))
        return
    if (kind := facts.get("optimizer")) != type(optimizer).__name__:
        raise ValueError(
            f"The saved state is for {kind or 'no optimiser'}, not {type(optimizer).__name__}. "
            "Leave the optimiser out to load the model alone."
        )
    moments = fitting(_tensors(model, optimizer), under("optimizer/"), "optimiser")
    model.load_state_dict(under("model/"))
    for tensor, value in moments:
        tensor.assign(value)
    for name, own in _settings(optimizer).items():
        value = facts["settings"].get(name, own)
        setattr(optimizer, name, tuple(value) if isinstance(own, tuple) else value)
    random.set_state(facts["random"])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Draw from `seed` inside this block, and leave the user's random numbers as they were."""
    before = random.get_state()
    random.seed(seed)
    try:
        yield
    finally:
        random.set_state(before)


def _tensors(model: Module, optimizer: Optimizer) -> dict[str, Tensor]:
    """The optimiser's state, named by the model's paths so that its order does not matter."""
    paths: dict[Tensor, str] = {parameter: path for path, parameter in model.named_parameters()}
    tensors = {"steps": optimizer.steps}
    for i, (parameter, state) in enumerate(zip(optimizer.params, optimizer.state, strict=True)):
        tensors |= {f"{paths.get(parameter, f'#{i}')}/{k}": t for k, t in state.items()}
    return tensors


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    """The numbers that the optimiser was made with. A schedule is code, and is not among them."""

    def numeric(value: Any) -> bool:
        values = value if isinstance(value, tuple) and value else (value,)
        return all(isinstance(each, float | int) for each in values)

    settings = {"lr": optimizer.lr, **vars(optimizer)}
    return {k: v for k, v in settings.items() if numeric(v) and not k.startswith("_")}
