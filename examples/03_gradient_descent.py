"""Lesson 3. Gradient descent: how far to step, and how many rows to look at first.

A rate that is too small crawls and one that is too large diverges. A batch's gradient is the full
gradient plus noise. The noise stops a steady rate from settling, so the rate should decay, but it
can also shake the weights out of a local minimum: most often into a better one, though not always.
"""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, losses, optim

rng = np.random.default_rng(0)
x = np.linspace(-3, 3, 64)
on_line = 1.5 * x - 1 + rng.normal(0, 1, 64)
on_wave = np.sin(3 * x) + rng.normal(0, 0.1, 64)


def line_loss(w, rows=slice(None)):
    return losses.mse(w[0] * x[rows] + w[1], on_line[rows])


def wave_loss(w, rows=slice(None)):
    return losses.mse(tn.sin(w * x[rows]), on_wave[rows])


def descend(loss, start, lr, steps, batch_size=64, seed=0):
    """The weights before and after each step of w ← w − lr × gradient."""
    w, rng = Tensor(start, requires_grad=True), np.random.default_rng(seed)
    optimizer = optim.SGD([w], lr=lr)
    path = [w.numpy()]
    for _ in range(steps):
        optimizer.zero_grad()
        loss(w, rng.permutation(64)[:batch_size]).backward()
        optimizer.step()
        path.append(w.numpy())
    return np.array(path)


def compare_rates(ax, rates, steps, batch_size):
    """For each rate, how far the loss is above its least value over the last tenth of the steps."""
    least, excess = line_loss(np.polyfit(x, on_line, 1)).item(), {}
    for name, lr in rates.items():
        path = descend(line_loss, [-1.0, 2.0], lr, steps, batch_size)
        curve = [line_loss(w).item() - least for w in path]
        excess[name] = np.mean(curve[-steps // 10 :])
        ax.semilogy(curve, label=name, linewidth=1)
        print(f"batches of {batch_size:2}, rate {name:20} excess loss {excess[name]:.2g}")
    ax.set(
        xlabel="step", ylabel="loss above the least", title=f"{batch_size} of 64 rows for each step"
    )
    ax.legend(title="learning rate")
    return excess


def batch_gradients(w):
    """The full gradient, and those of 16 batches that share out the rows."""
    gradient = tn.grad(line_loss)
    batches = np.random.default_rng(0).permutation(64).reshape(16, 4)
    return gradient(w).numpy(), np.array([gradient(w, rows).numpy() for rows in batches])


def escape(batch_size, seed=0):
    """Fit sin(w x) from w = 0.5, where a hill stands in the way to the best w, 3."""
    return descend(wave_loss, 0.5, lambda step: 0.3 * (1 - step / 400), 400, batch_size, seed)


def main(runs=40):
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    rates = {"0.003, too small": 0.003, "0.1": 0.1, "0.34, too large": 0.34}
    excess = compare_rates(axes[0, 0], rates, steps=40, batch_size=64)
    rates = {"0.1, steady": 0.1, "0.1, decaying": lambda step: 0.1 / (1 + step / 10)}
    excess |= compare_rates(axes[0, 1], rates, steps=600, batch_size=4)

    full, batches = batch_gradients(np.array([1.0, 0.0]))
    print(f"full gradient {full}, mean of the batches' gradients {batches.mean(axis=0)}")
    origin, to_scale = np.zeros((2, 16)), {"angles": "xy", "scale_units": "xy", "scale": 1}
    axes[1, 0].quiver(*origin, *batches.T, color="silver", label="batches of 4 rows", **to_scale)
    axes[1, 0].quiver(0, 0, *full, color="C3", label="all 64 rows: their mean", **to_scale)
    axes[1, 0].update_datalim([*batches, (0, 0)])
    axes[1, 0].set(xlabel="∂loss/∂slope", ylabel="∂loss/∂intercept", title="Gradients at one point")
    axes[1, 0].legend()

    stuck, ends = escape(64)[-1], np.array([escape(1, seed)[-1] for seed in range(runs)])
    escaped = np.mean(abs(ends - 3) < 0.1)
    print(f"full batches stop at w = {stuck:.2f}; {escaped:.0%} of runs on single rows reach 3")
    for ws, style, name in (
        (np.linspace(ends.min() - 2, ends.max() + 3, 400), "k-", "loss"),
        (ends, "C1o", f"single rows: {escaped:.0%} reach w = 3"),
        ([stuck], "C0s", "full batches"),
    ):
        axes[1, 1].plot(ws, [wave_loss(w).item() for w in ws], style, label=name)
    axes[1, 1].set(xlabel="w", ylabel="loss", title="Where fits of sin(wx) from w = 0.5 end")
    axes[1, 1].legend()
    figure.savefig("03_gradient_descent.png")
    return excess, stuck, escaped


if __name__ == "__main__":
    main()
