"""Which data a run validates on, what that data may choose, and what eval.py then scores."""

import dataclasses
import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import regression
from helpers import MODELS, SMALLEST, read_metrics, saved_step, words
from mszoo.common import UserError
from mszoo.raft_gma.src.flow_files import write_flow
from mszoo.toolkit.cli import shrink
from mszoo.toolkit.data import RunData, overlap
from mszoo.toolkit.data.splits import Origin
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.training.validation import Validation
from mszoo.toolkit.weights.format import load_checkpoint

COUNTS = {"train": 20, "val": 3, "test": 4}
WITH_SPLITS = [model for model in MODELS if model != "raft_gma"]  # flow sets have fixed layouts
OWN_SCORING = {
    "crnn": ("--ignore", "case"),
    "crowd_det": (),
    "ctpn": ("--protocol", "iou"),
    "moco_resnet": ("--knn_k", 3, "--features", "head", "--global_batch_size", 16),
    "psenet": ("--protocol", "deteval"),
    "raft_gma": ("--val_iters", 2),
    "resnet": (),
    "simple_pose": ("--flip_test", "false"),
    "wdsr": ("--blur", 1, "--noise", 9, "--jpeg_quality", 30, 40, "--protocol", "div2k"),
}


def write_split(model, folder, count):
    """Write `count` labelled images of noise."""
    rng = np.random.default_rng(list(folder.name.encode()))
    for number in range(count):
        image = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
        if model == "raft_gma":
            write_png(folder / f"{number}_img1.png", image)
            write_png(folder / f"{number}_img2.png", image)
            write_flow(folder / f"{number}_flow.flo", np.ones((64, 64, 2), np.float32))
        else:
            class_folder = "ab"[number % 2] if model in ("moco_resnet", "resnet") else ""
            write_png(folder / class_folder / f"{number}.png", image)
        if model in ("psenet", "ctpn", "crnn"):
            (folder / f"gt_{number}.txt").write_text("8,8,56,8,56,30,8,30,word")
    if model in ("crowd_det", "simple_pose"):
        label = {"category_id": 1, "bbox": [8, 8, 30, 40], "keypoints": [12, 12, 2, 30, 40, 2]}
        coco = {
            "images": [{"id": n, "file_name": f"{n}.png", "width": 64, "height": 64} for n in range(count)],
            "annotations": [{"id": n + 1, "image_id": n, **label} for n in range(count)],
            "categories": [{"id": 1, "name": "mouse", "keypoints": ["snout", "tail"]}],
        }
        (folder / "_annotations.coco.json").write_text(json.dumps(coco))


def write_set(model, root, *splits):
    for split in splits:
        write_split(model, root / split, COUNTS[split])
    return root


def train(model, data, output, *options):
    """Make a run of no steps, which only validates. Returns its scores."""
    options = "--preset", "demo", *SMALLEST[model], "--num_steps", 0, "--mode", "pynative", "--num_workers", 0, *options
    importlib.import_module(f"mszoo.{model}.train").main(words("--data_dir", data, "--output", output, *options))
    (scores,) = read_metrics(output)
    return {name: value for name, value in scores.items() if name != "step"}


def evaluate(model, run, capsys, *options):
    capsys.readouterr()
    importlib.import_module(f"mszoo.{model}.eval").main(words("--ckpt_path", run / "best.ckpt", "--json", *options))
    printed = capsys.readouterr()
    assert "are also training images" not in printed.err
    return json.loads(printed.out)


def count(scores):
    return next(scores[name] for name in ("images", "pairs", "persons", "lines") if name in scores)


@pytest.mark.parametrize("model", MODELS)
def test_a_tenth_is_held_out_and_eval_repeats_the_runs_score(model, tmp_path, capsys):
    data, run = write_set(model, tmp_path / "data", "train"), tmp_path / "run"
    logged = train(model, data, run, "--patience", 2, *OWN_SCORING[model])
    header = load_checkpoint(run / "best.ckpt").header
    assert (count(logged), header["data"]["samples"], header["options"]["val_fraction"]) == (2, 18, 0.1)
    assert evaluate(model, run, capsys) == logged
    moved = shutil.move(data, tmp_path / "moved" / "data")
    assert evaluate(model, run, capsys, "--data_dir", moved) == logged
    with pytest.raises(SystemExit):
        evaluate(model, run, capsys)
    assert "which is missing; give --data_dir" in capsys.readouterr().err


