import html
import re

import pytest

from tinygrad_nn import Tensor, tanh


@pytest.fixture
def words():
    """A function from a picture to the text of its labels, with a space between cells."""

    def read(picture):
        text = re.sub(r"</?(FONT|B)\b[^>]*>", "", picture.source)
        text = html.unescape(re.sub(r"</?(TD|TR|TABLE|BR)\b[^>]*>", " ", text))
        return " ".join(text.split())

    return read


@pytest.fixture
def neuron():
    """A squared error plus a penalty, so that w is used twice."""
    w, x, b = Tensor(0.6, True, "w"), Tensor(3.0, name="x"), Tensor(-1.0, True, "b")
    a = tanh(((w * x).named("m") + b).named("z")).named("a")
    return ((a - 0.25) ** 2 + 0.1 * (w**2).named("s")).named("loss"), w
