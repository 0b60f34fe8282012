"""A recording, made runnable: its program in native code, wired to the tensors that it uses."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from operator import attrgetter, is_
from typing import Any

import numpy as np

from ..engine import Array, Tensor
from ..engine.tensor import wrap
from . import machine, threads
from .plan import Plan, aligned
from .recording import Recording
from .runner import Runner, kernels_of
from .simplify import simplify
from .watch import set_flags

_VALUE, _GRAD = attrgetter("_value"), attrgetter("_grad")


class NativeStep:
    """Does what the recorded call did, for as long as that is what the function would do."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.machine = recording, machine.host()
        self.program = simplify(recording.program)
        self.trained = [tensor for tensor in recording.state if tensor.requires_grad]
        self._lay_out(recording.state)

    def _lay_out(self, resident: Sequence[Tensor]) -> None:
        """Work on the memory of the `resident` tensors directly, and copy the others in and out."""
        inputs, state = self.program.inputs, self.recording.state
        places = dict(zip(state, inputs[len(inputs) - len(state) :], strict=True))
        homes = {tensor: home for tensor in resident if (home := _borrow(tensor)) is not None}
        self.resident, self.homes = list(homes), list(homes.values())
        by_value = {places[tensor]: home for tensor, home in homes.items()}
        self.plan = plan = Plan(self.program, by_value, self.machine.target, threads.cores())
        self.home_ids = set(map(id, self.homes))
        self.visitors = [tensor for tensor in state if tensor not in homes]
        passing = [*inputs[: len(inputs) - len(state)], *(places[t] for t in self.visitors)]
        self.inputs = [plan.array(value) for value in passing]
        self.write_backs = [
            (t, plan.array(places[t])) for t in self.visitors if places[t] in plan.program.updates
        ]
        self.outputs = [plan.array(value) for value in plan.program.outputs]
        self.epoch: Any = None  # its loop over a data set, where BatchLoop has made one
        vars(self).pop("runner", None)

    @functools.cached_property
    def runner(self) -> Runner:
        return Runner(self.plan.jobs, self.plan.failed, self.machine)

    @functools.cached_property
    def nbytes(self) -> int:
        """The memory that the step keeps for its intermediate results."""
        return sum(v.size * v.dtype.itemsize for group in self.plan.groups for v in group.kept)

    def kernels_to_compile(self) -> int:
        return len(self.machine.missing(kernels_of(self.plan.jobs)))

    def ready(self) -> bool:
        """Would the function do again what it did when it was recorded?"""
        recording = self.recording
        if not recording.holds():
            return False
        for tensor in self.trained:
            if tensor.unlabelled is not None:
                return False
        for tensor in recording.grads_absent:
            if tensor._grad is not None:
                return False
        for tensor in recording.grads_fed:
            if tensor._grad is None:
                return False
        if not all(map(is_, map(_VALUE, self.resident), self.homes)):  # after `w.data = ...`
            pairs = list(zip(self.resident, self.homes, strict=True))
            if any(t.shape != home.shape or t.dtype != home.dtype for t, home in pairs):
                return False
            self._lay_out([tensor for tensor, home in pairs if tensor._value is home])
        return True

    def run(self, fed: list[Array]) -> bool:
        """Do the step. If the data would take it down another path, do nothing and return False."""
        if not self.home_ids.isdisjoint(map(id, fed)):  # an argument is also part of the state
            return False
        if self.visitors or self.recording.grads_fed:
            others = [*map(_GRAD, self.recording.grads_fed), *self.visitors]
            fed = [*fed, *map(_VALUE, others)]
            if any(
                (a.shape, a.dtype) != (b.shape, b.dtype)
                for a, b in zip(fed, self.inputs, strict=True)
            ):
                return False
        for place, array in zip(self.inputs, fed, strict=True):
            place[...] = array
        if not self.runner.run():
            return False
        self.publish()
        return True

    def publish(self) -> None:
        """Hand out what the step has left in its own memory."""
        for tensor, array in self.write_backs:
            tensor._write(array.copy())
        for tensor in self.recording.grads_cleared:
            tensor._grad = None
        if self.recording.flags:
            set_flags(self.recording.flags)
        outputs = iter(self.outputs)
        for tensor in self.recording.grads_set:
            tensor._grad = wrap(next(outputs).copy())
        for tensor in self.recording.noted:
            tensor.unlabelled = np.True_ if next(outputs) else None

    def result(self) -> Any:
        return self.recording.filled(lambda position: self.outputs[position].copy())


def _borrow(tensor: Tensor) -> np.ndarray | None:
    """The tensor's own memory, lent as `.data` lends it, so that graphs keep copies of it."""
    if not tensor._lent:
        home = aligned(tensor.shape, tensor.dtype)
        home[...] = tensor._value
        tensor._value, tensor._lent = home, True
    return tensor._value if tensor._value.flags.c_contiguous else None
