from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "pictures.ipynb"


def test_each_cell_shows_its_picture_or_formula(tmp_path, monkeypatch):
    nbclient, nbformat, _ = map(pytest.importorskip, ["nbclient", "nbformat", "ipykernel"])
    monkeypatch.setenv("PYTHONPATH", str(NOTEBOOK.parents[1]))
    monkeypatch.chdir(tmp_path)
    notebook = nbclient.execute(nbformat.read(NOTEBOOK, as_version=4), timeout=60)
    _imports, *cells = (cell for cell in notebook.cells if cell.cell_type == "code")
    assert len(cells) == 6
    for cell in cells:
        (output,) = cell.outputs
        if "tn.draw(" in cell.source:
            assert any("<svg" in form for form in output.data.values())
        else:
            assert r"\partial" in output.data["text/latex"]
