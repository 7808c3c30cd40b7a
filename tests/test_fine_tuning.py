"""Runs that start from whole trained weights, and the thresholds that detectors store."""

import importlib
import json
import re

import numpy as np
import pytest

from helpers import read_metrics, saved_step, section_of, words
from mszoo.simple_pose.src.network import build_network
from mszoo.simple_pose.src.skeleton import Skeleton
from mszoo.simple_pose.src.weights import load_pre_trained
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import write_png
from mszoo.toolkit.nn.parameters import named_parameters, to_arrays
from mszoo.toolkit.sources.shipped import find_shipped
from mszoo.toolkit.weights.format import load_checkpoint, save_checkpoint

SHIPPED = {
    "crowd_det": "people",
    "ctpn": "receipts",
    "psenet": "scenes",
    "raft_gma": "layers",
    "simple_pose": "joints",
    "wdsr": "photo_x4",
}


def script(model, name):
    return importlib.import_module(f"mszoo.{model}.{name}")


@pytest.mark.parametrize("model", SHIPPED)
def test_whole_weights_choose_the_finetune_preset_and_keep_their_settings(model):
    configure, given = (
        script(model, "train").configure,
        {"pre_trained": f"shipped:{SHIPPED[model]}", "data_dir": "mine"},
    )
    config, recorded = configure(**given), load_checkpoint(find_shipped(SHIPPED[model])).header["network"]
    if model == "psenet":  # its catalog replaces the thresholds in the file
        recorded |= {"threshold": 1.5, "min_area": 150, "min_score": 0.95}
    assert config.preset.startswith("finetune") and config.val_at_start
    options = config.as_dict()
    assert {name: options[name] for name in recorded.keys() & options.keys()}.items() <= recorded.items()
    assert config.lr < configure(preset=SHIPPED[model].removesuffix("_x4"), data_dir="mine").lr
    assert configure(**given, lr=3e-5).as_dict() == options | {"lr": 3e-5}
    other = configure(**given, preset="cpu")
    assert other.preset == "cpu" and other.val_at_start


def test_ctpns_published_recipe_takes_weights_that_keep_the_aspect_ratio():
    config = script("ctpn", "train").configure(pre_trained="shipped:receipts", data_dir="mine", task_type="Finetune")
    assert (config.preset, config.fit, config.crop()) == ("finetune", "long", (192, 288))


def test_a_backbone_leaves_the_preset_alone(demo_run):
    config = script("psenet", "train").configure(pre_trained=demo_run("moco_resnet") / "last.ckpt", data_dir="mine")
    assert (config.preset, config.val_at_start) == (None, False)


def test_the_weights_for_photographs_go_on_seeing_photographs():
    config = script("wdsr", "train").configure(pre_trained="shipped:photo_x4", data_dir="mine")
    assert (config.blur, config.noise, config.jpeg_quality) == (0.6, 5, (60, 98))


def test_a_harmful_rate_leaves_best_as_the_start_and_a_frozen_backbone_whole(tmp_path, capsys):
    options = "--pre_trained", "shipped:x2", "--num_steps", 2, "--lr", 0.05, "--warmup_steps", 0, "--freeze"
    script("wdsr", "train").main(words(*options, "--batch_size", 2, "--mode", "pynative", "--output", tmp_path))
    start, end = (line["psnr"] for line in read_metrics(tmp_path) if "psnr" in line)
    assert end < start and saved_step(tmp_path / "best.ckpt") == 0
    assert (
        f"psnr was {start:.4f} at the start and {end:.4f} at the end; best.ckpt has {start:.4f}"
        in capsys.readouterr().err
    )
    first, last = load_checkpoint(find_shipped("x2")).network_weights(), load_checkpoint(tmp_path / "last.ckpt").arrays
    assert {name.split(".")[0] for name in first if not np.array_equal(first[name], last[name])} == {"tail", "skip"}


def test_another_skeleton_keeps_all_but_the_last_layer():
    path = find_shipped("joints")
    network = build_network(script("simple_pose", "train").configure(pre_trained=path).architecture(), 5)
    load_pre_trained(network, Skeleton.guess(5), str(path))
    ours, theirs = to_arrays(named_parameters(network)), load_checkpoint(path).arrays
    assert {name.split(".")[0] for name in ours if not np.array_equal(ours[name], theirs[name])} == {"final_layer"}


