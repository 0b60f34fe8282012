"""LLVM: from kernels to machine code. Each kernel is compiled once in a process."""

from __future__ import annotations

import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Iterable

import llvmlite.binding as llvm

from .kernels.code import Code, Kernel, Target
from .kernels.control import WALK


class Machine:
    """A processor, and the kernels that have been compiled for it."""

    def __init__(self, triple: str, cpu: str, features: str) -> None:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        has, x86 = features.split(","), triple.startswith("x86")
        vector_bytes = 64 if "+avx512f" in has else 32 if "+avx" in has else 16
        self.target = Target(vector_bytes, 16 if x86 and vector_bytes < 64 else 32, x86)
        self.back_end = llvm.Target.from_triple(triple).create_target_machine(
            cpu=cpu, features=features, opt=1, jit=True
        )
        self.addresses: dict[Kernel, int] = {}
        self.lock = threading.Lock()

    def module(self, kernels: dict[str, Kernel], extra: str = "") -> llvm.ModuleRef:
        declarations, functions = set(), [extra]
        for name, kernel in kernels.items():
            code = Code(self.target)
            kernel.write(code)
            functions.append(code.function(name))
            declarations |= code.declarations
        bits = 8 * self.target.vector_bytes
        attributes = f'attributes #0 = {{ nounwind "min-legal-vector-width"="{bits}" }}'
        module = llvm.parse_assembly("\n".join([*sorted(declarations), *functions, attributes]))
        module.triple = self.back_end.triple
        module.verify()
        return module

    @functools.cached_property
    def engine(self) -> llvm.ExecutionEngine:
        return llvm.create_mcjit_compiler(self.module({}, WALK), self.back_end)

    @functools.cached_property
    def walk_address(self) -> int:
        with self.lock:
            return self.engine.get_function_address("walk")

    @functools.cached_property
    def walk(self) -> Callable[[int], None]:
        """Runs a table of calls, given its address, and lets other Python threads run meanwhile."""
        return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.walk_address)

    def missing(self, kernels: Iterable[Kernel]) -> list[Kernel]:
        return [kernel for kernel in dict.fromkeys(kernels) if kernel not in self.addresses]

    def compile(self, kernels: Iterable[Kernel]) -> None:
        with self.lock:
            if new := {f"kernel{next(_numbers)}": kernel for kernel in self.missing(kernels)}:
                self.engine.add_module(self.module(new))
                self.engine.finalize_object()
                self.addresses |= {
                    new[name]: self.engine.get_function_address(name) for name in new
                }


_numbers = itertools.count()


@functools.cache
def host() -> Machine:
    features = llvm.get_host_cpu_features().flatten()
    return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)
