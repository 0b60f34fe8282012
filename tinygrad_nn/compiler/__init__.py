"""The compiler: trace a step, simplify it, fuse it, emit LLVM, run."""

from .batches import BatchLoop, CompileError

__all__ = ["BatchLoop", "CompileError"]
