"""The flags of the MindSpore model zoo's CTPN, which this directory replaces."""

from mszoo.common.errors import UserError
from mszoo.common.flags import Flags, allow_fraction, drop_if, refuse_modelarts, rename
from mszoo.common.log import log

_STAGE_KEYS = {"base_lr": "lr", "warmup_step": "warmup_steps", "warmup_ratio": "warmup_ratio", "total_epoch": "epochs"}


def translate_train_flags(flags: Flags) -> None:
    """The replaced script's flags work too, such as --config_path, --pre_base_lr, --fine_total_epoch, --loss_scale,
    --img_height and --max_horizontal_gap. docs/ctpn.md lists them."""
    _translate_shared(flags)
    finetunes = " ".join(flags.get("task_type", [])).lower() == "finetune"
    if finetunes and "data_dir" in flags and not flags.keys() & {"config", "config_path", "resume"}:
        flags.setdefault("preset", ["finetune"])
    own, other = ("fine", "pre") if finetunes else ("pre", "fine")
    allow_fraction(flags, f"{own}_warmup_ratio")
    rename(flags, **{f"{own}_{old}": new for old, new in _STAGE_KEYS.items()})
    if idle := [f"{other}_{old}" for old in _STAGE_KEYS if flags.pop(f"{other}_{old}", None)]:
        log.warning("these keys belong to the other --task_type: %s", ", ".join(idle))
    rename(flags, config_path="config", save_checkpoint_path="output", eval_image_path="eval_data_dir")
    rename(flags, num_expected_neg="samples", input_size="neck_width")
    if (scale := flags.pop("loss_scale", ["1"])) != ["1"]:
        flags.setdefault("init_loss_scale", scale)
    drop_if(flags, "rank_id", "0", "ranks are numbered by the launcher")
    drop_if(flags, "warmup_mode", "linear", "there is no other")
    drop_if(flags, "use_dropout", "false", "the LSTM has none")
    drop_if(flags, "save_checkpoint", "true", "every run can be resumed")
    if flags.get("pre_trained") == [""]:
        flags["pre_trained"] = ["None"]


def translate_eval_flags(flags: Flags) -> None:
    """The replaced script's --checkpoint_path, --image_path, --img_height, --img_width and connector keys work too."""
    _translate_shared(flags)
    rename(flags, checkpoint_path="ckpt_path", image_path="data_dir")


def translate_export_flags(flags: Flags) -> None:
    """The replaced script's --ckpt_file, --img_height and --img_width work too."""
    _join_size(flags, "image_size")
    rename(flags, ckpt_file="ckpt_path")


def _translate_shared(flags: Flags) -> None:
    refuse_modelarts(flags)
    for name in ("pretraining_dataset_file", "finetune_dataset_file", "dataset_path", "eval_dataset_path"):
        if flags.pop(name, [""]) != [""]:
            raise UserError(f"--{name} names a MindRecord, which is not needed; give the pictures in --data_dir")
    _join_size(flags, "test_size")
    rename(flags, max_horizontal_gap="max_gap", text_proposals_min_scores="strip_score")
    rename(flags, line_min_score="min_score", min_num_proposals="min_strips")


def _join_size(flags: Flags, name: str) -> None:
    if flags.keys() & {"img_height", "img_width"}:
        flags["img_height"] = flags.get("img_height", ["576"]) + flags.pop("img_width", ["960"])
        rename(flags, img_height=name)
