"""One rank of a job that makes several runs in turn. The arguments are pairs of a model and a --config file."""

import functools
import importlib
import sys
from unittest.mock import patch

from mszoo.common.distributed.ranks import join_job

if __name__ == "__main__":
    with patch("mszoo.toolkit.training.run.join_job", functools.cache(join_job)):  # a process can join only once
        for model, config in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
            importlib.import_module(f"mszoo.{model}.train").main(["--config", config])
