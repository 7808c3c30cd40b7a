"""Schedules and optimizers against torch.optim: its recorded numbers, and itself where it is installed."""

import json

import mindspore as ms
import numpy as np
import pytest

from helpers import assert_within
from mszoo.common import lr
from mszoo.toolkit.kernels import operators
from mszoo.toolkit.nn.tensors import scale, store
from mszoo.toolkit.options.training import TrainOptions
from mszoo.toolkit.training.optimizers import SGD, Adam, build_optimizer
from mszoo.toolkit.training.train_step import TrainStep


@pytest.fixture(scope="module")
def recorded(shared):
    return json.loads((shared / "reference/schedules.json").read_text())


def test_one_cycle_matches_the_reference(recorded):
    schedule = lr.one_cycle(4e-4, 200)
    assert_within([schedule(step) for step in range(200)], recorded["one_cycle"]["lr"], recorded["tolerance"]["lr"])


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("name", ["adamw", "adam", "adam_l2", "sgd", "rmsprop", "rmsprop_momentum"])
def test_optimizer_matches_the_reference(recorded, name, compiled, native):
    case = recorded["optimizers"][name]
    settings = {
        {"eps": "epsilon"}.get(k, k): v for k, v in case["settings"].items() if k not in ("dampening", "nesterov")
    }
    options = TrainOptions(optimizer=case["optimizer"].lower(), **settings)
    param = ms.Parameter(np.float32(recorded["start"]), "gamma")  # a name that MindSpore's own would not decay
    with operators.choice_restored():
        operators.choose(native)
        optimizer = build_optimizer([param], options)
    assert name.startswith("rmsprop") or (optimizer.fused is not None) == native
    update = ms.jit(optimizer.construct) if compiled else optimizer
    for gradient, expected in zip(recorded["gradients"], case["values"], strict=True):
        update((ms.Tensor(gradient, ms.float32),), ms.Tensor(options.lr, ms.float32))
        assert_within(param.asnumpy(), expected, recorded["tolerance"]["values"])


@pytest.mark.parametrize(("kind", "expected"), [(SGD, 1.8), (Adam, 1.9)])
def test_the_learning_rate_may_be_a_plain_number(kind, expected, kernels):
    weight = ms.Parameter(np.float32([2]), "weight")
    kind([weight], weight_decay=1.5)((ms.Tensor([-1.0], ms.float32),), 0.1)
    np.testing.assert_allclose(weight.asnumpy(), expected, 1e-5)


class Halving(SGD):
    def construct(self, grads, lr, active=1.0):
        super().construct(grads, lr, active)
        return store(self.params, scale(self.params, 0.5))


class Bowl(ms.nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(np.float32([4, 8]))

    def construct(self):
        return (self.weight * self.weight).sum() / 2


def test_what_follows_an_update_in_a_step_sees_the_new_weights(kernels):
    bowl = Bowl()
    step = TrainStep(bowl, Halving([bowl.weight]), TrainOptions(ema=0.1), 1)
    ms.jit(step.construct, backend="ms_backend")(ms.Tensor(0.25), ms.Tensor([0.0]))
    np.testing.assert_allclose(bowl.weight.asnumpy(), [1.5, 3], 1e-6)
    np.testing.assert_allclose(step.averages[0].asnumpy(), [0.1 * 4 + 0.9 * 1.5, 0.1 * 8 + 0.9 * 3], 1e-6)


@pytest.mark.parametrize(
    ("ours", "name", "settings"),
    [
        (lr.step_decay(0.1, 7, 0.5), "StepLR", {"step_size": 7, "gamma": 0.5}),
        (lr.multi_step(0.1, [20, 5], 0.2), "MultiStepLR", {"milestones": [5, 20], "gamma": 0.2}),
        (lr.cosine(0.1, 30, 0.01), "CosineAnnealingLR", {"T_max": 30, "eta_min": 0.01}),
        (lr.linear(0.1, 25, 0.02), "LinearLR", {"start_factor": 1, "end_factor": 0.2, "total_iters": 25}),
        (lr.warm_up(lambda step: 0.1, 10), "LinearLR", {"start_factor": 0.1, "total_iters": 9}),
    ],
)
def test_schedule_matches_pytorch(ours, name, settings):
    torch = pytest.importorskip("torch")
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    theirs = getattr(torch.optim.lr_scheduler, name)(optimizer, **settings)
    for step in range(30):
        assert ours(step) == pytest.approx(theirs.get_last_lr()[0], rel=1e-9)
        optimizer.step()
        theirs.step()


@pytest.mark.parametrize("num_steps", [1, 2, 19, 20, 21])
def test_very_short_runs_have_sane_rates(num_steps):
    for make in (lr.one_cycle, lr.cosine, lr.linear):
        assert all(0 <= make(0.1, num_steps)(step) <= 0.1 + 1e-12 for step in range(num_steps + 3))
