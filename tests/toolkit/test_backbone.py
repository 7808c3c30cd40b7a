"""--freeze and --backbone_lr, against PyTorch's groups of parameters."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn, ops

from mszoo.toolkit.nn.layers import Conv2d
from mszoo.toolkit.nn.norms import BatchNorm
from mszoo.toolkit.nn.parameters import named_parameters, to_arrays
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training.optimizers import build_optimizer
from mszoo.toolkit.training.train_step import TrainStep

BATCHES = np.random.default_rng(0).normal(1, 2, (3, 4, 3, 6, 6)).astype(np.float32)


class Small(nn.Cell):
    def __init__(self):
        super().__init__()
        self.backbone, self.head = nn.SequentialCell(Conv2d(3, 4, 1, bias=False), BatchNorm(4)), Conv2d(4, 2, 1)

    def construct(self, x):
        return ops.square(self.head(self.backbone(x)) - x[:, :2]).mean()


def take_steps(**options):
    """Return the weights before and after three compiled steps."""
    config, network = TrainOptions(lr=0.05, weight_decay=0.1, pre_trained="any.ckpt", **options), Small().set_train()
    before = to_arrays(named_parameters(network))
    step = TrainStep(network, build_optimizer(network.trainable_params(), config, [network.backbone]), config, 1)
    compiled = ms.jit(step.construct, backend="ms_backend")
    for batch in BATCHES:
        compiled(ms.Tensor(config.lr, ms.float32), ms.Tensor([0.0]), ms.Tensor(batch))
    return before, to_arrays(named_parameters(network))


def test_a_frozen_backbone_keeps_its_weights_and_statistics():
    before, after = take_steps(freeze=True, optimizer="adamw", ema=0.9)
    assert {name for name in before if not np.array_equal(before[name], after[name])} == {"head.weight", "head.bias"}


@pytest.mark.parametrize(("name", "more"), [("AdamW", {}), ("SGD", {"init_loss_scale": 8.0, "ema": 0.9})])
def test_a_slowed_backbone_moves_as_a_group_with_its_own_lr(name, more):
    torch = pytest.importorskip("torch")
    before, after = take_steps(backbone_lr=0.005, optimizer=name.lower(), **more)
    theirs = {key: torch.tensor(array, requires_grad=True) for key, array in before.items() if "moving" not in key}
    slow, fast = ([each for key, each in theirs.items() if key.startswith(part)] for part in ("backbone", "head"))
    settings = {"lr": 0.05, "weight_decay": 0.1} | ({"momentum": 0.9} if name == "SGD" else {})
    optimizer = getattr(torch.optim, name)([{"params": slow, "lr": 0.005}, {"params": fast}], **settings)
    functions = torch.nn.functional
    for batch in map(torch.tensor, BATCHES):
        features = functions.batch_norm(functions.conv2d(batch, slow[0]), None, None, *slow[1:], training=True)
        optimizer.zero_grad()
        (functions.conv2d(features, *fast) - batch[:, :2]).square().mean().backward()
        optimizer.step()
    for key, tensor in theirs.items():
        np.testing.assert_allclose(
            after[key] - before[key], tensor.detach().numpy() - before[key], rtol=1e-3, atol=1e-6
        )
