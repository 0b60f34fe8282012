import numpy as np
import pytest

from tinygrad_nn import nn

X = np.random.default_rng(0).normal(5, 3, (6, 2, 4))


@pytest.mark.parametrize(("layer", "axes"), [(nn.BatchNorm(2), (0, 2)), (nn.LayerNorm(4), 2)])
@pytest.mark.parametrize("offset", [0, 1e4])
def test_outputs_have_mean_0_and_variance_1(layer, axes, offset):
    y = layer(X + offset).numpy()
    assert y.dtype == np.float32
    np.testing.assert_allclose(y.mean(axis=axes), 0, atol=1e-3)
    np.testing.assert_allclose(y.var(axis=axes), 1, atol=1e-3)


@pytest.mark.parametrize("layer", [nn.BatchNorm(3), nn.LayerNorm((1000, 1000))])
def test_float32_stays_accurate_over_a_million_pixels_with_their_channels_last(layer):
    photo = np.random.default_rng(0).integers(200, 256, (1, 1000, 1000, 3), np.uint8)
    y = layer(photo.transpose(0, 3, 1, 2)).numpy()
    assert y.dtype == np.float32
    np.testing.assert_allclose(y.mean(axis=(0, 2, 3), dtype=float), 0, atol=1e-5)
    np.testing.assert_allclose(y.var(axis=(0, 2, 3), dtype=float), 1, atol=1e-5)


def test_running_statistics_move_by_the_momentum():
    layer = nn.BatchNorm(1, momentum=0.25)
    layer([[2], [6]])
    assert (layer.running_mean.item(), layer.running_var.item()) == (1, 0.75 + 0.25 * 8)


@pytest.mark.parametrize("stop", [nn.BatchNorm.eval, nn.BatchNorm.freeze])
def test_eval_and_freeze_use_the_running_statistics_and_keep_them(stop):
    layer = nn.BatchNorm(1, momentum=None)
    layer([[2], [4], [6]])
    before = layer.state_dict()
    assert stop(layer)([[10]]).item() == pytest.approx(3, abs=1e-4)
    np.testing.assert_equal(layer.state_dict(), before)


def test_training_on_one_row_is_an_error_that_changes_nothing():
    layer = nn.BatchNorm(2)
    before = layer.state_dict()
    with pytest.raises(ValueError, match=r"two or more values.*eval"):
        layer([[1, 2]])
    np.testing.assert_equal(layer.state_dict(), before)


def test_a_batch_with_a_nan_leaves_the_running_statistics_alone():
    layer = nn.BatchNorm(2)
    before = layer.state_dict()
    assert np.isnan(layer([[1, 2], [np.nan, 4]])).any()
    np.testing.assert_equal(layer.state_dict(), before)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.BatchNorm(4)(X), r"\(batch, 4, ...\), but got \(6, 2, 4\)"),
        (lambda: nn.BatchNorm(2)([1, 2]), r"got \(2,\)"),
        (lambda: nn.BatchNorm(2, momentum=2), "momentum is from 0 to 1"),
        (lambda: nn.BatchNorm(2, eps=0), "eps above 0"),
        (lambda: nn.LayerNorm(2)(X), r"ends in \(2,\)"),
        (lambda: nn.BatchNorm((2, 3)), "num_features must be a whole number"),
        (lambda: nn.LayerNorm(2.5), "normalized_shape must be a whole number"),
        (lambda: nn.LayerNorm([]), r"normalized_shape.*got \[\]"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
