"""Lesson 10's ResNet-18, beside one written with torch.nn.functional."""

import numpy as np
import pytest
from sklearn.datasets import load_sample_image


def pytorch_scores(weights, images):
    torch = pytest.importorskip("torch")
    F, w = torch.nn.functional, {key: torch.tensor(value) for key, value in weights.items()}

    def layer(x, conv, norm, stride=1):
        filters = w[f"{conv}.weight"]
        state = (w[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, filters, None, stride, filters.shape[-1] // 2), *state)

    x = F.max_pool2d(layer(torch.tensor(images), "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in (f"layer{stage}.{block}" for stage in (1, 2, 3, 4) for block in (0, 1)):
        stride = 2 if f"{name}.downsample.0.weight" in w else 1
        y = layer(x, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride == 2:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        x = (x + layer(y, f"{name}.conv2", f"{name}.bn2")).relu()
    return F.linear(x.mean(dim=(2, 3)), w["fc.weight"], w["fc.bias"]).numpy()


@pytest.mark.download
def test_pretrained_scores_match_pytorch_on_photographs(lesson):
    pytest.importorskip("huggingface_hub")
    example = lesson("10_networks_as_features")
    photos = np.array(
        [load_sample_image(f)[:400:2, 100:548:2] for f in ("china.jpg", "flower.jpg")]
    )
    images = np.float32((photos.transpose(0, 3, 1, 2) / 255 - 0.45) / 0.225)
    weights = example.download()
    net = example.resnet18(weights)
    expected = pytorch_scores(weights, images)
    np.testing.assert_allclose(net.fc(net(images)).numpy(), expected, rtol=0, atol=1e-4)


def test_it_has_the_size_of_resnet18_and_gives_512_features(lesson):
    example = lesson("10_networks_as_features")
    net = example.ResNet18()
    assert sum(parameter.size for parameter in net.parameters()) == 11_689_512
    features = example.features(net, np.random.default_rng(0).random((3, 1, 8, 8)), size=32)
    assert features.shape == (3, 512) and features.std(axis=0).max() > 0
