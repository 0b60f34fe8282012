import importlib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def lesson(tmp_path, monkeypatch):
    """Imports an example by name. Its figure goes to an empty folder, which is the current one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    plt.switch_backend("agg")
    yield importlib.import_module
    plt.close("all")
