"""Training: `fit`, its history, reports on shared tasks, saving, and data parallelism."""

from .fitting import fit
from .history import History

__all__ = ["History", "fit"]
