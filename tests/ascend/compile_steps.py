"""Compile training steps for Ascend as rank 0 of 8, over the stubs. Each argument is a model and its options.

    python tests/ascend/stubs.py run DIR -- python tests/ascend/compile_steps.py "wdsr --amp_level O2"

An operator that would fall back to the CPU is an error. Each stage keeps only its first residual block.
"""

import contextlib
import importlib
import json
import os
import shlex
import sys
import tempfile
import traceback
from unittest.mock import patch

SIZE = 8
# At level 2 MindSpore plays one rank of a job on an NPU. Level 1 would bypass the stub and name no chip.
os.environ.update(MS_SIMULATION_LEVEL="2", RANK_SIZE=str(SIZE), RANK_ID="0", MS_DISABLE_KERNEL_BACKOFF="1")

from mindspore import communication, nn  # noqa: E402

from mszoo.common.distributed.ranks import Ranks  # noqa: E402
from mszoo.common.errors import Diverged  # noqa: E402
from mszoo.toolkit.device import chip_name  # noqa: E402
from mszoo.toolkit.training.step_runner import StepRunner  # noqa: E402


class Compiled(BaseException):
    """Carries the verdict out of the training loop, past its handlers."""


class LoneRank(Ranks):
    """Answers for the ranks that are not there."""

    def gather(self, value):
        return [value] * self.size

    def map(self, function, items, label=None):
        return [function(item) for item in items]

    def copy_from_first(self, params):
        pass


def join_job(*_):
    communication.init("hccl")
    return LoneRank(0, SIZE)


def take_one(runner, *arguments, take_steps=StepRunner.take_steps):
    with contextlib.suppress(Diverged):  # the loss is whatever its memory held
        take_steps(runner, *arguments)
    raise Compiled({"chip": chip_name("Ascend"), "scales": runner.step.scales})


def chain_first_block(chain, *cells, build=nn.SequentialCell.__init__):
    """Compiling takes time for every layer, and the later blocks of a stage only repeat operators."""
    are_blocks = all(type(cell).__name__ == "Block" for cell in cells)
    build(chain, *(cells[:1] if are_blocks else cells))


def compile_step(model, *options):
    script = importlib.import_module(f"mszoo.{model}.train")
    with (
        tempfile.TemporaryDirectory() as output,
        patch("mszoo.toolkit.training.run.join_job", join_job),
        patch.object(StepRunner, "take_steps", take_one),
        patch.object(nn.SequentialCell, "__init__", chain_first_block),
    ):
        script.main([*options, "--num_workers", "0", "--output", output])


def main():
    for line in sys.argv[1:]:
        try:
            compile_step(*shlex.split(line))
        except Compiled as verdict:
            print("compiled", json.dumps(verdict.args[0]), flush=True)
        except BaseException:
            traceback.print_exc()
            os._exit(1)  # after a failed compilation, MindSpore's own exit can hang
    os._exit(0)


if __name__ == "__main__":
    main()
