"""Lesson 5. Three hidden units fit four very different functions from 50 points.

The dashed curves are the hidden units' outputs, and the fit is a weighted sum of them. The picture
follows figure 5.3 of Bishop's Pattern Recognition and Machine Learning (2006).
"""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim

TARGETS = {  # the function, how far x reaches each way, the hidden units' activation
    "x²": (np.square, 1, "tanh"),
    "sin x": (np.sin, np.pi, "sigmoid"),
    "|x|": (np.abs, 1, "sigmoid"),
    "step": (lambda x: np.heaviside(x, 0.5), 1, "sigmoid"),
}


def train(x, y, activation, steps):
    model = nn.MLP([1, 3, 1], activation)
    optimizer = optim.Adam(model.parameters(), lr=0.03, betas=(0.9, 0.99))

    @tn.jit
    def step(x, y):
        optimizer.zero_grad()
        losses.mse(model(x), y).backward()
        optimizer.step()

    for done in range(steps):
        optimizer.lr = 0.03 * (1 - done / steps)
        step(x, y)
    return model


def main(steps=20_000, seed=0):
    tn.seed(seed)
    figure, axes = plt.subplots(2, 2, figsize=(8, 6), layout="constrained")
    errors = {}
    for ax, (name, (f, reach, activation)) in zip(axes.flat, TARGETS.items(), strict=True):
        x, dense = (np.linspace(-reach, reach, count)[:, None] for count in (50, 400))
        model = train(x, f(x), activation, steps)
        errors[name] = losses.mse(model(x), f(x)).item() ** 0.5
        print(f"{name:6} {activation:8} root mean squared error {errors[name]:.4f}")
        ax.plot(dense, model.features(dense).numpy(), "--", linewidth=1)
        ax.plot(dense, model(dense).numpy(), "C3")
        ax.plot(x, f(x), "k.", markersize=4)
        ax.set_title(f"{name}, with {activation} units")
    figure.savefig("05_three_hidden_units.png")
    return errors


if __name__ == "__main__":
    main()
