"""The step-through page, and the layout of pictures, in headless Chromium."""

import shutil

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import losses, nn

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no Chromium on the PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("requestfailed", lambda request: problems.append(request.url))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def stepper(page, neuron, tmp_path):
    page.goto(tn.draw(neuron[0]).save(tmp_path / "g.html").as_uri())
    return page


def test_arrow_keys_walk_forward_and_then_backward(stepper):
    total = stepper.locator("#box0 text", has_text="1.509")
    assert total.is_visible()
    for _ in range(3):
        stepper.keyboard.press("ArrowRight")
    assert stepper.inner_text("#place") == "Forward pass, step 3 of 11"
    assert stepper.inner_text("#arithmetic") == "m = w · x = 0.6 · 3 = 1.8"
    assert stepper.locator(".lit").count() == 1
    assert stepper.locator(".lit text", has_text="1.8").is_visible()
    assert not stepper.locator("text", has_text="0.664").is_visible() and not total.is_visible()
    for _ in range(9):
        stepper.keyboard.press("ArrowRight")
    assert stepper.inner_text("#place") == "Backward pass, step 1 of 10"
    stepper.keyboard.press("End")
    assert "0.463 × 3 + 0.1 × 1.2 = 1.509" in stepper.inner_text("#arithmetic")
    assert total.is_visible() and stepper.is_disabled("#next")
    playwright.expect(total).to_be_in_viewport()
    stepper.keyboard.press("ArrowLeft")
    assert not total.is_visible()


def test_following_the_steps_never_scrolls_past_the_picture(stepper):
    for key in ["ArrowRight"] * 12 + ["End"]:
        stepper.keyboard.press(key)
    picture, window = (stepper.locator(part).bounding_box() for part in (".graph", "main"))
    assert picture["y"] <= window["y"] + 2
    playwright.expect(stepper.locator("#box0")).to_be_in_viewport(ratio=0.99)


def test_buttons_pan_and_zoom(stepper):
    box = stepper.locator("#box0").bounding_box
    start = box()
    stepper.click("#in")
    assert box()["width"] == pytest.approx(1.25 * start["width"], rel=0.02)
    stepper.click("#fit")
    stepper.mouse.move(400, 400)
    stepper.mouse.down()
    stepper.mouse.move(450, 430, steps=3)
    stepper.mouse.up()
    stepper.mouse.move(300, 300)
    assert (box()["x"] - start["x"], box()["y"] - start["y"]) == pytest.approx((50, 30), abs=1)
    stepper.click("#next")
    stepper.click("#next")
    stepper.click("#back")
    assert stepper.inner_text("#place") == "Forward pass, step 1 of 11"


def test_two_pages_in_one_notebook_step_apart(page, neuron):
    page.set_content(2 * tn.draw(neuron[0]).step_through()._repr_html_())
    first, second = (page.locator("iframe").nth(i).content_frame for i in range(2))
    first.locator("#next").click()
    page.keyboard.press("ArrowRight")
    playwright.expect(first.locator("#place")).to_have_text("Forward pass, step 2 of 11")
    assert second.locator("#place").inner_text() == "The whole picture"


# Nodes that overlap, pieces of text that overlap, and text that leaves its node's outline.
COLLISIONS = """() => {
  for (const e of document.querySelectorAll("text")) e.textContent = e.textContent.trimEnd();
  const shared = (a, b, at, size) =>
    Math.min(a[at] + a[size], b[at] + b[size]) - Math.max(a[at], b[at]);
  const overlaps = (selector, slack) => {
    const all = [...document.querySelectorAll(selector)].map((e) => [e.textContent, e.getBBox()]);
    return all.flatMap(([text, a], i) => all.slice(i + 1)
      .filter(([, b]) => shared(a, b, "x", "width") > slack && shared(a, b, "y", "height") > slack)
      .map(([other]) => [text, other]));
  };
  const clipped = [...document.querySelectorAll(".node")].flatMap((node) => {
    const outlines = [...node.querySelectorAll("path, polygon, ellipse")].map((e) => e.getBBox());
    const fits = (box) => outlines.some((o) => shared(o, box, "x", "width") > box.width - 0.1);
    return [...node.querySelectorAll("text")]
      .filter((e) => e.textContent && outlines.length && !fits(e.getBBox()));
  });
  return [...overlaps(".node", 1), ...overlaps("text", 5), ...clipped.map((e) => e.textContent)];
}"""


def assert_legible(page, picture):
    page.set_content(picture.step_through().html)
    assert page.evaluate(COLLISIONS) == []


@pytest.mark.parametrize("sizes", [[1, 3, 1], [2, 4, 1], [3, 3, 3, 2], [5, 1, 5], [20] * 19])
def test_networks_have_no_overlap_or_clipped_text(page, sizes):
    model, rows = nn.MLP(sizes), np.ones((2, sizes[0]))
    loss = losses.mse(model(rows), np.zeros((2, sizes[-1])))
    assert_legible(page, tn.draw(model, example=rows))
    assert_legible(page, tn.draw(loss, expand="layers.1"))


def test_nor_have_numbers_and_tasks(page, neuron):
    X, targets = tn.datasets.penguins()
    heads = {
        "species": nn.Multiclass(3),
        "sex": nn.Binary(hidden=[4]),
        "body_mass_g": nn.Regression(),
    }
    net = nn.MultiTaskNet(nn.MLP([3, 8], output="tanh"), heads).prepare(X, targets)
    for subject in (neuron[0], net, net.loss(X, targets)):
        assert_legible(page, tn.draw(subject))


CAPTIONS_ON_LINES = """() => {
  const lines = [...document.querySelectorAll(".edge path")].flatMap((path) => Array.from(
    { length: 51 }, (_, i) => path.getPointAtLength(path.getTotalLength() * i / 50)));
  const covers = (b) => lines.some((p) =>
    p.x > b.x && p.x < b.x + b.width && p.y > b.y && p.y < b.y + b.height);
  return [...document.querySelectorAll(".node")]
    .filter((node) => node.textContent.includes("unit") && covers(node.getBBox()))
    .map((node) => node.textContent);
}"""


@pytest.mark.parametrize("hidden", [([4], [3], []), ([], [9, 2], [1]), ([2], [2], [2], [2])])
def test_no_caption_of_a_head_covers_a_weight(page, hidden):
    heads = {f"task {i}": nn.Regression(hidden=sizes) for i, sizes in enumerate(hidden)}
    assert_legible(page, tn.draw(nn.MultiTaskNet(nn.MLP([3, 8]), heads)))
    assert page.evaluate(CAPTIONS_ON_LINES) == []
