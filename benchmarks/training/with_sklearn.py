"""scikit-learn's MLPClassifier, on the cases that it can express. It draws its own weights."""

import warnings

from cases import MOMENTUM, RATES
from sklearn.neural_network import MLPClassifier


def fit(case):
    activation = {"relu": "relu", "tanh": "tanh", "sigmoid": "logistic"}.get(case.activation)
    if case.tasks or case.dropout or case.optimizer == "rmsprop" or not activation:
        return None
    X, (y,) = case.data()
    warnings.simplefilter("ignore")  # it is told to stop before it has converged

    def train(epochs):
        model = MLPClassifier(
            case.sizes[1:-1],
            activation,
            solver=case.optimizer,
            alpha=0,
            batch_size=case.batch,
            learning_rate_init=RATES[case.optimizer],
            max_iter=epochs,
            momentum=MOMENTUM,
            nesterovs_momentum=False,
            n_iter_no_change=epochs,
        )
        return model.fit(X, y).loss_

    return train
