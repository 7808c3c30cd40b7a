"""The documented Python calls, the run folder, and the `mszoo` command."""

import importlib
import json
import re
import shlex
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
import yaml
from PIL import Image
from promises.documented import load, options_from_line, train_module

from helpers import ROOT, run_script

pytestmark = pytest.mark.usefixtures("here")
COMMAND_MODULE = re.search(r'^mszoo = "(.*):main"', (ROOT / "pyproject.toml").read_text(), re.M)[1]


@pytest.fixture
def mszoo(monkeypatch):
    def call(line):
        monkeypatch.setattr(sys, "argv", ["mszoo", *shlex.split(line)])
        importlib.import_module(COMMAND_MODULE).main()

    return call


@pytest.fixture(scope="module")
def watched_run(small_data, tmp_path_factory):
    """Give the folder of a run from Python, and what its callback saw."""
    folder, seen, train = tmp_path_factory.mktemp("watched"), [], train_module("wdsr")

    def note(event):
        names = ("num_steps", "values", "training", "validation", "is_best", "pictures")
        seen.append({name: getattr(event, name) for name in names} | {"step": event.progress.step})
        assert event.records() == [record for record in (event.training, event.validation) if record]

    config = train.configure(
        preset="demo",
        data_dir=small_data("wdsr"),
        output=folder,
        n_feats=8,
        global_batch_size=2,
        num_steps=6,
        print_freq=2,
        val_freq=3,
        save_freq=1,
        keep_checkpoint_max=2,
        ema=0.5,
        init_loss_scale=8,
        mode="pynative",
        num_workers=0,
    )
    train.train(config, callbacks=[note])
    return folder, seen


def test_a_callback_sees_each_step_and_validation(watched_run):
    folder, seen = watched_run
    assert seen[0]["step"] == 0 and {event["num_steps"] for event in seen} == {6}
    assert [event["step"] for event in seen if {"loss", "grad_norm"} <= event["values"].keys()] == [1, 2, 3, 4, 5, 6]
    training, validation = ([event[kind] for event in seen if event[kind]] for kind in ("training", "validation"))
    assert [line["step"] for line in training] == [2, 4, 6] and [line["step"] for line in validation] == [3, 6]
    assert training[0].keys() >= {"lr", "loss", "grad_norm", "samples_per_s", "step_time", "data_time"}
    first = next(event for event in seen if event["validation"])
    assert first["is_best"] and first["pictures"] and first["validation"].keys() >= {"psnr", "ssim"}

    logged = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert logged == [event[kind] for event in seen for kind in ("training", "validation") if event[kind]]


def test_the_run_folder_and_the_checkpoint_have_their_documented_entries(watched_run):
    folder, _ = watched_run
    names = {path.name for path in folder.iterdir()}
    assert names >= {"config.yaml", "train.log", "last.ckpt", "best.ckpt", "curves.png", "samples", "tensorboard"}
    assert sorted(name for name in names if name.startswith("step_")) == ["step_00000005.ckpt", "step_00000006.ckpt"]
    assert yaml.safe_load((folder / "config.yaml").read_text())["n_feats"] == 8

    entries = ms.load_checkpoint(str(folder / "last.ckpt"), crc_check=True)
    header = json.loads(entries.pop("mszoo"))
    assert header.keys() >= {"format", "options", "network", "data", "progress", "trained_on", "validation"}
    assert (header["model"], header["global_batch_size"], header["score"]) == ("wdsr", 2, "psnr")
    parameter = next(name for name in entries if "/" not in name)
    assert f"ema/{parameter}" in entries and any(re.fullmatch(f"optimizer/.*/{parameter}", name) for name in entries)
    assert {"optimizer/count", "loss_scale/value", "loss_scale/good_steps"} <= entries.keys()


