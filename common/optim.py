"""Optimizers that compute what torch.optim's do, so that published recipes carry over.

MindSpore's own differ: AdamWeightDecay has no bias correction, Adam and RMSProp add epsilon in other
places, and decay skips any parameter with `beta` or `gamma` in its name.

An optimizer is called with the gradients and the step's learning rate.
"""

import math
from collections.abc import Iterable

import mindspore as ms
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from .options import TrainOptions

Tensors = tuple[Tensor, ...]


class Optimizer(nn.Cell):
    """Holds the parameters, and what is remembered about each of them."""

    def __init__(self, params: Iterable[Parameter], weight_decay: float) -> None:
        super().__init__(auto_prefix=False)
        self.params = ParameterTuple(params)
        self.weight_decay = weight_decay
        self.slots: dict[str, ParameterTuple] = {}
        self.count = Parameter(Tensor(0, ms.float32), "optimizer.count", requires_grad=False)

    def add_slot(self, name: str) -> ParameterTuple:
        """One more tensor for each parameter. It starts at zero and is saved in checkpoints."""
        self.slots[name] = self.params.clone(name, "zeros")
        return self.slots[name]

    def with_l2(self, grad: Tensor, param: Parameter) -> Tensor:
        return grad + self.weight_decay * param if self.weight_decay else grad


class SGD(Optimizer):
    def __init__(self, params: Iterable[Parameter], momentum: float = 0.9, weight_decay: float = 0.0) -> None:
        super().__init__(params, weight_decay)
        self.momentum = momentum
        self.velocities = self.add_slot("velocity")

    def construct(self, grads: Tensors, lr: Tensor) -> Tensor:
        for i, param in enumerate(self.params):
            velocity = self.momentum * self.velocities[i] + self.with_l2(grads[i], param)
            ops.assign(self.velocities[i], velocity)
            ops.assign(param, param - lr * velocity)
        return ops.assign(self.count, self.count + 1)


class Adam(Optimizer):
    """With `decoupled` it is AdamW: decay shrinks the weights and stays out of the moments."""

    def __init__(
        self,
        params: Iterable[Parameter],
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled: bool = False,
    ) -> None:
        super().__init__(params, weight_decay)
        self.epsilon, self.decoupled = epsilon, decoupled
        self.beta1, self.beta2 = betas
        self.rest1, self.rest2 = (1 - beta for beta in betas)
        # 1 - beta**n loses four digits in float32; -expm1(n log beta) loses none.
        self.log_beta1, self.log_beta2 = (math.log(max(beta, 1e-30)) for beta in betas)
        self.means = self.add_slot("mean")
        self.squares = self.add_slot("square")

    def construct(self, grads: Tensors, lr: Tensor) -> Tensor:
        count = self.count + 1
        root_correction = ops.sqrt(-ops.expm1(count * self.log_beta2))
        step_size = lr * root_correction / -ops.expm1(count * self.log_beta1)
        epsilon = self.epsilon * root_correction
        shrink = 1 - lr * self.weight_decay
        for i, param in enumerate(self.params):
            grad = grads[i] if self.decoupled else self.with_l2(grads[i], param)
            mean = self.beta1 * self.means[i] + self.rest1 * grad
            square = self.beta2 * self.squares[i] + self.rest2 * grad * grad
            ops.assign(self.means[i], mean)
            ops.assign(self.squares[i], square)
            change = step_size * mean / (ops.sqrt(square) + epsilon)
            ops.assign(param, param * shrink - change if self.decoupled else param - change)
        return ops.assign(self.count, count)


class RMSprop(Optimizer):
    def __init__(
        self,
        params: Iterable[Parameter],
        alpha: float = 0.99,
        momentum: float = 0.0,
        epsilon: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, weight_decay)
        self.alpha, self.rest, self.momentum, self.epsilon = alpha, 1 - alpha, momentum, epsilon
        self.squares = self.add_slot("square")
        self.velocities = self.add_slot("velocity")

    def construct(self, grads: Tensors, lr: Tensor) -> Tensor:
        for i, param in enumerate(self.params):
            grad = self.with_l2(grads[i], param)
            square = self.alpha * self.squares[i] + self.rest * grad * grad
            velocity = self.momentum * self.velocities[i] + grad / (ops.sqrt(square) + self.epsilon)
            ops.assign(self.squares[i], square)
            ops.assign(self.velocities[i], velocity)
            ops.assign(param, param - lr * velocity)
        return ops.assign(self.count, self.count + 1)


def build_optimizer(params: Iterable[Parameter], options: TrainOptions) -> Optimizer:
    if options.optimizer == "sgd":
        return SGD(params, options.momentum, options.weight_decay)
    if options.optimizer == "rmsprop":
        return RMSprop(params, options.alpha, options.momentum, options.epsilon, options.weight_decay)
    return Adam(params, options.betas, options.epsilon, options.weight_decay, options.optimizer == "adamw")
