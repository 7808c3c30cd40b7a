"""What can be checked without one: that MindSpore documents each operator of each compiled step for it."""

import csv
import math
import re

import pytest
from mindspore import ops

from helpers import MODELS, ROOT, SMALLEST, read_metrics, run_script

VARIANTS = [(model, ()) for model in MODELS] + [
    ("raft_gma", ("--model_name", "gma", "--position_and_content", "--optimizer", "rmsprop", "--ema", 0.9)),
    ("simple_pose", ("--preset", "demo_mspn", "--mspn_stages", 1, "--accumulate", 2)),
    ("moco_resnet", ("--preset", "cpu_ava")),
    ("ctpn", ("--backbone", "vgg16", "--optimizer", "sgd")),
]
# The public names of kernels that have none. TensorMove is a copy that the compiler itself puts in.
PUBLIC = {"ReluGrad": "ReLU", "TensorMove": "Identity"}


def platforms(kernel):
    """A gradient goes by its operator, and an operator's page may only point to its function's."""
    operator = getattr(ops, PUBLIC.get(kernel) or re.sub(r"Grad$|Backprop\w+$", "", kernel), None)
    page = operator.__doc__ if operator else ""
    if "Supported Platforms" not in page and (function := re.search(r":func:`mindspore\.ops\.(\w+)`", page)):
        page = getattr(ops, function[1]).__doc__
    found = re.search(r"Supported Platforms:\s*(.*)", page)
    return set(re.findall(r"``(\w+)``", found[1])) if found else set()


def test_the_documentation_tells_platforms_apart():
    assert platforms("Conv2DBackpropFilter") == platforms("Add") == {"Ascend", "GPU", "CPU"}
    assert "Ascend" not in platforms("LSTM") and platforms("NoSuchKernel") == set()


@pytest.mark.slow
@pytest.mark.parametrize(("model", "options"), VARIANTS)
def test_a_step_in_mixed_precision_has_only_operators_that_ascend_has(model, options, tmp_path):
    short = "--amp_level O2 --init_loss_scale 4 --num_steps 2 --profile 1:2 --device_target CPU --kernels stock"
    run_script(ROOT / model / "train.py", *SMALLEST[model], *options, *short.split(), "--output", tmp_path)
    assert math.isfinite(read_metrics(tmp_path)[0]["grad_norm"])
    (table,) = tmp_path.rglob("cpu_op_type_info*.csv")
    kernels = {row["op_type"] for row in csv.DictReader(table.read_text().splitlines())}
    assert {"Conv2D", "Cast"} <= kernels
    assert sorted(kernel for kernel in kernels if "Ascend" not in platforms(kernel)) == []
