"""Rules go by position, but a primitive may be called with keywords, or rely on its defaults."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any


def call_by_position(op: Any, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    """Turn `op(x=tensor)` into `op(tensor)`."""
    names = list(inspect.signature(op.function).parameters)[len(inputs) :]
    if not names or names[0] not in options or len(inputs) >= len(op.rules):
        raise TypeError(f"{op.name} takes Tensors as inputs only. Pass them by position.")
    return op(*inputs, options.pop(names[0]), **options)


def with_defaults(rule: Any, function: Callable[..., Any]) -> Any:
    """`rule`, given the function's defaults for those of its arguments that a call left out."""
    if rule is None or not any(getattr(function, f"__{k}defaults__", None) for k in ("", "kw")):
        return rule
    wanted, signature = inspect.signature(rule).parameters, inspect.signature(function)

    def completed(g: Any, y: Any, *inputs: Any, **options: Any) -> Any:
        given = signature.bind(*inputs, **options).arguments
        left_out = [p for name, p in signature.parameters.items() if name not in given]
        defaults = {p.name: p.default for p in left_out if p.name in wanted}
        return rule(g, y, *inputs, **defaults, **options)

    return completed
