"""How long each train.py takes to reach compilation on data of the real size, and what its loader's memory does."""

import importlib
import multiprocessing
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

import psutil
import tyro

from mszoo.toolkit.data.loader import Batches, Dataset, load
from mszoo.toolkit.training.run import Run

from . import large_data

CASES = {
    "wdsr": (large_data.div2k, "--preset baseline"),
    "simple_pose": (large_data.coco, "--preset microsoft --batch_size 32 --pre_trained None"),
    "raft_gma": (large_data.sintel_pool, "--preset sintel"),
    "moco_resnet": (large_data.imagenet, "--preset v2 --batch_size 32 --bn_splits 4"),
}


def megabytes() -> str:
    """Return the memory of this process and its workers, with each shared page counted once."""
    own = psutil.Process()
    return f"{sum(process.memory_full_info().pss for process in (own, *own.children())) / 1e6:.0f}"


def measure(model: str, folder: Path, seconds: float) -> None:
    """Print one model's row of the table.

    The loader runs flat out in place of the training loop, so that it sees more samples than a real run would.
    """

    def only_load(run: Run, network: object, loss: object, dataset: Dataset, *rest: object, **named: object) -> None:
        batches = Batches(dataset, run.options.seed, run.batch_size)
        batches.fingerprint()
        cells = [model, f"{len(dataset):,}"]
        for workers in (1, 4):
            with load(batches, range(10**9), workers) as stream:
                next(stream)
                if workers == 1:
                    cells.append(f"{time.time() - psutil.Process().create_time():.0f}")
                readings = []
                for _ in range(2):
                    deadline = time.monotonic() + seconds / 2
                    while time.monotonic() < deadline:
                        next(stream)
                    readings.append(megabytes())
                cells.append(", ".join(readings))
        print("|", " | ".join(cells), "|", flush=True)

    os.environ["MSZOO_CACHE"] = str(folder / "cache")
    script = importlib.import_module(f"mszoo.{model}.train")
    with mock.patch.object(script, "fit", only_load):
        script.main([*CASES[model][1].split(), "--data_dir", str(folder / "data"), "--output", str(folder / "run")])


def main(models: tuple[str, ...] = tuple(CASES), scale: float = 1.0, seconds: float = 20.0) -> None:
    """Measure each model. `scale` multiplies the sample counts, and each number of workers runs for `seconds`."""
    print("| Model | Samples | To the first batch, s | MB with 1 worker: halfway, end | With 4 |\n" + "|---" * 5 + "|")
    for model in models:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for target, arguments in ((CASES[model][0], (folder / "data", scale)), (measure, (model, folder, seconds))):
                process = multiprocessing.get_context("spawn").Process(target=target, args=arguments)
                process.start()
                process.join()
                if process.exitcode:
                    raise SystemExit(f"{model} failed")


if __name__ == "__main__":
    tyro.cli(main)
