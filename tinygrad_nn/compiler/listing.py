"""A fused program as text, for people to read."""

from __future__ import annotations

from .fuse import add_copies, domain, fuse
from .kinds import kind_of
from .program import Value
from .recording import Recording
from .simplify import simplify

SIGNS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "matmul": "@"},
    **{"less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
    **{"equal": "==", "not_equal": "!=", "bitwise_and": "&", "bitwise_or": "|"},
}


def listing(recording: Recording) -> str:
    """One paragraph for each kernel. Only results that are given a shape go to memory."""
    program = add_copies(simplify(recording.program))
    passing = len(program.inputs) - len(recording.state)
    names = {value: f"x{i}" for i, value in enumerate(program.inputs[:passing])}
    for i, (tensor, value) in enumerate(
        zip(recording.state, program.inputs[passing:], strict=True)
    ):
        names[value] = f"{tensor.name if (tensor.name or '').isidentifier() else 'state'}_{i}"

    def spelled(value: Value) -> str:
        if value.op == "constant":
            return f"constant({_type(value)})" if value.shape else str(value.data)
        return expression(value) if kind_of(value) == "view" else names[value]

    def expression(value: Value) -> str:
        inputs = list(map(spelled, value.inputs))
        if value.op in SIGNS:
            return f" {SIGNS[value.op]} ".join(inputs)
        if value.op == "transpose" and value.options["axes"] == (1, 0):
            return f"{inputs[0]}.T"
        options = [
            f"{k}={getattr(v, '__name__', v)}" for k, v in value.options.items() if v is not False
        ]
        return f"{value.op}({', '.join(inputs + options)})"

    lines = [f"input {name}: {_type(value)}" for value, name in names.items()]
    for group in fuse(program):
        first = group.values[0]
        lines.append(
            f"loop over {list(domain(first))}:" if group.kind == "loop" else f"{group.kind}:"
        )
        for value in group.values:
            names[value] = f"t{len(names) - len(program.inputs)}"
            stored = f": {_type(value)}" if value in group.kept else ""
            assigned = "" if value.op == "forbid" else f"{names[value]}{stored} = "
            lines.append(f"    {assigned}{expression(value)}")
    lines += [f"update {names[state]} = {spelled(new)}" for state, new in program.updates.items()]
    return "\n".join([*lines, f"return {', '.join(map(spelled, program.outputs))}"])


def _type(value: Value) -> str:
    return f"{value.dtype}{list(value.shape)}"
