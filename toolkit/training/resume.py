"""What a checkpoint records about its run, and whether the current run may resume from it."""

import dataclasses
import math
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from mszoo.common.errors import UserError, listing
from mszoo.common.events import Progress
from mszoo.common.log import log
from mszoo.common.lr import Schedule

from ..data.loader import Batches, files_of
from ..data.overlap import record_held_out, sketch_files, warn_of_overlap
from ..nn.parameters import Arrays, assign
from ..options.training import PLACEMENT, REPORTING
from ..upgrade import upgrade
from .run import Run
from .train_state import TrainState
from .validation import Validation

_FOLDERS = {"data_dir", "eval_data_dir"}
# Not compared as options, but by their effect: the global batch, the learning rates already used, and the split.
_JUDGED_BY_EFFECT = {
    "batch_size",
    "global_batch_size",
    "accumulate",
    "num_steps",
    "epochs",
    "val_fraction_is_automatic",
}
_NO_PART_OF_A_STEP = {"pre_trained", "continue_from", "skip_bad", "patience", "val_at_start", "fixed_thresholds"}


def describe_run(
    run: Run, batches: Batches, settings: Mapping[str, Any], validation: Validation | None
) -> dict[str, Any]:
    """Return the part of a checkpoint's header that stays the same from step to step."""
    header = {
        "model": run.model,
        "options": run.options.replayable(),
        "network": dict(settings),
        "global_batch_size": run.global_batch_size,
        "data": {"samples": len(batches.dataset), "fingerprint": batches.fingerprint()},
        "trained_on": sketch_files(files_of(batches.dataset)),
    }
    if validation is None:
        return header
    if run.folder:
        warn_of_overlap(header, validation.data.validation_files)
    if run.checkpoint and run.continuing:  # the earlier run may have trained on what this one holds out
        warn_of_overlap(run.checkpoint.header, validation.data.validation_files)
    if validation.data.origin.val_fraction:
        header |= record_held_out(header, validation.data.validation_files)
    return header | {"validation": validation.fingerprint(), "score": validation.key}


def check_ranks_agree(run: Run, header: dict[str, Any], num_steps: int) -> None:
    """Refuse a rank whose options or data differ from rank 0's, since the two would wait for each other forever."""
    val_freq = run.options.val_freq if "validation" in header else "no validation data"
    own = {"number of steps": num_steps, "--val_freq": val_freq, "--patience": run.options.patience or "not given"}
    first_header, first = run.ranks.share([header, own])
    conflicts = _conflicts(first_header, header, may_move=True)
    conflicts += [f"{name} was {first[name]} and is now {value}" for name, value in own.items() if first[name] != value]
    if conflicts:
        raise UserError(f"rank {run.ranks.rank} was started differently from rank 0: {'; '.join(conflicts)}")


def restore(run: Run, state: TrainState, header: dict[str, Any], schedule: Schedule, num_steps: int) -> Progress:
    """Load rank 0's checkpoint, if there is one, and give every rank rank 0's state."""
    progress, checkpoint, path = Progress(), run.checkpoint, run.checkpoint_path
    if checkpoint:
        _check_classes(checkpoint.header, header, path)
    if checkpoint and run.continuing:
        if num_steps <= (step := checkpoint.header["progress"]["step"]):
            raise UserError(
                f"{path} has already been trained for {step} steps; give a larger total in --num_steps or --epochs"
            )
        progress = Progress(step, schedule(max(step - 1, 0)), start_step=step)
        assign(state.tensors, _continued(state, checkpoint.arrays, path), path)
        log.info("continuing from %s at step %d, with its optimizer's state and lr %g", path, step, schedule(step))
    elif checkpoint:
        progress = Progress(**checkpoint.header["progress"])
        stored = checkpoint.header | {"options": upgrade(checkpoint.header["options"], type(run.options))}
        lengths = _changes(stored["options"], header["options"], ("num_steps", "epochs"))
        if conflicts := _conflicts(stored, header) + _schedule_conflicts(progress, schedule, num_steps, lengths):
            raise UserError(
                f"cannot resume from {path}: {'; '.join(conflicts)}. Restore the run's options, "
                f"or continue in another --output with --continue_from {shlex.quote(str(path))}"
            )
        assign(state.tensors, checkpoint.arrays, path)
        log.info("resuming from %s at step %d", path, progress.step)
    if checkpoint:
        checkpoint.arrays.clear()  # or a second copy of the state would stay in memory
    if run.ranks.size > 1:
        run.ranks.copy_from_first(state.tensors)
        run.ranks.check_equal(state.tensors, "at the start")
    return Progress(**run.ranks.share(dataclasses.asdict(progress)))


