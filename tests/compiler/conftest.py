import ctypes
import functools
import math
import mmap
import os

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.compiler import machine, native, plan, threads

OLDER = {
    "avx2": ("haswell", "+avx,+avx2,+fma"),
    "sse2": ("x86-64", "+sse2"),
}


@functools.cache
def older_machine(name):
    return machine.Machine(machine.llvm.get_process_triple(), *OLDER[name])


@pytest.fixture(params=["host", *OLDER])
def processor(request, monkeypatch):
    """Compile for this processor, and for older ones whose code it can run."""
    if request.param != "host":
        if not machine.llvm.get_host_cpu_features().get(request.param):
            pytest.skip(f"this processor has no {request.param}")
        monkeypatch.setattr(machine, "host", lambda: older_machine(request.param))


@pytest.fixture
def three_threads(monkeypatch):
    """Share even the smallest step among threads."""
    monkeypatch.setattr(threads, "cores", lambda: 3)
    monkeypatch.setattr(plan, "WORK_PER_THREAD", 1)


@pytest.fixture(params=["end", "start"])
def fenced_memory(request, monkeypatch):
    """Put every array against a page that cannot be touched, so that a stray access crashes."""
    if os.name != "posix":
        pytest.skip("needs mprotect")
    protect, page = ctypes.CDLL(None).mprotect, mmap.PAGESIZE

    def fenced(shape, dtype):
        size = math.prod(shape) * dtype.itemsize
        pages = -(-size // page) + 2
        memory = np.frombuffer(mmap.mmap(-1, pages * page), np.uint8)
        for fence in (0, pages - 1):
            assert protect(ctypes.c_void_p(memory.ctypes.data + fence * page), page, 0) == 0
        start = page if request.param == "start" else (pages - 1) * page - size
        return np.ndarray(shape, dtype, memory.data, start)

    monkeypatch.setattr(plan, "aligned", fenced)
    monkeypatch.setattr(native, "aligned", fenced)


@pytest.fixture
def natively():
    """`natively(f, *arrays)` is what f gives when it runs as native code."""

    def run(function, *arrays, numpy_calls=None):
        compiled = tn.jit(function)
        with np.errstate(all="ignore"):
            for _ in range(3):
                result = compiled(*arrays)
        assert compiled.native_calls == 1
        if numpy_calls is not None:
            assert compiled.source.count("numpy:") == numpy_calls, compiled.source
        return [x.numpy() for x in result] if isinstance(result, list | tuple) else result.numpy()

    return run
