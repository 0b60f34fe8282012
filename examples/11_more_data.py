"""Lesson 11. More data helps only a model that has room to use it.

With few examples, three models of very different sizes are about equally bad. With more, each
falls towards a floor of its own, and the larger the model, the lower that floor.
To make the task hard enough, each example is an image placed at random in a larger frame.
"""

import matplotlib.pyplot as plt
import numpy as np
from image_data import folder_argument, load_images, off_centre

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

HIDDEN = {"linear": [], "small network": [24], "large network": [256, 128]}


def examples(images, labels, count, rng):
    """Once every image has been used, they are used again in new places."""
    rows = np.resize(rng.permutation(len(images)), count)
    return off_centre(images[rows], room=3, rng=rng).reshape(count, -1), labels[rows]


def error_after_training(hidden, train, test, steps):
    (X, y), (X_test, y_test) = train, test
    model = nn.MLP([X.shape[1], *hidden, 10])
    epochs = max(steps * 50 // len(X), 1)  # the same number of steps, however many examples
    optimizer = optim.Adam(model.parameters(), lr=lambda step: 0.01 * max(1 - step / steps, 0))
    tn.fit(model, X, y, losses.cross_entropy, optimizer, epochs, batch_size=50, progress=False)
    return np.mean(model.predict(X_test).argmax(axis=1) != y_test)


def main(folder=None, sizes=(100, 300, 1000, 3000, 10_000, 30_000), steps=6000, seed=0):
    tn.seed(seed)
    rng, (train, test) = np.random.default_rng(seed), load_images(folder)
    (X, y), test = examples(*train, max(sizes), rng), examples(*test, 5000, rng)
    figure, ax = plt.subplots(figsize=(6, 3.8), layout="constrained")
    print(f"{'training examples':18}" + "".join(f"{size:7}" for size in sizes))
    errors = {}
    for name, hidden in HIDDEN.items():
        errors[name] = [error_after_training(hidden, (X[:n], y[:n]), test, steps) for n in sizes]
        print(f"{name:18}" + "".join(f"{error:7.1%}" for error in errors[name]))
        ax.semilogx(sizes, errors[name], "o-", label=name)
    ax.set(xlabel="training examples", ylabel="test error", ylim=(0, None))
    ax.legend()
    figure.savefig("11_more_data.png")
    return errors


if __name__ == "__main__":
    main(folder_argument(__doc__))
