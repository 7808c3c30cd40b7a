"""What every model does alike, on a few samples of its demo data. CI runs this on the installed wheel."""

import importlib
import json
import math
import os
import sys
from pathlib import Path

import pytest
import skimage

from helpers import (
    MODELS,
    ROOT,
    assert_resumes_exactly,
    demo_options,
    read_metrics,
    run_script,
    train_on_two_ranks,
    words,
)
from mszoo.toolkit.demo.photos import photo


@pytest.fixture(scope="module")
def on_two_ranks(small_data, tmp_path_factory):
    """Give a folder with each model's `demo_run`, as two ranks make it."""
    folder = tmp_path_factory.mktemp("two_ranks")
    train_on_two_ranks(folder, **{model: (model, *demo_options(model, small_data(model))) for model in MODELS})
    return folder


def assert_eval_prints_the_logged_score(model, run, data, capsys):
    trained, logged = read_metrics(run)
    assert math.isfinite(trained["loss"]) and trained["grad_norm"] > 0

    as_in_the_demo = ["--knn_k", 20] if model == "moco_resnet" else []
    options = "--ckpt_path", run / "last.ckpt", "--data_dir", data, *as_in_the_demo
    capsys.readouterr()
    importlib.import_module(f"mszoo.{model}.eval").main(words(*options, "--json"))
    assert json.loads(capsys.readouterr().out) | {"step": 2} == pytest.approx(logged)


@pytest.mark.parametrize("model", MODELS)
def test_eval_prints_the_score_that_training_logged(model, demo_run, small_data, capsys):
    assert_eval_prints_the_logged_score(model, demo_run(model), small_data(model), capsys)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_two_ranks_train_and_log_the_score_that_one_computes(model, on_two_ranks, small_data, capsys):
    assert_eval_prints_the_logged_score(model, on_two_ranks / model, small_data(model), capsys)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["raft_gma", "wdsr"])
def test_without_batch_norms_two_ranks_take_the_steps_of_one(model, on_two_ranks, demo_run):
    two, one = (read_metrics(folder)[0] for folder in (on_two_ranks / model, demo_run(model)))
    assert (two["loss"], two["grad_norm"]) == pytest.approx((one["loss"], one["grad_norm"]), rel=1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_a_run_resumes_bit_equal(model, demo_run, tmp_path):
    main = importlib.import_module(f"mszoo.{model}.train").main
    assert_resumes_exactly(main, demo_run(model), 1, tmp_path / "run", "--mode", "pynative", "--num_workers", 0)


@pytest.mark.parametrize("model", MODELS)
def test_the_help_needs_no_mindspore(model, tmp_path):
    (tmp_path / "mindspore.py").write_text("raise ImportError")
    without_mindspore = os.environ | {"PYTHONPATH": str(tmp_path)}
    script = ("train", "eval", "export")[MODELS.index(model) % 3]
    assert "--device_target" in run_script(ROOT / model / f"{script}.py", "--help", env=without_mindspore).stdout


def test_a_mistyped_flag_gets_one_line():
    result = run_script(Path(sys.executable).with_name("mszoo"), "wdsr", "train", "--ouput", "runs", status=2)
    assert result.stderr == "error: unknown option --ouput; did you mean --output?\n"


def test_the_photographs_are_found_where_scikit_image_has_moved_its_data_dir(monkeypatch, tmp_path):
    monkeypatch.setattr(skimage, "data_dir", str(tmp_path))  # as it does when pooch is installed
    assert photo("coffee.png").shape == (400, 600, 3)
