"""Regenerate the gallery's images by running the code on its page: python docs/gallery/make.py"""

import contextlib
import re
from pathlib import Path

from PIL import Image

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    page = folder.with_suffix(".md").read_text("utf-8")
    with contextlib.chdir(folder):
        exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    for path in sorted(folder.glob("*.png")):
        # A palette makes the files a third of the size. This method keeps the palest greys.
        image = Image.open(path).convert("RGB")
        image.quantize(256, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
        print(f"{path.name}: {path.stat().st_size // 1024} kB")
