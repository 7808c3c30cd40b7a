"""What a model imports of the shared code, and that an editor finds it."""

import ast
import importlib
import importlib.util
import shutil
import subprocess
import sys

import pytest

from helpers import MODELS, ROOT


def module_of(path):
    return ".".join(["mszoo", *path.relative_to(ROOT).with_suffix("").parts])


def imports_from_common(path):
    """Yield (module, name) for all that a file takes from common/."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            package = module_of(path).rpartition(".")[0]
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            if module.startswith("mszoo.common"):
                yield from ((module, alias.name) for alias in node.names)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_takes_only_public_names_and_its_train_script_from_few_places(model):
    assert len({module for module, _ in imports_from_common(ROOT / model / "train.py")}) <= 4
    taken = {pair for path in (ROOT / model).rglob("*.py") for pair in imports_from_common(path)}
    names = [(importlib.import_module(module), name) for module, name in taken]
    private = [(m.__name__, n) for m, n in names if hasattr(m, "__all__") and n not in m.__all__]
    assert private == []


@pytest.mark.slow
def test_an_editor_finds_the_definitions(tmp_path):
    """Pyright is what editors use. An editable install alone hides the tree from it."""
    if not shutil.which("node"):
        pytest.skip("this machine has no Node.js for pyright")
    (tmp_path / "mine.py").write_text(
        "from mszoo import wdsr\nfrom mszoo.common import fit\nreveal_type((wdsr.load, fit))"
    )
    command = [sys.executable, "-m", "pyright", "--project", ROOT, tmp_path / "mine.py"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "-> Upscaler" in printed and "-> Progress" in printed and "0 errors" in printed
