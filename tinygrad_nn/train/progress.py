"""The progress bar of `fit`."""

from __future__ import annotations

import sys
import time
from typing import Any

from .history import History


class Progress:
    """With "auto" it shows only in a terminal or notebook, and on a slow run."""

    def __init__(self, show: bool | str, epochs: int) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        delay = 0.5 if show == "auto" and watched else 0 if show is True else float("inf")
        self.due, self.epochs = time.monotonic() + delay, epochs
        self.bar: Any = None

    def update(self, history: History) -> None:
        if time.monotonic() >= self.due:
            self._show(history)
            self.due = time.monotonic() + 0.1

    def _show(self, history: History) -> None:
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(total=self.epochs, initial=history.epochs, unit="epoch")
        self.bar.n = history.epochs
        self.bar.set_postfix_str(history.latest())

    def close(self, history: History) -> None:
        if self.bar is not None:
            self._show(history)
            self.bar.close()
