"""The flags of the MindSpore ModelZoo's PSENet, which this directory replaces."""

from mszoo.common.errors import UserError
from mszoo.toolkit.old_flags import (
    allow_fraction,
    drop_empty,
    drop_if,
    drop_placeholder,
    drop_with_warning,
    empty_means_none,
    refuse_modelarts,
    rename,
)
from mszoo.toolkit.options import BLOCKS, Flags, split_list

_TRAIN_OPTIONS = {
    "config_path": "config",
    "TRAIN_MODEL_SAVE_PATH": "output",
    "TRAIN_ROOT_DIR": "data_dir",
    "TRAINDATA_IMG": "data_dir",
    "TRAINDAT_GT": "labels",
    "TRAINDATA_GT": "labels",
    "TEST_ROOT_DIR": "eval_data_dir",
    "EVALDATA_IMG": "eval_data_dir",
    "EVALDATA_GT": "eval_labels",
    "BASE_LR": "lr",
    "WARMUP_STEP": "warmup_steps",
    "WARMUP_RATIO": "warmup_ratio",
    "EPOCH_NUM": "epochs",
    "TRAIN_REPEAT_NUM": "epochs",
    "TRAIN_TOTAL_ITER": "num_steps",
    "TRAIN_BATCH_SIZE": "batch_size",
    "TRAIN_LONG_SIZE": "crop_size",
    "TRAIN_MIN_SCALE": "min_scale",
    "KERNEL_NUM": "kernel_num",
    "NECK_OUT_CHANNEL": "neck_width",
    "BACKBONE_LAYER_NUMS": "backbone",
}
_PATHS = ("TRAIN_ROOT_DIR", "TEST_ROOT_DIR", "TRAINDATA_IMG", "TRAINDAT_GT", "EVALDATA_IMG", "EVALDATA_GT", "ckpt")
# What follows from the data or the backbone, and what served ModelArts or the Ascend 310 tools.
_WITHOUT_EFFECT = (
    *("INFERENCE", "BACKBONE_IN_CHANNELS", "BACKBONE_OUT_CHANNELS", "TRAIN_DATASET_SIZE", "TEST_DATASET_SIZE"),
    *("TRAIN_BUFFER_SIZE", "TEST_BUFFER_SIZE", "data_url", "train_url", "checkpoint_url", "data_path", "output_path"),
    *("load_path", "checkpoint_path", "checkpoint_file", "modelarts_home", "object_name", "air_filename"),
    *("onnx_path", "img_path", "result_path"),
)


def translate_train_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's flags and config keys work too, such as --config_path, --TRAIN_ROOT_DIR, --BASE_LR,
    --EPOCH_NUM, --TRAIN_BATCH_SIZE and --WARMUP_STEP. docs/migration.md lists them."""
    _translate_shared(flags)
    if "TRAIN_BATCH_SIZE" in flags and "file_format" in flags:  # its whole config file, with the keys of export
        drop_with_warning(flags, ("batch_size", "file_name", "file_format", "device_id"))
        drop_placeholder(flags, "TRAIN_MODEL_SAVE_PATH", "./")
    if "TRAIN_REPEAT_NUM" in flags:  # then this was only the length of its table of learning rates
        drop_with_warning(flags, ["TRAIN_TOTAL_ITER"])
    if "WARMUP_STEP" in flags:  # the version that had it also had the cosine
        flags.setdefault("lr_schedule", ["cosine"])
    allow_fraction(flags, "WARMUP_RATIO")
    if "BACKBONE_LAYER_NUMS" in flags:
        flags["BACKBONE_LAYER_NUMS"] = [_backbone(flags["BACKBONE_LAYER_NUMS"])]
    rename(flags, **_TRAIN_OPTIONS)
    drop_if(flags, "TRAIN_IS_TRANSFORM", "true", "training always augments")
    drop_if(
        flags,
        "TRAIN_DROP_REMAINDER",
        "true",
        "every batch is full, because the last one of an epoch is filled from the next epoch",
    )
    empty_means_none(flags, "pre_trained")


def translate_eval_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's --ckpt, --TEST_ROOT_DIR, --EVALDATA_IMG, --EVALDATA_GT and --INFER_LONG_SIZE work
    too."""
    _translate_shared(flags)
    rename(flags, ckpt="ckpt_path", TEST_ROOT_DIR="data_dir", EVALDATA_IMG="data_dir", EVALDATA_GT="labels")


def translate_export_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's --ckpt and --INFER_LONG_SIZE work too."""
    if "INFER_LONG_SIZE" in flags:
        flags["INFER_LONG_SIZE"] *= 2
    rename(flags, ckpt="ckpt_path", INFER_LONG_SIZE="image_size")


def _translate_shared(flags: Flags) -> None:
    refuse_modelarts(flags)
    drop_empty(flags, *_PATHS)
    drop_with_warning(flags, _WITHOUT_EFFECT)
    if "INFER_LONG_SIZE" in flags:
        flags.setdefault("fit", ["square"])
    rename(flags, INFER_LONG_SIZE="test_size")
    drop_if(flags, "TEST_DROP_REMAINDER", "false", "every test image is scored")


def _backbone(words: list[str]) -> str:
    for name in ("resnet50", "resnet101", "resnet152"):
        if split_list(words) == [str(count) for count in BLOCKS[name]]:
            return name
    raise UserError(f"--BACKBONE_LAYER_NUMS {' '.join(words)} is not ResNet-50, 101 or 152; use --backbone")
