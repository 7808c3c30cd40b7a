"""The flags of the GMA scripts that this directory replaces."""

from pathlib import Path

from mszoo.toolkit.old_flags import rename, rename_switch
from mszoo.toolkit.options import Flags


def translate_train_flags(flags: Flags) -> None:
    """The MindSpore ModelZoo's flags work too: --dataset_path, --restore_ckpt, --is_dist, --wdecay,
    --mixed_precision, --upsample-learn, and --name, which is a folder inside --output."""
    rename(flags, dataset_path="data_dir", restore_ckpt="pre_trained", is_dist="run_distribute", wdecay="weight_decay")
    rename_switch(flags, "mixed_precision", "amp_level", off="O0", on="O2")
    rename_switch(flags, "upsample_learn", "upsample", off="bilinear", on="convex")
    if "name" in flags:
        flags["output"] = [str(Path(*flags.get("output", ["runs"]), *flags.pop("name")))]


def translate_eval_flags(flags: Flags) -> None:
    """The authors' --model and --dataset, and the MindSpore ModelZoo's --dataset_path, work too."""
    rename(flags, model="ckpt_path", dataset="validation", dataset_path="data_dir")
