"""The flags of the MindSpore ModelZoo's CTPN, which this directory replaces."""

import re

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
    rename_switch,
)
from mszoo.toolkit.options import Flags

from .anchors import HEIGHTS

FLAGS_FOR_FILE = ("task_type", "preset")  # a config file has keys for both stages, and these choose one
_STAGE_KEYS = {"base_lr": "lr", "warmup_step": "warmup_steps", "warmup_ratio": "warmup_ratio", "total_epoch": "epochs"}
_OF_OTHER_SCRIPTS = ("file_name", "file_format", "device_id", "ckpt_file", "checkpoint_path", "image_path")
_RECORDS = (
    "dataset_path",
    "eval_dataset_path",
    *(f"{use}_dataset_file" for use in ("pretraining", "finetune", "test")),
)
_FIXED = {  # the keys that can only have the value that they had there
    "rank_id": "0",
    "warmup_mode": "linear",
    "use_dropout": "false",
    "save_checkpoint": "true",
    "flip_ratio": "0",
    "num_anchors": "14",
    "anchor_base": "16",
    "anchor_width": "16",
    "anchor_height": str(HEIGHTS),
    "rpn_loss_cls_weight": "1",
    "rpn_loss_reg_weight": "3",
    "rpn_cls_out_channels": "2",
    "use_sigmoid_cls": "false",
    "activate_num_classes": "2",
    "neg_iou_thr": "0.5",
    "pos_iou_thr": "0.7",
    "min_pos_iou": "0.001",
    "text_proposals_nms_thresh": "0.2",
    "min_v_overlaps": "0.7",
    "min_size_sim": "0.7",
    "min_ratio": "0.5",
    "text_proposals_width": "16",
    "save_best_ckpt": "true",
}
# Caps that are gone, sizes that follow from others, counts in epochs, and what served MindRecord and other tools.
_WITHOUT_EFFECT = re.compile(
    r"rpn_(proposal|nms|max|min)_.*|rpn_(in|feat)_channels|test_(iou_thr|max_per_img|batch_size|dataset_path)|num_gts"
    r"|num_expected_pos|photo_ratio|expand_ratio|feature_shapes|num_step|rnn_batch_size|use_python_proposal|run_eval"
    r"|save_checkpoint_epochs|eval_(start_epoch|interval)|coco.*|(icdar\d+|flick|svt)_t\w+_path|\w+_url|object_name"
    r"|(pretrain|finetune|export)_dataset_path|(data|output|load|result|label)_path|img_dir|modelarts_home"
    r"|(train|finetune|test)_dataset|(icdar\w+|svt)_prefix|icdar17_mlt_t\w+_path"
)


def translate_train_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's flags work too, such as --config_path, --pre_base_lr, --fine_total_epoch, --loss_scale,
    --img_height and --max_horizontal_gap. docs/migration.md lists them."""
    _translate_stage(flags)
    if "anchor_height" in flags and "file_format" in flags:  # its whole config file, with the other scripts' keys
        drop_with_warning(flags, _OF_OTHER_SCRIPTS)
        drop_placeholder(flags, "save_checkpoint_path", "./")
    _translate_shared(flags)
    rename(flags, config_path="config", save_checkpoint_path="output", eval_image_path="eval_data_dir")
    if flags.get("loss_scale") in (["1"], ["1.0"]):
        del flags["loss_scale"]
    rename(flags, num_expected_neg="samples", input_size="neck_width", loss_scale="init_loss_scale")
    empty_means_none(flags, "pre_trained")


def _translate_stage(flags: Flags) -> None:
    stage = " ".join(flags.get("task_type") or flags.get("preset", [])).lower().removeprefix("none")
    given = {prefix for prefix in ("pre", "fine") for key in _STAGE_KEYS if f"{prefix}_{key}" in flags}
    own, other = ("fine", "pre") if stage == "finetune" or (not stage and given == {"fine"}) else ("pre", "fine")
    if given == {other}:
        raise UserError(
            f"the --{other}_ options belong to the other --task_type; change --task_type, or leave them out"
        )
    allow_fraction(flags, f"{own}_warmup_ratio")
    rename(flags, **{f"{own}_{old}": new for old, new in _STAGE_KEYS.items()})
    drop_with_warning(flags, (f"{other}_{old}" for old in _STAGE_KEYS))


def translate_eval_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's --checkpoint_path, --image_path, --img_height, --img_width and connector keys work
    too."""
    _translate_shared(flags)
    rename(flags, checkpoint_path="ckpt_path", image_path="data_dir")


def translate_export_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's --ckpt_file, --img_height and --img_width work too."""
    _join_size(flags, "image_size")
    rename(flags, ckpt_file="ckpt_path")


def _translate_shared(flags: Flags) -> None:
    refuse_modelarts(flags)
    for name in _RECORDS:
        if flags.pop(name, [""]) != [""]:
            raise UserError(f"--{name} names a MindRecord, which is not needed; give the images in --data_dir")
    for name, value in _FIXED.items():
        drop_if(flags, name, value, "this value is fixed in mszoo")
    drop_with_warning(flags, filter(_WITHOUT_EFFECT.fullmatch, flags))
    drop_empty(flags, "eval_image_path")
    rename_switch(flags, "keep_ratio", "fit", off="stretch", on="keep")
    _join_size(flags, "test_size")
    rename(flags, max_horizontal_gap="max_gap", text_proposals_min_scores="strip_score")
    rename(flags, line_min_score="min_score", min_num_proposals="min_strips")


def _join_size(flags: Flags, name: str) -> None:
    if flags.keys() & {"img_height", "img_width"}:
        if not flags.keys() >= {"img_height", "img_width"}:
            raise UserError("give both --img_height and --img_width")
        flags["img_height"] += flags.pop("img_width")
        rename(flags, img_height=name)
