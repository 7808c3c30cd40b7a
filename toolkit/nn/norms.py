"""Batch and instance normalisation, which can be fused with the residual addition and the ReLU that follow."""

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops
from typing_extensions import Self

from ..kernels import operators as native

MOMENTUM = 0.1  # the fraction of the running statistics that is new


class BatchNorm(nn.Cell):
    """Batch normalisation, which can also add a shortcut and apply a ReLU.

    With `splits` > 1, the batch is divided into that many groups, and each group has its own mean and variance. Sample
    n belongs to group `n % splits`. With `frozen`, the running statistics are used in training too.
    """

    def __init__(self, channels: int, epsilon: float = 1e-5, splits: int = 1, frozen: bool = False) -> None:
        super().__init__()
        self.epsilon, self.splits, self.frozen, self.relu = epsilon, splits, frozen, False
        self.fixed = False
        self.moving_mean, self.moving_variance = (
            Parameter(_filled(splits * channels, value), requires_grad=False) for value in (0, 1)
        )
        self.gamma, self.beta = (Parameter(_filled(channels, value)) for value in (1, 0))
        self.by_batch = ops.BatchNorm(is_training=True, epsilon=epsilon, momentum=MOMENTUM)
        self.by_history = ops.BatchNorm(is_training=False, epsilon=epsilon)
        self.native: Any = native.find("Normalise")
        self.native_add: Any = native.find("NormaliseAdd")
        if splits == 1 and native.find_for_prediction("Rescale") is not None:
            self.fixed, self.native, self.native_add = True, native.find("Rescale"), native.find("RescaleAdd")
        self.settings = native.norm_settings(epsilon, MOMENTUM, splits, relu=False)
        self.to_float(ms.float32)

    def with_relu(self) -> Self:
        """Make this layer apply a ReLU to its output, and return the layer."""
        self.relu, self.settings = True, native.norm_settings(self.epsilon, MOMENTUM, self.splits, relu=True)
        return self

    def fix(self) -> Self:
        """Freeze both the weights and the running statistics, and return the layer."""
        self.frozen = True
        self.gamma.requires_grad = self.beta.requires_grad = False
        if self.native is not None and self.splits == 1:
            self.fixed, self.native, self.native_add = True, native.find("Rescale"), native.find("RescaleAdd")
        return self

    def gain_and_shift(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the per-channel scale and shift that this layer applies at inference."""
        statistics = (self.moving_mean, self.moving_variance)
        mean, variance = (each.asnumpy().reshape(self.splits, -1).mean(axis=0, dtype=float) for each in statistics)
        gain = self.gamma.asnumpy() / np.sqrt(variance + self.epsilon)
        return gain, self.beta.asnumpy() - mean * gain

    def construct(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """Normalise `x`, and add any `shortcut` before the ReLU."""
        means, variances = self.moving_mean, self.moving_variance
        has_kernel = self.native is not None and x.ndim == 4 and (shortcut is None or shortcut.shape == x.shape)
        if (self.frozen or not self.training) and not (self.fixed and has_kernel):
            if self.splits > 1:
                means = means.reshape(self.splits, -1).mean(axis=0)
                variances = variances.reshape(self.splits, -1).mean(axis=0)
            x = self.by_history(x, self.gamma, self.beta, means, variances)[0]
        elif has_kernel:
            if shortcut is None:
                return self.native(x, self.gamma, self.settings, self.beta, means, variances)
            return self.native_add(x, self.gamma, self.settings, self.beta, means, variances, shortcut)
        elif self.splits > 1:
            groups = x.reshape(x.shape[0] // self.splits, -1, x.shape[2], x.shape[3])
            gamma, beta = ops.tile(self.gamma, (self.splits,)), ops.tile(self.beta, (self.splits,))
            x = self.by_batch(groups, gamma, beta, means, variances)[0].reshape(x.shape)
        else:
            x = self.by_batch(x, self.gamma, self.beta, means, variances)[0]
        if shortcut is not None:
            x = x + shortcut
        return ops.relu(x) if self.relu else x


class InstanceNorm(nn.Cell):
    """Instance normalisation without weights or running statistics. MindSpore's has both, and runs only on GPUs."""

    def __init__(self, channels: int, epsilon: float = 1e-5) -> None:
        super().__init__()
        self.epsilon, self.relu = epsilon, False
        self.native, self.ones, self.zeros = native.find("Normalise"), _filled(channels, 1), _filled(channels, 0)
        self.settings = native.norm_settings(epsilon, momentum=0, splits=None, relu=False)
        self.to_float(ms.float32)

    def with_relu(self) -> Self:
        """Make this layer apply a ReLU to its output, and return the layer."""
        self.relu, self.settings = True, native.norm_settings(self.epsilon, momentum=0, splits=None, relu=True)
        return self

    def construct(self, x: Tensor) -> Tensor:
        if self.native is not None and x.ndim == 4:
            return self.native(x, self.ones, self.settings, self.zeros, self.zeros, self.ones)
        planes = x.reshape(x.shape[0] * x.shape[1], -1)
        centred = planes - planes.mean(axis=1, keep_dims=True)
        variance = ops.square(centred).mean(axis=1, keep_dims=True)
        x = (centred * ops.pow(variance + self.epsilon, -0.5)).reshape(x.shape)  # rsqrt has no ONNX export
        return ops.relu(x) if self.relu else x


def freeze(part: nn.Cell, only_norms: bool = False) -> None:
    """Freeze the weights and batch norm statistics of `part`. With `only_norms`, freeze only its batch norms."""
    for param in [] if only_norms else part.get_parameters():
        param.requires_grad = False
    for _, cell in part.cells_and_names():
        if isinstance(cell, BatchNorm):
            cell.fix()


def _filled(length: int, value: float) -> Tensor:
    return Tensor(np.full(length, value, np.float32))
