import platform
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.signal import correlate

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn
from tinygrad_nn.nn import windows


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("band", [1, 700, windows.BAND])
def test_convolution_is_cross_correlation_whatever_the_size_of_its_bands(band, monkeypatch):
    monkeypatch.setattr(windows, "BAND", band)
    conv = nn.Conv2d(2, 3, (3, 2), stride=(2, 1), padding=(1, 2), dtype=np.float64)
    x = normal(4, 2, 9, 5)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)])
    channels = [correlate(padded, w[None], "valid")[:, :, ::2] for w in conv.weight.numpy()]
    expected = np.concatenate(channels, axis=1) + conv.bias.numpy()[:, None, None]
    np.testing.assert_allclose(conv(x).numpy(), expected, atol=1e-12)
    x = Tensor(x[:1], requires_grad=True)
    tn.gradcheck(lambda x: conv(x) ** 2, x)
    tn.gradcheck(lambda: (conv(x) ** 2).sum(), conv)


@pytest.mark.parametrize("padding", ["same", 1])
def test_padding_can_keep_the_size(padding):
    assert nn.Conv2d(1, 4, 3, padding=padding)(normal(2, 1, 5, 6)).shape == (2, 4, 5, 6)


def test_pooling_takes_the_largest_of_each_window_and_never_the_padding():
    x = -np.arange(1, 10).reshape(1, 1, 3, 3)
    assert nn.MaxPool2d(2, padding=1)(x).numpy().tolist() == [[[[-1, -2], [-4, -5]]]]


@pytest.mark.parametrize("image", [(4, 6), (5, 8)])
def test_windows_side_by_side_give_what_every_other_overlapping_window_gives(image):
    x = Tensor(normal(2, 3, *image).round(), requires_grad=True)  # rounded, so that some tie
    tiled, sliding = nn.MaxPool2d((2, 3))(x), nn.MaxPool2d((2, 3), stride=1)(x)[..., ::2, ::3]
    np.testing.assert_array_equal(tiled.numpy(), sliding.numpy(), strict=True)
    np.testing.assert_allclose(
        *(tn.gradients((y**3).sum(), [x])[0].numpy() for y in (tiled, sliding))
    )


def test_pooling_shares_the_gradient_between_ties():
    x = Tensor([[[3.0, 3.0], [1.0, 0.0]]], requires_grad=True)
    nn.MaxPool2d(2)(x).sum().backward()
    assert x.grad.numpy().tolist() == [[[0.5, 0.5], [0, 0]]]


def test_a_masked_nan_pixel_does_not_reach_the_filters():
    conv, x = nn.Conv2d(1, 1, 2), np.array([[[1, 2, np.nan], [3, 4, 5]]])
    conv(x)[0, 0, 0].backward()
    assert conv.weight.grad.numpy().tolist() == [[[[1, 2], [3, 4]]]]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc's malloc that forgets")
def test_training_steps_reuse_their_memory():
    script = """
import resource, numpy as np, tinygrad_nn as tn
conv, x = tn.nn.Conv2d(1, 16, 3), np.ones((64, 1, 28, 28))
for _ in range(4):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    tn.relu(conv(x)).sum().backward()
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""
    page_faults = int(subprocess.check_output([sys.executable, "-c", script]))
    assert page_faults < 500  # thousands, if each array is fetched from the system again


def test_images_are_cast_to_the_dtype_of_the_filters():
    conv, pixels = nn.Conv2d(1, 2, 3), np.arange(16, dtype=np.uint8).reshape(1, 1, 4, 4)
    for x in pixels, pixels.tolist(), pixels.astype(np.float64):
        np.testing.assert_array_equal(conv(x).numpy(), conv(np.float32(x)).numpy(), strict=True)


def test_formulas_start_from_the_images_as_they_were_given():
    derivation = tn.explain(nn.Conv2d(1, 2, 3)(normal(6, 1, 4, 5)).sum())
    assert derivation.leaves["X"].shape == (6, 1, 4, 5)


def test_an_empty_batch_gives_no_rows_and_zero_gradients():
    conv = nn.Conv2d(1, 2, 3)
    y = nn.Sequential(conv, nn.MaxPool2d(2), nn.Flatten())(np.zeros((0, 1, 6, 6)))
    y.sum().backward()
    assert y.shape == (0, 8)
    assert not conv.weight.grad.any()


def test_convolution_never_holds_all_its_windows(monkeypatch):
    monkeypatch.setattr(windows, "BAND", 2**12)
    conv, x = nn.Conv2d(4, 4, 7, padding=3), Tensor(np.float32(normal(8, 4, 64, 16)), True)
    tracemalloc.start()
    conv(x).sum().backward()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 15 * x.numpy().nbytes  # the windows are 49 times the images


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Conv2d(1, 4, 3)(normal(5, 64)), r"got \(5, 64\).*reshape"),
        (lambda: nn.Conv2d(1, 4, 3)(normal(5, 8, 8)), "missing channel axis"),
        (lambda: nn.Conv2d(3, 4, 3)(normal(5, 8, 8, 3)), r"\(batch, 3, height, width\).*transpose"),
        (lambda: nn.Conv2d(1, 4, 3, dilation=2)(normal(1, 8, 4)), "spans 5 pixels.*width is 4"),
        (lambda: nn.Conv2d(4, 6, 3, groups=4), "multiples of groups"),
        (lambda: nn.Conv2d(1, 8 / 2, 3), "out_channels must be a whole number"),
        (lambda: nn.Conv2d(1, 1, 2.5), "kernel_size is a whole number"),
        (lambda: nn.Conv2d(1, 1, 3, stride=0), "stride is a whole number from 1"),
        (lambda: nn.Conv2d(1, 1, 3, padding=(1, -1)), "padding is a whole number from 0"),
        (lambda: nn.Conv2d(1, 1, 3, stride=2, padding="same"), "at stride 1"),
        (lambda: nn.Conv2d(1, 1, 3, padding_mode="mirror"), "'reflect'"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.MaxPool2d(2)(normal(1, 1, 1, 4)), "height is 1"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