@pytest.mark.parametrize("model", MODELS)
def test_an_export_is_scored_on_the_held_out_images_and_names_no_file(model, tmp_path, capsys):
    data, run, export = write_set(model, tmp_path / "secret", "train"), tmp_path / "run", tmp_path / "model.onnx"
    train(model, data, run, "--patience", 2, *OWN_SCORING[model])
    importlib.import_module(f"mszoo.{model}.export").main(
        words("--ckpt_path", run / "best.ckpt", "--file_name", export)
    )
    assert b"secret" not in export.read_bytes()
    with pytest.raises(SystemExit):  # and not a score on the demo data
        evaluate(model, run, capsys, "--ckpt_path", export)
    assert "does not record where its data is; give --data_dir" in capsys.readouterr().err
    reading = ("--label_format", "quads") if model == "psenet" else ()
    assert count(evaluate(model, run, capsys, "--ckpt_path", export, "--data_dir", data, *reading)) == 2

    images = "--data_dir", data / "train"
    if model == "moco_resnet":  # which takes its nearest neighbours from --data_dir
        images = "--data_dir", write_set(model, tmp_path / "other", "val") / "val", "--eval_data_dir", data / "train"
    importlib.import_module(f"mszoo.{model}.eval").main(words("--ckpt_path", export, *images, "--val_fraction", 0))
    assert "about 90% of the scored images are also training images" in capsys.readouterr().err


