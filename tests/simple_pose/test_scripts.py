"""The four scripts and the launcher, as users run them."""

import json
from pathlib import Path

import numpy as np
import pytest

from helpers import nchw, read_metrics, run_exported, words
from mszoo.common.files import write_json
from mszoo.simple_pose import eval as eval_script
from mszoo.simple_pose import export, predict, train
from mszoo.simple_pose.src.lr import build_schedule
from mszoo.simple_pose.src.weights import load_network
from mszoo.toolkit.demo.photos import photo
from mszoo.toolkit.images.files import read_rgb

TINY = words("--preset", "demo", "--width", 8, "--head_width", 16, "--image_size", 64, 64, "--global_batch_size", 8)
TINY += words("--lr", 0.02, "--warmup_steps", 5, "--num_steps", 200, "--print_freq", 10)
TINY += words("--rotation", 5, "--scale_factor", 0.1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, figures):
    folder = tmp_path_factory.mktemp("pose")
    train.main(words(*TINY, "--data_dir", figures, "--output", folder))
    return folder


@pytest.fixture
def evaluate(figures, capsys):
    def run(*options):
        eval_script.main(words(*options, "--data_dir", figures, "--json"))
        return json.loads(capsys.readouterr().out)

    return run


def test_22_joints_train_and_eval_and_its_results_give_the_logged_score(trained, evaluate, tmp_path):
    scores = evaluate("--ckpt_path", trained / "last.ckpt", "--results", tmp_path / "a.json")
    assert scores | {"step": 200} == read_metrics(trained)[-1]
    assert scores["pck"] > 0.5 and scores["ap50"] > 0 and scores["boxes"] == "true"
    assert evaluate("--predictions", tmp_path / "a.json")["ap"] == scores["ap"]


def test_a_detectors_boxes_are_named_and_give_no_pck(trained, figures, evaluate, tmp_path):
    records = json.loads((figures / "annotations/person_keypoints_val2017.json").read_text())["annotations"]
    write_json(tmp_path / "yolo.json", [{k: record[k] for k in ("image_id", "bbox")} for record in 2 * records])
    options = ["--ckpt_path", trained / "last.ckpt", "--coco_bbox_file", tmp_path / "yolo.json"]
    scores = evaluate(*options, "--results", tmp_path / "a.json")
    assert scores["boxes"] == "detected, yolo.json" and "pck" not in scores and scores["ap50"] > 0
    assert (scores["persons"], len(json.loads((tmp_path / "a.json").read_text()))) == (38, 19)
    write_json(tmp_path / "yolo.json", [])
    assert evaluate(*options)["ap"] == 0


def test_mspn_learns_in_megengines_convention(figures, tmp_path):
    options = ["--preset", "demo_mspn", "--mspn_stages", 1, "--convention", "megengine", "--half_body", 0.3]
    options += ["--global_batch_size", 4, "--warmup_steps", 0, "--num_steps", 20, "--print_freq", 10, "--lr", 0.05]
    options += ["--data_dir", figures, "--val_annotations", "person_keypoints_val2017.json", "--mode", "pynative"]
    train.main(words(*options, "--output", tmp_path / "run"))
    first, second, scores = read_metrics(tmp_path / "run")
    assert second["loss"] < first["loss"] and scores["persons"] == 19


def test_predict_with_and_without_boxes(trained, figures, tmp_path):
    image_path = figures / "images/val2017/shot 59.png"
    record = json.loads((figures / "annotations/person_keypoints_val2017.json").read_text())["annotations"][0]
    write_json(tmp_path / "boxes.json", [{"file_name": image_path.name, "bbox": record["bbox"]}])
    found = {}
    for name, options in {
        "file": ["--boxes", tmp_path / "boxes.json"],
        "box": ["--box", *record["bbox"]],
        "none": [],
    }.items():
        predict.main(words(image_path, "--ckpt_path", trained / "last.ckpt", "--output", tmp_path / name, *options))
        (pose,) = json.loads((tmp_path / name / "shot 59.json").read_text())
        found[name] = np.reshape(pose["keypoints"], (22, 3))[:, :2]
    np.testing.assert_array_equal(found["file"], found["box"])
    head = np.reshape(record["keypoints"], (22, 3))[:5, :2]  # what so short a run has learnt
    assert np.linalg.norm(found["box"][:5] - head, axis=1).max() < 0.1 * max(record["bbox"][2:])
    assert (read_rgb(tmp_path / "box/shot 59.png") != read_rgb(image_path)).any()


def test_mindir_computes_what_the_network_does(trained, tmp_path):
    export.main(words("--ckpt_path", trained / "last.ckpt", "--file_name", tmp_path / "a", "--image_size", 64, 96))
    image = nchw(photo("coffee.png")[None, :64, :96])
    expected = load_network(trained / "last.ckpt")[0](image).asnumpy()
    np.testing.assert_allclose(run_exported(tmp_path / "a.mindir", image), expected, atol=1e-4)


def test_the_model_zoos_command_line():
    line = (
        "--dataset_path /d --ckpt_save_dir out --batch_size 64 --run_distribute=True --end_epoch 185 --coco_bbox_file="
    )
    config = train.configure(line.split())
    assert (config.data_dir, config.output, config.epochs, config.boxes) == (Path("/d"), Path("out"), 185, None)
    rates = [build_schedule(config, 1850, 10)(step) for step in (899, 900, 1199, 1200)]
    assert rates == pytest.approx([1e-3, 1e-4, 1e-4, 1e-5])


def test_megengines_command_line():
    line = (
        "--arch simplebaseline_res101 --save out --batch_size 32 --initial_lr 6e-4 --ngpus 8 --workers 3 --data_dir /d"
    )
    config = train.configure(line.split(), pre_trained=None)
    assert (config.backbone, config.convention, config.final_kernel) == ("resnet101", "megengine", 3)
    assert (config.run_distribute, config.device_num, config.batch_size, config.weight_decay) == (True, 8, 32, 0)
    assert [build_schedule(config, 1000, 5)(step) for step in (0, 500)] == pytest.approx([6e-4, 3e-4])
