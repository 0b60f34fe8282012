"""Tensors, primitives and the backward pass. Read tensor.py, primitive.py, then backward.py."""

from . import ops
from .mode import no_grad
from .primitive import Node, Primitive, as_tensor, primitive
from .random import seed
from .tensor import Array, Tensor

__all__ = [
    "Array",
    "Node",
    "Primitive",
    "Tensor",
    "as_tensor",
    "no_grad",
    "ops",
    "primitive",
    "seed",
]
