"""The switches that say how operations run. Each thread has its own."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from .primitive import Node, Primitive
    from .tensor import Tensor

Event = Literal["create", "read", "write", "read grad", "write grad", "branch", "leave"]


class Observer:
    """Watches the engine work. `detect_anomaly` and the compiler's tracer are observers."""

    def applied(self, node: Node) -> None:
        """A primitive has computed `node.value`."""

    def failed(self, op: Primitive) -> None:
        """A primitive has raised."""

    def contributed(self, node: Node, position: int, contribution: Any) -> None:
        """The backward pass has run the rule for one input of `node`."""

    def noticed(self, event: Event, tensor: Tensor) -> None:
        """`tensor` is about to be used in the way that `event` names."""


class Mode(threading.local):
    recording: bool = True  # do operations build a graph?
    tracing: bool = False  # must all arithmetic run on Tensors, so that observers see it?
    observers: tuple[Observer, ...] = ()
    stream: int = 0  # which of many unrelated sequences `random.uniform` draws from
    call: Any = None  # the call of a layer in progress, which new nodes remember


mode = Mode()


@contextmanager
def switched(**switches: Any) -> Iterator[None]:
    """Set some of the mode's switches for the length of a `with` block."""
    before = {name: getattr(mode, name) for name in switches}
    try:
        vars(mode).update(switches)
        yield
    finally:
        vars(mode).update(before)


def no_grad() -> AbstractContextManager[None]:
    """Compute without recording a graph, as in `with tn.no_grad(): w -= 0.1 * w.grad`."""
    return switched(recording=False)
