"""Our side of the speed benchmark: a model's own train.py, paused after each step."""

import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from mindspore import nn

from mszoo.common.events import Event
from mszoo.toolkit.data.loader import Batches, Dataset
from mszoo.toolkit.nn.parameters import named_parameters
from mszoo.toolkit.training.loop import fit
from mszoo.toolkit.training.run import Run


def train(report: Callable[[dict], None], model: str, flags: list[str], folder: Path) -> None:
    """Train and report each step.

    Leave the initial weights, the first batch and the options in `folder`, for the reference.
    """

    def after_step(event: Event) -> None:
        if event.values:
            report(event.values)

    def held_fit(run: Run, network: nn.Cell, loss: nn.Cell, dataset: Dataset, *rest: Any) -> None:
        params = named_parameters(network)
        np.savez(folder / "weights.npz", **{name: param.asnumpy() for name, param in params.items()})
        batch = Batches(dataset, run.options.seed, run.batch_size)[0]
        np.savez(folder / "batch.npz", *batch)
        trained = [name for name, param in params.items() if param.requires_grad]
        (folder / "options.json").write_text(json.dumps(run.options.as_dict() | {"trained": trained}))
        optimizer, schedule, num_steps, *_ = rest
        fit(run, network, loss, dataset, optimizer, schedule, num_steps, callbacks=[after_step])

    script = importlib.import_module(f"mszoo.{model}.train")
    with mock.patch.object(script, "fit", held_fit):
        script.main([*flags, "--device_target", "CPU", "--num_steps", "999", "--output", str(folder / "run")])
