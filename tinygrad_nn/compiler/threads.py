"""Helper threads. They spin in native code while there is work, and sleep when there is none."""

from __future__ import annotations

import contextlib
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from .kernels.code import address
from .plan import aligned

MOST_THREADS = 8
PATIENCE = 20_000  # spins, about a millisecond in all, before an idle helper goes to sleep

_mailboxes = aligned((MOST_THREADS, 16), np.dtype(np.int64))  # two cache lines each


def cores() -> int:
    """How many threads a step may use, by the CPU affinity and `OMP_NUM_THREADS`."""
    if os.name != "posix":
        return 1
    affinity = getattr(os, "sched_getaffinity", None)  # macOS has none
    allowed = len(affinity(0)) if affinity else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return max(1, min(allowed, int(asked) if asked.isdigit() else allowed, MOST_THREADS))


def mailbox(thread: int) -> int:
    return address(_mailboxes[thread])


def yield_address() -> int:
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value or 0


def wake(thread: int, serve: Callable[[], None]) -> None:
    """Have a helper run `serve`, unless it is still serving."""
    with _lock:
        if thread not in _serving or _serving[thread].done():
            # While Python shuts down there are no helpers to be had, and the step does without.
            with contextlib.suppress(RuntimeError):
                _serving[thread] = _pool.submit(serve)


def _reset() -> None:
    global _pool, _lock
    _pool, _lock = ThreadPoolExecutor(MOST_THREADS, "tinygrad_nn"), threading.Lock()
    _mailboxes[...] = 0
    _serving.clear()


_pool: ThreadPoolExecutor
_lock: threading.Lock
_serving: dict[int, Future[None]] = {}
_reset()
if os.name == "posix":
    os.register_at_fork(after_in_child=_reset)  # a child has none of its parent's threads
