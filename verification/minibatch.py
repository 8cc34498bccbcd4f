"""The DeLIVR network trained the ordinary way, by minibatches of individual people.

This is the baseline for the power of the binned fit, and shares no code with it.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

TRAIN, VALIDATE = 1, 2
WIDTHS = (1, 32, 16, 8, 8, 8, 1)


def glorot_uniform(n_in: int, n_out: int, rng: np.random.Generator) -> np.ndarray:
    limit = np.sqrt(6 / (n_in + n_out))
    return rng.uniform(-limit, limit, size=(n_in, n_out))


class Model:
    """ReLU layers, a linear output and a linear skip. The weights, biases and skip are views of ``parameters``."""

    def __init__(self, rng: np.random.Generator):
        parts = [glorot_uniform(n_in, n_out, rng) for n_in, n_out in pairwise(WIDTHS)]
        parts += [np.zeros(n_out) for n_out in WIDTHS[1:]]
        parts += [glorot_uniform(1, 1, rng)]
        self.parameters = np.concatenate(parts, axis=None, dtype=np.float32)
        pieces = np.split(self.parameters, np.cumsum([part.size for part in parts])[:-1])
        *views, self.skip = (piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True))
        self.weights, self.biases = views[: len(WIDTHS) - 1], views[len(WIDTHS) - 1 :]

    def forward(self, x: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return the input of each layer, and the prediction."""
        inputs = [x[:, None]]
        for weights, biases in zip(self.weights[:-1], self.biases[:-1], strict=True):
            inputs.append(np.maximum(inputs[-1] @ weights + biases, 0))
        return inputs, (inputs[-1] @ self.weights[-1] + self.biases[-1] + inputs[0] @ self.skip)[:, 0]

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.forward(x)[1]

    def gradient(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Differentiate the mean squared error with respect to ``parameters``."""
        inputs, prediction = self.forward(x)
        error = (2 * (prediction - y) / len(y))[:, None]
        of_weights, of_biases, of_skip = [], [], x @ error
        for weights, layer_input in zip(self.weights[::-1], inputs[::-1], strict=True):
            of_weights.insert(0, layer_input.T @ error)
            of_biases.insert(0, error.sum(axis=0))
            error = (error @ weights.T) * (layer_input > 0)
        return np.concatenate([*of_weights, *of_biases, of_skip], axis=None)


def fit_minibatch(
    x: np.ndarray,
    y: np.ndarray,
    roles: np.ndarray,
    rng: np.random.Generator,
    *,
    batch_size: int = 128,
    learning_rate: float = 1e-3,
    patience: int = 10,
    max_epochs: int = 200,
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit the standardised trait by Adam, and keep the epoch with the lowest validation error."""
    training, validation = np.flatnonzero(roles == TRAIN), np.flatnonzero(roles == VALIDATE)
    centre, scale = y[training].mean(), y[training].std()
    x, y = x.astype(np.float32), ((y - centre) / scale).astype(np.float32)

    model = Model(rng)
    mean, square, step = 0.0, 0.0, 0
    best, best_error, best_epoch = model.parameters.copy(), np.inf, 0
    for epoch in range(max_epochs):
        order = rng.permutation(training)
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            gradient = model.gradient(x[batch], y[batch])
            step += 1
            mean = 0.9 * mean + 0.1 * gradient
            square = 0.999 * square + 0.001 * gradient**2
            model.parameters -= learning_rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-7)

        error = np.mean((model.predict(x[validation]) - y[validation]) ** 2, dtype=np.float64)
        if error < best_error:
            best, best_error, best_epoch = model.parameters.copy(), error, epoch
        elif epoch - best_epoch >= patience:
            break

    model.parameters[:] = best
    return lambda new_x: centre + scale * model.predict(np.asarray(new_x, dtype=np.float64))
