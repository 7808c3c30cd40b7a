"""Each documented flag of train.py sets its own option and no other, as a flag, a keyword and a key of --config.

The option behind a flag may be renamed, so these tests compare values before and after the flag is given.
"""

import pytest
import yaml
from promises.documented import MODELS, as_flags, changes, options_from_keywords, options_from_line

IN_EVERY_MODEL = {
    "accumulate": 3,
    "alpha": 0.75,
    "amp_level": "O2",
    "backbone_lr": 1e-5,
    "batch_size": 24,
    "betas": [0.5, 0.75],
    "check_data": True,
    "clip": 2.5,
    "data_dir": "other_data",
    "device_num": 4,
    "device_target": "Ascend",
    "ema": 0.875,
    "epochs": 7,
    "epsilon": 1e-6,
    "eval_data_dir": "validation_data",
    "global_batch_size": 48,
    "histograms": True,
    "init_loss_scale": 512,
    "keep_checkpoint_max": 2,
    "kernels": "stock",
    "lr": 0.0125,
    "master_addr": "node0",
    "master_port": 20000,
    "max_restarts": 2,
    "max_time": "3:50:00",
    "mode": "pynative",
    "momentum": 0.625,
    "node_rank": 1,
    "num_nodes": 2,
    "num_steps": 77,
    "num_workers": 3,
    "optimizer": "rmsprop",
    "output": "runs/mine",
    "patience": 4,
    "print_freq": 7,
    "profile": "10:15",
    "rank_table": "rank_table.json",
    "resume": True,
    "run_distribute": True,
    "save_freq": 70,
    "seed": 42,
    "skip_bad": True,
    "sync_freq": 2,
    "time_data": True,
    "val_fraction": 0.25,
    "val_freq": 35,
    "weight_decay": 0.03,
}
RESNET = {"backbone": "resnet34", "strided_conv": 1}
TEXT = {
    "eval_labels": "validation_labels",
    "label_format": "quads",
    "labels": "labels",
    "labels_upright": True,
    "min_score": 0.25,
    "neck_width": 48,
    "reduced_decoding": False,
    "tune": False,
    "warmup_ratio": 0.125,
    "warmup_steps": 9,
}
IN_ONE_MODEL = {
    "crowd_det": {
        **RESNET,
        "annotations": "train.odgt",
        "box": "visible",
        "category": "sheep",
        "crop_size": [128, 192],
        "head": "baseline",
        "head_width": 40,
        "min_score": 0.25,
        "neck_width": 48,
        "test_size": 320,
        "tune": False,
        "warmup_ratio": 0.125,
        "warmup_steps": 9,
    },
    "ctpn": {
        **RESNET,
        **TEXT,
        "anchors": "mindspore",
        "crop_size": [96, 160],
        "fit": "long",
        "max_gap": 32,
        "min_strips": 1,
        "protocol": "iou",
        "samples": 64,
        "strip_score": 0.375,
        "test_size": [320, 480],
    },
    "moco_resnet": {
        **RESNET,
        "bank_size": 500,
        "bn_splits": 2,
        "features": "head",
        "image_size": 48,
        "knn_k": 5,
        "log_path": "logs",
        "method": "ava",
        "min_area": 0.5,
        "reduced_decoding": False,
        "sigma": 0.25,
        "use_MLP": True,
    },
    "psenet": {
        **RESNET,
        **TEXT,
        "crop_size": 320,
        "decode_stride": 4,
        "fit": "square",
        "kernel_num": 4,
        "min_area": 33,
        "min_scale": 0.625,
        "min_seed_area": 3,
        "protocol": "deteval",
        "rendered": 0.25,
        "test_size": 480,
        "text_loss": "both",
        "threshold": 1.5,
    },
    "raft_gma": {
        "correlation": "softmax",
        "from_photos": True,
        "gamma": 0.625,
        "image_size": [96, 128],
        "iters": 5,
        "model_name": "raft_small",
        "position_and_content": True,
        "position_only": True,
        "train_ds": "C+T+K/S",
        "validation": ["sintel", "kitti"],
    },
    "simple_pose": {
        **RESNET,
        "boxes": "detections.json",
        "convention": "megengine",
        "final_kernel": 3,
        "flip": False,
        "flip_test": False,
        "half_body": 0.25,
        "head_width": 40,
        "image_size": [128, 96],
        "laterals": True,
        "lr_factor": 0.25,
        "lr_steps": [4, 7],
        "model_name": "mspn",
        "multi_scale_supervision": True,
        "reduced_decoding": False,
        "rotation": 15,
        "scale_factor": 0.125,
        "sigma": 3,
        "train_annotations": ["a.json", "b.json"],
        "val_annotations": "c.json",
        "warmup_steps": 9,
    },
    "wdsr": {
        "b_mean": 0.125,
        "blur": 0.75,
        "data_range": "1-800/801-810",
        "data_test": "Set5+Set14",
        "ext": "img",
        "g_mean": 0.25,
        "gamma": 0.25,
        "jpeg_quality": [60, 90],
        "n_feats": 8,
        "noise": 3,
        "patch_size": 20,
        "protocol": "benchmark",
        "r_mean": 0.375,
        "res_scale": 0.125,
        "rgb_std": 0.75,
        "scale": 3,
        "test_every": 50,
        "warmup_steps": 9,
    },
}
# The other options without which a flag is refused.
NEEDS = {
    "alpha": {"optimizer": "rmsprop"},
    "betas": {"optimizer": "adam"},
    "epsilon": {"optimizer": "adam"},
    "fit": {"preset": "demo"},
    "momentum": {"optimizer": "sgd"},
    "multi_scale_supervision": {"model_name": "mspn"},
    "resume": {"output": "runs/new"},
    "strided_conv": {"backbone": "resnet50"},
    "train_ds": {"stage": "sintel"},
    "warmup_ratio": {"warmup_steps": 10},
}
# What else a flag is documented to change: it replaces its alternative, and a given threshold is not tuned.
ALSO_CHANGES = {
    "batch_size": "global_batch_size",
    "epochs": "num_steps",
    "global_batch_size": "batch_size",
    "min_area": "fixed_thresholds",
    "min_score": "fixed_thresholds",
    "num_steps": "epochs",
    "strip_score": "fixed_thresholds",
    "threshold": "fixed_thresholds",
}
CTPN_WEIGHTS = "--pre_trained shipped:receipts"
PRESETS = {
    "crowd_det": "demo cpu people finetune rcnn_fpn_baseline rcnn_emd_simple rcnn_emd_refine",
    "ctpn": "demo cpu receipts finetune_short pretraining finetune",
    "moco_resnet": "demo cpu cpu_ava finetune ava cifar v1 v2",
    "psenet": "demo cpu scenes finetune ic15 ic15_zoo ic15_736 ctw1500 total_text",
    "raft_gma": "demo demo_gma cpu layers layers_wide finetune chairs things sintel kitti"
    " raft_chairs raft_things raft_sintel raft_kitti",
    "simple_pose": "demo demo_mspn cpu joints finetune microsoft microsoft_384 mindspore megengine mspn",
    "wdsr": "demo cpu t91 photo finetune baseline large ntire_a ntire_b keras zoo",
}


