"""The `mszoo` command: `mszoo MODEL train ...` is `python MODEL/train.py ...`, and `mszoo new` copies a model."""

import argparse
import importlib
import shlex
import shutil
import sys
from pathlib import Path

from .files import atomic

SCRIPTS = ("train", "eval", "predict", "export")
_ZOO = Path(__file__).parents[1]
_DROPPINGS = shutil.ignore_patterns("__pycache__", "runs", "rank_[0-9]*")


def main() -> None:
    models = sorted(script.parent.name for script in _ZOO.glob("*/train.py"))
    parser = argparse.ArgumentParser(prog="mszoo", description="Run a script of one of the zoo's models, or copy one.")
    commands = parser.add_subparsers(dest="command", required=True)
    for model in models:
        script = commands.add_parser(model, help=", ".join(SCRIPTS))
        script.add_argument("script", choices=SCRIPTS, help="add --help to see its options")
    new = commands.add_parser("new", help="copy a model's directory, to start a model of your own")
    new.add_argument("model", choices=models)
    new.add_argument("folder", type=Path)
    new.add_argument("--standalone", action="store_true", help="also put common/ beside it, to be edited or shipped")

    chosen = parser.parse_args(sys.argv[1:] if sys.argv[1:2] == ["new"] else sys.argv[1:3])
    if chosen.command == "new":
        try:
            copy_model(chosen.model, chosen.folder, chosen.standalone)
        except OSError as error:
            new.exit(2, f"error: {error}\n")
        print(f"try it: python {shlex.quote(str(chosen.folder / 'train.py'))}", file=sys.stderr)
    else:
        sys.argv[:3] = [f"mszoo {chosen.command} {chosen.script}"]
        importlib.import_module(f"mszoo.{chosen.command}.{chosen.script}").main()


def copy_model(model: str, folder: Path, standalone: bool) -> None:
    """Overwrites nothing. A common/ of the zoo's that is there already may hold edits, and serves the new copy too."""
    copies, common = {folder: _ZOO / model}, folder.parent / "common"
    if folder.name == "common":
        raise FileExistsError("common is the name of the shared code; choose another")
    if standalone and not (common / "loop.py").is_file():
        copies[common] = _ZOO / "common"
    for target in copies:
        if target.exists():
            raise FileExistsError(f"{target} exists already; choose another place")
    folder.parent.mkdir(parents=True, exist_ok=True)
    for target, source in copies.items():
        with atomic(target) as draft:
            shutil.copytree(source, draft, ignore=_DROPPINGS)
