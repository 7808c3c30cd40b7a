"""From a git URL, in a new environment of the oldest Python. CI covers the wheel: it runs the whole suite on one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import MODELS, ROOT, SMALLEST, read_metrics, two_frames, words
from mszoo.toolkit.images import read_rgb


@pytest.mark.long
def test_every_demo_runs_after_installing_the_last_commit(tmp_path, small_data):
    def run(program, *arguments):
        return subprocess.check_output(words(tmp_path / "env/bin" / program, *arguments), cwd=tmp_path)

    oldest = [*Path.home().glob(".pyenv/versions/3.10.*/bin/python"), shutil.which("python3.10"), sys.executable]
    subprocess.run([next(filter(None, oldest)), "-m", "venv", tmp_path / "env"], check=True)
    run("pip", "install", "--quiet", f"mszoo[ascend] @ git+file://localhost{ROOT}")
    run("python", "-c", "from mszoo.toolkit.device.hardware import lacks_cann_packages as lacks; assert not lacks()")
    two_frames(tmp_path / "in")
    for model in MODELS:
        short = *SMALLEST[model], "--data_dir", small_data(model), "--num_steps", 1, "--mode", "pynative"
        run("mszoo", model, "train", "--preset", "demo", *short, "--output", model)
        assert read_metrics(tmp_path / model)[-1]["step"] == 1
    assert json.loads(run("mszoo", "wdsr", "eval", "--data_dir", small_data("wdsr"), "--json"))["psnr"] > 25
    run("mszoo", "wdsr", "predict", "in/1.png")
    assert read_rgb(tmp_path / "upscaled/1.png").shape == (128, 192, 3)