@pytest.mark.parametrize("model", MODELS)
def test_each_flag_sets_its_own_option_and_no_other(model):
    flag_of_option = {}
    for name, value in (IN_EVERY_MODEL | IN_ONE_MODEL[model]).items():
        others = {"data_dir": "data"} | NEEDS.get(name, {})
        before = options_from_keywords(model, **others)
        after = options_from_line(model, as_flags(others | {name: value}))
        assert after == options_from_keywords(model, **others | {name: value}), name

        changed = changes(before, after)
        changed.pop(ALSO_CHANGES.get(name), None)
        assert list(changed.values()) == [value], f"--{name} changes {changed}"
        (option,) = changed
        assert option == name or name not in after, f"--{name} sets {option}"
        assert flag_of_option.setdefault(option, name) == name, f"--{name} sets the option of another flag"


@pytest.mark.parametrize("model", MODELS)
def test_a_config_file_takes_the_same_names(model, tmp_path):
    for name, value in IN_ONE_MODEL[model].items():
        given = {"data_dir": "data", **NEEDS.get(name, {}), name: value}
        (tmp_path / "mine.yaml").write_text(yaml.safe_dump(given))
        from_file = options_from_line(model, f"--config {tmp_path}/mine.yaml")
        assert changes(options_from_keywords(model, **given), from_file).keys() <= {"config"}, name


