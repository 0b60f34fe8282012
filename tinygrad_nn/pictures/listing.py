"""The picture of a model that has no units to show: its layers, with their parameters."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..formulas.notation import shape_text
from ..nn import Linear, Module, Sequential
from .markup import GREY, LINE, canvas, cell, heading, table, text
from .picture import Picture

MOST_ROWS = 60


def list_of_layers(model: Module, title: str, size: str) -> Picture:
    layers = list(_layers(model))
    rows = [
        cell(text(path, GREY), align="left")
        + cell(text(kind, size=15, bold=True), align="left")
        + cell(text(parameters), align="left")
        for path, kind, parameters in layers[:MOST_ROWS]
    ]
    if len(layers) > MOST_ROWS:
        rows.append(cell(text(f"and {len(layers) - MOST_ROWS} more", GREY), colspan=3))
    has_units = any(isinstance(module, Linear) for module in model.modules())
    advice = "pass example= to see the units of its dense layers" if has_units else ""
    dot = canvas(label=heading(title, size, advice), labelloc="t")
    frame = {"border": 1, "color": LINE, "style": "rounded", "cellspacing": 8}
    dot.node("layers", f"<{table(*rows or [cell()], **frame)}>")
    return Picture(dot.source, title)


def _layers(model: Module) -> Iterator[tuple[str, str, str]]:
    """The path, kind and parameters of each innermost layer, a Sequential's functions included."""
    paths = {module: path for path, module in model.named_modules()}
    listed: set[Module] = set()

    def visit(layer: Any, path: str) -> Iterator[tuple[str, str, str]]:
        if not isinstance(layer, Module):
            yield path, getattr(layer, "__name__", "function").strip("_"), ""
        elif layer not in listed:
            listed.add(layer)
            if isinstance(layer, Sequential):
                for i, inner in enumerate(layer.layers):
                    yield from visit(inner, f"{path}.layers.{i}".lstrip("."))
            elif modules := layer.modules()[1:]:
                for inner in modules:
                    yield from visit(inner, paths[inner])
            else:
                shapes = (f"{name} {shape_text(p.shape)}" for name, p in layer.named_parameters())
                yield path, type(layer).__name__, ",  ".join(shapes)

    return visit(model, "")
