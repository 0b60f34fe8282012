"""The compiler: a row of passes from one traced call to native code.

trace.py and recording.py write a call down as a program. simplify.py, fuse.py and plan.py turn
that into calls of the kernels in kernels/, which machine.py compiles and runner.py runs.
dispatch.py and watch.py decide when that may stand in for the Python function.
"""

from .batches import BatchLoop
from .dispatch import CompileError, jit

__all__ = ["BatchLoop", "CompileError", "jit"]
