"""One round of benchmarks.kills: a run that is killed and resumed many times, and an unbroken run to compare it with.

Rank 0 announces each phase of its work through a pipe, and waits for the answer. So a kill can be aimed at a phase
however busy the node is, and the phase in which it really lands is known.
"""

import contextlib
import functools
import json
import os
import random
import select
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from mszoo.common.callbacks.reports import MetricsFile, Samples
from mszoo.common.files import PARTIAL
from mszoo.toolkit.training.run_folder import RunFolder
from mszoo.toolkit.training.step_runner import StepRunner
from mszoo.toolkit.training.train_state import TrainState
from mszoo.toolkit.training.validation import Validator
from mszoo.toolkit.weights.format import load_checkpoint

from .forked import ForkedScript, call_in_fork

# Checkpoints fall inside the logging windows, whose sums must then survive too.
SAVE_FREQ, PRINT_FREQ, VAL_FREQ = 2, 3, 4
STEPS_PER_KILL, KEPT_CHECKPOINTS = 4, 2
AIMS = {"step": 3, "validation": 2, "checkpoint": 3, "metrics": 1, "samples": 1, "resume": 1}  # with their weights
_SAVES_IN_A_CYCLE = 6  # from one validation to the next: two periodic checkpoints, last.ckpt three times, best.ckpt
_FIRST_GUESS_SECONDS = 0.02  # for a phase that has not been timed yet
_HANG_SECONDS = 900


class Lost(Exception):
    """A killed run has lost something, or cannot go on."""