@pytest.mark.parametrize("model", MODELS)
def test_eval_refuses_a_changed_held_out_set_if_the_training_sketch_is_a_sample(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(overlap, "SKETCH_FILES", 1)
    data, run = write_set(model, tmp_path / "data", "train"), tmp_path / "run"
    logged = train(model, data, run, "--val_fraction", 0.25, *OWN_SCORING[model])
    assert evaluate(model, run, capsys) == logged
    write_split(model, data / "train", 2 * COUNTS["train"])
    with pytest.raises(SystemExit):
        evaluate(model, run, capsys)
    assert "the dataset has changed since training" in capsys.readouterr().err


def test_exports_and_quantized_copies_list_the_held_out_images(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(overlap, "SKETCH_FILES", 1)
    data, run = write_set("wdsr", tmp_path / "data", "train", "test"), tmp_path / "run"
    train("wdsr", data, run, "--val_fraction", 0.25)
    copies = tmp_path / "model.onnx", tmp_path / "small.ckpt"
    importlib.import_module("mszoo.wdsr.export").main(words("--ckpt_path", run / "best.ckpt", "--file_name", copies[0]))
    shrink.main(words("--ckpt_path", run / "best.ckpt", "--output", copies[1]))
    with pytest.raises(UserError, match=r"--scale is 3, but .*model.onnx upscales by 2"):
        importlib.import_module("mszoo.wdsr").load(copies[0], scale=3)
    write_split("wdsr", data / "train", 2 * COUNTS["train"])
    assert count(evaluate("wdsr", run, capsys, "--data_dir", data)) == COUNTS["test"]
    shutil.rmtree(data / "test")
    for copy in copies:
        with pytest.raises(SystemExit):
            evaluate("wdsr", run, capsys, "--ckpt_path", copy, "--data_dir", data)
        assert "is now a held-out image" in capsys.readouterr().err
        with pytest.raises(SystemExit):
            evaluate("wdsr", run, capsys, "--ckpt_path", copy)
        assert "does not record where its data is" in capsys.readouterr().err


@pytest.mark.parametrize("model", WITH_SPLITS)
def test_patience_leaves_the_test_split_to_eval(model, tmp_path, capsys):
    data, run = write_set(model, tmp_path / "data", "train", "test"), tmp_path / "run"
    assert count(train(model, data, run, "--patience", 2)) == 2
    assert count(evaluate(model, run, capsys, "--data_dir", data)) == COUNTS["test"]

    assert count(train(model, data, tmp_path / "plain")) == COUNTS["test"]
    assert "the test split are only logged" in capsys.readouterr().err
    write_set(model, data, "val")
    assert count(train(model, data, tmp_path / "with_val", "--patience", 2)) == COUNTS["val"]
    assert count(evaluate(model, tmp_path / "with_val", capsys)) == COUNTS["val"]


@pytest.mark.parametrize("model", WITH_SPLITS)
def test_a_split_that_the_user_names_is_scored_or_refused_and_never_replaced(model, tmp_path, capsys):
    data, run = write_set(model, tmp_path / "data", "train"), tmp_path / "run"
    train(model, data, run, "--patience", 2)

    def assert_refused(split, *options):
        with pytest.raises(SystemExit):
            evaluate(model, run, capsys, "--split", split, *options)
        assert f"has no labelled {split} split" in capsys.readouterr().err

    assert_refused("test")
    assert_refused("val", "--data_dir", data)
    assert_refused("test", "--data_dir", data / "train")
    write_set(model, data, "val")
    assert_refused("test", "--data_dir", data)
    assert count(evaluate(model, run, capsys, "--split", "val")) == COUNTS["val"]
    write_set(model, data, "test")
    assert count(evaluate(model, run, capsys, "--split", "test")) == COUNTS["test"]


@pytest.mark.parametrize(("given", "scored"), [((), COUNTS["val"]), (("--val_fraction", 0.1), 2)])
def test_only_a_given_fraction_carries_over_to_data_with_a_val_split(tmp_path, given, scored):
    data, other = write_set("wdsr", tmp_path / "data", "train"), write_set("wdsr", tmp_path / "other", "train", "val")
    train("wdsr", data, tmp_path / "run", "--patience", 2, *given)
    train("wdsr", data, tmp_path / "run", "--resume")  # which writes config.yaml again
    replay = "--config", tmp_path / "run/config.yaml"
    assert count(train("wdsr", data, tmp_path / "same", *replay)) == 2
    assert count(train("wdsr", other, tmp_path / "replay", *replay)) == scored
    configure = importlib.import_module("mszoo.wdsr.train").configure
    assert configure(continue_from=tmp_path / "run/last.ckpt").val_fraction == 0.1
    assert configure(continue_from=tmp_path / "run/last.ckpt", data_dir=other).val_fraction == (0.1 if given else None)


def test_named_data_is_the_users_choice_and_other_data_is_scored_whole(tmp_path, capsys):
    data, other = write_set("wdsr", tmp_path / "data", "train"), write_set("wdsr", tmp_path / "other", "test")
    logged = train("wdsr", data, tmp_path / "named", "--eval_data_dir", other, "--patience", 2)
    assert count(logged) == COUNTS["test"] and evaluate("wdsr", tmp_path / "named", capsys) == logged
    train("wdsr", data, tmp_path / "held", "--val_fraction", 0.25)
    assert count(evaluate("wdsr", tmp_path / "held", capsys, "--data_dir", other / "test")) == COUNTS["test"]


def test_a_stored_run_keeps_its_training_set_and_its_validation_data(tmp_path):
    data = write_set("wdsr", tmp_path / "data", "train", "test")
    train("wdsr", data, tmp_path / "run", "--patience", 2, "--val_fraction", 0, "--eval_data_dir", data)
    lines = (tmp_path / "run/config.yaml").read_text().splitlines(keepends=True)
    later = "split_version", "val_fraction", "eval_data_dir"
    (tmp_path / "old.yaml").write_text("".join(line for line in lines if not line.startswith(later)))
    assert count(train("wdsr", data, tmp_path / "replay", "--config", tmp_path / "old.yaml")) == COUNTS["test"]


@pytest.mark.parametrize(("is_test", "best_step"), [(False, 1), (True, 3)])
def test_a_test_split_does_not_choose_best(tmp_path, monkeypatch, is_test, best_step):
    scores = iter((0.9, 0.5, 0.1))
    scripted = Validation(
        RunData([], ["any"], Origin(is_test=is_test)), "ap", lambda: {"ap": next(scores)}, higher_is_better=True
    )
    monkeypatch.setattr(regression, "Validation", lambda *_, **__: scripted)
    regression.main(words("--output", tmp_path, "--num_steps", 3, "--val_freq", 1, "--mode", "pynative"))
    assert saved_step(tmp_path / "best.ckpt") == best_step


def test_the_checksum_depends_on_the_labels_and_not_on_how_the_script_was_started(tmp_path, monkeypatch):
    def checksum(module, root, box):
        label = dataclasses.make_dataclass("Label", ["image", "box"], namespace={"__module__": module})
        data = RunData([], [label(root / "a.png", np.float32(box))], validation_files=[root / "a.png"])
        return Validation(data, "ap", dict, higher_is_better=True).fingerprint()

    monkeypatch.chdir(tmp_path)
    as_installed = checksum("mszoo.wdsr.src.labels", tmp_path / "data", [1, 2])
    assert as_installed == checksum("_private.src.labels", Path("data"), [1, 2])
    assert as_installed != checksum("mszoo.wdsr.src.labels", tmp_path / "data", [1, 3])


@pytest.mark.parametrize("model", ["crowd_det", "ctpn", "psenet", "simple_pose", "wdsr"])
def test_a_presets_warm_up_fits_a_short_run_and_the_users_own_stays(model):
    def rates(**options):
        config = importlib.import_module(f"mszoo.{model}.train").configure(preset="demo", **options)
        lengths = (config.num_steps, 1.0) if model == "simple_pose" else (config.num_steps,)
        schedule = importlib.import_module(f"mszoo.{model}.src.lr").build_schedule(config, *lengths)
        return [schedule(step) for step in range(config.num_steps)]

    assert rates(num_steps=12) == rates(num_steps=12, warmup_steps=4) != rates(num_steps=12, warmup_steps=9)
    whole = {"crowd_det": 30, "ctpn": 50, "psenet": 20, "simple_pose": 50, "wdsr": 30}[model]
    assert rates() == rates(warmup_steps=whole)


@pytest.mark.parametrize(("options", "length"), [((), 10), (("--queue_length", 64), 64)])
def test_mocos_queue_fits_the_data_unless_it_is_given(tmp_path, options, length):
    train("moco_resnet", write_set("moco_resnet", tmp_path / "data", "train", "val"), tmp_path / "run", *options)
    assert len(load_checkpoint(tmp_path / "run/last.ckpt").arrays["queue"]) == length


def test_a_validation_must_say_which_direction_is_better_and_the_run_logs_it(tmp_path, capsys):
    with pytest.raises(TypeError, match="higher_is_better"):
        Validation(RunData([], ["any"]), "error", dict)
    regression.main(words("--output", tmp_path, "--num_steps", 1, "--mode", "pynative"))
    logged = capsys.readouterr().err
    assert "the checkpoint with the lowest mse" in logged and "x 1 rank x 1 micro-batch)" in logged
