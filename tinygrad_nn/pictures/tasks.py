"""What a multi-task loss adds to a picture: each task's labels, and its pull on the trunk."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from ..engine import Tensor, as_tensor
from ..engine.backward import backpropagate
from ..formulas.graph import calls_of, operands
from .markup import BLANK, BROWN, GREY, ORANGE, PINK, cell, number, table, text
from .survey import Survey, norm

MOST_HEADS = 6  # side by side


class Tasks:
    """The parts of the graph that one call of `MultiTaskNet.loss` made, read from its notes."""

    def __init__(self, survey: Survey, call: Any) -> None:
        self.survey, self.call = survey, call
        notes = call.notes
        self.features: Tensor = notes["features"]
        self.losses = {name: t for name, t in notes["losses"].items() if t in survey.values}
        self.weights = {name: as_tensor(notes["weights"][name]).item() for name in self.losses}
        self.labelled = notes["labelled"]
        self.heads = {head: name for name, head in call.module.heads.items()}
        self.boxes = self._boxes()

    @classmethod
    def of(cls, survey: Survey) -> Tasks | None:
        roots = dict.fromkeys(outer for call in survey.calls for outer in calls_of(call))
        calls = [call for call in roots if (call.notes or {}).get("features") in survey.values]
        return cls(survey, calls[0]) if len(calls) == 1 else None

    def _boxes(self) -> dict[Tensor, tuple[Any, Any]]:
        """The box of each tensor after the trunk: a task's loss, the total, or the spare heads."""
        boxes: dict[Tensor, tuple[Any, Any]] = {}
        names = list(self.losses)
        spare = names[MOST_HEADS - 1 :] if len(names) > MOST_HEADS else []
        for name, loss in self.losses.items():
            stack = [loss]
            while stack:
                tensor = stack.pop()
                if tensor.node is None or tensor in boxes or tensor.serial <= self.features.serial:
                    continue
                call = tensor.node.call
                if name in spare or (call and call.module is self.call.module):
                    boxes[tensor] = ("run", "heads") if name in spare else ("loss", name)
                    stack += operands(tensor)
        for tensor in self.survey.order:
            if tensor.node and self.call in calls_of(tensor.node.call):
                boxes.setdefault(tensor, ("total", None))
        return boxes

    def labels(self, name: str) -> tuple[int, int]:
        """How many of the task's labels are present, and how many there could be."""
        return int(self.labelled[name]), len(self.features)

    def pulls(self) -> dict[str, np.ndarray]:
        """Each task's part of the gradient of the trunk's parameters, as one long vector."""
        survey = self.survey
        trunk = [p for p in self.call.module.trunk.parameters() if p in survey.gradients]
        pulls = {}
        for name, loss in self.losses.items() if trunk else ():
            found = {}
            if loss in survey.gradients:
                found = backpropagate(loss, Tensor(survey.gradients[loss]), trunk)
            parts = [np.ravel(found.get(p, np.zeros(p.shape))) for p in trunk]
            pulls[name] = np.concatenate(parts, dtype=float)
        return pulls

    def panel(self) -> tuple[str, list[str]]:
        """The label of the box between trunk and heads, and the same facts as lines of text."""
        title = text("trunk output", size=16, bold=True) + text("  each head sends a gradient back")
        pulls = self.pulls()
        if not pulls:
            reason = (
                f"shares {BLANK}   cosines {BLANK}"
                if self.survey.worksheet
                else "the trunk is frozen"
            )
            return table(cell(title), cell(text(reason, GREY)), **_FRAME), [reason]
        norms = {name: norm([pull]) for name, pull in pulls.items()}
        shares = {name: size / (sum(norms.values()) or 1) for name, size in norms.items()}
        shown = sorted(sorted(shares, key=lambda name: -shares[name])[:8], key=list(shares).index)
        moving = [name for name in pulls if 0 < norms[name] < np.inf]
        cosines = {
            f"{a} and {b}": float((pulls[a] / norms[a]) @ (pulls[b] / norms[b]))
            for a, b in itertools.combinations(moving, 2)
        }
        pairs = list(cosines) if len(cosines) <= 8 else sorted(cosines, key=cosines.__getitem__)[:8]
        left = [_share_row(name, norms[name], shares[name]) for name in shown]
        right = [_cosine_row(pair, cosines[pair]) for pair in pairs]
        columns = _column("Share of the pull", "gradient norms", left, len(shares), "largest")
        if right:
            columns += cell(width=18) + _column(
                "Agreement", "cosines", right, len(cosines), "lowest"
            )
        footer = cell(text("both measured on the gradients of the trunk's parameters", GREY, 11))
        body = cell(table(columns), tooltip="gradient")
        lines = [
            "Shares of the pull: "
            + ", ".join(f"{name} {_percent(shares[name])}" for name in shown),
            "Cosines: " + ", ".join(f"{pair} {_signed(cosines[pair])}" for pair in pairs),
        ]
        return table(cell(title), body, footer, **_FRAME), lines[: 1 + bool(pairs)]


_FRAME = {"border": 2, "color": ORANGE, "bgcolor": "#FFFAF2", "style": "rounded", "cellspacing": 4}


def _percent(share: float) -> str:
    return "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def _signed(cosine: float) -> str:
    return f"{round(cosine, 2) + 0:+.2f}".replace("-", "−")


def _column(title: str, unit: str, rows: list[str], count: int, which: str) -> str:
    unit += f", the {len(rows)} {which} of {count}" if count > len(rows) else ""
    top = cell(
        text(title, size=14, bold=True), text(f"  {unit}", GREY, 12), align="left", colspan=4
    )
    return cell(table(top, *rows), valign="top")


def _share_row(name: str, size: float, share: float) -> str:
    filled = round(100 * share) if np.isfinite(share) else 0
    parts = [(filled, ORANGE), (100 - filled, "#E4E7EA")]
    bar = "".join(cell(width=w, height=13, fixedsize="true", bgcolor=c) for w, c in parts if w)
    return (
        cell(text(f"{name}  "), align="left")
        + cell(text(number(size), BROWN), align="right")
        + cell(table(bar, cellpadding=0, width=100, height=13, fixedsize="true"))
        + cell(text(_percent(share), BROWN, bold=True), align="right")
    )


def _cosine_row(pair: str, cosine: float) -> str:
    verdict = "conflict" if cosine <= -0.2 else "agree" if cosine >= 0.2 else "little in common"
    return (
        cell(text(f"{pair}  "), align="left")
        + cell(text(_signed(cosine), BROWN, bold=True), align="right")
        + cell(text(verdict, PINK if verdict == "conflict" else GREY, 12), align="left", colspan=2)
    )
