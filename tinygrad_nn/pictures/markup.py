"""Colours, numbers, and the HTML-like tables that Graphviz draws as labels."""

from __future__ import annotations

import html
import math
import re
import textwrap
from typing import Any

import graphviz

from ..formulas.notation import printable

INK, GREY, DARK, LINE = "#1F2933", "#5F6B76", "#34404C", "#B8C0C8"
PALE, PALER = "#D9DEE3", "#F1F3F5"
BLUE, PALE_BLUE = "#0B66A8", "#E3F0FA"  # values
ORANGE, BROWN, PALE_ORANGE = "#E07B00", "#A84F00", "#FFF0DC"  # gradients
PINK, PALE_PINK = "#8E2463", "#FBE7F1"  # worth a look
BLANK = "______"


def number(value: Any, digits: int = 3) -> str:
    """A value to `digits` decimals, or to as many significant figures if it is small."""
    value = float(value) + 0.0  # never −0
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "∞" if value > 0 else "−∞"
    if abs(value) >= 1e6 or abs(value) < 1:
        written = re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}g}")
    else:
        written = f"{round(value, min(digits, 6 - len(str(int(abs(value)))))):g}"
    return written.replace("-", "−")


def rounded(value: Any, digits: int = 3) -> float:
    """The number that a reader sees."""
    return float(number(value, digits).replace("−", "-").replace("∞", "inf"))


def factor(value: Any, digits: int = 3) -> str:
    written = number(value, digits)
    return f"({written})" if written.startswith("−") else written


def equals(by_hand: float, value: Any, digits: int = 3) -> str:
    """The sign to write between arithmetic on rounded numbers and the true result."""
    return "=" if number(by_hand, digits) == number(value, digits) else "≈"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text(words: str, colour: str = INK, size: int = 14, bold: bool = False, wrap: int = 90) -> str:
    """`words` as a piece of a label. All text goes through here, so none can become markup."""
    words = printable(words)
    lines = [words]
    if len(words) > wrap:
        lines = textwrap.wrap(words, wrap, max_lines=4, drop_whitespace=False, placeholder="…")
    # Graphviz reads \N as the node's name, and trims plain spaces where the font changes.
    lines = [html.escape(line).replace("\\", "\\\\") for line in lines]
    inner = "<BR/>".join(re.sub("^ | $|(?<= ) ", "&#160;", line) or "&#160;" for line in lines)
    inner = f"<B>{inner}</B>" if bold else inner
    return f'<FONT COLOR="{colour}" POINT-SIZE="{size}">{inner}</FONT>'


def _tag(name: str, content: str, attributes: dict[str, Any]) -> str:
    listed = "".join(f' {k.upper()}="{v}"' for k, v in attributes.items() if v is not None)
    return f"<{name}{listed}>{content}</{name}>"


def cell(*pieces: str, **attributes: Any) -> str:
    # Graphviz 2.42, as in Debian and Ubuntu, drops a tooltip unless the cell has a target too.
    target = {"target": "_self"} if "tooltip" in attributes else {}
    return _tag("TD", "".join(pieces), attributes | target)


def table(*rows: str, **attributes: Any) -> str:
    """A table of `rows`, each some cells joined together. Empty rows are left out."""
    plain = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 2}
    return _tag("TABLE", "".join(f"<TR>{row}</TR>" for row in rows if row), plain | attributes)


def side_by_side(*cells: str, **attributes: Any) -> str:
    """A row that is one cell to the table around it."""
    return cell(table("".join(cells), **attributes), cellpadding=0)


def reading(caption: str, shown: str, gradient: bool = False, **attributes: Any) -> str:
    """A number under its caption. The step-through page finds these cells by their tooltip."""
    colour, fill = (BROWN, PALE_ORANGE) if gradient else (BLUE, PALE_BLUE)
    tooltip = "gradient" if gradient else "value"
    usual = {"bgcolor": fill, "tooltip": tooltip, "width": 72, "cellpadding": 4}
    pieces = text(caption, colour, 11), "<BR/>", text(shown, colour, 16, bold=True)
    return cell(*pieces, **(usual | attributes))


def warning(message: str) -> str:
    return cell(
        text(f" {message}  ", PINK, 12, bold=True, wrap=72), bgcolor=PALE_PINK, cellpadding=4
    )


def heading(title: str, *remarks: str) -> str:
    rows = [cell(text(remark, GREY, 14)) for remark in remarks if remark]
    return f"<{table(cell(text(title, size=22, bold=True)), *rows, cell(height=8))}>"


def legend(entries: list[tuple[str, str]], columns: int = 2) -> str:
    """A key, from pairs of a sample cell and its meaning."""
    cells = [
        sample + cell(text(f"{meaning}  ", size=12), align="left") for sample, meaning in entries
    ]
    rows = ["".join(cells[start : start + columns]) for start in range(0, len(cells), columns)]
    key = table(*rows, border=1, color=LINE, style="rounded", cellspacing=5)
    return f"<{table(cell(height=10), cell(key))}>"


def sample(words: str, colour: str, fill: str) -> str:
    return cell(text(words, colour, 12, bold=True), bgcolor=fill)


def canvas(**attributes: str) -> graphviz.Digraph:
    font = {"fontname": "Arial"}
    return graphviz.Digraph(
        graph_attr={**font, "bgcolor": "white", "pad": "0.3", **attributes},
        node_attr={**font, "shape": "plain"},
        edge_attr={**font, "penwidth": "1.8", "arrowsize": "0.7"},
    )
