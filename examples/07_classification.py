"""Lesson 7. Classification, from logistic regression to two hidden layers.

A network with no hidden layer, trained on the cross-entropy, is multinomial logistic regression.
Softmax sees only differences between scores, so K − 1 outputs give the same probabilities as K.
Its boundaries are straight, and hidden layers bend them.
"""

import matplotlib.pyplot as plt
import numpy as np
from image_data import folder_argument, load_images
from matplotlib.colors import ListedColormap
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

HIDDEN = {"no hidden layer": [], "one hidden layer": [64], "two hidden layers": [64, 64]}


def descend(model, X, y, steps=3000):
    optimizer = optim.SGD(model.parameters(), lr=1.0, momentum=0.98)
    for _ in range(steps):
        optimizer.zero_grad()
        losses.cross_entropy(model(X), y).backward()
        optimizer.step()
    return model


def logistic_regression(ax):
    """How far the probabilities from 3 outputs, and from 2, are from scikit-learn's."""
    X, targets = tn.datasets.penguins()
    X, (_, y) = scale(X[:, :2]), np.unique(targets["species"], return_inverse=True)
    theirs = LogisticRegression(C=np.inf, tol=1e-10, max_iter=1000).fit(X, y).predict_proba(X)
    models = {
        "3 outputs": nn.Linear(2, 3),
        "2 outputs and a zero": nn.Sequential(
            nn.Linear(2, 2), lambda s: tn.pad(s, [(0, 0), (0, 1)])
        ),
    }
    gaps = {}
    for name, model in models.items():
        gaps[name] = abs(tn.softmax(descend(model, X, y).predict(X)) - theirs).max()
        print(f"{name:21} probabilities differ from scikit-learn's by {gaps[name]:.0e}")
    plot_regions(ax, model, X, y)
    ax.set(title="Penguins, no hidden layer", xlabel="bill length", ylabel="bill depth")
    return gaps


def spirals(count, rng):
    arm, radius = rng.integers(3, size=count), rng.uniform(0.2, 2, count)
    angle = 2 * np.pi * arm / 3 + 3 * radius + rng.normal(0, 0.25, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), arm


def train_and_test(hidden, train, test, epochs):
    (X, y), (X_test, y_test) = train, test
    model = nn.Sequential(nn.Flatten(), nn.MLP([X[0].size, *hidden, y.max() + 1]))
    optimizer = optim.Adam(model.parameters(), lr=0.003)
    tn.fit(model, X, y, losses.cross_entropy, optimizer, epochs=epochs, progress=False)
    return model, np.mean(model.predict(X_test).argmax(axis=1) == y_test)


def plot_regions(ax, model, X, y):
    grid = np.meshgrid(*np.linspace(X.min(axis=0) - 0.2, X.max(axis=0) + 0.2, 300).T)
    classes = model.predict(np.stack(grid, axis=-1).reshape(-1, 2)).argmax(axis=1)
    colours = ListedColormap(["C0", "C1", "C2"])
    ax.pcolormesh(*grid, classes.reshape(300, 300), cmap=colours, alpha=0.25)
    ax.scatter(*X.T, c=y, cmap=colours, s=6)


def compare_depths(axes, images, epochs):
    """The test accuracy of each depth, on spirals and on images."""
    rng = np.random.default_rng(0)
    train, test, accuracy = spirals(450, rng), spirals(3000, rng), {}
    for ax, (name, hidden) in zip(axes, HIDDEN.items(), strict=True):
        model, on_spirals = train_and_test(hidden, train, test, 5 * epochs)
        _, on_images = train_and_test(hidden, *images, epochs)
        print(f"{name:21} test accuracy {on_spirals:.1%} on spirals, {on_images:.1%} on images")
        accuracy[name] = on_spirals, on_images
        plot_regions(ax, model, *train)
        ax.set_title(f"{name.capitalize()}: {on_spirals:.0%}")
    return accuracy


def main(folder=None, epochs=40, seed=0):
    tn.seed(seed)
    figure, axes = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
    results = logistic_regression(axes[0]), compare_depths(axes[1:], load_images(folder), epochs)
    figure.savefig("07_classification.png")
    return results


if __name__ == "__main__":
    main(folder_argument(__doc__))
