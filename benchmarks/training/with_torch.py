"""PyTorch with its fused optimisers and no DataLoader, eager and under `torch.compile`."""

import torch
import torch.nn.functional as F
from cases import MOMENTUM, RATES


def eager(case, wrap=lambda loss_of: loss_of):
    X, targets = case.data()
    data = [torch.from_numpy(array) for array in (X, *targets)]
    activation = getattr(F, case.activation, None) or getattr(torch, case.activation)
    lr, classes = RATES[case.optimizer], case.sizes[-1]

    @wrap
    def loss_of(params, x, y, *others):
        for i in range(0, len(params) - 2, 2):
            x = activation(torch.addmm(params[i + 1], x, params[i]))
            if case.dropout:
                x = F.dropout(x, case.dropout)
        scores = torch.addmm(params[-1], x, params[-2])
        if not others:
            return F.cross_entropy(scores, y)
        answers, amounts = others
        present = ~answers.isnan()
        binary = F.binary_cross_entropy_with_logits(scores[present, -2], answers[present])
        amount = F.mse_loss(scores[:, -1], amounts)
        return (F.cross_entropy(scores[:, :classes], y) + binary + amount) / 3

    def train(epochs):
        params = [torch.tensor(array, requires_grad=True) for array in case.weights()]
        optimizer = {
            "adam": lambda: torch.optim.Adam(params, lr, fused=True),
            "sgd": lambda: torch.optim.SGD(params, lr, MOMENTUM, fused=True),
            "rmsprop": lambda: torch.optim.RMSprop(params, lr, foreach=True),
        }[case.optimizer]()
        for _ in range(epochs):
            order, values = torch.randperm(len(X)), []
            for batch in zip(*(x[order].split(case.batch) for x in data), strict=True):
                loss = loss_of(params, *batch)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                values.append(loss.detach())
        return torch.stack(values).mean().item()

    return train


def compiled(case):
    return eager(case, torch.compile)
