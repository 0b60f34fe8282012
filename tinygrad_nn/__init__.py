"""Automatic differentiation on NumPy that shows the chain rule at work."""

import importlib
from typing import Any

from . import losses, nn, optim
from .engine import Tensor, no_grad, primitive, seed
from .engine.ops.activations import log_softmax, relu, sigmoid, softmax, softplus
from .engine.ops.elementwise import exp, log, tanh

__all__ = [
    "Tensor",
    "exp",
    "log",
    "log_softmax",
    "losses",
    "nn",
    "no_grad",
    "optim",
    "primitive",
    "relu",
    "seed",
    "sigmoid",
    "softmax",
    "softplus",
    "tanh",
]

# These load at first use, so that `import tinygrad_nn` costs little more than NumPy.
_LAZY = {
    "formulas": ["explain"],
    "pictures": ["draw"],
    "compiler": ["jit", "CompileError"],
    "train": ["fit", "History", "save", "load", "compare_sharing", "task_conflicts"],
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "sklearn"):
        return importlib.import_module(f".{name}", __name__)
    for package, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f".{package}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
