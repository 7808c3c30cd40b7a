"""The options of eval.py: first those of the run that wrote the checkpoint, and then the flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from mszoo.common.errors import UserError
from mszoo.common.log import log

from ..data.overlap import is_training_set
from ..images.finding import find_images
from ..options.command_line import build, read_command_line, read_given
from ..options.evaluation import EvalOptions
from ..options.model_files import from_model
from ..options.script import Argv
from ..options.training import check_data_dir
from ..options.values import as_flags, convert
from ..sources.shipped import PREFIX
from ..upgrade import upgrade
from .checkpoint import header_of

T = TypeVar("T", bound=EvalOptions)
Values = Mapping[str, Any]
_NOT_SELECTING = {"data_dir", "label_format", "labels_upright"}  # within one dataset, these select no other images


def parse_evaluation(cls: type[T], argv: Argv = None) -> T:
    """Read eval.py's command line.

    If the user gives only --ckpt_path, eval.py gets the validation data and the scoring options of the run that saved
    the checkpoint.
    """
    flags = read_command_line(cls, argv)
    given = read_given(cls, flags)
    check_data_dir(given.get("data_dir"))
    path = given.get("ckpt_path")
    if not path or flags["ckpt_path"][0].startswith(PREFIX) or (header := header_of(path)) is None:
        return build(cls, given)

    run = upgrade(header.get("options", {}), from_model(cls, "config", "Config", cls))
    header = header | {"options": run}
    known = cls.scoring_of(run)
    if "submission" not in given:  # a submission is always of the test split
        known |= _held_out_part(cls, header, given) if given.get("data_dir") else _validation_data(cls, header, given)
    if run and (known | given).get("val_fraction"):
        known["split_version"] = run.get("split_version", 1)

    taken = as_flags(
        {
            name: value
            for name, value in known.items()
            if name not in given and value not in (None, [], getattr(cls, name))
        }
    )
    if shown := [name for name in taken if name != "preferred_split"]:  # that one is not the run's option
        log.info(
            "using these options of the training run: %s",
            " ".join(f"--{name} {' '.join(taken[name])}" for name in shown),
        )
    return build(cls, convert(cls, taken) | given)


def _validation_data(cls: type[EvalOptions], header: Values, given: Values) -> dict[str, Any]:
    """Return the options that find the run's validation data where the run found it."""
    run = dict(header.get("options", {}))
    if "data_dir" not in run:  # an export, a quantized copy and other people's weights name no folders
        if header.get("own_data"):  # a score on the demo data would mislead
            raise UserError(f"{given['ckpt_path']} does not record where its data is; give --data_dir")
        return {}
    if given.get("split"):  # a split of the run's dataset, whatever the run validated on
        run |= {"val_fraction": None, "eval_data_dir": given.get("eval_data_dir"), "eval_labels": None}
    elif "val_fraction" in given or "eval_data_dir" in given:
        run |= {"val_fraction": given.get("val_fraction"), "eval_data_dir": given.get("eval_data_dir")}
    elif run.get("data_dir") and "trained_on" in header and "validation" not in header:
        raise UserError(
            f"the run of {given['ckpt_path']} had no validation data; give --data_dir with the images to score"
        )
    known = {"data_dir": run.get("eval_data_dir") or run.get("data_dir"), **cls.data_of(run)}
    if known["data_dir"] and not Path(known["data_dir"]).is_dir():
        raise UserError(f"the run of {given['ckpt_path']} used {known['data_dir']}, which is missing; give --data_dir")
    return known | {"val_fraction": run.get("val_fraction"), "preferred_split": "val"}


def _held_out_part(cls: type[EvalOptions], header: Values, given: Values) -> dict[str, Any]:
    """Return the options that keep the training images out of the score, if --data_dir is the run's training set."""
    run, folder = header.get("options", {}), given["data_dir"]
    if given.get("split") or not (run.get("val_fraction") and given.get("val_fraction", True) and folder.is_dir()):
        return {}
    stored = Path(run.get("data_dir") or "")
    is_same_folder = stored.is_absolute() and stored.resolve() == folder.resolve()
    if not (is_same_folder or is_training_set(header, find_images(folder))):
        return {}
    known = {name: _moved(value, stored, folder) for name, value in cls.data_of(run).items()}
    if any(
        _differs(given[name], known.get(name)) for name in given.keys() & {*known, "eval_data_dir"} - _NOT_SELECTING
    ):
        return {}  # the user has named other labels or images
    # A test split, if the set has one, is the better measure: it has chosen neither best.ckpt nor thresholds.
    return known | {"val_fraction": run["val_fraction"], "preferred_split": None if "val_fraction" in given else "test"}


def _moved(value: object, old: Path, new: Path) -> object:
    """If `value` is a path inside the `old` data folder, return the same path inside the `new` one."""
    if isinstance(value, str) and old.is_absolute() and Path(value).is_relative_to(old):
        return str(new.absolute() / Path(value).relative_to(old))
    return value


def _differs(given: object, stored: object) -> bool:
    if isinstance(given, Path):
        return given.resolve() != Path(str(stored)).resolve()
    return given != stored