@pytest.mark.parametrize("model", ["psenet", "ctpn", "crowd_det"])
def test_thresholds_that_are_chosen_on_held_out_images_travel_with_the_weights(model, small_data, tmp_path, capsys):
    """The shipped weights start from a threshold that nothing passes."""
    strict = load_checkpoint(find_shipped(SHIPPED[model]))
    strict.header["network"]["min_score"] = 1.0
    save_checkpoint(tmp_path / "strict.ckpt", strict.arrays, {**strict.header, "format": 1})
    size = {"psenet": (192,), "ctpn": (416, 416), "crowd_det": (128,)}[model]
    data = "--data_dir", small_data(model), "--val_fraction", 0.5
    options = "--pre_trained", tmp_path / "strict.ckpt", "--num_steps", 0, "--test_size", *size
    script(model, "train").main(words(*data, *options, "--output", tmp_path / "run"))
    (logged,), stored = read_metrics(tmp_path / "run"), load_checkpoint(tmp_path / "run/best.ckpt").header["network"]
    assert stored["min_score"] < 1 and f"--min_score {stored['min_score']:g} (tuned on" in capsys.readouterr().err
    script(model, "eval").main(words("--ckpt_path", tmp_path / "run/best.ckpt", "--json"))
    assert json.loads(capsys.readouterr().out) | {"step": 0} == logged and logged.get("hmean", logged.get("ji")) > 0
    if model != "crowd_det":  # whose fine-tuning does not inherit the threshold
        again = "--pre_trained", tmp_path / "run/best.ckpt", "--output", tmp_path / "again"
        script(model, "train").main(words(*data, *options, *again))
        assert "(the initial values)" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["psenet", "ctpn", "crowd_det"])
def test_a_threshold_that_is_given_stays_while_the_others_are_chosen(model, small_data, tmp_path):
    size = {"psenet": (192,), "ctpn": (416, 416), "crowd_det": (128,)}[model]
    options = "--pre_trained", f"shipped:{SHIPPED[model]}", "--num_steps", 0, "--test_size", *size, "--min_score", 0.123
    data = "--data_dir", small_data(model), "--val_fraction", 0.2
    script(model, "train").main(words(*data, *options, "--output", tmp_path))
    header = load_checkpoint(tmp_path / "best.ckpt").header
    assert header["network"]["min_score"] == 0.123
    assert len(header["progress"]["thresholds"]) == {"psenet": 3, "ctpn": 2, "crowd_det": 0}[model]


@pytest.mark.parametrize("model", ["psenet", "ctpn", "crowd_det"])
def test_predict_names_the_score_that_would_have_kept_something(model, tmp_path, capsys):
    source = tmp_path / "in.png"
    write_png(source, photo("astronaut.png")[::2, ::2] if model == "crowd_det" else photo("page.png"))
    size = {"psenet": (256,), "ctpn": (512, 512), "crowd_det": (128,)}[model]
    script(model, "predict").main(words(source, "--min_score", 1, "--output", tmp_path / "out", "--test_size", *size))
    best = re.search(r"the best candidate scores ([\d.]+), under --min_score 1\n", capsys.readouterr().err)[1]
    find = importlib.import_module(f"mszoo.{model}").load(min_score=0.3, test_size=size if len(size) > 1 else size[0])
    assert max(each.score for each in find(source)) == pytest.approx(float(best), abs=6e-4)


@pytest.mark.long
def test_the_page_goes_from_labels_to_exported_files(small_data, tmp_path, monkeypatch):
    (tmp_path / "photos").symlink_to(small_data("psenet"))
    (tmp_path / "mice").mkdir()
    write_png(tmp_path / "scan.png", photo("page.png"))
    for name in ("mouse", *(f"mice/{number}" for number in range(20))):
        write_png(tmp_path / f"{name}.png", photo("coffee.png")[::4, ::4])
    joints = {"category_id": 1, "bbox": [20, 20, 80, 60], "keypoints": [30, 30, 2, 90, 70, 2]}
    labels = {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 150, "height": 100} for n in range(20)],
        "annotations": [{"id": n + 1, "image_id": n, **joints} for n in range(20)],
        "categories": [{"id": 1, "name": "mouse", "keypoints": ["snout", "tail"]}],
    }
    (tmp_path / "mice/train.json").write_text(json.dumps(labels))
    monkeypatch.chdir(tmp_path)
    examples = section_of("docs/train.md", "From labels to an exported model") + section_of(
        "docs/train.md", "Other tasks"
    )
    for command in re.findall(r"^mszoo (.*)", examples, re.M):
        model, name, *argv = command.split()
        script(model, name).main([*argv, "--mode", "pynative", "--num_steps", "1"] if name == "train" else argv)
    (pose,) = json.loads((tmp_path / "predictions/mouse.json").read_text())
    assert len(pose["keypoints"]) == 6 and json.loads((tmp_path / "predictions/scan.json").read_text())
