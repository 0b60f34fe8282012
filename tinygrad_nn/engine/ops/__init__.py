"""The operations. Importing a module registers its functions with NumPy."""

from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ..operators import FUNCTIONS
from . import (
    activations,
    curves,
    einsum,
    elementwise,
    indexing,
    linalg,
    logic,
    products,
    rearranging,
    reductions,
    scans,
    shapes,
    special,
    statistics,
)

__all__ = [
    "BY_NAME",
    "activations",
    "curves",
    "einsum",
    "elementwise",
    "indexing",
    "linalg",
    "logic",
    "products",
    "rearranging",
    "reductions",
    "scans",
    "shapes",
    "special",
    "statistics",
]


def _covered(module: ModuleType) -> dict[str, Any]:
    """Our functions, under each of the names that they have in one of NumPy's modules."""
    ours = {id(theirs): function for theirs, function in FUNCTIONS.items()}
    return {name: ours[id(theirs)] for name, theirs in vars(module).items() if id(theirs) in ours}


# Everything that `tn.f` offers.
BY_NAME: dict[str, Any] = {
    **{name: f for name, f in activations.ACTIVATIONS.items() if f is not shapes.identity},
    "logsumexp": activations.logsumexp,
    "erfc": special.erfc,
    "linalg": SimpleNamespace(**_covered(np.linalg)),
    **_covered(np),
}
