"""The `mszoo` command: `mszoo MODEL train ...` is `python MODEL/train.py ...`, and `mszoo new` copies a model."""

import argparse
import ast
import importlib
import shlex
import sys
from pathlib import Path

from mszoo.common.log import printable

from ..options.help import start_script
from ..options.script import entry_point
from ..sources.header import ZOO
from .new_model import copy_model, installed_models

SCRIPTS = ("train", "eval", "predict", "export")
_DESCRIPTION = (
    "Run one of the zoo's models or tools. Each model has the scripts train, eval, predict and export. "
    "`mszoo MODEL train --help` shows the options of one script."
)


def _docstring(path: Path) -> str | None:
    """Read a module's docstring without importing it, which takes seconds."""
    return ast.get_docstring(ast.parse(path.read_bytes()))


def main() -> None:
    models = installed_models()
    parser = argparse.ArgumentParser(prog="mszoo", description=_DESCRIPTION)
    commands = parser.add_subparsers(dest="command", required=True)
    for model in models:
        script = commands.add_parser(model, help=_docstring(ZOO / model / "__init__.py"))
        script.add_argument("script", choices=SCRIPTS, help="add --help to see its options")
    new = commands.add_parser("new", help="copy a model's directory, to start a model of your own")
    new.add_argument("model", choices=models, help="the model to copy")
    new.add_argument("folder", type=Path, help="the folder to create")
    new.add_argument("--standalone", action="store_true", help="also copy its weights, common/ and toolkit/")
    commands.add_parser("doctor", help="check this machine: versions, devices, a rank table; --train tries every model")
    commands.add_parser("compare", help="compare runs: their scores, their curves, and the options that differ")
    commands.add_parser("shrink", help="quantize a checkpoint's weights to 8 or 16 bits, for a smaller file")
    commands.add_parser("weights", help="list the shipped and published weights, with score, size and licence")

    programs = {name: f"{__package__}.{name}" for name in ("doctor", "compare", "shrink", "weights")}
    for path in sorted(ZOO.glob("pipelines/[a-z]*.py")):
        commands.add_parser(path.stem, help=_docstring(path))
        programs[path.stem] = f"mszoo.pipelines.{path.stem}"

    if module := programs.get("".join(sys.argv[1:2])):
        sys.argv[:2] = [f"mszoo {sys.argv[1]}"]
        importlib.import_module(module).main()
        return
    if sys.argv[1:2] and sys.argv[1] not in commands.choices and Path(sys.argv[1], "train.py").is_file():
        parser.error("give the name of one of the zoo's models, not a folder; run your own model's scripts with python")
    chosen = parser.parse_args(sys.argv[1:3] if sys.argv[1:2] and sys.argv[1] in models else sys.argv[1:])
    if chosen.command == "new":
        entry_point(lambda _: copy_model(chosen.model, chosen.folder, chosen.standalone))()
        train_py = printable(shlex.quote(str(chosen.folder / "train.py")))
        print(f"the model is copied; to train it on demo data, run: python {train_py}", file=sys.stderr)
    else:
        sys.argv[:3] = [f"mszoo {chosen.command} {chosen.script}"]
        start_script(ZOO / chosen.command, chosen.script)
        importlib.import_module(f"mszoo.{chosen.command}.{chosen.script}").main()
