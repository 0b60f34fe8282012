"""Fusion: gather operations of one shape into loops, so that their results stay in registers."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from .kernels.arithmetic import REDUCTIONS
from .kinds import kind_of, reduced_axes
from .program import Program, Value

LONGEST_LOOP = 200  # operations; LLVM's time grows faster than the length of a loop's body


@dataclass(eq=False)
class Group:
    """Operations that run as one kernel."""

    kind: str
    values: list[Value]
    axes: tuple[int, ...] | None = None  # those that a loop's reductions run over
    kept: list[Value] = field(default_factory=list)  # the results that go to memory

    @property
    def operands(self) -> list[Value]:
        inside = set(self.values)
        return list(dict.fromkeys(x for v in self.values for x in v.inputs if x not in inside))


def domain(value: Value) -> tuple[int, ...]:
    """The shape that the loop for `value` runs over."""
    return value.inputs[0].shape if _ends_a_loop(value) else value.shape


def _ends_a_loop(value: Value) -> bool:
    return value.op in REDUCTIONS or value.op == "forbid"


def storage(value: Value) -> Value:
    """The value whose memory `value` lies in."""
    while kind_of(value) == "view":
        value = value.inputs[0]
    return value


def copy_of(value: Value) -> Value:
    return Value("identity", value.shape, value.dtype, (value,), function=np.copy)


def add_copies(program: Program) -> Program:
    """Copy where a view will not do: under a reshape that reorders, and for what is handed out."""

    def reshapable(value: Value) -> Value:
        if value.op != "reshape" or kind_of(value) != "view":
            return value
        source = x = value.inputs[0]
        while source.op == "reshape" and kind_of(source) == "view":
            source = source.inputs[0]
        only_ones = [n for n in x.shape if n != 1] == [n for n in value.shape if n != 1]
        return value if only_ones or kind_of(source) != "view" else value.on((copy_of(x),))

    program = program.rewritten(reshapable)
    updates: dict[Value, Value] = {}
    taken: set[Value] = set()
    for state, value in program.updates.items():
        own = kind_of(value) not in ("view", "given") and value not in taken
        updates[state] = value if own else copy_of(value)
        taken.add(value)
    outputs = [copy_of(x) if storage(x) in updates else x for x in program.outputs]
    return Program(program.inputs, program.effects, outputs, updates)


def fuse(program: Program) -> list[Group]:
    """The program's kernels, in the order to run them."""
    values = program.values()
    kinds = {value: kind_of(value) for value in values}
    groups = [group for stage in _stages(values, kinds) for group in _connect(stage, kinds)]
    group_of = {value: group for group in groups for value in group.values}
    needed = {*program.outputs, *program.updates.values()}
    needed.update(x for v in values for x in v.inputs if group_of.get(x) is not group_of.get(v))
    for group in groups:
        group.kept = [v for v in group.values if v in needed or group.kind != "loop"]
    return groups


def _stages(values: list[Value], kinds: dict[Value, str]) -> list[list[Value]]:
    """Put each operation as late as it can go, so that it meets the loop that wants its result.

    Stages count back from the end. Stage 0 has no check and no call to Python, so it cannot
    fail, and may write new weights straight over the old.
    """
    stage: dict[Value, int] = defaultdict(int)
    uses, opaque_ahead = Counter(x for value in values for x in value.inputs), 0
    for value in reversed(values):
        kind = kinds[value]
        if value.op in ("forbid", "opaque"):  # an opaque call waits for the checks before it
            stage[value] = max(stage[value], opaque_ahead + 1)
        elif kind == "numpy":
            stage[value] = max(stage[value], 1)
        if value.op == "opaque":
            opaque_ahead = stage[value]
        for x in value.inputs:
            same_loop = kind == kinds[x] == "loop" and not _ends_a_loop(x)
            # A number that many use, such as the learning rate, must not tie them all together.
            same_loop = same_loop and x.shape == domain(value) and (x.size > 1 or uses[x] < 4)
            stage[x] = max(stage[x], stage[value] + (not same_loop and kinds[x] != "view"))
    members = defaultdict(list)
    for value in values:
        if kinds[value] not in ("given", "view"):
            members[stage[value]].append(value)
    return [members[number] for number in sorted(members, reverse=True)]


def _connect(stage: list[Value], kinds: dict[Value, str]) -> list[Group]:
    """The kernels of one stage. Loops join if one feeds the other, or both read one array."""
    holder: dict[Value, Group] = {}  # for an array, the loop that has it in a register
    joined: dict[Group, Group] = {}  # a union-find: each group leads to the one that it joined

    def current(group: Group) -> Group:
        while group in joined:
            joined[group] = joined.get(joined[group], joined[group])
            group = joined[group]
        return group

    groups = {value: Group(kinds[value], []) for value in stage}
    loops = [value for value in stage if kinds[value] == "loop"]
    for value in loops:
        if value.op not in REDUCTIONS:
            for x in value.inputs:
                if x.shape == domain(value) and (x in holder or x.size > 1):
                    ours, theirs = (
                        current(groups[value]),
                        current(holder.setdefault(x, groups[value])),
                    )
                    if ours is not theirs:
                        joined[ours] = theirs
            holder[value] = groups[value]
    alone = []
    for value in loops:
        if value.op in REDUCTIONS:
            axes, x = reduced_axes(value), value.inputs[0]
            # A loop runs along one set of axes, and is only quick if the last is among them.
            host = current(holder[x]) if x in holder else None
            if host and host.axes in (None, axes) and len(x.shape) - 1 in axes:
                groups[value] = host
            else:
                alone.append(groups[value])
            groups[value].axes = axes
    for value in stage:
        current(groups[value]).values.append(value)
    together = dict.fromkeys(current(group) for group in groups.values() if group not in alone)
    return [
        Group(group.kind, group.values[start : start + LONGEST_LOOP], group.axes)
        for group in (*together, *alone)
        for start in range(0, len(group.values), LONGEST_LOOP)
    ]
