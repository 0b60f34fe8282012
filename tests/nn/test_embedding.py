import numpy as np
import pytest

from tinygrad_nn import nn


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
def test_numbers_of_any_dtype_pick_rows(dtype):
    layer, numbers = nn.Embedding(300, 2), np.array([[3, 0], [255, 3]])
    np.testing.assert_array_equal(layer(dtype(numbers)).numpy(), layer.weight.numpy()[numbers])


def test_each_use_adds_to_the_gradient_except_of_padding():
    layer = nn.Embedding(4, 1, padding_idx=-1)
    rows = layer([1, 3, 1, 2])
    rows.sum().backward()
    assert rows[1].item() == 0
    assert layer.weight.grad.numpy().ravel().tolist() == [0, 2, 1, 0]


@pytest.mark.parametrize("number", [4, -1, 1.5, np.nan])
def test_a_number_that_is_no_row_is_named(number):
    with pytest.raises(ValueError, match=f"got {number}, but its rows are numbered 0 to 3"):
        nn.Embedding(4, 2)([0, number])


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((4, 0), "embedding_dim"),
        ((4.0, 2), "num_embeddings"),
        ((4, 2, 4), "padding_idx"),
        ((4, 2, 1.5), "padding_idx"),
    ],
)
def test_bad_sizes_are_named(sizes, message):
    with pytest.raises(ValueError, match=message):
        nn.Embedding(*sizes)
