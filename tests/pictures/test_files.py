"""Saving a picture."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor
from tinygrad_nn.pictures import layout

STARTS = {"svg": b"<?xml", "png": b"\x89PNG", "PDF": b"%PDF", "dot": b"digraph", "html": b"<!DOC"}


@pytest.mark.parametrize("suffix", STARTS)
def test_each_format_with_no_dot_on_the_path(suffix, neuron, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert tn.draw(neuron[0]).save(tmp_path / f"g.{suffix}").read_bytes().startswith(STARTS[suffix])


@pytest.mark.parametrize("name", ['i->j {k} "q" <b> & \\N', "</script>&amp;$x", "end\\", "é]]>"])
def test_a_name_is_unchanged(name):
    picture = tn.draw((Tensor(2.0, True, name) * 3).named(name + "!"), title=name + "?")
    texts = [element.text for element in ElementTree.fromstring(picture.svg).iter()]
    assert {name, name + "!", name + "?"} <= set(texts)
    page = picture.step_through().html
    assert page.count("</script>") == 1
    assert json.loads(re.search(r"const steps = (.*);", page)[1])[0]["lines"][1] == f"{name} = 2"


def test_control_characters_are_spelled_out():
    assert r"a\x00\nb" in tn.draw(Tensor(2.0, True, "a\0\nb")).svg


def test_an_unknown_suffix_writes_nothing(neuron, tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        tn.draw(neuron[0]).save(tmp_path / "g.jpg")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def system_dot(tmp_path, monkeypatch):
    if sys.platform == "win32":
        pytest.skip("the stand-in for dot is a script")

    def install(code):
        (tmp_path / "dot").write_text(f"#!{sys.executable}\nimport sys, time\n{code}")
        (tmp_path / "dot").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


def test_a_system_dot_is_preferred(system_dot, neuron):
    system_dot("print(sys.argv[1], sys.stdin.read()[:7])")
    assert tn.draw(neuron[0]).svg == "-Tsvg digraph\n"


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [("time.sleep(60)", TimeoutError, "limit="), ("sys.exit('broken')", RuntimeError, "broken")],
)
def test_a_failed_layout_keeps_the_old_file(
    code, error, message, system_dot, neuron, tmp_path, monkeypatch
):
    system_dot(code)
    monkeypatch.setattr(layout, "TIME_LIMIT", 0.3 if error is TimeoutError else 30)
    (tmp_path / "g.png").write_text("old")
    with pytest.raises(error, match=message):
        tn.draw(neuron[0]).save(tmp_path / "g.png")
    assert (tmp_path / "g.png").read_text() == "old"
