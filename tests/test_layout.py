"""Who may import what, and that an editor finds it."""

import ast
import importlib
import importlib.util
import inspect
import re
import shutil
import subprocess
import sys

import pytest

from helpers import MODELS, ROOT


def imports_of(folder):
    """Yield (module, name) for all that the files in a folder import from the zoo."""
    for path in (ROOT / folder).rglob("*.py"):
        package = ".".join(["mszoo", *path.parent.relative_to(ROOT).parts])
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names if alias.name.startswith("mszoo"))
            elif isinstance(node, ast.ImportFrom):
                module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                if module.startswith("mszoo"):
                    yield from ((module, alias.name) for alias in node.names)


def folders_imported_by(folder):
    """A bare `import mszoo` imports no folder."""
    paths = (f"{module}.{name}" if name else module for module, name in imports_of(folder))
    return {path.split(".")[1] for path in paths if path != "mszoo"}


def test_common_imports_nothing_else_and_the_toolkit_only_common():
    assert folders_imported_by("common") == {"common"}
    assert folders_imported_by("toolkit") == {"common", "toolkit"}


def test_shared_code_names_no_model():
    # The shared backbone is a ResNet too, so that model is known by its package or its folder.
    names = re.compile("|".join(r"mszoo\.resnet|resnet/" if model == "resnet" else rf"\b{model}\b" for model in MODELS))
    files = [*ROOT.glob("common/**/*.py"), *ROOT.glob("toolkit/**/*.py")]
    assert [path.name for path in files if names.search(path.read_text())] == []


@pytest.mark.parametrize("model", MODELS)
def test_a_model_imports_only_from_the_top_of_each_part(model):
    assert folders_imported_by(model) == {"common", "toolkit", model}
    shared = {(module, name) for module, name in imports_of(model) if module.split(".")[1] != model}
    assert [module for module, _ in shared if module.count(".") > 2] == []
    parts = {module: importlib.import_module(module) for module, _ in shared}
    assert [name for module, name in shared if inspect.ismodule(getattr(parts[module], name))] == []


@pytest.mark.slow
def test_an_editor_finds_the_definitions(tmp_path):
    """Pyright is what editors use. An editable install alone hides the tree from it."""
    if not shutil.which("node"):
        pytest.skip("this machine has no Node.js for pyright")
    (tmp_path / "mine.py").write_text(
        "from mszoo import wdsr\nfrom mszoo.common.lr import cosine\nreveal_type((wdsr.load, cosine))"
    )
    command = [sys.executable, "-m", "pyright", "--project", ROOT, tmp_path / "mine.py"]
    printed = subprocess.run(command, capture_output=True, text=True).stdout
    assert "-> Upscaler" in printed and "lr: float" in printed and "0 errors" in printed
