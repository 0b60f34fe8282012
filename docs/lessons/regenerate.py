"""Run every lesson, and keep its figure in this folder: `python docs/lessons/regenerate.py`."""

import subprocess
import sys
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent

for script in sorted((HERE.parents[1] / "examples").glob("[0-9]*.py")):
    print(f"\n{script.name}", flush=True)
    subprocess.run([sys.executable, script], cwd=HERE, check=True)
    figure = HERE / f"{script.stem}.png"
    small = Image.open(figure).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
    small.save(figure, optimize=True)
