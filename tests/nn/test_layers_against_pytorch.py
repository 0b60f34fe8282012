"""The image, normalisation and embedding layers give PyTorch's values, gradients and state."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinygrad_nn import Tensor, nn

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape)


def twins(name, *args, peer=None, **options):
    dtype = {} if name == "MaxPool2d" else {"dtype": np.float64}
    ours = getattr(nn, name)(*args, **options, **dtype)
    theirs = getattr(torch.nn, peer or name)(*args, **options).double()
    for parameter in ours.parameters():
        parameter.assign(normal(*parameter.shape) + parameter.numpy())
    theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
    return ours, theirs


def assert_agree(ours, theirs, x):
    real = x.dtype.kind == "f"
    our_x, their_x = Tensor(x, requires_grad=real), torch.tensor(x, requires_grad=real)
    our_y, their_y = ours(our_x), theirs(their_x)
    g = normal(*their_y.shape)
    our_y.backward(g)
    their_y.backward(torch.tensor(g))
    found = [(our_y, their_y), *([(our_x.grad, their_x.grad)] if real else [])]
    found += [(a.grad, theirs.get_parameter(key).grad) for key, a in ours.named_parameters()]
    found += [(Tensor(ours.state_dict()[key]), b) for key, b in theirs.state_dict().items()]
    for a, b in found:
        np.testing.assert_allclose(a.numpy(), b.detach().numpy(), atol=1e-10, strict=True)


@settings(max_examples=100)
@given(
    data=st.data(),
    channels=pairs(1, 3),
    groups=st.integers(1, 3),
    size=pairs(1, 4),
    dilation=pairs(1, 2),
    padding=pairs(0, 3) | st.sampled_from(["same", "valid"]),
    padding_mode=st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
    bias=st.booleans(),
    batch=st.sampled_from([(), (1,), (3,)]),
    image=pairs(7, 10),
)
def test_conv2d(data, channels, groups, size, batch, image, **options):
    stride = 1 if options["padding"] == "same" else data.draw(pairs(1, 3))
    n_in, n_out = groups * channels[0], groups * channels[1]
    layers = twins("Conv2d", n_in, n_out, size, stride, groups=groups, **options)
    assert_agree(*layers, normal(*batch, n_in, *image))


def test_conv2d_with_a_filter_larger_than_the_image():
    assert_agree(*twins("Conv2d", 2, 3, 7, stride=2, padding=3), normal(2, 2, 1, 2))


@settings(max_examples=100)
@given(
    data=st.data(),
    size=pairs(1, 4),
    stride=st.none() | pairs(1, 4),
    dilation=pairs(1, 2),
    ceil_mode=st.booleans(),
    batch=st.sampled_from([(), (2,)]),
    image=pairs(7, 11),
)
def test_max_pool2d(data, size, batch, image, **options):
    padding = tuple(data.draw(st.integers(0, n // 2)) for n in size)
    assert_agree(*twins("MaxPool2d", size, padding=padding, **options), normal(*batch, 2, *image))


@pytest.mark.parametrize("shape", [(4, 3), (4, 3, 2), (1, 3, 2, 5)])
@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"affine": False, "eps": 0.1}, {"track_running_stats": False}],
)
def test_batch_norm_in_training_and_after(shape, options):
    peer = "BatchNorm2d" if len(shape) == 4 else "BatchNorm1d"
    ours, theirs = twins("BatchNorm", 3, peer=peer, **options)
    for scale in (1, 2, 3):
        assert_agree(ours, theirs, scale * normal(*shape) + scale)
    assert_agree(ours.eval(), theirs.eval(), normal(*shape))


@pytest.mark.parametrize("axes", [4, (3, 4), [2, 3, 4]])
@pytest.mark.parametrize("options", [{}, {"bias": False}, {"elementwise_affine": False, "eps": 1}])
def test_layer_norm(axes, options):
    assert_agree(*twins("LayerNorm", axes, **options), normal(2, 3, 4))


@pytest.mark.parametrize("padding_idx", [None, 0, -1])
def test_embedding(padding_idx):
    assert_agree(*twins("Embedding", 5, 3, padding_idx), np.array([[0, 4, 4], [1, 0, 4]]))
