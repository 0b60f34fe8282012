"""`jit`: for each call, choose between native code, tracing and plain Python."""

from __future__ import annotations

import functools
import math
import sys
import threading
import types
import warnings
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..engine import Array
from ..engine.mode import mode
from .arguments import Arguments, signature
from .listing import listing
from .plan import work_of
from .recording import Recording

if TYPE_CHECKING:
    from .native import NativeStep

MOST_SIGNATURES = 64  # shapes and numbers of the arguments
MOST_VARIANTS = 8  # for one signature: training and evaluation, say, or the arms of an `if`
MOST_BYTES = 1 << 28  # for the programs of other signatures than the latest
FEW = 8  # signatures; beyond so many, each must first show that it comes up often
OFTEN = 32  # calls
PATIENCE = 8  # traces in a row that lead nowhere, before tracing becomes occasional

# Rough costs in seconds, which only decide whether `compile="auto"` compiles.
EAGER_OPERATION, EAGER_WORK = 1.5e-6, 1e-11
PLAN_OPERATION, COMPILE_KERNEL = 3e-5, 2e-3
FIRST_OPERATION = 2e-4  # to plan and compile, while no kernel is there to be used again

EVER_NEW = (
    "keeps getting new shapes, numbers or objects as arguments. Pass arrays, in tuples, lists or "
    "dicts: `np.array(number)` for a number, and `.to_numpy()` for a DataFrame"
)
CHANGES = "changes {} on each call. Keep state in a Tensor and use .assign, or return the value"
UNSTEADY = "depends on {}, which changes on each call. Keep it in a Tensor, or pass it as an array"
ERRATIC = "takes many different paths, or reads a clock or the like. Choose with tn.where, not `if`"


class CompileError(RuntimeError):
    """A step cannot run as native code."""


@dataclass
class Variants:
    """What is known for one signature, most recent first."""

    native: list[NativeStep] = field(default_factory=list)
    seen_once: deque[Recording] = field(default_factory=lambda: deque(maxlen=MOST_VARIANTS))
    misses: int = 0  # calls in a row that no native step could take
    wait: float = 0  # calls to run as Python before any is traced


