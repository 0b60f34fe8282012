"""Training: `fit`, its history, reports on shared tasks, saving, and data parallelism."""

from .conflicts import task_conflicts
from .fitting import fit
from .history import History
from .saving import load, save
from .sharing import compare_sharing

__all__ = ["History", "compare_sharing", "fit", "load", "save", "task_conflicts"]
