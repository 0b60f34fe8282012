"""Lesson 8. Two questions about one picture need two outputs, but only one network.

Each picture holds two things, side by side. Is there a 3? Is there an 8? Both may be true, or
neither, so softmax is wrong here: each question gets its own sigmoid, and the loss is the mean of
the two losses. One shared trunk does about as well as two networks, with half the weights.
"""

import matplotlib.pyplot as plt
import numpy as np
from image_data import folder_argument, load_images

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

DIGITS, CLOTHES = {"has a 3": 3, "has an 8": 8}, {"has a dress": 3, "has a bag": 8}


def pictures(images, labels, wanted, count, rng):
    """Pairs of images, in which the wanted classes are common, and the answers for each."""
    odds = np.where(np.isin(labels, list(wanted.values())), 6, 1)
    left, right = rng.choice(len(images), (2, count), p=odds / odds.sum())
    answers = {name: (labels[left] == k) | (labels[right] == k) for name, k in wanted.items()}
    return np.concatenate([images[left], images[right]], axis=3), answers


def network(questions, height):
    shrink = height // 8  # the first layer brings larger images down to about the digits' size
    trunk = nn.Sequential(
        nn.Conv2d(1, 8, shrink + 2, stride=shrink),
        tn.relu,
        nn.Conv2d(8, 32, 6),
        lambda maps: maps.max(axis=(2, 3)),  # is this pattern anywhere in the picture?
        tn.relu,
    )
    return nn.MultiTaskNet(trunk, {name: nn.Binary() for name in questions}, width=32)


def train(X, answers, epochs):
    net = network(answers, height=X.shape[2])
    optimizer = optim.Adam(net.parameters(), lr=0.005)
    tn.fit(net, X, answers, optimizer=optimizer, epochs=epochs, progress=False)
    return net


def main(folder=None, count=3000, epochs=15, seed=0):
    tn.seed(seed)
    rng, wanted = np.random.default_rng(seed), CLOTHES if folder else DIGITS
    parts = load_images(folder)
    (X, answers), (X_test, truth) = (pictures(*part, wanted, count, rng) for part in parts)
    shared = train(X, answers, epochs)
    separate = [train(X, {name: answers[name]}, epochs) for name in wanted]

    results = {}
    for design, nets in ("one network", [shared]), ("two networks", separate):
        said = {name: yes for net in nets for name, yes in net.predict(X_test).items()}
        accuracy = {name: np.mean(said[name] == truth[name]) for name in wanted}
        weights = sum(parameter.size for net in nets for parameter in net.parameters())
        scores = ", ".join(f"{name!r} {share:.1%}" for name, share in accuracy.items())
        print(f"{design:13}{weights:6} weights, test accuracy {scores}")
        results[design] = weights, accuracy

    figure, axes = plt.subplots(2, 5, figsize=(9, 3.2), layout="constrained")
    chances = shared.predict_proba(X_test[:10])
    for row, ax in enumerate(axes.flat):
        ax.imshow(X_test[row, 0], cmap="gray_r")
        said = "\n".join(f"P({name}) = {chances[name][row, 1]:.2f}" for name in wanted)
        ax.set(xlabel=said, xticks=[], yticks=[])
    figure.savefig("08_two_outputs.png")
    return results


if __name__ == "__main__":
    main(folder_argument(__doc__))
