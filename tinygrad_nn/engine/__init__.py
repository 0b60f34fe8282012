"""Tensors, primitives and the backward pass. Read tensor.py, primitive.py, then backward.py."""

from . import ops
from .anomaly import detect_anomaly
from .checking import GradientError, gradcheck
from .derivatives import grad, gradients, hessian, jacobian, jvp, value_and_grad, vjp
from .mode import no_grad
from .primitive import Node, Primitive, as_tensor, primitive
from .random import seed
from .tensor import Array, Tensor

__all__ = [
    "Array",
    "GradientError",
    "Node",
    "Primitive",
    "Tensor",
    "as_tensor",
    "detect_anomaly",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "jacobian",
    "jvp",
    "no_grad",
    "ops",
    "primitive",
    "seed",
    "value_and_grad",
    "vjp",
]
