"""Real images for the lessons: scikit-learn's digits, or Fashion-MNIST from a folder."""

import argparse
import gzip
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def folder_argument(description):
    """The Fashion-MNIST folder named on the command line, or None."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", nargs="?", type=Path, help="holds Fashion-MNIST's four .gz files")
    folder = parser.parse_args().folder
    for name in [*_files("train"), *_files("t10k")] if folder else []:
        if not (folder / name).is_file():
            parser.error(
                f"{folder} has no {name}. Name Fashion-MNIST's folder, or none for digits."
            )
    return folder


def load_images(folder=None):
    """(images, labels) for training and for testing. Images are (N, 1, height, width), 0 to 1."""
    if folder is not None:
        return _fashion(folder, "train"), _fashion(folder, "t10k")
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    X, X_test, y, y_test = train_test_split(images, labels, test_size=1 / 3, random_state=0)
    return (X, y), (X_test, y_test)


def off_centre(images, room, rng):
    """Each image at a random place in a frame that is `room` pixels taller and wider."""
    count, _, height, width = images.shape
    frames = np.zeros((count, 1, height + room, width + room), images.dtype)
    for frame, image in zip(frames, images, strict=True):
        top, left = rng.integers(room + 1, size=2)
        frame[:, top : top + height, left : left + width] = image
    return frames


def _files(part):
    return f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"


def _fashion(folder, part):
    images, labels = (gzip.decompress(Path(folder, name).read_bytes()) for name in _files(part))
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28)  # after the header
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8).astype(int)
