"""MindSpore's real Ascend back end, over libraries that compute nothing. docs/ascend.md says what that shows."""

import json
import os
import platform
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from helpers import MODELS, ROOT, SMALLEST, Background, rank_table, run_script, words
from mszoo import wdsr
from mszoo.toolkit.demo.photos import photo

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
STUB = runpy.run_path(str(HERE / "stubs.py"))
CHIPS = {"910B": "Ascend910B1", "910A": "Ascend910ProA"}
# A compilation takes 5 to 40 s, so CI compiles each network and loss for one chip.
OPTIONS_ON_910A = {  # it compiles every model, with the options that add most to the demo's step
    "crowd_det": ("--head", "refine", "--optimizer", "sgd"),
    "ctpn": ("--backbone", "vgg16", "--optimizer", "sgd"),
    "moco_resnet": ("--preset", "cpu_ava"),
    "raft_gma": ("--model_name", "gma", "--position_and_content", "--optimizer", "rmsprop", "--ema", 0.9),
    "resnet": ("--stem", "3x3", "--label_smoothing", 0.1),
    "simple_pose": ("--preset", "demo_mspn", "--mspn_stages", 1),
    "wdsr": ("--accumulate", 2, "--global_batch_size", 16),
}
OPTIONS_ON_910B = {  # it compiles the demos that those options replace by another network or loss
    "moco_resnet": (),
    "raft_gma": (),
    "simple_pose": ("--optimizer", "sgd"),
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Give the environment of a node with eight devices of a chip, and only eight cores."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("this machine is not Linux on x86-64")
    folder = tmp_path_factory.mktemp("stub")
    STUB["build"](folder)
    return lambda chip, **more: STUB["environment"](folder, CHIPS[chip], 8, 8, **more) | {"PYTHON": sys.executable}


def line_of(model, *options):
    batch = 32 if model == "moco_resnet" else 8
    return shlex.join(words(model, *SMALLEST[model], "--global_batch_size", batch, *options))


def compile_steps(environ, *lines):
    printed = run_script(HERE / "compile_steps.py", *lines, env=environ, timeout=1800).stdout
    return [json.loads(verdict) for verdict in re.findall(r"^compiled (.*)", printed, re.M)]


def in_mixed_precision(models, options):
    return [line_of(model, "--amp_level", "O2", *options.get(model, ())) for model in models]


@pytest.mark.parametrize(
    ("chip", "models", "options"),
    [("910A", MODELS, OPTIONS_ON_910A), ("910B", list(OPTIONS_ON_910B), OPTIONS_ON_910B)],
    ids=["910A", "910B"],
)
def test_eight_rank_steps_compile_with_nothing_on_the_cpu(node, chip, models, options):
    *verdicts, plain = compile_steps(node(chip), *in_mixed_precision(models, options), line_of("wdsr"))
    assert verdicts == [{"chip": CHIPS[chip], "scales": True}] * len(models)
    assert plain["scales"] == (chip == "910A")


@pytest.mark.long
def test_the_other_models_compile_for_a_910b_too(node):
    lines = in_mixed_precision([model for model in MODELS if model not in OPTIONS_ON_910B], {})
    assert compile_steps(node("910B"), *lines) == [{"chip": CHIPS["910B"], "scales": True}] * len(lines)


@pytest.mark.long
def test_every_model_compiles_in_the_default_float32(node):
    verdicts = compile_steps(node("910B"), *map(line_of, MODELS))
    assert verdicts == [{"chip": CHIPS["910B"], "scales": False}] * len(MODELS)


def test_an_operator_that_ascend_lacks_would_be_noticed(node, tmp_path):
    (tmp_path / "odd.py").write_text(
        "import runpy, sys; from mindspore.scipy import linalg; from mszoo.wdsr.src import loss\n"
        "class Odd(loss.L1Loss):\n"
        "    def construct(self, low, high):\n"
        "        return self.network(low).mean() + linalg.eigh(high[0, 0], eigvals_only=True).sum()\n"
        "loss.L1Loss = Odd; runpy.run_path(sys.argv.pop(1))['main']()\n"
    )
    environ = node("910B") | {"MS_SIMULATION_LEVEL": "2", "RANK_SIZE": "8", "MS_DISABLE_KERNEL_BACKOFF": "1"}
    failed = run_script(tmp_path / "odd.py", HERE / "compile_steps.py", line_of("wdsr"), env=environ, status=1)
    assert "Eigh-op0" in failed.stderr and "HandleKernelSelectFailure" in failed.stderr, failed.stderr


def test_the_launcher_takes_its_first_step_and_an_all_reduce_can_overlap_the_backward_pass(node, tmp_path):
    (tmp_path / "table.json").write_text(json.dumps(rank_table({"127.0.0.1": [4, 5]})))
    # 18 million weights fill three buffers, and ten convolutions are left when the first is full.
    wide = ["--n_resblocks", 8, "--n_feats", 176, "--patch_size", 8]
    wide += ["--num_workers", 0]
    command = ["bash", ROOT / "wdsr/scripts/run_distribute_train.sh", 2, "table.json", *wide, "--output", "run"]
    environ = node("910B", trace=True)
    del environ["HCCL_CONNECT_TIMEOUT"]  # MindSpore's import set it in this process
    with Background(tmp_path / "log", *command, cwd=tmp_path, env=environ) as job:
        job.wait_for("took the first step")
    assert "2 ranks on this node (device: Ascend)" in job.text and "same weights at the start" in job.text
    assert set(re.findall(r"HcclCommInit\w*, waiting (\d+) s", job.text)) == {"7200"}
    for rank in (0, 1):
        assert f"aclrtSetDevice {rank}" in (tmp_path / f"run/ranks/rank_{rank}.log").read_text()
    first_step = job.text.partition("took the first step")[0]  # the next step's gradients would pass for an overlap
    launches = re.findall(r"HcclAllReduce|Conv2DBackpropFilter|aclnnConvolutionBackward", first_step)
    assert set(launches[launches.index("HcclAllReduce") :]) != {"HcclAllReduce"}


def test_a_rank_that_only_a_table_started_is_told_what_to_run(node, tmp_path):
    (tmp_path / "table.json").write_text(json.dumps(rank_table({"127.0.0.1": [0, 1]})))
    environ = node("910B") | {"RANK_TABLE_FILE": str(tmp_path / "table.json"), "RANK_ID": "0"}
    refused = run_script(ROOT / "wdsr/train.py", "--run_distribute", env=environ, status=2, cwd=tmp_path)
    assert refused.stderr.splitlines()[-1].endswith(f"run_distribute_train.sh {tmp_path / 'table.json'}")


def test_an_export_is_checked_on_the_cpu(node, tmp_path):
    """The stub's device computes nothing, so only the CPU can pass the check."""
    options = ["--ckpt_path", ROOT / "wdsr/weights/x2.ckpt", "--file_format", "ONNX", "--device_target", "Ascend"]
    result = run_script(ROOT / "wdsr/export.py", *options, env=node("910B"), cwd=tmp_path)
    assert "checked on the CPU" in result.stderr
    image = photo("coffee.png")[:20, :30]
    np.testing.assert_allclose(
        wdsr.load(tmp_path / "model.onnx")(image).astype(int), wdsr.load("shipped:x2")(image), atol=1
    )


def test_the_doctor_sees_the_devices(node, tmp_path):
    (tmp_path / "table.json").write_text(json.dumps(rank_table({"127.0.0.1": range(8)})))
    doctor = [Path(sys.executable).with_name("mszoo"), "doctor", "--rank_table", tmp_path / "table.json"]
    report = run_script(*doctor, env=node("910A") | {"PATH": os.environ["PATH"]}).stdout
    assert "8 x Ascend910ProA" in report and "this node 8 ranks, on devices 0,1,2,3,4,5,6,7" in report
