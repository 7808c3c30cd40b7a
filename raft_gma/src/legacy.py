"""The flags of the GMA scripts that this directory replaces."""

from pathlib import Path

from mszoo.common.flags import Flags, rename, switch


def translate_train_flags(flags: Flags) -> None:
    """The replaced script's flags work too: --dataset_path, --restore_ckpt, --is_dist, --wdecay,
    --mixed_precision, --upsample-learn, and --name, which is a folder inside --output."""
    rename(flags, dataset_path="data_dir", restore_ckpt="pre_trained", is_dist="run_distribute", wdecay="weight_decay")
    for old, new, (off, on) in (
        ("mixed_precision", "amp_level", ("O0", "O2")),
        ("upsample_learn", "upsample", ("bilinear", "convex")),
    ):
        if old in flags:
            flags[old] = [on if switch(old, flags[old]) else off]
            rename(flags, **{old: new})
    if "name" in flags:
        flags["output"] = [str(Path(*flags.get("output", ["runs"]), *flags.pop("name")))]
    stage, model = (" ".join(flags.get(name, [])).lower() for name in ("stage", "model_name"))
    if stage in ("chairs", "things", "sintel", "kitti"):
        flags.setdefault("preset", [f"raft_{stage}" if model == "raft" else stage])


def translate_eval_flags(flags: Flags) -> None:
    """The authors' --model and --dataset, and the replaced script's --dataset_path, work too."""
    rename(flags, model="ckpt_path", dataset="validation", dataset_path="data_dir")
