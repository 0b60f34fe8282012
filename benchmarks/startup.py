"""Seconds from the start of a process to a trained penguin network, beside the peers.

    python benchmarks/startup.py

Each script imports its library, loads the rows from a NumPy file, and trains a 3-32-32 trunk with
three heads for 200 epochs of Adam, in batches of 32. scikit-learn has no shared trunk, so it is
given the species alone. Each time is the least of three runs.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tinygrad_nn as tn

LOAD = "import numpy as np\nX, species, sex, mass = np.load('penguins.npz').values()\n"
SCRIPTS = {
    "tinygrad_nn": """
import tinygrad_nn as tn
from tinygrad_nn import nn
heads = {"species": nn.Multiclass(3), "sex": nn.Binary(), "mass": nn.Regression()}
net = nn.MultiTaskNet(nn.MLP([3, 32, 32], output="relu"), heads)
targets = {"species": species, "sex": sex, "mass": mass}
print(tn.fit(net, X, targets, epochs=200)["loss"][-1])
""",
    "JAX scan": """
import jax, jax.numpy as jnp
rng = np.random.default_rng(0)
params = [rng.uniform(-0.3, 0.3, s).astype("f") for s in [(3, 32), 32, (32, 32), 32, (32, 5), 5]]
def loss_of(p, x, species, sex, mass):
    s = jax.nn.relu(jax.nn.relu(x @ p[0] + p[1]) @ p[2] + p[3]) @ p[4] + p[5]
    known = ~jnp.isnan(sex)
    a = -(jax.nn.log_softmax(s[:, :3]) * jax.nn.one_hot(species, 3)).sum(1).mean()
    b = ((jax.nn.softplus(s[:, 3]) - s[:, 3] * jnp.nan_to_num(sex)) * known).sum() / known.sum()
    return (a + b + ((s[:, 4] - mass) ** 2).mean()) / 3
@jax.jit
def train(params, data, batches):
    def step(state, rows):
        p, m, v, t = state
        loss, g = jax.value_and_grad(loss_of)(p, *(x[rows] for x in data))
        m = [0.9 * m + 0.1 * g for m, g in zip(m, g)]
        v = [0.999 * v + 0.001 * g * g for v, g in zip(v, g)]
        rate = 1e-3 * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        p = [p - rate * m / (jnp.sqrt(v) + 1e-8) for p, m, v in zip(p, m, v)]
        return (p, m, v, t + 1), loss
    zeros = [jnp.zeros_like(p) for p in params]
    return jax.lax.scan(step, (params, zeros, zeros, 1.0), batches)[1]
order = np.concatenate([rng.permutation(len(X)) for _ in range(200)])
batches = order[: len(order) // 32 * 32].reshape(-1, 32)
print(np.asarray(train(params, (X, species, sex, mass), batches))[-11:].mean())
""",
    "PyTorch": """
import torch, torch.nn.functional as F
from torch.nn import Linear, ReLU, Sequential
X, species, sex, mass = map(torch.from_numpy, (X, species, sex, mass))
net = Sequential(Linear(3, 32), ReLU(), Linear(32, 32), ReLU(), Linear(32, 5))
optimizer = torch.optim.Adam(net.parameters(), fused=True)
for _ in range(200):
    values = []
    for rows in torch.randperm(len(X)).split(32):
        s, known = net(X[rows]), ~sex[rows].isnan()
        loss = F.cross_entropy(s[:, :3], species[rows]) + F.mse_loss(s[:, 4], mass[rows])
        loss = (loss + F.binary_cross_entropy_with_logits(s[known, 3], sex[rows][known])) / 3
        optimizer.zero_grad(); loss.backward(); optimizer.step()
        values.append(loss.item())
print(np.mean(values))
""",
    "scikit-learn, species only": """
from sklearn.neural_network import MLPClassifier
print(MLPClassifier((32, 32), batch_size=32, n_iter_no_change=200).fit(X, species).loss_)
""",
}


def save_rows(folder: Path) -> None:
    X, targets = tn.datasets.penguins()
    X, mass = np.asarray(X, np.float32), np.asarray(targets["body_mass_g"], np.float32)
    species = np.unique(list(targets["species"]), return_inverse=True)[1]
    sex = np.array([{"female": 0, "male": 1}.get(s, np.nan) for s in targets["sex"]], np.float32)
    X, mass = ((a - a.mean(axis=0)) / a.std(axis=0) for a in (X, mass))
    np.savez(folder / "penguins.npz", X, species, sex, mass)


def run(script: str, folder: str) -> tuple[float, float]:
    start = time.perf_counter()
    command = [sys.executable, "-c", LOAD + script]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return time.perf_counter() - start, float(done.stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        save_rows(Path(folder))
        print("| library | seconds | last loss |\n| --- | --- | --- |")
        for name, script in SCRIPTS.items():
            seconds, loss = min(run(script, folder) for _ in range(3))
            print(f"| {name} | {seconds:.2f} | {loss:.3f} |")
