"""Linear classifiers on a frozen backbone. The backbone is only ever called, so nothing here can change it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special
from tqdm import tqdm

from mszoo.common.errors import Diverged
from mszoo.common.lr import multi_step

from .augment import crop_and_flip
from .embed import encode
from .images import Images
from .network import Encoder

Classifier = Callable[[np.ndarray], np.ndarray]  # from features to a score for each class
_DECAY = 1e-3
_BATCH_SIZE = 256


@dataclass(frozen=True)
class Linear:
    weights: np.ndarray  # (features + 1, classes), with the bias last

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return _with_one(rows) @ self.weights


def solve(features: np.ndarray, classes: np.ndarray) -> Linear:
    """Fit a logistic regression on standardised features by L-BFGS, which has no learning rate to get wrong."""
    mean, deviation = features.mean(axis=0), features.std(axis=0) + 1e-6
    inputs, shape = _with_one((features - mean) / deviation), (features.shape[1] + 1, classes.max() + 1)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = _cross_entropy(inputs, flat.reshape(shape).astype(np.float32), classes)
        return loss + _DECAY / 2 * flat @ flat, gradient.ravel() + _DECAY * flat

    found = optimize.minimize(
        objective, np.zeros(np.prod(shape)), method="L-BFGS-B", jac=True, options={"maxiter": 500}
    )
    slopes = found.x.reshape(shape)[:-1] / deviation[:, None]  # so that it takes the features as they are
    return Linear(np.vstack([slopes, found.x.reshape(shape)[-1] - mean @ slopes]))


def train(encoder: Encoder, images: Images, classes: np.ndarray, epochs: int, lr: float) -> Linear:
    """Train a linear classifier by MoCo's protocol.

    That is SGD with momentum on fresh crops, with the learning rate divided by 10 at 60% and 80% of the epochs.
    """
    rng, side = np.random.default_rng(0), encoder.architecture.side
    weights = rng.normal(0, 0.01, (encoder.backbone.channels[-1] + 1, classes.max() + 1)).astype(np.float32)
    weights[-1], velocity = 0, np.zeros_like(weights)
    schedule = multi_step(lr, [round(0.6 * epochs), round(0.8 * epochs)], 0.1)
    for epoch in tqdm(range(epochs), desc="probe", leave=False, disable=None):
        order = rng.permutation(len(images))
        for batch in np.split(order, range(_BATCH_SIZE, len(order), _BATCH_SIZE)):
            features = encode(encoder, [crop_and_flip(images[index], side, 0.08, rng) for index in batch], "backbone")
            loss, gradient = _cross_entropy(_with_one(features), weights, classes[batch])
            if not np.isfinite(loss):
                raise Diverged(f"the probe's loss is {loss}; try a lower --probe_lr")
            velocity = 0.9 * velocity + gradient
            weights -= schedule(epoch) * velocity
    return Linear(weights)


def _with_one(rows: np.ndarray) -> np.ndarray:
    """Append a column of ones, which carries the bias."""
    return np.pad(rows, ((0, 0), (0, 1)), constant_values=1)


def _cross_entropy(inputs: np.ndarray, weights: np.ndarray, classes: np.ndarray) -> tuple[float, np.ndarray]:
    log_probabilities, right = special.log_softmax(inputs @ weights, axis=1), (np.arange(len(inputs)), classes)
    errors = np.exp(log_probabilities)
    errors[right] -= 1
    return -log_probabilities[right].mean(dtype=float), inputs.T @ errors / len(inputs)
