"""The flags, config files and launcher arguments of docs/migration.md do what their counterparts here do."""

import os
import shlex
import subprocess

import pytest
from promises.documented import changes, options_from_line

from helpers import ROOT

CTPN_WEIGHTS = "--pre_trained shipped:receipts"
SAME_LINES = {
    "crowd_det": [
        ("-md rcnn_emd_simple", "--preset rcnn_emd_simple --output runs/rcnn_emd_simple"),
        ("-md rcnn_emd_refine -r 3", "--preset rcnn_emd_refine --output runs/rcnn_emd_refine --resume"),
    ],
    "ctpn": [
        ("--save_checkpoint_path out --eval_image_path val", "--output out --eval_data_dir val"),
        (
            f"--task_type Pretraining {CTPN_WEIGHTS} --pre_base_lr 0.02 --pre_warmup_step 5 --pre_warmup_ratio 1/4"
            " --pre_total_epoch 3",
            f"--task_type Pretraining {CTPN_WEIGHTS} --lr 0.02 --warmup_steps 5 --warmup_ratio 0.25 --epochs 3",
        ),
        (
            f"--task_type Finetune {CTPN_WEIGHTS} --fine_base_lr 0.02 --fine_warmup_step 5 --fine_warmup_ratio 0.25"
            " --fine_total_epoch 3 --pre_base_lr 0.5",
            f"--task_type Finetune {CTPN_WEIGHTS} --lr 0.02 --warmup_steps 5 --warmup_ratio 0.25 --epochs 3",
        ),
        ("--img_height 320 --img_width 480", "--test_size 320 480"),
        ("--keep_ratio true --crop_size 64 64", "--fit keep --crop_size 64 64"),
        (
            "--loss_scale 256 --num_expected_neg 64 --input_size 32",
            "--init_loss_scale 256 --samples 64 --neck_width 32",
        ),
        (
            "--max_horizontal_gap 32 --text_proposals_min_scores 0.5 --line_min_score 0.6 --min_num_proposals 1",
            "--max_gap 32 --strip_score 0.5 --min_score 0.6 --min_strips 1",
        ),
        ("--num_anchors 14 --pos_iou_thr 0.7 --save_checkpoint_epochs 10 --eval_interval 5 --seed 2", "--seed 2"),
    ],
    "moco_resnet": [
        ("--train_data_dir data", "--preset ava"),
        ("--test_data_dir val --save_checkpoint_path out", "--eval_data_dir val --output out"),
        ("--net_work resnet50 --base_lr 0.5 --loss_scale 64", "--backbone resnet50 --lr 0.5 --init_loss_scale 64"),
        ("--arch resnet50 --workers 3 --wd 0.01", "--backbone resnet50 --num_workers 3 --weight_decay 0.01"),
        ("--mlp --moco-t 0.3", "--use_MLP --sigma 0.3"),
    ],
    "psenet": [
        ("--TRAIN_MODEL_SAVE_PATH out --TRAIN_ROOT_DIR data", "--output out"),
        ("--TRAINDATA_IMG data --TRAINDAT_GT gt", "--labels gt"),
        ("--TEST_ROOT_DIR val", "--eval_data_dir val"),
        ("--EVALDATA_IMG val --EVALDATA_GT gt", "--eval_data_dir val --eval_labels gt"),
        (
            "--preset demo --BASE_LR 0.02 --WARMUP_STEP 5 --WARMUP_RATIO 1/4",
            "--preset demo --lr 0.02 --warmup_steps 5 --warmup_ratio 0.25",
        ),
        ("--EPOCH_NUM 3 --TRAIN_BATCH_SIZE 5", "--epochs 3 --batch_size 5"),
        ("--TRAIN_REPEAT_NUM 3", "--epochs 3"),
        ("--TRAIN_TOTAL_ITER 30", "--num_steps 30"),
        ("--TRAIN_LONG_SIZE 320 --TRAIN_MIN_SCALE 0.5", "--crop_size 320 --min_scale 0.5"),
        ("--INFER_LONG_SIZE 960", "--test_size 960 --fit square"),
        ("--KERNEL_NUM 4 --NECK_OUT_CHANNEL 32", "--kernel_num 4 --neck_width 32"),
        ("--BACKBONE_LAYER_NUMS [3,4,23,3]", "--backbone resnet101"),
    ],
    "raft_gma": [
        ("--dataset_path data --mixed_precision", "--amp_level O2"),
        ("--restore_ckpt shipped:layers", "--pre_trained shipped:layers"),
        ("--name first --output out", "--output out/first"),
        ("--is_dist 1 --wdecay 0.01", "--run_distribute --weight_decay 0.01"),
    ],
    "simple_pose": [
        ("--dataset_path data --coco_bbox_file found.json", "--boxes found.json"),
        ("--ckpt_save_dir out", "--output out"),
        ("--ckpt-path out", "--output out"),
        ("-s out -lr 0.02 -b 5 -w 3", "--output out --lr 0.02 --batch_size 5 --num_workers 3"),
        ("--save out --initial_lr 0.02 --workers 3", "--output out --lr 0.02 --num_workers 3"),
        ("--end_epoch 200", "--epochs 200 --lr_steps 90 120"),
        ("-n 4", "--run_distribute --device_num 4"),
        ("--ngpus 4", "--run_distribute --device_num 4"),
        ("-a simplebaseline_res101 --pre_trained None", "--preset megengine --backbone resnet101 --pre_trained None"),
        ("--arch mspn_4stage", "--preset mspn"),
    ],
    "wdsr": [
        ("--dir_data data --ckpt_save_path out --ckpt_save_max 2", "--output out --keep_checkpoint_max 2"),
        ("--gclip 2 --loss_scale 64", "--clip 2 --init_loss_scale 64"),
        ("--loss_scale 64 --init_loss_scale 8", "--init_loss_scale 8"),
        ("--ckpt_save_interval 3 --test_every 50", "--save_freq 150 --test_every 50"),
        ("--ckpt_save_interval 3 --preset zoo", "--save_freq 300 --preset zoo"),
        ("--ckpt_path shipped:x2", "--pre_trained shipped:x2"),
        ("--test_only --pre_trained shipped:x2", "--num_steps 0 --pre_trained shipped:x2"),
        ("--model WDSR --n_colors 3 --rank_id 0 --scale 2+3+4 --task_id 1", "--scale 3"),
    ],
}
SAME_FILES = {
    "ctpn": (
        """
        data_path: /cache/data
        img_height: 320
        img_width: 480
        batch_size: 2
        pre_base_lr: 0.02
        fine_base_lr: 0.5
        line_min_score: 0.6
        train_dataset: [coco]
        """,
        "--test_size 320 480 --batch_size 2 --lr 0.02 --min_score 0.6",
    ),
    "psenet": (
        """
        data_path: /cache/data
        enable_modelarts: False
        TRAIN_BATCH_SIZE: 3
        BASE_LR: 2e-3
        BACKBONE_LAYER_NUMS: [3, 4, 23, 3]
        TRAIN_MODEL_SAVE_PATH: ./
        batch_size: 1
        file_format: MINDIR
        """,
        "--batch_size 3 --lr 2e-3 --backbone resnet101",
    ),
    "simple_pose": (
        """
        data_path: /cache/data
        POSE_RESNET: {NUM_LAYERS: 101, NUM_DECONV_FILTERS: [64, 64, 64], FINAL_CONV_KERNEL: 3, SIGMA: 3}
        MODEL: {IMAGE_SIZE: [288, 384], INIT_WEIGHTS: False, PRETRAINED: ./resnet50.ckpt}
        DATASET: {ROOT: data, TRAIN_SET: a, TEST_SET: b, FLIP: False, ROT_FACTOR: 15, SCALE_FACTOR: 0.125}
        TEST: {FLIP_TEST: False}
        TRAIN:
          BATCH_SIZE: 5
          END_EPOCH: 9
          LR: 0.02
          LR_FACTOR: 0.25
          LR_STEP: [4, 7]
          NUM_WORKERS: 3
          PRINT_STEP: 6
          KEEP_CKPT_MAX: 2
        """,
        "--backbone resnet101 --head_width 64 --final_kernel 3 --sigma 3 --image_size 384 288"
        " --train_annotations person_keypoints_a.json --val_annotations person_keypoints_b.json"
        " --flip false --rotation 15 --scale_factor 0.125 --flip_test false --batch_size 5 --epochs 9 --lr 0.02"
        " --lr_factor 0.25 --lr_steps 4 7 --num_workers 3 --print_freq 6 --keep_checkpoint_max 2",
    ),
}


