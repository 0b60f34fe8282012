"""A finished picture, and the files that it can become."""

from __future__ import annotations

import html
import json
import os
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib import resources
from pathlib import Path
from string import Template

from .layout import render

SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".html")


@dataclass
class Step:
    """One stop of the step-through page."""

    phase: str  # "forward" or "backward"
    lit: list[str]  # the ids of the nodes to light, the main one first
    lines: list[str]  # its arithmetic


@dataclass(repr=False)
class Page:
    """The step-through page. A notebook shows it in a frame of its own."""

    html: str

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 640px; border: 0"'
        return f'<div><iframe {frame} srcdoc="{html.escape(self.html)}"></iframe></div>'


@dataclass(repr=False)
class Picture:
    """What `tn.draw` returns. `source` is its DOT, and a notebook shows it as it is."""

    source: str
    title: str
    steps: list[Step] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)  # the warnings in it, as text

    @cached_property
    def svg(self) -> str:
        return render(self.source, "svg").decode()

    def step_through(self) -> Page:
        """The page that walks the forward and then the backward pass, for a notebook."""
        page = Template(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
        steps = json.dumps([asdict(step) for step in self.steps]).replace("<", "\\u003c")
        svg = self.svg[self.svg.index("<svg") :]
        return Page(page.substitute(title=html.escape(self.title), svg=svg, steps=steps))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .svg, .png, .pdf or .dot file, or the step-through page as .html."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in SUFFIXES:
            raise ValueError(
                f"Cannot tell a format from {path.name!r}. End the name in {', '.join(SUFFIXES)}."
            )
        if suffix in (".png", ".pdf"):
            path.write_bytes(render(self.source, suffix[1:]))
        elif suffix == ".html":
            path.write_bytes(self.step_through().html.encode())
        else:
            path.write_bytes((self.svg if suffix == ".svg" else self.source).encode())
        return path

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture {self.title!r}: .save(path) writes {', '.join(SUFFIXES)}>"
