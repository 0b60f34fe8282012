"""Lesson 6. One hidden layer, if wide enough, comes as close as you like to any continuous curve.

Two steep sigmoids make a rectangle, and rectangles make anything. Almost any activation will do,
but two cases fail at every width: sums of cubics are cubics, and sums of sin(wx) are odd.

The theorem says that good weights exist, not that descent finds them. So the hidden weights here
are simply random, and least squares gives the best output weights for them.
"""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn

ACTIVATIONS = {
    "tanh": tn.tanh,
    "logistic": tn.sigmoid,
    "ReLU": tn.relu,
    "sin": tn.sin,
    "cos": tn.cos,
    "exp": tn.exp,
    "cube": lambda a: a**3,
}
WIDTHS = [2, 4, 8, 16, 32, 64, 128]
x = np.linspace(-1, 1, 1001)[:, None]


def target(x):
    return np.sin(5 * x) + np.exp(-10 * (x - 0.3) ** 2)


def error(curve):
    """The root mean squared error on the odd-numbered points, which no fit sees."""
    return np.sqrt(np.mean((curve - target(x))[1::2] ** 2))


def rectangles(count):
    """A network of 2 × count sigmoids: each pair steps up at one edge and down at the next."""
    edges = np.linspace(-1.001, 1.001, count + 1)
    left, right = edges[:-1], edges[1:]
    bumps = tn.sigmoid(5000 * (x - left)) - tn.sigmoid(5000 * (x - right))
    return bumps @ target((left + right) / 2)[:, None]


def best_fit(activation, width, seed, bias=True):
    rng = np.random.default_rng(seed)
    w, centres = rng.normal(0, 8, width), rng.uniform(-1, 1, width)
    hidden = activation(w * (x - centres) if bias else w * x)
    hidden /= abs(hidden).max(axis=0) + 1e-300  # the same functions, at sizes that suit the solver
    return hidden @ np.linalg.lstsq(hidden[::2], target(x)[::2])[0]


def main(seeds=9):
    figure = plt.figure(figsize=(11, 6), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[2.4, 1])
    built, falling, failures = top.subplots(1, 3)
    built.plot(x, target(x), "k", label="target")
    for count in 8, 32:
        print(f"{count:2} rectangles: error {error(rectangles(count)):.2f}")
        built.plot(x, rectangles(count), linewidth=1, label=f"{count} rectangles")

    cases = {name: (activation, True) for name, activation in ACTIVATIONS.items()}
    cases["sin, no bias"] = tn.sin, False
    print(f"\n{'width':13}" + "".join(f"{width:8}" for width in WIDTHS))
    errors = {}
    for name, (activation, bias) in cases.items():
        errors[name] = [
            np.median([error(best_fit(activation, width, seed, bias)) for seed in range(seeds)])
            for width in WIDTHS
        ]
        print(f"{name:13}" + "".join(f"{number:8.0e}" for number in errors[name]))
        (line,) = falling.loglog(WIDTHS, errors[name], ".-", label=name)
        if name in ("cube", "sin, no bias"):
            failures.plot(x, best_fit(activation, 128, 0, bias), color=line.get_color(), label=name)
    failures.plot(x, target(x), "k", label="target")
    failures.plot(x, (target(x) - target(-x)) / 2, "k:", label="its odd part")
    built.set(title="Two sigmoids make a rectangle", xlabel="x", ylim=(-2.3, 2.3))
    falling.set(title="Error falls with width", xlabel="hidden units")
    failures.set(title="Two failures, with 128 units", xlabel="x", ylim=(-2.3, 2.3))
    for ax in built, falling, failures:
        ax.legend(fontsize="small", ncols=1 if ax is falling else 2, loc="lower left")

    bottom.suptitle("The activations, with their derivatives dashed")
    a = np.linspace(-3, 3, 301)
    for ax, (name, activation) in zip(bottom.subplots(1, 7), ACTIVATIONS.items(), strict=True):
        values, slopes = tn.jvp(activation, [a], [np.ones_like(a)])
        ax.plot(a, values, "k", a, slopes, "C3--")
        ax.set_xlabel(name)
    figure.savefig("06_universal_approximation.png")
    return errors


if __name__ == "__main__":
    main()