@pytest.mark.parametrize(
    ("model", "old", "new"), [(model, *pair) for model in SAME_LINES for pair in SAME_LINES[model]]
)
def test_an_old_line_gives_the_options_of_the_new_one(model, old, new):
    expected = options_from_line(model, f"--data_dir data {new}")
    assert expected != options_from_line(model, "--data_dir data")
    names_data = "data" in old.split()
    assert options_from_line(model, old if names_data else f"--data_dir data {old}") == expected


@pytest.mark.parametrize(
    ("model", "old", "value"),
    [
        ("moco_resnet", "--lr_schedule step_cosine_lr", None),
        ("moco_resnet", "--warmup_epoch 5", 5),
        ("moco_resnet", "--moco-dim 64", 64),
        ("moco_resnet", "--moco-k 256", 256),
        ("moco_resnet", "--moco-m 0.5", 0.5),
        ("raft_gma", "--upsample-learn false", "bilinear"),
        ("wdsr", "--save_result", "result"),
    ],
)
def test_an_old_flag_with_no_documented_counterpart_sets_one_option(model, old, value):
    before, after = options_from_line(model, "--data_dir data"), options_from_line(model, f"--data_dir data {old}")
    (changed,) = changes(before, after).values()
    assert value is None or changed == value


@pytest.mark.parametrize("model", SAME_FILES)
def test_an_old_config_file_gives_the_options_of_the_flags(model, tmp_path):
    text, flags = SAME_FILES[model]
    (tmp_path / "default_config.yaml").write_text(f"{text}\n---\ndata_path: The second document holds help texts\n")
    options = options_from_line(model, f"--config_path {tmp_path}/default_config.yaml --data_dir data")
    assert changes(options_from_line(model, f"--data_dir data {flags}"), options).keys() <= {"config"}


