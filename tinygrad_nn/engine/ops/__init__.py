"""The operations. Importing a module registers its functions with NumPy."""

import numpy as np

from ..operators import FUNCTIONS
from . import (
    activations,
    elementwise,
    indexing,
    logic,
    products,
    rearranging,
    reductions,
    scans,
    shapes,
)

_ours = {id(theirs): ours for theirs, ours in FUNCTIONS.items()}
# Everything that `tn.f` offers, under each of NumPy's names for it.
BY_NAME = {
    **activations.ACTIVATIONS,
    "logsumexp": activations.logsumexp,
    "erfc": activations.erfc,
    **{name: _ours[id(theirs)] for name, theirs in vars(np).items() if id(theirs) in _ours},
}
del BY_NAME["identity"]  # np.identity is the unit matrix

__all__ = [
    "BY_NAME",
    "activations",
    "elementwise",
    "indexing",
    "logic",
    "products",
    "rearranging",
    "reductions",
    "scans",
    "shapes",
]