def test_a_mistake_in_a_call_is_a_user_error():
    from mszoo.common import UserError

    with pytest.raises(UserError, match="no_such_option"):
        load("wdsr", no_such_option=1)
    with pytest.raises(UserError, match="no_such_option"):
        train_module("wdsr").configure(no_such_option=1)


def test_poses_have_named_joints_and_can_be_drawn():
    find_poses, image = load("simple_pose", "shipped:joints"), np.array(Image.open("person.png"))
    (pose,) = find_poses(Image.fromarray(image))
    x, y, confidence = dict(zip(find_poses.skeleton.names, pose.joints, strict=True))["nose"]
    assert np.hypot(x - 54, y - 32) < 5 and confidence > 0.5 and pose.score > 0 and tuple(pose.box) == (0, 0, 126, 128)
    drawn = find_poses.draw(image.copy(), [pose])
    assert drawn.shape == image.shape and (drawn != image).any()


def test_mszoo_people(mszoo):
    mszoo("people person.png --detector_ckpt_path shipped:people --pose_ckpt_path shipped:joints")
    person = json.loads(Path("predictions/person.json").read_text())[0]
    (left, top, right, bottom), (x, y, _) = person["box"], person["joints"]["nose"]
    assert left < x < right and top < y < bottom and person["score"] > 0.5 and person["file"] == "person.png"
    assert Image.open("predictions/person.png").size == (126, 128)


def test_mszoo_shrink_and_compare_take_the_runs_of_both_releases(mszoo, shared, capsys):
    runs = [shared / "released" / release / "wdsr" for release in ("bb1b5a6", "97b67a2")]
    for number, run in enumerate(runs):
        checkpoint = run / "step_00000002.ckpt"
        mszoo(f"shrink --ckpt_path {checkpoint} --output {number}_8.ckpt")
        mszoo(f"shrink --ckpt_path {checkpoint} --output {number}_16.ckpt --bits 16")
        full, half = (load("wdsr", path)("person.png").astype(int) for path in (checkpoint, f"{number}_16.ckpt"))
        assert np.abs(full - half).max() <= 1
        assert Path(f"{number}_8.ckpt").stat().st_size < Path(f"{number}_16.ckpt").stat().st_size

    mszoo(f"compare {runs[0]} {runs[1]}")
    table = capsys.readouterr().out
    assert all(str(run) in table for run in runs) and Image.open("compare.png").width > 100


def test_mszoo_runs_a_models_script_and_makes_a_copy_that_imports(mszoo):
    run_script("-c", f"from {COMMAND_MODULE} import main; main()", "wdsr", "predict", "person.png")
    mszoo("new wdsr my_model")
    program = "import my_model, PIL.Image as I; I.fromarray(my_model.load('shipped:x2')('person.png')).save('mine.png')"
    run_script("-c", program)
    np.testing.assert_array_equal(Image.open("mine.png"), Image.open("upscaled/person.png"))


def test_the_training_commands_of_the_released_docs_keep_their_meaning(shared):
    released = shared / "released/97b67a2"
    for name, model in {
        "first.ckpt": "raft_gma",
        "runs/chairs/last.ckpt": "raft_gma",
        "runs/first/last.ckpt": "ctpn",
        "runs/mine/last.ckpt": "wdsr",
        "runs/moco/last.ckpt": "moco_resnet",
        "runs/photo_x4/last.ckpt": "wdsr",
        "vgg16_bn.pth": "ctpn",
    }.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).symlink_to(released / model / "step_00000002.ckpt")

    text = (released / "documented-names.txt").read_text()
    commands = re.findall(r"\d\t(?:python|mszoo) (?!my_model)(\w+)[/ ]train(?:\.py)?(.*)", text)
    assert len(commands) > 35
    for model, line in commands:
        options = options_from_line(model, line)
        for name, word in re.findall(r"--(\w+) (\w\S*)", line):
            if name in options and name != "pre_trained":
                assert options[name] == type(options[name])(word), f"{model}{line}"
