"""Lesson 4. The 1-3-1 tanh network is a family of curves with ten parameters.

    f(x) = c + v₁ tanh(w₁x + b₁) + v₂ tanh(w₂x + b₂) + v₃ tanh(w₃x + b₃)

It is a linear model on three basis functions, but w and b can move and stretch them. The price is
a loss that is no longer convex: where training ends depends on where it starts.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import minimize

import tinygrad_nn as tn
from tinygrad_nn import losses

x = np.linspace(-3, 3, 60)
y = np.sin(2.5 * x) * (1 + x / 6)  # five slopes, and only three units to follow them


def basis(theta):
    """Each hidden unit's term, vⱼ tanh(wⱼx + bⱼ), as a column."""
    w, b, v = theta[0:3], theta[3:6], theta[6:9]
    return v * tn.tanh(x[:, None] * w + b)


def network(theta):
    return theta[9] + basis(theta).sum(axis=1)


def loss(theta):
    """Without its slight penalty, the loss could fall for ever as the weights grew."""
    return losses.mse(network(theta), y) + 1e-3 * losses.l2(theta)


def fit_from(start):
    """Go downhill until the ground is flat. SciPy's BFGS chooses the steps, from our gradient."""
    return minimize(tn.value_and_grad(loss), start, jac=True, tol=1e-7).x


def main(starts=12):
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
    members = np.random.default_rng(0).normal(0, 2, (max(starts, 6), 10))
    axes[1].plot(x, np.transpose([network(theta) for theta in members[:6]]))
    axes[1].set(title="Six random members of the family", xlabel="x")

    # At a minimum the gradient is zero, and the loss curves upwards in every direction.
    minima = []
    for theta in sorted(map(fit_from, members[:starts]), key=lambda theta: loss(theta).item()):
        value, slope = loss(theta).item(), abs(tn.grad(loss)(theta)).max().item()
        curvature = np.linalg.eigvalsh(tn.hessian(loss)(theta).numpy()).min()
        print(f"loss {value:.4f}, steepest slope {slope:.0e}, least curvature {curvature:+.0e}")
        if not minima:
            axes[0].plot(x, basis(theta), "--", linewidth=1)
            axes[0].plot(x, network(theta), "k", label="their sum, plus c")
        if not minima or value > minima[-1][0] + 1e-3:
            axes[2].plot(x, network(theta), label=f"{value:.3f}")
            minima.append((value, slope, curvature))
    print(f"{starts} starts ended in {len(minima)} different minima.")
    axes[0].set(title="The three units of the best fit", xlabel="x")
    axes[0].legend()
    axes[2].plot(x, y, "k.", markersize=3)
    axes[2].set(title=f"Where {starts} fits ended", xlabel="x")
    axes[2].legend(title="loss", loc="upper left", bbox_to_anchor=(1, 1))
    figure.savefig("04_tanh_network.png")
    return minima


if __name__ == "__main__":
    main()
