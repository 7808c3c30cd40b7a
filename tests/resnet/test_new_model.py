"""docs/new_model.md, followed step by step."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mindspore import Tensor, nn

from helpers import ROOT, read_metrics, section_of, two_frames
from mszoo.toolkit.images.files import read_rgb


def apply_diff(diff, folder):
    for name, hunk in re.findall(r"^--- (\S+)\n((?:(?!--- ).*\n)+)", diff, re.M):
        old, new = ("".join(re.findall(rf"^[{sign}](.*\n)", hunk, re.M)) for sign in "-+")
        text = (folder / name).read_text()
        assert text.count(old) == 1, f"{name} no longer has:\n{old}"
        (folder / name).write_text(text.replace(old, new))


def follow(example, folder):
    """Write the files, apply the diffs and run the commands of an example. Return the last block's process."""
    two_frames(folder / "photos")
    environ = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHON": sys.executable}
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", section_of("docs/new_model.md", example), re.M | re.S):
        if language == "python":
            (folder / block.split()[1]).write_text(block)
        elif language == "diff":
            apply_diff(block, folder)
        else:
            command = "bash", "-e", "-c", block
            result = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True, timeout=900)
            assert result.returncode == 0, result.stderr
    return result


@pytest.mark.slow
def test_the_segmenter_learns_on_two_ranks_and_its_export_scores_the_same(tmp_path):
    result = follow("Example: a binary segmenter", tmp_path)
    assert (tmp_path / "segmenter/README.md").read_text().startswith("# segmenter\n")
    assert "all 2 ranks hold the same weights at the end" in result.stdout + result.stderr
    logged, scored = read_metrics(tmp_path / "runs/segmenter")[-1], json.loads(result.stdout.splitlines()[-1])
    assert logged["iou"] > 0.8 and scored == pytest.approx({"iou": logged["iou"], "images": 20}, abs=1e-3)
    assert read_rgb(tmp_path / "masks/1.png").shape == (64, 96, 3)


@pytest.mark.slow
def test_the_regression_learns_and_its_export_scores_the_same(tmp_path):
    scored = json.loads(follow("Example: a regression", tmp_path).stdout.splitlines()[-1])
    logged = read_metrics(tmp_path / "runs/locator")[-1]
    assert logged["distance"] < 4  # always predicting the centre gives 18
    assert scored == pytest.approx({"distance": logged["distance"], "images": 40}, abs=1e-3)
    assert json.loads((tmp_path / "predictions/1.json").read_text())[0].keys() == {"x", "y"}
    command = sys.executable, ROOT / "resnet/predict.py", "--ckpt_path", "locator.onnx", "photos", "--output", "mixed"
    mix_up = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "locator.onnx comes from the model 'locator', but you are running 'resnet'" in mix_up.stderr


def test_the_focal_loss_example_adds_a_flag_and_computes_the_formula(tmp_path):
    shutil.copytree(ROOT / "resnet", tmp_path / "my_model")
    section = section_of("docs/new_model.md", "Example: a new option and a new loss")
    apply_diff(re.search(r"```diff\n(.*?)```", section, re.S)[1], tmp_path)
    command = sys.executable, tmp_path / "my_model/train.py", "--help"
    shown = " ".join(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "--focal_gamma" in shown and "--global_batch_size" in shown and "A preset overrides the defaults" in shown

    loss = runpy.run_path(str(tmp_path / "my_model/src/loss.py"))["Loss"](nn.Identity(), 0.0, 2.0)
    logits, labels = Tensor(np.log(np.float32([[0.25, 0.75]]))), Tensor(np.int32([0]))
    assert float(loss(logits, labels)) == pytest.approx(-(0.75**2) * np.log(0.25), rel=1e-5)