@pytest.mark.parametrize(
    ("model", "arguments", "flags"),
    [
        ("wdsr", "8 table.json --preset baseline", "--device_num 8 --rank_table table.json --preset baseline"),
        ("raft_gma", "2", "--device_num 2"),
        ("simple_pose", "table.json out 8", "--rank_table table.json --output out --device_num 8"),
        (
            "psenet",
            "table.json psenet.ckpt data mine.yaml",
            "--rank_table table.json --pre_trained psenet.ckpt --data_dir data --config mine.yaml",
        ),
        (
            "ctpn",
            "table.json Finetune ctpn.ckpt mine.yaml",
            "--rank_table table.json --task_type Finetune --pre_trained ctpn.ckpt --config mine.yaml",
        ),
    ],
)
def test_the_launchers_arguments_stand_for_flags(model, arguments, flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "table.json").write_text("{}")
    (tmp_path / "mine.yaml").write_text("seed: 5")
    (tmp_path / "psenet.ckpt").symlink_to(ROOT / "psenet/weights/scenes.ckpt")
    (tmp_path / "ctpn.ckpt").symlink_to(ROOT / "ctpn/weights/receipts.ckpt")

    command = ["bash", ROOT / model / "scripts/run_distribute_train.sh", *arguments.split()]
    echoed = subprocess.check_output(command, env=os.environ | {"PYTHON": "echo"}, text=True)
    script, *passed = shlex.split(echoed)
    assert script.endswith(f"{model}/train.py")
    assert options_from_line(model, shlex.join(passed)) == options_from_line(model, f"{flags} --run_distribute")
