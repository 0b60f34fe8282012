"""Graphviz, run in a child process so that a hard layout can neither hang nor crash Python."""

import shutil
import subprocess
import sys

TIME_LIMIT = 30  # seconds

# pygraphviz's wheels carry Graphviz as a library, with no `dot` program that always works.
BUNDLED_DOT = """
import sys
sys.path[:] = sys.argv[2:]
import pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


def render(source: str, kind: str) -> bytes:
    """DOT source as the contents of an "svg", "png" or "pdf" file."""
    dot = shutil.which("dot")
    command = (
        [dot, f"-T{kind}"] if dot else [sys.executable, "-I", "-c", BUNDLED_DOT, kind, *sys.path]
    )
    try:
        done = subprocess.run(
            command, input=source.encode(), capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise TimeoutError(
            f"Graphviz did not lay this picture out in {TIME_LIMIT} seconds. "
            "Draw fewer boxes, with a lower limit= or less in expand=."
        ) from None
    if done.returncode or not done.stdout:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(
            f"Graphviz could not draw the picture ({reason}). Install Graphviz so that `dot` is "
            "on the PATH, or save the picture as .dot, which needs no layout."
        )
    return done.stdout