def _check_classes(old: dict[str, Any], new: dict[str, Any], path: object) -> None:
    """Raise UserError if the classes have changed, which would mix up the outputs. A single class may be renamed."""
    before, now = (list(each["network"].get("classes") or ["one class"]) for each in (old, new))
    if max(len(before), len(now)) > 1 and list(map(str.casefold, before)) != list(map(str.casefold, now)):
        raise UserError(
            f"{path} was trained on the classes {listing(before)}, but the labels now have {listing(now)}; start "
            "a new run, with that file as --pre_trained"
        )


def _optimizer_slots(names: Iterable[str]) -> set[str]:
    return {name.split("/")[1] for name in names if name.startswith("optimizer/")}


def _continued(state: TrainState, stored: Arrays, path: object) -> Arrays:
    """Adapt a checkpoint's tensors to a run that may train other parameters, or that newly turns on --ema."""
    if _optimizer_slots(state.tensors) != _optimizer_slots(stored):
        raise UserError(
            f"{path} was trained with another --optimizer; use the same one, or start a new run with this file as "
            "--pre_trained"
        )
    fresh = {name: array for name, array in state.arrays().items() if name.startswith("optimizer/")}
    fresh |= {f"ema/{name}": stored[name] for name in state.averages if name in stored}
    return fresh | {name: array for name, array in stored.items() if name in state.tensors or "/" not in name}


def _changes(before: Mapping[str, Any], now: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    changed = [name for name in names if name in before and before[name] != now[name]]
    return [f"--{name} was {before[name]} and is now {now[name]}" for name in changed]


def _conflicts(old: dict[str, Any], new: dict[str, Any], may_move: bool = False) -> list[str]:
    before, now = old["options"], new["options"]
    moved = may_move or before["data_dir"] != now["data_dir"]
    free = PLACEMENT | REPORTING | _JUDGED_BY_EFFECT | _NO_PART_OF_A_STEP | (_FOLDERS if moved else set())
    conflicts = _changes(before, now, [name for name in now if name not in free])
    if old["global_batch_size"] != new["global_batch_size"]:
        conflicts.append(
            f"the global batch (--batch_size x ranks x --accumulate) was {old['global_batch_size']} "
            f"and is now {new['global_batch_size']}"
        )
    if old["data"]["samples"] != new["data"]["samples"]:
        counts = old["data"]["samples"], new["data"]["samples"]
        conflicts.append("--data_dir held {} samples and now {} (replace a bad file, do not remove it)".format(*counts))
    elif moved and not may_move and not conflicts and old["data"] != new["data"]:
        conflicts.append(f"--data_dir was {before['data_dir']}, and {now['data_dir']} holds other data")
    return conflicts


def _schedule_conflicts(progress: Progress, schedule: Schedule, num_steps: int, lengths: list[str]) -> list[str]:
    """List the schedule's conflicts with the steps already taken. If there are none, the run's length may change."""
    if num_steps < progress.step:
        return [f"--num_steps or --epochs asks for {num_steps} steps, but {progress.step} are already done"]
    if progress.step and not math.isclose(schedule(progress.step - 1), progress.lr, rel_tol=1e-9):
        return [*lengths, "a resumed run must keep its learning rate schedule"]
    return []