class Jit:
    """A function that runs as native code. Make one with `jit`."""

    def __init__(self, function: Callable[..., Any], on_obstacle: Callable[[str], None]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.on_obstacle = function, on_obstacle
        self.known: dict[Hashable, Variants] = {}
        self.latest: Recording | None = None
        self.variants = Variants()  # those of the latest call
        self.calls_to_come = math.inf
        self.native_calls = 0
        self.lock = threading.Lock()  # native steps own their memory, so one call at a time

    def __call__(self, *args: Any, **options: Any) -> Any:
        if mode.observers or not self.lock.acquire(False):
            return self._plainly(args, options)
        try:
            fed: list[Array] = []
            key = (mode.recording, *[signature(argument, fed) for argument in args])
            if options:
                key += (signature(options, fed),)
            self.variants = variants = self.known.get(key) or self._new(key)
            for i, step in enumerate(variants.native):
                if step.ready() and step.run(fed):
                    if i:
                        variants.native.insert(0, variants.native.pop(i))
                    self.latest, variants.misses = step.recording, 0
                    self.native_calls += 1
                    return step.result()
            if variants.wait > 0:
                variants.wait -= 1
                return self._plainly(args, options)
            return self._trace(variants, args, options)
        finally:
            self.lock.release()

    def _new(self, key: Hashable) -> Variants:
        if len(self.known) >= MOST_SIGNATURES:
            idle = [key for key, variants in self.known.items() if not variants.native]
            del self.known[next(iter(idle or self.known))]
            if len(idle) > MOST_SIGNATURES // 2:
                self.on_obstacle(EVER_NEW)
        return self.known.setdefault(key, Variants(wait=OFTEN if len(self.known) >= FEW else 0))

    def _plainly(self, args: Any, options: dict[str, Any]) -> Any:
        return Arguments(args, options).call(self.function)

    def _trace(self, variants: Variants, args: Any, options: dict[str, Any]) -> Any:
        """Make the call in Python. Compile once two calls have done just the same thing."""
        try:
            self.latest = recording = Recording(self.function, args, options)
        finally:
            mode.tracing, mode.observers = False, ()  # even if Ctrl-C cut the tracer's exit short
        result = recording.hand_over()
        variants.misses += 1
        if recording.obstacle or variants.misses >= PATIENCE:
            # Tracing is slow, so a function that keeps resisting is traced ever more rarely. It
            # takes two traces in a row to compile.
            variants.wait = 0 if variants.misses % 2 else 2**variants.misses
        if recording.obstacle:
            self.on_obstacle(recording.obstacle)
        elif (budget := _budget(recording, self.calls_to_come)) <= 0:
            variants.wait = math.inf
        elif recording.flags is None:
            if variants.misses > 2:  # a first call may well set something up
                self.on_obstacle(CHANGES.format(recording.snapshots[0].culprit()))
        else:
            if variants.misses == PATIENCE:
                before = variants.seen_once[0] if variants.seen_once else recording
                culprit = before.snapshots[0].culprit()
                self.on_obstacle(ERRATIC if before.holds() else UNSTEADY.format(culprit))
            self._learn(recording, variants, budget)
        return result

    def _learn(self, recording: Recording, variants: Variants, budget: float) -> None:
        for step in variants.native:
            if recording.same_as(step.recording):  # what changed makes no difference
                step.recording.snapshots.extendleft(recording.snapshots)
                return
        if any(map(recording.same_as, variants.seen_once)):
            self._compile(recording, variants, budget)
        else:
            variants.seen_once.appendleft(recording)

    def _compile(self, recording: Recording, variants: Variants, budget: float) -> None:
        from .native import NativeStep

        step = NativeStep(recording)
        if budget > COMPILE_KERNEL * step.kernels_to_compile():
            variants.native, variants.wait = [step, *variants.native][:MOST_VARIANTS], 0
            self._free_memory(keep=variants)
        else:
            variants.wait = math.inf

    def _free_memory(self, keep: Variants) -> None:
        """Each program has memory of its own, so drop the oldest when they take too much."""
        others = [variants for variants in self.known.values() if variants is not keep]
        held, limit = 0, max(MOST_BYTES, 2 * keep.native[0].nbytes)
        for variants in reversed(others):
            held += sum(step.nbytes for step in variants.native)
            if held > limit and variants.native:
                variants.native, variants.wait = [], OFTEN

    @property
    def source(self) -> str:
        """The fused program of the latest call."""
        if self.latest is None:
            raise CompileError("There is no program yet. Call the function first.")
        if self.latest.obstacle:
            raise CompileError(f"There is no program, because the function {self.latest.obstacle}.")
        return listing(self.latest)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """Native code stays behind. A decorated function goes by its name, as functions do."""
        name = getattr(self.function, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return jit, (self.function,)


def _budget(recording: Recording, calls: float) -> float:
    """The seconds that native code would save over so many calls, or 0 if too few to plan for."""
    values = recording.program.values()
    saving = calls * sum(EAGER_OPERATION + EAGER_WORK * work_of(value) for value in values)
    each = PLAN_OPERATION if "llvmlite.binding" in sys.modules else FIRST_OPERATION
    return saving if saving > 2 * each * len(values) else 0


def jit(function: Callable[..., Any]) -> Jit:
    """Compile a function of arrays and Tensors, backward pass and optimiser step included.

    The first two calls are traced, and later ones run as native code. A compiled call does what
    the plain function would do: when shapes, numbers or branches change it is traced again, and
    a function that cannot be compiled runs as Python, with a warning that says why.

    >>> import numpy as np
    >>> norm = jit(lambda x: (x * x).sum() ** 0.5)
    >>> norm(np.array([3.0, 4.0])).item()
    5.0
    """
    name = getattr(function, "__name__", type(function).__name__)

    @functools.cache
    def warn(obstacle: str) -> None:
        warnings.warn(f"tn.jit runs {name} as plain Python, because it {obstacle}.", stacklevel=4)

    return Jit(function, warn)
