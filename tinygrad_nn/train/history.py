"""The losses of a run, epoch by epoch."""

from __future__ import annotations

from typing import Any

from .plots import as_text, new_figure


class History(dict[str, list[float]]):
    """A list with one loss for each epoch under `"loss"`, `"val_loss"`, `"loss/<task>"` and
    `"val_loss/<task>"`. `pandas.DataFrame(history)` makes it a table."""

    best_epoch: int | None = None  # where the validation loss was least, counting from 0
    steps = 0  # how many steps were taken,
    native_steps = 0  # and how many of them as native code

    @property
    def epochs(self) -> int:
        return len(self.get("loss", ()))

    def latest(self) -> str:
        return ", ".join(f"{k} {self[k][-1]:.4g}" for k in ("loss", "val_loss") if k in self)

    def __repr__(self) -> str:
        return f"<History of {self.epochs} epochs: {self.latest()}>"

    def plot(self) -> Any:
        """A Matplotlib figure of the training and validation curves: the total, and each task."""
        keys = [key for key in self if key.startswith("loss")]
        figure, panels = new_figure(len(keys))
        epochs = range(1, self.epochs + 1)
        marker = "." if self.epochs < 20 else None
        for key, axes in zip(keys, panels, strict=True):
            axes.plot(epochs, self[key], marker=marker, label="training")
            if f"val_{key}" in self:
                axes.plot(epochs, self[f"val_{key}"], marker=marker, label="validation")
            if self.best_epoch is not None:
                axes.axvline(self.best_epoch + 1, color="gray", linestyle=":", label="best epoch")
            axes.set(title=as_text(key.removeprefix("loss/")), xlabel="epoch")
            axes.locator_params(axis="x", integer=True)
        panels[0].legend()
        return figure