@pytest.mark.parametrize("model", MODELS)
def test_each_preset_is_a_recipe_of_its_own(model):
    recipes = []
    for preset in PRESETS[model].split():
        weights = CTPN_WEIGHTS if model == "ctpn" else ""  # two of its presets need weights
        recipe = options_from_line(model, f"--preset {preset} --data_dir data {weights}")
        assert recipe.pop("preset") == preset and recipe not in recipes
        recipes.append(recipe)
    assert options_from_line(model, "") == options_from_line(model, "--preset demo")


@pytest.mark.parametrize(
    ("line", "keywords"),
    [
        ("--num-steps 7", {"num_steps": 7}),
        ("--num_steps=7", {"num_steps": 7}),
        ("--skip_bad", {"skip_bad": True}),
        ("--skip-bad --seed 2", {"skip_bad": True, "seed": 2}),
        ("--skip_bad 1", {"skip_bad": True}),
        ("--skip_bad=True", {"skip_bad": True}),
        ("--tune 0", {"tune": False}),
        ("--tune=false", {"tune": False}),
        ("--preset cpu --pre_trained None", {"preset": "cpu", "pre_trained": None}),
        ("--data_dir=~/data", {"data_dir": "/home/me/data"}),
    ],
)
def test_the_spellings_of_a_flag(line, keywords, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    options = options_from_line("psenet", line)
    assert options == options_from_keywords("psenet", **keywords) != options_from_line("psenet", "")
    assert options["pre_trained"] is None


def test_later_wins_of_preset_weights_file_and_flags(tmp_path):
    (tmp_path / "mine.yaml").write_text("seed: 5\nprint_freq: 6\nscale: 3\n")
    line = "--preset large --data_dir data"
    assert options_from_line("wdsr", line)["n_feats"] == 128
    line += " --pre_trained shipped:x4"
    options = options_from_line("wdsr", line)
    assert (options["n_feats"], options["scale"], options["epochs"]) == (32, 4, 30)
    options = options_from_line("wdsr", f"--print_freq 7 {line} --config {tmp_path}/mine.yaml")
    assert (options["n_feats"], options["scale"], options["seed"], options["print_freq"]) == (32, 3, 5, 7)


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        ("crowd_det", "people"),
        ("ctpn", "receipts"),
        ("psenet", "scenes"),
        ("raft_gma", "layers"),
        ("simple_pose", "joints"),
        ("wdsr", "photo_x4"),
    ],
)
def test_a_whole_network_takes_the_fine_tuning_preset_and_can_be_frozen(model, weights):
    line = f"--pre_trained shipped:{weights} --data_dir data"
    options = options_from_line(model, line)
    assert options["preset"] == ("finetune_short" if model == "ctpn" else "finetune")
    assert list(changes(options, options_from_line(model, f"{line} --freeze")).values()) == [True]


@pytest.mark.parametrize(
    ("model", "line", "preset"),
    [
        ("ctpn", f"--task_type Pretraining {CTPN_WEIGHTS}", "pretraining"),
        ("ctpn", f"--task_type Finetune {CTPN_WEIGHTS}", "finetune"),
        ("raft_gma", "--stage things", "things"),
        ("raft_gma", "--stage kitti --model_name raft", "raft_kitti"),
    ],
)
def test_a_flag_that_names_a_published_recipe_brings_its_preset(model, line, preset):
    expected = options_from_line(model, f"--data_dir data {line} --preset {preset}")
    assert options_from_line(model, f"--data_dir data {line}") == expected
