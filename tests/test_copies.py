"""A copied directory is a model of its own."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import MODELS, ROOT, SMALLEST, read_metrics, run_script, share_demo_data, two_frames, words
from mszoo.toolkit.images.files import read_rgb
from mszoo.toolkit.weights.format import load_checkpoint

MSZOO = Path(sys.executable).with_name("mszoo")


def edit(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("model", MODELS)
def test_a_model_never_names_a_model_in_an_import(model):
    pattern = rf"^\s*(from|import) (mszoo\.)?({'|'.join(MODELS)}|src)\b|^\s*from \.\.\.|mszoo\.({'|'.join(MODELS)})"
    assert [path for path in (ROOT / model).rglob("*.py") if re.search(pattern, path.read_text(), re.M)] == []
    for name in ("_standalone.py", "scripts/run_distribute_train.sh"):
        assert (ROOT / model / name).read_text() == (ROOT / "wdsr" / name).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_a_copy_trains_and_exports_its_own_source(model, tmp_path):
    copy = tmp_path / f"我的 {model}-2.0"
    run_script(MSZOO, "new", model, copy, *["--standalone"] * (MODELS.index(model) % 2))
    with (copy / "src/network.py").open("a") as file:
        file.write("\nprint('my own network')\n")
    short = [*SMALLEST[model], "--num_steps", 1, "--mode", "pynative", *share_demo_data(model)]
    assert "my own network" in run_script(copy / "train.py", *short, cwd=tmp_path).stdout
    (run,) = (tmp_path / "runs").iterdir()
    assert run.name.startswith(copy.name) and load_checkpoint(run / "last.ckpt").header["model"] == copy.name

    size = ["--image_size", 64, 64] * (model not in ("simple_pose", "moco_resnet"))
    export = ["--ckpt_path", run / "last.ckpt", "--file_name", tmp_path / "mine", "--file_format", "ONNX", *size]
    run_script(copy / "export.py", *export)

    # The same predict.py runs that file where MindSpore cannot be imported.
    (tmp_path / "lacks/mindspore").mkdir(parents=True)
    (tmp_path / "lacks/mindspore/__init__.py").write_text("raise ImportError")
    predict = ["--ckpt_path", tmp_path / "mine.onnx", two_frames(tmp_path / "in"), "--output", tmp_path / "out"]
    run_script(copy / "predict.py", *predict, env=os.environ | {"PYTHONPATH": str(tmp_path / "lacks")})
    assert any((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_the_guides_denoiser_learns_on_the_common_beside_it(tmp_path):
    guide = (ROOT / "docs/new_model.md").read_text()
    run_script(MSZOO, "new", "wdsr", "my_model", "--standalone", cwd=tmp_path)
    edit(tmp_path / "toolkit/training/loop.py", '"finished at', '"my loop finished at')
    hunks = re.findall(r"^--- (\S+)\n-(.*\n)((?:\+.*\n)+)", guide, re.M)
    assert len(hunks) == 3
    for name, old, new in hunks:
        edit(tmp_path / name, old, re.sub(r"^\+", "", new, flags=re.M))
    result = run_script(*shlex.split(re.findall(r"^python (my_model/train.py --.*)", guide, re.M)[0]), cwd=tmp_path)
    assert read_metrics(tmp_path / "runs/denoiser")[-1]["psnr"] > 25 and "my loop finished" in result.stderr

    predict = [tmp_path / "my_model/predict.py", two_frames(tmp_path / "in"), "--output", tmp_path / "out"]
    assert (tmp_path / "my_model/README.md").read_text().startswith("# my_model\n")
    assert "has no weights" in run_script(*predict, status=2).stderr
    run_script(*predict, "--ckpt_path", tmp_path / "runs/denoiser/last.ckpt")
    assert read_rgb(tmp_path / "out/1.png").shape == (64, 96, 3)


def test_an_edited_copy_keeps_the_default_weights_that_fit_it(tmp_path):
    copy = shutil.copytree(ROOT / "wdsr", tmp_path / "mine")
    with (copy / "src/network.py").open("a") as file:
        file.write("# a comment\n")
    program = "import mine, numpy; print(mine.load()(numpy.ones((9, 8, 3), 'u1')).shape)"
    result = run_script("-c", program, cwd=tmp_path)
    assert (result.stdout, result.stderr) == ("(18, 16, 3)\n", "")


def test_new_overwrites_nothing(tmp_path):
    (tmp_path / "common").mkdir()
    assert "exists already" in run_script(MSZOO, "new", "ctpn", tmp_path / "a", "--standalone", status=2).stderr
    assert "exists already" in run_script(MSZOO, "new", "ctpn", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["common"]


def test_a_copy_without_the_zoo_says_what_to_do(tmp_path):
    copy = shutil.copytree(ROOT / "psenet", tmp_path / "alone")
    result = subprocess.run(words(sys.executable, "-S", copy / "train.py"), capture_output=True, text=True)
    assert result.returncode and result.stderr.count("\n") == 1 and "common/ beside it, or mszoo" in result.stderr
