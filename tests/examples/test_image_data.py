import gzip

import numpy as np
import pytest


def test_fashion_mnist_is_read_from_its_files(lesson, tmp_path):
    pixels = (np.arange(2 * 28 * 28) % 251).astype(np.uint8)
    for part in "train", "t10k":
        contents = {"images-idx3": bytes(16) + pixels.tobytes(), "labels-idx1": bytes(8) + b"\7\3"}
        for name, content in contents.items():
            (tmp_path / f"{part}-{name}-ubyte.gz").write_bytes(gzip.compress(content))
    for images, labels in lesson("image_data").load_images(tmp_path):
        np.testing.assert_allclose(images * 255, pixels.reshape(2, 1, 28, 28), atol=1e-4)
        assert labels.tolist() == [7, 3]


def test_a_folder_without_the_files_is_named(lesson, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["lesson", "elsewhere"])
    with pytest.raises(SystemExit):
        lesson("image_data").folder_argument("A lesson")
    assert "elsewhere has no train-images-idx3-ubyte.gz" in capsys.readouterr().err
