"""Automatic differentiation on NumPy that shows the chain rule at work.

Beside the names listed here, `tn.f` is there for each NumPy function `np.f` that works on Tensors,
and for each activation. docs/functions.md lists them.
"""

import importlib as _importlib
import typing as _typing

from . import losses, nn, optim
from .engine import (
    GradientError,
    Tensor,
    detect_anomaly,
    grad,
    gradcheck,
    gradients,
    hessian,
    jacobian,
    jvp,
    no_grad,
    primitive,
    seed,
    value_and_grad,
    vjp,
)
from .engine.ops import BY_NAME as _FUNCTIONS

__all__ = [
    "GradientError",
    "Tensor",
    "detect_anomaly",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "jacobian",
    "jvp",
    "losses",
    "nn",
    "no_grad",
    "optim",
    "primitive",
    "seed",
    "value_and_grad",
    "vjp",
]

if _typing.TYPE_CHECKING:
    from . import datasets as datasets
    from . import sklearn as sklearn
    from .compiler import CompileError as CompileError
    from .compiler import jit as jit
    from .formulas import explain as explain
    from .pictures import draw as draw
    from .train import History as History
    from .train import compare_sharing as compare_sharing
    from .train import fit as fit
    from .train import load as load
    from .train import save as save
    from .train import task_conflicts as task_conflicts

globals().update(_FUNCTIONS)

# These load at first use, so that `import tinygrad_nn` costs little more than NumPy.
_LAZY = {
    "explain": "formulas",
    "draw": "pictures",
    **dict.fromkeys(["jit", "CompileError"], "compiler"),
    **dict.fromkeys(
        ["fit", "History", "save", "load", "compare_sharing", "task_conflicts"], "train"
    ),
    "datasets": "datasets",
    "sklearn": "sklearn",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _importlib.import_module(f".{_LAZY[name]}", __name__)
    return module if name == _LAZY[name] else getattr(module, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