@dataclass
class Round:
    script: Path
    flags: list[str]
    kills: int
    folder: Path
    chance: random.Random
    landed: Counter[str] = field(default_factory=Counter)  # the kills in each phase
    torn: int = 0  # the kills that left a file half written
    seconds: dict[str, float] = field(default_factory=dict)  # that each phase took the last time

    def play(self) -> dict[str, Any]:
        """Return the round's figures, or raise Lost.

        `overflows` counts the steps that changed the loss scale, and `thresholds` the different choices of thresholds.
        """
        killed, unbroken, saved = self.folder / "killed", self.folder / "unbroken", 0
        for number in range(self.kills):
            begun = self._start_and_kill(killed, not_before=STEPS_PER_KILL * number + self.chance.randint(2, 5))
            self.torn += any(killed.rglob(PARTIAL + "*"))
            due = max(saved, (begun - 1) // SAVE_FREQ * SAVE_FREQ)
            if (saved := call_in_fork(_saved_step, killed)) < due:
                raise Lost(f"after kill {number + 1}, last.ckpt has step {saved} instead of {due}")
        if self._start(killed, lambda: None).wait():
            raise Lost("the killed run could not finish")
        with (self.folder / "unbroken.log").open("wb") as log:  # no fork and no pipe, which tests those too
            if subprocess.call(self._command(unbroken), stdout=log, stderr=log):
                raise Lost("the unbroken run failed")
        ours, expected = call_in_fork(outcome, killed), call_in_fork(outcome, unbroken)
        if different := sorted(name for name in ours | expected if ours.get(name) != expected.get(name)):
            raise Lost(f"the runs differ in {', '.join(different)}")
        log_lines = (unbroken / "train.log").read_text().splitlines()
        thresholds = {line.partition("thresholds")[2] for line in log_lines if "thresholds for this step" in line}
        overflows = sum("overflowed" in line for line in log_lines)
        return {"landed": self.landed, "torn": self.torn, "overflows": overflows, "thresholds": len(thresholds)}

    def _command(self, run: Path) -> list[str]:
        schedule = f"--save_freq {SAVE_FREQ} --print_freq {PRINT_FREQ} --val_freq {VAL_FREQ}"
        schedule += f" --keep_checkpoint_max {KEPT_CHECKPOINTS}"
        length = ["--num_steps", str(STEPS_PER_KILL * (self.kills + 1))]
        return [
            sys.executable,
            str(self.script),
            *self.flags,
            *schedule.split(),
            *length,
            "--resume",
            f"--output={run}",
        ]

    def _start(self, run: Path, prepare: Callable[[], object]) -> ForkedScript:
        with (self.folder / "killed.log").open("ab") as log:
            return ForkedScript(self._command(run), os.environ, log, prepare)

    def _start_and_kill(self, run: Path, not_before: int) -> int:
        """Kill one process of the job, wait for the others to end, and return the last step that had begun."""
        pipe, other_end = Pipe()
        process = self._start(run, functools.partial(_announce_phases, other_end))
        other_end.close()
        try:
            (aim,) = self.chance.choices(list(AIMS), list(AIMS.values()))
            phase, step, victim = self._wait_for_the_moment(pipe, process, aim, not_before)
            victim.kill()
            self.landed[phase] += 1
            if psutil.wait_procs([psutil.Process(process.pid)], _HANG_SECONDS)[1]:
                raise Lost("the job hangs after one of its processes was killed")
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
            raise
        if psutil.wait_procs(psutil.Process().children(recursive=True), _HANG_SECONDS)[1]:
            raise Lost("a process has outlived its job")
        return step

    def _wait_for_the_moment(
        self, pipe: Connection, process: ForkedScript, aim: str, not_before: int
    ) -> tuple[str, int, psutil.Process]:
        """Let the run go on until a random moment in the phase `aim`. Return the phase, the step, and whom to kill."""
        phase, step, since, victim = "start", 0, time.monotonic(), None
        moment, to_skip = None, self.chance.randrange(_SAVES_IN_A_CYCLE) if aim == "checkpoint" else 0
        while select.select([pipe], [], [], _HANG_SECONDS if moment is None else max(moment - time.monotonic(), 0))[0]:
            self.seconds[phase] = time.monotonic() - since
            try:
                phase, step = pipe.recv()
            except EOFError:
                raise Lost("the run failed by itself") from None
            if victim is None:  # the launcher, a rank or the scheduler; a single rank has no children yet
                job = psutil.Process(process.pid)
                victim = self.chance.choice([job, *job.children()])
            if phase == "end":
                return phase, step, victim
            since = time.monotonic()
            if moment is None and phase == aim and (step >= not_before or aim == "resume"):
                if not to_skip:
                    moment = since + self.chance.uniform(0, self.seconds.get(aim, _FIRST_GUESS_SECONDS))
                to_skip -= 1
            pipe.send(None)
        if moment is None or victim is None:
            raise Lost(f"the run hangs in its {phase}")
        return phase, step, victim


def outcome(run: Path) -> dict[str, object]:
    """Return what two runs are compared by: which files there are, and their contents apart from times and paths."""
    found: dict[str, object] = {}
    surplus = RunFolder(run).periodic_checkpoints()[:-KEPT_CHECKPOINTS]  # a kill may come just before the last deletion
    for path in sorted(set(run.rglob("*")) - set(surplus)):
        name = path.relative_to(run)
        if name.parts[0] in ("ranks", "tensorboard", ".replaced"):  # these hold files for each start
            continue
        if path.suffix == ".ckpt" and len(name.parts) == 1:
            checkpoint = load_checkpoint(path)
            progress = checkpoint.header["progress"] | {
                "window": _without_times(checkpoint.header["progress"]["window"])
            }
            tensors = {key: array.tobytes() for key, array in checkpoint.arrays.items()}
            found[str(name)] = tensors, progress, checkpoint.header["network"]
        elif path.name == "metrics.jsonl":
            found[str(name)] = [_without_times(json.loads(line)) for line in path.read_text().splitlines()]
        else:
            found[str(name)] = path.read_bytes() if path.suffix == ".png" else "exists"
    return found


def _without_times(figures: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in figures.items() if not name.endswith(("_time", "_per_s"))}


def _saved_step(run: Path) -> int:
    """Return the step of last.ckpt. It reads every checkpoint, so a damaged one is an error."""
    steps = {path.name: load_checkpoint(path).header["progress"]["step"] for path in run.glob("*.ckpt")}
    return steps.get("last.ckpt", 0)


def _announce_phases(pipe: Connection) -> None:
    """Make rank 0 announce where each phase begins. A phase lasts until the next one begins."""
    step = 0

    def announce(phase: str) -> None:
        if os.environ.get("RANK_ID", "0") == "0":
            pipe.send((phase, step))
            pipe.recv()

    def before(cls: type, name: str, action: Callable[..., object]) -> None:
        method = getattr(cls, name)

        def wrapped(*arguments: Any) -> Any:
            action(*arguments)
            return method(*arguments)

        setattr(cls, name, wrapped)

    def announce_step(runner: StepRunner, number: int, *others: object) -> None:
        nonlocal step
        is_first, step = not step, number
        announce("compilation" if is_first else "step")

    before(RunFolder, "latest_checkpoint", lambda *_: announce("resume"))
    before(StepRunner, "take_steps", announce_step)
    before(Validator, "validate", lambda *_: announce("validation"))
    before(MetricsFile, "__call__", lambda _, event: announce("metrics") if event.records() else None)
    before(Samples, "__call__", lambda _, event: announce("samples") if event.pictures else None)
    before(TrainState, "save", lambda *_: announce("checkpoint"))
    before(Validator, "sum_up", lambda *_: announce("end"))
