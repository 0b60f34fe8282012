"""A rule that calls SciPy cannot run on tracked Tensors. It still gives first derivatives."""

from typing import NoReturn

from .primitive import Node, as_tensor, primitive
from .tensor import Array, Tensor
from .zeros import without_false_nans

NEEDS_ARRAYS = TypeError, ValueError, AttributeError  # as from SciPy, `out[i] = g`, or `g.flat`


def _refuse(g: Array, y: Array, part: Array, source: Array, rule: str) -> NoReturn:
    raise TypeError(
        f"The rule of {rule} runs on arrays only, so it has no derivative of its own. "
        "Write it with NumPy's functions, or wrap those that it calls in tn.primitive."
    )


@primitive(lambda g, y, part, source, rule: g, _refuse)
def _unrecorded(part: Array, source: Array, *, rule: str) -> Array:
    """`part`, which depends on `source` in a way that the graph does not know."""
    return part


def run_on_arrays(node: Node, position: int, g: Tensor, y: Tensor, careful: bool) -> Tensor:
    """The result of a rule, marked so that differentiating it again raises."""
    rule, name, values = node.op.rules[position], node.op.name, node.input_values
    try:  # mostly `g` is only multiplied, and to record that is enough for `jvp`
        part = rule(g, y.numpy(), *values, **node.options)
    except NEEDS_ARRAYS:
        part = _unrecorded(rule(g.numpy(), y.numpy(), *values, **node.options), g, rule=name)
    if careful:
        part = without_false_nans(part, node, position, g.numpy(), y.numpy(), values)
    return _unrecorded(as_tensor(part), y, rule=name)
