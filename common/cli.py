"""The `mszoo` command: `mszoo MODEL train ...` is `python MODEL/train.py ...`."""

import argparse
import importlib
import sys
from pathlib import Path

SCRIPTS = ("train", "eval", "predict", "export")


def main() -> None:
    models = sorted(script.parent.name for script in Path(__file__).parents[1].glob("*/train.py"))
    parser = argparse.ArgumentParser(prog="mszoo", description="Run a script of one of the zoo's models.")
    parser.add_argument("model", choices=models)
    parser.add_argument("script", choices=SCRIPTS, help="add --help to see its options")
    chosen = parser.parse_args(sys.argv[1:3])
    sys.argv[:3] = [f"mszoo {chosen.model} {chosen.script}"]
    importlib.import_module(f"mszoo.{chosen.model}.{chosen.script}").main()
