"""A compiled step is used again, but never where another would be compiled."""

import importlib
import os
import shutil
import sys

import mindspore as ms
import pytest

from helpers import ROOT, SMALLEST, assert_close_runs, read_metrics, run_script, share_demo_data
from mszoo.common.networks.layers import Conv2d
from mszoo.common.options import TrainOptions
from mszoo.common.training.fingerprint import fingerprint
from mszoo.common.training.optimizers import build_optimizer
from mszoo.common.training.train_step import TrainStep

LOSS = """
import os
from mindspore import nn
from my_helper import weigh

class Loss(nn.Cell):
    SHIFT = float(os.environ["SHIFT"])

    def __init__(self, network, factor):
        super().__init__()
        self.network, self.factor = network, factor

    def construct(self, x):
        return weigh(self.network(x) * self.factor + self.SHIFT)
"""
HELPER = "import os\nPOWER = float(os.environ['POWER'])\ndef weigh(x):\n    return (x**POWER).mean()\n"


@pytest.fixture
def key(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def of(helper=HELPER, power=2, shift=0, factor=1.0, stride=1, frozen=False, **options):
        for name, source in (("my_helper", helper), ("my_loss", LOSS)):
            (tmp_path / f"{name}.py").write_text(source)
            monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.setenv("POWER", str(power))
        monkeypatch.setenv("SHIFT", str(shift))
        importlib.invalidate_caches()
        network, config = Conv2d(3, 4, 3, stride), TrainOptions(num_steps=1, **options)
        network.bias.requires_grad = not frozen
        loss = importlib.import_module("my_loss").Loss(network, ms.Tensor(factor))
        return fingerprint(TrainStep(loss, build_optimizer(loss.trainable_params(), config), config, 1))

    return of


def test_the_key_follows_all_that_a_graph_holds_and_nothing_else(key):
    assert key() == key(lr=0.123)  # which also has other weights
    changes = [{"helper": HELPER.replace("mean", "sum")}, {"power": 3}, {"shift": 1}, {"factor": 2.0}, {"stride": 2}]
    changes += [{"frozen": True}, {"clip": 1.0}, {"optimizer": "sgd"}, {"weight_decay": 0.1}, {"betas": (0.5, 0.9)}, {}]
    assert len({key(**change) for change in changes}) == len(changes)


@pytest.mark.slow
def test_a_second_run_compiles_nothing_and_an_edited_copy_runs_its_edit(tmp_path):
    copy = shutil.copytree(ROOT / "wdsr", tmp_path / "mine")
    options = *SMALLEST["wdsr"], "--num_steps", 2, "--print_freq", 1, *share_demo_data("wdsr")

    def compiles(name, **environment):
        log = run_script(copy / "train.py", *options, "--output", tmp_path / name, env=os.environ | environment).stderr
        assert "WARNING" not in log and ("compiling the" in log) != ("from the cache" in log)
        return "compiling the" in log

    assert compiles("first") and not compiles("second")
    assert_close_runs(tmp_path / "first", tmp_path / "second", atol=0)
    source = (copy / "src/loss.py").read_text()
    (copy / "src/loss.py").write_text(source.replace("        return ", "        return 3 * "))
    assert compiles("edited")
    first, edited = (read_metrics(tmp_path / name)[0]["loss"] for name in ("first", "edited"))
    assert edited == pytest.approx(3 * first)
