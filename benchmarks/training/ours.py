"""tinygrad_nn. Like each contender, these return `train(epochs)`, which gives the last loss."""

import numpy as np
from cases import MOMENTUM, RATES

import tinygrad_nn as tn
from tinygrad_nn import losses, nn, optim


def build(case):
    weights, classes = case.weights(), case.sizes[-1]
    options = {"activation": case.activation, "dropout": case.dropout, "dtype": case.dtype}
    if case.tasks:
        heads = {"class": nn.Multiclass(classes), "answer": nn.Binary(), "amount": nn.Regression()}
        model = nn.MultiTaskNet(nn.MLP(case.sizes[:-1], output=case.activation, **options), heads)
        cuts = (slice(classes), slice(classes, classes + 1), slice(classes + 1, None))
        weights[-2:] = [array[..., cut] for cut in cuts for array in weights[-2:]]
    else:
        model = nn.MLP(case.sizes, **options)
    for parameter, array in zip(model.parameters(), weights, strict=True):
        parameter.assign(array)
    make = {"adam": optim.Adam, "rmsprop": optim.RMSprop, "sgd": optim.SGD}[case.optimizer]
    extra = {"momentum": MOMENTUM} if case.optimizer == "sgd" else {}
    return model, make(model.parameters(), lr=RATES[case.optimizer], **extra)


def fit(case):
    X, targets = case.data()
    y = dict(zip(["class", "answer", "amount"], targets, strict=True)) if case.tasks else targets[0]

    def train(epochs):  # all that a user waits for: checking the data, tracing, planning, training
        model, optimizer = build(case)
        loss = None if case.tasks else losses.cross_entropy
        history = tn.fit(model, X, y, loss, optimizer, epochs, case.batch, progress=False)
        return history["loss"][-1]

    return train


def jit(case):
    if case.tasks:
        return None
    X, (y,) = case.data()

    def train(epochs):
        model, optimizer = build(case)

        @tn.jit
        def step(x, y):
            loss = losses.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        for _ in range(epochs):
            values = [step(*batch) for batch in case.batches(X, y)]
        return np.mean([value.item() for value in values])

    return train
