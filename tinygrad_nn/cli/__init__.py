"""The `tinygrad-nn` command."""

from __future__ import annotations

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

import tinygrad_nn as tn

from .formula import compute


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tinygrad-nn", description=tn.__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="train a network on the penguins, and draw its graph")
    draw = commands.add_parser("draw", help="draw a formula's graph, with values and gradients")
    explain = commands.add_parser("explain", help="derive a formula's gradients")
    for command in (draw, explain):
        command.add_argument("formula", help='such as "tanh(w*x + b)**2" or "z = w*x; y = z**2"')
        command.add_argument("values", nargs="*", metavar="name=value", help="w=0.5 or v=[1,2]")
        command.add_argument("--wrt", metavar="w,b", help="the names that need a gradient (all)")
    draw.add_argument("-o", "--output", default="graph.svg", help=".svg, .png, .pdf, .dot or .html")
    draw.add_argument("--worksheet", action="store_true", help="leave the gradients blank")
    draw.add_argument("--no-rules", action="store_true", help="show values and gradients only")
    draw.add_argument("--limit", type=int, default=48, help="fold a graph of more boxes (48)")
    form = explain.add_mutually_exclusive_group()
    form.add_argument("--latex", action="store_true", help="print LaTeX")
    form.add_argument("--python", action="store_true", help="print a NumPy function")
    return parser


def _explained(y: tn.Tensor, args: argparse.Namespace) -> str:
    explanation = tn.explain(y)
    if args.latex or args.python:
        return explanation.latex if args.latex else explanation.python.rstrip()
    if not args.values:
        return str(explanation)
    leaves = {k: t for k, t in explanation.tensors.items() if t.node is None}
    y.sum().backward()
    name = next(name for name, tensor in explanation.tensors.items() if tensor is y)
    numbers = {name: y} | {f"d{name}/d{k}": t.grad for k, t in leaves.items() if t.grad is not None}
    style: Any = {"float_kind": lambda x: f"{x + 0:.6g}"}
    starts = {f"  {key} = ": tensor.numpy() for key, tensor in numbers.items()}
    lines = [k + np.array2string(v, prefix=k, formatter=style) for k, v in starts.items()]
    return "\n".join([str(explanation), "", "At these values", *lines])


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = sys.argv[1:] if argv is None else argv
    # A space keeps a formula such as -x**2 from being read as an option.
    words = [f" {word}" if _is_negation(word) else word for word in words]
    parser = _parser()
    args, later = parser.parse_known_args(words)
    if later and (args.command == "demo" or any(word.startswith("-") for word in later)):
        parser.error(f"unrecognized arguments: {' '.join(later)}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # on Windows a pipe could not carry ᵀ otherwise
    if args.command == "demo":
        importlib.import_module("tinygrad_nn.demo").main()
        return 0
    args.values += later
    try:
        with np.errstate(all="ignore"):
            y = compute(args.formula, args.values, args.wrt, needs_values=args.command == "draw")
            if args.command == "explain":
                print(_explained(y, args))
            else:
                picture = tn.draw(y, not args.no_rules, worksheet=args.worksheet, limit=args.limit)
                print(f"Wrote {picture.save(args.output)}")
    except (ValueError, OSError, RuntimeError) as error:
        print(f"tinygrad-nn: {error}", file=sys.stderr)
        return 2
    return 0


def _is_negation(word: str) -> bool:
    return word.startswith("-") and not word.startswith("--") and word not in ("-o", "-h")
