"""Kill one run with SIGKILL at random moments, again and again, and compare its end with an unbroken run's."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

from mszoo.common.files import PARTIAL
from mszoo.toolkit.weights.format import load_checkpoint

TRAIN = Path(__file__).parents[1] / "wdsr" / "train.py"
RECIPE = "--n_resblocks 1 --n_feats 8 --patch_size 12 --ema 0.9 --save_freq 2 --print_freq 5 --val_freq 100 --resume"
STEPS_PER_KILL = 20  # more than a process can take before it is killed


def saved_step(run: Path) -> int:
    return load_checkpoint(run / "last.ckpt").header["progress"]["step"] if (run / "last.ckpt").exists() else 0


def outcome(run: Path) -> tuple[object, object]:
    """Return what two runs are compared by: every tensor's bytes, and every logged figure but the times."""
    tensors = [{n: a.tobytes() for n, a in load_checkpoint(run / f).arrays.items()} for f in ("last.ckpt", "best.ckpt")]
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return tensors, [{k: v for k, v in line.items() if not k.endswith(("_time", "_per_s"))} for line in lines]


def main(kills: int = 30, seed: int = 0) -> None:
    chance = random.Random(seed)
    command = [sys.executable, str(TRAIN), *RECIPE.split(), "--num_steps", str(STEPS_PER_KILL * kills), "--output"]
    with tempfile.TemporaryDirectory() as scratch:
        broken, whole, steps, torn = Path(scratch, "broken"), Path(scratch, "whole"), [0], 0
        for _ in range(kills):
            # A third die while they resume or compile, and the others among steps, checkpoints and validations.
            cue, patience = ("run folder", 2.0) if chance.random() < 1 / 3 else ("took the first step", 0.6)
            with subprocess.Popen([*command, broken], stderr=subprocess.PIPE, text=True) as process:
                assert process.stderr
                if not any(cue in line for line in process.stderr):
                    raise SystemExit("the run ended before it could be killed")
                time.sleep(chance.uniform(0, patience))
                process.kill()
            torn += any(broken.glob(PARTIAL + "*"))
            steps.append(saved_step(broken))
        for folder in (broken, whole):
            subprocess.run([*command, folder], check=True, capture_output=True)
        if steps != sorted(steps) or outcome(broken) != outcome(whole):
            raise SystemExit(f"the killed run differs; it was saved at steps {steps}")
    print(
        f"{kills} kills, {torn} of them while a file was being written, up to step {steps[-1]}: the runs are bit-equal"
    )


if __name__ == "__main__":
    tyro.cli(main)
