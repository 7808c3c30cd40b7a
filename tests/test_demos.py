"""Each model's demo, from its data to a prediction. CI runs this on the installed wheel."""

import importlib
import json
import math
import os
import re

import pytest
import skimage

from helpers import MODELS, ROOT, read_metrics, run_script, two_frames, words
from mszoo.toolkit.demo.photos import photo


@pytest.mark.parametrize("model", MODELS)
def test_the_demo_trains_evaluates_and_predicts(model, demo_run, small_data, tmp_path, capsys):
    evaluate, predict = (importlib.import_module(f"mszoo.{model}.{script}").main for script in ("eval", "predict"))
    trained, logged = read_metrics(demo_run(model))
    assert math.isfinite(trained["loss"]) and trained["grad_norm"] > 0

    weights = words("--ckpt_path", demo_run(model) / "last.ckpt")
    as_in_the_demo = ["--knn_k", 20] if model == "moco_resnet" else []
    capsys.readouterr()
    evaluate(words(*weights, "--data_dir", small_data(model), "--json", *as_in_the_demo))
    assert json.loads(capsys.readouterr().out) | {"step": 2} == pytest.approx(logged)
    predict([*weights, *words(two_frames(tmp_path / "in"), "--output", tmp_path / "out")])
    assert any(path.stat().st_size for path in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("model", MODELS)
def test_the_help_has_groups_and_the_models_own_options_first(model, capsys):
    with pytest.raises(SystemExit):
        importlib.import_module(f"mszoo.{model}.train").main(["--help"])
    groups = re.findall(r"^\W+(\w+) options \W+$", capsys.readouterr().out, re.M)
    assert groups == ["model", "run", "step", "steering", "report", "device", "distributed"]


@pytest.mark.parametrize("model", MODELS)
def test_the_help_and_a_mistyped_flag_need_no_mindspore(model, tmp_path):
    (tmp_path / "mindspore.py").write_text("raise ImportError")
    lacking = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    script = ("train", "eval", "export")[MODELS.index(model) % 3]
    assert "--device_target" in run_script(ROOT / model / f"{script}.py", "--help", **lacking).stdout
    command = "-c", "from mszoo.toolkit.cli.main import main; main()", model, "train", "--ouput", "runs"
    assert run_script(*command, status=2, **lacking).stderr == "error: unknown option --ouput; did you mean --output?\n"


def test_the_photographs_are_found_where_scikit_image_has_moved_its_data_dir(monkeypatch, tmp_path):
    monkeypatch.setattr(skimage, "data_dir", str(tmp_path))  # as it does when pooch is installed
    assert photo("coffee.png").shape == (400, 600, 3)
