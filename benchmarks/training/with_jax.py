"""JAX: a jitted step with donated buffers, and whole epochs under `lax.scan`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from cases import MOMENTUM, RATES

tree = jax.tree.map


def make_step(case):
    jax.config.update("jax_enable_x64", case.dtype == "float64")
    named = {"sin": jnp.sin, "gelu": functools.partial(jax.nn.gelu, approximate=False)}
    activation = named.get(case.activation) or getattr(jax.nn, case.activation)
    lr, classes = RATES[case.optimizer], case.sizes[-1]

    def loss_of(params, key, x, y, *others):
        for i in range(0, len(params) - 2, 2):
            x = activation(x @ params[i] + params[i + 1])
            if case.dropout:
                keep = jax.random.bernoulli(jax.random.fold_in(key, i), 1 - case.dropout, x.shape)
                x = jnp.where(keep, x / (1 - case.dropout), 0)
        scores = x @ params[-2] + params[-1]
        picked = jax.nn.log_softmax(scores[:, :classes]) * jax.nn.one_hot(y, classes, dtype=x.dtype)
        loss = -picked.sum(axis=1).mean()
        if not others:
            return loss
        (answers, amounts), s = others, scores[:, -2]
        present = ~jnp.isnan(answers)
        each = (jax.nn.softplus(s) - s * jnp.nan_to_num(answers)) * present
        binary = each.sum() / jnp.maximum(present.sum(), 1)
        return (loss + binary + ((scores[:, -1] - amounts) ** 2).mean()) / 3

    def step(state, batch):
        params, m, v, t = state
        t += 1
        key = jax.random.key(t.astype(jnp.uint32)) if case.dropout else None
        loss, g = jax.value_and_grad(loss_of)(params, key, *batch)
        if case.optimizer == "sgd":
            m = tree(lambda m, g: MOMENTUM * m + g, m, g)
            params = tree(lambda w, m: w - lr * m, params, m)
        elif case.optimizer == "rmsprop":
            v = tree(lambda v, g: 0.99 * v + 0.01 * g * g, v, g)
            params = tree(lambda w, g, v: w - lr * g / (jnp.sqrt(v) + 1e-8), params, g, v)
        else:
            m = tree(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = tree(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            root = jnp.sqrt(1 - 0.999**t)
            rate = lr * root / (1 - 0.9**t)
            params = tree(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8 * root), params, m, v)
        return (params, m, v, t), loss

    def start():
        params = tree(jnp.array, case.weights())
        m = tree(jnp.zeros_like, params) if case.optimizer != "rmsprop" else None
        v = tree(jnp.zeros_like, params) if case.optimizer != "sgd" else None
        return params, m, v, jnp.zeros((), case.dtype)

    return step, start


def jit(case):
    (step, start), (X, targets) = make_step(case), case.data()
    step = jax.jit(step, donate_argnums=0)
    targets[0] = targets[0].astype(np.int32)

    def train(epochs):
        state = start()
        for _ in range(epochs):
            values = []
            for batch in case.batches(X, *targets):
                state, loss = step(state, batch)
                values.append(loss)
        return np.mean(jax.device_get(values))

    return train


def scan(case):
    (step, start), (X, targets) = make_step(case), case.data()
    data = tree(jnp.asarray, (X, *targets))

    @functools.partial(jax.jit, donate_argnums=0)
    def epoch(state, data, order):
        return jax.lax.scan(lambda state, rows: step(state, [x[rows] for x in data]), state, order)

    def train(epochs):
        state = start()
        for _ in range(epochs):
            order = np.random.permutation(len(X)).astype(np.int32).reshape(case.steps, case.batch)
            state, values = epoch(state, data, order)
        return np.mean(np.asarray(values))

    return train
