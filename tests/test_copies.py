"""A copied directory is a model of its own."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import MODELS, ROOT, SMALLEST, Background, read_metrics, run_script, saved_step, words

MSZOO = Path(sys.executable).with_name("mszoo")


def edit(path, old, new):
    assert path.read_text().count(old) == 1
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("model", MODELS)
def test_a_model_never_names_a_model_in_an_import(model):
    pattern = rf"^\s*(from|import) (mszoo\.)?({'|'.join(MODELS)}|src)\b|^\s*from \.\.\.|mszoo\.({'|'.join(MODELS)})"
    assert [path for path in (ROOT / model).rglob("*.py") if re.search(pattern, path.read_text(), re.M)] == []
    assert (ROOT / model / "_standalone.py").read_text() == (ROOT / "wdsr/_standalone.py").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_a_copy_runs_its_own_source_on_two_ranks_and_resumes_and_exports(model, tmp_path):
    copy = tmp_path / f"我的 {model}-2.0"
    run_script(MSZOO, "new", model, copy, *["--standalone"] * (MODELS.index(model) % 2))
    with (copy / "src/network.py").open("a") as file:
        file.write("\nprint('my own network')\n")
    short = [*SMALLEST[model], "--num_steps", 4, "--save_freq", 2]
    command = ["bash", copy / "scripts/run_distribute_train.sh", 2, *short]
    with Background(tmp_path / "log", *command, cwd=tmp_path, env=os.environ | {"PYTHON": sys.executable}) as job:
        assert job.wait(600) == 0, job.text
    (run,) = (tmp_path / "runs").iterdir()
    assert run.name.startswith(copy.name) and f"demo/{copy.name}-" in job.text
    assert "same weights at the end" in job.text

    for path in run.glob("*.ckpt"):
        if saved_step(path) > 2:
            path.unlink()
    resumed = run_script(copy / "train.py", "--resume", "--output", run, "--mode", "pynative")
    assert "at step 2" in resumed.stderr and "my own network" in resumed.stdout and saved_step(run / "last.ckpt") == 4
    size = ["--image_size", 64, 64] * (model not in ("simple_pose", "moco_resnet"))
    run_script(copy / "export.py", "--ckpt_path", run / "last.ckpt", "--file_name", tmp_path / "mine", *size)
    assert (tmp_path / "mine.mindir").stat().st_size > 1000


def test_the_guides_denoiser_learns_on_the_common_beside_it(tmp_path):
    guide = (ROOT / "docs/new_model.md").read_text()
    run_script(MSZOO, "new", "wdsr", "my_model", "--standalone", cwd=tmp_path)
    edit(tmp_path / "common/loop.py", '"finished at', '"my loop finished at')
    hunks = re.findall(r"^--- (\S+)\n-(.*\n)((?:\+.*\n)+)", guide, re.M)
    assert len(hunks) == 3
    for name, old, new in hunks:
        edit(tmp_path / name, old, re.sub(r"^\+", "", new, flags=re.M))
    result = run_script(*shlex.split(re.findall(r"^python (my_model/train.py --.*)", guide, re.M)[0]), cwd=tmp_path)
    assert read_metrics(tmp_path / "runs/denoiser")[-1]["psnr"] > 25 and "my loop finished" in result.stderr


def test_new_overwrites_nothing(tmp_path):
    (tmp_path / "common").mkdir()
    assert "exists already" in run_script(MSZOO, "new", "ctpn", tmp_path / "a", "--standalone", status=2).stderr
    assert "exists already" in run_script(MSZOO, "new", "ctpn", tmp_path, status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["common"]


def test_a_copy_without_the_zoo_says_what_to_do(tmp_path):
    copy = shutil.copytree(ROOT / "psenet", tmp_path / "alone")
    result = subprocess.run(words(sys.executable, "-S", copy / "train.py"), capture_output=True, text=True)
    assert result.returncode and result.stderr.count("\n") == 1 and "common/ beside it, or mszoo" in result.stderr
