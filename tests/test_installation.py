"""From a git URL, in a new environment of the oldest Python. CI covers the wheel: it runs the whole suite on one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import MODELS, ROOT, SMALLEST, two_frames, words


@pytest.mark.long
def test_every_demo_runs_after_installing_the_last_commit(tmp_path):
    def run(program, *arguments):
        return subprocess.check_output(words(tmp_path / "env/bin" / program, *arguments), cwd=tmp_path)

    oldest = [*Path.home().glob(".pyenv/versions/3.10.*/bin/python"), shutil.which("python3.10"), sys.executable]
    subprocess.run([next(filter(None, oldest)), "-m", "venv", tmp_path / "env"], check=True)
    run("pip", "install", "--quiet", f"mszoo[ascend] @ git+file://localhost{ROOT}")
    run("python", "-c", "from mszoo.toolkit.device.hardware import lacks_cann_packages as lacks; assert not lacks()")
    two_frames(tmp_path / "in")
    for model in MODELS:
        run("mszoo", model, "train", *SMALLEST[model], "--num_steps", 2, "--mode", "pynative", "--output", model)
        assert json.loads(run("mszoo", model, "eval", "--ckpt_path", f"{model}/last.ckpt", "--json"))
        run("mszoo", model, "predict", "--ckpt_path", f"{model}/last.ckpt", "in", "--output", f"{model}/out")
        assert any((tmp_path / model / "out").iterdir())
    run("mszoo", "wdsr", "predict", "in/1.png")
    assert (tmp_path / "upscaled/1.png").is_file()
