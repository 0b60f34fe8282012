import re
from xml.etree import ElementTree

from tinygrad_nn import demo


def test_the_demo_trains_natively_scores_well_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "penguins.svg").write_text("mine")
    demo.main()
    text = capsys.readouterr().out
    species, sex, mass = map(float, re.findall(r"(?:accuracy|R²) +(\S+)", text))
    assert species >= 0.93 and sex >= 0.75 and mass >= 0.72
    assert int(re.search(r"(\d+) of 1800 steps ran as native code", text)[1]) > 1700
    assert (tmp_path / "penguins.svg").read_text() == "mine"
    assert (
        ElementTree.parse(text.split("The graph is in ")[1].strip()).getroot().tag.endswith("svg")
    )
